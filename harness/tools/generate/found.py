"""Tasks from facts that the logs state: a value of a known kind, and what it was said of.

A question takes from its evidence only the subject's name. The rest is the rule's own wording.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import chain, zip_longest
from typing import NamedTuple

from harness.core.scenario import Memory, spell_date
from harness.core.secrets import HIDDEN
from harness.core.text import fold, mentions
from harness.grading.words import words
from harness.tasks.exports.transcript import TOOL
from harness.tools.generate.drafts import Draft, copies, is_person, who_said
from harness.tools.generate.phrases import as_noun, listed, noun_phrases, wording

_CLAUSE_GAP = re.compile(
    r"[,;]? (?:but|so|because|since|while|whereas|can you|could you) |, and |; | [-–—] "
    r"| and (?=I\b|[Ww]e\b|the )"
)
_NO_CLAIM = re.compile(
    r"\?|\b(?:if|would|could|might|maybe|never|not|no|example|such as|suppose|say|e\.g)\b|n['’]t\b",
    re.IGNORECASE,
)
# What an assistant proposes, lists or drafts is no fact of its user's.
_ADVICE = re.compile(
    r"(?i:\b(?:your?|yourself|let['’]s|can|should|will|ensure)\b)"
    r"|:$|^\W|^[\w -]+: |^\w+(?<!ed) (?:the|to|a) "
)
_NAMED_PATTERN = re.compile(r"\{([a-z]+)\}")
_WORDS_AFTER = re.compile(r"((?: [A-Za-z-]+){1,5})(?![\w.]\w)")
_LINK = re.compile(r"(?: \w+)? (?:for|of|on) \w+ |[,:] the ")
_FARTHEST = 30  # characters between a value and the phrase that it is said of
_MOST_RIVALS = 3


class Rule(NamedTuple):
    name: str
    pattern: re.Pattern[str]  # with `value`, and perhaps `topic` and `old`
    alike: re.Pattern[str] | None  # any value of its kind
    asks: str
    dated: bool
    in_results: bool  # whether it reads what tools printed, in place of what was said


class Fact(NamedTuple):
    rule: Rule
    memory: Memory
    sentence: str
    topic: str
    value: str
    old: str | None


def add_found(draft: Draft, wanted: int, asked: set[str]) -> None:
    """Up to `wanted` tasks. Each question and answer joins `asked`, and none is asked twice."""
    facts = [
        fact
        for memory, sentence, _ in draft.sentences
        if HIDDEN not in sentence and not memory.pinned and not sentence.startswith("#")
        if is_person(memory) or memory.speaker == TOOL or not _ADVICE.search(sentence)
        for fact in _facts(memory, sentence)
    ]
    used: set[str] = set()
    for fact in _in_turns(facts, draft):
        if len(draft.tasks) == wanted:
            return
        marks = {fact.sentence, fact.value, f"{fact.rule.name} {fold(fact.topic)}"}
        if marks & used or not (posed := _posed(fact, facts, draft)):
            continue
        prompt, rivals = posed
        if (mark := f"{prompt} {fact.value}") in asked or mentions(prompt, fact.value):
            continue
        if not copies(prompt, fact.sentence):
            used |= marks
            asked.add(mark)
            kind = "found-update" if fact.old else "found-distractor" if rivals else "found-fact"
            stale = [fact.old] if fact.old else []
            aliases = re.findall(r"^v(\d.*)", fact.value)
            more = {"aliases": aliases, "stale": stale, "rivals": rivals[:_MOST_RIVALS]}
            draft.ask(kind, prompt, fact.value, fact.memory, fact.sentence, **more)


@cache
def _rules() -> list[Rule]:
    values = wording("found")["values"]

    def compiled(pattern: str) -> re.Pattern[str]:
        while _NAMED_PATTERN.search(pattern):
            pattern = _NAMED_PATTERN.sub(lambda name: f"(?:{values[name[1]]})", pattern)
        return re.compile(pattern)

    return [
        Rule(
            name,
            compiled(rule.get("pattern") or f"(?P<value>{rule['alike']})"),
            compiled(rule["alike"]) if "alike" in rule else None,
            rule["asks"],
            rule.get("dated", False),
            rule.get("in_results", False),
        )
        for name, rule in wording("found")["rules"].items()
    ]


def _facts(memory: Memory, sentence: str) -> Iterator[Fact]:
    is_result = memory.speaker == TOOL
    clauses = [sentence] if is_result else _CLAUSE_GAP.split(sentence.replace("`", ""))
    for clause in (clause for clause in clauses if not _NO_CLAIM.search(clause)):
        for rule in (rule for rule in _rules() if rule.in_results == is_result):
            for found in rule.pattern.finditer(clause):
                groups, topic = found.groupdict(), _topic(rule, found)
                day = _day(memory) if is_person(memory) else ""
                value = groups["value"].rstrip(".,!") if "value" in groups else day
                if value and topic is not None and value != groups.get("old"):
                    yield Fact(rule, memory, sentence, topic, value, groups.get("old"))
                    if groups.get("old"):
                        return  # other rules would take the old value for a fact


def _topic(rule: Rule, found: re.Match[str]) -> str | None:
    """What the value is said of. None if that cannot be told, and empty if the rule needs none."""
    groups = found.groupdict()
    if "{topic}" not in rule.asks:
        return ""
    if name := groups.get("name"):
        is_name = name.lower() not in listed("not_programs") | listed("joints") | listed("verbs")
        return name if is_name else None
    if "topic" in groups:
        topic = as_noun(groups["topic"])
        if "value" not in groups:  # a day is asked for, and one word names too little
            return topic if " " in topic else None
        is_whole = groups["topic"].endswith(topic) or found.start("topic") > found.start("value")
        return topic if topic and is_whole else None
    start, end = found.span("value")
    after = _WORDS_AFTER.match(found.string, end)
    if after and re.search(r"\b(?:an?|the|my|our) $", found.string[:start]):
        return as_noun(after[1]) or None  # "the 3 May deadline"
    phrases = list(noun_phrases(found.string))
    for phrase in phrases:  # "$40 for the lamp"
        if phrase.start > end and _LINK.fullmatch(found.string, end, phrase.start):
            return phrase.text
    return next((it.text for it in reversed(phrases) if 0 < start - it.end <= _FARTHEST), None)


def _in_turns(facts: list[Fact], draft: Draft) -> Iterator[Fact]:
    """A fact of each rule in turn, so that none crowds the suite. People's words come first."""
    groups: dict[tuple[bool, str], list[Fact]] = defaultdict(list)
    for fact in draft.random.sample(facts, len(facts)):
        groups[is_person(fact.memory) or fact.rule.in_results, fact.rule.name].append(fact)
    for first in (True, False):
        turns = zip_longest(*(group for (key, _), group in groups.items() if key == first))
        yield from filter(None, chain.from_iterable(turns))


def _posed(fact: Fact, facts: list[Fact], draft: Draft) -> tuple[str, list[str]] | None:
    """The question, and the other values that would fit it but for the day that it then names."""
    others = [
        (memory, value)
        for memory, value in _answers(fact, facts, draft)
        if not _agree(value, fact.value) and value != fact.old
    ]
    question = fact.rule.asks.format(who=who_said(fact.memory), topic=fact.topic)
    day = _day(fact.memory)
    if not others and not (day and fact.rule.dated):
        return question, []
    if not day or day == fact.value or any(_day(memory) in (day, "") for memory, _ in others):
        return None
    rivals = list(dict.fromkeys(value for _, value in others))
    return f"On {day}, {question[0].lower()}{question[1:]}", rivals


def _agree(one: str, other: str) -> bool:
    """As "3 May" and "3 May 2026" do, or "v2.1" and "2.1.4"."""
    short, long = sorted((fold(it).removeprefix("v") for it in (one, other)), key=len)
    return mentions(long, short) or long.startswith(f"{short}.")


def _day(memory: Memory) -> str:
    return spell_date(memory.time) if memory.time else ""


def _answers(fact: Fact, facts: list[Fact], draft: Draft) -> Iterator[tuple[Memory, str]]:
    """Whatever the same speaker said that could be taken for an answer."""
    rule, speaker, topic = fact.rule, fact.memory.speaker, fold(fact.topic).split()
    for other in facts:
        is_alike = other.rule is rule and other.memory.speaker == speaker
        if is_alike and set(topic) <= set(fold(other.topic).split()):
            yield other.memory, other.value
    stems = set(words(fact.topic))
    for memory, sentence, folded in draft.sentences:
        is_near = memory.speaker == speaker and all(word[:3] in folded for word in topic)
        if is_near and (not stems or stems <= set(words(sentence))):
            if "value" not in rule.pattern.groupindex:
                yield memory, _day(memory)
            elif rule.alike:
                yield from ((memory, found[0]) for found in rule.alike.finditer(sentence))
