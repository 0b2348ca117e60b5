"""Telling "I don't know" from an answer, in English and Chinese."""

import re

from harness.text import fold

_NOT = r"(?:\bnot|n't|\bnever|\bcannot|\bunable to|\bno way to|\bimpossible to)"
_FILLER = r"(?: (?:be|been|ever|\w+ly)){0,3}"
_KNOWLEDGE = r"(?:information|info|records?|mention|idea|memory|memories|data|details?|evidence)"
_NOTES = r"(?:(?:the|my|your|these|our) )?(?:provided )?(?:notes?|memory|memories|records)"
_REFUSALS = [
    # Not "an unknown man".
    r"\b(?:unknown|unanswerable|unclear|unspecified|unsure|n/a)"
    r"(?= ?(?:$|[^\w ])| (?:from|based|given|as|to me|wh\w+|if|how)\b)",
    rf"{_NOT}{_FILLER} "
    r"(?:known|mentioned|specified|stated|provided|recorded|determined|answered)\b",
    rf"{_NOT}{_FILLER} (?:mention|specify|say|state|indicate|determine|answerable)\b",
    rf"\b(?:i|we)\b(?:'m| \w+){{0,2}} ?(?:ca|do|did|could|have|was)?{_NOT}{_FILLER}"
    r" (?:know|recall|remember|tell|answer|find|see|sure|certain|aware|told|able to \w+)\b",
    rf"^(?:do ?|ca)?(?:not|n't) (?:know|sure|available|found|given)\b|{_NOT} (?:told|tell) me\b",
    rf"(?:\bno|\binsufficient|{_NOT}(?: (?:have|contain|include|provide|hold|given))?)"
    rf"(?: (?:any|enough|that|this|such|the|a|relevant|specific|sufficient)){{0,4}} {_KNOWLEDGE}\b",
    rf"\b{_KNOWLEDGE} is (?:not |un)available|\bnothing (?:in|about|on record)\b",
    rf"(?:\bnone of|{_NOT} in|\bhave no) {_NOTES}\b|\b{_KNOWLEDGE}(?: \w+)? is ?{_NOT} enough\b",
    rf"\b{_NOTES} do(?:es)? ?{_NOT} (?:contain|include|cover|show)\b",
    r"不知道|不清楚|不确定|不记得|不详|未知|(?:无法|不能|无从)(?:确定|回答|判断|得知|知道|确认|找到)",
    r"(?:没有?|未)(?:提到|提及|说明|找到|记载|记录|相关|足够)|没有.{0,20}?(?:信息|记录)|信息不足",
]
# What follows "whether" is a doubt, and no claim.
_ABSTENTION = re.compile(rf"(?:{'|'.join(_REFUSALS)})(?: (?:whether|if) [^.,;!?]*)?")
_GUESS = re.compile(
    r"\b(?:probably|likely|(?:my|best|i'd|i would|i) guess|i (?:think|believe|bet))\b"
    r"|\b(?:maybe|perhaps)\b(?! you)|\bbut (?:it|that|the answer)(?:'s| is| was| might| may| could)"
    r"(?! not|n't)|可能是|大概是|应该是|也许是|我猜"
)


def abstains(answer: str) -> bool:
    """Whether the answer says that it cannot be given, and offers no guess after that."""
    text = fold(answer)
    found = _ABSTENTION.search(text)
    return found is not None and not _GUESS.search(text, found.end())


def without_abstention(answer: str) -> str:
    return _ABSTENTION.sub(" | ", fold(answer))
