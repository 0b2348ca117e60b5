"""Finding a value in a text, the same way for answers, stale values and markers."""

import re
import unicodedata
from functools import lru_cache

BYTES_A_TOKEN = 4

# Scripts written without spaces, where any character may start or end a word.
UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af"
_WORD_CHARACTER = f"[^\\W{UNSPACED}]"
_UNSPACED_GAP = re.compile(f"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])")
_PLAIN_PUNCTUATION = str.maketrans("‘’“”‐‑–—−", "''\"\"-----")


def fold(text: str) -> str:
    """The text without differences of case, width, spacing or typographic punctuation."""
    if text.isascii():
        return " ".join(text.lower().split())
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_PLAIN_PUNCTUATION)
    return _UNSPACED_GAP.sub("", " ".join(plain.split()))


def mentions(text: str, value: str) -> bool:
    """Whether `value` stands in `text` as whole words: "84" is in neither "8443" nor "84.5"."""
    return folded_mentions(fold(text), value)


def folded_mentions(folded: str, value: str) -> bool:
    """`mentions`, for a long text that is folded once and searched often."""
    value = fold(value)
    start = folded.find(value) if value else -1
    return start >= 0 and _whole_words(value).search(folded, start) is not None


@lru_cache(maxsize=4096)
def _whole_words(value: str) -> re.Pattern[str]:
    before = f"(?<!{_WORD_CHARACTER})" if re.match(_WORD_CHARACTER, value[0]) else ""
    after = f"(?!{_WORD_CHARACTER})" if re.match(_WORD_CHARACTER, value[-1]) else ""
    if value[0].isdigit():
        before += r"(?<!\d\.)(?!(?<=\d,)\d{3}\b)"
    if value[-1].isdigit():
        after += r"(?!\.\d|,\d{3}\b)"
    return re.compile(before + re.escape(value) + after)


def estimate_tokens(text: str) -> int:
    """A token count for models whose tokenizer is not at hand."""
    return -(-len(text.encode(errors="replace")) // BYTES_A_TOKEN)
