"""Turns the models that a team names into thinkers, and keeps what a run learns of each model."""

from collections.abc import Callable
from random import Random

from ...models import connect
from ...models.metering import current_meter
from ...models.spec import ModelRef, ModelSpec, Resolver
from ...protocols.clock import Clock
from ...protocols.events import Tier
from ...protocols.model import Model
from ..spec.routing import ROUTERS, FastDeep, as_model, default_router
from ..spec.team import Mechanism
from .thinker import Candidate, Health, Thinker

ASSUMED_SECONDS = 5.0


class ModelPool:
    def __init__(self, clock: Clock, resolve: Resolver | None, seed: int) -> None:
        self._clock = clock
        meter = current_meter()
        self.resolve = resolve or (meter.resolve if meter else None)
        self._chance = Random(seed)
        self._known: dict[ModelSpec | int, tuple[Model, Health]] = {}

    def thinker(
        self,
        role: str,
        model: ModelRef | FastDeep,
        *,
        plans: bool,
        uses: Callable[[Mechanism], bool],
        fallback: ModelRef | None = None,
        parallel_calls: bool = True,
    ) -> Thinker:
        fast, router = None, default_router
        if isinstance(model, FastDeep):
            main = self._candidate("deep", model.deep, model.deep_seconds)
            fast = self._candidate("fast", model.fast, model.fast_seconds) if uses("routing") else None
            router = ROUTERS[model.router] if isinstance(model.router, str) else model.router
        else:
            main = self._candidate("only", model, ASSUMED_SECONDS)
        spare = self._candidate("fallback", fallback, ASSUMED_SECONDS) if fallback and uses("fallback") else None
        return Thinker(role, plans, self._clock, main, fast, spare, router, uses, parallel_calls, self._chance)

    def _candidate(self, tier: Tier, reference: ModelRef, prior: float) -> Candidate:
        named = as_model(reference, "a model")
        key = named if isinstance(named, ModelSpec) else id(named)
        if key not in self._known:
            self._known[key] = (
                (self.resolve or connect)(named) if isinstance(named, ModelSpec) else named,
                Health(prior, self._clock.now),
            )
        return Candidate(tier, *self._known[key], isinstance(named, ModelSpec))
