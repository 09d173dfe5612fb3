"""Images and documents in messages and tool results."""

import base64
import mimetypes
import os
from pathlib import Path
from typing import Self

from pydantic import ConfigDict, Field, field_serializer, field_validator

from .base import Record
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
