"""A team as an immutable description."""

import dataclasses
import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from hashlib import sha256
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, get_args

from pydantic import BaseModel, Field

from ...models.spec import ModelRef, ModelSpec, Resolver
from ...protocols.base import JsonObject, Settings, to_json
from ...protocols.clock import REAL_CLOCK
from ...protocols.context import Context
from ...protocols.durations import Seconds, parse_duration
from ...protocols.errors import InputError
from ...protocols.messages import Delegate, Report
from ...protocols.model import Model
from ...protocols.world import Approver, Journal, World
from .oversight import Critic, Hook, ReviewFunction, checked_hooks
from .routing import FastDeep, as_model
from .typed import check_types

if TYPE_CHECKING:
    from ..runtime.run import TeamRun

Mechanism: TypeAlias = Literal[
    "standing_orders",
    "routing",
    "hand_up",
    "racing",
    "interrupts",
    "effort_caps",
    "stale_check",
    "duplicate_check",
    "monitor",
    "fallback",
    "programs",
]
MECHANISMS: tuple[Mechanism, ...] = get_args(Mechanism)
ON_BY_DEFAULT = MECHANISMS[:10]
"""This never grows, or a saved team would change. Any other mechanism is on only where `enabled` names it."""
MissedPolicy: TypeAlias = Literal["ask", "fire", "skip"]
EVERY_APP = "*"

Instructions: TypeAlias = str | Callable[[Context], str | Awaitable[str]]
"""Added to the end of a role's prompt. A function is asked again for each user message or task."""
Prompt: TypeAlias = str | Callable[[str, Context], str | Awaitable[str]] | None
"""Replaces the stock system prompt. A function is given the stock one."""

_Change: TypeAlias = Callable[[str, ModelSpec | Model], ModelSpec | Model]
_Role = TypeVar("_Role", bound="Planner | CodePlanner | Executor")


def _names(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _settle(description: object, **values: object) -> None:
    for name, value in values.items():
        object.__setattr__(description, name, value)


def _check_function(function: Any, place: str, parameters: Sequence[str]) -> None:
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError:
        raise InputError(f"{place}: {function!r:.70} is no function of ({', '.join(parameters)}).") from None
    except ValueError:  # a built-in with no signature
        pass


def _settle_models(role: "Planner | Executor", name: str) -> None:
    for key, text, count in (("instructions", role.instructions, 1), ("prompt", role.prompt or "", 2)):
        if not isinstance(text, str):
            _check_function(text, f"{name}'s {key}", ["stock", "ctx"][-count:])
    if not isinstance(role.model, FastDeep):
        _settle(role, model=as_model(role.model, f"{name}'s model"))
    if role.fallback is not None:
        _settle(role, fallback=as_model(role.fallback, f"{name}'s fallback"))


class Limits(Settings):
    """What one task may use: a user's message for a planner or a team, a delegation for an executor.

    Everything that an agent delegates counts against its seconds, tokens and cost. A role's steps are its own;
    a team's are all its agents'.
    """

    steps: int | None = Field(default=None, gt=0)
    seconds: Seconds | None = Field(default=None, gt=0)
    tokens: int | None = Field(default=None, gt=0)
    cost: float | None = Field(default=None, gt=0)
    """US dollars. Calls with no known price count as nothing."""
    cost_per_day: float | None = Field(default=None, gt=0)
    """US dollars for all tasks together, from midnight to midnight in the conversation's zone."""

    if TYPE_CHECKING:  # what may be passed is wider than what is kept

        def __init__(
            self,
            *,
            steps: int | None = None,
            seconds: float | str | None = None,
            tokens: int | None = None,
            cost: float | None = None,
            cost_per_day: float | None = None,
        ) -> None: ...


@dataclass(frozen=True)
class Planner:
    """The agent at the top of a team."""

    model: ModelRef | FastDeep
    _: KW_ONLY
    instructions: Instructions = ""
    prompt: Prompt = None
    apps: Sequence[str] = ()
    """Apps whose tools it calls itself; `"*"` for all."""
    limits: Limits = field(default_factory=lambda: Limits(steps=200))
    fallback: ModelRef | None = None
    parallel_calls: bool = True
    """False allows one tool call a reply."""

    def __post_init__(self) -> None:
        _settle_models(self, "the planner")
        _settle(self, apps=_names(self.apps))


@dataclass(frozen=True)
class CodePlanner:
    """A planner that is a function: `async def plan(ctx: PlanContext)`. What it returns is the reply."""

    plan: Callable[[Any], Awaitable[object]]
    _: KW_ONLY
    model: ModelRef | FastDeep | None = None
    """For `ctx.think`."""
    apps: Sequence[str] = ()
    """For `ctx.call`."""
    on_event: Callable[[Any], Awaitable[object]] | None = None
    """Runs like `plan` for each notification, and for news of tasks and orders whose plan has returned."""
    limits: Limits = field(default_factory=lambda: Limits(steps=200))

    def __post_init__(self) -> None:
        _check_function(self.plan, "CodePlanner's plan", ["ctx"])
        if self.on_event is not None:
            _check_function(self.on_event, "CodePlanner's on_event", ["ctx"])
        if self.model is not None and not isinstance(self.model, FastDeep):
            _settle(self, model=as_model(self.model, "the planner's model"))
        _settle(self, apps=_names(self.apps))


@dataclass(frozen=True)
class Executor:
    """An agent that works in some apps. It is left out of a world that has none of them."""

    name: str
    model: ModelRef | FastDeep
    _: KW_ONLY
    apps: Sequence[str] | None = None
    """By default, the app that it is named after. `()` makes an executor that only thinks."""
    description: str = ""
    """What the planner is told of it."""
    instructions: Instructions = ""
    prompt: Prompt = None
    limits: Limits = field(default_factory=lambda: Limits(steps=80))
    fallback: ModelRef | None = None
    parallel_calls: bool = True
    keep_context: bool = False
    """Start each task with the history of the last one that finished."""
    task: type[BaseModel] | None = None
    """What it must be given, as a task's facts."""
    result: type[BaseModel] | None = None
    """What it must report."""

    def __post_init__(self) -> None:
        check_types(self.name, task=self.task, result=self.result)
        _settle_models(self, self.name)
        _settle(self, apps=None if self.apps is None else _names(self.apps))

    @classmethod
    def per_app(
        cls, model: "ModelRef | FastDeep | Executor", /, **others: ModelRef | FastDeep
    ) -> "tuple[Executor, ...]":
        """One executor for each app of the world, on `model` unless the app is named with another.

        Pass an `Executor` as `model` to give them all its instructions and limits too.
        """
        template = model if isinstance(model, Executor) else cls(EVERY_APP, model)
        models = {EVERY_APP: template.model, **others}
        return tuple(dataclasses.replace(template, name=app, model=own, apps=None) for app, own in models.items())


@dataclass(frozen=True)
class ExternalExecutor:
    """An executor that is a function. Its world holds only `apps`, and its writes pass the team's gate."""

    name: str
    handle: Callable[[Delegate, World], Awaitable[Report | BaseModel | str]]
    _: KW_ONLY
    apps: Sequence[str] = ()
    description: str = ""
    task: type[BaseModel] | None = None
    result: type[BaseModel] | None = None

    def __post_init__(self) -> None:
        check_types(self.name, task=self.task, result=self.result)
        _settle(self, apps=_names(self.apps))


@dataclass(frozen=True)
class Team:
    """A planner and its executors. An executor may be another team."""

    planner: Planner | CodePlanner
    executors: "Sequence[Executor | ExternalExecutor | Team]" = ()
    _: KW_ONLY
    name: str = "team"
    description: str = ""
    limits: Limits = field(default_factory=Limits)
    monitor: ModelRef | None = None
    """A cheap model that sorts notifications, so that noise doesn't wake the planner."""
    reaction_time: float = 20.0
    """Seconds in which a message or notification is to be handled, until a plan or the monitor says otherwise."""
    patience: float = 100.0
    """Seconds that a step may take when nothing is due."""
    thinking_budget: float = 150.0
    """Seconds of planning in any ten minutes of a task with standing orders. After that, every step is urgent."""
    timing_window: float | None = None
    """If set, agents are told that a timed action must land within this many seconds of its moment."""
    disabled: Sequence[Mechanism] = ()
    enabled: Sequence[Mechanism] = ()
    """Mechanisms to switch on, of those that are off by default. `disabled` wins."""
    deps: Callable[[], object] | None = None
    """Makes `ctx.deps` for each episode, and for a conversation that is given none. Only the top team's counts."""
    task: type[BaseModel] | None = None
    result: type[BaseModel] | None = None
    """As for an `Executor`, where this team is one."""
    shared_apps: Sequence[str] = ()
    """Apps that every executor may read, so that it can look a person up without going through the planner."""
    review: Critic | ReviewFunction | None = None
    """Sees each write before it is made, also in the teams under this one that have no review of their own."""
    hooks: Sequence[Hook] = ()
    """They apply to the teams under this one too."""

    def __post_init__(self) -> None:
        _check_members(self.planner, self.executors)
        check_types(self.name, task=self.task, result=self.result)
        if self.deps is not None:
            if not callable(self.deps):  # its value is not shown, since it may hold a key
                raise InputError("A team's deps is a function that makes them for each run. Write deps=lambda: ...")
            _check_function(self.deps, "A team's deps", [])
        if not isinstance(self.review, Critic | None):
            _check_function(self.review, "A team's review is a Critic or a function", ["ctx", "write"])
        off, on = set(_names(self.disabled)), set(_names(self.enabled))
        if unknown := (off | on) - set(MECHANISMS):
            raise InputError(f"There is no mechanism {min(unknown)!r}. Choose from: {', '.join(MECHANISMS)}.")
        _settle(
            self,
            executors=tuple(self.executors),
            hooks=checked_hooks(self.hooks),
            shared_apps=_names(self.shared_apps),
            disabled=tuple(name for name in ON_BY_DEFAULT if name in off),
            enabled=tuple(name for name in MECHANISMS if name in on - off and name not in ON_BY_DEFAULT),
            monitor=None if self.monitor is None else as_model(self.monitor, "the monitor"),
            reaction_time=parse_duration(self.reaction_time),
            thinking_budget=parse_duration(self.thinking_budget),
            patience=parse_duration(self.patience),
            timing_window=None if self.timing_window is None else parse_duration(self.timing_window),
        )

    async def run(self, world: World, *, resolve: Resolver | None = None, seed: int = 0) -> None:
        """Work in a world until it is over."""
        await self.start(world, resolve=resolve, seed=seed).serve()

    def start(
        self,
        world: World,
        *,
        resolve: Resolver | None = None,
        seed: int = 0,
        approve: Approver | None = None,
        journal: Journal | None = None,
        on_text: Callable[[str], None] | None = None,
        missed: MissedPolicy = "ask",
        grace: float = 60.0,
        deps: object = None,
        usual_seconds: Mapping[str, float] | None = None,
        baselines: bool | None = None,
    ) -> "TeamRun":
        """Prepare a run that a host can steer. Nothing happens until its `serve()` is awaited.

        An order that is overdue by more than `grace` seconds follows `missed`. `usual_seconds` replaces what the
        process knows of each model's latency, so that a replay starts as its recording did. `baselines` allows
        reading silent apps when a timed request comes. By default that is allowed only on a simulated clock.
        """
        from ..context.run_context import Host
        from ..runtime.run import TeamRun

        baselines = world.clock is not REAL_CLOCK if baselines is None else baselines
        host = Host(resolve, seed, approve, journal, on_text, missed, grace, deps, usual_seconds, baselines)
        return TeamRun(self, world, host)

    def uses(self, mechanism: Mechanism) -> bool:
        return mechanism not in self.disabled if mechanism in ON_BY_DEFAULT else mechanism in self.enabled

    def replace(self, **changes: Any) -> "Team":
        return dataclasses.replace(self, **changes)

    def without(self, *mechanisms: Mechanism) -> "Team":
        """The same team with these mechanisms switched off, in the teams under it too."""
        members = [member.without(*mechanisms) if isinstance(member, Team) else member for member in self.executors]
        return self.replace(disabled=(*self.disabled, *mechanisms), executors=members)

    def models(self) -> dict[str, ModelSpec | Model]:
        """Every model by its role: `planner`, `planner.fast`, `executors`, `Calendar.fallback`, `monitor`, ..."""
        found: dict[str, ModelSpec | Model] = {}
        change_models(self, found.setdefault)
        return found

    def map_models(self, change: Callable[[str, ModelSpec], ModelSpec]) -> "Team":
        """The same team with `change(role, spec)` in place of each named model."""
        return change_models(self, lambda role, model: change(role, model) if isinstance(model, ModelSpec) else model)

    def to_dict(self) -> JsonObject:
        """The team as a team file holds it. Raises `InputError` if part of it is code with no importable name."""
        from .files import dump_team

        return dump_team(self)

    @classmethod
    def from_dict(cls, data: JsonObject) -> "Team":
        from .files import parse_team

        return parse_team(data, "the team")

    def to_toml(self) -> str:
        import tomli_w

        return tomli_w.dumps(self.to_dict(), multiline_strings=True)

    def fingerprint(self) -> str:
        """A hash that is the same in every process. Functions count by their source, model objects by name."""
        from .files import dump_team

        return sha256(to_json(dump_team(self, loadable=False)).encode(errors="replace")).hexdigest()[:16]


def _check_members(planner: object, executors: Any) -> None:
    if not isinstance(planner, Planner | CodePlanner):
        raise InputError(f"A team's planner can't be {planner!r:.70}. Write Planner(model), or CodePlanner(plan).")
    kinds = (Executor, ExternalExecutor, Team)
    if isinstance(executors, (*kinds, str)) or not all(isinstance(member, kinds) for member in executors):
        raise InputError(
            "A team's executors must be a list of Executor or Team, or Executor.per_app(model). "
            "Inside a list, write *Executor.per_app(model)."
        )
    names = [member.name.casefold() for member in executors]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"Two executors are both named {repeated[0]!r}. Give each its own name.")
    if reserved := {"", "me", "planner", "monitor", "user", "world"}.intersection(names):
        raise InputError(f"An executor can't be named {min(reserved)!r}. Give it another name.")


def change_models(team: Team, change: _Change, prefix: str = "") -> Team:
    """The team with `change(role, model)` in place of every model, named or not."""
    planner = _change_role(team.planner, f"{prefix}planner", change)
    members: list[Executor | ExternalExecutor | Team] = []
    for member in team.executors:
        if isinstance(member, Team):
            member = change_models(member, change, f"{prefix}{member.name}.")
        elif isinstance(member, Executor):
            member = _change_role(member, prefix + ("executors" if member.name == EVERY_APP else member.name), change)
        members.append(member)
    monitor = None if team.monitor is None else change(f"{prefix}monitor", as_model(team.monitor, "the monitor"))
    review = team.review
    if isinstance(review, Critic):
        review = dataclasses.replace(review, model=change(f"{prefix}critic", as_model(review.model, "the critic")))
    return team.replace(planner=planner, executors=members, monitor=monitor, review=review)


def _change_role(role: _Role, name: str, change: _Change) -> _Role:
    def changed(suffix: str, model: ModelRef) -> ModelSpec | Model:
        return change(name + suffix, as_model(model, name))

    if role.model is None:
        return role
    if isinstance(pair := role.model, FastDeep):
        model = dataclasses.replace(pair, fast=changed(".fast", pair.fast), deep=changed(".deep", pair.deep))
    else:
        model = changed("", pair)
    fallback = getattr(role, "fallback", None)
    return dataclasses.replace(role, model=model, **({"fallback": changed(".fallback", fallback)} if fallback else {}))
