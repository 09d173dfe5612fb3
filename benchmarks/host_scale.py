"""Holds 10,000 conversations with a daily order each in one host, and has 1,000 of them fall due together.

No model is called: each order makes one prepared write. `--postgres` starts a server, whose memory is not counted.
With `--days`, those that fall due have a past, which each wake-up has to read: a firing and a chat for each day.
"""

import argparse
import os
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import anyio

from onbeat.environment import simulate
from onbeat.models import ScriptedModel
from onbeat.serving import Conversation, Host, Policy
from onbeat.teams import PreparedCall, Schedule, preset

TEAM = preset("routed", ScriptedModel(lambda request: "The plants are fine. " * 10))
WATER = PreparedCall(tool="Tools__water")
CLIENTS = 20
DAY = 86400


def conversation(id: str, watered: list[tuple[str, float]], journal: Path | None = None) -> Conversation:
    async def water() -> None:
        """Water the plants."""
        watered.append((id, time.time()))

    return Conversation(TEAM, [water], policy=Policy(allow="*"), timezone="UTC", journal=journal)


def daily_from(first: float) -> Schedule:
    return Schedule(start=datetime.fromtimestamp(first, UTC).strftime("%Y-%m-%d %H:%M:%S"), every="1d", calls=[WATER])


def live_through(days: int, due: float, journal: Path) -> None:
    async def live() -> None:
        async with conversation("past", [], journal) as chat:
            await chat.orders.add(daily_from(due - days * DAY))
            for day in range(days):
                await anyio.sleep(DAY if day else 120)
                await chat.ask("How are the plants?")

    simulate(live, start=due - days * DAY - 60)


async def for_each(users: range, set_up: Callable[[str], Awaitable[object]]) -> None:
    waiting = iter(users)

    async def client() -> None:
        for user in waiting:
            await set_up(f"user-{user}")

    async with anyio.create_task_group() as clients:
        for _ in range(CLIENTS):
            clients.start_soon(client)


async def measure(store: str, total: int, together: int, days: int, folder: Path) -> None:
    watered: list[tuple[str, float]] = []
    async with Host(lambda id: conversation(id, watered), store) as host:
        began = time.time()
        await for_each(range(together, total), lambda id: host.conversation(id).orders.add(daily_from(began + DAY / 2)))
        each = (time.time() - began) / (total - together)
        # Far enough off that each goes to sleep first: it stays for a minute after an input, and before an order.
        due = float(round(time.time() + (2 + days / 15) * each * together + 125))
        if days:
            await anyio.to_thread.run_sync(live_through, days, due, folder / "past.sqlite")
            for user in range(together):
                await host.import_journal(folder / "past.sqlite", id=f"user-{user}")
        else:
            await for_each(range(together), lambda id: host.conversation(id).orders.add(daily_from(due)))
        print(f"{len(await host.conversations())} conversations, set up at {1 / each:.0f} a second", flush=True)
        await anyio.sleep(due - 1 - time.time())
        print(f"awake a second before the orders are due: {host.awake}", flush=True)
        if host.awake:
            sys.exit("The set-up was too slow to let them all fall asleep, so there is nothing to measure.")
        cpu, stall = time.process_time(), 0.0
        with anyio.move_on_after(300):
            while len(watered) < together:
                before = time.time()
                await anyio.sleep(0.05)
                stall = max(stall, time.time() - before - 0.05)
        cpu, load = time.process_time() - cpu, os.getloadavg()[0]
        await anyio.sleep(2)
    late = [moment - due for _, moment in watered]
    print(f"{len(watered)} writes by {len(dict(watered))} of {together} conversations")
    print(f"seconds after due: first {min(late):.1f}, median {statistics.median(late):.1f}, last {max(late):.1f}")
    print(f"the process's CPU time meanwhile: {cpu:.1f} s, at a load of {load:.1f} on {os.cpu_count()} cores")
    print(f"longest that the event loop was held up: {stall:.1f} s")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"peak memory of the process: {peak:.0f} MB")
    if len(watered) != together or len(dict(watered)) != together or max(late) > 60 or peak > 400:
        sys.exit("Missed the target: each fires once within 60 s, in under 400 MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--conversations", type=int, default=10_000)
    parser.add_argument("--together", type=int, default=1000)
    parser.add_argument("--days", type=int, default=0)
    args = parser.parse_args()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = str(folder / "onbeat.sqlite")
        if args.postgres:
            sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
            from postgres_server import running_postgres

            store = stack.enter_context(running_postgres()).new_database()
        anyio.run(measure, store, args.conversations, args.together, args.days, folder)


if __name__ == "__main__":
    main()
