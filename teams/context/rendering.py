"""How the runtime's data is written into prompts: one JSON object a line, so that text can't pose as anything else."""

from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from functools import lru_cache
from typing import cast

from ...protocols.attachments import Attachment
from ...protocols.base import Json, JsonObject, to_json
from ...protocols.items import Item, Match, Note, Opening, OrderNews, Restart, Status, Trigger, WriteMade
from ...protocols.messages import Amend, Delegate, Notice, Progress, Receipt, Report
from ...protocols.model import ChatMessage

MAX_RESULT_CHARS = 60_000
LEDGER_TEXT_CHARS = 200
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")  # whatever the locale
_BESIDE_ASIDES = "Another reply is dealing with the earlier triggers and order news. The user's messages are all yours."
_INTERRUPT = "A reply to the earlier messages is on its way. Deal only with what is new. If that can wait, call wait."
_EMPTY: tuple[Json, ...] = ("", [], {}, ())


def stamp(moment: float, zone: tzinfo) -> str:
    is_hashable = getattr(zone, "__hash__", None)  # dateutil's zones are not
    return (_stamp if is_hashable else _stamp.__wrapped__)(round(moment), zone)


@lru_cache(maxsize=256)
def _stamp(second: int, zone: tzinfo) -> str:
    return datetime.fromtimestamp(second, zone).isoformat(" ")[:19]


def present(**fields: Json) -> JsonObject:
    """The fields that say something."""
    return {key: value for key, value in fields.items() if value or (value is not None and value not in _EMPTY)}


def shorten(value: Json, text_chars: int = LEDGER_TEXT_CHARS, items: int = 50) -> Json:
    """The value with long texts and collections cut, each saying how much is gone."""
    if isinstance(value, str):
        return (
            value if len(value) <= text_chars else f"{value[:text_chars]}… [{len(value) - text_chars} characters cut]"
        )
    if isinstance(value, list):
        whole = cast("list[Json]", value)
        note = [f"[{len(whole) - items} more items cut]"] if len(whole) > items else []
        return [*(shorten(item, text_chars, items) for item in whole[:items]), *note]
    if isinstance(value, dict):
        pairs = list(cast(JsonObject, value).items())
        most = max(items, 20)  # a record's own fields are worth more than further records
        rest = {"…": f"[{len(pairs) - most} more entries cut]"} if len(pairs) > most else {}
        return {**{key: shorten(item, text_chars, items) for key, item in pairs[:most]}, **rest}
    return value


def json_line(data: JsonObject, most: int = MAX_RESULT_CHARS) -> str:
    """One line of JSON of at most about `most` characters."""
    if len(text := to_json(data)) <= most:
        return text
    text_chars, items = most * 9 // 10, 1024
    note = "Too long, so parts were cut. Ask for less at a time: a narrower query or a smaller page."
    while len(text) > most and items:
        text = to_json({**shorten(data, max(text_chars, 80), items), "cut": note})
        text_chars, items = text_chars * 2 // 3, items * 2 // 3
    return text if len(text) <= most else to_json({"cut": note, "start": text[: most // 2]})


def show_receipt(receipt: Receipt, zone: tzinfo) -> JsonObject:
    return present(
        type="write",
        receipt=receipt.id,
        at=stamp(receipt.time, zone),
        by=receipt.agent,
        order=receipt.order,
        tool=receipt.tool,
        args=shorten(present(**receipt.args)),
        result=shorten(receipt.result),
        outcome="unknown: it may or may not have happened" if receipt.status == "unknown" else None,
    )


def show_news(news: OrderNews, zone: tzinfo) -> JsonObject:
    receipts = [show_receipt(receipt, zone) for receipt in news.receipts]
    shown = present(**dict(news, matches=_show_matches(news.matches, zone), receipts=receipts))
    return shown if news.result is None else {**shown, "result": news.result}  # an empty list is an answer too


def show_item(item: Item, zone: tzinfo) -> JsonObject:
    """An item as a model sees it. A type that has no case here is shown with all its fields."""
    message, about = item.message, item.about
    match message:
        case Status():
            return _show_status(message, zone)
        case Notice(text=text, data=data):
            at = stamp(message.time, zone)
            if message.from_user:
                return present(type="user", at=at, text=text, attached=data, answer_schema=message.result_schema)
            return present(type="notification", id=about, at=at, app=message.app, text=text, data=data)
        case Delegate():
            return present(type="task", goal=message.goal, facts=message.facts, result_schema=message.result_schema)
        case Report(status=status, summary=summary):
            shown = present(type="report", task=about, status=status, summary=summary, result=message.result)
            return {**shown, "writes": [receipt.id for receipt in message.receipts]}
        case Progress():
            shown = present(type="progress", task=about, summary=message.text, result=message.result)
            return {**shown, "writes": [receipt.id for receipt in message.receipts]}
        case Amend():
            return present(type="amendment", text=message.text, facts=message.facts)
        case WriteMade():
            return show_receipt(message.receipt, zone)
        case Trigger(matches=matches):
            shown = present(**dict(message, due=stamp(message.due, zone), matches=None, count=None))
            shown |= {"count": message.count} if message.count > 1 else {}
            return shown if matches is None else {**shown, "matches": _show_matches(matches, zone)}
        case Restart():
            return present(**dict(message, unknown=[show_receipt(receipt, zone) for receipt in message.unknown]))
        case OrderNews():
            return show_news(message, zone)
        case Opening():
            return present(type=message.type, text=message.text, meanwhile=message.meanwhile)
        case Note():
            return {"type": "note", "text": message.text}
        case _:
            return {**present(type=message.type, task=about), **dict(message)}


def _show_matches(matches: Sequence[Match], zone: tzinfo) -> list[JsonObject]:
    return [present(at=stamp(one.time, zone), notification=one.notice, **one.found) for one in matches]


def _show_status(status: Status, zone: tzinfo) -> JsonObject:
    return present(
        type="status",
        now=stamp(status.now, zone),
        day=_WEEKDAYS[datetime.fromtimestamp(round(status.now), zone).weekday()],
        zone=status.zone,
        unix=round(status.now),
        task_began=stamp(status.task_began, zone),
        task_due=status.task_due and stamp(status.task_due, zone),
        reply_within=status.reply_within,
        deep_seconds=status.deep_seconds,
        steps_left=status.steps_left,
        open_tasks=status.open_tasks,
        orders=status.orders,
        also=_INTERRUPT if status.is_interrupt else None,
        aside=_BESIDE_ASIDES if status.is_beside_asides else None,
    )


def render(items: Sequence[Item], zone: tzinfo = UTC) -> ChatMessage:
    """The one way in which items enter a prompt."""
    lines: list[str] = []
    attached: tuple[Attachment, ...] = ()
    for item in items:
        lines.append(json_line(show_item(item, zone)))
        if isinstance(item.message, Notice):
            attached += item.message.attachments
    return ChatMessage(role="user", content="\n".join(lines), attachments=attached, items=tuple(items))
