"""Carries out one reply: its tool calls in order, or its plain text."""

import math
from difflib import get_close_matches
from itertools import chain, repeat

from pydantic import ValidationError

from ...protocols.attachments import attachments_in
from ...protocols.base import JsonObject
from ...protocols.errors import ToolError
from ...protocols.files import explain
from ...protocols.items import Note
from ...protocols.model import ChatMessage, ModelReply, ToolCall
from ..context.rendering import json_line, present
from ..spec.routing import StepKind
from ..thinking.hand_up import HAND_UP
from ..tools.base import Turn
from ..tools.fillers import without_fillers
from ..tools.toolset import Toolset
from ..writes.gate import HeldError
from .history import History
from .overtaking import REPEAT, review
from .remarks import announces_work, speaks_of_waiting

_INTERRUPTED: JsonObject = {"error": "Stopped before this call returned. Any write that was made is in the ledger."}


class Acting:
    def __init__(self, turn: Turn, toolset: Toolset, reply: ModelReply, id: str, *, parallel_calls: bool) -> None:
        self._turn, self._toolset, self._reply, self._parallel_calls = turn, toolset, reply, parallel_calls
        self._agent, self._context, self._gate = turn.agent, turn.services.context, turn.services.gate
        self._calls = self._intended = _with_unique_ids(reply.tool_calls, id)
        self._held: dict[str, str] = {}
        self.acted: list[ToolCall] = []
        self.last_read: JsonObject | None = None
        self.failed = self._was_overtaken = self._has_news = False
        self.has_findings = self.was_held = False
        """A call brought something to think about; a call that was in order was held back, to be confirmed."""

    def prepare(self, kind: StepKind, errors: int, acted_since: list[ToolCall], agreed: list[ToolCall]) -> bool:
        """Work out which calls to make. True if some are held, because of what the agent has done meanwhile."""
        self._intended = self._calls or self._calls_for_text(kind, errors)
        if acted_since:
            acting = [call for call in self._intended if self._toolset.acts(call.name)]
            self._held = review(acting, acted_since, agreed, self._toolset.app_of_write)
        return bool(self._held)

    async def play(self, history: History) -> StepKind | None:
        """The kind of step that must follow, if one must."""
        reply, calls = self._reply, self._calls
        results: list[JsonObject] = []
        try:
            for index, call in enumerate(self._intended):
                results.append(await self._answer(index, call, self._held.get(call.id)))
        finally:
            self._turn.tasks.start()
            answers = map(_tool_message, calls, chain(results, repeat(_INTERRUPTED)))
            said = ChatMessage(
                role="assistant", content=reply.content, tool_calls=calls, provider_data=reply.provider_data
            )
            history.add(*([said] if calls or reply.content.strip() else []), *answers)
        if not calls and results and (self.failed or self._was_overtaken):
            self._agent.mailbox.send(Note(text=f"Your text was not passed on. {json_line(results[0])}"))
        if self.failed or (self._has_news and not self._turn.rests):
            return "follow_up"
        return "check" if self._was_overtaken or not self._turn.rests else None

    def _calls_for_text(self, kind: StepKind, errors: int) -> tuple[ToolCall, ...]:
        text, role = self._reply.content.strip(), self._agent.role
        if not text and role.is_top and kind == "event" and not self._reply.truncated:
            return (ToolCall(name="wait"),)
        if not text or (self._reply.truncated and not errors):
            return self._send_back(
                "was cut off; be briefer" if self._reply.truncated else "was empty; call a tool or answer"
            )
        if role.all_apps and self._turn.awaits_nothing and announces_work(text):
            if not errors:
                return self._send_back("said what you will do, but called no tool. Call it now, or give your outcome")
            if not (role.is_top or role.is_expert):
                return (ToolCall(name="report", args={"summary": text, "status": "partial"}),)
        return (self._call_that_says(text),)

    def _send_back(self, problem: str) -> tuple[()]:
        self.failed = True
        self._agent.mailbox.send(Note(text=f"Your reply {problem}."))
        return ()

    def _call_that_says(self, text: str) -> ToolCall:
        if self._agent.role.is_top:
            return ToolCall(name="message_user", args={"text": text})
        if self._agent.role.is_expert:
            return ToolCall(name="final_answer", args={"answer": text})
        return ToolCall(name="report", args={"summary": text})

    def _in_place_of_wait(self, wait: ToolCall) -> ToolCall:
        """Text beside a wait is the agent's answer if it owes one, and has left nothing that would wake it."""
        text, user, is_top = self._reply.content.strip(), self._turn.services.user, self._agent.role.is_top
        is_settled = self._turn.awaits_nothing and not (self.failed or self._was_overtaken or self.last_read)
        if not text or any(wait.args.values()) or not is_settled or (is_top and not user.owes_answer):
            return wait
        if self._agent.role.all_apps and (speaks_of_waiting(text) or announces_work(text)):
            return wait
        if not is_top or max(self._context.last_notified.values(), default=-math.inf) < self._context.task_began:
            return self._call_that_says(text)
        # It may be about a notification that needs nothing, and sending that would end the turn too soon.
        if user.warns_once():
            raise ToolError("Your text was not sent. If it is your answer, send it alone. If not, wait with no text.")
        return wait

    async def _answer(self, index: int, call: ToolCall, held: str | None) -> JsonObject:
        if held:
            self.was_held |= held != REPEAT
            self._was_overtaken |= held != REPEAT or self._turn.is_plain_text
            return {"error": str(self._gate.hold(self._agent.name, call.name, call.args, "overtaken", held))}
        if call.name == HAND_UP.name and self._turn.hands_up:
            return {"handed_up": True}
        acts = self._toolset.acts(call.name)
        if acts and (self.failed or self._was_overtaken):
            return {"error": "Not run, because an earlier call of this reply didn't go through."}
        try:
            if index and not self._parallel_calls and not self._turn.hands_up:
                raise ToolError("Not run: make one tool call a reply.", "invalid")
            is_last = index == len(self._calls) - 1 and not self._turn.hands_up
            if is_last and self._toolset.resolve(call.name) == "wait":
                call = self._in_place_of_wait(call)
                acts = self._toolset.acts(call.name)
            result = await self._run(call)
        except ToolError as error:
            self.failed, self.was_held = True, self.was_held or isinstance(error, HeldError)
            return {"error": str(error)}
        if acts:
            self.acted.append(call)
        return result

    async def _run(self, call: ToolCall) -> JsonObject:
        agent, toolset = self._agent, self._toolset
        name = toolset.resolve(call.name)
        if name is None:
            close = get_close_matches(call.name, [tool.name for tool in toolset.tools], 3, 0.4)
            hint = f" Did you mean {' or '.join(close)}?" if close else ""
            raise ToolError(f"You have no tool named {call.name!r}.{hint}", "invalid")
        if call.unparsed is not None:
            raise ToolError("The arguments were not one JSON object. Call again with valid JSON.", "invalid")
        if own := toolset.runtime.get(name):
            try:
                arguments = own.arguments.model_validate(without_fillers(call.args, own.tool.parameters))
            except ValidationError as error:
                raise ToolError(f"Wrong arguments for {name}: {explain(error)}", "invalid") from None
            if own.blocks:
                self._turn.tasks.start()
                self._has_news = self.has_findings = True
            return await own.handle(self._turn, arguments)
        self._turn.tasks.start()
        self._has_news = True
        if not self._context.tools[name].writes:
            self.has_findings = True
            self.last_read = {"result": await agent.writer.reads.read(name, call.args)}
            return self.last_read
        receipt = await self._gate.write(agent.writer, name, call.args, due=self._turn.due)
        asked = self._context.world.check(name, call.args) if self._context.host.approve else receipt.args
        edited = receipt.args if receipt.args != asked else None
        return present(
            receipt=receipt.id, at=self._context.stamp(receipt.time), result=receipt.result, edited_by_user=edited
        )


def _tool_message(call: ToolCall, result: JsonObject) -> ChatMessage:
    return ChatMessage(role="tool", tool_call_id=call.id, content=json_line(result), attachments=attachments_in(result))


def _with_unique_ids(calls: tuple[ToolCall, ...], prefix: str) -> tuple[ToolCall, ...]:
    """A provider's own ids are never changed: some carry its signature."""
    unique, taken = list(calls), {""}
    for index, call in enumerate(calls):
        if call.id in taken:
            unique[index] = call.model_copy(update={"id": f"{prefix.replace('.', '_')}_{index}"})
        taken.add(call.id)
    return tuple(unique)
