"""The application's own data. onbeat keeps the conversations in a store of its own."""

import secrets
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

TABLES = [
    "sign_ins (user TEXT PRIMARY KEY, token TEXT UNIQUE)",
    "users (id TEXT PRIMARY KEY, webhook_token TEXT UNIQUE, timezone TEXT)",
    "preferences (user TEXT, name TEXT, value TEXT, PRIMARY KEY (user, name))",
    "notes (user TEXT, text TEXT)",
    "outbox (user TEXT, recipient TEXT, text TEXT)",
]


class Database:
    def __init__(self, path: Path) -> None:
        self.path = path
        for table in TABLES:
            self.run(f"CREATE TABLE IF NOT EXISTS {table}")

    def run(self, sql: str, *values: object) -> list[Any]:
        """Each statement has its own connection, since tools and routes run in many threads."""
        with closing(sqlite3.connect(self.path)) as connection, connection:
            return connection.execute(sql, values).fetchall()

    def visit(self, user: str, timezone: str) -> str:
        """Note the user's time zone, and return their webhook's token, which is made at their first visit."""
        self.run("INSERT OR IGNORE INTO users VALUES (?, ?, ?)", user, secrets.token_hex(16), timezone)
        return self.run("UPDATE users SET timezone = ? WHERE id = ? RETURNING webhook_token", timezone, user)[0][0]

    def webhook_owner(self, token: str) -> str | None:
        rows = self.run("SELECT id FROM users WHERE webhook_token = ?", token)
        return rows[0][0] if rows else None

    def timezone(self, user: str) -> str:
        rows = self.run("SELECT timezone FROM users WHERE id = ?", user)
        return rows[0][0] if rows else "UTC"

    def preferences(self, user: str) -> dict[str, str]:
        return dict(self.run("SELECT name, value FROM preferences WHERE user = ? ORDER BY name", user))

    def forget(self, user: str, name: str) -> None:
        self.run("DELETE FROM preferences WHERE user = ? AND name = ?", user, name)
