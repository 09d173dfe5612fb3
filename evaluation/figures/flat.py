"""The figures as flat tables, for CSV and data frames."""

import csv
import io
from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias, get_args

from pydantic import BaseModel

from ...protocols.base import JsonObject
from ...protocols.errors import InputError
from ..results.metrics import Metrics, Spend
from ..results.rows import Row
from .schema import Difference, Figures, Lateness, Rate, Score, Span

TableName: TypeAlias = Literal["scores", "differences", "spend", "causes", "lateness", "episodes"]
TABLES: tuple[TableName, ...] = get_args(TableName)

_NESTED = {"causes", "spend", "lateness", "late", "metrics", "thinking"}
_CELL = ("team", "split", "stand_in", "model_written")


def flat_table(name: TableName, figures: Figures, rows: Sequence[Row]) -> tuple[list[str], list[JsonObject]]:
    """A table's columns, which don't depend on the data, and its records."""
    if name not in TABLES:
        raise InputError(f"There is no table {name!r}. Choose one of: {', '.join(TABLES)}.")
    if name == "scores":
        return _columns(Score), [_flatten(score) for score in figures.scores]
    if name == "differences":
        return _columns(Difference), [_flatten(item) for item in figures.differences]
    if name == "episodes":
        columns = list(dict.fromkeys([*_columns(Row), *_columns(Metrics)]))
        return columns, [_flatten(row.metrics) | _flatten(row) for row in rows]
    own_columns, parts = {
        "spend": (_columns(Spend), _spend),
        "causes": (["cause", "episodes"], _causes),
        "lateness": (["late_writes", "late_by", "role", "tier", "seconds"], _lateness),
    }[name]
    records = [{key: getattr(score, key) for key in _CELL} | part for score in figures.scores for part in parts(score)]
    return [*_CELL, *own_columns], records


def _spend(score: Score) -> Iterator[JsonObject]:
    return map(_flatten, score.spend)


def _causes(score: Score) -> Iterator[JsonObject]:
    return ({"cause": cause, "episodes": count} for cause, count in score.causes.items())


def _lateness(score: Score) -> Iterator[JsonObject]:
    late: Lateness | None = score.lateness
    if late:
        shared = {"late_writes": late.writes, "late_by": late.late_by}
        yield from (shared | _flatten(delay) for delay in late.thinking)
        yield shared | {"role": None, "tier": "waiting", "seconds": late.waiting}


def _columns(kind: type[BaseModel]) -> list[str]:
    columns: list[str] = []
    for name, field in kind.model_fields.items():
        if name not in _NESTED:
            spans = [option for option in (field.annotation, *get_args(field.annotation)) if option in (Span, Rate)]
            columns += [name, *(f"{name}_{part}" for span in spans for part in span.model_fields)]
    return columns


def _flatten(record: BaseModel) -> JsonObject:
    flat: JsonObject = {}
    for name, value in record:
        if isinstance(value, Span):
            flat |= {name: value.value} | {f"{name}_{part}": number for part, number in value}
        elif name not in _NESTED:
            flat[name] = "; ".join(value) if name == "departures" else value
    return flat


def to_csv(columns: Sequence[str], records: Sequence[JsonObject]) -> str:
    text = io.StringIO()
    # Quoted throughout: a spreadsheet set to split on semicolons would otherwise find new cells inside a text.
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(columns)
    writer.writerows([_inert(record.get(column)) for column in columns] for record in records)
    return text.getvalue()


def _inert(cell: object) -> object:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. Numbers keep their sign."""
    if not isinstance(cell, str):
        return cell
    cell = cell.replace("\0", "\\x00").encode(errors="backslashreplace").decode()
    risky = cell.startswith(("\t", "\r", "\n")) or cell.lstrip().startswith(tuple("=+-@＝＋－＠"))
    return f"'{cell}" if risky else cell
