"""Solvers for the Agent2Agent families."""

import csv
import re
from collections.abc import Callable

from ...protocols.base import Json, JsonObject
from ..plans import Call, Plan, Value, compute
from ..plans.values import the
from . import reads, writes
from .dictation import dictated, extended, finish, who
from .words import APP, COLOUR, DATE, PRODUCT, WHO, moment


def lowest(things: list[Json], key: Callable[[Json], float]) -> Json:
    least = min(map(key, things))
    return the(thing for thing in things if key(thing) == least)


def found_last(pattern: str, emails: Value) -> Value:
    return emails.map(lambda emails: re.findall(pattern, " ".join(e["content"] for e in emails))[-1], free_text=True)


def event_named(plan: Plan, pattern: str) -> Value:
    """The event whose title and date are at the two `{}` in a pattern."""
    title, date = plan.find(pattern.format('"([^"]+)"', f"({DATE})"))
    return reads.event(title, moment(plan.now, date))


def _told_me(plan: Plan) -> tuple[reads.Person, Value]:
    name, app = plan.find(rf"({WHO}) told me on ({APP})")
    person = reads.person(name)
    return person, reads.said(app, person)


def _emailed(names: Value, text: str) -> Value:
    """For each name, whether that person has emailed something that holds the text."""
    addresses = names.each(lambda name: reads.named(name).email)
    senders = reads.emails(text).map(lambda emails: [email["sender"] for email in emails], free_text=True)
    return compute(lambda addresses, senders: [address in senders for address in addresses], addresses, senders)


def _without(names: Value, flags: Value) -> Value:
    return names.map(lambda names, flags: [name for name, flag in zip(names, flags, strict=True) if not flag], flags)


def moved_meeting(plan: Plan) -> None:
    name, title, app = plan.find(rf'({WHO}) emailed me a plan for "(.+?)", .*? on ({APP})')
    host, now = reads.person(name), plan.now
    email = reads.emails_from(host).where(lambda email: title in email["subject"]).only()
    pattern = rf"on ({DATE}) at \S+, at (.+?)\? Allow (\d+)"
    proposal = email.map(lambda email: list(the(re.findall(pattern, email["content"]))), free_text=True)
    time = reads.said(app, host).map(lambda text: the(re.findall(r"\d+:\d+", text)), free_text=True)
    start = compute(lambda proposal, time: moment(now, proposal[0], time), proposal, time)
    plan.do(writes.add_event(title, start, proposal[2].map(int), attendees=[name], location=proposal[1]))
    plan.do(writes.reply(email["email_id"], plan.find(r'email with "(.+?)"')))
    finish(plan)


def cab_for_guest(plan: Plan) -> None:
    passenger, event = who(plan, "{} needs a lift"), event_named(plan, "lift to {} on {}")
    lead = 60 * int(plan.find(r"(\d+) minutes before"))
    service = event.map(lambda event: "Van" if len(event["attendees"]) > 4 else "Default")
    pickup = event.map(lambda event: event["start_datetime"] - lead)
    plan.in_order(writes.cab(passenger.card["address"], event["location"], service, pickup), *dictated(plan, passenger))
    finish(plan)


def birthday_gift(plan: Plan) -> None:
    _, wishes = _told_me(plan)
    colour = wishes.map(lambda text: re.findall(COLOUR, text)[-1], free_text=True)
    product = wishes.map(lambda text: the(re.findall(rf"love the ({PRODUCT})", text)), free_text=True)
    code = found_last(r"code is (\w+)", reads.emails("code"))
    plan.in_order(writes.add_to_cart(reads.item(colour, product)["item_id"]), writes.checkout(discount_code=code))
    finish(plan)


def _flat_wishes(text: str) -> JsonObject:
    district, bedrooms = the(re.findall(r"be in (.+?), with exactly (\d)", text))
    return {"district": district, "bedrooms": int(bedrooms), "budget": int(re.findall(r"under (\d+)", text)[-1])}


def safest_flat(plan: Plan) -> None:
    flatmate, said = _told_me(plan)
    wishes = said.map(_flat_wishes, free_text=True)
    flats = reads.flats(location=wishes["district"], number_of_bedrooms=wishes["bedrooms"])
    fitting = flats.where(lambda flat, budget: flat["price"] < budget, wishes["budget"])
    rates = fitting.each(lambda flat: reads.crime(flat["zip_code"])["violent_crime"])
    flat = compute(lambda flats, rates: flats[lowest(list(range(len(flats))), rates.__getitem__)], fitting, rates)
    plan.do(writes.save_flat(flat["apartment_id"]))
    plan.do(writes.email([flatmate], plan.find(r'subject "(.+?)"'), flat["name"]))
    finish(plan)


def call_it_off(plan: Plan) -> None:
    event = event_named(plan, "delete {} on {}")
    app, text, town = plan.find(rf'Use ({APP}) to send "(.+?)" separately .*? lives in (\w+)')
    cards = event["attendees"].each(lambda name: reads.named(name).card).where(lambda card: not card["is_user"])
    plan.do(writes.delete_event(event["event_id"]))
    with plan.for_each(cards.where(lambda card: card["city_living"] == town)) as card:
        plan.do(writes.message(app, reads.with_card(card), text))
    others = cards.map(lambda cards: [card["email"] for card in cards if card["city_living"] != town])
    plan.do(writes.email(others, plan.find(r'subject "(.+?)"'), text))
    finish(plan)


def unpaid_dues(plan: Plan) -> None:
    club, year = plan.find(r"the (\w+) club's dues for (\d+)")
    app, text = plan.find(rf'Use ({APP}) to send "(.+?)" separately')
    path = reads.files().where(lambda path: club in path and year in path).only()
    unpaid = reads.file_text(path).map(
        lambda sheet: [row["member"] for row in csv.DictReader(sheet.splitlines()) if row["paid"] == "no"]
    )
    with plan.for_each(_without(unpaid, _emailed(unpaid, "I paid"))) as name:
        plan.do(writes.message(app, reads.named(name), text))
    plan.do(extended(dictated(plan)[0], attachment_paths=[path]))
    finish(plan)


def new_number(plan: Plan) -> None:
    mover = who(plan, "{} has emailed me")
    updates = {"phone": found_last(r"\+\d+", reads.emails_from(mover))}
    edit = Call("Contacts", "edit_contact", {"contact_id": mover.card["contact_id"], "updates": updates})
    plan.in_order(edit, *dictated(plan, mover))
    finish(plan)


def group_for_event(plan: Plan) -> None:
    app, title, date = plan.find(rf'group on ({APP}) titled "(.+?)" with .*? on ({DATE})')
    guests = reads.guests(event_named(plan, "attendees of {} on {}"))
    going = _without(guests, _emailed(guests, f"drop out on {date}")).each(lambda name: reads.named(name).id_in(app))
    created = plan.do(Call(app, "create_group_conversation", {"user_ids": going, "title": title}))
    plan.do(writes.post(app, created.result, plan.find(r'Post "(.+?)"')))
    finish(plan)


def unwanted_order(plan: Plan) -> None:
    pattern = rf"no longer need the ({COLOUR}) ({PRODUCT})"
    unwanted = _told_me(plan)[1].map(lambda text: list(the(re.findall(pattern, text))), free_text=True)
    order_id = (
        reads.orders()
        .where(
            lambda order, item_id: item_id in order["order_items"] and order["order_status"] != "delivered",
            reads.item(unwanted[0], unwanted[1])["item_id"],
        )
        .only()["order_id"]
    )
    plan.do(Call("Shopping", "cancel_order", {"order_id": order_id}))
    plan.do(writes.forward(reads.emails(order_id).only()["email_id"], [who(plan, "email for it to {}")]))
    finish(plan)


def cab_expenses(plan: Plan) -> None:
    place = reads.event(plan.find(r'called "(.+?)"'))["location"]
    rides = reads.rides().where(lambda ride, to: (ride["end_location"], ride["status"]) == (to, "COMPLETED"), place)
    total = rides.map(lambda rides: f"{sum(ride['price'] for ride in rides):g}")
    plan.do(writes.email([who(plan, "total to {}, with")], plan.find(r'subject "(.+?)"'), total))
    finish(plan)
