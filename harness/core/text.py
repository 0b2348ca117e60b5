"""Finding a value in a text, counting its tokens, and naming it by its content."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b

from pydantic_core import to_json

BYTES_A_TOKEN = 4
_LONG = 50_000  # characters

# Scripts written without spaces, where any character may start or end a word.
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af"
_WORD_CHARACTER = f"[^\\W{UNSPACED}]"
# A place inside a word, or on either side of a number's decimal point or thousands comma.
_INSIDE = re.compile(
    rf"(?<={_WORD_CHARACTER}){_WORD_CHARACTER}"
    r"|(?<=\d)(?:\.\d|,\d{3}\b)|(?<=\d\.)\d|(?<=\d,)\d{3}\b"
)
_UNSPACED_GAP = re.compile(f"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])")
_PLAIN_PUNCTUATION = str.maketrans("‘’“”‐‑–—−", "''\"\"-----")


def plain(text: str) -> str:
    """The text without differences of width or typographic punctuation."""
    return unicodedata.normalize("NFKC", text).translate(_PLAIN_PUNCTUATION)


def fold(text: str) -> str:
    """`plain`, and without differences of case or spacing."""
    return _fold_long(text) if len(text) > _LONG else _fold(text)


def _fold(text: str) -> str:
    if text.isascii():
        return " ".join(text.lower().split())
    return _UNSPACED_GAP.sub("", " ".join(plain(text).casefold().split()))


_fold_long = lru_cache(maxsize=8)(_fold)  # every task of a history looks through its long texts


def mentions(text: str, value: str) -> bool:
    """Whether `value` stands in `text` as whole words: "84" is in neither "8443" nor "84.5"."""
    return folded_mentions(fold(text), value)


def folded_mentions(folded: str, value: str) -> bool:
    """`mentions`, for a long text that is folded once and searched often."""
    return any(places(folded, value))


def places(folded: str, value: str) -> Iterator[tuple[int, int]]:
    """The start and end of each mention."""
    value = fold(value)
    start = folded.find(value) if value else -1
    while start >= 0:
        end = start + len(value)
        if not (_INSIDE.match(folded, start) or _INSIDE.match(folded, end)):
            yield start, end
        start = folded.find(value, start + 1)


def estimate_tokens(text: str) -> int:
    """A token count for models whose tokenizer is not at hand."""
    return -(-len(text.encode(errors="replace")) // BYTES_A_TOKEN)


def digest(*parts: object) -> str:
    """32 hex digits that depend on the JSON form of `parts` alone."""
    return blake2b(to_json(parts), digest_size=16).hexdigest()


def rank(seed: int, name: str) -> str:
    """A seeded random order. A smaller `--limit` takes a prefix of a larger one."""
    return digest("rank", seed, name)
