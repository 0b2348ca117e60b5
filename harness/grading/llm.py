"""Any language model as judge."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

from harness.errors import JudgeError
from harness.grading import prompts
from harness.grading.checks import Check
from harness.grading.prompts import Point
from harness.grading.verdicts import read_ballot
from harness.grading.voter import Ballot, Rater
from harness.models.backend import Reply
from harness.models.model import Calls, Model
from harness.scenario import Task
from harness.text import mentions

_FORMS = (True, False, True)  # whether each attempt asks for JSON
_POINTS_IN_A_CALL = 20
_JSON_TOKENS = 400
_WORD_TOKENS = 4


class ModelVoter(Rater):
    """With `one_word`, for local models that write no dependable JSON, a call has one point."""

    def __init__(self, calls: Calls, seat: int, one_word: bool) -> None:
        self.name = calls.backend.name
        self._calls = calls
        self._one_word = one_word
        # Functions made from the same code have one identity, but must not share their replies.
        self._repeat = 0 if calls.backend.shares_cache else seat

    def identity(self) -> dict[str, str]:
        return self._calls.backend.identity()

    def unreadable(self, text: str) -> str:
        return self._calls.backend.unreadable(text)

    def check(self, task: Task, answer: str, checks: Sequence[Check]) -> Ballot:
        # A task may list a hundred rivals. Those that the answer never names need no verdict.
        asked = [c for c in checks if c.kind != "rival" or mentions(answer, c.text)]
        points = [prompts.check_point(task, check, self._one_word) for check in asked]
        ballot = self._poll(prompts.answer_material(task, answer), points)
        votes = dict(zip(asked, ballot.votes, strict=True))
        return replace(ballot, votes=[votes.get(check, 1) for check in checks])

    def consistency(self, task: Task, answer: str) -> Ballot:
        return self._poll(prompts.answer_material(task, answer), [prompts.consistency_point(task)])

    def memory(self, task: Task, recalled: str) -> Ballot:
        return self._poll({"question": task.prompt, "notes": recalled}, prompts.memory_points(task))

    def _poll(self, material: Mapping[str, str], points: Sequence[Point]) -> Ballot:
        model = Model(self._calls, self._repeat)
        step = 1 if self._one_word else _POINTS_IN_A_CALL
        batches = (points[start : start + step] for start in range(0, len(points), step))
        ballots = [ballot for batch in batches for ballot in self._ask(model, material, batch)]
        votes = [vote for ballot in ballots for vote in ballot.votes]
        return Ballot(votes, " ".join(filter(None, (b.reason for b in ballots))), model.usage)

    def _ask(
        self, model: Model, material: Mapping[str, str], points: Sequence[Point]
    ) -> list[Ballot]:
        def read(reply: Reply) -> Ballot | None:
            if self._one_word:  # small models go on talking after the word
                return read_ballot(re.split(r"[.,\n]", reply.text)[0], points)
            if reply.cut_off:
                return None
            graded = "\n".join(material.values())
            return read_ballot(reply.text, points, graded) or read_ballot(
                reply.text, points[:1], graded
            )

        if self._one_word:
            tries, max_tokens = [prompts.one_word(material, points[0])], _WORD_TOKENS
        else:
            # Asked the same again, a model that cannot fill in the object fails the same way.
            tries = [prompts.structured(material, points, as_json) for as_json in _FORMS]
            max_tokens = _JSON_TOKENS
        for prompt in tries:
            reply = model.reply(prompt, max_tokens, accept=lambda reply: read(reply) is not None)
            if (ballot := read(reply)) is None:
                continue
            if len(ballot.votes) == len(points):
                return [ballot]
            # One verdict for several points does not say which it is about, so each is asked alone.
            return [one for point in points for one in self._ask(model, material, [point])]
        raise JudgeError(
            f"the judge {self.name} gave no readable verdict, but {reply.text[:80]!r}. "
            "If it keeps doing so, use a stronger model or --judge local"
        )
