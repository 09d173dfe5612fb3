"""Requests that only a conversation's owner can carry out. They travel through the store, and so do their outcomes."""

from pydantic import ValidationError

from ...protocols.base import Json, JsonObject
from ...protocols.errors import InputError, OnbeatError, ToolError
from ...protocols.files import explain
from ...teams import Program, Schedule, Watch
from ..conversations.conversation import Conversation

_ORDERS = {kind.__name__: kind for kind in (Schedule, Watch, Program)}
_ERRORS = {kind.__name__: kind for kind in (InputError, ToolError)}


async def carry_out(chat: Conversation, request: JsonObject) -> JsonObject:
    try:
        return {"result": await _result_of(chat, request)}
    except ValidationError as error:
        return refusal(InputError(explain(error)))
    except OnbeatError as error:
        return refusal(error)


async def _result_of(chat: Conversation, request: JsonObject) -> Json:
    match request["type"]:
        case "approve":
            approval = await chat.running.desk.find(request["id"])
            return approval is not None and approval.approve(**request["edits"])
        case "deny":
            approval = await chat.running.desk.find(request["id"])
            return approval is not None and approval.deny(request["reason"])
        case "stop":
            return await chat.stop()
        case "cancel":
            return await chat.cancel()
        case "add_order" if request["kind"] in _ORDERS:
            return await chat.orders.add(_ORDERS[request["kind"]].model_validate(request["order"]))
        case "amend_order":
            return await chat.orders.amend(request["id"], **request["changes"])
        case "cancel_order":
            return chat.orders.cancel(request["id"])
        case _:
            raise OnbeatError("The replica that has this conversation doesn't know this request. Upgrade it.")


def refusal(error: OnbeatError) -> JsonObject:
    kind = next((name for name, kind in _ERRORS.items() if isinstance(error, kind)), "")
    return {"error": str(error), "kind": kind}


def result_in(outcome: JsonObject) -> Json:
    """Raises what the owner caught."""
    if "error" in outcome:
        raise _ERRORS.get(outcome["kind"], OnbeatError)(outcome["error"])
    return outcome["result"]
