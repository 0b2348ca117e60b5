"""A reply is used again only for the model and the draw that it came from."""

from contextlib import suppress
from itertools import count

import pytest
from hosted_rig import asking, episodes_of
from loopback import Loopback, completion

import harness
from harness.core.errors import InputError, RunStopped
from harness.core.options import Options
from harness.engine.runtime import Runtime
from harness.models.chat import chat_model_for


def answers(episodes):
    return {episode.answer for episode in episodes}


def cached(episodes):
    return sum(episode.answer_usage.cached for episode in episodes)


def test_one_request_proves_the_model_and_the_rest_are_counted_as_cached(tmp_path):
    with Loopback(completion("8443", model="alpha")) as server:
        assert cached(episodes_of(tmp_path / "first", server.spec())) == 0
        assert len(server.requests) == 4
        assert cached(episodes_of(tmp_path / "second", server.spec())) == 8
        assert len(server.requests) == 5


@pytest.mark.parametrize("names", [("alpha", "beta"), ("scripted", "scripted"), (None, None)])
def test_another_model_behind_the_same_name_gives_its_own_replies(tmp_path, names):
    with Loopback(completion("old", model=names[0])) as server:
        episodes_of(tmp_path / "first", server.spec())
        server.script = completion("new", model=names[1])
        second = episodes_of(tmp_path / "second", server.spec())
    assert (answers(second), cached(second)) == ({"new"}, 0)


def test_a_finished_run_and_an_estimate_ask_nothing(tmp_path, cli):
    with Loopback("8443") as server:
        episodes_of(tmp_path / "run", server.spec())
        server.requests.clear()
        episodes_of(tmp_path / "run", server.spec())
        estimate = cli("run", "--model", server.spec(), "--arm", "full-context", "--dry-run")
    assert (estimate.returncode, server.requests, server.asked_about) == (0, [], [])


def test_a_resumed_run_counts_no_reply_of_its_own_as_cached(tmp_path):
    with Loopback("8443") as server:
        episodes_of(tmp_path, server.spec(), arms=["memory-off"])
        whole = episodes_of(tmp_path, server.spec())
    assert (len(whole), cached(whole), len(server.requests)) == (8, 0, 4)


def test_a_model_that_changes_between_two_halves_of_a_folder_is_refused(tmp_path):
    with Loopback(completion("old", model="alpha")) as server:
        episodes_of(tmp_path, server.spec(), limit=2)
        server.script = completion("new", model="beta")
        with pytest.raises((InputError, RunStopped), match=r"beta.*alpha"):
            episodes_of(tmp_path, server.spec())
    assert '"new"' not in (tmp_path / "episodes.jsonl").read_text()


def test_a_model_that_changes_midway_stops_the_run(tmp_path):
    calls = count()
    with Loopback() as server:
        server.script = lambda asked: completion(n := "new" if next(calls) else "old", model=n)
        with suppress(InputError, RunStopped):
            harness.run(
                asking(), agents=["no-memory"], model=server.spec(), out=tmp_path, workers=1
            )
    assert '"answer":"new"' not in (tmp_path / "episodes.jsonl").read_text()


@pytest.mark.parametrize(("temperature", "draws"), [(1, 3), ("default", 3), (0, 1)])
def test_each_seed_is_its_own_draw_and_both_arms_share_it(tmp_path, temperature, draws):
    calls = count()
    with Loopback(lambda asked: f"draw {next(calls)}") as server:
        spec = server.spec(temperature=temperature)
        seen = [
            answers(episodes_of(tmp_path / str(number), spec, asking(1), seed=seed))
            for number, seed in enumerate((1, 2, 3, 1))
        ]
    assert [len(both_arms) for both_arms in seen] == [1] * 4
    assert (len(set.union(*seen)), seen[3]) == (draws, seen[0])


def test_an_adapters_calls_are_drawn_by_its_own_seed(tmp_path):
    calls = count()
    with (
        Loopback(lambda asked: f"draw {next(calls)}") as server,
        Runtime(Options(model=server.spec(temperature=1))) as runtime,
    ):
        models = [runtime.env(3, seed, 0, tmp_path, False).model for seed in (1, 2, 1)]
        plain = [model.fresh()("Hi") for model in models]
        chats = [chat_model_for(model).invoke("Hi").text for model in models]
    assert (plain, chats) == (["draw 0", "draw 1", "draw 0"], ["draw 2", "draw 3", "draw 2"])


def test_a_revision_vouches_for_a_server_that_only_repeats_the_name(tmp_path):
    one, other = "0123456789abcdef" * 2 + "a", "0123456789abcdef" * 2 + "b"
    with Loopback(completion("old", model="scripted")) as server:
        episodes_of(tmp_path / "first", server.spec(revision=one))
        assert cached(episodes_of(tmp_path / "second", server.spec(revision=one))) == 8
        server.script = completion("new", model="scripted")
        assert answers(episodes_of(tmp_path / "third", server.spec(revision=other))) == {"new"}


def test_a_run_that_passes_over_replies_says_once_how_to_share_them(tmp_path, capsys):
    with Loopback(completion("8443", model="scripted")) as server:
        for folder, times in (("first", 0), ("second", 1)):
            episodes_of(tmp_path / folder, server.spec())
            assert capsys.readouterr().err.count("revision=NAME") == times
