"""The figures of a set of results, as stored in `figures.json`. docs/figures.md defines each."""

from typing import Literal, TypeAlias

from pydantic import computed_field

from ...protocols.base import Record
from ..results.metrics import Delay, Spend

FIGURES_VERSION = 1
OVERALL = "overall"

Finding: TypeAlias = Literal["better", "worse", "indistinguishable", "unsettled"]


class Span(Record):
    """A figure that may hang on undecided or error episodes: its value lies between `least` and `most`."""

    least: float
    most: float | None
    """None if there is no upper bound, as for a cost per success while no success is certain."""

    @computed_field
    @property
    def value(self) -> float | None:
        """The figure, if nothing is open."""
        return self.least if self.least == self.most else None


class Rate(Span):
    """A share or a difference of shares. The 95% interval `low` to `high` covers the whole span."""

    most: float  # pyright: ignore[reportIncompatibleVariableOverride]
    low: float
    high: float
    of: int
    """The denominator: episodes, scenarios, deadlines, writes or interrupts."""


class Lateness(Record):
    """The mean late write."""

    writes: int
    late_by: float
    seconds: float
    thinking: tuple[Delay, ...]
    waiting: float


class Difference(Record):
    """`team`'s pass@1 minus `other`'s, on the scenarios that both met."""

    split: str
    team: str
    other: str
    difference: Rate
    p_value: float | None
    adjusted_p_value: float | None
    """Holm's, or for the winner's leads the largest of their p-values. Both are None while an episode is open."""
    finding: Finding
    stand_in: bool
    model_written: bool


class Score(Record):
    """One team on one split, or on `overall`. A figure is None where it is unknown or has no denominator."""

    team: str
    split: str
    stand_in: bool
    model_written: bool
    episodes: int
    scenarios: int
    clusters: int
    passed: int
    failed: int
    undecided: int
    errors: int
    k: int
    pass_at_1: Rate
    pass_at_k: Rate
    pass_all_k: Rate
    """pass^k."""
    deadline_miss_rate: Rate | None
    stale_action_rate: Rate | None
    stale_writes_held: int
    interrupt_accuracy: Rate | None
    tokens: int
    cost: float | None
    tokens_per_success: Span | None
    cost_per_success: Span | None
    tokens_per_episode: float | None = None
    cost_per_episode: float | None = None
    """None for a team with no price, also a stand-in whose `cost` is zero for that reason."""
    seconds_per_episode: float | None
    seconds_per_decision: float | None
    model_calls: int
    cut_calls: int
    failed_calls: int = 0
    estimated_calls: int = 0
    fast_share: float | None
    deep_share: float | None
    baseline: str | None = None
    """The single agent on the same planner model, latency mode and budget, if there is one."""
    gain: Rate | None = None
    causes: dict[str, int]
    spend: tuple[Spend, ...]
    lateness: Lateness | None


class Figures(Record):
    format: Literal["onbeat-figures"] = "onbeat-figures"
    version: int = FIGURES_VERSION
    conclusion: str
    evidence: str
    """The answer in plain words, and the figures behind it."""
    winner: str | None
    """The team that is measurably better than every other on `headline_split`, if there is one."""
    contenders: tuple[str, ...] = ()
    """The teams that may be the best there. Empty while episodes are open."""
    headline_split: str
    """`overall`, or the only split."""
    notes: tuple[str, ...]
    """What a reader must know before quoting these figures."""
    scores: tuple[Score, ...]
    """By split, `overall` last; within a split, the best first."""
    differences: tuple[Difference, ...]

    def score(self, team: str, split: str | None = None) -> Score:
        """A team's score on a split, by default the headline one."""
        wanted = team, self.headline_split if split is None else split
        for score in self.scores:
            if (score.team, score.split) == wanted:
                return score
        known = ", ".join(f"{score.team!r} on {score.split!r}" for score in self.scores)
        raise KeyError(f"no score for {wanted[0]!r} on {wanted[1]!r}; there are: {known}")
