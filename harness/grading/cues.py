"""The words that steer a reading, by their part in a sentence. No other module lists any phrases.

A response is matched in lower case, with the task's own values masked.
"""

import re


def _any(english: str, chinese: str = "") -> re.Pattern[str]:
    """Any of the space-separated words, in which `_` is a space and `*` is any ending."""
    words = "|".join(english.split()).replace("_", " ").replace("*", r"\w*")
    return re.compile("|".join([rf"\b(?:{words})(?!\w)", *chinese.split()]))


# What opens a clause, and so governs the rest of it.
NEGATION = _any(
    r"""not(?!_only|_just|_mistaken|_forget) \w+n't(?!_forget|_wait) no(?!_problem|_doubt) never
    neither nor cannot none nothing unable instead_of rather_than""",
    "不是 而非 并非 不再 不在 没有",
)
DISPLACING = _any(
    """(?:replac|supersed|overrid|overwrit)(?:e|es|ed|ing)(?!_by|_with) left leaving stopped quit
    gave_up unlike (?<!more_)(?<!less_)than"""
)
COMPARING = _any("from versus vs compared if after since because that_still", "从")
_CHANGE = "(?:chang|mov|switch|updat|upgrad|rais|increas|dropp|renam|resched|push|correct)*"
CHANGING = _any(f"{_CHANGE}_(?:it_|that_)?to", "→ -> 改[为成到] 搬到 换成")
FROM_TO = _any(rf"((?:{_CHANGE}|went|gone|up|down|rose)_(?:\w+_){{0,3}}from_[^;()]{{1,80}}?_)to")
PREFERRED = _any(r"(prefer*_(?!to_)(?:\w+_){1,3}?)(to|over)")
TURNING = _any("and but so while whereas although though however which except then", "但 而是")

# What colours a clause from anywhere in it.
WRONG = _any("(?:is|are|was|were|'s)_(?:wrong|incorrect|false|unrelated|a_mistake) ruled_out")
ENDED = _any(
    """used_to formerly no_longer outdated obsolete stale deprecated retired superseded replaced
    overridden decommissioned out_of_date cancell?ed ignor* disregard*""",
    "曾经 过时",
)
EARLIER = _any(
    r"""previous* earlier former prior original* initial* (?<!years_)(?<!how_)(?<!-)old older oldest
    at_first first_(?:said|mentioned) until before(?=_that|_then|_\w+ing|_you|_the_change|\W{0,2}$) only_(?:\w+_)?once
    only_one a_single""",
    "以前 之前 原来 原先 旧",
)
PAST_TENSE = _any("was were had did")
CURRENT = _any(
    "now current* latest newe?r? newest recent today confirmed checked", "现在 目前 最新"
)
SETTLING = _any(
    "answer therefore thus hence total actually correction best_(?:choice|option) most_(?:often|notes)",
    "答案 所以",
)
GUESSING = _any(
    "maybe perhaps possibly probably likely guess i_think i_believe (?:might|could|may)_(?:also_)?be",
    "可能 大概 应该是 也许 我猜",
)
OR = _any("or alternatively", "或者? 还是")

# Declining is to negate knowledge. What is on record may have any subject; what is in mind is mine.
ON_RECORD = _any(
    """mention* say says said tell told specif* state[sd]? indicat* record* notes? information info
    memor* data details? evidence context conversations? history shared? discuss* provided given
    known determin* answer* idea clue access available listed documented references? talked explicit*
    (?:come|came|brought)_(?:\\w+_)?up on_file stored saved clear covered found"""
)
IN_MIND = _any("know* recall remember see seen find locate have sure certain aware confirm help")
PERSON = _any("i you he she it we they")
SPEAKER = _any("i we")
UNKNOWN = re.compile(
    r"\b(?:un(?:known|answerable|clear|specified|sure|certain|available)|n/a)"
    r"(?! (?!from|based|given|as|at|to|wh|if|how|in|because|since|and|but|so)\w)"
    r"|\b(?:insufficient|lacks?|lacking) (?:\w+ )?(?:information|data|context)|\bimpossible to"
    r"|\bwish i (?:knew|could)|\ba blank\b|\bsilent on|\bonly (?:told|mention\w*)\b"
    r"|不知道|不清楚|不确定|不记得|不详|未知|信息不足|(?:无法|不能|无从)(?:确定|回答|判断|得知|知道|确认|找到)"
    r"|(?:没有?|未)(?:提|说|告诉|找到|记载|.{0,20}?(?:信息|记录))"
)
UNSURE = _any("sure certain")
ADVICE = _any(
    "check* ask* try contact* look* please let_me_know tell_me you_(?:can|could|may|might|should)"
)
ELSEWHERE = _any("only other another different")

_ECHO = "(?:i|you|he|she|it|we|they)_(?:do|does|did|am|is|are|was|were|has|have|can|will|would)"
YES = _any(rf"yes yeah yep correct true indeed {_ECHO}(?=[.,!]|$)", "是的 ^[对是]")
NO = _any(
    rf"no nope not false incorrect unlikely never {_ECHO}(?:_not|n't)(?=[.,!]|$)", "不 否 没有"
)
UNDECIDED = _any(r"maybe depends may_or_may yes\W+(?:(?:or|and)\W+)?no")

# The outline of a worked answer.
PLAN = _any("to_(?:determine|find|answer|calculate|work|figure) let_me let's first")
CONCLUSION = re.compile(
    r"(?:\bfinal answer\b(?: is)?|^(?:short )?answer(?=:)|^conclusion\b|最终答案)[: ]*",
    re.IGNORECASE | re.MULTILINE,
)
SUMMING_UP = _any("therefore thus so in_(?:short|summary) based_on according_to")

# What a question asks for.
ASKS_WHETHER = _any("am is are was were do does did would will has have had can could should")
ASKS_AMOUNT = _any("how_(?:many|much|long|often|old|far) what_(?:time|percent*) total average")
ASKS_SEVERAL = _any(r"(?:what|which|who)_(?:\w+_)?(?:are|were|have|has|\w+[^s\W]s)")
WARNING_OFF = _any("avoid* dislikes? skip* without steer*_clear")
