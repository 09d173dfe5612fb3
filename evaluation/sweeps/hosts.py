"""Where a worker lives: in this process, in another, or on a Ray cluster."""

import importlib
import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from queue import SimpleQueue
from typing import IO, Any, Protocol, TypeAlias

from ...protocols.clock import own_collector
from ...protocols.errors import InputError, OnbeatError, require
from .worker import Job, News, Setup, Worker


class HostLost(OnbeatError):
    """A worker died, and its running episodes with it."""


class Host(Protocol):
    def exchange(self, jobs: Sequence[Job], allowance: float, wait: bool) -> Future[News]:
        """`Worker.exchange`, one call at a time. The future may raise `HostLost`."""
        ...

    def close(self) -> None: ...


HostFactory: TypeAlias = Callable[[Setup], Host]


class LocalHost:
    def __init__(self, setup: Setup) -> None:
        self._worker = Worker(setup)

    def exchange(self, jobs: Sequence[Job], allowance: float, wait: bool) -> Future[News]:
        future: Future[News] = Future()
        future.set_result(self._worker.exchange(jobs, allowance, wait))
        return future

    def close(self) -> None:
        self._worker.close()


def pack(value: object) -> bytes:
    """Pickle for another process, with the code of notebooks, scripts and `FILE.py:NAME`, which it can't import."""
    cloudpickle: Any = importlib.import_module("cloudpickle")
    for name, module in list(sys.modules.items()):
        if name.startswith("_onbeat_file_"):
            cloudpickle.register_pickle_by_value(module)
    try:
        return cloudpickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(
            f"The team, judge or scenario can't be sent to a worker ({error}). "
            "Create such objects inside the team's function, or run without workers."
        ) from None


class RemoteWorker:
    """A worker that is spoken to in pickles. The first message is its `Setup`."""

    def __init__(self) -> None:
        self._worker: Worker | None = None
        self._for_life = ExitStack()
        self._for_life.enter_context(own_collector())  # the process is ours

    def handle(self, message: bytes) -> News | InputError:
        try:
            setup, *arguments = pickle.loads(message)
            self._worker = self._worker or Worker(setup)
        except InputError as error:
            return error
        except (ImportError, AttributeError) as error:
            return InputError(f"A worker can't import what the team or scenario needs ({error}). Install it there.")
        return self._worker.exchange(*arguments)


class _RemoteHost:
    def __init__(self, setup: Setup) -> None:
        self._setup: Setup | None = setup
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="onbeat-host")

    def exchange(self, jobs: Sequence[Job], allowance: float, wait: bool) -> Future[News]:
        message, self._setup = pack((self._setup, jobs, allowance, wait)), None

        def ask() -> News:
            if isinstance(answer := self._ask(message), InputError):
                raise answer
            return answer

        return self._thread.submit(ask)

    def _ask(self, message: bytes) -> News | InputError:
        raise NotImplementedError


class ProcessHost(_RemoteHost):
    """A worker process. No library's pool fits here.

    Pools (`concurrent.futures`, loky, pebble, `anyio.to_process`) run one task at a time in whichever process is free.
    A worker runs hundreds of episodes at once, and is told its allowance while they run, so each call must reach one
    particular process. The children of `multiprocessing` also run the user's script again, and outlive a parent
    that is killed, still spending.
    """

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        program = f"import sys; sys.path[:] = {sys.path!r}; from {__name__} import serve; serve({_log_level()})"
        # In its own session, so that Ctrl-C reaches the run alone, which then ends its workers.
        self._process = subprocess.Popen(
            [sys.executable, "-c", program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )

    def _ask(self, message: bytes) -> News | InputError:
        assert self._process.stdin and self._process.stdout
        try:
            _send(self._process.stdin, message)
            return pickle.load(self._process.stdout)
        except (OSError, EOFError, ValueError, pickle.UnpicklingError):
            self._process.kill()
            raise HostLost(f"its process ended with status {self._process.wait()}") from None

    def close(self) -> None:
        self._process.kill()
        self._thread.shutdown()
        with suppress(OSError), self._process:  # closes the pipes and waits
            pass


def _log_level() -> int:
    return logging.getLogger("onbeat").level


def _send(pipe: IO[bytes], value: object) -> None:
    pickle.dump(value, pipe)
    pipe.flush()


def serve(log_level: int) -> None:
    """A worker process's main function. It ends the moment its parent does, so no orphan goes on spending."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # whatever a team prints stays out of the pipe
    sys.stdout = sys.stderr
    if log_level:
        logging.getLogger("onbeat").addHandler(logging.StreamHandler())
        logging.getLogger("onbeat").setLevel(log_level)
    inbox: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(requests))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    worker = RemoteWorker()
    with suppress(BrokenPipeError):
        while True:
            _send(answers, worker.handle(inbox.get()))
    os._exit(0)


class RayHost(_RemoteHost):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._ray: Any = require("ray", "ray")
        self._actor = self._ray.remote(num_cpus=1)(RemoteWorker).remote()

    def _ask(self, message: bytes) -> News | InputError:
        try:
            return self._ray.get(self._actor.handle.remote(message))
        except self._ray.exceptions.RayError as error:
            raise HostLost(f"Ray says: {str(error).strip()[-500:]}") from None

    def close(self) -> None:
        self._ray.kill(self._actor)
        self._thread.shutdown(wait=False)


@contextmanager
def ray_cluster(address: str) -> Generator[int]:
    """Join a cluster, unless this program has already, and give its number of cores."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray: Any = require("ray", "ray")
    is_ours = not ray.is_initialized()
    if is_ours:
        try:
            ray.init(address=address, logging_level="error")
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise InputError(f"Can't join the Ray cluster at {address}: {error}") from None
    try:
        yield max(1, int(ray.cluster_resources().get("CPU", 1)))
    finally:
        if is_ours:
            ray.shutdown()
