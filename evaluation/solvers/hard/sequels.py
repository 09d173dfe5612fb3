"""Writes that use what earlier paragraphs found out."""

from ...plans import Call, Value, compute
from ...plans.values import formatted, latest
from .. import reads, writes
from ..words import PRODUCT
from .reading import COLOUR, Reading, message, pounds

_SUBJECT = "An update"


def tell(r: Reading) -> None:
    r.message_each(r.app, r.crowd.ids(r.app), r.statement())


def bill(r: Reading) -> None:
    debts = compute(lambda ids, amounts: list(zip(ids, amounts, strict=True)), r.crowd.ids(r.app), r.owed)
    with r.plan.for_each(debts) as debt:
        r.do(message(r.app, debt[0], formatted("You owe {}.", pounds(debt[1]))))
    r.done = r.plan.last


def nudge(r: Reading) -> None:
    text = formatted("Please ring me on {}.", reads.user().card["phone"])
    with r.plan.for_each(r.silent) as card:
        r.do(writes.email([reads.with_card(card)], "Are you coming?", text))
    r.done = r.plan.last


def pass_on(r: Reading) -> None:
    r.do(writes.email([r.person()], _SUBJECT, r.statement()))


def announce(r: Reading) -> None:
    r.do(writes.post(*r.club, r.statement()))


def group(r: Reading) -> None:
    args = {"user_ids": r.crowd.ids(r.app), "title": r.find(r'called "([^"]+)"')}
    created = r.do(Call(r.app, "create_group_conversation", args))
    r.then(writes.post(r.app, created.result, r.statement()))


def meet(r: Reading) -> None:
    minutes = int(r.find(r"for (\d+) minutes"))
    r.do(writes.add_event(r.find(r'put "([^"]+)"'), r.slot(), minutes, attendees=r.crowd.names))


def viewing(r: Reading) -> None:
    r.do(writes.add_event(formatted("Viewing of {}", r.fact()), r.slot(), 30, attendees=[r.person().name]))


def move(r: Reading) -> None:
    old = r.occasion
    minutes = old.map(lambda event: (event["end_datetime"] - event["start_datetime"]) / 60)
    deleted = r.do(writes.delete_event(old["event_id"]))
    added = r.do(writes.add_event(old["title"], r.start, minutes, location=old["location"], attendees=old["attendees"]))
    r.done = latest(deleted, added)


def _is_many(r: Reading) -> Value:
    bar = int(r.find(r"more than (\d+)"))
    return r.number.map(lambda number: number > bar)


def cab(r: Reading) -> None:
    lead, service = 60 * int(r.find(r"picking up (\d+) minutes")), r.find(r"Make it a (\w+)")
    if "otherwise" in r.paragraph:
        usual, large = r.find(r"a (\w+) one otherwise"), service
        service = _is_many(r).map(lambda is_many: large if is_many else usual)
    pickup = r.start.map(lambda start: start - lead)
    r.do(writes.cab(reads.user().card["address"], r.occasion["location"], service, pickup))


def gifts(r: Reading) -> None:
    item, quantity = reads.item(*r.find(rf"buy one ({COLOUR}) ({PRODUCT})")), r.crowd.names.map(len)
    r.do(writes.add_to_cart(item["item_id"], quantity))
    r.then(writes.checkout())
    r.facts["total cost"] = pounds(item["price"].map(lambda price, quantity: price * quantity, quantity))


def go_ahead(r: Reading) -> None:
    is_many = _is_many(r)
    with r.plan.only_if(is_many) as on:
        r.do(writes.email([r.person()], "Numbers", formatted("There will be {} guests.", r.number)))
    with r.plan.unless(is_many) as off:
        r.do(writes.delete_event(r.occasion["event_id"]))
        r.message_each(r.app, r.crowd.ids(r.app), "I'm sorry, it's off.")
    r.done = latest(on, off)


def fork(r: Reading) -> None:
    is_many = _is_many(r)
    with r.plan.only_if(is_many) as many:
        r.do(writes.email([r.person("goes to {} in a new email")], _SUBJECT, r.statement()))
    with r.plan.unless(is_many) as few:
        r.do(writes.message(r.app, r.person("otherwise it goes to {}"), r.statement()))
    r.done = latest(many, few)


MECHANISMS = (tell, bill, nudge, pass_on, announce, group, meet, viewing, move, cab, gifts, go_ahead, fork)
