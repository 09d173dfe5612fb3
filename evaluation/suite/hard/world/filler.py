"""The bulk of a large phone: about as many records as a Gaia2 universe has, and none that asks for anything."""

from ...drafting import vocabulary as words
from ...drafting.background import FILES
from ...drafting.phone import DAY, MESSENGERS, ZIP_CODES, Phone, utc
from . import lexicon

DAY_OFF = 14
"""The day, counted from today, that is left for tasks to fill."""


def fill(phone: Phone) -> None:
    _emails(phone)
    _conversations(phone)
    _calendar(phone)
    _shop(phone)
    _town(phone)
    phone.files.update(FILES)


def _emails(phone: Phone) -> None:
    rng = phone.rng
    for number in range(560):
        friend, ((subject, body), (_, more)) = rng.choice(phone.friends), rng.sample(words.LETTERS, 2)
        sender, to = (friend, None) if number % 4 else (phone.user, friend)
        phone.email(sender, subject, phone.letter(sender, f"{body}\n\n{more}", to), phone.ago(0.1, 180), to)


def _conversations(phone: Phone) -> None:
    rng = phone.rng
    titles = rng.sample(words.GROUP_TITLES, 6)
    for app in MESSENGERS:
        for friend in phone.friends:
            thread = phone.group(app, friend.name, [friend])
            phone.chatter(app, thread, [friend, phone.user], phone.ago(4, 29), rng.randint(5, 9))
        for _ in range(3):
            members = rng.sample(phone.bystanders, 3)
            phone.chatter(app, phone.group(app, titles.pop(), members), [*members, phone.user], phone.ago(1, 10), 10)


def _calendar(phone: Phone) -> None:
    """Routines keep to 09:00-17:00 on weekdays, which leaves the other times free for tasks."""
    rng = phone.rng
    for day in range(-150, 60):
        if day == DAY_OFF or utc(phone.today + day * DAY).weekday() > 4:
            continue
        for hour in rng.sample((9, 11, 13, 15), rng.randint(2, 3)):
            title, tag, location = rng.choice(words.ROUTINES)
            guests = rng.sample(phone.friends, rng.randint(1, 3)) if tag in ("Work", "Social") else None
            phone.event(title, phone.at(day, hour), rng.choice((30, 60, 90)), tag=tag, location=location, guests=guests)


def _shop(phone: Phone) -> None:
    """Every brand makes everything. Prices are whole pounds, so that a total can be written in only a few ways."""
    rng = phone.rng
    for good in (*words.GOODS, *lexicon.OTHER_GOODS):
        for brand in words.BRANDS:
            base = rng.randint(21, 60)
            prices = [float(base + step) for step in rng.sample(range(12), 7)]
            phone.product(f"{brand} {good}", dict(zip(rng.sample(lexicon.COLOURS, 7), prices, strict=True)))


def _town(phone: Phone) -> None:
    rng = phone.rng
    for district in words.DISTRICTS:
        for _ in range(21):
            bedrooms = rng.randint(1, 3)
            phone.flat(district, bedrooms, 510 + 300 * bedrooms + 25 * rng.randrange(16))
    for codes in ZIP_CODES.values():
        for code, violent in zip(codes, rng.sample((8, 15, 31), 3), strict=True):
            phone.crime[code] = {
                "violent_crime": violent + rng.randrange(30) / 10,
                "property_crime": rng.randint(5, 60),
            }
    for _ in range(45):
        there = f"{rng.choice(('Railway station', 'Market hall', 'Leisure centre'))}, {words.HOME_TOWN}"
        phone.ride(phone.user.address, there, rng.randint(12, 36) / 2, phone.ago(1, 150))
