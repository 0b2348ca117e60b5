import threading
import time

import pytest

from harness.agents import load_agent
from harness.core.errors import AdapterError
from harness.core.options import Options
from harness.core.scenario import Memory, Query
from harness.engine.runtime import Runtime
from harness.engine.session import Session
from harness.models.native import CTranslateEmbedder


class Stuck:
    def __init__(self, env):
        pass

    def remember(self, memories):
        pass

    def recall(self, query):
        time.sleep(2)
        return []


def test_a_clock_stops_for_the_adapters_own_embedding_and_for_no_other(tmp_path, monkeypatch):
    embedding, finish = threading.Event(), threading.Event()
    run = CTranslateEmbedder.run

    def slowly(*arguments):
        embedding.set()
        finish.wait(9)
        return run(*arguments)

    with Runtime(Options(store="exact", timeout=0.5), tmp_path) as runtime:
        runtime.embedder.documents(["loads the model"])
        monkeypatch.setattr(CTranslateEmbedder, "run", slowly)
        busy, stuck = (Session(runtime, load_agent(spec)) for spec in ["flat", Stuck])
        writing = threading.Thread(target=busy.remember, args=[[Memory(id="1", text="Bees")]])
        writing.start()
        assert embedding.wait(9)
        try:
            with pytest.raises(AdapterError, match="did not return"):
                stuck.recall(Query("what"))
            time.sleep(0.3)
        finally:
            finish.set()
            writing.join()
        assert [hit.text for hit in busy.recall(Query("Bees")).hits] == ["Bees"]
