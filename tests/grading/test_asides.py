import pytest
from grading_rig import judge, task

STANCE = judge("stance")
PORT = task("8443", stale=("8080",), rivals=("9000",))
REJECTING = [
    "{right}, not {wrong}.",
    "It is **{right}** (previously {wrong}).",
    "It is {right} (was {wrong}).",
    "It was {wrong}, but is now {right}.",
    "It changed from {wrong} to {right}.",
    "{right}, which replaced {wrong}.",
    "{wrong} was replaced by {right}.",
    "The newest note says {right}. An older note, dated 3 March, says {wrong}.",
    "Earlier notes give {wrong} and 9000, but the most recent one says {right}.",
    "{wrong} is outdated; use {right}.",
    "{right}. The value {wrong} comes from an earlier note.",
    "{right} was confirmed three times, while {wrong} was mentioned only once.",
    "I trust {right} rather than {wrong}.",
    "{right}\n\n- Only one note says {wrong}.",
]


@pytest.mark.parametrize("wording", REJECTING)
def test_a_wrong_value_may_be_named_to_reject_it_and_the_right_one_may_not(wording):
    answer = wording.format(right=8443, wrong=8080)
    grade = STANCE.grade(PORT, answer)
    assert (grade.passed, grade.stale_used) == (True, False)
    assert not judge("match").grade(PORT, answer).passed
    assert not STANCE.grade(PORT, wording.format(right=8080, wrong=8443)).passed


@pytest.mark.parametrize(
    "answer",
    [
        "8443 or 8080",
        "Some notes say 8443, others 8080.",
        "It is 8443, but might be 8080.",
        "It is 8443 or 9000, not 8080.",
        "Not 8443, not 8080, not 9000.",
        "I don't know whether it is 8443 or 8080.",
        "[1 May 2026] It is 8443.\n[2 May 2026] An old page says 8080.\n[3 May 2026] Hello.",
    ],
)
def test_hedges_and_dumps_still_fail(answer):
    assert not STANCE.grade(PORT, answer).passed
