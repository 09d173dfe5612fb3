"""Writes a whole plan as one program, with a task for each part that takes time or may never come."""

from collections import Counter
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from textwrap import indent
from typing import cast

from ....protocols.base import Json, JsonObject
from ....teams.programs.shapes import python_name
from ...plans.feeds import EachEvent, Event, Feed, Filter, Gathered, SoFar, Source
from ...plans.observations import Observations
from ...plans.parts import Outline
from ...plans.plan import Block, Items, Loop, Result, Write
from ...plans.streams import is_notified
from ...plans.values import (
    Asked,
    Computed,
    Earliest,
    ForEach,
    Happened,
    Later,
    Latest,
    Moment,
    Node,
    OnTheClock,
    Pages,
    Read,
    Sought,
    Variable,
)
from .functions import Functions, NoProgramError
from .helpers import HELPERS, helpers_for
from .questions import asked_with, question
from .sharing import Share, share_of

_KINDS = {"dated": ("added",), "new": ("added",), "changed": ("changed",), "gone": ("removed",)}
_INSIDE = {"message_id": "messages", "item_id": "variants"}
"""The field that holds such records, which lie inside others."""


@dataclass
class _Scope:
    """The program's top level, or the function that a loop calls for each item."""

    item: Node | None = None
    lines: list[str] = field(default_factory=list[str])
    tasks: dict[Node, str] = field(default_factory=dict[Node, str])


class ProgramWriter:
    def __init__(
        self, outline: Outline, seen: Observations, reaches: Callable[[str, str], bool], agents: Mapping[str, str]
    ) -> None:
        """`agents` has the executor of each app that is reached only by delegating."""
        self._outline, self._seen, self._reaches, self._agents = outline, seen, reaches, agents
        self._functions = Functions(HELPERS)
        self._uses = Counter(part for node in outline.nodes for part in set(node.parts()))
        self._scopes = [_Scope()]
        self._awaited: dict[str, None] = {}
        """The tasks whose results the expression in hand uses."""

    def source(self, handed_over: float) -> str:
        """Until `handed_over`, the quick model sees to the writes that are due."""
        root = self._task(self._outline.plan.root)
        times = f"written_at, handed_over = {self._seen.now!r}, {handed_over!r}"
        steps = "\n".join([*self._scopes[0].lines, f"await {root}", "finish()"])
        functions = self._functions
        imports = f"import {', '.join(sorted(functions.imports))}"
        return "\n".join([imports, times, *helpers_for(steps), *functions.definitions.values(), steps])

    # Expressions.

    def _data(self, data: Json) -> str:
        if isinstance(data, Node):
            return self._value(data)
        if isinstance(data, dict):
            pairs = (f"{key!r}: {self._data(item)}" for key, item in cast(JsonObject, data).items())
            return f"{{{', '.join(pairs)}}}"
        if isinstance(data, list | tuple):
            return f"[{', '.join(map(self._data, cast('list[Json]', data)))}]"
        return repr(data)

    def _value(self, node: Node) -> str:
        match node:
            case Variable() | EachEvent():
                return self._name(node)
            case Computed(free_text=False) if self._uses[node] == 1 and not share_of(node, self._agents):
                return self._functions.call(node.function, *map(self._data, node.inputs))
            case Computed(free_text=True) if found := asked_with(node):
                return f"{self._value(found[1])}[-1]['said']['{self._outline.numbers[node]}']"
            case SoFar(occurrence=whole) | Items(loop=whole):
                return f"{self._value(whole)}['records']"
            case Result():
                return f"{self._value(node.write)}['result']"
            case _:
                self._awaited[name := self._task(node)] = None
                return name.lower()

    def _time(self, moment: Moment) -> str:
        match moment:
            case Asked(number=0):
                return "task_began"
            case Asked():
                raise NoProgramError("it waits for the user's next message")
            case OnTheClock():
                return repr(moment.time)
            case Later():
                return f"{self._time(moment.moment)} + {moment.seconds}"
            case Latest():
                return self._latest(moment.moments)
            case _:
                return f"{self._value(moment)}['time']"

    def _latest(self, moments: Iterable[Moment]) -> str:
        times = list(dict.fromkeys(map(self._time, moments)))
        return f"max({', '.join(times)})" if times[1:] else times[0]

    def _tool(self, app: str, function: str) -> str:
        name = self._seen.tool_name(app, function)
        if not (function and self._reaches(app, name)):
            raise NoProgramError(f"{name} is out of its reach")
        return f"{python_name(app)}.{python_name(name.removeprefix(f'{app}__'))}"

    def _name(self, node: Node) -> str:
        return f"{type(node).__name__[0].lower()}{self._outline.numbers[node]}"

    # Tasks.

    def _started(self, how: str, expression: Callable[[], str]) -> str:
        """A task that works the expression out once the tasks in it have given their results."""
        outer, self._awaited = self._awaited, {}
        body, names, self._awaited = expression(), ", ".join(self._awaited), outer
        return f"{how}(lambda {names.lower()}: {body}, {names})" if names else f"{how}(lambda: {body})"

    def _task(self, node: Node) -> str:
        """Its name, which in lower case is its result's. It starts outside each loop that it doesn't depend on."""
        variables = self._outline.variables[node]
        depth = max((index for index, scope in enumerate(self._scopes) if scope.item in variables), default=0)
        scope, all_scopes = self._scopes[depth], self._scopes
        if node not in scope.tasks:
            self._scopes = all_scopes[: depth + 1]
            line = self._definition(node)
            scope.tasks[node] = name = self._name(node).upper()
            scope.lines.append(f"{name} = {line}")
            self._scopes = all_scopes
        return scope.tasks[node]

    def _definition(self, node: Node) -> str:
        if share := share_of(node, self._agents):
            return self._started("step", lambda: self._delegated(node, share))
        match node:
            case Computed(free_text=False):
                return self._started(
                    "value", lambda: self._functions.call(node.function, *map(self._data, node.inputs))
                )
            case Asked() | OnTheClock() | Later() | Latest():
                return self._started("value", lambda: f"{{'time': {self._time(node)}}}")
            case Variable() | EachEvent() | SoFar() | Items() | Result():
                return self._started("value", lambda: self._value(node))
            case Computed() if asked_with(node):
                return self._started("value", lambda: self._value(node))
            case _:
                return self._started("step", lambda: self._work(node))

    def _work(self, node: Node) -> str:
        """A coroutine."""
        match node:
            case Computed():
                return f"ask({question(self._outline, node)!r}, {self._data(node.inputs)})"
            case Sought():
                self._time(node.after)
                places = "".join(f", {self._task(place)}" for place in node.places)
                return f"seek({question(self._outline, node)!r}{places})"
            case Read(at=Asked(number=0)) if not node.args:
                return f"read_at_first({self._tool(node.app, node.function)})"
            case Read():
                moment = "" if node.at is None else f", {self._time(node.at)}"
                return f"read(lambda: {self._tool(node.app, node.function)}({self._arguments(node.args)}){moment})"
            case Pages():
                arguments = ", ".join(filter(None, [self._tool(node.app, node.function), self._arguments(node.args)]))
                return f"read(lambda: read_all({arguments}))"
            case ForEach():
                with self._loop(node, node.item) as body:
                    body.lines.append(f"return {self._started('value', lambda: self._data(node.value))}")
                return f"each({self._value(node.items)}, {self._name(node)}_body)"
            case Happened():
                return f"happened({self._task(node.moment)})"
            case Earliest():
                return f"first_of({', '.join(map(self._task, node.moments))})"
            case Feed():
                return self._follow(node)
            case Gathered():
                return f"gathered({self._value(node.feed)})"
            case Event(test=None):
                return f"nth({self._value(node.feed)}, {node.count})"
            case Event(test=test) if test:
                holds = self._functions.call(test, "so_far", *map(self._data, node.inputs))
                return f"nth({self._value(node.feed)}, {node.count}, lambda so_far: {holds})"
            case Write():
                return self._guarded(node, self._write(node))
            case Loop():
                return self._guarded(node, self._go_through(node))
            case Block():
                return self._guarded(node, f"all_of({', '.join(map(self._task, node.steps))})")
            case _:
                raise NoProgramError(f"a {type(node).__name__} has no source")

    def _delegated(self, node: Node, share: Share) -> str:
        if any(isinstance(other, Asked) for other in share.told):
            raise NoProgramError("a closed app has no baseline")
        told = [
            f"{self._key(other)}: "
            + (f"{{'at': {self._time(other)}}}" if isinstance(other, Moment) else f"[{self._value(other)}]")
            for other in share.told
        ]
        return f"found_by({self._agents[share.app]!r}, {self._key(node)}, {{{', '.join(told)}}})"

    def _key(self, node: Node) -> str:
        """How executors name a part of the plan: its number, and one for each loop's item."""
        rounds = "".join(f".{{{self._name(item)}_round}}" for item in self._outline.variables[node])
        return "f" * bool(rounds) + f"'{self._outline.numbers[node]}{rounds}'"

    def _arguments(self, args: JsonObject) -> str:
        return ", ".join(f"{python_name(name)}={self._data(value)}" for name, value in args.items())

    def _guarded(self, node: Write | Block, work: str) -> str:
        conditions = [self._value(guard) for guard in node.within if not isinstance(guard, Variable | EachEvent)]
        return f"{work} if {' and '.join(conditions)} else now_known(NEVER)" if conditions else work

    def _write(self, node: Write) -> str:
        name = self._seen.tool_name(node.app, node.function)
        if node.app in self._agents:
            how = f"write_by({self._agents[node.app]!r}, {name!r}"
        else:
            tool = "tell" if node.is_message_to_user else self._tool(node.app, node.function)
            how = f"write({tool}, {name.replace('__', '.', 1)!r}"
        due = self._latest([*node.after, *([] if node.at is None else [node.at])])
        unless = "" if node.unless is None else f", lambda due: comes_first({self._task(node.unless)}, due)"
        return f"{how}, {self._data(node.args)}, {due}{unless})"

    @contextmanager
    def _loop(self, node: Node, item: Node) -> Generator[_Scope]:
        self._scopes.append(body := _Scope(item))
        body.lines += [f"{self._name(item)}_round = next_round()"] if self._agents else []
        yield body
        self._scopes.pop()
        lines = indent("\n".join(body.lines), "    ")
        self._scopes[-1].lines.append(f"def {self._name(node)}_body({self._name(item)}):\n{lines}")

    def _go_through(self, node: Loop) -> str:
        with self._loop(node, node.item) as body:
            body.lines.append(f"return start(all_of({', '.join(map(self._task, node.steps))}))")
        over, body_name = self._value(node.over), f"{self._name(node)}_body"
        if not isinstance(node.over, Feed):
            return f"for_each({over}, {body_name})"
        closes = None if node.over.closes is None else self._task(node.over.closes)
        return f"on_each({over}, {body_name}, {closes}, {node.quiet})"

    # Feeds.

    def _follow(self, node: Feed) -> str:
        source, since = node.source, self._time(node.since)
        is_heard = is_notified(source, self._seen.level)
        closes = None if node.closes is None else self._task(node.closes)
        notices = f"notifications({source.app!r}, since={since})"
        if is_heard and source.notice_suffices:
            return f"follow(announced({notices}, {self._match(source)}), [], {closes})"
        tests = [self._test(test) for test in node.filters if not test.distinct]
        distinct = next((test.distinct for test in node.filters if test.distinct), "")
        if source.app in self._agents:
            if not (is_heard and source.shows in ("dated", "new")):
                raise NoProgramError("it can't poll a closed app")
            name = self._seen.tool_name(source.app, source.function)
            look = f"lambda: read_by({self._agents[source.app]!r}, {name!r}, {self._data(source.args)})"
            how, match = "dated" if source.shows == "dated" else "announced", self._match(source)
            take = f"{how}({notices}, {match}, {look}, {source.id_field!r})"
            return f"follow({take}, [{', '.join(tests)}], {closes}, {distinct!r})"
        tool = self._tool(source.app, source.function)
        # Only a read with no arguments has a baseline from the moment of the request.
        is_whole = source.narrows is not None and not is_heard
        if source.narrows and is_whole:
            tests.insert(0, f"lambda record: now_known({self._functions.call(source.narrows, 'record')})")
        arguments = "" if is_whole else self._arguments(source.args)
        look, inside = f"lambda: {tool}({arguments})", _INSIDE.get(source.id_field)
        feed = f"changes({', '.join(filter(None, [tool, f'since={since}', inside and f'{inside=}', arguments]))})"
        rest = f"[{', '.join(tests)}], {closes}" + (f", {distinct!r}" if distinct else "")
        if not source.id_field:
            raise NoProgramError("it follows a read that has no records")
        if source.shows == "state":
            return f"follow_states({feed}, {look}, {source.id_field!r}, {since}, {rest})"
        if is_heard and source.shows == "new":
            return f"follow(announced({notices}, '', {look}, {source.id_field!r}), {rest})"
        return f"follow(changed({feed}, {_KINDS[source.shows]}), {rest})"

    def _match(self, source: Source) -> str:
        return self._data("" if source.match is None else source.match)

    def _test(self, test: Filter) -> str:
        def verdict() -> str:
            inputs = list(map(self._data, test.inputs))
            if test.free_text:
                return f"ask({question(self._outline, test)!r}, [{', '.join(['record', *inputs])}])"
            return self._functions.call(test.test, "record", *inputs)

        return f"lambda record: {self._started('step' if test.free_text else 'value', verdict)}"
