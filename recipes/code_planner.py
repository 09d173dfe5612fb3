"""A planner written in Python, over two typed executors.

    python recipes/code_planner.py [MODEL]

Without a model, a few scripted rules stand in for one. They show the plumbing and say nothing of model quality.
"""

import asyncio
import sys
from dataclasses import dataclass

from pydantic import BaseModel, Field

from onbeat.environment import read, write
from onbeat.models import ScriptedModel
from onbeat.protocols import Context, Delegate, ModelRequest, ToolCall
from onbeat.serving import Conversation, Policy
from onbeat.teams import CodePlanner, Executor, PlanContext, PreparedCall, Schedule, Team


@dataclass
class Customer:
    """The dependencies: code sees them, and no model does."""

    name: str
    account: str


class Trip(BaseModel):
    """Book a cab for this trip."""

    to: str
    seats: int = Field(ge=1, le=6)


class Booked(BaseModel):
    ride_id: str


class Place(BaseModel):
    """Look up the weather at this place."""

    name: str


class Forecast(BaseModel):
    rain: bool


@write
def book(to: str, seats: int, ctx: Context[Customer]) -> str:
    """Book a cab, and return the ride's id."""
    print(f"Booked {seats} seats to {to} on account {ctx.deps.account}.")
    return "ride-7"


@read
def forecast(place: str) -> str:
    """Today's weather."""
    return f"Rain in {place}."


async def plan(ctx: PlanContext[Customer]) -> str:
    trip = await ctx.think(f"Which trip does this ask for? {ctx.text}", result=Trip, within="20s")
    if trip is None:
        return "I didn't catch where you want to go."
    cab, weather = await asyncio.gather(
        ctx.delegate("Cabs", trip, within="60s"),
        ctx.delegate("Weather", Place(name=trip.to), within="60s"),
    )
    if cab.status != "done":
        return f"I couldn't book a cab. {cab.summary}"
    reminder = PreparedCall(tool="message_user", args={"text": "Has your cab come?"})
    await ctx.orders.add(Schedule(every="1h", delay="10m", times=2, calls=[reminder]))
    advice = " Take an umbrella." if weather.status == "done" and weather.result.rain else ""
    return f"{ctx.deps.name}, your cab is {cab.result.ride_id}.{advice}"


def scripted(request: ModelRequest) -> str | list[ToolCall]:
    if not request.tools:
        return Trip(to="Leith", seats=2).model_dump_json()
    [task] = [item.message for item in request.messages[1].items if isinstance(item.message, Delegate)]
    if request.agent.startswith("Cabs"):
        work, result = ToolCall(name="Cabs__book", args=task.facts), Booked(ride_id="ride-7").model_dump()
    else:
        work, result = ToolCall(name="Weather__forecast", args={"place": task.facts["name"]}), {"rain": True}
    return [work, ToolCall(name="report", args={"summary": "Done.", "result": result})]


model = sys.argv[1] if sys.argv[1:] else ScriptedModel(scripted)
team = Team(
    CodePlanner(plan, model=model),
    [Executor("Cabs", model, task=Trip, result=Booked), Executor("Weather", model, task=Place, result=Forecast)],
    deps=lambda: Customer("Ada", "A-1042"),
)


async def main() -> None:
    async with Conversation(team, {"Cabs": [book], "Weather": [forecast]}, policy=Policy(default="allow")) as chat:
        print(await chat.ask("Get the two of us a cab to Leith."))


if __name__ == "__main__":
    asyncio.run(main())
