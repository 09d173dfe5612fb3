"""A large phone with everything on it that a hard task may refer to.

As in Gaia2, many scenarios share one universe, and a task only chooses among what is there. So a universe is generated
and parsed once in a process, twins have the same world, and each task's material is a decoy for the others.
"""

from dataclasses import dataclass
from functools import lru_cache
from random import Random

from .....protocols.base import JsonObject
from ...drafting import vocabulary as words
from ...drafting.noise import noise_material
from ...drafting.phone import DAY, HOUR, MESSENGERS, MINUTE, ZIP_CODES, Messenger, Person, Phone
from ...drafting.wording import date
from . import filler, lexicon

UNIVERSES = 5
SAFE_BELOW = 25
"""Each district has one zip code whose violent crime rate is well above this, and two well below."""
NEWSLETTER = "Marlwick Garden Centre"
_CONTACTS = 120
_GOODS_WITH_CODES = 4


@dataclass(frozen=True)
class Contact:
    """Someone whom a task names without their name."""

    words: str
    person: Person
    lookalike: Person


@dataclass(frozen=True)
class Club:
    title: str
    app: Messenger
    conversation_id: str
    members: list[Person]
    towns: tuple[str, str]
    owed: dict[Person, int]
    """The dues that are outstanding, by the sheet and the inbox together."""

    @property
    def words(self) -> str:
        return f'my {self.app} group "{self.title}"'


@dataclass(frozen=True)
class Occasion:
    title: str
    event_id: str
    start: int
    minutes: int
    venue: str
    street: str
    guests: list[Person]
    still_coming: list[Person]
    """The guests whose latest email doesn't drop out."""

    @property
    def words(self) -> str:
        return f"the {self.title.lower()} on {date(self.start)}"

    @property
    def location(self) -> str:
        return f"{self.venue}, {self.street}, {words.HOME_TOWN}"


@dataclass(frozen=True)
class Wish:
    """What the flatmate's messages ask of a flat."""

    app: Messenger
    district: str
    bedrooms: int
    budget: int
    safe_flats: list[JsonObject]
    """The listings that fit but for their rent, from the cheapest and smallest up."""


@dataclass(frozen=True)
class Order:
    order_id: str
    product: str
    item: JsonObject
    quantity: int
    confirmation_id: str


class Universe:
    """Never changed once it is made."""

    def __init__(self, seed: str) -> None:
        self._rng = rng = Random(f"universe/{seed}")
        self.phone = phone = Phone(rng, contacts=_CONTACTS, flat_names=lexicon.FLAT_NAMES)
        filler.fill(phone)
        self.threads = {
            (app, thread["title"]): key for app in MESSENGERS for key, thread in phone.conversations[app].items()
        }
        self.roles = {role: self._role(role, names, note) for role, names, note in lexicon.ROLES}
        self.tradespeople = [self._tradesperson(job) for job in rng.sample(words.RARE_JOBS, 3)]
        self.new_numbers = {contact.person: self._new_number(contact) for contact in self.tradespeople}
        self.clubs = [self._club(title, MESSENGERS[index % 2]) for index, title in enumerate(lexicon.CLUBS)]
        self.acquaintances = phone.cast(48)
        titles, venues = rng.sample(words.OCCASIONS, 10), rng.sample(lexicon.VENUES, 10)
        occasions = [self._occasion(titles[i], venues[i], day=i + 1, with_dropouts=i % 3 == 1) for i in range(10)]
        self.occasions = [each for each in occasions if each.guests == each.still_coming]
        self.thinned_occasions = [each for each in occasions if each not in self.occasions]
        self.wish = self._wish()
        self.saved_flats = self._saved_flats()
        goods = rng.sample(words.GOODS, len(words.GOODS))
        self.goods_with_codes, self.goods = goods[:_GOODS_WITH_CODES], goods[_GOODS_WITH_CODES:]
        self.discount_code = self._discount_code()
        self.open_orders, self.last_delivery = self._orders()
        self.fares = {client: self._client(client) for client in lexicon.CLIENTS}
        self.old_newsletters = self._newsletters()
        self.work_on_day_off = self._day_off()
        self.apps, self.noise = phone.apps(), noise_material(phone)

    def variants(self, product: str) -> list[JsonObject]:
        return next(list(each["variants"].values()) for each in self.phone.products.values() if each["name"] == product)

    def _mail(self, sender: Person, subject: str, body: str, days_ago: int) -> None:
        self.phone.email(sender, subject, self.phone.letter(sender, body), self.phone.ago(days_ago, days_ago + 0.9))

    def _role(self, role: str, first_names: tuple[str, ...], note: str) -> Contact:
        person, lookalike = self.phone.cast_among(first_names), self.phone.cast_among(lexicon.ANYONE)
        person.description, lookalike.description = f"My {role}. {self._rng.choice(lexicon.REMARKS)}", note
        if role in ("accountant", "letting agent", "manager", "assistant"):
            person.job = lookalike.job = role
        return Contact(f"my {role}", person, lookalike)

    def _tradesperson(self, job: str) -> Contact:
        person, lookalike = self.phone.cast(2)
        person.job = lookalike.job = job
        person.town, lookalike.town = self._rng.sample(words.TOWNS, 2)
        return Contact(f"the {job} I know in {person.town}", person, lookalike)

    def _new_number(self, contact: Contact) -> str:
        wrong, right, unrelated = (self.phone.new_number() for _ in range(3))
        self._mail(contact.person, "New number", f"I have a new phone. My number is now {wrong}.", 9)
        self._mail(contact.person, "Oops", f"I gave you the wrong number the other day. It should be {right}.", 6)
        self._mail(contact.lookalike, "Number at work", f"If you ever need me at work, ring {unrelated}.", 4)
        return right

    def _club(self, title: str, app: Messenger) -> Club:
        phone, rng, members = self.phone, self._rng, list[Person]()
        for _ in range(7):
            members.append(phone.cast_among([n for n in lexicon.ANYONE if n not in {m.first for m in members}]))
        near, far = rng.sample(words.TOWNS, 2)
        for member, town in zip(members, rng.sample([near] * 3 + [far] * 4, 7), strict=True):
            member.town = town
        committee = phone.group(app, f"{title} committee", members[:3])
        phone.chatter(app, committee, [*members[:3], phone.user], phone.ago(1, 6), 4)
        conversation_id = phone.group(app, title, members)
        phone.chatter(app, conversation_id, [*members, phone.user], phone.ago(1, 4), 9)
        return Club(title, app, conversation_id, members, (near, far), self._dues(title, members))

    def _dues(self, club: str, members: list[Person]) -> dict[Person, int]:
        self._sheet(club, members, 2024)
        owed = self._sheet(club, members, 2025)
        settled, late, *_ = owed
        self._mail(settled, f"{club} dues", "I paid the rest of my 2025 dues on Sunday, so the sheet is behind.", 2)
        self._mail(late, f"{club} dues", "I haven't paid the rest of my 2025 dues yet, sorry. Next month, I hope.", 3)
        del owed[settled]
        return owed

    def _sheet(self, club: str, members: list[Person], year: int) -> dict[Person, int]:
        """Returns what it shows as owing."""
        rng, fee = self._rng, 120
        paid = dict(zip(rng.sample(members, 7), [fee, *rng.sample(range(5, 100, 5), 6)], strict=True))
        rows = "".join(f"{member.name},{fee},{paid[member]}\n" for member in members)
        path = f"Documents/Clubs/{club.lower().replace(' ', '_')}_dues_{year}.csv"
        self.phone.files[path] = f"member,fee,paid_so_far\n{rows}"
        return {member: fee - amount for member, amount in paid.items() if amount < fee}

    def _guests(self, count: int) -> list[Person]:
        by_first_name = {person.first: person for person in self._rng.sample(self.acquaintances, 3 * count)}
        return list(by_first_name.values())[:count]

    def _occasion(self, title: str, venue: str, day: int, with_dropouts: bool) -> Occasion:
        """An evening, and others of its name four weeks before and after, elsewhere and with other guests."""
        phone, rng = self.phone, self._rng
        start, minutes = phone.at(day, rng.choice((18.5, 19, 19.5))), rng.choice((90, 120))
        guests, street = self._guests(6 + with_dropouts), phone.new_street()
        for weeks in (-4, 4):
            others, hall = [guests[2], *(p for p in self._guests(4) if p is not guests[2])], "Community centre"
            phone.event(title, start + weeks * 7 * DAY, minutes, tag="Social", location=hall, guests=others)
        if with_dropouts:
            for guest in guests[:2]:
                self._mail(guest, title, f"I'm sorry, I have to drop out on {date(start)}.", rng.randint(5, 8))
            self._mail(guests[1], title, f"Good news: I can come on {date(start)} after all.", 2)
            self._mail(guests[2], title, f"I have to drop out on {date(start + 28 * DAY)}. Just that one.", 3)
        location = f"{venue}, {street}, {words.HOME_TOWN}"
        listed = rng.sample(guests, len(guests))
        event_id = phone.event(title, start, minutes, tag="Social", location=location, guests=listed)
        return Occasion(title, event_id, start, minutes, venue, street, guests, guests[with_dropouts:])

    def _wish(self) -> Wish:
        phone, rng, flatmate = self.phone, self._rng, self.roles["flatmate"].person
        app, district, bedrooms = rng.choice(MESSENGERS), rng.choice(words.DISTRICTS), rng.randint(2, 3)
        for key, flat in list(phone.flats.items()):
            if flat["location"].startswith(district) and flat["bedrooms"] == bedrooms:
                del phone.flats[key]
        *safe, rough = sorted(ZIP_CODES[district], key=lambda code: phone.crime[code]["violent_crime"])
        lowest = 500 + 300 * bedrooms + 50 * rng.randrange(3)
        flats = [phone.flat(district, bedrooms, lowest + 25 + 50 * step) for step in range(9)]
        for step, flat in enumerate(flats):
            flat["zip_code"] = rough if step in (1, 4) else rng.choice(safe)
            flat["pet_policy"] = "No pets" if step == 2 else "Pets allowed"
            flat["square_footage"] = 300 + 220 * bedrooms + 15 * step
        budget, thread, when = lowest + 250, self.threads[app, flatmate.name], phone.now - 3 * DAY
        lines = (
            f"For our next flat: it has to be in {district}, with exactly {bedrooms} bedrooms, under £{budget + 200}.",
            "And it must allow pets, because the cat is coming with us.",
            f"I've done my sums again. The rent has to be under £{budget}.",
        )
        for index, line in enumerate(lines):
            phone.say(app, thread, flatmate, line, when + index * 12 * HOUR)
            phone.chatter(app, thread, [phone.user, flatmate], when + (index * 12 + 1) * HOUR)
        return Wish(app, district, bedrooms, budget, [flat for step, flat in enumerate(flats) if step not in (1, 2, 4)])

    def _saved_flats(self) -> list[JsonObject]:
        elsewhere = [flat for flat in self.phone.flats.values() if not flat["location"].startswith(self.wish.district)]
        saved = self._rng.sample(elsewhere, 9)
        for last_digit, flat in enumerate(saved):  # so that no two rents tie, however many tens they move by
            flat["price"] += last_digit - flat["price"] % 10
            self.phone.saved_flats.append(flat["apartment_id"])
        return saved

    def _discount_code(self) -> str:
        phone, rng = self.phone, self._rng
        old, new = (f"{word}{rng.randint(100, 999)}" for word in rng.sample(("FROST", "ROBIN", "EMBER", "HOLLY"), 2))
        for product in phone.products.values():
            if product["name"].partition(" ")[2] in self.goods_with_codes:
                phone.discounts.update({item_id: {old: 20.0, new: 10.0} for item_id in product["variants"]})
        for code, age in ((old, 26), (new, 8)):
            body = f"Thank you for shopping with us. Your personal code is {code}."
            phone.email("offers@shop.example", "Your discount code", body, phone.ago(age, age + 5))
        return new

    def _orders(self) -> tuple[list[Order], Order]:
        """Open orders come in pairs that differ only in colour."""
        rng = self._rng
        products = [f"{rng.choice(words.BRANDS)} {good}" for good in rng.sample(lexicon.OTHER_GOODS, 10)]
        open_orders = [
            self._order(product, item, "processed", rng.randint(1, 5))
            for product in products[:4]
            for item in rng.sample(self.variants(product), 2)
        ]
        delivered = [
            self._order(product, rng.choice(self.variants(product)), "delivered", 20 + 9 * index)
            for index, product in enumerate(products[4:])
        ]
        return open_orders, delivered[0]

    def _order(self, product: str, item: JsonObject, status: str, days_ago: int) -> Order:
        phone, quantity = self.phone, self._rng.randint(1, 3)
        when = phone.ago(days_ago, days_ago + 0.9)
        order_id = phone.order(item, quantity, status, when)
        body = f"Thank you for order {order_id}: {quantity} x {product} in {item['options']['colour']}."
        confirmation_id = phone.email("orders@shop.example", "Order confirmation", body, when + MINUTE)
        return Order(order_id, product, item, quantity, confirmation_id)

    def _client(self, client: str) -> int:
        """A visit in the calendar and rides to its address. Returns what the completed ones cost."""
        phone, rng = self.phone, self._rng
        office, home = f"{phone.new_street()}, {words.HOME_TOWN}", phone.user.address
        phone.event(f"Visit to {client}", phone.at(-7 * rng.randint(1, 4), 17), 60, tag="Work", location=office)
        fares = [rng.randint(14, 18) for _ in range(3 + 2 * lexicon.CLIENTS.index(client))]  # no two totals tie
        for fare in fares:
            phone.ride(home, office, float(fare), phone.ago(2, 140))
        phone.ride(home, office, float(rng.randint(8, 19)), phone.ago(2, 140), "CANCELLED")
        phone.ride(office, home, float(rng.randint(8, 19)), phone.ago(2, 140))
        return sum(fares)

    def _newsletters(self) -> list[str]:
        """Returns those that are more than a month old."""
        phone, body = self.phone, f"This month's tips from {NEWSLETTER}: sow, prune and keep off the lawn."
        phone.email("till@garden.example", "Your receipt", f"Thank you for visiting {NEWSLETTER}.", phone.ago(50, 70))
        sent = [
            phone.email("news@garden.example", f"{NEWSLETTER} newsletter", body, phone.ago(age, age + 3))
            for age in (3, 18, 45, 75, 105, 135)
        ]
        return sent[2:]

    def _day_off(self) -> list[str]:
        phone, rng = self.phone, self._rng
        routines = rng.sample([*rng.sample(words.ROUTINES[:4], 3), rng.choice(words.ROUTINES[4:])], 4)
        tags = {
            phone.event(title, phone.at(filler.DAY_OFF, hour), 60, tag=tag, location=location): tag
            for hour, (title, tag, location) in zip((9, 11, 13, 15), routines, strict=True)
        }
        return [event_id for event_id, tag in tags.items() if tag == "Work"]


@lru_cache(maxsize=2 * UNIVERSES)
def universe(seed: str, number: int) -> Universe:
    return Universe(f"{seed}/{number}")
