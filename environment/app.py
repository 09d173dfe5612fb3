"""An app is a plain class whose typed methods are marked `read`, `write` or `event`."""

import dataclasses
import difflib
import inspect
import json
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from random import Random
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeAlias, TypeVar, cast, overload

from pydantic import BaseModel, ValidationError

from ..protocols.base import Json, JsonObject
from ..protocols.errors import InputError, ToolError
from ..protocols.files import explain
from ..protocols.model import Tool
from .parsing import gc_paused
from .scenarios.scenario import AppSetup
from .signatures import Parameter, read_docstring, read_parameters, to_plain

if TYPE_CHECKING:
    from .file_content import FileContent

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


@dataclass(frozen=True)
class AppContext:
    """What an episode gives each of its apps."""

    now: Callable[[], float]
    seed: int = 0
    name: str = ""
    app: Callable[[str], object | None] = _no_sibling
    """Another app of this episode, by its class's `kind`."""
    files: "FileContent | None" = None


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

    def tool(self, app: str) -> Tool:
        if app not in self._tools:
            self._tools[app] = Tool(
                name=f"{app}__{self.name}",
                description=self.description,
                parameters=self.parameters,
                app=app,
                writes=self.writes,
            )
        return self._tools[app]

    def bind(self, args: Mapping[str, Json]) -> JsonObject:
        """A checked copy of the arguments, as JSON, with defaults filled in. One error names every problem."""
        try:
            if problems := self._problems(args):
                names = ", ".join(name if each.required else f"[{name}]" for name, each in self.signature.items())
                raise ToolError(f"{'; '.join(problems[:8])}. Call it as {self.name}({names}).", kind="invalid")
            return {name: each.canonical(args.get(name, each.default)) for name, each in self.signature.items()}
        except (ValueError, RecursionError):
            raise ToolError("The arguments are nested too deeply, or are not valid text.", kind="invalid") from None

    def arguments(self, bound: JsonObject) -> dict[str, Any]:
        """Bound arguments as the Python values that the function declares."""
        return {name: self.signature[name].to_python(value) for name, value in bound.items()}

    def call(self, app: object, bound: JsonObject) -> Json:
        """Run the method on an app. Neither the arguments nor the result share anything with its state."""
        if inspect.iscoroutinefunction(self.function):
            raise InputError(f"{type(app).__name__}.{self.name}: a simulated app's methods can't be async. Use def.")
        return to_plain(getattr(app, self.name)(**self.arguments(bound)))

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
    description, notes = read_docstring(inspect.getdoc(getattr(function, "func", function)))
    signature = read_parameters(function, notes, skip=skip)
    if (detail := marks.get("detail")) and detail not in signature:
        raise InputError(f"{function.__qualname__}: detail='{detail}' must name one of: {', '.join(signature)}.")
    return Operation(name, description, function, signature, **marks)


def operation_of(function: Callable[..., Any], writes: bool | None = None) -> Operation:
    """The operation for a free function or a bound method. Unless it is marked or said to be a read, it writes."""
    marks = {"for_agent": True, **getattr(function, _MARKS, {}), **({} if writes is None else {"writes": writes})}
    name = getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    return _operation(name, function, 0, marks)


@cache
def operations(cls: type) -> Mapping[str, Operation]:
    """A class's marked methods, in the order written. An override keeps the marks of the method it replaces."""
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


def describe_app(setup: AppSetup) -> str:
    """What planners are told of an app: the first paragraph of its docstring. Its state is not parsed."""
    from .apps import GaiaApp, app_class

    cls = app_class(setup.kind)
    text = next((base.__doc__ for base in cls.__mro__ if base.__doc__ and base not in (App, BaseModel, object)), "")
    if text.startswith(f"{cls.__name__}("):  # the signature that `dataclass` puts in place of a docstring
        return ""
    summary = " ".join(re.split(r"\n\s*\n", text.strip())[0].split())
    return summary + cls.note_on(setup.state) if issubclass(cls, GaiaApp) else summary


@gc_paused()
def create_app(setup: AppSetup, context: AppContext) -> Any:
    """A fresh app in its starting state."""
    from .apps import GaiaApp, app_class

    cls = app_class(setup.kind)
    try:
        if not issubclass(cls, App):
            return cls(**_keywords(setup.state))
        app = cls.__new__(cls)
        vars(app)["_context"] = context  # before __init__, which may want the time or an id
        if isinstance(app, GaiaApp):
            app.__init__()  # a user's subclass may have one
            app.load(setup)
        else:
            app.__init__(**_keywords(setup.state))
        return app
    except ValidationError as error:
        raise InputError(f"app {setup.name}: bad state: {explain(error)}") from None
    except Exception as error:
        problem = error if isinstance(error, InputError | ToolError) else f"{type(error).__name__}: {error}"
        raise InputError(f"app {setup.name}: bad state: {problem}") from error


def _keywords(state: bytes) -> JsonObject:
    parsed = json.loads(state)
    if not isinstance(parsed, dict | None):
        raise InputError("it must map the names of the class's __init__ parameters to values")
    return cast(JsonObject, parsed or {})


def dump_state(app: object) -> JsonObject:
    """A copy of an app's state as JSON: Gaia2's `app_state` for a built-in app, else its public attributes."""
    from .apps import GaiaApp

    if isinstance(app, GaiaApp):
        return to_plain(app.dump())
    if dataclasses.is_dataclass(app):
        attributes = {each.name: getattr(app, each.name) for each in dataclasses.fields(app)}
    else:
        attributes = vars(app)
    return to_plain({k: v for k, v in attributes.items() if not k.startswith("_") and not isinstance(v, Random)})
