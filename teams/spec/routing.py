"""Chooses between a fast and a deep model for each call."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias, cast

from ...models.spec import ModelRef, ModelSpec
from ...protocols.durations import parse_duration
from ...protocols.errors import InputError
from ...protocols.model import ChatMessage, Model

StepKind: TypeAlias = Literal["task", "event", "question", "report", "timer", "follow_up", "check"]


@dataclass(frozen=True, slots=True)
class Step:
    """What a router knows about the call that is about to be made."""

    role: str
    plans: bool
    """The agent is a planner, not an executor."""
    kind: StepKind
    """What woke the agent. `follow_up`: it has tool results to read. `check`: it only has to confirm something."""
    seconds_left: float
    fast_seconds: float
    deep_seconds: float
    """A high quantile of each model's recent latencies."""
    errors: int = 0
    """How many replies in a row had a malformed or failed call."""
    fast_failing: bool = False
    deep_failing: bool = False
    """The model's provider has just failed."""
    chance: float = 0.0
    """A seeded draw from [0, 1), for routers that need one."""
    task: str = ""
    """The user's message, or an executor's goal."""
    messages: tuple[ChatMessage, ...] = ()
    """The last few of the agent's history, ending with the input of this step."""
    routine: bool = False
    """All that is new is that work went as planned, so the agent will most likely just wait or say that it is done."""


@dataclass(frozen=True, slots=True)
class Route:
    tier: Literal["fast", "deep"]
    reason: str = ""
    final: bool = False
    """The fast model may not hand this step up, nor race the deep one."""


Router: TypeAlias = Callable[[Step], Route]


def default_router(step: Step) -> Route:
    """Deep for planning and for getting out of trouble, if there is time; otherwise fast."""
    if step.fast_failing != step.deep_failing:
        return Route("deep" if step.fast_failing else "fast", "the other model's provider is failing")
    times = f"{step.seconds_left:.0f} s left, deep takes about {step.deep_seconds:.0f} s"
    # An event usually needs further calls after this one, so it must leave room for them. Any other deep call
    # must beat the fast one that races it, which lands half its own latency before the deadline.
    needed = step.deep_seconds + (2 if step.kind == "event" else 0.5) * step.fast_seconds
    if needed > step.seconds_left:
        return Route("fast", f"no time for deep: {times}")
    if step.errors >= 2:
        return Route("deep", f"{step.errors} replies in a row went wrong; {times}")
    if step.kind == "check" or step.routine:
        return Route("fast", "nothing new to plan")
    if not step.plans:
        return Route("fast", "an executor's routine step")
    return Route("deep", f"a planning step; {times}")


def always_fast(step: Step) -> Route:
    return Route("fast", "always fast", final=True)


def always_deep(step: Step) -> Route:
    return Route("deep", "always deep", final=True)


def random_router(step: Step) -> Route:
    return Route("fast" if step.chance < 0.5 else "deep", "a coin toss", final=True)


ROUTERS: dict[str, Router] = {
    "default": default_router,
    "always-fast": always_fast,
    "always-deep": always_deep,
    "random": random_router,
}


def as_model(model: object, place: str) -> ModelSpec | Model:
    if isinstance(model, str) and model.strip():
        return ModelSpec(name=model.strip())
    if isinstance(model, ModelSpec):
        return model
    if hasattr(model, "complete") and hasattr(model, "name"):
        return cast(Model, model)
    raise InputError(f"{place}: {model!r} is no model. Give a name such as 'openai/gpt-5.6-luna', or a ModelSpec.")


@dataclass(frozen=True)
class FastDeep:
    """Two models for one role. They may be one model at two reasoning efforts."""

    fast: ModelRef
    deep: ModelRef
    _: KW_ONLY
    router: Router | str = "default"
    """A function, or `default`, `always-fast`, `always-deep` or `random`."""
    fast_seconds: float = 5.0
    deep_seconds: float = 30.0
    """What to assume of each model's latency until it has been observed."""

    def __post_init__(self) -> None:
        for tier in ("fast", "deep"):
            object.__setattr__(self, tier, as_model(getattr(self, tier), f"FastDeep's {tier}"))
            object.__setattr__(self, f"{tier}_seconds", parse_duration(getattr(self, f"{tier}_seconds")))
        if not callable(self.router) and self.router not in ROUTERS:
            raise InputError(f"There is no router {self.router!r}. Give a function, or one of: {', '.join(ROUTERS)}.")
