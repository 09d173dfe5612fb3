"""Draws a schedule, and works out when it is due without any of the runtime's calendar code."""

from datetime import datetime, time, timedelta

HOUR, DAY = 3600, 86400
ZONES = ("Europe/Oslo", "America/New_York", "America/Santiago", "Australia/Lord_Howe", "Australia/Sydney")
STARTS = (datetime.fromisoformat("2027-02-01T00:00Z"), datetime.fromisoformat("2027-08-15T00:00Z"))
"""Up to 14 days after either, the next 90 hold a daylight saving change in every zone."""
_TIMES = (time(0, 30), time(1, 45), time(2, 15), time(2, 15), time(9), time(23, 30))


def wall(moment, zone):
    return datetime.fromtimestamp(round(moment), zone).replace(tzinfo=None)


def first_moment_at(day, at, zone):
    """The first moment at which the zone's clocks show this time or a later one."""
    wanted = datetime.combine(day, at)
    moment = wanted.replace(tzinfo=zone).timestamp() - 2 * HOUR
    while wall(moment, zone) < wanted:
        moment += 15 * 60
    return moment


def clock_change(since, zone):
    """A moment within a day of the next change, or None within 90 days."""
    offsets = [datetime.fromtimestamp(since + days * DAY, zone).utcoffset() for days in range(90)]
    return next((since + days * DAY for days in range(1, 90) if offsets[days] != offsets[0]), None)


def draw(dice, now, zone, end):
    """A schedule's fields, and every moment until `end` at which it is due if it is set within the next minutes."""
    at, today = dice.choice(_TIMES), wall(now, zone).date()
    kind = dice.choice(["once", "daily", "daily", "weekly", "cron", "cron", "interval"])

    def on(days):
        moments = (first_moment_at(today + timedelta(day), at, zone) for day in days)
        return [moment for moment in moments if now < moment < end]

    if kind == "cron":
        weekdays = dice.choice([{6: "sun"}, {5: "sat", 6: "sun"}, {0: "mon"}])
        days = [day for day in range(92) if (today + timedelta(day)).weekday() in weekdays]
        return {"cron": f"{at.minute} {at.hour} * * {','.join(weekdays.values())}"}, on(days)
    if kind == "daily":
        return {"start": f"{at:%H:%M}", "every": DAY}, on(range(92))
    lead = dice.randrange(3, 9)
    start = {"start": f"{today + timedelta(lead)} {at}"}
    if kind == "weekly":
        return {**start, "every": 7 * DAY}, on(range(lead, 92, 7))
    if kind == "once":
        return start, on([lead])
    first = on([lead])
    return {**start, "every": 77 * HOUR}, [
        first[0] + step * 77 * HOUR for step in range(30) if first and first[0] + step * 77 * HOUR < end
    ]
