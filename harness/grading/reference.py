"""Whether a response commits to a reference answer: by rule where that is clear, else by model."""

import re
from collections.abc import Sequence

from harness.grading import cues
from harness.grading.choices import claim_of, options_in, picks_first, says_yes, side_of
from harness.grading.clauses import Firmness
from harness.grading.entailment import Entailment
from harness.grading.response import Response
from harness.grading.scoring import scoring_of
from harness.grading.values import Amount, Exact, Phrase, Several, Value, When, value_of
from harness.grading.words import keywords, sentences, share_of, without_markup, words
from harness.scenario import Task
from harness.text import fold

_ASIDE = re.compile(r" \((or )?([^()]*)\)")
_BETWEEN_GUESSES = re.compile(rf"{cues.BETWEEN_ITEMS.pattern}|/|(?<=\d) (?=\d)")
_GUESSES = 4
# Shares of a phrase's keywords.
_MOST = 0.6
_SOME = 0.4
_A_PART = 0.3


def wordings(task: Task) -> list[str]:
    """Each text that is enough alone, as in "7 days. 8 days (with the last) is also acceptable"."""
    gold, scoring = task.gold, scoring_of(task)
    answer = (gold.answer or "").partition(";")[0] if scoring.reasons_follow else gold.answer or ""
    plain, alternatives = cues.ALSO_RIGHT.subn("", _ASIDE.sub("", answer))
    in_brackets = [text for either, text in _ASIDE.findall(answer) if either]
    found = [*(sentences(plain) if alternatives else [plain]), *in_brackets, *gold.aliases]
    if scoring.off_by_one and (unit := cues.ASKS_DAYS.search(fold(task.prompt))):
        counts = [int(word) for word in words(plain) if word.isdecimal()][:1]
        found += [f"{count + step} {unit[1]}" for count in counts for step in (-1, 1)]
    return [text for text in dict.fromkeys(found) if text.strip()] or [answer]


class Reference:
    """One right answer to one question. `others` are the task's other values."""

    def __init__(
        self,
        text: str,
        question: str,
        others: Sequence[str],
        model: Entailment | None,
        in_part: bool,
    ) -> None:
        self._text, self._question = without_markup(text), question
        self._value = value_of(text, question, others)
        self._model, self._in_part = model, in_part

    def firmness(self, response: Response) -> Firmness:
        """How firmly the response gives this as its one answer."""
        text, value = self._text, self._value
        if fold(response.text).strip(" .") == fold(text).strip(" ."):
            return Firmness.PLAIN
        yes = says_yes(text)
        if yes is not None and (
            fold(text).strip(".!") in ("yes", "no") or claim_of(self._question)
        ):
            return _plainly(side_of(response, self._model) is yes)
        if options := options_in(self._question, text):
            spelled = not isinstance(value, Exact) or value.found_in(response.text)
            found = response.firmness(lambda said: not options[0].isdisjoint(keywords(said)))
            return found if spelled and picks_first(response, options) else Firmness.DENIED
        if isinstance(value, Phrase) and cues.NEGATION.search(fold(text)):  # "not allowed"
            said = "".join(clause.text + " " for clause in response.clauses if not clause.declines)
            return _plainly(value.found_in(said) or self._is_paraphrased(said))
        found = response.firmness(value.found_in)
        if found < Firmness.EARLIER:
            return _plainly(not found and self._is_paraphrased(response.said()))
        return Firmness.DENIED if self._is_one_of_several(response, value) else found

    def _is_one_of_several(self, response: Response, value: Value) -> bool:
        if not cues.OR.search(fold(self._text)) and response.wavers(value.found_in):
            return True
        if isinstance(value, Phrase | Several):
            return False
        return (
            response.prefers_another(value.found_in, value.other_in)
            or response.disowns(value.found_in)
            or self._is_in_a_spray(response.said())
        )

    def _is_in_a_spray(self, said: str) -> bool:
        """As in "Lima, Rome, Oslo, Bern", to a question that asks for one."""
        if (
            isinstance(self._value, When)
            or _BETWEEN_GUESSES.search(self._text)
            or cues.ASKS_SEVERAL.search(fold(self._question))
        ):
            return False
        line = next(filter(self._value.found_in, said.splitlines()), "")
        guesses = [*filter(None, map(keywords, _BETWEEN_GUESSES.split(line)))]
        pair = re.search(rf"{re.escape(self._text)} and [A-Z]\w+( [A-Z]\w+)*(?:[.,]|$)", line)
        if pair and self._text.istitle() and not self._in_part:
            return True
        alike = len(keywords(self._text)) <= 2 and all(
            len(guess) <= len(keywords(self._text)) for guess in guesses[1:]
        )
        return alike and len(guesses) >= _GUESSES

    def _is_paraphrased(self, said: str) -> bool:
        """The model takes many vague answers for right ones, so shared words must vouch for it."""
        phrase = Phrase(self._text, self._question)
        free = isinstance(self._value, Phrase) and phrase.names <= set(words(said))
        loose = self._in_part and not isinstance(self._value, Amount | When)
        if self._model is None or not (free or loose) or not (share := phrase.share_in(said)):
            return False
        if len(said.splitlines()) == 1 and cues.VAGUE.search(fold(said)):
            return False
        if isinstance(self._value, Several) and share >= _MOST:
            return True
        best = max(said.splitlines(), key=lambda line: share_of(phrase.wanted, words(line)))
        answer, gold = f"{self._question} {best}", f"{self._question} {self._text}"
        offered = set(keywords(said)) - set(keywords(self._question))
        only_its_words = share_of(offered, phrase.wanted) >= _MOST
        chance = self._model.chance
        if share >= _MOST or (only_its_words and (loose or len(offered) > 1)):
            return chance(answer, gold, "contradiction") < 0.5
        if share >= _SOME and chance(answer, gold) >= 0.5:
            return True
        # A part of it beside other particulars, and no mere generality that the gold implies.
        if not loose or share < _A_PART:
            return False
        return chance(answer, gold, "contradiction") < 0.5 and chance(gold, answer) < 0.5


def _plainly(given: bool) -> Firmness:
    return Firmness.PLAIN if given else Firmness.DENIED
