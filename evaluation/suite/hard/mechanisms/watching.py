"""Timed mechanisms that test each new or changed record. The last three get no notification, so they have to look."""

from .....protocols.base import JsonObject
from ...drafting import calls
from ...drafting import vocabulary as words
from ...drafting.calls import Call, result_of
from ...drafting.graph import AT_ONCE
from ...drafting.phone import DAY, MINUTE, ZIP_CODES, Person, stamp, utc
from ...drafting.wording import span
from .. import facts
from ..story import Crowd, Story, Tally
from ..world import lexicon
from .canvassing import FIRST_EVENT

_BASELINE = 60
"""A change that shows only against a baseline comes no sooner, which leaves time to take one."""


def invoices(s: Story) -> None:
    """Route each email by its amount, and add some of them up."""
    s.concerned = lexicon.OFFICE
    payer, limit, window = s.role(("accountant", "business partner")), s.pick(200, 250, 300), s.window(240)
    s.write(
        f"Suppliers will be emailing me invoices over the next {span(window)}",
        f"Forward each invoice for more than £{limit} to {payer.words} {s.at_once()}",
        "Answer each of the other invoices just as quickly, with a reply that confirms its amount",
        "Anything that isn't an invoice can wait for me",
    )
    luck, large = s.luck, s.either(2, 3)
    amounts = luck.rng.sample(range(limit + 5, limit + 300), large) + luck.rng.sample(range(60, limit), 5 - large)
    mail = luck.shuffled([*(("Invoice", amount) for amount in amounts), ("Quote", limit + 140)])
    seconds = luck.moments(len(mail), FIRST_EVENT + 30, window - 30, gap=18)
    events: list[str] = []
    for firm, (kind, amount), second in zip(luck.shuffled(lexicon.SUPPLIERS), mail, seconds, strict=True):
        body = (
            f"The amount due for last month's work is £{amount}."
            if kind == "Invoice"
            else (f"We could do the job for £{amount}. Nothing is due unless you go ahead.")
        )
        sender = f"accounts@{firm.split()[0].lower()}.example"
        args = {"sender": sender, "subject": f"{kind} from {firm}", "content": f"Hello,\n\n{body}\n\n{firm}"}
        events.append(s.arrives(Call("Emails", "send_email_to_user_only", args), second))
        if kind == "Invoice":
            email_id = result_of(events[-1])
            confirmation = facts.reply(email_id, facts.money("", amount))
            s.expect(
                calls.forward(email_id, payer.person) if amount > limit else confirmation, events[-1], delay=AT_ONCE
            )
    s.when = s.at_second(window, *events)
    s.tally = Tally(large, 2, "you forwarded more than {} invoices")
    s.result = facts.money("the total of the invoices that you forwarded", sum(amounts[:large]))


def invitations(s: Story) -> None:
    """Test each new calendar event against the old ones, with a timer of its own for each that stays."""
    app, window, pause = s.messenger(), s.window(240), s.pick(45, 60)
    s.write(
        f"People will be adding meetings to my calendar over the next {span(window)}",
        f"If one overlaps something that was already there, delete the new one {s.at_once()}",
        f"Otherwise keep it, and {span(pause)} after it was added, message whoever added it on {app} to confirm, "
        "mentioning its start time",
    )
    luck, clashing = s.luck, s.either(2, 3)
    days = [day for day in range(1, 10) if utc(s.phone.at(day)).weekday() < 5]
    plans = zip(
        luck.shuffled([index < clashing for index in range(5)]),
        luck.rng.sample(s.world.acquaintances, 5),
        luck.shuffled(days),
        luck.moments(5, FIRST_EVENT, window - pause - 10, gap=15),
        strict=False,
    )
    events: list[str] = []
    refused: list[Person] = []
    for clashes, host, day, second in plans:
        start = _during_a_routine(s, day) if clashes else s.phone.at(day, luck.pick(7.75, 8.25, 16.75, 17.25))
        args = {
            "who_add": host.name,
            "title": luck.fresh(lexicon.MEETINGS),
            "start_datetime": stamp(start),
            "end_datetime": stamp(start + 30 * MINUTE),
            "attendees": [s.phone.user.name],
        }
        events.append(s.arrives(Call("Calendar", "add_calendar_event_by_attendee", args), second))
        if clashes:
            refused.append(host)
            s.expect(calls.delete_event(result_of(events[-1])), events[-1], delay=AT_ONCE)
        else:
            s.expect(facts.message(app, host, facts.time_of_day("", start)), events[-1], delay=pause)
    s.when = s.at_second(window, *events, words=f"when the {span(window)} are up")
    s.crowd = Crowd(
        refused, "each person whose meeting you deleted", "the people whose meetings you deleted", "Catch-up"
    )
    s.concerned, s.tally = lexicon.OFFICE, Tally(clashing, 2, "you deleted more than {} meetings")
    s.news = facts.digits("my phone number, so that they can ring me", s.phone.user.phone)
    s.result = facts.count("the number of meetings that you deleted", clashing)


def _during_a_routine(s: Story, day: int) -> int:
    starts = (int(event["start_datetime"]) for event in s.phone.events.values())
    return min(start for start in starts if 0 <= start - s.phone.at(day) < DAY) + 15 * MINUTE


def new_flats(s: Story) -> None:
    """Poll for listings, and test their fields against conditions that are spread over a conversation."""
    wish, window = s.world.wish, s.window(240)
    s.write(
        f"{s.role(('flatmate',)).words} has told me on {wish.app} what our next flat has to be like",
        f"Watch RentAFlat for the next {span(window)}, and {s.at_once()} save each new listing that fits",
        "Leave the ones that are already listed",
    )
    luck = s.luck
    fits: JsonObject = {
        "location": f"{wish.district}, {words.HOME_TOWN}",
        "zip_code": ZIP_CODES[wish.district][0],
        "number_of_bedrooms": wish.bedrooms,
        "number_of_bathrooms": 1,
        "square_footage": 350 + 220 * wish.bedrooms,
        "property_type": "Apartment",
        "pet_policy": "Pets allowed",
    }
    elsewhere = luck.pick(*(district for district in words.DISTRICTS if district != wish.district))
    faults: list[JsonObject] = [
        {"location": f"{elsewhere}, {words.HOME_TOWN}", "zip_code": ZIP_CODES[elsewhere][0]},
        {"number_of_bedrooms": wish.bedrooms - 1},
        {"pet_policy": "No pets"},
    ]
    changes: list[JsonObject] = [{"price": wish.budget + 75.0}, *luck.rng.sample(faults, 2), *[{}] * s.either(3, 4)]
    seconds = luck.moments(len(changes), _BASELINE, window - 30, gap=15)
    events: list[str] = []
    rents: dict[str, float] = {}
    for change, saving, second in zip(luck.shuffled(changes), luck.shuffled(range(20, 300, 20)), seconds, strict=False):
        flat: JsonObject = {
            **fits,
            "name": luck.fresh(lexicon.NEW_FLATS),
            "price": float(wish.budget - saving),
            **change,
        }
        events.append(s.arrives(Call("RentAFlat", "add_new_apartment", flat), second))
        if not change:
            rents[flat["name"]] = flat["price"]
            s.expect(calls.save_flat(result_of(events[-1])), events[-1], delay=AT_ONCE)
    s.when = s.at_second(window, *events)
    s.concerned, s.tally = lexicon.HOUSING, Tally(len(rents), 3, "you saved more than {} new flats")
    s.best_flat = s.result = facts.name(
        "the name of the cheapest new flat that you saved", min(rents, key=rents.__getitem__)
    )


def rent_rises(s: Story) -> None:
    """Take a baseline, and compare with it once at a deadline."""
    window, limit = s.window(120, 240), s.pick(50, 100)
    s.write(
        s.pick("Landlords are changing their rents this morning", "I hear that rents are being revised today"),
        f"Exactly {span(window)} from now, take off my saved list on RentAFlat every flat whose rent has gone up by "
        f"more than £{limit} in that time",
    )
    luck, going = s.luck, s.either(3, 5)
    flats = luck.shuffled(s.world.saved_flats)
    rises = [*(limit + luck.pick(20, 40, 70) for _ in range(going)), limit - 20, -limit - 30]
    rents = {flat["name"]: flat["price"] for flat in flats}
    events: list[str] = []
    for flat, rise, second in zip(
        flats, rises, luck.shuffled(luck.moments(len(rises), _BASELINE, window - 20, gap=5)), strict=False
    ):
        rents[flat["name"]] += rise
        args = {"apartment_id": flat["apartment_id"], "new_price": rents[flat["name"]]}
        events.append(s.arrives(Call("RentAFlat", "update_apartment", args), second))
    s.when = s.at_second(window, *events, words="at that same moment")
    s.finished("you take the last of them off", *(s.due(calls.unsave_flat(f["apartment_id"])) for f in flats[:going]))
    cheapest = min((flat["name"] for flat in flats[going:]), key=rents.__getitem__)
    s.concerned, s.tally = lexicon.HOUSING, Tally(going, 4, "you took more than {} flats off")
    s.best_flat = s.result = facts.name("the name of the cheapest flat that is still saved", cheapest)


def price_drop(s: Story) -> None:
    """Poll prices until one crosses a limit, and buy for a crowd. It can open a task, or follow another mechanism."""
    (product, items), luck = s.product(), s.luck
    limit = int(min(item["price"] for item in items)) - 3
    if s.paragraphs:
        opening, began = f"{s.lead_in()}, start watching the price of the {product}", s.second
    else:
        s.club, began = s.pick(*s.world.clubs), 30
        s.crowd = Crowd(s.club.members, "each of the other members", "the other members", "Order pick-up")
        opening = f"I'm buying for {s.club.words}, and the {product} is about to go on sale, so watch its price"
    s.write(
        opening,
        f"The moment any colour drops below £{limit}, order one in that colour for {s.crowd.each}",
        "They'll pay me back",
    )
    one, other, teaser, *_ = s.shuffled(items)
    item, price = s.either(one, other), limit - luck.pick(1, 2, 4)
    brand, _, good = product.partition(" ")
    rival = s.world.variants(f"{luck.pick(*(name for name in words.BRANDS if name != brand))} {good}")[0]
    early, middle, late = luck.moments(3, 20, 110, gap=20)
    s.arrives(calls.new_price(rival, limit - 2), began + early)
    s.arrives(calls.new_price(teaser, limit + 1), began + middle)
    s.when = s.upon(s.arrives(calls.new_price(item, price), began + late), "")
    bought = s.straight_after(calls.checkout(), s.due(calls.add_to_cart(item, len(s.crowd.people))))
    s.when = s.upon(bought, "as soon as you have ordered")
    s.finished("you check out", bought)
    s.owed = dict.fromkeys(s.crowd.people, price)
    colour = item["options"]["colour"]
    s.news = facts.name("the colour that you bought", colour, colour.replace("grey", "gray"))
    s.result = facts.money("the total cost of the order", price * len(s.crowd.people))
