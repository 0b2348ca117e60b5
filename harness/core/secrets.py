"""Keeping keys out of everything that is written down.

`redact` is for messages, specs and addresses. An answer may rightly hold something that only looks
like a key, so answers go through `hide` or `hide_known_secrets`, which take out known values alone.
"""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from urllib.parse import parse_qsl, unquote, urlsplit

HIDDEN = "[hidden]"
_SHORTEST_KEY = 8
_SHORTEST_KEY_OF_LETTERS = 16

_WORD = r"key|token|secret|passw(?:or)?d|passphrase|credentials?|auth(?:orization)?|signature"
# Not GIT_AUTHOR_NAME or KEYBOARD, whose values an answer may rightly hold.
_SECRET_VARIABLE = re.compile(rf"(?:{_WORD})s?(?![a-z])", re.IGNORECASE)
_NAME = rf"(?<![\w-])(?P<name>[\w-]{{0,40}}?(?:{_WORD}|cookie)|sig|appid|(?<=;)pwd)"
_SCHEME = r"(?:bearer|token|basic|api-?key|key|bot) +"
_VALUE = r"[\w.~+/=*:-]"
# Not \b: a key may follow an underscore, an escaped line break, or Chinese with no space.
_START = r"(?:(?<![A-Za-z\d])|(?<=\\[nrt]))"
# In each, the group `key` is what gets hidden.
_PLACES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"://(?P<key>[^/\s]+)(?=@)",
        # name="KEY", 'name': 'KEY', ["name"] = "KEY", ("name", "KEY") and name: str = "KEY"
        rf"""{_NAME}(?:\\?['"]\]? ?[:=,]|(?:: \w+)? ?[:=]) ?(?:\w+\(|[bfr])?\\?(?P<quote>['"])"""
        rf"(?:{_SCHEME})?(?P<key>(?:(?!(?P=quote))[^\\\n]){{1,4000}})\\?(?P=quote)",
        rf"{_NAME}=(?!=|[bfr]['\"])(?:{_SCHEME})?(?P<key>[^&\s'\"\\]++)(?<![(\[])",
        r"""(?:auth ?=? ?\(['"][^'"]*['"], ?['"]|\s(?:-u|--user) ['"]?\w+:)(?P<key>[^\s'"]+)""",
        r"[?&]code=(?P<key>[\w%+/=-]{16,})",  # as Azure Functions name their keys
        rf"{_NAME}(?::| =) *(?:{_SCHEME})?(?P<key>{_VALUE}{{8,}})",
        rf"(?:\bbearer |--[\w-]{{0,40}}?(?:{_WORD}) ['\"]?)(?P<key>\w{_VALUE}{{7,}})",
        rf"(?P<name>\b(?:{_WORD}|basic))(?: is| provided:)? ['\"]?(?P<key>\w[\w.~+=-]{{11,}})",
        rf"(?a){_START}(?P<key>sk-[\w*-]{{8,}}"
        r"|(?-i:(?:gh[pousr]_|github_pat_|hf_|gsk_|xox[abp]-|m0-|AIza|AKIA)"
        r"(?=[\w-]{0,40}[A-Z\d])[\w-]{16,}|eyJ[\w-]{8,}\.[\w-]+\.[\w-]+))",
        r"""['"](?=[\w-]{0,40}\d)(?=[\w-]{0,40}?[a-z\d]{20})(?P<key>[\w-]{20,200})['"]""",
    )
]
# After these, a word may be no key, as in `sort_key=time` and "missing key: user_name".
_EVERYDAY_NAME = re.compile(r"(?!.*(?:api|access|secret))[\w-]*key", re.IGNORECASE)
_WORDS = re.compile(r".{1,7}|[a-z]{1,12}(?:[_. -][a-z]{1,12})*\.?", re.IGNORECASE)
_URL_PATH = re.compile(r"(?:://[^/\s]*|\burl: )(/[^\s?#&'\"]*)")
_RANDOM = re.compile(
    r"[a-z\d]{20}|(?=[a-z]{0,9}\d)[a-z\d]{10}|(?:\d[a-z]{1,3}\d?){3}|[a-f\d]{8}(?:-[a-f\d]{4}){3}",
    re.IGNORECASE,
)
_PREFIXES = (
    r"[sr]k_(?:live|test)_|whsec_|glpat-|npm_|pypi-|xapp-|xox[a-z]-|SG\.|ya29\.|GOCSPX-|shp[a-z]{2}_"
    r"|do[opr]_v1_|dapi(?=[\da-f]{32})|pplx-|tvly-|nvapi-|lin_api_|lsv2_|ntn_|sbp_|r8_"
)
_PASSWORD_ABROAD = (
    "passwort|kennwort|mot de passe|contraseña|senha|wachtwoord|пароль"
    "|密码|密碼|密钥|パスワード|비밀번호"
)
# In logs, quoted ids and the paths of URLs are facts worth keeping, so only these count as keys.
_PLACES_IN_LOGS = [
    *_PLACES[:-1],
    re.compile(rf"{_START}(?P<key>(?:{_PREFIXES})[\w.-]{{16,}}|ASIA[A-Z\d]{{16}})", re.ASCII),
    re.compile(r"(?:hooks\.slack\.com/\w+|/api/webhooks)/(?P<key>[\w/-]{16,})"),
    re.compile(r"\b(?:mysql|mariadb)\w* .{0,200}?(?<= )-p['\"]?(?P<key>[^\s'\"]+)"),
    re.compile(
        r"(?:(?:pass(?:word|wd|phrase|code)?|\bpw|pwd|secret|token|api[ _-]?key)\b"
        r"(?:(?: [\w-]+){0,4}?(?: is| was| to|\**(?: ?[:=]| \|))(?: now)?|>)"
        rf"|(?:{_PASSWORD_ABROAD})(?: (?:ist|lautet|est|es|é|is) | ?[:：=是为は는]))[ `'\"*]*"
        r"(?P<key>(?a:(?=[^\s`'\"]{0,40}[\d!@#$%])(?![\d,]+\b|[\w.]+[(\[])"
        r"(?:(?![`'\"]|</)[!-~]){5,200}(?![`'\"*.,;)<])[!-~]))",
        re.IGNORECASE,
    ),
]
# API_KEY_2=KEY, "the key for Datadog is KEY", and a key on the line after its name.
_FURTHER_ON = re.compile(
    rf"(?:{_WORD})(?:_\w{{1,20}}['\"]? ?[:=]|(?: (?:for|to|of)(?: [\w-]+){{1,3}})? is:?"
    r"|['\"]?:[ \r]*\n)[\s`'\"*]{0,20}(?P<key>(?=[\w-]{0,40}?(?:\d{1,8}[a-z]{1,6}){3})[\w-]{16,})",
    re.IGNORECASE | re.ASCII,
)
_HINT_OF_A_KEY = re.compile(
    r"key|token|secret|pass|pw|credential|auth|sig|cookie|bearer|basic|appid|hooks|code=|-u| -p|@"
    rf"|sk[-_]|gh._|_pat_|hf_|m0-|aiza|a[ks]ia|eyj|{_PREFIXES.lower()}|{_PASSWORD_ABROAD}"
)
# Either line of a private key's frame may have been cut off.
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----(?:[^-]|-(?!----END))*+(?:-----END [A-Z ]*-----)?"
    r"|(?<![\w+/=\n])[\w+/=\n]++-----END [A-Z ]*PRIVATE KEY[A-Z ]*-----"
)
_CODE = re.compile(r"(?:[a-z_]+[.(\[][a-z_.(\[]*|True|False|None|password|\$\{?[A-Z_]+\}?)[,):]*")
_LONG_TOKEN = re.compile(r"(?<![\w+/=-])[\w+/=-]{32,}")
_CHANGE_OF_KIND = re.compile(r"[a-z](?=[A-Z\d])|[A-Z](?=\d)|\d(?=[A-Za-z])")
_RANDOM_VALUE = re.compile(r"[A-Za-z0-9]{20}|[\w-]{32}")


def hide(text: str, keys: Iterable[str]) -> str:
    """The text without these keys. A placeholder such as "anything" is a word, and stays."""
    return _without(
        text, (k for k in keys if len(k) >= _SHORTEST_KEY_OF_LETTERS or not k.isalpha())
    )


def hide_known_secrets(text: str, keys: Iterable[str] = ()) -> str:
    """The text without `keys`, or the value of any environment variable that is named like one."""
    names = filter(_names_a_secret, os.environb)  # which is read far faster than `os.environ`
    return _without(text, [*keys, *(os.fsdecode(os.environb.get(name, b"")) for name in names)])


def redact(text: str, keys: Iterable[str] = ()) -> str:
    """A message, spec or URL without known secrets or anything that is shaped like one."""
    text = _hide_shapes(hide_known_secrets(hide(text, keys)))
    decoded = unquote(text)
    return text if decoded == text or (hidden := _hide_shapes(decoded)) == decoded else hidden


def hide_keys_in_logs(texts: Sequence[str]) -> list[str]:
    """The texts without keys. One that any of them shows to be a key is hidden in all."""
    texts = [_PRIVATE_KEY.sub(HIDDEN, it) if "PRIVATE KEY" in it else it for it in texts]
    found = {value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name)}

    def without_keys(line: str) -> str:
        plain = line.replace("\\_", "_")  # as Markdown shows it
        if not _HINT_OF_A_KEY.search(plain.lower()):
            return line
        hidden = _hide_places(plain, _PLACES_IN_LOGS, found, _is_key_in_logs)
        return line if hidden == plain else hidden

    texts = ["\n".join(map(without_keys, text.split("\n"))) for text in texts]
    texts = [_hide_places(text, [_FURTHER_ON], found, _is_key) for text in texts]
    texts = [_LONG_TOKEN.sub(_hidden_if_random, text) for text in texts]
    keys = [key for key in found if re.search(r"\d", key) and not key.isdigit()]
    return [_without(text, [key for key in keys if key in text]) for text in texts]


def keys_among(variables: Mapping[str, str]) -> list[str]:
    """The values that are keys by name or by shape. Hiding every value would garble answers."""
    return [
        value
        for name, value in variables.items()
        if _SECRET_VARIABLE.search(name)
        or (not value.startswith("/") and (_RANDOM_VALUE.search(value) or redact(value) != value))
    ]


def keys_in(url: str) -> list[str]:
    parts = urlsplit(url)
    in_query = [value for name, value in parse_qsl(parts.query) if "version" not in name]
    return [unquote(parts.password or parts.username or ""), *in_query, *_in_path(parts.path)]


@cache
def _names_a_secret(variable: bytes) -> bool:
    return _SECRET_VARIABLE.search(os.fsdecode(variable)) is not None


def _without(text: str, keys: Iterable[str]) -> str:
    for key in sorted(keys, key=len, reverse=True):  # one key may hold another
        if len(key) >= _SHORTEST_KEY:
            text = text.replace(key, HIDDEN)
    return text


def _hide_shapes(text: str) -> str:
    found = {key for path in _URL_PATH.findall(text) for key in _in_path(path)}
    text = _hide_places(text, _PLACES, found, _is_key)
    return hide(text, found - {HIDDEN})  # a key may also stand where nothing shows what it is


def _hide_places(
    text: str,
    places: list[re.Pattern[str]],
    found: set[str],
    is_key: Callable[[re.Match[str]], bool],
) -> str:
    """Adds each key that it hides to `found`."""

    def hidden(place: re.Match[str]) -> str:
        if not is_key(place):
            return place[0]
        found.add(place["key"])
        start, end = (at - place.start() for at in place.span("key"))
        return place[0][:start] + HIDDEN + place[0][end:]

    for pattern in places:
        text = pattern.sub(hidden, text)
    return text


def _hidden_if_random(token: re.Match[str]) -> str:
    """Base 64 changes between small letters, capitals and digits far more often than names do."""
    is_mixed = token[0] not in (token[0].lower(), token[0].upper())
    changes = len(_CHANGE_OF_KIND.findall(token[0])) if is_mixed else 0
    is_path = len(re.findall("[-_/]", token[0])) * 10 > len(token[0])
    return HIDDEN if changes * 4 > len(token[0]) and not is_path else token[0]


def _is_key_in_logs(place: re.Match[str]) -> bool:
    """Logs are full of code, in which a key's name is given the value of another name."""
    is_bare = place.groupdict().get("name") and not place.groupdict().get("quote")
    follows = place.string[place.end("key") : place.end("key") + 1]
    is_code = is_bare and (follows in ("(", "[") or _CODE.fullmatch(place["key"]))
    # "Token Considerations" and "key accomplishments"
    is_prose = re.fullmatch(r"[A-Z][a-z]+ [A-Z][a-z]+|(?:[Kk]ey|[Bb]asic) [a-z]+\.?", place[0])
    return not (is_code or is_prose) and _is_key(place)


def _is_key(place: re.Match[str]) -> bool:
    name, value = place.groupdict().get("name"), place["key"]
    if name is None:
        return True
    between = place.string[place.end("name") : place.start("key")]
    everyday = _EVERYDAY_NAME.fullmatch(name)
    if between == "=":
        return not (everyday and len(value) < _SHORTEST_KEY)
    in_prose = not re.search(r"[=:,]", between) or (name + between).lower() == "token: "
    return not ((everyday or in_prose) and _WORDS.fullmatch(value))


def _in_path(path: str) -> list[str]:
    parts = path.split("/")
    return [
        part
        for before, part in zip(["", *parts], parts, strict=False)
        if _RANDOM.search(part)
        or (len(part) >= _SHORTEST_KEY and _SECRET_VARIABLE.search(before))
        or (len(part) >= _SHORTEST_KEY_OF_LETTERS and _SECRET_VARIABLE.search(part))
    ]
