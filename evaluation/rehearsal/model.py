"""`rehearsal/20s`: a stand-in that always decides correctly, and takes 20 simulated seconds to do so."""

from dataclasses import dataclass
from functools import partial
from random import Random
from urllib.parse import parse_qsl

import anyio
from pydantic import Field, ValidationError

from ...environment.scenarios.scenario import USER_APP, Scenario
from ...environment.simulation.notifications import Level
from ...environment.simulation.world import Simulation
from ...models.latency import Latency, parse_latency
from ...models.spec import ModelSpec
from ...protocols.base import Settings, to_json
from ...protocols.durations import Seconds
from ...protocols.errors import InputError
from ...protocols.events import Action
from ...protocols.files import explain
from ...protocols.items import Proposal, Query, Status
from ...protocols.model import Model, ModelReply, ModelRequest, Tool, ToolCall, Usage
from ...protocols.world import SEND_TO_USER, World
from ..plans.observations import Observations
from ..plans.parts import Outline
from ..plans.plan import solve
from ..plans.progress import holds
from ..solvers import solver_for
from .memory import Memory
from .oracle_path import oracle_path
from .programming import hand_up_for_program, handed_over, program_calls
from .programs.questions import answer
from .replies import decide
from .side_roles import review, sort
from .situation import Situation

PREFIX = "rehearsal/"
UNFOUNDED = "No read showed these values, so they come from the reference solution: "
CHARS_PER_TOKEN = 4
_TYPICAL_REPLY_TOKENS = 50


class _Options(Settings):
    seconds: Seconds = Field(ge=0.1)
    slip: float = Field(default=0.0, ge=0, le=1)
    """The chance that a reply has a mistake."""
    sigma: float = Field(default=0.0, ge=0, le=3)
    """Makes latencies log-normal around their median."""


def is_rehearsal(spec: ModelSpec) -> bool:
    return spec.name.startswith(PREFIX)


def check_rehearsal_name(spec: ModelSpec) -> _Options:
    seconds, _, query = spec.name.removeprefix(PREFIX).partition("?")
    try:
        return _Options.model_validate({**dict(parse_qsl(query, keep_blank_values=True)), "seconds": seconds})
    except ValidationError as error:
        raise InputError(
            f"{spec.name}: {explain(error)}. Name it like rehearsal/20s, or 'rehearsal/3s?slip=0.1&sigma=0.5'."
        ) from None


class Rehearsal:
    """Makes the rehearsal models of one episode, and holds its plan and each agent's memory."""

    def __init__(self, scenario: Scenario, simulation: Simulation, world: World, seed: int, level: Level) -> None:
        self._solver = solver_for(scenario) or oracle_path(scenario)
        self._events, self._offered_name = simulation.events, simulation.offered_name
        self._clock, self._zone = world.clock, world.timezone
        self._level: Level = level
        self._seed = f"{seed}/{scenario.id}"
        self._outlines: dict[int, Outline] = {}
        self._memories: dict[str, Memory] = {}
        self._sizes: dict[int, tuple[Tool, int]] = {}

    def model(self, spec: ModelSpec) -> Model:
        options = check_rehearsal_name(spec)
        latency = parse_latency(spec.latency) or Latency(options.seconds)
        return _RehearsalModel(spec, options, latency, self, Random(f"{self._seed}/{spec.name}"))

    def reply(self, request: ModelRequest, latency: float, usual_seconds: float) -> ModelReply:
        items = [item for message in request.messages[-3:] for item in message.items]
        if proposal := next((item.message for item in items if isinstance(item.message, Proposal)), None):
            return ModelReply(tool_calls=(review(self._outline(), proposal, self._tool_name),))
        if query := next((item.message for item in items if isinstance(item.message, Query)), None):
            said, is_unfounded = answer(self._outline(), query.question, query.about)
            return ModelReply(
                content=to_json({**said, "note": UNFOUNDED + to_json([*said.values()])} if is_unfounded else said)
            )
        memory = self._memory(request)
        outline = self._outline(len(memory.seen.asked) if memory.status.now else 0)
        if any(tool.name == "sort" for tool in request.tools):
            return ModelReply(tool_calls=(sort(outline, memory.seen.notices),))
        situation = partial(Situation, outline, memory, request, self._clock.now(), latency)
        now = situation(handed_over(memory.meanwhile) if memory.program == "none" else 0.0)
        if not (calls := program_calls(now, request, usual_seconds)):
            hand_up = hand_up_for_program(now, request)
            if hand_up and "meanwhile" in hand_up.args:
                now = situation(handed_over(hand_up.args["meanwhile"]))
                calls = [*(made for made in decide(now, request) if made.name != "wait"), hand_up]
            else:
                calls = [hand_up] if hand_up else decide(now, request)
        used = [value for value in now.progress.unfounded if holds([made.args for made in calls], value)]
        return ModelReply(content=UNFOUNDED + to_json(used) if used else "", tool_calls=tuple(calls))

    def size_of(self, tool: Tool) -> int:
        """The characters that a provider is sent. The tool is kept, so that no other gets its id."""
        if id(tool) not in self._sizes:
            sent = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
            self._sizes[id(tool)] = tool, len(to_json(sent))
        return self._sizes[id(tool)][1]

    def _outline(self, messages: int = 0) -> Outline:
        """The plan for the user's first messages, or for all so far. It stands for what a brief would say in words."""
        if messages not in self._outlines:
            actions = (event for event in self._events if isinstance(event, Action))
            asked = [action for action in actions if action.source == "user"][: messages or None]
            messages = len(asked)
            if messages not in self._outlines:
                words = [str(action.args.get("content") or "") for action in asked]
                self._outlines[messages] = Outline(solve(self._solver, words, asked[0].time))
        return self._outlines[messages]

    def _memory(self, request: ModelRequest) -> Memory:
        items = (item.message for message in reversed(request.messages) for item in reversed(message.items))
        status = next((item for item in items if isinstance(item, Status)), None)
        memory = self._memories.get(request.agent)
        # A racer's prompt may be older than the agent's newest, and the monitor's stands alone.
        if memory is None or status is None or status.now < memory.status.now:
            memory = Memory(request.agent, Observations(self._tool_name, self._level), self._zone)
            self._memories.setdefault(request.agent, memory)
        memory.read(request)
        return memory

    def _tool_name(self, app: str, function: str) -> str:
        return SEND_TO_USER if app == USER_APP else self._offered_name(app, function)


@dataclass
class _RehearsalModel:
    _spec: ModelSpec
    _options: _Options
    _latency: Latency
    _rehearsal: Rehearsal
    _chance: Random
    stand_in = True

    @property
    def name(self) -> str:
        return self._spec.name

    async def complete(self, request: ModelRequest) -> ModelReply:
        options = self._options
        # It knows its usual speed, but not this call's. If that varies it expects a quick one, lest it be early.
        usual = self._latency.of(_TYPICAL_REPLY_TOKENS)
        reply = self._rehearsal.reply(request, usual / (1 + 4 * options.sigma), usual)
        calls = list(reply.tool_calls)
        if self._chance.random() < options.slip and calls:
            calls = _slip(calls, request, self._chance)
        usage = self._usage(request, calls, "" if calls else reply.content)
        await anyio.sleep(
            round(self._latency.of(usage.output_tokens) * self._chance.lognormvariate(0, options.sigma), 3)
        )
        return ModelReply(content=reply.content, tool_calls=tuple(calls), usage=usage)

    def _usage(self, request: ModelRequest, calls: list[ToolCall], text: str) -> Usage:
        read = sum(len(message.content) + sum(map(_size, message.tool_calls)) for message in request.messages)
        read = (read + sum(map(self._rehearsal.size_of, request.tools))) // CHARS_PER_TOKEN
        written = (len(text) + sum(map(_size, calls))) // CHARS_PER_TOKEN
        spec = self._spec
        cost = (read * (spec.input_price or 0) + written * (spec.output_price or 0)) / 1e6
        return Usage(input_tokens=read, output_tokens=written, cost=cost)


def _size(call: ToolCall) -> int:
    return len(call.name) + len(to_json(call.args))


def _slip(calls: list[ToolCall], request: ModelRequest, chance: Random) -> list[ToolCall]:
    """One of the mistakes that fit the first call: garbled arguments, a task given twice, or a wrong value."""
    first = calls[0]
    tool = next((tool for tool in request.tools if tool.name == first.name), None)
    slips = [first.model_copy(update={"args": {}, "unparsed": to_json(first.args)[:-1]})]
    if first.name == "delegate":
        twin = {**first.args["tasks"][0], "id": f"again|{first.args['tasks'][0]['id']}"}
        slips.append(first.model_copy(update={"args": {**first.args, "tasks": [*first.args["tasks"], twin]}}))
    texts = [name for name, value in first.args.items() if isinstance(value, str) and value]
    if tool and tool.writes and texts:
        slips.append(first.model_copy(update={"args": {**first.args, texts[0]: first.args[texts[0]][::-1]}}))
    return [chance.choice(slips), *calls[1:]]
