"""Why things failed, without the paths and the quoted data that a report must not publish."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import takewhile

_REASONS_SHOWN = 3
_LONGEST = 200
_LONGEST_QUOTE = 24  # enough for a key or an attribute's name
_SOURCE_LINE = re.compile(r"(\.py, line \d+): .*(?=\)$)")
_FOLDERS = re.compile(r"""(?<![\w/\\])(?!//)(?:[A-Za-z]:|~)?(?:[/\\]+[^\s/\\'"]+)+[/\\]+""")
_QUOTED = re.compile(r"""(?<!\w)(['"])(?:(?!\1)[^\\]|\\.)*(?:\1|$)""")
_KIND = re.compile(r".*? raised \w+|(?:\S+ ?){1,4}")


def commonest(reasons: Iterable[str | None]) -> dict[str, int]:
    """Reasons that start alike count as one. What varies between them is the data, and goes."""
    kinds: dict[str, Counter[str]] = defaultdict(Counter)
    for reason, times in Counter(reasons).items():
        public = _public(reason or "") or "no reason given"
        kinds[_KIND.findall(public)[0]][public] += times
    counts: Counter[str] = Counter()
    for _, alike in sorted(kinds.items()):
        text = _shared([reason.split() for reason in alike])
        counts[text if len(text) <= _LONGEST else f"{text[:_LONGEST]}..."] += alike.total()
    return dict(counts.most_common(_REASONS_SHOWN))


def _public(reason: str) -> str:
    reason = _FOLDERS.sub(".../", _SOURCE_LINE.sub(r"\1", " ".join(reason.split())))
    return _QUOTED.sub(lambda found: found[0] if len(found[0]) <= _LONGEST_QUOTE else "...", reason)


def _shared(reasons: list[list[str]]) -> str:
    start = _common_start(reasons)
    if len(reasons) == 1:
        return " ".join(start)
    end = _common_start([words[len(start) :][::-1] for words in reasons])[::-1]
    return " ".join([*start, "...", *end])


def _common_start(reasons: list[list[str]]) -> list[str]:
    columns = zip(*reasons, strict=False)
    return [words[0] for words in takewhile(lambda words: len(set(words)) == 1, columns)]
