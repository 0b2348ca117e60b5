"""Whether an answer gives a reference answer: by rule where that is clear, else by entailment."""

import re

from harness.grading import dates
from harness.grading.abstention import abstains
from harness.grading.entailment import Entailment
from harness.grading.stance import NEGATION, affirmed, hedges, says_yes
from harness.grading.words import keywords, news, numbers, sentences, share_of, words
from harness.text import fold, mentions

_ASKS_WHETHER = re.compile(r"(?:is|are|was|were|do|does|did|would|will|has|have|can|could|should) ")
_AROUND_A_DATE = set(keywords("since around about approximately between last"))
_BETWEEN_ITEMS = re.compile(r",(?!\d)|;|&|\band\b")
_DATES_IN_A_SENTENCE = 4


class Reference:
    """One right answer to one question."""

    def __init__(self, question: str, gold: str, entailment: Entailment) -> None:
        self._question = question
        self._gold = gold
        self._entailment = entailment
        self._given = set(keywords(question))
        self._wanted = news(gold, question)

    def given_by(self, answer: str, now: bool) -> bool:
        """With `now`, what the answer puts in the past does not count."""
        if fold(answer).strip(" .") == fold(self._gold).strip(" ."):
            return True
        if (yes := says_yes(self._gold)) is not None and self._asks_whether():
            return self._agrees(answer, yes)
        said = affirmed(answer, now, keep=self._gold)
        if self._is_date():
            return self._has_date(said)
        if hedges(said, self._gold, self._wanted) or not self._has_numbers(said):
            return False
        return self._has_words(answer, said)

    def _asks_whether(self) -> bool:
        last = fold(sentences(self._question)[-1]) if self._question.strip() else ""
        return len(words(self._gold)) == 1 or bool(_ASKS_WHETHER.match(last.rpartition(", ")[2]))

    def _agrees(self, answer: str, yes: bool) -> bool:
        first = sentences(answer)[0]
        if (
            abstains(first)
            or first.endswith("?")
            or re.search(r"yes\W+(?:or\W+|and\W+)?no\b", fold(first))
        ):
            return False
        if (stated := says_yes(answer)) is not None:
            return stated == yes
        # As in "She would not move": the question restated, with or without a negation.
        restates = share_of(self._given, words(first)) >= 0.5
        return restates and bool(NEGATION.search(fold(first))) != yes

    def _is_date(self) -> bool:
        if not any(dates.periods(self._gold, dates.year_in(self._gold))):
            return False
        rest = set(keywords(dates.without_dates(self._gold))) - self._given - _AROUND_A_DATE
        return not rest or fold(self._question).startswith("when ")

    def _has_date(self, said: str) -> bool:
        """An answer leads with its date, or ends with it. Dates in between are background."""
        year = dates.year_in(f"{self._gold} {said} {self._question}")
        gold = list(dates.periods(self._gold, year))
        given = set(dates.periods(self._question, year)).difference(gold)
        dated = [
            (sentence, named)
            for sentence in sentences(said)
            if (named := set(dates.periods(sentence, year)) - given)
        ]
        for sentence, named in dated[:1] + dated[-1:]:
            right = [any(period.falls_in(target) for target in gold) for period in named]
            choosing = len(named) > _DATES_IN_A_SENTENCE or mentions(sentence, "or")
            if all(right) if choosing else any(right):
                return True
        return False

    def _has_numbers(self, said: str) -> bool:
        """Numbers are exact, and stand in the first or the last sentence that has any."""
        wanted = numbers(self._gold) & self._wanted
        if len(self._wanted) > 3 * len(wanted):  # a detail of a longer answer: only not another
            return wanted <= numbers(said) or not numbers(said) - self._given
        counted = [
            found
            for part in sentences(said)
            if (found := numbers(part) - self._given | numbers(part) & wanted)
        ]
        return wanted <= set().union(*counted[:1], *counted[-1:])

    def _has_words(self, answer: str, said: str) -> bool:
        present = set(words(said))
        share = share_of(self._wanted, present)
        if self._wanted <= self._given:  # a choice that the question offers: its rival is no answer
            return share == 1 and share_of(self._given, words(sentences(said)[0])) < 1
        if share == 1:
            return not NEGATION.search(fold(self._gold)) or bool(NEGATION.search(fold(answer)))
        if share == 0:
            return self._is_synonym(answer)
        texts = [f"{self._question} {part}" for part in self._touching(answer)]
        claim = f"{self._question} {self._gold}"
        if share >= LOW and self._is_whole(present):
            offered = set(keywords(said)) - self._given
            core = len(self._wanted & present) >= 2 and share_of(offered, self._wanted) >= PREC
            if share > 0.5 or core:
                return self._entailment.chance(texts[:1], claim, "contradiction") < 0.5
        return share >= NLI_LOW and self._entailment.chance(texts, claim) >= 0.5

    def _is_whole(self, present: set[str]) -> bool:
        """Whether the answer has the items of a list: all of a short one, most of a longer one."""
        items = [set(keywords(item)) - self._given for item in _BETWEEN_ITEMS.split(self._gold)]
        found = [share_of(item, present) >= 0.5 for item in items if item]
        if max(map(len, items)) > ITEM:  # clauses, and no list
            return True
        return sum(found) >= LIST * len(found)

    def _touching(self, answer: str) -> list[str]:
        """The sentences with any of the reference's words, the one with most of them first."""
        shares = {part: share_of(self._wanted, words(part)) for part in sentences(answer)}
        return sorted(filter(shares.get, shares), key=shares.__getitem__, reverse=True)

    def _is_synonym(self, answer: str) -> bool:
        """The model takes most vague answers for right ones, so it is trusted with one word only."""
        offered = set(keywords(answer)) - self._given
        if len(self._wanted) > 1 or len(offered) != 1 or not self._gold[1:].islower():
            return False
        said, gold = f"{self._question} {answer}", f"{self._question} {self._gold}"
        chance = self._entailment.chance
        return chance([said], gold) >= 0.9 and chance([gold], said) >= 0.9


LOW = 0.25
PREC = 0.6
NLI_LOW = 0.4
ITEM = 2
LIST = 0.75
