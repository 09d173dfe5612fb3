"""The assistant: its tools, its instructions and what it must ask about. Put your own tools here."""

import json

from database import Database

from onbeat.environment import read, write
from onbeat.protocols import Model, ToolError
from onbeat.serving import Conversation, Policy
from onbeat.teams import Limits, Planner, Team

INSTRUCTIONS = """\
You help the user with their notes, email and reminders. Write plain text, with no Markdown.
Tell the user of each notification from Webhook in one sentence, unless they have asked for something else.
The user's remembered preferences: """


class UserApp:
    """The user is bound here and is no tool's argument, so a model can't name another."""

    def __init__(self, database: Database, user: str) -> None:
        self.database, self.user = database, user


class Notes(UserApp):
    """The user's notebook."""

    @read
    def list_notes(self) -> list[str]:
        """Every note, oldest first."""
        return [text for (text,) in self.database.run("SELECT text FROM notes WHERE user = ?", self.user)]

    @write
    def add_note(self, text: str) -> str:
        """Add a note."""
        self.database.run("INSERT INTO notes VALUES (?, ?)", self.user, text)
        return "The note is saved."


class Mail(UserApp):
    """The user's email."""

    @write
    def send_email(self, to: str, text: str) -> str:
        """Send an email.

        Args:
            to: The recipient's address.
        """
        if "@" not in to:
            raise ToolError(f"{to!r} is not an email address.")
        self.database.run("INSERT INTO outbox VALUES (?, ?, ?)", self.user, to, text)
        return f"The email to {to} is in the outbox. This demo delivers nothing."


class Preferences(UserApp):
    """What the assistant remembers about the user."""

    @write
    def remember(self, name: str, value: str) -> str:
        """Remember a lasting preference that the user has stated, in place of any with that name."""
        self.database.run("INSERT OR REPLACE INTO preferences VALUES (?, ?, ?)", self.user, name, value)
        return f"Remembered: {name} is {value}."

    @write
    def forget(self, name: str) -> str:
        """Forget a preference."""
        self.database.forget(self.user, name)
        return f"Forgotten: {name}."


def conversation(model: Model | str, database: Database, user: str) -> Conversation:
    """The host calls this each time that a user's conversation wakes."""
    apps = [Notes(database, user), Mail(database, user), Preferences(database, user)]
    # Every other write waits for the user. So does `remember`, since what it saves enters every later prompt.
    policy = Policy(allow=["Notes__add_note"], timeout="1h")
    planner = Planner(model, apps="*", instructions=lambda ctx: INSTRUCTIONS + json.dumps(database.preferences(user)))
    team = Team(planner, limits=Limits(cost=0.50, cost_per_day=5))
    return Conversation(team, apps, policy=policy, timezone=database.timezone(user), missed="fire")
