"""Whether a response commits to a reference answer: by rule where that is clear, else by model."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from harness.core.scenario import Task
from harness.core.text import fold, mentions
from harness.grading import cues
from harness.grading.choices import claim_of, options_in, picks_first, says_yes, side_of
from harness.grading.clauses import Firmness, content
from harness.grading.entailment import Entailment
from harness.grading.response import Response
from harness.grading.values import Amount, Exact, Phrase, Several, When, value_of
from harness.grading.voter import Scoring
from harness.grading.words import keywords, sentences, without_markup, words

_SUBJECTS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"(?:^| )['\"](.+)['\"](?= |\?|$)",
        r"^[^(]*?: (.+?)\??$",
        r"^\w+ the \w+ (?:\w+ or )?\w+ (?:that |recommending )?(.+?)(?: \(.*\))?\??$",
    )
]
_ASIDE = re.compile(r" \((or )?([^()]*)\)")
_BETWEEN_GUESSES = re.compile(rf"{cues.BETWEEN_ITEMS.pattern}|/|(?<=\d) (?=\d)")
_UNIT = re.compile(r"^([\d.,]+) (?!dozen|hundred|thousand|[mb]illion)[a-z/]+$")
_GUESSES = 4
_WORDS_IN_A_SENTENCE = 6
_STEPS = 3
_WORDS_IN_A_TERM = 3
# Shares of a phrase's keywords.
_NEARLY_ALL = 0.8
_MOST = 0.6
_LIKELY = 0.5
_SOME = 0.4
_A_PART = 0.3
_UNLIKELY = 0.1  # a chance, by the model


def wordings(task: Task, scoring: Scoring) -> list[str]:
    """Each text that is enough alone, as in "7 days. 8 days (with the last) is also acceptable"."""
    gold = task.gold
    answer = (gold.answer or "").partition(";")[0] if scoring.reasons_follow else gold.answer or ""
    plain, alternatives = cues.ALSO_RIGHT.subn("", _ASIDE.sub("", answer))
    in_brackets = [text for either, text in _ASIDE.findall(answer) if either]
    found = [*(sentences(plain) if alternatives else [plain]), *in_brackets, *gold.aliases]
    if scoring.off_by_one and (unit := cues.ASKS_DAYS.search(fold(task.prompt))):
        counts = [int(word) for word in words(plain) if word.isdecimal()][:1]
        found += [f"{count + step} {unit[1]}" for count in counts for step in (-1, 1)]
    return [text for text in dict.fromkeys(found) if text.strip()] or [answer]


class Reference:
    """One right answer to a task. `others` are the task's other values."""

    def __init__(
        self,
        text: str,
        task: Task,
        scoring: Scoring,
        others: Sequence[str],
        model: Entailment | None,
    ) -> None:
        self._text, self._question = without_markup(text), task.prompt
        self._value = value_of(text, task.prompt, others)
        self._model, self._in_part = model, scoring.in_part

    def firmness(self, response: Response) -> Firmness:
        """How firmly the response gives this as its one answer."""
        text, value = fold(self._text).strip(" .!"), self._value
        if fold(response.text).strip(" .!") in (text, _UNIT.sub(r"\1", text)):
            return Firmness.PLAIN
        if cues.YES_OR_NO.fullmatch(text) or (
            says_yes(text) is not None and claim_of(self._question)
        ):
            return _plainly(side_of(response, self._model) is says_yes(text))
        if options := options_in(self._question, text):
            spelled = not isinstance(value, Exact) or value.found_in(response.text)
            found = response.firmness(lambda said: not options[0].isdisjoint(keywords(said)))
            return found if spelled and picks_first(response, options) else Firmness.DENIED
        if isinstance(value, Phrase) and response.refuses and self._is_listed(response, value):
            return Firmness.DENIED
        if isinstance(value, Phrase) and cues.NEGATION.search(text):  # "not allowed"
            said = response.asserted
            return _plainly(value.found_in(said) or self._is_paraphrased(response, said))
        found = response.firmness(value.found_in)
        if found < Firmness.EARLIER:
            return _plainly(not found and self._is_paraphrased(response, response.said()))
        spoiled = self._is_one_of_several(response) or self._only_shares_words(response)
        return Firmness.DENIED if spoiled else found

    def _only_shares_words(self, response: Response) -> bool:
        """Whether it has the words of a gold that is a sentence, and says something else."""
        is_long = len(self._text.split()) >= _WORDS_IN_A_SENTENCE
        if not (self._model and isinstance(self._value, Phrase) and is_long and response.is_brief):
            return False
        if self._in_part or mentions(response.text, self._text.rstrip(".")):
            return False
        readings = dict.fromkeys([response.said(), response.text])
        ask = partial(self._model.agreement, self._question)
        return all(ask(text, self._text) < _UNLIKELY for text in readings)

    def _is_one_of_several(self, response: Response) -> bool:
        value = self._value
        if not cues.OR.search(fold(self._text)) and response.wavers(value.found_in):
            return True
        return not isinstance(value, Phrase | Several) and (
            response.prefers_another(value.found_in, value.other_in)
            or response.disowns(value.found_in)
            or (not self._in_part and response.adds_in_passing(value.found_in, value.other_in))
            or self._is_in_a_spray(response.said())
        )

    def _is_listed(self, response: Response, phrase: Phrase) -> bool:
        """Whether it stands in a list of more things than it has itself."""
        line = phrase.closest(f"{response.said()} ")
        extra = line.count(",") + line.count(" or ") - self._text.count(",")
        return extra >= _GUESSES - 1 and not self._in_part

    def _is_in_a_spray(self, said: str) -> bool:
        """As in "Lima, Rome, Oslo, Bern" and "Oslo and Rome", to a question that asks for one."""
        has_parts = isinstance(self._value, When) or _BETWEEN_GUESSES.search(self._text)
        if has_parts or cues.ASKS_SEVERAL.search(fold(self._question)):
            return False
        line = next(filter(self._value.found_in, said.splitlines()), "")
        own = re.escape(self._text)
        paired = self._text.istitle() and re.search(rf"{own} and(?: [A-Z]\w+)+(?:[.,]|$)", line)
        both = re.search(rf"(?i)\bboth (?:{own} and|\w+ and {own})\b", line)
        if (paired or both) and not self._in_part:
            return True
        sizes = [*filter(None, (len(keywords(guess)) for guess in _BETWEEN_GUESSES.split(line)))]
        return len(sizes) >= _GUESSES and max(sizes[1:]) <= len(keywords(self._text)) <= 2

    def _is_paraphrased(self, response: Response, said: str) -> bool:
        """What the rules could not find, the model may. It is never asked about an exact value."""
        if self._model is None:
            return False
        phrase = Phrase(self._text, self._question)
        ask = partial(self._model.agreement, self._question)
        if self._in_part:
            typed = isinstance(self._value, Amount | When)
            return not typed and self._is_given_in_part(phrase, said, ask)
        said = cues.LEFT_OPEN.sub("", response.asserted)
        if not (content(said) and self._value.may_be_reworded_in(said)):
            return False
        if not response.is_brief and phrase.share_in(said) < _SOME:  # it may imply much by chance
            return False
        # A caveat may spoil the opening sentences, and a list of steps may need them all.
        best, opening = phrase.closest(said), "\n".join(said.splitlines()[:_STEPS])
        if any(ask(text, self._text) >= _LIKELY for text in dict.fromkeys([best, opening])):
            return True
        # "A blue Volvo" shortens "a blue Volvo estate"; "a blue Saab" does not.
        enough = len(phrase.wanted) > _WORDS_IN_A_TERM or phrase.share_of_all(said) >= _NEARLY_ALL
        most = isinstance(self._value, Phrase) and phrase.share_in(said) >= _MOST and enough
        if not most or self._only_shares_words(response):
            return False
        return ask(best, self._text, "contradiction") < _LIKELY

    def _is_given_in_part(self, phrase: Phrase, said: str, ask: Callable[..., float]) -> bool:
        """Where a part will do, so would any vague answer, unless shared words vouch for it."""
        share = phrase.share_in(said)
        if not share or ("\n" not in said and cues.VAGUE.search(fold(said))):
            return False
        if isinstance(self._value, Several) and share >= _MOST:
            return True
        best = phrase.closest(said)
        if max(share, phrase.share_of_all(said)) >= _MOST:
            return ask(best, self._text, "contradiction") < _LIKELY
        if share >= _SOME and ask(best, self._text) >= _LIKELY:
            return True
        # A part of it beside other particulars, and no mere generality that the gold implies.
        beside = share >= _A_PART and ask(best, self._text, "contradiction") < _LIKELY
        return beside and ask(self._text, best) < _LIKELY


def subject_of(criterion: str) -> str:
    """What a question such as "Does the response mention the task: X?" asks about."""
    found = (pattern.search(criterion) for pattern in _SUBJECTS)
    return next((match[1] for match in found if match), criterion)


def _plainly(given: bool) -> Firmness:
    return Firmness.PLAIN if given else Firmness.DENIED
