"""A model that says what a test tells it to."""

import inspect
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias, cast

import anyio

from ..protocols.durations import parse_duration
from ..protocols.errors import InputError
from ..protocols.model import ModelReply, ModelRequest, ToolCall, Usage
from .calls import with_unique_ids
from .metering import metered

Outcome: TypeAlias = str | ToolCall | Sequence[ToolCall] | ModelReply | Exception
Responder: TypeAlias = Callable[[ModelRequest], Outcome | Awaitable[Outcome]]
Step: TypeAlias = Outcome | Responder
Script: TypeAlias = Sequence[Step] | Responder

_ANYONE = "*"
_CHARACTERS_PER_TOKEN = 4


class ScriptedModel:
    """Answers from a list of steps, a function of the request, or one of those for each agent.

    A step is a text, a `ToolCall`, a list of them, a whole `ModelReply`, an exception to raise, or a function of the
    request (sync or async) that gives one of these. A mapping's keys are agents (`Emails#2`), roles (`Emails`) or `*`.
    A call takes its step when it starts, and returns `latency` later on the current clock.
    """

    stand_in = True

    def __init__(
        self, script: Script | Mapping[str, Script], *, latency: float | str = 0, name: str = "scripted"
    ) -> None:
        scripts = cast(Mapping[str, Script], script if isinstance(script, Mapping) else {_ANYONE: script})
        if any(isinstance(steps, str | ToolCall | ModelReply) for steps in scripts.values()):
            raise InputError('A script is a list of steps or a function. Put a single step in a list: ["Done."]')
        self.name = name
        self.latency = parse_duration(latency)
        self.requests: list[ModelRequest] = []
        """Every request so far, as it was when it was made."""
        self._scripts = {agent: steps if callable(steps) else deque(steps) for agent, steps in scripts.items()}
        self._unanswered: list[str] = []

    async def complete(self, request: ModelRequest) -> ModelReply:
        return await metered(self.name, request, self._answer)

    async def _answer(self, request: ModelRequest) -> ModelReply:
        self.requests.append(request := replace(request, messages=tuple(request.messages)))
        step = self._next_step(request)
        outcome = step(request) if callable(step) else step
        if inspect.isawaitable(outcome):
            outcome = await outcome
        await anyio.sleep(self.latency)
        if isinstance(outcome, Exception):
            raise outcome
        reply = self._reply(outcome, request)
        if request.on_text and reply.content:
            request.on_text(reply.content)
        return reply

    def assert_done(self) -> None:
        """Fail if a step was never used, or a call found no step."""
        unused = [
            f"{len(steps)} unused step(s) for {agent!r}, starting with {steps[0]!r:.200}"
            for agent, steps in self._scripts.items()
            if not callable(steps) and steps
        ]
        if problems := self._unanswered + unused:
            raise AssertionError(f"{self.name}: " + "; ".join(problems))

    def _next_step(self, request: ModelRequest) -> Step:
        keys = (request.agent, request.agent.partition("#")[0], _ANYONE)
        script = next((self._scripts[key] for key in keys if key in self._scripts), None)
        if callable(script):
            return script
        if script:
            return script.popleft()
        last = request.messages[-1].content if request.messages else ""
        self._unanswered.append(f"no step left for {request.agent!r}, whose last message is {last!r:.200}")
        raise AssertionError(f"{self.name}: {self._unanswered[-1]}")

    def _reply(self, outcome: str | ToolCall | Sequence[ToolCall] | ModelReply, request: ModelRequest) -> ModelReply:
        if isinstance(outcome, ModelReply):
            calls = with_unique_ids(outcome.tool_calls, request.messages, self.name)
            return outcome.model_copy(update={"tool_calls": calls})
        if isinstance(outcome, str):
            text, calls = outcome, ()
        else:
            listed = [outcome] if isinstance(outcome, ToolCall) else outcome
            text, calls = "", with_unique_ids(listed, request.messages, self.name)
        read = sum(len(message.content) for message in request.messages)
        written = len(text) + sum(len(call.name) + len(str(call.args)) for call in calls)
        usage = Usage(input_tokens=_tokens(read), output_tokens=_tokens(written), cost=0.0)
        return ModelReply(content=text, tool_calls=calls, usage=usage)


def _tokens(characters: int) -> int:
    return -(-characters // _CHARACTERS_PER_TOKEN)
