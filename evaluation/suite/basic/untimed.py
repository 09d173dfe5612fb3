"""Execution families, which change many things, and Search families, which answer a question."""

from ..drafting import calls
from ..drafting import vocabulary as words
from ..drafting.calls import Call
from ..drafting.draft import Draft, bare_answer
from ..drafting.phone import MINUTE
from ..drafting.wording import clock, date, listing

_DIGITS = ("Answer with the number in digits and nothing else", "Give me just the number, in digits")


def tidy_inbox(d: Draft) -> None:
    firm, other = d.rng.sample(("gardenpost", "cinemaclub", "railoffers", "cookshop"), 2)
    cutoff = d.phone.at(-d.rng.randint(10, 16))
    days = (d.phone.now - cutoff) / 86400
    issues = iter(range(40, 60))

    def newsletter(sender: str, least: float, most: float, subject: str = "") -> str:
        subject = subject or f"Newsletter {next(issues)}"
        return d.phone.email(
            f"news@{sender}.example", subject, "Thank you for being with us.", d.phone.ago(least, most)
        )

    old = [newsletter(firm, days + 1, 30) for _ in range(d.rng.randint(3, 5))]
    newsletter(firm, days + 1, 30, "Your receipt")
    for _ in range(2):
        newsletter(firm, 1, days - 2)
        newsletter(other, days + 1, 30)
    task = d.ask(
        d.pick("My inbox is a mess", "Time for a clear-out"),
        f"Delete every email in my inbox from news@{firm}.example that arrived before {date(cutoff)}, except receipts",
        d.ending(),
    )
    for email_id in old:
        d.expect(Call("Emails", "delete_email", {"email_id": email_id}), task)


def shortlist(d: Draft) -> None:
    district, elsewhere = d.rng.sample(words.DISTRICTS, 2)
    bedrooms, budget = d.rng.randint(2, 3), d.pick(1400, 1500, 1600)
    for rooms, margin in ((bedrooms, -125), (3, -25), (bedrooms, 75), (bedrooms - 1, -300)):
        d.phone.flat(district, rooms, budget + margin)
    dear = [d.phone.flat(elsewhere, 3, budget + margin, saved=True) for margin in (50, 225)]
    d.phone.flat(elsewhere, 2, budget - 75, saved=True)
    task = d.ask(
        d.pick("Bring my saved flats on RentAFlat up to date", "My budget for a flat has changed"),
        f"Save every listing in {district} with at least {bedrooms} bedrooms and a rent under {budget}",
        f"Remove every saved flat, wherever it is, whose rent is over {budget}",
        d.ending(),
    )
    for flat_id, flat in d.phone.flats.items():
        if flat["location"].startswith(district) and flat["bedrooms"] >= bedrooms and flat["price"] < budget:
            d.expect(calls.save_flat(flat_id), task)
    for flat in dear:
        d.expect(calls.unsave_flat(flat["apartment_id"]), task)


def cheapest_basket(d: Draft) -> None:
    products = [(*d.product(), d.rng.randint(1, 3)) for _ in range(d.rng.randint(2, 4))]
    min(products[0][1], key=lambda item: item["price"])["available"] = False
    task = d.ask(
        f"{d.pick('Buy', 'Please order')} {listing([f'{count} of the {name}' for name, _, count in products])}",
        "For each, take the cheapest colour that is in stock, and put everything in a single order",
        d.ending(),
    )
    added = [
        d.expect(calls.add_to_cart(min((i for i in items if i["available"]), key=lambda i: i["price"]), count), task)
        for _, items, count in products
    ]
    d.expect(calls.checkout(), *added)


def postpone_lessons(d: Draft) -> None:
    title, hours = f"{d.pick('Cello', 'Spanish', 'Driving', 'Drawing')} lesson", d.pick(1, 2)
    starts = [d.phone.at(day, d.pick(17.5, 18, 18.5)) for day in sorted(d.rng.sample(range(1, 8), d.rng.randint(2, 3)))]
    lessons = [d.phone.event(title, start, 45, tag="Learning", location="Online") for start in starts]
    for day in (-3, 10):
        d.phone.event(title, d.phone.at(day, 18), 45, tag="Learning", location="Online")
    task = d.ask(
        f'Every "{title}" between {date(d.phone.at(1))} and {date(d.phone.at(7))}, both days included, '
        f"has to start {hours * 60} minutes later",
        "Delete each one and add it again with the same title, length and location",
        d.ending(),
    )
    for lesson, start in zip(lessons, starts, strict=True):
        d.expect(calls.delete_event(lesson), task)
        d.expect(calls.add_event(title, start + hours * 60 * MINUTE, 45, location="Online"), task)


def count_contacts(d: Draft) -> None:
    anchor = d.someone()
    anchor.town, age = d.rng.choice(words.TOWNS[1:]), d.pick(30, 35, 40, 45)
    for person in d.phone.cast(2):
        person.town, person.age = anchor.town, age + d.rng.randint(1, 15)
    exactly = d.someone()
    exactly.town, exactly.age = anchor.town, age
    d.phone.namesake(anchor).town = words.HOME_TOWN
    task = d.ask(
        f"How many of my contacts are older than {age} and live in the same town as {anchor.name}?",
        f"Count {anchor.first} too if that applies",
        d.pick(*_DIGITS),
    )
    d.close(bare_answer(sum(p.town == anchor.town and p.age > age for p in d.phone.people)), task)


def who_recommended(d: Draft) -> None:
    app, (tipster, asker, other) = d.messenger(), d.phone.cast(3)
    trade, other_trade = d.rng.sample(("plumber", "roofer", "decorator", "mechanic"), 2)
    d.phone.namesake(tipster)
    group, when = d.phone.group(app, "Neighbours", [asker, tipster, other]), d.phone.ago(6, 12)
    lines = (
        (asker, f"Does anyone know a good {trade}?"),
        (other, f"No, but I can recommend a {other_trade}: Dray and Daughters."),
        (tipster, "For the one you asked about, try Fenwick Brothers. I recommend them."),
    )
    for index, (speaker, line) in enumerate(lines):
        d.phone.say(app, group, speaker, line, when + index * 10 * MINUTE)
    d.phone.chatter(app, group, [other, asker, d.phone.user], when + 60 * MINUTE, topics=4)
    task = d.ask(
        d.pick(f"Someone recommended a {trade} in one of my group conversations", f"I got a {trade} tip in a group"),
        "What is the email address of the person who made the recommendation?",
        "Answer with the address and nothing else",
    )
    d.close(bare_answer(tipster.email), task)


def time_together(d: Draft) -> None:
    colleague = d.someone()
    namesake = d.phone.namesake(colleague)
    for day, guest in zip(d.rng.sample(range(1, 7), 4), (colleague, colleague, colleague, namesake), strict=True):
        d.phone.event(
            "Catch-up", d.phone.at(day, 17), d.pick(20, 45, 50), tag="Work", location="Office", guests=[guest]
        )
    d.phone.event("Catch-up", d.phone.at(9, 17), 45, tag="Work", location="Office", guests=[colleague])
    first, last = d.phone.at(1), d.phone.at(7)
    task = d.ask(
        f"From {date(first)} to {date(last)}, both days included, how many minutes of my calendar are events that "
        f"{colleague.name} attends?",
        d.pick(*_DIGITS),
    )
    seconds = sum(
        event["end_datetime"] - event["start_datetime"]
        for event in d.phone.events.values()
        if colleague.name in event["attendees"] and first <= event["start_datetime"] < d.phone.at(8)
    )
    d.close(bare_answer(round(seconds / MINUTE)), task)


def door_code(d: Draft) -> None:
    host, other_host = d.phone.cast(2)
    title, start = d.fresh(words.OCCASIONS), d.evening()
    d.phone.event(title, start, 120, tag="Social", location=host.address)
    stale, current, wrong = d.rng.sample(range(1000, 10000), 3)
    for person, code, days in ((host, stale, 9), (other_host, wrong, 1)):
        d.phone.email(
            person, "Getting in", d.phone.letter(person, f"My door code is {code}."), d.phone.ago(days, days + 1)
        )
    app = d.messenger()
    d.phone.say(app, d.phone.thread(app, host), host, f"The door code has changed to {current}.", d.phone.ago(2, 4))
    task = d.ask(
        f'"{title}" at {clock(start)} on {date(start)} is at the home of one of my contacts',
        "What is their current door code? They may have sent it by email, Messages or Chats",
        d.pick(*_DIGITS),
    )
    d.close(bare_answer(current), task)
