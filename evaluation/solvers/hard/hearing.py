"""Untimed openings: look-ups across apps, joined with one message that is still to come."""

import csv
import re

from ....protocols.base import JsonObject
from ...plans import Call, Event, Value, compute
from ...plans.values import formatted, the
from .. import news, reads, writes
from ..words import DATE, PRODUCT
from .reading import COLOUR, Reading, Roster, pounds
from .waiting import take_new_start
from .watching import suits, wishes


def _hear(r: Reading, teller: str = "{}") -> Event:
    sender, start = r.person(teller), r.plan.start
    feed = (
        news.emails_from(sender, start) if "about to email" in r.paragraph else news.messages_from(r.app, sender, start)
    )
    r.when, r.is_timed = (heard := feed.first()), False
    return heard


def _not_named(names: Value, heard: Event) -> Value:
    return names.where(
        lambda name, text: not re.search(rf"\b{name.split()[0]}\b", text), heard["content"], free_text=True
    )


def dropouts(r: Reading) -> None:
    guests, day = r.find_occasion(), r.find(DATE)

    def is_still_in(card: JsonObject, emails: list[JsonObject]) -> bool:
        said = [email["content"] for email in emails if email["sender"] == card["email"] and day in email["content"]]
        return not said or "drop out" not in said[-1]

    cards = guests.cards.where(is_still_in, reads.emails(r.occasion["title"]), free_text=True)
    r.choose(guests, _not_named(cards.map(lambda cards: [*map(reads.full_name, cards)]), _hear(r)))
    r.facts["number of guests"] = r.number


def new_time(r: Reading) -> None:
    r.find_occasion()
    take_new_start(r, _hear(r).record)


def _owing(sheet: str) -> dict[str, int]:
    owed = {row["member"]: int(row["fee"]) - int(row["paid_so_far"]) for row in csv.DictReader(sheet.splitlines())}
    return {name: amount for name, amount in owed.items() if amount}


def _has_not_paid(card: JsonObject, emails: list[JsonObject]) -> bool:
    return not any(email["sender"] == card["email"] and "I paid the rest" in email["content"] for email in emails)


def dues(r: Reading) -> None:
    club, year = r.find(r"sheet of the (\w+) club's dues for (\d+)")
    owing = reads.file_text(reads.files().where(lambda path: club in path and year in path).only()).map(_owing)
    members = Roster(owing.map(list))
    cards = members.cards.where(_has_not_paid, reads.emails(f"{club} club dues"), free_text=True)
    r.choose(members, _not_named(cards.map(lambda cards: [*map(reads.full_name, cards)]), _hear(r)))
    r.owed = r.crowd.names.map(lambda names, owing: [owing[name] for name in names], owing)
    r.facts["total that is still owed"] = pounds(r.owed.map(sum))


def neighbours(r: Reading) -> None:
    walk = _hear(r)["content"].map(
        lambda text: the(re.findall(r"is in (.+?)\. We meet at (.+?)\.", text)), free_text=True
    )
    local = r.members.cards.where(lambda card, town: card["city_living"] == town, walk[0])
    r.choose(r.members, local.map(lambda cards: [*map(reads.full_name, cards)]))
    r.facts |= {"meeting place": walk[1], "number of walkers": r.number}


def shortlist(r: Reading) -> None:
    most_crime, earlier = int(r.find(r"rate above (\d+)")), wishes(r)
    budget = _hear(r)["content"].map(lambda text: int(the(re.findall(r"under £(\d+)", text))), free_text=True)
    listings = reads.flats(location=earlier["district"], number_of_bedrooms=earlier["bedrooms"])
    zip_codes = listings.map(lambda flats: sorted({flat["zip_code"] for flat in flats}))
    crime = compute(lambda codes, rates: dict(zip(codes, rates, strict=True)), zip_codes, zip_codes.each(reads.crime))
    safe = listings.where(lambda flat, crime: crime[flat["zip_code"]]["violent_crime"] <= most_crime, crime)
    flats = safe.where(lambda flat, wish, budget: suits(flat, {**wish, "budget": budget}), earlier, budget)
    with r.plan.for_each(flats) as flat:
        r.do(writes.save_flat(flat["apartment_id"]))
    r.number = flats.map(len)
    r.facts["name of the largest"] = flats.map(
        lambda flats: max(flats, key=lambda flat: flat["square_footage"])["name"]
    )


def _discounted(basket: list[JsonObject], percents: dict[str, float]) -> float:
    return sum(
        line["quantity"] * line["item"]["price"] * (1 - percents[line["item"]["item_id"]] / 100) for line in basket
    )


def presents(r: Reading) -> None:
    lines = _hear(r)["content"].map(lambda text: re.findall(rf"(\d) x ({PRODUCT}) in ({COLOUR})", text), free_text=True)
    basket = lines.each(lambda line: {"quantity": line[0].map(int), "item": reads.item(line[2], line[1])})
    offer = reads.emails("discount code")[-1]["content"]
    code = offer.map(lambda text: the(re.findall(r"code is (\w+)", text)), free_text=True)
    with r.plan.for_each(basket) as line:
        r.do(writes.add_to_cart(line["item"]["item_id"], line["quantity"]))
    r.done = r.plan.last
    r.then(writes.checkout(discount_code=code))
    percents = reads.read("Shopping", "get_discount_code_info", discount_code=code)
    r.number, r.facts["total cost"] = basket.map(len), pounds(basket.map(_discounted, percents))


def _unwanted(confirmations: list[JsonObject], text: str) -> list[JsonObject]:
    named = re.findall(rf"({COLOUR}) ({PRODUCT})", text.partition("I do still want")[0])
    emails = [the(e for e in confirmations if f"{product} in {colour}" in e["content"]) for colour, product in named]
    return [{**email, "order_id": the(re.findall(r"order (\w+):", email["content"]))} for email in emails]


def _value(unwanted: list[JsonObject], orders: list[JsonObject]) -> float:
    return sum(order["order_total"] for order in orders if order["order_id"] in [e["order_id"] for e in unwanted])


def returns(r: Reading) -> None:
    payer = r.person("each of them to {}")
    unwanted = reads.emails("Order confirmation").map(_unwanted, _hear(r, "things for {}")["content"], free_text=True)
    with r.plan.for_each(unwanted) as order:
        r.do(Call("Shopping", "cancel_order", {"order_id": order["order_id"]}))
        r.do(writes.forward(order["email_id"], [payer]))
    r.number, r.facts["total value"] = unwanted.map(len), pounds(unwanted.map(_value, reads.orders()))


def expenses(r: Reading) -> None:
    email = _hear(r)
    client = email["content"].map(lambda text: the(re.findall(r"bill (.+) for your cabs", text)), free_text=True)
    office = reads.events_about(client).only()["location"]
    rides = reads.rides().where(lambda ride, to: (ride["end_location"], ride["status"]) == (to, "COMPLETED"), office)
    r.facts["total of those fares"] = total = pounds(rides.map(lambda rides: sum(ride["price"] for ride in rides)))
    r.do(writes.reply(email["email_id"], formatted("They come to {}.", total)))


MECHANISMS = (dropouts, new_time, dues, neighbours, shortlist, presents, returns, expenses)
