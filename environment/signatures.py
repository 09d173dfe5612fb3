"""Turns a function's signature and docstring into a compact JSON Schema and a strict argument check."""

import inspect
import json
import math
import re
import typing
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Generator, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import tzinfo
from functools import lru_cache, partial
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, cast

from pydantic import PydanticUserError, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic.json_schema import GenerateJsonSchema

from ..protocols.attachments import Attachment
from ..protocols.base import Json, JsonObject, to_json
from ..protocols.context import Context
from ..protocols.errors import InputError
from ..protocols.files import explain
from .values import in_zone, to_plain

_DOCSTRING_SECTION = re.compile(r"^(:param |(Args|Arguments|Parameters):?$)", re.MULTILINE)
_STREAMS = (AsyncGenerator, AsyncIterable, AsyncIterator, Generator, Iterable, Iterator)


@dataclass(frozen=True)
class _Shape:
    """A type that JSON holds as it is. These skip pydantic, whose schemas would cost more than a whole episode."""

    schema: JsonObject
    words: str
    fits: Callable[[Any], bool]


def _is_integer(value: object) -> bool:
    return isinstance(value, int) and not isinstance(value, bool) and abs(value) < 2**64


def _is_number(value: object) -> bool:
    return _is_integer(value) or (isinstance(value, float) and math.isfinite(value))


_SCALARS: dict[object, _Shape] = {
    Any: _Shape({}, "any value", lambda _: True),
    NoneType: _Shape({"type": "null"}, "null", lambda value: value is None),
    str: _Shape({"type": "string"}, "a string", lambda value: isinstance(value, str)),
    bool: _Shape({"type": "boolean"}, "true or false", lambda value: isinstance(value, bool)),
    int: _Shape({"type": "integer"}, "an integer", _is_integer),
    float: _Shape({"type": "number"}, "a number", _is_number),
}


def _shape(annotation: Any) -> _Shape | None:
    origin, arguments = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin is Literal and all(type(choice) is str for choice in arguments):
        words = "one of " + ", ".join(map(to_json, arguments))
        return _Shape({"type": "string", "enum": list(arguments)}, words, lambda value: value in arguments)
    if origin is list and (item := _shape(arguments[0] if arguments else Any)):
        return _Shape(
            {"type": "array", "items": item.schema},
            f"a list in which each item is {item.words}" if item.schema else "a list",
            lambda value: type(value) in (list, tuple) and all(map(item.fits, value)),
        )
    if origin is dict and arguments[:1] in ((), (str,)) and (entry := _shape(arguments[1] if arguments else Any)):
        return _Shape(
            {"type": "object", "additionalProperties": entry.schema} if entry.schema else {"type": "object"},
            f"an object in which each value is {entry.words}" if entry.schema else "an object",
            lambda value: isinstance(value, dict) and all(map(entry.fits, cast(JsonObject, value).values())),
        )
    if origin in (typing.Union, UnionType):
        options = [shape for argument in arguments if (shape := _shape(argument))]
        if len(options) < len(arguments):
            return None
        return _Shape(
            {"anyOf": [option.schema for option in options]},
            " or ".join(option.words for option in options),
            lambda value: any(option.fits(value) for option in options),
        )
    return _SCALARS.get(origin)


class Parameter:
    """One parameter: its schema, its default as JSON, and the way from a JSON value to a Python one."""

    def __init__(self, name: str, annotation: Any, default: Any, description: str) -> None:
        if isinstance(default, FieldInfo):
            annotation = cast(Any, Annotated)[annotation, default]
            default = (
                inspect.Parameter.empty if default.is_required() else default.get_default(call_default_factory=True)
            )
        notes = [note for note in getattr(annotation, "__metadata__", ()) if isinstance(note, str)]
        self.name = name
        self.required = default is inspect.Parameter.empty
        self.default: Json = None if self.required else to_plain(default)
        self.definitions: JsonObject = {}
        self._python_default = default
        self._type: _Shape | TypeAdapter[Any] = _shape(annotation) or TypeAdapter(annotation)
        self._takes_zone = False
        if isinstance(self._type, _Shape):
            schema = self._type.schema
        else:
            schema, self.definitions = _compact(self._type.json_schema())
            checks = str(self._type.core_schema)
            self._takes_zone = "'type': 'datetime'" in checks and "'tz_constraint': 'naive'" not in checks
        self.schema = dict(schema if self.required else _without_null(schema))
        if description := description or " ".join(notes):
            self.schema["description"] = description
        if self.default not in (None, "", [], {}):
            self.schema["default"] = self.default

    def problem(self, value: Json) -> str | None:
        """What is wrong with a value, in words for the model that sent it."""
        if self._is_default(value):
            return None
        if isinstance(self._type, _Shape):
            if self._type.fits(value):
                return None
            shown = to_json(value)
            return f"'{self.name}' must be {self._type.words}, not {shown[:60]}{'...' if len(shown) > 60 else ''}"
        try:
            self.to_python(value)
        except ValidationError as error:
            return f"'{self.name}' is wrong: {explain(error)}"
        return None

    def to_python(self, value: Json, zone: tzinfo | None = None) -> object:
        if isinstance(self._type, _Shape):
            return to_plain(value) if type(value) in (list, tuple, dict) else value
        if self._is_default(value) and type(value) not in (list, dict):
            return self._python_default
        parsed = self._type.validate_json(json.dumps(value, default=to_plain), strict=True)
        return in_zone(parsed, zone) if zone and self._takes_zone else parsed

    def canonical(self, value: Json, zone: tzinfo | None = None) -> Json:
        """A copy of a valid value in its usual spelling, so that two ways to write one time compare equal."""
        if not isinstance(self._type, _Shape) and not self._is_default(value):
            parsed = self.to_python(value, zone)
            with suppress(ValueError):
                usual = to_plain(parsed)
                if self.to_python(usual, zone) == parsed:  # not so for secrets and one-way validators
                    return usual
        return to_plain(value)

    def _is_default(self, value: Json) -> bool:
        return not self.required and type(value) is type(self.default) and value == self.default


def _without_null(schema: JsonObject) -> JsonObject:
    """Leaving an optional argument out says the same as null, in fewer tokens."""
    if "anyOf" not in schema:
        return schema
    options = [option for option in schema["anyOf"] if option != {"type": "null"}]
    rest = {key: value for key, value in schema.items() if key != "anyOf"}
    return {**options[0], **rest} if len(options) == 1 else {"anyOf": options, **rest}


def _compact(schema: JsonObject, unwanted: str = "title") -> tuple[JsonObject, JsonObject]:
    """A pydantic schema less one keyword, with its references written out, and the definitions that recursion needs."""
    definitions: JsonObject = schema.pop("$defs", {})
    recursive: list[str] = []

    def visit(node: Json, inside: tuple[str, ...]) -> Json:
        if isinstance(node, list):
            return [visit(item, inside) for item in cast(list[Json], node)]
        if not isinstance(node, dict):
            return node
        result: JsonObject = {}
        for key, value in cast(JsonObject, node).items():
            if key == "$ref" and (name := value.rpartition("/")[2]) not in inside:
                result = {**visit(definitions[name], (*inside, name)), **result}
            elif key == "$ref":
                recursive.extend(name for name in inside if name not in recursive)
                result[key] = value
            elif key == "properties":
                result[key] = {field: visit(child, inside) for field, child in value.items()}
            elif key not in ("discriminator", unwanted):
                result[key] = value if key in ("default", "const", "enum", "examples") else visit(value, inside)
        return result

    root = visit(schema, ())
    # `recursive` may grow while it is read, which a list allows.
    return root, {name: visit(definitions[name], (name,)) for name in recursive}


def read_docstring(text: str | None) -> tuple[str, dict[str, str]]:
    """The description on one line, and each parameter's note in Google, NumPy or Sphinx style."""
    text = inspect.cleandoc(text or "")
    if not _DOCSTRING_SECTION.search(text):
        return " ".join(text.split()), {}
    import docstring_parser

    parsed = docstring_parser.parse("\n" + text)
    returns = parsed.returns.description if parsed.returns else None
    description = f"{parsed.description or ''} {f'Returns: {returns}' if returns else ''}"
    notes = {note.arg_name: " ".join((note.description or "").split()) for note in parsed.params}
    return " ".join(description.split()), notes


def layers_of(function: Callable[..., Any]) -> list[Any]:
    """A function, and what it wraps through `functools.partial` and `functools.wraps`, from the outside in."""
    inner = function.func if isinstance(function, partial) else getattr(function, "__wrapped__", None)
    return [function, *layers_of(inner)] if inner else [function]


def read_parameters(function: Callable[..., Any], notes: dict[str, str], *, skip: int) -> dict[str, Parameter]:
    """A function's named parameters, but for the first `skip` and those that `functools.partial` has fixed."""
    layers = layers_of(function)
    where = getattr(layers[-1], "__qualname__", type(layers[-1]).__name__)  # a partial's repr shows what it binds
    namespace = getattr(layers[-1], "__globals__", {})
    fixed = {name for layer in layers if isinstance(layer, partial) for name in layer.keywords}
    parameters: dict[str, Parameter] = {}
    for declared in list(_signature(function).parameters.values())[skip:]:
        name, annotation = declared.name, Any if declared.annotation is declared.empty else declared.annotation
        if name in fixed or declared.kind in (declared.VAR_POSITIONAL, declared.VAR_KEYWORD):
            continue
        if declared.kind is declared.POSITIONAL_ONLY:
            raise InputError(f"{where}: '{name}' is positional-only, but tools are called by name. Remove the '/'.")
        try:
            annotation = _resolve(annotation, namespace)
            if not _is_context(annotation):
                parameters[name] = Parameter(name, annotation, declared.default, notes.get(name, ""))
        except (NameError, PydanticUserError) as error:
            raise InputError(
                f"{where}: the type of '{name}' has no JSON form ({str(error).splitlines()[0].split('. ')[0]}). Use "
                "JSON types, Literal, an enum, a date, a dataclass or a pydantic model, defined at module level."
            ) from None
    return parameters


def context_parameters(function: Callable[..., Any]) -> list[str]:
    """The parameters that ask for the `Context`. Models are not shown them."""
    namespace, names = getattr(layers_of(function)[-1], "__globals__", {}), list[str]()
    for declared in _signature(function).parameters.values():
        with suppress(NameError):  # a parameter that `partial` has fixed may have any annotation
            names += [declared.name] if _is_context(_resolve(declared.annotation, namespace)) else []
    return names


def _is_context(annotation: Any) -> bool:
    origin = typing.get_origin(annotation) or annotation
    is_wrapper = origin in (typing.Union, UnionType, Annotated)
    return any(map(_is_context, typing.get_args(annotation))) if is_wrapper else origin is Context


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    # `update_wrapper` on a partial would otherwise bring back the arguments that it binds by position.
    binds_by_position = type(function) is partial and bool(cast(Any, function).args)
    try:
        return inspect.signature(function, follow_wrapped=not binds_by_position)
    except ValueError:
        name = getattr(layers_of(function)[-1], "__qualname__", "a tool")
        raise InputError(
            f"{name}: its parameters can't be read. Check what `partial` binds, or wrap it in a def."
        ) from None


def read_result(function: Callable[..., Any]) -> JsonObject | None:
    """The JSON Schema of what a function returns, if its annotation says so in a way that JSON can hold."""
    try:
        annotation = _signature(function).return_annotation
        if annotation is inspect.Signature.empty:
            return None
        annotation = _resolve(annotation, getattr(layers_of(function)[-1], "__globals__", {}))
        if typing.get_origin(annotation) in _STREAMS:
            annotation = cast(Any, list)[typing.get_args(annotation)[0]]
        if shape := _shape(annotation):
            return shape.schema or None
        try:
            return _described(annotation)
        except TypeError:  # its metadata can't be hashed
            return _described.__wrapped__(annotation)
    except Exception:  # an annotation can be any expression, and a tool works without this schema
        return None


@lru_cache(maxsize=256)
def _described(annotation: Any) -> JsonObject:
    """Many tools return the same type. A record keeps its class's name as its title."""
    described = TypeAdapter[Any](annotation).json_schema(mode="serialization", schema_generator=_ResultSchema)
    schema, definitions = _compact(described, unwanted="default")
    return {**schema, "$defs": definitions} if definitions else schema


class _ResultSchema(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def field_is_required(self, field: Any, total: bool) -> bool:
        """A field with a default is always there in a result."""
        return field["schema"]["type"] == "default" or super().field_is_required(field, total)

    def model_schema(self, schema: Any) -> JsonObject:
        return {"type": "string"} if schema["cls"] is Attachment else super().model_schema(schema)

    def bytes_schema(self, schema: Any) -> JsonObject:
        return {"type": "string"}


def _resolve(annotation: Any, namespace: dict[str, Any]) -> Any:
    """One annotation at a time, so that a return type imported only for type checkers does no harm."""

    def holder() -> None: ...

    holder.__annotations__ = {"value": annotation}
    return typing.get_type_hints(holder, namespace, include_extras=True)["value"]
