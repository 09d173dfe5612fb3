"""Solvers for the Time families about changes that raise no notification at the usual level."""

import re

from ...protocols.base import JsonObject
from ..plans import Plan, compute
from . import news, reads, writes
from .dictation import dictated, finish, span, who
from .words import APP, COLOUR, PRODUCT


def new_listing(plan: Plan) -> None:
    district, bedrooms, budget = plan.find(r"flat in (.+?) with exactly (\d) bedrooms and a rent under (\d+)")
    end = plan.start + span(plan, "for the next {}")
    flats = news.new_flats(plan.start, district, int(bedrooms)).until(end)
    with plan.on_each(flats.where(lambda flat: flat["price"] < int(budget))) as flat:
        plan.do(writes.save_flat(flat["apartment_id"]))
    plan.tell(plan.last_items.map(len), at=end)


def price_drop(plan: Plan) -> None:
    limit, quantity = map(int, plan.find(r"below (\d+), buy (\d)"))
    (bought, gave_up), end = dictated(plan), plan.start + span(plan, "for the next {}")
    prices = news.item_states(plan.find(rf"prices of the ({PRODUCT})"), plan.start).until(end)
    drop = prices.where(lambda item: item["price"] < limit).first()
    paid = plan.in_order(writes.add_to_cart(drop["item_id"], quantity), writes.checkout(), at=drop)
    plan.do(bought, at=paid + span(plan, "{} after checking out"))
    plan.do(gave_up, at=end, unless=drop)
    finish(plan)


def rent_changes(plan: Plan) -> None:
    sign, end = 1 if plan.find("higher|lower") == "higher" else -1, plan.start + span(plan, "Exactly {}")

    def moved(before: list[JsonObject], after: list[JsonObject]) -> list[str]:
        rents = {flat["apartment_id"]: flat["price"] for flat in before}
        return [flat["apartment_id"] for flat in after if sign * (flat["price"] - rents[flat["apartment_id"]]) > 0]

    with plan.for_each(compute(moved, reads.saved_flats(plan.start), reads.saved_flats(end))) as flat_id:
        plan.do(writes.unsave_flat(flat_id), at=end)
    finish(plan)


def stock_checks(plan: Plan) -> None:
    colour, product = plan.find(rf"The ({COLOUR}) ({PRODUCT}) keeps")
    app, friend = plan.find(rf"use ({APP}) to send"), who(plan, "true then, to {}")
    for minute in re.findall(r"\d", plan.find(r"exactly (.+?) minutes from now")):
        at = plan.start + 60 * int(minute)
        status = reads.item(colour, product, at).map(lambda item: "In stock" if item["available"] else "Sold out")
        plan.do(writes.message(app, friend, status), at=at)
    finish(plan)
