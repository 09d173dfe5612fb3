"""Answers from several people: until a deadline, a quorum or a total."""

import re

from ....protocols.base import Json, JsonObject
from ...plans import Feed
from .. import news, reads, writes
from ..words import PRODUCT
from .reading import COLOUR, Reading, amount_in, message, pounds


def _stance(message: JsonObject) -> str | None:
    if re.search(r"(?i)can't|not this time|I'm away", message["content"]):
        return "no"
    return "yes" if re.search(r"(?i)\byes\b|count me in|I'll be there|wouldn't miss", message["content"]) else None


def _in_favour(messages: list[JsonObject]) -> list[str]:
    latest = {message["sender_id"]: message["meaning"] for message in messages}
    return [sender for sender, stance in latest.items() if stance == "yes"]


def rsvp(r: Reading) -> None:
    guests, app, plan = r.find_occasion(), r.app, r.plan
    with plan.for_each(guests.ids[app]) as guest:
        plan.do(message(app, guest, "Are you still coming?"))
    asked = plan.tell("I have asked them all.")
    r.when = asked + r.span()
    from_guests = news.messages(app, asked).where(lambda message, ids: message["sender_id"] in ids, guests.ids[app])
    answers = from_guests.understood(_stance).until(r.when).all()
    r.choose(guests, guests.translate(answers.map(_in_favour), guests.ids[app], guests.names))
    unheard = guests.ids[app].where(lambda guest, heard: all(m["sender_id"] != guest for m in heard), answers)
    r.silent = guests.translate(unheard, guests.ids[app], guests.cards)
    r.facts["number of guests"] = r.number


def _ask_the_group(r: Reading, question: str) -> Feed:
    app, group = r.club
    r.plan.do(writes.post(app, group, question))
    r.when = r.plan.tell("I have posted the question.")
    return news.messages_in(app, group, r.when)


def quorum(r: Reading) -> None:
    needed, members = int(r.find(r"until (\d+) different people")), r.members
    answers = _ask_the_group(r, "Who can help at my place this weekend?").understood(_stance)
    r.when = enough = answers.when(lambda so_far: len(_in_favour(so_far)) >= needed)
    ids = members.ids[r.club[0]]
    r.choose(members, members.translate(enough.so_far.map(_in_favour), ids, members.names))
    r.facts["last helper"] = members.translate([enough["sender_id"]], ids, members.names)[0]
    r.facts["home address"] = reads.user().card["address"]


def _pledge(email: JsonObject) -> int | None:
    return amount_in(email["content"]) if re.search(r"(?i)put me down|chip in", email["content"]) else None


def _pledged(emails: list[JsonObject]) -> int:
    return sum(email["meaning"] for email in emails)


def chip_in(r: Reading) -> None:
    target, plan, members = amount_in(r.paragraph), r.plan, r.members
    pledges = news.emails(plan.start).understood(_pledge)
    r.when = closed = pledges.when(lambda so_far: _pledged(so_far) >= target)
    with plan.on_each(pledges.until(closed)) as pledge:
        thanks = pledge["meaning"].map(lambda amount: f"Thank you for your £{amount}!")
        plan.do(writes.reply(pledge["email_id"], thanks))
    senders = closed.so_far.map(lambda emails: list(dict.fromkeys(email["sender"] for email in emails)))
    addresses = members.cards.map(lambda cards: [card["email"] for card in cards])
    r.choose(members, members.translate(senders, addresses, members.names))
    r.facts["total that was pledged"] = pounds(closed.so_far.map(_pledged))


def _wish(message: JsonObject, items: list[JsonObject]) -> Json:
    """The item and the quantity that a message asks for, if it does."""
    asked = re.search(rf"(?:I have|I'll take) (one|two|three) in ({COLOUR})", message["content"])
    if not asked:
        return None
    (item,) = (item for item in items if item["options"]["colour"] == asked[2])
    return {"item_id": item["item_id"], "price": item["price"], "quantity": ("one", "two", "three").index(asked[1]) + 1}


def _costs(messages: list[JsonObject]) -> list[float]:
    return [wish["price"] * wish["quantity"] for wish in (message["meaning"] for message in messages)]


def joint_order(r: Reading) -> None:
    product, plan, members = r.find(rf"order for the ({PRODUCT})"), r.plan, r.members
    items, posts = reads.variants(product), _ask_the_group(r, f"Who wants a {product}, and in which colour?")
    r.when += r.span()
    wishes = posts.understood(_wish, items).until(r.when)
    with plan.on_each(wishes) as post:
        wish = post["meaning"]
        plan.do(writes.add_to_cart(wish["item_id"], wish["quantity"]))
    r.done = plan.do(writes.checkout(), at=r.when, after=plan.last)
    senders = wishes.all().map(lambda messages: [message["sender_id"] for message in messages])
    r.choose(members, members.translate(senders, members.ids[r.club[0]], members.names))
    r.owed = wishes.all().map(_costs)
    r.facts["total cost"] = pounds(r.owed.map(sum))


MECHANISMS = (rsvp, quorum, chip_in, joint_order)
