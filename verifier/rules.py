"""Gaia2's rule for each argument of each write. An argument that isn't listed is not checked."""

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, TypeAlias

from ..protocols.base import Json
from .text import as_text, normalise

Comparer: TypeAlias = Callable[[Json, Json, str], bool]
"""Takes the expected value, the actual value and the user's full name."""

Rubric: TypeAlias = Literal["answer", "email", "message", "event", "cab", "content"]


@dataclass(frozen=True)
class Rule:
    hard: Mapping[str, Comparer] = field(default_factory=dict[str, Comparer])
    soft: tuple[str, ...] = ()
    """Free text, which a judge reads under `rubric`."""
    rubric: Rubric = "content"


@dataclass(frozen=True)
class SameBy:
    """A comparer that holds if two values have the same key, so that matches can be looked up."""

    key: Callable[[Json], object]

    def __call__(self, expected: Json, actual: Json, user: str) -> bool:
        return self.key(expected) == self.key(actual)


equal = SameBy(lambda value: value)


def _items(value: Json) -> list[Json]:
    match value:
        case None:
            return []
        case list() | tuple():
            return list(value)  # pyright: ignore[reportUnknownArgumentType]
        case _:
            return [value]


def _path(value: Json) -> str | None:
    return None if value is None else posixpath.normpath(as_text(value)).lstrip("/")


def _date(value: Json) -> object:
    try:
        return datetime.strptime(value, "%Y-%m-%d %H:%M:%S")
    except (TypeError, ValueError):
        return value


def _digits(value: Json) -> str | None:
    return None if value is None else "".join(filter(str.isdigit, as_text(value)))


def _people(expected: Json, actual: Json, user: str) -> bool:
    wanted, given = ({normalise(as_text(name)) for name in _items(names)} for names in (expected, actual))
    wanted.discard(normalise(user))
    given.discard(normalise(user))
    return not wanted or wanted == given


_TRIMMED = SameBy(lambda value: as_text(value).strip())
_SET = SameBy(lambda value: {as_text(item) for item in _items(value)})
_PATH = SameBy(_path)
_PATHS = SameBy(lambda value: {_path(item) for item in _items(value)})
_DATE = SameBy(_date)
_PHONE = SameBy(_digits)


def _ids(*names: str) -> Rule:
    return Rule(dict.fromkeys(names, equal))


RULES: dict[str, dict[str, Rule]] = {
    "interface": {"send_message_to_user": Rule(soft=("content",), rubric="answer")},
    "emails": {
        "send_email": Rule(
            {"recipients": _SET, "cc": _SET, "attachment_paths": _PATHS}, ("subject", "content"), "email"
        ),
        "reply_to_email": Rule({"email_id": equal, "attachment_paths": _PATHS}, ("content",), "email"),
        "forward_email": Rule({"email_id": equal, "recipients": _SET, "folder_name": equal}),
        "move_email": Rule({"email_id": equal, "source_folder_name": _PATH, "dest_folder_name": _PATH}),
        "delete_email": _ids("email_id"),
        "download_attachments": Rule({"email_id": equal, "folder_name": equal, "path_to_save": _PATH}),
    },
    "messaging": {
        "send_message": Rule({"user_id": equal, "attachment_path": _PATH}, ("content",), "message"),
        "send_message_to_group_conversation": Rule(
            {"conversation_id": equal, "attachment_path": _PATH}, ("content",), "message"
        ),
        "create_group_conversation": Rule({"user_ids": _SET}, ("title",)),
        "change_conversation_title": Rule({"conversation_id": equal}, ("title",)),
        "add_participant_to_conversation": _ids("conversation_id", "user_id"),
        "remove_participant_from_conversation": _ids("conversation_id", "user_id"),
        # ARE has no rule for this write, so there it can never match.
        "download_attachment": Rule({"conversation_id": equal, "message_id": equal, "download_path": _PATH}),
    },
    "calendar": {
        "add_calendar_event": Rule(
            {"start_datetime": _DATE, "end_datetime": _DATE, "attendees": _people},
            ("title", "description", "location"),
            "event",
        ),
        "delete_calendar_event": _ids("event_id"),
    },
    "contacts": {
        "add_new_contact": Rule({"first_name": _TRIMMED, "last_name": _TRIMMED, "email": _TRIMMED, "phone": _PHONE}),
        "edit_contact": Rule({"contact_id": equal}, ("updates",)),
        "delete_contact": _ids("contact_id"),
    },
    "shopping": {
        "add_to_cart": _ids("item_id", "quantity"),
        "remove_from_cart": _ids("item_id", "quantity"),
        "checkout": Rule({"discount_code": _TRIMMED}),
        "cancel_order": _ids("order_id"),
    },
    "apartments": {"save_apartment": _ids("apartment_id"), "remove_saved_apartment": _ids("apartment_id")},
    "cabs": {
        "order_ride": Rule({"service_type": equal, "ride_time": _DATE}, ("start_location", "end_location"), "cab"),
        "user_cancel_ride": Rule(),
    },
    "files": {
        "open": Rule({"path": _PATH, "mode": equal}),
        "mkdir": Rule({"path": _PATH}),
        "rmdir": Rule({"path": _PATH}),
        "rm": Rule({"path": _PATH, "recursive": equal}),
        "mv": Rule({"path1": _PATH, "path2": _PATH}),
    },
}
RULES["files"]["makedirs"] = RULES["files"]["mkdir"]
