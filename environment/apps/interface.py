"""The conversation with the user, and the clock."""

from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import Field

from ...protocols.errors import ToolError
from ..app import event, read, write
from .base import GaiaApp, ListOf, Maybe, Stored, Text, Time, format_time


class UserMessage(Stored):
    sender: Literal["User", "Agent"]
    content: Text
    attachments: ListOf[str]
    timestamp: Annotated[Time, Field(default=0)]
    time_read: Maybe[Time]
    id: Maybe[str]


class CurrentTime(Stored):
    current_timestamp: Time
    current_datetime: Annotated[str, Field(description="UTC, YYYY-MM-DD HH:MM:SS")]
    current_weekday: str


class InterfaceState(Stored):
    messages: ListOf[UserMessage]


class AgentUserInterface(GaiaApp):
    """The conversation with the user."""

    kind = "interface"
    hidden = (
        "get_last_message_from_user",
        "get_last_message_from_agent",
        "get_last_unread_messages",
        "get_all_messages",
    )
    state_type = InterfaceState
    state: InterfaceState

    @write
    def send_message_to_user(self, content: str = "") -> None:
        """Send the user your answer or a question. This ends your turn, so make every other change first."""
        self._add("Agent", content, [])["time_read"] = self.now()

    @event
    def send_message_to_agent(
        self,
        content: str = "",
        attachments: list[str] | None = None,
        base64_utf8_encoded_attachment_contents: list[dict[str, Any]] | None = None,
    ) -> str | None:
        """The user writes to the agent. Returns the message's id."""
        return self._add("User", content, attachments or [])["id"]

    @read
    def get_last_message_from_user(self) -> UserMessage | None:
        """The user's latest message, which is marked read."""
        return next(iter(self._mark_read(self._from("User")[-1:])), None)

    @read
    def get_last_message_from_agent(self) -> UserMessage | None:
        """The agent's latest message."""
        return next(reversed(self._from("Agent")), None)

    @read
    def get_last_unread_messages(self) -> list[UserMessage]:
        """The user's unread messages, which are marked read."""
        return self._mark_read([message for message in self._from("User") if message["time_read"] is None])

    @read
    def get_all_messages(self) -> list[UserMessage]:
        """Every message, newest first. All are marked as read now."""
        for message in self.state["messages"]:
            message["time_read"] = self.now()
        return sorted(self.state["messages"], key=lambda message: message["timestamp"], reverse=True)

    def _add(self, sender: Literal["User", "Agent"], content: str, attachments: list[str]) -> UserMessage:
        message = UserMessage(
            sender=sender,
            content=content,
            attachments=attachments,
            timestamp=self.now(),
            time_read=None,
            id=str(UUID(self.new_id())),
        )
        self.state["messages"].append(message)
        return message

    def _from(self, sender: str) -> list[UserMessage]:
        return [message for message in self.state["messages"] if message["sender"] == sender]

    def _mark_read(self, messages: list[UserMessage]) -> list[UserMessage]:
        for message in messages:
            if message["time_read"] is None:
                message["time_read"] = self.now()
        return messages


class SystemApp(GaiaApp):
    """The clock."""

    kind = "system"

    @read
    def get_current_time(self) -> CurrentTime:
        """The time now, in UTC, with the weekday."""
        now = self.now()
        return {
            "current_timestamp": now,
            "current_datetime": format_time(now),
            "current_weekday": format_time(now, "%A"),
        }

    @read
    def wait_for_notification(self, timeout: int = 0) -> None:
        """Sleep until the next notification or user message, for at most `timeout` seconds."""
        # The world does the waiting, since it holds the clock and the notifications.
        if timeout < 0:
            raise ToolError("'timeout' must be 0 or more seconds.", kind="invalid")
