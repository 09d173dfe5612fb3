"""For each kind of event in a reference solution, the read that reveals it and how to know it on sight."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import cast

from ...environment.app import operations
from ...environment.apps import app_class
from ...environment.scenarios.scenario import AppSetup
from ...environment.simulation.notifications import headline
from ...protocols.base import Json, JsonObject
from ..plans import Feed, Value
from ..plans.feeds import Source
from ..plans.progress import holds
from .places import is_looked_up, kind_of, product_holding, simplest_reads

_EMAILS = (
    "send_email_to_user_only",
    "create_and_add_email",
    "create_and_add_email_with_time",
    "reply_to_email_from_user",
)
_ALL_TIME = {"start_datetime": "2000-01-01 00:00:00", "end_datetime": "2100-01-01 00:00:00", "limit": 1000}


@dataclass(frozen=True)
class Clue:
    source: Source
    shows: Callable[[JsonObject], Json]
    """For a record that is the event: the id that it created, or True. Otherwise something false."""
    marks: Json = None
    """All that tells it from other events of its kind."""
    sender: str = ""
    """A name in the user's words that the sender's address holds, if that is all there is to know of an email."""

    def within(self, feed: Feed) -> Feed:
        """The reference solution doesn't say why a record is the one, so that counts as a judgement."""
        if name := self.sender:
            return feed.where(lambda email: name in email["sender"].lower())
        return feed.where(self.shows, free_text=True)

    def id_in(self, record: Value) -> Value:
        return record[self.source.id_field] if self.source.id_field else record.map(self.shows, free_text=True)


def clue_for(setup: AppSetup, function: str, args: JsonObject, words: str, *, needs_record: bool) -> Clue:
    """`needs_record`: a write takes a value from the event that its notification doesn't give."""
    operation = operations(app_class(setup.kind))[function]
    clue, name = _by_reading(setup, function, args), operation.detail or ""
    detail = str(args.get(name, ""))
    is_unsaid = is_looked_up(name, detail) and not holds(words, detail)
    if needs_record or is_unsaid or clue.source.shows == "dated":
        source = replace(clue.source, notifies=operation.notify, match=None if is_unsaid else detail)
        return Clue(source, clue.shows, [function, args])
    match = headline(function) + (f" ({name}: {detail})" if detail else "")
    source = replace(clue.source, notifies=operation.notify, match=match, notice_suffices=True)
    return Clue(source, clue.shows, [function, match if operation.notify else args])


def _by_reading(setup: AppSetup, function: str, args: JsonObject) -> Clue:
    def dated(read: str, listing: JsonObject, id_field: str, *fields: str) -> Clue:
        shows = _fields(args, id_field, **{name: name for name in fields})
        return Clue(Source(setup.name, read, listing, id_field, "dated"), shows)

    def state(read: str, listing: JsonObject, id_field: str, **argument_of: str) -> Clue:
        return Clue(Source(setup.name, read, listing, id_field, "state"), _fields(args, id_field, **argument_of))

    def gone(read: str, listing: JsonObject, id_field: str) -> Clue:
        return Clue(
            Source(setup.name, read, listing, id_field, "gone"), _fields(args, id_field, **{id_field: id_field})
        )

    def anywhere(read: str, listing: JsonObject, shows: Callable[[JsonObject], Json]) -> Clue:
        source = Source(setup.name, read, listing, "", "state")
        return Clue(source, lambda whole: next((id for each in _objects(whole) if (id := shows(each))), None))

    match kind_of(setup), function:
        case "emails", _ if function in _EMAILS:
            return dated(
                "list_emails", {"folder_name": args.get("folder_name") or "INBOX"}, "email_id", "sender", "content"
            )
        case "messaging", "create_and_add_message" | "add_message":
            return dated("list_recent_conversations", {}, "message_id", "sender_id", "content")
        case "calendar", "delete_calendar_event_by_attendee":
            return gone("get_calendar_events_from_to", _ALL_TIME, "event_id")
        case "calendar", "add_calendar_event_by_attendee":
            title, search = str(args.get("title") or ""), {"query": f"created by {args.get('who_add')}"}
            source = Source(setup.name, "search_events", search, "event_id", "state")
            return Clue(source, lambda event: title in event.get("title", "") and event["event_id"])
        case "cabs", _:
            args = {"status": {"end_ride": "COMPLETED"}.get(function, "CANCELLED"), **args}
            return state("get_ride_history", {"limit": 1000}, "ride_id", status="status")
        case "apartments", "delete_apartment":
            return gone("list_all_apartments", {}, "apartment_id")
        case "apartments", "update_apartment":
            return state("list_all_apartments", {}, "apartment_id", apartment_id="apartment_id", price="new_price")
        case "apartments", _:
            return state("search_apartments", {"location": args.get("location")}, "apartment_id", name="name")
        case "shopping", "add_product":
            return state("search_product", {"product_name": args.get("name")}, "product_id", name="name")
        case "shopping", "add_discount_code":
            code = next(iter(args.get("discount_code") or [""]))
            return anywhere("get_all_discount_codes", {}, lambda codes: any(key.endswith(code) for key in codes))
        case "shopping", "update_order_status" | "cancel_order":
            args = {"status": "cancelled", **args}
            return state("list_orders", {}, "order_id", order_id="order_id", order_status="status")
        case "shopping", "update_item" | "add_item_to_product":
            product = product_holding(setup, args.get("item_id") or args.get("product_id") or "")
            search = {"product_name": product["name"]} if product else {"product_name": "", "limit": 1000}
            if function == "add_item_to_product":
                return state("search_product", search, "item_id", price="price", options="options")
            return state(
                "search_product", search, "item_id", item_id="item_id", price="new_price", available="new_availability"
            )
        case _:
            reads = simplest_reads(setup) or [("", {})]
            return anywhere(*reads[0], _holds_all(args))


def _objects(value: Json) -> Iterator[JsonObject]:
    if isinstance(value, dict):
        yield cast(JsonObject, value)
        value = [item for key, item in cast(JsonObject, value).items() if key != "removed"]
    if isinstance(value, list):
        for item in cast("list[Json]", value):
            yield from _objects(item)


def _fields(args: JsonObject, id_field: str, **argument_of: str) -> Callable[[JsonObject], Json]:
    wanted = {name: args[argument] for name, argument in argument_of.items() if args.get(argument) not in (None, {})}
    return lambda record: all(record.get(name) == value for name, value in wanted.items()) and record.get(id_field)


def _holds_all(args: JsonObject) -> Callable[[JsonObject], Json]:
    wanted = [value for value in args.values() if isinstance(value, str | int | float) and value != ""]

    def shows(record: JsonObject) -> Json:
        if not wanted or not all(value in record.values() for value in wanted):
            return None
        ids = [value for key, value in record.items() if key == "id" or key.endswith("_id")]
        return next((value for value in ids if value not in wanted), ids[0] if ids else True)

    return shows
