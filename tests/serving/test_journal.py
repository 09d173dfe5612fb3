import asyncio
import shutil
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import anyio
import pytest
from live_support import Mail, call, prompt_text

from onbeat.environment import simulate
from onbeat.models import ScriptedModel
from onbeat.protocols import InputError, OnbeatError
from onbeat.serving import Conversation, Policy
from onbeat.serving.conversations import conversation
from onbeat.serving.stores.journal import StoredJournal, open_journal
from onbeat.serving.stores.sqlite import SqliteStore
from onbeat.teams import Planner, Team

OPEN = "import sys; from onbeat.serving.stores.sqlite import SqliteStore; SqliteStore(sys.argv[1], True)"


def loaded(path, kind):
    async def load():
        async with open_journal(path, "chat") as journal:
            return journal.load(kind)

    return simulate(load)


def chat_on(path, script, apps=(), **options):
    return Conversation(Team(Planner(ScriptedModel(script), apps="*")), apps, journal=path, **options)


def stored(path, query):
    with closing(sqlite3.connect(path)) as database:
        return str(database.execute(query).fetchall())


def test_values_come_back_in_the_order_of_their_first_put(tmp_path):
    path, odd = tmp_path / "new" / "chat.sqlite", "'); DROP TABLE onbeat_entries; \ud800\0"

    async def change():
        async with open_journal(path, "chat") as journal:
            for key, value in [("b", 1), ("c", 3), (odd, 2), ("b", {"text": odd})]:
                journal.put("order", key, value)
                await journal.flush()
            journal.put("other", "a", 4)
            journal.delete("order", "c")
            journal.put("order", "c", 5)

    simulate(change)
    assert list(loaded(path, "order").items()) == [("b", {"text": odd}), (odd, 2), ("c", 5)]
    assert path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("backup", ["none", "file", "folder", "sqlite"])
@pytest.mark.slow
def test_a_conversation_is_open_in_one_place_only_whatever_backs_it_up(tmp_path, backup):
    path, link = tmp_path / "state" / "chat.sqlite", tmp_path / "link.sqlite"

    async def main():
        async with open_journal(path, "chat") as journal:
            journal.put("order", "a", 1)
            await journal.flush()
            if backup == "file":
                shutil.copy(path, tmp_path / "copy")
            elif backup == "folder":
                shutil.copytree(path.parent, tmp_path / "copy")
            elif backup == "sqlite":
                stored(path, f"VACUUM INTO '{tmp_path / 'copy'}'")
            link.symlink_to(path)
            with pytest.raises(InputError, match="already open"):
                await SqliteStore.open(link)
            if backup == "folder":
                other = subprocess.run([sys.executable, "-c", OPEN, path], capture_output=True, text=True)
                assert "already open" in other.stderr

    simulate(main)
    assert loaded(tmp_path / "copy" if backup == "sqlite" else path, "order") == {"a": 1}


def test_a_first_version_journal_opens(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.sqlite")) as database:
        database.executescript("""
            CREATE TABLE entries (position INTEGER PRIMARY KEY, kind TEXT, key TEXT, value TEXT, UNIQUE (kind, key));
            INSERT INTO entries VALUES (1, 'conversation', 'id', '"abc"');
            PRAGMA application_id = 1869505140; PRAGMA user_version = 1;
        """)
    assert loaded(tmp_path / "old.sqlite", "conversation") == {"id": "abc"}


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("CREATE TABLE customers (name)", "no onbeat journal"),
        ("CREATE TABLE entries (a); PRAGMA application_id = 1869505140; PRAGMA user_version = 99", "Upgrade onbeat"),
        (None, "can't read it as a journal"),
    ],
)
def test_any_other_file_is_refused_and_left_as_it_was(tmp_path, script, message):
    path = tmp_path / "other"
    if script:
        with closing(sqlite3.connect(path)) as database:
            database.executescript(script)
    else:
        path.write_text("My notes.\n" * 100)
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        loaded(path, "order")
    assert path.read_bytes() == before


@pytest.mark.anyio
async def test_a_stalled_disk_holds_the_write_and_the_acknowledgement_but_not_the_event_loop(tmp_path):
    path, seen = tmp_path / "chat.sqlite", []

    async def pay() -> None:
        """Pay."""
        seen.append(stored(path, "SELECT value FROM onbeat_entries WHERE kind = 'write'"))

    async with chat_on(path, [call("Tools__pay"), "Paid."], [pay], policy=Policy(allow="*")) as chat:
        disk, events = threading.Event(), chat.events()
        chat._journal.store.submit(lambda db: disk.wait(60))
        accepted = asyncio.ensure_future(chat.send("Pay Kim."))
        while not chat.team.planner.model.requests:
            await anyio.sleep(0.01)
        await anyio.sleep(0.1)
        assert (accepted.done(), seen, events.drain()) == (False, [], [])
        disk.set()
        await accepted
        assert "Pay Kim." in stored(path, "SELECT value FROM onbeat_inputs UNION SELECT value FROM onbeat_events")
        while chat.busy:
            await anyio.sleep(0.01)
    assert len(seen) == 1 and "Tools__pay" in seen[0]


def test_a_write_that_cannot_be_recorded_is_not_made_and_the_user_hears_of_it(tmp_path):
    async def main():
        script = [call("Mail__send", to="kim"), lambda request: request.messages[-2].content]
        async with chat_on(tmp_path / "chat.sqlite", script, [mail], policy=Policy(allow="*")) as chat:
            chat._journal.store._db.execute("PRAGMA query_only = ON")
            return await chat.ask("Write to Kim.")

    mail = Mail()
    assert "Check the disk" in simulate(main).text and mail.sent == []


def test_an_owner_that_has_been_replaced_can_commit_nothing(tmp_path):
    async def main():
        async with open_journal(tmp_path / "chat.sqlite", "chat") as old:
            new = StoredJournal(old.store, await old.store.claim("chat"))
            old.put("order", "old", 1)
            new.put("order", "new", 2)
            await new.flush()
            with pytest.raises(OnbeatError, match="taken this conversation over"):
                await old.flush()

    simulate(main)
    assert loaded(tmp_path / "chat.sqlite", "order") == {"new": 2}


@pytest.mark.parametrize("method", ["send", "notify"])
def test_a_thread_is_told_of_a_full_mailbox_and_what_it_was_not_refused_outlasts_a_crash(tmp_path, monkeypatch, method):
    monkeypatch.setattr(conversation, "MAILBOX_SIZE", 5)
    outcomes = []

    def flood(chat):
        for number in range(8):
            try:
                outcomes.append(getattr(chat, method)(*["Mail"] * (method == "notify"), f"Input {number}."))
            except OnbeatError:
                outcomes.append(None)

    async def crash():
        async with chat_on(tmp_path / "live" / "chat.sqlite", lambda request: "Heard.", [Mail()]) as chat:
            (thread := threading.Thread(target=flood, args=[chat])).start()
            thread.join()  # the loop never gets to see them
            shutil.copytree(tmp_path / "live", tmp_path / "left")

    async def restart():
        async with chat_on(tmp_path / "left" / "chat.sqlite", lambda request: "Heard.", [Mail()]) as chat:
            await anyio.sleep(60)
            return prompt_text(chat.team.planner.model.requests[-1])

    asyncio.run(crash())
    assert [outcome is not None for outcome in outcomes] == [True] * 5 + [False] * 3
    prompt = simulate(restart)
    assert [prompt.count(f"Input {number}.") for number in range(8)] == [1] * 5 + [0] * 3
