"""An experiment: scenarios, a grid of teams and models, and the settings of the run."""

import itertools
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError, field_validator

from ...models.latency import parse_latency
from ...models.spec import ModelSpec
from ...protocols.base import JsonObject, Settings
from ...protocols.errors import InputError
from ...protocols.files import explain, read_toml
from ...teams import PRESETS, Limits, load_team
from ..episodes.entrants import Entrant, enter, enter_preset, identity, is_single
from ..episodes.oracle import ORACLE
from .plan import Plan, Sources, find_scenarios
from .settings import RunSettings

EXPERIMENT_VERSION = 1
MAX_TEAMS = 2000

T = TypeVar("T")


def _listed(value: Any) -> Any:
    return cast(Any, value) if isinstance(value, list | tuple) else [value]


def _shape(name: str) -> str:
    if (shape := name.strip().lower()) not in (*PRESETS, ORACLE):
        raise ValueError(f"{name!r:.50} is no shape. Choose from: {', '.join(PRESETS)}, {ORACLE}")
    return shape


def _latency(mode: Any) -> str:
    parse_latency(mode)
    return mode.strip().lower() if isinstance(mode, str) else f"{mode}s"


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str) else value


def _filed(value: Any) -> Any:
    return {"file": value} if isinstance(value, str) else value


OneOrMore = Annotated[tuple[T, ...], BeforeValidator(_listed)]
Shape = Annotated[str, AfterValidator(_shape)]
Name = Annotated[str, AfterValidator(str.strip), Field(pattern=r"^[^\x00]*[^\s\x00][^\x00]*$", max_length=4096)]


class Grid(Settings):
    """Every combination is a team. A model is a key of `models` or a LiteLLM name; `none` leaves the role out."""

    shapes: OneOrMore[Shape] = Field(default=("routed",), min_length=1)
    planner_models: OneOrMore[Name] = ()
    executor_models: OneOrMore[Name] = ()
    fast_models: OneOrMore[Name] = ()
    latencies: OneOrMore[Annotated[str, BeforeValidator(_latency)]] = ()
    budgets: OneOrMore[Limits] = ()
    """With `latencies`, these also multiply the experiment's own `teams`."""


class TeamEntry(Settings):
    """A team file, or a preset with its models."""

    file: Name | None = None
    shape: Shape | None = None
    model: Name | None = None
    executor_model: Name | None = None
    fast_model: Name | None = None


class Experiment(RunSettings):
    """What an experiment file holds. docs/experiments.md describes each key."""

    version: int = EXPERIMENT_VERSION
    scenarios: OneOrMore[Name] = Field(min_length=1)
    models: dict[str, Annotated[ModelSpec, BeforeValidator(_named)]] = Field(default_factory=dict[str, ModelSpec])
    grid: Grid = Grid()
    teams: dict[Name, Annotated[TeamEntry, BeforeValidator(_filed)]] = Field(default_factory=dict[str, TeamEntry])

    @field_validator("scenarios", mode="before")
    @classmethod
    def _paths_as_text(cls, sources: Any) -> list[Any]:
        return [str(source) if isinstance(source, Path) else source for source in _listed(sources)]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Experiment":
        """Read an experiment file. The paths in it are relative to its folder."""
        data = read_toml(path)
        version = data.get("version", EXPERIMENT_VERSION)
        if isinstance(version, bool) or version not in (EXPERIMENT_VERSION, str(EXPERIMENT_VERSION)):
            raise InputError(
                f"{path}: version: this onbeat reads version {EXPERIMENT_VERSION}, not {version!r:.50}. "
                "If the file is from a later one, upgrade onbeat."
            )
        experiment = _validate(data, f"{path}: ")
        folder = Path(path).parent

        def located(source: str) -> str:
            return source if source.lower().startswith(("builtin:", "gaia2:")) else str(folder / source)

        def located_team(team: TeamEntry) -> TeamEntry:
            is_file = team.file and (team.file.lower().endswith(".toml") or ".py:" in team.file)
            return team.model_copy(update={"file": located(team.file)}) if team.file and is_file else team

        return experiment.replace(
            scenarios=tuple(map(located, experiment.scenarios)),
            teams={name: located_team(team) for name, team in experiment.teams.items()},
            files=experiment.files and folder / experiment.files,
        )

    def replace(self, **changes: Any) -> "Experiment":
        """The experiment with other values for these keys. `models` replaces only the models that it names."""
        swaps: Mapping[str, object] = changes.pop("models", {})
        if unknown := sorted(swaps.keys() - self.models.keys()):
            raise InputError(f"The experiment has no model {unknown[0]!r}. It has: {', '.join(self.models) or 'none'}.")
        return _validate({**dict(self), **changes, "models": {**self.models, **swaps}}, "")

    def plan(self, scenarios: Sources | None = None) -> Plan:
        refs = list(find_scenarios(self.scenarios if scenarios is None else scenarios, self.limit))
        has_app_agents = any(self.conditions(ref.a2a).a2a for ref in refs)
        grid = self.grid
        axes = grid.shapes, grid.planner_models, grid.executor_models, grid.fast_models
        combinations = (math.prod(len(axis) or 1 for axis in axes) + len(self.teams)) * math.prod(
            len(axis) or 1 for axis in (grid.latencies, grid.budgets)
        )
        if combinations > MAX_TEAMS:
            raise InputError(f"grid: {combinations:,} teams are more than the limit of {MAX_TEAMS:,}. Split it.")
        distinct: dict[tuple[str, str], Entrant] = {}
        for base in itertools.chain(self._grid_teams(has_app_agents), self._own_teams()):
            for latency, budget in itertools.product(grid.latencies or [None], grid.budgets or [Limits()]):
                entrant = base.with_latency(latency).with_budget(budget)
                distinct.setdefault((entrant.name, identity(entrant.player).digest), entrant)
        if not distinct:
            raise InputError("There is no team to run. Add planner_models under [grid], or a team under [teams].")
        judge = self.models.get(self.judge.name, self.judge) if isinstance(self.judge, ModelSpec) else self.judge
        if judge is not self.judge and self.judge != ModelSpec(name=self.judge.name):
            raise InputError(f"judge: give the settings of '{self.judge.name}' under [models], not here.")
        return Plan(distinct.values(), refs, self.model_copy(update={"judge": judge, "limit": None}))

    def _grid_teams(self, has_app_agents: bool) -> Iterator[Entrant]:
        grid = self.grid
        if not grid.planner_models:
            if grid.executor_models or grid.fast_models or grid.shapes not in (Grid().shapes, (ORACLE,)):
                raise InputError("grid: 'planner_models' is missing. Add it.")
            if grid.shapes == (ORACLE,):
                yield enter(ORACLE)
        axes = grid.shapes, grid.planner_models, grid.executor_models or [None], grid.fast_models or [None]
        for shape, planner, executor, fast in itertools.product(*axes):
            assert shape
            yield self._preset(
                "grid", shape, planner, None if is_single(shape) and not has_app_agents else executor, fast
            )

    def _own_teams(self) -> Iterator[Entrant]:
        for name, team in self.teams.items():
            place = f"teams.{name}"
            if team.file is None:
                entrant = self._preset(place, team.shape or "routed", team.model, team.executor_model, team.fast_model)
            elif team != TeamEntry(file=team.file):
                raise InputError(f"{place}: give a file, or else a shape and its models, but not both.")
            else:
                player = ORACLE if team.file.lower() == ORACLE else load_team(team.file)
                entrant = enter(player, aliases=self._aliases)
            yield enter(entrant, name)

    def _preset(self, place: str, shape: str, planner: str | None, executor: str | None, fast: str | None) -> Entrant:
        if shape == ORACLE:
            return enter(ORACLE)
        if (model := self._model(place, planner)) is None:
            raise InputError(f"{place}: a {shape} team needs a model for its planner.")
        return enter_preset(shape, model, self._model(place, executor), self._model(place, fast), self._aliases)

    def _model(self, place: str, name: str | None) -> ModelSpec | None:
        if name is None or name in self.models:
            return None if name is None else self.models[name]
        if name.lower() == "none":
            return None
        if self.models and "/" not in name:
            raise InputError(
                f"{place}: {name!r:.70} is neither PROVIDER/MODEL nor under [models]: {', '.join(self.models)}."
            )
        return ModelSpec(name=name)

    @property
    def _aliases(self) -> dict[ModelSpec, str]:
        return {spec: alias for alias, spec in reversed(self.models.items())}


def _validate(data: JsonObject, prefix: str) -> Experiment:
    try:
        return Experiment.model_validate(data)
    except ValidationError as error:
        raise InputError(prefix + explain(error, of=Experiment)) from None
