"""Reads a prompt. This is the rehearsal model's only source of news."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from typing import cast

from ...protocols.base import Json, JsonObject
from ...protocols.model import ModelRequest, ToolCall
from ...protocols.world import SEND_TO_USER
from ...teams.agents.prompts import BEHIND_AN_AGENT
from ...teams.thinking.thinker import NO_HAND_UP

BRIEF = "Rehearsal steps: "
GIVE_UP_READING_AFTER = 5


@lru_cache(maxsize=4096)
def moment(stamp: str) -> float:
    return datetime.fromisoformat(stamp).replace(tzinfo=UTC).timestamp()


@dataclass(frozen=True)
class Made:
    receipt: str
    time: float
    tool: str
    args: JsonObject
    result: Json


@dataclass(frozen=True)
class Sight:
    """Something that was read in an app: a whole result, or the changes in one."""

    time: float
    app: str
    data: Json
    tool: str | None = None
    """Set if `data` is this tool's whole result."""


def records(value: Json) -> Iterator[JsonObject]:
    """Every object inside a value, but for what a change says is no longer so."""
    if isinstance(value, dict):
        yield cast(JsonObject, value)
        value = [item for key, item in cast(JsonObject, value).items() if key not in ("was", "removed")]
    if isinstance(value, list):
        for item in cast("list[Json]", value):
            if isinstance(item, dict | list):
                yield from records(item)


class View:
    def __init__(self, request: ModelRequest, parsed: dict[str, list[JsonObject]]) -> None:
        """`parsed` keeps each message's lines from one call to the next."""
        self._system = request.messages[0].content
        self.tools = {tool.name: tool for tool in request.tools}
        self.one_call = not request.parallel_calls
        self.now = 0.0
        self.status: JsonObject = {}
        self.brief: JsonObject = {}
        self.user_times: list[float] = []
        self.notices: dict[str, JsonObject] = {}
        self.made: dict[str, Made] = {}
        self.told: dict[str, list[Json]] = {}
        """What other agents have passed on, by label."""
        self.sights: list[Sight] = []
        self.looked: dict[str, float] = {}
        """When each read tool was last used with success, or each app was last handed to someone to look at."""
        self.read_apps: set[str] = set()
        self.newest: list[JsonObject] = []
        """The lines that came with the latest status."""
        self.is_refused = False
        """A note follows them: there is no time to hand this step up."""
        self._failed_reads = Counter[str]()
        self._just_read: list[int] = []
        calls: dict[str | None, ToolCall] = {}
        for message in request.messages[1:]:
            if message.role == "assistant":
                calls = {call.id: call for call in message.tool_calls}
                continue
            if message.content not in parsed:
                parsed[message.content] = [_object(line) for line in message.content.split("\n")]
            lines = parsed[message.content]
            if message.role == "user":
                self._read_lines(lines)
            elif call := calls.get(message.tool_call_id):
                self._read_result(call, lines[0])

    @cached_property
    def executors(self) -> dict[str, str]:
        """The executor of each app, from the system prompt."""
        found: dict[str, str] = {}
        executor = ""
        for mark, name in re.findall(r"^(- |  )([^:\n]+):", self._system.partition("\n\nExecutors")[2], re.MULTILINE):
            executor = name if mark == "- " else executor
            found[name] = executor
        return found

    def is_behind_an_agent(self, app: str) -> bool:
        return bool(re.search(rf"^(- |  ){re.escape(app)}: {re.escape(BEHIND_AN_AGENT)}", self._system, re.MULTILINE))

    @cached_property
    def open_ids(self) -> list[str]:
        return [item["id"] for key in ("open_tasks", "orders") for item in self.status.get(key, [])]

    def _read_lines(self, lines: list[JsonObject]) -> None:
        self.is_refused = NO_HAND_UP in lines[-1].get("text", "")
        if lines[-1].get("type") == "status":
            self.newest, self.status, self.now = lines, lines[-1], moment(lines[-1]["now"])
            while self._just_read:  # a read is made when its reply lands, which is when the next step begins
                place = self._just_read.pop()
                self.sights[place] = replace(self.sights[place], time=self.now)
        for line in lines:
            match line.get("type"):
                case "user":
                    self.user_times.append(moment(line["at"]))
                case "task":
                    self.brief = _object(line["goal"].removeprefix(BRIEF))
                    self.told.update(line.get("facts", {}).get("known", self.brief.get("known", {})))
                case "notification":
                    self.notices[line["id"]] = line
                case "report" | "progress":
                    self.told.update(_object(line.get("summary", "")))
                case "write" if "outcome" not in line:
                    self._add_write(line, line["tool"], line.get("args", {}))
                case "trigger" | "baseline":
                    self._read_trigger(line)
                case _:
                    pass

    def _read_trigger(self, line: JsonObject) -> None:
        # A watch is named "see|<app>|<its fetch>|...".
        _, app, tool, *_ = [*line["order"].split("|"), "", ""]
        for found in line.get("matches", [line]):
            if notice := found.get("notification"):
                self.notices[notice["id"]] = notice
            time = moment(found["at"]) if "at" in found else self.now
            if "result" in found or "changes" in found:
                self._add_sight(
                    Sight(time, app, found.get("result", found.get("changes")), tool if "result" in found else None)
                )
            if tool and "fetch_failed" not in found:
                self.looked[tool] = self.now

    def _read_result(self, call: ToolCall, result: JsonObject) -> None:
        tool = self.tools.get(call.name)
        if "error" in result:
            self._failed_reads[call.name] += 1
            if tool and not tool.writes and self._failed_reads[call.name] >= GIVE_UP_READING_AFTER:
                self.read_apps.add(tool.app)
        elif call.name == "message_user":
            self._add_write(result, SEND_TO_USER, {"content": call.args["text"]})
        elif call.name == "delegate":
            for task in call.args["tasks"]:
                self._note_look(task["goal"])
        elif call.name.endswith("__expert_agent"):
            self._note_look(call.args["task"])
            self.told.update(_object(result.get("result", "")))
        elif tool and tool.writes:
            self._add_write(result, call.name, call.args)
        elif tool and tool.app:
            self.looked[call.name] = self.now
            self._just_read.append(len(self.sights))
            self._add_sight(Sight(self.now, tool.app, result.get("result"), call.name))
        elif call.name == "wait":
            self._just_read.clear()

    def _note_look(self, goal: str) -> None:
        self.looked.update(dict.fromkeys(_object(goal.removeprefix(BRIEF)).get("look", []), self.now))

    def _add_sight(self, sight: Sight) -> None:
        self.sights.append(sight)
        self.read_apps.add(sight.app)

    def _add_write(self, line: JsonObject, tool: str, args: JsonObject) -> None:
        if "receipt" in line:
            self.made[line["receipt"]] = Made(line["receipt"], moment(line["at"]), tool, args, line.get("result"))


def _object(text: str) -> JsonObject:
    try:
        value = json.loads(text)
    except ValueError:
        return {}
    return cast(JsonObject, value) if isinstance(value, dict) else {}
