"""Makes a program's text the body of a function, line for line.

It works on tokens, because the sandbox reads newer Python than this interpreter may.
"""

import io
import keyword
import re
import textwrap
import tokenize
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

from ..context.rendering import shorten
from .library import NAMES

HEADER_LINES = 2
_MODULES = ("re", "json", "datetime", "math", "collections", "statistics")
_LAYOUT = (tokenize.COMMENT, tokenize.NL, tokenize.INDENT, tokenize.DEDENT, tokenize.ENDMARKER)
_SPAWNS = ("create_task", "ensure_future")
_NO_TEXT_AS_CODE = "text is never run as code"
_NO_TIMEOUT = "there is no timeout or cancel. Give feed.next an `until`, or call finish()"
_NO_SIGNAL = "there is no Event, Queue or Lock. Tasks can share plain variables"
_ABSENT: dict[tuple[str, ...], str] = {
    ("eval", "("): _NO_TEXT_AS_CODE,
    ("exec", "("): _NO_TEXT_AS_CODE,
    ("compile", "("): _NO_TEXT_AS_CODE,
    ("open", "("): "a program reaches no file but through its tools",
    ("async", "for"): "there is no `async for`. Write `while item := await feed.next(until):`",
    ("yield",): "there is no `yield`. Return a list",
    ("time", ".", "sleep"): "write `await asyncio.sleep(seconds)` or `await sleep_until(moment)`",
    **{("asyncio", ".", name): _NO_TIMEOUT for name in ("wait_for", "timeout")},
    **{("asyncio", ".", name): _NO_SIGNAL for name in ("Event", "Queue", "Lock")},
}


@dataclass(frozen=True)
class Source:
    text: str
    function: str
    """`async def _program`, whose lines are those of `text`, after `HEADER_LINES`."""
    names: frozenset[str]
    """Every word in it."""
    problems: tuple[str, ...]
    imports: tuple[tuple[int, str], ...] = ()
    """The line and the module of each import at the top level."""
    implied: str = ""
    """Imports of the usual modules that it uses, since a refusal for a forgotten one would cost a slow call."""

    def place(self, frames: tuple[int, ...]) -> str:
        """The innermost of a traceback's lines that is the program's own, as the start of an error. It may be empty."""
        lines = self.text.split("\n")
        own = [line - HEADER_LINES for line in frames if 0 < line - HEADER_LINES < len(lines)]
        return f"line {own[-1]}, `{shorten(lines[own[-1] - 1].strip())}`: " if own else ""


@lru_cache(maxsize=16)  # a program is read for its check, and again to run
def read_source(code: str) -> Source:
    text = textwrap.dedent(re.sub(r"\A\s*```\w*(?=\n)|```\s*\Z", "", re.sub(r"\r\n?", "\n", code))) + "\n"
    names, lines = frozenset(re.findall(r"\w+", text)), text.split("\n")
    try:
        tokens = [each for each in tokenize.generate_tokens(io.StringIO(text).readline) if each.type not in _LAYOUT]
    except (tokenize.TokenError, SyntaxError, ValueError) as error:
        problem, *place = error.args
        line = getattr(error, "lineno", None) or (place[0][0] if place else 1)
        return Source(text, "", names, (f"line {min(line, len(lines) - 1)}: {problem}",))
    for start, end, new in sorted([*_spawns(tokens), *_result(tokens)], reverse=True):
        line = lines[start[0] - 1]
        lines[start[0] - 1] = line[: start[1]] + new + line[end[1] :]
    in_text = {row for token in tokens for row in range(token.start[0] + 1, token.end[0] + 1)}
    body = [line if row in in_text else f" {line}" for row, line in enumerate(lines, 1)]
    shared = ", ".join(dict.fromkeys([*NAMES, *_globals(tokens)]))
    implied = "".join(f"import {name}; " for name in _MODULES if re.search(rf"(?<![\w.]){name}\.\w", text))
    function = "\n".join(["async def _program():", f" global {shared}; {implied}", *body])
    return Source(text, function, names, tuple(_problems(tokens)), tuple(_imports(tokens)), implied)


_Edit = tuple[tuple[int, int], tuple[int, int], str]


def _spawns(tokens: list[tokenize.TokenInfo]) -> Iterator[_Edit]:
    words = ["", "", *(token.string for token in tokens), ""]
    for index, token in enumerate(tokens):
        owner, before, _, after = words[index : index + 4]
        if token.string in _SPAWNS and after == "(" and before == "." and owner == "asyncio":
            if tokens[index - 2].start[0] == token.end[0]:
                yield tokens[index - 2].start, token.end, "_spawn"
        elif (
            token.string in _SPAWNS and after == "(" and before != "." and ("def", token.string) not in pairwise(words)
        ):
            yield token.start, token.end, "_spawn"


def _statements(tokens: list[tokenize.TokenInfo]) -> Iterator[list[tokenize.TokenInfo]]:
    began = 0
    for index, token in enumerate(tokens):
        if token.type == tokenize.NEWLINE:
            if index > began:
                yield tokens[began:index]
            began = index + 1


def _result(tokens: list[tokenize.TokenInfo]) -> Iterator[_Edit]:
    """A last line that is a plain expression is the result, as in a notebook. A call made for its effect is not."""
    last = next(reversed(list(_statements(tokens))), None)
    if not last or last[0].start[1] or keyword.iskeyword(last[0].string) or last[0].string in ("asyncio", *_SPAWNS):
        return
    depth = 0
    for word in (token.string for token in last if token.type == tokenize.OP):
        depth += (word in "([{") - (word in ")]}")
        if not depth and (word in ":;" or (word.endswith("=") and word not in ("==", "!=", "<=", ">="))):
            return
    yield last[0].start, last[0].start, "return "


def _imports(tokens: list[tokenize.TokenInfo]) -> Iterator[tuple[int, str]]:
    for statement in (each for each in _statements(tokens) if not each[0].start[1]):
        if statement[0].string not in ("import", "from") or any(each.string == ";" for each in statement):
            continue
        for before, token in pairwise(statement[:2] if statement[0].string == "from" else statement):
            if before.string in ("import", "from", ",") and token.type == tokenize.NAME:
                yield token.start[0], token.string


def _globals(tokens: list[tokenize.TokenInfo]) -> Iterator[str]:
    is_listing = False
    for token in tokens:
        if is_listing and token.type == tokenize.NAME:
            yield token.string
        else:
            is_listing = token.string == "global" or (is_listing and token.string == ",")


def _problems(tokens: list[tokenize.TokenInfo]) -> Iterator[str]:
    words = [token.string for token in tokens]
    for index, token in enumerate(tokens):
        if not index or words[index - 1] not in (".", "def"):
            for length in (1, 2, 3):
                if advice := _ABSENT.get(tuple(words[index : index + length])):
                    yield f"line {token.start[0]}: {advice}"
                    break
