"""Two teams share rows only if all that they hold is the same."""

import functools
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from types import ModuleType

import pydantic
import pytest
from run_support import errand, errands, punctual, stored_rows

from onbeat.evaluation import evaluate
from onbeat.evaluation.episodes.entrants import identity
from onbeat.models import ScriptedModel
from onbeat.teams import CodePlanner, Executor, ExternalExecutor, FastDeep, Planner, Route, Team


class Wrapper:
    name = "wrapped"

    def __init__(self, state):
        self.state, self.itself = state, self

    async def complete(self, request):
        raise NotImplementedError

    async def act(self, world):
        await world.reply(self.state)


@dataclass(slots=True)
class Slotted:
    value: object


async def say(text, world):
    await world.reply(text)


def routed(router):
    return Team(Planner(FastDeep("rehearsal/1s", "rehearsal/9s", router=router)))


def from_source(source, **names):
    exec(source, scope := {"__name__": "notebook", **names})
    return scope["agent"]


def own_module(value):
    module = ModuleType("my_settings")
    module.TEXT = value
    return module


def typed(value):
    task = pydantic.create_model("Task", text=(str, pydantic.Field(description=value)))
    return Team(Planner("rehearsal/1s"), [Executor("X", "rehearsal/1s", task=task)])


def planned(value):
    async def plan(ctx):
        return value

    return Team(CodePlanner(plan))


MAKERS = {
    "closure": lambda value: routed(lambda step: Route("fast", value)),
    "default": lambda value: routed(lambda step, why=value: Route("fast", why)),
    "partial": lambda value: functools.partial(say, value),
    "bound method": lambda value: Wrapper(value).act,
    "wrapper": lambda value: Team(Planner(Wrapper({"prefixes": {value, "c"}}))),
    "slots": lambda value: Team(Planner(Wrapper(Slotted(value)))),
    "pattern": lambda value: Team(Planner(Wrapper(re.compile(value)))),
    "script": lambda value: Team(Planner(ScriptedModel([value]))),
    "executor": lambda value: Team(Planner("rehearsal/1s"), [ExternalExecutor("X", lambda task, world: value)]),
    "cached": lambda value: functools.cache(lambda world: value),
    "no source": lambda value: from_source(f"agent = lambda world: {value!r}"),
    "global": lambda value: from_source("agent = lambda world: TEXT", TEXT=value),
    "helper": lambda value: from_source(f"def helper(): return {value!r}\nagent = lambda world: helper()"),
    "class": lambda value: from_source(f"class A:\n text = {value!r}\n def __call__(self, w): ...\nagent = A()"),
    "module": lambda value: from_source("agent = lambda world: mine.TEXT", mine=own_module(value)),
    "task type": typed,
    "code planner": planned,
    "prompt": lambda value: Team(Planner("rehearsal/1s", prompt=lambda stock, context: value)),
}


@pytest.mark.parametrize("kind", MAKERS)
def test_a_value_that_a_team_holds_is_part_of_it(kind):
    one, again, other = (identity(MAKERS[kind](value)) for value in "aab")
    assert one == again and one.digest != other.digest and one.holds != "unknown"


@pytest.mark.slow
def test_it_is_the_same_in_another_process():
    code = "from test_identity import *; print([identity(make('a')) for make in MAKERS.values()])"
    paths = os.pathsep.join([os.path.dirname(__file__), *sys.path])
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", code], env={**os.environ, "PYTHONPATH": paths, "PYTHONHASHSEED": n}
        )
        for n in "12"
    )
    assert first == second


def test_what_cant_be_compared_is_said_and_not_reused(tmp_path):
    numbers = (number for number in range(9))

    async def agent(world):
        await world.reply(str(next(numbers)))

    for _ in range(2):
        with pytest.warns(UserWarning) as said:
            evaluate(agent, errand(), out=tmp_path)
        assert any("holds a generator object" in str(warning.message) for warning in said)
    assert [row["team"] for row in stored_rows(tmp_path)] == ["agent", "agent~2"]


def test_what_its_own_episodes_did_to_it_makes_no_other_team_but_an_edit_does(tmp_path):
    seen = []

    async def agent(world):
        seen.append(1)
        await punctual(world)

    for count in (1, 2, 3):
        evaluate(agent, errands(count), out=tmp_path)
        assert len(seen) == count
    seen.append("a hint")
    with pytest.warns(UserWarning, match="other code or state"):
        evaluate(agent, errands(3), out=tmp_path)
    assert len(seen) == 7
