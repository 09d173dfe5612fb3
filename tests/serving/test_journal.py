import sqlite3
import subprocess
import sys

import pytest

from onbeat.protocols import InputError
from onbeat.serving.conversations.journal import SqliteJournal

OPEN = "import sys; from onbeat.serving.conversations.journal import SqliteJournal; SqliteJournal(sys.argv[1])"


def test_values_come_back_in_the_order_of_their_first_put(tmp_path):
    journal = SqliteJournal(tmp_path / "new" / "chat.sqlite")
    for key, value in [("b", 1), ("a", 2), ("c", 3), ("b", {"text": "'); DROP TABLE entries; \ud800"})]:
        journal.put("order", key, value)
    journal.put("other", "a", 4)
    journal.delete("order", "c")
    journal.close()
    reopened = SqliteJournal(journal.path)
    assert list(reopened.load("order").items()) == [("b", {"text": "'); DROP TABLE entries; \ud800"}), ("a", 2)]
    assert journal.path.stat().st_mode & 0o077 == 0


def test_a_conversation_is_open_in_one_place_only(tmp_path):
    path = tmp_path / "chat.sqlite"
    SqliteJournal(path).close()
    first = SqliteJournal(path)
    with pytest.raises(InputError, match="already open"):
        SqliteJournal(path)
    other = subprocess.run([sys.executable, "-c", OPEN, path], capture_output=True, text=True)
    assert "already open" in other.stderr
    first.close()
    SqliteJournal(path).close()


def test_a_first_version_journal_opens(tmp_path):
    with sqlite3.connect(tmp_path / "old.sqlite") as database:
        database.executescript("""
            CREATE TABLE entries (position INTEGER PRIMARY KEY, kind TEXT, key TEXT, value TEXT, UNIQUE (kind, key));
            INSERT INTO entries VALUES (1, 'conversation', 'id', '"abc"');
            PRAGMA application_id = 1869505140; PRAGMA user_version = 1;
        """)
    assert SqliteJournal(tmp_path / "old.sqlite").load("conversation") == {"id": "abc"}


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("CREATE TABLE customers (name)", "no onbeat journal"),
        ("CREATE TABLE entries (a); PRAGMA application_id = 1869505140; PRAGMA user_version = 2", "Upgrade onbeat"),
        (None, "can't read it as a journal"),
    ],
)
def test_any_other_file_is_refused_and_left_as_it_was(tmp_path, script, message):
    path = tmp_path / "other"
    if script:
        with sqlite3.connect(path) as database:
            database.executescript(script)
    else:
        path.write_text("My notes.\n" * 100)
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        SqliteJournal(path)
    assert path.read_bytes() == before
