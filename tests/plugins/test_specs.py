from harness.agents import load_agent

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
