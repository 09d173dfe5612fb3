"""Picks, from a type checker's report, the errors that would really stop a program.

The checker also refuses working code, such as `re.search(...).group(0)` or a key added to a record. A false refusal
costs a slow model's whole call, and a missed error only a crash that wakes the owner. So a doubtful one is dropped.
"""

import ast
import re
from collections.abc import Iterator

from ...protocols.base import parse_python

_DIAGNOSTIC = re.compile(r"^.*?:(\d+):\d+: \w+\[([\w-]+)\] (.*)$", re.MULTILINE)
_SURE = {
    "invalid-syntax",
    "unresolved-reference",
    "unresolved-import",
    "missing-argument",
    "too-many-positional-arguments",
    "parameter-already-assigned",
    "unused-awaitable",
}
# The sandbox has these, and its checker's own stubs don't.
_UNKNOWN_TO_CHECKER = re.compile(
    r"Name `(map|filter|format|issubclass|(get|set|has)attr|(Import|ModuleNotFound|UnboundLocal|Unicode..code)Error)`"
    r"|Module `asyncio` has no member `(create_task|Task|wait|InvalidStateError|(ALL|FIRST)_COMPLETED|FIRST_EXCEPTION)`"
)
_SCALAR = re.compile(r"`(str|int|float|bool|Literal\[[^`,]*\])`")
_MAX_ERRORS = 8


def sure_errors(report: str, source: str) -> list[str]:
    """One line for each error, from a report in the format `concise`. With no lines, the program should run."""
    try:
        nodes = list(ast.walk(parse_python(source)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        nodes = []
    own_keys = set(_own_keys(nodes))
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    unpacking = {line for call in calls if _unpacks(call) for line in range(call.lineno, (call.end_lineno or 0) + 1)}
    found = [
        f"line {line}: {_in_plain_words(rule, message)}"
        for line, rule, message in _DIAGNOSTIC.findall(report)
        if _is_sure(rule, message, own_keys) and not ("argument" in rule and int(line) in unpacking)
    ]
    return list(dict.fromkeys(found))[:_MAX_ERRORS]


def _is_sure(rule: str, message: str, own_keys: set[str]) -> bool:
    if _UNKNOWN_TO_CHECKER.match(message):
        return False
    if rule in _SURE or (rule != "invalid-assignment" and "CoroutineType" in message and "|" not in message):
        return True
    match rule:
        case "unknown-argument":
            return "parameter of" in message  # not so for `record.update(key=...)`
        case "invalid-key":
            key = re.match(r'Unknown key "(.*?)" for TypedDict', message)
            return key is not None and key[1] not in own_keys
        case "unresolved-attribute":
            return bool(
                re.match(r"Module |Object of type `(_App_\w+|_[A-Z]\w*|str|int|float|(list|dict)\[.*\])` has", message)
            )
        case "invalid-argument-type":
            types = re.search(r"`_App_.*Expected `(.*)`, found `(.*)`", message)
            return types is not None and _never_fits(types[2], types[1])
        case "unsupported-operator":
            return len(_SCALAR.findall(message)) == 2
        case _:
            return False


def _never_fits(found: str, expected: str) -> bool:
    """Not so where the value may be one that fits: a union, a number that may be whole, or text among choices."""
    if "|" in found or (found.startswith("Literal[") and "," in found) or found == "None":
        return False
    is_text = found in ("str", "LiteralString")
    return not ((found == "float" and re.search(r"\bint\b", expected)) or (is_text and "Literal[" in expected))


def _unpacks(call: ast.Call) -> bool:
    """The checker takes `**arguments` to hold every parameter."""
    return any(each.arg is None for each in call.keywords) or any(isinstance(each, ast.Starred) for each in call.args)


def _own_keys(nodes: list[ast.AST]) -> Iterator[str]:
    """The keys that a program adds to a record, or tests for before it reads them."""
    for node in nodes:
        match node:
            case (
                ast.Subscript(slice=ast.Constant(value=str(key)), ctx=ast.Store())
                | ast.Compare(left=ast.Constant(value=str(key)), ops=[ast.In() | ast.NotIn()])
                | ast.Call(func=ast.Attribute(attr="get" | "setdefault"), args=[ast.Constant(value=str(key)), *_])
            ):
                yield key
            case ast.Call(func=ast.Attribute(attr="update")):
                yield from (each.arg for each in node.keywords if each.arg)
                keys = (key for each in node.args if isinstance(each, ast.Dict) for key in each.keys)
                yield from (str(key.value) for key in keys if isinstance(key, ast.Constant))
            case _:
                pass


def _in_plain_words(rule: str, message: str) -> str:
    message = re.sub(r"(?<=[`\[ ])_(App_)?(?=[A-Za-z])", "", message) if rule != "unresolved-reference" else message
    if "CoroutineType" in message:
        return f"an `await` is missing: {message}"
    return message.replace("for TypedDict", "for the record")
