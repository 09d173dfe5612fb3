"""Works out, from a prompt alone, which parts of the script have happened."""

from typing import NamedTuple

from ...environment.scenarios.placeholders import resolve
from ...protocols.base import Json, JsonObject, to_json
from ...teams.context.rendering import present, shorten
from .script import Happening, Script, Write
from .view import Made, Sight, View, moment


class Fact(NamedTuple):
    time: float
    value: Json = None
    receipt: str | None = None


class Knowledge:
    def __init__(self, script: Script, view: View) -> None:
        self._script, self._view = script, view
        self.facts = {label: Fact(*told) for label, told in view.told.items()}
        self.facts.update(zip(script.user_messages, map(Fact, view.user_times), strict=False))
        self.heard: dict[str, float] = {}
        """When the latest notification came that may have been this event's."""
        made = [view.made[id] for id in sorted(view.made, key=lambda id: int(id.partition("#")[2]))]
        # Turns first, since they date the events; events next, since writes are told apart by their ids.
        self._place([one for one in made if one.tool in (ending.tool for ending in script.endings.values())])
        self.turn = sum(ending.label in self.facts for ending in script.endings.values())
        self._spot_events()
        self._place(made)
        self._recall_toggles()

    def args_of(self, write: Write) -> JsonObject:
        return resolve(write.args, {label: self.facts[label].value for label in write.uses if label in self.facts})

    def began(self, turn: int) -> float:
        opener = self._script.endings[turn - 1].label if turn - 1 in self._script.endings else "u1"
        return self.facts[opener].time if opener in self.facts else self._view.now

    def _place(self, made: list[Made]) -> None:
        placed = {fact.receipt for fact in self.facts.values()}
        open_writes = [write for write in self._script.writes.values() if write.label not in self.facts]
        for one in made:
            if one.receipt not in placed and (write := next((w for w in open_writes if self._is(w, one)), None)):
                open_writes.remove(write)
                self.facts[write.label] = Fact(one.time, one.result, one.receipt)

    def _is(self, write: Write, made: Made) -> bool:
        if write.tool != made.tool:
            return False
        unknown = {
            name
            for name, value in write.args.items()
            if any(f"{{{{{label}" in str(value) for label in write.uses if label not in self.facts)
        }
        wanted = present(**{name: value for name, value in self.args_of(write).items() if name not in unknown})
        return all(made.args.get(name) in (value, shorten(value)) for name, value in wanted.items())

    def _spot_events(self) -> None:
        notices = sorted(self._view.notices.values(), key=lambda notice: notice["at"])
        used_notices: set[str] = set()
        used_records: set[str] = set()
        toggled: dict[str, float] = {}
        for event in self._script.happenings.values():
            if event.turn > self.turn:
                continue
            since = self.began(event.turn) - 1
            mine = [notice for notice in notices if event.is_announced_by(notice) and moment(notice["at"]) >= since]
            notice = next((notice for notice in mine if notice["id"] not in used_notices), None)
            if notice:
                used_notices.add(notice["id"])
                self.heard[event.label] = moment(mine[-1]["at"])
            announced = moment(notice["at"]) if notice else None
            flag = event.clue and event.clue.toggles
            if event.clue:
                fact = self._find(event, max(since, toggled.get(flag or "", since)), announced, used_records)
            else:
                fact = Fact(announced) if announced else None
            if fact:
                self.facts.setdefault(event.label, fact)
            if flag:
                toggled[flag] = self.facts[event.label].time + 0.5 if event.label in self.facts else float("inf")

    def _recall_toggles(self) -> None:
        """A cut history loses the read that showed a flag change, but a write that waited on the change proves it."""
        toggles = {label for label, event in self._script.happenings.items() if event.clue and event.clue.toggles}
        proven = {
            label: Fact(made.time)
            for write in reversed(self._script.writes.values())
            if (made := self.facts.get(write.label))
            for label in toggles.intersection(write.parents)
            if label not in self.facts or self.facts[label].time > made.time
        }
        if proven:
            for label in toggles.difference(self._view.told):
                self.facts.pop(label, None)
            self.facts.update(proven)
            self._spot_events()

    def _find(self, event: Happening, since: float, announced: float | None, used: set[str]) -> Fact | None:
        """An event's first sight, dated by its record, else by its notification, else by when it was seen."""
        assert event.clue
        for sight in self._view.sights:
            if sight.app != event.app or sight.time < since:
                continue
            if event.clue.gone and self._is_gone(event, sight):
                return Fact(announced or sight.time)
            dated: list[tuple[float, Json]] = []
            for value, time in event.sightings(sight.data):
                if time is None:
                    return Fact(announced or sight.time, value)
                if time >= since and str(value) not in used:
                    dated.append((time, value))
            if dated:
                time, value = min(dated)
                used.add(str(value))
                return Fact(time, value)
        return None

    def _is_gone(self, event: Happening, sight: Sight) -> bool:
        assert event.clue and event.clue.gone and event.probe
        if sight.tool:
            return sight.tool == event.probe.tool and event.clue.gone not in to_json(sight.data)
        return any(event.clue.gone in to_json(change.get("removed")) for change in sight.data)
