"""Writes a results folder in the layout of ARE's `gaia2-run`, and as the dataset that the leaderboard reads."""

import gzip
import json
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from ...environment.scenarios.scenario import Scenario
from ...protocols.base import Json, JsonObject
from ...protocols.errors import InputError
from ...protocols.trace import Trace
from ..results.rows import Row, read_rows
from ..results.store import RUN_FILE, inside, read_run, stored_scenario
from .are_trace import for_are, full_trace, lite_trace
from .folders import ExportFolder, digest, rows_to_export, slug
from .statistics import STANDARD, Run, by_group, grouped, leaderboard_statistics
from .summary import dataset_card, labels_for, summary

DATASET = "leaderboard"
_SUFFIXES = {STANDARD: "", "agent2agent": "_a2a", "noise": "_noise", "agent2agent_noise": "_a2a_noise"}


@dataclass
class Export:
    """What was written for one team."""

    team: str
    folder: Path
    episodes: int
    labels: list[str]
    traces: int = 0
    trace_folders: list[Path] = field(default_factory=list[Path])
    """The folder of each split that has traces."""
    problems: list[str] = field(default_factory=list[str])
    """Why an episode's trace is left out. Its score still counts."""


def export(
    results: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, team: str | None = None
) -> list[Export]:
    """Export each team of a results folder: into `out` if there is one team, else into a folder each inside it."""
    results, rows = rows_to_export(results, team)
    planned = read_run(results).get("episodes") if (results / RUN_FILE).exists() else None
    unplayed = max(0, planned - len(read_rows(results))) if isinstance(planned, int) else 0
    target = ExportFolder(results / "export" if out is None else Path(out))
    mixed = len({row.model_written for row in rows}) > 1
    teams = grouped((_filed(row, mixed) for row in rows), lambda run: run.row.team)
    exports: list[Export] = []
    for name, runs in teams.items():
        folder = target.root / (f"{slug(name)}_{digest(name)}" if len(teams) > 1 else "")
        exports.append(Export(name, folder, len(runs), labels_for([run.row for run in runs], unplayed)))
        _TeamWriter(results, target, exports[-1], runs).write()
    return exports


def _filed(row: Row, mixed: bool) -> Run:
    phase = "_".join(name for name, on in (("agent2agent", row.a2a), ("noise", row.noise)) if on) or STANDARD
    config = slug(row.split.rpartition(":")[2] or "custom")
    config = "mini" if config == phase else config
    return Run(row, phase, f"builtin-{config}" if mixed and row.model_written else config)


class _TeamWriter:
    def __init__(self, results: Path, target: ExportFolder, export: Export, runs: Sequence[Run]) -> None:
        self._results, self._target, self._export, self._runs = results, target, export, runs
        self._model = runs[0].row.planner_model or export.team
        self._left_out: Counter[str] = Counter()
        self._loaded: dict[str | None, Scenario] = {}

    def _scenario(self, row: Row) -> Scenario:
        if row.scenario_file not in self._loaded:  # runs come sorted by scenario, so one at a time is enough
            self._loaded = {row.scenario_file: for_are(stored_scenario(self._results, row))}
        return replace(self._loaded[row.scenario_file], id=row.scenario_id)  # the row's id is unique

    def write(self) -> None:
        export, write = self._export, self._target.write
        configs = [self._write_group(phase, config, runs) for (phase, config), runs in by_group(self._runs).items()]
        export.problems = [f"{count} left out: {problem}" for problem, count in self._left_out.items()]
        rows = [run.row for run in self._runs]
        metadata = {
            "model": self._model,
            "model_provider": self._model.partition("/")[0] if "/" in self._model else "unknown",
            "timestamp": datetime.now(UTC).isoformat(timespec="seconds"),
            "report_version": "3.0",
            "team": export.team,
            "stand_in": any(row.stand_in for row in rows),
            "model_written": any(row.model_written for row in rows),
            "labels": export.labels,
        }
        report = {"metadata": metadata, **leaderboard_statistics(self._runs)}
        text = json.dumps(report, indent=2) + "\n"
        write(export.folder / "benchmark_stats.json", text)
        write(export.folder / "submission_summary.md", summary(report))
        write(export.folder / DATASET / "computed_stats.json", text)
        write(export.folder / DATASET / "README.md", dataset_card(report, configs))

    def _write_group(self, phase: str, config: str, runs: Sequence[Run]) -> str:
        """Write one split's traces and scores, and return its name in the dataset."""
        folder, name = self._export.folder / phase / config, config + _SUFFIXES[phase]
        table = self._target.claim(self._export.folder / DATASET / name / "validation.jsonl.gz")
        lines: list[str] = []
        with gzip.open(table, "wt", encoding="ascii", compresslevel=1) as dataset:
            for run in sorted(runs, key=lambda run: run.row.key):
                path, text = self._write_traces(folder, run.row)
                outcome = _outcome(run)
                metadata = {key: value for key, value in outcome.items() if value is not None}
                line = {"task_id": run.row.scenario_id, "trace_id": path, "score": run.score, "metadata": metadata}
                lines.append(json.dumps(line) + "\n")
                dataset.write(json.dumps(outcome | _dataset_columns(run, text)) + "\n")
        self._target.write(folder / "output.jsonl", "".join(lines))
        if (folder / "hf").exists():
            self._export.trace_folders.append(folder)
        return name

    def _write_traces(self, folder: Path, row: Row) -> tuple[str | None, str | None]:
        if row.trace is None:
            return None, None
        labels = self._export.labels
        try:
            trace = Trace.load(inside(self._results, row.trace))
            text = json.dumps(full_trace(self._scenario(row), trace, self._model, labels))
        except InputError as error:
            self._left_out[str(error)] += 1
            return None, None
        name = f"{slug(row.scenario_id)}_run_{row.run}_{digest(row.team, row.split, row.scenario_id)}.json"
        self._target.write(folder / "hf" / name, text)
        self._target.write(
            folder / "lite" / name, json.dumps(lite_trace(trace, self._model, row.metrics.seconds, labels))
        )
        self._export.traces += 1
        return str((folder / "hf" / name).resolve()), text


def _outcome(run: Run) -> JsonObject:
    row, broke = run.row, run.row.verdict == "error"
    return {
        "scenario_id": row.scenario_id,
        "run_number": row.run,
        "status": run.status,
        "has_exception": broke,
        "exception_type": "OnbeatError" if broke else None,
        "exception_message": row.reason if broke else None,
        "rationale": row.reason or None,
        "stand_in": row.stand_in,
        "model_written": row.model_written,
    }


def _dataset_columns(run: Run, trace: str | None) -> dict[str, Json]:
    row = run.row
    settings = {"team", "shape", "planner_model", "executor_model", "fast_model", "latency", "a2a_mode", "departures"}
    return {
        "task_id": row.scenario_id,
        "score": run.score,
        "data": trace,
        "run_type": run.phase,
        "config": run.config,
        "phase_name": run.phase,
        "a2a_app_prop": float(row.a2a),
        "has_app_noise": row.noise,
        "has_env_noise": row.noise,
        "run_config": json.dumps(row.model_dump(include=settings)),
    }
