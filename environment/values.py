"""Python values as JSON: data frames and arrays whole, and images and documents as attachments."""

import base64
import dataclasses
import re
import sys
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, tzinfo
from typing import Any, cast

from pydantic import BaseModel, RootModel
from pydantic_core import to_jsonable_python

from ..protocols.attachments import MAX_ATTACHMENT_BYTES, Attachment, AttachmentNote
from ..protocols.base import Json, JsonObject

# The kinds of file that models take. A group's name is the media type, with `_` for `/`.
_SIGNATURE = re.compile(
    rb"(?P<image_png>\x89PNG)|(?P<image_jpeg>\xff\xd8\xff)|(?P<image_gif>GIF8[79]a)|(?P<image_webp>RIFF....WEBP)"
    rb"|(?P<application_pdf>%PDF-)",
    re.DOTALL,
)
_ENCODED_FILE = re.compile(
    r"data:(?P<type>[\w.+-]+/[\w.+-]+)[^,]{0,80};base64,|(?=iVBORw0KGg|/9j/|R0lGOD|UklGR|JVBERi0)"
)
_SHORTEST_FILE = 40  # in base64 characters; anything shorter is an id that happens to begin like one


def to_plain(value: object) -> Json:
    """A copy of a value as JSON data. Models and dataclasses become objects, times ISO text, enums their values."""
    return to_jsonable_python(value, fallback=_from_library, bytes_mode="base64", inf_nan_mode="null")


def _from_library(value: Any) -> object:
    """What pydantic doesn't know. The `str()` of a table or an array would leave most of it out."""
    library = type(value).__module__.partition(".")[0]
    pandas: Any = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.DataFrame):
        return _records(value)
    if pandas and isinstance(value, pandas.Series):
        cells = _cells(value)
        return (
            cells if _is_unlabelled(value) or not value.index.is_unique else dict(zip(value.index, cells, strict=True))
        )
    if pandas and value is pandas.NA:
        return None
    if library == "numpy" and getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m"):
        # In nanoseconds, which Python's types can't hold, a time would come out as a bare number.
        value = value.astype(re.sub(r"\[[npfa]s\]", "[us]", str(value.dtype)))
    for method in ("to_dicts", "to_pylist", "tolist", "to_list"):  # Polars, Arrow, NumPy and their like
        if hasattr(value.__class__, method) and type(plain := getattr(value, method)()) is not type(value):
            return _without_nat(plain) if library == "pandas" else plain
    return str(value)


def _records(frame: Any) -> list[JsonObject]:
    """One object for each row. Labels of rows become fields, and a repeated name gets a number."""
    table = frame if _is_unlabelled(frame) else frame.reset_index(allow_duplicates=True)
    seen = Counter[str]()
    names: list[str] = []
    for label in table.columns:
        name = ".".join(filter(None, map(str, cast(tuple[object], label)))) if isinstance(label, tuple) else str(label)
        names.append(f"{name}.{seen[name]}" if seen[name] else name)
        seen[name] += 1
    columns = [_cells(column) for _, column in table.items()]
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _is_unlabelled(table: Any) -> bool:
    if table.ndim == 1:  # the numbers on a series are often its meaning, as in counts by year
        return type(table.index).__name__ == "RangeIndex" and table.index.name is None and table.index.start == 0
    return table.index.names == [None] and table.index.dtype.kind == "i"


def _cells(column: Any) -> list[object]:
    return _without_nat(column.tolist())


def _without_nat(cells: list[object]) -> list[object]:
    return [None if _is_nat(cell) else cell for cell in cells]


def _is_nat(value: object) -> bool:
    """pandas' missing time passes for a `datetime`, but can't be written as one."""
    return isinstance(value, datetime) and value != value


def to_result(value: object) -> Json:
    """As `to_plain`, for what a tool returns: each image or document in it becomes an `AttachmentNote`."""
    return _lifted(value) if _needs_lifting(value, 0) else to_plain(value)


def _needs_lifting(value: object, depth: int) -> bool:
    if isinstance(value, str):
        return isinstance(value, AttachmentNote) or (len(value) >= _SHORTEST_FILE and bool(_ENCODED_FILE.match(value)))
    if value is None or isinstance(value, int | float):
        return False
    if depth > 200:
        raise ValueError("the result contains itself, or is nested too deeply")
    if isinstance(value, Attachment | bytes | bytearray) or _is_nat(value) or _is_picture(value):
        return True
    return any(_needs_lifting(part, depth + 1) for part in _parts(value).values())


def _lifted(value: Any) -> Json:
    if isinstance(value, AttachmentNote):
        return value
    if isinstance(value, Attachment):
        return AttachmentNote.of(value)
    if isinstance(value, bytes | bytearray):
        return from_bytes(bytes(value))
    if isinstance(value, str):
        found = _ENCODED_FILE.match(value)
        assert found
        with suppress(ValueError):
            data = base64.b64decode(re.sub(r"[\r\n]", "", value[found.end() :]), validate=True)
            if found["type"] or _SIGNATURE.match(data):
                return from_bytes(data, found["type"] or "")
        return value
    if _is_nat(value):
        return None
    if _is_picture(value):
        return from_bytes(value._repr_png_())
    parts = {key: to_result(part) for key, part in _parts(value).items()}
    if isinstance(value, RootModel):
        return parts["root"]
    if isinstance(value, list | tuple):
        return list(parts.values())
    return {next(iter(to_plain({key: None}))): part for key, part in parts.items()}


def _is_picture(value: object) -> bool:
    return type(value).__module__.startswith("PIL.") and hasattr(value, "_repr_png_")


def _parts(value: object) -> Mapping[Any, object]:
    """What a container, a model or a dataclass holds, by key, position or field."""
    if isinstance(value, dict):
        return cast(JsonObject, value)
    if isinstance(value, list | tuple):
        return dict(enumerate(cast(list[object], value)))
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        return {name: part for name, part in value if name not in fields or not fields[name].exclude}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {}


def from_bytes(data: bytes, media_type: str = "", name: str = "") -> str:
    """An attachment if the kind of file is given or plain to see; else text, or a note of what was left out."""
    if not media_type and (found := _SIGNATURE.match(data)):
        media_type = str(found.lastgroup).replace("_", "/")
    if not media_type:
        with suppress(UnicodeDecodeError):
            if b"\0" not in data:
                return data.decode()
        return f"[{len(data):,} bytes of binary data, left out]"
    if len(data) > MAX_ATTACHMENT_BYTES:
        return f"[{media_type}, left out: it is over the limit of {MAX_ATTACHMENT_BYTES >> 20} MB]"
    return AttachmentNote.of(Attachment(data=data, media_type=media_type, name=name))


def in_zone(value: Any, zone: tzinfo) -> Any:
    """A freshly parsed argument, with each `datetime` in it in this zone. One without an offset is read as local."""
    if isinstance(value, datetime):
        with suppress(OverflowError):  # the first and last days of the calendar
            return value.astimezone(zone) if value.tzinfo else value.replace(tzinfo=zone)
    elif type(value) in (list, tuple, set, frozenset):
        return type(value)(in_zone(item, zone) for item in value)
    elif isinstance(value, dict):
        return {in_zone(key, zone): in_zone(item, zone) for key, item in cast(JsonObject, value).items()}
    elif isinstance(value, tuple):  # a named one
        return cast(Any, value)._make(in_zone(item, zone) for item in cast(tuple[object], value))
    else:
        for name, part in _parts(value).items():
            object.__setattr__(value, name, in_zone(part, zone))
    return value
