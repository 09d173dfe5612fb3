"""A basic scenario being written: its own small phone, its task and its events."""

from collections.abc import Callable
from typing import Literal, TypeAlias

from ....environment.scenarios.scenario import USER_APP, Scenario
from ....protocols.base import JsonObject
from . import background, calls
from . import vocabulary as words
from .calls import Call
from .dice import Dice
from .graph import UNTIMED, GraphDraft
from .noise import noise_material
from .phone import Messenger, Person, Phone
from .wording import sentence

Family: TypeAlias = Callable[["Draft"], None]


class Draft(Dice, GraphDraft):
    def __init__(self, seed: str) -> None:
        Dice.__init__(self, seed)
        GraphDraft.__init__(self)
        self.phone = Phone(self.rng)
        background.fill(self.phone)
        self._has_checkpoint = False
        self._last_words = ""

    def evening(self) -> int:
        """A free time in the next few days."""
        return self.phone.at(self.rng.randint(1, 5), self.pick(18, 18.5, 19, 19.5))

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

    def buy(self, item: JsonObject, quantity: int, *after: str, delay: int = UNTIMED, code: str = "") -> str:
        return self.expect(calls.checkout(code), self.expect(calls.add_to_cart(item, quantity), *after, delay=delay))

    def tell(self, phrase: str) -> str:
        """End the turn, after all its writes, with a message that holds the phrase."""
        return self.close(to_user(sentence(phrase), {"contains_all": [phrase]}))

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
