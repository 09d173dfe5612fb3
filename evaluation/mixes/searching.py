"""`search`: turns candidate models into teams, races them in a results folder, and keeps the winner."""

import itertools
import math
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, TypeAlias, Unpack, cast

from pydantic import Field, ValidationError

from ...models.spec import ModelRef, ModelSpec
from ...protocols.base import Settings
from ...protocols.errors import InputError
from ...protocols.files import explain, write_whole
from ...protocols.model import Model
from ...teams import PRESETS, Executor, Team, preset
from ...teams.spec.routing import as_model
from ..episodes.entrants import Entrant, claim, enter, has_fast_model, has_price, with_named_models
from ..results.results import Results
from ..results.rows import RESULTS_FILE, Row, read_rows
from ..sweeps.experiment import MAX_TEAMS, Experiment
from ..sweeps.plan import Plan, Sources
from ..sweeps.preflight import check_plan
from ..sweeps.progress import RunProgress
from ..sweeps.settings import Amount, Count, Options, RunSettings, run_settings
from ..sweeps.sweep import Sweep
from .belief import Mix
from .concluding import run_search
from .findings import SEARCH_FILE, TEAM_FILE, Findings
from .racing import Case, Goal, divide

Candidates: TypeAlias = ModelRef | Iterable[ModelRef]
_Choices: TypeAlias = dict[str, ModelSpec | Model | None]
_NONE = "none"
_TEAM_FILE_HEAD = "# Chosen by onbeat search."


class _Aim(Settings):
    budget: Amount
    within: Annotated[float, Field(ge=0, le=100)] | None
    holdout: Annotated[float, Field(gt=0, lt=1)]
    max_episodes: Count | None


@dataclass(frozen=True)
class Searched:
    """What `search` returns. Printing it gives the findings."""

    team: Team
    findings: Findings
    folder: Path | None

    def __str__(self) -> str:
        return str(self.findings)

    __repr__ = __str__  # a notebook shows them too


def search(
    scenarios: Sources | Experiment,
    *,
    budget: float,
    planner: Candidates = (),
    executors: Candidates = (),
    fast: Candidates = (),
    apps: Mapping[str, Candidates] | None = None,
    shape: str | None = None,
    within: float | None = None,
    holdout: float = 0.25,
    max_episodes: int | None = None,
    **options: Unpack[Options],
) -> Searched:
    """Find the best mix of the candidate models for `budget` US dollars, or the cheapest `within` so many points of it.

    An `Experiment`, or its file, gives the scenarios, the settings, and any candidates that are not given here.
    With `out`, the findings, the chosen team and the report are stored there, and the same call resumes the search.
    """
    try:
        aim = _Aim(budget=budget, within=within, holdout=holdout, max_episodes=max_episodes)
    except ValidationError as error:
        raise InputError(explain(error)) from None
    folder = None if (out := options.get("out")) is None else Path(out)
    earlier = sum(row.spent for row in read_rows(folder)) if folder and (folder / RESULTS_FILE).exists() else 0.0
    changes = {name: value for name, value in options.items() if name not in ("out", "progress")}
    if isinstance(scenarios, str | os.PathLike) and str(scenarios).lower().endswith(".toml"):
        scenarios = Experiment.load(scenarios)
    if isinstance(scenarios, Experiment):
        space = _Space(experiment := scenarios.replace(**changes))
        sources, settings = experiment.scenarios, space.settings(experiment)
    else:
        space, sources, settings = _Space(None), scenarios, run_settings(changes)
    # A sweep's cap covers its whole folder.
    settings = settings.model_copy(update={"max_cost": min(settings.max_cost or math.inf, earlier + aim.budget)})
    teams = space.teams(shape, planner, executors, fast, apps or {})
    plan = Plan([entrant for entrant, _ in teams], sources, settings)
    _check(plan, aim, folder)
    share = None if aim.within is None else aim.within / 100
    goal = Goal(aim.budget, aim.max_episodes, share, aim.holdout, settings.runs, settings.seed)
    mixes = {entrant.name: mix for entrant, (_, mix) in zip(plan.entrants, teams, strict=True)}
    with ExitStack() as stack:
        # Without `out`, a passing folder lets the cap count every round.
        place = folder or Path(stack.enter_context(TemporaryDirectory(prefix="onbeat-search-")))
        findings = run_search(mixes, _cases(plan), _Rounds(plan, place, options.get("progress")).play, goal)
    team = next(cast(Team, entrant.player) for entrant in plan.entrants if entrant.name == findings.chosen)
    team = team.replace(name=findings.chosen)
    if folder:
        write_whole(folder / SEARCH_FILE, findings.model_dump_json(indent=1) + "\n")
        write_whole(folder / TEAM_FILE, f"{_TEAM_FILE_HEAD}\n{with_named_models(team).to_toml()}")
        Results.load(folder).report()
    return Searched(team, findings, folder)


def _cases(plan: Plan) -> list[Case]:
    return [Case(entry.ref.split, entry.id, entry.ref.family) for entry in plan.entries]


def _check(plan: Plan, aim: _Aim, folder: Path | None) -> None:
    divide(_cases(plan), aim.holdout, 0)
    if folder and (file := folder / TEAM_FILE).exists() and not file.read_bytes().startswith(_TEAM_FILE_HEAD.encode()):
        raise InputError(f"{file}: the chosen team would replace this file. Move it, or give another --out.")
    for warning in check_plan(plan):
        warnings.warn(warning, stacklevel=3)
    if unpriced := [entrant.name for entrant in plan.entrants if has_price(entrant.player) is False]:
        advice = f"A model of {unpriced[0]} has no price. Give it input_price and output_price"
        if aim.within is not None:
            raise InputError(f"{advice}, or there is no telling which team is the cheapest.")
        if aim.max_episodes is None:
            warnings.warn(f"{advice}, or set --max-episodes. The budget can't limit its episodes.", stacklevel=3)


@dataclass(frozen=True)
class _Rounds:
    plan: Plan
    folder: Path
    progress: Callable[[RunProgress], None] | None

    def play(self, teams: Sequence[str], cases: Sequence[Case]) -> Sequence[Row]:
        runs = range(1, self.plan.settings.runs + 1)
        keys = [(team, case.split, case.scenario_id, run) for team in teams for case in cases for run in runs]
        return Sweep(self.plan.only(keys)).run(self.folder, self.progress).rows


class _Space:
    """Every team that the candidates make."""

    def __init__(self, experiment: Experiment | None) -> None:
        self._experiment = experiment or Experiment(scenarios=("unused",))
        grid = self._experiment.grid
        if several := [axis for axis in ("latencies", "budgets") if len(getattr(grid, axis)) > 1]:
            raise InputError(f"grid.{several[0]}: a search varies only the models. Leave one value there.")
        if self._experiment.teams:
            warnings.warn("A search mixes the models of [grid], so the teams under [teams] take no part.", stacklevel=3)

    def settings(self, experiment: Experiment) -> RunSettings:
        judge = experiment.judge
        named = experiment.models.get(judge.name, judge) if isinstance(judge, ModelSpec) else judge
        return experiment.model_copy(update={"judge": named})

    def teams(
        self,
        shape: str | None,
        planner: Candidates,
        executors: Candidates,
        fast: Candidates,
        apps: Mapping[str, Candidates],
    ) -> list[tuple[Entrant, Mix]]:
        grid = self._experiment.grid
        shape, *others = grid.shapes if shape is None else [shape.strip().lower()]
        if others or shape not in PRESETS:
            raise InputError(f"A search needs one shape. Give --shape with one of: {', '.join(PRESETS)}.")
        if reserved := {"planner", "executors", "fast"}.intersection(apps):
            raise InputError(f"apps: {min(reserved)!r} is a role and no app. Give its models under its own name.")
        asked = {
            "planner": planner or grid.planner_models,
            "executors": executors or grid.executor_models,
            "fast": fast or (grid.fast_models if has_fast_model(shape) else ()),
            **apps,
        }
        roles = {role: choices for role, models in asked.items() if (choices := self._choices(role, models))}
        if None in roles.get("planner", {_NONE: None}).values():
            raise InputError("A search needs models for the planner. Give --planner, or planner_models under [grid].")
        if "fast" in roles and not has_fast_model(shape):
            raise InputError(f"A {shape} team has no fast model. Leave the fast models out, or use routed.")
        if (count := math.prod(map(len, roles.values()))) > MAX_TEAMS:
            raise InputError(f"{count:,} teams are more than the limit of {MAX_TEAMS:,}. Name fewer models.")
        mixes = [dict(zip(roles, names, strict=True)) for names in itertools.product(*roles.values())]
        return [(self._entrant(shape, mix, roles), mix) for mix in mixes]

    def _choices(self, role: str, models: Candidates) -> _Choices:
        """A role's candidates by name. `none` leaves the role to the preset."""
        known = self._experiment.models
        is_one = isinstance(models, str | ModelSpec) or not isinstance(models, Iterable)
        choices: _Choices = {}
        for given in cast(Iterable[ModelRef], [models] if is_one else models):
            alias = given.strip() if isinstance(given, str) else None
            if alias and known and alias not in known and "/" not in alias and alias.lower() != _NONE:
                raise InputError(
                    f"{role}: {alias!r:.70} is neither PROVIDER/MODEL nor under [models]: {', '.join(known)}."
                )
            is_none = alias is not None and alias not in known and alias.lower() == _NONE
            model = None if is_none else known.get(alias or "") or as_model(given, role)
            if model not in choices.values():
                choices[claim(alias or (model.name if model else _NONE), set(choices))] = model
        return choices

    def _entrant(self, shape: str, mix: Mix, roles: Mapping[str, _Choices]) -> Entrant:
        models = {role: model for role, name in mix.items() if (model := roles[role][name]) is not None}
        planner, executor, fast = models.pop("planner"), models.pop("executors", None), models.pop("fast", None)
        team = preset(shape, planner, executor_model=executor, fast_model=fast)
        if models:
            team = team.replace(executors=Executor.per_app(cast(Executor, team.executors[0]), **models))
        aliases = {spec: alias for alias, spec in reversed(self._experiment.models.items())}
        entrant = enter(team, " ".join(f"{role}={name}" for role, name in mix.items()), aliases)
        grid = self._experiment.grid
        entrant = entrant.with_latency(grid.latencies[0]) if grid.latencies else entrant
        return entrant.with_budget(grid.budgets[0]) if grid.budgets else entrant
