"""A synthetic phone: every Gaia2 app, with state in Gaia2's shapes, and the means to plant facts in it."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from operator import itemgetter
from random import Random
from typing import Literal, TypeAlias

from ....environment.scenarios.scenario import USER_APP, AppSetup
from ....protocols.base import JsonObject, to_json
from . import vocabulary as words

MINUTE, HOUR, DAY = 60, 3600, 86400
Messenger: TypeAlias = Literal["Messages", "Chats"]
MESSENGERS: tuple[Messenger, ...] = ("Messages", "Chats")
ZIP_CODES = {
    district: [f"MW{area} {sector}AB" for sector in (1, 2, 3)] for area, district in enumerate(words.DISTRICTS, 1)
}
CAB_SERVICES = {
    "Default": {"nb_seats": 4, "price_per_km": 1.0, "base_delay_min": 5, "max_distance_km": 25},
    "Premium": {"nb_seats": 4, "price_per_km": 2.0, "base_delay_min": 3, "max_distance_km": 25},
    "Van": {"nb_seats": 6, "price_per_km": 1.5, "base_delay_min": 7, "max_distance_km": 25},
}

_FIRST_MONDAY = 1736726400  # 13 January 2025. In winter, British clocks agree with the apps' UTC.
_BYSTANDERS = 5


def utc(moment: float) -> datetime:
    return datetime.fromtimestamp(moment, UTC)


def stamp(moment: float) -> str:
    return utc(moment).isoformat(" ")[:19]


def weekday(moment: float) -> str:
    # Not strftime: its names follow the process's locale.
    return ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")[utc(moment).weekday()]


@dataclass(eq=False)
class Person:
    first: str
    last: str
    contact_id: str
    chat_id: str
    phone: str
    email: str
    street: str
    town: str
    job: str
    age: int
    description: str

    @property
    def name(self) -> str:
        return f"{self.first} {self.last}"

    @property
    def address(self) -> str:
        return f"{self.street}, {self.town}"

    def id_in(self, app: Messenger) -> str:
        return self.phone if app == "Messages" else self.chat_id


class Phone:
    """Starts with its people and nothing else. `background.fill` adds the everyday records."""

    def __init__(
        self, rng: Random, now: int | None = None, contacts: int = 42, flat_names: Sequence[str] = words.FLAT_NAMES
    ) -> None:
        self.rng = rng
        day = _FIRST_MONDAY + (7 * rng.randrange(5) + rng.randrange(3)) * DAY
        early_morning = day + 7 * HOUR + 15 * MINUTE * rng.randrange(5)
        self.now = early_morning if now is None else now
        self.today = self.now - self.now % DAY
        self._numbers = rng.sample(range(1000), contacts + 20)
        self._plots = rng.sample(range(90 * len(words.STREETS)), contacts + 40)
        self.people: list[Person] = []
        first_names = words.WOMEN + words.MEN
        for first in rng.sample(first_names, min(contacts, len(first_names))):
            self._add_person(first, rng.choice(words.SURNAMES))
        for index in range(1, contacts - len(self.people) + 1):
            self.namesake(self.people[index])
        self.user, *self.friends = self.people
        self.user.town, self.user.description = words.HOME_TOWN, "My own card."
        self.bystanders = self.friends[:_BYSTANDERS]
        """They never have a part in a task, so stray messages can come from them."""
        self._uncast = self.friends[_BYSTANDERS:]

        self.folders: dict[str, list[JsonObject]] = {"INBOX": [], "SENT": [], "DRAFT": [], "TRASH": []}
        self.conversations: dict[Messenger, dict[str, JsonObject]] = {"Messages": {}, "Chats": {}}
        self.events: dict[str, JsonObject] = {}
        self.products: dict[str, JsonObject] = {}
        self.orders: dict[str, JsonObject] = {}
        self.discounts: dict[str, dict[str, float]] = {}
        self.flats: dict[str, JsonObject] = {}
        self.saved_flats: list[str] = []
        self.crime: dict[str, JsonObject] = {}
        self.rides: list[JsonObject] = []
        self.files: dict[str, str] = {}
        self._flat_names = [f"{name} {kind}" for name in flat_names for kind in words.FLAT_KINDS]
        rng.shuffle(self._flat_names)

    def new_id(self) -> str:
        return f"{self.rng.getrandbits(128):032x}"

    def new_number(self) -> str:
        return f"+447700900{self._numbers.pop():03}"  # the range that the UK keeps for fiction

    def new_street(self) -> str:
        """House numbers have two digits, so that no address is part of another."""
        street, number = divmod(self._plots.pop(), 90)
        return f"{number + 10} {words.STREETS[street]}"

    def new_flat_name(self) -> str:
        return self._flat_names.pop()

    def at(self, days: int, hours: float = 0) -> int:
        """A time of day, that many days from today."""
        return self.today + days * DAY + round(hours * HOUR)

    def ago(self, least_days: float, most_days: float) -> int:
        return self.now - self.rng.randint(round(least_days * DAY), round(most_days * DAY))

    def _add_person(self, first: str, last: str) -> Person:
        rng = self.rng
        person = Person(
            first=first,
            last=last,
            contact_id=self.new_id(),
            chat_id=str(uuid.UUID(int=rng.getrandbits(128), version=4)),
            phone=self.new_number(),
            email=f"{first}.{last}@{rng.choice(words.DOMAINS)}".lower(),
            street=self.new_street(),
            town=rng.choice(words.TOWNS),
            job=rng.choice(words.COMMON_JOBS),
            age=rng.randint(22, 64),
            description=rng.choice(words.ACQUAINTANCES),
        )
        self.people.append(person)
        return person

    def cast(self, count: int) -> list[Person]:
        """Contacts who have no part in the task yet."""
        return [self._uncast.pop(self.rng.randrange(len(self._uncast))) for _ in range(count)]

    def cast_among(self, first_names: Sequence[str]) -> Person:
        person = self.rng.choice([person for person in self._uncast if person.first in first_names])
        self._uncast.remove(person)
        return person

    def namesake(self, person: Person) -> Person:
        """A new contact with the same first name."""
        taken = {other.last for other in self.people if other.first == person.first}
        return self._add_person(person.first, self.rng.choice([n for n in words.SURNAMES if n not in taken]))

    def email(self, sender: Person | str, subject: str, content: str, when: int, to: Person | None = None) -> str:
        """Put an email in the inbox, or in the sent folder if it is `to` someone else."""
        email_id = self.new_id()
        self.folders["SENT" if to else "INBOX"].append(
            {
                "sender": sender if isinstance(sender, str) else sender.email,
                "recipients": [(to or self.user).email],
                "subject": subject,
                "content": content,
                "email_id": email_id,
                "parent_id": None,
                "cc": [],
                "attachments": {},
                "timestamp": float(when),
                "is_read": when < self.now - 2 * DAY,
            }
        )
        return email_id

    def letter(self, sender: Person, body: str, to: Person | None = None) -> str:
        return f"Hi {(to or self.user).first},\n\n{body}\n\n{sender.first}"

    def group(self, app: Messenger, title: str, members: list[Person]) -> str:
        conversation_id = self.new_id()
        self.conversations[app][conversation_id] = {
            "participant_ids": [person.id_in(app) for person in (self.user, *members)],
            "messages": [],
            "title": title,
            "conversation_id": conversation_id,
            "last_updated": float(self.now - 30 * DAY),
        }
        return conversation_id

    def thread(self, app: Messenger, person: Person) -> str:
        """The one-to-one conversation. It has the default title, so `send_message` goes into it."""
        for conversation_id, conversation in self.conversations[app].items():
            if conversation["title"] == person.name:
                return conversation_id
        conversation_id = self.group(app, person.name, [person])
        self.chatter(app, conversation_id, [person, self.user], self.ago(12, 28))
        return conversation_id

    def say(self, app: Messenger, conversation_id: str, sender: Person, content: str, when: int) -> None:
        conversation = self.conversations[app][conversation_id]
        conversation["messages"].append(
            {"sender_id": sender.id_in(app), "message_id": self.new_id(), "timestamp": float(when), "content": content}
        )
        conversation["last_updated"] = max(conversation["last_updated"], float(when))

    def chatter(self, app: Messenger, conversation_id: str, speakers: list[Person], when: int, topics: int = 1) -> None:
        for topic, lines in enumerate(self.rng.sample(words.SMALL_TALK, topics)):
            for turn, line in enumerate(lines):
                speaker = speakers[(topic + turn) % len(speakers)]
                self.say(app, conversation_id, speaker, line, when + topic * HOUR + turn * 3 * MINUTE)

    def event(
        self, title: str, start: int, minutes: int, *, tag: str, location: str, guests: list[Person] | None = None
    ) -> str:
        event_id, end = self.new_id(), start + minutes * MINUTE
        self.events[event_id] = {
            "event_id": event_id,
            "title": title,
            "start_datetime": float(start),
            "end_datetime": float(end),
            "tag": tag,
            "description": None,
            "location": location,
            "attendees": [person.name for person in (self.user, *guests)] if guests else [],
            "start_strftime": f"{weekday(start)}, {stamp(start)}",
            "end_strftime": f"{weekday(end)}, {stamp(end)}",
        }
        return event_id

    def product(self, name: str, prices: dict[str, float]) -> JsonObject:
        """A product with a variant in stock for each colour."""
        product_id = self.new_id()
        variants = [
            {"price": price, "available": True, "item_id": self.new_id(), "options": {"colour": colour}}
            for colour, price in prices.items()
        ]
        self.products[product_id] = {
            "name": name,
            "product_id": product_id,
            "variants": {variant["item_id"]: variant for variant in variants},
        }
        return self.products[product_id]

    def order(self, item: JsonObject, quantity: int, status: str, when: int) -> str:
        order_id = self.new_id()
        self.orders[order_id] = {
            "order_id": order_id,
            "order_status": status,
            "order_date": utc(when).isoformat(),
            "order_total": round(item["price"] * quantity, 2),
            "order_items": {item["item_id"]: {**item, "quantity": quantity}},
        }
        return order_id

    def flat(self, district: str, bedrooms: int, price: int, *, saved: bool = False) -> JsonObject:
        rng, flat_id = self.rng, self.new_id()
        self.flats[flat_id] = {
            "name": self.new_flat_name(),
            "location": f"{district}, {words.HOME_TOWN}",
            "zip_code": rng.choice(ZIP_CODES[district]),
            "price": float(price),
            "bedrooms": bedrooms,
            "bathrooms": 1 + bedrooms // 3,
            "property_type": rng.choice(("Apartment", "Condo")),
            "square_footage": 300 + 220 * bedrooms + 10 * rng.randrange(12),
            "furnished_status": rng.choice(("Furnished", "Unfurnished")),
            "floor_level": rng.choice(("Ground floor", "Upper floors")),
            "pet_policy": rng.choice(("No pets", "Pets allowed")),
            "lease_term": rng.choice(("6 months", "1 year")),
            "apartment_id": flat_id,
            "amenities": rng.sample(words.AMENITIES, 2),
        }
        if saved:
            self.saved_flats.append(flat_id)
        return self.flats[flat_id]

    def ride(self, start: str, end: str, price: float, when: int, status: str = "COMPLETED") -> None:
        self.rides.append(
            {
                "ride_id": self.new_id(),
                "status": status,
                "service_type": "Default",
                "start_location": start,
                "end_location": end,
                "price": price,
                "duration": round(price * 1.6, 1),
                "time_stamp": float(when),
                "distance_km": price,
                "delay": 6,
                "delay_history": [],
            }
        )

    def apps(self) -> tuple[AppSetup, ...]:
        """Every app, in the order of Gaia2's files. Records are ordered so that a planted one stands out nowhere."""
        cards = {p.contact_id: self._card(p) for p in sorted(self.people, key=lambda p: (p.last, p.first))}
        contacts = app_setup("Contacts", "Contacts", {"contacts": cards, "view_limit": 10})
        events = dict(sorted(self.events.items(), key=lambda pair: pair[1]["start_datetime"]))
        rides = sorted(self.rides, key=lambda ride: ride["time_stamp"])
        cabs = {"ride_history": rides, "quotation_history": [], "d_service_config": CAB_SERVICES}
        return (
            app_setup(USER_APP, USER_APP, {"messages": []}),
            app_setup("Files", "SandboxLocalFileSystem", {"files": _tree("/", self.files)}),
            contacts,
            AppSetup("InternalContacts", "InternalContacts", contacts.state),
            *(self.messaging_app(app, self.conversations[app]) for app in MESSENGERS),
            self.email_app(self.folders),
            app_setup("Calendar", "Calendar", {"events": events}),
            flats_app(self.flats, self.saved_flats),
            app_setup("City", "CityApp", {"api_call_limit": 100, "crime_data": self.crime}),
            app_setup("Cabs", "CabApp", cabs),
            shopping_app(self.products, self.orders, self.discounts),
        )

    def _card(self, person: Person) -> JsonObject:
        return {
            "first_name": person.first,
            "last_name": person.last,
            "contact_id": person.contact_id,
            "is_user": person is self.user,
            "gender": "Female" if person.first in words.WOMEN else "Male",
            "age": person.age,
            "nationality": "British",
            "city_living": person.town,
            "country": "United Kingdom",
            "status": "Employed",
            "job": person.job.capitalize(),
            "description": person.description,
            "phone": person.phone,
            "email": person.email,
            "address": person.address,
        }

    def messaging_app(self, app: Messenger, conversations: dict[str, JsonObject]) -> AppSetup:
        for conversation in conversations.values():
            conversation["messages"].sort(key=itemgetter("timestamp"))
        state = {
            "conversations": dict(sorted(conversations.items())),
            "messages_view_limit": 10,
            "conversation_view_limit": 5,
            "mode": "PHONE_NUMBER" if app == "Messages" else "NAME",
            "name_to_id": {person.name: person.id_in(app) for person in self.people},
            "id_to_name": {person.id_in(app): person.name for person in self.people},
            "current_user_id": self.user.id_in(app),
            "current_user_name": self.user.name,
        }
        return app_setup(app, "MessagingAppV2", state)

    def email_app(self, folders: dict[str, list[JsonObject]]) -> AppSetup:
        stored = {
            name: {"folder_name": name, "emails": sorted(folders.get(name, []), key=lambda email: -email["timestamp"])}
            for name in self.folders
        }
        return app_setup("Emails", "EmailClientV2", {"user_email": self.user.email, "view_limit": 5, "folders": stored})


def app_setup(name: str, kind: str, state: JsonObject) -> AppSetup:
    return AppSetup(name, kind, to_json(state).encode())


def flats_app(flats: dict[str, JsonObject], saved: list[str]) -> AppSetup:
    state = {"apartments": dict(sorted(flats.items())), "saved_apartments": sorted(saved)}
    return app_setup("RentAFlat", "RentAFlat", state)


def shopping_app(
    products: dict[str, JsonObject], orders: dict[str, JsonObject], discounts: dict[str, dict[str, float]]
) -> AppSetup:
    state: JsonObject = {
        "products": dict(sorted(products.items())),
        "cart": {},
        "orders": dict(sorted(orders.items(), key=lambda pair: pair[1]["order_date"])),
        "discount_codes": discounts,
    }
    return app_setup("Shopping", "Shopping", state)


def _tree(name: str, files: dict[str, str]) -> JsonObject:
    folders: dict[str, dict[str, str]] = {}
    children: list[JsonObject] = []
    for path, content in sorted(files.items()):
        head, _, rest = path.partition("/")
        if rest:
            folders.setdefault(head, {})[rest] = content
        else:
            children.append({"name": head, "type": "file", "real_path": None, "children": [], "text": content})
    children += [_tree(folder, inside) for folder, inside in folders.items()]
    return {"name": name, "type": "directory", "real_path": None, "children": children}
