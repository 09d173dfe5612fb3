"""Carries out a plan: takes up what a results folder already holds, and plays the rest."""

import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import ExitStack, suppress
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TypeVar

from ...environment.scenarios.scenario import Scenario
from ...environment.simulation.world import Simulation
from ...models.latency import parse_latency
from ...models.limits import ProviderLimits
from ...protocols.errors import InputError, ModelError, OnbeatError, describe_crash
from ...verifier.reference import Reference
from ..episodes.entrants import real_specs, unnamed
from ..episodes.episode import reference_for
from ..episodes.identity import note_played
from ..results.results import Results
from ..results.rows import NOT_PLAYED, EpisodeKey, Row
from ..results.store import JUDGE_CACHE, Store
from .growth import Layout, in_order, join
from .hosts import HostFactory, LocalHost, ProcessHost, RayHost, ray_cluster
from .plan import Entry, Plan, Slot
from .progress import RunProgress
from .scheduler import Scheduler, Tally
from .worker import GRACE_SECONDS, Ended, Job, Setup

_CONCURRENCY_PER_WORKER = 8
_T = TypeVar("_T")


class Sweep:
    """Creating one refuses a lone scenario that can't be played. In a batch, such a scenario gets `error` rows."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._store: Store | None = None
        self._rows: dict[EpisodeKey, Row] = {}  # the folder's too
        self.names = {entrant.name: entrant.name for entrant in plan.entrants}
        """What the folder calls each of the plan's teams, once the run has begun."""
        self._layout = Layout()
        self._held: dict[tuple[str, str], int] = {}  # the scenarios that the folder had, in its order
        self._identities: dict[str, str] = {}
        self._scenarios_in_use: set[str | None] = set()
        self._finished: set[EpisodeKey] = set()
        self._tally = Tally(plan.size)
        self._loaded: tuple[Entry, Scenario, Reference | None] | None = None
        if len(plan.entries) == 1:
            entry = plan.entries[0]
            scenario, reference = self._load(entry)
            if reference is None:
                self._guarded(entry, lambda: reference_for(scenario, entry.conditions))
            self._guarded(entry, lambda: Simulation(scenario, conditions=entry.conditions).close())

    def run(self, folder: Path | None = None, report: Callable[[RunProgress], None] | None = None) -> Results:
        """The rows of the plan's episodes, under the plan's names for its teams. The folder may hold more."""
        with ExitStack() as stack:
            if folder is not None:
                self._store = stack.enter_context(Store.open(folder))
                self._join(self._store)
            try:
                self._play(report or (lambda _: None))
            except BaseException:
                with suppress(OnbeatError):  # with a full disk, the next command does this
                    self._tidy()
                raise
            finally:
                for entrant in self._plan.entrants:
                    note_played(unnamed(entrant.player), self._plan.identities[entrant.name])
            self._tidy()
        found = ((slot.entrant.name, self._rows.get(self._key(slot))) for slot in self._plan.slots())
        rows = [row if row.team == name else row.model_copy(update={"team": name}) for name, row in found if row]
        return Results.of_plan(rows, folder, self._plan.size)

    def _key(self, slot: Slot) -> EpisodeKey:
        return self.names[slot.entrant.name], slot.entry.ref.split, slot.entry.id, slot.run

    def _join(self, store: Store) -> None:
        """Take up what the folder holds. Nothing in it changes unless the plan fits."""
        plan, stored = self._plan, store.run["config"] if store.run else None
        held = {row.key: row for row in store.rows()}
        self._rows = self._without_mended(held)
        examples = {entrant.name: plan.blank_row(Slot(plan.entries[0], entrant, 1)) for entrant in plan.entrants}
        config, self.names = join(store.folder, stored, plan.record(), examples, self._rows.values())
        self._layout = Layout(self._rows.values())
        self._held = {key[1:3]: 0 for key in self._rows}
        self._identities = {row.team: row.identity for row in self._rows.values() if row.identity}
        self._scenarios_in_use = {row.scenario_file for row in self._rows.values() if row.trace}
        for entry in dict.fromkeys(slot.entry for slot in plan.slots()):
            file = self._layout.scenario_file(entry.ref.split, entry.id)
            is_pinned = entry.ref.revision and entry.ref.revision == config["revisions"].get(entry.ref.split)
            if file in self._scenarios_in_use and not is_pinned:
                store.check_scenario(file, self._guarded(entry, entry.ref.load))
        for name, identity in plan.identities.items():
            if identity.holds == "unknown":
                warnings.warn(
                    f'"{name}" holds {identity.unreadable}, so onbeat can\'t tell it from another team, and a later '
                    "command won't reuse its rows. Create that object inside the function that uses it.",
                    stacklevel=2,
                )
        missing = 0
        for key in map(self._key, plan.slots()):
            missing += (row := self._rows.get(key)) is None
            if row and row.verdict != "error" and store.has_trace(row):
                self._finished.add(key)
                self._tally.counts[row.verdict] += 1
        self._tally.spent = sum(row.spent for row in self._rows.values())
        self._tally.cost_is_partial = any(row.metrics.cost is None and not row.stand_in for row in self._rows.values())
        planned = store.run.get("episodes", 0) - (len(held) - len(self._rows)) if store.run else 0
        store.describe(config, max(planned, len(self._rows) + missing))

    def _without_mended(self, rows: dict[EpisodeKey, Row]) -> dict[EpisodeKey, Row]:
        """A file that couldn't be read went by its name. Once it is mended, its true id and split take that place."""
        named = {(entry.ref.split, entry.id) for entry in self._plan.entries}
        if named <= {key[1:3] for key in rows}:
            return rows
        readable = {key[1:3] for key, row in rows.items() if row.scenario_file or row.reason == NOT_PLAYED}
        return {key: row for key, row in rows.items() if key[1:3] in named or key[1:3] in readable}

    def _play(self, report: Callable[[RunProgress], None]) -> None:
        settings, left = self._plan.settings, self._plan.size - len(self._finished)
        ended: set[EpisodeKey] = set()

        def keep(item: Ended) -> None:
            if self._store:
                self._store.add(item.row, item.trace)
            ended.add(item.row.key)
            self._rows[item.row.key] = item.row

        scheduler = Scheduler(self._work(), keep, self._tally, settings.max_cost)
        report(scheduler.progress())
        if left:
            with ExitStack() as stack:
                start: HostFactory = ProcessHost if (workers := settings.workers or 1) > 1 else LocalHost
                if settings.ray:
                    cores = stack.enter_context(ray_cluster(settings.ray))
                    start, workers = RayHost, settings.workers or cores
                scheduler.run(start, self._setups(min(workers, left)), report)
        if refusal := scheduler.refusal:
            kept = f" What was played is in {self._store.folder}, and the same command goes on." if self._store else ""
            raise ModelError(
                f"The run was stopped, because {refusal.model} is refused for good: {refusal.detail.rstrip('.')}. "
                f"Check the model's name, its key and the account's credit.{kept}",
                refusal.kind,
            )
        # Episodes that the cap left out get a row too, so that no rate silently loses them.
        for slot in self._unfinished():
            if (key := self._key(slot)) not in ended:
                self._tally.counts["error"] += 1
                if key not in self._rows:
                    keep(Ended(self._blank_row(slot).as_error(NOT_PLAYED)))
        report(scheduler.progress())

    def _unfinished(self) -> Iterator[Slot]:
        return (slot for slot in self._plan.slots() if self._key(slot) not in self._finished)

    def _work(self) -> Iterator[Job | Ended]:
        for entry, slots in groupby(self._unfinished(), key=lambda slot: slot.entry):
            try:
                scenario, reference = self._load(entry)
            except Exception as error:
                reason = str(error) if isinstance(error, InputError) else describe_crash(error)
                yield from (Ended(self._blank_row(slot).as_error(reason)) for slot in slots)
                continue
            if self._store:
                file = self._layout.scenario_file(entry.ref.split, entry.id)
                if file not in self._scenarios_in_use or not (self._store.folder / file).exists():
                    self._store.keep_scenario(file, scenario)
            for row in map(self._blank_row, slots):
                yield Job(self._layout.place(row) if self._store else row, scenario, reference, entry.conditions)

    def _blank_row(self, slot: Slot) -> Row:
        row, earlier = self._plan.blank_row(slot), self._rows.get(key := self._key(slot))
        identity = self._identities.get(key[0], row.identity)  # another version may hash the same team otherwise
        return row.model_copy(
            update={"team": key[0], "identity": identity, "earlier_cost": earlier.spent if earlier else 0.0}
        )

    def _load(self, entry: Entry) -> tuple[Scenario, Reference | None]:
        """A custom app runs only in its own episodes, reference run included, so that it can harm no others."""

        def load() -> tuple[Scenario, Reference | None]:
            scenario = entry.ref.load()
            is_built_in = all(isinstance(app.kind, str) for app in scenario.apps)
            return scenario, reference_for(scenario, entry.conditions) if is_built_in else None

        if self._loaded is None or self._loaded[0] is not entry:
            self._loaded = entry, *(load() if entry.ref.revision else self._guarded(entry, load))
        return self._loaded[1:]

    def _guarded(self, entry: Entry, work: Callable[[], _T]) -> _T:
        """Run what may call a scenario's own code, which may exit or never return."""
        outcome: Future[_T] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except SystemExit as error:
                outcome.set_exception(InputError(f"Scenario {entry.id}: its code exited. {describe_crash(error)}"))
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run, name="onbeat-scenario", daemon=True).start()
        seconds = self._plan.settings.timeout + GRACE_SECONDS
        if not wait([outcome], min(seconds, threading.TIMEOUT_MAX)).done:
            raise InputError(
                f"Scenario {entry.id}: its code blocked for over {seconds:g} s. Mend it, or raise --timeout."
            )
        return outcome.result()

    def _setups(self, workers: int) -> list[Setup]:
        """Each worker's share of the concurrency and of every provider's limits."""
        plan, settings = self._plan, self._plan.settings
        players = {self.names[entrant.name]: entrant.player for entrant in plan.entrants}
        # Stand-ins wait for nothing, but a second episode keeps a worker process busy while its last result travels.
        usual = min(workers, 2) if plan.is_all_stand_ins else _CONCURRENCY_PER_WORKER
        concurrency = settings.concurrency or usual * workers
        workers = min(workers, concurrency, *(limit.concurrency or workers for limit in settings.providers.values()))
        shared = Setup(
            players=players,
            descriptions={self.names[name]: own for name, own in plan.descriptions.items()},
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

    def _tidy(self) -> None:
        """Leave one row for each episode on disk, in the plan's order."""
        if self._store and self._store.run:
            places = {(entry.ref.split, entry.id): place for place, entry in enumerate(self._plan.entries)}
            rows = list(self._rows.values())
            if any(key[1:3] not in places for key in self._rows):  # the others stay where they are
                places = {scenario: place for place, scenario in enumerate(self._held | places)}
            rows.sort(key=lambda row: places[row.split, row.scenario_id])
            rows = in_order(
                rows, self._store.run["config"], dict.fromkeys(self.names.values(), self._plan.settings.runs)
            )
            self._rows = {row.key: row for row in rows}
            self._store.replace_rows(rows)
