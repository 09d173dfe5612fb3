"""A model that does as it is asked, and knows nothing but its prompt.

So whatever the runtime fails to show it is lost, and whatever the runtime fails to remind it of is done again.
Each piece of work has a token, such as `bill7`, which the checks look for in writes and replies.
"""

import json
import re
from functools import lru_cache

from onbeat.protocols import ToolCall

from .programs import mended

TOKEN = re.compile(r"\b(?:bill|quiz|plan|alert)\d+(?:@[\d-]+T[\d:]+)?")
FILE, REMIND = "File it.", "Remind the user."
"""The briefs of orders that wake an agent."""
_WRITES = ("pay", "file")
_NOT_TRIED = ("Call again if it is still right", "Not run", "Stopped before")
_AT_ONCE = 40  # a longer list is shortened in a receipt


def call(name, /, **args):
    return ToolCall(name=name, args=args)


@lru_cache(maxsize=4096)
def _lines(content):
    return [json.loads(line) for line in content.splitlines() if line.startswith("{")]


def _tokens(value):
    return TOKEN.findall(json.dumps(value))


def _is_write(tool):
    return tool.rpartition("__")[2] in _WRITES


class Reading:
    """What a prompt says has been asked for, and what has become of it."""

    def __init__(self, request):
        self.asked, self.to_file, self.to_remind = {}, {}, {}
        self.outcomes, self.said, self.awaited = {}, set(), set()
        self.recalled, self.held = set(), set()
        self.status, self.task, self.to_mend = {}, None, {}
        calls = {}
        for message in request.messages:
            self.held = set() if message.role == "assistant" else self.held
            calls.update({made.id: made for made in message.tool_calls})
            if message.role == "tool":
                self._read_result(calls[message.tool_call_id], _lines(message.content)[0])
            for line in _lines(message.content) if message.role == "user" else ():
                self._read(line)
        self.news = next(_lines(each.content) for each in reversed(request.messages) if each.role == "user")

    def _read(self, line):
        match line:
            case {"type": "user", "text": text}:
                token = TOKEN.search(text)[0]
                self.asked[token] = line
                self.said.discard(token)
            case {"type": "task"}:
                self.task = line
            case {"type": "notification", "app": "Door"}:
                self.to_file[line["text"]] = None
            case {"type": "trigger", "matches": matches}:
                self.to_file.update({each["notification"]["text"]: None for each in matches if "notification" in each})
            case {"type": "order", "event": "failed", "note": _}:
                self._read_crash(line)
            case {"type": "order", "event": event} if event.startswith("ended"):
                self.to_mend.pop(line["id"], None)
                self.outcomes.setdefault(line["id"], "set")
            case {"type": "trigger"}:
                token = f"{line['order']}@{line['due'].replace(' ', 'T')}"
                (self.to_remind if line.get("brief") == REMIND else self.to_file)[token] = None
            case {"type": "write"}:
                self._read_receipt(line)
            case {"type": "restart"}:
                self.awaited = set(_tokens(line.get("still_awaiting_approval")))
                for receipt in line.get("unknown", ()):
                    self._read_receipt(receipt)
            case {"type": "approval"}:
                self.outcomes.update(dict.fromkeys(_tokens(line["args"]), "settled"))
            case {"type": "report"} if TOKEN.fullmatch(line["task"]):
                self.outcomes.setdefault(line["task"], line["status"])
            case {"type": "note", "text": text} if "still waits" in text:
                self.recalled = {token for token, asked in self.asked.items() if asked["at"] in text}
                self.said -= self.recalled
            case {"type": "status"}:
                self.status = line

    def _read_crash(self, news):
        id = news["id"]
        self.outcomes.setdefault(id, "set")
        code = news.get("source") or json.loads(self.asked[id]["text"])[1]["code"]
        if "# the bug" in code:
            self.to_mend[id] = mended(code, _tokens(news.get("matches")))

    def _read_receipt(self, receipt):
        tokens = _tokens(receipt.get("args"))
        if _is_write(receipt["tool"]):
            self.outcomes.update(dict.fromkeys(tokens, "unknown" if "outcome" in receipt else "done"))
        elif "order" not in receipt:
            self.said.update(tokens)
        if "order" in receipt:
            self.outcomes.setdefault(receipt["order"], "set")

    def _read_result(self, made, result):
        failed = "error" in result
        if failed and any(words in result["error"] for words in _NOT_TRIED):
            self.held.update(_tokens(made.args))
            return
        if _is_write(made.name):
            self.outcomes.update(dict.fromkeys(_tokens(made.args), "refused" if failed else "done"))
        elif made.name in ("schedule", "watch"):
            self.outcomes.setdefault(made.args["id"], "refused" if failed else "set")
        elif made.name == "run_program":
            self.outcomes.setdefault(made.args["id"], "set")
            self.to_mend.pop(made.args["id"], None)
            if failed and "The program failed. " in result["error"]:
                self._read_crash({"source": made.args["code"], **json.loads(result["error"].partition(". ")[2])})
        elif made.name == "message_user" and not failed:
            self.said.update(_tokens(made.args))

    def new_among(self, tokens):
        """Those that the latest input brought, or whose call has just been held."""
        lines = [line for line in self.news if line["type"] not in ("status", "write")]
        new = self.held | set(_tokens(lines))
        return [each for each in tokens if {each, each.split("@")[0]} & new]

    def left(self, tokens, done, *, are_asked=False):
        """While an earlier reply is on its way, only what is new. One to triggers leaves all that the user asked."""
        tokens = [each for each in tokens if each not in done]
        return self.new_among(tokens) if "also" in self.status or ("aside" in self.status and not are_asked) else tokens


def decide(request):
    tools = {tool.name.rpartition("__")[2]: tool.name for tool in request.tools}
    if "sort" in tools:
        lines = _lines(request.messages[-1].content)
        return [call("sort", urgent=[line["id"] for line in lines if line.get("app") == "Door"], later=[])]
    reading = Reading(request)
    items = reading.left(reading.to_file, reading.outcomes)
    filing = [call(tools["file"], items=items[at : at + _AT_ONCE]) for at in range(0, len(items), _AT_ONCE)]
    if filing:
        return filing[:1] if not request.parallel_calls else filing
    return _plan(reading, tools) if "message_user" in tools else _execute(reading, tools)


def _execute(reading, tools):
    bill = next(iter(_tokens(reading.task["goal"])), None)
    if bill is None:
        return [call("wait")] if reading.status.get("orders") else [call("report", summary="The order has ended.")]
    if bill not in reading.outcomes:
        return [call(tools["pay"], bill=bill)]
    return [call("report", summary=reading.outcomes[bill])]


def _plan(reading, tools):
    status, outcomes = reading.status, reading.outcomes
    under_way = {each["id"] for each in status.get("open_tasks", ())} | reading.awaited
    standing = {each["id"] for each in status.get("orders", ())}
    settled = outcomes.keys() | standing
    for id in reading.left(reading.to_mend, standing):
        return [call("run_program", id=id, code=reading.to_mend[id])]
    asked = [token for token in reading.asked if token not in reading.said]
    open_ = [token for token in asked if token not in settled and not token.startswith("quiz")]
    for token in reading.left(open_, under_way, are_asked=True):
        if token.startswith("plan"):
            tool, fields = json.loads(reading.asked[token]["text"])
            return [call(tool, **fields)]
        if "pay" in tools:
            return [call(tools["pay"], bill=token)]
        return [call("delegate", tasks=[{"id": token, "executor": "Bank", "goal": f"Pay {token}."}])]
    reminders = reading.left(reading.to_remind, reading.said)
    is_only_a_trigger = all(line["type"] in ("trigger", "status", "write") for line in reading.news)
    if not (open_ or "also" in status):
        is_restart = any(line["type"] == "restart" for line in reading.news)
        answer = asked + (reading.new_among(reminders) if asked and not is_restart else reminders)
    elif is_only_a_trigger and reading.new_among(reminders):
        answer = reading.new_among(reminders)
    else:  # one reply will answer them all, unless this step is about a message of its own
        answer = [each for each in reading.left(asked, open_, are_asked=True) if not open_ or each in reading.recalled]
    if not answer:
        return [call("wait")]
    is_typed = any("answer_schema" in reading.asked.get(token, ()) for token in answer)
    return [call("message_user", text=json.dumps(answer) if is_typed else " ".join(answer))]
