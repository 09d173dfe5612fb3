"""Stray events drawn from a scenario's noise material, at the rates that Gaia2 uses."""

import random
from collections.abc import Callable, Iterator
from typing import Any

from ...protocols.base import JsonObject
from ...protocols.errors import InputError
from ..formats.gaia2 import NOISE_MARK
from ..parsing import parse_json
from ..phone import family_of, setups_of
from ..scenarios.scenario import AppSetup, Scenario, ScenarioEvent

_MESSAGES_PER_CONVERSATION = 4
_ITEMS_PER_PRODUCT = 2
_LISTING_FIELDS = (
    *("name", "location", "zip_code", "price", "square_footage", "property_type", "furnished_status"),
    *("floor_level", "pet_policy", "lease_term", "amenities"),
)


class _Draw:
    """Collects one app's stray events."""

    def __init__(self, app: str, budget: int, duration: float, seed: str) -> None:
        self.app = app
        self.budget = budget
        self.duration = duration
        self.random = random.Random(seed)
        self.events: list[ScenarioEvent] = []

    def sample(self, items: list[Any], most: int) -> list[Any]:
        return self.random.sample(items, min(most, len(items)))

    def arrivals(self, items: list[Any], after: float = 0.0) -> Iterator[tuple[float, Any]]:
        """The items with Poisson arrival times that on average fill the time left. Late ones never come."""
        time = after
        for item in items:
            time += self.random.expovariate(len(items)) * (self.duration - after)
            if time >= self.duration:
                return
            yield time, item

    def add(self, time: float, function: str, args: JsonObject) -> str:
        """Return the placeholder for the event's result."""
        key = f"{NOISE_MARK}_{self.app}_{len(self.events) + 1:04}"
        self.events.append(ScenarioEvent(key, "env", self.app, function, args, delay=round(time, 3)))
        return f"{{{{{key}}}}}"


def _messages(draw: _Draw, state: JsonObject) -> None:
    conversations = list(state.get("conversations", {}).values())
    # Gaia2 draws on every conversation, whatever the budget.
    for began, conversation in draw.arrivals(draw.sample(conversations, len(conversations))):
        messages = conversation["messages"][:_MESSAGES_PER_CONVERSATION]
        for time, message in [*((began, first) for first in messages[:1]), *draw.arrivals(messages[1:], began)]:
            args = {"sender_id": message["sender_id"], "content": message["content"]}
            draw.add(time, "create_and_add_message", {"conversation_id": conversation["conversation_id"], **args})


def _emails(draw: _Draw, state: JsonObject) -> None:
    inbox = state.get("folders", {}).get("INBOX", {}).get("emails", [])
    for time, email in draw.arrivals(draw.sample(inbox, draw.budget)):
        fields = ("sender", "recipients", "subject", "content")
        draw.add(time, "create_and_add_email", {name: email[name] for name in fields if name in email})


def _products(draw: _Draw, state: JsonObject) -> None:
    products = draw.sample(list(state.get("products", {}).values()), draw.budget // _ITEMS_PER_PRODUCT)
    for added, product in draw.arrivals(products):
        product_id = draw.add(added, "add_product", {"name": product["name"]})
        for time, item in draw.arrivals(list(product["variants"].values())[:_ITEMS_PER_PRODUCT], added):
            details = {name: item[name] for name in ("price", "options", "available") if name in item}
            item_id = draw.add(time, "add_item_to_product", {"product_id": product_id, **details})
            offered = time + draw.random.expovariate(2 / draw.duration)
            for code, percent in state.get("discount_codes", {}).get(item["item_id"], {}).items():
                draw.add(offered, "add_discount_code", {"item_id": item_id, "discount_code": {code: float(percent)}})


def _listings(draw: _Draw, state: JsonObject) -> None:
    for time, flat in draw.arrivals(draw.sample(list(state.get("apartments", {}).values()), draw.budget)):
        rooms = {"number_of_bedrooms": flat["bedrooms"], "number_of_bathrooms": flat["bathrooms"]}
        details = {name: flat[name] for name in _LISTING_FIELDS if flat.get(name) is not None}
        draw.add(time, "add_new_apartment", {**details, **rooms})


_MAKERS: dict[str, Callable[[_Draw, JsonObject], None]] = {
    "messaging": _messages,
    "emails": _emails,
    "shopping": _products,
    "apartments": _listings,
}


def stray_events(scenario: Scenario, per_minute: float, seed: int) -> list[ScenarioEvent]:
    apps = setups_of(scenario)
    # By the family of the scenario's own app, so that it doesn't matter what the material calls its class.
    material = [each for each in scenario.noise.apps if each.name in apps and family_of(apps[each.name]) in _MAKERS]
    if not per_minute or not scenario.duration:
        return []
    events: list[ScenarioEvent] = []
    for setup in {each.name: each for each in material}.values():
        budget = int(per_minute * scenario.duration / 60) // len(material)
        draw = _Draw(setup.name, budget, scenario.duration, f"{seed}/{scenario.id}/{setup.name}")
        _draw_from(scenario, setup, _MAKERS[family_of(apps[setup.name])], draw)
        events += draw.events
    return events


def _draw_from(scenario: Scenario, setup: AppSetup, make: Callable[[_Draw, JsonObject], None], draw: _Draw) -> None:
    try:
        make(draw, parse_json(setup.state, "state"))
    except (LookupError, TypeError, AttributeError, ValueError, OverflowError, InputError) as error:
        raise scenario.error(
            f"augmentation, app '{setup.name}': this is not that app's state ({type(error).__name__}: {error})."
        ) from None
