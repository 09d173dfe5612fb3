from itertools import combinations

import numpy as np
import pytest
import statsmodels.api as sm
from made_up import rows_of
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from onbeat.evaluation.results.results import Results


def spelled(passes):
    return " ".join("".join("P" if run else "F" for run in scenario) for scenario in passes)


def in_families_of_8(index):
    return f"family-{index // 8}"


def draw(seed, chances, runs=3):
    return np.random.default_rng(seed).random((len(chances), runs)) < np.asarray(chances)[:, None]


def cluster_robust(values, groups):
    fit = sm.OLS(np.asarray(values, float), np.ones(len(values)))
    return fit.fit(cov_type="cluster", cov_kwds={"groups": groups}, use_t=True)


FAMILY_CHANCES = np.repeat(np.random.default_rng(0).uniform(0.15, 0.85, 20), 8)


@pytest.mark.parametrize(("passed", "of"), [(0, 1), (1, 1), (0, 12), (12, 12), (1, 40), (17, 40), (159, 160)])
def test_independent_episodes_get_wilsons_interval(passed, of):
    rate = Results(rows_of("a", "P " * passed + "F " * (of - passed))).figures().score("a").pass_at_1
    assert (rate.low, rate.high) == pytest.approx(proportion_confint(passed, of, method="wilson"))


def test_clustered_episodes_get_wilsons_interval_at_korn_and_graubards_sample_size():
    passes = draw(1, FAMILY_CHANCES)
    rate = Results(rows_of("a", spelled(passes), family=in_families_of_8)).figures().score("a").pass_at_1
    mean, error = passes.mean(), cluster_robust(passes.ravel(), np.repeat(range(20), 24)).bse[0]
    size = mean * (1 - mean) / error**2 * (stats.norm.ppf(0.975) / stats.t.ppf(0.975, 19)) ** 2
    assert 20 < size < 240
    assert (rate.low, rate.high) == pytest.approx(proportion_confint(mean * size, size, method="wilson"))


def test_a_difference_is_a_paired_t_test_over_scenarios():
    a, b = draw(2, [0.6] * 60), draw(3, [0.5] * 60)
    (found,) = Results(rows_of("a", spelled(a)) + rows_of("b", spelled(b))).figures().differences
    test = stats.ttest_rel(a.mean(axis=1), b.mean(axis=1))
    assert (found.team, found.p_value) == ("a", pytest.approx(test.pvalue))
    assert (found.difference.low, found.difference.high) == pytest.approx(tuple(test.confidence_interval()))


def test_a_difference_over_families_is_a_cluster_robust_regression():
    a, b = draw(4, FAMILY_CHANCES), draw(5, [0.4] * 160)
    rows = rows_of("a", spelled(a), family=in_families_of_8) + rows_of("b", spelled(b), family=in_families_of_8)
    (found,) = Results(rows).figures().differences
    fit = cluster_robust(a.mean(axis=1) - b.mean(axis=1), np.repeat(range(20), 8))
    assert (found.team, found.p_value) == ("a", pytest.approx(fit.pvalues[0]))
    assert [found.difference.low, found.difference.high] == pytest.approx(list(fit.conf_int()[0]))


@pytest.mark.parametrize("wins", [2, 3, 4, 5])
def test_a_few_wins_claim_no_more_than_the_exact_sign_test(wins):
    rows = rows_of("a", "PPP " * (wins + 1)) + rows_of("b", "FFF " * wins + "PPP")
    (found,) = Results(rows).figures().differences
    assert found.p_value >= stats.binomtest(wins, wins).pvalue
    assert found.finding == "indistinguishable"


@pytest.mark.slow
def test_the_correction_is_holms_with_the_overall_pairs_as_their_own_family():
    rows = [
        row
        for number, chance in enumerate([0.3, 0.5, 0.5, 0.7])
        for seed, split in enumerate(["time", "search"])
        for row in rows_of(f"team-{number}", spelled(draw([number, seed], [chance] * 40)), split=split)
    ]
    differences = Results(rows).figures().differences
    for overall, count in [(True, 6), (False, 12)]:
        family = [item for item in differences if (item.split == "overall") == overall]
        rejected, adjusted, *_ = multipletests([item.p_value for item in family], method="holm")
        assert len(family) == count and 0 < sum(rejected) < count
        assert [item.adjusted_p_value for item in family] == pytest.approx(list(adjusted))
        assert [item.finding == "better" for item in family] == list(rejected)


def test_pass_at_k_and_pass_all_k_average_over_every_choice_of_k_runs():
    words = ["PF", "PPFFF", "PPPP", "FFF", "PPF"]
    score = Results(rows_of("a", " ".join(words))).figures().score("a")
    assert score.k == 2
    for rate, rule in [(score.pass_at_k, any), (score.pass_all_k, all)]:
        shares = [np.mean([rule(run == "P" for run in pair) for pair in combinations(word, 2)]) for word in words]
        assert rate.value == pytest.approx(np.mean(shares))
