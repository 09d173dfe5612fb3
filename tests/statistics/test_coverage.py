"""How often the 95% intervals hold the truth on simulated sweeps. `pytest -m slow -s` prints the docs' table."""

from dataclasses import dataclass

import numpy as np
import pytest

from onbeat.evaluation.figures.statistics import estimate_difference, estimate_rate, holm

DRAWS = 4000
LEAD = 0.15


@dataclass(frozen=True)
class Design:
    clusters: int
    scenarios: int
    """Per cluster."""
    runs: int
    correlation: float
    """Of two scenarios' chances within a cluster: at 1, a cluster passes or fails as a whole."""
    splits: int = 1
    uneven: bool = False

    def chances(self, rng, mean):
        clusters = _around(rng, np.full((self.clusters, 1), mean), self.correlation)
        return _around(rng, np.repeat(clusters, self.scenarios, axis=1), 0.4 if self.scenarios > 1 else 0)

    def play(self, rng, chances):
        return (rng.random((*chances.shape, self.runs)) < chances[..., None]).astype(float)

    def sample(self, split, values):
        sizes = [2 + cluster % (self.scenarios - 1) if self.uneven else None for cluster in range(self.clusters)]
        return {f"{split}-{at}": values[at, :size].ravel().tolist() for at, size in enumerate(sizes)}

    def means(self, mean):
        return mean + np.linspace(-0.1, 0.1, self.splits) if self.splits > 1 else [mean]

    def rate(self, rng, mean):
        plays = [self.play(rng, self.chances(rng, centre)) for centre in self.means(mean)]
        return estimate_rate([self.sample(split, passes) for split, passes in enumerate(plays)])

    def difference(self, rng, mean, lead):
        """The teams find half the clusters equally hard, so the true difference is half of `lead`."""
        samples = []
        for split, centre in enumerate(self.means(mean)):
            ours = self.chances(rng, centre)
            theirs = np.where(rng.random((self.clusters, 1)) < 0.5, ours, self.chances(rng, centre - lead))
            samples.append(self.sample(split, (self.play(rng, ours) - self.play(rng, theirs)).mean(axis=2)))
        return estimate_difference(samples)

    def coverage(self, mean, draws=DRAWS):
        rng = np.random.default_rng(0)
        rates = [self.rate(rng, mean) for _ in range(draws)]
        differences = [self.difference(rng, mean, LEAD)[0] for _ in range(draws)]
        return [
            100 * np.mean([estimate.low <= truth <= estimate.high for estimate in estimates])
            for estimates, truth in [(rates, mean), (differences, LEAD / 2)]
        ]


def _around(rng, mean, correlation):
    if correlation in (0, 1):
        return (rng.random(mean.shape) < mean).astype(float) if correlation else mean
    mean, weight = np.clip(mean, 1e-9, 1 - 1e-9), 1 / correlation - 1
    return rng.beta(mean * weight, (1 - mean) * weight)


USUAL = {
    "160 scenarios, 3 runs": Design(160, 1, 3, 0.5),
    "160 scenarios, 1 run": Design(160, 1, 1, 0.5),
    "32 scenarios, 3 runs": Design(32, 1, 3, 0.5),
    "5 splits of 32 scenarios, 3 runs": Design(32, 1, 3, 0.5, splits=5),
    "20 families of 8, 3 runs": Design(20, 8, 3, 0.3),
    "20 families of 2 to 16, 3 runs": Design(20, 16, 3, 0.3, uneven=True),
    "2 splits of 10 families of 16, 3 runs": Design(10, 16, 3, 0.3, splits=2),
}
FEW = {
    "10 families of 16, 3 runs": Design(10, 16, 3, 0.3),
    "10 families of 16 that don't differ": Design(10, 16, 3, 0),
    "10 all-or-nothing families": Design(10, 16, 1, 1),
    "4 families of 6, 3 runs": Design(4, 6, 3, 0.3),
}


@pytest.mark.slow
def test_intervals_cover_95_percent_with_20_families():
    assert all(93 <= share <= 97 for share in USUAL["20 families of 8, 3 runs"].coverage(0.5, draws=1500))


@pytest.mark.exhaustive
@pytest.mark.parametrize("mean", [0.3, 0.5, 0.8])
@pytest.mark.parametrize("name", USUAL)
def test_intervals_cover_93_to_97_percent(name, mean):
    rate, difference = USUAL[name].coverage(mean)
    print(f"\n{name}, true rate {mean}: rate {rate:.1f}, difference {difference:.1f}")
    assert 93 <= rate <= 97 and 93 <= difference <= 97


@pytest.mark.parametrize(
    ("name", "mean"),
    [pytest.param(name, mean, marks=pytest.mark.slow) for name in FEW for mean in (0.5, 0.95)]
    + [pytest.param(name, mean, marks=pytest.mark.exhaustive) for name in FEW for mean in (0.3, 0.8)]
    + [pytest.param(name, 0.95, marks=pytest.mark.exhaustive) for name, each in USUAL.items() if each.splits == 1],
)
def test_with_few_families_or_extreme_rates_they_cover_at_least_89_percent(name, mean):
    rate, difference = (USUAL | FEW)[name].coverage(mean)
    print(f"\n{name}, true rate {mean}: rate {rate:.1f}, difference {difference:.1f}")
    assert min(rate, difference) >= 89


@pytest.mark.slow
@pytest.mark.parametrize("name", ["32 scenarios, 3 runs", "10 families of 16, 3 runs", "4 families of 6, 3 runs"])
def test_ten_comparisons_of_equal_teams_rarely_find_any_difference(name):
    rng, design = np.random.default_rng(0), (USUAL | FEW)[name]
    sweeps = [[design.difference(rng, 0.7, 0)[1] for _ in range(10)] for _ in range(1000)]
    share = np.mean([min(holm(p_values)) < 0.05 for p_values in sweeps])
    print(f"\n{name}: a false finding in {share:.1%} of sweeps")
    assert share <= 0.06
