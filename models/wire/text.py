"""Finds what a model's text holds besides its answer: a `<think>` block, and tool calls that it wrote as text."""

import ast
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import cast

from ...protocols.base import Json, JsonObject, parse_python
from ...protocols.model import ChatMessage, Tool, ToolCall
from ..calls import parse_arguments
from .schemas import has_type

_THINK_TAGS = ("<think>", "<thinking>")
_THINKING = re.compile(r"\s*<(think|thinking)>(.*?)(?:</\1>|\Z)", re.DOTALL)
_OPENED_BY_TEMPLATE = "\n</think>\n"  # some chat templates write the opening tag into the prompt

_CALL_MARKS = ("<tool_call>", "<|tool_call|>", "<function=", "[TOOL_CALLS]", "<|python_tag|>")
_MARK = re.compile("|".join(map(re.escape, _CALL_MARKS)))
_MARKUP = re.compile(r"(?:\s|[,;]|</?tool_call>|<\|\w+\|>|\[TOOL_CALLS\]|</function>)*")
_FENCED = re.compile(r"```\w*\s(.*?)```", re.DOTALL)
_NAMED = re.compile(r"<function=([\w.-]+)>|([\w.-]+)\s*(?:\[ARGS\]|(?=\{))")
_PARAMETER = re.compile(r"\s*<parameter=([\w.-]+)>\n?(.*?)\n?</parameter>", re.DOTALL)
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input", "action_input")
_NAME_KEYS = ("name", "tool", "action")
_DECODER = json.JSONDecoder(strict=False)

_Written = tuple[str, Json]  # a tool's name, and its arguments


def split_thinking(text: str) -> tuple[str, str]:
    """The thoughts that open `text`, and the rest."""
    if found := _THINKING.match(text):
        return found[2], text[found.end() :].lstrip()
    thoughts, closed, rest = text.partition(_OPENED_BY_TEMPLATE)
    return (thoughts, rest.lstrip()) if closed and "<think>" not in thoughts else ("", text)


def calls_in_text(text: str, tools: Mapping[str, Tool], prompt: Sequence[ChatMessage]) -> tuple[str, list[ToolCall]]:
    """The text before the calls that it spells out, and those calls. `tools` is by the names that the model saw.

    Text that merely shows a call must never run it. So calls count only if they name tools on offer, end the reply,
    and are either in a chat template's own tags or the whole reply. Nor do they count if they are quoted.
    """
    mark = _MARK.search(text)
    prose = text[: mark.start()] if mark else ""
    spelled = text[len(prose) :].strip()
    if not tools or prose.count("`") % 2:
        return text, []
    try:
        written = _read(fenced[1].strip() if (fenced := _FENCED.fullmatch(spelled)) else spelled, tools)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text, []
    if not written or any(name not in tools for name, _ in written) or _is_quoted(spelled, prompt):
        return text, []
    calls: list[ToolCall] = []
    for name, arguments in written:
        as_text = arguments if isinstance(arguments, str) else json.dumps(arguments, default=str)
        args = parse_arguments(as_text)
        calls.append(ToolCall(name=tools[name].name, args=args or {}, unparsed=as_text if args is None else None))
    return prose, calls


def _is_quoted(spelled: str, prompt: Sequence[ChatMessage]) -> bool:
    """A tool's result holds the very same text, so the model may only be passing it on."""

    def bare(text: str) -> str:
        return re.sub(r"\\+[nt]|[\\\s]", "", text)  # results are JSON, with their quotes and line breaks escaped

    wanted = bare(spelled)
    return any(wanted in bare(message.content) for message in prompt if message.role in ("tool", "user"))


def _read(text: str, tools: Mapping[str, Tool]) -> list[_Written]:
    written: list[_Written] = []
    while text := text[cast(re.Match[str], _MARKUP.match(text)).end() :]:
        if (python := re.match(r"\[?([\w.-]+)\(", text)) and python[1] in tools:
            return written + _python_calls(text.removesuffix("</tool_call>").strip())
        if named := _NAMED.match(text):
            name = named[1] or named[2]
            arguments, text = _arguments(text[named.end() :].lstrip(), tools.get(name))
            written.append((name, arguments))
        else:
            value, end = _DECODER.raw_decode(text)
            written += map(_json_call, cast(list[Json], value) if isinstance(value, list) else [value])
            text = text[end:]
    return written


def _arguments(text: str, tool: Tool | None) -> tuple[Json, str]:
    if text.startswith("{"):
        value, end = _DECODER.raw_decode(text)
        return value, text[end:]
    arguments: JsonObject = {}
    fields: JsonObject = tool.parameters.get("properties", {}) if tool else {}
    while found := _PARAMETER.match(text):
        name, value, text = found[1], found[2], text[found.end() :]
        field: JsonObject = fields[name] if isinstance(fields.get(name), dict) else {}
        try:
            is_text = any(has_type(option, "string") for option in [field, *field.get("anyOf", ())])
            arguments[name] = value if is_text else json.loads(value)
        except ValueError:
            arguments[name] = value
    if not text.lstrip().startswith("</function>"):
        raise ValueError("the call is cut short")
    return arguments, text


def _json_call(value: Json) -> _Written:
    if not isinstance(value, dict):
        raise ValueError("no call")
    fields = {key: item for key, item in cast(JsonObject, value).items() if key not in ("type", "id")}
    if isinstance(fields.get("function"), dict) and len(fields) == 1:
        return _json_call(fields["function"])
    names = [fields.pop(key) for key in _NAME_KEYS if key in fields]
    arguments = [fields.pop(key) for key in _ARGUMENT_KEYS if key in fields]
    if fields or len(names) != 1 or len(arguments) != 1 or not isinstance(names[0], str):
        raise ValueError("data, and no call")
    return names[0], arguments[0]


def _python_calls(text: str) -> list[_Written]:
    """Such as `[get_weather(city="Oslo")]`. Only literals are read, and nothing is run."""
    written: list[_Written] = []
    for statement in parse_python(text).body:
        value = statement.value if isinstance(statement, ast.Expr) else None
        for call in value.elts if isinstance(value, ast.List) else [value]:
            match call:
                case ast.Call(func=ast.Name(id=name), args=[ast.Dict() as whole], keywords=[]):
                    written.append((name, ast.literal_eval(whole)))
                case ast.Call(func=ast.Name(id=name), args=[], keywords=given) if all(each.arg for each in given):
                    written.append((name, {each.arg: ast.literal_eval(each.value) for each in given}))
                case _:
                    raise ValueError("no call")
    return written


class Teller:
    """Passes a reply's text on as it arrives, and holds back what may turn out to be thoughts or a call."""

    def __init__(self, tell: Callable[[str], None], tool_names: Sequence[str]) -> None:
        self._tell = tell
        self._openings = ("{", "[", "```", *(f"{name}{end}" for name in tool_names for end in ("(", "{", " {", "[")))
        self._has_tools = bool(tool_names)
        self._held = ""
        self._holds_all = False
        self.told = ""

    def hear(self, piece: str) -> None:
        self._held += piece
        if self._holds_all or not (self.told or self._has_begun()):
            return
        ready = len(self._held)
        if self._has_tools and (mark := _MARK.search(self._held)):
            ready, self._holds_all = mark.start(), True
        elif self._has_tools and (start := max(map(self._held.rfind, "<["))) >= 0:
            ready = start if any(mark.startswith(self._held[start:]) for mark in _CALL_MARKS) else ready
        self._say(self._held[:ready])
        self._held = self._held[ready:]

    def finish(self, content: str) -> None:
        """Tell what was held back and is part of the reply after all."""
        if content.startswith(self.told):
            self._say(content[len(self.told) :])

    def _has_begun(self) -> bool:
        """Whether the answer proper has begun. Thoughts that have ended are dropped."""
        text = self._held.lstrip()
        if text.startswith(_THINK_TAGS):
            if not (text := split_thinking(text)[1]):
                return False
            self._held = text
        openings = (*_THINK_TAGS, *(self._openings if self._has_tools else ()))
        self._holds_all = text.startswith(openings)
        return not (self._holds_all or any(opening.startswith(text) for opening in openings))

    def _say(self, text: str) -> None:
        if text:
            self.told += text
            self._tell(text)
