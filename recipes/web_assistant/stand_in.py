"""A scripted stand-in for a model, so that the assistant runs with no key. It only matches a few fixed phrases."""

import asyncio
import json
import re
from dataclasses import replace
from typing import Any

from onbeat.models import ScriptedModel
from onbeat.protocols import ModelReply, ModelRequest, ToolCall

SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
HELP = """\
I am a scripted stand-in, and know only these phrases:
note buy milk
list my notes
email kim@example.com See you at noon
remind me in 10 seconds to stretch
remember my drink is tea
what do you remember?
call Notes__add_note {"text": "This form calls any tool."}"""


class StandIn:
    name = "scripted stand-in"

    async def complete(self, request: ModelRequest) -> ModelReply:
        reply = await ScriptedModel(decide).complete(replace(request, on_text=None))
        if request.on_text:
            for word in re.findall(r"\S+\s*", reply.content):
                request.on_text(word)
                await asyncio.sleep(min(0.03, 2 / len(reply.content.split())))
        return reply


def decide(request: ModelRequest) -> str | list[ToolCall]:
    """Make the calls that the latest input asks for. With none left, tell of all that came since the last answer."""
    calls, told = [], []
    for message in request.messages[1:]:
        if message.role == "assistant":
            calls, told = [], [] if message.content else told
        elif message.role == "tool":
            told.append(tell(json.loads(message.content)))
        else:
            for line in map(json.loads, message.content.split("\n")):  # the runtime writes one JSON object a line
                if line["type"] == "user":
                    step = obey(line["text"].strip(), request)
                    (told if isinstance(step, str) else calls).append(step)
                elif line["type"] == "notification":
                    told.append(f"{line['app']} says: {line.get('text', '')}")
                elif line["type"] == "approval":
                    told.append(f"{line['tool']}: {line['outcome']}")
    return calls or "\n".join(filter(None, told)) or [ToolCall(name="wait")]


def obey(text: str, request: ModelRequest) -> str | ToolCall:
    def says(pattern: str) -> re.Match[str] | None:
        return re.fullmatch(pattern, text, re.IGNORECASE | re.DOTALL)

    if found := says(r"note (.+)"):
        return ToolCall(name="Notes__add_note", args={"text": found[1]})
    if says(r"list my notes\W*"):
        return ToolCall(name="Notes__list_notes")
    if found := says(r"email (\S+) (.+)"):
        return ToolCall(name="Mail__send_email", args={"to": found[1], "text": found[2]})
    if found := says(r"remind me in (\d{1,6}) (second|minute|hour|day)s? to (.+)"):
        remind = {"tool": "message_user", "args": {"text": f"Reminder: {found[3]}"}}
        delay = int(found[1]) * SECONDS[found[2].lower()]
        return ToolCall(name="schedule", args={"start": "task", "delay": delay, "calls": [remind]})
    if found := says(r"remember my (.+?) is (.+)"):
        return ToolCall(name="Preferences__remember", args={"name": found[1], "value": found[2]})
    if says(r"what do you remember\W*"):
        return f"The last line of my instructions is:\n{request.messages[0].content.splitlines()[-1]}"
    if found := says(r"call (\w+)\s*(\{.*\})?"):
        try:
            return ToolCall(name=found[1], args=json.loads(found[2] or "{}"))
        except ValueError as error:
            return f"Those arguments are not JSON: {error}"
    return f"{HELP}\n\nThe tools are {', '.join(tool.name for tool in request.tools if tool.app)}."


def tell(outcome: dict[str, Any]) -> str:
    match outcome:
        case {"error": error}:
            return "You denied that, so it was not done." if "user denied" in error else f"That failed: {error}"
        case {"waiting": True}:
            return ""
        case {"set": _, "next": moment}:
            return f"I will remind you at {moment}."
        case {"result": str(text)}:
            return text
        case {"result": result}:
            return f"The tool returned {json.dumps(result, ensure_ascii=False)}."
    return json.dumps(outcome)
