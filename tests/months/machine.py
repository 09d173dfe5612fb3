"""Runs one host after another on one store, and crashes them."""

import asyncio
import math
import shutil
from pathlib import Path

import anyio

from onbeat.protocols import current_clock
from onbeat.serving import Host

DOWNTIMES = (0.5, 0.5, 3, 20, 20, 300, 6 * 3600, 50 * 3600)
STAGES = ("accepted", "wake-up", "model asked", "model answered", "write begun", "write made", "write answered")


def now():
    return current_clock().now()


async def sleep_until(moment):
    await anyio.sleep(max(moment - now(), 0))


class Life:
    """One process. What it does after its end is a ghost's doing, and reaches neither the store nor the world."""

    def __init__(self, folder):
        self.store, self.host, self.is_over = folder / "store.sqlite", None, False
        self.is_ending, self.clients = anyio.Event(), set()


class Machine:
    """A crash copies the store's files as they are in that instant, and the next process gets only the copy."""

    def __init__(self, dice, folder, conversation, options):
        self._dice, self._folder, self._conversation, self._options = dice, Path(folder), conversation, options
        self._lives, self._is_up = 0, anyio.Event()
        self._next = self._new_life()
        self._life = self._fuse = None
        self.outages = []
        """Each as [from, until]."""
        self.crashes = 0
        self.is_calm = False
        self.tell = lambda *words: None

    def _new_life(self):
        self._lives += 1
        (folder := self._folder / str(self._lives)).mkdir()
        return Life(folder)

    async def run(self):
        async with anyio.create_task_group() as processes:
            while True:
                life = self._next
                closed = await processes.start(self._live, life)
                await life.is_ending.wait()
                if not life.is_over:
                    await closed.wait()
                await anyio.sleep(1 if self.is_calm else self._dice.choice(DOWNTIMES))

    async def _live(self, life, task_status):
        closed = anyio.Event()
        async with Host(lambda id: self._conversation(id, life), life.store, **self._options) as life.host:
            if self.outages:
                self.outages[-1][1] = now()
            self._life = life
            self._is_up.set()
            task_status.started(closed)
            await life.is_ending.wait()
        if not life.is_over:
            self._hand_on(life)
        shutil.rmtree(life.store.parent)
        closed.set()

    def _hand_on(self, life):
        life.is_over, self._next = True, self._new_life()
        for file in life.store.parent.iterdir():
            if file.name in ("store.sqlite", "store.sqlite-wal"):
                shutil.copyfile(file, self._next.store.parent / file.name)

    def shut_down(self):
        if life := self._life:
            self._life, self._is_up = None, anyio.Event()
            self.tell("CRASH" if life.is_over else "SHUTDOWN")
            self.outages.append([now(), math.inf])
            life.is_ending.set()
            for client in life.clients:
                client.cancel()

    def crash(self, life=None):
        if self._life and life in (None, self._life) and not self.is_calm:
            self.crashes += 1
            self._hand_on(self._life)
            self.shut_down()

    def lay_fuse(self):
        """Crash at one of the next stages of some work, or a few turns of the event loop after it."""
        dice = self._dice
        self._fuse = [dice.choice(STAGES), dice.choice([0, 0, 1, 2]), dice.choice([0, *[dice.randrange(40)] * 3])]

    def passes(self, stage, life):
        if self._fuse and self._fuse[0] == stage and life is self._life:
            self._fuse[1] -= 1
            if self._fuse[1] < 0:
                turns, self._fuse = self._fuse[2], None
                self._burn(turns, life)

    def _burn(self, turns, life):
        if turns:
            asyncio.get_running_loop().call_soon(self._burn, turns - 1, life)
        else:
            self.crash(life)

    async def attempt(self, id, request):
        """Make a client's request once the service is up. Gives (whether an answer came, the answer)."""
        while not (life := self._life):
            await self._is_up.wait()
        with anyio.CancelScope() as client:
            life.clients.add(client)
            try:
                answer = await request(life.host.conversation(id), life)
                if life is self._life:
                    return True, answer
            except Exception:
                if life is self._life:
                    raise
            finally:
                life.clients.discard(client)
        return False, None

    async def insist(self, id, request):
        """Repeat a request until it gets an answer."""
        while not (outcome := await self.attempt(id, request))[0]:
            pass
        return outcome[1]

    def was_down(self, since, until):
        return any(began <= until and since <= ended for began, ended in self.outages)

    def longest_outage(self, since, until):
        return max((ended - began for began, ended in self.outages if began <= until and since <= ended), default=0)

    def up_again(self, moment):
        """The moment itself, or the end of the outage that holds it."""
        return next((ended for began, ended in self.outages if began <= moment <= ended), moment)
