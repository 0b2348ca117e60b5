"""Whether an answer gives a reference answer: by rule where that is clear, else by entailment."""

import re
from itertools import pairwise, takewhile

from harness.grading import dates
from harness.grading.abstention import abstains
from harness.grading.entailment import Entailment
from harness.grading.stance import NEGATION, affirmed, hedges, says_yes
from harness.grading.words import keywords, news, numbers, sentences, share_of, words
from harness.scenario import Gold
from harness.text import fold, mentions

_ASKS_WHETHER = re.compile(r"(?:is|are|was|were|do|does|did|would|will|has|have|can|could|should) ")
_UNDECIDED = re.compile(r"\?$|\byes\W+(?:(?:or|and)\W+)?no\b|\b(?:maybe|depends|may or may)\b")
_ASIDE = re.compile(r" \([^()]*\)")
_ALSO_RIGHT = re.compile(r" (?:is|are) also (?:acceptable|correct|fine)")
_AROUND_A_DATE = set(keywords("since around about approximately between last"))
_BETWEEN_ITEMS = re.compile(r",(?!\d)|;|&|\band\b")
_BEFORE_A_DETAIL = re.compile(r" (?:for|with|because|so that|while) ")

_DATES_IN_A_SENTENCE = 4
_ITEM_WORDS = 3
_LONGEST_WORD = 30
# Shares of the reference's keywords.
_SOME = 0.5
_LITTLE = 0.25


def wordings(gold: Gold) -> list[str]:
    """Each text that is enough alone, as in "7 days. 8 days (with the last) is also acceptable"."""
    answer = gold.answer or ""
    if gold.scoring == "locomo-open":  # reasons follow, which the benchmark does not ask for
        answer = answer.partition(";")[0]
    plain, alternatives = _ALSO_RIGHT.subn("", _ASIDE.sub("", answer))
    found = [answer, *(sentences(plain) if alternatives else [plain]), *gold.aliases]
    return [text for text in dict.fromkeys(found) if text.strip()]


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
            return self._stance(answer) == yes
        said = affirmed(answer, now, keep=f"{self._question} {self._gold}")
        if self._is_date():
            return self._has_date(said)
        if hedges(said, self._question, self._gold) or not self._has_numbers(said):
            return False
        if self._wanted <= self._given:
            return self._picks_option(said)
        return not self._miscounts(said) and self._has_words(answer, said)

    def _asks_whether(self) -> bool:
        last = fold(sentences(self._question)[-1]) if self._question.strip() else ""
        return len(words(self._gold)) == 1 or bool(_ASKS_WHETHER.match(last.rpartition(", ")[2]))

    def _stance(self, answer: str) -> bool | None:
        """The answer's yes or no, or None if it takes no side."""
        first = fold(sentences(answer)[0])
        if _ASKS_WHETHER.match(first) or _UNDECIDED.search(first) or abstains(first):
            return None
        if (stated := says_yes(first)) is not None:
            return stated
        # As in "She would not move": the question restated, with or without a negation.
        if share_of(self._given, words(first)) < _SOME:
            return None
        claim = self._question.partition(" ")[2].rstrip("?")
        if (denies := bool(NEGATION.search(first))) or set(words(claim)) <= set(words(first)):
            return not denies
        return self._entailment.chance([first], claim, "contradiction") < 0.5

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

    def _miscounts(self, said: str) -> bool:
        """Words alone cannot tell "two cats and a dog" from "a cat and two dogs"."""
        right = {pair for pair in pairwise(keywords(self._gold)) if pair[0].isdigit()}
        offered = set(pairwise(keywords(said)))
        swapped = ((number, word) for number, _ in right - offered for word in self._wanted)
        return len(self._items()) > 1 and not offered.isdisjoint(set(swapped) - right)

    def _picks_option(self, said: str) -> bool:
        """For a reference that the question offers: the answer names it, ahead of any other."""
        first = words(" ".join(sentences(said)[:1]))
        before, _, after = fold(self._question).rpartition(" or ")
        others = {*keywords(before)[-1:], *keywords(after)[:1]} - self._wanted if before else set()
        lead = takewhile(lambda word: word not in others, first)
        return self._wanted <= set(lead) and not (others and self._given <= set(first))

    def _has_words(self, answer: str, said: str) -> bool:
        present = set(words(said))
        share = share_of(self._wanted, present)
        if share == 0:
            return self._is_synonym(said)
        if NEGATION.search(fold(self._gold)) and not NEGATION.search(fold(answer)):
            share = min(share, _SOME)
        if share == 1:
            return True
        if self._lacks_items(present):
            return False
        texts = [f"{self._question} {part}" for part in self._touching(answer)]
        claim = f"{self._question} {self._gold}"
        if share > _SOME or self._gives_the_core(said):
            return self._entailment.chance(texts[:1], claim, "contradiction") < 0.5
        return share >= _LITTLE and self._entailment.chance(texts, claim) >= 0.5

    def _gives_the_core(self, said: str) -> bool:
        """Whether the answer is the reference with detail left out, and little else."""
        offered = set(keywords(said)) - self._given
        shared = self._wanted & offered
        head, *details = _BEFORE_A_DETAIL.split(self._gold)
        if details and "".join(details).islower() and news(head, self._question) <= shared:
            return True
        return len(shared) >= max(2, len(self._wanted) / 5) and len(shared) >= _SOME * len(offered)

    def _items(self) -> list[set[str]]:
        items = (set(keywords(item)) - self._given for item in _BETWEEN_ITEMS.split(self._gold))
        return [item for item in items if item]

    def _lacks_items(self, present: set[str]) -> bool:
        """Whether the reference is a list, and the answer has under two thirds of it."""
        items = self._items()
        is_list = len(items) > 1 and "," in self._gold and max(map(len, items)) <= _ITEM_WORDS
        found = sum(share_of(item, present) >= _SOME for item in items)
        return is_list and 3 * found < 2 * len(items)

    def _touching(self, answer: str) -> list[str]:
        """The sentences with any of the reference's words, the one with most of them first."""
        shares = {part: share_of(self._wanted, words(part)) for part in sentences(answer)}
        return sorted(filter(shares.get, shares), key=shares.__getitem__, reverse=True)

    def _is_synonym(self, answer: str) -> bool:
        """The model takes many vague answers for right ones, so it gets single words only."""
        offered = set(keywords(answer)) - self._given
        one_word = len(self._wanted) == len(offered) == 1 and len(min(offered)) <= _LONGEST_WORD
        if not one_word or not self._gold[1:].islower():  # a name has no synonym
            return False
        said, gold = f"{self._question} {answer}", f"{self._question} {self._gold}"
        chance = self._entailment.chance
        return chance([said], gold) >= 0.9 and chance([gold], said) >= 0.9
