"""An order that fires on notifications, or on changes that it polls for."""

import math
from collections import deque

from anyio.lowlevel import checkpoint_if_cancelled

from ...protocols.errors import ToolError
from ...protocols.items import Match
from ...protocols.messages import Notice
from ..spec.order_types import Watch
from .checks import OrderChecks
from .order_state import Firing
from .standing_order import StandingOrder
from .watcher import Watcher


class WatchOrder(StandingOrder[Watch]):
    """The journal holds each match once, until its firing is over. What is due follows from the matches."""

    spec_type = Watch

    @classmethod
    def checked(cls, spec: Watch, checks: OrderChecks) -> Watch:
        spec = super().checked(spec, checks)
        checks.app(spec.app)
        if not spec.fetch:
            return spec
        fetch = checks.call(spec.fetch, also_of=spec.wake)
        if checks.context.tools[fetch.tool].writes:
            raise ToolError(f"fetch must be a read, and {fetch.tool} is a write.", "invalid")
        return spec.model_copy(update={"fetch": fetch})

    def _set_up(self) -> None:
        state, self._kind = self.state, f"match/{self.id}"
        self._watcher = Watcher(self.spec, self._context, self._gate, self.owner, lambda: self._listener)
        if self.is_restored:
            self._watcher.restore()
        self._matches = deque[tuple[str, Match]]()
        self._heard: list[tuple[str, Match]] = []
        """Notifications whose fetch is yet to be made."""
        for key, saved in self._context.load(self._kind).items() if self.is_restored else ():
            (self._matches if saved["is_whole"] else self._heard).append((key, Match.model_validate(saved["match"])))
        for match in [*(match for firing in state.due for match in firing.matches), *state.collected]:
            self._keep(match)  # the first release kept them in the order's own entry
        state.due, state.collected = [], []

    def take_over(self, old: StandingOrder[Watch], *, restarts: bool) -> None:
        assert isinstance(old, WatchOrder)
        self._matches, self._heard = old._matches, old._heard
        if (self.spec.fetch, bool(self.spec.poll)) == (old.spec.fetch, bool(old.spec.poll)):
            self._watcher.go_on_from(old._watcher)
        else:
            old._watcher.forget()

    def forget(self) -> None:
        for key, _ in (*self._matches, *self._heard):
            self._context.forget(self._kind, key)
        self._watcher.forget()

    def needs(self) -> list[str]:
        return [*super().needs(), *([self.spec.fetch.tool] if self.spec.fetch else [])]

    @property
    def next_firing(self) -> float:
        spec = self.spec
        if self.state.fired >= (spec.most_firings or math.inf):
            return math.inf
        if spec.collect:
            return self._closes + spec.delay if self._context.now() >= self._closes else math.inf
        return self._matches[spec.count - 1][1].time + spec.delay if len(self._matches) >= spec.count else math.inf

    @property
    def _next_look(self) -> float:
        if not self._watcher.has_begun:
            return self.state.anchor or math.inf
        return -math.inf if self._heard else self._watcher.next_poll(self._closes)

    def _next_moment(self) -> float | None:
        is_open = self._context.now() < self._closes or self.next_firing == math.inf
        return min(self.next_firing, self._next_look, self._closes if is_open else math.inf)

    async def _arm(self, anchor: float) -> None:
        self._catch_up(anchor)
        if anchor <= self._context.now() + 1 and not self._watcher.has_begun:
            await self._watcher.begin(anchor, lambda: bool(self._heard))

    def hear(self, id: str, notice: Notice) -> None:
        anchor = self.state.anchor if self.state.armed else None
        if anchor is not None and anchor <= notice.time <= self._closes and self._watcher.matches(notice):
            if self.spec.poll:
                self._watcher.look_early()
            else:
                self._keep(self._watcher.as_match(id, notice), is_whole=not self.spec.fetch)
            self._services.claim(id)
            self._wake_up()
        super().hear(id, notice)

    async def _hold(self) -> None:
        spec, state = self.spec, self.state
        while not self._end_if_stopped():
            await checkpoint_if_cancelled()
            now = self._context.now()
            must_look = self._next_look <= now
            if self.next_firing <= now and not (spec.collect and must_look):
                await self._fire_next()
            elif state.fired >= (spec.most_firings or math.inf):
                return self._finish(f"done after {state.fired} firing(s)", is_news=not self.wakes)
            elif must_look:
                await self._look()
            elif now >= self._closes and self.next_firing == math.inf:
                return self._finish(f"its time is up, after {state.fired} firing(s)", is_news=True)
            else:
                await self._wait_until(self._next_moment() or now)

    async def _look(self) -> None:
        if not self._watcher.has_begun:
            await self._watcher.begin(self._next_look, lambda: bool(self._heard))
        elif self.spec.poll:
            for match in await self._watcher.poll():
                self._keep(match)
        else:
            heard = list(self._heard)
            found = await self._watcher.read_news([match for _, match in heard])
            del self._heard[: len(heard)]
            for key, _ in heard:
                self._context.forget(self._kind, key)
            for match in found:
                self._keep(match)

    async def _fire_next(self) -> None:
        count = len(self._matches) if self.spec.collect else self.spec.count
        await self._fire(Firing(time=self.next_firing, matches=[self._matches[index][1] for index in range(count)]))
        for _ in range(count):
            self._context.forget(self._kind, self._matches.popleft()[0])
        self.save()

    def _wake(self, firing: Firing, *, has_matches: bool = True) -> None:
        self._woken()
        self._watcher.share_with_listener()
        super()._wake(firing, has_matches=has_matches)

    def _keep(self, match: Match, *, is_whole: bool = True) -> None:
        key = ""
        if self._context.host.journal and not self.is_over:
            key = self._context.lasting_id("match-")
            self._context.save(self._kind, key, {"match": match.model_dump(mode="json"), "is_whole": is_whole})
        (self._matches if is_whole else self._heard).append((key, match))
