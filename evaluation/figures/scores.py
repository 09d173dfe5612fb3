"""Turns one team's rows into a `Score`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import TypeAlias

from ...protocols.events import Tier
from ..results.metrics import Delay, LateWrite, Spend, total_cost
from ..results.rows import Row
from .schema import Lateness, Rate, Score, Span
from .statistics import Sample, estimate_rate, pass_all_k, pass_at_k

OPEN = ("undecided", "error")


@dataclass(frozen=True, slots=True)
class Tally:
    """One team's runs of one scenario."""

    cluster: str
    runs: int
    passed: int
    open: int


Tallies: TypeAlias = dict[str, Tally]
"""By scenario id."""

_Bounds: TypeAlias = tuple[str, Sequence[float], Sequence[float]]
"""A cluster, with some of its observations at their least and at their most."""


def cluster_name(family: str, scenario: str) -> str:
    return f"family {family}" if family else f"scenario {scenario}"


def cluster_of(row: Row) -> str:
    return cluster_name(row.family, row.scenario_id)


def tally(rows: Iterable[Row]) -> Tallies:
    by_scenario: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        by_scenario[row.scenario_id].append(row)
    return {
        scenario: Tally(
            cluster=cluster_of(runs[0]),
            runs=len(runs),
            passed=sum(run.verdict == "pass" for run in runs),
            open=sum(run.verdict in OPEN for run in runs),
        )
        for scenario, runs in sorted(by_scenario.items())
    }


def score_rows(team: str, split: str, rows: Sequence[Row], tallies: Sequence[Tallies], k: int) -> Score:
    """`tallies` holds the same episodes as `rows`, by split. The pass rates weigh the splits equally."""
    verdicts = Counter(row.verdict for row in rows)
    # An episode that broke off or never began says nothing about what one costs, or how it keeps time.
    whole = [row for row in rows if row.verdict != "error"]
    metrics = [row.metrics for row in whole]
    tokens, cost = sum(m.tokens for m in metrics), total_cost(m.cost for m in metrics)
    spent = total_cost(row.metrics.cost for row in rows)
    is_priced = cost is not None and _is_priced(whole)
    passed, may_pass = verdicts["pass"], len(whole) - verdicts["fail"]
    decisions = sum(m.decisions for m in metrics)
    spend = _merge_spend(part for row in rows for part in row.metrics.spend)
    fast, deep = (sum(part.calls for part in spend if part.tier == tier) for tier in ("fast", "deep"))
    return Score(
        team=team,
        split=split,
        stand_in=any(row.stand_in for row in rows),
        model_written=any(row.model_written for row in rows),
        episodes=len(rows),
        scenarios=sum(map(len, tallies)),
        clusters=len({item.cluster for part in tallies for item in part.values()}),
        passed=passed,
        failed=verdicts["fail"],
        undecided=verdicts["undecided"],
        errors=verdicts["error"],
        k=k,
        pass_at_1=_pass_rate(tallies, lambda runs, passes: _ones(passes, runs)),
        pass_at_k=_pass_rate(tallies, lambda runs, passes: [pass_at_k(runs, passes, k)]),
        pass_all_k=_pass_rate(tallies, lambda runs, passes: [pass_all_k(runs, passes, k)]),
        deadline_miss_rate=_counted_rate(whole, _deadline_misses),
        stale_action_rate=_counted_rate(whole, _stale_writes),
        stale_writes_held=sum(m.stale_writes_held for m in metrics),
        interrupt_accuracy=_counted_rate(whole, _interrupts_handled),
        tokens=sum(row.metrics.tokens for row in rows),
        cost=spent if whole or spent else None,
        tokens_per_success=_per_success(tokens, passed, may_pass),
        cost_per_success=_per_success(cost, passed, may_pass) if whole else _at_least(spent, len(rows)),
        tokens_per_episode=tokens / len(whole) if tokens else None,
        cost_per_episode=(cost or 0.0) / len(whole) if is_priced else None,
        seconds_per_episode=fmean(m.seconds for m in metrics) if whole else None,
        seconds_per_decision=sum(m.decision_seconds for m in metrics) / decisions if decisions else None,
        model_calls=sum(row.model_calls for row in rows),
        cut_calls=sum(part.cut_calls for part in spend),
        failed_calls=sum(part.failed_calls for part in spend),
        estimated_calls=sum(part.estimated_calls for part in spend),
        fast_share=fast / (fast + deep) if fast + deep else None,
        deep_share=deep / (fast + deep) if fast + deep else None,
        causes=dict(Counter(row.cause or "other" for row in rows if row.verdict == "fail").most_common()),
        spend=spend,
        lateness=_lateness([late for m in metrics for late in m.late]),
    )


def _at_least(spent: float | None, episodes: int) -> Span | None:
    """Where every episode broke off, a success costs no less than they had come to."""
    return Span(least=spent / episodes, most=None) if spent else None


def _is_priced(rows: Sequence[Row]) -> bool:
    """A cost of zero is a price only where someone gave it."""
    if not rows or any(row.has_price is False for row in rows):
        return False
    return any(row.has_price or row.metrics.cost for row in rows)


def _ones(count: int, of: int) -> list[float]:
    return [1.0] * count + [0.0] * (of - count)


def samples(splits: Iterable[Iterable[_Bounds]]) -> tuple[list[Sample], list[Sample]]:
    """The observations at their least and at their most, gathered by cluster."""
    least: list[Sample] = []
    most: list[Sample] = []
    for split in splits:
        lower: dict[str, list[float]] = defaultdict(list)
        upper: dict[str, list[float]] = defaultdict(list)
        for cluster, at_least, at_most in split:
            lower[cluster] += at_least
            upper[cluster] += at_most
        least.append(lower)
        most.append(upper)
    return least, most


def _rate(splits: Iterable[Iterable[_Bounds]]) -> Rate:
    least, most = samples(splits)
    lower = estimate_rate(least)
    upper = lower if most == least else estimate_rate(most)
    return Rate(
        least=lower.value,
        most=upper.value,
        low=min(lower.low, upper.low),
        high=max(lower.high, upper.high),
        of=sum(len(values) for split in least for values in split.values()),
    )


def _pass_rate(tallies: Sequence[Tallies], observe: Callable[[int, int], Sequence[float]]) -> Rate:
    return _rate(
        [(t.cluster, observe(t.runs, t.passed), observe(t.runs, t.passed + t.open)) for t in split.values()]
        for split in tallies
    )


def _counted_rate(rows: Sequence[Row], count: Callable[[Row], tuple[int, int, int]]) -> Rate | None:
    """`count` gives an episode's least and most hits, and its denominator. Splits are pooled."""
    counts = [(cluster_of(row), *count(row)) for row in rows]
    bounds = [(cluster, _ones(least, of), _ones(most, of)) for cluster, least, most, of in counts if of]
    return _rate([bounds]) if bounds else None


def _deadline_misses(row: Row) -> tuple[int, int, int]:
    return row.metrics.deadlines_missed, row.metrics.deadlines_missed, row.metrics.deadlines


def _stale_writes(row: Row) -> tuple[int, int, int]:
    return row.metrics.stale_writes, row.metrics.stale_writes, row.metrics.writes


def _interrupts_handled(row: Row) -> tuple[int, int, int]:
    handled, total = row.metrics.interrupts_handled, row.metrics.interrupts
    return handled, handled + row.metrics.interrupts_undecided, total


def _per_success(total: float | None, passed: int, may_pass: int) -> Span | None:
    if total is None or not may_pass:
        return None
    return Span(least=total / may_pass, most=total / passed if passed else None)


def _merge_spend(parts: Iterable[Spend]) -> tuple[Spend, ...]:
    groups: dict[tuple[str, str, Tier], list[Spend]] = defaultdict(list)
    for part in parts:
        groups[part.role, part.model, part.tier].append(part)
    return tuple(
        Spend(
            role=role,
            model=model,
            tier=tier,
            calls=sum(part.calls for part in group),
            used_calls=sum(part.used_calls for part in group),
            cut_calls=sum(part.cut_calls for part in group),
            failed_calls=sum(part.failed_calls for part in group),
            estimated_calls=sum(part.estimated_calls for part in group),
            input_tokens=sum(part.input_tokens for part in group),
            output_tokens=sum(part.output_tokens for part in group),
            cached_tokens=sum(part.cached_tokens for part in group),
            cost=total_cost(part.cost for part in group),
            seconds=round(sum(part.seconds for part in group), 3),
        )
        for (role, model, tier), group in sorted(groups.items(), key=lambda item: (item[0][0] != "planner", item[0]))
    )


def _lateness(late: Sequence[LateWrite]) -> Lateness | None:
    if not late:
        return None
    thinking: dict[tuple[str, Tier], float] = defaultdict(float)
    for write in late:
        for delay in write.thinking:
            thinking[delay.role, delay.tier] += delay.seconds
    return Lateness(
        writes=len(late),
        late_by=fmean(write.late_by for write in late),
        seconds=fmean(write.seconds for write in late),
        thinking=tuple(Delay(role=r, tier=t, seconds=s / len(late)) for (r, t), s in sorted(thinking.items())),
        waiting=fmean(write.waiting for write in late),
    )
