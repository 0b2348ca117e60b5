"""A result belongs to exactly the code, values, files and packages that its folder names."""

import importlib
import json
import py_compile
import runpy
import shutil
import sys
from pathlib import Path

import pytest
from loopback import Loopback
from scripted import Lookup, episodes, lockers, reader, run

import harness
from harness import InputError
from harness.runs.folder import RunFolder

SUITE = lockers(1, 2)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])


def write(files, folder="."):
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)


def adapter(top, recall):
    return (
        f"import importlib, pathlib, sys\nHERE = pathlib.Path(__file__).parent\n{top}\n"
        "class Mine:\n def __init__(self, env): self.env = env\n"
        f" def remember(self, memories): pass\n def recall(self, query): {recall}\n"
    )


def recalled(out, **wanted):
    return {hit.text for e in episodes(out, arm="memory-on", **wanted) for hit in e.hits}


HELPER = "FOUND = 'WORD'"
# The adapter's first lines, its recall, and the other files. The last is the one to edit.
WAYS = {
    "constant": ("from retrieval import FOUND", "return [FOUND]", {"retrieval.py": HELPER}),
    "lazy": ("", "import retrieval; return [retrieval.FOUND]", {"retrieval.py": HELPER}),
    "by name": (
        "",
        "return [importlib.import_module('retri' + 'eval').FOUND]",
        {"retrieval.py": HELPER},
    ),
    "package": (
        "import kit.outer",
        "return [kit.outer.FOUND]",
        {"kit/__init__.py": "", "kit/outer.py": "from .inner import *", "kit/inner.py": HELPER},
    ),
    "bare folder": ("from kit import inner", "return [inner.FOUND]", {"kit/inner.py": HELPER}),
    "own sys.path": (
        "sys.path.insert(0, str(HERE / 'lib')); import retrieval",
        "return [retrieval.FOUND]",
        {"lib/retrieval.py": HELPER},
    ),
    "read at import": ("T = (HERE / 'p.txt').read_text()", "return [T]", {"p.txt": "WORD"}),
    "read later": ("", "return [(HERE / 'p.txt').read_text()]", {"p.txt": "WORD"}),
}


def version(folder, way, word):
    top, recall, files = WAYS[way]
    write({name: text.replace("WORD", word) for name, text in files.items()}, folder)
    write({"a.py": adapter(top, recall)}, folder)


@pytest.mark.parametrize("way", WAYS)
def test_two_versions_each_run_their_own_and_an_edit_is_refused_by_name(way):
    version("v1", way, "one")
    version("v2", way, "two")
    for _ in range(2):
        run("both", SUITE, agents=["v1/a.py", "v2/a.py"])
        write({"v1/README.md": "unrelated", "v1/other.py": "unrelated"})
    assert recalled("both", agent="v1/a.py") == {"one"}
    assert recalled("both", agent="v2/a.py") == {"two"}
    version("v1", way, "new")
    with pytest.raises(InputError, match=rf"v1/a.py: .* \(file {[*WAYS[way][2]][-1]}\)"):
        run("both", SUITE, agents=["v1/a.py", "v2/a.py"])
    run("fresh", SUITE, agents="v1/a.py")
    assert recalled("fresh") == {"new"}
    assert not list(Path().rglob("*.pyc"))


def test_a_version_does_not_borrow_the_helper_that_it_lacks():
    version("v1", "constant", "one")
    write({"v2/a.py": Path("v1/a.py").read_text()})
    with pytest.raises(InputError, match="No module named 'retrieval'"):
        run("out", SUITE, agents=["v1/a.py", "v2/a.py"])


def test_cached_bytecode_is_not_believed():
    version(".", "constant", "old")
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
    py_compile.compile("retrieval.py", invalidation_mode=unchecked)
    version(".", "constant", "new")
    run("out", SUITE, agents="a:Mine")
    assert recalled("out") == {"new"}


def test_files_that_an_adapter_writes_do_not_block_a_resume():
    count = "f = HERE / 'n'; f.write_text(f.read_text() + '.'); return ['x']"
    write({"a.py": adapter("", count), "n": ""})
    run("out", SUITE, agents="a.py", limit=1)
    run("other", SUITE, agents="a.py")
    assert run("out", SUITE, agents="a.py").agents["a.py"].utility.pairs == 2


SCRIPT = """
import functools, json, pathlib, re, types, harness
from scripted import KeepEverything, lockers
ANSWERS, CALLS, STATS, calls = {"q": "first"}, [], {"n": 0, "mood": "calm"}, 0
PATTERN = re.compile("pattern")
ARGS = types.SimpleNamespace(**json.loads('{"top": 5}'))
MESSAGES = ["Be kind"]

class Mine(KeepEverything):
    depth, built = 3, 0
    def recall(self, query):
        Mine.built += 1
        return self.kept[: self.depth]

class Voice:
    def __init__(self, tone):
        self.tone, self.said = tone, []
    @functools.cache
    def fixed(self):
        return self.tone + "decorated"

def make(limit, voice):
    def model(prompt, suffix="!"):
        global calls
        import helper
        calls += 1
        CALLS.append(prompt)
        voice.said.append(prompt)
        STATS["n"] += 1
        MESSAGES.append(prompt)
        body = {}
        body["q"] = ARGS.top
        text = pathlib.Path("prompt.txt").read_text()
        return f"{[ANSWERS[key] for key in 'q']}{limit}{voice.fixed()}{text}{PATTERN}"
    return model

model = make(10, Voice("soft"))
for out in ("out", "other", "out"):
    harness.run(lockers(1, 2), agents=Mine, model=model, out=out, limit=1)
"""


@pytest.mark.parametrize(
    ("file", "old", "new", "named"),
    [
        ("script.py", "limit=1)", "limit=2)  # more", None),
        ("script.py", '"first"', '"second"', "value ANSWERS"),
        ("script.py", '"calm"', '"wild"', "value STATS"),
        ("script.py", "= 3, 0", "= 4, 0", "value Mine.depth"),
        ("script.py", "make(10", "make(11", "value limit"),
        ("script.py", '"soft"', '"loud"', "value Voice.tone"),
        ("script.py", '"decorated"', '"plain"', "code Voice.fixed"),
        ("script.py", '"!"', '"?"', "value suffix"),
        ("script.py", '"pattern"', '"other"', "value PATTERN"),
        ("script.py", '"top": 5', '"top": 6', "value ARGS"),
        ("script.py", "Be kind", "Be curt", "value MESSAGES"),
        ("helper.py", "1", "2", "file helper.py"),
        ("prompt.txt", "Be", "Do not be", "file prompt.txt"),
    ],
)
def test_a_script_resumes_with_its_counters_but_not_after_an_edit(file, old, new, named):
    def start():
        try:
            runpy.run_path(str(Path("script.py").absolute()), run_name="__main__")
        finally:
            sys.modules.pop("helper", None)

    sys.path.insert(0, str(Path.cwd()))
    write({"script.py": SCRIPT, "helper.py": "X = 1", "prompt.txt": "Be brief."})
    start()
    write({file: Path(file).read_text().replace(old, new)})
    if named:
        with pytest.raises(InputError, match=named):
            start()
    else:
        start()
        assert len(episodes("out")) == 4


def test_a_setting_changed_through_a_method_is_no_counter():
    class Tuned:
        def configure(self, word):
            self.word = word
            return self

        def __call__(self, prompt):
            return self.word

    run("out", SUITE, model=Tuned().configure("one"))
    with pytest.raises(InputError, match=r"value Tuned\.word"):
        run("out", SUITE, model=Tuned().configure("two"))


def test_lambdas_on_one_line_and_code_without_a_file_are_told_apart():
    one, two = (lambda prompt: "one"), (lambda prompt: "two")
    run("line", SUITE, model=one)
    with pytest.raises(InputError, match="model"):
        run("line", SUITE, model=two)
    for lines_before in range(2):
        run("typed", SUITE, model=eval("\n" * lines_before + "lambda prompt: 'one'"))
    with pytest.raises(InputError, match="model"):
        run("typed", SUITE, model=eval("lambda prompt: 'two'"))


def test_code_without_a_file_is_known_by_its_keywords_too():
    run("out", SUITE, model=eval("lambda prompt: str(dict(one=1))"))
    with pytest.raises(InputError, match="model"):
        run("out", SUITE, model=eval("lambda prompt: str(dict(two=1))"))


def test_a_module_that_was_edited_but_not_reloaded_is_not_run_under_its_new_text(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(Path.cwd())
    write({"edited.py": adapter("", "return ['old']")})
    module = importlib.import_module("edited")
    run("old", SUITE, agents=module.Mine)
    write({"edited.py": adapter("", "return ['newer']")})
    with pytest.raises(InputError, match=r"edited\.py has changed"):
        run("new", SUITE, agents=module.Mine)
    run("new", SUITE, agents=importlib.reload(module).Mine)
    assert recalled("new") == {"newer"}


@pytest.mark.parametrize("edited", ["tool/helper.py", "tool/prompts/short.txt", "tool/say.txt"])
def test_a_command_is_known_by_what_its_script_imports_and_reads(edited):
    script = (
        "import helper, pathlib\nhere = pathlib.Path(__file__).parent\n"
        "print((here / 'say.txt').read_text(), list((here / 'prompts').iterdir()))\n"
        "print('called', file=open(here / 'calls.log', 'a'))"
    )
    files = {"main.py": script, "helper.py": "", "prompts/short.txt": "", "say.txt": "x"}
    write(files | {"calls.log": ""}, "tool")
    options = {"agents": "cmd:python tool/main.py", "arms": "memory-on"}
    assert run("out", SUITE, limit=1, **options).errors == 0
    write({"tool/README.md": "unrelated"})
    run("out", SUITE, **options)
    write({edited: "# edited"})
    with pytest.raises(InputError, match=f"file {edited}"):
        run("out", SUITE, **options)


def test_an_edited_grader_or_a_file_that_it_reads_is_refused():
    grader = "def grade(task, answer):\n with open('bar.txt') as f: return f.read() < answer\n"
    write({"mine.py": grader, "bar.txt": "a"})
    for _ in range(2):
        run("out", SUITE, judge="mine.py:grade")
    write({"bar.txt": "z"})
    with pytest.raises(InputError, match=r"judge source \(file bar.txt\)"):
        run("out", SUITE, judge="mine.py:grade")
    write({"mine.py": grader.replace("<", ">"), "bar.txt": "a"})
    with pytest.raises(InputError, match="judge"):
        run("out", SUITE, judge="mine.py:grade")


def test_an_edited_store_is_refused():
    shutil.copy(Path(harness.__file__).parent / "examples/stores/sqlite_file.py", "mine.py")
    options = {"agents": "flat", "store": "mine.py", "retrieval_only": True}
    run("out", SUITE, **options)
    write({"mine.py": Path("mine.py").read_text() + "\nEDITED = True\n"})
    with pytest.raises(InputError, match=r"store source \(file mine.py\)"):
        run("out", SUITE, **options)


def test_an_upgraded_package_is_refused_and_its_old_version_stays(monkeypatch):
    def install(number):
        for old in Path("site-packages").glob("*.dist-info"):
            shutil.rmtree(old)
        about = {"METADATA": f"Name: any-memory\nVersion: {number}", "top_level.txt": "anymem"}
        write(about, f"site-packages/any_memory-{number}.dist-info")

    write({"site-packages/anymem.py": "", "a.py": adapter("", "import anymem; return ['x']")})
    monkeypatch.syspath_prepend(Path("site-packages").absolute())
    install("1.0")
    run("out", SUITE, agents="a.py", arms="memory-on")
    install("2.0")
    named = r"package any-memory \(1.0 → 2.0\)"
    with pytest.raises(InputError, match=named):
        run("out", SUITE, agents="a.py", arms="memory-off")
    run("later", SUITE, agents="a.py", arms="memory-off")
    with pytest.raises(InputError, match=named):
        harness.load_report("out", "later")
    run("out", SUITE, agents=Lookup)
    assert RunFolder("out").manifest().versions["any-memory"] == "1.0"


def test_replies_left_behind_by_a_deleted_run_are_not_reused():
    def model(prompt):
        return Path("reply.txt").read_text()

    for reply in ("old", "new"):
        for name in (
            "manifest.json",
            "episodes.jsonl",
            "ingests.jsonl",
            "report.md",
            "report.json",
        ):
            Path("out", name).unlink(missing_ok=True)
        shutil.rmtree("out/plots", ignore_errors=True)
        write({"reply.txt": reply})
        run("out", SUITE, model=model)
        assert {episode.answer for episode in episodes("out")} == {reply}


def test_a_folder_measured_by_older_rules_is_not_extended():
    run("out", SUITE, limit=1)
    manifest = json.loads(Path("out/manifest.json").read_text())
    manifest.pop("rules", None)
    write({"out/manifest.json": json.dumps(manifest)})
    assert harness.load_report("out").agents["Lookup"].utility.pairs == 1
    with pytest.raises(InputError, match="rules of measurement"):
        run("out", SUITE)


def test_a_model_that_only_an_adapter_asks_is_held_equal_too():
    write({"a.py": adapter("", "return [self.env.model('Hello')]")})
    with Loopback(lambda asked: reader(asked.prompt) + "!") as server:
        options = {"agents": "a.py", "retrieval_only": True}
        run("out", SUITE, model=server.spec(), limit=1, **options)
        with pytest.raises(InputError, match="temperature"):
            run("out", SUITE, model=server.spec() + "&temperature=0.7", **options)


def test_a_built_in_agent_may_move_but_the_tool_loop_may_not_change(cli):
    copy = Path("copy/harness")
    shutil.copytree(Path(harness.__file__).parent, copy)
    write({"t.jsonl": json.dumps(SUITE[0])})
    with Loopback() as server:
        options = ["--agent", "tool-user", "--store", "exact", "--arm", "memory-off"]
        command = ["run", "t.jsonl", *options, "--model", server.spec(), "--out", "out"]
        there = {"PYTHONPATH": str(copy.parent.absolute())}
        assert cli(*command, "--limit", 1, **there).returncode == 0
        (copy / "agents/systems/flat.py").rename(copy / "agents/moved.py")
        user = copy / "agents/systems/tool_user.py"
        user.write_text(user.read_text().replace("agents.systems.flat", "agents.moved"))
        assert cli(*command, **there).returncode == 0
        loop = copy / "engine/solvers/tool_loop.py"
        loop.write_text(loop.read_text().replace("reply briefly", "reply at length"))
        assert "source (the tool loop)" in cli(*command, **there).stderr


@pytest.mark.parametrize(
    "read", ["os.environ['DEPTH']", "os.environ.get('DEPTH', '')", "getenv('DEPTH')"]
)
def test_a_changed_environment_variable_is_refused_by_name_but_a_new_key_is_not(read, monkeypatch):
    top = "import os\nfrom os import getenv\nos.environ['MY_API_KEY']"
    write({"a.py": adapter(top, f"return [{read}]")})
    options = {"agents": "a.py:Mine", "retrieval_only": True}
    monkeypatch.setenv("DEPTH", "3")
    for key in ("first-key-0123", "second-key-4567"):
        monkeypatch.setenv("MY_API_KEY", key)
        run("out", SUITE, **options)
    assert recalled("out") == {"3"}
    monkeypatch.setenv("DEPTH", "4")
    with pytest.raises(InputError, match="variable DEPTH"):
        run("out", SUITE, **options)
