"""Checks what a host hands to a conversation, and gives it an id."""

import secrets
from collections.abc import Generator, Sequence
from concurrent.futures import Future
from typing import Any, cast

from pydantic import PydanticUserError, TypeAdapter

from ...environment.values import to_plain
from ...protocols.base import JsonObject
from ...protocols.errors import InputError
from ...protocols.messages import Notice
from ...protocols.model import Attachment
from ..stores.store import finished

MAX_ID_LENGTH = 200


class MessageId(str):
    """The id of a message or a notification. Awaiting it waits until that is in the journal."""

    __slots__ = ("stored",)
    stored: Future[int] | None

    def __await__(self) -> Generator[Any, None, str]:
        if self.stored:
            yield from finished(self.stored).__await__()
        return str(self)

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def new_id(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(8)}"


def check_id(id: object, of: str) -> str:
    if not isinstance(id, str) or not 0 < len(id) <= MAX_ID_LENGTH or not id.isprintable():
        raise InputError(f"The id of a {of} is text of 1 to {MAX_ID_LENGTH} printable characters, not {id!r:.60}.")
    return id


def user_message(
    time: float, text: str, result: type[Any] | None, attachments: Sequence[Attachment], id: str | None = None
) -> tuple[Notice, TypeAdapter[Any] | None]:
    """The message, and the type that its answer must have."""
    given = cast(object, attachments)
    if not isinstance(given, list | tuple) or not all(isinstance(a, Attachment) for a in cast(list[object], given)):
        raise InputError("`attachments` is a list of Attachment, such as [Attachment.from_file(path)].")
    if not isinstance(cast(object, text), str) or not (text.strip() or attachments):
        raise InputError("A message needs some text.")
    try:
        answer_type = None if result is None else TypeAdapter[Any](result)
        schema = answer_type and answer_type.json_schema()
    except PydanticUserError:
        raise InputError(f"{result!r} has no JSON form. Use a pydantic model, a dataclass or a JSON type.") from None
    id = new_id("message") if id is None else check_id(id, "message")
    notice = Notice(
        id=id, time=time, text=_whole_characters(text), result_schema=schema, attachments=tuple(attachments)
    )
    return notice, answer_type


def notification(time: float, app: str, text: str, event: str, data: JsonObject) -> Notice:
    if not isinstance(cast(object, app), str) or not app:
        raise InputError("A notification needs the name of the app that it comes from.")
    if not isinstance(cast(object, text), str) or not isinstance(cast(object, event), str):
        raise InputError("A notification's `text` and `event` are strings. Give other values as keyword arguments.")
    return Notice(
        id=new_id("notice"), time=time, app=app, event=event, text=_whole_characters(text), data=to_plain(data)
    )


def _whole_characters(text: str) -> str:
    return text.encode(errors="replace").decode()
