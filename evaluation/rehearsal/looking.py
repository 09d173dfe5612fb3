"""The reads that an agent makes itself or by an order, and how it follows each feed."""

import math
from dataclasses import dataclass, field

from ...protocols.base import JsonObject
from ...protocols.model import ToolCall
from ..plans.feeds import Event, Gathered
from ..plans.observations import Look
from ..plans.parts import Followed, Part
from ..plans.streams import Stream
from .memory import EXPERT, look_of
from .situation import Situation, call, stamp

POLL_SECONDS = 5.0
LOOK_SECONDS = 12.0
"""Looks that take a model call are rarer, or a long watch would use up the agent's steps."""
_REFUSALS = 2


@dataclass
class Following:
    """The feeds that one read serves."""

    look: Look
    parts: list[Part] = field(default_factory=list[Part])
    streams: list[Stream] = field(default_factory=list[Stream])

    @property
    def id(self) -> str:
        return f"watch {self.look.key}"

    @property
    def is_notified(self) -> bool:
        return all(stream.is_notified for stream in self.streams)


@dataclass
class Looking:
    now: Situation
    reads: list[ToolCall] = field(default_factory=list[ToolCall])
    orders: dict[str, ToolCall] = field(default_factory=dict[str, ToolCall])
    """Every order that reads and is wanted, whether or not it is set already."""
    to_read: list[Following] = field(default_factory=list[Following])
    to_watch: list[Following] = field(default_factory=list[Following])
    """The same, for executors."""

    def plan(self) -> None:
        groups: dict[str, Following] = {}
        for part in self.now.open:
            if not part.is_pattern and (stream := part.stream):
                group = groups.setdefault(stream.look.key + str(stream.needs_reads), Following(stream.look))
                group.parts.append(part)
                group.streams.append(stream)
        for group in groups.values():
            self._look_for_owner(group) if self.now.brief else self._follow(group)
        for part, look in self.now.looks:
            if (look.at or 0) < self.now.horizon:
                self._read(look, by_order=look.at is not None or self.now.is_pressed(part))

    def _read(self, look: Look, *, by_order: bool) -> bool:
        now = self.now
        is_own, is_due = look.tool in now.tools, look.at is None or look.at <= now.landing
        id = f"read {look.key}" + ("" if look.at is None else f" {look.at:.0f}")
        is_ordered = id in now.open_orders
        if is_own and is_due and not is_ordered:
            if look.key not in now.reading:
                self.reads.append(ToolCall(name=look.tool, args=look.args))
        elif (by_order or is_ordered) and now.can_order(look.app, look.tool):
            prepared = [{"tool": look.tool, "args": look.args}]
            self.orders[id] = call("schedule", id=id, start=look.at and stamp(look.at), calls=prepared, wake="me")
        elif is_own:
            now.wake_by((look.at or 0) - now.latency)
            return True
        else:
            return False
        now.reading.add(look.key if is_due else id)
        return True

    def _look_for_owner(self, group: Following) -> None:
        after = (self.now.brief and self.now.brief.read_after) or -math.inf
        is_behind = any(stream.unread or stream.looked < after for stream in group.streams if stream.needs_reads)
        if is_behind and not self._read(group.look, by_order=True):
            self.to_read.append(group)

    def _follow(self, group: Following) -> None:
        now, look, first = self.now, group.look, group.streams[0]
        holder, is_batched = now.holder(look.app), False
        is_refused = now.memory.failures[group.id] >= _REFUSALS
        if now.has_orders and (not first.needs_reads or now.can_order(look.app, look.tool)):
            is_batched = self._watch(group)
            is_due = any(self._is_missed(stream) for stream in group.streams) and not is_batched
        elif now.has_orders and holder and not holder.endswith(EXPERT) and not is_refused:
            self.to_watch.append(group)
            is_due = False
        else:
            is_due = first.needs_reads and any([self._is_worth_a_look(stream) for stream in group.streams])  # noqa: C419
        if is_due and not self._read(look, by_order=True):
            self.to_read.append(group)
        for stream in group.streams:
            is_told = stream.is_notified or stream.is_watched or now.has_orders
            if stream.closes and stream.closes > now.seen.now and is_told and not is_batched:
                now.wake_by(stream.closes)

    def _is_missed(self, stream: Stream) -> bool:
        """Its watch was there, and has not brought what a notification announced."""
        return (
            stream.is_watched
            and bool(stream.unread)
            and any(id in self.now.open_orders for id in self.orders if look_of(id) == stream.look.key)
        )

    def _is_worth_a_look(self, stream: Stream) -> bool:
        if stream.needs_baseline:
            return True
        if stream.is_notified or stream.since is None:
            return bool(stream.unread) and stream.since is not None
        due = min(max(stream.looked, stream.since) + LOOK_SECONDS, stream.closes or math.inf)
        if due > self.now.landing:
            self.now.wake_by(due - self.now.latency)
        return due <= self.now.landing

    def _watch(self, group: Following) -> bool:
        """True if the watch holds its matches back, until there are enough or the time is up."""
        now = self.now
        how, start = watch_arguments(now, group)
        matches = {stream.match for stream in group.streams}
        if group.is_notified and len(matches) == 1 and (match := matches.pop()):
            how["match"] = match
        batch = self._batch(group, start) if group.is_notified and not now.is_bridging else {}
        id = " ".join([group.id, *filter(None, [how.get("match")]), *(name for name in batch if name != "for_seconds")])
        self.orders[id] = call("watch", id=id, start=stamp(start), **how, **batch)
        return bool(batch)

    def _batch(self, group: Following, start: float) -> JsonObject:
        users = [part.node for part in self.now.open if any(feed in part.inputs for feed in group.parts)]
        closes = {stream.closes for stream in group.streams}
        end = min(time or math.inf for time in closes)
        if end <= self.now.seen.now or not users:
            return {}
        if all(isinstance(user, Gathered) for user in users) and len(closes) == 1 and math.isfinite(end):
            return {"collect": True, "for_seconds": round(end - start, 3)}
        feed, counts = (
            group.parts[0].outcome,
            [user.count for user in users if isinstance(user, Event) and not user.test],
        )
        if len(group.parts) == 1 and isinstance(feed, Followed) and len(counts) == len(users) and math.isinf(end):
            missing = min(counts) - len(feed.events)
            return {"count": missing} if missing > 1 else {}
        return {}


def watch_arguments(now: Situation, group: Following) -> tuple[JsonObject, float]:
    """What to watch, and from when."""
    how, start = _what_to_watch(now, group)
    return {**how, "for_seconds": round(now.horizon - start, 3)} if now.is_bridging else how, start


def _what_to_watch(now: Situation, group: Following) -> tuple[JsonObject, float]:
    look, began = group.look, now.seen.asked[0]
    fetch = {"tool": look.tool, "args": look.args} if group.streams[0].needs_reads else None
    if group.is_notified:
        read_up_to = min(
            max([stream.looked, *(time + 0.01 for time, _ in stream.changes if not fetch)]) for stream in group.streams
        )
        return {"app": look.app, "fetch": fetch}, max(began, read_up_to - 0.0005)
    # A watch shows the state that it begins from only if it begins late.
    wants_state = any(stream.source.shows in ("state", "dated") for stream in group.streams)
    return {"fetch": fetch, "poll": POLL_SECONDS}, began - (POLL_SECONDS + 1 if wants_state else 0)
