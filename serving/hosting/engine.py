"""Wakes the conversations of a PostgreSQL store with Procrastinate.

A running job is an awake conversation. The engine keeps the time, gives each job to one replica, lets one job per
conversation run at once, and knows from heartbeats whose replica has died.
"""

import asyncio
from contextlib import suppress

import anyio
import procrastinate
from procrastinate.exceptions import ConnectorException
from procrastinate.jobs import Job, Status

from ...protocols.errors import OnbeatError
from ...protocols.logs import log
from ..stores.postgres import END_STALLED_TRANSACTIONS, QUEUE, TASK, PostgresStore
from .attendant import Attendants

HEARTBEAT_SECONDS = 2.0
DEAD_AFTER_SECONDS = 10.0
_POLL_SECONDS = 0.5


async def wake_with_engine(store: PostgresStore, attendants: Attendants, stop: anyio.Event) -> None:
    """Work until `stop` is set and every conversation has closed. A worker that loses the database is replaced."""
    async with anyio.create_task_group() as relay:
        relay.start_soon(store.relay_signals)
        while not stop.is_set():
            await _Worker(store, attendants).run(stop)
            with anyio.move_on_after(1):
                await stop.wait()
        relay.cancel_scope.cancel()


class _Worker:
    def __init__(self, store: PostgresStore, attendants: Attendants) -> None:
        self._store, self._attendants = store, attendants
        self._app = procrastinate.App(
            connector=procrastinate.PsycopgConnector(conninfo=store.conninfo, min_size=1, max_size=4, timeout=5)
        )
        self._app.task(name=TASK, queue=QUEUE, pass_context=True, retry=procrastinate.RetryStrategy(wait=2))(
            self._attend
        )
        self._id: int | None = None
        self._jobs: set[int | None] = set()

    async def run(self, stop: anyio.Event) -> None:
        async def end_when_stopped() -> None:
            await stop.wait()
            tasks.cancel_scope.cancel()

        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(end_when_stopped)
                await self._work()
                tasks.cancel_scope.cancel()
        except Exception as error:
            log.warning("the replica lost the database, and tries again", error=repr(error)[:200])
        finally:
            with anyio.CancelScope(shield=True):
                await self._app.close_async()

    async def _work(self) -> None:
        await self._app.open_async()
        worker = asyncio.create_task(
            self._app.run_worker_async(
                queues=[QUEUE],
                concurrency=self._attendants.limit,
                fetch_job_polling_interval=_POLL_SECONDS,
                update_heartbeat_interval=HEARTBEAT_SECONDS,
                shutdown_graceful_timeout=0,
                delete_jobs="always",
                install_signal_handlers=False,
            )
        )
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(self._take_over_for_ever)
                tasks.start_soon(self._free_locks_for_ever)
                await asyncio.wait([worker])
                tasks.cancel_scope.cancel()
        finally:
            # The engine cleans up after one cancel, where a cancel scope would go on cancelling it.
            with anyio.CancelScope(shield=True):
                worker.cancel()
                await asyncio.wait([worker])
        if not worker.cancelled():
            worker.result()

    async def _attend(self, context: procrastinate.JobContext, conversation: str) -> None:
        job, stop = context.job, anyio.Event()
        self._id = job.worker_id
        self._jobs.add(job.id)
        work = asyncio.create_task(self._attendants.attend(conversation, job.id, stop))
        try:
            while not work.done():
                with suppress(asyncio.CancelledError):  # the engine's cancel must not cut a write short
                    await asyncio.wait([work])
                stop.set()
            work.result()
        finally:
            self._jobs.discard(job.id)

    async def _free_locks_for_ever(self) -> None:
        """Apart from the take-over and the store's connections, which may all be waiting for those locks."""
        while True:
            await anyio.sleep(HEARTBEAT_SECONDS)
            with suppress(ConnectorException):
                await self._app.connector.execute_query_async(END_STALLED_TRANSACTIONS)

    async def _take_over_for_ever(self) -> None:
        manager, suspects = self._app.job_manager, set[int | None]()
        while True:
            await anyio.sleep(HEARTBEAT_SECONDS)
            with suppress(ConnectorException, OnbeatError):
                for job in await manager.get_stalled_jobs(queue=QUEUE, seconds_since_heartbeat=DEAD_AFTER_SECONDS):
                    await self._replace(job)
                # A job whose end this worker failed to record would hold its lock for as long as the worker lives.
                own = await manager.list_jobs_async(status="doing", worker_id=self._id) if self._id else ()
                ended = [job for job in own if job.id not in self._jobs]
                for job in ended:
                    if job.id in suspects:
                        await self._replace(job)
                suspects = {job.id for job in ended}

    async def _replace(self, job: Job) -> None:
        """With a new job, and not a retry: a replica that thaws would finish the retried one under its new owner."""
        assert job.id
        await self._store.revoke(str(job.task_kwargs["conversation"]), job.id)
        with suppress(ConnectorException):  # another replica was quicker
            await self._app.job_manager.finish_job(job, Status.FAILED, delete_job=True)
