"""One agent's conversation, cut to fit when it grows."""

from collections.abc import Sequence

from ...protocols.base import Json, to_json
from ...protocols.items import Item, Note
from ...protocols.model import ChatMessage
from ...protocols.world import Journal
from ..context.rendering import render

MAX_CHARS = 400_000
MAX_MESSAGES = 600
_KEPT_OF_A_RESULT = 300
_LEAST_FOR_A_FILE = 6000  # a picture costs about as many tokens
_BYTES_A_CHARACTER = 100
_NO_SYSTEM = ChatMessage(role="system")
_DROPPED = render([Item(message=Note(text="Earlier messages were cut to fit."))])


def _size(message: ChatMessage) -> int:
    """In characters. A file's share grows with its bytes, since a provider also limits the size of a request."""
    size = len(message.content) + 20
    for call in message.tool_calls:
        size += len(call.unparsed or to_json(call.args))
    for attachment in message.attachments:
        size += _LEAST_FOR_A_FILE + len(attachment.data) // _BYTES_A_CHARACTER
    return size


class History:
    def __init__(self, earlier: Sequence[ChatMessage] = (), journal: Journal | None = None) -> None:
        self.system = _NO_SYSTEM
        self._journal = journal
        self._saved: list[int] = []
        self._unsaved = 0
        self._task: ChatMessage | None = None
        self.messages = list(earlier)
        for key, chunk in journal.load("history").items() if journal else ():
            self._saved.append(int(key))
            kept = [] if chunk["replaces"] else self.messages
            self.messages = [*kept, *map(ChatMessage.model_validate, chunk["messages"])]
        self._chars = sum(map(_size, self.messages))

    def prompt(self) -> tuple[ChatMessage, ...]:
        return self.system, *self.messages

    def add(self, *messages: ChatMessage, is_task: bool = False, is_input: bool = False) -> None:
        """A reply must come with its tool results, so that the history is valid at every moment.

        An input enters the journal only at `save`. Until then the mailbox has it there.
        """
        self.messages += messages
        self._chars += sum(map(_size, messages))
        self._task = messages[0] if is_task else self._task
        self._unsaved += len(messages)
        if not is_input:
            self.save()
        if self._chars > MAX_CHARS or len(self.messages) > MAX_MESSAGES:
            # Well below the limit, because each cut costs the provider's prompt cache.
            self._cut(MAX_CHARS * 2 // 3, MAX_MESSAGES * 2 // 3)

    def save(self) -> None:
        if self._unsaved and self._journal:
            self._save(self.messages[-self._unsaved :], replaces=False)
        self._unsaved = 0

    def halve(self) -> bool:
        """After a context overflow. False if there is nothing left to cut."""
        before = self._chars
        self._cut(before // 2, MAX_MESSAGES)
        return self._chars < before

    def _cut(self, chars: int, count: int) -> None:
        """Old tool results go first, then old exchanges, and only then part of what the agent has yet to read."""
        replies = [index for index, message in enumerate(self.messages) if message.role == "assistant"]
        last_reply = replies[-1] if replies else 0
        for index in range(last_reply):
            if self._chars > chars and self.messages[index].role == "tool":
                self._clip(index, _KEPT_OF_A_RESULT)
        start = 0
        while start < last_reply and (
            self._chars > chars or len(self.messages) - start > count or self.messages[start].role == "tool"
        ):
            self._chars -= 0 if self.messages[start] is self._task else _size(self.messages[start])
            start += 1
        if start:
            task = [message for message in self.messages[:start] if message is self._task]
            self.messages = [_DROPPED, *task, *self.messages[start:]]
        for index, message in enumerate(self.messages):
            if self._chars > chars and message.role != "assistant" and message is not self._task:
                self._clip(index, max(_KEPT_OF_A_RESULT, len(message.content) // 2))
        self._chars = sum(map(_size, self.messages))
        self._save(self.messages[: max(0, len(self.messages) - self._unsaved)], replaces=True)

    def _clip(self, index: int, keep: int) -> None:
        message = self.messages[index]
        clipped = to_json({"cut": "to fit the context; read it again if you need it", "start": message.content[:keep]})
        if len(clipped) < len(message.content) * 0.8 or message.attachments:
            self.messages[index] = message.model_copy(update={"content": clipped, "items": (), "attachments": ()})
            self._chars -= _size(message) - _size(self.messages[index])

    def _save(self, messages: Sequence[ChatMessage], *, replaces: bool) -> None:
        if not self._journal:
            return
        dumped: list[Json] = [message.model_dump(mode="json", exclude_defaults=True) for message in messages]
        key = self._saved[-1] + 1 if self._saved else 0
        self._journal.put("history", str(key), {"replaces": replaces, "messages": dumped})
        if replaces:
            for old in self._saved:
                self._journal.delete("history", str(old))
            self._saved.clear()
        self._saved.append(key)
