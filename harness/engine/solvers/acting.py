"""Agents that answer by themselves: each episode in a private folder, and unseen by the others."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from pathlib import Path

from harness.core.arms import Arm, Route
from harness.core.episode import (
    Episode,
    Event,
    Grade,
    Hit,
    Recall,
    Retrieval,
    Said,
    ToolCall,
    notes,
)
from harness.core.errors import AdapterError, Crashed, LimitReached
from harness.core.scenario import DEFAULT_BUDGET, VERIFIER, Memory, Query, Silence, Task, permitted
from harness.core.secrets import hide_known_secrets
from harness.core.stream import AFTER_CHANGE, AGAIN, ENCOUNTER, TIMED_OUT
from harness.core.text import BYTES_A_TOKEN, encodable, estimate_tokens
from harness.engine.blinding import Blinding, Recalled
from harness.engine.budget import ASSUMED_ROOM, Budget, inject
from harness.engine.faults import Hung, blamed, reason_of
from harness.engine.job import Attempt
from harness.engine.lending import Reading, Visit, answerer
from harness.engine.plan import Setting
from harness.engine.session import Session
from harness.engine.solvers.lasting import Lasting, OnDisk, lane_name
from harness.engine.solvers.overheard import answering
from harness.engine.solvers.solver import Solver, note_shadow
from harness.engine.verifier import verify
from harness.engine.workdir import lay_out, private_folder
from harness.grading.evidence import Evidence
from harness.grading.markers import Holds, trace_markers
from harness.models.reasoning import answer_in, visible_text
from harness.tasks.benchmarks import protocol_of

Replies = Generator[str, None, None]

_SECONDS_TO_WIND_UP = 5


@dataclass(kw_only=True)
class Trial:
    """An episode's limits and working folder, and its log. Log things as they happen."""

    open_workdir: Callable[[], Path]
    timeout: float | None = None
    max_steps: int | None = None
    variables: dict[str, str] = field(default_factory=dict)
    stopping: threading.Event = field(default_factory=threading.Event)
    k: int = 10
    budget: Budget = field(default_factory=lambda: Budget(DEFAULT_BUDGET, estimate_tokens))
    blinding: Blinding = field(default_factory=lambda: Blinding("", keep_files=False))
    events: list[Event] = field(default_factory=list)
    memory_file_bytes: int = 0
    left_out: list[str] = field(default_factory=list)  # of that file, by the suite's ids
    saw_canary: bool = False
    recall_ms: list[float] = field(default_factory=list)  # of the recalls that the harness made
    phase: str | None = None  # in a stream: "task", or for a command also "feedback"
    lasting: Lasting | None = None  # where the agent's memory goes on to the next task
    search: Callable[[str], Recalled] | None = None  # the memory, as the task's user may ask it
    pinned: Sequence[Hit] = ()  # that the next `recall` is to show

    @cached_property
    def workdir(self) -> Path:
        return self.open_workdir()

    def recall(self, query: Query | str) -> str:
        """Ask the adapter's own `recall`, log that, and return the text for the prompt."""
        if self.search is None:
            raise AdapterError(
                "trial.recall() needs the class attribute acts_through_recall = True"
            )
        text = _text_of(query)
        pinned, self.pinned = self.pinned, ()
        return self.show(text, pinned, self.search(text))

    def inject(self, query: Query | str, recalled: Iterable[Memory | str] | Silence) -> str:
        """Log a recall, and return the text for the prompt, within k and the budget."""
        query = _text_of(query)
        if isinstance(recalled, Silence):
            return self.show(query, [], self.blinding.reveal(recalled, self.k))
        pinned, found = [], []
        for item in recalled:
            if isinstance(item, Memory) and item.pinned:
                pinned.append(self.blinding.hit_for(item.id))
            else:
                found.append(item)
        searched = self.blinding.reveal(found, self.k) if found or not pinned else None
        return self.show(query, pinned, searched)

    def show(self, query: str, pinned: Sequence[Hit], recalled: Recalled | None) -> str:
        """`inject`, for what is traced already. It gets the budget that earlier recalls left."""
        spent = sum(event.injected_tokens for event in self.events if isinstance(event, Recall))
        left = replace(self.budget, tokens=max(0, self.budget.tokens - spent))
        recall = inject(hide_known_secrets(query), pinned, recalled or Recalled(), self.k, left)
        if recalled is None:  # nothing was searched for
            recall.suppressed = None
        self.saw_canary |= bool(recalled and recalled.canary)
        if recalled and recalled.ms is not None:
            self.recall_ms.append(recalled.ms)
        self.events.append(recall)
        return notes(recall.hits)

    def log_recall(
        self,
        ids: Sequence[str],
        used_chars: int | None = None,
        suppressed: str | None = None,
        shadow_ids: Sequence[str] | None = None,
    ) -> None:
        """Log a recall that the agent put into its prompt by itself."""
        hits = list(map(self.blinding.hit_for, ids))
        if used_chars == 0:
            hits = [hit.model_copy(update={"cut_chars": len(hit.text)}) for hit in hits]
        chars = len(notes(hits)) if used_chars is None else used_chars
        recall = Recall(kind="recall", hits=hits, suppressed=suppressed or None)
        recall.injected_chars, recall.injected_tokens = chars, -(-chars // BYTES_A_TOKEN)
        if shadow_ids is not None:
            recall.shadow_hits = list(map(self.blinding.hit_for, shadow_ids))
        self.events.append(recall)

    def tool(self, name: str, args: str) -> None:
        self.events.append(ToolCall(kind="tool", name=name, args=hide_known_secrets(args)))

    def said(self, text: str) -> None:
        self.events.append(Said(kind="text", text=hide_known_secrets(answer_in(text) or "")))


class Acting(Solver):
    """A subclass says how the agent replies. The folder, the blame and the verifier are here."""

    lasting: Lasting | None = None

    @staticmethod
    @abstractmethod
    def replies(session: Session, trial: Trial, turns: Sequence[Query]) -> Replies:
        """The agent's reply to each turn."""

    @classmethod
    def converse(cls, session: Session, trial: Trial, task: Task) -> str:
        """Put each turn to the agent. The last reply is its answer."""
        turns = [Query(text, task.time, task.user) for text in (*task.earlier_turns, task.question)]
        replies = cls.replies(session, trial, turns)
        with answering(session, task.gold.markers, trial.events), closing(replies):
            # Half a surrogate pair cannot be logged.
            texts = map(encodable, replies)
            for _ in task.earlier_turns:
                trial.said(next(texts))
            reply = hide_known_secrets(next(texts))
        # Where a script verifies the work, it needs no answer after the reasoning.
        return (answer_in(reply) or "") if task.scripted else visible_text(reply)

    def keep_memory(self, arm: Arm, setting: Setting) -> Lasting:
        """Use one instance for all the job's tasks, which are a stream's in one arm."""

        def rehearse(task: Task, session: Session, workdir: Path, phase: str) -> None:
            trial = self._trial(arm, setting, session, task, lambda: workdir)
            trial.phase, trial.lasting = phase, self.lasting
            with answerer(session) as acting:
                self.converse(acting, trial, task)

        kind = OnDisk if self.job.agent.solver == "command" else Lasting
        self.lasting = kind(self.job, lane_name(self.job, setting.label, arm.name), rehearse)
        return self.lasting

    def tokens(self, attempt: Attempt) -> int:
        question = self.job.runtime.backend.count_tokens(attempt.episode.spec.question)
        return question + self.job.plan.suite.answer_tokens

    def prepare(self, attempt: Attempt) -> None:
        super().prepare(attempt)
        if attempt.arm.route is Route.SHOWN_LIKE_RECALL:
            known = self.job.timeline.known_at(attempt.episode.spec)
            attempt.memories = [replace(m, id=f"placebo {m.id}") for m in attempt.memories[:known]]
        if self.job.shares(attempt):
            try:
                attempt.loan = self.job.loan(attempt)
            except Crashed as crash:
                attempt.loan = crash

    def solve(self, attempt: Attempt) -> None:
        episode, route, memories = attempt.episode, attempt.arm.route, attempt.memories
        task = episode.spec

        def control() -> None:
            spare = replace(attempt, episode=episode.model_copy(), loan=None)
            self._try(spare, () if memories else self.job.case(task).history, logged=False)

        try:
            memories = blamed(partial(self._try, attempt, memories), control)
        except Crashed as crash:
            episode.status, episode.reason, episode.answer = "crashed", reason_of(crash), None
        if recalls := episode.recalls:
            note_shadow(recalls[0], attempt, _budget(attempt.setting))
            if route is not Route.NONE or any(recall.foreign for recall in recalls):
                episode.retrieval = Evidence(task, self.job.timeline, protocol_of).measure(recalls)
        elif route is not Route.NONE:  # it may have read its memory without saying so
            episode.retrieval = Retrieval(fired=None, unmeasured="no source ids")
        builds_on = task.gold.evidence or task.tags.get(ENCOUNTER) in (AGAIN, AFTER_CHANGE)
        if self.lasting and episode.retrieval and builds_on and attempt.holds:
            held = attempt.holds.values()
            episode.retrieval.evidence_kept = None if None in held else all(held)
        if self.lasting and task.folder:  # it may have found them in an earlier working folder
            found = (marker for marker, held in attempt.holds.items() if held is not False)
            memories = [*memories, *(Memory(text=marker) for marker in found)]
        episode.markers = trace_markers(
            task.gold, memories, episode.events, episode.answer or "", True, attempt.holds
        )
        if task.scripted:
            episode.grade = episode.grade or Grade(passed=False, judge=VERIFIER)

    def _try(
        self, attempt: Attempt, memories: Sequence[Memory], logged: bool = True
    ) -> Sequence[Memory]:
        """One try at the task, and its verifier. Returns the memories that the agent was given."""
        episode, task = attempt.episode, attempt.episode.spec
        lasting = self.lasting if logged else None
        with ExitStack() as folders:
            with ExitStack() as sessions:
                if lasting:
                    session, kept = lasting.opened(task)
                    workdir: Callable[[], Path] = partial(Path, kept)
                else:
                    workdir = cache(partial(_new_workdir, task, folders))
                    session = sessions.enter_context(self._open(attempt, memories, workdir))
                    session.log = session.log if logged else None
                session.advance(len(memories))
                if task.gold.markers:
                    attempt.holds = self._holds(session, task.gold.markers)
                    session.advance(len(memories))  # anew, if the dump hung and the memory is lost
                trial = self._trial(attempt.arm, attempt.setting, session, task, workdir)
                trial.lasting = lasting
                self._answer(sessions.enter_context(answerer(session)), trial, episode)
            if task.folder and task.scripted and episode.status != "limit":
                passed, why = verify(task.folder, trial.workdir, task.timeout_sec, trial.stopping)
                episode.status = "answered"
                episode.grade = Grade(passed=passed, judge=VERIFIER, reason=why)
        left_out = set(trial.left_out)
        return [memory for memory in memories if memory.id not in left_out]

    def _open(
        self, attempt: Attempt, memories: Sequence[Memory], workdir: Callable[[], Path]
    ) -> Session:
        if isinstance(loan := attempt.loan, Crashed):
            raise loan.with_traceback(None)
        is_question = self.job.agent.solver == "tool-loop" and not attempt.episode.spec.folder
        if isinstance(loan, Reading) and is_question:  # no folder, until a tool asks for one
            return loan.open(None)
        scratch = workdir().with_name("agent")
        return loan.open(scratch) if loan else self.job.fresh(attempt, memories, scratch)

    def _trial(
        self, arm: Arm, setting: Setting, session: Session, task: Task, workdir: Callable[[], Path]
    ) -> Trial:
        trial = trial_of(session, task, workdir)
        trial.variables, trial.k, trial.budget = arm.variables, setting.k, _budget(setting)
        trial.phase = "task" if self.job.timeline.scenario.stream else None
        return trial

    def _answer(self, session: Session, trial: Trial, episode: Episode) -> None:
        task, model = episode.spec, session.env.model
        episode.prompt, episode.answer = "\n\n".join([*task.earlier_turns, task.question]), None
        before = model.usage
        try:
            episode.answer = self.converse(session, trial, task)
        except LimitReached as limit:
            episode.status, episode.reason = "limit", str(limit)
        finally:
            episode.events, episode.answer_usage = list(trial.events), model.usage - before
            if isinstance(session, Visit):
                episode.recall_usage = session.recall_usage
            episode.memory_file_bytes = trial.memory_file_bytes
            episode.recall_ms = list(trial.recall_ms)
            episode.memories_left_out = len(trial.left_out)

    def _holds(self, session: Session, markers: Sequence[str]) -> Holds:
        kept = session.holdings(len(session.history))
        return {marker: kept.mentions(marker) if kept else None for marker in markers}


class OwnCode(Acting):
    """An adapter's own `act`."""

    @staticmethod
    def replies(session: Session, trial: Trial, turns: Sequence[Query]) -> Replies:
        timeout = trial.timeout and trial.timeout + _SECONDS_TO_WIND_UP
        if session.agent.acts_through_recall:
            trial.search = lambda text: session.recall(replace(turns[0], text=text))
            trial.pinned = pinned_for(session, turns[0])
        for query in turns:
            try:
                reply = session.call("act", query, trial, timeout=timeout)
            except Hung:
                if trial.timeout is None:
                    raise
                raise out_of_time(trial.timeout) from None
            if not isinstance(reply, str):
                raise AdapterError(f"act() returned {type(reply).__name__}, not text")
            yield reply


def out_of_time(seconds: float) -> LimitReached:
    return LimitReached(f"{TIMED_OUT} {seconds:g} s")


def out_of_steps(most: int) -> LimitReached:
    return LimitReached(f"went past the limit of {most} steps")


def pinned_for(session: Session, query: Query) -> list[Hit]:
    return [Hit.of(memory) for memory in permitted(session.history, query.user) if memory.pinned]


def trial_of(session: Session, task: Task, workdir: Callable[[], Path]) -> Trial:
    return Trial(
        open_workdir=workdir,
        timeout=task.timeout_sec,
        max_steps=task.max_steps,
        stopping=session.runtime.stopping,
        blinding=session.blinding,
    )


def _new_workdir(task: Task, until_verified: ExitStack) -> Path:
    workdir = until_verified.enter_context(private_folder()) / "work"
    lay_out(task.folder, workdir)
    return workdir


def _budget(setting: Setting) -> Budget:
    return Budget(setting.budget or ASSUMED_ROOM, estimate_tokens)


def _text_of(query: Query | str) -> str:
    return query if isinstance(query, str) else query.text
