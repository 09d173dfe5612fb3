"""Turns a trace's events into OpenTelemetry spans under the GenAI conventions.

No prompt, reply, argument or result goes into a span: those stay in the trace file.
"""

from collections.abc import Callable

from opentelemetry import trace as otel
from opentelemetry.context import Context
from opentelemetry.util.types import AttributeValue

from ...protocols.events import Action, ApprovalChanged, CallEnded, CallStarted, Event, Fault, Held, OrderChanged, Sent
from ...protocols.messages import USER, Delegate, Envelope, Notice, Question, Report
from ...protocols.world import SEND_TO_USER

_PROVIDERS = {  # LiteLLM's prefixes that the conventions spell differently
    "azure": "azure.ai.openai",
    "azure_ai": "azure.ai.inference",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "watsonx": "ibm.watsonx.ai",
    "xai": "x_ai",
}


def configured_provider() -> otel.TracerProvider | None:
    provider = otel.get_tracer_provider()
    return None if isinstance(provider, otel.ProxyTracerProvider | otel.NoOpTracerProvider) else provider


class Spans:
    """A span for each turn, delegation, model call and tool call. It holds only those that are open."""

    def __init__(self, provider: otel.TracerProvider, conversation: str, team: str, now: Callable[[], float]) -> None:
        self._tracer = provider.get_tracer("onbeat")
        self._conversation = conversation
        self._team = team
        self._now = now
        self._turn: otel.Span | None = None
        self._agents: dict[str, otel.Span] = {}
        self._calls: dict[str, otel.Span] = {}

    def record(self, event: Event) -> None:
        match event:
            case Sent():
                self._message(event.envelope)
            case CallStarted():
                self._call_started(event)
            case CallEnded():
                self._call_ended(event)
            case Action(source="agent") if f"{event.app}__{event.function}" != SEND_TO_USER:
                self._tool_call(event)
            case Held():
                self._note(event.agent, "onbeat.held", event.time, {"tool": event.tool, "reason": event.reason})
            case ApprovalChanged():
                self._note(event.agent, "onbeat.approval", event.time, {"tool": event.tool, "change": event.change})
            case OrderChanged():
                self._note(event.owner, "onbeat.order", event.time, {"id": event.id, "change": event.change})
            case Fault():
                self._note(event.agent, "onbeat.fault", event.time, {"kind": event.kind})
            case _:
                pass

    def close(self) -> None:
        for span in [*self._calls.values(), *self._agents.values(), *filter(None, [self._turn])]:
            span.set_attribute("onbeat.status", "interrupted")
            _end(span, self._now())
        self._calls, self._agents, self._turn = {}, {}, None

    def _message(self, envelope: Envelope) -> None:
        message, time = envelope.message, envelope.time
        if isinstance(message, Notice) and message.from_user and self._turn is None:
            # No context is given, so the turn hangs under the span in which the host sent the message.
            self._turn = self._start("invoke_agent", self._team, time, None, {"gen_ai.agent.name": self._team})
        elif isinstance(message, Delegate):
            role = envelope.recipient.rpartition("#")[0] or envelope.recipient
            names = {"gen_ai.agent.name": role, "gen_ai.agent.id": envelope.recipient}
            span = self._start("invoke_agent", role, time, self._under(envelope.sender), {**names})
            _end_task(self._agents.pop(envelope.recipient, None), "replaced", time)
            self._agents[envelope.recipient] = span
        elif isinstance(message, Report | Question) and envelope.recipient == USER:
            _end_task(self._turn, message.status if isinstance(message, Report) else "question", time)
            self._turn = None
        elif isinstance(message, Report):
            _end_task(self._agents.pop(envelope.sender, None), message.status, time)

    def _call_started(self, call: CallStarted) -> None:
        provider, _, model = call.model.partition("/") if "/" in call.model else ("unknown", "", call.model)
        attributes: dict[str, AttributeValue] = {
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
            "gen_ai.request.model": model,
            "onbeat.agent": call.agent,
            "onbeat.tier": call.tier,
        }
        parent = self._under(call.agent)
        self._calls[call.id] = self._start("chat", model, call.time, parent, attributes, otel.SpanKind.CLIENT)

    def _call_ended(self, call: CallEnded) -> None:
        if (span := self._calls.pop(call.id, None)) is None:
            return
        span.set_attribute("onbeat.outcome", call.outcome)
        if call.reply:
            span.set_attribute("gen_ai.usage.input_tokens", call.reply.usage.input_tokens)
            span.set_attribute("gen_ai.usage.output_tokens", call.reply.usage.output_tokens)
            span.set_attribute("gen_ai.usage.cache_read.input_tokens", call.reply.usage.cached_tokens)
            if call.reply.usage.cost is not None:
                span.set_attribute("onbeat.cost", call.reply.usage.cost)
        _end(span, call.time, "model_error" if call.outcome == "failed" else None)

    def _tool_call(self, action: Action) -> None:
        """A live action has the time at which the call began, and is recorded when it ends."""
        tool = f"{action.app}__{action.function}"
        attributes: dict[str, AttributeValue] = {
            "gen_ai.tool.name": tool,
            "gen_ai.tool.type": "function",
            "onbeat.agent": action.agent,
            "onbeat.writes": action.writes,
        }
        span = self._start("execute_tool", tool, action.time, self._under(action.agent), attributes)
        _end(span, self._now(), None if action.error is None else "tool_error")

    def _note(self, agent: str, name: str, time: float, attributes: dict[str, str]) -> None:
        if span := self._agents.get(agent, self._turn):
            span.add_event(name, attributes, _nanoseconds(time))

    def _under(self, agent: str) -> Context:
        span = self._agents.get(agent, self._turn)
        return otel.set_span_in_context(span, Context()) if span else Context()

    def _start(
        self,
        operation: str,
        subject: str,
        time: float,
        parent: Context | None,
        attributes: dict[str, AttributeValue],
        kind: otel.SpanKind = otel.SpanKind.INTERNAL,
    ) -> otel.Span:
        attributes = {"gen_ai.operation.name": operation, "gen_ai.conversation.id": self._conversation, **attributes}
        return self._tracer.start_span(
            f"{operation} {subject}", parent, kind, attributes, start_time=_nanoseconds(time)
        )


def _end_task(span: otel.Span | None, status: str, time: float) -> None:
    if span:
        span.set_attribute("onbeat.status", status)
        _end(span, time, status if status in ("failed", "timed_out") else None)


def _end(span: otel.Span, time: float, error: str | None = None) -> None:
    if error:
        span.set_attribute("error.type", error)
        span.set_status(otel.StatusCode.ERROR)
    span.end(_nanoseconds(time))


def _nanoseconds(time: float) -> int:
    return round(time * 1e6) * 1000
