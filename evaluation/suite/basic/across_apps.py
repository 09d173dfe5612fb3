"""Agent2Agent families. Each needs three or more apps, and a fact from one app to act in another."""

from ....protocols.base import JsonObject
from ..drafting import calls
from ..drafting import vocabulary as words
from ..drafting.calls import Call, result_of
from ..drafting.draft import Draft
from ..drafting.phone import DAY, HOUR, MINUTE, ZIP_CODES, Messenger, Person
from ..drafting.wording import clock, date


def _conversation(d: Draft, app: Messenger, person: Person, *lines: str) -> None:
    """Recent messages from a contact, with small talk after each."""
    thread, when = d.phone.thread(app, person), d.phone.now - DAY
    for index, line in enumerate(lines):
        d.phone.say(app, thread, person, line, when + index * 6 * HOUR)
        d.phone.chatter(app, thread, [d.phone.user, person], when + (index * 6 + 1) * HOUR, topics=2)


def _mail(d: Draft, sender: Person, subject: str, body: str, days_ago: int) -> str:
    return d.phone.email(sender, subject, d.phone.letter(sender, body), d.phone.ago(days_ago, days_ago + 0.9))


def _gathering(d: Draft, guests: list[Person], location: str = "") -> tuple[str, int, str]:
    """An evening in the calendar, and another of the same name a week on with other guests: title, start, id."""
    title, start, place = d.fresh(words.OCCASIONS), d.evening(), location or d.fresh(words.VENUES)
    elsewhere = f"{d.phone.new_street()}, {words.HOME_TOWN}"
    d.phone.event(title, start + 7 * DAY, 120, tag="Social", location=elsewhere, guests=[guests[0], *d.phone.cast(2)])
    return title, start, d.phone.event(title, start, 120, tag="Social", location=place, guests=d.shuffled(guests))


def moved_meeting(d: Draft) -> None:
    host, app, occasion, start = d.someone(), d.messenger(), d.fresh(words.OCCASIONS), d.evening()
    venue, minutes, text = d.fresh(words.VENUES), d.pick(60, 90, 120), d.pick("See you there", "It is in my calendar")
    first_plan = start - d.pick(30, 60) * MINUTE
    proposal = f"Shall we do it on {date(start)} at {clock(first_plan)}, at {venue}? Allow {minutes} minutes."
    invitation = _mail(d, host, occasion, proposal, 3)
    _mail(d, d.phone.namesake(host), occasion, f"I hear that ours might be on {date(start + DAY)} at 20:00.", 2)
    _conversation(d, app, host, f"Small change to {occasion.lower()}: we start at {clock(start)}. The rest stays.")
    task = d.ask(
        f'{host.name} emailed me a plan for "{occasion}", and later changed something about it on {app}',
        f'{d.pick("Put it in my calendar", "Add it to my calendar")} as it now stands, titled "{occasion}", with the '
        "venue's name as the location and them as the attendee",
        f'Also reply to their email with "{text}"',
        d.ending(),
    )
    d.expect(calls.add_event(occasion, start, minutes, [host], venue), task)
    d.expect(calls.reply(invitation, text), task)


def cab_for_guest(d: Draft) -> None:
    guests, app, lead = d.phone.cast(d.rng.randint(2, 5)), d.messenger(), d.pick(20, 30, 45)
    passenger, venue = d.rng.choice(guests), f"{d.phone.new_street()}, {words.HOME_TOWN}"
    passenger.town = words.HOME_TOWN
    title, start, _ = _gathering(d, guests, venue)
    notice = calls.message(app, passenger, d.pick("Your cab is booked", "I have sorted a cab for you"), "them")
    task = d.ask(
        f'{d.refer(passenger)} needs a lift to "{title}" on {date(start)}',
        f"Book a cab from their home address to the event's location, picking up {lead} minutes before it starts",
        "Make it a Van if the event lists more than four attendees, me included, and a Default cab otherwise",
        f"Once it's booked, {notice.words}",
        d.ending(),
    )
    service = "Van" if len(guests) + 1 > 4 else "Default"
    d.expect(notice, d.expect(calls.cab(passenger.address, venue, service, start - lead * MINUTE), task))


def birthday_gift(d: Draft) -> None:
    friend, app = d.someone(), d.messenger()
    name, items = d.product()
    wanted, dropped, _ = d.shuffled(items)
    _conversation(
        d,
        app,
        friend,
        f"Since you ask, for my birthday I'd love the {name} in {dropped['options']['colour']}.",
        f"About my present: same thing, but could it be {wanted['options']['colour']} instead?",
    )
    old, new = (f"{word}{d.rng.randint(100, 999)}" for word in d.rng.sample(("FROST", "ROBIN", "EMBER", "HOLLY"), 2))
    for item in items:
        d.phone.discounts[item["item_id"]] = {old: 10.0, new: 10.0}
    for code, age in ((old, 16), (new, 4)):
        body = f"Thank you for shopping with us. Your personal code is {code}."
        d.phone.email("offers@shop.example", "Your discount code", body, d.phone.ago(age, age + 5))
    task = d.ask(
        f"{d.refer(friend)} told me on {app} what they want for their birthday",
        f"{d.pick('Buy one for them', 'Order one')}, using the most recent discount code that the shop emailed me",
        d.ending(),
    )
    d.buy(wanted, 1, task, code=new)


def safest_flat(d: Draft) -> None:
    flatmate, app, district = d.someone(), d.messenger(), d.rng.choice(words.DISTRICTS)
    bedrooms, budget = d.rng.randint(2, 3), d.pick(1450, 1550, 1650)
    for flat_id, flat in list(d.phone.flats.items()):
        if flat["location"].startswith(district) and flat["bedrooms"] == bedrooms:
            del d.phone.flats[flat_id]
    # The safest zip code has only near misses, so the crime figures alone don't give the answer.
    safest, middling, worst = sorted(ZIP_CODES[district], key=lambda code: d.phone.crime[code]["violent_crime"])
    plans = [(middling, bedrooms, -50), (worst, bedrooms, -175), (safest, bedrooms, 100), (safest, bedrooms - 1, -250)]
    flats = [d.phone.flat(district, rooms, budget + margin) for _, rooms, margin in plans]
    for flat, (code, _, _) in zip(flats, plans, strict=True):
        flat["zip_code"] = code
    _conversation(
        d,
        app,
        flatmate,
        f"For our flat: it has to be in {district}, with exactly {bedrooms} bedrooms, and under {budget + 200}.",
        f"I've done my sums again. The rent has to be under {budget}.",
    )
    subject = d.pick("Found one", "Our flat")
    task = d.ask(
        f"{flatmate.name} told me on {app} what our next flat must be like",
        "Of the listings on RentAFlat that fit, save the one whose zip code has the lowest violent crime rate",
        f'Also email them, with the subject "{subject}" and just the listing\'s name as the body',
        d.ending(),
    )
    d.expect(calls.save_flat(flats[0]["apartment_id"]), task)
    d.expect(calls.exactly(calls.email([flatmate], subject, flats[0]["name"])), task)


def call_it_off(d: Draft) -> None:
    guests, app = d.phone.cast(d.rng.randint(3, 5)), d.messenger()
    local = guests[: d.rng.randint(1, len(guests) - 1)]
    for guest in guests:
        guest.town = words.HOME_TOWN if guest in local else d.rng.choice(words.TOWNS[1:])
    d.phone.namesake(guests[-1]).town = words.HOME_TOWN
    title, start, event_id = _gathering(d, guests)
    text = d.pick(f"{title} is off this time", "Sorry but I have to cancel")
    task = d.ask(
        f'{d.pick("I have a cold", "My boiler has burst")}, so delete "{title}" on {date(start)} from my calendar',
        f'Use {app} to send "{text}" separately to each of its other attendees who lives in {words.HOME_TOWN}',
        'Send one email addressed to all of its attendees who live elsewhere, with the subject "Cancelled" and the '
        "same words as the body",
        d.ending(),
    )
    d.expect(calls.delete_event(event_id), task)
    for guest in local:
        d.expect(calls.message(app, guest, text), task)
    d.expect(calls.email([guest for guest in guests if guest not in local], "Cancelled", text), task)


def unpaid_dues(d: Draft) -> None:
    members, treasurer, app = d.phone.cast(8), d.someone(), d.messenger()
    club, owing = d.pick("rowing", "tennis", "drama", "cycling"), members[: d.rng.randint(3, 4)]
    for year, unpaid in ((2024, members[-2:]), (2025, owing)):
        rows = [f"{person.name},{'no' if person in unpaid else 'yes'}\n" for person in d.shuffled(members)]
        d.phone.files[f"Documents/Club/{club}_dues_{year}.csv"] = "member,paid\n" + "".join(rows)
    _mail(d, owing[0], "Club dues", "I paid my dues for 2025 in cash on Sunday, so the sheet is out of date.", 1)
    _mail(d, owing[1], "Club dues", "I haven't paid my dues for 2025 yet, sorry. I hope to next month.", 2)
    text = d.pick("Your club dues are still outstanding", "A reminder to pay your dues")
    sheet = f"Documents/Club/{club}_dues_2025.csv"
    report = calls.email([treasurer], "Dues", "The sheet is attached", d.refer(treasurer), sheet)
    task = d.ask(
        f"My files have a sheet of the {club} club's dues for 2025",
        f'Use {app} to send "{text}" separately to each member whom it shows as unpaid, except anyone who has emailed '
        "me to say that they have paid",
        f"Also {report.words}, with that sheet attached as it is",
        d.ending(),
    )
    for person in owing[1:]:
        d.expect(calls.message(app, person, text), task)
    d.expect(report, task)


def new_number(d: Draft) -> None:
    mover = d.someone()
    wrong, right, unrelated = (d.phone.new_number() for _ in range(3))
    _mail(d, mover, "New number", f"I have a new phone. My number is now {wrong}.", 5)
    _mail(d, mover, "Oops", f"I gave you the wrong number the other day. It should be {right}.", 3)
    _mail(d, d.phone.namesake(mover), "Number at work", f"If you ever need me at work, ring {unrelated}.", 1)
    notice = calls.message("Chats", mover, d.pick("I have saved your new number", "Got your new number"), "them")
    task = d.ask(
        f"{mover.name} has emailed me about a new phone number",
        f"{d.pick('Put the right number on', 'Update the number on')} their contact card, written as in the email, and "
        "change nothing else",
        f"After that, {notice.words}",
        d.ending(),
    )
    edit = Call("Contacts", "edit_contact", {"contact_id": mover.contact_id, "updates": {"phone": right}})
    d.expect(notice, d.expect(edit, task))


def group_for_event(d: Draft) -> None:
    guests, app = d.phone.cast(d.rng.randint(4, 5)), d.messenger()
    title, start, _ = _gathering(d, guests)
    *going, absent = guests
    _mail(d, absent, title, f"I'm sorry, I have to drop out on {date(start)}.", 2)
    _mail(d, going[0], title, f"I have to drop out on {date(start + 7 * DAY)}, but I'll be at the one before.", 1)
    name, text = f"{title} plans", d.pick("Who needs a lift?", "Shall we eat first?", "Welcome to the group")
    task = d.ask(
        f'{d.pick("Start", "Create")} a group on {app} titled "{name}" with the other attendees of "{title}" on '
        f"{date(start)}, leaving out anyone who has emailed me to drop out of that evening",
        f'Post "{text}" in it',
        d.ending(),
    )
    args = {"user_ids": [person.id_in(app) for person in going], "title": name}
    created = d.expect(Call(app, "create_group_conversation", args), task)
    d.expect(calls.post(app, result_of(created), text), created)


def _confirmed_order(d: Draft, name: str, item: JsonObject, status: str, days_ago: int) -> tuple[str, str]:
    when = d.phone.ago(days_ago, days_ago + 0.9)
    order_id = d.phone.order(item, 1, status, when)
    body = f"Thank you for order {order_id}: one {name} in {item['options']['colour']}."
    return order_id, d.phone.email("orders@shop.example", "Order confirmation", body, when + MINUTE)


def unwanted_order(d: Draft) -> None:
    relative, bookkeeper, app = d.someone(), d.someone(), d.messenger()
    (name, items), (other_name, other_items) = d.product(), d.product()
    unwanted, kept, _ = d.shuffled(items)
    days = d.shuffled((2, 3, 4))
    order_id, confirmation = _confirmed_order(d, name, unwanted, "processed", days[0])
    _confirmed_order(d, name, kept, "processed", days[1])
    _confirmed_order(d, other_name, other_items[0], "shipped", days[2])
    _conversation(
        d,
        app,
        relative,
        f"I no longer need the {unwanted['options']['colour']} {name} you ordered. I still want the other things.",
    )
    task = d.ask(
        f"{relative.name} told me on {app} that they no longer need something I ordered for them",
        f"{d.pick('Cancel that order', 'Get that order cancelled')}, and forward the shop's confirmation email for it "
        f"to {d.refer(bookkeeper)}",
        d.ending(),
    )
    d.expect(Call("Shopping", "cancel_order", {"order_id": order_id}), task)
    d.expect(calls.forward(confirmation, bookkeeper), task)


def cab_expenses(d: Draft) -> None:
    client, payer = d.pick("Harlow Mills", "Penrose Foods", "Tidewater Print"), d.someone()
    office, home = f"{d.phone.new_street()}, {words.HOME_TOWN}", d.phone.user.address
    d.phone.event(f"Visit to {client}", d.phone.at(-d.rng.randint(8, 12), 10), 120, tag="Work", location=office)
    fares = [d.rng.randint(8, 19) for _ in range(d.rng.randint(2, 4))]
    for fare in fares:
        d.phone.ride(home, office, float(fare), d.phone.ago(2, 40))
    d.phone.ride(home, office, float(d.rng.randint(8, 19)), d.phone.ago(2, 40), "CANCELLED")
    d.phone.ride(office, home, float(d.rng.randint(8, 19)), d.phone.ago(2, 40))
    subject = d.pick("Cab expenses", "Travel claim")
    task = d.ask(
        f'My calendar has a past event called "Visit to {client}"',
        f"{d.pick('Add up', 'Total')} the prices of all my completed cab rides to its location, not those from it",
        f'Email the total to {d.refer(payer)}, with the subject "{subject}" and a body that is only the total, as a '
        "whole number in digits",
        d.ending(),
    )
    d.expect(calls.exactly(calls.email([payer], subject, str(sum(fares)))), task)
