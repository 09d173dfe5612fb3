import asyncio
import gc
import json
import shutil
import weakref
from pathlib import Path

import anyio
import pytest
from live_support import Mail, call, desk, prompt_text
from pydantic import BaseModel

from onbeat.environment import simulate
from onbeat.models import ScriptedModel
from onbeat.protocols import InputError, ModelReply, OnbeatError, ToolError, Usage
from onbeat.serving import Conversation, Host, PendingApproval, Policy, Reply, Skipped, as_json
from onbeat.serving.stores import store as stores
from onbeat.teams import Planner, PreparedCall, Schedule, Team, Watch

START = 1_800_000_000.0
DAY = 86400
TEA = PreparedCall(tool="message_user", args={"text": "Tea time."})
SEND = PreparedCall(tool="Mail__send", args={"to": "kim"})
RELEASED = Path(__file__).parent.parent / "released/v1/chat.sqlite"


class Service:
    """Runs hosts on one store, one after the other."""

    def __init__(self, folder):
        self.store, self.mail, self.made, self.alive = folder / "store.sqlite", {}, [], weakref.WeakSet()
        self.options = {"policy": Policy(allow="*")}

    def conversation(self, id):
        self.made.append(id)
        chat = Conversation(self.team, [self.mail.setdefault(id, Mail())], timezone="UTC", **self.options)
        self.alive.add(chat)
        return chat

    def run(self, script, body, at=0, latency=1, **options):
        self.model = ScriptedModel(script, latency=latency)
        self.team = Team(Planner(self.model, apps="*"))

        async def main():
            async with Host(self.conversation, self.store, **options) as host:
                return await body(host)

        return simulate(main, start=START + at, timeout=120)


@pytest.fixture
def service(tmp_path):
    return Service(tmp_path)


def texts(said):
    return [each.text for each in said]


def test_each_user_has_a_history_and_apps_of_their_own_and_an_idle_one_leaves_memory(service):
    def script(request):
        said = prompt_text(request)
        return "Sent." if "mail-1" in said else call("Mail__send", to="ada" if "I am Ada" in said else "bo")

    async def body(host):
        await host.conversation("ada").ask("I am Ada.")
        await host.conversation("../bo?").ask("I am Bo.")
        assert host.awake == 2
        await anyio.sleep(61)
        service.model.requests.clear()  # they hold the callback for streamed text
        gc.collect()
        assert (host.awake, len(service.alive)) == (0, 0)
        assert texts(await host.conversation("ada").history()) == ["I am Ada.", "Sent."]
        assert await host.conversation("nobody").history() == []
        assert (await host.conversations(), host.awake) == (["../bo?", "ada"], 0)
        await host.conversation("ada").ask("Again.")

    service.run(script, body)
    assert {id: mail.sent for id, mail in service.mail.items()} == {"ada": [("ada", "")], "../bo?": [("bo", "")]}
    assert "I am Ada." in prompt_text(service.model.requests[-1]) and "Bo" not in prompt_text(
        service.model.requests[-1]
    )


def test_an_order_wakes_its_conversation_on_time_each_day_and_across_a_restart(service):
    async def set_it(host):
        id = await host.conversation("ada").orders.add(Schedule(delay="1h", every="1d", calls=[TEA]))
        await anyio.sleep(2 * DAY)
        assert host.awake == 0 and [order["id"] for order in await host.conversation("ada").orders.list()] == [id]

    async def go_on(host):
        await anyio.sleep(DAY)
        return await host.conversation("ada").history()

    service.run([], set_it)
    history = service.run([], go_on, at=2 * DAY + 5)
    assert [round(reply.time - START) for reply in history] == [3600, DAY + 3600, 2 * DAY + 3600]
    assert service.made == ["ada"] * 4 and service.model.requests == []


def test_a_notification_wakes_a_watch(service):
    async def body(host):
        chat = host.conversation("ada")
        await chat.orders.add(Watch(app="Mail", match="boss", calls=[SEND]))
        await anyio.sleep(DAY)
        await chat.notify("Mail", "New email", sender="boss")
        await anyio.sleep(1)

    service.run([], body)
    assert service.mail["ada"].sent == [("kim", "")]


def test_orders_are_amended_cancelled_and_refused_through_the_store(service):
    async def body(host):
        orders = host.conversation("ada").orders
        with pytest.raises(ToolError, match="Mail__send"):
            await orders.add(Schedule(delay=5, calls=[PreparedCall(tool="Mail__sned")]))
        with pytest.raises(InputError, match="no standing order"):
            await orders.cancel("gone")
        with pytest.raises(InputError, match="no order"):
            await orders.add("daily")
        early, late = [await orders.add(Schedule(delay="2h", calls=[each])) for each in (TEA, SEND)]
        await anyio.sleep(600)
        await orders.amend(early, delay=3600)
        await orders.cancel(late)
        await anyio.sleep(DAY)
        return await host.conversation("ada").history(), await orders.list()

    [reminder], left = service.run([], body)
    assert (round(reminder.time - START), left, service.mail["ada"].sent) == (3600, [], [])


@pytest.mark.parametrize("after", [5, 3600], ids=["awake", "asleep"])
def test_an_approval_is_answered_by_its_id(service, after):
    service.options = {"policy": Policy(timeout="1d")}

    async def body(host):
        chat = host.conversation("ada")
        message = await chat.send("Write to Kim.")
        await anyio.sleep(after)
        [waiting] = await chat.approvals()
        assert (waiting.tool, waiting.expires) == ("Mail__send", START + 1 + DAY)
        with pytest.raises(InputError, match="invalid"):
            await chat.approve(waiting.id, to=3)
        assert await chat.approve(waiting.id, to="lee") and not await chat.deny(waiting.id)
        assert await chat.approvals() == []
        asked = []
        async for event in chat.events(after=0):
            asked += [event] if isinstance(event, PendingApproval) else []
            if isinstance(event, Reply):
                return event.answers == (message,) and asked == [waiting]

    assert service.run([call("Mail__send", to="kim"), "Sent."], body)
    assert service.mail["ada"].sent == [("lee", "")]


def test_an_unanswered_approval_expires_when_it_said(service):
    service.options = {"policy": Policy(timeout="1h")}
    reply = service.run([call("Mail__send", to="kim"), "Not sent."], lambda host: host.conversation("a").ask("Write."))
    assert (reply.text, round(reply.time - START), service.mail["a"].sent) == ("Not sent.", 3602, [])


def test_ask_gives_its_own_typed_answer_with_its_cost_and_not_a_reminder(service):
    class Advice(BaseModel):
        coat: bool

    async def body(host):
        chat = host.conversation("ada")
        await chat.orders.add(Schedule(delay=30, calls=[TEA]))
        reply = await chat.ask("Coat?", result=Advice, id="first")
        await anyio.sleep(DAY)
        again = await chat.ask("Coat?", result=Advice, id="first")
        await chat.ask("Thanks.")
        return reply, again, await chat.history(), await chat.usage()

    steps = [ModelReply(content=text, usage=Usage(input_tokens=10, cost=0.25)) for text in ('{"coat": true}', "Bye.")]
    reply, again, history, usage = service.run(steps, body, latency=10)
    assert (reply.result, reply.answers, reply.usage.cost) == (Advice(coat=True), ("first",), 0.25)
    assert (again.id, again.result) == (reply.id, reply.result)
    assert texts(history) == ["Coat?", '{"coat": true}', "Tea time.", "Thanks.", "Bye."]
    assert (history[2].answers, history[2].usage.cost, usage.cost, usage.input_tokens) == ((), 0, 0.5, 20)


def test_a_client_reconnects_from_its_cursor_after_a_restart(service):
    async def read_to_a_reply(events):
        seen = []
        async for event in events:
            seen.append((events.cursor, json.dumps(as_json(event))))
            if isinstance(event, Reply):
                return seen

    async def first(host):
        await host.conversation("ada").send("One.")
        return await read_to_a_reply(host.conversation("ada").events(after=0))

    async def second(host):
        await host.conversation("ada").send("Two.")
        return await read_to_a_reply(host.conversation("ada").events(after=before[-3][0]))

    before = service.run(["First."], first)
    assert service.run(["Second."], second, at=100) == before[-2:]
    assert [cursor for cursor, _ in before] == list(range(1, len(before) + 1))


def test_a_cursor_that_is_ahead_of_a_restored_store_hears_what_comes_next(service):
    async def body(host):
        chat = host.conversation("ada")
        await chat.send("Hello?")
        async for event in chat.events(after=5000):
            if isinstance(event, Reply):
                return event.text

    assert service.run(["Here."], body) == "Here."


def test_old_events_go_and_the_history_stays(service, monkeypatch):
    monkeypatch.setattr(stores, "EVENTS_KEPT", 20)

    async def body(host):
        chat = host.conversation("ada")
        for number in range(10):
            await chat.ask(f"Message {number}.")
        events = chat.events(after=0)
        return [await anext(events) for _ in range(3)], await chat.history(), await chat.history(limit=2)

    (message, gap, reply), history, latest = service.run(lambda request: "Hello.", body)
    assert (message.envelope.message.text, type(gap), reply.text) == ("Message 0.", Skipped, "Hello.")
    assert len(history) == 20 and texts(latest) == ["Message 9.", "Hello."]


def test_stop_keeps_the_orders_and_cancel_does_not(service):
    async def body(host):
        chat = host.conversation("ada")
        await chat.orders.add(Schedule(delay="1d", calls=[TEA]))
        message = await chat.send("Think hard.")
        assert await chat.owes_reply()
        await anyio.sleep(5)
        await chat.stop()
        last, kept = (await chat.history())[-1], await chat.orders.list()
        assert (last.status, last.answers, len(kept), await chat.owes_reply()) == ("cancelled", (message,), 1, False)
        await chat.cancel()
        assert await chat.orders.list() == []

    service.run(lambda request: "Late.", body, latency=100)


def test_a_message_accepted_as_the_host_closes_is_answered_by_the_next(service):
    message = service.run([], lambda host: host.conversation("ada").send("Hello?"), latency=100)

    async def body(host):
        await anyio.sleep(10)
        return await host.conversation("ada").history()

    asked, reply = service.run(["Hello."], body, at=50)
    assert (asked.id, reply.text, reply.answers) == (message, "Hello.", (message,))


def test_no_more_than_the_limit_are_awake_and_the_idle_make_room(service):
    async def body(host):
        most = 0

        async def converse(id):
            nonlocal most
            await host.conversation(id).ask("Hi.")
            most = max(most, host.awake)

        async with anyio.create_task_group() as tasks:
            for number in range(12):
                tasks.start_soon(converse, f"user-{number}")
        return most, anyio.current_time()

    most, took = service.run(lambda request: "Hello.", body, max_awake=3)
    assert most == 3 and took < 8


def test_a_full_mailbox_tells_the_sender_and_still_takes_a_stop(service, monkeypatch):
    monkeypatch.setattr(stores, "MAILBOX_SIZE", 5)

    async def body(host):
        chat = host.conversation("ada")
        await host.conversation("busy").send("Think.")
        await anyio.sleep(1)
        for number in range(5):
            await chat.send(f"Message {number}.")
        with pytest.raises(OnbeatError, match="waiting for the team"):
            await chat.notify("Mail", "One too many")
        assert len(await chat.history()) == 5
        await chat.stop()
        await chat.send("Room again.")

    service.run(lambda request: "Hello.", body, latency=100, max_awake=1)


def test_a_conversation_that_cannot_open_says_so_keeps_its_message_and_is_tried_again(service):
    make, broken = service.conversation, [KeyError("secret")] * 3

    async def conversation(id):
        if id == "ada" and broken:
            raise broken.pop()
        return make(id)

    async def body(host):
        chat = host.conversation("ada")
        with pytest.raises(OnbeatError, match="messages are kept") as error:
            await chat.ask("Hi.", id="hi")
        assert "secret" not in str(error.value) and (await host.conversation("bo").ask("Hi.")).text == "Hello."
        with pytest.raises(OnbeatError, match="can't run"):
            await chat.stop()
        await anyio.sleep(60)
        return await chat.ask("Hi.", id="hi")

    service.conversation = conversation
    assert service.run(lambda request: "Hello.", body).text == "Hello."


def test_shared_apps_are_one_for_all(service):
    board = Mail()

    async def body(host):
        for id in ("ada", "bo"):
            await host.conversation(id).orders.add(Schedule(calls=[PreparedCall(tool="Board__send", args={"to": id})]))
        await anyio.sleep(0.5)

    service.run(lambda request: call("wait"), body, shared={"Board": board})
    assert board.sent == [("ada", ""), ("bo", "")]


def children():
    tasks = Path("/proc/self/task").glob("*/children")
    return sum(len(task.read_text().split()) for task in tasks)


@pytest.mark.slow
@pytest.mark.anyio
@pytest.mark.skipif(not Path("/proc/thread-self/children").exists(), reason="counts processes through /proc")
async def test_a_sleeper_has_no_process_and_a_shared_mcp_server_has_one_for_all(tmp_path):
    team, before = Team(Planner(ScriptedModel(lambda request: call("wait")), apps="*")), children()

    def conversation(id):
        return Conversation(team, {"Own": desk(tmp_path)}, policy=Policy(allow="*"))

    with anyio.fail_after(120):
        async with Host(
            conversation, tmp_path / "store.sqlite", shared={"Desk": desk(tmp_path)}, idle_timeout=0
        ) as host:
            for id in ("ada", "bo"):
                calls = [PreparedCall(tool=f"{app}__add_note", args={"text": id}) for app in ("Own", "Desk")]
                await host.conversation(id).orders.add(Schedule(calls=calls))
            while host.awake:
                await anyio.sleep(0.1)
            assert children() == before + 1
    assert sorted((tmp_path / "notes").read_text().split()) == ["ada", "ada", "bo", "bo"] and children() == before


def test_odd_text_in_a_write_is_stored_and_read_back(service):
    odd = "\0\ud800'%s?"

    async def body(host):
        chat = host.conversation("ada")
        await chat.ask(odd)
        with pytest.raises(OnbeatError, match="event loop that opened"):
            await asyncio.to_thread(asyncio.run, chat.stop())
        return await chat.history()

    _, reply = service.run([call("Mail__send", to=odd), "Sent."], body)
    assert reply.receipts[0].args["to"] == service.mail["ada"].sent[0][0]


def test_a_released_journal_is_imported_and_goes_on(service, tmp_path):
    journal = shutil.copy(RELEASED, tmp_path)
    service.options = {"policy": Policy(allow=lambda write: write.args["to"] == "kim")}

    async def body(host):
        assert await host.import_journal(journal) == "sample"
        with pytest.raises(InputError, match="already has a conversation 'sample'"):
            await host.import_journal(journal)
        await anyio.sleep(1)
        [waiting] = await host.conversation("sample").approvals()
        assert await host.conversation("sample").approve(waiting.id.replace("#", "-"))
        await anyio.sleep(600)

    service.run(lambda request: "Done.", body, at=50)
    assert service.mail["sample"].sent == [("lee", "Third."), ("kim", "Second.")]
    assert "I am Ada." in prompt_text(service.model.requests[0])
    assert Path(journal).read_bytes() == RELEASED.read_bytes()


def test_wrong_use_is_refused_with_the_fix(service, tmp_path):
    async def body(host):
        for id in ("", "a" * 201, "a\0b", 7):
            with pytest.raises(InputError, match="printable characters"):
                host.conversation(id)
        with pytest.raises(InputError, match="whole number"):
            host.conversation("ada").events(after="7")
        with pytest.raises(InputError, match="no such journal"):
            await host.import_journal(tmp_path / "missing.sqlite")
        for store, words in [(service.store, "already open"), ("mysql://u:secret@h/d", "not a mysql://")]:
            with pytest.raises(InputError, match=words):
                await Host(service.conversation, store).__aenter__()
        for id in ("ada", "bo"):
            await host.conversation(id).ask("Hi.")
        return host

    closed = service.run(lambda request: "Hello.", body)
    with pytest.raises(OnbeatError, match="not open"):
        closed.conversation("ada")
    with pytest.raises(InputError, match="takes a function"):
        Host(service.team)
    with pytest.raises(InputError, match="a host's store, with 2 conversations"):
        simulate(Conversation(service.team, journal=service.store).__aenter__)
