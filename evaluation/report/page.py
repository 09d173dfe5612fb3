"""Writes the report's folder: the page, its scripts, the figures as files, and the packed traces."""

import json
import shutil
import stat
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ...protocols.atomic import write_whole
from ...protocols.base import JsonObject
from ...protocols.errors import InputError, OnbeatError
from ..figures import table, wording
from ..figures.flat import TABLES
from ..figures.schema import OVERALL
from .charts import chart_data
from .episodes import Entry, TracePacker, entry_of_row, entry_of_trace, episode_index

if TYPE_CHECKING:
    from ..results.results import Results

PAGE = "index.html"
_HERE = Path(__file__).parent
_SCRIPTS = ("common.js", "charts.js", "lanes.js", "details.js", "timeline.js", "list.js", "main.js")
_SIGNATURE = '<meta name="generator" content="onbeat">'


def write_report(results: "Results", out: Path) -> Path:
    """The report of a run. Returns its page."""
    figures = results.figures()
    packer = _prepare(out)
    # What didn't pass comes first in the list, since that is what a reader opens.
    rows = sorted(results.rows, key=lambda row: (row.verdict == "pass", row.split, row.scenario_id, row.run, row.team))
    entries = [entry_of_row(row, results.folder, packer) for row in rows]
    write_whole(out / "figures.json", results.to_json())
    for name in TABLES:
        write_whole(out / f"{name}.csv", results.to_csv(table=name))
    charts = chart_data(figures, rows)
    splits = sorted(charts, key=lambda split: split != figures.headline_split)
    ranking = [score.team for split in splits for score in figures.scores if score.split == split]
    teams = list(dict.fromkeys(ranking))
    page = {
        "title": (results.folder or out).resolve().name,
        "figures": figures,
        "notes": figures.notes,
        "splits": splits,
        "teams": teams,
        "departures": sorted({departure for row in rows for departure in row.departures}),
    }
    data = {"teams": teams, "splits": splits, "overall": OVERALL, "charts": [charts[split] for split in splits]}
    return _finish(out, packer, entries, page, data)


def write_trace_report(source: Path, out: Path) -> tuple[Path, list[str]]:
    """The timelines of one trace, or of a folder of traces with no rows. Returns the page, and what was left out."""
    paths = sorted(source.rglob("*.jsonl")) if source.is_dir() else [source]
    loaded: list[tuple[Path, Entry]] = []
    problems: list[str] = []
    for path in paths:
        try:
            loaded.append((path, entry_of_trace(path)))
        except InputError as error:
            problems.append(str(error))
    if not loaded:
        raise InputError(
            problems[0]
            if problems
            else f"{source}: it holds no results.jsonl and no traces. Give the --out folder of a run, or a trace."
        )
    # A live conversation's trace is its owner's alone, and so is a copy of it.
    packer = _prepare(out, private=any(not path.stat().st_mode & stat.S_IROTH for path, _ in loaded))
    entries = [entry._replace(file=packer.pack(path)) for path, entry in loaded]
    notes = [f"Left out: {problem}" for problem in problems]
    page: JsonObject = {"title": source.resolve().name, "figures": None, "notes": notes, "splits": [], "teams": []}
    data: JsonObject = {"teams": sorted({entry.team for entry in entries}), "splits": [], "charts": []}
    return _finish(out, packer, entries, page, data), problems


def _prepare(out: Path, private: bool = False) -> TracePacker:
    """Claim the folder, unless that would replace a file that is no report's."""
    page, assets = out / PAGE, out / "assets"
    if out.exists() and not out.is_dir():
        raise InputError(f"{out}: this is a file. Give a folder for the report.")
    if not (page.is_file() and _SIGNATURE.encode() in page.read_bytes()):
        for name in (PAGE, "assets", "episodes", "figures.json", *(f"{name}.csv" for name in TABLES)):
            if (out / name).exists():
                raise InputError(
                    f"{out / name}: this is no onbeat report's, so it was left as it is. Give another folder."
                )
        out.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
        write_whole(page, f"<!doctype html>{_SIGNATURE}This report is unfinished. Write it again with onbeat report.")
    assets.mkdir(exist_ok=True)
    for source in [_plotly_script(), *(_HERE / name for name in ("report.css", *_SCRIPTS))]:
        shutil.copyfile(source, assets / source.name)
    return TracePacker(out / "episodes")


def _plotly_script() -> Path:
    """plotly.js from the plotly package, found without the second that importing it takes."""
    spec = find_spec("plotly")
    script = Path(spec.origin).parent / "package_data" / "plotly.min.js" if spec and spec.origin else None
    if script is None or not script.is_file():
        raise OnbeatError("The report needs the plotly package, which is missing or damaged. Reinstall onbeat.")
    return script


def _finish(out: Path, packer: TracePacker, entries: Sequence[Entry], page: JsonObject, data: JsonObject) -> Path:
    import jinja2

    # Parsed as JSON, not as code: that is quicker, and a key such as "__proto__" stays a key.
    payload = json.dumps(data | {"episodes": episode_index(entries)}, separators=(",", ":"))
    write_whole(out / "assets" / "data.js", f"const DATA = JSON.parse({json.dumps(payload)});\n")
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
        episodes=len(entries),
        stand_in=any(entry.stand_in for entry in entries),
        model_written=any(entry.model_written for entry in entries),
    )
    write_whole(out / PAGE, html)
    packer.remove_unused()
    return out / PAGE
