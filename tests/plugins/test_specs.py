from typing import Literal

import pytest

from harness.agents import load_agent
from harness.core.errors import InputError
from harness.plugins.specs import typed_options

TYPED_ADAPTER = """
from __future__ import annotations
from typing import TYPE_CHECKING
if TYPE_CHECKING:
    from harness import Env

class Typed:
    def __init__(self, env: Env, depth: int | None = None): ...
    def remember(self, memories): ...
    def recall(self, query): ...
"""


def test_options_are_typed_beside_names_that_only_a_type_checker_imports(tmp_path):
    (tmp_path / "typed.py").write_text(TYPED_ADAPTER)
    assert load_agent(f"{tmp_path}/typed.py:Typed?depth=3").options == {"depth": 3}


def test_a_class_with_two_names_is_still_the_files_only_one(tmp_path):
    (tmp_path / "typed.py").write_text(f"{TYPED_ADAPTER}\nOldName = Typed")
    assert load_agent(f"{tmp_path}/typed.py").cls.__name__ == "Typed"


def test_a_choice_among_numbers_can_be_typed():
    def build(depth: Literal[1, 2] | None = None, width: Literal["1", "wide"] = "wide"): ...

    assert typed_options(build, {"depth": "2", "width": "1"}) == {"depth": 2, "width": "1"}
    with pytest.raises(InputError, match="depth=3: Input should be 1 or 2"):
        typed_options(build, {"depth": "3"})
