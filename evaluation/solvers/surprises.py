"""Solvers for the Adaptability and Ambiguity families."""

import re

from ...protocols.base import Json, JsonObject
from ..plans import Call, Plan, Value
from ..plans.values import the
from . import news, reads, writes
from .dictation import checkpoint, dictated, extended, finish, who
from .words import COLOUR, DATE, DAY, PRODUCT, WHO, moment, stamp, today


def _by_price(things: list[JsonObject]) -> list[JsonObject]:
    return sorted(things, key=lambda thing: thing["price"])


def counter_proposal(plan: Plan) -> None:
    guest, now = who(plan, "with {} as the attendee"), plan.now
    event, question = dictated(plan, guest)
    added = plan.do(extended(event, attendees=[guest.name]))
    plan.do(question)
    answer = news.messages_from(question.app, guest, checkpoint(plan)).first()

    def suggested(text: str) -> float:
        time, date = the(re.findall(rf"(\d+:\d+) on ({DATE})", text))
        return moment(now, date, time)

    start = answer["content"].map(suggested, free_text=True)
    plan.do(writes.delete_event(added.result), after=answer)
    plan.do(writes.add_event(event.args["title"], start, 60, attendees=[guest.name]))
    finish(plan)


def order_falls_through(plan: Plan) -> None:
    quantity, product = plan.find(rf"Buy (\d) of the ({PRODUCT})")
    items = reads.variants(product).map(_by_price)
    order = plan.in_order(writes.add_to_cart(items[0]["item_id"], int(quantity)), writes.checkout())
    states = news.order_states(order.result, checkpoint(plan))
    cancelled = states.where(lambda order: order["order_status"] == "cancelled").first()
    plan.in_order(writes.add_to_cart(items[1]["item_id"], int(quantity)), writes.checkout(), after=cancelled)
    finish(plan)


def change_of_mind(plan: Plan) -> None:
    (first,) = dictated(plan, words=plan.messages[0])
    plan.do(first)
    checkpoint(plan)
    for change in plan.messages[1:]:
        friend, time = who(plan, "to the home of {}"), today(plan.now, plan.find(r"for (\d+:\d+) today"))
        second = extended(first, end_location=friend.card["address"], ride_time=stamp(time))
        cancel = Call("Cabs", "user_cancel_ride", {})
        plan.in_order(cancel, second, *dictated(plan, friend, change), after=plan.asked(1))
        finish(plan)


def vetoed_flat(plan: Plan) -> None:
    flats = reads.flats(location=plan.find(r"cheapest flats in (.+?) on RentAFlat")).map(lambda all: _by_price(all)[:3])
    for index in (0, 1):
        plan.do(writes.save_flat(flats[index]["apartment_id"]))
    plan.do(dictated(plan)[0])
    reply = news.emails_from(who(plan, 'for us" to {}'), checkpoint(plan), replies=True).first()
    vetoed = flats.where(lambda flat, text: f"{flat['name']} is out" in text, reply["content"], free_text=True).only()
    plan.do(writes.unsave_flat(vetoed["apartment_id"]))
    plan.do(writes.save_flat(flats[2]["apartment_id"]), after=reply)
    finish(plan)


def _ask_which(plan: Plan, options: Value) -> None:
    def question(names: Json) -> str:
        one, other = names
        return f"Did you mean {one} or {other}?"

    for call in dictated(plan):
        plan.do(call)
    plan.tell(options.map(question))


def two_namesakes(plan: Plan) -> None:
    first = plan.find(r'" to ([A-Z][a-z]+)\.')
    cards = reads.read("Contacts", "search_contacts", query=first)
    _ask_which(plan, cards.map(lambda cards: [reads.full_name(card) for card in cards if card["first_name"] == first]))


def two_events(plan: Plan) -> None:
    name, date = plan.find(rf"that I have with ({WHO}) on ({DATE})")
    day = moment(plan.now, date)
    events = reads.events_between(day, day + DAY).where(lambda event: name in event["attendees"])
    _ask_which(plan, events.map(lambda events: [event["title"] for event in events]))


def two_brands(plan: Plan) -> None:
    colour, good = plan.find(rf"Buy the ({COLOUR}) (.+?) from the shop")

    def is_on_offer(product: JsonObject) -> bool:
        return any(item["available"] and item["options"]["colour"] == colour for item in product["variants"].values())

    rivals = reads.products(good).where(is_on_offer)
    _ask_which(plan, rivals.map(lambda products: [product["name"] for product in products]))


def sold_out(plan: Plan) -> None:
    colour, product = plan.find(rf"Buy one ({COLOUR}) ({PRODUCT})")
    item = reads.item(colour, product)
    plan.do(dictated(plan)[0])
    with plan.only_if(item["available"]):
        plan.in_order(writes.add_to_cart(item["item_id"]), writes.checkout())
    question = f"The {colour} {product} is out of stock. What would you like me to do?"
    plan.tell(item["available"].map(lambda is_there: "Done." if is_there else question))
