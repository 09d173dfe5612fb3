"""The teams that come with onbeat."""

from ...models.spec import ModelRef
from ...protocols.errors import InputError
from .routing import FastDeep
from .team import EVERY_APP, MECHANISMS, Executor, Limits, Planner, Team

PRESETS = ("routed", "planner", "single", "single-batch")


def preset(
    name: str, model: ModelRef, *, executor_model: ModelRef | None = None, fast_model: ModelRef | None = None
) -> Team:
    """`routed`: every mechanism. `planner`: delegation alone. `single`: one ReAct agent, one tool call a step.

    `single-batch` is `single` with several calls a step. Only `routed` uses `fast_model`. A single agent has
    executors only for apps that Agent2Agent puts behind one.
    """
    executors = Executor.per_app(executor_model or model)
    if name == "routed":
        if fast_model is None:
            return Team(Planner(model), executors, name=name)
        return Team(
            Planner(FastDeep(fast_model, model)),
            Executor.per_app(executor_model or FastDeep(fast_model, model)),
            name=name,
            monitor=fast_model,
        )
    if name == "planner":
        return Team(Planner(model), executors, name=name, disabled=MECHANISMS)
    if name in ("single", "single-batch"):
        agent = Planner(model, apps=EVERY_APP, limits=Limits(steps=80), parallel_calls=name == "single-batch")
        return Team(agent, executors, name=name, disabled=MECHANISMS)
    raise InputError(f"There is no preset team {name!r}. Choose from: {', '.join(PRESETS)}.")
