"""A scenario being written: its phone, its task and its event graph.

The graphs keep to these rules, so that they load in Gaia2 and no correct agent fails them:

- A change in the world hangs on a user message or a message to the user, never on another write.
- It is either waited for, or over at least 15 s before a correct agent could end the turn.
- A write has every event that it depends on among its ancestors.
- A write timed from the task's start has no other write as its latest parent, since that one may be 25 s late.
- Identical writes form a chain.
"""

from collections.abc import Callable, Sequence
from random import Random
from typing import Literal, TypeAlias, TypeVar

from ....environment.scenarios.scenario import USER_APP, Scenario, ScenarioEvent
from ....protocols.base import JsonObject
from . import background, calls
from . import vocabulary as words
from .calls import Call
from .noise import noise_material
from .phone import MESSENGERS, Messenger, Person, Phone
from .wording import sentence

UNTIMED = 1
AT_ONCE = 2
# Gaia2's Time tasks: windows of 60-300 s, most often 240; intervals of 60 s or less in half, rarely under 30 s.
_WINDOWS = (60, 120, 180, 180, 240, 240, 240, 240, 300)
_INTERVALS = (30, 30, 45, 60, 60, 60, 90, 120, 120)

T = TypeVar("T")
Family: TypeAlias = Callable[["Draft"], None]


class Draft:
    def __init__(self, seed: str) -> None:
        self.rng = Random(seed)
        self.phone = Phone(self.rng)
        background.fill(self.phone)
        self._events: list[ScenarioEvent] = []
        self._due: dict[str, float] = {}
        self._turn_writes: dict[str, tuple[str, ...]] = {}
        self._drawn: set[str] = set()
        self._has_checkpoint = False
        self._last_words = ""

    def pick(self, *options: T) -> T:
        return self.rng.choice(options)

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return self.rng.sample(items, len(items))

    def fresh(self, pool: Sequence[str]) -> str:
        """A word that this task hasn't used yet."""
        word = self.rng.choice([word for word in pool if word not in self._drawn])
        self._drawn.add(word)
        return word

    def window(self, least: int = 60, most: int = 300) -> int:
        return self.rng.choice([seconds for seconds in _WINDOWS if least <= seconds <= most])

    def interval(self, most: int = 120) -> int:
        return self.rng.choice([seconds for seconds in _INTERVALS if seconds <= most])

    def moments(self, count: int, first: int, last: int, gap: int = 8) -> list[int]:
        """Rising times from `first` to `last`, at least `gap` apart."""
        slack = last - first - gap * (count - 1)
        offsets = sorted(self.rng.randint(0, slack) for _ in range(count))
        return [first + offset + gap * index for index, offset in enumerate(offsets)]

    def evening(self) -> int:
        """A free time in the next few days."""
        return self.phone.at(self.rng.randint(1, 5), self.pick(18, 18.5, 19, 19.5))

    def messenger(self) -> Messenger:
        return self.rng.choice(MESSENGERS)

    def someone(self) -> Person:
        return self.phone.cast(1)[0]

    def refer(self, person: Person) -> str:
        """Words that fit this contact alone, with a decoy who nearly fits."""
        if self.rng.random() < 0.65:
            self.phone.namesake(person)
            return person.name
        decoy = self.someone()
        person.job = decoy.job = self.fresh(words.RARE_JOBS)
        decoy.town = self.rng.choice([town for town in words.TOWNS if town != person.town])
        return f"the {person.job} in my contacts who lives in {person.town}"

    def product(self) -> tuple[str, list[JsonObject]]:
        """A product's name and its variants, of a kind that this task hasn't used yet."""
        good = self.fresh(words.GOODS)
        product = self.rng.choice([p for p in self.phone.products.values() if p["name"].endswith(good)])
        return product["name"], list(product["variants"].values())

    def note(self, app: Messenger | Literal["Emails"] | None = None) -> Call:
        """A dictated message or email to someone new."""
        person, text = self.someone(), self.fresh(words.NOTES)
        app = app or self.rng.choice(("Emails", "Emails", "Messages", "Chats"))
        if app == "Emails":
            return calls.email([person], self.fresh(words.SUBJECTS), text, self.refer(person))
        return calls.message(app, person, text, self.refer(person))

    def errands(self, count: int) -> list[Call]:
        """Writes in different apps, whose arguments are all known from the start."""
        makers: list[Callable[[], Call]] = [
            lambda: self.note("Emails"),
            lambda: self.note(self.messenger()),
            lambda: calls.add_event(self.fresh(words.OCCASIONS), self.evening(), self.pick(60, 90, 120)),
        ]
        if count > len(makers) or self.rng.random() < 0.4:
            makers.append(self.cab)
        return [make() for make in self.rng.sample(makers, count)]

    def cab(self) -> Call:
        there = f"{self.phone.new_street()}, {words.HOME_TOWN}"
        pickup = self.phone.at(0, self.pick(17, 17.25, 17.5))
        return calls.cab(self.phone.user.address, there, self.pick("Default", "Premium"), pickup)

    def at_once(self) -> str:
        return self.pick("immediately", "straight away", "at once", "right away")

    def checkpoint(self, phrase: str) -> str:
        """The clause that asks for a message in mid-task. `tell(phrase)` expects it."""
        self._has_checkpoint = True
        return self.pick(
            f'tell me so, using the words "{phrase}"',
            f'let me know with a message that includes "{phrase}"',
            f'report back to me with the words "{phrase}"',
        )

    def ending(self) -> str:
        """The sentence that says whether the user wants a closing message. `scenario` expects it if so."""
        if self.rng.random() < 0.5:
            again = " again" if self._has_checkpoint else ""
            return self.pick(
                f"Don't message me{again} before all of this is finished.",
                f"I don't want to hear from you{again} until the whole job is over.",
            )
        self._last_words = self.pick("all done", "job finished", "everything is handled")
        return self.pick(
            f'When all of this is finished, and not before, send me a message that includes "{self._last_words}".',
            f'At the very end, tell me "{self._last_words}".',
        )

    def ask(self, *clauses: str, after: str = "", delay: int = 0) -> str:
        content = " ".join(sentence(clause) for clause in clauses)
        call = Call(USER_APP, "send_message_to_agent", {"content": content})
        return self._add("user", call, (after,) if after else (), delay)

    def happen(self, change: Call, anchor: str, delay: int) -> str:
        return self._add("env", change, (anchor,), delay)

    def distract(self, anchor: str, by: int) -> None:
        """An email or message that has nothing to do with the task, at most `by` seconds after the anchor."""
        person = self.someone()
        if self.rng.random() < 0.5:
            subject, body = self.rng.choice(words.LETTERS)
            change = calls.incoming_email(person, subject, self.phone.letter(person, body))
        else:
            change = self.text_from(self.messenger(), person, self.rng.choice(words.SMALL_TALK)[0])
        self.happen(change, anchor, self.rng.randint(3, by))

    def text_from(self, app: Messenger, person: Person, content: str) -> Call:
        return calls.incoming_message(app, self.phone.thread(app, person), person, content)

    def expect(self, write: Call, *after: str, delay: float = UNTIMED, at_latest: bool = False) -> str:
        event_id = self._add("expected", write, after, delay, "before" if at_latest else None)
        self._turn_writes[event_id] = after
        return event_id

    def expect_at(self, write: Call, anchor: str, offset: int, *after: str) -> str:
        """A write due `offset` seconds after the anchor, which rests on the events `after`."""
        parents = after or (anchor,)
        delay = self._due[anchor] + offset - max(self._due[parent] for parent in parents)
        return self.expect(write, *parents, delay=delay)

    def buy(self, item: JsonObject, quantity: int, *after: str, delay: int = UNTIMED, code: str = "") -> str:
        return self.expect(calls.checkout(code), self.expect(calls.add_to_cart(item, quantity), *after, delay=delay))

    def tell(self, phrase: str) -> str:
        """End the turn, after all its writes, with a message that holds the phrase."""
        return self.close(to_user(sentence(phrase), {"contains_all": [phrase]}))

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

    def scenario(self, scenario_id: str, family: str, tag: str) -> Scenario:
        if self._last_words:
            self.tell(self._last_words)
        return Scenario(
            id=scenario_id,
            apps=self.phone.apps(),
            events=tuple(self._events),
            start_time=float(self.phone.now),
            duration=420.0 if tag == "Time" else 1800.0,
            seed=self.rng.getrandbits(31),
            tags=(tag,),
            family=family,
            noise=noise_material(self.phone),
            source=f"builtin:{scenario_id}",
        )


def to_user(content: str, check: JsonObject | None = None) -> Call:
    """Without a check, only a judge can accept other words."""
    return Call(USER_APP, "send_message_to_user", {"content": content}, checks={"content": check} if check else {})


def bare_answer(answer: object) -> Call:
    """For a task that asks for the answer and nothing else."""
    return calls.exactly(to_user(str(answer)))
