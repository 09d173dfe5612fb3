"""Solvers for the Execution and Search families."""

import re

from ...protocols.base import JsonObject
from ..plans import Call, Plan, Value, compute
from ..plans.values import the
from . import reads, writes
from .across_apps import event_named, lowest
from .dictation import finish, who
from .words import DATE, DAY, PRODUCT, WHO, moment

MESSENGERS = ("Messages", "Chats")


def tidy_inbox(plan: Plan) -> None:
    sender, date = plan.find(rf"from (\S+) that arrived before ({DATE})")
    cutoff = moment(plan.now, date)
    old = reads.emails_from(sender).where(lambda email: email["timestamp"] < cutoff)
    with plan.for_each(old.where(lambda email: "receipt" not in email["subject"], free_text=True)) as email:
        plan.do(Call("Emails", "delete_email", {"email_id": email["email_id"]}))
    finish(plan)


def shortlist(plan: Plan) -> None:
    district, bedrooms, budget = plan.find(r"listing in (.+?) with at least (\d) bedrooms and a rent under (\d+)")
    flats, most = reads.flats(location=district), int(plan.find(r"is over (\d+)"))
    with plan.for_each(flats.where(lambda f: f["bedrooms"] >= int(bedrooms) and f["price"] < int(budget))) as flat:
        plan.do(writes.save_flat(flat["apartment_id"]))
    with plan.for_each(reads.saved_flats().where(lambda flat: flat["price"] > most)) as flat:
        plan.do(writes.unsave_flat(flat["apartment_id"]))
    finish(plan)


def cheapest(items: Value) -> Value:
    return items.map(lambda items: lowest(items, lambda item: item["price"]))


def cheapest_basket(plan: Plan) -> None:
    added = [
        plan.do(writes.add_to_cart(cheapest(in_stock)["item_id"], int(count)))
        for count, product in re.findall(rf"(\d) of the ({PRODUCT})", plan.words)
        for in_stock in [reads.variants(product).where(lambda item: item["available"])]
    ]
    plan.do(writes.checkout(), after=added)
    finish(plan)


def _between(plan: Plan, text: str, first: str, last: str) -> Value:
    start, end = moment(plan.now, first), moment(plan.now, last) + DAY
    return reads.events_about(text).where(lambda event: start <= event["start_datetime"] < end)


def _minutes(event: JsonObject) -> float:
    return (event["end_datetime"] - event["start_datetime"]) / 60


def postpone_lessons(plan: Plan) -> None:
    title, first, last, minutes = plan.find(rf'Every "(.+?)" between ({DATE}) and ({DATE}), .*? (\d+) minutes later')
    with plan.for_each(_between(plan, title, first, last).where(lambda event: event["title"] == title)) as lesson:
        start = lesson["start_datetime"].map(lambda start: start + 60 * int(minutes))
        plan.do(writes.delete_event(lesson["event_id"]))
        plan.do(writes.add_event(title, start, lesson.map(_minutes), location=lesson["location"]))
    finish(plan)


def count_contacts(plan: Plan) -> None:
    age, town = int(plan.find(r"older than (\d+)")), who(plan, "same town as {}").card["city_living"]
    plan.tell(
        reads.contacts().where(lambda card, town: card["age"] > age and card["city_living"] == town, town).map(len)
    )


def _tipsters(threads: list[list[JsonObject]]) -> list[str]:
    messages = [message for thread in threads for message in thread]
    return [m["sender_id"] for m in messages if "recommend" in m["content"] and not m["content"].startswith("No")]


def who_recommended(plan: Plan) -> None:
    trade = plan.find(r"(?:recommended|got) a (\w+)")
    names = [
        reads.conversations_about(app, trade)
        .map(_tipsters, free_text=True)
        .each(lambda user_id, app=app: reads.with_user_id(app, user_id).name)
        for app in MESSENGERS
    ]
    plan.tell(reads.named(compute(lambda names: the(name for found in names for name in found), names)).email)


def time_together(plan: Plan) -> None:
    first, last, name = plan.find(rf"From ({DATE}) to ({DATE}), .*? that ({WHO}) attends")
    shared = _between(plan, name, first, last).where(lambda event: name in event["attendees"])
    plan.tell(shared.map(lambda events: round(sum(map(_minutes, events)))))


def _latest_code(notes: list[list[JsonObject]]) -> str:
    about = [note for found in notes for note in found if "door code" in note["content"]]
    return the(re.findall(r"\d{4}", lowest(about, lambda note: -note["timestamp"])["content"]))


def door_code(plan: Plan) -> None:
    place = event_named(plan, r"{} at \S+ on {}")["location"]
    host = reads.contact_who(lambda card, place: card["address"] == place, place)
    notes = [reads.emails_from(host), *(reads.messages_from(app, host) for app in MESSENGERS)]
    plan.tell(compute(_latest_code, notes, free_text=True))
