"""Runs a tool's function to its end, whether it is plain, async or a generator, and keeps its exits from the host."""

import asyncio
import inspect
from collections.abc import Callable, Generator, Iterator
from contextlib import aclosing, contextmanager
from itertools import islice
from typing import Any, cast

from ..protocols.clock import submit_outside

MAX_YIELDS = 100_000
MAX_WAIT_SECONDS = 60


@contextmanager
def contained(task: "asyncio.Task[Any] | None" = None) -> Generator[None]:
    """Turns `sys.exit()`, and a `CancelledError` that wasn't meant for `task`, into an ordinary error."""
    cancellations = task.cancelling() if task else 0
    try:
        yield
    except (Exception, KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        if task and task.cancelling() > cancellations and not isinstance(error, SystemExit):
            raise
        raise RuntimeError(repr(error)) from error


def run_sync_part(call: Callable[[], object]) -> object:
    """Make the call. A generator is read to its end; what must be awaited is returned as it is."""
    with contained():
        result = call()
        if isinstance(result, Iterator):
            return _within_limit(list(islice(cast(Iterator[object], result), MAX_YIELDS + 1)))
        return result


async def run_async_part(result: object) -> object:
    """Await what `run_sync_part` left over, if anything."""
    with contained(asyncio.current_task()):
        if inspect.isawaitable(result):
            result = await result
        if not inspect.isasyncgen(result):
            return result
        items: list[object] = []
        async with aclosing(result):
            async for item in result:
                items.append(item)
                _within_limit(items)
        return items


def run_at_once(call: Callable[[], object]) -> object:
    """The whole call, from code that can't await. A simulated clock stands still meanwhile, as for any call."""
    result = run_sync_part(call)
    if not (inspect.isawaitable(result) or inspect.isasyncgen(result)):
        return result

    async def finish() -> object:
        async with asyncio.timeout(MAX_WAIT_SECONDS):
            return await run_async_part(result)

    # Always the same loop, so that a client which the app keeps between calls stays usable.
    return submit_outside(finish).result()


def _within_limit(items: list[object]) -> list[object]:
    if len(items) > MAX_YIELDS:
        raise RuntimeError(f"it yielded more than {MAX_YIELDS:,} items")
    return items
