"""Look-ups in the phone's apps, each made with the reads that a competent agent would choose."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from ...protocols.base import Json, JsonObject
from ..plans import Moment, Value, compute
from ..plans.values import Function, Pages, Read, the
from .words import stamp


def read(app: str, function: str, at: Moment | None = None, /, **args: Json) -> Value:
    return Read(app, function, args, at)


def full_name(card: JsonObject) -> str:
    return f"{card['first_name']} {card['last_name']}"


@dataclass(frozen=True, eq=False)
class Person:
    name: Json
    card: Value
    is_found_by_card: bool = False

    @property
    def email(self) -> Value:
        return self.card["email"]

    def id_in(self, app: str) -> Value:
        if app == "Messages" and self.is_found_by_card:  # there an id is a phone number
            return self.card["phone"]
        return read(app, "get_user_id", user_name=self.name)


def with_card(card: Value) -> Person:
    return Person(card.map(full_name), card, is_found_by_card=True)


def named(name: Json) -> Person:
    cards = read("Contacts", "search_contacts", query=name)
    return Person(name, cards.where(lambda card, wanted: full_name(card) == wanted, name).only())


def with_email(address: Json) -> Person:
    cards = read("Contacts", "search_contacts", query=address)
    return with_card(cards.where(lambda card, wanted: card["email"] == wanted, address).only())


def with_user_id(app: str, user_id: Json) -> Person:
    return named(read(app, "get_user_name_from_id", user_id=user_id))


def contacts(enough: Callable[[Json], Json] | None = None) -> Value:
    return Pages("Contacts", "get_contacts", {}, "contacts", enough=enough)


def contact_who(fits: Function, *others: Json, free_text: bool = False) -> Person:
    """The one contact whose card fits. No read searches those fields, so this takes every page."""
    return with_card(contacts().where(fits, *others, free_text=free_text).only())


def person(who: str) -> Person:
    """By full name, or as "the vet in my contacts who lives in Marlwick"."""
    if described := re.fullmatch(r"[Tt]he (.+) in my contacts who lives in (.+)", who):
        job, town = described.groups()
        return contact_who(lambda card: ((card["job"] or "").lower(), card["city_living"]) == (job, town))
    return named(who)


def user() -> Person:
    return with_card(read("Contacts", "get_current_user_details"))


def oldest_first(records: list[JsonObject]) -> list[JsonObject]:
    return sorted(records, key=lambda record: record["timestamp"])


def emails(query: Json, at: Moment | None = None) -> Value:
    """The inbox's emails that hold a text anywhere, oldest first."""
    return read("Emails", "search_emails", at, query=query).map(oldest_first)


def emails_from(sender: Json, at: Moment | None = None) -> Value:
    address = sender.email if isinstance(sender, Person) else sender
    return emails(address, at).where(lambda email, wanted: email["sender"] == wanted, address)


def conversation(app: str, conversation_id: Json) -> Value:
    """Every message, oldest first."""
    return Pages(app, "read_conversation", {"conversation_id": conversation_id}, "messages").map(oldest_first)


def conversations_about(app: str, text: Json) -> Value:
    """For each conversation that holds a text, its messages."""
    return read(app, "search", query=text).each(lambda found: conversation(app, found))


def threads_with(app: str, who: Person) -> Value:
    """The ids of the user's one-to-one conversations with someone."""
    return read(app, "get_existing_conversation_ids", user_ids=[who.id_in(app)])


def messages_from(app: str, who: Person) -> Value:
    """All that someone has written to the user alone, oldest first."""
    threads = threads_with(app, who).each(lambda found: conversation(app, found))
    return threads.map(
        lambda threads, sender: oldest_first([m for thread in threads for m in thread if m["sender_id"] == sender]),
        who.id_in(app),
    )


def said(app: str, who: Person) -> Value:
    """The same as one text."""
    return messages_from(app, who).map(lambda messages: "\n".join(message["content"] for message in messages))


def group(app: str, title: Json) -> Value:
    """A group's id. A search also finds conversations that only mention the title, which takes a look at each."""
    found = read(app, "search", query=title)
    doubtful = found.map(lambda ids: ids if len(ids) > 1 else list[str]())
    headers = doubtful.each(lambda id: read(app, "read_conversation", conversation_id=id, limit=1)["metadata"])
    return compute(_titled, found, headers, title)


def _titled(ids: list[str], headers: list[JsonObject], title: str) -> str:
    return the([header["conversation_id"] for header in headers if header["conversation_title"] == title] or ids)


def events_between(start: float, end: float) -> Value:
    period = {"start_datetime": stamp(start), "end_datetime": stamp(end)}
    return Pages("Calendar", "get_calendar_events_from_to", period, "events")


def events_about(text: Json) -> Value:
    return read("Calendar", "search_events", query=text)


def event(title: str, day: float | None = None) -> Value:
    """The one event with a title, on the day that begins at `day` if that is given."""
    return (
        events_about(title)
        .where(lambda event: event["title"] == title and (day is None or 0 <= event["start_datetime"] - day < 86400))
        .only()
    )


def guests(event: Value) -> Value:
    """The names of an event's attendees, without the user."""
    return event["attendees"].where(lambda name, own: name != own, user().name)


def products(name: Json, at: Moment | None = None) -> Value:
    return read("Shopping", "search_product", at, product_name=name)


def variants(product: Json, at: Moment | None = None) -> Value:
    return products(product, at).map(lambda found: list(the(found)["variants"].values()))


def item(colour: Json, product: Json, at: Moment | None = None) -> Value:
    return variants(product, at).where(lambda item, wanted: item["options"]["colour"] == wanted, colour).only()


def _listed(by_id: JsonObject) -> list[JsonObject]:
    return list(by_id.values())


def orders() -> Value:
    return read("Shopping", "list_orders").map(_listed)


def flats(at: Moment | None = None, /, **filters: Json) -> Value:
    """Filters are those of `search_apartments`."""
    return read("RentAFlat", "search_apartments", at, **filters).map(_listed)


def saved_flats(at: Moment | None = None) -> Value:
    return read("RentAFlat", "list_saved_apartments", at).map(_listed)


def crime(zip_code: Json) -> Value:
    return read("City", "get_crime_rate", zip_code=zip_code)


def rides() -> Value:
    return Pages("Cabs", "get_ride_history", {}, "rides")


def files() -> Value:
    """Every file's path."""
    return read("Files", "tree").map(_paths)


def _paths(tree: str) -> list[str]:
    trail: list[str] = []
    paths: list[str] = []
    for indent, name in re.findall(r"^(\W*?)[├└]── (.+?)/?$", tree, re.MULTILINE):
        trail[len(indent) // 4 :] = [name]
        paths += ["/".join(trail)] if "." in name else []
    return paths


def file_text(path: Json) -> Value:
    return read("Files", "cat", path=path)
