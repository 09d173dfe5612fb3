"""Images and documents in messages and tool results."""

import base64
import mimetypes
import os
from pathlib import Path
from typing import Self, cast

from pydantic import ConfigDict, Field, field_serializer, field_validator

from .base import Json, JsonObject, Record
from .errors import InputError

MAX_ATTACHMENT_BYTES = 20 * 2**20  # the most that the large providers all take in one request


class Attachment(Record):
    """An image or a document. In JSON, and so in traces and journals, `data` is base64 text."""

    model_config = ConfigDict(hide_input_in_errors=True)

    data: bytes = Field(max_length=MAX_ATTACHMENT_BYTES, repr=False)
    media_type: str
    """Such as `image/png`, `application/pdf` or `text/csv`."""
    name: str = ""

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """The media type comes from the file's extension."""
        file = Path(path)
        try:
            if file.stat().st_size > MAX_ATTACHMENT_BYTES:
                raise InputError(f"{file}: an attachment can have at most {MAX_ATTACHMENT_BYTES >> 20} MB.")
            data = file.read_bytes()
        except OSError as error:
            raise InputError(f"{file}: can't be attached: {error.strerror}.") from None
        media_type, packing = mimetypes.guess_type(file.name)
        return cls(data=data, media_type=(not packing and media_type) or "application/octet-stream", name=file.name)

    @field_validator("data", mode="before")
    @classmethod
    def _decode(cls, data: object) -> object:
        return base64.b64decode("".join(data.split()), validate=True) if isinstance(data, str) else data

    @field_serializer("data", when_used="json")
    def _encode(self, data: bytes) -> str:
        return base64.b64encode(data).decode()


class AttachmentNote(str):
    """A few words that stand for an attachment, and carry it.

    Wherever a result is shown or stored as text, only the words appear, so its bytes never fill a prompt.
    """

    attachment: Attachment

    @classmethod
    def of(cls, attachment: Attachment) -> Self:
        facts = (attachment.name, attachment.media_type, f"{len(attachment.data):,} bytes")
        note = cls(f"[attachment: {', '.join(filter(None, facts))}]")
        note.attachment = attachment
        return note


def attachments_in(result: Json) -> tuple[Attachment, ...]:
    """The attachments of a result that `World.call` returned, in order."""
    if isinstance(result, AttachmentNote):
        return (result.attachment,)
    if not isinstance(result, (list, dict)):
        return ()
    found: list[Attachment] = []
    for part in cast(JsonObject, result).values() if isinstance(result, dict) else cast("list[Json]", result):
        if isinstance(part, (AttachmentNote, list, dict)):
            found += attachments_in(part)
    return tuple(found)
