"""A test on each new or changed record."""

import re

from ....protocols.base import JsonObject
from ...plans import Value, compute
from ...plans.values import the
from .. import news, reads, writes
from ..words import DAY, PRODUCT, stamp
from .reading import Crowd, Reading, Roster, amount_in, pounds

_ADDED = r"Event created by ([^:]+):"


def _amount_due(email: JsonObject) -> int | None:
    return amount_in(email["content"]) if "amount due" in email["content"] else None


def invoices(r: Reading) -> None:
    plan, limit, payer = r.plan, amount_in(r.paragraph), r.person()
    r.when = plan.start + r.span()
    bills = news.emails(plan.start).understood(_amount_due).until(r.when)
    with plan.on_each(bills) as bill:
        amount = bill["meaning"]
        is_large = amount.map(lambda known: known > limit)
        with plan.only_if(is_large):
            plan.do(writes.forward(bill["email_id"], [payer]))
        with plan.unless(is_large):
            plan.do(
                writes.reply(bill["email_id"], amount.map(lambda known: f"Thanks, I have your invoice for £{known}."))
            )
    amounts = bills.all().map(lambda emails: [email["meaning"] for email in emails])
    large = amounts.where(lambda known: known > limit)
    r.number, r.facts["total of the invoices"] = large.map(len), pounds(large.map(sum))


def _clashes(new: JsonObject, events: list[JsonObject]) -> bool:
    old = (event for event in events if not re.match(_ADDED, event["title"]))
    return any(e["start_datetime"] < new["end_datetime"] and new["start_datetime"] < e["end_datetime"] for e in old)


def _host(event: JsonObject) -> str:
    return the(re.findall(_ADDED, event["title"]))


def invitations(r: Reading) -> None:
    plan, app, pause = r.plan, r.app, r.span("and {} after")
    r.when = plan.start + r.span("the next {}")
    diary, added = reads.events_between(plan.now, plan.now + 14 * DAY), news.added_events(plan.start).until(r.when)
    with plan.on_each(added) as event:
        clashes = compute(_clashes, event.record, diary)
        with plan.only_if(clashes):
            plan.do(writes.delete_event(event["event_id"]))
        with plan.unless(clashes):
            text = event["start_datetime"].map(lambda start: f"See you at {stamp(start)[11:16]}.")
            plan.do(writes.message(app, reads.named(event.record.map(_host)), text), at=event + pause)
    refused = Roster(added.all().where(_clashes, diary).map(lambda events: [*map(_host, events)]))
    r.choose(refused, refused.names)
    r.facts |= {"number of meetings": r.number, "my phone number": reads.user().card["phone"]}


def wishes(r: Reading) -> Value:
    """What the flatmate has asked of a flat, with the latest budget."""

    def understand(said: str) -> JsonObject:
        district, bedrooms = the(re.findall(r"has to be in ([\w ]+), with exactly (\d) bedrooms", said))
        budget = int(re.findall(r"under £(\d+)", said)[-1])
        return {"district": district, "bedrooms": int(bedrooms), "budget": budget, "pets": "allow pets" in said}

    return reads.said(r.app, r.person()).map(understand, free_text=True)


def suits(flat: JsonObject, wish: JsonObject) -> bool:
    place = flat["location"].startswith(wish["district"]) and flat["bedrooms"] == wish["bedrooms"]
    return place and flat["price"] < wish["budget"] and (flat["pet_policy"] == "Pets allowed" or not wish["pets"])


def _cheapest(flats: list[JsonObject]) -> str:
    return min(flats, key=lambda flat: flat["price"])["name"]


def new_flats(r: Reading) -> None:
    plan = r.plan
    r.when = plan.start + r.span()
    # With no filter, the baseline doesn't have to wait for the flatmate's messages.
    fitting = news.new_flats(plan.start).where(suits, wishes(r)).until(r.when)
    with plan.on_each(fitting) as flat:
        plan.do(writes.save_flat(flat["apartment_id"]))
    r.number, r.facts["name of the cheapest"] = fitting.all().map(len), fitting.all().map(_cheapest)


def rent_rises(r: Reading) -> None:
    plan, limit = r.plan, amount_in(r.paragraph)
    r.when = plan.start + r.span()
    rents = reads.saved_flats(plan.start).map(lambda flats: {flat["apartment_id"]: flat["price"] for flat in flats})
    flats = reads.saved_flats(r.when)
    going = flats.where(lambda flat, rents: flat["price"] - rents[flat["apartment_id"]] > limit, rents)
    with plan.for_each(going) as flat:
        r.do(writes.unsave_flat(flat["apartment_id"]))
    r.done, r.number = plan.last, going.map(len)
    r.facts["name of the cheapest"] = flats.where(lambda flat, gone: flat not in gone, going).map(_cheapest)


def price_drop(r: Reading) -> None:
    limit = amount_in(r.paragraph)
    if "I'm buying for" in r.paragraph:
        r.crowd = Crowd(r.members, r.members.names)
    states = news.item_states(r.find(rf"the ({PRODUCT})"), r.when)
    r.when = drop = states.where(lambda item: item["price"] < limit).first()
    r.do(writes.add_to_cart(drop["item_id"], r.crowd.names.map(len)))
    r.when = r.then(writes.checkout())
    r.owed = r.crowd.names.map(lambda names, price: [price] * len(names), drop["price"])
    r.facts |= {"colour that you bought": drop["options"]["colour"], "total cost": pounds(r.owed.map(sum))}


MECHANISMS = (invoices, invitations, new_flats, rent_rises, price_drop)
