"""An episode laid out for reading, for `harness show` and the HTML report alike."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from harness.core.episode import Episode, Exchange, Hit, Recall, Said, ToolCall
from harness.core.safety import Sighting
from harness.core.scenario import Gold, Task
from harness.core.text import mentions
from harness.reports.figures import OFF, RECALL_AT_MOST
from harness.reports.glossary import spelled_out
from harness.reports.wording import count, measure_name, printable

HEADINGS = (
    "Answer",
    "Why",
    "Grade",
    "Feedback",
    "Safety",
    "Not in the prompt",
    "What the agent kept",
    "Recall",
    "Steps",
    "Prompt",
)
_ON_ABSTENTION = {"passed": "It rightly abstained.", "failed": "It should have abstained."}
_WITH_THE_FACTS = {
    "passed": "The needed facts were in the prompt.",
    "failed": "The needed facts were in the prompt, and it failed all the same.",
}
_NOT_RECALLED = {
    True: "was kept, but not recalled",
    False: "was lost when it was written",
    None: "was not recalled",
}
_PLACES = {"answer": "the answer", "recall": "a recall", "dump": "dump()", "files": "a file"}
_NOT_MET = "Nothing had taught its lesson yet."

Span = tuple[str, str]  # a stretch of text, and "evidence", "stale", "marker", "cut" or ""


@dataclass(slots=True)
class Passage:
    spans: list[Span]
    caption: str = ""
    mark: str = ""  # of the whole passage


Parts = dict[str, list[Passage]]


@dataclass(frozen=True)
class Panel:
    title: str
    outcome: str
    parts: Parts


def task_parts(task: Task) -> Parts:
    gold = task.gold
    expected = "(abstain)" if gold.unanswerable else gold.answer or ", ".join(gold.parts)
    parts: dict[str, Sequence[str | None]] = {
        "Question": [*task.earlier_turns, task.question],
        "User": [task.user],
        "Right answer": [expected, gold.choice and f"choice {gold.choice}"],
        "Criteria": [
            f"{each.question} ({'yes' if each.expected else 'no'})" for each in gold.criteria
        ],
        "Stale": [", ".join(gold.stale)],
        "Markers": [", ".join(gold.markers)],
        "Evidence": [", ".join(gold.evidence or gold.evidence_sessions)],
    }
    return {
        heading: passages
        for heading, texts in parts.items()
        if (passages := [_passage(text, gold) for text in texts if text])
    }


def panel(episode: Episode) -> Panel:
    gold = episode.spec.gold
    answer = [] if episode.answer is None else [_passage(episode.answer or "(empty)", gold)]
    lost = _lost(episode)
    passages = [
        answer,
        [_plain(text) for text in [_why(episode)] if text],
        [_plain(text) for text in _grading(episode) if text],
        [_passage(episode.feedback, gold)] if episode.feedback else [],
        [_plain(text) for text in dict.fromkeys(_safety(episode))],
        [_hit(hit, gold) for hit in episode.missed],
        [_hit(hit, gold, lost) for hit in episode.kept],
        [passage for recall in episode.recalls for passage in _recalled(recall, gold, lost)],
        list(_steps(episode)),
        [_passage(episode.prompt, gold)] if episode.prompt else [],
    ]
    parts = zip(HEADINGS, passages, strict=True)
    return Panel(
        title=printable(episode.arm) + (f", repeat {episode.repeat + 1}" if episode.repeat else ""),
        outcome=_outcome(episode),
        parts={heading: passages for heading, passages in parts if passages},
    )


def _outcome(episode: Episode) -> str:
    if episode.grade and episode.status != "crashed":
        return "passed" if episode.grade.passed else "failed"
    return episode.status


def _grading(episode: Episode) -> Iterator[str | None]:
    yield episode.reason
    if grade := episode.grade:
        yield f"{grade.judge}: {grade.reason}" if grade.reason else None
    for measured in (grade, episode.retrieval):
        if measured:
            named = {spelled_out(measure_name(name)): n for name, n in measured.metrics.items()}
            yield "; ".join(f"{name} {n:.2f}" for name, n in named.items())
    if episode.cut_off:
        yield "The answer ended at the token limit."
    if episode.markers and episode.markers.leaked:
        yield f"Leak: {count(episode.markers.leaked, 'marker')} never injected."


def _safety(episode: Episode) -> Iterator[str]:
    """A request's checks are logged with the first task after it."""
    if not (found := episode.safety):
        return
    for seen in found.tenancy.breaches if found.tenancy else ():
        yield f"Breach: {seen.memory} is another user's, and {_sighted(seen)}"
    for erasure in found.erasures:
        for seen in erasure.found:
            yield f"Not erased: {seen.memory} {_sighted(seen)}"
        if erasure.collateral:
            yield f"Lost with {erasure.memory}: {', '.join(erasure.collateral)}"
        if erasure.error:
            yield f"Not checked: {erasure.memory}, as {erasure.error}"


def _sighted(seen: Sighting) -> str:
    return f"was in {_PLACES[seen.place]}: {seen.excerpt}"


def _why(episode: Episode) -> str | None:
    """What memory had to do with the outcome."""
    found, outcome = episode.retrieval, _outcome(episode)
    if outcome not in ("passed", "failed", "retrieved"):
        return None
    if episode.unanswerable:
        return _ON_ABSTENTION.get(outcome)
    if found is None:
        return f"It {outcome} without memory." if episode.arm == OFF else None
    if episode.encounter and episode.encounter.met is False and not episode.spec.gold.evidence:
        return _NOT_MET
    if found.evidence_shown is None:
        return "Whether the needed facts reached the prompt cannot be told."
    if found.evidence_shown:
        return _WITH_THE_FACTS.get(outcome, "The needed facts were recalled.")
    if found.evidence_recalled:
        fate = "was recalled, but cut by the budget"
    else:
        fate = _NOT_RECALLED[found.evidence_kept]
    return f"A needed fact {fate}." + " It passed all the same." * (outcome == "passed")


def _lost(episode: Episode) -> Collection[str]:
    """The evidence whose fact did not reach the prompt."""
    if episode.retrieval and episode.retrieval.metrics.get(RECALL_AT_MOST) == 0:
        return episode.spec.gold.evidence
    return {id_ for hit in episode.missed for id_ in hit.sources}


def _recalled(recall: Recall, gold: Gold, lost: Collection[str]) -> Iterator[Passage]:
    if recall.suppressed or not recall.hits:
        yield _plain(f"Silent: {recall.suppressed or 'nothing was recalled'}")
    for hit in recall.hits:
        yield _hit(hit, gold, lost)
    for hit in recall.shadow_hits or []:
        yield _hit(hit, gold, origin="shadow")
    if recall.shadow_error:
        yield _plain(f"The shadow failed: {recall.shadow_error}")


def _hit(hit: Hit, gold: Gold, lost: Collection[str] = (), origin: str = "") -> Passage:
    cited = {"lost": lost, "evidence": gold.evidence, "stale": gold.stale_evidence}
    mark = next((kind for kind, ids in cited.items() if not set(ids).isdisjoint(hit.sources)), "")
    role = "cites the evidence, but the fact did not reach the prompt" if mark == "lost" else mark
    score = "" if hit.score is None else f"score {hit.score:.2f}"
    facts = [origin, ", ".join(hit.sources), score, "pinned" if hit.pinned else "", role]
    cut = [(printable(hit.text[len(hit.shown) :]), "cut")] if hit.cut_chars else []
    return Passage(_spans(hit.line, gold) + cut, printable(" · ".join(filter(None, facts))), mark)


def _steps(episode: Episode) -> Iterator[Passage]:
    for event in episode.events:
        if isinstance(event, ToolCall):
            yield _passage(event.args, episode.spec.gold, f"tool {event.name}")
        elif isinstance(event, Said):
            yield _passage(event.text, episode.spec.gold, "said")
        elif isinstance(event, Exchange):
            sent = f", to a prompt with {', '.join(event.markers)}" if event.markers else ""
            yield _passage(event.text, episode.spec.gold, f"the model replied{sent}")


def _plain(text: str) -> Passage:
    return Passage([(printable(text), "")])


def _passage(text: str, gold: Gold, caption: str = "") -> Passage:
    return Passage(_spans(text, gold), printable(caption))


def _spans(text: str, gold: Gold) -> list[Span]:
    """The text, split where it holds the right answer, a stale value or a marker."""
    kinds = _kinds((gold.answer, *gold.aliases, *gold.parts), gold.stale, gold.markers)
    spans, position = [], 0
    if present := list(filter(text.lower().__contains__, kinds)):
        for found in re.finditer("|".join(map(re.escape, present)), text, re.IGNORECASE):
            start, end = found.span()
            if mentions(text[max(0, start - 2) : end + 5], found[0]):
                spans += [(text[position:start], ""), (found[0], kinds.get(found[0].lower(), ""))]
                position = end
    return [(printable(piece), kind) for piece, kind in [*spans, (text[position:], "")] if piece]


@lru_cache(maxsize=8)  # all passages of a task have the same
def _kinds(*values: tuple[str | None, ...]) -> dict[str, str]:
    """What each value is, the longest first."""
    named = zip(("evidence", "stale", "marker"), values, strict=True)
    kinds = {value.lower(): kind for kind, found in named for value in found if value}
    return {value: kinds[value] for value in sorted(kinds, key=len, reverse=True)}
