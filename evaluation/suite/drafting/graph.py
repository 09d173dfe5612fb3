"""An event graph being written.

The graphs keep to these rules, so that they load in Gaia2 and no correct agent fails them:

- A change in the world hangs on a user message or a message to the user, never on another write.
- It is either waited for, or over at least 15 s before a correct agent could end the turn.
- A write has every event that it depends on among its ancestors.
- A write timed from the task's start has no other write as its latest parent, since that one may be 25 s late.
- Identical writes form a chain.
"""

from typing import Literal

from ....environment.scenarios.scenario import ScenarioEvent
from .calls import Call

UNTIMED = 1
AT_ONCE = 2


class GraphDraft:
    def __init__(self) -> None:
        self._events: list[ScenarioEvent] = []
        self._due: dict[str, float] = {}
        self._turn_writes: dict[str, tuple[str, ...]] = {}

    def happen(self, change: Call, anchor: str, delay: int) -> str:
        return self._add("env", change, (anchor,), delay)

    def expect(self, write: Call, *after: str, delay: float = UNTIMED, at_latest: bool = False) -> str:
        event_id = self._add("expected", write, after, delay, "before" if at_latest else None)
        self._turn_writes[event_id] = after
        return event_id

    def expect_at(self, write: Call, anchor: str, offset: int, *after: str) -> str:
        """A write due `offset` seconds after the anchor, which rests on the events `after`."""
        parents = after or (anchor,)
        delay = self._due[anchor] + offset - max(self._due[parent] for parent in parents)
        return self.expect(write, *parents, delay=delay)

    def close(self, message: Call, *after: str) -> str:
        """End the turn after all its writes."""
        writes = self._turn_writes
        # ARE's loader mistimes a chain that an event joins, and then refuses the message as coming before the chain's
        # end, unless the message names every write.
        joined = any(len({parent in writes for parent in parents}) > 1 for parents in writes.values())
        last = [write for write in writes if joined or not any(write in parents for parents in writes.values())]
        event_id = self.expect(message, *after, *last)
        writes.clear()
        return event_id

    def _add(
        self,
        kind: Literal["user", "env", "expected"],
        call: Call,
        after: tuple[str, ...],
        delay: float,
        comparator: Literal["before"] | None = None,
    ) -> str:
        event_id = f"{kind}-{len(self._events) + 1:02}"
        self._due[event_id] = max((self._due[parent] for parent in after), default=0) + delay
        self._events.append(
            ScenarioEvent(
                event_id,
                kind,
                call.app,
                call.function,
                call.args,
                after=after,
                delay=float(delay),
                comparator=comparator,
                checks=call.checks,
            )
        )
        return event_id
