"""Pairs the events that one turn should hold with the actions that it does hold."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Literal, TypeAlias

from ..environment.scenarios.placeholders import placeholder, resolve
from ..protocols.base import JsonObject
from ..protocols.events import Action
from .arguments import Fit, compare
from .judge import Answer, Judge, JudgeFault, Question
from .lookup import Lookup, nearest_first
from .reference import Reference, Step, ends_turn

# Less than the clock's resolution, and more than the rounding of an epoch-sized float.
_TOLERANCE = 5e-7
_SEARCH_BUDGET = 20_000

Status: TypeAlias = Literal["matched", "undecided", "failed"]
Places: TypeAlias = dict[str, int]
"""Where in the log each event happened: its match, or else its nearest miss."""


@dataclass(frozen=True)
class Window:
    anchor: float | None = None
    opens: float | None = None
    closes: float | None = None

    def missed_by(self, time: float) -> float:
        """Seconds late if positive, seconds early if negative."""
        if self.closes is not None and time > self.closes + _TOLERANCE:
            return time - self.closes
        if self.opens is not None and time < self.opens - _TOLERANCE:
            return time - self.opens
        return 0.0


class Hearing:
    """One verdict's use of the judge. After a fault it asks no more, and the text stays open."""

    def __init__(self, judge: Judge | None) -> None:
        self._judge = judge
        self.answers: dict[Question, Answer] = {}
        self.fault: str | None = None

    async def ask(self, question: Question) -> None:
        if self._judge and not self.fault and question not in self.answers:
            try:
                self.answers[question] = await self._judge.ask(question)
            except JudgeFault as fault:
                self.fault = str(fault)


@dataclass
class Pairing:
    places: Places
    status: dict[str, Status] = field(default_factory=dict[str, Status])
    """Of each expected write."""
    met_open_text: bool = False

    @property
    def complete(self) -> bool:
        return "failed" not in self.status.values()


class Turn:
    """`log` holds an episode's kept actions in time order, and `span` says which are this turn's.

    `failures` holds the scenario events that raised an error, by id.
    """

    def __init__(
        self,
        reference: Reference,
        steps: Sequence[Step],
        log: Sequence[Action],
        span: range,
        hearing: Hearing,
        failures: Mapping[str, Action],
    ) -> None:
        self.reference = reference
        self.steps = steps
        self.writes = [step for step in steps if step.kind == "expected"]
        self.log = log
        self.span = span
        self.hearing = hearing
        self.failures = failures
        self._fits: dict[tuple[Hashable, int], Fit] = {}
        self._sent_verbatim: dict[Hashable, bool] = {}
        self._made: dict[tuple[str, str], list[int]] = defaultdict(list)
        self._wanted: dict[tuple[str, str], list[Step]] = defaultdict(list)
        for index in span:
            if log[index].source == "agent":
                self._made[reference.tool(log[index])].append(index)
        for step in self.writes:
            self._wanted[reference.tool(step)].append(step)
        self._lookups = {
            tool: Lookup(reference, wanted, {index: log[index].args for index in self._made[tool]})
            for tool, wanted in self._wanted.items()
        }
        self._steps_after = {step.id: n for wanted in self._wanted.values() for n, step in enumerate(reversed(wanted))}

    def counts(self, call: Step | Action) -> tuple[int, int]:
        """How many calls of this tool the turn should hold, and how many it holds."""
        tool = self.reference.tool(call)
        return len(self._wanted[tool]), len(self._made[tool])

    @property
    def end(self) -> Action | None:
        """The message to the user that ended the turn."""
        last = self.log[self.span[-1]] if self.span else None
        return last if last and ends_turn(last) else None

    def window(self, step: Step, places: Places) -> Window:
        anchor = self._anchor(step, places)
        due = step.at if step.at is not None else None if anchor is None else anchor + step.delay
        if due is None or not step.timed:
            return Window(anchor)
        return Window(
            anchor,
            None if step.comparator == "before" else due - step.early,
            None if step.comparator == "after" else due + step.late,
        )

    def _anchor(self, step: Step, places: Places) -> float | None:
        """When the parent that came last in the reference run happened in this one."""
        if not step.after:
            return self.reference.start_time
        dues = {parent: self.reference.by_id[parent].due for parent in step.after}
        last = max(dues.values())
        latest = [parent for parent, due in dues.items() if due == last]
        return max(self.log[places[parent]].time for parent in latest) if all(p in places for p in latest) else None

    def overtaken(self, step: Step, index: int, places: Places) -> Step | None:
        """A parent that this action did not wait for. A parent write that is missing fails on its own account."""
        for parent in map(self.reference.by_id.__getitem__, step.after):
            if places[parent.id] >= index if parent.id in places else parent.kind != "expected":
                return parent
        return None

    def expected(self, step: Step, places: Places) -> JsonObject:
        """The step's arguments, with placeholders filled from this run wherever it has the value."""
        results = {event: self.log[places[event]].result for event in self._linked(step) if event in places}
        live = resolve(step.links, results)
        return step.args | {name: value for name, value in live.items() if value != step.links[name]}

    def _linked(self, step: Step) -> list[str]:
        return [found[0] for link in step.links.values() if (found := placeholder(link, self.reference.by_id))]

    def fit(self, step: Step, index: int, places: Places) -> Fit:
        """How the arguments compare, with whatever the judge has said so far."""
        fit = self._compared(step, index, places)
        if fit.question is None:
            return fit
        if self._swapped(step, index, places):
            return Fit("content", f"{fit.problem}; those are the words of another expected write")
        if answer := self.hearing.answers.get(fit.question):
            said = f": {answer.reason[:300].rstrip('.')}" if answer.reason else ""
            return Fit() if answer.verdict == "pass" else Fit("content", f"{fit.problem}. The judge refused it{said}")
        return fit

    def _variant(self, step: Step, places: Places) -> Hashable:
        """A step's arguments depend on which actions its placeholders stand for."""
        return (step.id, *map(places.get, self._linked(step))) if step.links else step.id

    def _compared(self, step: Step, index: int, places: Places) -> Fit:
        if (key := (self._variant(step, places), index)) not in self._fits:
            self._fits[key] = compare(self.reference, step, self.expected(step, places), self.log[index].args)
        return self._fits[key]

    def _swapped(self, step: Step, index: int, places: Places) -> bool:
        """This write's words were sent in some other action, and this action is another write word for word."""
        lookup = self._lookup(step)
        if (key := self._variant(step, places)) not in self._sent_verbatim:
            sent = lookup.writes_for(step)
            self._sent_verbatim[key] = any(self._compared(step, made, places).certain for made in sent)
        others = (other for other in lookup.steps_for(index) if other is not step and not other.checks)
        return self._sent_verbatim[key] and any(self._compared(other, index, places).certain for other in others)

    def _lookup(self, step: Step) -> Lookup:
        return self._lookups[self.reference.tool(step)]

    def _in_time(self, step: Step, places: Places, taken: set[int]) -> Iterator[int]:
        window = self.window(step, places)
        for index in self._lookup(step).writes_for(step):
            if not (index in taken or window.missed_by(self.log[index].time) or self.overtaken(step, index, places)):
                yield index

    async def pair(self, earlier: Places) -> Pairing:
        """Gaia2's greedy matching. It goes on after a failure, so that later writes get their windows too."""
        pairing = await self._greedy(earlier, set())
        if pairing.complete:
            return pairing
        if pairing.met_open_text and self.counts_agree:
            # The failure may come from our guess at what a judge would say. It stands only if no answer avoids it.
            found, exhausted = self._search(earlier, greedy=True)
            if found is not None:
                return found
            if not exhausted:
                pairing.status = {name: "undecided" if s == "failed" else s for name, s in pairing.status.items()}
                return pairing
        # Once more, so that no write is blamed on an action that turned out to match another.
        matched = {pairing.places[name] for name, status in pairing.status.items() if status != "failed"}
        return await self._greedy(earlier, matched)

    @property
    def counts_agree(self) -> bool:
        return all(wanted == made for wanted, made in map(self.counts, self.writes))

    def alternative(self, earlier: Places) -> Pairing | None:
        """A full matching that the greedy one missed."""
        return self._search(earlier, greedy=False)[0] if self.counts_agree else None

    async def _greedy(self, earlier: Places, spoken_for: set[int]) -> Pairing:
        pairing, taken = Pairing(dict(earlier)), set[int]()
        places = pairing.places
        untaken = Counter({tool: len(made) for tool, made in self._made.items()})
        unblamed = {tool: [index for index in made if index not in spoken_for] for tool, made in self._made.items()}
        for step in self.writes:
            tool = self.reference.tool(step)
            index, open_text = await self._first_match(step, places, taken)
            status: Status = "matched"
            pairing.met_open_text |= bool(open_text)
            if index is None:
                status, index = "undecided", self._meant_for(step, open_text, pairing, untaken[tool])
            if index is None:
                status, index = "failed", self._nearest_miss(step, pairing, unblamed[tool])
            pairing.status[step.id] = status
            if index is not None:
                places[step.id] = index
                if (place := _place_in(unblamed[tool], index)) is not None:
                    del unblamed[tool][place]
                if status != "failed":
                    taken.add(index)
                    untaken[tool] -= 1
        return pairing

    async def _first_match(self, step: Step, places: Places, taken: set[int]) -> tuple[int | None, list[int]]:
        """The earliest action that is certain to match, and those before it that only a judge could settle."""
        open_text: list[int] = []
        for index in self._in_time(step, places, taken):
            if question := self.fit(step, index, places).question:
                await self.hearing.ask(question)
            if (fit := self.fit(step, index, places)).certain:
                return index, open_text
            if fit.question:
                open_text.append(index)
        return None, open_text

    def _nearest_miss(self, step: Step, pairing: Pairing, free: Sequence[int]) -> int | None:
        window = self.window(step, pairing.places)

        def missed_by(index: int) -> float:
            return window.missed_by(self.log[index].time)

        distances: dict[int, tuple[int, float]] = {}
        for index in self._lookup(step).writes_for(step):
            if (
                _place_in(free, index) is not None
                and (fit := self.fit(step, index, pairing.places)).cause != "arguments"
            ):
                distances[index] = 2 if fit.cause else 1 if fit.question else 0, abs(missed_by(index))
        wrong = (index for index in nearest_first(free, missed_by) if index not in distances)
        return self._meant_for(step, chain(sorted(distances, key=distances.__getitem__), wrong), pairing, len(free))

    def _meant_for(self, step: Step, candidates: Iterable[int], pairing: Pairing, free: int) -> int | None:
        """The first candidate that isn't plainly a later write, or else any, if there are enough to go round."""
        places, first = pairing.places, None
        for index in candidates:
            first = index if first is None else first
            later = (o for o in self._lookup(step).steps_for(index) if o is not step and o.id not in pairing.status)
            if self.fit(step, index, places).certain or not any(self.fit(o, index, places).certain for o in later):
                return index
        return first if free > self._steps_after[step.id] else None

    def _search(self, earlier: Places, *, greedy: bool) -> tuple[Pairing | None, bool]:
        """Backtrack to a full matching in which open text counts as accepted. Also says if every path was tried.

        If `greedy`, only matchings that Gaia2's order could reach are tried: none skips an action that is certain.
        """
        pairing, taken = Pairing(dict(earlier)), set[int]()

        def options(step: Step) -> list[tuple[int, bool]]:
            found: list[tuple[int, bool]] = []
            for index in self._in_time(step, pairing.places, taken):
                if (fit := self.fit(step, index, pairing.places)).cause is None:
                    found.append((index, fit.certain))
                    if greedy and fit.certain:
                        break
            return sorted(found, key=lambda option: (option[1], -option[0]))  # the best is popped first

        stack = [options(self.writes[0])]
        for _ in range(max(_SEARCH_BUDGET // len(self.writes), 2 * len(self.writes))):
            step = self.writes[len(stack) - 1]
            taken.discard(pairing.places.pop(step.id, -1))
            if not stack[-1]:
                stack.pop()
                if not stack:
                    return None, True
                continue
            pairing.places[step.id], certain = stack[-1].pop()
            pairing.status[step.id] = "matched" if certain else "undecided"
            taken.add(pairing.places[step.id])
            if len(stack) == len(self.writes):
                return pairing, True
            stack.append(options(self.writes[len(stack)]))
        return None, False


def _place_in(ordered: Sequence[int], index: int) -> int | None:
    place = bisect_left(ordered, index)
    return place if place < len(ordered) and ordered[place] == index else None
