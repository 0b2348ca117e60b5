"""What an agent costs to use: its own time, the size of what it keeps, tokens and money."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean
from urllib.parse import unquote

import numpy as np

from harness.core.episode import IngestSummary, Usage
from harness.reports.figures import Latency, Percentiles, Spend
from harness.reports.reading import Episodes, Run
from harness.reports.stats import Floats

Life = list[IngestSummary]  # the stretches that write a history once, from start to end


class Costs:
    """Of one agent in one arm, for writing each history once and answering each task once."""

    def __init__(self, run: Run, episodes: Episodes) -> None:
        self._manifest, self._episodes = run.manifest, episodes
        self._entry = run.manifest.agents[episodes.agent]
        self._recall, self._answer, _, self._feedback = episodes.usage
        ingests = run.ingests_of(episodes)
        self.ingesting = sum((ingest.usage for ingest in ingests), self._feedback)
        self._histories = _written_once(
            _without_spare_tries(ingests) if self._entry.acts else ingests
        )
        # Beside agents that ran more tasks, its totals would look like a saving.
        self._cut_short = run.manifest.stopped == "best" and run.not_run(episodes) > 0

    @property
    def latency(self) -> Latency:
        if self._entry.spec.startswith("cmd:"):  # the harness itself writes a command's memory
            return Latency(None, None)
        stretches = (each for lives in self._histories for life in lives for each in life)
        writes = [ms for each in stretches for ms in each.write_ms]
        return Latency(percentiles(writes), percentiles(self._episodes.recall_ms))

    @property
    def stored_chars(self) -> int | None:
        """None unless it is known of every history, since a part would look like a saving."""
        sizes = [
            [max(known) for life in lives if (known := _sizes(life))] for lives in self._histories
        ]
        return (
            round(sum(map(fmean, sizes))) if sizes and all(sizes) and not self._cut_short else None
        )

    @property
    def writing(self) -> Spend:
        # With an address or a key, what never asked for our model may well have one of its own.
        entry = self._entry
        has_means = "://" in unquote(entry.spec) or (entry.pass_env and not entry.acts)
        unseen = has_means and not self.ingesting.calls
        untold = self._histories and (unseen or not any(map(_whole, self._histories)))
        if self._manifest.imported or self._cut_short or self.ingesting.unmetered or untold:
            return Spend(None, None)
        return self._spend(self._for_each_task(self._feedback), self._for_each_history())

    @property
    def reading(self) -> Spend:
        usage = self._recall + self._answer
        unseen = self._entry.acts and not usage.calls  # it answered by some means of its own
        untold = unseen or not self._episodes.done.any()
        if self._manifest.imported or self._cut_short or usage.unmetered or untold:
            return Spend(None, None)
        return self._spend(self._for_each_task(self._answer), self._for_each_task(self._recall))

    @property
    def money(self) -> float | None:
        """For all that the arm did in this run, but not the judge, which is often another model."""
        by_reader = self._answer + self._feedback
        by_writer = self.ingesting - self._feedback + self._recall
        if (by_reader + by_writer).unmetered:
            return None
        return self._spend(_in_and_out(by_reader), _in_and_out(by_writer)).money

    def _spend(self, by_reader: Floats, by_writer: Floats) -> Spend:
        """The reader's prices say nothing of a writer that is another model."""
        manifest, tokens = self._manifest, round((by_reader + by_writer).sum())
        readers = writers = manifest.prices
        if manifest.settings.writer_model and by_writer.any():
            writers = manifest.writer_prices
        if not (readers and writers):
            return Spend(tokens, None)
        money = by_reader @ [readers.input, readers.output]
        return Spend(tokens, float(money + by_writer @ [writers.input, writers.output]) / 1e6)

    def _for_each_history(self) -> Floats:
        """One that failed is charged at least the mean of the rest, or failing would look cheap."""
        whole = [_mean_cost(lives) for lives in map(_whole, self._histories) if lives]
        failed = (_mean_cost(lives) for lives in self._histories if not _whole(lives))
        total = sum(whole, np.zeros(2))
        return sum((np.maximum(cost, total / len(whole)) for cost in failed), total)

    def _for_each_task(self, usage: Usage) -> Floats:
        """An error is charged as much as an answer, or failing would look cheap."""
        episodes = self._episodes
        tasks = np.count_nonzero(episodes.count_by_task(episodes.done | episodes.error))
        return _in_and_out(usage) * int(tasks) / max(1, int(episodes.done.sum()))


def _in_and_out(usage: Usage) -> Floats:
    return np.array([usage.input, usage.output], float)


def _whole(lives: list[Life]) -> list[Life]:
    return [life for life in lives if not any(each.error for each in life)]


def _mean_cost(lives: list[Life]) -> Floats:
    return _in_and_out(sum((each.usage for life in lives for each in life), Usage())) / len(lives)


def _without_spare_tries(ingests: Sequence[IngestSummary]) -> list[IngestSummary]:
    """Where each task writes a history anew, a failed try counts only if no other got as far."""
    written = sorted((each for each in ingests if not each.error), key=lambda each: each.end)
    reached = {(each.scenario, each.repeat): each.end for each in written}
    return [i for i in ingests if not i.error or i.end > reached.get((i.scenario, i.repeat), -1)]


def _written_once(ingests: Sequence[IngestSummary]) -> list[list[Life]]:
    """For each history, its life in each repeat.

    An agent that acts, or that cannot add to its memory, starts again for each task. Of the
    stretches that start at the same memory, the longest stands for all.
    """
    longest: dict[tuple[str, int, str], IngestSummary] = {}
    for each in sorted(ingests, key=lambda each: (each.memories, each.id)):
        # Without writes it failed, or it is what a system spent between calls.
        first = each.first_memory or ("" if each.error else each.id)
        longest[each.scenario, each.repeat, first] = each
    histories: dict[str, dict[int, Life]] = defaultdict(lambda: defaultdict(list))
    for (scenario, repeat, _), each in sorted(longest.items()):
        histories[scenario][repeat].append(each)
    return [list(lives.values()) for lives in histories.values()]


def _sizes(life: Life) -> list[int]:
    return [each.stored_chars for each in life if each.stored_chars is not None]


def percentiles(times: Sequence[float]) -> Percentiles | None:
    if not times:
        return None
    p50, p95 = np.percentile(times, [50, 95]).round(3).tolist()
    return Percentiles(p50, p95, len(times))
