"""The job that each framework runs over HTTP, and its timing. Standard library only.

One agent looks up five figures, one a step, and answers. A worker takes URL and a mode: `unstreamed`, `streamed`, or
`cold` for one job by the framework's shortest documented way.
"""

import json
import time
from collections.abc import Awaitable, Callable

TASK = "Look up five figures."
ANSWER = "All five figures are 42, so there is nothing more to look up."
LOOK_UPS = 5

looked_up: list[str] = []


async def look_up(key: str) -> str:
    """Look up one figure."""
    looked_up.append(key)
    return f"{key} is 42"


def check(answer: object) -> None:
    if answer != ANSWER or len(looked_up) != LOOK_UPS:
        raise SystemExit(f"not the same work: looked up {looked_up}, answering {answer!r}")
    looked_up.clear()


async def measure(job: Callable[[], Awaitable[object]], batches: int = 6, size: int = 8) -> None:
    """Print the CPU time per model call, of all threads, in the batch that other load disturbed least."""
    seconds: list[float] = []
    for _ in range(batches):
        began = time.process_time()
        for _ in range(size):
            check(await job())
        seconds.append((time.process_time() - began) / size / (LOOK_UPS + 1))
    print(json.dumps({"cpu": min(seconds)}))
