"""How more episodes join a results folder: which of its teams they belong to, and what their files are called."""

import json
import re
import warnings
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple, cast

from ...environment.simulation.conditions import Conditions
from ...protocols.base import Json, JsonObject
from ...protocols.errors import InputError
from ...teams import Team
from ...teams.spec.files import names_code
from ..episodes.entrants import ORACLE, claim
from ..episodes.identity import identify
from ..results.rows import Row
from ..results.store import ELSEWHERE, TRACES
from ..results.stored_scenarios import SCENARIOS

PAPER_RUNS = 3
_AFTER_RUNS = ("notifications:", "agent2agent:", "noise:", "judge:")


class Layout:
    """The paths of a folder's traces and scenarios. Those that its rows name stay as they are."""

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self._teams: dict[str, str] = {}
        self._scenarios: dict[tuple[str, str], str] = {}
        for row in rows:
            if row.trace and re.fullmatch(rf"{TRACES}/[\w~-]+/[^/]+", row.trace):
                self._teams[row.team] = PurePosixPath(row.trace).parent.name
            if row.scenario_file and re.fullmatch(rf"{SCENARIOS}/[\w~-]+\.json", row.scenario_file):
                self._scenarios[row.split, row.scenario_id] = PurePosixPath(row.scenario_file).stem
        self._team_slugs, self._scenario_slugs = set(self._teams.values()), set(self._scenarios.values())

    def scenario_file(self, split: str, scenario: str) -> str:
        return f"{SCENARIOS}/{self._scenario_slug(split, scenario)}.json"

    def place(self, row: Row) -> Row:
        """The row with the paths of its files."""
        if row.team not in self._teams:
            self._teams[row.team] = claim(_slug(row.team), self._team_slugs)
        trace = f"{TRACES}/{self._teams[row.team]}/{self._scenario_slug(row.split, row.scenario_id)}.run{row.run}.jsonl"
        return row.model_copy(update={"trace": trace, "scenario_file": self.scenario_file(row.split, row.scenario_id)})

    def _scenario_slug(self, split: str, scenario: str) -> str:
        if (split, scenario) not in self._scenarios:
            self._scenarios[split, scenario] = claim(_slug(scenario), self._scenario_slugs)
        return self._scenarios[split, scenario]


def _slug(name: str) -> str:
    """A name that every file system takes, also one that ignores letter case."""
    slug = re.sub(r"[^a-z0-9_]+", "-", name.lower()).strip("-")[:100]
    return f"{slug}_" if re.fullmatch(r"|con|prn|aux|nul|com\d|lpt\d", slug) else slug


def join(
    folder: Path, stored: JsonObject | None, config: JsonObject, examples: Mapping[str, Row], rows: Iterable[Row]
) -> tuple[JsonObject, dict[str, str]]:
    """The configuration of a folder that takes in `config`, and the folder's name for each of that one's teams.

    `examples` has a row of each team that comes, and `rows` are the folder's own.
    """
    config = json.loads(json.dumps(config))
    if stored is None:
        return config, {name: name for name in config["teams"]}
    try:
        there, here = _what_must_agree(stored, config)
        if difference := _difference(there, here):
            raise InputError(f"{folder} holds a run with another configuration: {difference}. {ELSEWHERE}")
        if stored.get("onbeat") != config.get("onbeat"):
            _say(f"{folder} was begun by onbeat {stored.get('onbeat')}, whose prompts may differ from this version's.")
        played = {row.team: row for row in rows}
        teams = {name: team for name, team in stored["teams"].items() if name in played}
        names = _name_teams(folder, teams, config["teams"], examples, played)
        splits = stored["scenarios"] | config["scenarios"]
        return stored | {
            "teams": teams | {names[name]: team for name, team in config["teams"].items()},
            "scenarios": {
                split: list(dict.fromkeys([*stored["scenarios"].get(split, ()), *config["scenarios"].get(split, ())]))
                for split in splits
            },
            "revisions": config["revisions"] | stored["revisions"],
            "runs": max(stored["runs"], config["runs"]),
            "conditions": stored["conditions"] | config["conditions"],
        }, names
    except InputError:
        raise
    except (LookupError, TypeError, AttributeError, ValueError):
        raise InputError(f"{folder}: a run.json is damaged. {ELSEWHERE}") from None


def _what_must_agree(*configs: JsonObject) -> list[JsonObject]:
    shared = [split for split in configs[0]["conditions"] if all(split in config["conditions"] for config in configs)]
    return [
        {
            "seed": config["seed"],
            "judge": config["judge"],
            "conditions": {
                split: Conditions.model_validate(config["conditions"][split]).model_dump(mode="json")
                for split in shared
            },
        }
        for config in configs
    ]


def _name_teams(
    folder: Path, stored: JsonObject, coming: JsonObject, examples: Mapping[str, Row], played: Mapping[str, Row]
) -> dict[str, str]:
    marks = {name: _Marks.of(team) for name, team in stored.items()}
    wanted = {name: _Marks.of(team) for name, team in coming.items()}
    names = {name: name for name in coming if name in marks and wanted[name].match(marks[name])}
    for name in coming:  # a grid that grows calls its teams by longer names
        free = (old for old in stored if wanted[name].match(marks[old]) and old not in names.values())
        if name not in names and (old := next(free, None)) is not None:
            names[name] = old
    taken = {*played, *coming}
    for name in [name for name in coming if name not in names]:
        if name not in played:
            names[name] = name
            continue
        labels = _telling_labels(examples[name], played[name]) if name in examples else []
        names[name] = claim(" ".join([name, *labels]), taken)
        if not labels:
            _say(
                f'{folder} holds a team "{name}", but {_why_apart(stored.get(name, {}), coming[name])}. '
                f'Its rows are kept and not reused, and this team is stored as "{names[name]}".'
            )
    return names


class _Marks(NamedTuple):
    """What a `run.json` tells of a team. The first release recorded no `identity` or `holds`."""

    holds: str | None
    identity: str | None
    source: str
    """A hash of the settings and of each function's own source."""
    settings: str | None
    """For a team with no code: the same in every version of onbeat."""

    @classmethod
    def of(cls, team: JsonObject) -> "_Marks":
        holds, settings = team.get("holds"), ORACLE if team["fingerprint"] == ORACLE else None
        if holds in ("data", None) and "team" in team and not names_code(team["team"]):
            with suppress(InputError):
                settings = identify(Team.from_dict(team["team"]).replace(name="team")).digest
        return cls(holds, team.get("identity"), team["fingerprint"], settings)

    def match(self, other: "_Marks") -> bool:
        if self.settings and other.settings:
            return self.settings == other.settings
        if self.identity and other.identity:
            return self.identity == other.identity
        # The source is the whole of a team only if its code captures nothing.
        return "code" in (self.holds, other.holds) and self.source == other.source


def _telling_labels(row: Row, other: Row) -> list[str]:
    prefixes = {"planner_model": "", "executor_model": "executors=", "fast_model": "fast=", "latency": "", "budget": ""}
    if row.executor_model == row.planner_model != other.planner_model:
        del prefixes["executor_model"]
    return [
        prefix + (own or "none")
        for label, prefix in prefixes.items()
        if (own := getattr(row, label)) != getattr(other, label) and (own or prefix)
    ]


def _why_apart(stored: JsonObject, coming: JsonObject) -> str:
    if difference := "team" in stored and "team" in coming and _difference(stored["team"], coming["team"], "team"):
        return f"with other settings: {difference}"
    if {stored.get("holds"), coming.get("holds")} & {None, "unknown"}:
        return "onbeat can't tell whether its code and state were the same"
    return "with other code or state"


def _say(warning: str) -> None:
    warnings.warn(warning, stacklevel=2)


def _difference(stored: Json, wanted: Json, place: str = "") -> str | None:
    """The first place at which two settings differ, in words."""
    if stored == wanted:
        return None
    if isinstance(stored, dict) and isinstance(wanted, dict):
        there, here = cast(JsonObject, stored), cast(JsonObject, wanted)
        differences = (_difference(there.get(key), here.get(key), f"{place}.{key}".lstrip(".")) for key in there | here)
        return next(filter(None, differences), None)
    return f"{place} is {_shown(stored)} there and {_shown(wanted)} here"


def _shown(value: Json) -> str:
    return "unset" if value is None else f"{json.dumps(value, ensure_ascii=False):.100}"


def in_order(rows: Iterable[Row], config: JsonObject, least_runs: Mapping[str, int]) -> list[Row]:
    """By scenario, run and team, each with the number of runs that its team has on its split by now."""
    rows = list(rows)
    teams = {name: place for place, name in enumerate(config["teams"])}
    scenarios: dict[tuple[str, str], int] = {}
    runs: dict[tuple[str, str], int] = {}
    for row in rows:
        scenarios.setdefault((row.split, row.scenario_id), len(scenarios))
        runs[row.team, row.split] = max(runs.get((row.team, row.split), least_runs.get(row.team, 1)), row.run)
    rows.sort(key=lambda row: (scenarios[row.split, row.scenario_id], row.run, teams.get(row.team, len(teams))))
    return [_with_runs(row, runs[row.team, row.split]) for row in rows]


def _with_runs(row: Row, runs: int) -> Row:
    others = [text for text in row.departures if not text.startswith("runs:")]
    place = next((place for place, text in enumerate(others) if text.startswith(_AFTER_RUNS)), len(others))
    departures = (*others[:place], *[f"runs: {runs}, not {PAPER_RUNS}"] * (runs != PAPER_RUNS), *others[place:])
    return row if departures == row.departures else row.model_copy(update={"departures": departures})
