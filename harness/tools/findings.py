"""What `harness check` concludes from what it saw, in words that say how to mend the adapter."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from textwrap import wrap
from typing import Literal, NamedTuple

from harness.core.episode import Hit
from harness.core.secrets import redact
from harness.core.text import mentions
from harness.tools.probe import LONG_AGO, Fact, Lookup, Observation

_INDENT = " " * 6
_QUOTED_CHARS = 80


class Finding(NamedTuple):
    status: Literal["ok", "note", "FAIL"]
    check: str
    detail: str = ""

    @property
    def failed(self) -> bool:
        return self.status == "FAIL"


def describe_findings(label: str, findings: Sequence[Finding]) -> str:
    lines = []
    for status, check, detail in findings:
        lines.append(status.ljust(len(_INDENT)) + check)
        lines += wrap(redact(detail), 94, initial_indent=_INDENT, subsequent_indent=_INDENT)
    failures = sum(finding.failed for finding in findings)
    verdict = f"failed {failures} of these checks" if failures else "passed"
    return "\n".join([*lines, "", f"{label} {verdict}."])


def starts_empty(recalled: Sequence[str]) -> Finding:
    return _judge(
        "starts empty",
        bool(recalled),
        f"Before it was told anything, it gave {_quote(recalled)}. "
        "Keep files in env.scratch, and return an empty list when nothing is found.",
    )


def keeps_nothing(hits: Sequence[Hit]) -> Finding:
    problem = f"It recalled {_quote([hit.text for hit in hits])}."
    return _judge("keeps nothing, as it declares", bool(hits), problem)


def of_recalls(
    past: Observation, present: Observation, canary: str, ages_by_clock: bool
) -> Iterator[Finding]:
    best = min(past, present, key=lambda seen: len(seen.first.missing))
    yield _remembers(best.first)
    if best.first.found_none:
        return
    if canary == "inconclusive":
        yield Finding("note", "may share state", "It did not recall the canary reliably.")
    else:
        yield _isolated(canary == "leaked" or best.disturbed)
    yield _judge(
        "does not change on recall",
        not best.steady,
        "The same query gave different results, or dump() changed. Tasks share an instance, "
        "so each would alter the next one's result. Make recall() read-only.",
    )
    delay = max(lookup.delay for lookup in (best.first, best.later) if lookup)
    yield _judge(
        "indexes at once",
        delay > 0,
        f"A memory became searchable {delay:.1f} s after it was written, so a run would miss it. "
        "Add a flush() that returns once all writes are searchable.",
    )
    yield _dated(past, present, ages_by_clock)
    if best.later:
        yield _judge(
            "takes new memories after a recall",
            bool(best.later.untraced),
            "It missed a fact that it was told after recall(). Update the index in remember(), "
            "or set the class attribute incremental = False.",
        )
    if not any(hit.sources for hit in best.first.hits):
        yield Finding(
            "note",
            "names no source ids",
            "Evidence recall will be reported as not available. "
            "Return the memories themselves, or Memory(text=..., sources=ids).",
        )


def of_answers(fact: Fact, before: str, told: str, after: str) -> Iterator[Finding]:
    """From the answers of three instances in turn, of which only the second was told `fact`."""
    yield starts_empty([before] if mentions(before, fact.value) else [])
    remembered = mentions(told, fact.value)
    yield _judge("remembers", not remembered, _asked(fact, [told]))
    if remembered:
        yield _isolated(mentions(after, fact.value))
    yield Finding(
        "note",
        "answers by itself",
        "Each episode gets a fresh instance, so changes on recall do no harm. "
        "Its answers cannot show late indexing or its handling of time.",
    )


def _remembers(lookup: Lookup) -> Finding:
    if not lookup.missing:
        return Finding("ok", "remembers")
    fact = (lookup.untraced or lookup.missing)[0]
    asked = _asked(fact, [hit.text for hit in lookup.answers[fact]])
    if lookup.untraced or lookup.found_none:
        advice = "remember() is called once for each session, and must add to what it has."
        return Finding("FAIL", "remembers", f"{asked} {advice}")
    return Finding(
        "note", "remembers, but loses detail", f"{asked} A run measures what that costs."
    )


def _isolated(shares: bool) -> Finding:
    return _judge(
        "shares nothing between instances",
        shares,
        "One instance knew, or wiped, what another was told. Memory would cross between scenarios "
        "and arms. Keep state on self, files in env.scratch, and a service's data under "
        "env.namespace.",
    )


def _dated(past: Observation, present: Observation, ages_by_clock: bool) -> Finding:
    then, now = past.first, present.first
    check, advice = "uses the dataset's time", "Use memory.time and query.time, never the clock."
    # A model that rewrites memories may lose any one fact, so only a wide gap blames the clock.
    comparable = past.steady and present.steady and not then.missing
    if then.found_none or (comparable and now.ranked_first - then.ranked_first > 1):
        problem = f"It recalled a story of {LONG_AGO.year} less well than the same story of today."
        return Finding("FAIL", check, f"{problem} {advice}")
    if ages_by_clock:
        problem = "It put an update above the fact it replaced only when the update was of today."
        return Finding("FAIL", check, f"{problem} {advice}")
    if stamped := [hit.line for hit in then.hits if _tells_the_clock(hit.line)]:
        problem = f"A memory of {LONG_AGO.year} came back as {_quote(stamped[:1])}."
        return Finding("FAIL", check, f"{problem} {advice}")
    if not any(mentions(hit.line, str(LONG_AGO.year)) for hit in then.hits):
        advice = 'The reader cannot tell old from new, or resolve "yesterday". Keep memory.time.'
        return Finding("note", "returns no dates", advice)
    return Finding("ok", check)


def _tells_the_clock(text: str) -> bool:
    """This year, or the old story's age in days as of today."""
    now = datetime.now()
    age = (now - LONG_AGO).days
    return any(mentions(text, str(number)) for number in (now.year, age, age + 1))


def _judge(check: str, failed: bool, problem: str) -> Finding:
    return Finding("FAIL", check, problem) if failed else Finding("ok", check)


def _asked(fact: Fact, replies: Sequence[str]) -> str:
    return f"Told {fact.memory.text!r} and asked {fact.query.text!r}, it gave {_quote(replies)}."


def _quote(texts: Sequence[str]) -> str:
    return (
        ", ".join(repr(text[:_QUOTED_CHARS]) for text in [*dict.fromkeys(texts)][:3]) or "nothing"
    )
