"""Which values of a function model are the experiment, and which are only its state."""

import runpy
from functools import partial

import pytest
from hosted_rig import asking, episodes_of

import harness
from harness.core.errors import InputError

CALL = "\n    def __call__(self, prompt): return str(self.options)\nmodel = Model('one')"
SETTINGS = {
    "filled while built": (
        "class Model:\n    def __init__(self, a): self.options = {}; self.options['a'] = a" + CALL
    ),
    "set by a helper": (
        "class Model:\n    def __init__(self, a): self.set_up(a)\n"
        "    def set_up(self, a): self.options = a" + CALL
    ),
    "pydantic default": (
        "import pydantic\nclass Config(pydantic.BaseModel): a: str = 'one'\n"
        "def model(prompt): return Config().a"
    ),
    "class without methods": "class Config: a = 'one'\ndef model(prompt): return Config.a",
    "inherited slot": (
        "from dataclasses import dataclass\n@dataclass(slots=True)\nclass Base: a: str\n"
        "@dataclass(slots=True)\nclass Config(Base): b: int = 0\n"
        "config = Config('one')\ndef model(prompt): return config.a"
    ),
    "iterator": "replies = iter(['one'] * 99)\ndef model(prompt): return next(replies)",
    "entry of a memo": "D = {}\nD['a'] = 'one'\ndef model(p):\n    D[p] = 1\n    return D['a']",
}


def model_from(path, source):
    path.write_text(source)
    return runpy.run_path(str(path))["model"]


@pytest.mark.parametrize("source", SETTINGS.values(), ids=SETTINGS)
def test_a_changed_setting_is_refused_and_an_equal_one_resumes(tmp_path, source):
    for name in ("first.py", "same.py"):
        episodes_of(tmp_path / "run", model_from(tmp_path / name, source))
    edited = model_from(tmp_path / "edited.py", source.replace("one", "two"))
    with pytest.raises(InputError, match="model value"):
        episodes_of(tmp_path / "run", edited)


@pytest.mark.parametrize("base", ["dict", "list", "typing.NamedTuple"])
def test_an_edited_method_of_a_class_that_extends_plain_data_is_refused(tmp_path, base):
    source = (
        f"import typing\nclass Prompt({base}):\n    def render(self): return 'one'\n"
        "PROMPT = Prompt()\ndef model(prompt): return PROMPT.render()"
    )
    for name in ("first.py", "same.py"):
        episodes_of(tmp_path / "run", model_from(tmp_path / name, source))
    edited = model_from(tmp_path / "edited.py", source.replace("one", "two"))
    with pytest.raises(InputError, match=r"code Prompt\.render"):
        episodes_of(tmp_path / "run", edited)


def test_counters_of_code_without_source_are_state(tmp_path):
    cell = {"calls": [], "total": 0, "counts": {"n": 0}, "REPLY": "one"}
    body = "global total; total += 1; counts['n'] += 1; calls.append(p); return REPLY"
    exec(f"def model(p): {body}", cell)
    episodes_of(tmp_path, cell["model"], limit=2)
    assert len(episodes_of(tmp_path, cell["model"])) == 8
    cell["REPLY"] = "two"
    with pytest.raises(InputError, match="REPLY"):
        episodes_of(tmp_path, cell["model"])


def test_counters_of_a_bound_method_and_a_base_class_are_state(tmp_path):
    class Client:
        calls = 0

        def ask(self, prompt):
            self.calls += 1
            return "one"

    class Base:
        made = []

        def __init__(self, env):
            self.made.append(self)

    class Adapter(Base):
        def remember(self, memories): ...

        def recall(self, query):
            return []

    model = partial(Client().ask)
    episodes_of(tmp_path, model, agent=Adapter, limit=2)
    assert len(episodes_of(tmp_path, model, agent=Adapter)) == 8


def test_a_new_key_continues_a_run_but_a_new_setting_beside_it_does_not(tmp_path, monkeypatch):
    source = (
        f"from os import environ\nKEY = environ['MY_KEY']\nFILE = {str(tmp_path / '.env')!r}\n"
        "def model(p):\n    with open(FILE): return 'yes' if KEY in environ.values() else 'no'"
    )

    def run(key, name):
        monkeypatch.setenv("MY_KEY", key)
        (tmp_path / ".env").write_text(f"MY_API_KEY={key}\nMODEL={name}\n")
        return episodes_of(tmp_path / "run", model_from(tmp_path / "model.py", source))

    assert run("first-key-1234", "small") == run("second-key-5678", "small")
    with pytest.raises(InputError, match=r"\.env"):
        run("second-key-5678", "large")


CELL = """
import collections, time
calls, log, recent, seen, client = 0, [], collections.deque(maxlen=3), set(), None
stats = collections.Counter(top=5)
def model(prompt):
    global calls, client
    calls, client = calls + 1, client or object()
    log.insert(len(log), time.time()); recent.append(prompt); seen.add(prompt); stats["n"] += 1
    return str(stats["top"])
"""


def test_a_notebook_resumes_with_its_state_and_after_a_restart_but_not_after_an_edit(tmp_path):
    cell, restarted = {}, {}
    exec(CELL, cell)
    episodes_of(tmp_path, cell["model"], limit=1)
    episodes_of(tmp_path, cell["model"], limit=2)
    exec(CELL, restarted)
    assert len(episodes_of(tmp_path, restarted["model"])) == 8
    restarted["stats"]["top"] = 6
    with pytest.raises(InputError, match="value stats"):
        episodes_of(tmp_path, restarted["model"])


def test_a_call_by_hand_between_two_runs_is_no_edit(tmp_path):
    cell = {"calls": 0, "log": []}
    exec("def model(p): global calls; calls += 1; log.append(p); return 'one'", cell)
    episodes_of(tmp_path, cell["model"], limit=1)
    cell["model"]("Are you there?")
    assert len(episodes_of(tmp_path, cell["model"])) == 8


def test_an_edit_is_not_taken_for_the_doing_of_a_later_run(tmp_path):
    settings = {"reply": "one"}

    def model(prompt):
        return settings["reply"]

    episodes_of(tmp_path / "run", model)
    harness.estimate(asking(), agents="no-memory", model=model, judge="match", out=tmp_path / "run")
    settings["reply"] = "two"
    episodes_of(tmp_path / "other", lambda prompt: "unrelated")
    with pytest.raises(InputError, match="value settings"):
        episodes_of(tmp_path / "run", model)
