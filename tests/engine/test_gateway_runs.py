"""Whole runs with the gateway and a writer model: faults, counts and a system's own time."""

import json
import threading
import time
from contextlib import suppress
from statistics import median
from urllib.request import Request, urlopen

import pytest
from loopback import FAULTS, Loopback
from scripted import Lookup, episodes, lockers, run

from harness import InputError
from harness.agents import load_agent
from harness.core.errors import ModelError
from harness.core.options import Options
from harness.core.scenario import Query
from harness.engine.runtime import Runtime
from harness.engine.session import Session
from harness.runs.folder import RunFolder


def chat(env, text):
    body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
    headers = {"authorization": f"Bearer {env.gateway.key}"}
    with urlopen(Request(f"{env.gateway.url}/chat/completions", body, headers)) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]


def quietly(env, text):
    with suppress(OSError):
        chat(env, text)


class Notes(Lookup):
    def remember(self, memories):
        quietly(self.env, f"Note: {memories[0].text}")
        super().remember(memories)


class NotesLater(Lookup):
    """Its call is still under way when `remember` returns."""

    def remember(self, memories):
        call = threading.Thread(target=quietly, args=(self.env, f"Note: {memories[0].text}"))
        assert self.env.gateway.url
        call.start()
        while call.is_alive() and not self.env.model.waits.count:
            time.sleep(0.001)
        time.sleep(0.05)
        super().remember(memories)


class NotesDuringDump(Lookup):
    def dump(self):
        quietly(self.env, f"Note: {self.kept[0].text}")
        return self.kept


@pytest.mark.parametrize("agent", [Notes, NotesLater, NotesDuringDump])
def test_a_swallowed_fault_makes_its_history_an_error_and_a_resume_mends_it(tmp_path, agent):
    def script(asked):
        return FAULTS["cut_off"] if "L1x0" in asked.prompt else "Noted"

    with Loopback(script, delay=0.1) as writer:
        options = {"agents": agent, "writer_model": writer.spec(), "workers": 3}
        run(tmp_path, **options)
        failed = episodes(tmp_path, status="error")
        assert [(e.arm, e.task) for e in failed] == [("memory-on", f"site1/q{n}") for n in range(4)]
        assert "cut off" in failed[0].reason
        writer.script = "Noted"
        assert run(tmp_path, **options).agents[agent.__name__].utility.pairs == 12


def test_a_fault_between_two_calls_spoils_the_rest_of_the_history(tmp_path):
    with (
        Loopback(FAULTS["filtered"]) as server,
        Runtime(Options(model=server.spec()), tmp_path) as runtime,
        Session(runtime, load_agent(Lookup)) as session,
    ):
        session.recall(Query("Fine so far?"))
        quietly(session.env, "Consolidate")
        for _ in range(2):
            with pytest.raises(ModelError, match="filtered"):
                session.recall(Query("And now?"))


def test_the_writer_writes_and_the_reader_answers(tmp_path):
    seen = []

    class Checks(Notes):
        @classmethod
        def preflight(cls, backend):
            seen.append(backend.name)

    with Loopback("Noted") as writer:
        prices = {"prices": (1e6, 1e6)}
        report = run(tmp_path, agents=Checks, writer_model=writer.spec("scribe"), **prices)
        assert report.agents["Checks"].utility.delta_pp == 100
        assert (set(seen), report.settings.writer_model) == ({"openai:scribe"}, "openai:scribe")
        assert all(asked.prompt.startswith("Note:") for asked in writer.requests)
        assert sum(each.usage.calls for each in RunFolder(tmp_path).latest_ingests()) == 6
        for other in (None, writer.spec("other"), writer.spec("scribe", temperature=1)):
            with pytest.raises(InputError, match="writer model"):
                run(tmp_path, agents=Checks, writer_model=other)


def test_an_agent_that_acts_writes_with_one_model_and_answers_with_the_other(tmp_path):
    class Acts(Lookup):
        def remember(self, memories):
            self.wrote = self.env.model("Who?") + chat(self.env, "Who?")

        def act(self, query, trial):
            return f"{getattr(self, 'wrote', '')} {self.env.model('Who?')}{chat(self.env, 'Who?')}"

    run(tmp_path, lockers(1, 1), agents=Acts, model=lambda _: "R", writer_model=lambda _: "W")
    assert episodes(tmp_path, arm="memory-on")[0].answer == "WW RR"


@pytest.mark.parametrize("workers", [1, 16])
def test_own_time_leaves_out_every_wait_for_us_and_so_does_the_time_out(tmp_path, workers):
    class Sleeps(Lookup):
        def remember(self, memories):
            self._work(memories[0].text)
            super().remember(memories)

        def recall(self, query):
            self._work(query.text)
            return super().recall(query)

        def _work(self, text):
            time.sleep(0.1)
            meanwhile = threading.Thread(target=chat, args=(self.env, text))
            meanwhile.start()
            self.env.embedder.documents([self.env.model(text) + text])
            meanwhile.join()

    with Loopback("Noted", delay=0.3 if workers == 1 else 1.2) as writer:
        suite, options = lockers(workers, 1), {"writer_model": writer.spec(), "timeout": 1}
        run(tmp_path, suite, agents=Sleeps, workers=workers, arms="memory-on", **options)
    writes = [ms for each in RunFolder(tmp_path).latest_ingests() for ms in each.write_ms]
    recalls = [ms for episode in episodes(tmp_path) for ms in episode.recall_ms]
    assert len(writes) == len(recalls) == workers
    assert min(writes + recalls) >= 100 and median(writes + recalls) < 200


def test_what_a_system_spends_between_our_calls_is_a_cost_of_writing(tmp_path):
    class TidiesUp(Notes):
        def close(self):
            chat(self.env, "Consolidate")

    with Loopback("Noted") as writer:
        report = run(tmp_path, lockers(2, 2), agents=TidiesUp, writer_model=writer.spec())
    note, consolidate = 6 + 1, 1 + 1  # words in and out
    assert report.agents["TidiesUp"].main.writing.tokens == 2 * (note + consolidate)


def test_what_a_failed_recall_spent_is_no_cost_of_writing(tmp_path):
    class Fails(Lookup):
        def recall(self, query):
            self.env.model(query.text)
            raise ConnectionError("down")

    with Loopback("Noted") as writer:
        report = run(tmp_path, lockers(1, 1), agents=Fails, writer_model=writer.spec())
    assert (report.errors, report.agents["Fails"].main.writing.tokens) == (1, 0)
