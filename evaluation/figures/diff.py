"""What changed between two sets of results, scenario by scenario."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean
from typing import Literal, NamedTuple, TypeAlias

from pydantic import computed_field

from ...protocols.base import Record
from ...protocols.errors import InputError
from ..results.rows import Row, read_rows, set_apart
from ..results.store import inside, read_run
from ..results.stored_scenarios import is_same_scenario
from . import wording
from .conclusion import FEW_CLUSTERS, MODEL_WRITTEN, REHEARSAL
from .ranking import paired, split_name
from .schema import Finding, Rate, Score
from .scores import Tallies, score_rows, tally
from .statistics import ALPHA, holm
from .table import printable, wrap

_FLIPS_SHOWN = 30
_Scenarios: TypeAlias = dict[tuple[str, str], list[Row]]
"""One team's rows, by split and scenario."""


class Flip(Record):
    """A scenario that surely passes more often, or less often, than before."""

    split: str
    scenario_id: str
    change: Literal["broke", "mended"]
    old_passed: int
    old_runs: int
    new_passed: int
    runs: int
    reason: str
    """Why it failed, on the worse side."""
    old_trace: str | None
    new_trace: str | None


class TeamDiff(Record):
    """One team before and after, on the scenarios that it met both times. Each scenario weighs the same."""

    old: str
    new: str
    scenarios: int
    clusters: int
    episodes: int
    old_rate: Rate
    new_rate: Rate
    difference: Rate
    """New minus old."""
    p_value: float | None
    adjusted_p_value: float | None
    """Holm's, over the teams. Both are None while open episodes could turn the difference round."""
    finding: Finding
    old_cost: float | None
    new_cost: float | None
    """US dollars per episode."""
    flips: tuple[Flip, ...]


class Diff(Record):
    format: Literal["onbeat-diff"] = "onbeat-diff"
    version: int = 1
    teams: tuple[TeamDiff, ...]
    only_old: tuple[str, ...]
    only_new: tuple[str, ...]
    notes: tuple[str, ...]

    @computed_field
    @property
    def regressed(self) -> bool:
        """Some team's drop is more than chance explains."""
        return any(team.finding == "worse" for team in self.teams)

    def __str__(self) -> str:
        return format_diff(self)


def diff(old: str | os.PathLike[str], new: str | os.PathLike[str]) -> Diff:
    """Compare two results folders. Teams are paired by name.

    A lone team in `old` is compared with a lone one in `new`, or with all of them if it is among them.
    """
    old_rows, new_rows = set_apart(read_rows(old)), set_apart(read_rows(new))
    try:
        found = diff_rows(old_rows, new_rows)
    except InputError as error:
        raise InputError(f"{old} and {new}: {error}") from None
    folders = [path.parent if path.is_file() else path for path in (Path(old), Path(new))]
    return found.model_copy(update={"notes": (*_other_changes(folders, old_rows, new_rows), *found.notes)})


def diff_rows(old_rows: Sequence[Row], new_rows: Sequence[Row]) -> Diff:
    old, new = _by_team(old_rows), _by_team(new_rows)
    # A changed team that is played into a used folder gets a new name beside its old one, and must not go unchecked.
    is_baseline = len(old) == 1 and (len(new) == 1 or old.keys() <= new.keys())
    names = [(*old, name) for name in new] if is_baseline else [(name, name) for name in new if name in old]
    pairs = [(before, after) for before, after in names if old[before].keys() & new[after].keys()]
    if not pairs:
        raise InputError(
            "no team met the same scenario in both. Teams are paired by name: the old ones are "
            f"{wording.listed(list(old)) or 'none'}, and the new ones {wording.listed(list(new)) or 'none'}."
        )
    teams = [_compare(old[before], new[after]) for before, after in pairs]
    adjusted = holm([1.0 if team.p_value is None else team.p_value for team in teams])
    teams = [_concluded(team, p_value) for team, p_value in zip(teams, adjusted, strict=True)]
    unshared = sum(len(old[before].keys() ^ new[after].keys()) for before, after in pairs)
    return Diff(
        teams=tuple(teams),
        only_old=tuple(name for name in old if name not in {team.old for team in teams}),
        only_new=tuple(name for name in new if name not in {team.new for team in teams}),
        notes=tuple(_notes(teams, unshared, [*old_rows, *new_rows])),
    )


def _by_team(rows: Sequence[Row]) -> dict[str, _Scenarios]:
    teams: dict[str, _Scenarios] = defaultdict(lambda: defaultdict(list))
    for row in sorted(rows, key=lambda row: row.key):
        teams[row.team][split_name(row), row.scenario_id].append(row)
    return dict(teams)


class _Side(NamedTuple):
    tallies: Tallies
    score: Score


def _side(scenarios: _Scenarios, shared: Sequence[tuple[str, str]]) -> _Side:
    tallies = {ascii(key): item for key in shared for item in tally(scenarios[key]).values()}
    rows = [row for key in shared for row in scenarios[key]]
    return _Side(tallies, score_rows(rows[0].team, "", rows, [tallies], 1))


def _compare(old: _Scenarios, new: _Scenarios) -> TeamDiff:
    shared = sorted(old.keys() & new.keys())
    before, after = _side(old, shared), _side(new, shared)
    pair = paired([after.tallies], [before.tallies])
    assert pair
    return TeamDiff(
        old=before.score.team,
        new=after.score.team,
        scenarios=len(shared),
        clusters=after.score.clusters,
        episodes=after.score.episodes,
        old_rate=before.score.pass_at_1,
        new_rate=after.score.pass_at_1,
        difference=pair.difference,
        p_value=pair.sure_p_value,
        adjusted_p_value=None,
        finding="unsettled",
        old_cost=before.score.cost_per_episode,
        new_cost=after.score.cost_per_episode,
        flips=tuple(sorted(filter(None, (_flip(old[key], new[key]) for key in shared)), key=lambda flip: flip.change)),
    )


def _concluded(team: TeamDiff, adjusted: float) -> TeamDiff:
    if team.p_value is None:
        return team
    undecided: Finding = "unsettled" if team.difference.value is None else "indistinguishable"
    finding: Finding = undecided if adjusted >= ALPHA else "better" if team.difference.least > 0 else "worse"
    return team.model_copy(update={"adjusted_p_value": adjusted, "finding": finding})


def _flip(old: Sequence[Row], new: Sequence[Row]) -> Flip | None:
    def surely_below(worse: Sequence[Row], better: Sequence[Row]) -> bool:
        return fmean(row.verdict != "fail" for row in worse) < fmean(row.verdict == "pass" for row in better)

    if not ((broke := surely_below(new, old)) or surely_below(old, new)):
        return None
    failure = next(row for row in (new if broke else old) if row.verdict == "fail")
    success = next(row for row in (old if broke else new) if row.verdict == "pass")
    return Flip(
        split=split_name(failure),
        scenario_id=failure.scenario_id,
        change="broke" if broke else "mended",
        old_passed=sum(row.verdict == "pass" for row in old),
        old_runs=len(old),
        new_passed=sum(row.verdict == "pass" for row in new),
        runs=len(new),
        reason=failure.reason,
        old_trace=(success if broke else failure).trace,
        new_trace=(failure if broke else success).trace,
    )


def _notes(teams: Sequence[TeamDiff], unshared: int, rows: Sequence[Row]) -> Iterator[str]:
    if any(team.clusters < FEW_CLUSTERS for team in teams):
        yield (
            f"Fewer than {FEW_CLUSTERS} independent scenarios or families are shared, so no drop can be told from "
            "chance. Add scenarios, or hold the score with --fail-under."
        )
    if any(team.difference.value is None for team in teams):
        yield "Some episodes are undecided or ended in error. A change counts only if it holds however they turn out."
    if unshared:
        yield f"Left out: {wording.counted(unshared, 'scenario')} that a team met on one side only."
    if any(row.stand_in for row in rows):
        yield f"{REHEARSAL.capitalize()}: stand-in models took part, which measure orchestration and never a model."
    if any(row.model_written for row in rows):
        yield f"The built-in scenarios are {MODEL_WRITTEN}."


def _other_changes(folders: Sequence[Path], old: Sequence[Row], new: Sequence[Row]) -> Iterator[str]:
    """What changed beside the teams, and so may be the cause."""
    with suppress(InputError, LookupError, TypeError):
        before, after = (read_run(folder)["config"] for folder in folders)
        changed = [name for name in ("seed", "judge") if before[name] != after[name]]
        for split in sorted(before["conditions"].keys() & after["conditions"].keys()):
            there, here = before["conditions"][split], after["conditions"][split]
            changed += [name for name in there if name in here and there[name] != here[name]]
        if changed:
            yield f"The two also differ in these settings: {', '.join(dict.fromkeys(changed))}."
    files = [{(row.split, row.scenario_id): row.scenario_file for row in rows if row.trace} for rows in (old, new)]
    edited: list[str] = []
    for key, name in files[0].items():
        with suppress(InputError, OSError):
            if name and (other := files[1].get(key)):
                is_same = is_same_scenario(inside(folders[0], name), inside(folders[1], other).read_bytes())
                edited += [] if is_same else [key[1]]
    if edited:
        yield f"These scenarios were edited between the two: {wording.listed(edited)}."


def format_diff(found: Diff) -> str:
    blocks = [list(_team_lines(team)) for team in found.teams]
    worse = [team.new for team in found.teams if team.finding == "worse"]
    answer = f"Regression: {wording.listed(worse)}." if worse else "No drop is more than chance explains."
    sides = ("old", found.only_old), ("new", found.only_new)
    alone = [
        f"Not compared, since only the {side} results have it: {wording.listed(names)}."
        for side, names in sides
        if names
    ]
    blocks += [wrap(answer), [line for note in (*alone, *found.notes) for line in wrap(note, "* ")]]
    return "\n\n".join("\n".join(lines) for lines in blocks if lines)


def _team_lines(team: TeamDiff) -> Iterator[str]:
    name = team.new if team.old == team.new else f"{team.old} -> {team.new}"
    yield from wrap(f"{name}, paired on {wording.counted(team.scenarios, 'scenario')}")
    yield (
        f"  pass@1 {wording.percent(team.old_rate)} -> {wording.percent(team.new_rate)}: "
        f"{wording.points(team.difference)} points (95% CI {wording.points_interval(team.difference)}), "
        f"p {wording.p_value(team.adjusted_p_value)}, {wording.FINDINGS[team.finding]}"
    )
    if team.old_cost or team.new_cost:
        yield f"  cost per episode {wording.dollars(team.old_cost)} -> {wording.dollars(team.new_cost)}"
    for flip in team.flips[:_FLIPS_SHOWN]:
        counts = f"{flip.old_passed}/{flip.old_runs} -> {flip.new_passed}/{flip.runs}"
        yield printable(f"  {flip.change:6}  {flip.split}  {flip.scenario_id}  {counts}")
        if flip.change == "broke":
            yield printable(f"          {' '.join(flip.reason.split()):.300}")
    if len(team.flips) > _FLIPS_SHOWN:
        yield f"  ... and {len(team.flips) - _FLIPS_SHOWN} more, which --json lists"
