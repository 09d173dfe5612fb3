"""One agent's share of the script at one moment, and the part of it that the agent can do itself."""

import math
from dataclasses import dataclass
from datetime import UTC

from ...protocols.base import Json, JsonObject, to_json
from ...protocols.model import ToolCall
from ...teams.context.rendering import present, stamp
from .knowledge import Knowledge
from .script import Happening, Read, Script, Write
from .view import View

POLL_SECONDS = 5.0
LOOK_SECONDS = 12.0
"""Looks that take a model call are rarer, or a long watch would use up the agent's steps."""
ROUNDING = 2.0
"""Prompts give times to the second, so stay this far inside a window."""


def call(name: str, /, **args: Json) -> ToolCall:
    return ToolCall(name=name, args=present(**args))


@dataclass
class _Slot:
    """When a write of this reply will be made: on landing, or by the order with this id."""

    time: float
    order: "_Timer | None" = None


@dataclass
class _Timer:
    start: "str | _Timer"
    delay: float
    writes: list[Write]

    @property
    def id(self) -> str:
        return ",".join(write.label for write in self.writes)


class Situation:
    def __init__(self, script: Script, view: View, known: Knowledge, writes: list[Write], latency: float) -> None:
        self.script, self.view, self.known, self.latency = script, view, known, latency
        self.facts = known.facts
        self.landing = view.now + latency
        self.has_orders = "schedule" in view.tools
        covered = {label for id in view.open_ids for label in id.rpartition("|")[2].split(",")}
        self.unmade = [write for write in writes if write.label not in self.facts]
        self.todo = [write for write in self.unmade if write.label not in covered]
        self.slots: dict[str, _Slot] = {}
        self.wake_at = math.inf
        """When this agent's next call must begin."""
        self.needs_results = False

    def can_make(self, write: Write) -> bool:
        return "message_user" in self.view.tools if write.ends_turn else write.tool in self.view.tools

    def due(self, write: Write, times: dict[str, float]) -> float:
        """`times` has the parents that are planned rather than done."""
        ready = max(times[label] if label in times else self.facts[label].time for label in write.parents)
        return ready + write.wait if write.at is None or write.early is None else write.at

    def is_due(self, write: Write, due: float, at: float) -> bool:
        return due - at <= max(0.0, (write.early or 0.0) - ROUNDING)

    def unseen(self, writes: list[Write]) -> list[Happening]:
        labels = dict.fromkeys(label for write in writes for label in write.needs if label not in self.facts)
        return [self.script.happenings[label] for label in labels if label in self.script.happenings]

    def is_worth_a_look(self, event: Happening, key: str) -> bool:
        looked = self.view.looked.get(key, -math.inf)
        if event.label in self.view.brief.get("events", []):  # asked to look, once
            return math.isinf(looked)
        if event.notifies:
            return self.known.heard.get(event.label, -math.inf) > looked
        if looked + LOOK_SECONDS > self.landing:
            self.wake_at = min(self.wake_at, looked + LOOK_SECONDS)
        return looked + LOOK_SECONDS <= self.landing

    def own_writes(self) -> list[ToolCall]:
        """The writes that can be made on landing, then orders for those whose time and arguments are known."""
        calls: list[ToolCall] = []
        timers: list[_Timer] = []
        for write in filter(self.can_make, self.todo):
            is_unread = write.app in self.script.look_ups and write.app not in self.view.read_apps
            if is_unread or not all(label in self.facts or label in self.slots for label in write.needs):
                continue
            if any(label not in self.facts for label in write.uses):
                self.needs_results |= all(label in self.facts or not self.slots[label].order for label in write.uses)
                continue
            due = self.due(write, {label: slot.time for label, slot in self.slots.items()})
            before = [self.slots[label] for label in write.needs if label in self.slots]
            last = max(before, key=lambda slot: slot.time, default=_Slot(self.landing))
            if self.is_due(write, due, last.time):
                self.slots[write.label] = last
                last.order.writes.append(write) if last.order else calls.append(self._call(write))
            elif self.has_orders:
                start = last.order or ("last_write" if before else None)
                timer = (
                    _Timer(start, round(due - last.time, 3), [write]) if start else _Timer(stamp(due, UTC), 0, [write])
                )
                twin = next(
                    (other for other in timers if (other.start, other.delay) == (timer.start, timer.delay)), None
                )
                twin.writes.append(write) if twin else timers.append(timer)
                self.slots[write.label] = _Slot(due, twin or timer)
            else:
                self.wake_at = min(self.wake_at, due - self.latency - min(ROUNDING, write.early or 0))
        return [*calls, *map(self._schedule, timers)]

    def _call(self, write: Write) -> ToolCall:
        args = self.known.args_of(write)
        return (
            call("message_user", text=args.get("content") or " ")
            if write.ends_turn
            else ToolCall(name=write.tool, args=args)
        )

    def _schedule(self, timer: _Timer) -> ToolCall:
        calls = [{"tool": made.name, "args": made.args} for made in map(self._call, timer.writes)]
        start = timer.start if isinstance(timer.start, str) else timer.start.id
        # The end of a turn must wake the agent if another turn follows, since that one has to be set up.
        goes_on = any(write.ends_turn and write.turn + 1 < self.script.turns for write in timer.writes)
        return call(
            "schedule", id=timer.id, start=start, delay=timer.delay, calls=calls, wake="me" if goes_on else None
        )

    def own_probes(self, events: list[Happening]) -> list[ToolCall]:
        probes = [
            event.probe
            for event in events
            if event.probe and event.probe.tool in self.view.tools and self.is_worth_a_look(event, event.probe.tool)
        ]
        return _reads(sorted(probes, key=lambda probe: self.view.looked.get(probe.tool, 0.0)))

    def look_ups(self, writes: list[Write]) -> list[ToolCall]:
        """Reads in the apps that these writes are in, unless looking for their events will read there anyway."""
        unread = [write for write in writes if self.can_make(write) and write.app not in self.view.read_apps]
        probed = {event.app for event in self.unseen(unread) if event.probe}
        ready = {
            write.app
            for write in unread
            if not self.unseen([write]) and all(label in self.facts for label in write.needs)
        }
        apps = [write.app for write in unread if write.app in ready or write.app not in probed]
        return _reads([self.script.look_ups[app] for app in apps if app in self.script.look_ups])

    def watches(self, events: list[Happening], wake: str, turn: int) -> list[ToolCall]:
        start = stamp(self.known.began(turn) - 1, UTC) if turn <= self.known.turn else "now"
        wanted: dict[str, JsonObject] = {}
        for event in events:
            probe = event.probe
            key = f"{event.app}|{probe.tool if probe else ''}|{'' if event.notifies else to_json(probe and probe.args)}"
            fetch = probe and {"tool": probe.tool, "args": probe.args}
            wanted[f"see|{key}|{wake}|"] = (
                {"app": event.app, "fetch": fetch} if event.notifies else {"fetch": fetch, "poll": POLL_SECONDS}
            )
        return [
            call("watch", id=id, start=start, wake=wake, **how)
            for id, how in wanted.items()
            if id not in self.view.open_ids
        ]

    def cancel_watches(self) -> list[ToolCall]:
        return [call("cancel", id=id) for id in self.view.open_ids if id.startswith("see|")]

    def wait(self, *, for_write: bool = False) -> ToolCall:
        seconds = None if math.isinf(self.wake_at) else round(max(0.0, self.wake_at - self.landing), 3)
        return call("wait", seconds=seconds, for_write=for_write or None)

    def summary(self) -> str:
        return to_json({label: list(fact) for label, fact in self.facts.items()})


def _reads(reads: list[Read]) -> list[ToolCall]:
    distinct = {to_json([read.tool, read.args]): read for read in reads}
    return [ToolCall(name=read.tool, args=read.args) for read in distinct.values()]
