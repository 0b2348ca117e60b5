"""From an arm's exposure to the memory that goes into the reader's prompt."""

from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property

from harness.arms import Exposure, NotApplicable, Route
from harness.engine.blinding import Recalled
from harness.engine.failures import reason_of
from harness.engine.histories import Histories
from harness.engine.history import History
from harness.engine.injection import Budget, fill, fit, inject
from harness.engine.setup import Setting
from harness.errors import Crashed, EpisodeError
from harness.grading.evidence import Evidence
from harness.grading.markers import Holds
from harness.memory import Query
from harness.runs.records import Episode, Hit, Recall
from harness.scenario import Task
from harness.text import mentions
from harness.usage import Usage


@dataclass(frozen=True)
class Shadow:
    """What the second memory system would have recalled. It reaches the log, not the prompt."""

    hits: list[Hit] | None
    error: str | None = None

    def note_on(self, recall: Recall, k: int, budget: Budget) -> None:
        if self.hits is not None:
            pinned = [hit for hit in recall.hits if hit.pinned]
            recall.shadow_hits = fit([*pinned, *self.hits[:k]], budget).hits[len(pinned) :]
        recall.shadow_error = self.error


class Recalling:
    """One task's recalls. The agent is asked once, however many arms and settings need it."""

    def __init__(self, histories: Histories, task: Task) -> None:
        self._histories = histories
        self._task = task
        self._reader = histories.setup.reader
        self._query = Query("\n".join([*task.earlier_turns, task.prompt]), task.time)
        self._known = histories.timeline.known_at(task)
        self._answers: dict[str, tuple[Recalled, Usage] | EpisodeError] = {}

    def prepare(self, episode: Episode, exposure: Exposure, setting: Setting) -> None:
        """Give the episode its recall and its prompt."""
        if exposure.route is not Route.NONE:
            try:
                episode.events.append(self._recall(episode, exposure, setting))
            except Crashed as crash:
                if exposure.route is Route.SHOWN_LIKE_RECALL:
                    raise NotApplicable("the agent's own recall crashed") from None
                episode.events.append(Recall(kind="recall", query=self._query.text))
                episode.status, episode.reason = "crashed", reason_of(crash)
                return
        if self._reader.backend:
            episode.prompt = self._reader.prompt(self._task, episode.hits)

    def measure(self, episode: Episode, exposure: Exposure, setting: Setting) -> Holds:
        """Say what recall found and where the rest was lost, and return where markers are."""
        if exposure.route is Route.NONE:
            return {}
        history, gold = self._histories.own, self._task.gold
        moment = history.next_dump(self._known)
        asked = exposure.route is Route.OWN_HISTORY and episode.status != "crashed"

        def kept() -> list[Hit] | None:
            holdings = history.holdings(moment) if asked else None
            return holdings.made_from(gold.evidence) if holdings else None

        def holds(marker: str) -> bool | None:
            if any(mentions(hit.text, marker) for hit in episode.hits):
                return True
            holdings = history.holdings(moment) if asked else None
            if holdings and holdings.mentions(marker):
                return True
            return False if holdings and moment == self._known else None

        recall_at = [k for k in self._histories.setup.design.recall_at if k < setting.k]
        episode.retrieval = self._evidence.measure(episode.recalls, recall_at, kept)
        if moment > self._known and episode.retrieval.evidence_kept is False:
            episode.retrieval.evidence_kept = None  # it may have been lost after the task
        if exposure.route is Route.SHOWN_NEWEST:
            shown = sum(len(hit.shown) for hit in episode.hits)
            whole = sum(len(memory.text) for memory in exposure.memories)
            episode.retrieval.metrics["history_fitted"] = shown / whole if whole else 1.0
        written = exposure.route in (Route.OWN_HISTORY, Route.CHANGED_HISTORY)
        return {marker: holds(marker) for marker in gold.markers} if written else {}

    def shadow(self) -> Shadow | None:
        if self._histories.shadow is None:
            return None
        try:
            return Shadow(self._ask("shadow", self._histories.shadow, self._known)[0].hits)
        except EpisodeError as error:
            return Shadow(None, reason_of(error))

    @cached_property
    def _evidence(self) -> Evidence:
        return Evidence(self._task, self._histories.timeline)

    def _recall(self, episode: Episode, exposure: Exposure, setting: Setting) -> Recall:
        budget = self._reader.budget(self._task, setting.budget, exposure.memories)
        match exposure.route:
            case Route.SHOWN:
                return fit([Hit.of(memory) for memory in exposure.memories], budget)
            case Route.SHOWN_NEWEST:
                newest_first = map(Hit.of, reversed(exposure.memories))
                return fill(
                    newest_first,
                    self._reader.budget(self._task, None, exposure.memories),
                    from_end=True,
                )
            case Route.SHOWN_LIKE_RECALL:
                recalled, _ = self._ask("own", self._histories.own, self._known)
                real = inject("", self._pinned(), recalled, setting.k, budget)
                others = (Hit.of(m).model_copy(update={"sources": []}) for m in exposure.memories)
                return fill(others, replace(budget, tokens=real.injected_tokens))
            case Route.CHANGED_HISTORY:
                with closing(self._histories.fresh(episode, exposure.memories)) as history:
                    answer = self._ask(episode.arm, history, len(exposure.memories))
                left = {memory.id for memory in exposure.memories}
                pinned = [hit for hit in self._pinned() if left.issuperset(hit.sources)]
            case _:
                answer, pinned = self._ask("own", self._histories.own, self._known), self._pinned()
        recalled, episode.recall_usage = answer
        recall = inject(self._query.text, pinned, recalled, setting.k, budget)
        if exposure.route is Route.OWN_HISTORY and (shadow := self.shadow()):
            shadow.note_on(recall, setting.k, budget)
        return recall

    def _ask(self, name: str, history: History, known: int) -> tuple[Recalled, Usage]:
        if name not in self._answers:
            try:
                self._answers[name] = history.recall(known, self._query)
            except EpisodeError as error:
                self._answers[name] = error
        if isinstance(answer := self._answers[name], EpisodeError):
            raise answer
        return answer

    def _pinned(self) -> list[Hit]:
        if self._histories.agent.keeps_nothing:
            return []
        return [Hit.of(memory) for memory in self._histories.timeline.pinned(self._task)]
