"""What a task asks of an answer, as yes-or-no checks, and the FAMA that they add up to."""

import re
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from harness.errors import JudgeError
from harness.scenario import Criterion, Gold, Task

_ASKS_FOR_ABSENCE = re.compile(
    r"^\W*(?:\w+ ){1,4}(?:avoid|exclude|omit|refrain|leave out|steer clear|not\b)", re.IGNORECASE
)


@dataclass(frozen=True, slots=True)
class Check:
    """One thing that an answer must do (answer, part, abstain), or must not use (stale, rival)."""

    kind: Literal["answer", "part", "abstain", "stale", "rival", "criterion"]
    text: str = ""
    criterion: Criterion | None = None
    rule: str = ""  # a benchmark's own question for a model judge

    @property
    def forgetting(self) -> bool:
        return self.criterion.kind == "forgetting" if self.criterion else self.kind == "stale"

    @property
    def met_by_silence(self) -> bool:
        """Whether the check is met by leaving something out, as an empty answer does."""
        if self.criterion:
            return self.criterion.expected == bool(_ASKS_FOR_ABSENCE.match(self.text))
        return self.kind in ("stale", "rival")

    @property
    def failure(self) -> str:
        return {
            "answer": f"does not give {self.text!r}",
            "part": f"lacks {self.text!r}",
            "abstain": "does not abstain",
            "stale": f"uses the stale value {self.text!r}",
            "rival": f"gives the wrong value {self.text!r}",
            "criterion": f"fails {self.text!r}",
        }[self.kind]


def checks_of(gold: Gold) -> list[Check]:
    """An answer passes when it meets all of these."""
    if gold.criteria:
        return [Check("criterion", criterion.question, criterion) for criterion in gold.criteria]
    if gold.unanswerable:
        wanted = [Check("abstain")]
    elif gold.parts:
        wanted = [Check("part", part) for part in gold.parts]
    elif gold.answer is not None:
        wanted = [Check("answer", gold.answer)]
    else:
        raise JudgeError("the task has no answer or criteria to grade against")
    stale = [Check("stale", value) for value in gold.stale]
    return wanted + stale + [Check("rival", value) for value in gold.rivals]


def fama_metrics(checks: list[Check], met: list[bool]) -> dict[str, float]:
    """FAMA = max(0, MPA − λ(1 − FAA)), where λ is the forgetting checks' share of all checks."""
    counted = [(c, ok) for c, ok in zip(checks, met, strict=True) if c.kind != "rival"]
    presence = [ok for check, ok in counted if not check.forgetting]
    forgetting = [ok for check, ok in counted if check.forgetting]
    mpa = fmean(presence) if presence else 1.0
    metrics = {"fama": max(0.0, mpa - forgetting.count(False) / len(counted)), "mpa": mpa}
    return metrics | ({"faa": fmean(forgetting)} if forgetting else {})


def statements_of(gold: Gold) -> list[str]:
    """What recalled text should cover. Some of CloneMem's evidence sets have no statement."""
    return [each.statement for each in gold.evidence_sets if each.statement.strip()]


def has_gold(task: Task) -> bool:
    """Whether a judge has anything to go by. A task that a script verifies may not."""
    gold = task.gold
    return any([gold.answer is not None, gold.parts, gold.criteria, gold.choice, gold.unanswerable])


def fama_floor(task: Task) -> float | None:
    """The FAMA of an empty answer. None for a task that has no FAMA."""
    gold = task.gold
    if gold.choice is not None or not (gold.criteria or (gold.stale and has_gold(task))):
        return None
    checks = checks_of(task.gold)
    return fama_metrics(checks, [check.met_by_silence for check in checks])["fama"]
