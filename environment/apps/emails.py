"""The mailbox."""

import bisect
from collections.abc import Sequence
from typing import Annotated, Literal, TypeAlias, get_args

from pydantic import Field

from ...protocols.base import JsonObject
from ...protocols.errors import ToolError
from ..app import event, read, write
from ..file_content import Blob
from .attachments import AppWithAttachments
from .base import Id, ListOf, Maybe, Stored, Text, Time, check_offset, mentions, parse_time

FolderName: TypeAlias = Literal["INBOX", "SENT", "DRAFT", "TRASH"]
_FOLDERS: tuple[FolderName, ...] = get_args(FolderName)


class Email(Stored):
    sender: str
    recipients: ListOf[str]
    subject: Text
    content: Text
    email_id: Id
    parent_id: Maybe[str]
    cc: Annotated[list[str] | None, Field(default_factory=list)]
    attachments: Annotated[dict[str, Blob] | None, Field(default_factory=dict)]
    timestamp: Time
    is_read: Annotated[bool | None, Field(default=False)]


class ShownEmail(Stored):
    sender: str
    recipients: list[str]
    subject: str | None
    content: str | None
    email_id: str
    parent_id: str | None
    cc: list[str] | None
    attachments: list[str]
    timestamp: Time
    is_read: bool | None


class EmailPage(Stored):
    emails: list[ShownEmail]
    emails_range: list[int]
    total_returned_emails: int
    total_emails: int


class Folder(Stored):
    folder_name: Maybe[FolderName]
    emails: ListOf[Email]


class EmailsState(Stored):
    user_email: Annotated[str, Field(default="user@example.com")]
    view_limit: Annotated[int, Field(default=5)]
    folders: Annotated[dict[FolderName, Folder], Field(default_factory=dict)]


class Emails(AppWithAttachments):
    """The user's email, in the folders INBOX, SENT, DRAFT and TRASH, with attachments."""

    kind = "emails"
    state_type = EmailsState
    state: EmailsState

    @staticmethod
    def fork_state(state: EmailsState) -> EmailsState:
        """Emails are shared, so a change to one replaces it."""
        own = state.copy()
        own["folders"] = {
            name: Folder(folder_name=name, emails=list(folder["emails"])) for name, folder in state["folders"].items()
        }
        return own

    def complete(self) -> None:
        self._sorted: set[str] = set()
        for name in _FOLDERS:
            folder = self.state["folders"].setdefault(name, Folder(folder_name=name, emails=[]))
            folder["folder_name"] = name
            for index, email in enumerate(emails := folder["emails"]):
                if not email["email_id"] or email["cc"] is None:
                    emails[index] = {**email, "email_id": email["email_id"] or self.new_id(), "cc": email["cc"] or []}

    def dump(self) -> JsonObject:
        def stored(email: Email) -> JsonObject:
            files = email["attachments"]
            return {**email, "attachments": files and {name: blob.base64() for name, blob in files.items()}}

        folders = {name: {"folder_name": name, "emails": [*map(stored, self._folder(name))]} for name in _FOLDERS}
        return {**self.state, "folders": folders}

    @read
    def list_emails(self, folder_name: str = "INBOX", offset: int = 0, limit: int = 10) -> EmailPage:
        """A page of a folder (INBOX, SENT, DRAFT or TRASH), newest first, in full. Timestamps are Unix seconds."""
        emails = self._folder(folder_name)
        check_offset(offset, len(emails))
        end = min(offset + limit, len(emails))
        page = [_shown(email) for email in emails[offset:end]]
        return EmailPage(
            emails=page, emails_range=[offset, end], total_returned_emails=len(page), total_emails=len(emails)
        )

    @read
    def search_emails(self, query: str, folder_name: str = "INBOX") -> list[ShownEmail]:
        """All emails in one folder whose sender, recipients, subject or body contains the exact text. No operators."""
        query = query.lower()
        return [
            _shown(email)
            for email in self._folder(folder_name)
            if mentions(query, email["sender"], *email["recipients"], email["subject"], email["content"])
        ]

    @read
    def get_email_by_id(self, email_id: str, folder_name: str = "INBOX") -> ShownEmail:
        """One email. Marks it read."""
        return _shown(self._mark_read(self._email(email_id, folder_name), folder_name))

    @read
    def get_email_by_index(self, idx: int, folder_name: str = "INBOX") -> ShownEmail:
        """One email by position; 0 is the newest. Marks it read."""
        emails = self._folder(folder_name)
        if not -len(emails) <= idx < len(emails):
            raise ToolError(f"There is no email at index {idx}: {folder_name} holds {len(emails)}, counted from 0.")
        emails[idx] = {**emails[idx], "is_read": True}
        return _shown(emails[idx])

    @write
    def send_email(
        self,
        recipients: list[str] | None = None,
        subject: str = "",
        content: str = "",
        cc: list[str] | None = None,
        attachment_paths: list[str] | None = None,
    ) -> str:
        """Send a new email to email addresses and return its id. Attachments are paths in Files."""
        email = self._draft(self.state["user_email"], recipients, subject, content, attachment_paths, cc or [])
        return self._put(email, "SENT")

    @write
    def reply_to_email(
        self, email_id: str, folder_name: str = "INBOX", content: str = "", attachment_paths: list[str] | None = None
    ) -> str:
        """Reply in the thread, to the sender only. Returns the reply's id."""
        original = self._email(email_id, folder_name)
        recipient = self._correspondent(original)
        return self._put(self._reply(original, self.state["user_email"], recipient, content, attachment_paths), "SENT")

    @write
    def forward_email(self, email_id: str, recipients: list[str] | None = None, folder_name: str = "INBOX") -> str:
        """Forward an email as it is, with its attachments. Returns the new id."""
        original = self._email(email_id, folder_name)
        subject, content = f"FWD: {original['subject'] or ''}", f"> {original['content'] or ''}"
        email = self._draft(self.state["user_email"], recipients, subject, content)
        email["parent_id"], email["attachments"] = email_id, original["attachments"]
        self._mark_read(original, folder_name)
        return self._put(email, "SENT")

    @write
    def move_email(self, email_id: str, source_folder_name: str = "INBOX", dest_folder_name: str = "DRAFT") -> str:
        """Move an email to another folder."""
        email = self._email(email_id, source_folder_name)
        self._put(email, dest_folder_name)
        self._folder(source_folder_name).remove(email)
        return email_id

    @write
    def delete_email(self, email_id: str, folder_name: str = "INBOX") -> str:
        """Delete an email, which puts it in TRASH."""
        return self.move_email(email_id, folder_name, "TRASH")

    @write
    def download_attachments(
        self, email_id: str, folder_name: str = "INBOX", path_to_save: str = "Downloads/"
    ) -> list[str]:
        """Save an email's attachments to an existing folder in Files. Returns their paths."""
        return self._save(path_to_save, self._email(email_id, folder_name)["attachments"] or {})

    @event(notify="medium", detail="sender")
    def send_email_to_user_only(self, sender: str, subject: str = "", content: str = "") -> str:
        """An email arrives for the user alone. Returns its id."""
        return self._put(self._draft(sender, [self.state["user_email"]], subject, content), "INBOX")

    @event(notify="medium", detail="sender")
    def create_and_add_email(
        self,
        sender: str,
        recipients: list[str] | None = None,
        subject: str = "",
        content: str = "",
        folder_name: FolderName = "INBOX",
    ) -> str:
        """An email with any recipients arrives in a folder. Returns its id."""
        return self._put(self._draft(sender, recipients, subject, content), folder_name)

    @event
    def create_and_add_email_with_time(
        self,
        sender: str,
        recipients: list[str] | None = None,
        subject: str = "",
        content: str = "",
        email_time: str | None = None,
        folder_name: FolderName = "INBOX",
    ) -> str:
        """Put a dated email, already read, in a folder. Returns its id."""
        email = self._draft(sender, recipients, subject, content)
        email["timestamp"] = self.now() if email_time is None else parse_time(email_time, "email_time")
        email["is_read"] = True
        return self._put(email, folder_name)

    @event(notify="medium")
    def reply_to_email_from_user(
        self, sender: str, email_id: str, content: str = "", attachment_paths: list[str] | None = None
    ) -> str:
        """A recipient answers an email that the user sent. Returns the reply's id."""
        original = self._email(email_id, "SENT")
        if sender not in original["recipients"]:
            raise ToolError(f"{sender} can't reply: the email went to {', '.join(original['recipients'])}.")
        return self._put(self._reply(original, sender, self.state["user_email"], content, attachment_paths), "INBOX")

    def _folder(self, name: str) -> list[Email]:
        if (key := name.upper()) not in _FOLDERS:
            raise ToolError(f"There is no folder '{name}'. The folders are {', '.join(_FOLDERS)}.", kind="invalid")
        return self.state["folders"][key]["emails"]

    def _locate(self, email_id: str, folders: Sequence[str]) -> tuple[str, Email] | None:
        found = ((name, email) for name in folders for email in self._folder(name) if email["email_id"] == email_id)
        return next(found, None)

    def _email(self, email_id: str, folder_name: str) -> Email:
        if found := self._locate(email_id, [folder_name]):
            return found[1]
        elsewhere = self._locate(email_id, _FOLDERS)
        hint = f"It is in {elsewhere[0]}." if elsewhere else "Take email_id from list_emails or search_emails."
        raise ToolError(f"No email in {folder_name} has the id '{email_id}'. {hint}")

    def _mark_read(self, email: Email, folder_name: str) -> Email:
        emails = self._folder(folder_name)
        index = emails.index(email)
        emails[index] = {**email, "is_read": True}
        return emails[index]

    def _correspondent(self, email: Email) -> str:
        """The sender of the nearest email up the thread that the user did not write."""
        seen: set[str] = set()
        while email["sender"] == self.state["user_email"] and (parent_id := email["parent_id"]):
            if parent_id in seen or not (parent := self._locate(parent_id, _FOLDERS)):
                raise ToolError("The start of this thread is missing, so it has no one to reply to. Use send_email.")
            seen.add(parent_id)
            email = parent[1]
        return email["sender"]

    def _draft(
        self,
        sender: str,
        recipients: list[str] | None,
        subject: str,
        content: str,
        attachment_paths: list[str] | None = None,
        cc: Sequence[str] = (),
    ) -> Email:
        for address in (sender, *(recipients or ()), *cc):
            if "@" not in address:
                raise ToolError(f"'{address}' is not an email address. Look the address up in Contacts.")
        return Email(
            sender=sender,
            recipients=recipients or [],
            subject=subject,
            content=content,
            attachments=dict(map(self._attach, attachment_paths or ())),
            email_id=self.new_id(),
            parent_id=None,
            cc=list(cc),
            timestamp=self.now(),
            is_read=False,
        )

    def _reply(self, original: Email, sender: str, recipient: str, content: str, paths: list[str] | None) -> Email:
        email = self._draft(sender, [recipient], f"Re: {original['subject'] or ''}", content, paths)
        email["parent_id"] = original["email_id"]
        return email

    def _put(self, email: Email, folder_name: str) -> str:
        emails = self._folder(folder_name)
        if folder_name.upper() not in self._sorted:  # a folder keeps its stored order until something is put in it
            self._sorted.add(folder_name.upper())
            emails.sort(key=_age)
        bisect.insort(emails, email, key=_age)
        return email["email_id"]


def _age(email: Email) -> float:
    return -email["timestamp"]


def _shown(email: Email) -> ShownEmail:
    """Attachments appear by name: their base64 would fill a model's context and tell it nothing."""
    return {**email, "attachments": list(email["attachments"] or ())}
