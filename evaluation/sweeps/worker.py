"""Plays episodes side by side, a thread each. A run has one worker in its own process, or several elsewhere."""

import math
import queue
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from ...environment.scenarios.scenario import Scenario
from ...environment.simulation.conditions import Conditions
from ...models import ProviderLimits, set_limits, warm_up
from ...models.spec import ModelSpec
from ...protocols.base import JsonObject
from ...protocols.errors import (
    PERMANENT_KINDS,
    InputError,
    ModelError,
    ModelErrorKind,
    describe_crash,
    model_error_kind,
)
from ...protocols.events import CallEnded, CallStarted, Event, Fault
from ...protocols.model import Model, ModelReply, ModelRequest
from ...protocols.trace import Trace
from ...verifier import Judge
from ...verifier.reference import Reference
from ..episodes.entrants import Player
from ..episodes.episode import Episode, first_cause, play_episode, reference_for
from ..episodes.judges import make_judge
from ..results.rows import EpisodeKey, Row
from .preflight import check_keys

_POLL_SECONDS = 0.2
_RAMP_SECONDS = 0.04  # between two starts, while latency is being measured
_CALM_LOAD = 0.5  # the share of one core above which calls queue for the interpreter
_LOAD_MEMORY_SECONDS = 1.0
GRACE_SECONDS = 5.0


@dataclass(frozen=True)
class Setup:
    """What all of a worker's episodes share."""

    players: Mapping[str, Player]
    descriptions: Mapping[str, JsonObject]
    real_specs: Sequence[ModelSpec]
    judge: ModelSpec | Model | None
    judge_cache: Path | None
    timeout: float
    measures_latency: bool
    capacity: int = 1
    providers: Mapping[str, ProviderLimits] = field(default_factory=dict[str, ProviderLimits])


@dataclass(frozen=True)
class Job:
    row: Row
    scenario: Scenario
    reference: Reference | None
    """None if the episode is to make its own."""
    conditions: Conditions


@dataclass(frozen=True)
class Refusal:
    """A provider's answer that no retry can change."""

    model: str
    kind: ModelErrorKind
    detail: str


@dataclass(frozen=True)
class Ended:
    row: Row
    trace: Trace | None = None
    refusal: Refusal | None = None


@dataclass(frozen=True)
class News:
    ended: Sequence[Ended] = ()
    room: int = 0
    """How many more jobs the worker will take now."""
    cost: float = 0.0
    """What its running episodes have spent."""
    throttled: bool = False


@dataclass
class _Running:
    row: Row
    give_up_at: float
    cost: float = 0.0
    judge_cost: float = 0.0
    stop_reason: str | None = None
    refusal: Refusal | None = None


class Worker:
    """Driven by calls to `exchange`, which is all that has to cross a pipe or a cluster."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self._running: dict[EpisodeKey, _Running] = {}
        self._ended: queue.SimpleQueue[Ended] = queue.SimpleQueue()
        self._allowance = math.inf
        self._spending = threading.Lock()
        if setup.real_specs:
            check_keys(setup.real_specs)
            warm_up(setup.real_specs)
        if setup.providers:
            set_limits(setup.providers)
        self._load = _Load()

    def exchange(self, jobs: Sequence[Job], allowance: float, wait: bool = True) -> News:
        """Start `jobs`, wait a moment for an episode to end, and report.

        Every episode is stopped once those not yet reported have spent `allowance`.
        """
        self._allowance = allowance
        for job in jobs:
            running = _Running(job.row, time.monotonic() + self._setup.timeout + GRACE_SECONDS)
            with self._spending:
                self._running[job.row.key] = running
            threading.Thread(target=self._play, args=(job, running), name="onbeat-episode", daemon=True).start()
        self._hold_to_allowance()
        is_ramping = self._setup.measures_latency and len(self._running) < self._setup.capacity
        ended = self._collect(0 if not wait else _RAMP_SECONDS if is_ramping else _POLL_SECONDS)
        room = self._setup.capacity - len(self._running)
        throttled = self._setup.measures_latency and self._load.read() > _CALM_LOAD and 0 < room < self._setup.capacity
        if self._setup.measures_latency:
            room = 0 if throttled else min(room, 1)
        return News(ended, room, self._cost(), throttled)

    def close(self) -> None:
        for running in list(self._running.values()):
            running.stop_reason = "it was interrupted"
        if self._setup.providers:
            set_limits({})

    def _collect(self, seconds: float) -> list[Ended]:
        ended: list[Ended] = []
        with suppress(queue.Empty):
            ended.append(self._ended.get(timeout=seconds))
            while True:
                ended.append(self._ended.get_nowait())
        reason = f"The episode blocked its thread for over {self._setup.timeout:g} s of wall time and was abandoned"
        now = time.monotonic()
        for running in self._running.values():
            if now > running.give_up_at:
                running.stop_reason = reason
                ended.append(Ended(self._lost(running, reason)))
        with self._spending:
            return [item for item in ended if self._running.pop(item.row.key, None)]

    def _play(self, job: Job, running: _Running) -> None:
        row, setup = job.row, self._setup
        settings = {**setup.descriptions[row.team], "scenario_file": row.scenario_file}
        episode = Episode(job.scenario, setup.players[row.team], job.conditions, row.seed, row.team, row.run, settings)

        models: dict[str, str] = {}

        def count(event: Event) -> None:
            if isinstance(event, CallStarted):
                models[event.id] = event.model
            elif isinstance(event, CallEnded) and event.reply and event.reply.usage.cost:
                running.cost += event.reply.usage.cost
                self._hold_to_allowance()
            elif isinstance(event, CallEnded) and (kind := model_error_kind(event.error or "")) in PERMANENT_KINDS:
                running.refusal = Refusal(models.get(event.id, "a model"), kind, event.error or "")
                running.stop_reason = f"{running.refusal.model} is refused for good: {event.error}"

        try:
            trace = play_episode(
                episode,
                job.reference or reference_for(job.scenario, job.conditions),
                self._judge(running),
                timeout=setup.timeout,
                stop=lambda: running.stop_reason,
                on_event=count,
            )
            row = row.with_trace(trace).model_copy(update={"judge_cost": running.judge_cost})
            for fault in (event for event in trace.events if isinstance(event, Fault) and event.kind == "provider"):
                if not running.refusal and (kind := model_error_kind(fault.detail)) in PERMANENT_KINDS:
                    running.refusal = Refusal(f"a model of {row.team}", kind, fault.detail)
            if running.refusal and running.stop_reason and row.verdict != "error":
                row = row.as_error(running.stop_reason)  # a partner took over, so this was not the team asked for
            self._ended.put(Ended(row, trace if row.trace else None, running.refusal))
        except BaseException as error:  # nothing may end a thread without a row
            cause = first_cause(error)
            reason = str(cause) if isinstance(cause, InputError) else describe_crash(cause)
            self._ended.put(Ended(self._lost(running, reason), refusal=running.refusal))

    def _lost(self, running: _Running, reason: str) -> Row:
        spent = running.row.earlier_cost + running.cost + running.judge_cost
        return running.row.as_error(reason).model_copy(update={"earlier_cost": spent})

    def _judge(self, running: _Running) -> Judge | None:
        if judge := make_judge(self._setup.judge, self._setup.judge_cache):
            judge.model = _Metered(judge.model, running)
        return judge

    def _cost(self) -> float:
        with self._spending:
            return sum(running.cost + running.judge_cost for running in self._running.values())

    def _hold_to_allowance(self) -> None:
        if self._allowance < math.inf and self._cost() >= self._allowance:
            with self._spending:
                for running in self._running.values():
                    running.stop_reason = running.stop_reason or "the spending cap was reached during this episode"


@dataclass(frozen=True)
class _Metered:
    """A judge's model, whose cost no trace holds."""

    model: Model
    running: _Running

    @property
    def name(self) -> str:
        return self.model.name

    async def complete(self, request: ModelRequest) -> ModelReply:
        try:
            reply = await self.model.complete(request)
        except ModelError as error:
            if error.permanent:
                self.running.refusal = Refusal(f"the judge {self.name}", error.kind, str(error))
            raise
        self.running.judge_cost += reply.usage.cost or 0.0
        return reply


class _Load:
    """The share of one core that this process has used of late."""

    def __init__(self) -> None:
        self._wall, self._cpu, self._share = time.monotonic(), time.process_time(), 0.0

    def read(self) -> float:
        wall, cpu = time.monotonic(), time.process_time()
        if (seconds := wall - self._wall) > 0:
            weight = 1 - math.exp(-seconds / _LOAD_MEMORY_SECONDS)
            self._share += weight * ((cpu - self._cpu) / seconds - self._share)
            self._wall, self._cpu = wall, cpu
        return self._share
