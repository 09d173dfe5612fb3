"""A team as it enters a run: with its name, and the labels that its rows carry."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any, TypeAlias

from ...models.spec import ModelSpec
from ...protocols.base import JsonObject
from ...protocols.errors import InputError
from ...protocols.model import Model
from ...protocols.world import World
from ...teams import PRESETS, Limits, Team, preset
from ...teams.spec.presets import ROUTED_PRESETS
from ...teams.spec.team import change_models
from ..rehearsal import is_rehearsal
from .identity import Identity, identify
from .oracle import ORACLE

Agent: TypeAlias = Callable[[World], Awaitable[object]]
Player: TypeAlias = Team | Agent | str
"""The only string is `"oracle"`."""
Aliases: TypeAlias = Mapping[ModelSpec, str]

CUSTOM = "custom"


@dataclass(frozen=True)
class Entrant:
    name: str
    player: Player
    shape: str = CUSTOM
    planner_model: str = ""
    executor_model: str = ""
    fast_model: str = ""
    latency: str = ""
    budget: str = ""

    def with_latency(self, mode: str | None) -> "Entrant":
        """The same team with every named model in this latency mode."""
        if mode is None or not isinstance(self.player, Team):
            return self
        team = self.player.map_models(lambda _, spec: spec.model_copy(update={"latency": mode}))
        return replace(self, player=team, latency=mode)

    def with_budget(self, budget: Limits) -> "Entrant":
        limits = budget.model_dump(exclude_none=True)
        if not limits or not isinstance(self.player, Team):
            return self
        team = self.player.replace(limits=self.player.limits.model_copy(update=limits))
        return replace(self, player=team, budget=",".join(f"{key}={value:.12g}" for key, value in limits.items()))


def enter(player: object, name: str | None = None, aliases: Aliases | None = None) -> Entrant:
    """Label any team. One that equals a preset is given that shape, so that it can serve as a baseline."""
    if isinstance(player, Entrant):
        return player if name is None else replace(player, name=name)
    if isinstance(player, Team):
        return _enter_team(player, name or player.name, aliases or {})
    if isinstance(player, str) and player == ORACLE:
        return Entrant(name or ORACLE, ORACLE, shape=ORACLE)
    if callable(player) and not isinstance(player, type):
        agent: Agent = player  # pyright: ignore[reportAssignmentType]
        return Entrant(name or getattr(agent, "__name__", type(agent).__name__), agent)
    raise InputError(
        f'{player!r:.70} is no team. Give a Team, such as preset("routed", "openai/gpt-5.6-luna") or '
        'load_team("team.toml"), an async function of a World, or "oracle".'
    )


def enter_preset(
    shape: str, model: ModelSpec, executor: ModelSpec | None, fast: ModelSpec | None, aliases: Aliases
) -> Entrant:
    """A preset on these models. A single agent's executors serve only the apps that are behind an agent."""
    if shape == ORACLE:
        return enter(ORACLE)
    executor = None if executor == model else executor
    fast = fast if has_fast_model(shape) else None
    team = preset(shape, model, executor_model=executor, fast_model=fast)
    labelled = model, executor or (None if is_single(shape) else model), fast
    return Entrant(shape, team, shape, *(_label([spec] if spec else [], aliases) for spec in labelled))


def is_single(shape: str) -> bool:
    return shape.startswith("single")


def has_fast_model(shape: str) -> bool:
    return shape in ROUTED_PRESETS


def role_kind(role: str) -> str:
    """Which of `planner`, `executor`, `fast`, `fallback` and `critic` a role of `Team.models()` is."""
    if role.endswith(".fast") or role.rpartition(".")[2] == "monitor":
        return "fast"
    if role.endswith(".fallback"):
        return "fallback"
    if role.rpartition(".")[2] == "critic":
        return "critic"
    return "planner" if role in ("planner", "planner.deep") else "executor"


def _models_by_kind(team: Team) -> dict[str, list[ModelSpec | Model]]:
    models = team.models().items()
    return {
        kind: [model for role, model in models if role_kind(role) == kind and role != "monitor"]
        for kind in ("planner", "executor", "fast")
    }


def main_models(team: Team) -> tuple[ModelSpec | Model, ModelSpec | Model | None, ModelSpec | Model | None]:
    """The planner's model, the first executor's and the first fast one."""
    planners, executors, fast = _models_by_kind(team).values()
    if not planners:
        raise InputError(f"The planner of {team.name} is code with no model, so no preset can be made from it.")
    return planners[0], next(iter(executors), None), next(iter(fast), None)


def _enter_team(team: Team, name: str, aliases: Aliases) -> Entrant:
    kinds = _models_by_kind(team)
    shape = CUSTOM
    if kinds["planner"]:  # a code planner may have no model
        planner, executor, fast = main_models(team)
        twins = (
            preset(one, planner, executor_model=own, fast_model=fast) for one in PRESETS for own in (None, executor)
        )
        shape = next((twin.name for twin in twins if _is_twin(twin, team)), CUSTOM)
    if is_single(shape) and kinds["executor"][:1] == kinds["planner"][:1]:
        kinds["executor"] = []
    modes = {model.latency if isinstance(model, ModelSpec) else None for model in team.models().values()}
    latency = (modes.pop() or "") if len(modes) == 1 else ""
    return Entrant(name, team, shape, *(_label(models, aliases) for models in kinds.values()), latency=latency)


def _is_twin(one: Team, other: Team) -> bool:
    return one.replace(name=other.name) == other


def _label(models: Iterable[ModelSpec | Model], aliases: Aliases) -> str:
    def one(model: ModelSpec | Model) -> str:
        if not isinstance(model, ModelSpec):
            return model.name
        return aliases.get(model) or (f"{model.name} ({model.effort})" if model.effort else model.name)

    return "+".join(dict.fromkeys(map(one, models)))


def named_apart(entrants: Iterable[Entrant]) -> list[Entrant]:
    """The entrants, with the labels that differ between namesakes added to their names."""
    entrants = list(entrants)
    labels = {"planner_model": "", "executor_model": "executors=", "fast_model": "fast=", "latency": "", "budget": ""}

    def said(entrant: Entrant, label: str) -> str:
        goes_without_saying = label == "executor_model" and entrant.executor_model == entrant.planner_model
        return "" if goes_without_saying else getattr(entrant, label)

    values: dict[tuple[str, str], set[str]] = {}
    for entrant in entrants:
        for label in labels:
            values.setdefault((entrant.name, label), set()).add(said(entrant, label))
    taken: set[str] = set()
    named: list[Entrant] = []
    for entrant in entrants:
        parts = [
            prefix + value
            for label, prefix in labels.items()
            if (value := said(entrant, label)) and len(values[entrant.name, label]) > 1
        ]
        named.append(replace(entrant, name=claim(" ".join([entrant.name, *parts]), taken)))
    return named


def claim(name: str, taken: set[str]) -> str:
    """Add `name` to `taken`, or else the first of `name~2`, `name~3`... that is free."""
    claimed, number = name, 1
    while claimed in taken:
        claimed = f"{name}~{(number := number + 1)}"
    taken.add(claimed)
    return claimed


def models_of(player: Player) -> list[ModelSpec | Model]:
    return list(player.models().values()) if isinstance(player, Team) else []


def is_stand_in(model: ModelSpec | Model) -> bool:
    return is_rehearsal(model) if isinstance(model, ModelSpec) else bool(getattr(model, "stand_in", False))


def uses_stand_in(player: Player) -> bool:
    return (
        isinstance(player, str) or bool(getattr(player, "stand_in", False)) or any(map(is_stand_in, models_of(player)))
    )


def real_specs(player: Player) -> list[ModelSpec]:
    """The models that will be called through LiteLLM."""
    return [model for model in models_of(player) if isinstance(model, ModelSpec) and not is_rehearsal(model)]


def identity(player: Player) -> Identity:
    """Equal for two players that would act alike, in another process too."""
    return identify(unnamed(player))


def unnamed(player: Player) -> Player:
    return player.replace(name="team") if isinstance(player, Team) else player


def _fingerprint(player: Player) -> str:
    """A hash of the settings and the code's own source. Folders of the first release know a team by this alone."""
    if isinstance(player, Team):
        return player.replace(name="team").fingerprint()
    if isinstance(player, str):
        return player
    function: object = getattr(player, "func", player)  # a partial's function
    owner: Any = function if inspect.isroutine(function) else type(function)
    try:
        source = inspect.getsource(owner)
    except (OSError, TypeError):
        source = ""
    return sha256(f"{owner.__qualname__}\n{source}".encode(errors="replace")).hexdigest()[:16]


def has_price(player: Player) -> bool | None:
    """Whether a cost of zero means free. None where only the calls can tell."""
    models = models_of(player)
    specs = [model for model in models if isinstance(model, ModelSpec)]
    if any(is_rehearsal(spec) and spec.input_price is None for spec in specs):
        return False
    return True if specs and len(specs) == len(models) else None


def with_named_models(team: Team) -> Team:
    """The team with each model object replaced by its name, which is all that a replay needs of it."""

    def name_it(_: str, model: ModelSpec | Model) -> ModelSpec:
        return model if isinstance(model, ModelSpec) else ModelSpec(name=model.name or "model")

    return change_models(team, name_it)


def describe(player: Player) -> JsonObject:
    """What a trace and `run.json` say about a team. `team` is there if data alone can rebuild it."""
    description: JsonObject = {"fingerprint": _fingerprint(player)}
    if isinstance(player, Team):
        try:
            return description | {"team": with_named_models(player).to_dict()}
        except InputError:  # it holds a function that has no name
            return description
    return description
