"""Runs a program in Monty from one wait to the next. Between two steps it is only bytes, and holds no process."""

import atexit
import math
import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, tzinfo
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, cast

from ...protocols.base import Json
from . import limits

if TYPE_CHECKING:
    from pydantic_monty import FunctionSnapshot, Monty, MontyError, MontySession, SyncSnapshot

WORKERS = 4
_HUNG_SECONDS = 30.0
_CHECKS_A_SESSION = 200
_MOST_VALUES = 200_000
LATER: Any = object()
"""What `Host` returns for a call that the program must wait for."""
Host = Callable[[int, str, list[Json]], Json]
"""Takes a call's number, name and arguments. What it raises is raised in the program."""
Answers = Mapping[int, Json | Exception]


@dataclass(frozen=True)
class Paused:
    dump: bytes
    ending: int
    """The number of the call that the library waits on until the program is over."""


@dataclass(frozen=True)
class Returned:
    result: Json


@dataclass(frozen=True)
class Crashed:
    error: str
    lines: tuple[int, ...] = ()
    """Of the whole code, outermost first."""


@dataclass
class Step:
    """One run of a program, up to its next wait. Time stands still for it."""

    host: Host
    now: float
    zone: tzinfo
    seed: str
    printed: str = ""
    seconds: float = 0.0
    _ending: int = field(default=-1, init=False)
    _is_over: bool = field(default=False, init=False)

    def run(self, program: str | Paused, answers: Answers) -> Paused | Returned | Crashed:
        import pydantic_monty as monty

        try:
            with self._checkout() as session:
                self._began = time.perf_counter()
                try:
                    return self._drive(self._enter(session, program, answers))
                finally:
                    self.seconds = time.perf_counter() - self._began
        except monty.MontyError as error:
            return _crash(error)

    def _checkout(self) -> "MontySession":
        moment = datetime.fromtimestamp(self.now, self.zone)
        offset = moment.utcoffset()
        zone = getattr(self.zone, "key", None) or {"offset_seconds": int(offset.total_seconds()) if offset else 0}
        return _pool(os.getpid(), "run").checkout(
            limits={
                "max_memory": limits.MEMORY_BYTES,
                "max_turn_duration_secs": limits.BURST_SECONDS,
                "max_suspensions": limits.CALLS_A_STEP,
            },
            os_policy={
                "datetime": moment.astimezone(UTC),
                "timezone": cast(Any, zone),
                "sleep": "call_host",
                "random_start": {"seed": self.seed},
            },
        )

    def _enter(self, session: "MontySession", program: str | Paused, answers: Answers) -> "SyncSnapshot":
        if isinstance(program, str):
            return session.feed_start(program, print_callback=self._print)
        self._ending = program.ending
        waiting: Any = session.load_snapshot(program.dump, print_callback=self._print)
        return waiting.resume({number: _settled(answer) for number, answer in answers.items()})

    def _drive(self, at: "SyncSnapshot") -> Paused | Returned | Crashed:
        import pydantic_monty as monty

        while not isinstance(at, monty.MontyComplete):
            if time.perf_counter() - self._began > limits.RATES["seconds of computing"][0]:
                return Crashed("It computed for too long without waiting.")
            if isinstance(at, monty.NameLookupSnapshot):
                at = at.resume()
            elif isinstance(at, monty.FutureSnapshot):
                if not self._is_over:
                    return Paused(at.dump(), self._ending)
                at = at.resume({self._ending: {"return_value": None}})
            elif at.function_name == "_host" and at.args[:1] == ("finish",):
                return _returned(at.args[-1])
            else:
                at = self._answer(at)
        return _returned(at.output)

    def _answer(self, call: "FunctionSnapshot") -> "SyncSnapshot":
        if call.is_os_function and call.function_name != "asyncio.sleep":
            return call.resume_not_handled()  # files, the environment and imports
        try:
            answer = self._ask_host(call)
        except (RuntimeError, TypeError, ValueError, NameError) as error:
            answer = error
        return call.resume({"future": ...} if answer is LATER else _settled(answer))

    def _ask_host(self, call: "FunctionSnapshot") -> Json:
        if call.is_os_function:
            return self.host(call.call_id, "sleep_until", [self.now + call.args[0]])
        if call.function_name != "_host":
            raise NameError(f"name {call.function_name!r} is not defined")
        name, *arguments = plain(call.args)
        if name == "until_over":
            self._ending = call.call_id
            return LATER
        if name == "over":
            self._is_over = True
            return None
        return self.host(call.call_id, name, arguments)

    def _print(self, _stream: str, text: str) -> None:
        self.printed = (self.printed + text)[-limits.PRINTED_CHARS - 1 :]


def plain(value: object) -> Json:
    """A value from the sandbox as JSON data. Raises `TypeError` for one that is no data."""
    count = 0

    def convert(value: object, depth: int) -> Json:
        nonlocal count
        if (count := count + 1) > _MOST_VALUES or depth > 50:
            raise TypeError("That value is too large, or too deeply nested, to leave the program.")
        if isinstance(value, float) and not math.isfinite(value):
            return None
        if isinstance(value, int) and value.bit_length() > 1000:
            raise TypeError("That number is too large to leave the program.")
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, dict):
            return {str(key): convert(item, depth + 1) for key, item in cast("dict[object, object]", value).items()}
        if isinstance(value, list | tuple):
            return [convert(item, depth + 1) for item in cast("list[object]", value)]
        if isinstance(value, set | frozenset):
            return sorted((convert(item, depth + 1) for item in cast("set[object]", value)), key=repr)
        if isinstance(value, date):
            return str(value)
        raise TypeError(f"Only plain data can leave a program: text, numbers, lists and dicts, not {value!r:.60}.")

    return convert(value, 0)


def _returned(value: object) -> Returned | Crashed:
    try:
        return Returned(plain(value))
    except TypeError as error:
        return Crashed(f"Its result is lost. {error}")


def _settled(answer: Json | Exception) -> Any:
    if not isinstance(answer, Exception):
        return {"return_value": answer}
    kind = next((kind for kind in (TypeError, ValueError, NameError, TimeoutError) if isinstance(answer, kind)), None)
    return {"exc_type": (kind or RuntimeError).__name__, "message": str(answer)}


def _crash(error: "MontyError") -> Crashed:
    import pydantic_monty as monty

    if isinstance(error, monty.MontyRuntimeError | monty.MontySyntaxError):
        return Crashed(error.display("type-msg"), tuple(frame.line for frame in error.traceback()))
    return Crashed(f"The sandbox stopped: {error}")


@lru_cache(maxsize=256)
def has_module(name: str) -> bool:
    import pydantic_monty as monty

    try:
        with _pool(os.getpid(), "run").checkout() as session:
            session.feed_run(f"import {name}")
    except monty.MontyError:
        return False
    return True


def sandbox_version() -> str:
    """A dump loads only in the version that made it."""
    import pydantic_monty

    return pydantic_monty.__version__


_LOCK = threading.RLock()


def _pool(process: int, purpose: str) -> "Monty":
    with _LOCK:
        return _open_pool(process, purpose)


@cache
def _open_pool(_process: int, _purpose: str) -> "Monty":
    from pydantic_monty import Monty

    pool = Monty(min_processes=0, max_processes=WORKERS, request_timeout=_HUNG_SECONDS).__enter__()
    atexit.register(pool.__exit__, None, None, None)
    return pool


class _Checker:
    """One session serves many checks, since its first takes fifty times as long as the next."""

    def __init__(self) -> None:
        self._lock, self._stack, self._uses = threading.Lock(), ExitStack(), 0
        self._session: MontySession | None = None

    def report(self, code: str) -> str:
        import pydantic_monty as monty

        with self._lock:
            if self._session is None or self._uses >= _CHECKS_A_SESSION:
                self._stack.close()
                session = _pool(os.getpid(), "check").checkout(type_check=True, type_check_format="concise")
                self._session, self._uses = self._stack.enter_context(session), 0
            self._uses += 1
            try:
                self._session.feed_run(f"_never_defined; {code}")  # so the check fails, and nothing is run or kept
            except monty.MontyTypingError as error:
                return str(error)
            except monty.MontyError as error:
                self._session, crash = None, _crash(error)
                is_syntax = crash.lines and crash.error.startswith(("SyntaxError", "NotImplementedError"))
                return f"main.py:{crash.lines[-1]}:1: error[invalid-syntax] {crash.error}" if is_syntax else ""
            return ""


@cache
def _checker(_process: int) -> _Checker:
    return _Checker()


def type_report(code: str) -> str:
    """What the type checker says of code that begins with a simple statement. The code is not run."""
    with _LOCK:
        checker = _checker(os.getpid())
    return checker.report(code)
