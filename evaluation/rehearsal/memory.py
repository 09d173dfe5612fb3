"""What one agent has been shown in its prompts. A rehearsal model has no other source of news."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime, tzinfo
from typing import Literal

from ...protocols.base import Json, JsonObject
from ...protocols.items import Baseline, Item, Opening, OrderNews, OrderRead, Staff, Status, Trigger, WriteMade
from ...protocols.messages import Amend, Delegate, Notice, Progress, Report
from ...protocols.model import ChatMessage, ModelRequest, Tool, ToolCall
from ...protocols.world import SEND_TO_USER
from ..plans.observations import Look, Made, Observations, Sight
from .brief import FACT, Brief, json_object

EXPERT = "__expert_agent"
PROGRAM = "program"
TRIES = 5
"""A read that fails this often in a row is given up."""
_JUST_AFTER = 0.001


def look_of(order: str) -> str:
    """Orders that read are named `KIND LOOK ...`."""
    return [*order.split(" "), ""][1]


class Memory:
    """It keeps what has since been cut from the history, as a model's own notes would."""

    def __init__(self, name: str, seen: Observations, zone: tzinfo) -> None:
        self._name, self.seen, self._zone = name, seen, zone
        self.staff = Staff(executors={})
        self.status = Status(now=0, task_began=0)
        self.newest: Sequence[Item] = ()
        self.brief: Brief | None = None
        self.given: dict[str, Brief] = {}
        """The briefs of the tasks that it has delegated."""
        self.left: set[str] = set()
        self.has_news = False
        """A watch has shown it something since its last report."""
        self.failures = Counter[str]()
        """By look or order."""
        self.program: Literal["none", "set", "failed"] = "none"
        self.meanwhile: str | None = None
        """What the quick model said it would do until the program runs."""
        self._read: set[tuple[str | None, str]] = set()
        self._calls: dict[str | None, ToolCall] = {}
        self._undated: list[tuple[str, Json]] = []

    def read(self, request: ModelRequest) -> None:
        tools = {tool.name: tool for tool in request.tools}
        for message in request.messages:
            mark = (message.tool_calls[0].id if message.tool_calls else message.tool_call_id, message.content)
            if mark not in self._read:
                self._read.add(mark)
                self._read_message(message, tools)
        orders = [order["id"] for order in self.status.orders]
        orders += [id for task in self.status.open_tasks if (id := task["id"]).startswith("watch ")]
        self.seen.watched = {look_of(id) for id in orders if id.startswith("watch ")}

    def _read_message(self, message: ChatMessage, tools: dict[str, Tool]) -> None:
        if message.role == "assistant":
            self._calls = {call.id: call for call in message.tool_calls}
        elif message.role == "tool":
            if call := self._calls.pop(message.tool_call_id, None):
                self._read_result(call, json_object(message.content), tools.get(call.name))
        elif message.items:
            if isinstance(status := message.items[-1].message, Status):
                self.status, self.newest, self.seen.now = status, message.items, status.now
                # A read is made when its reply lands, which is when the next step begins.
                while self._undated:
                    key, result = self._undated.pop(0)
                    self.seen.add_sight(key, Sight(status.now, result))
            for item in message.items:
                self._read_item(item, message.items)

    def _read_item(self, item: Item, batch: Sequence[Item]) -> None:
        seen = self.seen
        match item.message:
            case Staff() as staff:
                self.staff = staff
            case Notice(app=None, time=time):
                seen.asked.append(time)
            case Notice() as notice:
                seen.notices[item.about] = notice
            case Delegate(goal=goal, facts=facts):
                seen.sights, seen.told, seen.made, seen.leads, self.left = {}, {}, {}, False, set()
                self._take_brief(facts.get(FACT) or json_object(goal).get(FACT, {}))
                for summary in facts.values():
                    self._take_summary(summary)
            case Amend(facts=facts) if FACT in facts:
                self._take_brief(facts[FACT])
            case Report(summary=text) | Progress(text=text):
                self._take_summary(text)
            case WriteMade(receipt=made) if made.status != "unknown":
                is_own = made.agent == self._name
                seen.made[made.id] = Made(made.id, made.time, made.tool, made.args, made.result, is_own)
            case Opening(meanwhile=meanwhile):
                self.meanwhile = meanwhile
            case OrderNews(event="failed") as news if news.id == PROGRAM:
                self.program = "failed"
            case Baseline(order=order, result=result):
                seen.add_sight(look_of(order), Sight(min([seen.now, *_match_times(order, batch)]), result))
                self.has_news = True
            case OrderRead(order=order, result=result):
                seen.add_sight(look_of(order), Sight(seen.now, result))
            case Trigger(order=order, matches=matches) if matches:
                # One fetch serves all the notifications that were waiting for it.
                fetched = max(_match_times(order, batch)) + _JUST_AFTER
                for one in matches:
                    if shown := one.notice:
                        heard = Notice(time=one.time, text=shown["text"], app=shown["app"], data=shown.get("data", {}))
                        seen.notices.setdefault(shown["id"], heard)
                    if "fetch_failed" in one.found:
                        break
                    data = one.found.get("result", one.found.get("changes", []))
                    seen.add_sight(look_of(order), Sight(fetched if shown else one.time, data, "result" in one.found))
                self.has_news = True
            case _:
                pass

    def _take_brief(self, given: JsonObject) -> None:
        self.brief = brief = Brief.model_validate(given)
        self.seen.told.update(brief.known)
        self.seen.notices.update(brief.heard)
        self.left.update(brief.left)

    def _take_summary(self, text: Json) -> None:
        self.seen.told.update(json_object(text).get("known", {}))

    def _read_result(self, call: ToolCall, result: JsonObject, tool: Tool | None) -> None:
        is_read = tool is not None and bool(tool.app) and not tool.writes
        key = Look("", call.name, call.args).key if is_read else str(call.args.get("id"))
        self.failures[key] = self.failures[key] + 1 if "error" in result else 0
        if call.name == "run_program":
            self.program = "set" if "set" in result or ("ended" in result and "error" not in result) else "failed"
        elif "error" in result:
            if is_read and self.failures[key] >= TRIES:
                self.seen.unreadable.add(key)
        elif is_read:
            self._undated.append((key, result.get("result")))
        elif "receipt" in result:
            name, args = (call.name, call.args) if tool and tool.app else (SEND_TO_USER, {"content": call.args["text"]})
            time = datetime.fromisoformat(result["at"]).replace(tzinfo=self._zone).timestamp()
            self.seen.made[result["receipt"]] = Made(result["receipt"], time, name, args, result.get("result"))
        elif call.name == "delegate":
            self.given.update({task["id"]: Brief.model_validate(task["facts"][FACT]) for task in call.args["tasks"]})
        elif call.name == "amend":
            self.given[key] = Brief.model_validate(call.args["facts"][FACT])
        elif call.name == "report":
            self.left.update(json_object(call.args["summary"]).get("left", ()))
            self.has_news = self.has_news and self.status.is_interrupt
        elif call.name.endswith(EXPERT):
            self._take_summary(result.get("result"))


def _match_times(order: str, batch: Sequence[Item]) -> list[float]:
    triggers = (item.message for item in batch if isinstance(item.message, Trigger) and item.message.order == order)
    return [one.time for trigger in triggers for one in trigger.matches or ()]
