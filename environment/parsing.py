"""JSON and YAML text to plain data, within stated limits."""

import gc
import json
import re
from collections.abc import Generator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal, Required, TypedDict

import msgspec
import pydantic_core

from ..protocols.base import Json
from ..protocols.clock import owns_collector
from ..protocols.errors import InputError

MAX_JSON_BYTES = 64 * 2**20
MAX_YAML_BYTES = 16 * 2**20
MAX_YAML_VALUES = 1_000_000
MAX_YAML_DEPTH = 100

_ESCAPE = re.compile(r"\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f][0-9a-f]{2})|\\\\", re.IGNORECASE)
# Narrower than YAML's own guessing: +4670123456, 0123, 12:30:00, 2024-10-15 and `no` all stay text.
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,17})")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]*)?\.[0-9]+([eE][-+]?[0-9]{1,2})?")
_SLIPS = {
    "```": "Remove the Markdown fence.",
    "\t": "Indent with spaces, not tabs.",
    "\xa0": "Replace the no-break spaces here and on the line above with plain ones.",
}
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}


@contextmanager
def gc_paused() -> Generator[None]:
    """For work that makes a great many short-lived containers, which would set off full collections for nothing."""
    if pauses := owns_collector() and gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if pauses:
            gc.enable()


def parse_json(text: str | bytes, source: str) -> Json:
    """Parse JSON of at most 200 levels. Half a surrogate pair, as left by cut text, becomes U+FFFD."""
    if len(text) > MAX_JSON_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_JSON_BYTES >> 20} MB for a scenario.")
    try:
        return pydantic_core.from_json(text, cache_strings="keys")
    except (ValueError, TypeError) as error:
        problem = str(error)
    if "surrogate" in problem or "hex escape" in problem:
        original = text if isinstance(text, str) else text.decode(errors="replace")
        if (mended := _ESCAPE.sub(lambda found: "\\ufffd" if found[1] else found[0], original)) != original:
            return parse_json(mended, source)
    if "recursion" in problem:
        raise InputError(f"{source}: nested deeper than the limit of 200 levels ({problem}). Flatten it.")
    advice = "The file is cut short; get a whole copy." if "EOF" in problem else "Correct it there."
    raise InputError(f"{source}: not valid JSON: {problem}. {advice}")


class _Outline(TypedDict, total=False):
    version: Required[Literal["are_simulation_v1"]]
    apps: Required[list[dict[str, msgspec.Raw]]]
    metadata: msgspec.Raw
    events: msgspec.Raw
    augmentation: msgspec.Raw
    completed_events: msgspec.Raw


def parse_outline(text: str | bytes, source: str) -> Json:
    """As `parse_json`, but a Gaia2 file's app states stay text for `state_bytes`: most tasks use few of their apps."""

    def parsed(key: str, part: object) -> Json:
        if isinstance(part, msgspec.Raw) and (key != "app_state" or memoryview(part)[0] != ord("{")):
            return parse_json(bytes(part), source)
        return part

    if len(text) <= MAX_JSON_BYTES:
        # Anything unusual is left to `parse_json`, which mends it or says what is wrong.
        with suppress(msgspec.DecodeError, ValueError, RecursionError):
            outline = msgspec.json.decode(text, type=_Outline)
            apps = [{key: parsed(key, part) for key, part in app.items()} for app in outline["apps"]]
            return {key: parsed(key, part) for key, part in outline.items()} | {"apps": apps}
    return parse_json(text, source)


def state_bytes(state: Json) -> bytes:
    """An app's state as compact JSON text."""
    if isinstance(state, msgspec.Raw):
        return msgspec.json.format(memoryview(state), indent=-1)
    try:
        return msgspec.json.encode(state, enc_hook=pydantic_core.to_jsonable_python)
    except (TypeError, ValueError):  # a key such as None, or half a surrogate pair
        return json.dumps(state, default=pydantic_core.to_jsonable_python).encode()


def parse_yaml(text: str, source: str) -> Json:
    """Parse one YAML document into JSON data. Keys are always text, and no tag ever builds an object."""
    import yaml

    builder = _YamlBuilder(source)
    library: Any = yaml
    try:
        # From events, since the library's own composer recurses without a limit and can't count aliases.
        for event in library.parse(text, Loader=getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            builder.take(event)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line if error.problem_mark else 0
        advice = _advice(str(error.problem), "\n".join(text.split("\n", line + 1)[max(0, line - 1) : line + 1]))
        raise InputError(f"{source}, line {line + 1}: not valid YAML: {error.problem}. {advice}") from None
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{source}: not valid YAML: {' '.join(str(error).split())}") from None
    return builder.document


def _advice(problem: str, nearby: str) -> str:
    if "nesting" in problem:
        return f"Keep within the limit of {MAX_YAML_DEPTH} levels."
    return next((advice for mark, advice in _SLIPS.items() if mark in nearby), "Check indentation and quotes.")


@dataclass
class _Open:
    """A list or mapping that is still being read."""

    value: Any
    anchor: str | None
    weight_before: int
    height: int = 1
    key: str | None = None


class _YamlBuilder:
    def __init__(self, source: str) -> None:
        self.document: Json = None
        self._source = source
        self._line = 0
        self._open: list[_Open] = []
        self._anchors: dict[str, tuple[Json, int, int]] = {}  # value, weight, height
        self._weight = 0  # values so far with aliases written out; long text counts once for each 64 characters

    def take(self, event: Any) -> None:
        self._line = event.start_mark.line + 1
        match type(event).__name__:
            case "ScalarEvent":
                weight = self._grow(1 + len(event.value) // 64)
                is_text = event.style or event.tag == "tag:yaml.org,2002:str" or self._wants_key()
                self._finish(event.value if is_text else _plain(event.value), event.anchor, weight, 0)
            case "AliasEvent":
                if event.anchor not in self._anchors:
                    raise self._error(f"the alias *{event.anchor} names no finished anchor. Define it first.")
                value, weight, height = self._anchors[event.anchor]
                self._finish(value, None, self._grow(weight), height)
            case "SequenceStartEvent" | "MappingStartEvent" as name:
                if self._wants_key():
                    raise self._error('a key must be text. If this is a placeholder, quote it: "{{id}}".')
                self._open.append(_Open([] if name == "SequenceStartEvent" else {}, event.anchor, self._weight))
                self._grow(1)
                self._check_depth(0)
            case "SequenceEndEvent" | "MappingEndEvent":
                done = self._open.pop()
                self._finish(self._merged(done.value), done.anchor, self._weight - done.weight_before, done.height)
            case _:
                pass

    def _finish(self, value: Json, anchor: str | None, weight: int, height: int) -> None:
        self._check_depth(height)
        if anchor:
            self._anchors[anchor] = value, weight, height
        if not self._open:
            if self.document is not None and value is not None:
                raise self._error("a second document begins here. Keep one scenario in each file.")
            self.document = self.document if value is None else value
            return
        parent = self._open[-1]
        parent.height = max(parent.height, height + 1)
        if type(parent.value) is list:
            parent.value.append(value)  # pyright: ignore[reportUnknownMemberType]
        elif parent.key is not None:
            parent.value[parent.key], parent.key = value, None
        elif not isinstance(value, str) or value in parent.value:
            raise self._error(f"the key {value!r:.60} is repeated or is not text. Remove or rename it.")
        else:
            parent.key = value

    def _merged(self, value: Any) -> Json:
        if type(value) is list or "<<" not in value:
            return value  # pyright: ignore[reportUnknownVariableType]
        named = value.pop("<<")
        bases: list[Any] = named if type(named) is list else [named]  # pyright: ignore[reportUnknownVariableType]
        if not all(isinstance(base, dict) for base in bases):
            raise self._error("`<<` takes a mapping or a list of mappings.")
        return {key: item for base in [*reversed(bases), value] for key, item in base.items()}

    def _wants_key(self) -> bool:
        return bool(self._open) and type(self._open[-1].value) is dict and self._open[-1].key is None

    def _grow(self, weight: int) -> int:
        self._weight += weight
        if self._weight > MAX_YAML_VALUES:
            raise self._error(f"more than the limit of {MAX_YAML_VALUES:,} values, with aliases written out.")
        return weight

    def _check_depth(self, height: int) -> None:
        if len(self._open) + height > MAX_YAML_DEPTH:
            raise self._error(f"nested deeper than the limit of {MAX_YAML_DEPTH} levels. Flatten it.")

    def _error(self, problem: str) -> InputError:
        return InputError(f"{self._source}, line {self._line}: {problem}")


def _plain(text: str) -> Json:
    if len(text) > 40:
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _DECIMAL.fullmatch(text) else _WORDS.get(text.lower(), text)
