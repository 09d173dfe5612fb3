"""Which episodes a run consists of: every team on the same scenarios, with the same seeds and judge."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache, cached_property
from hashlib import sha256
from typing import TypeAlias
from uuid import uuid4

from ...environment.formats.sources import ScenarioRef, Source, load_scenarios
from ...environment.simulation.conditions import Conditions, Noise
from ...models.latency import parse_latency
from ...models.spec import ModelSpec
from ...protocols.base import JsonObject
from ...protocols.errors import InputError
from ..episodes.entrants import (
    Entrant,
    claim,
    describe,
    has_price,
    identity,
    is_stand_in,
    models_of,
    named_apart,
    real_specs,
    uses_stand_in,
)
from ..results.rows import EpisodeKey, Row
from ..results.store import versions
from ..results.stored_scenarios import pack_scenario
from .growth import PAPER_RUNS
from .settings import RunSettings

Sources: TypeAlias = Source | Iterable[Source]

BUILTIN = "builtin:"
MAX_EPISODES = 10_000_000

_PAPER_TEMPERATURE = 0.5
_PAPER_REPLY_TOKENS = (16_000, 16_384)


@dataclass(frozen=True, eq=False)
class Entry:
    """A scenario as it enters a run."""

    ref: ScenarioRef
    id: str
    conditions: Conditions


@dataclass(frozen=True)
class Slot:
    """An episode that is to be played."""

    entry: Entry
    entrant: Entrant
    run: int

    @property
    def key(self) -> EpisodeKey:
        return self.entrant.name, self.entry.ref.split, self.entry.id, self.run


class Plan:
    def __init__(self, entrants: Iterable[Entrant], sources: Sources, settings: RunSettings) -> None:
        self.settings = settings
        self.entrants = named_apart(entrants)
        if not self.entrants:
            raise InputError("There is no team to run. Give at least one.")
        self.entries = _entries(sources, settings)
        self.size = len(self.entrants) * len(self.entries) * settings.runs
        if self.size > MAX_EPISODES:
            raise InputError(f"{self.size:,} episodes are more than the limit of {MAX_EPISODES:,}. Split the run.")
        self._chosen: frozenset[EpisodeKey] | None = None
        self._departures: dict[tuple[str, Conditions], tuple[str, ...]] = {}
        # Taken before anything is played, since playing may change a team's state.
        self.identities = {entrant.name: identity(entrant.player) for entrant in self.entrants}
        self._salt = uuid4().hex

    def only(self, keys: Iterable[EpisodeKey]) -> "Plan":
        """The plan for these of its episodes alone."""
        part = copy(self)
        part._chosen = frozenset(keys)
        part.size = sum(1 for _ in part.slots())
        return part

    def slots(self) -> Iterator[Slot]:
        """Scenario by scenario, so that each is loaded once and a run that stops early still has its pairs."""
        for entry in self.entries:
            for run in range(1, self.settings.runs + 1):
                for entrant in self.entrants:
                    if self._chosen is None or (entrant.name, entry.ref.split, entry.id, run) in self._chosen:
                        yield Slot(entry, entrant, run)

    def blank_row(self, slot: Slot) -> Row:
        """All of an episode's row that is known before it is played."""
        entrant, entry, conditions = slot.entrant, slot.entry, slot.entry.conditions
        if (entrant.name, conditions) not in self._departures:
            self._departures[entrant.name, conditions] = tuple(_departures(entrant, conditions, self.settings))
        seed = sha256(f"{self.settings.seed}/{entry.ref.id}/{slot.run}".encode(errors="replace")).digest()
        return Row(
            scenario_id=entry.id,
            split=entry.ref.split,
            family=entry.ref.family,
            team=entrant.name,
            shape=entrant.shape,
            planner_model=entrant.planner_model,
            executor_model=entrant.executor_model,
            fast_model=entrant.fast_model,
            latency=entrant.latency,
            budget=entrant.budget,
            run=slot.run,
            seed=int.from_bytes(seed[:4]) >> 1,
            verdict="error",
            identity=self.identities[entrant.name].digest,
            has_price=self._prices[entrant.name],
            stand_in=self._stand_ins[entrant.name],
            model_written=entry.ref.split.startswith(BUILTIN),
            a2a=conditions.a2a,
            a2a_mode=conditions.a2a_mode if conditions.a2a else None,
            noise=conditions.noise is not None,
            departures=self._departures[entrant.name, conditions],
        )

    @cached_property
    def _stand_ins(self) -> dict[str, bool]:
        return {entrant.name: uses_stand_in(entrant.player) for entrant in self.entrants}

    @cached_property
    def _prices(self) -> dict[str, bool | None]:
        return {entrant.name: has_price(entrant.player) for entrant in self.entrants}

    @cached_property
    def descriptions(self) -> dict[str, JsonObject]:
        return {entrant.name: describe(entrant.player) for entrant in self.entrants}

    @cached_property
    def real_specs(self) -> list[ModelSpec]:
        """Every model that will be called through LiteLLM, the judge's included."""
        judge = [self.settings.judge] if isinstance(self.settings.judge, ModelSpec) else []
        return list(dict.fromkeys([*(spec for team in self.entrants for spec in real_specs(team.player)), *judge]))

    @cached_property
    def is_all_stand_ins(self) -> bool:
        """No model is called, as far as can be told: a function may call any."""
        judge = [self.settings.judge] if self.settings.judge else []
        models = [*judge, *(model for entrant in self.entrants for model in models_of(entrant.player))]
        return all(self._stand_ins.values()) and all(map(is_stand_in, models))

    def record(self) -> JsonObject:
        """The `config` of `run.json`."""
        settings, judge = self.settings, self.settings.judge
        scenarios: dict[str, list[str]] = {}
        for entry in self.entries:
            scenarios.setdefault(entry.ref.split, []).append(entry.id)
        revisions = {entry.ref.split: entry.ref.revision for entry in self.entries if entry.ref.revision}
        teams = {
            # A team that can't be read whole is known only to this plan.
            name: self.descriptions[name] | {"identity": digest + self._salt * (holds == "unknown"), "holds": holds}
            for name, (digest, holds, _) in self.identities.items()
        }
        return {
            "onbeat": versions().get("onbeat"),
            "teams": teams,
            "scenarios": scenarios,
            "revisions": revisions,
            "runs": settings.runs,
            "seed": settings.seed,
            "judge": judge.model_dump(exclude_defaults=True) if isinstance(judge, ModelSpec) else judge and judge.name,
            "conditions": {entry.ref.split: entry.conditions.model_dump(mode="json") for entry in self.entries},
        }


def find_scenarios(sources: Sources, limit: int | None = None) -> Iterator[ScenarioRef]:
    """`load_scenarios` with the built-in suite. The limit holds for each source."""
    for source in sources if isinstance(sources, Iterable) and not isinstance(sources, str) else [sources]:
        if isinstance(source, str) and source.lower().startswith(BUILTIN):
            from ..suite import builtin_scenarios

            counts: dict[str, int] = {}
            for ref in builtin_scenarios(source[len(BUILTIN) :]):
                counts[ref.split] = counts.get(ref.split, 0) + 1
                if limit is None or counts[ref.split] <= limit:
                    yield ref
        else:
            yield from load_scenarios([source], limit=limit)


def _entries(sources: Sources, settings: RunSettings) -> list[Entry]:
    entries: list[Entry] = []
    first: dict[tuple[str, str], ScenarioRef] = {}
    contents: dict[tuple[str, str], set[bytes]] = {}
    ids: dict[str, set[str]] = {}
    conditions = cache(settings.conditions)
    for ref in find_scenarios(sources, settings.limit):
        if (key := (ref.split, ref.id)) in first:  # one scenario named twice, or two that share an id
            if key not in contents:
                contents[key] = {_content(first[key])}
            if (content := _content(ref)) in contents[key]:
                continue
            contents[key].add(content)
        first.setdefault(key, ref)
        own_id = claim(ref.id, ids.setdefault(ref.split, set()))
        entries.append(Entry(ref, own_id, conditions(ref.a2a, ref.noise)))
    if not entries:
        raise InputError("There is no scenario to run. Give a file, a folder, builtin:time or gaia2:time.")
    return entries


def _content(ref: ScenarioRef) -> bytes:
    try:
        return ref.revision.encode() or sha256(pack_scenario(ref.load())[0]).digest()
    except InputError as error:
        return str(error).encode(errors="replace")


def _departures(entrant: Entrant, conditions: Conditions, settings: RunSettings) -> Iterator[str]:
    """Where an episode's settings differ from those behind the Gaia2 paper's main table."""
    specs = [model for model in models_of(entrant.player) if isinstance(model, ModelSpec)]
    real = real_specs(entrant.player)
    if entrant.shape != "single":
        yield f"agent: {entrant.shape}, not a single ReAct agent"
    if uses_stand_in(entrant.player):
        yield "models: stand-ins"
    if others := [spec.temperature for spec in real if spec.temperature != _PAPER_TEMPERATURE]:
        yield f"temperature: {_listed(others)}, not 0.5"
    if others := [spec.max_tokens for spec in real if spec.max_tokens not in _PAPER_REPLY_TOKENS]:
        yield f"tokens a reply: {_listed(others)}, not 16K"
    if others := [spec.latency for spec in specs if parse_latency(spec.latency) is not None]:
        yield f"latency: {_listed(others)}, not measured"
    if entrant.budget:
        yield f"budget: {entrant.budget}"
    if settings.runs != PAPER_RUNS:
        yield f"runs: {settings.runs}, not 3"
    if conditions.notifications != "medium":
        yield f"notifications: {conditions.notifications}, not medium"
    if conditions.a2a and conditions.a2a_mode != "benchmark":
        yield "agent2agent: typed executors, not free-text app agents"
    if conditions.noise not in (None, Noise()):
        yield "noise: other rates"
    yield "judge: none" if settings.judge is None else "judge: onbeat's prompts"


def _listed(values: Sequence[object]) -> str:
    return " and ".join(dict.fromkeys("the provider's default" if value is None else str(value) for value in values))
