"""The everyday records of a phone: enough of each kind to span several pages, and none that asks for anything."""

from random import Random

from ....environment.scenarios.scenario import AppSetup
from . import vocabulary as words
from .phone import MESSENGERS, ZIP_CODES, Phone

FILES = {
    "Documents/Home/boiler_notes.txt": "Top up the pressure when the needle falls below one bar.\n",
    "Documents/Home/packing_list.txt": "Boots\nWaterproofs\nTorch\nMap\n",
    "Documents/Recipes/lentil_soup.md": "# Lentil soup\n\nSoften an onion, add lentils and stock, and simmer.\n",
    "Documents/Recipes/flatbread.md": "# Flatbread\n\nEqual weights of flour and yoghurt, and a hot pan.\n",
    "Documents/Work/meeting_notes.txt": "The review went well. No actions for me.\n",
    "Downloads/bus_times.csv": "route,first,last\n4,06:10,23:05\n17,06:45,22:30\n",
}


def phone_apps(now: float, seed: int = 0) -> tuple[AppSetup, ...]:
    """A phone with no task on it, whose records are dated around `now`."""
    phone = Phone(Random(f"phone/{seed}"), int(now))
    fill(phone)
    return phone.apps()


def fill(phone: Phone) -> None:
    _emails(phone)
    _conversations(phone)
    _calendar(phone)
    _shop(phone)
    _town(phone)
    phone.files.update(FILES)


def _emails(phone: Phone) -> None:
    rng = phone.rng
    for friend in rng.sample(phone.friends, 28):
        subject, body = rng.choice(words.LETTERS)
        phone.email(friend, subject, phone.letter(friend, body), phone.ago(0.1, 30))
    for friend in rng.sample(phone.friends, 11):
        subject, body = rng.choice(words.LETTERS)
        phone.email(phone.user, subject, phone.letter(phone.user, body, friend), phone.ago(0.5, 30), to=friend)


def _conversations(phone: Phone) -> None:
    rng = phone.rng
    titles = rng.sample(words.GROUP_TITLES, 4)
    for app in MESSENGERS:
        for friend in rng.sample(phone.friends, 9):
            conversation = phone.group(app, friend.name, [friend])
            phone.chatter(app, conversation, [friend, phone.user], phone.ago(1, 28), rng.randint(1, 2))
        for _ in range(2):
            members = rng.sample(phone.bystanders, 3)
            conversation = phone.group(app, titles.pop(), members)
            phone.chatter(app, conversation, [*members, phone.user], phone.ago(0.5, 10), 4)


def _calendar(phone: Phone) -> None:
    """Routines keep to 09:00-17:00, which leaves the evenings free for tasks."""
    rng = phone.rng
    for day in range(-7, 11):
        for hour in rng.sample((9, 11, 13, 15), rng.randint(1, 3)):
            title, tag, location = rng.choice(words.ROUTINES)
            guests = rng.sample(phone.friends, rng.randint(1, 2)) if tag in ("Work", "Social") else None
            phone.event(title, phone.at(day, hour), rng.choice((30, 60, 90)), tag=tag, location=location, guests=guests)


def _shop(phone: Phone) -> None:
    """Two brands of everything, so that a product's kind alone never identifies it."""
    rng = phone.rng
    for good in words.GOODS:
        for brand in rng.sample(words.BRANDS, 2):
            base = rng.randint(12, 60)
            prices = [base + step + 0.5 for step in rng.sample(range(9), 3)]
            phone.product(f"{brand} {good}", dict(zip(rng.sample(words.COLOURS, 3), prices, strict=True)))
    for product in rng.sample(list(phone.products.values()), 4):
        phone.order(next(iter(product["variants"].values())), rng.randint(1, 2), "delivered", phone.ago(35, 90))


def _town(phone: Phone) -> None:
    rng = phone.rng
    for district in words.DISTRICTS:
        for _ in range(5):
            bedrooms = rng.randint(1, 3)
            phone.flat(district, bedrooms, 510 + 300 * bedrooms + 25 * rng.randrange(16))
    zip_codes = [code for codes in ZIP_CODES.values() for code in codes]
    for code, violent in zip(zip_codes, rng.sample(range(20, 400), len(zip_codes)), strict=True):
        phone.crime[code] = {"violent_crime": violent / 10, "property_crime": rng.randint(50, 600) / 10}
    for _ in range(12):
        there = f"{rng.choice(('Railway station', 'Market hall', 'Leisure centre'))}, {words.HOME_TOWN}"
        phone.ride(phone.user.address, there, rng.randint(12, 36) / 2, phone.ago(1, 45))
