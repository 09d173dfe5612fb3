"""Writes the report: the page, its scripts, the figures as files, and the packed traces."""

import json
from collections import defaultdict
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ...protocols.base import JsonObject
from ...protocols.errors import InputError, OnbeatError
from ..analysis.blaming import Blame, count_blame
from ..figures import table, wording
from ..figures.diff import Diff, diff
from ..figures.flat import TABLES
from ..figures.schema import OVERALL
from ..mixes.findings import read_findings
from ..results.rows import RESULTS_FILE, Row, read_rows, set_apart
from .charts import chart_data
from .episodes import Entry, entry_of_row, entry_of_trace, episode_id, episode_index
from .files import PAGE, ReportFolder, is_private

if TYPE_CHECKING:
    from ..results.results import Results

_HERE = Path(__file__).parent
_SCRIPTS = (
    "common.js", "address.js", "charts.js", "search.js", "lanes.js", "details.js", "timeline.js", "episode.js",
    "list.js", "main.js",
)  # fmt: skip
_DATA_FILES = ("figures.json", *(f"{name}.csv" for name in TABLES))


def write_report(results: "Results", out: Path, against: Path | None = None) -> Path:
    """The report of a run, with what changed since the results folder `against`. Returns its page."""
    figures, folder = results.figures(), results.folder
    search = read_findings(folder) if folder else None
    changes = diff(against, folder) if against and folder else None
    old_folder = against.parent if against and against.is_file() else against
    old_rows = _rows_behind_flips(changes, against) if changes and against else []
    private = _holds_private(folder, results.rows) or _holds_private(old_folder, old_rows)
    report = _prepare(out, private)
    # What didn't pass comes first in the list, since that is what a reader opens.
    rows = sorted(results.rows, key=lambda row: (row.verdict == "pass", row.split, row.scenario_id, row.run, row.team))
    listed = [entry_of_row(row, folder, report) for row in rows]
    entries = [entry for entry, _ in listed] + [entry_of_row(r, old_folder, report, earlier=True)[0] for r in old_rows]
    report.write("figures.json", results.to_json())
    for name in TABLES:
        report.write(f"{name}.csv", results.to_csv(table=name))
    charts = chart_data(figures, rows)
    splits = sorted(charts, key=lambda split: split != figures.headline_split)
    ranking = [score.team for split in splits for score in figures.scores if score.split == split]
    teams = list(dict.fromkeys(ranking))
    page = {
        "title": (folder or out).resolve().name,
        "figures": figures,
        "notes": figures.notes,
        "splits": splits,
        "teams": teams,
        "departures": sorted({departure for row in rows for departure in row.departures}),
        "blame": _blame_by_split(listed),
        "search": search,
        "changes": changes,
        "against": old_folder and old_folder.resolve().name,
        "new_ids": {row.trace: episode_id(row) for row in rows if row.trace} if changes else {},
        "old_ids": {row.trace: episode_id(row, earlier=True) for row in old_rows},
    }
    data = {
        "teams": teams,
        "splits": splits,
        "overall": OVERALL,
        "charts": [charts[split] for split in splits],
        "search": search and search.model_dump(include={"chosen", "standings"}),
    }
    return _finish(report, entries, page, data)


def _rows_behind_flips(changes: Diff, old: Path) -> list[Row]:
    traces = {flip.old_trace for team in changes.teams for flip in team.flips}
    return [row for row in set_apart(read_rows(old)) if row.trace and row.trace in traces]


def _holds_private(folder: Path | None, rows: Sequence[Row]) -> bool:
    if folder is None:
        return False
    return is_private([folder, folder / RESULTS_FILE, *(folder / row.trace for row in rows if row.trace)])


def _blame_by_split(listed: Sequence[tuple[Entry, Blame | None]]) -> JsonObject:
    blames: dict[str, list[Blame]] = defaultdict(list)
    for entry, found in listed:
        if found:
            blames[entry.split].append(found)
            blames[OVERALL].append(found)
    return {split: count_blame(own) for split, own in blames.items()}


def write_trace_report(source: Path, out: Path) -> tuple[Path, list[str]]:
    """The timelines of one trace, or of a folder of traces with no rows. Returns the page, and what was left out."""
    paths = sorted(source.rglob("*.jsonl")) if source.is_dir() else [source]
    loaded: list[tuple[Path, Entry]] = []
    problems: list[str] = []
    for path in paths:
        try:
            name = path.relative_to(source).as_posix() if source.is_dir() else path.name
            loaded.append((path, entry_of_trace(path, name)))
        except InputError as error:
            problems.append(str(error))
    if not loaded:
        raise InputError(
            problems[0]
            if problems
            else f"{source}: it holds no results.jsonl and no traces. Give the --out folder of a run, or a trace."
        )
    # A live conversation's trace is its owner's alone, and so is a copy of it.
    report = _prepare(out, is_private([source, *(path for path, _ in loaded)]))
    entries: list[Entry] = []
    for path, entry in sorted(loaded, key=lambda each: each[1].began):
        file, preface = report.pack(path)
        entries.append(entry._replace(file=file, blame=preface.blame.kind if preface.blame else ""))
    notes = [f"Left out: {problem}" for problem in problems]
    page: JsonObject = {"title": source.resolve().name, "notes": notes, "splits": [], "teams": []}
    data: JsonObject = {"teams": sorted({entry.team for entry in entries}), "splits": [], "charts": []}
    return _finish(report, entries, page | dict.fromkeys(["figures", "search", "changes"]), data), problems


def _prepare(out: Path, private: bool) -> ReportFolder:
    report = ReportFolder(out, _DATA_FILES, private=private)
    for source in [_plotly_script(), *(_HERE / name for name in ("report.css", *_SCRIPTS))]:
        report.write(f"assets/{source.name}", source.read_bytes())
    return report


def _plotly_script() -> Path:
    """plotly.js from the plotly package, found without the second that importing it takes."""
    spec = find_spec("plotly")
    script = Path(spec.origin).parent / "package_data" / "plotly.min.js" if spec and spec.origin else None
    if script is None or not script.is_file():
        raise OnbeatError("The report needs the plotly package, which is missing or damaged. Reinstall onbeat.")
    return script


def _finish(report: ReportFolder, entries: Sequence[Entry], page: JsonObject, data: JsonObject) -> Path:
    import jinja2

    # Parsed as JSON, not as code: that is quicker, and a key such as "__proto__" stays a key.
    payload = json.dumps(data | {"episodes": episode_index(entries)}, separators=(",", ":"))
    report.write("assets/data.js", f"const DATA = JSON.parse({json.dumps(payload)});\n")
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = templates.get_template("page.html").render(
        page,
        scripts=_SCRIPTS,
        tables=TABLES,
        say=wording,
        table=table,
        episodes=sum(not entry.earlier for entry in entries),
        stand_in=any(entry.stand_in for entry in entries),
        model_written=any(entry.model_written for entry in entries),
    )
    report.write(PAGE, html)
    report.remove_unused()
    return report.page
