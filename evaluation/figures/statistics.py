"""Clustered 95% intervals for rates and paired differences. docs/figures.md gives the method and its coverage."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

ALPHA = 0.05
_Z = 1.959963984540054  # the normal quantile at 1 - ALPHA / 2

Sample: TypeAlias = Mapping[str, Sequence[float]]
"""One split's observations by cluster. Several splits weigh the same, and may share clusters."""


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class _Summary:
    mean: float
    variance: float
    """Of the mean, with clusters as the independent units (the CR2 estimator)."""
    plain_variance: float
    """The same, as if every observation were independent."""
    clusters: float
    """How many clusters of equal weight the sample is worth."""
    freedom: float
    """Degrees of freedom of `variance`; 0 if a split has one cluster, so that it can't be estimated."""
    exceptions: int
    """Clusters that hold anything but their split's commonest value."""
    leaning_clusters: int
    """Clusters whose observations don't sum to zero."""

    @property
    def most_units(self) -> float:
        """The most independent units that the sample may claim to be worth.

        Where all observations agree, nothing shows that a cluster is more than one coin toss. Each exception is
        evidence about that, so the limit lifts by steps and an interval doesn't collapse at the first one.
        """
        return self.clusters * (1 + self.exceptions)


def _summarise(splits: Sequence[Sample]) -> _Summary:
    residuals: dict[str, float] = defaultdict(float)
    shares: dict[str, float] = defaultdict(float)
    leaning: set[str] = set()
    concentrations: list[float] = []
    mean = plain_variance = 0.0
    exceptions = 0
    for split in splits:
        counts = Counter(value for values in split.values() for value in values)
        size = counts.total()
        centre, weight = math.fsum(value * n for value, n in counts.items()) / size, 1 / (size * len(splits))
        mean += centre / len(splits)
        plain_variance += weight**2 * sum(n * (value - centre) ** 2 for value, n in counts.items())
        commonest = max(counts, key=lambda value: (counts[value], value))
        exceptions += sum(values.count(commonest) < len(values) for values in split.values())
        concentrations.append(sum(len(values) ** 2 for values in split.values()) / size**2)
        for cluster, values in split.items():
            total = math.fsum(values)
            shares[cluster] += weight * len(values)
            if abs(total) > 1e-9:
                leaning.add(cluster)
            if len(values) < size:
                residuals[cluster] += weight * (total - centre * len(values)) / math.sqrt(1 - len(values) / size)
    clusters = 1 / sum(share**2 for share in shares.values())
    freedom = 0.0
    if max(concentrations) < 1:  # Welch-Satterthwaite over the splits, each with its effective clusters less one
        freedom = min(clusters - 1, sum(concentrations) ** 2 / sum(c**2 / (1 / c - 1) for c in concentrations))
    variance = sum(residual**2 for residual in residuals.values())
    return _Summary(mean, variance, plain_variance, clusters, freedom, exceptions, len(leaning))


def _special() -> Any:
    import scipy.special  # a fifth of the import time of scipy.stats

    return scipy.special


def t_quantile(freedom: float, share: float) -> float:
    return float(_special().stdtrit(freedom, share))


def _margin(summary: _Summary) -> float:
    """Half a cluster-robust t interval, and never less than independent observations would give."""
    if summary.freedom <= 0:
        return math.inf
    quantile = t_quantile(summary.freedom, 1 - ALPHA / 2) if summary.exceptions else 0.0
    return max(quantile * math.sqrt(summary.variance), _Z * math.sqrt(summary.plain_variance))


class _Part(NamedTuple):
    """The whole sample, or one split with its weight in the whole."""

    weight: float
    summary: _Summary


def _parts(splits: Sequence[Sample]) -> list[_Part]:
    singly = [_Part(1 / len(splits), _summarise([split])) for split in splits] if len(splits) > 1 else []
    return [_Part(1.0, _summarise(splits)), *singly]


def _unseen(parts: Sequence[_Part], extreme: float) -> float:
    """How far the mean could lie towards `extreme` through cases that the sample happened to miss.

    Their share is Wilson's bound for none seen. One split in which all agree is doubted like a whole such sample.
    """
    return max(weight * abs(extreme - part.mean) * _Z**2 / (part.most_units + _Z**2) for weight, part in parts)


def estimate_rate(splits: Sequence[Sample]) -> Estimate:
    """The mean of values from 0 to 1, with Wilson's interval at the sample size that the clusters are worth."""
    parts = _parts(splits)
    summary = parts[0].summary
    rate = min(1.0, summary.mean)
    spread = rate * (1 - rate)
    claimed = _margin(summary) ** 2 / spread if spread > 0 else 0.0
    # `width` is Wilson's z²/n. At worst each cluster is one observation, so n is never below their number.
    width = min(max(claimed, _Z**2 / summary.most_units), _Z**2 / summary.clusters)
    centre, half = rate + width / 2, math.sqrt(width * spread + width**2 / 4)
    low = min((centre - half) / (1 + width), rate - _unseen(parts, 0))
    high = max((centre + half) / (1 + width), rate + _unseen(parts, 1))
    return Estimate(rate, max(0.0, low), min(1.0, high))


def estimate_difference(splits: Sequence[Sample]) -> tuple[Estimate, float]:
    """The mean of paired differences from -1 to 1, with its interval and the two-sided p-value of no difference."""
    parts = _parts(splits)
    mean, margin = parts[0].summary.mean, _margin(parts[0].summary)
    low, high = mean - max(margin, _unseen(parts, -1)), mean + max(margin, _unseen(parts, 1))
    return Estimate(mean, max(-1.0, low), min(1.0, high)), _p_value(parts)


def _p_value(parts: Sequence[_Part]) -> float:
    """The largest of the p-values behind the interval's bounds, and of the least that an exact sign test allows."""
    summary = parts[0].summary
    size = abs(summary.mean)
    if summary.freedom <= 0 or size < 1e-12:
        return 1.0
    p_values = [2.0 ** (1 - summary.leaning_clusters)]
    for weight, part in parts:  # the z at which `_unseen` reaches zero
        if (reach := weight * abs(part.mean + math.copysign(1, summary.mean))) > size:
            p_values.append(math.erfc(math.sqrt(part.most_units * size / (reach - size) / 2)))
    if summary.plain_variance > 0:
        p_values.append(math.erfc(size / math.sqrt(2 * summary.plain_variance)))
    if summary.variance > 0:
        p_values.append(2 * float(_special().stdtr(summary.freedom, -size / math.sqrt(summary.variance))))
    return min(1.0, max(p_values))


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values: acting on those under ALPHA risks even one false claim at most ALPHA of the time."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[index] = max(floor, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted


def pass_at_k(runs: int, passes: int, k: int) -> float:
    """The chance that any of k runs, drawn from these without replacement, passed."""
    return 1 - math.comb(runs - passes, k) / math.comb(runs, k)


def pass_all_k(runs: int, passes: int, k: int) -> float:
    """The chance that all of them did: pass^k."""
    return math.comb(passes, k) / math.comb(runs, k)
