"""For each kind of event in the world, the read that reveals it and how to know it on sight."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ...environment.app import operations
from ...environment.apps import app_class
from ...environment.scenarios.scenario import AppSetup
from ...protocols.base import Json, JsonObject

_LISTABLE_BYTES = 40_000
_LOOK_UPS = {
    "calendar": "read_today_calendar_events",
    "cabs": "get_ride_history",
    "apartments": "list_saved_apartments",
}
_EMAILS = (
    "send_email_to_user_only",
    "create_and_add_email",
    "create_and_add_email_with_time",
    "reply_to_email_from_user",
)
_ALL_TIME = {"start_datetime": "2000-01-01 00:00:00", "end_datetime": "2100-01-01 00:00:00", "limit": 1000}


@dataclass(frozen=True)
class Clue:
    function: str
    args: JsonObject = field(default_factory=dict[str, Any])
    shows: Callable[[JsonObject], Json] = lambda record: None
    """For a record that is the event: the id that it created, or True. Otherwise something false."""
    gone: str | None = None
    """The event is that this id is no longer there."""
    toggles: str | None = None
    """The event sets a flag on this record, so an older state may look the same."""


def look_up(setup: AppSetup) -> Clue | None:
    """A harmless read, for the rule that an agent reads in an app before it writes there."""
    cls = app_class(setup.kind)
    reads = [each for each in operations(cls).values() if each.for_agent and not each.writes]
    if chosen := _LOOK_UPS.get(getattr(cls, "kind", "")):
        return Clue(chosen)
    if not reads:
        return None
    read = min(
        reads, key=lambda each: (len(each.parameters.get("required", [])), not each.name.startswith(("list", "ls")))
    )
    return Clue(read.name, dict.fromkeys(read.parameters.get("required", []), ""))


def clue_for(setup: AppSetup, function: str, args: JsonObject, *, needs_more: bool) -> Clue | None:
    """None if the notification says enough. `needs_more`: there is none, or a write needs the event's id."""
    kind = getattr(app_class(setup.kind), "kind", "")
    if kind == "emails" and function in _EMAILS:
        listing = {"folder_name": args.get("folder_name") or "INBOX", "limit": 15}
        return Clue("list_emails", listing, _fields(args, "email_id", sender="sender", content="content"))
    if kind == "messaging" and function in ("create_and_add_message", "add_message"):
        return Clue(
            "list_recent_conversations", {}, _fields(args, "message_id", sender_id="sender_id", content="content")
        )
    if not needs_more:
        return None
    found = (
        _apartments(function, args)
        if kind == "apartments"
        else _shop(setup, function, args)
        if kind == "shopping"
        else None
    )
    if kind == "calendar":
        title = str(args.get("title") or "")
        shows: Callable[[JsonObject], Json] = lambda record: title in record.get("title", "") and record.get("event_id")  # noqa: E731
        gone = args.get("event_id")
        found = (
            Clue("get_calendar_events_from_to", _ALL_TIME, gone=gone)
            if gone
            else Clue("get_calendar_events_from_to", _ALL_TIME, shows)
        )
    if kind == "cabs":
        found = Clue("get_ride_history", {"limit": 1000}, _fields(args, "ride_id", status="status"))
    read = look_up(setup)
    return found or (read and Clue(read.function, read.args, _holds_all(args)))


def _apartments(function: str, args: JsonObject) -> Clue:
    if function == "delete_apartment":
        return Clue("list_all_apartments", gone=args.get("apartment_id"))
    price = "new_price" if function == "update_apartment" else "price"
    return Clue(
        "list_all_apartments", {}, _fields(args, "apartment_id", apartment_id="apartment_id", name="name", price=price)
    )


def _shop(setup: AppSetup, function: str, args: JsonObject) -> Clue | None:
    if function == "add_product":
        return Clue("list_all_products", {"limit": 100_000}, _key(str(args.get("name"))))
    if function == "add_discount_code":
        return Clue("get_all_discount_codes", {}, _key(next(iter(args.get("discount_code") or [""]))))
    if function in ("update_order_status", "cancel_order"):
        return Clue(
            "list_orders",
            {},
            _fields({"status": "cancelled", **args}, "order_id", order_id="order_id", order_status="status"),
        )
    if function == "update_item":
        shows = _fields(args, "item_id", item_id="item_id", price="new_price", available="new_availability")
    elif function == "add_item_to_product":
        shows = _fields(args, "item_id", price="price", options="options")
    else:
        return None
    toggles = args.get("item_id") if args.get("new_availability") is not None else None
    if len(setup.state) > _LISTABLE_BYTES:  # the task names the product, so its reader needn't list the shop
        for id, product in json.loads(setup.state).get("products", {}).items():
            if id == args.get("product_id") or args.get("item_id") in product.get("variants", {}):
                return Clue("get_product_details", {"product_id": id}, shows, toggles=toggles)
    return Clue("search_product", {"product_name": "", "limit": 1000}, shows, toggles=toggles)


def _fields(args: JsonObject, id_field: str, **argument_of: str) -> Callable[[JsonObject], Json]:
    wanted = {name: args[argument] for name, argument in argument_of.items() if args.get(argument) not in (None, {})}
    return lambda record: (
        id_field in record and all(record.get(name) == value for name, value in wanted.items()) and record[id_field]
    )


def _key(name: str) -> Callable[[JsonObject], Json]:
    return lambda record: next(
        (value for key, value in record.items() if key == name or key.endswith(f"/{name}")), None
    )


def _holds_all(args: JsonObject) -> Callable[[JsonObject], Json]:
    wanted = [value for value in args.values() if isinstance(value, str | int | float) and value != ""]

    def shows(record: JsonObject) -> Json:
        if not wanted or not all(value in record.values() for value in wanted):
            return None
        ids = [value for key, value in record.items() if key == "id" or key.endswith("_id")]
        return next((value for value in ids if value not in wanted), ids[0] if ids else True)

    return shows
