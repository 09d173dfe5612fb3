"""A plan's steps: writes, loops and branches. All of them run side by side, each as soon as it can.

A solver fills in a plan from the user's words alone:

    def each_email(plan: Plan) -> None:
        sender = reads.person(plan.find(rf"arrives from ({WHO})"))
        end = plan.start + 240
        emails = news.emails_from(sender, plan.start).until(end)
        with plan.on_each(emails) as email:
            plan.do(writes.reply(email["email_id"], "Got it"))
        plan.tell(emails.all().map(len), at=end)
"""

import re
from collections.abc import Callable, Generator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias

from ...environment.scenarios.scenario import USER_APP
from ...protocols.base import Json, JsonObject
from .feeds import EachEvent, Feed
from .values import Asked, Moment, Node, Value, Variable, compute, nodes_in, the


@dataclass(frozen=True)
class Call:
    app: str
    function: str
    args: JsonObject
    """Values may stand anywhere in them."""


@dataclass(eq=False)
class Write(Moment):
    """As a moment, it is when the write was made."""

    app: str
    function: str
    args: JsonObject
    at: Moment | None
    after: tuple[Moment, ...]
    unless: Moment | None = None
    by: Moment | None = None
    within: tuple[Node, ...] = ()
    """The conditions of the branches and the items of the loops that it is in."""

    @property
    def result(self) -> Value:
        return Result(self)

    @property
    def dictated(self) -> JsonObject:
        """The arguments that are known from the words alone."""
        return {name: value for name, value in self.args.items() if next(nodes_in(value), None) is None}

    @property
    def is_message_to_user(self) -> bool:
        return self.app == USER_APP


@dataclass(eq=False)
class Result(Value):
    write: Write


@dataclass(eq=False)
class Block(Moment):
    """As a moment, it is when each of its steps has been made or left out."""

    steps: list["Write | Block"] = field(default_factory=list["Write | Block"])
    within: tuple[Node, ...] = ()


class Repeat(Block):
    """One write, several times."""


@dataclass(eq=False, kw_only=True)
class Branch(Block):
    condition: Value


@dataclass(eq=False, kw_only=True)
class Loop(Block):
    over: Value | Feed
    item: Variable | EachEvent
    quiet: float | None = None


@dataclass(eq=False)
class Items(Value):
    loop: Loop


class Plan:
    def __init__(self, messages: Sequence[str], now: float) -> None:
        """When the user writes again, the solver gets a new plan, and must begin it with the same steps."""
        self.messages = tuple(messages)
        self.words = " ".join(messages)
        self.now = now
        """When the first message came, for dates in the words."""
        self.start = self.asked(0)
        self.root = Block()
        self._block, self._turn = self.root, self.start
        self._trigger: Moment | None = None
        self._within: tuple[Node, ...] = ()

    def asked(self, number: int) -> Moment:
        return Asked(number)

    def find(self, pattern: str) -> Json:
        """The groups of the one match in the words."""
        return the(re.findall(pattern, self.words))

    def do(
        self,
        call: Call,
        *,
        at: Moment | None = None,
        after: Moment | Sequence[Moment] = (),
        unless: Moment | None = None,
        by: Moment | None = None,
    ) -> Write:
        """Make a write, once its arguments are known and the latest `tell` has been made.

        `at` is its moment, if the words give one: "at once" on an event is `at=event`, which is the default inside
        `on_each`. `after` only has to come first. If one of those never happens, or `unless` happens before `at`,
        the write is left out. `by` is a deadline.
        """
        first = (after,) if isinstance(after, Node) else tuple(after)
        at = self._trigger if at is None else at
        write = Write(call.app, call.function, call.args, at, (self._turn, *first), unless, by, self._within)
        self._block.steps.append(write)
        return write

    def in_order(self, *calls: Call, at: Moment | None = None, after: Moment | Sequence[Moment] = ()) -> Write:
        """Make each write right after the one before, and return the last."""
        last = self.do(calls[0], at=at, after=after)
        for call in calls[1:]:
            last = self.do(call, at=None if last.at is None else last, after=last)
        return last

    def repeat(self, call: Call, *, at: Moment, every: float, times: int, unless: Moment | None = None) -> Block:
        """The same write up to `times` times, the first `at` a moment."""
        with self._inside(Repeat()) as block:
            for _ in range(times):
                at = self.do(call, at=at, unless=unless) + every
        return block

    def tell(self, text: Json, *, at: Moment | None = None, after: Sequence[Moment] | None = None) -> Write:
        """Message the user, which ends the turn: after every step so far, or else after those named."""
        content = compute(str, text) if isinstance(text, Value) else str(text)
        first = (Block(list(self._block.steps), self._within),) if after is None else tuple(after)
        self._turn = self.do(Call(USER_APP, "send_message_to_user", {"content": content}), at=at, after=first)
        return self._turn

    def only_if(self, condition: Value) -> AbstractContextManager[Block]:
        """Steps that are left out if the value turns out false."""
        return self._inside(Branch(condition=condition), condition)

    def unless(self, condition: Value) -> AbstractContextManager[Block]:
        return self.only_if(condition.map(lambda holds: not holds))

    @contextmanager
    def for_each(self, items: Value) -> Generator[Value]:
        """Steps for each item of a list."""
        item = Variable()
        with self._inside(Loop(over=items, item=item), item):
            yield item

    @contextmanager
    def on_each(self, feed: Feed, *, quiet: float | None = None) -> Generator[EachEvent]:
        """Steps for each event, until the feed closes, or `quiet` seconds after the latest event's steps."""
        event, outer = EachEvent(feed), self._trigger
        with self._inside(Loop(over=feed, item=event, quiet=quiet), event):
            self._trigger = event
            yield event
        self._trigger = outer

    @property
    def last(self) -> Write | Block:
        """The latest step. After a `with`, that is the whole loop or branch, as the moment when it is over."""
        return self._block.steps[-1]

    @property
    def last_items(self) -> Value:
        """After a loop, the items or records that it went through."""
        assert isinstance(self.last, Loop)
        return Items(self.last)

    @contextmanager
    def _inside(self, block: Block, *guards: Node) -> Generator[Block]:
        outer, turn, block.within = self._block, self._turn, self._within
        outer.steps.append(block)
        self._block, self._within = block, (*block.within, *guards)
        yield block
        self._block, self._turn, self._within = outer, turn, block.within


Solver: TypeAlias = Callable[[Plan], None]


def solve(solver: Solver, messages: Sequence[str], now: float) -> Plan:
    """The solver's plan, which ends with a message to the user even if the task asks for none."""
    plan = Plan(messages, now)
    solver(plan)
    if not (plan.root.steps and isinstance(plan.last, Write) and plan.last.is_message_to_user):
        plan.tell("Done.")
    return plan
