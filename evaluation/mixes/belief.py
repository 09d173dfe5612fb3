"""What the episodes so far say about each team. docs/studies.md gives the model and its assumptions."""

from collections.abc import Mapping, Sequence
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
_DRAWS = 2000


class Belief:
    """A normal posterior over how much each team adds to a scenario's chance of passing.

    Teams are compared within a scenario only, so it doesn't matter that some met harder ones.
    """

    def __init__(self, mixes: Sequence[Mix], outcomes: Floats) -> None:
        """`outcomes` has a row for each team and a column for each scenario: the share of runs passed, or NaN."""
        prior = _OWN_SPREAD**2 * np.eye(len(mixes))
        for role in mixes[0]:
            models = np.array([mix[role] for mix in mixes])
            prior += _ROLE_SPREAD**2 * (models[:, None] == models[None, :])
        played = (~np.isnan(outcomes)).astype(np.float64)
        sizes = played.sum(axis=0)
        ahead = np.nan_to_num(outcomes - np.nansum(outcomes, axis=0) / sizes)
        information: Floats = np.diag(played.sum(axis=1)) - (played / sizes) @ played.T
        evidence = ahead.sum(axis=1)
        self._covariance: Floats = prior
        self.mean: Floats = np.zeros(len(mixes))
        noise = _NOISE
        for _ in range(2):  # the second time with the noise that the first fit leaves
            self._covariance = np.linalg.inv(np.linalg.inv(prior) + information / noise).astype(np.float64)
            self.mean = self._covariance @ evidence / noise
            left = float((ahead**2).sum() - 2 * self.mean @ evidence + self.mean @ information @ self.mean)
            noise = (left + _NOISE * _NOISE_WEIGHT) / (float((sizes - 1).sum()) + _NOISE_WEIGHT)

    def contrast(self, weights: Floats) -> tuple[float, float]:
        """A weighted sum of the teams' rates, and half the width of its 95% interval."""
        return float(weights @ self.mean), 1.96 * max(0.0, float(weights @ self._covariance @ weights)) ** 0.5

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
