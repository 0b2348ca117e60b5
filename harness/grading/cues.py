"""The words that steer a reading, by their part in a sentence. They match lower-case text."""

import re

MASK = "ʘ"  # stands for each letter of a task's own values, so that "No Doubt" holds no cue


def _any(english: str, anywhere: str = "") -> re.Pattern[str]:
    """Any of these space-separated words, in which `_` is a space and `*` is any ending.

    Those of `anywhere`, such as Chinese ones, need not stand as whole words.
    """
    words = "|".join(english.split()).replace("_", " ").replace("*", r"\w*")
    return re.compile("|".join([rf"\b(?:{words})(?!\w)", *anywhere.split()]))


# What opens a clause, and governs the rest of it.
NEGATION = _any(
    r"""not(?!_only|_just|_mistaken|_forget) \w+n't(?!_forget|_wait|_get_enough)
    no(?!_problem|_doubt) never neither nor cannot none nothing unable instead_of rather_than""",
    "不是 而非 并非 不再 不在 没有",
)
DISPLACING = _any(
    f"""(?:replac|supersed|overrid|overwrit)(?:e|es|ed|ing)(?!_by|_with) (?:left|leaving)(?=_{MASK})
    (?:dropp|ditch|cancell?)ed(?=_(?:the_)?{MASK})
    stopped quit gave_up unlike (?<!more_)(?<!less_)(?<!fewer_)than"""
)
BACKGROUND = _any("from versus vs compared if after since because that_still", "从")
_CHANGED = "(?:chang|mov|switch|updat|upgrad|rais|increas|dropp|renam|reschedul|push|promot)ed"
CHANGING = _any(
    f"{_CHANGED}_(?:it_|that_)?to it_(?:up_|down_)?to (?<=ed_)by", "→ -> 改[为成到] 搬到 换成"
)
JOINING = _any("and but so then though although however while whereas", "但是? 而是")
RELATING = _any(r"which except (?<=before_)\w+ing (?<=replaced_)with")
# Two constructions in which "to" turns the sentence.
FROM_TO = _any(
    rf"""((?:{_CHANGED}|went|up|down|rose)_(?:\w+_){{0,3}}from_[^;()]{{1,80}}?_)(to)
    ((?:traded|swapped)_[^;()]{{1,80}}?_)(for)"""
)
PREFERS_TO = _any(r"(prefer*_(?!to_)(?:\w+_){1,3}?)(to|over)")

# What colours a clause from anywhere in it.
WRONG = _any("(?:is|are|was|were)_(?:wrong|incorrect|false|unrelated|a_mistake) ruled_out")
ENDED = _any(
    """(?<!is_)(?<!are_)used_to formerly no_longer outdated obsolete stale deprecated superseded
    (?<!a_)retired replaced overridden decommissioned out_of_date
    (?:is|are)_gone ignor* disregard*""",
    "曾经 过时",
)
EARLIER = _any(
    rf"""previous* earlier former prior original* initial* (?<!years_)(?<!how_)(?<!-)old older
    oldest at_first first_(?:said|mentioned) only_(?:\w+_)?once only_one a_single
    (?:(?<={MASK}_)|(?<!\w_))until before(?=_that|_then|_\w+ing|_you|_the_change|\W{{0,2}}$)""",
    "以前 之前 原来 原先 旧",
)
PAST_TENSE = _any(
    r"""was were had did
    (?:you|he|she|they|we)_(?:(?!mentioned|need)\w+ed|sold|bought|took|went|spent)"""
)
CURRENT = _any(
    r"""now current* latest new newer newest recent later(?=_\w) became (?<!to_)become confirmed
    checked""",
    "现在 目前 最新",
)
SETTLING = _any(
    r"""answer therefore thus total (?:(?<!\w_)|(?<=is_)|(?<='s_))actually correction
    (?:best|correct)_(?:choice|option) i_(?:choose|pick) most_(?:often|notes)""",
    "答案 所以",
)
GUESSING = _any(
    r"""maybe perhaps possibly probably likely guess i_think i_believe i'd_say almost_certainly
    presumably (?:my|best|i'd)_bet i(?:'d)?_(?:assume|suspect|imagine|reckon)
    i(?:'m|_am)_(?:\w+_)?confident (?:might|could|may)_(?:also_)?be""",
    "可能 大概 应该是 也许 我猜",
)
OR = _any("or alternatively", "或者? 还是")
FILLER = _any("use* one right correct true valid case longer anymore more sorry apolog* afraid")

# How clauses hang together.
CONCEDING = _any("though although")
ALSO = _any("also too as_well similar_to")
ADDING = _any("and but")
FOLLOWS = _any("so")
AFTER = _any("after")
PERSON = _any("i you he she it we they")
SUBJECT = _any("i you your he she it we they is are")
POINTING_BACK = _any(r"which that it this from (?!no\W{0,2}$)\w+(?:_longer_\w+)?\W{0,2}$")
AUXILIARY = _any(r"(?:is|are|was|were|has|does|\w+'s)(?=_$)")
IT_IS = _any(
    "(?:it|that|the_answer)(?:'s|_is|_was|_would_be|_makes)(?!_for|_about)", "^[^a-z]{0,8}是"
)
WHETHER = _any("whether if")
LEFT_OPEN = _any("whether_.+")
ADDRESSING = _any("you your it this that")

# To decline is to negate knowledge: what is on record, or what is in the speaker's own mind.
ON_RECORD = _any(
    r"""mention* says? said tell told specif* state[sd]? indicat* record* notes? information info
    memor* data details? evidence context conversations? history shared? discuss* provided given
    known determin* answer* idea clue access available listed documented references? talked
    explicit* (?:come|came|brought)_(?:\w+_)?up on_file named(?=\W*$) stored saved clear
    covered found in_(?:there|here)"""
)
IN_MIND = _any("know* recall remember see seen find locate have sure certain aware confirm help")
SPEAKER = _any("i we")
LACKING = _any("missing only_(?:know|have|see) all_i_(?:know|have)")
UNSURE = _any("sure certain")
UNKNOWN = _any(
    r"""(?<!an_)un(?:known|answerable|clear|specified|sure|certain) n/a abstain* impossible_to
    (?:insufficient|lack*)_(?:\w+_)?(?:information|data|context) (?:information|that)_is_unavailable
    wish_i_(?:knew|could) a_blank silent_on need_you_to_tell (?:is|that's)_missing
    without_(?:naming|saying) only_(?:told|mention*|covers?)(?!_once)""",
    """不知道 不清楚 不确定 不记得 不详 未知 信息不足
    (?:无法|不能|无从)(?:确定|回答|判断|得知|知道|确认|找到)
    (?:没有?|未)(?:提|说|告诉|找到|记载|.{0,20}?(?:信息|记录))""",
)
ADVICE = _any(
    r"""check* ask* try contact* look* please let_me_know tell_me you_(?:can|could|may|might|should)
    (?:be|probably)_(?:\w+_)?(?:on|in)_(?:the|your)"""
)
ELSEWHERE = _any("only other another different")

_ECHO = "(?:i|you|he|she|it|we|they)_(?:do|does|did|am|is|are|was|were|has|have|can|will|would)"
YES = _any(
    f"""yes yeah yep correct true indeed sure(?=[,.!]) of_course(?!_not)
    (?:absolutely|definitely)(?!_not) i_(?:think|believe)_so
    {_ECHO}(?=[.,!]|$)""",
    "是的 [对是](?!\\w)",
)
NO = _any(
    f"""no(?!_need|_worries|_problem|_doubt) nope not false incorrect unlikely never
    i_don't_think_so {_ECHO}(?:_not|n't)(?=[.,!]|$)""",
    "(?:不是?|否|没有)(?!\\w)",
)
YES_OR_NO = _any("yes no", "是的? 不是 否")
BEFORE_A_YES = _any(r"the_answer_is most very likely probably presumably \w+ly(?=_not)")
UNDECIDED = _any(r"maybe depends may_or_may yes\W+(?:(?:or|and)\W+)?no")
AFTER_A_KEY = _any("or and is because")

# The outline of a worked answer.
PLAN = _any("to_(?:determine|find|answer|calculate|work|figure) let_me let's first")
CONCLUSION = _any("final_answer(?:_is)? (?m:^)(?:short_)?answer(?=:)", "最终答案")
SUMMING_UP = _any("conclusion therefore thus so in_(?:short|summary) based_on according_to")
VAGUE = _any("some* various variety related certain general (?:kind|sort|type|style)s?_of")
SUITS_A_TASTE = _any("(?:reflect|align|suit)s?_.{0,40}preferences?")
WARNING_OFF = _any("avoid* dislikes? skip* without steer*_clear")

# What a question asks for, and how a gold words it.
ASKS_WHETHER = _any("am is are was were do does did would will has have had can could should")
ASKS_WHO = _any("who")
ASKS_WHEN = _any("^when (?:what|which)_year")
ASKS_AMOUNT = _any("how_(?:many|much|long|often|old|far) what_(?:time|percent*) total average")
AS_ANSWERED = {"I": "you", "me": "you", "my": "your", "any": ""}
ASKS_DAYS = _any("how_many_(days|weeks|months)")
ASKS_SEVERAL = _any(r"(?:what|which|who)_(?:\w+_)?(?:are|were|have|has|\w+[^s\W]s)")
ASKS_ORDER = _any("order_of in_order (?:what|which)_order")
ASKS_FIRST = _any("first earlier earliest")
ASKS_BACK = _any(
    "previous* earlier former prior original* initial* (?<!how_)old before from(?=[?])"
)
ASKS_WHAT_NOT = _any(r"\w+n't never cannot")
AVERSION = _any("dislikes? hates? avoid* allerg* intoleran*")
AROUND_A_VALUE = _any("since around approximately between last ago times? per every old")
ARTICLE_OR_TITLE = _any(r"(?i:the|an?|my|your|his|her|our|their|(dr|mrs?|ms|prof)\.?)(?=_\w)")
A = _any("an?")
IN_A_NAME = _any("of the de van von")
BETWEEN_ITEMS = _any("and then", r",(?!\d) [;&\n→] ->")
ALSO_RIGHT = _any("(?:is|are)_also_(?:acceptable|correct|fine)")
