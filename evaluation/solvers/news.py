"""The changes in the phone's apps that a plan can follow. A feed is open from `since` until its `until`."""

from ...protocols.base import Json
from ..plans import Event, Feed, Moment
from ..plans.feeds import Source
from ..plans.plan import Write
from .reads import Person


def emails(since: Moment, match: Json = None) -> Feed:
    """Every email that arrives. `match` is an address, which the notification of a reply doesn't hold."""
    return Feed(Source("Emails", "list_emails", {}, "email_id", "dated", "medium", match), since)


def emails_from(sender: Person, since: Moment, *, replies: bool = False) -> Feed:
    """`replies`: it may come as an answer to an email that the plan sent."""
    feed = emails(since, None if replies else sender.email)
    return feed.where(lambda email, address: email["sender"] == address, sender.email)


def messages(app: str, since: Moment, match: Json = None) -> Feed:
    """Every message from others. Each has its `conversation_id`, which is what `match` is."""
    return Feed(Source(app, "list_recent_conversations", {}, "message_id", "dated", "medium", match), since)


def messages_from(app: str, sender: Person, since: Moment) -> Feed:
    """What someone writes, in any conversation."""
    return messages(app, since).where(lambda message, id: message["sender_id"] == id, sender.id_in(app))


def messages_in(app: str, conversation_id: Json, since: Moment) -> Feed:
    """What others write in a group."""
    feed = messages(app, since, conversation_id)
    return feed.where(lambda message, id: message["conversation_id"] == id, conversation_id)


def added_events(since: Moment) -> Feed:
    """Events that other people add. The title is "Event created by NAME: TITLE"."""
    return Feed(Source("Calendar", "search_events", {"query": "Event created by"}, "event_id", "new", "medium"), since)


def deleted_events(query: Json, since: Moment) -> Feed:
    """Events that a search found, and that someone then deletes."""
    return Feed(Source("Calendar", "search_events", {"query": query}, "event_id", "gone", "medium"), since)


def new_flats(since: Moment, location: str | None = None, bedrooms: int | None = None) -> Feed:
    """The price is left to `where`, or a flat that gets cheaper would look new."""
    if location is None:
        return Feed(Source("RentAFlat", "search_apartments", {}, "apartment_id", "new", "high"), since)
    filters = {"location": location, "number_of_bedrooms": bedrooms}
    source = Source("RentAFlat", "search_apartments", filters, "apartment_id", "new", "high")
    source.narrows = lambda flat: location in flat["location"] and flat["bedrooms"] == bedrooms
    return Feed(source, since)


def rent_changes(since: Moment, /, **filters: Json) -> Feed:
    """Listings in each new state. Saving one is a change too."""
    return Feed(Source("RentAFlat", "search_apartments", filters, "apartment_id", "changed"), since)


def item_states(product: Json, since: Moment) -> Feed:
    """A product's variants as they are at first, and again whenever a price or the stock changes."""
    return Feed(Source("Shopping", "search_product", {"product_name": product}, "item_id", "state"), since)


def item_changes(product: Json, since: Moment) -> Feed:
    """The same without the first states."""
    return Feed(Source("Shopping", "search_product", {"product_name": product}, "item_id", "changed"), since)


def order_states(order_id: Json, since: Moment) -> Feed:
    source = Source("Shopping", "list_orders", {}, "order_id", "state", "medium", order_id)
    return Feed(source, since).where(lambda order, id: order["order_id"] == id, order_id)


def ride_cancelled(booking: Write, since: Moment, until: Moment | None = None) -> Event:
    source = Source(
        "Cabs", "get_ride_history", {"limit": 200}, "ride_id", "state", "medium", "ride was cancelled", True
    )
    return (
        Feed(source, since, until)
        .where(lambda ride, id: (ride["ride_id"], ride["status"]) == (id, "CANCELLED"), booking.result["ride_id"])
        .first()
    )
