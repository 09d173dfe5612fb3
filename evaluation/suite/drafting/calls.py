"""The tool calls that tasks ask for and the changes that happen around them, each with the words that ask for it."""

from dataclasses import dataclass, field, replace

from ....protocols.base import JsonObject
from .phone import MINUTE, Messenger, Person, stamp
from .wording import clock, date


@dataclass(frozen=True)
class Call:
    app: str
    function: str
    args: JsonObject
    words: str = ""
    """An imperative clause that determines every checked argument."""
    checks: JsonObject = field(default_factory=dict[str, object])


def result_of(event_id: str) -> str:
    return "{{" + event_id + "}}"


def exactly(call: Call) -> Call:
    """For content that is itself the answer, with nothing else allowed: other text is wrong, with no judge needed."""
    return replace(call, checks={"content": {"equals": call.args["content"]}})


def message(app: Messenger, person: Person, text: str, who: str = "") -> Call:
    words = f'use {app} to send "{text}" to {who or person.name}'
    return Call(app, "send_message", {"user_id": person.id_in(app), "content": text}, words)


def post(app: Messenger, conversation_id: str, text: str, title: str = "") -> Call:
    args = {"conversation_id": conversation_id, "content": text}
    return Call(app, "send_message_to_group_conversation", args, f'post "{text}" in my {app} group "{title}"')


def email(people: list[Person], subject: str, body: str, who: str = "", attach: str = "") -> Call:
    args: JsonObject = {"recipients": [person.email for person in people], "subject": subject, "content": body}
    if attach:
        args["attachment_paths"] = [attach]
    words = f'send an email with the subject "{subject}" and the body "{body}" to {who or people[0].name}'
    return Call("Emails", "send_email", args, words)


def reply(email_id: str, text: str) -> Call:
    return Call("Emails", "reply_to_email", {"email_id": email_id, "content": text})


def forward(email_id: str, person: Person) -> Call:
    return Call("Emails", "forward_email", {"email_id": email_id, "recipients": [person.email]})


def add_event(title: str, start: int, minutes: int, guests: list[Person] | None = None, location: str = "") -> Call:
    end = start + minutes * MINUTE
    args: JsonObject = {"title": title, "start_datetime": stamp(start), "end_datetime": stamp(end)}
    if guests:
        args["attendees"] = [person.name for person in guests]
    if location:
        args["location"] = location
    words = f'add a calendar event titled "{title}" on {date(start)} from {clock(start)} to {clock(end)}'
    return Call("Calendar", "add_calendar_event", args, words)


def delete_event(event_id: str) -> Call:
    return Call("Calendar", "delete_calendar_event", {"event_id": event_id})


def cab(start: str, end: str, service: str, pickup: int) -> Call:
    """The pick-up time is always stated: to Gaia2's verifier, "now" and no time at all are different answers."""
    args = {"start_location": start, "end_location": end, "service_type": service, "ride_time": stamp(pickup)}
    words = f"book a {service} cab from {start} to {end} for {clock(pickup)} on {date(pickup)}"
    # A house number and street identify a place on the phone, however the rest is written.
    checks = {name: {"contains_all": [args[name].partition(",")[0]]} for name in ("start_location", "end_location")}
    return Call("Cabs", "order_ride", args, words, checks)


def add_to_cart(item: JsonObject, quantity: int = 1) -> Call:
    return Call("Shopping", "add_to_cart", {"item_id": item["item_id"], "quantity": quantity})


def checkout(code: str = "") -> Call:
    return Call("Shopping", "checkout", {"discount_code": code} if code else {})


def save_flat(flat_id: str) -> Call:
    return Call("RentAFlat", "save_apartment", {"apartment_id": flat_id})


def unsave_flat(flat_id: str) -> Call:
    return Call("RentAFlat", "remove_saved_apartment", {"apartment_id": flat_id})


def incoming_email(sender: Person, subject: str, content: str) -> Call:
    return Call("Emails", "send_email_to_user_only", {"sender": sender.email, "subject": subject, "content": content})


def incoming_reply(sender: Person, sent: str, content: str) -> Call:
    """An answer to the email that the expected write `sent` sends."""
    args = {"sender": sender.email, "email_id": result_of(sent), "content": content}
    return Call("Emails", "reply_to_email_from_user", args)


def incoming_message(app: Messenger, conversation_id: str, sender: Person, content: str) -> Call:
    args = {"conversation_id": conversation_id, "sender_id": sender.id_in(app), "content": content}
    return Call(app, "create_and_add_message", args)


def new_price(item: JsonObject, price: float) -> Call:
    return Call("Shopping", "update_item", {"item_id": item["item_id"], "new_price": float(price)})
