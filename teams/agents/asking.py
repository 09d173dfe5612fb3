"""A question from code to a model, logged and charged like an agent's step."""

import json
import re
from functools import cache
from typing import Any

import anyio
from pydantic import TypeAdapter, ValidationError

from ...models.prompt_deltas import LastPrompts
from ...models.spec import ModelRef
from ...protocols.base import to_json
from ...protocols.errors import InputError
from ...protocols.events import Fault
from ...protocols.files import explain
from ...protocols.model import ChatMessage
from ..context.run_context import RunContext
from ..orders.party import Party
from ..spec.routing import FastDeep
from ..thinking.call_log import StepLog
from ..thinking.model_pool import ModelPool
from ..thinking.thinker import StepRequest

TRIES = 2


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


class ModelAsker:
    def __init__(self, context: RunContext, party: Party, models: ModelPool, model: ModelRef | FastDeep | None) -> None:
        self._context, self._party, self._models, self._model = context, party, models, model
        self._prompts = LastPrompts()

    async def ask(self, prompt: str, seconds: float, kind: Any, model: ModelRef | FastDeep | None) -> Any:
        """The answer as text, or as a `kind`. One that doesn't fit is sent back once."""
        if (model := model or self._model) is None:
            raise InputError("ctx.think needs a model. Give one as CodePlanner(plan, model=...).")
        context, role, budget = self._context, self._party.role, self._party.budget
        thinker = self._models.thinker(
            role.name, model, plans=True, uses=lambda name: name != "hand_up" and role.uses(name)
        )
        if kind is not None:
            prompt += f"\n\nAnswer with JSON alone that fits this schema: {to_json(_adapter(kind).json_schema())}"
        messages, deadline = (ChatMessage(role="user", content=prompt),), context.now() + seconds
        with anyio.move_on_after(seconds):
            for _ in range(TRIES):
                if limit := budget.used_up(context.now()):
                    detail = f"reached its limit of {limit}"
                    return context.record(
                        Fault(time=context.now(), agent=self._party.name, kind="limit", detail=detail)
                    )
                budget.take_step()
                log = StepLog(context, role.name, "task", budget, self._prompts)
                request = StepRequest(
                    messages, (), deadline, deadline, self._party.name, tokens_left=budget.tokens_left
                )
                log.ended(call := await thinker.think(request, log), "used")
                text = call.reply.content.strip() if call.reply else ""
                try:
                    return text if kind is None else _read(_adapter(kind), text)
                except ValidationError as error:
                    advice = ChatMessage(role="user", content=f"That doesn't fit: {explain(error)}. Answer again.")
                    messages = (*messages, ChatMessage(role="assistant", content=text), advice)
        return None


def _read(adapter: TypeAdapter[Any], text: str) -> Any:
    text = re.sub(r"^```(json)?|```$", "", text).strip()
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        text = json.dumps(text)  # a bare word, such as a choice or `True`
    return adapter.validate_json(text.encode(errors="replace"))
