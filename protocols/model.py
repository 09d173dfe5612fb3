"""What a model is to the rest of onbeat: messages and tool schemas in, a reply out."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Protocol, TypeAlias, runtime_checkable

from pydantic import Field, GetPydanticSchema
from pydantic_core.core_schema import any_schema

from .attachments import Attachment
from .base import JsonObject, Record
from .items import Item

Effort: TypeAlias = Literal["minimal", "low", "medium", "high"]
_UNCHECKED = GetPydanticSchema(lambda _type, _handler: any_schema())


class Tool(Record):
    """A tool as a model sees it. App tools are named `<app>__<function>`."""

    name: str
    description: str = ""
    parameters: JsonObject = Field(default_factory=lambda: {"type": "object", "properties": {}})
    app: str = ""
    writes: bool = False
    result_schema: JsonObject | None = Field(default=None, exclude=True, repr=False)
    """The JSON Schema of the result, where it is known. It is neither sent to providers nor stored in traces."""

    def __eq__(self, other: object) -> bool:
        """Without the result's schema, so that a tool equals its copy in a trace."""
        unstored = {"result_schema": None}
        return isinstance(other, Tool) and {**vars(self), **unstored} == {**vars(other), **unstored}

    def __hash__(self) -> int:
        return hash(self.name)


class ToolCall(Record):
    id: str = ""
    name: str
    args: JsonObject = Field(default_factory=dict)
    unparsed: str | None = None
    """The arguments as the model wrote them, when they were not a JSON object."""


class ChatMessage(Record):
    role: Literal["system", "user", "assistant", "tool"]
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    provider_data: JsonObject | None = None
    """What a provider needs back (thinking blocks, signatures), and whose it is. Only its model reads it."""
    attachments: tuple[Attachment, ...] = Field(default=(), exclude_if=operator.not_)
    """On a user message or a tool result. A model that can't take one is told what was left out."""
    items: Annotated[tuple[Item, ...], _UNCHECKED] = Field(default=(), exclude=True, repr=False)
    """What `content` was rendered from, for models that are code. It is neither stored nor compared."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ChatMessage) and {**vars(self), "items": ()} == {**vars(other), "items": ()}

    def __hash__(self) -> int:
        return hash((self.role, self.content))


class Usage(Record):
    input_tokens: int = 0
    output_tokens: int = 0
    cached_tokens: int = 0
    """The part of `input_tokens` that the provider read from its cache."""
    cost: float | None = None
    """US dollars; None when the price is unknown."""
    estimated: bool = Field(default=False, exclude_if=operator.not_)
    """The server reported no usage, so the tokens were counted from the length of the text."""


@dataclass(frozen=True, slots=True)
class ModelRequest:
    messages: Sequence[ChatMessage]
    tools: Sequence[Tool] = ()
    agent: str = ""
    """Who asks: `planner`, `Emails#2` (role, then its nth delegation), `monitor` or `judge`."""
    parallel_calls: bool = True
    max_effort: Effort | None = None
    """A ceiling: it lowers a model's reasoning effort and never raises it."""
    max_tokens: int | None = None
    """A ceiling on the reply, likewise."""
    deadline: float | None = None
    """No retry is started after this moment."""
    attempts: int | None = None
    """Overrides the model's number of tries; 1 when a fallback is waiting."""
    on_text: Callable[[str], None] | None = None
    """If set, gets the reply's text as it is generated, on the caller's loop."""


class ModelReply(Record):
    content: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    usage: Usage = Usage()
    truncated: bool = False
    """The token cap cut the reply short."""
    provider_data: JsonObject | None = None
    refusal: str | None = None
    """Why the model declined, or a content filter stopped it. Such a reply has no text and no calls."""


@runtime_checkable
class Model(Protocol):
    @property
    def name(self) -> str: ...

    async def complete(self, request: ModelRequest) -> ModelReply:
        """Take as long as the call takes on the current clock. Raise `ModelError` on a provider fault."""
        ...
