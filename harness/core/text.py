"""Finding a value in a text, counting its tokens, and naming it by its content."""

import re
import threading
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import TypeVar

from pydantic_core import to_json

T = TypeVar("T")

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
# A mention never starts or ends within one of these, so its text has all of the value's.
WORD = re.compile(f"{_WORD_CHARACTER}+|[{UNSPACED}]")
_UNSPACED_GAP = re.compile(f"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])")
_INDEXING = threading.Lock()  # one for all, so that an index can be pickled
_PLAIN_PUNCTUATION = str.maketrans("‘’“”‐‑–—−", "''\"\"-----")


def plain(text: str) -> str:
    """The text without differences of width or typographic punctuation."""
    return unicodedata.normalize("NFKC", text).translate(_PLAIN_PUNCTUATION)


def fold(text: str) -> str:
    """`plain`, and without differences of case or spacing."""
    return _fold_long(text) if len(text) > _LONG else _fold(text)


def _fold(text: str) -> str:
    if text.isascii():
        return _single_spaced(text.lower())
    return _UNSPACED_GAP.sub("", _single_spaced(plain(text).casefold()))


def _single_spaced(text: str) -> str:
    if len(text) > _LONG and "\n" in text:  # all its words at once would take ten times its size
        return " ".join(filter(None, map(_single_spaced, text.split("\n"))))
    return " ".join(text.split())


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


class WordIndex:
    """Which items of a list may mention a value. The list may grow at its end."""

    def __init__(self) -> None:
        self.places: dict[str, list[int]] = defaultdict(list)  # by word
        self._length = 0

    def catch_up(self, items: Sequence[T], text_of: Callable[[T], str]) -> None:
        with _INDEXING:
            for place in range(self._length, len(items)):
                for word in set(WORD.findall(fold(text_of(items[place])))):
                    self.places[word].append(place)
                self._length = place + 1

    def candidates(self, value: str) -> Sequence[int]:
        """The places, in order, of the items that have the value's rarest word."""
        holders = (self.places.get(word, ()) for word in WORD.findall(fold(value)))
        return min(holders, key=len, default=range(self._length))


def encodable(text: str) -> str:
    """With a question mark for each half of a character, which no file or library would take."""
    return text.encode(errors="replace").decode()


def estimate_tokens(text: str) -> int:
    """A token count for models whose tokenizer is not at hand."""
    return -(-len(text.encode(errors="replace")) // BYTES_A_TOKEN)


def digest(*parts: object) -> str:
    """32 hex digits that depend on the JSON form of `parts` alone."""
    return blake2b(to_json(parts), digest_size=16).hexdigest()


def rank(seed: int, name: str) -> str:
    """A seeded random order. A smaller `--limit` takes a prefix of a larger one."""
    return digest("rank", seed, name)
