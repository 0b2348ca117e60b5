"""The `local` judge, and `stance`, which is the same reading without the model."""

from collections.abc import Sequence

from harness.cache import Cache
from harness.grading import cues, entailment, items
from harness.grading.checks import Check, statements_of
from harness.grading.clauses import Firmness
from harness.grading.entailment import Entailment
from harness.grading.match import KeylessVoter
from harness.grading.reference import firmness, wordings
from harness.grading.response import Response
from harness.grading.scoring import scoring_of
from harness.grading.values import Phrase, value_of
from harness.grading.voter import BEST_CONSISTENCY, Ballot, Rater
from harness.grading.words import news, share_of, without_markup, words
from harness.scenario import Task


class StanceVoter(KeylessVoter):
    name = "stance"
    _model: Entailment | None = None

    def decides(self, check: Check) -> bool:
        return super().decides(check) or items.subject_of(check.text) != check.text

    def check(self, task: Task, answer: str, checks: Sequence[Check]) -> Ballot:
        gold = task.gold
        right = [*gold.parts] or wordings(gold)
        values = [*right, *gold.stale, *gold.rivals, *(v for c in gold.criteria for v in c.values)]
        masks = [without_markup(value).rstrip(".") for value in values]
        response = Response(answer, task.prompt, masks, whole=bool(gold.criteria))
        by_silence = [check.met_by_silence for check in checks]
        if not response.text:
            return Ballot(by_silence, "repeats the question")
        if gold.criteria:
            votes = [self._meets_criterion(task, response, check) for check in checks]
        elif gold.unanswerable:
            votes = [
                response.abstains()
                if check.kind == "abstain"
                else not response.falls_for(check.text)
                for check in checks
            ]
        else:
            votes = self._compare(task, response, checks, values)
        if response.pours_out_notes(None if gold.criteria else " ".join(right)):
            votes = [vote and silent for vote, silent in zip(votes, by_silence, strict=True)]
            return Ballot(votes, "pours out notes in place of an answer")
        return Ballot(votes)

    def _compare(
        self, task: Task, response: Response, checks: Sequence[Check], values: Sequence[str]
    ) -> list[bool]:
        """A wrong value does no harm where the right one is given more firmly."""
        enough = 0.6 if scoring_of(task).in_part else 1

        def given(check: Check) -> Firmness:
            if check.kind == "answer":
                return max(
                    firmness(
                        response, text, value_of(text, task.prompt, values, enough), self._model
                    )
                    for text in wordings(task.gold)
                )
            value = value_of(check.text, task.prompt, values)
            if not isinstance(value, Phrase):
                return response.firmness(value.anywhere_in)
            model = self._model if check.kind == "part" else None
            return response.firmness(lambda said: items.states(said, check.text, values, model))

        found = {check: given(check) for check in checks}
        right = min(found[check] for check in checks if not check.met_by_silence)
        bar = right if right >= Firmness.EARLIER else Firmness.ASIDE
        return [
            found[check] < bar if check.met_by_silence else found[check] >= Firmness.EARLIER
            for check in checks
        ]

    def _meets_criterion(self, task: Task, response: Response, check: Check) -> bool:
        own = check.criterion.values if check.criterion else ()
        others = [v for each in task.gold.criteria if each != check.criterion for v in each.values]
        said = response.text
        if check.met_by_silence:  # to warn against something, or to call it gone, is not to use it
            warned = cues.WARNING_OFF.sub("not", said.lower())
            said = Response(warned, task.prompt, [*own, *others], whole=True).said()
        found = (
            items.states(said, value, others, self._model)
            for value in own or [items.subject_of(check.text)]
        )
        return not any(found) if check.met_by_silence else all(found)


class LocalVoter(StanceVoter, Rater):
    name = "local"
    _model: Entailment

    def __init__(self, cache: Cache) -> None:
        self._model = Entailment(cache)

    def identity(self) -> dict[str, str]:
        return {"model": entailment.MODEL, "revision": entailment.REVISION}

    def consistency(self, task: Task, answer: str) -> Ballot:
        gold = task.gold.answer or ""
        if self.check(task, answer, [Check("answer", gold)]).votes[0]:
            return Ballot([BEST_CONSISTENCY])
        if Response(answer, task.prompt).abstains():
            return Ballot([1])
        if self._model.chance([answer], gold, "contradiction") >= 0.5:
            return Ballot([0])
        return Ballot([2 if share_of(news(gold, task.prompt), words(answer)) >= 0.25 else 1])

    def memory(self, task: Task, recalled: str) -> Ballot:
        statements = statements_of(task.gold)
        covered = [items.states(recalled, text, (), self._model) for text in statements]
        found = covered or [items.states(recalled, task.gold.answer or "", (), self._model)]
        return Ballot([any(found) + all(found), *covered])
