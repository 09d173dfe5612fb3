"""Carries out a plan: takes up what a results folder already holds, and plays the rest."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from ...environment.scenarios.scenario import Scenario
from ...environment.simulation.world import Simulation
from ...models.latency import parse_latency
from ...models.limits import ProviderLimits
from ...protocols.errors import InputError, OnbeatError, describe_crash
from ...protocols.verdict import Outcome
from ...verifier.reference import Reference
from ..episodes.entrants import real_specs
from ..episodes.episode import reference_for
from ..results.results import Results
from ..results.rows import EpisodeKey, Row
from ..results.store import JUDGE_CACHE, Store
from .hosts import HostFactory, LocalHost, ProcessHost, RayHost, ray_cluster
from .plan import Entry, Plan, Slot
from .progress import RunProgress
from .scheduler import Scheduler, Tally
from .worker import Ended, Job, Setup

_CONCURRENCY_PER_WORKER = 8


class Sweep:
    """Creating one refuses a lone scenario that can't be played. In a batch, such a scenario gets `error` rows."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._store: Store | None = None
        self._rows: list[Row] = []  # only if there is no folder
        self._finished: set[EpisodeKey] = set()
        self._spent: dict[EpisodeKey, float] = {}  # on stored episodes that are to be played again
        self._tally = Tally(plan.size)
        self._loaded: tuple[Entry, Scenario, Reference] | None = None
        if len(plan.entries) == 1:
            scenario, _ = self._load(plan.entries[0])
            Simulation(scenario, conditions=plan.entries[0].conditions).close()

    def run(self, folder: Path | None = None, report: Callable[[RunProgress], None] | None = None) -> Results:
        with ExitStack() as stack:
            if folder is not None:
                self._store = stack.enter_context(Store.open(folder, self._plan.record()))
                self._resume(self._store)
            try:
                self._play(report or (lambda _: None))
            except BaseException:
                with suppress(OnbeatError):  # with a full disk, the next command does this
                    self._tidy()
                raise
            return Results(self._tidy(), folder)

    def _resume(self, store: Store) -> None:
        latest: dict[EpisodeKey, tuple[Outcome, float]] = {}
        unplayed: set[EpisodeKey] = set()
        for row in store.rows():
            if row.scenario_file is None:
                unplayed.add(row.key)
            latest[row.key] = row.verdict if store.has_trace(row) else "error", row.spent
            self._tally.cost_is_partial |= row.metrics.cost is None and not row.stand_in
        for key in (slot.key for slot in self._plan.slots()) if latest else ():
            if key in latest:
                verdict, spent = latest.pop(key)
                self._tally.spent += spent
                if verdict == "error":
                    self._spent[key] = spent
                else:
                    self._finished.add(key)
                    self._tally.counts[verdict] += 1
        if strangers := latest.keys() - unplayed:
            team, _, scenario, run = min(strangers)
            raise InputError(f"{store.folder} holds a row of another run ({team}, {scenario}, run {run}). Remove it.")
        for entry in self._plan.entries:
            if not entry.ref.revision and store.has_scenario(entry.file):
                store.keep_scenario(entry.file, entry.ref.load())  # refuses one that has been edited since

    def _play(self, report: Callable[[RunProgress], None]) -> None:
        settings, left = self._plan.settings, self._plan.size - len(self._finished)
        ended: set[EpisodeKey] = set()

        def keep(item: Ended) -> None:
            ended.add(item.row.key)
            if self._store:
                self._store.add(item.row, item.trace)
            else:
                self._rows.append(item.row)

        scheduler = Scheduler(self._work(), keep, self._tally, settings.max_cost)
        report(scheduler.progress())
        if left:
            with ExitStack() as stack:
                start: HostFactory = ProcessHost if (workers := settings.workers or 1) > 1 else LocalHost
                if settings.ray:
                    cores = stack.enter_context(ray_cluster(settings.ray))
                    start, workers = RayHost, settings.workers or cores
                scheduler.run(start, self._setups(min(workers, left)), report)
        # Episodes that the cap left out get a row too, so that no rate silently loses them.
        for slot in self._unfinished():
            if slot.key not in ended:
                self._tally.counts["error"] += 1
                if slot.key not in self._spent:
                    row = self._plan.blank_row(slot, stored=False)
                    keep(Ended(row.as_error("Not played: the spending cap was reached first.")))
        report(scheduler.progress())

    def _unfinished(self) -> Iterator[Slot]:
        return (slot for slot in self._plan.slots() if slot.key not in self._finished)

    def _work(self) -> Iterator[Job | Ended]:
        for entry, slots in groupby(self._unfinished(), key=lambda slot: slot.entry):
            try:
                scenario, reference = self._load(entry)
            except Exception as error:
                reason = str(error) if isinstance(error, InputError) else describe_crash(error)
                yield from (Ended(self._blank_row(slot, stored=False).as_error(reason)) for slot in slots)
                continue
            if self._store:
                self._store.keep_scenario(entry.file, scenario)
            for slot in slots:
                yield Job(self._blank_row(slot, stored=self._store is not None), scenario, reference, entry.conditions)

    def _blank_row(self, slot: Slot, *, stored: bool) -> Row:
        row = self._plan.blank_row(slot, stored=stored)
        return row.model_copy(update={"earlier_cost": self._spent[slot.key]}) if slot.key in self._spent else row

    def _load(self, entry: Entry) -> tuple[Scenario, Reference]:
        if self._loaded is None or self._loaded[0] is not entry:
            scenario = entry.ref.load()
            self._loaded = entry, scenario, reference_for(scenario, entry.conditions)
        return self._loaded[1:]

    def _setups(self, workers: int) -> list[Setup]:
        """Each worker's share of the concurrency and of every provider's limits."""
        plan, settings = self._plan, self._plan.settings
        players = {entrant.name: entrant.player for entrant in plan.entrants}
        # Stand-ins wait for nothing, but a second episode keeps a worker process busy while its last result travels.
        usual = min(workers, 2) if plan.is_all_stand_ins else _CONCURRENCY_PER_WORKER
        concurrency = settings.concurrency or usual * workers
        workers = min(workers, concurrency, *(limit.concurrency or workers for limit in settings.providers.values()))
        shared = Setup(
            players=players,
            descriptions=plan.descriptions,
            real_specs=plan.real_specs,
            judge=settings.judge,
            judge_cache=self._store.folder.resolve() / JUDGE_CACHE if self._store and not settings.ray else None,
            timeout=settings.timeout,
            measures_latency=any(
                parse_latency(spec.latency) is None for player in players.values() for spec in real_specs(player)
            ),
        )

        def share(number: int, whole: int) -> int:
            return (whole + number) // workers

        def providers(number: int) -> dict[str, ProviderLimits]:
            return {
                name: ProviderLimits(
                    concurrency=limit.concurrency and share(number, limit.concurrency),
                    requests_per_minute=limit.requests_per_minute and limit.requests_per_minute / workers,
                )
                for name, limit in settings.providers.items()
            }

        return [replace(shared, capacity=share(n, concurrency), providers=providers(n)) for n in range(workers)]

    def _tidy(self) -> list[Row]:
        """One row for each episode that has one, in the plan's order, also on disk."""
        latest = {row.key: row for row in (self._store.rows() if self._store else self._rows)}
        rows = [latest[slot.key] for slot in self._plan.slots() if slot.key in latest]
        if self._store:
            self._store.replace_rows(rows)
        return rows
