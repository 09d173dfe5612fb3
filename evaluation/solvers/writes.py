"""The writes that tasks ask for. Any argument may be a value that is not known yet."""

from collections.abc import Sequence

from ...protocols.base import Json
from ..plans import Call, Value
from .reads import Person
from .words import stamp


def _stamped(moment: Json) -> Json:
    return moment.map(stamp) if isinstance(moment, Value) else stamp(moment)


def message(app: str, to: Person, text: Json) -> Call:
    return Call(app, "send_message", {"user_id": to.id_in(app), "content": text})


def post(app: str, conversation_id: Json, text: Json) -> Call:
    return Call(app, "send_message_to_group_conversation", {"conversation_id": conversation_id, "content": text})


def _addresses(to: Sequence[Person] | Value) -> Json:
    return to if isinstance(to, Value) else [person.email for person in to]


def email(to: Sequence[Person] | Value, subject: Json, body: Json, **more: Json) -> Call:
    return Call("Emails", "send_email", {"recipients": _addresses(to), "subject": subject, "content": body, **more})


def reply(email_id: Json, text: Json) -> Call:
    return Call("Emails", "reply_to_email", {"email_id": email_id, "content": text})


def forward(email_id: Json, to: Sequence[Person] | Value) -> Call:
    return Call("Emails", "forward_email", {"email_id": email_id, "recipients": _addresses(to)})


def add_event(title: Json, start: Json, minutes: Json, **more: Json) -> Call:
    """`start` is a timestamp."""
    if isinstance(start, Value):
        end = start.map(lambda start, minutes: start + 60 * minutes, minutes)
    else:
        end = minutes.map(lambda minutes: start + 60 * minutes) if isinstance(minutes, Value) else start + 60 * minutes
    times = {"start_datetime": _stamped(start), "end_datetime": _stamped(end)}
    return Call("Calendar", "add_calendar_event", {"title": title, **times, **more})


def delete_event(event_id: Json) -> Call:
    return Call("Calendar", "delete_calendar_event", {"event_id": event_id})


def cab(start: Json, end: Json, service: Json, pickup: Json) -> Call:
    args = {"start_location": start, "end_location": end, "service_type": service, "ride_time": _stamped(pickup)}
    return Call("Cabs", "order_ride", args)


def add_to_cart(item_id: Json, quantity: Json = 1) -> Call:
    return Call("Shopping", "add_to_cart", {"item_id": item_id, "quantity": quantity})


def checkout(**code: Json) -> Call:
    return Call("Shopping", "checkout", code)


def save_flat(apartment_id: Json) -> Call:
    return Call("RentAFlat", "save_apartment", {"apartment_id": apartment_id})


def unsave_flat(apartment_id: Json) -> Call:
    return Call("RentAFlat", "remove_saved_apartment", {"apartment_id": apartment_id})
