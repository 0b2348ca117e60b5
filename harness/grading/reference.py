"""Whether a response commits to a reference answer: by rule where that is clear, else by model."""

import re

from harness.grading import cues
from harness.grading.choices import options_in, picked, says_yes
from harness.grading.clauses import Firmness
from harness.grading.entailment import Entailment
from harness.grading.response import Response
from harness.grading.values import Phrase, Several, Value
from harness.grading.words import keywords, names, sentences, share_of, without_markup, words
from harness.scenario import Gold
from harness.text import fold

_ASIDE = re.compile(r" \((or )?([^()]*)\)")
_ALSO_RIGHT = re.compile(r" (?:is|are) also (?:acceptable|correct|fine)")
_BETWEEN_GUESSES = re.compile(r",(?!\d)|[;/\n]|\band\b|(?<=\d) (?=\d)")
_BEFORE_A_DETAIL = re.compile(r" (?:for|with|because|so that|while) ")
_GUESSES = 4


def wordings(gold: Gold) -> list[str]:
    """Each text that is enough alone, as in "7 days. 8 days (with the last) is also acceptable"."""
    answer = gold.answer or ""
    if gold.scoring == "locomo-open":  # reasons follow, which the benchmark does not ask for
        answer = answer.partition(";")[0]
    plain, alternatives = _ALSO_RIGHT.subn("", _ASIDE.sub("", answer))
    in_brackets = [text for either, text in _ASIDE.findall(answer) if either]
    found = [*(sentences(plain) if alternatives else [plain]), *in_brackets, *gold.aliases]
    return [text for text in dict.fromkeys(found) if text.strip()] or [answer]


def firmness(response: Response, text: str, value: Value, model: Entailment | None) -> Firmness:
    """How firmly the response gives `text`, whose value is `value`, as its one answer."""
    question = response.question
    if fold(response.text).strip(" .") == fold(without_markup(text)).strip(" ."):
        return Firmness.PLAIN
    if (yes := says_yes(text)) is not None and (len(words(text)) == 1 or _claim(question)):
        return Firmness.PLAIN if _side(response, model) is yes else Firmness.DENIED
    options = options_in(question)
    shared = [len(option.intersection(keywords(text))) for option in options]
    if any(shared) and shared.count(max(shared)) == 1:
        right = picked(response, options) == shared.index(max(shared))
        return response.firmness(
            lambda said: (
                right and any(word in options[shared.index(max(shared))] for word in keywords(said))
            )
        )
    if isinstance(value, Phrase) and cues.NEGATION.search(fold(text)):
        found = Firmness.PLAIN if _negates(response, value, model) else Firmness.DENIED
    else:
        found = response.firmness(value.found_in)
        if not found and isinstance(value, Phrase) and _paraphrases(response.said(), value, model):
            return Firmness.PLAIN
    if found < Firmness.EARLIER or _is_one_of_several(response, text, value, found):
        return Firmness.DENIED
    return found


def _is_one_of_several(response: Response, text: str, value: Value, found: Firmness) -> bool:
    if not cues.OR.search(fold(text)) and response.wavers(value.found_in):
        return True
    if not isinstance(value, Phrase | Several) and response.disowns(value.found_in):
        return True
    own = [clause for clause in response.answers if value.found_in(clause.text)]
    for clause in response.answers:
        outranks = clause.firmness > found or (clause.firmness == found and not own)
        if outranks and clause not in own and value.other_in(clause.text):
            return True
    if _BETWEEN_GUESSES.search(text) or cues.ASKS_SEVERAL.search(fold(response.question)):
        return False
    line = next((line for line in response.said(found).splitlines() if value.found_in(line)), "")
    guesses = [set(keywords(guess)) - response.given for guess in _BETWEEN_GUESSES.split(line)]
    longest = len(keywords(text)) + 1
    return sum(map(bool, guesses)) >= _GUESSES and all(len(each) <= longest for each in guesses)


def _claim(question: str) -> str:
    """What a yes would affirm: "Do I eat meat?" gives "you eat meat". Empty for other questions."""
    asked = "".join(sentences(question)[-1:]).rpartition(", ")[2]
    opening = cues.ASKS_WHETHER.match(asked.lower())
    claim = asked[opening.end() :].strip(" ?") if opening else ""
    return re.sub(r"\bmy\b", "your", re.sub(r"\b(?:I|me)\b", "you", claim))


def _side(response: Response, model: Entailment | None) -> bool | None:
    """The response's yes or no, or None if it takes no side."""
    first = "".join(sentences(response.text)[:1])
    if not response.sentences or cues.UNDECIDED.search(fold(first)) or first.endswith("?"):
        return None
    opening = response.sentences[0]
    asks_the_record = cues.ON_RECORD.search(fold(response.question))
    hedged = says_yes(first) is not None and len(opening[0].words.split()) > 1 < len(opening)
    if (
        any(c.declines and not cues.UNSURE.search(c.masked) for c in opening)
        and not asks_the_record
        and not hedged
    ):
        return None
    if (stated := says_yes(first)) is not None and not opening[0].declines:
        return stated
    for clause in response.clauses:
        if (
            len(clause.words.split()) == 1
            and not clause.declines
            and (stated := says_yes(clause.words)) is not None
        ):
            return stated
    if any(clause.declines for clause in opening) or not (claim := _claim(response.question)):
        return None
    if set(words(claim)) <= set(words(response.said(Firmness.ASIDE))):
        return None if cues.ASKS_WHETHER.match(fold(first)) else True
    taken_back = " ".join(c.text for c in opening if c.firmness < Firmness.EARLIER)
    if (
        2 * len(set(keywords(taken_back)) & response.given)
        >= len(response.given - names(claim))
        > 0
    ):
        return False
    line = max(sentences(response.text), key=lambda line: share_of(response.given, words(line)))
    if model is None or words(claim)[0] not in words(line):
        return None
    if model.chance([line], claim) >= 0.5:
        return True
    return False if model.chance([line], claim, "contradiction") >= 0.9 else None


def _negates(response: Response, phrase: Phrase, model: Entailment | None) -> bool:
    """For a reference that is itself a denial, such as "not allowed"."""
    said = "\n".join(
        "".join(clause.text for clause in sentence if not clause.declines)
        for sentence in response.sentences
    )
    return phrase.found_in(said) or _paraphrases(said, phrase, model)


def _paraphrases(said: str, phrase: Phrase, model: Entailment | None) -> bool:
    share = phrase.share_in(said)
    if model is None or not share:
        return False
    lines = sorted(said.splitlines(), key=lambda line: -share_of(phrase.wanted, words(line)))
    texts = [f"{phrase.question} {line}" for line in lines if share_of(phrase.wanted, words(line))]
    claim = f"{phrase.question} {phrase.text}"
    offered = set(keywords(said)) - set(keywords(phrase.question))
    shared = phrase.wanted & offered
    core = len(shared) >= max(2, len(phrase.wanted) / 5) and len(shared) >= 0.5 * len(offered)
    if share > 0.5 or core:
        return model.chance(texts[:1], claim, "contradiction") < 0.5
    return share >= 0.25 and model.chance(texts, claim) >= 0.5
