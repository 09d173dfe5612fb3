"""The calendar."""

from typing import Annotated, Any, TypeAlias

from pydantic import Field, ValidationError

from ...protocols.base import JsonObject, to_json
from ...protocols.errors import ToolError
from ...protocols.files import explain
from ..app import event, read, write
from .base import (
    DATE_FORMAT,
    GaiaApp,
    Id,
    ListOf,
    MapOf,
    Maybe,
    PageRange,
    Stored,
    Time,
    adapter,
    find,
    format_time,
    mentions,
    page_range,
    parse_time,
    shown_as,
)

_HOUR, _DAY = 3600, 86400
_Readable: TypeAlias = Annotated[str, shown_as("string", "Weekday, YYYY-MM-DD HH:MM:SS")]


class CalendarEvent(Stored):
    event_id: Id
    title: Annotated[str | None, Field(default="Event")]
    start_datetime: Time
    end_datetime: Time
    tag: Maybe[str]
    description: Maybe[str]
    location: Maybe[str]
    attendees: ListOf[str]
    start_strftime: Maybe[_Readable]
    end_strftime: Maybe[_Readable]


class EventPage(PageRange):
    events: list[CalendarEvent]


class CalendarState(Stored):
    events: MapOf[CalendarEvent]


class Calendar(GaiaApp):
    """The user's calendar: events with times, places, tags and attendees."""

    kind = "calendar"
    state_type = CalendarState
    state: CalendarState

    def complete(self) -> None:
        for key, entry in self.state["events"].items():
            entry["event_id"] = entry["event_id"] or key
            if entry["start_datetime"] > entry["end_datetime"]:
                raise ToolError(f"events.{key}: it ends before it starts")

    def dump(self) -> JsonObject:
        return {"events": {key: _shown(entry) for key, entry in self.state["events"].items()}}

    @read
    def get_calendar_events_from_to(
        self, start_datetime: str, end_datetime: str, offset: int = 0, limit: int = 10
    ) -> EventPage:
        """A page of the events that overlap a period, not in time order. Times are UTC, YYYY-MM-DD HH:MM:SS."""
        start, end = parse_time(start_datetime, "start_datetime"), parse_time(end_datetime, "end_datetime")
        _check_order(start, end)
        return self._between(start, end, offset, limit)

    @read
    def read_today_calendar_events(self) -> EventPage:
        """Today's first 10 events. If `total` is larger, use get_calendar_events_from_to."""
        midnight = self.now() // _DAY * _DAY
        return self._between(midnight, midnight + _DAY, 0, 10)

    @read
    def get_calendar_event(self, event_id: str) -> CalendarEvent:
        """One event."""
        return _shown(find(self.state["events"], event_id, "event", "Take event_id from a listing or search_events."))

    @read
    def search_events(self, query: str) -> list[CalendarEvent]:
        """All events whose title, description, location or an attendee contains the text."""
        query = query.lower()
        return [
            _shown(entry)
            for entry in self.state["events"].values()
            if mentions(query, entry["title"], entry["description"], entry["location"], *entry["attendees"])
        ]

    @read
    def get_all_tags(self) -> list[str]:
        """The tags in use."""
        return sorted({entry["tag"] for entry in self.state["events"].values() if entry["tag"]})

    @read
    def get_calendar_events_by_tag(self, tag: str) -> list[CalendarEvent]:
        """All events with exactly this tag."""
        if not tag:
            raise ToolError("'tag' is empty. Take one from get_all_tags.", kind="invalid")
        return [_shown(entry) for entry in self.state["events"].values() if entry["tag"] == tag]

    @write
    def add_calendar_event(
        self,
        title: str = "Event",
        start_datetime: str | None = None,
        end_datetime: str | None = None,
        tag: str | None = None,
        description: str | None = None,
        location: str | None = None,
        attendees: list[str] | None = None,
    ) -> str:
        """Add an event and return its id. Give both times, UTC, as YYYY-MM-DD HH:MM:SS. Attendees are full names."""
        now = self.now() // 1
        start = now if start_datetime is None else parse_time(start_datetime, "start_datetime")
        end = now + _HOUR if end_datetime is None else parse_time(end_datetime, "end_datetime")
        _check_order(start, end)
        event_id = self.new_id()
        self.state["events"][event_id] = CalendarEvent(
            event_id=event_id,
            title=title,
            start_datetime=start,
            end_datetime=end,
            tag=tag,
            description=description,
            location=location,
            attendees=attendees or [],
            start_strftime=None,
            end_strftime=None,
        )
        return event_id

    @write
    def delete_calendar_event(self, event_id: str) -> str:
        """Delete an event. There is no edit: to change one, delete it and add it again."""
        self.get_calendar_event(event_id)
        del self.state["events"][event_id]
        return f"Deleted event {event_id}."

    @event(notify="medium", detail="who_add")
    def add_calendar_event_by_attendee(
        self,
        who_add: str,
        title: str = "Event",
        start_datetime: str | None = None,
        end_datetime: str | None = None,
        tag: str | None = None,
        description: str | None = None,
        location: str | None = None,
        attendees: list[str] | None = None,
    ) -> str:
        """Someone else adds an event, which they attend and which bears their name. Returns its id."""
        credit = f"Event created by {who_add}"
        attendees = attendees or []
        attendees = attendees if who_add in attendees else [*attendees, who_add]
        description = f"{credit}: {description}" if description else credit
        title = f"{credit}: {title}"
        return self.add_calendar_event(title, start_datetime, end_datetime, tag, description, location, attendees)

    @event(notify="medium", detail="who_delete")
    def delete_calendar_event_by_attendee(self, event_id: str, who_delete: str) -> str:
        """An attendee deletes an event."""
        if who_delete not in self.get_calendar_event(event_id)["attendees"]:
            raise ToolError(f"{who_delete} does not attend event '{event_id}'.")
        return self.delete_calendar_event(event_id)

    @event
    def set_calendar_event(self, event: dict[str, Any]) -> None:
        """Add or replace an event, given as it is stored, with no notification."""
        try:
            entry: CalendarEvent = adapter(CalendarEvent).validate_json(to_json(event))
        except ValidationError as error:
            raise ToolError(f"'event' is wrong: {explain(error)}.", kind="invalid") from None
        _check_order(entry["start_datetime"], entry["end_datetime"])
        entry["event_id"] = entry["event_id"] or self.new_id()
        self.state["events"][entry["event_id"]] = entry

    def _between(self, start: float, end: float, offset: int, limit: int) -> EventPage:
        found = [e for e in self.state["events"].values() if e["start_datetime"] < end and e["end_datetime"] > start]
        return {"events": [*map(_shown, found[offset : offset + limit])], **page_range(offset, limit, len(found))}


def _check_order(start: float, end: float) -> None:
    if start > end:
        raise ToolError(f"The start, {format_time(start)}, is after the end, {format_time(end)}. Give both times.")


def _shown(entry: CalendarEvent) -> CalendarEvent:
    """The readable times are worked out only for the events that someone looks at."""
    entry["start_strftime"] = format_time(entry["start_datetime"], f"%A, {DATE_FORMAT}")
    entry["end_strftime"] = format_time(entry["end_datetime"], f"%A, {DATE_FORMAT}")
    return entry
