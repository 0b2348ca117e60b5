"""What an answer commits to, as opposed to what it merely contains."""

import re

from harness.grading.words import keywords, news, sentences, words
from harness.text import fold

_CLAUSE = r"(?:(?! but | and (?:now|is|it) )[^,;:.!?()\n]|[.,:](?=\d)){0,200}"
_SUBJECT = rf"(?:^|(?<=[,;:.!?(])){_CLAUSE} (?:is|was|are|were)"
NEGATION = re.compile(r"\b(?:not(?! only| just)|no|never|neither|nor|cannot|none)\b|n't\b")
_DENIED = re.compile(
    rf"(?:{NEGATION.pattern}|\binstead of\b|\brather than\b){_CLAUSE}"
    rf"|{_SUBJECT} (?:wrong|incorrect|false|not (?:it|right|correct|the answer))\b"
)
_PAST = re.compile(
    rf"\b(?:previously|formerly|originally|used to|replac(?:es|ing)|the old)\b{_CLAUSE}"
    rf"|\bfrom {_CLAUSE}? to\b"
    rf"|\bwas {_CLAUSE}(?=[,;.]? (?:but |and )?(?:(?:it|is|it's|it is) )?now\b)"
    rf"|{_SUBJECT} (?:outdated|obsolete|no longer|replaced)\b"
)
_YES = re.compile(
    r"\W*(?:(?:most |very )?(?:likely|probably|presumably)\W+)?(yes|no|not)\b|\W*(unlikely)\b"
)
_DATED_NOTE = re.compile(r"^[-* ]*\[[^\]\n]{4,60}\] |\[[^\]\n]{4,60}\] \w+: ", re.MULTILINE)
_SPEAKER = re.compile(r"^[-* ]*(\w+): ", re.MULTILINE)

_OR = re.compile(r"\bor\b|, (?:maybe|perhaps|possibly)\b")
_BETWEEN_GUESSES = re.compile(r",(?!\d)|[;/]|\band\b|(?<=\d) (?=\d)")
_ASKS_FOR_SEVERAL = re.compile(r"\b(?:what|which|who) (?:are|were|have|\w+[^s]s)\b")

_WORDS_AROUND = 2
_GUESSES = 4
_NOTES_IN_A_DUMP = 3
_WORDS_BEYOND_THE_GOLD = 300
_OFF_TOPIC_SENTENCES = 4


def affirmed(text: str, now: bool = False, keep: str = "") -> str:
    """The text without what it denies and, with `now`, without what it puts in the past.

    Where the value sought, `keep`, itself speaks that way, nothing can be told and all is kept.
    """
    if NEGATION.search(fold(keep)) or (now and _PAST.search(fold(keep))):
        return text
    lines = (fold(line) for line in text.splitlines())
    if now:
        lines = (_PAST.sub(" | ", line) for line in lines)
    return "\n".join(_DENIED.sub(" | ", line) for line in lines)


def says_yes(text: str) -> bool | None:
    """True or False if the text opens with a yes or a no."""
    found = _YES.match(fold(text))
    return found[1] == "yes" if found else None


def dumps(answer: str, question: str, gold: str) -> bool:
    """Whether the answer pours out notes, in the hope that one of them is right."""
    if len(words(answer)) > _WORDS_BEYOND_THE_GOLD + 5 * len(words(gold)):
        return True
    topic = set(keywords(f"{question} {gold}"))
    off_topic = [not topic.intersection(keywords(sentence)) for sentence in sentences(answer)]
    if sum(off_topic) >= _OFF_TOPIC_SENTENCES and sum(off_topic) >= 2 / 3 * len(off_topic):
        return True
    return is_transcript(answer)


def is_transcript(answer: str) -> bool:
    """Whether the answer is several memories as a prompt shows them, or turns of a dialogue."""
    speakers = _SPEAKER.findall(answer)
    dialogue = len(speakers) == len(answer.strip().splitlines()) and len(set(speakers)) <= 2
    return max(len(_DATED_NOTE.findall(answer)), len(speakers) * dialogue) >= _NOTES_IN_A_DUMP


def hedges(answer: str, question: str, gold: str) -> bool:
    """Whether the answer offers the gold as one candidate of several, as in "Rome or Oslo"."""
    wanted, given = news(gold, question), set(keywords(question))
    first = next((part for part in sentences(answer) if wanted.intersection(words(part))), "")

    def candidates(gap: re.Pattern[str]) -> int:
        """How many options there are, if each is about as short as the gold and one is not it."""
        options = [set(keywords(option)) - (given - wanted) for option in gap.split(fold(first))]
        alike = all(len(option) <= len(wanted) + _WORDS_AROUND for option in options)
        return len(options) if alike and not all(wanted & option for option in options) else 0

    if _OR.search(fold(gold)):
        return False
    listing = _BETWEEN_GUESSES.search(fold(gold)) or _ASKS_FOR_SEVERAL.search(fold(question))
    return candidates(_OR) > 1 or (not listing and candidates(_BETWEEN_GUESSES) >= _GUESSES)
