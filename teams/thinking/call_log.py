"""Writes an agent's model calls into the trace, and charges them to its budget."""

from collections.abc import Sequence
from typing import TypeAlias

from ...protocols.errors import describe_crash
from ...protocols.events import CallEnded, CallOutcome, CallStarted
from ...protocols.logs import log
from ...protocols.model import ChatMessage, Tool
from ..context.budget import Budget
from ..context.run_context import RunContext
from .thinker import CallLog, ModelCall

_Prompt: TypeAlias = Sequence[ChatMessage]
_Run: TypeAlias = tuple[int, int, int]


class StepLog(CallLog):
    def __init__(self, context: RunContext, role: str, kind: str, budget: Budget, last: "LastPrompts") -> None:
        self._context, self._role, self._kind, self._budget, self._last = context, role, kind, budget, last
        self._step = context.next_id("s")

    def started(self, call: ModelCall) -> str:
        id = self._context.next_id("c")
        request, model = call.request, call.candidate.model.name
        base, earlier = self._last.advance(id, request.messages, request.tools)
        kept, new, reused = _difference(earlier, request.messages)
        log.debug("model call", agent=request.agent, model=model, tier=call.candidate.tier, reason=call.reason)
        self._context.record(
            CallStarted(
                time=call.began,
                id=id,
                agent=request.agent,
                role=self._role,
                step=self._step,
                kind=self._kind,
                model=model,
                tier=call.candidate.tier,
                reason=call.reason,
                deadline=call.deadline,
                base=base,
                kept=kept,
                messages=new,
                reused=reused or None,
                tools=None if base else tuple(request.tools),
            )
        )
        return id

    def ended(self, call: ModelCall, outcome: CallOutcome) -> None:
        if call.reply:
            self._budget.spend(call.reply.usage)
        error = call.error and describe_crash(call.error)
        if error:
            log.warning("model call failed", agent=call.request.agent, model=call.candidate.model.name, error=error)
        self._context.record(
            CallEnded(time=self._context.now(), id=call.id, outcome=outcome, reply=call.reply, error=error)
        )


class LastPrompts:
    """An agent's latest prompt for each set of tools, so that the trace stores only what is new in the next."""

    def __init__(self, openings: "LastPrompts | None" = None) -> None:
        self._latest: dict[int, tuple[str, Sequence[ChatMessage]]] = {}
        self._openings = openings

    def advance(self, call: str, messages: _Prompt, tools: Sequence[Tool]) -> tuple[str | None, _Prompt]:
        """The call to build on, and its prompt."""
        # A role's tools differ only by the fast model's extra one, so their number tells them apart.
        base, earlier = self._latest.get(len(tools), (None, ()))
        if base is None and self._openings:
            base, earlier = self._openings._latest.setdefault(len(tools), (call, messages[:1]))
            base, earlier = (None, ()) if base == call else (base, earlier)
        self._latest[len(tools)] = call, messages
        return base, earlier


def _difference(earlier: _Prompt, prompt: _Prompt) -> tuple[int, tuple[ChatMessage, ...], tuple[_Run, ...]]:
    """A prompt as `CallStarted` holds it: `kept`, `messages` and `reused`."""
    if prompt[: len(earlier)] == earlier:
        return len(earlier), tuple(prompt[len(earlier) :]), ()
    differing = (index for index, (old, new) in enumerate(zip(earlier, prompt, strict=False)) if old is not new)
    kept = next(differing, min(len(earlier), len(prompt)))
    places = {id(earlier[index]): index for index in range(kept, len(earlier))}
    fresh: list[ChatMessage] = []
    runs: list[_Run] = []
    for at in range(kept, len(prompt)):
        if (start := places.get(id(prompt[at]))) is None:
            fresh.append(prompt[at])
        elif runs and runs[-1][:2] == (at - (count := runs[-1][2]), start - count):
            runs[-1] = at - count, start - count, count + 1
        else:
            runs.append((at, start, 1))
    return kept, tuple(fresh), tuple(runs)
