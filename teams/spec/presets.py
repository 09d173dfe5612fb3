"""The teams that come with onbeat."""

from ...models.spec import ModelRef
from ...protocols.errors import InputError
from .routing import FastDeep
from .team import EVERY_APP, MECHANISMS, Executor, Limits, Planner, Team

PRESETS = ("routed", "planner", "single", "single-batch", "single-timed")
ROUTED_PRESETS = ("routed", "single-timed")
"""Those that take a fast model."""


def preset(
    name: str, model: ModelRef, *, executor_model: ModelRef | None = None, fast_model: ModelRef | None = None
) -> Team:
    """`routed`: every mechanism. `planner`: delegation alone. `single`: one ReAct agent, one tool call a step.

    `single-batch` is `single` with several calls a step. `single-timed` is one agent with every mechanism. Only it
    and `routed` use `fast_model`. A single agent has executors only for apps that Agent2Agent puts behind one.
    """
    executors = Executor.per_app(executor_model or model)
    if name in ROUTED_PRESETS:
        pair = model if fast_model is None else FastDeep(fast_model, model)
        planner = Planner(pair, apps=() if name == "routed" else EVERY_APP)
        staff = Executor.per_app(executor_model or pair)
        return Team(planner, staff, name=name, monitor=fast_model, shared_apps=["Contacts"], enabled=["programs"])
    if name == "planner":
        return Team(Planner(model), executors, name=name, disabled=MECHANISMS)
    if name in ("single", "single-batch"):
        agent = Planner(model, apps=EVERY_APP, limits=Limits(steps=80), parallel_calls=name == "single-batch")
        return Team(agent, executors, name=name, disabled=MECHANISMS)
    raise InputError(f"There is no preset team {name!r}. Choose from: {', '.join(PRESETS)}.")
