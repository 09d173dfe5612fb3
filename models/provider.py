"""A real model: its calls, their retries, and what they cost on a simulated clock."""

import asyncio
import os
import random
import re
from collections.abc import Generator, Iterable
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ..protocols.clock import REAL_CLOCK, current_clock
from ..protocols.errors import InputError, OnbeatError
from ..protocols.logs import log
from ..protocols.model import Model, ModelReply, ModelRequest, Tool, Usage
from .addresses import HIDDEN_PREFIX
from .calls import valid_text
from .catalog import address_for, key_for, load_litellm, look_up, missing_key
from .latency import is_modelled, with_latency
from .limits import provider_slot
from .metering import current_meter, metered_by
from .pace import remember_latency
from .spec import ModelSpec, as_spec
from .stopwatch import Stopwatch, follow
from .wire.attachments import PDF, media_type_of
from .wire.failures import ProviderError, read_error
from .wire.parameters import Outgoing, build_request
from .wire.replies import read_reply, tools_by_wire_name
from .wire.rules import Target, media_for
from .wire.streams import Answer
from .wire.text import Teller
from .wire.transports import goes_direct, prepare_direct, send_direct, send_through_litellm

if TYPE_CHECKING:
    from tenacity import RetryCallState

FORBID_VARIABLE = "ONBEAT_FORBID_REAL_MODELS"

_FIRST_WAIT = {"server": 0.25, "timeout": 0.25, "rate_limit": 2.0}  # by the kinds of error that are worth a retry
_LONGEST_BACK_OFF = 30.0
_LONGEST_RETRY_AFTER = 120.0
_SHORTEST_WAIT_OUT = 0.05  # times the tries so far, so that `Retry-After: 0` is no busy loop
_BLAMES_CEILING = re.compile(r"max_(completion_|output_|new_)?tokens|reasoning|thinking|in the completion")
_jitter = random.SystemRandom()  # leaves the host's seeded generator alone
_warm: set[ModelSpec] = set()
_chat_only: set[tuple[str, str | None]] = set()  # models whose server turned out to have no Responses API


def connect(model: ModelSpec | str, *, free: bool = False) -> Model:
    """The model that a spec names. A `free` one never moves a simulated clock, whatever its latency mode."""
    spec = as_spec(model)
    return _Connected(spec, with_latency(RealModel(spec), 0 if free else spec.latency))


@dataclass(frozen=True)
class _Connected:
    """Inside an episode or a conversation its calls are metered, and its name stands for what it does there."""

    spec: ModelSpec
    _real: Model

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def stand_in(self) -> bool:
        return self.name.startswith("rehearsal/")

    async def complete(self, request: ModelRequest) -> ModelReply:
        meter = current_meter()
        if meter is None and self.stand_in:
            raise InputError(f"{self.name} exists only in an episode. Use it in evaluate(), or name a real model.")
        if meter is None:
            return await self._real.complete(request)
        model = meter.resolve(self.spec) if meter.resolve else self

        async def send(request: ModelRequest) -> ModelReply:
            with metered_by(None):
                return await model.complete(request)

        return await meter.call(self.name, request, send)


def warm_up(models: Iterable[ModelSpec | str] | None = None) -> None:
    """Import now what these models' calls need, which takes seconds. With none named, that is LiteLLM."""
    if models is None:
        load_litellm()
    for spec in map(as_spec, [models] if isinstance(models, str | ModelSpec) else models or ()):
        if spec.name.startswith("rehearsal/") or spec in _warm:
            continue
        sample = ModelRequest((), (Tool(name="any"),))
        if goes_direct(build_request(spec, Target(look_up(spec.name), spec.api_base), sample, ())):
            prepare_direct()
        else:
            load_litellm()
        _warm.add(spec)


@contextmanager
def forbid_real_models() -> Generator[None]:
    """Make every call of a real model an error, here and in the processes started meanwhile."""
    before = os.environ.get(FORBID_VARIABLE)
    os.environ[FORBID_VARIABLE] = "1"
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(FORBID_VARIABLE, None)
        else:
            os.environ[FORBID_VARIABLE] = before


@dataclass(frozen=True)
class _Form:
    """A request, and the choices in sending it that a server may refuse."""

    request: ModelRequest
    media: frozenset[str]
    chat_only: bool


class RealModel:
    def __init__(self, spec: ModelSpec) -> None:
        self.spec = spec
        self.name = spec.name

    async def complete(self, request: ModelRequest) -> ModelReply:
        if os.environ.get(FORBID_VARIABLE, "").strip().lower() not in ("", "0", "false", "no"):
            raise OnbeatError(
                f"{self.name} was called while real models are forbidden ({FORBID_VARIABLE}). Use a ScriptedModel."
            )
        if self.spec not in _warm:  # in a thread, since imports take seconds
            await current_clock().outside(lambda: asyncio.to_thread(warm_up, [self.spec]), timed=False)
        if variable := missing_key(self.spec):
            lack = "a part of its base URL was not stored" if variable.startswith(HIDDEN_PREFIX) else "it has no key"
            raise ProviderError(self.name, "auth", f"{lack}. Set {variable}.")
        target = Target(look_up(self.name), address_for(self.spec))
        attached = {media_type_of(each) for message in request.messages for each in message.attachments}
        media = media_for(target) & attached if attached else frozenset[str]()
        route = (self.name, self.spec.api_base)
        form = _Form(replace(request, messages=tuple(request.messages)), media, route in _chat_only)
        began = current_clock().now()
        while True:
            call = _Call(self.spec, target, form)
            try:
                reply = await call.run()
            except ProviderError as error:
                if (plainer := _plainer(form, call.outgoing, error)) is None:
                    raise
                log.info("model call is sent again in a plainer form", model=self.name, error=str(error))
                form = plainer
            else:
                if form.chat_only:
                    _chat_only.add(route)
                if not is_modelled.get():
                    remember_latency(self.spec, current_clock().now() - began)
                return reply


def _plainer(form: _Form, sent: Outgoing, error: ProviderError) -> _Form | None:
    """No table knows every server, and neither a ceiling nor an attachment is worth a failed call."""
    request = form.request
    if sent.uses_responses and error.status in (404, 405, 501) and not form.chat_only:
        return replace(form, chat_only=True)
    if error.kind not in ("request", "overflow"):
        return None
    if (request.max_effort or request.max_tokens) and _BLAMES_CEILING.search(str(error)):
        return replace(form, request=replace(request, max_effort=None, max_tokens=None))
    if form.media and (error.kind == "request" or error.status == 413):
        return replace(form, media=form.media - PDF if form.media & PDF else frozenset())
    return None


class _Call:
    """One request, with its retries. `_send` runs on the I/O loop, and the rest on the caller's."""

    def __init__(self, spec: ModelSpec, target: Target, form: _Form) -> None:
        self._spec, self._target, self._form, self._request = spec, target, form, form.request
        self._clock, self._loop = current_clock(), asyncio.get_running_loop()
        self._simulated = self._clock is not REAL_CLOCK
        self._measured = self._simulated and not is_modelled.get()
        self._listening = True
        self._teller: Teller | None = None
        self._failures = 0
        self._waited_out = 0.0
        self._wait_is_charged = False
        self.outgoing = self._build()

    def _build(self) -> Outgoing:
        form = self._form
        return build_request(self._spec, self._target, form.request, form.media, chat_only=form.chat_only)

    async def run(self) -> ModelReply:
        import tenacity

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception(lambda e: isinstance(e, ProviderError) and e.kind in _FIRST_WAIT),
            wait=self._wait,
            stop=self._gives_up,
            sleep=self._back_off,
            reraise=True,
        )
        try:
            return await retrying(self._attempt)
        finally:
            self._listening = False

    def _waits_out(self, error: ProviderError) -> bool:
        """A rate limit says nothing about a team, so a simulated clock stands still until it lifts."""
        return self._simulated and error.kind == "rate_limit"

    def _wait(self, state: "RetryCallState") -> float:
        error, tries = _error_of(state), state.attempt_number
        log.info("model call failed", model=self._spec.name, attempt=tries, error=str(error))
        self._wait_is_charged = not self._simulated or (self._measured and error.kind != "rate_limit")
        if error.retry_after is not None:
            return max(error.retry_after, _SHORTEST_WAIT_OUT * tries if self._waits_out(error) else 0)
        ceiling = min(_FIRST_WAIT[error.kind] * 2 ** min(tries - 1, 10), _LONGEST_BACK_OFF)
        return ceiling * _jitter.uniform(0.75, 1)

    def _gives_up(self, state: "RetryCallState") -> bool:
        deadline, wait = self._request.deadline, state.upcoming_sleep
        if self._waits_out(_error_of(state)):
            self._waited_out += wait
            return self._waited_out > self._spec.timeout
        self._failures += 1
        too_late = deadline is not None and self._clock.now() + (wait if self._wait_is_charged else 0) > deadline
        spent = self._failures >= (self._request.attempts or self._spec.attempts)
        return spent or too_late or wait > _LONGEST_RETRY_AFTER

    async def _back_off(self, seconds: float) -> None:
        began = self._clock.now()
        await self._clock.outside(lambda: asyncio.sleep(seconds), timed=False)
        if self._simulated and self._wait_is_charged:
            await self._clock.sleep_until(began + round(seconds, 3))
        self.outgoing = self._build()  # LiteLLM changes what it is given

    async def _attempt(self) -> ModelReply:
        stopwatch = Stopwatch()
        if self._measured:
            return await follow(self._clock, lambda: self._send(stopwatch), stopwatch)
        return await self._clock.outside(lambda: self._send(stopwatch), timed=False)

    async def _send(self, stopwatch: Stopwatch) -> ModelReply:
        key = key_for(self._spec)
        try:
            return self._read(await self._carry(key, stopwatch))
        except Exception as error:
            failure = read_error(error, self._spec, key)
        if failure.refusal:
            return ModelReply(refusal=failure.refusal, usage=Usage(cost=0.0))
        # The agent checks that call itself, and can tell the model what is wrong with it.
        if failure.generation and (reply := self._read(Answer({"content": failure.generation}), tell=False)).tool_calls:
            return reply
        if failure.kind == "rate_limit":
            stopwatch.reset()
        raise failure  # outside the handler, so that the library's error, which may quote the key, isn't chained to it

    async def _carry(self, key: str | None, stopwatch: Stopwatch) -> Answer:
        repeats_itself = bool(self._teller and self._teller.told)  # a retry, after a stream that broke
        if self._request.on_text and not repeats_itself:
            self._teller = Teller(self._pass_on, list(tools_by_wire_name(self._request)))

        def hear(piece: str) -> None:
            if self._teller and not repeats_itself:
                self._teller.hear(valid_text(piece))

        async with (
            provider_slot(self._target.entry.provider),
            stopwatch.admitted(is_measured=self._measured) if self._simulated else nullcontext(),
            asyncio.timeout(self._spec.timeout),
        ):
            if goes_direct(self.outgoing):
                return await send_direct(self.outgoing, key, stopwatch, hear)
            return await send_through_litellm(self.outgoing, key, stopwatch, hear, self._spec.timeout)

    def _read(self, answer: Answer, *, tell: bool = True) -> ModelReply:
        reply = read_reply(answer, self._spec, self._target, self._request)
        if self._teller and tell:
            self._teller.finish(reply.content)
        return reply

    def _pass_on(self, text: str) -> None:
        with suppress(RuntimeError):  # the caller's loop has closed
            self._loop.call_soon_threadsafe(self._tell, text)

    def _tell(self, text: str) -> None:
        if self._listening and self._request.on_text:
            self._request.on_text(text)


def _error_of(state: "RetryCallState") -> ProviderError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, ProviderError)
    return error
