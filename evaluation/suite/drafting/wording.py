"""Times, dates and lists as a person would write them, whatever the process's locale."""

from collections.abc import Sequence

from .phone import utc, weekday

_MONTHS = "January February March April May June July August September October November December"


def clock(moment: float) -> str:
    return utc(moment).isoformat()[11:16]


def date(moment: float) -> str:
    day = utc(moment)
    return f"{weekday(moment)} {day.day} {_MONTHS.split()[day.month - 1]}"


def span(seconds: int) -> str:
    minutes, rest = divmod(seconds, 60)
    if rest:
        return f"{seconds} seconds"
    return "1 minute" if minutes == 1 else f"{minutes} minutes"


def listing(items: Sequence[str]) -> str:
    return items[0] if len(items) == 1 else f"{', '.join(items[:-1])} and {items[-1]}"


def sentence(clause: str) -> str:
    return clause[0].upper() + clause[1:] + ("" if clause.endswith((".", "?", "!")) else ".")
