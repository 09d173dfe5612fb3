"""An app is a plain class whose typed methods are marked `read`, `write` or `event`."""

import difflib
import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cache, cached_property, partial
from random import Random
from types import MappingProxyType
from typing import Any, ClassVar, Literal, Protocol, TypeAlias, TypeGuard, TypeVar, overload

from ..protocols.arguments import mend_arguments
from ..protocols.base import Json, JsonObject
from ..protocols.context import current_context
from ..protocols.errors import InputError, ToolError
from ..protocols.model import Tool
from .calling import run_at_once
from .signatures import Parameter, context_parameters, layers_of, read_docstring, read_parameters, read_result
from .values import to_plain, to_result

Method = TypeVar("Method", bound=Callable[..., Any])
Verbosity: TypeAlias = Literal["medium", "high"]

_MARKS = "__onbeat_marks__"


def _mark(method: Method, **marks: object) -> Method:
    function = getattr(method, "__func__", method)  # static and class methods
    setattr(function, _MARKS, {**getattr(function, _MARKS, {}), **marks})
    return method


def read(method: Method) -> Method:
    """Offer a method to agents as a tool that changes nothing. It may be retried, and is never scored."""
    return _mark(method, for_agent=True, writes=False)


def write(method: Method) -> Method:
    """Offer a method to agents as a tool that changes the world. Each successful call is scored."""
    return _mark(method, for_agent=True, writes=True)


@overload
def event(method: Method, /) -> Method: ...
@overload
def event(*, notify: Verbosity | None = None, detail: str | None = None) -> Callable[[Method], Method]: ...
def event(method: Any = None, /, *, notify: Verbosity | None = None, detail: str | None = None) -> Any:
    """Mark a change that only a scenario can make, unless the method is also marked `write`.

    `notify` is the lowest notification level at which agents hear of it, and `detail` the one argument they are shown.
    """
    if notify not in (None, "medium", "high") or isinstance(method, str):
        raise InputError('Write @event(notify="medium") or @event(notify="high"), or @event for a silent change.')

    def decorate(method: Method) -> Method:
        return _mark(method, notify=notify, detail=detail)

    return decorate if method is None else decorate(method)


def _no_sibling(kind: str) -> None:
    return None


class FileSource(Protocol):
    def read(self, path: str) -> bytes:
        """The bytes for a path in the Files tree."""
        ...


@dataclass(frozen=True)
class AppContext:
    """What an episode gives each of its apps."""

    now: Callable[[], float]
    seed: int = 0
    name: str = ""
    app: Callable[[str], object | None] = _no_sibling
    """Another app of this episode, by its class's `kind`."""
    files: FileSource | None = None


class App:
    """An optional base class that gives an app the episode's clock and seeded ids.

    An instance that you make yourself, outside an episode, has the real time and unseeded ids.
    """

    kind: ClassVar[str] = ""
    silent: ClassVar[str] = ""
    """The changes that raise no notification, in a few words, so that agents know to poll."""
    hidden: ClassVar[bool | tuple[str, ...]] = False
    """Tools that agents are not offered: some by name, or all."""

    _context: AppContext = AppContext(now=time.time)

    def now(self) -> float:
        """The time, in Unix seconds."""
        return self._context.now()

    def new_id(self) -> str:
        """32 hex digits that depend only on the seed, the app's name and how many came before."""
        return f"{self._ids.getrandbits(128):032x}"

    @cached_property
    def random(self) -> Random:
        """A generator that gives the same numbers for the same seed, in any process."""
        return self._generator("")

    @cached_property
    def _ids(self) -> Random:
        return self._generator("/ids")

    def _generator(self, purpose: str) -> Random:
        in_episode = self._context is not App._context
        return Random(f"{self._context.seed}/{self._context.name}{purpose}" if in_episode else None)


@dataclass(frozen=True, eq=False)
class Operation:
    """A marked method or a free function, with what is needed to offer it and to call it."""

    name: str
    description: str
    function: Callable[..., Any]
    signature: Mapping[str, Parameter]
    writes: bool = True
    for_agent: bool = False
    notify: Verbosity | None = None
    detail: str | None = None
    _tools: dict[str, Tool] = field(default_factory=dict[str, Tool], init=False, repr=False)

    @cached_property
    def parameters(self) -> JsonObject:
        """The JSON Schema of the arguments."""
        declared = self.signature.values()
        schema: JsonObject = {"type": "object", "properties": {each.name: each.schema for each in declared}}
        if required := [each.name for each in declared if each.required]:
            schema["required"] = required
        if definitions := {name: value for each in declared for name, value in each.definitions.items()}:
            schema["$defs"] = definitions
        return schema

    @cached_property
    def result_schema(self) -> JsonObject | None:
        return read_result(self.function)

    @cached_property
    def is_built_in(self) -> bool:
        return str(getattr(self.function, "__module__", "")).startswith(f"{__package__}.apps.")

    def tool(self, app: str) -> Tool:
        if app not in self._tools:
            self._tools[app] = Tool(
                name=f"{app}__{self.name}",
                description=self.description,
                parameters=self.parameters,
                app=app,
                writes=self.writes,
                result_schema=self.result_schema,
            )
        return self._tools[app]

    def bind(self, args: Mapping[str, Json], zone: tzinfo | None = None) -> JsonObject:
        """A checked copy of the arguments, as JSON, with defaults filled in. One error names every problem.

        With a `zone`, each `datetime` is given in it.
        """
        try:
            if self._problems(args) and (problems := self._problems(args := self._mended(args))):
                names = ", ".join(name if each.required else f"[{name}]" for name, each in self.signature.items())
                raise ToolError(f"{'; '.join(problems[:8])}. Call it as {self.name}({names}).", kind="invalid")
            return {name: each.canonical(args.get(name, each.default), zone) for name, each in self.signature.items()}
        except (ValueError, RecursionError):
            raise ToolError("The arguments are nested too deeply, or are not valid text.", kind="invalid") from None

    def arguments(self, bound: JsonObject, zone: tzinfo | None = None) -> dict[str, Any]:
        """Bound arguments as the Python values that the function declares."""
        values = {name: self.signature[name].to_python(value, zone) for name, value in bound.items()}
        return values | dict.fromkeys(self._context_parameters, current_context())

    @cached_property
    def _context_parameters(self) -> list[str]:
        return [] if self.is_built_in else context_parameters(self.function)

    def call(self, app: object, bound: JsonObject, zone: tzinfo | None = None) -> Json:
        """Run the method on an app, to its end. Neither the arguments nor the result share anything with its state."""
        call = partial(getattr(app, self.name), **self.arguments(bound, zone))
        return to_plain(call()) if self.is_built_in else to_result(run_at_once(call))

    def _mended(self, args: Mapping[str, Json]) -> JsonObject:
        """Valid arguments stay as they are, since the schema doesn't show which of them take null."""
        valid = {k: v for k, v in args.items() if k in self.signature and not self.signature[k].problem(v)}
        return valid | mend_arguments({k: v for k, v in args.items() if k not in valid}, self.parameters)

    def _problems(self, args: Mapping[str, Json]) -> list[str]:
        problems = [self._unknown(name) for name in args if name not in self.signature]
        for name, parameter in self.signature.items():
            if name not in args:
                problems += [f"'{name}' is required"] if parameter.required else []
            elif problem := parameter.problem(args[name]):
                problems.append(problem)
        return problems

    def _unknown(self, name: object) -> str:
        shown = str(name)[:60]
        close = difflib.get_close_matches(shown, self.signature, n=1)
        return f"there is no argument '{shown}'" + (f" (did you mean '{close[0]}'?)" if close else "")


def _operation(name: str, function: Callable[..., Any], skip: int, marks: JsonObject) -> Operation:
    documented = (layer for layer in _named_layers(function) if layer.__doc__ != partial.__doc__)
    description, notes = read_docstring(next(filter(None, map(inspect.getdoc, documented)), None))
    signature = read_parameters(function, notes, skip=skip)
    if (detail := marks.get("detail")) and detail not in signature:
        raise InputError(f"{name}: detail='{detail}' must name one of: {', '.join(signature)}.")
    return Operation(name, description, function, signature, **marks)


def is_function(value: object) -> TypeGuard[Callable[..., Any]]:
    return inspect.isroutine(value) or isinstance(value, partial)


def _named_layers(function: Callable[..., Any]) -> list[Any]:
    """A wrapper around a partial keeps its own meaningless name, since `functools.wraps` finds none to copy."""
    return [each for each in layers_of(function) if isinstance(each, partial) or each.__doc__ != partial.__doc__]


def _name_of(function: Callable[..., Any]) -> str:
    layers = _named_layers(function)
    return next((layer.__name__ for layer in layers if hasattr(layer, "__name__")), type(layers[-1]).__name__)


def operation_of(function: Callable[..., Any], writes: bool | None = None) -> Operation:
    """The operation for a free function or a bound method. Unless it is marked otherwise, it is a tool that writes."""
    marks: JsonObject = {}
    for layer in reversed(layers_of(function)):
        marks |= getattr(layer, _MARKS, {})
    marks = (marks or {"for_agent": True}) | ({} if writes is None else {"writes": writes})
    return _operation(_name_of(function), function, 0, marks)


def operations(cls: type) -> Mapping[str, Operation]:
    """A class's marked methods, in the order written. An override keeps the marks of the method it replaces."""
    # Not cached here, or every conversation's functions and whatever they bind would be kept for ever.
    return vars(cls).get("__operations__") or _marked_methods(cls)


@cache
def _marked_methods(cls: type) -> Mapping[str, Operation]:
    marked: dict[str, JsonObject] = {}
    for base in reversed(cls.__mro__):
        for name, member in vars(base).items():
            if isinstance(marks := getattr(getattr(member, "__func__", member), _MARKS, None), dict):
                marked[name] = marks
    hidden: Any = inspect.getattr_static(cls, "hidden") if App in cls.__mro__ else False
    found: dict[str, Operation] = {}
    for name, marks in marked.items():
        if hidden is True or name in (hidden or ()):
            marks = {**marks, "for_agent": False}
        takes_self = not isinstance(inspect.getattr_static(cls, name), staticmethod | classmethod)
        found[name] = _operation(name, getattr(cls, name), int(takes_self), marks)
    return MappingProxyType(found)


class Functions:
    # The base of an app made of loose functions. A docstring here would become each such app's description.
    __operations__: ClassVar[Mapping[str, Operation]]


def class_of_functions(name: str, functions: Sequence[object]) -> type:
    """An app whose tools are these functions. Their state is their own, so it is shared by all instances."""
    members: dict[str, Callable[..., Any]] = {}
    for function in functions:
        if not is_function(function) or (tool := _name_of(function)) == "<lambda>":
            shown = "a lambda" if is_function(function) else f"a {type(function).__name__}"
            raise InputError(f"App {name}: {shown} is no named function. Define each tool with def.")
        if tool in members:
            raise InputError(f"App {name} has two functions named '{tool}'. Rename one, or put it in another app.")
        members[tool] = function
    found = {tool: operation_of(function) for tool, function in members.items()}
    methods = {tool: staticmethod(function) for tool, function in members.items()}
    return type(name, (Functions,), {**methods, "__operations__": found})
