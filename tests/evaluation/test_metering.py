"""No model call inside an episode or a conversation is free."""

import anyio
import pytest
from office import WAIT, call, delegate, task

from onbeat.environment import ScenarioBuilder, read
from onbeat.evaluation import evaluate, replay
from onbeat.models import ModelSpec, ScriptedModel, connect, record_usage
from onbeat.protocols import CallEnded, ChatMessage, InputError, ModelReply, ModelRequest, Trace, Usage
from onbeat.serving import ask
from onbeat.teams import ExternalExecutor, Limits, Planner, Team, bounded_think, preset

pytestmark = pytest.mark.filterwarnings("ignore:There is no judge")
QUESTION = ModelRequest([ChatMessage(role="user", content="Well?")])
DOLLAR = Usage(input_tokens=100, cost=1.0)


def paid():
    return ScriptedModel(lambda _: ModelReply(content="Hello.", usage=DOLLAR), latency=1, name="paid")


def greeting():
    builder = ScenarioBuilder("hello")
    builder.user("Hi")
    builder.reply()
    return builder.build()


def spend(team, **options):
    [row] = evaluate(team, greeting(), **options).rows
    return row.verdict, {(part.role, part.model): (part.calls, part.cost) for part in row.metrics.spend}


class Own:
    """A model that onbeat knows nothing about."""

    name = "paid"

    async def complete(self, request):
        return ModelReply(content="Hello.", usage=DOLLAR)


async def reported():
    record_usage(ModelSpec(name="paid", input_price=10_000, output_price=0), Usage(input_tokens=100))


WAYS = {
    "complete": lambda: paid().complete(QUESTION),
    "bounded_think": lambda: bounded_think(paid(), "Well?", within=5),
    "bounded_think on an object": lambda: bounded_think(Own(), "Well?", within=5),
    "record_usage": reported,
}


def with_executor(handle, **settings):
    planner = ScriptedModel(lambda request: "Hello." if request.messages[2:] else [delegate(task("Own")), WAIT])
    return Team(Planner(planner), [ExternalExecutor("Own", handle)], **settings)


@pytest.mark.parametrize("way", WAYS)
def test_calls_by_a_function_team_and_an_external_executor_are_counted_once(way):
    async def thrice(*_):
        for _ in range(3):
            await WAYS[way]()
        return "Done."

    async def function_team(world):
        await world.receive()
        await world.reply(await thrice())

    assert spend(function_team) == ("pass", {("agent", "paid"): (3, 3.0)})
    assert spend(with_executor(thrice)) == ("pass", {("planner", "scripted"): (2, 0.0), ("Own", "paid"): (3, 3.0)})


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("limits", "options"), [(Limits(cost=2.5), {}), (Limits(), {"max_cost": 2.5})])
def test_they_are_held_to_the_teams_limit_and_the_runs_cap(way, limits, options):
    async def for_ever(*_):
        while True:
            await WAYS[way]()
            await anyio.sleep(1)

    assert spend(with_executor(for_ever, limits=limits), **options)[1]["Own", "paid"][1] == 3.0


class BestOf:
    name = "wrapper"

    def __init__(self, inner, count, usage=None):
        self.inner, self.count, self.usage = inner, count, usage

    async def complete(self, request):
        reply = [await self.inner.complete(request) for _ in range(self.count)][-1]
        return reply.model_copy(update={"usage": self.usage or reply.usage})


@pytest.mark.parametrize(
    ("count", "usage", "cost"),
    [(1, None, 1), (1, Usage(), 1), (1, Usage(cost=7), 7), (3, None, 3), (3, Usage(), 3), (3, Usage(cost=3), 3)],
)
def test_a_wrapped_model_costs_what_is_called_inside_it(count, usage, cost):
    calls, costs = zip(*spend(preset("single", BestOf(paid(), count, usage)))[1].values(), strict=True)
    assert (sum(calls), sum(costs)) == (count, cost)


def test_a_wrapped_rehearsal_plays_is_labelled_and_replays(tmp_path):
    team = preset("routed", BestOf(connect("rehearsal/2s"), 1))
    [row] = evaluate(team, "builtin:time", limit=1, out=tmp_path).rows
    [plain] = evaluate(preset("routed", "rehearsal/2s"), "builtin:time", limit=1).rows
    assert (row.verdict, row.stand_in, row.model_calls) == ("pass", True, plain.model_calls)
    assert replay(tmp_path / row.trace, team).divergence is None
    with pytest.raises(InputError, match="only in an episode"):
        anyio.run(connect("rehearsal/2s").complete, QUESTION)


def test_a_call_from_a_tools_thread_is_counted_in_a_conversation(tmp_path):
    def look() -> str:
        """Ask another model."""
        record_usage("paid", DOLLAR)
        return "Fine."

    ask(
        preset("single", ScriptedModel([call("Desk__look"), "Fine."])),
        "Hi",
        {"Desk": [read(look)]},
        trace=tmp_path / "t",
    )
    ended = [event for event in Trace.load(tmp_path / "t").events if isinstance(event, CallEnded)]
    assert sum(event.reply.usage.cost for event in ended) == 1.0
