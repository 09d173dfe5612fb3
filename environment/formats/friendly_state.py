"""Lets a user's scenario leave out what Gaia2's app state spells out."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from pydantic import TypeAdapter

from ...protocols.base import JsonObject
from ...protocols.errors import InputError
from ..app import AppContext, class_of_functions
from ..apps import GaiaApp, app_class
from ..apps.base import Time
from ..instances import create_app, dump_state
from ..parsing import state_bytes
from ..scenarios.scenario import AppSetup
from ..values import to_plain

_GAIA2_CLASSES = {
    "system": "SystemApp",
    "emails": "EmailClientV2",
    "messaging": "MessagingAppV2",
    "apartments": "RentAFlat",
    "cabs": "CabApp",
    "city": "CityApp",
    "files": "SandboxLocalFileSystem",
}
_HOUR = 3600
_MAX_FOLDER_DEPTH = 50


def app_setup(name: str, kind: str | type | Sequence[Callable[..., Any]], state: JsonObject, start: float) -> AppSetup:
    """A built-in app gets Gaia2's class name and its state in full, so that the scenario can be exported."""
    if not isinstance(kind, str | type):
        if not isinstance(cast(object, kind), list | tuple):
            raise InputError(f"app {name}: give its class, which each episode builds anew, or a list of functions.")
        if state:
            raise InputError(f"app {name}: functions take no state. Make them the methods of a class.")
        kind = class_of_functions(name, kind)
    cls = app_class(kind)
    try:
        state = to_plain(state)
        if issubclass(cls, GaiaApp) and isinstance(kind, str):  # `[]`, or nothing after the colon, means no records
            state = {key: value for key, value in state.items() if value not in (None, [])}
        if issubclass(cls, GaiaApp) and cls.kind in _SHORTHANDS:
            _SHORTHANDS[cls.kind](state, start)
        setup = AppSetup(name, kind, state_bytes(state))
    except (TypeError, ValueError, AttributeError, LookupError) as error:
        problem = str(error).partition("\n")[0]
        raise InputError(f"app {name}: its state has the wrong shape ({type(error).__name__}: {problem}).") from None
    if not isinstance(kind, str) or not issubclass(cls, GaiaApp):
        return setup
    # Under another name, or the ids made here would be made again in the run.
    app = create_app(setup, AppContext(now=lambda: start, name=f"{name}/start"))
    full = setup.state if cls.kind == "files" else state_bytes(dump_state(app))  # a dump leaves files' content out
    return AppSetup(name, _GAIA2_CLASSES.get(cls.kind, cls.__name__), full)


def _keyed(state: JsonObject, field: str, id_key: str, prefix: str = "") -> list[JsonObject]:
    """Turn a list of records into Gaia2's map by id, and return the records."""
    records: Any = state.get(field, {})
    if not isinstance(records, dict):
        records = records or []
        stem = prefix + id_key.removesuffix("_id")
        state[field] = {str(each.get(id_key) or f"{stem}-{n}"): each for n, each in enumerate(records, start=1)}
        if len(state[field]) < len(records):
            raise ValueError(f"two of its {field} have the same {id_key}")
    return list(state[field].values()) if state.get(field) else []


def _contacts(state: JsonObject, start: float) -> None:
    for contact in _keyed(state, "contacts", "contact_id"):
        if "name" in contact:
            contact["first_name"], _, contact["last_name"] = contact.pop("name").partition(" ")


def _emails(state: JsonObject, start: float) -> None:
    user = state.setdefault("user_email", "user@example.com")
    for folder in "inbox", "sent", "draft", "trash":
        if folder in state:
            state.setdefault("folders", {})[folder.upper()] = {"emails": state.pop(folder) or []}
    for name, folder in state.get("folders", {}).items():
        for age, email in enumerate(folder.get("emails", ()), start=1):
            email.setdefault("timestamp", start - age * _HOUR)
            email.setdefault(*(("sender", user) if name in ("SENT", "DRAFT") else ("recipients", [user])))


def _calendar(state: JsonObject, start: float) -> None:
    for event in _keyed(state, "events", "event_id"):
        if "start_datetime" in event and "end_datetime" not in event:
            event["end_datetime"] = TypeAdapter[float](Time).validate_python(event["start_datetime"]) + _HOUR


def _messaging(state: JsonObject, start: float) -> None:
    user = state.setdefault("current_user_id", "user")
    for conversation in _keyed(state, "conversations", "conversation_id"):
        messages = conversation.get("messages", [])
        members = [*conversation.get("participant_ids", ()), *(each.get("sender_id", user) for each in messages), user]
        conversation["participant_ids"] = list(dict.fromkeys(members))
        for age, message in enumerate(reversed(messages), start=1):
            message.setdefault("sender_id", user)
            message.setdefault("timestamp", start - age * 60)


def _shopping(state: JsonObject, start: float) -> None:
    products = _keyed(state, "products", "product_id")
    for key, product in zip(state.get("products", ()), products, strict=True):
        if "price" in product:
            product["variants"] = [{name: product.pop(name) for name in ("item_id", "price") if name in product}]
        _keyed(product, "variants", "item_id", prefix=f"{key}-")


def _apartments(state: JsonObject, start: float) -> None:
    _keyed(state, "apartments", "apartment_id")


def _files(state: JsonObject, start: float) -> None:
    """`files` may map paths to their text."""
    texts: JsonObject = state.get("files") or {}
    if not texts or "children" in texts or texts.get("type") == "directory":
        return
    folders: dict[tuple[str, ...], JsonObject] = {(): {"name": "/", "type": "directory", "children": []}}
    for path, text in texts.items():
        *parents, name = filter(None, path.split("/"))
        if len(parents) > _MAX_FOLDER_DEPTH:
            raise ValueError(f"a path is more than {_MAX_FOLDER_DEPTH} folders deep")
        for depth, parent in enumerate(parents):
            if (key := tuple(parents[: depth + 1])) not in folders:
                folders[key] = {"name": parent, "type": "directory", "children": []}
                folders[key[:-1]]["children"].append(folders[key])
        folders[tuple(parents)]["children"].append({"name": name, "type": "file", "text": text})
    state["files"] = folders[()]


_SHORTHANDS: dict[str, Callable[[JsonObject, float], None]] = {
    "contacts": _contacts,
    "emails": _emails,
    "calendar": _calendar,
    "messaging": _messaging,
    "shopping": _shopping,
    "apartments": _apartments,
    "files": _files,
}
