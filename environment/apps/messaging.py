"""Messages and Chats: one app, whose user ids are phone numbers or opaque ids."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated, Literal, NotRequired, cast

from pydantic import Field

from ...protocols.base import JsonObject
from ...protocols.errors import ToolError
from ..app import event, read, write
from ..file_content import Blob
from .attachments import AppWithAttachments
from .base import Id, ListOf, MapOf, Maybe, Stored, Text, Time, check_offset, find, parse_time
from .patterns import compile_search

_FUZZY_CUTOFF = 80
_PHONE_MODE = re.compile(rb'"mode"\s*:\s*"PHONE_NUMBER"')


class Message(Stored):
    sender_id: str
    message_id: Id
    timestamp: Time
    content: Text
    attachment: NotRequired[Blob | None]
    attachment_name: NotRequired[str | None]


class Conversation(Stored):
    participant_ids: list[str]
    messages: ListOf[Message]
    title: Maybe[str]
    conversation_id: Id
    last_updated: Annotated[Time, Field(default=0)]


class ShownMessage(Stored):
    sender_id: str
    message_id: str
    timestamp: Time
    content: str | None
    attachment_name: NotRequired[str | None]
    sender_name: NotRequired[str]


class ShownConversation(Stored):
    participant_ids: list[str]
    messages: list[ShownMessage]
    title: str
    conversation_id: str
    last_updated: Time


class MessageRange(Stored):
    message_range: list[int]
    conversation_length: int
    conversation_id: str
    conversation_title: str | None


class MessagePage(Stored):
    messages: list[ShownMessage]
    metadata: MessageRange


class MessagingState(Stored):
    conversations: MapOf[Conversation]
    messages_view_limit: Annotated[int, Field(default=10)]
    conversation_view_limit: Annotated[int, Field(default=5)]
    mode: Annotated[Literal["NAME", "PHONE_NUMBER"], Field(default="NAME")]
    name_to_id: MapOf[str]
    id_to_name: MapOf[str]
    current_user_id: Maybe[str]
    current_user_name: Maybe[str]


class Messaging(AppWithAttachments):
    """One-to-one and group conversations."""

    kind = "messaging"
    silent = "changes to a conversation's members or title"
    state_type = MessagingState
    state: MessagingState

    @classmethod
    def note_on(cls, state: bytes) -> str:
        if _PHONE_MODE.search(state):
            return " Text messages: a user id is a phone number, as in Contacts."
        return " Online chat: a user id is an internal id, found with lookup_user_id."

    @staticmethod
    def fork_state(state: MessagingState) -> MessagingState:
        own = state.copy()
        own["id_to_name"], own["name_to_id"] = state["id_to_name"].copy(), state["name_to_id"].copy()
        own["conversations"] = {key: each.copy() for key, each in state["conversations"].items()}
        for conversation in own["conversations"].values():
            conversation["messages"] = [message.copy() for message in conversation["messages"]]
        return own

    def complete(self) -> None:
        state = self.state
        state["id_to_name"] = state["id_to_name"] or {key: name for name, key in state["name_to_id"].items()}
        state["name_to_id"] = state["name_to_id"] or {name: key for key, name in state["id_to_name"].items()}
        self._me = state["current_user_id"] = state["current_user_id"] or "user"
        if (name := state["current_user_name"]) and self._me not in state["id_to_name"]:
            self._register(name, self._me)
        for key, conversation in state["conversations"].items():
            conversation["conversation_id"] = conversation["conversation_id"] or key
            for message in conversation["messages"]:
                message["message_id"] = message["message_id"] or self.new_id()
            if conversation["title"] is None:
                conversation["title"] = self._default_title(conversation["participant_ids"])
            if not conversation["last_updated"]:
                conversation["last_updated"] = max((each["timestamp"] for each in conversation["messages"]), default=0)

    def dump(self) -> JsonObject:
        def stored(message: Message) -> Message | JsonObject:
            return {**message, "attachment": blob.base64()} if (blob := message.get("attachment")) else message

        conversations = self.state["conversations"].items()
        dumped = {key: {**each, "messages": [*map(stored, each["messages"])]} for key, each in conversations}
        return {**self.state, "conversations": dumped}

    @read
    def get_user_id(self, user_name: str) -> str | None:
        """The user id for an exact full name, or null."""
        return self.state["name_to_id"].get(user_name)

    @read
    def get_user_name_from_id(self, user_id: str) -> str | None:
        """The name for a user id, or null."""
        return self.state["id_to_name"].get(user_id)

    @read
    def lookup_user_id(self, user_name: str) -> dict[str, str]:
        """Names like this one, with their user ids. Where ids are phone numbers, Contacts may know more people."""
        ids = self.state["name_to_id"]
        if user_name in ids:
            return {user_name: ids[user_name]}
        from rapidfuzz import process

        query = user_name.lower().strip()
        matches = process.extract(query, list(ids), processor=str.lower, limit=None, score_cutoff=_FUZZY_CUTOFF)
        return {name: ids[name] for name, _, _ in matches}

    @read
    def get_existing_conversation_ids(self, user_ids: list[str]) -> list[str]:
        """The conversations whose members are exactly these people and the user."""
        members = {*user_ids, self._me}
        return [key for key, each in self.state["conversations"].items() if set(each["participant_ids"]) == members]

    @read
    def list_recent_conversations(
        self,
        offset: int = 0,
        limit: int = 5,
        offset_recent_messages_per_conversation: int = 0,
        limit_recent_messages_per_conversation: int = 10,
    ) -> list[ShownConversation]:
        """Conversations, latest first, with their newest messages. The default limits are the most allowed."""
        recent = sorted(self.state["conversations"].values(), key=lambda each: each["last_updated"], reverse=True)
        return self._page(
            recent, offset, limit, offset_recent_messages_per_conversation, limit_recent_messages_per_conversation
        )

    @read
    def list_conversations_by_participant(
        self,
        user_id: str,
        offset: int = 0,
        limit: int = 5,
        offset_recent_messages_per_conversation: int = 0,
        limit_recent_messages_per_conversation: int = 5,
    ) -> list[ShownConversation]:
        """A person's conversations, unsorted, at most 5 a page, with their newest messages."""
        conversations = self.state["conversations"].values()
        theirs = [each for each in conversations if any(user_id in member for member in each["participant_ids"])]
        return self._page(
            theirs, offset, limit, offset_recent_messages_per_conversation, limit_recent_messages_per_conversation
        )

    @read
    def read_conversation(
        self,
        conversation_id: str,
        offset: int = 0,
        limit: int = 10,
        min_date: str | None = None,
        max_date: str | None = None,
    ) -> MessagePage:
        """A page of messages, newest first. Dates are UTC, YYYY-MM-DD HH:MM:SS; timestamps are Unix seconds."""
        conversation = self._conversation(conversation_id)
        messages = _newest_first(filter(_sent_between(min_date, max_date), conversation["messages"]))
        check_offset(offset, len(messages))
        end = min(offset + limit, len(messages))
        metadata: MessageRange = {
            "message_range": [offset, end],
            "conversation_length": len(messages),
            "conversation_id": conversation_id,
            "conversation_title": conversation["title"],
        }
        return {"messages": [*map(self._shown, messages[offset:end])], "metadata": metadata}

    @read
    def search(self, query: str, min_date: str | None = None, max_date: str | None = None) -> list[str]:
        """Ids of conversations whose title, a member's id or a message contains the exact text."""
        query = query.lower()
        return self._matching(lambda text: query in text.lower(), min_date, max_date)

    @read
    def regex_search(self, query: str, min_date: str | None = None, max_date: str | None = None) -> list[str]:
        """Like search, with a regular expression that ignores case."""
        return self._matching(compile_search(query), min_date, max_date)

    @write
    def send_message(self, user_id: str, content: str = "", attachment_path: str | None = None) -> str:
        """Message one person, by user id, not name. An attachment is a path in Files. Returns the conversation id."""
        message = self._message(self._me, content, self.now(), attachment_path)
        title = self._default_title([user_id])
        existing = (self._conversation(key) for key in self.get_existing_conversation_ids([user_id]))
        conversation = next((each for each in existing if each["title"] == title), None)
        return _append(conversation or self._start([self._me, user_id], None), message)

    @write
    def send_message_to_group_conversation(
        self, conversation_id: str, content: str = "", attachment_path: str | None = None
    ) -> str:
        """Message a conversation of three or more members."""
        conversation = self._conversation(conversation_id)
        if len(conversation["participant_ids"]) < 3:
            raise ToolError("This conversation is not a group. Use send_message with the other member's user id.")
        return _append(conversation, self._message(self._me, content, self.now(), attachment_path))

    @write
    def create_group_conversation(self, user_ids: list[str], title: str | None = None) -> str:
        """Start a group with two or more other people; leave the user out. Returns its id."""
        if len(user_ids) < 2:
            raise ToolError("A group needs at least two other people. For one, use send_message.")
        return self._start(user_ids, title)["conversation_id"]

    @write
    def add_participant_to_conversation(self, conversation_id: str, user_id: str) -> str:
        """Add a member."""
        conversation = self._conversation(conversation_id)
        if user_id in conversation["participant_ids"]:
            raise ToolError(f"'{user_id}' is already a member.")
        return self._set_members(conversation, [*conversation["participant_ids"], user_id])

    @write
    def remove_participant_from_conversation(self, conversation_id: str, user_id: str) -> str:
        """Remove a member."""
        conversation = self._conversation(conversation_id, member=user_id)
        members = conversation["participant_ids"].copy()
        members.remove(user_id)
        return self._set_members(conversation, members)

    @write
    def change_conversation_title(self, conversation_id: str, title: str) -> str:
        """Rename a conversation."""
        self._conversation(conversation_id)["title"] = title
        return conversation_id

    @write
    def download_attachment(self, conversation_id: str, message_id: str, download_path: str = "Downloads/") -> str:
        """Save a message's attachment to an existing folder in Files. Returns its path."""
        for message in self._conversation(conversation_id)["messages"]:
            if message["message_id"] == message_id and (content := message.get("attachment")):
                return self._save(download_path, {message.get("attachment_name") or message_id: content})[0]
        raise ToolError(f"This conversation has no message '{message_id}' with an attachment.")

    @event(notify="medium", detail="conversation_id")
    def create_and_add_message(self, conversation_id: str, sender_id: str, content: str) -> None:
        """A member's message arrives."""
        self.add_message(conversation_id, sender_id, content, self.now() // 1)

    @event
    def add_message(self, conversation_id: str, sender_id: str, content: str, timestamp: float | None = None) -> None:
        """Add a member's message, dated now or at `timestamp`, with no notification."""
        conversation = self._conversation(conversation_id, member=sender_id)
        _append(conversation, self._message(sender_id, content, timestamp or self.now()))

    @event
    def add_users(self, user_names: list[str]) -> None:
        """Give each new name an id."""
        for name in user_names:
            if name not in self.state["name_to_id"]:
                self._register(name, self.new_id())

    @event
    def add_contacts(self, contacts: list[list[str]]) -> None:
        """Add each new name, given as a pair with its phone number."""
        if any(len(pair) != 2 for pair in contacts):
            raise ToolError("Each contact must be [name, phone number].", kind="invalid")
        for name, phone in contacts:
            if name not in self.state["name_to_id"]:
                self._register(name, phone)

    def _register(self, name: str, user_id: str) -> None:
        self.state["name_to_id"][name], self.state["id_to_name"][user_id] = user_id, name

    def _conversation(self, conversation_id: str, member: str | None = None) -> Conversation:
        hint = "Take conversation_id from a listing or a search."
        conversation = find(self.state["conversations"], conversation_id, "conversation", hint)
        if member is not None and member not in conversation["participant_ids"]:
            raise ToolError(
                f"'{member}' is not a member. The members are {', '.join(conversation['participant_ids'])}."
            )
        return conversation

    def _default_title(self, members: list[str]) -> str:
        names, by_phone = self.state["id_to_name"], self.state["mode"] == "PHONE_NUMBER"
        return ", ".join(sorted(names.get(key, key) for key in set(members) - {self._me} if by_phone or key in names))

    def _set_members(self, conversation: Conversation, members: list[str]) -> str:
        if conversation["title"] == self._default_title(conversation["participant_ids"]):
            conversation["title"] = self._default_title(members)
        conversation["participant_ids"] = members
        return conversation["conversation_id"]

    def _start(self, user_ids: list[str], title: str | None) -> Conversation:
        for user_id in (each for each in user_ids if each != self._me):
            if self.state["mode"] == "NAME" and user_id not in self.state["id_to_name"]:
                raise ToolError(f"'{user_id}' is not a user id. Find the id with lookup_user_id.")
            if self.state["mode"] == "PHONE_NUMBER" and not any(map(str.isdigit, user_id)):
                raise ToolError(f"'{user_id}' is not a phone number. Find the number in Contacts.")
        members = list(dict.fromkeys([*user_ids, self._me]))
        conversation = Conversation(
            participant_ids=members,
            messages=[],
            title=(self._default_title(members) if title is None else title) or ", ".join(members),
            conversation_id=self.new_id(),
            last_updated=self.now(),
        )
        self.state["conversations"][conversation["conversation_id"]] = conversation
        return conversation

    def _message(self, sender_id: str, content: str, timestamp: float, attachment_path: str | None = None) -> Message:
        message = Message(sender_id=sender_id, message_id=self.new_id(), timestamp=timestamp, content=content)
        if attachment_path is not None:
            message["attachment_name"], message["attachment"] = self._attach(attachment_path)
        return message

    def _page(
        self, conversations: list[Conversation], offset: int, limit: int, message_offset: int, message_limit: int
    ) -> list[ShownConversation]:
        if limit > (most := self.state["conversation_view_limit"]):
            raise ToolError(f"'limit' can be at most {most}. Page on with 'offset'.")
        if message_limit > (most := self.state["messages_view_limit"]) or message_offset < 0:
            raise ToolError(f"Ask for at most {most} messages each, from offset 0 or more, or use read_conversation.")
        check_offset(offset, len(self.state["conversations"]))
        shown = slice(message_offset, message_offset + message_limit)
        return [
            {
                **each,
                "messages": [*map(self._shown, _newest_first(each["messages"])[shown])],
                "title": each["title"] or ", ".join(each["participant_ids"]),
            }
            for each in conversations[offset : offset + limit]
        ]

    def _shown(self, message: Message) -> ShownMessage:
        shown = cast(ShownMessage, {key: value for key, value in message.items() if key != "attachment"})
        if name := self.state["id_to_name"].get(message["sender_id"]):
            shown["sender_name"] = name
        return shown

    def _matching(self, matches: Callable[[str], bool], min_date: str | None, max_date: str | None) -> list[str]:
        in_period = _sent_between(min_date, max_date)
        return [
            each["conversation_id"]
            for each in self.state["conversations"].values()
            if any(map(matches, [*each["participant_ids"], each["title"] or ""]))
            or any(in_period(message) and matches(message["content"] or "") for message in each["messages"])
        ]


def _append(conversation: Conversation, message: Message) -> str:
    conversation["messages"].append(message)
    conversation["last_updated"] = max(conversation["last_updated"], message["timestamp"])
    return conversation["conversation_id"]


def _sent_between(min_date: str | None, max_date: str | None) -> Callable[[Message], bool]:
    start = float("-inf") if min_date is None else parse_time(min_date, "min_date")
    end = float("inf") if max_date is None else parse_time(max_date, "max_date")
    return lambda message: start <= int(message["timestamp"]) <= end


def _newest_first(messages: Iterable[Message]) -> list[Message]:
    return sorted(messages, key=lambda message: message["timestamp"], reverse=True)
