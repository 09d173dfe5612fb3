"""Cab quotes and rides. Distances, prices and waits are drawn from the app's seeded generator."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from ...protocols.base import JsonObject
from ...protocols.errors import ToolError
from ..app import event, read, write
from .base import GaiaApp, Id, ListOf, Maybe, Number, PageRange, Stored, Time, page_range, parse_time

_KM_PER_HOUR = 50


class Ride(Stored):
    ride_id: Id
    status: Maybe[str]
    service_type: Maybe[str]
    start_location: Maybe[str]
    end_location: Maybe[str]
    price: Maybe[Number]
    duration: Annotated[Maybe[Number], Field(description="minutes")]
    time_stamp: Maybe[Time]
    distance_km: Maybe[Number]
    delay: Maybe[Number]
    delay_history: ListOf[JsonObject]
    # Left over in Gaia2's files, and dropped on loading.
    seed: NotRequired[SkipJsonSchema[Any]]
    cab_app: NotRequired[SkipJsonSchema[Any]]


class Service(Stored):
    nb_seats: Number
    price_per_km: Number
    base_delay_min: Number
    max_distance_km: Number


def _usual_services() -> dict[str, Service]:
    return {
        name: Service(nb_seats=seats, price_per_km=rate, base_delay_min=wait, max_distance_km=25)
        for name, seats, rate, wait in [("Default", 4, 1.0, 5), ("Premium", 4, 2.0, 3), ("Van", 6, 1.5, 7)]
    }


class RidePage(PageRange):
    rides: dict[str, Ride]


class CabsState(Stored):
    ride_history: ListOf[Ride]
    quotation_history: ListOf[Ride]
    d_service_config: Annotated[dict[str, Service], Field(default_factory=_usual_services)]


class Cabs(GaiaApp):
    """Cab quotes, booking and cancelling a ride, and past rides."""

    kind = "cabs"
    silent = "by default, a driver's delay or arrival"
    state_type = CabsState
    state: CabsState

    _ongoing: Ride | None = None

    def complete(self) -> None:
        for ride in (*self.state["ride_history"], *self.state["quotation_history"]):
            ride["ride_id"] = ride["ride_id"] or self.new_id()
            ride.pop("seed", None)
            ride.pop("cab_app", None)

    @read
    def get_quotation(
        self, start_location: str, end_location: str, service_type: str, ride_time: str | None = None
    ) -> Ride:
        """A quote for one service, with arguments as for order_ride. Duration and delay are in minutes."""
        when = self.now() // 1 if ride_time is None else parse_time(ride_time, "ride_time")
        services = self.state["d_service_config"]
        if service_type not in services:
            raise ToolError(f"'service_type' must be one of: {', '.join(services)}.", kind="invalid")
        service, route = services[service_type], (start_location, end_location)
        earlier = [q for q in self.state["quotation_history"] if (q["start_location"], q["end_location"]) == route]
        distance = (earlier[0]["distance_km"] if earlier else None) or self.random.uniform(5, 20)
        if distance > service["max_distance_km"]:
            raise ToolError(
                f"The trip is {distance:g} km; {service_type} goes {service['max_distance_km']} km at most."
            )
        first = next((quote for quote in earlier if quote["service_type"] == service_type), None)
        price = self._requote(first, when) or distance * service["price_per_km"]
        delay = service["base_delay_min"] + self.random.randint(1, 5)
        duration = distance / _KM_PER_HOUR * 60 + 10 * self.random.random()
        quote = self._quote(service_type, start_location, end_location, price, duration, when, distance)
        quote["delay"] = delay
        return quote

    @read
    def list_rides(self, start_location: str, end_location: str, ride_time: str | None = None) -> list[Ride]:
        """A quote for each service. Nothing is booked."""
        services = self.state["d_service_config"]
        return [self.get_quotation(start_location, end_location, service, ride_time) for service in services]

    @read
    def get_current_ride_status(self) -> Ride:
        """The ride that is booked or under way. Fails if there is none."""
        ride = self._current()
        elapsed = self.now() - (ride["time_stamp"] or 0)
        ride["delay"] = min(0, (ride["delay"] or 0) - elapsed * (1 + self.random.uniform(-1.5, 1)))
        _note_delay(ride)
        return ride

    @read
    def get_ride(self, idx: int) -> Ride:
        """One ride of the history, by position from 0."""
        rides = self.state["ride_history"]
        if not 0 <= idx < len(rides):
            raise ToolError(f"There is no ride at index {idx}: the history holds {len(rides)}, counted from 0.")
        return rides[idx]

    @read
    def get_ride_history(self, offset: int = 0, limit: int = 10) -> RidePage:
        """A page of past rides, not in time order. time_stamp is Unix seconds."""
        rides = self.state["ride_history"]
        page = {str(index): ride for index, ride in enumerate(rides[offset : offset + limit], offset)}
        return {"rides": page, **page_range(offset, limit, len(rides))}

    @read
    def get_ride_history_length(self) -> int:
        """The number of past rides."""
        return len(self.state["ride_history"])

    @write
    def order_ride(
        self, start_location: str, end_location: str, service_type: str, ride_time: str | None = None
    ) -> Ride:
        """Book a ride between two addresses; one at a time. service_type is Default, Premium or Van. ride_time is
        UTC, YYYY-MM-DD HH:MM:SS; omit it for an immediate pickup.
        """
        if self._ongoing:
            raise ToolError("A ride is already booked, and there can be only one. See get_current_ride_status.")
        self._ongoing = ride = self.get_quotation(start_location, end_location, service_type, ride_time)
        self._book(ride)
        _note_delay(ride)
        return ride

    @event(notify="medium")
    @write
    def user_cancel_ride(self) -> str:
        """Cancel the booked ride."""
        return self.cancel_ride("user")

    @event(notify="medium")
    def cancel_ride(self, who_cancel: Literal["driver", "user"] = "driver", message: str | None = None) -> str:
        """The booked ride is cancelled."""
        self._current()["status"], self._ongoing = "CANCELLED", None
        return message or f"The {who_cancel} cancelled the ride."

    @event(notify="medium")
    def end_ride(self) -> str:
        """The booked ride reaches its end."""
        self._current()["status"], self._ongoing = "COMPLETED", None
        return "The ride is over."

    @event(notify="high")
    def update_ride_status(
        self, status: Literal["DELAYED", "IN_PROGRESS", "ARRIVED_AT_PICKUP"], message: str | None = None
    ) -> str:
        """The booked ride's status changes."""
        self._current()["status"] = status
        return f"The ride is now {status}." + (f" The driver says: {message}" if message else "")

    @event
    def add_new_ride(
        self,
        service_type: str,
        start_location: str,
        end_location: str,
        price: float,
        duration: float = 0.0,
        time_stamp: float = 0.0,
        distance_km: float = 0.0,
    ) -> str:
        """Put a ride in the history. Returns its id."""
        ride = self._quote(service_type, start_location, end_location, price, duration, time_stamp, distance_km)
        self._book(ride)
        return ride["ride_id"]

    def _current(self) -> Ride:
        if self._ongoing is None:
            raise ToolError("No ride is booked or under way.")
        return self._ongoing

    def _requote(self, first: Ride | None, when: float) -> float | None:
        """A repeated quote strays from the first by up to 50%, or up to 150% when it is for days later."""
        if not (first and first["price"]):
            return None
        spread = min(max(0.01 * (when - (first["time_stamp"] or 0)) / 3600, 0.5), 1.5)
        return first["price"] * (1 + self.random.uniform(-spread, spread))

    def _quote(self, service: str, start: str, end: str, price: float, minutes: float, when: float, km: float) -> Ride:
        quote = Ride(
            ride_id=self.new_id(),
            status=None,
            service_type=service,
            start_location=start,
            end_location=end,
            price=price,
            duration=minutes,
            time_stamp=when,
            distance_km=km,
            delay=None,
            delay_history=[],
        )
        self.state["quotation_history"].append(quote)
        return quote

    def _book(self, ride: Ride) -> None:
        ride["status"] = "BOOKED"
        self.state["ride_history"].append(ride)


def _note_delay(ride: Ride) -> None:
    ride["delay_history"].append({"delay": ride["delay"], "time_stamp": ride["time_stamp"]})
