import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from harness.reports.stats import holm, pivot, wilson
from harness.reports.tally import WEIGHTS, cogmem_score

samples = st.lists(
    st.tuples(st.sampled_from([-1, -0.5, 0, 1 / 3, 1]), st.integers(0, 5)), min_size=1, max_size=60
)


def pivot_of(sample):
    differences, clusters = zip(*sample, strict=True)
    return pivot(np.array(differences, float), np.array(clusters))


@given(samples)
def test_the_interval_has_width_holds_the_delta_and_agrees_with_p(sample):
    test = pivot_of(sample)
    low, high = test.interval
    assert -1 <= low <= np.mean([difference for difference, _ in sample]) <= high <= 1
    assert high - low > 1 / len(sample)
    assert (test.p < 0.05) == (low > 0 or high < 0)


@given(samples)
def test_swapping_the_arms_mirrors_the_interval(sample):
    low, high = pivot_of(sample).interval
    assert pivot_of([(-d, cluster) for d, cluster in sample]).interval == pytest.approx(
        (-high, -low)
    )


def test_large_equal_histories_give_the_t_interval_over_histories():
    helped = [200, 260, 290, 310, 340, 400] * 3
    differences = np.concatenate([np.arange(1000) < n for n in helped]).astype(float)
    expected = stats.ttest_1samp(np.array(helped) / 1000, 0).confidence_interval()
    found = pivot(differences, np.repeat(np.arange(18), 1000)).interval
    assert found == pytest.approx(tuple(expected), abs=0.005)


@pytest.mark.parametrize(("wins", "losses"), [(6, 0), (12, 3), (25, 12)])
def test_p_is_close_to_the_exact_mcnemar_test(wins, losses):
    differences = np.array([1.0] * wins + [-1.0] * losses + [0.0] * 100)
    exact = stats.binomtest(wins, wins + losses).pvalue
    assert pivot(differences, np.arange(len(differences))).p == pytest.approx(exact, abs=0.02)


def test_copying_tasks_within_their_histories_adds_no_certainty():
    once = np.array([1.0] * 7 + [0.0] * 5)
    copied = pivot(np.repeat(once, 50), np.repeat(np.arange(12), 50))
    low, high = pivot(once, np.arange(12)).interval
    assert copied.interval[0] <= low + 1e-9 and high - 1e-9 <= copied.interval[1]


def test_a_few_histories_that_agree_are_not_certain():
    assert pivot(np.zeros(3000), np.repeat(np.arange(4), 750)).interval == pytest.approx(
        (-0.125, 0.125)
    )


def test_exact_coverage_on_twenty_single_tasks_at_any_effect():
    counts = np.array([(up, down, 20 - up - down) for up in range(21) for down in range(21 - up)])
    low, high = np.array(
        [pivot(np.repeat([1.0, -1.0, 0.0], each), np.arange(20)).interval for each in counts]
    ).T
    for hurt in (0, 0.05, 0.2):
        for helped in np.arange(0.01, 0.99 - hurt, 0.02):
            chances = stats.multinomial.pmf(counts, 20, [helped, hurt, 1 - helped - hurt])
            assert chances[(low <= helped - hurt) & (helped - hurt <= high)].sum() >= 0.94


@pytest.mark.parametrize(("passed", "n"), [(0, 10), (7, 20), (200, 200)])
def test_wilson(passed, n):
    assert wilson(passed, n) == pytest.approx(
        stats.binomtest(passed, n).proportion_ci(method="wilson")
    )


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_the_cogmem_score_needs_all_five_axes():
    assert cogmem_score(dict.fromkeys(WEIGHTS, 0) | {"recall": 1, "consolidation": 0.5}) == 32.5
    assert cogmem_score({"recall": 1}) is None
