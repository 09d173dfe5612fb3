"""A hard task as it is read, paragraph by paragraph, with what the paragraphs so far have established."""

import re
from dataclasses import dataclass
from functools import cached_property

from ....protocols.base import Json, JsonObject
from ...plans import Call, Moment, Plan, Value, compute
from ...plans.plan import Write
from ...plans.values import Pages, formatted, the
from .. import reads
from ..reads import Person
from ..words import APP, DATE, SPAN, moment, seconds

WHO = (
    r"(?:[Mm]y (?:sister|brother|aunt|cousin|best friend|next-door neighbour|flatmate|landlord|letting agent|manager|"
    r"assistant|accountant|business partner)|the [a-z]+(?: [a-z]+)? I know in [A-Z]\w+(?: [A-Z]\w+)?)"
)
COLOUR = r"\b(?:red|blue|green|grey|yellow|black|white|orange)\b"
TIME = r"\d\d:\d\d"


def pounds(amount: Value) -> Value:
    return amount.map(lambda known: f"£{known:,.2f}")


def amount_in(text: str) -> int:
    return int(the(re.findall(r"£(\d+)", text)))


def message(app: str, user_id: Json, text: Json) -> Call:
    return Call(app, "send_message", {"user_id": user_id, "content": text})


def _fits(card: JsonObject, who: str) -> bool:
    if trade := re.fullmatch(r"the (.+) I know in (.+)", who):
        return (card["job"].lower(), card["city_living"]) == trade.groups()
    return card["description"].lower().startswith(f"{who.lower()}.")


class Roster:
    """People who may come to matter, so that they can be looked up before it is known which do."""

    def __init__(self, names: Value) -> None:
        self.names = names
        self.cards = names.each(lambda name: reads.named(name).card)
        self.ids = {app: self._ids(app) for app in ("Messages", "Chats")}

    def _ids(self, app: str) -> Value:
        return self.names.each(lambda name: reads.named(name).id_in(app))

    def translate(self, items: Json, source: Value, target: Value) -> Value:
        """For each item of one of the roster's lists, the same person's item in another."""
        return compute(lambda items, source, target: [target[source.index(i)] for i in items], items, source, target)


@dataclass(frozen=True)
class Crowd:
    roster: Roster
    names: Value

    def ids(self, app: str) -> Value:
        return self.roster.translate(self.names, self.roster.names, self.roster.ids[app])


class Reading:
    paragraph: str
    done: Moment
    """When the latest paragraph's last write was made."""
    crowd: Crowd
    number: Value
    silent: Value
    """The cards of those who never answered."""
    owed: Value
    """An amount for each of the crowd, in its order."""
    occasion: Value
    start: Value
    """The occasion's, which may have moved."""
    _last_fact: Value

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.when: Moment = plan.start
        self.is_timed = True
        self.facts: dict[str, Value] = {}
        """By words that the task uses to ask for them."""
        within = re.search(rf"has to be done within ({SPAN})", plan.words)
        self.deadline = plan.start + seconds(within[1]) if within else None
        wanted = re.findall(WHO, plan.words)
        # No read searches jobs or notes, so one pass over the address book finds everyone whom the task describes.
        self._cards = reads.contacts(lambda cards: all(any(_fits(card, who) for card in cards) for who in wanted))

    def turn_to(self, paragraph: str) -> None:
        self.paragraph = paragraph
        if pause := re.match(rf"({SPAN}) after ", paragraph):
            self.when = self.done + seconds(pause[1])

    def find(self, pattern: str) -> Json:
        return the(re.findall(pattern, self.paragraph))

    def span(self, pattern: str = "{}") -> int:
        return seconds(self.find(pattern.format(f"({SPAN})")))

    @property
    def app(self) -> str:
        return self.find(rf"(?:on|start a) ({APP})\b")

    def person(self, pattern: str = "{}") -> Person:
        who = self.find(pattern.format(f"({WHO})"))
        return reads.with_card(self._cards.where(lambda card: _fits(card, who), free_text=True).only())

    def slot(self) -> float:
        return moment(self.plan.now, *self.find(rf"for ({DATE}) at ({TIME})"))

    def fact(self) -> Value:
        """The one that this paragraph asks for."""
        if not re.search(r"that same (?!moment)", self.paragraph):
            self._last_fact = the(value for words, value in self.facts.items() if words in self.paragraph)
        return self._last_fact

    def statement(self) -> Value:
        return formatted("Here is the latest: {}.", self.fact())

    def do(self, call: Call) -> Write:
        if self.is_timed:
            self.done = write = self.plan.do(call, at=self.when)
        else:
            self.done = write = self.plan.do(call, after=self.when, by=self.deadline)
        return write

    def then(self, call: Call) -> Write:
        """Right after the latest write or loop."""
        at = self.done if self.is_timed else None
        self.done = write = self.plan.do(call, at=at, after=self.done, by=self.deadline)
        return write

    def message_each(self, app: str, user_ids: Value, text: Json) -> None:
        with self.plan.for_each(user_ids) as user_id:
            self.do(message(app, user_id, text))
        self.done = self.plan.last

    def find_occasion(self) -> Roster:
        """Look up the event that the paragraph names. Its other attendees are the crowd, until more is known."""
        title, day = self.find(rf"(?:for|to|running|over) the ([a-z ]+?) on ({DATE})")
        self.occasion = reads.event(title.capitalize(), moment(self.plan.now, day))
        self.start = self.occasion["start_datetime"]
        self.facts["name of the venue"] = self.occasion["location"].map(lambda place: place.partition(",")[0])
        guests = Roster(reads.guests(self.occasion))
        self.crowd = Crowd(guests, guests.names)
        return guests

    def choose(self, roster: Roster, names: Value) -> None:
        self.crowd, self.number = Crowd(roster, names), names.map(len)

    @cached_property
    def club(self) -> tuple[str, Value]:
        """The app and the id of the group that the task is about."""
        app, title = self._group_named()
        return app, reads.group(app, title)

    @cached_property
    def members(self) -> Roster:
        """Only a listing of conversations shows who is in one."""
        app, title = self._group_named()
        recent = Pages(
            app, "list_recent_conversations", {}, "", 5, lambda seen: any(each["title"] == title for each in seen)
        )
        ids = recent.where(lambda each: each["title"] == title).only()["participant_ids"]
        names = ids.each(lambda user_id: reads.read(app, "get_user_name_from_id", user_id=user_id))
        return Roster(names.where(lambda name, own: name != own, reads.user().name))

    def _group_named(self) -> tuple[str, str]:
        if named := re.search(rf'my ({APP}) group "([^"]+)"', self.plan.words):
            return named[1], named[2]
        raise LookupError("the task names no group")
