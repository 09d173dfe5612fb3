"""What the episodes so far say about each team. docs/studies.md gives the model and its assumptions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Mix: TypeAlias = Mapping[str, str]
"""The name of each role's model."""

# Before any episode: how far, in pass rate, one role's model may move a team, and how far a team may lie from the
# sum of its roles. Both are wide, so that a few dozen scenarios outweigh them.
_ROLE_SPREAD = 0.2
_OWN_SPREAD = 0.1
# The variance of one outcome, and how many outcomes that first guess is worth.
_NOISE, _NOISE_WEIGHT = 0.15, 20
_SHARED_LUCK = 0.5  # teams with the same model in a role tend to stumble on the same scenarios
_DRAWS = 2000


def _fields(outcomes: Floats, luck: Floats) -> Iterator[tuple[list[int], Floats, Floats]]:
    """For each set of teams that met the same scenarios: the teams, their outcomes, and the weights to compare them."""
    columns: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for column in range(outcomes.shape[1]):
        columns[tuple(map(int, np.flatnonzero(~np.isnan(outcomes[:, column]))))].append(column)
    for teams, own in columns.items():
        precision = np.linalg.inv(luck[np.ix_(teams, teams)])
        level = precision.sum(axis=1)
        # Less what all the teams share, which is the scenario's difficulty.
        yield list(teams), outcomes[np.ix_(teams, own)], precision - np.outer(level, level) / level.sum()


class Belief:
    """A normal posterior over how much each team adds to a scenario's chance of passing.

    Teams are compared within a scenario only, so it doesn't matter that some met harder ones.
    """

    def __init__(self, mixes: Sequence[Mix], outcomes: Floats) -> None:
        """`outcomes` has a row for each team and a column for each scenario: the share of runs passed, or NaN."""
        models = np.array([list(mix.values()) for mix in mixes])
        shared: Floats = (models[:, None] == models[None, :]).sum(axis=2, dtype=np.float64)
        prior = np.linalg.inv(_OWN_SPREAD**2 * np.eye(len(mixes)) + _ROLE_SPREAD**2 * shared)
        luck = (1 - _SHARED_LUCK) * np.eye(len(mixes)) + _SHARED_LUCK * shared / len(mixes[0])
        fields = list(_fields(outcomes, luck))
        noises = [_NOISE] * len(fields)
        self._covariance: Floats = np.zeros_like(shared)
        self.mean: Floats = np.zeros(len(mixes))
        self._pulls: list[Floats] = []
        for _ in range(2):  # the second time with the noise that the first fit leaves
            information, evidence = prior.copy(), np.zeros(len(mixes))
            for (teams, seen, weights), noise in zip(fields, noises, strict=True):
                information[np.ix_(teams, teams)] += seen.shape[1] * weights / noise
                evidence[teams] += weights @ seen.sum(axis=1) / noise
            self._covariance = np.linalg.inv(information).astype(np.float64)
            self.mean = self._covariance @ evidence
            self._pulls = []
            for place, (teams, seen, weights) in enumerate(fields):
                left = seen - self.mean[teams, None]
                self._pulls.append(self._covariance[:, teams] @ weights @ left / noises[place])
                squares, freedom = float((left * (weights @ left)).sum()), (len(teams) - 1) * seen.shape[1]
                noises[place] = (squares + _NOISE * _NOISE_WEIGHT) / (freedom + _NOISE_WEIGHT)

    def contrast(self, weights: Floats) -> tuple[float, float]:
        """A weighted sum of the teams' rates, and half the width of its 95% interval.

        The interval is the model's, or that from how far single scenarios pull on the sum, whichever is wider.
        """
        pulled = sum(float(((weights @ pulls) ** 2).sum()) for pulls in self._pulls)
        return float(weights @ self.mean), 1.96 * max(pulled, float(weights @ self._covariance @ weights)) ** 0.5

    def chances(self, teams: Sequence[int], prices: Floats, within: float | None, seed: int) -> Floats:
        """For each of these teams, the chance that it is the best, or the cheapest `within` so much of the best."""
        spread = np.linalg.cholesky(self._covariance[np.ix_(teams, teams)])
        draws = self.mean[teams] + np.random.default_rng(abs(seed)).standard_normal((_DRAWS, len(teams))) @ spread.T
        counts = np.bincount(draws.argmax(axis=1), minlength=len(teams))
        if within is not None:
            is_close = draws >= draws.max(axis=1, keepdims=True) - within
            cheapest = np.where(is_close, prices[teams], np.inf).argmin(axis=1)
            counts = np.maximum(counts, np.bincount(cheapest, minlength=len(teams)))
        return counts / _DRAWS
