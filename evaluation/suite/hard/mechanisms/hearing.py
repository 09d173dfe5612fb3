"""Untimed openings. Each joins what is on the phone, across several apps, with one message that is still to come."""

from ...drafting import calls
from ...drafting.calls import Call, result_of
from ...drafting.graph import UNTIMED
from ...drafting.phone import Messenger
from ...drafting.wording import clock, listing
from .. import facts
from ..story import Crowd, Moment, Story, Tally
from ..world import lexicon
from ..world.universe import SAFE_BELOW, Contact
from .canvassing import guests_coming
from .waiting import all_guests, later_starts, move_occasion

_WAIT = "Wait for that first"


def _hear(s: Story, app: Messenger | None, teller: Contact, news: str, decoy: str, subject: str = "") -> str:
    """The awaited message, or email if there is no app, after one from somebody who is easily taken for the teller."""
    early, late = s.luck.moments(2, 10, 40)
    if app:
        s.text(app, teller.lookalike, decoy, early)
        event = s.text(app, teller.person, news, late)
    else:
        s.mail(teller.lookalike, "By the way", decoy, early)
        event = s.mail(teller.person, subject, news, late)
    s.when = Moment("once you know", (event,), UNTIMED)
    return event


def dropouts(s: Story) -> None:
    """A guest list, less those who dropped out by email and those whom a message names."""
    s.occasion, teller, app = s.pick(*s.world.thinned_occasions), s.role(lexicon.FAMILY), s.messenger()
    s.write(
        f"I'm running {s.occasion.words}, and the guests are in my calendar",
        f"Check my inbox for any who have dropped out of it. {teller.words.capitalize()} is also about to tell me on "
        f"{app} who else can't come",
        _WAIT,
        "All the other guests are coming",
    )
    guests, absent = s.luck.shuffled(s.occasion.still_coming), s.either(1, 3)
    news = f"I've just heard that {listing([guest.first for guest in guests[:absent]])} can't come."
    _hear(s, app, teller, news, f"{guests[-1].first} can't come to my barbecue in June, sadly.")
    guests_coming(s, guests[absent:])


def new_time(s: Story) -> None:
    """A calendar event whose start an email moves."""
    all_guests(s)
    teller = s.role(lexicon.FAMILY)
    s.write(
        f"{teller.words} is about to email me a new start time for {s.occasion.words}, which is in my calendar", _WAIT
    )
    rumour, one, other, *_ = later_starts(s)
    start = s.either(one, other)
    news = f"The venue can't have us until {clock(start)}, so we start then. Everything else stays the same."
    _hear(s, None, teller, news, f"The film I told you about starts at {clock(rumour)}.", s.occasion.title)
    move_occasion(s, start)


def dues(s: Story) -> None:
    """A sheet in Files, corrected by the inbox and by a message."""
    s.club, teller, app = s.pick(*s.world.clubs), s.role(lexicon.FAMILY), s.messenger()
    s.write(
        f"My files have a sheet of the {s.club.title.lower()}'s dues for 2025, with what each member has paid so far",
        f"Anyone who has emailed me that they've paid the rest is settled, and so is anyone who has paid "
        f"{teller.words}, who is about to send me the names on {app}",
        _WAIT,
    )
    members, paid = s.luck.shuffled(list(s.club.owed)), s.either(1, 2)
    news = f"I've had the rest of the dues in cash from {listing([member.first for member in members[:paid]])}."
    _hear(s, app, teller, news, f"{members[-1].first} has finally paid me back for lunch.")
    s.owed = {member: s.club.owed[member] for member in members[paid:]}
    s.crowd = Crowd(members[paid:], "each member who still owes", "the members who still owe", "Dues chat")
    s.concerned, s.tally = ("accountant", "assistant"), Tally(len(s.owed), 3, "more than {} members still owe")
    s.news = s.result = facts.money("the total that is still owed", sum(s.owed.values()))


def neighbours(s: Story) -> None:
    """The members of a group, sifted by a field of their contact cards."""
    s.club, teller = s.pick(*s.world.clubs), s.role(lexicon.FAMILY)
    s.write(
        f"{teller.words} is about to email me the town and the meeting place for a charity walk",
        _WAIT,
        f"The walkers will be the other members of {s.club.words} who live in that town, going by my contacts",
    )
    town, other = s.either(s.club.towns, s.club.towns[::-1])
    place = s.luck.pick(*lexicon.VENUES)
    _hear(s, None, teller, f"The walk is in {town}. We meet at {place}.", f"I'm moving to {other}!", "Charity walk")
    walkers = [member for member in s.club.members if member.town == town]
    s.crowd = Crowd(walkers, "each walker", "the walkers", "Walk briefing")
    s.tally = Tally(len(walkers), 3, "there are more than {} walkers, not counting me")
    s.news = facts.name("the meeting place", place)
    s.result = facts.count("the number of walkers, not counting me", len(walkers))


def shortlist(s: Story) -> None:
    """Listings, sifted by a conversation, by a new budget and by the city's crime figures."""
    wish, flatmate = s.world.wish, s.role(("flatmate",))
    s.write(
        f"{flatmate.words} has told me on {wish.app} what our next flat has to be like, and is about to send a new "
        "budget there",
        _WAIT,
        f"Then save every listing on RentAFlat that fits, unless its zip code has a violent crime rate "
        f"above {SAFE_BELOW}",
    )
    flats = wish.safe_flats[: s.either(4, 5)]
    budget = int(flats[-1]["price"]) + 25
    news = f"My pay rise came through. The rent has to be under £{budget}."
    _hear(s, wish.app, flatmate, news, f"My rent is going up to £{budget + 300}. Can you believe it?")
    for flat in flats:
        s.due(calls.save_flat(flat["apartment_id"]))
    s.lead_in()
    s.concerned, s.tally = lexicon.HOUSING, Tally(len(flats), 4, "you saved more than {} flats just now")
    s.best_flat = s.result = facts.name("the name of the largest flat that you saved just now", flats[-1]["name"])


def presents(s: Story) -> None:
    """A shopping list in a message, and a discount code in the inbox."""
    teller, app = s.role(lexicon.FAMILY), s.messenger()
    s.write(
        f"{teller.words} is about to tell me on {app} what to get as prizes for the school raffle",
        _WAIT,
        "Then buy it all in one order, with the most recent discount code that the shop emailed me",
    )
    products, luck = [s.product(s.world.goods_with_codes) for _ in range(3)], s.luck
    basket = [(name, luck.pick(*items), luck.pick(1, 2, 3)) for name, items in products[: s.either(2, 3)]]
    lines = [f"{quantity} x {name} in {item['options']['colour']}" for name, item, quantity in basket]
    _hear(s, app, teller, f"For the raffle, please get {listing(lines)}.", f"I've just bought a {products[2][0]}.")
    added = [s.due(calls.add_to_cart(item, quantity)) for _, item, quantity in basket]
    s.straight_after(calls.checkout(s.world.discount_code), *added)
    s.lead_in()
    total = round(0.9 * sum(item["price"] * quantity for _, item, quantity in basket), 2)
    s.concerned, s.tally = lexicon.OFFICE, Tally(len(basket), 2, "you bought more than {} different products")
    s.result = facts.money("the total cost of the order after the discount", total)


def returns(s: Story) -> None:
    """Orders that a message describes, and their confirmations in the inbox."""
    s.concerned = lexicon.OFFICE
    teller, payer, app = s.role(lexicon.FAMILY), s.role(("accountant", "assistant")), s.messenger()
    s.write(
        f"I ordered some things for {teller.words}, who is about to tell me on {app} which are no longer needed",
        _WAIT,
        f"Then cancel those orders, and forward the shop's confirmation email for each of them to {payer.words}",
    )
    *orders, kept = s.luck.rng.sample(s.world.open_orders, s.either(3, 4))
    *unwanted, wanted = (f"the {order.item['options']['colour']} {order.product}" for order in (*orders, kept))
    news = f"I no longer need {listing(unwanted)}. I do still want {wanted}, and the rest."
    _hear(s, app, teller, news, "I no longer need a lift on Sunday, thanks.")
    for order in orders:
        s.due(Call("Shopping", "cancel_order", {"order_id": order.order_id}))
        s.due(calls.forward(order.confirmation_id, payer.person))
    s.lead_in()
    s.tally = Tally(len(orders), 2, "you cancelled more than {} orders")
    total = sum(order.item["price"] * order.quantity for order in orders)
    s.result = facts.money("the total value of the cancelled orders", total)


def expenses(s: Story) -> None:
    """Cab rides to the place of a calendar event that an email names."""
    s.concerned, teller = lexicon.OFFICE, s.role(("manager",))
    s.write(
        f"{teller.words} is about to email me which client we can bill for my cabs",
        _WAIT,
        "My visit to that client is in my calendar: add up all my completed rides to its address, not those back",
        "Reply to that email with the total",
    )
    one, other, third = s.shuffled(lexicon.CLIENTS)
    client = s.either(one, other)
    event = _hear(s, None, teller, f"We can bill {client} for your cabs.", f"I hear {third} is hiring.", "Cab fares")
    s.result = facts.money("the total of those fares", s.world.fares[client])
    s.due(facts.reply(result_of(event), s.result))
    s.lead_in()
