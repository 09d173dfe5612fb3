"""Where an agent would look for an id, address or number that a reference solution writes."""

import json
import posixpath
import re
from collections.abc import Iterator, Sequence
from functools import partial

from ...environment.app import operations
from ...environment.apps import app_class
from ...environment.scenarios.scenario import AppSetup, Scenario
from ...protocols.base import Json, JsonObject
from ..plans import Moment, Value
from ..plans.progress import holds
from ..plans.values import Pages, Read, Sought
from ..solvers.words import DAY, stamp

_ARGUMENT = re.compile(r"(?:^|_)(?:ids?|recipients|cc|phone|email|address|location|paths?\d?|code)$")
_VALUE = re.compile(r"[\w.+-]+@[\w.-]+|\+?\d[\d -]{6,14}\d|[0-9a-f-]{32,36}")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


def is_looked_up(argument: str, value: str) -> bool:
    return bool(value and (_ARGUMENT.search(argument) or (_VALUE.fullmatch(value) and not _DATE.match(value))))


def kind_of(setup: AppSetup) -> str:
    return getattr(app_class(setup.kind), "kind", "")


def simplest_reads(setup: AppSetup) -> list[tuple[str, JsonObject]]:
    """The reads of an app that can be made with nothing known: listings first, then searches for everything."""
    reads = [each for each in operations(app_class(setup.kind)).values() if each.for_agent and not each.writes]
    blind = [
        (each.name, dict.fromkeys(required, ""))
        for each in reads
        if not (required := each.parameters.get("required", [])) or (len(required) == 1 and "search" in each.name)
    ]
    return sorted(blind, key=lambda read: (len(read[1]), not read[0].startswith(("list", "ls"))))


def product_holding(setup: AppSetup, id: str) -> JsonObject | None:
    products: JsonObject = json.loads(setup.state).get("products", {})
    found = ({**each, "product_id": key} for key, each in products.items() if id in (key, *each.get("variants", ())))
    return next(found, None)


class Places:
    """A search is made only for what the user's words name. Everything else takes pages."""

    def __init__(self, scenario: Scenario) -> None:
        self._apps = [app for app in scenario.apps if not getattr(app_class(app.kind), "hidden", False)]
        self._now = scenario.start_time
        self._states: dict[str, JsonObject] = {}
        self.words = ""

    def sought(self, value: str, app: str, asked: Moment, news: Sequence[Value] = ()) -> Value:
        """`app` is where the value is written, and `news` are events that hold it."""
        name = posixpath.basename(value) or value
        forms = {json.dumps(name, ensure_ascii=is_ascii)[1:-1].encode() for is_ascii in (True, False)}
        holders = [setup for setup in self._apps if any(form in setup.state for form in forms)]
        holders.sort(key=lambda setup: (kind_of(setup) != "contacts", setup.name != app))
        if holders and kind_of(holders[0]) == "files":
            return Sought(name, (Read(holders[0].name, "tree", {}),), asked).map(lambda _: value, free_text=True)
        # An app of the user's own may hold what its stored state doesn't spell out.
        holders += [setup for setup in self._apps if setup.name == app and not isinstance(setup.kind, str)]
        places = self._in(holders[0], value, asked) if holders else ()
        return Sought(value, (*news, *places), asked)

    def _in(self, setup: AppSetup, value: str, asked: Moment) -> Iterator[Value]:
        kind = kind_of(setup) if isinstance(setup.kind, str) else ""
        state = self._states.get(setup.name) or self._states.setdefault(setup.name, json.loads(setup.state))
        read, pages = partial(Read, setup.name), partial(Pages, setup.name, enough=partial(holds, value=value))

        def first(records: Json) -> JsonObject:
            listed = records.items() if isinstance(records, dict) else enumerate(records or ())  # pyright: ignore
            return next((record for key, record in listed if holds([key, record], value)), {})  # pyright: ignore

        if kind == "contacts":
            card = first(state.get("contacts"))
            full_name = f"{card.get('first_name')} {card.get('last_name')}"
            if card.get("is_user"):
                yield read("get_current_user_details", {})
            elif name := self._named(full_name, card.get("first_name")):
                yield read("search_contacts", {"query": name})
            yield pages("get_contacts", {}, "contacts")
        elif kind == "messaging":
            names = {id: name for name, id in state.get("name_to_id", {}).items()} | state.get("id_to_name", {})
            if name := names.get(value):
                found = self._named(name) or self.sought(name.split()[-1], "", asked).map(
                    lambda _: name, free_text=True
                )
                yield read("lookup_user_id", {"user_name": found})
            yield pages("list_recent_conversations", {}, "", 5)
        elif kind == "emails":
            for folder, content in state.get("folders", {}).items():
                if holds(content, value):
                    yield pages("list_emails", {"folder_name": folder}, "emails")
        elif kind == "calendar":
            if title := self._named(first(state.get("events")).get("title")):
                yield read("search_events", {"query": title})
            for days in (7, 3650):
                period = {
                    "start_datetime": stamp(self._now - days * DAY),
                    "end_datetime": stamp(self._now + days * DAY),
                }
                yield pages("get_calendar_events_from_to", period, "events")
        elif kind == "shopping":
            yield from self._in_shop(setup, value, asked)
        elif kind == "apartments":
            if value in state.get("saved_apartments", ()):
                yield read("list_saved_apartments", {})
            elif place := self._named(first(state.get("apartments")).get("location")):
                yield read("search_apartments", {"location": place})
            yield read("list_all_apartments", {})
        elif kind == "cabs":
            yield pages("get_ride_history", {}, "rides")
        else:
            yield from (read(*blind) for blind in simplest_reads(setup))

    def _in_shop(self, setup: AppSetup, value: str, asked: Moment) -> Iterator[Value]:
        if product := product_holding(setup, value):
            if name := self._named(product["name"], *sorted(product["name"].split(), key=len, reverse=True)[:2]):
                yield Pages(
                    setup.name, "search_product", {"product_name": name}, "", enough=partial(holds, value=value)
                )
            listed = Pages(setup.name, "list_all_products", {"limit": 100}, "products", 100)
            yield Read(
                setup.name, "get_product_details", {"product_id": Sought(product["product_id"], (listed,), asked)}
            )
        else:
            is_code = holds(self._states[setup.name].get("discount_codes"), value)
            yield Read(setup.name, "get_all_discount_codes" if is_code else "list_orders", {})

    def _named(self, *names: str | None) -> str | None:
        return next((name for name in names if name and holds(self.words, name)), None)
