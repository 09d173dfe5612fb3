"""What a search found, as `search.json` stores it and the terminal prints it."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from ...protocols.base import Record
from ...protocols.errors import InputError
from ...protocols.files import explain, read_text
from ..figures import wording
from ..figures.schema import Rate

SEARCH_FILE = "search.json"
TEAM_FILE = "team.toml"
SEARCH_VERSION = 1
_MAX_BYTES = 64 * 2**20
_MOST_PRINTED = 12


class Standing(Record):
    """One candidate team when the search ended."""

    team: str
    models: dict[str, str]
    scenarios: int
    """How many it played before it was dropped."""
    passed: int
    episodes: int
    estimate: float
    """Its pass rate on all the scenarios that were chosen on, had it played them."""
    margin: float
    """Half the 95% interval of its difference from the chosen team."""
    cost: float | None
    """US dollars for an episode, likewise. None if a model has no price."""
    frontier: bool


class RoleEffect(Record):
    """What a model in a role adds to the pass rate, against the mean of that role's candidates."""

    role: str
    model: str
    effect: float
    margin: float


class Findings(Record):
    format: Literal["onbeat-search"] = "onbeat-search"
    version: int = SEARCH_VERSION
    chosen: str
    within: float | None
    """In points. If it is set, the chosen team is the cheapest within so many of the best."""
    held_out: Rate | None
    """The chosen team's pass@1 on scenarios that took no part in the choice. None if no money was left for any."""
    held_out_scenarios: tuple[tuple[str, str], ...]
    """Each one's split and id."""
    budget: float
    spent: float
    episodes: int
    errors: int
    """Episodes that ended in `error`, and counted as not passed."""
    grid_episodes: int
    """What every team on every scenario would take."""
    stand_in: bool
    model_written: bool
    standings: tuple[Standing, ...]
    """The chosen team, then the others by how long they lasted."""
    effects: tuple[RoleEffect, ...]
    notes: tuple[str, ...]

    @property
    def frontier(self) -> list[Standing]:
        """From the cheapest up."""
        return sorted((each for each in self.standings if each.frontier), key=lambda each: each.cost or 0.0)

    @property
    def conclusion(self) -> str:
        aim = "" if self.within is None else f", as the cheapest within {self.within:g} points of the best"
        return f"{'In rehearsal, the' if self.stand_in else 'The'} search chose {self.chosen}{aim}."

    @property
    def evidence(self) -> str:
        score = "No money was left to score it on other scenarios."
        if rate := self.held_out:
            score = (
                f"It passes {wording.percent(rate)} ({wording.interval(rate)}) on "
                f"{wording.counted(len(self.held_out_scenarios), 'scenario')} that took no part in the choice."
            )
        return (
            f"{score} The search used {self.episodes:,} of the grid's {self.grid_episodes:,} episodes, and "
            f"{wording.dollars(self.spent)} of {wording.dollars(self.budget)}."
        )

    def __str__(self) -> str:
        shown = [each for place, each in enumerate(self.standings) if place < _MOST_PRINTED or each.frontier]
        teams = [
            [
                each.team,
                f"{each.passed}/{each.episodes}",
                wording.percent(each.estimate),
                wording.dollars(each.cost),
                "yes" * each.frontier,
            ]
            for each in shown
        ]
        parts = [
            f"{self.conclusion}\n{self.evidence}",
            columns(["team", "passed", "estimate", "$/episode", "frontier"], teams)
            + (f"\n... and {rest} more" if (rest := len(self.standings) - len(shown)) else ""),
        ]
        if effects := [
            [f"{e.role}={e.model}", f"{e.effect * 100:+.0f}", f"{e.margin * 100:.0f}"] for e in self.effects
        ]:
            parts.append(columns(["role and model", "points", "+/-"], effects))
        return "\n\n".join([*parts, *filter(None, ["\n".join(self.notes)])])


def columns(heads: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(heads, *lines, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for first, *rest in [heads, *lines]
    )


def read_findings(folder: Path) -> Findings | None:
    """The latest search in a results folder, if there was one."""
    if not (path := folder / SEARCH_FILE).is_file():
        return None
    try:
        data = json.loads(read_text(path, _MAX_BYTES))
        if data["version"] <= SEARCH_VERSION:
            return Findings.model_validate(data)
    except (ValueError, TypeError, LookupError, RecursionError) as error:
        problem = explain(error) if isinstance(error, ValidationError) else "this is not the record of a search"
        raise InputError(f"{path}: {problem}. Run the same search again to write it anew, or delete it.") from None
    raise InputError(f"{path}: version {data['version']} is newer than this onbeat reads. Upgrade onbeat.")
