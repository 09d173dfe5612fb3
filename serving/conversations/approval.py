"""Which writes go through, which never do, and which wait for the host."""

import copy
import inspect
import threading
import warnings
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, Literal, TypeAlias, get_args

import anyio

from ...environment.live.world import LiveWorld
from ...protocols.base import JsonObject
from ...protocols.durations import parse_duration
from ...protocols.errors import InputError
from ...protocols.logs import log
from ...protocols.world import WriteRequest
from .home_loop import HomeLoop

Decision: TypeAlias = Literal["allow", "deny", "ask"]
Rule: TypeAlias = str | Callable[[WriteRequest], bool]

UNANSWERED = "Nobody approved this write in time."


class Policy:
    """Rules for writes: tool patterns such as `"Emails__*"`, or predicates on the `WriteRequest`.

    `deny` wins over `ask`, and `ask` over `allow`. A write that no rule matches gets `default`.
    A request that has no answer after `timeout` is denied.
    """

    def __init__(
        self,
        *,
        allow: Rule | Sequence[Rule] = (),
        ask: Rule | Sequence[Rule] = (),
        deny: Rule | Sequence[Rule] = (),
        default: Decision = "ask",
        timeout: float | str = "5m",
    ) -> None:
        if default not in get_args(Decision):
            raise InputError(f'A policy\'s default is "allow", "deny" or "ask", not {default!r}.')
        self._rules: dict[Decision, tuple[Rule, ...]] = {
            "deny": _as_rules(deny),
            "ask": _as_rules(ask),
            "allow": _as_rules(allow),
        }
        self.default: Decision = default
        self.timeout = parse_duration(timeout)

    def decide(self, request: WriteRequest) -> Decision:
        """A predicate that raises denies the write."""
        try:
            for decision, rules in self._rules.items():
                if any(_matches(rule, request) for rule in rules):
                    return decision
        except Exception as error:
            log.warning("an approval rule raised, so the write is denied", tool=request.tool, error=repr(error))
            return "deny"
        return self.default

    def check_patterns(self, world: LiveWorld) -> None:
        """A misspelt `deny` or `ask` would let its tool through, so it is refused. A misspelt `allow` only asks."""
        writes = [tool.name for app in world.apps if app.access != "system" for tool in app.tools if tool.writes]
        for decision, rules in self._rules.items():
            for rule in rules:
                if not isinstance(rule, str) or rule == "*":
                    continue
                is_left_out = any(fnmatchcase(rule, each) or fnmatchcase(each, rule) for each in world.left_out)
                if not is_left_out and not any(fnmatchcase(name, rule) for name in writes):
                    problem = (
                        f"The policy's {decision} pattern '{rule}' matches no write, and reads need no approval. "
                        f"The writes are: {', '.join(writes) or 'none'}."
                    )
                    if decision != "allow":
                        raise InputError(problem)
                    warnings.warn(problem, stacklevel=1)


def _as_rules(rules: Rule | Sequence[Rule]) -> tuple[Rule, ...]:
    listed: tuple[Any, ...] = (rules,) if isinstance(rules, str) or callable(rules) else tuple(rules)
    for rule in listed:
        if inspect.iscoroutinefunction(rule) or not (isinstance(rule, str) or callable(rule)):
            raise InputError(f"{rule!r} is no policy rule. Give a tool pattern or a plain (not async) predicate.")
    return listed


def _matches(rule: Rule, request: WriteRequest) -> bool:
    if isinstance(rule, str):
        return fnmatchcase(request.tool, rule)
    if inspect.isawaitable(result := rule(request)):  # it would count as true
        raise TypeError("a policy predicate can't be async")
    return bool(result)


@dataclass(frozen=True)
class PendingApproval:
    """A write that waits, as the store tells of it. Answer it by its id."""

    id: str
    agent: str
    tool: str
    args: JsonObject
    order: str | None
    expires: float
    type: Literal["approval"] = "approval"


class Approval:
    """A write that waits for the host. The first answer counts, from any thread."""

    type: Literal["approval"] = "approval"

    def __init__(
        self,
        request: WriteRequest,
        expires: float,
        vet: Callable[[JsonObject], JsonObject],
        on_answer: Callable[[JsonObject | str], None],
    ) -> None:
        self.id = request.id
        self.agent = request.agent
        self.tool = request.tool
        self.args = copy.deepcopy(request.args)
        self.order = request.order
        """The standing order in words, if the write is to be made later."""
        self.expires = expires
        self._requested = request.args
        self._vet, self._on_answer = vet, on_answer
        self._home, self._lock, self._answered = HomeLoop(), threading.Lock(), anyio.Event()
        self._answer: JsonObject | str | None = None

    @property
    def pending(self) -> bool:
        return self._answer is None

    def approve(self, /, **edits: Any) -> bool:
        """Let the write through, with `edits` in place of those arguments. False if it no longer waits.

        Raises `InputError`, and goes on waiting, if the edited call is invalid or the policy denies it.
        """
        if not self.pending:
            return False
        return self._settle(self._vet({**self._requested, **edits}) if edits else self._requested)

    def deny(self, reason: str = "") -> bool:
        """Refuse the write. The agent is told the reason. False if it no longer waits."""
        return self._settle(f"The user denied this write{': ' * bool(reason)}{reason.rstrip('. ')}.")

    def _settle(self, answer: JsonObject | str) -> bool:
        with self._lock:
            if not self.pending:
                return False
            self._answer = answer
        self._home.call(self._answered.set)
        self._home.call(lambda: self._on_answer(answer))
        return True

    async def _wait(self, seconds: float) -> JsonObject | str:
        """The arguments to write with, or why the write is denied."""
        try:
            with anyio.move_on_after(seconds):
                await self._answered.wait()
            self._settle(UNANSWERED)
        finally:
            with self._lock:  # a wait that was cancelled takes no answer, and has given none
                self._answer = answer = UNANSWERED if self._answer is None else self._answer
        return answer

    def described(self) -> PendingApproval:
        return PendingApproval(self.id, self.agent, self.tool, copy.deepcopy(self._requested), self.order, self.expires)

    def __repr__(self) -> str:
        return f"Approval({self.tool}, {self.args!r}, agent={self.agent!r})"


def refusal_in(text: str) -> str | None:
    """Only a bare yes approves, and gives None. Anything else denies, and the agent gets the words as the reason."""
    word = text.strip().lower().rstrip(".!")
    return None if word in ("y", "yes", "approve") else "" if word in ("n", "no", "deny") else text.strip()


def answer_in_words(approval: Approval, text: str) -> None:
    if (reason := refusal_in(text)) is None:
        approval.approve()
    else:
        approval.deny(reason)


OnApproval: TypeAlias = Callable[[Approval], Awaitable[object] | object]
