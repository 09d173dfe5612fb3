"""Holds 10,000 conversations with a daily order each in one host, and has 1,000 of them fall due together.

No model is called: each order makes one prepared write. `--postgres` starts a server, whose memory is not counted.
"""

import argparse
import os
import resource
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import anyio

from onbeat.models import ScriptedModel
from onbeat.serving import Conversation, Host, Policy
from onbeat.teams import PreparedCall, Schedule, preset

TEAM = preset("routed", ScriptedModel([]))
WATER = PreparedCall(tool="Tools__water")
CLIENTS = 20


def host_on(store: str, watered: list[tuple[str, float]]) -> Host:
    def conversation(id: str) -> Conversation:
        async def water() -> None:
            """Water the plants."""
            watered.append((id, time.time()))

        return Conversation(TEAM, [water], policy=Policy(allow="*"), timezone="UTC")

    return Host(conversation, store)


async def set_orders(host: Host, users: range, first: float) -> None:
    start, waiting = datetime.fromtimestamp(first, UTC).strftime("%Y-%m-%d %H:%M:%S"), iter(users)

    async def client() -> None:
        for user in waiting:
            await host.conversation(f"user-{user}").orders.add(Schedule(start=start, every="1d", calls=[WATER]))

    async with anyio.create_task_group() as clients:
        for _ in range(CLIENTS):
            clients.start_soon(client)


async def measure(store: str, total: int, together: int) -> None:
    watered: list[tuple[str, float]] = []
    async with host_on(store, watered) as host:
        began = time.time()
        await set_orders(host, range(together, total), began + 12 * 3600)
        each = (time.time() - began) / (total - together)
        # Far enough off that each of them goes to sleep first.
        due = float(round(time.time() + 2 * each * together + 70))
        await set_orders(host, range(together), due)
        print(f"{len(await host.conversations())} conversations, set up at {1 / each:.0f} a second", flush=True)
        await anyio.sleep(due - 1 - time.time())
        print(f"awake a second before the orders are due: {host.awake}", flush=True)
        cpu = time.process_time()
        with anyio.move_on_after(300):
            while len(watered) < together:
                await anyio.sleep(0.2)
        cpu, load = time.process_time() - cpu, os.getloadavg()[0]
        await anyio.sleep(2)
    late = [moment - due for _, moment in watered]
    print(f"{len(watered)} writes by {len(dict(watered))} of {together} conversations")
    print(f"seconds after due: first {min(late):.1f}, median {statistics.median(late):.1f}, last {max(late):.1f}")
    print(f"the process's CPU time meanwhile: {cpu:.1f} s, at a load of {load:.1f} on {os.cpu_count()} cores")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(f"peak memory of the process: {peak:.0f} MB")
    if len(watered) != together or len(dict(watered)) != together or max(late) > 60 or peak > 400:
        sys.exit("Missed the target: each fires once within 60 s, in under 400 MB.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--conversations", type=int, default=10_000)
    parser.add_argument("--together", type=int, default=1000)
    args = parser.parse_args()
    with ExitStack() as stack:
        store = str(Path(stack.enter_context(tempfile.TemporaryDirectory())) / "onbeat.sqlite")
        if args.postgres:
            sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
            from postgres_server import running_postgres

            store = stack.enter_context(running_postgres()).new_database()
        anyio.run(measure, store, args.conversations, args.together)


if __name__ == "__main__":
    main()
