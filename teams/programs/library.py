"""The sandbox's half of a program's library. It asks the host for everything through `_host(name, *arguments)`."""

from collections.abc import Mapping

from ...protocols.model import Tool

STUBS = """\
import asyncio
import typing as _t
class _Feed:
    async def next(self, until: float | None = None) -> _t.Any: ...
    async def all(self, until: float) -> list[_t.Any]: ...
task_began: float = 0.0
def now() -> float: ...
def at(text: str) -> float: ...
def stamp(moment: float) -> str: ...
def writes() -> list[_t.Any]: ...
def finish(result: object = None) -> None: ...
def changes(
    read: object, /, *, since: float = 0, inside: str = "", every: float | None = None, **args: object
) -> _Feed: ...
def notifications(app: object, *, since: float = 0) -> _Feed: ...
async def sleep_until(moment: float) -> None: ...
async def read_all(read: object, /, **args: object) -> list[_t.Any]: ...
async def judge(question: str, about: object, answer: object = bool) -> _t.Any: ...
async def wake(data: object) -> None: ...
"""
TOP_STUB = "async def message_user(text: str, question: bool = False) -> None: ...\n"
STAFF_STUB = (
    "async def delegate(executor: str, goal: str, facts: object = None, result_schema: object = None) -> _t.Any: ...\n"
)
NAMES = (
    *("asyncio", "task_began", "now", "at", "stamp", "writes", "finish", "changes", "notifications"),
    *("sleep_until", "read_all", "judge", "wake", "message_user", "delegate"),
)

# The program may rebind any public name, so nothing here calls one.
_LIBRARY = """
import asyncio
import asyncio as _asyncio

class _App:
    def __init__(self, name):
        self._name = name

class _Tool:
    def __init__(self, name):
        self._name = name
    def __call__(self, /, *args, **kwargs):
        return _ask("call", self._name, args, kwargs)

class _Feed:
    def __init__(self, number):
        self._number = number
        self._taken = 0
    async def next(self, until=None):
        while True:
            taken = self._taken
            item = await _host("next", self._number, taken, until)
            if self._taken == taken:
                self._taken += 0 if item is None else 1
                return item
    async def all(self, until):
        items = []
        while (item := await self.next(float(until))) is not None:
            items.append(item)
        return items

async def _ask(name, *args):
    return await _host(name, *args)

def _tool(read):
    if not isinstance(read, _Tool):
        raise TypeError("Give the tool itself, and then its arguments: App.tool, name=value. Don't call it.")
    return read._name

def now():
    return _host("now")
def at(text):
    return _host("at", text)
def stamp(moment):
    return _host("stamp", moment)
def writes():
    return _host("writes")
def finish(result=None):
    _host("finish", result)
def changes(read, /, *, since=None, inside="", every=None, **args):
    return _Feed(_host("changes", _tool(read), args, since, inside, every))
def notifications(app, *, since=None):
    return _Feed(_host("notifications", app._name if isinstance(app, _App) else app, since))
def sleep_until(moment):
    return _ask("sleep_until", moment)
def read_all(read, /, **args):
    return _ask("read_all", _tool(read), args)
def judge(question, about, answer=bool):
    return _ask("judge", question, about, answer if isinstance(answer, (list, tuple, dict)) else repr(answer))
def delegate(executor, goal, facts=None, result_schema=None):
    return _ask("delegate", executor._name if isinstance(executor, _App) else executor, goal, facts, result_schema)
def message_user(text, question=False):
    return _ask("message_user", text, question)
def wake(data):
    return _ask("wake", data)

def _never(*args, **kwargs):
    raise RuntimeError("Text is never run as code.")
eval = exec = compile = _never

_running = [0]
_failed = []

async def _awaited(work):
    return await work

async def _watch(task):
    await _asyncio.wait([task])
    _running[0] -= 1
    if task.exception() is not None:
        _failed.append(task)
    if _failed or not _running[0]:
        _host("over")

def _spawn(work, name=None):
    task = _asyncio.create_task(_awaited(work))
    _running[0] += 1
    _asyncio.create_task(_watch(task))
    return task
"""
# Monty drops a task's error, and ends without waiting for tasks. So the program's own body is a watched task too.
_RUN = """
_body = _spawn(_program())
await _host("until_over")
(_failed[0] if _failed else _body).result()
"""


def library(apps: Mapping[str, Mapping[str, Tool]], app_names: Mapping[str, str], task_began: float) -> str:
    """The code that follows the program's own, and runs it."""
    lines = [f"task_began = {task_began!r}"]
    for name, python in app_names.items():
        if python in apps:
            lines.append(f"{python} = _App({name!r})")
            lines += [f"{python}.{function} = _Tool({tool.name!r})" for function, tool in apps[python].items()]
    return _LIBRARY + "\n".join(lines) + _RUN
