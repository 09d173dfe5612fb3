import contextlib
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import anyio
import pytest
from live_support import Mail, call, process

from onbeat.models import ScriptedModel
from onbeat.protocols import InputError
from onbeat.serving import Conversation, Host, HostedConversation, PendingApproval, Reply, Text
from onbeat.teams import Planner, PreparedCall, Schedule, Team, Watch

pytestmark = [pytest.mark.postgres, pytest.mark.anyio]

HERE = Path(__file__).parent
TEA = PreparedCall(tool="message_user", args={"text": "Tea time."})


@pytest.fixture(scope="module")
def postgres():
    from postgres_server import running_postgres

    with running_postgres() as server:
        yield server


async def until(condition):
    with anyio.fail_after(60):
        while not await condition():
            await anyio.sleep(0.1)


async def next_of(kind, events):
    async for event in events:
        if isinstance(event, kind):
            return event


async def test_a_replica_takes_every_request_for_a_conversation_that_another_owns(postgres):
    url, mail = postgres.new_database(), Mail()
    model = ScriptedModel(["Hello \0\ud800.", call("Mail__send", to="kim"), "Sent.", call("wait", seconds=20)])

    def conversation(id):
        return Conversation(Team(Planner(model, apps="*")), [mail])

    with anyio.fail_after(60):
        async with Host(conversation, url) as owner:
            await owner.conversation("ada's 100%").ask("Hi.")
            async with Host(conversation, url) as other:
                chat = other.conversation("ada's 100%")
                events = chat.events(after=await chat.cursor())
                message = await chat.send("Write to Kim.")
                asked = await next_of(PendingApproval, events)
                assert await chat.approvals() == [asked] and await chat.approve(asked.id, to="lee")
                assert (await next_of(Text, events)).text == "Sent."
                assert (await next_of(Reply, events)).answers == (message,) and mail.sent == [("lee", "")]
                order = await chat.orders.add(Watch(app="Mail", calls=[TEA]))
                await chat.send("Wait.")
                await chat.stop()
                assert (await next_of(Reply, events)).status == "cancelled"
                await chat.notify("Mail", "New email")
                assert (await next_of(Reply, events)).text == "Tea time."
                assert [each["id"] for each in await chat.orders.list()] == [order]
                await chat.orders.cancel(order)
                assert len(await chat.history()) == 7 and await chat.orders.list() == []
                assert (owner.awake, other.awake) == (1, 0)


async def test_a_message_wakes_a_sleeper_before_its_order_and_an_earlier_order_is_kept(postgres):
    team = Team(Planner(ScriptedModel(lambda request: "Hello.")))

    async def is_asleep():
        return host.awake == 0

    with anyio.fail_after(60):
        async with Host(lambda id: Conversation(team), postgres.new_database(), idle_timeout=0) as host:
            chat = host.conversation("ada")
            await chat.orders.add(Schedule(delay="1d", calls=[TEA]))
            await until(is_asleep)
            assert (await chat.ask("Hi.")).text == "Hello."
            events = chat.events(after=await chat.cursor())
            await chat.orders.add(Schedule(delay=3, calls=[TEA]))
            await until(is_asleep)
            assert (await next_of(Reply, events)).text == "Tea time."


async def test_a_released_journal_is_imported(postgres, tmp_path):
    team = Team(Planner(ScriptedModel(lambda request: "Hello."), apps="*"))
    async with Host(lambda id: Conversation(team, [Mail()]), postgres.new_database()) as host:
        chat = host.conversation(await host.import_journal(shutil.copy(HERE / "../released/v1/chat.sqlite", tmp_path)))
        await until(chat.approvals)
        assert [each.args["to"] for each in await chat.approvals()] == ["lee"]


async def test_a_wrong_url_is_refused_without_its_password(postgres):
    url = postgres.new_database().replace("onbeat@", "onbeat:hunter2@")
    for wrong in (f"{url}-missing", f"{url}?no_such=1"):
        with pytest.raises(InputError, match="URL") as error:
            await Host(Conversation, wrong).__aenter__()
        assert "hunter2" not in str(error.value)


async def test_a_replica_that_freezes_in_the_middle_of_a_statement_loses_its_locks(postgres):
    from onbeat.serving.stores.postgres import PostgresStore

    url, is_frozen, thaw = postgres.new_database(), threading.Event(), threading.Event()
    team = Team(Planner(ScriptedModel(lambda request: "Hello.")))

    def rows():
        yield from [("ada",)] * 3
        is_frozen.set()
        thaw.wait(40)

    async with Host(lambda id: Conversation(team), url) as host:
        await host.conversation("ada").ask("Hi.")
        frozen = await PostgresStore.open(url)
        frozen.submit(lambda db: db.executemany("UPDATE onbeat_conversations SET id = id WHERE id = ?", rows()))
        try:
            await anyio.to_thread.run_sync(is_frozen.wait)
            with anyio.fail_after(30):
                assert (await host.conversation("ada").ask("Still there?")).text == "Hello."
        finally:
            thaw.set()
            await frozen.aclose()


class Cluster:
    """Two replica processes. The test is a front end that owns no conversation."""

    def __init__(self, folder, store, replicas):
        self.folder, self.store, self.replicas = folder, store, replicas

    def chat(self, id):
        return HostedConversation(self.store, id)

    def notes(self, file):
        path = self.folder / file
        return (
            [(text, int(pid)) for text, pid in map(str.split, path.read_text().splitlines())] if path.exists() else []
        )


@contextlib.asynccontextmanager
async def cluster(url, folder):
    from onbeat.serving.stores.postgres import PostgresStore

    command = [sys.executable, HERE / "replica.py", url, folder]
    with process(command, stdout=subprocess.PIPE) as one, process(command, stdout=subprocess.PIPE) as two:
        assert [one.stdout.readline(), two.stdout.readline()] == ["ready\n"] * 2
        store = await PostgresStore.open(url)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(store.relay_signals)
                with anyio.fail_after(120):
                    yield Cluster(folder, store, [one.pid, two.pid])
                tasks.cancel_scope.cancel()
        finally:
            for replica in (one, two):  # first, since closing waits for any lock that a frozen one holds
                replica.kill()
            await store.aclose()


@pytest.mark.parametrize("fault", ["kill", "freeze", "database"])
async def test_a_fault_under_load_loses_nothing_and_doubles_no_write(postgres, tmp_path, fault):
    users, messages, bills = [f"user{number}" for number in range(6)], {}, {}

    async def keep_sending(user):
        for number in range(12):
            bills[f"{user}-message{number}"] = user
            messages[await service.chat(user).send(f"Pay {user}-message{number}.")] = user
            await anyio.sleep(0.4)

    async def all_is_done():
        for user in users:
            if await service.chat(user).owes_reply() or await service.chat(user).orders.list():
                return False
        return True

    async with cluster(postgres.new_database(), tmp_path) as service:
        for number, user in [(number, user) for number in range(4) for user in users]:
            bills[bill := f"{user}-order{number}"] = user
            pay = PreparedCall(tool="Tools__pay", args={"bill": bill})
            await service.chat(user).orders.add(Schedule(delay=2 + number, calls=[pay]))
        async with anyio.create_task_group() as load:
            for user in users:
                load.start_soon(keep_sending, user)
            await anyio.sleep(2.2)
            [(victim, _)] = Counter(dict(service.notes("woken")).values()).most_common(1)
            began = time.monotonic()
            if fault == "database":
                await anyio.to_thread.run_sync(postgres.stop)
                await anyio.sleep(2)
                await anyio.to_thread.run_sync(postgres.start)
                began = time.monotonic()  # how long the database itself is away is not up to the replicas
            else:
                os.kill(victim, signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
            async with anyio.create_task_group() as probes:
                for user in users:
                    probes.start_soon(service.chat(user).ask, "Are you there?")
            took = time.monotonic() - began
        if fault == "freeze":
            os.kill(victim, signal.SIGCONT)
            await anyio.sleep(2)
        await until(all_is_done)

        answered, reported = Counter(), set()
        for user in users:
            history = await service.chat(user).history()
            answered.update(id for said in history if isinstance(said, Reply) for id in said.answers)
            receipts = [saved["receipt"] for saved in (await service.store.entries(user, "write")).values()]
            reported |= {receipt["args"].get("bill") for receipt in receipts if receipt["status"] == "unknown"}
    paid = Counter(bill for bill, _ in service.notes("paid"))
    print(f"{fault}: all answer after {took:.1f} s; {len(paid)} of {len(bills)} paid; unknown: {len(reported)}")
    assert max(paid.values()) == 1 and bills.keys() == paid.keys() | reported
    assert [answered[id] for id in messages] == [1] * len(messages)
    assert took < 30


async def test_a_replica_that_thaws_after_losing_a_conversation_cannot_write_and_serves_again(postgres, tmp_path):
    async with cluster(postgres.new_database(), tmp_path) as service:
        await service.chat("ada").ask("Pay frozen.")
        [(_, frozen)] = service.notes("frozen")
        [other] = set(service.replicas) - {frozen}
        os.kill(frozen, signal.SIGCONT)  # its model's call now returns, and asks for the write
        os.kill(other, signal.SIGKILL)
        await service.chat("bo").ask("Pay later.")
        await anyio.sleep(1)
        assert service.notes("paid") == [("frozen", other), ("later", frozen)]
        assert [said.text for said in await service.chat("ada").history()] == ["Pay frozen.", "Done."]
