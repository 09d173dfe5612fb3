"""`rehearsal/20s`: a stand-in that always decides correctly, and takes 20 simulated seconds to do so."""

from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from urllib.parse import parse_qsl

import anyio
from pydantic import Field, ValidationError

from ...environment.scenarios.scenario import Scenario
from ...environment.simulation.notifications import Level
from ...models.latency import Latency, parse_latency
from ...models.spec import ModelSpec
from ...protocols.base import JsonObject, Settings, to_json
from ...protocols.durations import Seconds
from ...protocols.errors import InputError
from ...protocols.files import explain
from ...protocols.model import Model, ModelReply, ModelRequest, Tool, ToolCall, Usage
from .replies import decide
from .script import Script
from .view import View

PREFIX = "rehearsal/"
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
    """Makes the rehearsal models of one episode."""

    def __init__(
        self, scenario: Scenario, offered_name: Callable[[str, str], str], seed: int, notifications: Level = "medium"
    ) -> None:
        self._script = Script(scenario, offered_name, notifications)
        self._seed = f"{seed}/{scenario.id}"
        self._parsed: dict[str, list[JsonObject]] = {}

    def model(self, spec: ModelSpec) -> Model:
        options = check_rehearsal_name(spec)
        latency = parse_latency(spec.latency) or Latency(options.seconds)
        return _RehearsalModel(spec, options, latency, self._script, Random(f"{self._seed}/{spec.name}"), self._parsed)


@dataclass
class _RehearsalModel:
    _spec: ModelSpec
    _options: _Options
    _latency: Latency
    _script: Script
    _chance: Random
    _parsed: dict[str, list[JsonObject]]
    stand_in = True

    @property
    def name(self) -> str:
        return self._spec.name

    async def complete(self, request: ModelRequest) -> ModelReply:
        options, view = self._options, View(request, self._parsed)
        # It knows its usual speed, but not this call's. If that varies it expects a quick one, lest it be early.
        expected = self._latency.of(_TYPICAL_REPLY_TOKENS) / (1 + 4 * options.sigma)
        calls = decide(self._script, view, expected)
        if self._chance.random() < options.slip:
            calls = _slip(calls, view, self._chance)
        usage = self._usage(request, calls)
        await anyio.sleep(
            round(self._latency.of(usage.output_tokens) * self._chance.lognormvariate(0, options.sigma), 3)
        )
        return ModelReply(tool_calls=tuple(calls), usage=usage)

    def _usage(self, request: ModelRequest, calls: list[ToolCall]) -> Usage:
        read = sum(len(message.content) + 100 * len(message.tool_calls) for message in request.messages)
        read = (read + sum(map(_rough_size, request.tools))) // CHARS_PER_TOKEN
        written = sum(len(made.name) + len(to_json(made.args)) for made in calls) // CHARS_PER_TOKEN
        spec = self._spec
        cost = (read * (spec.input_price or 0) + written * (spec.output_price or 0)) / 1e6
        return Usage(input_tokens=read, output_tokens=written, cost=cost)


def _rough_size(tool: Tool) -> int:
    return len(tool.name) + len(tool.description) + 60 + 45 * len(tool.parameters.get("properties", ()))


def _slip(calls: list[ToolCall], view: View, chance: Random) -> list[ToolCall]:
    """One of the mistakes that fit the first call: garbled arguments, a task given twice, or a wrong value."""
    first, tool = calls[0], view.tools.get(calls[0].name)
    slips = [first.model_copy(update={"args": {}, "unparsed": to_json(first.args)[:-1]})]
    if first.name == "delegate":
        twin = {**first.args["tasks"][0], "id": f"again|{first.args['tasks'][0]['id']}"}
        slips.append(first.model_copy(update={"args": {**first.args, "tasks": [*first.args["tasks"], twin]}}))
    texts = [name for name, value in first.args.items() if isinstance(value, str) and value]
    if tool and tool.writes and texts:
        slips.append(first.model_copy(update={"args": {**first.args, texts[0]: first.args[texts[0]][::-1]}}))
    return [chance.choice(slips), *calls[1:]]
