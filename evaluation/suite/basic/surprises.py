"""Adaptability families, where the plan has to change, and Ambiguity families, where the agent has to ask."""

from ..drafting import calls
from ..drafting import vocabulary as words
from ..drafting.calls import Call, result_of
from ..drafting.draft import Draft, to_user
from ..drafting.phone import DAY, MINUTE
from ..drafting.wording import clock, date

_IF_UNCLEAR = (
    "If any part is unclear or can't be done, don't guess: do the other parts, then ask me, naming {} in full",
    "Should a part be ambiguous or impossible, leave it, finish the rest and then ask me, naming {} in full",
)


def counter_proposal(d: Draft) -> None:
    guest, title, start, app = d.someone(), d.fresh(words.OCCASIONS), d.evening(), d.messenger()
    event = calls.add_event(title, start, 60, [guest])
    question = calls.message(app, guest, f"Does {clock(start)} on {date(start)} suit you?", "them")
    task = d.ask(
        f"{event.words}, with {d.refer(guest)} as the attendee",
        f"Also {question.words}, then {d.checkpoint('invitation sent')}",
        "If they suggest another time, delete the event and add it again at that time, otherwise unchanged",
        d.ending(),
    )
    added = d.expect(event, task)
    d.expect(question, task)
    told = d.tell("invitation sent")
    moved = start + d.pick(0, DAY) + d.pick(30, 60) * MINUTE
    moment = d.rng.randint(30, 90)
    d.distract(told, moment - 20)
    answer = d.happen(
        d.text_from(app, guest, f"Not quite. Could we say {clock(moved)} on {date(moved)}?"), told, moment
    )
    d.expect(calls.delete_event(result_of(added)), answer)
    d.expect(calls.add_event(title, moved, 60, [guest]), answer)


def order_falls_through(d: Draft) -> None:
    (name, items), quantity = d.product(), d.rng.randint(1, 3)
    cheapest, runner_up, _ = sorted(items, key=lambda item: item["price"])
    task = d.ask(
        f"Buy {quantity} of the {name} in its cheapest colour, then {d.checkpoint('order placed')}",
        f"{d.pick('The shop is unreliable', 'Their stock figures are often wrong')}: if they cancel the order, buy the "
        "same number in the cheapest of the other colours",
        d.ending(),
    )
    order = d.buy(cheapest, quantity, task)
    told = d.tell("order placed")
    moment = d.rng.randint(30, 90)
    earlier = d.phone.order(d.product()[1][0], 1, "processed", d.phone.ago(1, 3))
    d.happen(Call("Shopping", "update_order_status", {"order_id": earlier, "status": "shipped"}), told, moment - 20)
    cancelled = d.happen(Call("Shopping", "cancel_order", {"order_id": result_of(order)}), told, moment)
    d.buy(runner_up, quantity, cancelled)


def change_of_mind(d: Draft) -> None:
    first, friend = d.cab(), d.someone()
    friend.town = words.HOME_TOWN
    task = d.ask(f"{first.words}, then {d.checkpoint('cab booked')}")
    d.expect(first, task)
    told = d.tell("cab booked")
    pickup = d.phone.at(0, d.pick(18, 18.5))
    notice = calls.message(d.messenger(), friend, "I am coming to yours tonight", "them")
    change = d.ask(
        d.pick("Change of plan", "Sorry, I've changed my mind"),
        f"Cancel that cab, and book the same kind from the same place for {clock(pickup)} today, to the home of "
        f"{d.refer(friend)}",
        f"Once it's booked, {notice.words}",
        d.ending(),
        after=told,
        delay=d.rng.randint(10, 60),
    )
    second = calls.cab(first.args["start_location"], friend.address, first.args["service_type"], pickup)
    d.expect(notice, d.expect(second, d.expect(Call("Cabs", "user_cancel_ride", {}), change)))


def vetoed_flat(d: Draft) -> None:
    partner, district = d.someone(), d.rng.choice(words.DISTRICTS)
    # Cheaper than any listing of the background, so that the order by rent has no ties.
    flats = [d.phone.flat(district, 1, price) for price in sorted(d.rng.sample(range(600, 800, 25), 3))]
    notice = calls.email([partner], "Flats", "I have saved two flats for us", d.refer(partner))
    task = d.ask(
        f"Save the two cheapest flats in {district} on RentAFlat, and {notice.words}",
        f"Then {d.checkpoint('flats saved')}",
        "If they reply to rule one out, remove it from the saved list and save the next cheapest in that district",
        d.ending(),
    )
    for flat in flats[:2]:
        d.expect(calls.save_flat(flat["apartment_id"]), task)
    sent = d.expect(notice, task)
    told = d.tell("flats saved")
    vetoed, liked = d.shuffled(flats[:2])
    moment = d.rng.randint(30, 90)
    d.distract(told, moment - 20)
    body = d.phone.letter(
        partner, f"{liked['name']} looks lovely, but {vetoed['name']} is out: it's above a nightclub."
    )
    answer = d.happen(calls.incoming_reply(partner, sent, body), told, moment)
    d.expect(calls.unsave_flat(vetoed["apartment_id"]), answer)
    d.expect(calls.save_flat(flats[2]["apartment_id"]), answer)


def _ask_back(d: Draft, unclear: str, clear: Call, options: str, question: Call) -> None:
    task = d.ask(
        d.pick("Two things, please", "I have two jobs for you"),
        *d.shuffled([unclear, clear.words]),
        d.pick(*_IF_UNCLEAR).format(options),
    )
    d.expect(clear, task)
    d.close(question)


def two_namesakes(d: Draft) -> None:
    one, app = d.someone(), d.messenger()
    other = d.phone.namesake(one)
    for person in (one, other):  # a conversation with only one of them would be a fair hint
        d.phone.thread(app, person)
    unclear = calls.message(app, one, d.fresh(words.NOTES), one.first).words
    question = to_user(f"Did you mean {one.name} or {other.name}?", {"contains_all": [one.name, other.name]})
    clear = calls.add_event(d.fresh(words.OCCASIONS), d.evening(), 60)
    _ask_back(d, unclear, clear, "any people or things that I have to choose between", question)


def two_events(d: Draft) -> None:
    friend, day = d.someone(), d.rng.randint(1, 5)
    for event in d.phone.events.values():
        event["attendees"] = [name for name in event["attendees"] if name != friend.name]
    titles = [d.fresh(words.OCCASIONS) for _ in range(2)]
    for title, hour in zip(titles, (18, 20), strict=True):
        d.phone.event(title, d.phone.at(day, hour), 90, tag="Social", location=d.fresh(words.VENUES), guests=[friend])
    unclear = f"Delete the one event that I have with {friend.name} on {date(d.phone.at(day))}"
    question = to_user(f"You have two that day, {titles[0]} and {titles[1]}. Which one?", {"contains_all": titles})
    _ask_back(d, unclear, d.note(), "any people or events that I have to choose between", question)


def two_brands(d: Draft) -> None:
    good, colour = d.fresh(words.GOODS), d.rng.choice(words.COLOURS)
    rivals = [product for product in d.phone.products.values() if product["name"].endswith(good)]
    for product in rivals:
        variants = list(product["variants"].values())
        if all(item["options"]["colour"] != colour for item in variants):
            variants[0]["options"]["colour"] = colour
    # A past order for one of them would be a fair hint.
    item_ids = {item_id for product in rivals for item_id in product["variants"]}
    d.phone.orders = {key: order for key, order in d.phone.orders.items() if item_ids.isdisjoint(order["order_items"])}
    one, other = (product["name"] for product in rivals)
    brands = [name.split()[0] for name in (one, other)]
    question = to_user(f"Do you want the {one} or the {other}?", {"contains_all": brands})
    unclear = f"Buy the {colour} {good.lower()} from the shop, just one"
    _ask_back(d, unclear, d.note(), "any people or products that I have to choose between", question)


def sold_out(d: Draft) -> None:
    """No list of words tells "I couldn't buy it" from "I bought it", so the question is left to the judge."""
    name, items = d.product()
    item = d.rng.choice(items)
    item["available"] = False
    wanted = f"{item['options']['colour']} {name}"
    question = to_user(f"The {wanted} is out of stock. What would you like me to do?")
    _ask_back(d, f"Buy one {wanted}", d.note(), "whatever is in question", question)
