"""One episode's result, and the `results.jsonl` file that holds a line for each."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal, TypeAlias, TypeVar

from pydantic import Field, ValidationError

from ...protocols.base import Record, to_json
from ...protocols.errors import InputError
from ...protocols.files import explain
from ...protocols.trace import Trace
from ...protocols.verdict import Cause, Outcome
from .metrics import Metrics, measure

ROW_VERSION = 1
RESULTS_FILE = "results.jsonl"
MAX_ROW_BYTES = 2**24
NOT_PLAYED = "Not played: the spending cap was reached first."

_T = TypeVar("_T")
EpisodeKey: TypeAlias = tuple[str, str, str, int]
"""Team, split, scenario id and run."""


class Row(Record):
    """An episode is one team's one run of one scenario. `key` names it."""

    version: int = ROW_VERSION
    scenario_id: str
    """Unique within its split: the second scenario that claims an id gets `id~2`."""
    split: str = ""
    family: str = ""
    team: str
    """Unique within a results folder."""
    shape: str = ""
    """A preset's name, `oracle`, or `custom`."""
    planner_model: str = ""
    executor_model: str = ""
    """Empty for a single agent. Several models are joined with `+`."""
    fast_model: str = ""
    latency: str = ""
    """The latency mode that the run set for every model; empty where each model kept its own."""
    budget: str = ""
    """The limits that the run set for the team, such as `cost=0.05`."""
    identity: str = ""
    """A hash of all that the team holds. Empty in rows of the first release."""
    has_price: bool | None = None
    """Every model had a price, so that a cost of zero means free. None where only the calls can tell."""
    run: int = 1
    seed: int = 0
    verdict: Outcome
    reason: str = ""
    cause: Cause | None = None
    reward: float = 0.0
    matched: float | None = None
    """The share of expected writes that were matched. None in rows of the first release, whose `reward` is that."""
    model_calls: int = 0
    trace: str | None = None
    """Relative to the results folder. None if there is no folder, or the episode could not start."""
    scenario_file: str | None = None
    """The folder's copy of the scenario, likewise."""
    stand_in: bool = False
    """A rehearsal model, a scripted model or the oracle took part: the row says nothing about model quality."""
    model_written: bool = False
    """The scenario is from the built-in suite, so the row is no Gaia2 score."""
    a2a: float = 0.0
    a2a_mode: Literal["typed", "benchmark"] | None = None
    """None unless some apps were behind agents."""
    noise: bool = False
    departures: tuple[str, ...] = ()
    """Where the settings differ from the Gaia2 paper's."""
    metrics: Metrics = Field(default_factory=Metrics)
    judge_cost: float = 0.0
    earlier_cost: float = 0.0
    """US dollars that went into attempts which ended in `error`. Both count for the spending cap, not for the team."""

    @property
    def key(self) -> EpisodeKey:
        return self.team, self.split, self.scenario_id, self.run

    @property
    def spent(self) -> float:
        """All the money that is known to have gone into the episode."""
        return self.metrics.known_cost + self.judge_cost + self.earlier_cost

    def with_trace(self, trace: Trace) -> "Row":
        """The row with the verdict and the figures of a judged trace."""
        assert trace.verdict
        verdict, metrics = trace.verdict, measure(trace)
        judged = {
            "verdict": verdict.outcome,
            "reason": verdict.reason,
            "cause": verdict.cause,
            "reward": verdict.reward,
            "matched": verdict.matched,
            "stand_in": self.stand_in or trace.header.stand_in,
        }
        return self.model_copy(update={**judged, "model_calls": metrics.model_calls, "metrics": metrics})

    def as_error(self, reason: str) -> "Row":
        """The row of an episode that left no trace."""
        return self.model_copy(update={"verdict": "error", "reason": reason, "trace": None, "reward": 0.0})

    def line(self) -> bytes:
        # Through `to_json`, which unlike pydantic takes a lone surrogate in someone's text.
        return to_json(self.model_dump()).encode(errors="replace") + b"\n"


def set_apart(rows: Iterable[Row]) -> list[Row]:
    """The rows, with `~2` after a team or a split whose name stands for a second configuration."""
    teams: dict[str, list[tuple[str, ...]]] = {}
    splits: dict[tuple[str, str], list[tuple[float, str | None, bool]]] = {}
    identities: dict[str, str] = {}
    apart: list[Row] = []
    for row in (rows := list(rows)):
        if row.identity:
            identities.setdefault(row.team, row.identity)
    for row in rows:
        # An older row has no identity, and its labels are all that can tell.
        identity = row.identity or identities.get(row.team, "")
        labels = () if identity else (row.shape, row.planner_model, row.executor_model, row.latency, row.budget)
        team = _numbered(row.team, (identity, *labels), teams.setdefault(row.team, []))
        split = _numbered(row.split, (row.a2a, row.a2a_mode, row.noise), splits.setdefault((team, row.split), []))
        is_same = (team, split) == (row.team, row.split)
        apart.append(row if is_same else row.model_copy(update={"team": team, "split": split}))
    return apart


def _numbered(name: str, meaning: _T, meanings: list[_T]) -> str:
    if meaning not in meanings:
        meanings.append(meaning)
    return f"{name}~{number + 1}" if (number := meanings.index(meaning)) else name


def read_rows(folder: str | os.PathLike[str]) -> list[Row]:
    """The rows of a results folder, or of its `results.jsonl`. Of an episode's several attempts, the last counts."""
    path = Path(folder)
    path = path if path.is_file() else path / RESULTS_FILE
    return list({row.key: row for _, _, row in scan_rows(path)}.values())


def scan_rows(path: Path) -> Iterator[tuple[int, int, Row]]:
    """Each row with the offsets at which its line starts and ends. A last line that a crash cut short is no row."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(
            f"{path}: can't read it ({error.strerror}). Give a folder that `onbeat run` or `onbeat compare` wrote."
        ) from None
    with file:
        end = 0
        for number, line in enumerate(iter(lambda: file.readline(MAX_ROW_BYTES), b""), start=1):
            start, end = end, end + len(line)
            if not (text := line.removeprefix(b"\xef\xbb\xbf").strip()):
                continue
            try:
                row = Row.model_validate_json(text)
            except ValidationError as error:
                _refuse_newer(path, number, _claimed_version(text))
                if len(line) < MAX_ROW_BYTES and not line.endswith(b"\n"):
                    return
                raise InputError(
                    f"{path}, line {number}: {explain(error)}. Remove that line; "
                    "the command that wrote the folder will then run the episode again."
                ) from None
            _refuse_newer(path, number, row.version)
            yield start, end, row


def _claimed_version(text: bytes) -> int:
    try:
        return int(json.loads(text)["version"])
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        return ROW_VERSION


def _refuse_newer(path: Path, number: int, version: int) -> None:
    if version > ROW_VERSION:
        raise InputError(
            f"{path}, line {number}: row version {version} is newer than this onbeat reads. Upgrade onbeat."
        )
