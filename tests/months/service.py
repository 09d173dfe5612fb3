"""Plays one seed: a few users of one host, for 90 days."""

import itertools
import os
import random
import tempfile
from collections import Counter

import anyio

from onbeat.environment import simulate

from .calendars import DAY, STARTS
from .checks import problems_of
from .machine import Machine, now, sleep_until
from .user import User

USERS, DAYS = 4, 90
_IN_MEMORY = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None  # no time goes on waiting for a disk


def play(seed, tell=None, *, count=USERS, floods=True):
    """Gives the problems that were found, and a count of what happened. It prints the story of the user `tell`.

    Floods and endless loops are rare, and each takes seconds. Without `floods` there are none.
    """
    dice, tally, problems = random.Random(seed), Counter(), []

    async def disturb(machine, end):
        for moment in sorted(dice.uniform(now(), end) for _ in range(6)):
            await sleep_until(moment)
            dice.choice([machine.crash, machine.shut_down, machine.lay_fuse])()

    async def main():
        options = {"idle_timeout": dice.choice([0, "1m", "1m", "30d"]), "max_awake": dice.choice([3, 200])}
        machine = Machine(dice, folder, lambda id, life: users[id].conversation(life), options)
        serial, end = itertools.count(1), now() + DAYS * DAY
        users = {
            id: User(id, random.Random(f"{seed} {id}"), machine, serial, tally, floods)
            for id in map("user{}".format, range(count))
        }
        if tell:
            users[tell].is_told, machine.tell = True, users[tell].tell
        async with anyio.create_task_group() as background:
            background.start_soon(machine.run)
            async with anyio.create_task_group() as lives:
                lives.start_soon(disturb, machine, end)
                for user in users.values():
                    background.start_soon(user.listen)
                    lives.start_soon(user.live, end)
            machine.is_calm = True
            await anyio.sleep(max(end - now(), 0) + 3 * DAY)
            for id, user in users.items():
                history = await machine.insist(id, lambda chat, life: chat.history(limit=10**6))
                problems.extend(f"{problem} (seed {seed}, {id})" for problem in problems_of(user, history))
                if await machine.insist(id, lambda chat, life: chat.owes_reply()):
                    problems.append(f"lost: a reply is still owed (seed {seed}, {id})")
                tally.update(
                    {"conversations": 1, "messages": len(user.messages), "provider faults": len(user.provider_faults)}
                )
                tally["notifications"] += len(user.doorbells) + sum(len(plan.alerts) for plan in user.plans.values())
            tally.update({"crashes": machine.crashes, "shutdowns": len(machine.outages) - machine.crashes})
            background.cancel_scope.cancel()

    with tempfile.TemporaryDirectory(dir=_IN_MEMORY) as folder:
        simulate(main, start=dice.choice(STARTS).timestamp() + dice.uniform(0, 14 * DAY) // 1, timeout=600)
    return problems, tally
