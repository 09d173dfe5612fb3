"""A run's rows, and everything that is derived from them."""

import json
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from ...protocols.errors import InputError, require
from ...protocols.files import read_text
from ..figures import Figures
from ..figures.flat import TableName, flat_table, to_csv
from ..figures.ranking import compute_figures
from ..figures.table import format_table
from .rows import Row, read_rows, set_apart

_RUN_FILE = "run.json"
_MAX_RUN_BYTES = 64 * 2**20


class Results:
    """What `evaluate` and `compare` return. Printing it gives the table."""

    def __init__(self, rows: Iterable[Row], folder: str | os.PathLike[str] | None = None) -> None:
        rows = tuple(rows)
        if len({row.key for row in rows}) < len(rows):
            raise InputError("Two rows have the same team, split, scenario and run. Give each team its own name.")
        self.rows: tuple[Row, ...] = tuple(set_apart(rows))
        self.folder: Path | None = None if folder is None else Path(folder)
        self._planned: int | None = None

    @classmethod
    def of_plan(cls, rows: Iterable[Row], folder: Path | None, planned: int) -> "Results":
        """The rows of one command, in a folder that may hold more."""
        results = cls(rows, folder)
        results._planned = planned
        return results

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Results":
        """Read a results folder, or its `results.jsonl`."""
        path = Path(folder)
        return cls(read_rows(path), path.parent if path.is_file() else path)

    @cached_property
    def _figures(self) -> Figures:
        return compute_figures(self.rows, self._planned or _planned_episodes(self.folder))

    def figures(self) -> Figures:
        return self._figures

    def __str__(self) -> str:
        return format_table(self._figures)

    __repr__ = __str__  # a notebook shows the table too

    def to_json(self, path: str | os.PathLike[str] | None = None) -> str:
        """Every figure, with the format's version. Also written to `path` if one is given."""
        return _written(json.dumps(self._figures.model_dump(), indent=1) + "\n", path)

    def to_csv(self, path: str | os.PathLike[str] | None = None, *, table: TableName = "scores") -> str:
        """One table as CSV that no spreadsheet runs as a formula. Also written to `path` if one is given."""
        return _written(to_csv(*flat_table(table, self._figures, self.rows)), path)

    def to_frame(self, table: TableName = "scores") -> Any:
        """One table as a pandas data frame. Needs the `frames` extra."""
        columns, records = flat_table(table, self._figures, self.rows)
        return require("pandas", "frames").DataFrame(records, columns=columns)

    def report(self, out: str | os.PathLike[str] | None = None) -> Path:
        """Write the HTML report into `out`, by default the results folder's `report/`, and return its page."""
        from ..report import write_report

        if out is None:
            if self.folder is None:
                raise InputError("These results have no folder. Name one for the report: results.report('report').")
            out = self.folder / "report"
        return write_report(self, Path(out))


def _written(text: str, path: str | os.PathLike[str] | None) -> str:
    if path is not None:
        Path(path).write_text(text, encoding="utf-8", newline="")
    return text


def _planned_episodes(folder: Path | None) -> int | None:
    """How many episodes the run set out to play, if its folder still says."""
    try:
        return int(json.loads(read_text(folder / _RUN_FILE, _MAX_RUN_BYTES))["episodes"]) if folder else None
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError):
        return None
