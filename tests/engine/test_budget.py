from datetime import datetime

from hypothesis import given
from hypothesis import strategies as st

from harness.core.episode import Hit, notes
from harness.core.text import estimate_tokens
from harness.engine.blinding import Recalled
from harness.engine.budget import Budget, inject

TEXTS = st.lists(st.text("ab 1\n猫", min_size=1, max_size=80), max_size=12)


@given(TEXTS, st.integers(1, 10), st.integers(0, 60))
def test_what_is_injected_stays_within_k_and_the_budget(texts, k, tokens):
    recalled = Recalled([Hit(text=text) for text in texts])
    recall = inject("", [], recalled, k, Budget(tokens, estimate_tokens))
    assert [hit.text for hit in recall.hits] == texts[:k]
    assert recall.over_k == len(texts[k:])
    assert estimate_tokens(notes(recall.hits)) <= recall.injected_tokens <= tokens


def test_a_shortened_hit_never_ends_in_half_a_number():
    hit = Hit(text="The port is 84439999 now")
    shown = {inject("", [], Recalled([hit]), 1, Budget(n, len)).hits[0].shown for n in range(30)}
    assert shown == {"", "The", "The port", "The port is", "The port is 84439999", hit.text}


def test_the_hour_is_shown_only_where_the_date_cannot_tell_which_came_later():
    times = [datetime(2026, 3, 1, 17, 30), datetime(2026, 3, 1, 9), datetime(2026, 3, 2, 9)]
    recall = inject("", [], Recalled([Hit(text="x", time=t) for t in times]), 3, Budget(999, len))
    dates = ["1 March 2026 17:30", "1 March 2026 09:00", "2 March 2026"]
    assert notes(recall.hits).splitlines() == [f"- [{date}] x" for date in dates]
