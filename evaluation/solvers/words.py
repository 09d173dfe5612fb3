"""Patterns for what tasks and messages say, and the times that they mean. It shares no code with the generator."""

import re
from datetime import UTC, datetime

WHO = r"(?:[Tt]he [a-z ]+? in my contacts who lives in [A-Z]\w+(?: Vale| Cross)?|[A-Z][a-z]+ [A-Z][a-z]+|them)"
DATE = r"[A-Z][a-z]+day \d+ [A-Z][a-z]+"
SPAN = r"\d+ (?:seconds|minutes?)"
APP = r"(?:Messages|Chats)"
PRODUCT = r"[A-Z][a-z]+(?: [A-Z][a-z]+)+"
COLOUR = r"\b(?:red|blue|green|grey|yellow|black)\b"
PLACE = r"\d+ [A-Za-z ]+, Marlwick"
DAY = 86400
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


def seconds(span: str) -> int:
    number, unit = span.split()
    return int(number) * (1 if unit == "seconds" else 60)


def stamp(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%d %H:%M:%S}"


def today(now: float, time: str = "00:00") -> float:
    """The timestamp of `18:30` or `09:04:00` on the day of `now`."""
    return now - now % DAY + sum(int(part) * unit for part, unit in zip(time.split(":"), (3600, 60, 1), strict=False))


def moment(now: float, date: str, time: str = "00:00") -> float:
    """The timestamp of a time on `Friday 3 January`, in the year that is nearest to `now`."""
    _, day, month = date.split()
    year = datetime.fromtimestamp(now, UTC).year
    days = (datetime(year + step, _MONTHS.index(month[:3]) + 1, int(day), tzinfo=UTC) for step in (-1, 0, 1))
    return today(min((day.timestamp() for day in days), key=lambda midnight: abs(midnight - now)), time)


def is_yes(text: str) -> bool:
    return bool(re.search(r"(?i)\byes\b|count me in|I'm in\b", text))
