"""What an agent is told about a change in the world: that it happened, and at most one detail."""

from typing import Literal, TypeAlias

from ...protocols.events import Action
from ...protocols.messages import Notice
from ..app import Operation, operations
from ..apps import GaiaApp
from ..scenarios.scenario import USER_APP

Level: TypeAlias = Literal["low", "medium", "high"]

_HEARD: dict[Level, tuple[str, ...]] = {"low": (), "medium": ("medium",), "high": ("medium", "high")}
_HEADLINES = {
    "create_and_add_email": "new email",
    "send_email_to_user_only": "new email",
    "reply_to_email_from_user": "new email",
    "create_and_add_message": "new message",
    "add_calendar_event_by_attendee": "an attendee added an event",
    "delete_calendar_event_by_attendee": "an attendee deleted an event",
    "add_product": "new product",
    "add_item_to_product": "new variant of a product",
    "add_discount_code": "new discount code",
    "update_order_status": "an order's status changed",
    "cancel_order": "an order was cancelled",
    "add_new_apartment": "new listing",
    "cancel_ride": "the ride was cancelled",
    "user_cancel_ride": "the user cancelled the ride",
    "update_ride_status": "the ride's status changed",
    "end_ride": "the ride ended",
}


def headline(function: str) -> str:
    return _HEADLINES.get(function) or function.replace("_", " ")


def notice_for(action: Action, operation: Operation, level: Level) -> Notice | None:
    """The notice that a scenario's event raises. As in Gaia2, it is raised even if the event failed."""
    if (action.app, action.function) == (USER_APP, "send_message_to_agent"):
        attached = {name: value for name, value in action.args.items() if name != "content" and value}
        return Notice(time=action.time, text=str(action.args.get("content") or ""), data=attached)
    if operation.notify not in _HEARD[level]:
        return None
    data = {name: value for name, value in action.args.items() if name == operation.detail}
    text = headline(action.function) + "".join(f" ({name}: {value})" for name, value in data.items())
    return Notice(time=action.time, text=text, app=action.app, event=action.function, data=data)


def silent_changes(cls: type, level: Level) -> str:
    """In a few words, the changes in an app that an agent has to poll for."""
    events = [each for each in operations(cls).values() if each.notify or (each.writes and not each.for_agent)]
    declared: str = getattr(cls, "silent", "")
    if level == "low":
        return "every change" if events or declared else ""
    if issubclass(cls, GaiaApp):
        # What follows "by default" is silent only below the high level.
        always, _, below_high = declared.partition("by default")
        return (always if level == "high" else always + below_high.lstrip(", ")).strip("; ")
    unheard = [each for each in events if each.notify not in _HEARD[level] and (each.notify or not declared)]
    return ", ".join(filter(None, [declared, *(each.name.replace("_", " ") for each in unheard)]))
