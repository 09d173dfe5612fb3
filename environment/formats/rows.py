"""Files that hold a scenario in each row: Parquet and JSON Lines. A row is read only when it is needed."""

import codecs
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any, cast

import pydantic_core

from ...protocols.base import Json, JsonObject
from ...protocols.errors import InputError, require
from ...protocols.files import drafting, read_text
from ..parsing import MAX_JSON_BYTES, parse_json, parse_outline

HEAD_BYTES = 2**16
_DATA_COLUMNS = ("data", "scenario")
_UNPACKED_VERSION = 1


@dataclass(frozen=True)
class Row:
    place: str
    id: str
    tags: tuple[str, ...]
    read: Callable[[], Json]
    """Gives the parsed scenario. It can be pickled."""


def peek(data: Json) -> tuple[str, tuple[str, ...]]:
    """A Gaia2 scenario's id and tags, if they can be told from its parsed data or the head of its text."""
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        if isinstance(data, str | bytes):
            data = pydantic_core.from_json(data[:HEAD_BYTES], allow_partial=True)
        definition = data["metadata"]["definition"]
        return str(definition["scenario_id"] or ""), tuple(map(str, definition.get("tags") or ()))
    return "", ()


def jsonl_rows(path: Path) -> Iterator[Row]:
    """Each line is a scenario, or a row of the published dataset with the scenario as text."""
    for number, line, read_line in _lines(path):
        if not line.strip():
            continue
        place = f"{path}, line {number}"
        name, tags = "", ()
        with suppress(InputError):
            row = parse_json(line, place)
            name, tags = peek(_payload(row))
            name = name or str(cast(JsonObject, row).get("scenario_id") or "" if isinstance(row, dict) else "")
        yield Row(place, name or f"{path.stem}-{number}", tags, partial(_parse_row, read_line, place))


def _lines(path: Path) -> Iterator[tuple[int, bytes, Callable[[], bytes]]]:
    with path.open("rb") as file:
        head = file.read(4)
        if b"\0" in head or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            for number, text in enumerate(read_text(path, 8 * MAX_JSON_BYTES).split("\n"), start=1):
                yield number, (line := text.encode()), partial(bytes, line)
            return
        offset, number = file.seek(len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0), 0
        while line := file.readline(MAX_JSON_BYTES + 1):
            number += 1
            yield number, line, partial(_read_span, path.absolute(), offset, len(line))
            while line and not line.endswith(b"\n"):  # the rest of a line that is over the limit
                line = file.readline(HEAD_BYTES)
            offset = file.tell()


def _read_span(path: Path, offset: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(size)


def _payload(row: Json) -> Json:
    fields = cast(JsonObject, row) if isinstance(row, dict) else {}
    return next((fields[name] for name in _DATA_COLUMNS if name in fields), cast(Json, row))


def _parse_row(read: Callable[[], bytes], place: str) -> Json:
    payload = _payload(parse_outline(read(), place))
    return parse_outline(payload, place) if isinstance(payload, str) else payload


def parquet_rows(path: Path) -> Iterator[Row]:
    """Parquet can't give one row without all before it, so the file is first copied to one that can."""
    arrow: Any = require("pyarrow", "gaia2")
    status = path.stat()
    key = sha256(f"{_UNPACKED_VERSION}/{path.resolve()}/{status.st_size}/{status.st_mtime_ns}".encode()).hexdigest()
    unpacked = assets_folder() / f"{key[:32]}.arrow"
    try:
        index = _read_index(arrow, unpacked)
    except (arrow.ArrowException, OSError):
        _unpack(arrow, path, unpacked)
        index = _read_index(arrow, unpacked)
    for number, row in enumerate(index):
        place = f"{path}, row {number + 1}"
        name = row["id"] or f"{path.stem}-{number + 1}"
        yield Row(place, name, tuple(row["tags"]), partial(_read_unpacked, unpacked, number, place))


def assets_folder() -> Path:
    """Our corner of the Hugging Face cache, which `HF_HOME` moves."""
    from huggingface_hub import cached_assets_path

    try:
        return cached_assets_path("onbeat")
    except OSError as error:
        raise InputError(f"Can't make the cache folder ({error}). Set HF_HOME to a writable folder.") from None


def _read_index(arrow: Any, unpacked: Path) -> list[JsonObject]:
    with arrow.memory_map(str(unpacked)) as file:
        options = arrow.ipc.IpcReadOptions(included_fields=[0, 1], use_threads=False)
        return arrow.ipc.open_file(file, options=options).read_all().to_pylist()


def _unpack(arrow: Any, path: Path, unpacked: Path) -> None:
    parquet: Any = require("pyarrow.parquet", "gaia2")
    schema = arrow.schema({"id": arrow.string(), "tags": arrow.list_(arrow.string()), "data": arrow.binary()})
    options = arrow.ipc.IpcWriteOptions(compression="zstd", use_threads=False)
    try:
        with (
            drafting(unpacked) as draft,
            parquet.ParquetFile(path) as file,
            arrow.ipc.new_file(str(draft), schema, options=options) as writer,
        ):
            for name, data in _parquet_texts(file, path):
                found, tags = peek(data)
                writer.write_batch(arrow.record_batch([[found or name], [list(tags)], [data]], schema=schema))
    except (arrow.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{path}: can't unpack it as Parquet ({error}). Get a whole copy of the file.") from None
    finally:
        arrow.default_memory_pool().release_unused()


def _parquet_texts(file: Any, path: Path) -> Iterator[tuple[str, bytes]]:
    names: list[str] = file.schema_arrow.names
    if (column := next((name for name in _DATA_COLUMNS if name in names), None)) is None:
        raise InputError(f"{path}: it has no column 'data' with the scenarios. Its columns are: {', '.join(names)}.")
    columns = [name for name in ("scenario_id", column) if name in names]
    for batch in file.iter_batches(batch_size=1, columns=columns, use_threads=False):
        for row in batch.to_pylist():
            data = row[column]
            text = data.encode() if isinstance(data, str) else data if isinstance(data, bytes) else b"null"
            yield str(row.get("scenario_id") or ""), text[: MAX_JSON_BYTES + 1]


def _read_unpacked(unpacked: Path, number: int, place: str) -> Json:
    arrow: Any = require("pyarrow", "gaia2")
    try:
        with arrow.OSFile(str(unpacked)) as file:
            reader = arrow.ipc.open_file(file, options=arrow.ipc.IpcReadOptions(use_threads=False))
            text: bytes = reader.get_batch(number)["data"][0].as_py()
    except (arrow.ArrowException, OSError) as error:
        raise InputError(f"{place}: its cached copy {unpacked} is unreadable ({error}). Delete that file.") from None
    return parse_outline(text, place)
