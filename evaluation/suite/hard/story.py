"""A hard task being written, paragraph by paragraph, for one of two twins.

Twins share `rng`, which decides the words. Only `either` and `luck` tell them apart, and those decide only what
happens. So a mechanism never draws from `rng` in a loop or a branch that depends on them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias, TypeVar

from ....environment.scenarios.scenario import USER_APP, Scenario
from ....protocols.base import JsonObject
from ..drafting import calls
from ..drafting import vocabulary as words
from ..drafting.calls import Call
from ..drafting.dice import Dice
from ..drafting.graph import AT_ONCE, UNTIMED, GraphDraft
from ..drafting.phone import DAY, Messenger, Person, utc
from ..drafting.wording import sentence, span
from . import facts
from .facts import Fact
from .world import lexicon
from .world.universe import Club, Contact, Occasion, Universe

T = TypeVar("T")
Mechanism: TypeAlias = Callable[["Story"], None]


@dataclass(frozen=True)
class Moment:
    """When the next writes are due."""

    words: str
    after: tuple[str, ...]
    delay: float


@dataclass(frozen=True)
class Crowd:
    people: Sequence[Person]
    each: str
    together: str
    meeting: str
    """A title for getting together with them."""


@dataclass(frozen=True)
class Tally:
    """A count that is at most `bar` for one twin, and above it for the other."""

    number: int
    bar: int
    words: str
    """With a place for the bar: "more than {} guests are coming"."""

    @property
    def condition(self) -> str:
        return self.words.format(self.bar)


class Story(Dice, GraphDraft):
    # What mechanisms leave for those that follow.
    when: Moment
    done: Moment
    """The latest mechanism's last writes, to count a delay from."""
    crowd: Crowd
    tally: Tally
    news: Fact
    """What the crowd needs to hear."""
    result: Fact
    """What the user and those `concerned` want to know."""
    silent: Sequence[Person]
    owed: dict[Person, float]
    occasion: Occasion
    club: Club
    best_flat: Fact

    def __init__(self, world: Universe, seed: str, twin: int) -> None:
        Dice.__init__(self, seed)
        GraphDraft.__init__(self)
        self.world, self.phone, self.luck = world, world.phone, Dice(f"{seed}/{twin}")
        self.concerned: Sequence[str] = lexicon.FAMILY
        self.paragraphs: list[str] = []
        self._side = twin ^ self.rng.getrandbits(1)
        self._request: JsonObject = {}
        self._last_asked = "", 0
        self.task = self.origin = self._add("user", Call(USER_APP, "send_message_to_agent", self._request), (), 0)

    def either(self, one: T, other: T) -> T:
        """One for this twin, and the other for that."""
        return other if self._side else one

    def write(self, *clauses: str) -> None:
        self.paragraphs.append(" ".join(sentence(clause) for clause in clauses if clause))

    def ask_for(self, fact: Fact) -> str:
        """The words for a fact, which are shorter if the paragraph before asked for it too."""
        is_repeat = self._last_asked == (fact.asked, len(self.paragraphs) - 1)
        self._last_asked = fact.asked, len(self.paragraphs)
        return fact.again if is_repeat and fact.again else fact.asked

    def role(self, among: Sequence[str]) -> Contact:
        return self.world.roles[self.fresh(among)]

    def product(self, goods: Sequence[str] = ()) -> tuple[str, list[JsonObject]]:
        name = f"{self.rng.choice(words.BRANDS)} {self.fresh(goods or self.world.goods)}"
        return name, self.world.variants(name)

    def weekend(self) -> int:
        """A free time next weekend."""
        saturday = (5 - utc(self.phone.now).weekday()) * DAY
        return self.phone.at(self.pick(0, 1), self.pick(10, 11, 14, 15)) + saturday

    def arrives(self, change: Call, second: float) -> str:
        """A change in the world, that long after the task or, if there was one, the report that started the clock."""
        return self.happen(change, self.origin, round(second))

    def text(self, app: Messenger, sender: Person, content: str, second: float) -> str:
        thread = self.world.threads[app, sender.name]
        return self.arrives(calls.incoming_message(app, thread, sender, content), second)

    def mail(self, sender: Person, subject: str, body: str, second: float) -> str:
        return self.arrives(calls.incoming_email(sender, subject, self.phone.letter(sender, body)), second)

    def small_talk(self, second: float) -> str:
        """An email or a message that has nothing to do with the task."""
        sender = self.luck.pick(*self.phone.bystanders)
        if self.luck.pick(True, False):
            return self.mail(sender, *self.luck.pick(*words.LETTERS), second)
        return self.text(self.luck.messenger(), sender, self.luck.pick(*words.SMALL_TALK)[0], second)

    def start_clock(self, *opening: Call) -> None:
        """The opening writes, and the report to the user that events and timers then count from."""
        for write in opening:
            self.expect(write, self.task)
        self.origin = self.close(facts.to_user("I have asked."))

    def at_second(self, second: int, *events: str, words: str = "when the time is up") -> Moment:
        """That long after the origin. It hangs on changes in the world, since those are never late."""
        return Moment(words, events, self._due[self.origin] + second - max(self._due[event] for event in events))

    def upon(self, event: str, words: str) -> Moment:
        return Moment(words, (event,), AT_ONCE)

    @property
    def second(self) -> float:
        """The present moment, in seconds after the origin."""
        return max(self._due[event] for event in self.when.after) + self.when.delay - self._due[self.origin]

    def lead_in(self) -> str:
        """The words for the present moment. Whoever asks next is told that it is the same one."""
        words, timed = self.when.words, self.when.delay != UNTIMED
        self.when = replace(self.when, words="at that same moment" if timed else "also")
        return words

    def due(self, write: Call) -> str:
        return self.expect(write, *self.when.after, delay=self.when.delay)

    def straight_after(self, write: Call, *parents: str) -> str:
        return self.expect(write, *parents, delay=UNTIMED if self.when.delay == UNTIMED else AT_ONCE)

    def finished(self, words: str, *writes: str) -> None:
        self.done = Moment(words, writes, 0)

    def end(self, deadline: int | None) -> None:
        """The last paragraph, which says whether and when the user wants to hear."""
        but = ", apart from that one update" if self.origin != self.task else ""
        hush = f"don't message me until all of this is over{but}"
        if deadline:
            self.write(
                self.pick("I'm about to board a train", "I go into a meeting shortly", "My battery is nearly flat"),
                f"All of this has to be done within {span(deadline)} from now, including one message to me at the end "
                f"with {self.ask_for(self.result)}",
            )
            self.close(facts.to_user(self.result))
            at = float(self.phone.now + deadline)
            self._events[-1] = replace(self._events[-1], at=at, delay=0.0, comparator="before")
        elif self.pick(True, False):
            self.write(hush, f"At the end, tell me {self.ask_for(self.result)}")
            self.close(facts.to_user(self.result))
        else:
            self.write(self.pick("I'll be driving", "I'm busy this morning", "I need to concentrate") + f", so {hush}")

    def scenario(self, scenario_id: str, family: str, tag: str) -> Scenario:
        self._request["content"] = "\n\n".join(self.paragraphs)
        return Scenario(
            id=scenario_id,
            apps=self.world.apps,
            events=tuple(self._events),
            start_time=float(self.phone.now),
            duration=600.0 if tag == "Time" else 1800.0,
            seed=self.rng.getrandbits(31),
            tags=(tag,),
            family=family,
            noise=self.world.noise,
            source=f"builtin:{scenario_id}",
        )
