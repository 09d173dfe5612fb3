"""The Gaia2 leaderboard's statistics, by its own definitions. onbeat's figures differ: see docs/figures.md."""

import statistics
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ...protocols.base import JsonObject
from ..results.rows import Row

K = TypeVar("K", bound=Hashable)

STANDARD = "standard"


@dataclass(frozen=True)
class Run:
    """An episode as the leaderboard files it."""

    row: Row
    phase: str
    config: str

    @property
    def score(self) -> float | None:
        """An error scores 0, as an exception does in ARE. A run that nobody judged has no score."""
        return None if self.row.verdict == "undecided" else float(self.row.verdict == "pass")

    @property
    def status(self) -> str:
        return {"pass": "success", "undecided": "no_validation"}.get(self.row.verdict, "failed")


def grouped(runs: Iterable[Run], key: Callable[[Run], K]) -> dict[K, list[Run]]:
    groups: dict[K, list[Run]] = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    return groups


def by_group(runs: Iterable[Run]) -> dict[tuple[str, str], list[Run]]:
    return grouped(runs, lambda run: (run.phase, run.config))


def leaderboard_statistics(runs: Sequence[Run]) -> JsonObject:
    """The `statistics` and `run_configurations` of the leaderboard's report. Rates are percentages."""
    per_capability: JsonObject = {}
    configurations: list[JsonObject] = []
    for (phase, config), group in by_group(runs).items():
        key, name = (f"{config}_{phase}", f"{config} ({phase})") if config == "mini" else (config, config)
        rate = _with_spread("success_rate", _micro, group)
        per_capability[key] = {"capability": name, **_counts(group), **rate, **_passes(group), **_durations(group)}
        noisy = any(run.row.noise for run in group)
        configurations.append(
            {
                "phase_name": phase,
                "config": config,
                "a2a_app_prop": max(run.row.a2a for run in group),
                "has_tool_augmentation": noisy,
                "has_env_events": noisy,
                **_counts(group),
            }
        )
    overall = {
        **_counts(runs),
        **_passes(runs),
        **_with_spread("macro_success_rate", _macro, runs),
        **_with_spread("micro_success_rate", _micro, runs),
        **_durations(runs),
        "job_duration": 0.0,  # wall time is not recorded
    }
    return {"statistics": {"per_capability": per_capability, "global": overall}, "run_configurations": configurations}


def _scores(runs: Iterable[Run]) -> list[float]:
    return [run.score for run in runs if run.score is not None]


def _micro(runs: Sequence[Run]) -> float:
    return 100 * statistics.fmean(_scores(runs) or [0.0])


def _macro(runs: Sequence[Run]) -> float:
    return statistics.fmean(map(_micro, by_group(runs).values()))


def _with_spread(name: str, rate: Callable[[Sequence[Run]], float], runs: Sequence[Run]) -> dict[str, float]:
    """The rate, and how it varies from one run number to the next."""
    judged = (run for run in runs if run.score is not None)
    rates = [rate(repeat) for repeat in grouped(judged, lambda run: run.row.run).values()]
    deviation = statistics.stdev(rates) if len(rates) > 1 else 0.0
    return {name: rate(runs), f"{name}_std": deviation, f"{name}_sem": deviation / max(len(rates), 1) ** 0.5}


def _counts(runs: Sequence[Run]) -> dict[str, int]:
    statuses = [run.status for run in runs]
    return {
        "total_runs": len(runs),
        "validated_runs": len(_scores(runs)),
        "success_runs": statuses.count("success"),
        "failed_runs": statuses.count("failed"),
        "exception_runs": 0,  # ARE files its exceptions under `failed` too
        "no_validation_runs": statuses.count("no_validation"),
    }


def _passes(runs: Sequence[Run]) -> dict[str, float]:
    scenarios = [_scores(group) for group in grouped(runs, lambda run: (run.row.scenario_id, run.phase)).values()]
    once, always = sum(map(any, scenarios)), sum(bool(scores) and all(scores) for scores in scenarios)
    return {
        "pass_at_k": once,
        "pass_at_k_percent": 100 * once / len(scenarios),
        "pass_k": always,
        "pass_k_percent": 100 * always / len(scenarios),
        "total_scenarios": len(scenarios),
    }


def _durations(runs: Sequence[Run]) -> dict[str, float]:
    lengths = [run.row.metrics.seconds for run in runs]
    deviation = statistics.stdev(lengths) if len(lengths) > 1 else 0.0
    return {"avg_run_duration": statistics.fmean(lengths), "avg_run_duration_std": deviation}
