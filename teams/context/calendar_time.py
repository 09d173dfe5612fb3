"""Times of day, dates and cron expressions in a conversation's zone.

A time that daylight saving skips falls at the end of the gap. One that it doubles falls on its first occurrence.
"""

import math
import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

DAY = 86400.0
_TIMED = re.compile(
    r"\b(sec(ond)?s?|min(ute)?s?|hours?|as soon as|the moment|whenever|immediately|right away|(each|every) time"
    r"|keep an eye|watch|monitor|\d\d?:\d\d)\b",
    re.I,
)


def sounds_timed(request: str) -> bool:
    """A guess from clock times and English words, for what must be ready before any model has read the request."""
    return bool(_TIMED.search(request))


def zone_name(zone: tzinfo, now: float) -> str:
    if zone is UTC:
        return "UTC"
    return getattr(zone, "key", None) or datetime.fromtimestamp(now, zone).tzname() or str(zone)


def time_of_day(text: str) -> time | None:
    if not re.fullmatch(r"\d\d?:\d\d(:\d\d)?", text):
        return None
    hour, _, rest = text.partition(":")
    try:
        return time.fromisoformat(f"{hour.zfill(2)}:{rest}")
    except ValueError:
        return None


def dated(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment if 1970 < moment.year < 9000 else None


def on_the_wall(wall: datetime, zone: tzinfo) -> float:
    """The moment at which the zone's clocks show this, unless it has an offset of its own."""
    if wall.tzinfo:
        return wall.timestamp()
    while datetime.fromtimestamp(moment := wall.replace(tzinfo=zone).timestamp(), zone).hour != wall.hour or (
        datetime.fromtimestamp(moment, zone).minute != wall.minute
    ):
        wall = wall.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return moment


def local_date(moment: float, zone: tzinfo) -> date:
    return datetime.fromtimestamp(moment, zone).date()


def next_occurrence(at: time, zone: tzinfo, earliest: float) -> float:
    day = local_date(earliest, zone)
    moments = (on_the_wall(datetime.combine(day + timedelta(days), at), zone) for days in range(3))
    return next(moment for moment in moments if moment >= earliest)


def next_midnight(now: float, zone: tzinfo) -> float:
    return next_occurrence(time(), zone, math.floor(now) + 1)


def next_by_cron(expression: str, zone: tzinfo, after: float) -> float:
    from cronsim import CronSim

    moments = (each.timestamp() for each in CronSim(expression, datetime.fromtimestamp(after, zone)))
    return next((moment for moment in moments if moment > after), math.inf)
