"""Lengths of time as people write them."""

import math
import re
from datetime import timedelta
from typing import Annotated, TypeAlias

from pydantic import BeforeValidator

from .errors import InputError

MAX_SECONDS = 10 * 366 * 86400

_UNITS = {
    **dict.fromkeys(["ms", "millisecond", "milliseconds"], 0.001),
    **dict.fromkeys(["", "s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["m", "min", "mins", "minute", "minutes"], 60.0),
    **dict.fromkeys(["h", "hr", "hrs", "hour", "hours"], 3600.0),
    **dict.fromkeys(["d", "day", "days"], 86400.0),
}
_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
_CLOCK = re.compile(r"(\d+):([0-5]?\d):([0-5]?\d(?:\.\d+)?)")
_PART = re.compile(rf"{_NUMBER}\s*([a-z]*)\s*")


def parse_duration(value: object) -> float:
    """Seconds from `90`, `"90s"`, `"1m 30s"`, `"1.5 min"`, `"PT1M30S"`, `"+00:01:30"` or a `timedelta`."""
    seconds = value.total_seconds() if isinstance(value, timedelta) else None
    if isinstance(value, str):
        seconds = _from_text(value.strip().lower().removeprefix("+").strip()) if len(value) <= 64 else None
    elif isinstance(value, int | float) and not isinstance(value, bool):
        seconds = value
    if seconds is None or not 0 <= seconds <= MAX_SECONDS or math.isnan(seconds):
        raise InputError(
            f'{value!r:.70} is no length of time between 0 and ten years. Write it like 90, "90s", "5m" or "+00:01:30"'
        )
    return float(seconds)


def _from_text(text: str) -> float | None:
    if clock := _CLOCK.fullmatch(text):
        return int(clock[1]) * 3600 + int(clock[2]) * 60 + float(clock[3])
    text = text.removeprefix("pt")
    parts = list(_PART.finditer(text))
    if not parts or "".join(part[0] for part in parts) != text or any(part[2] not in _UNITS for part in parts):
        return None
    if len(parts) > 1 and not all(part[2] for part in parts):
        return None
    return sum(float(part[1]) * _UNITS[part[2]] for part in parts)


Seconds: TypeAlias = Annotated[float, BeforeValidator(parse_duration)]
"""A pydantic field that takes any of those spellings."""
