"""Makes a step's model calls through the team's hooks, writes them into the trace, and charges them to a budget."""

from dataclasses import fields, replace

from ...models.metering import complete_whole
from ...models.prompt_deltas import LastPrompts
from ...protocols.base import JsonObject
from ...protocols.errors import describe_crash
from ...protocols.events import CallEnded, CallOutcome, CallStarted
from ...protocols.logs import log
from ...protocols.model import ModelReply, ModelRequest
from ..context.budget import Budget
from ..context.hooks import current_hooks
from ..context.run_context import RunContext
from ..spec.routing import Step
from .thinker import CallLog, ModelCall


class StepLog(CallLog):
    """The trace holds each request as the hooks left it, and each reply as the model gave it."""

    def __init__(
        self, context: RunContext, role: str, kind: str, budget: Budget, last: LastPrompts | None = None
    ) -> None:
        self._context, self._role, self._kind, self._budget = context, role, kind, budget
        self._last = last or LastPrompts()
        self._step = context.next_id("s")
        self._hooks = current_hooks()
        self._routing: JsonObject | None = None
        self._replies: dict[str, ModelReply] = {}

    def routed(self, step: Step) -> None:
        # Its messages are the end of the prompt, which the trace has anyway.
        self._routing = {field.name: getattr(step, field.name) for field in fields(step) if field.name != "messages"}

    def started(self, call: ModelCall) -> str:
        return "" if self._hooks.has("before_model") else self._record_start(call, call.request, call.began)

    async def complete(self, call: ModelCall) -> ModelReply:
        hooks, request = self._hooks, call.request
        if request.on_text and (hooks.has("after_model") or hooks.has("on_message")):
            request = replace(request, on_text=None)  # or the user would read the text before the hook does
        if not call.id:
            request = await hooks.before_model(request)
            call.id = self._record_start(call, request, self._context.now())
        candidate = call.candidate
        reply = self._replies[call.id] = await complete_whole(candidate.model, request, resolves=not candidate.is_named)
        return await hooks.after_model(request, reply) if hooks else reply

    def _record_start(self, call: ModelCall, request: ModelRequest, time: float) -> str:
        id, model = self._context.next_id("c"), call.candidate.model.name
        log.debug("model call", agent=request.agent, model=model, tier=call.candidate.tier, reason=call.reason)
        self._context.record(
            CallStarted(
                time=time,
                id=id,
                agent=call.request.agent,
                role=self._role,
                step=self._step,
                kind=self._kind,
                model=model,
                tier=call.candidate.tier,
                reason=call.reason,
                deadline=call.deadline,
                routing=self._routing,
                **self._last.advance(id, request),
            )
        )
        self._routing = None
        return id

    def ended(self, call: ModelCall, outcome: CallOutcome) -> None:
        if not call.id:  # it never got past the hooks
            return
        if reply := self._replies.pop(call.id, None):
            self._budget.spend(reply.usage)
        error = call.error and describe_crash(call.error)
        if error:
            log.warning("model call failed", agent=call.request.agent, model=call.candidate.model.name, error=error)
        self._context.record(CallEnded(time=self._context.now(), id=call.id, outcome=outcome, reply=reply, error=error))
