"""Pairs the events that one turn should hold with the actions that it does hold."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from ..environment.scenarios.placeholders import placeholder, resolve
from ..protocols.base import JsonObject
from ..protocols.events import Action
from .arguments import Fit, compare
from .judge import Answer, Judge, JudgeFault, Question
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
        tool = self.reference.tool(step)
        if (key := self._variant(step, places)) not in self._sent_verbatim:
            self._sent_verbatim[key] = any(self._compared(step, made, places).certain for made in self._made[tool])
        others = (other for other in self._wanted[tool] if other is not step and not other.checks)
        return self._sent_verbatim[key] and any(self._compared(other, index, places).certain for other in others)

    def _in_time(self, step: Step, places: Places, taken: set[int]) -> Iterator[int]:
        window = self.window(step, places)
        for index in self._made[self.reference.tool(step)]:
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
        pairing, taken, blamed = Pairing(dict(earlier)), set[int](), set(spoken_for)
        places = pairing.places
        for step in self.writes:
            index, open_text = await self._first_match(step, places, taken)
            status: Status = "matched"
            pairing.met_open_text |= bool(open_text)
            if index is None:
                status, index = "undecided", self._meant_for(step, open_text, pairing, taken)
            if index is None:
                status, index = "failed", self._nearest_miss(step, pairing, taken | blamed)
            pairing.status[step.id] = status
            if index is not None:
                places[step.id] = index
                (blamed if status == "failed" else taken).add(index)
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

    def _nearest_miss(self, step: Step, pairing: Pairing, used: set[int]) -> int | None:
        window = self.window(step, pairing.places)

        def distance(index: int) -> tuple[int, float]:
            fit = self.fit(step, index, pairing.places)
            rank = 3 if fit.cause == "arguments" else 2 if fit.cause else 1 if fit.question else 0
            return rank, abs(window.missed_by(self.log[index].time))

        free = [index for index in self._made[self.reference.tool(step)] if index not in used]
        return self._meant_for(step, sorted(free, key=distance), pairing, used)

    def _meant_for(self, step: Step, candidates: Sequence[int], pairing: Pairing, used: set[int]) -> int | None:
        """The first candidate that isn't plainly a later write, or else any, if there are enough to go round."""
        tool, places = self.reference.tool(step), pairing.places
        later = [other for other in self._wanted[tool] if other is not step and other.id not in pairing.status]
        for index in candidates:
            if self.fit(step, index, places).certain or not any(self.fit(o, index, places).certain for o in later):
                return index
        spare = sum(index not in used for index in self._made[tool]) > len(later)
        return candidates[0] if candidates and spare else None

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
