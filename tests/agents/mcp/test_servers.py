import json
import re
import shlex
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from acting_rig import ROOT, alive
from loopback import Loopback, ToolCall

import harness
from harness.agents import load_agent
from harness.core.episode import Episode
from harness.core.errors import InputError, ServiceError
from harness.core.options import Options
from harness.core.scenario import Gold, Memory, Query, Task
from harness.engine.runtime import Runtime
from harness.engine.session import Session

SERVER = [sys.executable, str(ROOT / "tests/notes_server.py")]
LINE = shlex.join(SERVER)
DIRECT = "write=add_note&search=search_notes"
APART = "with.owner={namespace}"
DENTIST = "Who is my dentist?"


def history(name, *prompts, notes=()):
    texts = [f"My dentist is Dr {name}.", *notes]
    memories = [{"id": f"m{n}", "text": t, "time": "2024-03-01"} for n, t in enumerate(texts)]
    gold = {"answer": name, "markers": [name], "evidence": ["m0"]}
    tasks = [{"id": f"t{n}", "prompt": p} | gold for n, p in enumerate(prompts or [DENTIST])]
    return {"id": name, "memories": memories, "tasks": tasks}


def client(asked):
    """A model that saves each line, searches once, and as the reader repeats its notes."""
    if not asked.tools:
        return " ".join(re.findall(r"Dr (\w+)", asked.prompt)) or "unknown"
    if asked.messages[-1]["role"] == "tool":
        return "done"
    text = asked.messages[-1]["content"]
    if "add_note" in asked.tools:
        return [ToolCall("add_note", {"text": line}) for line in text.splitlines()]
    return ToolCall("search_notes", {"query": text.splitlines()[-1]})


@pytest.fixture
def run(tmp_path):
    def run(agent, *histories, script=client, **options):
        """The memory-on episodes by task. `run.asked` holds the model's requests."""
        (suite := tmp_path / "tasks.jsonl").write_text("\n".join(map(json.dumps, histories)))
        with Loopback(script) as model:
            options = {"model": model.spec(retries=1), "judge": "match"} | options
            harness.run(suite, agents=[f"mcp:{agent}"], out=tmp_path / "a run", **options)
        run.asked = model.requests
        run.manifest = json.loads((tmp_path / "a run/manifest.json").read_text())
        lines = (tmp_path / "a run/episodes.jsonl").read_text().splitlines()
        return {e.task: e for e in map(Episode.model_validate_json, lines) if e.arm == "memory-on"}

    return run


@contextmanager
def serving():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    with subprocess.Popen([*SERVER, str(address[1])]) as process:
        try:
            while process.poll() is None:
                with socket.socket() as knock:
                    if not knock.connect_ex(address):
                        break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{address[1]}/mcp"
        finally:
            process.kill()


@pytest.fixture(scope="module")
def url():
    with serving() as url:
        yield url


@contextmanager
def session_of(spec, folder):
    with Runtime(Options(), folder) as runtime, Session(runtime, load_agent(spec)) as session:
        yield session


def logged(log, key):
    entries = map(json.loads, log.read_text().splitlines()) if log.exists() else ()
    return [entry[key] for entry in entries if key in entry]


def test_a_model_drives_a_command_that_has_a_home_and_leaves_nothing(run, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "not-for-the-server")
    log = tmp_path / "log"
    line = f"FILE={{scratch}}/notes.json LOG={log} TRAIT=daemon {LINE}"
    episodes = run(line, history("Halloran", DENTIST, "Name my dentist."))
    first = episodes["Halloran/t0"]
    assert first.grade.passed and (first.markers.used, first.markers.leaked) == (1, 0)
    assert logged(log, "added").count("[1 March 2024] My dentist is Dr Halloran.") == 1
    assert "Keep notes short." in run.asked[0].prompt
    [entry] = run.manifest["agents"].values()
    assert (entry["about"]["system"], entry["about"]["version"]) == ("notes", "1.2.3")
    assert entry["canary"] == "isolated"
    variables = logged(log, "variables")
    assert len({each["HOME"] for each in variables} - {str(Path.home())}) == len(variables)
    assert not any("SOME_API_KEY" in each for each in variables)
    assert not alive([pid for pids in logged(log, "pids") for pid in pids])


def test_a_killed_harness_leaves_no_server(tmp_path):
    log = tmp_path / "log"
    code = f"""
from harness.agents import load_agent
from harness.agents.mcp.connection import spare_connection
with spare_connection(load_agent({f"mcp:LOG={log} TRAIT=daemon {LINE}"!r}).options["server"]):
    print(flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as parent:
        parent.stdout.readline()
        [pids] = logged(log, "pids")
        assert len(alive(pids)) == 2
        parent.kill()
    assert not alive(pids, patience=10)


def test_a_command_with_one_fixed_file_is_refused(run, tmp_path):
    with pytest.raises(InputError, match=r"histories would mix.*\{scratch\}"):
        run(f"FILE={tmp_path}/notes.json {LINE}", history("Halloran"))


def test_a_server_that_does_not_start_is_refused_with_what_it_printed(run):
    with pytest.raises(InputError, match=r"(?s)did not start.*No module named nosuch.*status 1"):
        run(f"{sys.executable} -m nosuch", history("Halloran"))


def test_a_server_that_dies_costs_one_task_and_no_grade(tmp_path):
    with session_of(f"mcp:TRAIT=plain {LINE}?{DIRECT}", tmp_path) as session:
        session.history = [Memory(id=f"m{n}", text=f"Dentist {n}\nof Leeds.") for n in range(3)]
        session.stops = [3]
        fatal, plain = (Task(id="", prompt=text, gold=Gold()) for text in ("fatal?", "dentist?"))
        with pytest.raises(ServiceError, match=r"(?s)failed in search_notes.*out of cheese"):
            session.recall_for(fatal, 3)
        assert [hit.sources for hit in session.recall_for(plain, 3).hits] == [
            ["m0"],
            ["m1"],
            ["m2"],
        ]


def test_one_memory_at_a_url_serves_one_history_once(run, tmp_path):
    with serving() as url:
        asked = "Which friend is my dentist?"  # which also finds the mark
        episodes = run(f"{url}?{DIRECT}", history("Halloran", asked), history("Whitlock", asked))
        served, refused = sorted(episodes.values(), key=lambda episode: episode.status)
        assert served.answer == served.spec.answer and len(served.hits) == 1
        assert refused.status == "error" and "one memory for all its clients" in refused.reason
        # As a later run would find it.
        refusal = pytest.raises(ServiceError, match="another history or run has used it")
        with session_of(f"mcp:{url}?{DIRECT}", tmp_path) as session, refusal:
            session.remember([])
    with pytest.raises(InputError, match="could not be reached"):
        run(url, history("Halloran"))


def test_a_users_id_alone_does_not_keep_histories_apart(run, url):
    histories = [history("Halloran"), history("Whitlock")]
    for each in histories:
        each["memories"][0]["user"] = each["tasks"][0]["user"] = "ann"
    episodes = run(f"{url}?{DIRECT}&with.owner={{user}}", *histories).values()
    assert sorted(episode.status for episode in episodes) == ["answered", "error"]


def test_a_namespace_keeps_histories_apart_unseen_by_the_model(run, url):
    episodes = run(f"{url}?{APART}", history("Halloran"), history("Whitlock"))
    assert sorted(episode.answer for episode in episodes.values()) == ["Halloran", "Whitlock"]
    assert not any("owner" in json.dumps(asked.body) for asked in run.asked)


def test_direct_calls_need_no_model_and_keep_to_k(run, url):
    notes = [f"The dentist has {n} chairs." for n in range(5)]
    agent = f"{url}?{DIRECT}&{APART}&k=2"
    [episode] = run(agent, history("Halloran", notes=notes), retrieval_only=True).values()
    assert not run.asked and episode.retrieval.metrics["recall_all"] == 1
    assert (episode.retrieval.hits, episode.retrieval.over_k) == (2, 4)


def test_a_look_ups_write_does_not_reach_the_next_task(run, url):
    def script(asked):
        if asked.messages[-1]["content"] == DENTIST:
            thought = ToolCall("ponder", {"thought": "The dentist may be Dr Guess."})
            return [client(asked), thought]
        return client(asked)

    episodes = run(f"{url}?{APART}", history("Halloran", DENTIST, "Which dentist?"), script=script)
    assert episodes["Halloran/t1"].answer == "Halloran"
    looking = next(asked for asked in run.asked if asked.messages[-1]["content"] == DENTIST)
    assert looking.tools == ["search_notes", "ponder"]


@pytest.mark.parametrize(
    ("place", "ingests"),
    [("FILE={scratch}/notes.json", 1), ("", 2), ("FILE=TMP/{namespace}.json", 2)],
    ids=["in its folder", "in its process", "elsewhere"],
)
def test_a_look_ups_write_is_undone_where_the_folder_is_the_memory(place, ingests, tmp_path):
    def script(asked):
        if asked.messages[-1]["content"] == DENTIST:
            return [client(asked), ToolCall("ponder", {"thought": "The dentist may be Dr Guess."})]
        return client(asked)

    log, texts = tmp_path / "log", [f"My dentist is Dr {name}." for name in ("Ames", "Bell")]
    agent = load_agent(f"mcp:{place.replace('TMP', str(tmp_path))} LOG={log} {LINE}")
    history = [Memory(id=text, text=text) for text in texts]
    with (
        Loopback(script) as model,
        Runtime(Options(model=model.spec()), tmp_path) as runtime,
        Session(runtime, agent, history=history, stops=[1, 2]) as session,
    ):
        session.ask(Query(DENTIST), 1)
        hits = session.ask(Query("Which dentist?"), 2).hits
    assert [hit.text for hit in hits] == texts
    assert logged(log, "added").count(texts[0]) == ingests


def test_a_search_that_says_it_writes_leaves_no_mark(tmp_path):
    log, told = tmp_path / "log", "My dentist is Dr Ames."
    line = f"mcp:FILE={{scratch}}/notes.json TRAIT=counts LOG={log} {LINE}?{DIRECT}"
    with session_of(line, tmp_path) as session:
        session.history, session.stops = [Memory(id="m", text=told)], [1]
        assert [session.ask(Query(DENTIST), 1).hits[0].text for _ in range(2)] == [told, told]
    assert logged(log, "added").count(told) == 1


@pytest.mark.parametrize("trait", ["", "counts"])
def test_a_models_search_takes_the_users_notes_and_everybodys_in_turn(trait, tmp_path):
    def script(asked):
        calls = client(asked)
        return calls[-1:] if isinstance(calls, list) else calls  # without the user's heading

    agent = load_agent(f"mcp:TRAIT={trait} {LINE}?with.owner={{user}}")
    own = [Memory(id=f"m{n}", text=f"My dentist has {n} chairs.", user="ann") for n in range(2)]
    shared = Memory(id="shared", text="The office dentist is Dr Ames.")
    with (
        Loopback(script) as model,
        Runtime(Options(model=model.spec()), tmp_path) as runtime,
        Session(runtime, agent, k=2) as session,
    ):
        for memory in (*own, shared):
            session.remember([memory])
        hits = session.recall(Query(DENTIST, user="ann")).hits
    assert [hit.text for hit in hits] == [own[0].text, shared.text]


@pytest.mark.parametrize(
    ("shy_of", "cause"),
    [("add_note", "to save a memory"), ("search_notes", "to look something up")],
)
def test_a_model_that_never_calls_tools_is_an_error(run, url, shy_of, cause):
    def script(asked):
        return "I would rather not." if asked.tools[:1] == [shy_of] else client(asked)

    [episode] = run(f"{url}?{APART}", history("Halloran"), script=script).values()
    assert (episode.status, episode.grade) == ("error", None) and cause in episode.reason


def test_a_model_that_skips_one_look_up_is_graded(run, url):
    def script(asked):
        return "done" if asked.messages[-1]["content"] == "Name him." else client(asked)

    [episode] = run(f"{url}?{APART}", history("Halloran", "Name him."), script=script).values()
    assert not episode.grade.passed and "did not look" in episode.recalls[0].suppressed


def test_a_tools_error_goes_back_to_the_model(run, url):
    def script(asked):
        if asked.tools and len(asked.messages) == 2:
            return [ToolCall(asked.tools[0], {}), ToolCall("guess", {})]
        if asked.tools and len(asked.messages) == 5:
            assert all(message["content"].startswith("Error") for message in asked.messages[3:])
            del asked.messages[2:]
        return client(asked)

    [episode] = run(f"{url}?{APART}", history("Halloran"), script=script).values()
    assert episode.grade.passed and len(episode.hits) == 1


@pytest.mark.parametrize("options", [APART, f"{APART}&{DIRECT}"])
def test_writes_that_all_fail_are_an_error(run, url, options):
    [episode] = run(f"{url}?{options}", history("jammed")).values()
    assert (episode.status, episode.grade) == ("error", None) and "disk is jammed" in episode.reason


def test_users_and_forgetting_go_through_the_servers_own_means(url, tmp_path):
    spec = f"mcp:{url}?{DIRECT}&forget=delete_note&with.owner={{namespace}}-{{user}}"
    with session_of(spec, tmp_path) as session:

        def known_to(user):
            hits = session.recall(Query("dentist", user=user)).hits
            return sorted(source for hit in hits for source in hit.sources)

        for user in ("ann", "Ann", None):
            session.remember([Memory(id=str(user), text=f"The dentist of {user}.", user=user)])
        assert (known_to("ann"), known_to(None)) == (["None", "ann"], ["None"])
        [opaque] = session.call("recall", Query("dentist", user="ann"))[0].sources
        session.call("forget", [opaque])
        assert (known_to("ann"), known_to("Ann")) == (["None"], ["Ann", "None"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("write=add_not&search=search_notes", "Did you mean 'add_note'"),
        (f"{DIRECT}:qeury", "Did you mean 'query'"),
        (f"{DIRECT}&with.ownr=x", "Did you mean 'owner'"),
        ("write=add_note:owner&search=search_notes", "set any other that it needs"),
        ("", "can call tools.*write=TOOL&search=TOOL with two of: add_note"),
    ],
)
def test_what_cannot_work_is_refused_at_once(run, url, options, message):
    with pytest.raises(InputError, match=message):
        run(f"{url}?{options}", history("Halloran"), model=lambda prompt: "unknown")
