"""Works a plan out as far as what has been seen allows."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias, cast

from ...protocols.base import Json, JsonObject, to_json
from .feeds import EachEvent, Event, Feed, Gathered, SoFar
from .observations import Look, Made, Observations
from .parts import (
    NEVER,
    PENDING,
    Alarm,
    Followed,
    LaterLook,
    Open,
    Outline,
    Part,
    Step,
    UserMessage,
    When,
    needs_of,
    unsettled,
)
from .plan import Block, Branch, Items, Loop, Result, Write
from .streams import Change, Stream, read_stream
from .values import (
    Asked,
    Computed,
    Earliest,
    ForEach,
    Happened,
    Later,
    Latest,
    Moment,
    Node,
    OnTheClock,
    Pages,
    Read,
    Sought,
    Variable,
)

Indices: TypeAlias = Mapping[Node, int | None]
"""Which item each loop is at. None stands for those that it has yet to get."""
ROUNDING = 1.0
"""Apps and orders keep times to the second."""


class Progress:
    def __init__(self, outline: Outline, seen: Observations, soon: float) -> None:
        """`soon` is the earliest that a write can be made."""
        self._outline, self._seen, self._soon = outline, seen, soon
        self.parts: dict[str, Part] = {}
        self.made: dict[str, Made] = {}
        """The writes that have been made, by key."""
        self.unfounded: list[str] = []
        """Values that no look-up showed."""
        self.errors: dict[str, Exception] = {}
        """By key, what went wrong in the solver's functions, whose values are then never known."""
        self._claimed: set[str] = {
            told["id"] for told in seen.told.values() if isinstance(told, dict) and "wrote" in told
        }

    def at(self, key: str) -> Part:
        number, *indices = key.split(".")
        node = self._outline.nodes[int(number)]
        return self._part(node, dict(zip(self._outline.variables[node], map(int, indices), strict=True)))

    def summary(self, part: Part) -> Json:
        """A part's outcome as JSON, for a teammate's `Observations.told`. It takes a forecast for granted."""
        outcome, step = part.outcome, part.step
        if made := self.made.get(part.key):
            return {"wrote": made.args, "at": made.time, "id": made.id, "result": made.result}
        if step and isinstance(outcome, When):
            return {"wrote": step.args, "at": outcome.time, "id": None}
        if stream := part.stream:
            return stream.summary(outcome.events if isinstance(outcome, Followed) else stream.changes)
        return {"never": True} if outcome is NEVER else {"at": outcome.time} if isinstance(outcome, When) else [outcome]

    def _part(self, node: Node, indices: Indices) -> Part:
        key = str(self._outline.numbers[node])
        for variable in self._outline.variables[node]:
            key += ".?" if indices[variable] is None else f".{indices[variable]}"
        if key not in self.parts:
            part = self.parts[key] = Part(key, node)
            told = self._seen.told.get(key)
            if told is None or isinstance(node, Feed):
                part.outcome = getattr(self, _RULES[type(node)])(node, part, indices)
            else:
                part.outcome = self._recall(part, told)
            outcome = part.outcome
            is_open = (
                outcome.steps if isinstance(outcome, When) else isinstance(outcome, Followed) and not outcome.closed
            )
            part.is_settled = outcome is not PENDING and not is_open
        return self.parts[key]

    def _recall(self, part: Part, told: Json) -> Json:
        if isinstance(told, list):
            return cast(Json, told[0])
        if "wrote" in told:
            write = cast(Write, part.node)
            tool = self._seen.tool_name(write.app, write.function)
            receipt = None if told["id"] else self._claim(tool, told["wrote"], told["at"])
            made = receipt or Made(told["id"], told["at"], tool, told["wrote"], told.get("result"))
            self.made[part.key] = made
            return When(made.time)
        return NEVER if "never" in told else When(told["at"])

    def _get(self, part: Part, node: Node, indices: Indices) -> Json:
        part.inputs.append(found := self._part(node, indices))
        return found.outcome

    def _fill(self, part: Part, data: Json, indices: Indices) -> Json:
        """The data with each value in its place, unless one of them is not known."""
        if isinstance(data, Node):
            return self._get(part, data, indices)
        if isinstance(data, dict):
            filled = self._fill(part, list(cast(JsonObject, data).values()), indices)
            return filled if isinstance(filled, Open) else dict(zip(cast(JsonObject, data), filled, strict=True))
        if isinstance(data, list | tuple):
            return _all_known([self._fill(part, item, indices) for item in cast("list[Json]", data)])
        return data

    def _time(self, part: Part, moment: Moment, indices: Indices) -> float | Open:
        """A moment's time, if that is more than a forecast."""
        when = self._get(part, moment, indices)
        if not isinstance(when, When):
            return when
        if when.steps:
            part.needs.append(Alarm(when.time, when.steps))
        return PENDING if when.steps else when.time

    def _call(self, part: Part, function: Callable[..., Json], *inputs: Json) -> Json:
        try:
            return function(*inputs)
        except (LookupError, ValueError, TypeError, AttributeError) as error:
            self.errors[part.key] = error
            return NEVER

    # Values.

    def _computed(self, node: Computed, part: Part, indices: Indices) -> Json:
        inputs = self._fill(part, node.inputs, indices)
        return inputs if isinstance(inputs, Open) else self._call(part, node.function, *inputs)

    def _variable(self, node: Variable, part: Part, indices: Indices) -> Json:
        items, index = self._get(part, self._outline.lists[node], indices), indices[node]
        return items if isinstance(items, Open) else PENDING if index is None else items[index]

    def _for_each(self, node: ForEach, part: Part, indices: Indices) -> Json:
        items = self._get(part, node.items, indices)
        if items is NEVER:
            return NEVER
        places = [None] if items is PENDING else range(len(items))
        values = _all_known([self._fill(part, node.value, {**indices, node.item: index}) for index in places])
        return PENDING if items is PENDING else values

    def _look(self, part: Part, look: Look) -> Json:
        for sight in self._seen.sights.get(look.key, ()):
            if sight.is_whole and (look.at is None or sight.time >= look.at - ROUNDING):
                return sight.data
        if look.key in self._seen.unreadable:
            return NEVER
        part.needs.append(look)
        return PENDING

    def _read(self, node: Read, part: Part, indices: Indices) -> Json:
        at = None if node.at is None else self._time(part, node.at, indices)
        known = _all_known([self._fill(part, node.args, indices), at])
        if isinstance(known, Open):
            part.needs.append(LaterLook(node.app))
            return known
        return self._look(part, Look(node.app, self._seen.tool_name(node.app, node.function), *known))

    def _pages(self, node: Pages, part: Part, indices: Indices) -> Json:
        args = self._fill(part, node.args, indices)
        if isinstance(args, Open):
            part.needs.append(LaterLook(node.app))
            return args
        tool, offset, size = self._seen.tool_name(node.app, node.function), 0, node.size
        records: list[Json] = []
        total: int | None = None
        while total is None or offset < total:
            page = self._look(part, Look(node.app, tool, {**args, "offset": offset} if offset else args))
            if page is NEVER or (page is PENDING and total is None):
                return page
            if page is not PENDING:
                found = page[node.field] if node.field else page
                found = list(cast(JsonObject, found).values()) if isinstance(found, dict) else cast(list[Json], found)
                records += found
                if node.enough and node.enough(records):
                    return records
                total = _total(page)
                if not found or (total is None and len(found) < size):
                    break
                size = size if offset else len(found)
            offset += size
        return PENDING if part.needs else records

    def _sought(self, node: Sought, part: Part, indices: Indices) -> Json:
        if isinstance(asked := self._get(part, node.after, indices), Open):
            return asked
        for place in node.places:
            found = self._get(part, place, indices)
            if found is PENDING:
                return PENDING
            if found is not NEVER and holds(found, node.value):
                return node.value
        self.unfounded.append(node.value)
        return node.value

    def _happened(self, node: Happened, part: Part, indices: Indices) -> Json:
        time = self._time(part, node.moment, indices)
        if isinstance(time, Open):
            return False if time is NEVER else PENDING
        if time > self._seen.now:
            part.needs.append(Alarm(time))
        return time <= self._seen.now or PENDING

    def _result(self, node: Result, part: Part, indices: Indices) -> Json:
        outcome = self._time(part, node.write, indices)
        made = self.made.get(part.inputs[-1].key)
        return made.result if made else NEVER if outcome is NEVER else PENDING

    # Moments.

    def _asked(self, node: Asked, part: Part, indices: Indices) -> Json:
        if node.number < len(self._seen.asked):
            return When(self._seen.asked[node.number])
        part.needs.append(UserMessage())
        return PENDING

    def _on_the_clock(self, node: OnTheClock, part: Part, indices: Indices) -> Json:
        return When(node.time)

    def _later(self, node: Later, part: Part, indices: Indices) -> Json:
        when = self._get(part, node.moment, indices)
        return When(when.time + node.seconds, when.steps, when.is_sure) if isinstance(when, When) else when

    def _latest(self, node: Latest, part: Part, indices: Indices) -> Json:
        return _last_of(self._fill(part, node.moments, indices))

    def _earliest(self, node: Earliest, part: Part, indices: Indices) -> Json:
        times = [self._time(part, moment, indices) for moment in node.moments]
        first = min((time for time in times if not isinstance(time, Open)), default=math.inf)
        if PENDING not in times:
            return NEVER if math.isinf(first) else When(first)
        rivals = needs_of(*part.inputs)
        if first <= self._seen.now and all(need.through >= first for need in rivals if isinstance(need, Stream)):
            return When(first)
        part.needs += [Alarm(first)] if math.isfinite(first) else []
        return PENDING

    # Feeds.

    def _feed(self, node: Feed, part: Part, indices: Indices) -> Json:
        source, seen = node.source, self._seen
        since, args = self._get(part, node.since, indices), self._fill(part, source.args, indices)
        if since is NEVER or isinstance(args, Open):
            return NEVER if since is NEVER else args
        match = self._fill(part, source.match, indices)
        if source.notice_suffices and isinstance(match, Open):
            return match
        look = Look(source.app, source.function and seen.tool_name(source.app, source.function), args)
        stream = read_stream(source, look, match if isinstance(match, str) else "", seen, seen.told.get(part.key))
        part.needs.append(stream)
        closes = NEVER if node.closes is None else self._time(part, node.closes, indices)
        stream.closes = None if isinstance(closes, Open) else closes
        stream.since = since.time if isinstance(since, When) and not since.steps else None
        if isinstance(since, When) and since.steps and not stream.is_notified:
            part.needs.append(Alarm(since.time, since.steps))
        events = self._filtered(node, part, indices, stream)
        if events is NEVER:
            return NEVER
        if events is PENDING or stream.since is None:
            return PENDING
        closed = stream.closes is not None and stream.through >= stream.closes
        return Followed(stream, events, When(cast(float, closes)) if closed else None)

    def _filtered(self, node: Feed, part: Part, indices: Indices, stream: Stream) -> Json:
        is_notice = not stream.needs_reads
        inputs: list[Json] | Open = (
            [] if is_notice else self._fill(part, [each.inputs for each in node.filters], indices)
        )
        events = _in_window(stream, node.source.id_field)
        own = {
            made.args.get("content"): made.time for made in self._writes() if isinstance(made.args.get("content"), str)
        }
        events = [(time, record) for time, record in events if abs(own.get(record.get("content"), 0) - time) > ROUNDING]
        if isinstance(inputs, Open):
            return inputs if events or inputs is NEVER else events
        for each, known in zip(node.filters, inputs, strict=False):
            kept: list[Change] = []
            for time, record in events:
                verdict = self._call(part, each.keeps, record, [other for _, other in kept], *known)
                if verdict and verdict is not NEVER:
                    kept.append((time, {**record, "meaning": verdict} if each.gives_meaning else record))
            events = kept
        return events

    def _writes(self) -> list[Made]:
        return [*self._seen.made.values(), *self.made.values()]

    def _gathered(self, node: Gathered, part: Part, indices: Indices) -> Json:
        feed = self._get(part, node.feed, indices)
        if not isinstance(feed, Followed):
            return feed
        return [record for _, record in feed.events] if feed.closed else PENDING

    def _so_far(self, node: SoFar, part: Part, indices: Indices) -> Json:
        occurrence = cast("Event | EachEvent", node.occurrence)
        when = self._get(part, occurrence, indices)
        if not isinstance(when, When):
            return when
        events = self._events_to(occurrence, part, indices)
        return events if isinstance(events, Open) else [record for _, record in events]

    def _occurrence(self, node: Event | EachEvent, part: Part, indices: Indices) -> Json:
        events = self._events_to(node, part, indices)
        return events if isinstance(events, Open) else When(events[-1][0])

    def _events_to(self, node: Event | EachEvent, part: Part, indices: Indices) -> list[Change] | Open:
        feed = self._get(part, node.feed, indices)
        inputs = self._fill(part, node.inputs, indices) if isinstance(node, Event) else ()
        if isinstance(known := _all_known([feed, inputs]), Open):
            return known
        events = cast(Followed, feed).events
        if isinstance(node, EachEvent):
            index = indices[node]
            return PENDING if index is None or index >= len(events) else events[: index + 1]
        for count in range(node.count, len(events) + 1):
            records = [record for _, record in events[:count]]
            verdict = node.test is None or self._call(part, node.test, records, *inputs)
            if verdict and verdict is not NEVER:
                return events[:count]
        return NEVER if feed.closed else PENDING

    # Steps.

    def _applies(self, node: Write | Block, part: Part, indices: Indices) -> bool | Open:
        found = [(guard, self._get(part, guard, indices)) for guard in node.within]
        if any(value is NEVER or not (value or isinstance(guard, Variable)) for guard, value in found):
            return NEVER
        return PENDING if any(value is PENDING for _, value in found) else True

    def _write(self, node: Write, part: Part, indices: Indices) -> Json:
        if (applies := self._applies(node, part, indices)) is NEVER:
            return NEVER
        due = _last_of(self._fill(part, [*node.after, *([] if node.at is None else [node.at])], indices))
        if due is NEVER or (args := self._fill(part, node.args, indices)) is NEVER:
            return NEVER
        step = Step(part.key, node, self._seen.tool_name(node.app, node.function), None if args is PENDING else args)
        step.due = due if isinstance(due, When) and applies is True else None
        if step.args is not None and step.due and not step.due.steps and (made := self._claim(step.tool, step.args)):
            self.made[part.key] = made
            return When(made.time)
        part.needs.append(step)
        by = PENDING if node.by is None else self._part(node.by, indices).outcome
        step.deadline = by.time if isinstance(by, When) else None
        rival = NEVER if node.unless is None else self._get(part, node.unless, indices)
        if isinstance(rival, When) and not rival.steps:
            if step.due and rival.time < step.due.time:
                return NEVER
        elif rival is not NEVER:
            step.unless = part.inputs[-1]
            step.is_in_doubt = not (step.due and self._is_clear(step.unless, step.due))
            if step.is_in_doubt and not self._is_up_to_date(step.unless):
                return PENDING
        if step.args is None or step.due is None:
            return PENDING
        at = None if node.at is None else self._part(node.at, indices).outcome
        step.is_ready, step.is_fixed = True, isinstance(at, When) and not at.steps
        return When(max(step.due.time, self._soon), (step,), step.due.is_sure and not step.is_in_doubt)

    def _is_up_to_date(self, event: Part) -> bool:
        """Nothing that has been announced is unread, so as far as anyone can know the event has not happened."""
        return not any(part.is_behind for part in unsettled(event))

    def _is_clear(self, event: Part, due: When) -> bool:
        streams = [need for need in needs_of(event) if isinstance(need, Stream)]
        is_past = not due.steps and due.time <= self._seen.now
        return is_past and self._is_up_to_date(event) and all(stream.through >= due.time for stream in streams)

    def _claim(self, tool: str, args: JsonObject, around: float | None = None) -> Made | None:
        """The receipt of this write that no other step has taken: the earliest, or the nearest to a reported time."""
        fitting = [
            made
            for made in self._seen.made.values()
            if made.tool == tool and made.id not in self._claimed and (made.is_own or self._seen.leads or around)
            if all(made.args.get(name) == value for name, value in args.items() if value is not None)
        ]
        found = min(fitting, key=lambda made: abs(made.time - (around or 0)), default=None)
        if found:
            self._claimed.add(found.id)
        return found

    def _block(self, node: Block, part: Part, indices: Indices) -> Json:
        if (applies := self._applies(node, part, indices)) is NEVER:
            return NEVER
        decided = self._get(part, node.condition, indices) if isinstance(node, Branch) else True
        done = self._round(node, part, indices)
        return PENDING if applies is PENDING or decided is PENDING else done

    def _round(self, node: Block, part: Part, indices: Indices) -> When | Open:
        ends = [end for step in node.steps if (end := self._get(part, step, indices)) is not NEVER]
        part.needs += [Alarm(end.time, end.steps) for end in ends if end is not PENDING and not end.is_sure]
        return _last_of(ends) if all(end is not PENDING and end.is_sure for end in ends) else PENDING

    def _loop(self, node: Loop, part: Part, indices: Indices) -> Json:
        return self._go_through(node, part, indices)[0]

    def _items(self, node: Items, part: Part, indices: Indices) -> Json:
        return self._go_through(node.loop, part, indices)[1]

    def _go_through(self, node: Loop, part: Part, indices: Indices) -> tuple[When | Open, list[Json] | Open]:
        """When the loop is over, and its items."""
        applies, over = self._applies(node, part, indices), self._get(part, node.over, indices)
        if applies is NEVER or over is NEVER:
            return NEVER, NEVER
        feed = over if isinstance(over, Followed) else None
        listed = [] if over is PENDING else cast(list[Json], over)
        items: list[Json] = [record for _, record in feed.events] if feed else listed
        closed: When | Open = feed.closed or PENDING if feed else PENDING if over is PENDING else When(0.0)
        ends: list[When | Open] = []
        for index in range(len(items)):
            ends.append(end := self._round(node, part, {**indices, node.item: index}))
            if feed and node.quiet is not None and isinstance(end, When):
                limit = max(end.time, feed.events[index][0]) + node.quiet
                following = feed.events[index + 1][0] if index + 1 < len(items) else math.inf
                if not end.steps and min(following, feed.stream.through + ROUNDING) > limit:
                    items, closed = items[: index + 1], When(limit)
                    break
                part.needs += [Alarm(limit, end.steps)] if math.isinf(following) else []
        if closed is PENDING:
            self._round(node, part, {**indices, node.item: None})
        if applies is PENDING or closed is PENDING:
            return PENDING, PENDING
        return _last_of(_all_known([closed, *ends])), items


_RULES: dict[type[Node], str] = {
    **dict.fromkeys([Computed, *Computed.__subclasses__()], "_computed"),
    **dict.fromkeys([Block, *Block.__subclasses__()], "_block"),
    Variable: "_variable",
    ForEach: "_for_each",
    Read: "_read",
    Pages: "_pages",
    Sought: "_sought",
    Happened: "_happened",
    Result: "_result",
    Asked: "_asked",
    OnTheClock: "_on_the_clock",
    Later: "_later",
    Latest: "_latest",
    Earliest: "_earliest",
    Feed: "_feed",
    Gathered: "_gathered",
    SoFar: "_so_far",
    Event: "_occurrence",
    EachEvent: "_occurrence",
    Write: "_write",
    Loop: "_loop",
    Items: "_items",
}


def holds(data: Json, value: str) -> bool:
    return to_json(value)[1:-1].casefold() in to_json(data).casefold()


def _all_known(values: list[Json]) -> Json:
    if any(value is NEVER for value in values):
        return NEVER
    return PENDING if any(value is PENDING for value in values) else values


def _last_of(moments: Sequence[When] | Open) -> When | Open:
    if isinstance(moments, Open):
        return moments
    steps = tuple(dict.fromkeys(step for when in moments for step in when.steps))
    return When(max((when.time for when in moments), default=0.0), steps, all(when.is_sure for when in moments))


def _total(page: Any) -> int | None:
    figures: JsonObject = {**page, **page.get("metadata", {})} if isinstance(page, dict) else {}  # pyright: ignore
    return next((figures[name] for name in ("total", "total_emails", "conversation_length") if name in figures), None)


def _in_window(stream: Stream, id_field: str) -> list[Change]:
    since, closes = stream.since or math.inf, stream.closes or math.inf
    inside = [(time, record) for time, record in stream.changes if since - ROUNDING <= time <= closes + ROUNDING / 2]
    if stream.source.shows != "state" or not stream.needs_reads or stream.since is None:
        return inside
    at_first = {str(record.get(id_field)): (since, record) for time, record in stream.changes if time <= since}
    return [*at_first.values(), *((time, record) for time, record in inside if time > since)]
