"""Replays an episode up to one model call, and plays on from there with another model, prompt or latency."""

import os
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from ...environment.formats.sources import Source
from ...models.latency import parse_latency, with_latency
from ...models.replay import Replay
from ...models.spec import ModelRef, ModelSpec, Resolver
from ...protocols.clock import current_clock
from ...protocols.errors import InputError
from ...protocols.events import CallStarted, Event
from ...protocols.model import ChatMessage, Model, ModelReply, ModelRequest
from ...protocols.trace import Trace
from ...teams import Team
from ...teams.spec.routing import as_model
from ..episodes.entrants import Player, is_stand_in
from ..episodes.episode import play_episode, reference_for
from ..episodes.judges import make_judge, user_cache
from ..rehearsal import check_rehearsal_name, is_rehearsal
from ..results.metrics import calls_of
from ..sweeps.preflight import check_keys
from ..sweeps.settings import RunSettings
from .replaying import SAME_MOMENT, Recording, on_own_thread


def fork(
    path: str | os.PathLike[str],
    at: str,
    *,
    model: ModelRef | None = None,
    prompt: str | None = None,
    latency: str | float | None = None,
    team: Player | None = None,
    scenario: Source | None = None,
    judge: ModelRef | None = None,
) -> Trace:
    """The judged episode in which the calls before call `at` are answered from the trace, and the rest by models.

    From `at` on, `model` and `latency` replace those of that call's role, and `prompt` is added to its system prompt.
    """
    recording = Recording.load(path, team, scenario)
    calls = [call.started for call in calls_of(recording.trace)]
    point = next((call for call in calls if call.id == at), None)
    if point is None or not isinstance(recording.episode.player, Team):
        known = f"Its calls are {calls[0].id} to {calls[-1].id}" if calls else "It has none"
        problem = "only a Team's calls can be answered anew" if point else f"it has no model call {at!r:.40}. {known}"
        raise InputError(f"{path}: {problem}. `onbeat report TRACE --blame` names the call behind a failure.")
    parse_latency(latency)
    other = None if model is None else as_model(model, "the fork's model")
    _check([*recording.models.values(), *([other] if other else [])], replaced=point.model if other else None)
    branch = _Branch(recording, point, other, prompt, latency)
    changes = {"at": at, "model": other and other.name, "prompt": prompt, "latency": latency}
    episode = replace(recording.episode, settings={**recording.episode.settings, "fork": changes})
    reference, reader = reference_for(episode.scenario, episode.conditions), make_judge(judge, user_cache())
    play = partial(play_episode, episode, reference, reader, timeout=RunSettings().timeout, intercept=branch.intercept)
    trace = on_own_thread(lambda stop: play(stop=stop), branch.divergence)
    if divergence := branch.divergence():
        raise InputError(f"{path}: the replay goes another way before {at}: {divergence}. Give the recorded team.")
    stand_in = recording.trace.header.stand_in or (other is not None and is_stand_in(other))
    return Trace(trace.header.model_copy(update={"stand_in": stand_in}), branch.as_sent(trace), trace.verdict)


def _check(models: Sequence[ModelSpec | Model], replaced: str | None) -> None:
    specs = [model for model in models if isinstance(model, ModelSpec)]
    for spec in filter(is_rehearsal, specs):
        check_rehearsal_name(spec)
    # The model that is replaced needs its key only if another role has it too.
    is_gone = [spec.name for spec in specs].count(replaced or "") == 1
    check_keys(spec for spec in specs if not is_rehearsal(spec) and not (is_gone and spec.name == replaced))


def _standalone(trace: Trace) -> dict[str, CallStarted]:
    """Each call with its whole prompt, so that it depends on no other."""
    alone = {"base": None, "kept": 0, "reused": None}
    return {
        call.id: call.model_copy(update={**alone, "messages": messages, "tools": tools})
        for call, messages, tools in trace.prompts()
    }


class _Branch:
    def __init__(
        self,
        recording: Recording,
        point: CallStarted,
        model: ModelSpec | Model | None,
        prompt: str | None,
        latency: str | float | None,
    ) -> None:
        self._point, self._model, self._prompt, self._latency = point, model, prompt, latency
        self._objects = {own.name: own for own in recording.models.values() if not isinstance(own, ModelSpec)}
        self._connected: dict[tuple[ModelSpec, bool], Model] = {}
        self._strayed: str | None = None
        calls, whole = calls_of(recording.trace), _standalone(recording.trace)
        earlier = calls[: [call.started.id for call in calls].index(point.id)]
        self._earlier = len(earlier)
        self._is_recorded: dict[tuple[str, str], deque[bool]] = defaultdict(deque)
        events: list[Event] = []
        for call in earlier:
            # One that was cut off after the fork has no reply, and this time it may be waited for.
            is_recorded = call.outcome != "cut" or call.ended.reply is not None or call.ended.time < point.time
            self._is_recorded[call.started.agent, call.started.model].append(is_recorded)
            events += [whole[call.started.id], call.ended] if is_recorded else []
        self._replay = Replay(Trace(recording.trace.header, events))

    def divergence(self) -> str | None:
        return str(self._replay.divergence) if self._replay.divergence else self._strayed

    def intercept(self, connect: Resolver) -> Resolver:
        return lambda spec: _Forked(self, spec, connect)

    async def answer(self, spec: ModelSpec, request: ModelRequest, connect: Resolver) -> ModelReply:
        if earlier := self._is_recorded[request.agent, spec.name]:
            if earlier.popleft():
                return await self._replay.answer(spec.name, request)
            return await self._live(spec, connect, is_changed=False).complete(request)
        if current_clock().now() < self._point.time - SAME_MOMENT:
            self._strayed = self._strayed or f"{request.agent} calls {spec.name}, which the trace doesn't record"
            await current_clock().sleep_until(self._point.time)  # the episode is stopped first, so nothing is billed
        if is_role := self._is_role(request.agent):
            request = replace(request, messages=self._prompted(request.messages))
        return await self._live(spec, connect, is_role and spec.name == self._point.model).complete(request)

    def _is_role(self, agent: str) -> bool:
        return agent.partition("#")[0] == self._point.agent.partition("#")[0]

    def _prompted(self, messages: Sequence[ChatMessage]) -> tuple[ChatMessage, ...]:
        system, *rest = messages
        if self._prompt:
            system = system.model_copy(update={"content": f"{system.content}\n\n{self._prompt}"})
        return system, *rest

    def _live(self, spec: ModelSpec, connect: Resolver, is_changed: bool) -> Model:
        if (spec, is_changed) not in self._connected:
            model = (self._model if is_changed else None) or self._objects.get(spec.name, spec)
            latency = self._latency if is_changed else None
            if isinstance(model, ModelSpec):
                changed = {} if latency is None else {"latency": latency}
                model = connect(ModelSpec.model_validate(model.model_dump() | changed))
            else:
                model = with_latency(model, latency)
            self._connected[spec, is_changed] = model
        return self._connected[spec, is_changed]

    def as_sent(self, trace: Trace) -> list[Event]:
        """The events, with the model that really answered and the prompt that it really got."""
        later = list(_standalone(trace).values())[self._earlier :]
        changed: dict[str, CallStarted] = {}
        for call in (call for call in later if self._is_role(call.agent)):
            name = self._model.name if self._model and call.model == self._point.model else call.model
            changed[call.id] = call.model_copy(update={"model": name, "messages": self._prompted(call.messages)})
        return [changed.get(event.id, event) if isinstance(event, CallStarted) else event for event in trace.events]


@dataclass(frozen=True)
class _Forked:
    branch: _Branch
    spec: ModelSpec
    connect: Resolver

    @property
    def name(self) -> str:
        return self.spec.name

    async def complete(self, request: ModelRequest) -> ModelReply:
        return await self.branch.answer(self.spec, request, self.connect)
