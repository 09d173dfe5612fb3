"""Turns the models that a team names into thinkers, and keeps what a run learns of each model."""

from collections.abc import Callable, Mapping
from random import Random

from ...models import connect
from ...models.metering import current_meter
from ...models.pace import pace_key, usual_seconds
from ...models.spec import ModelRef, ModelSpec, Resolver
from ...protocols.clock import REAL_CLOCK, Clock
from ...protocols.events import Tier
from ...protocols.model import Model
from ..spec.routing import ROUTERS, FastDeep, as_model, default_router
from ..spec.team import Mechanism
from .health import Health
from .thinker import Candidate, Thinker

ASSUMED_SECONDS = 5.0


class ModelPool:
    def __init__(
        self, clock: Clock, resolve: Resolver | None, seed: int, usual: Mapping[str, float] | None = None
    ) -> None:
        self._usual = usual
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
            main = self._candidate("deep", model.deep, model.deep_seconds, FastDeep.deep_seconds)
            fast = (
                self._candidate("fast", model.fast, model.fast_seconds, FastDeep.fast_seconds)
                if uses("routing")
                else None
            )
            router = ROUTERS[model.router] if isinstance(model.router, str) else model.router
        else:
            main = self._candidate("only", model, ASSUMED_SECONDS)
        spare = self._candidate("fallback", fallback, ASSUMED_SECONDS) if fallback and uses("fallback") else None
        return Thinker(role, plans, self._clock, main, fast, spare, router, uses, parallel_calls, self._chance)

    def _candidate(self, tier: Tier, reference: ModelRef, prior: float, default: float = ASSUMED_SECONDS) -> Candidate:
        """A `prior` that the team has left at its `default` gives way to what is known of the model."""
        named = as_model(reference, "a model")
        key = named if isinstance(named, ModelSpec) else id(named)
        if key not in self._known:
            if isinstance(named, ModelSpec) and prior == default and (known := self._usual_seconds(named)) is not None:
                prior = known
            self._known[key] = (
                (self.resolve or connect)(named) if isinstance(named, ModelSpec) else named,
                Health(prior, self._clock.now),
            )
        return Candidate(tier, *self._known[key], isinstance(named, ModelSpec))

    def _usual_seconds(self, spec: ModelSpec) -> float | None:
        if self._usual is not None:
            return self._usual.get(pace_key(spec))
        return usual_seconds(spec, simulated=self._clock is not REAL_CLOCK)
