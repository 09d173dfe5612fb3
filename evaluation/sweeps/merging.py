"""Joins results folders into one."""

import os
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from ...protocols.errors import InputError
from ...protocols.trace import Trace
from ..results.results import Results
from ..results.rows import EpisodeKey, Row, read_rows
from ..results.store import JUDGE_CACHE, Store, inside, read_run, writing
from ..results.stored_scenarios import copy_scenario, is_same_scenario
from .growth import Layout, in_order, join


def merge(folders: Iterable[str | os.PathLike[str]], out: str | os.PathLike[str]) -> Results:
    """Copy the episodes of `folders` into `out`, which may be new or hold a study already.

    Of an episode that several folders hold, the first that didn't end in `error` is kept.
    """
    target = Path(out)
    sources = [Path(folders)] if isinstance(folders, str | os.PathLike) else [Path(folder) for folder in folders]
    if not sources:
        raise InputError("There is no folder to merge. Give at least one.")
    read = [(source, read_rows(source), read_run(source)) for source in sources]
    with Store.open(target) as store:
        config, planned = (store.run["config"], store.run.get("episodes", 0)) if store.run else (None, 0)
        chosen: dict[EpisodeKey, tuple[Path, Row]] = {row.key: (target, row) for row in store.rows()}
        scenarios = {(row.split, row.scenario_id): (target, row) for _, row in chosen.values() if row.trace}
        # Everything is checked before anything is copied.
        for source, rows, run in read:
            examples, held = {row.team: row for row in rows}, [row for _, row in chosen.values()]
            try:
                config, names = join(target, config, run["config"], examples, held)
            except InputError as error:
                raise InputError(f"{source} can't be merged. {error}") from None
            planned = max(planned, run.get("episodes", 0))
            identities = {row.team: row.identity for row in held if row.identity}
            for row in rows:
                team = names.get(row.team, row.team)
                row = row.model_copy(update={"team": team, "identity": identities.get(team, row.identity)})
                if row.trace:
                    _check_files(source, row, *scenarios.setdefault((row.split, row.scenario_id), (source, row)))
                if row.key not in chosen or chosen[row.key][1].verdict == "error" != row.verdict:
                    chosen[row.key] = source, row
        assert config is not None
        layout = Layout(store.rows())
        store.describe(config, max(planned, len(chosen)))
        with writing(target):
            rows = [row if home is target else _copy(home, row, target, layout) for home, row in chosen.values()]
            for source in sources:
                if (source / JUDGE_CACHE).is_dir() and not source.samefile(target):
                    shutil.copytree(source / JUDGE_CACHE, target / JUDGE_CACHE, dirs_exist_ok=True)
        store.replace_rows(rows := in_order(rows, config, {}))
    return Results(rows, target)


def _check_files(source: Path, row: Row, first_source: Path, first: Row) -> None:
    for name in (row.trace, row.scenario_file):
        if name is None or not inside(source, name).is_file():
            raise InputError(f"{source}: {name or 'a scenario'} is missing. Run its command again, and then merge.")
    if source is not first_source and row.scenario_file and first.scenario_file:
        ours, theirs = inside(source, row.scenario_file), inside(first_source, first.scenario_file)
        if not (is_same_scenario(ours, theirs.read_bytes()) or is_same_scenario(theirs, ours.read_bytes())):
            raise InputError(
                f"{source} and {first_source} hold different versions of scenario {row.scenario_id}, "
                "so their rows can't be pooled. `onbeat diff` compares them."
            )


def _copy(source: Path, row: Row, target: Path, layout: Layout) -> Row:
    if row.trace is None or row.scenario_file is None:
        return row.model_copy(update={"scenario_file": None})
    placed = layout.place(row)
    assert placed.trace and placed.scenario_file
    copy_scenario(inside(source, row.scenario_file), target / placed.scenario_file)
    trace = Trace.load(inside(source, row.trace))
    settings = {**trace.header.settings, "scenario_file": placed.scenario_file}
    header = trace.header.model_copy(update={"team": row.team, "settings": settings})
    replace(trace, header=header).save(target / placed.trace)
    return placed
