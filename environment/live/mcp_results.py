"""An MCP tool's result as JSON data, with all of its text and none of its base64."""

import base64
import json
from contextlib import suppress
from typing import cast

import mcp_types

from ...protocols.base import Json, JsonObject
from ..values import from_bytes, to_result

EXTRA_CONTENT = "_content"


def text_of(result: mcp_types.CallToolResult) -> str:
    return "\n".join(map(_shown, result.content))


def data_of(result: mcp_types.CallToolResult) -> Json:
    """Data rather than text wherever there is some, so that a polling order can tell which items changed."""
    shown = [_shown(block) for block in result.content]
    files = {encoded: text for block, text in zip(result.content, shown, strict=True) if (encoded := _encoded(block))}
    whole: Json = result.structured_content
    if whole is None or (whole == {} and shown):
        content = _together(shown)
        return to_result(_without_base64(_parsed(content) if _looks_like_data(content) else content, files))
    data = whole["result"] if _is_wrapped(whole) else whole
    repeated = {_key(part) for part in (whole, data, *_leaves(data))}
    extra = [
        text
        for block, text in zip(result.content, shown, strict=True)
        if text and repeated.isdisjoint((_key(_encoded(block) or text), _key(_parsed(text))))
    ]
    if extra:
        data = {**(data if isinstance(data, dict) else {"result": data}), EXTRA_CONTENT: _together(extra)}
    return to_result(_without_base64(data, files))


def schema_of(tool: mcp_types.Tool) -> JsonObject | None:
    """The schema of what `data_of` gives for this tool."""
    schema = tool.output_schema
    if not schema or not _is_wrapped(properties := schema.get("properties")):
        return schema
    definitions = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    inner = cast(JsonObject, properties)["result"]
    return {**inner, **definitions} if isinstance(inner, dict) else None


def _is_wrapped(data: Json) -> bool:
    """Servers send a list or a single value as an object with this one key."""
    return isinstance(data, dict) and list(cast(JsonObject, data)) == ["result"]


def _encoded(block: mcp_types.ContentBlock) -> str:
    match block:
        case mcp_types.ImageContent(data=data) | mcp_types.AudioContent(data=data):
            return data
        case mcp_types.EmbeddedResource(resource=mcp_types.BlobResourceContents(blob=data)):
            return data
        case _:
            return ""


def _shown(block: mcp_types.ContentBlock) -> str:
    match block:
        case mcp_types.TextContent(text=text):
            return to_result(text)
        case mcp_types.ResourceLink():
            return f"[{block.name}: {block.uri}]"
        case mcp_types.EmbeddedResource(resource=resource):
            if isinstance(resource, mcp_types.TextResourceContents):
                return resource.text
            return _file(resource.blob, resource.mime_type, str(resource.uri).rpartition("/")[2])
        case _:
            return _file(block.data, block.mime_type)


def _file(encoded: str, media_type: object, name: str = "") -> str:
    try:
        data = base64.b64decode(encoded.rpartition(",")[2])  # some servers send a data URL
    except ValueError:
        return "[a damaged file, left out]"
    return from_bytes(data, media_type if isinstance(media_type, str) else "", name[:100])


def _together(parts: list[str]) -> Json:
    """One text, unless that would lose an attachment."""
    if len(parts) == 1:
        return parts[0]
    return "\n".join(parts) if all(type(part) is str for part in parts) else parts


def _looks_like_data(content: Json) -> bool:
    return type(content) is str and content.startswith(("{", "["))


def _parsed(text: str) -> Json:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


def _key(value: Json) -> str:
    return json.dumps(value, sort_keys=True)


def _leaves(data: Json) -> list[Json]:
    """The items of a list, which servers repeat as a block each, and every text at any depth."""
    found: list[Json] = list(cast(list[Json], data)) if isinstance(data, list) else []
    unread: list[Json] = [data]
    while unread:
        if isinstance(value := unread.pop(), str):
            found.append(value)
        elif isinstance(value, dict | list):
            unread += cast(JsonObject, value).values() if isinstance(value, dict) else cast(list[Json], value)
    return found


def _without_base64(value: Json, files: dict[str, str]) -> Json:
    """Data may repeat a block's file, or hold blocks of its own."""
    if isinstance(value, str):
        return files.get(value, value)
    if isinstance(value, list):
        return [_without_base64(item, files) for item in cast(list[Json], value)]
    if not isinstance(value, dict):
        return value
    record = cast(JsonObject, value)
    key = "data" if record.get("type") in ("image", "audio") else "blob" if "uri" in record else None
    if key and "mimeType" in record and isinstance(encoded := record.get(key), str) and encoded not in files:
        record = {**record, key: _file(encoded, record["mimeType"])}
    return {name: _without_base64(item, files) for name, item in record.items()}
