"""Images and documents as parts of a message, or as a note of what was left out."""

import base64
from collections.abc import Collection

from ...protocols.base import JsonObject, to_json
from ...protocols.model import Attachment
from ..calls import valid_text

IMAGES = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp"})
PDF = frozenset({"application/pdf"})
_TEXT_ENDINGS = ("/json", "+json", "/xml", "+xml", "/yaml", "/x-yaml", "/toml", "/x-ndjson", "/rfc822")
_MOST_CHARACTERS = 100_000


def media_type_of(attachment: Attachment) -> str:
    return attachment.media_type.partition(";")[0].strip().lower().replace("image/jpg", "image/jpeg")


def attachment_parts(attachment: Attachment, media: Collection[str], source: str | None = None) -> list[JsonObject]:
    """A line that names the attachment, then its content if its type is text or in `media`.

    `source` is the tool that returned it.
    """
    kind = media_type_of(attachment)
    line: JsonObject = {"type": "attachment", "name": attachment.name, "media_type": kind}
    line |= {"from_tool": source} if source else {}
    parts: list[JsonObject] = []
    if kind.startswith("text/") or kind.endswith(_TEXT_ENDINGS):
        text = attachment.data.decode("utf-8-sig", errors="replace")
        line["text"] = text[:_MOST_CHARACTERS]
        if len(text) > _MOST_CHARACTERS:
            line["left_out"] = f"the last {len(text) - _MOST_CHARACTERS} characters"
    elif kind not in media or not attachment.data:
        line["left_out"] = f"all {len(attachment.data)} bytes: you can't be shown this file. Say so if it matters."
    else:
        url = f"data:{kind};base64,{base64.b64encode(attachment.data).decode()}"
        file = {"filename": valid_text(attachment.name) or "document.pdf", "file_data": url}
        parts = [{"type": "file", "file": file} if kind in PDF else {"type": "image_url", "image_url": {"url": url}}]
    return [{"type": "text", "text": valid_text(to_json(line))}, *parts]
