"""Lets a trace store only what is new in each prompt."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from ..protocols.base import JsonObject
from ..protocols.model import ChatMessage, ModelRequest, Tool

_Prompt: TypeAlias = Sequence[ChatMessage]
_Run: TypeAlias = tuple[int, int, int]


class _Base(NamedTuple):
    call: str
    messages: _Prompt
    tools: tuple[Tool, ...]


class LastPrompts:
    """An agent's latest prompt for each set of tools. `openings` is shared by the agents of one role."""

    def __init__(self, openings: "LastPrompts | None" = None) -> None:
        self._latest: dict[int, _Base] = {}
        self._openings = openings

    def advance(self, call: str, request: ModelRequest) -> JsonObject:
        """The request's prompt, as the fields of a `CallStarted`."""
        new = _Base(call, tuple(request.messages), tuple(request.tools))
        # A role's tools usually differ only by the fast model's extra one, so their number tells them apart.
        base = self._latest.get(key := len(new.tools))
        if base is None and self._openings:
            opening = self._openings._latest.setdefault(key, new._replace(messages=new.messages[:1]))
            base = None if opening.call == call else opening
        self._latest[key] = new
        kept, messages, reused = _difference(base.messages if base else (), new.messages)
        tools = None if base and base.tools == new.tools else new.tools
        return {
            "base": base and base.call,
            "kept": kept,
            "messages": messages,
            "reused": reused or None,
            "tools": tools,
        }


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
