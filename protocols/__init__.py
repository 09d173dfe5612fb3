"""Typed messages, trace events, and the small interfaces between onbeat's parts."""

from .clock import Clock, current_clock
from .context import Context
from .errors import InputError, ModelError, OnbeatError, Refused, ToolError
from .events import Action, ApprovalChanged, CallEnded, CallStarted, Event, Fault, Held, OrderChanged, Sent, Wrote
from .messages import (
    Amend,
    Answer,
    Cancel,
    Delegate,
    Envelope,
    Notice,
    Progress,
    Question,
    Receipt,
    Report,
    protocol_schema,
)
from .model import Attachment, ChatMessage, Model, ModelReply, ModelRequest, Tool, ToolCall, Usage
from .trace import Trace
from .verdict import Verdict
from .world import World, WriteRequest

__all__ = [
    "Action", "Amend", "Answer", "ApprovalChanged", "Attachment", "CallEnded", "CallStarted", "Cancel", "ChatMessage",
    "Clock", "Context", "Delegate", "Envelope", "Event", "Fault", "Held", "InputError", "Model", "ModelError",
    "ModelReply", "ModelRequest", "Notice", "OnbeatError", "OrderChanged", "Progress", "Question", "Receipt", "Refused",
    "Report", "Sent", "Tool", "ToolCall", "ToolError", "Trace", "Usage", "Verdict", "World", "WriteRequest", "Wrote",
    "current_clock", "protocol_schema",
]  # fmt: skip
