"""What an agent holds: the same whichever tasks are drawn, and counted only where it is seen."""

from datetime import datetime, timedelta

import pytest
from scripted import KeepEverything, Lookup, episodes, lockers, run


def each_at_its_own_time(tasks):
    [scenario] = lockers(1, tasks)
    for hour, (memory, task) in enumerate(
        zip(scenario["memories"], scenario["tasks"], strict=True)
    ):
        memory["time"] = task["time"] = str(datetime(2023, 5, 1, 0, 30) + timedelta(hours=hour))
    return [scenario]


@pytest.mark.parametrize("seed", range(3))
def test_a_sample_and_then_the_rest_give_the_result_of_a_whole_run(tmp_path, seed):
    class Consolidates(Lookup):
        """Of all that came since the last flush, it keeps the first."""

        settled = 0

        def flush(self):
            del self.kept[self.settled + 1 :]
            self.settled = len(self.kept)

    options = {"suite": each_at_its_own_time(4), "agents": Consolidates, "seed": seed}
    run(tmp_path, limit=1, **options)
    assert run(tmp_path, **options).agents["Consolidates"].utility.delta_pp == 100


def test_a_marker_is_stored_only_where_recall_or_the_dump_shows_it(tmp_path):
    class Mute(KeepEverything):
        def recall(self, query):
            return []

    class Hoards(Mute):
        def dump(self):
            return self.kept

    class Drops(Mute):
        def dump(self):
            return []

    run(tmp_path, lockers(1, 1), agents=[Drops, Hoards, KeepEverything, Mute])
    found = [
        (e.markers.stored, e.markers.maybe_stored) for e in episodes(tmp_path, arm="memory-on")
    ]
    assert found == [(0, 0), (1, 0), (1, 0), (0, 1)]


def test_what_is_dumped_grows_no_faster_than_the_history(tmp_path):
    dumped = []

    class Hoards(KeepEverything):
        def recall(self, query):
            return []

        def dump(self):
            dumped.append(len(self.kept))
            return self.kept

    report = run(tmp_path, each_at_its_own_time(600), agents=Hoards, arms="memory-on")
    assert sum(dumped) < 60 * 600
    assert report.agents["Hoards"].funnel.places["not_recalled"] == 600
