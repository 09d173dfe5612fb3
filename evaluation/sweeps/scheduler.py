"""Hands episodes to workers, within the spending cap, and plays again those that a lost worker took with it."""

import math
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass, field

from ...protocols.errors import OnbeatError
from ...protocols.logs import log
from ...protocols.verdict import Outcome
from ..results.rows import EpisodeKey
from .hosts import Host, HostFactory, HostLost
from .progress import RunProgress
from .worker import Ended, Job, News, Refusal, Setup

_FAILED_STARTS = 3
_LOSSES_BEFORE_ALONE = 2
_EPISODES_BEFORE_A_PRICE = 4  # under a cap, the most that run at once until one has shown what an episode costs


@dataclass
class Tally:
    """Verdicts and money so far, with those of an earlier command."""

    total: int
    counts: Counter[Outcome] = field(default_factory=Counter[Outcome])
    spent: float = 0.0
    cost_is_partial: bool = False


@dataclass
class _Link:
    setup: Setup
    host: Host
    news: News | None = None
    """None until the worker is up."""
    jobs: dict[EpisodeKey, Job] = field(default_factory=dict[EpisodeKey, Job])
    failed_starts: int = 0

    @property
    def cost(self) -> float:
        return self.news.cost if self.news else 0.0


class Scheduler:
    """`work` yields jobs lazily, and an `Ended` for each episode that can't be played. `keep` stores an episode."""

    def __init__(
        self, work: Iterator[Job | Ended], keep: Callable[[Ended], None], tally: Tally, max_cost: float | None
    ) -> None:
        self._work = work
        self._keep = keep
        self._tally = tally
        self._cap = math.inf if max_cost is None else max_cost
        self._resumed = tally.counts.total()
        self._links: list[_Link] = []
        self._again: deque[Job] = deque()
        self._losses: Counter[EpisodeKey] = Counter()
        self._played, self._played_cost = 0, 0.0
        self.refusal: Refusal | None = None
        """Once there is one, no episode starts. Those that are running go on to their end."""
        self._began = time.monotonic()

    def run(self, start: HostFactory, setups: Sequence[Setup], report: Callable[[RunProgress], None]) -> None:
        """Return when every episode has ended, at the cap, or after a refusal. `report` may raise to stop the run."""
        try:
            for setup in setups:
                self._links.append(_Link(setup, start(setup)))
            pending = {self._exchange(link): link for link in self._links}
            while self._running or (self._tally.counts.total() < self._tally.total and self._may_go_on):
                for future in wait(pending, timeout=0.2, return_when=FIRST_COMPLETED).done:
                    link = pending.pop(future)
                    try:
                        self._take(link, future.result())
                    except HostLost as loss:
                        self._replace(link, loss, start)
                    report(self.progress())
                    pending[self._exchange(link)] = link
                report(self.progress())
        finally:
            for link in self._links:
                link.host.close()

    def progress(self) -> RunProgress:
        tally = self._tally
        left = tally.total - tally.counts.total()
        return RunProgress(
            total=tally.total,
            counts=dict(tally.counts),
            resumed=self._resumed,
            running=self._running,
            cost=self._spent,
            cost_is_partial=tally.cost_is_partial,
            seconds_left=left * (time.monotonic() - self._began) / self._played if self._played else None,
            throttled=any(link.news.throttled for link in self._links if link.news),
        )

    @property
    def _running(self) -> int:
        return sum(len(link.jobs) for link in self._links)

    @property
    def _spent(self) -> float:
        return self._tally.spent + sum(link.cost for link in self._links)

    @property
    def _may_go_on(self) -> bool:
        return self._spent < self._cap and self.refusal is None

    def _exchange(self, link: _Link) -> Future[News]:
        jobs: list[Job] = []
        while link.news and len(jobs) < link.news.room and self._can_afford_another() and (job := self._next(link)):
            link.jobs[job.row.key] = job
            jobs.append(job)
        allowance = self._cap - self._spent + link.cost
        # A worker with nothing to wait for is asked at once, unless others are busy and asking would only spin.
        return link.host.exchange(jobs, allowance, wait=link.news is not None and self._running > 0)

    def _can_afford_another(self) -> bool:
        """Under a cap, an episode starts only if those that are running are likely to get to their end."""
        if not self._may_go_on:
            return False
        if self._cap == math.inf:
            return True
        if not self._played:
            return self._running < _EPISODES_BEFORE_A_PRICE
        expected = (self._running + 1) * self._played_cost / self._played
        return not self._running or self._tally.spent + expected <= self._cap

    def _next(self, link: _Link) -> Job | None:
        if any(self._must_run_alone(job) for job in link.jobs.values()):
            return None
        if self._again:
            return None if link.jobs and self._must_run_alone(self._again[0]) else self._again.popleft()
        for item in self._work:
            if isinstance(item, Job):
                return item
            self._end(item)
        return None

    def _must_run_alone(self, job: Job) -> bool:
        """An episode that may be what kills its workers gets one to itself, so that it takes no other with it."""
        return self._losses[job.row.key] >= _LOSSES_BEFORE_ALONE

    def _take(self, link: _Link, news: News) -> None:
        link.news, link.failed_starts = news, 0
        for ended in news.ended:
            cost = ended.row.spent - link.jobs.pop(ended.row.key).row.earlier_cost
            self._played, self._played_cost = self._played + 1, self._played_cost + cost
            self._tally.spent += cost
            self._end(ended)

    def _end(self, ended: Ended) -> None:
        self._keep(ended)
        self.refusal = self.refusal or ended.refusal
        self._tally.counts[ended.row.verdict] += 1
        self._tally.cost_is_partial |= ended.row.metrics.cost is None and not ended.row.stand_in

    def _replace(self, link: _Link, loss: HostLost, start: HostFactory) -> None:
        log.warning("worker lost", cause=str(loss), episodes=len(link.jobs))
        link.failed_starts += link.news is None
        if link.failed_starts >= _FAILED_STARTS:
            raise OnbeatError(f"A worker failed to start {_FAILED_STARTS} times: {loss}")
        for job in link.jobs.values():
            if self._must_run_alone(job):
                reason = f"Its worker died {_LOSSES_BEFORE_ALONE + 1} times, at last with no other episode: {loss}"
                self._end(Ended(job.row.as_error(reason)))
            else:
                self._losses[job.row.key] += 1
                self._again.append(job)
        self._tally.spent += link.cost
        link.host.close()
        link.host, link.news, link.jobs = start(link.setup), None, {}
