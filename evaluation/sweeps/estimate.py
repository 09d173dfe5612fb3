"""What a run that has not been made will cost, roughly, and what it can show."""

import math
from contextlib import suppress
from dataclasses import dataclass
from statistics import fmean

from ...environment.scenarios.scenario import Scenario
from ...models import ModelSpec
from ...models.catalog import price
from ...protocols.errors import InputError
from ...teams import Team
from ..episodes.entrants import Entrant, is_stand_in, models_of, uses_stand_in, with_named_models
from ..episodes.episode import play
from ..figures.best import detectable
from ..figures.conclusion import FEW_CLUSTERS
from ..figures.scores import cluster_name
from ..rehearsal import is_rehearsal
from ..results.metrics import measure
from .plan import Entry, Plan

_SAMPLES_PER_SPLIT = 3
_TYPICAL = "rehearsal/5s"


@dataclass(frozen=True)
class Estimate:
    team: str
    episodes: int
    cost: float | None
    """US dollars for a team that makes no mistake and does no reasoning; None if it can't be told."""
    note: str = ""


def estimate(plan: Plan) -> list[Estimate]:
    """The tokens of a rehearsal, at the real models' prices. No model is called."""
    splits: dict[str, list[Entry]] = {}
    for entry in plan.entries:
        splits.setdefault(entry.ref.split, []).append(entry)
    samples = [(len(entries) * plan.settings.runs, _sample(entries)) for entries in splits.values()]
    episodes = plan.size // len(plan.entrants)
    return [Estimate(entrant.name, episodes, *_cost(entrant, samples)) for entrant in plan.entrants]


def detection(plan: Plan) -> tuple[str, bool]:
    """What lead the plan's scenarios and runs can show, in words, and whether they can show any."""
    splits: dict[str, list[str]] = {}
    for entry in plan.entries:
        splits.setdefault(entry.ref.split, []).append(cluster_name(entry.ref.family, entry.id))
    size = f"{len({name for names in splits.values() for name in names}):,} independent scenarios or families"
    if (lead := detectable(list(splits.values()), plan.settings.runs)) is None:
        return (
            f"This design can detect no difference, not even 100% against 0%. It has {size}, and needs at least "
            f"{FEW_CLUSTERS}, with two in each split. More runs don't help: add scenarios of other kinds."
        ), False
    least, most = (math.ceil(share * 100) for share in lead)
    if least == most:
        return f"With {size}, a lead of about {most} points is detected four times in five.", True
    return (
        f"With {size}, a lead of about {least} to {most} points is detected four times in five:\n"
        f"{least} if every episode is independent, and {most} if each of those passes or fails as a whole."
    ), True


def _sample(entries: list[Entry]) -> list[tuple[Entry, Scenario]]:
    readable: list[tuple[Entry, Scenario]] = []
    for entry in entries[:: -(-len(entries) // _SAMPLES_PER_SPLIT)]:
        with suppress(InputError):
            readable.append((entry, entry.ref.load()))
    return readable


def _cost(entrant: Entrant, samples: list[tuple[int, list[tuple[Entry, Scenario]]]]) -> tuple[float | None, str]:
    team = entrant.player
    if not isinstance(team, Team):
        return (0.0, "") if uses_stand_in(team) else (None, "a function picks its own models")
    prices = {model.name: price(model) if isinstance(model, ModelSpec) else None for model in models_of(team)}
    for model in models_of(team):
        if prices[model.name] is None and not is_stand_in(model):
            return None, f"no price for {model.name}"
    if not any(prices.values()):
        return 0.0, ""
    if not all(sample for _, sample in samples):
        return None, "no scenario that was tried could be read"
    twin = with_named_models(team).map_models(lambda _, spec: _rehearsed(spec))
    try:
        return sum(
            count
            * fmean(measure(play(scenario, twin, conditions=entry.conditions)).known_cost for entry, scenario in sample)
            for count, sample in samples
        ), ""
    except InputError as error:
        return None, str(error)


def _rehearsed(spec: ModelSpec) -> ModelSpec:
    if is_rehearsal(spec):
        return spec
    input_price, output_price = price(spec) or (0.0, 0.0)
    return ModelSpec(name=_TYPICAL, latency=spec.latency, input_price=input_price, output_price=output_price)
