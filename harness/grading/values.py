"""What a gold requires, as a typed value that knows itself in any spelling."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

from harness.grading import cues, dates
from harness.grading.quantities import Quantity, quantities
from harness.grading.words import keywords, names, news, share_of, without_markup, words
from harness.text import UNSPACED, fold, places

_AROUND_A_VALUE = set(keywords("since around approximately between last ago times per every old"))
_ARTICLE_OR_TITLE = re.compile(r"^(?:the|an?|(dr|mrs?|ms|prof)\.?) (?=\w)", re.IGNORECASE)
_NAME = re.compile(r"(?:(?:[^\Wa-z]\S*|of|the|de|van|von|&) ?)+")
_BETWEEN_ITEMS = re.compile(r"(?:,(?!\d)|;| and\b| &)+ ?")
_GOES_ON = re.compile(r"[-.]\d|[+#]|[./]\w\w")  # as in "kestrel-2", "C++" and "example.org"
_FOREIGN = re.compile(r"[^\W\d_\0-\u024f\u1e00-\u1eff]")
_ITEM_WORDS = 3


class Value(ABC):
    @abstractmethod
    def found_in(self, text: str) -> bool:
        """Whether the text holds this value."""

    def anywhere_in(self, text: str) -> bool:
        """As `found_in`, for a value that need not be the text's main point."""
        return any(map(self.found_in, text.splitlines()))

    def other_in(self, text: str) -> bool:
        """Whether the text holds a value of this type that the question does not."""
        return False


class Exact(Value):
    """A name, a code or a single word. Only an ordinary word may be inflected."""

    def __init__(self, text: str, question: str, longer: Sequence[str] = ()) -> None:
        self._text = _ARTICLE_OR_TITLE.sub("", text)
        self._spellings = {self._text, self._text.replace("-", " "), self._text.replace(" ", "-")}
        if (titled := _ARTICLE_OR_TITLE.match(text)) and titled[1]:
            self._spellings |= {f"{titled[1]}{dot} {text.split()[-1]}" for dot in (".", "")}
        self._given = set(keywords(question))
        self._longer = [fold(v) for v in longer if fold(v) != fold(text) and self.found(v)]

    def found(self, text: str) -> bool:
        folded, code = fold(text), not self._text.replace(" ", "").isalpha()
        return any(
            not _GOES_ON.match(folded, end)
            and not (code and re.search(r"\w-$|^-\w", folded[max(0, start - 2) : start]))
            and not (code and re.match(r"-\w", folded[end : end + 2]))
            for spelling in self._spellings
            for start, end in places(folded, spelling)
        )

    def found_in(self, text: str) -> bool:
        for other in self._longer:  # "York" is not in "New York"
            text = re.sub(re.escape(other), "|", text, flags=re.IGNORECASE)
        if self.found(text):
            return True
        if (
            not (self._text.isalpha() and self._text.isascii())
            or self._text[1:] != self._text[1:].lower()
        ):
            return False
        ordinary = re.findall(r"(?<![\w./-])[a-zA-Z]+(?![\w-]|\.\w)", text)
        forms = (
            w
            for w in ordinary
            if (fold(w) != fold(self._text) and (w + self._text)[0].islower())
            or (self._text.islower() and fold(w) != self._text)
        )
        return words(self._text)[0] in words(" ".join(forms))

    def other_in(self, text: str) -> bool:
        if any(map(str.isdigit, self._text)):
            return any(word[0].isdigit() for word in set(keywords(text)) - self._given)
        return self._text[0].isupper() and bool(names(text.strip().partition(" ")[2]) - self._given)


class Amount(Value):
    """A number, a price, a duration or a time of day."""

    def __init__(self, wanted: Quantity, question: str) -> None:
        self._wanted = wanted
        self._given = [each for each in quantities(fold(question)) if not each.gives(wanted)]
        self._topic = set(keywords(question))

    def found_in(self, text: str) -> bool:
        """An answer leads with its number or ends with it. Those in between are working."""
        lines = [found for line in text.splitlines() if (found := self._offered(line))]
        ends = [*lines[:1], *lines[-1:], self._offered(max(text.split("\n"), key=self._on_point))]
        return any(each.gives(self._wanted) for line in ends for each in line)

    def _on_point(self, line: str) -> int:
        return len(self._topic.intersection(keywords(line)))

    def other_in(self, text: str) -> bool:
        return any(each.measure == self._wanted.measure for each in self._offered(text))

    def _offered(self, line: str) -> list[Quantity]:
        """Of "3 cats and 2 dogs", only the one that was asked about."""
        every = quantities(fold(line))
        if not any(each.gives(self._wanted) and len(each.written) == 4 for each in every):
            every = quantities(dates.without_dates(line))
        found = [each for each in every if not any(map(each.gives, self._given))]
        counted = [each for each in found if not each.measure and keywords(each.noun)]
        asked = [each for each in counted if self._topic.intersection(keywords(each.noun))]
        return [each for each in found if not asked or each in asked or each not in counted]


class When(Value):
    """A date, or a stretch of time in which the answer's must lie."""

    def __init__(self, text: str, question: str) -> None:
        self._text, self._question = text, question

    def found_in(self, text: str) -> bool:
        year = dates.year_in(f"{self._text} {text} {self._question}")
        wanted = list(dates.periods(self._text, year))
        given = set(dates.periods(self._question, year)).difference(wanted)
        lines = [
            named for line in text.splitlines() if (named := set(dates.periods(line, year)) - given)
        ]
        ends = (named for named in lines[:1] + lines[-1:] if len(named) <= 4)
        return any(each.falls_in(target) for named in ends for each in named for target in wanted)

    def other_in(self, text: str) -> bool:
        return any(dates.periods(text, dates.year_in(text)))


class Phrase(Value):
    """Free text. Rules find its words; a paraphrase needs the model."""

    def __init__(self, text: str, question: str) -> None:
        self.text, self.question = text, question
        self.wanted = news(text, question)
        self._counts = _counts(text)

    def share_in(self, text: str) -> float:
        """How many of its keywords the text has; none, if the text has other numbers for its own."""
        present, counts = set(words(text)), _counts(text)
        numbers = {word for word in self.wanted if word[0].isdigit()}
        others = {word for word in present - set(words(self.question)) if word[0].isdigit()}
        if not numbers <= present and (others or len(self.wanted) <= 3 * len(numbers)):
            return 0.0
        if any(counts.get(noun, number) != number for noun, number in self._counts.items()):
            return 0.0
        return share_of(self.wanted, present)

    def found_in(self, text: str) -> bool:
        return self.share_in(text) == 1


class Several(Value):
    """A list, of which a share `enough` must be given, and in order if that was asked."""

    def __init__(self, items: Sequence[str], question: str, enough: float) -> None:
        self._items = [value_of(item, question) for item in items]
        self._phrases = [Phrase(item, question) for item in items]
        self._enough = enough
        self._ordered = "order" in keywords(question) and "order of" in fold(question)

    def found_in(self, text: str) -> bool:
        if self._ordered:
            pieces = iter(re.split(r"[,;\n]|\band\b|\bthen\b", text))
            return all(any(map(item.found_in, pieces)) for item in self._items)
        found = [
            item.found_in(text) or (self._enough < 1 and phrase.share_in(text) >= 0.5)
            for item, phrase in zip(self._items, self._phrases, strict=True)
        ]
        return sum(found) >= self._enough * len(found)


def value_of(text: str, question: str, others: Sequence[str] = (), enough: float = 1) -> Value:
    """`others` are the task's other values, and `enough` the share of a list that will do."""
    text = without_markup(text).rstrip(".。").strip('"') or text
    asked, given = fold(question), set(keywords(question)) | _AROUND_A_VALUE
    if any(dates.periods(text, dates.year_in(text))) and not re.search(r"^\d{4}$", text):
        if asked.startswith("when ") or set(keywords(dates.without_dates(text))) <= given:
            return When(text, question)
    if text.isdecimal() and len(text) == 4 and re.search(r"\b(?:when|year)\b", asked):
        return When(text, question)
    if wanted := _amount(text, asked, given):
        return Amount(wanted, question)
    items = [item for item in _BETWEEN_ITEMS.split(text) if keywords(item)]
    short = all(len(set(keywords(item)) - given) <= _ITEM_WORDS for item in items)
    if len(items) > 1 and short and ("," in text or all(map(_is_exact, items))):
        return Several(items, question, enough)
    if _is_exact(text) or not keywords(text):
        return Exact(text, question, [without_markup(other) for other in others])
    return Phrase(text, question)


def is_foreign_prose(text: str) -> bool:
    """Whether the text is more than a name or a term, in a script that the rules do not know."""
    if 3 * len(_FOREIGN.findall(text)) <= sum(map(str.isalpha, text)):
        return False
    unspaced = len(re.findall(f"[{UNSPACED}]", text))
    return unspaced > 16 or len(text.split()) > 6 or bool(re.search(r"[，。；]\w.{4}", text))


def _is_exact(text: str) -> bool:
    bare = _ARTICLE_OR_TITLE.sub("", text)
    return " " not in bare or all(map(_NAME.fullmatch, bare.split())) or bool(_FOREIGN.search(text))


def _amount(text: str, asked: str, given: set[str]) -> Quantity | None:
    """The gold's one quantity, or its first where the question asks for one."""
    stated = quantities(asked)
    found = quantities(fold(text))
    found = [each for each in found if not any(map(each.gives, stated))] or found[: len(found) == 1]
    if not found or _FOREIGN.search(text):
        return None
    rest = [
        word for word in keywords(text) if word not in given and not word.lstrip("-")[0].isdigit()
    ]
    units = len(re.findall(r"\d", found[0].written or "00")[:2]) if not found[0].written else 1
    alone = len(found) == 1 and len(rest) <= units * bool(found[0].measure)
    code = len(text.split()) == 1 and re.search(r"[a-zA-Z_]", text) and not alone
    return found[0] if alone or (cues.ASKS_AMOUNT.search(asked) and not code) else None


def _counts(text: str) -> dict[str, str]:
    """How many there are of each thing, since "two cats and a dog" is not "a cat and two dogs"."""
    counted = quantities(re.sub(r"\ban? ", "1 ", fold(text)) if " and " in text else fold(text))
    return {noun: each.written for each in counted for noun in keywords(each.noun)}
