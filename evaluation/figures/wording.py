"""Figures as text, the same in the terminal and in the report."""

import math
from collections.abc import Callable, Sequence

from ..results.metrics import LateWrite
from .schema import Difference, Rate, Span

NOTHING = "-"
UNKNOWN = "unknown"
FINDINGS = {"better": "better", "worse": "worse", "indistinguishable": "can't tell apart", "unsettled": "not settled"}


def _whole_percent(share: float) -> str:
    # Rounding must not turn a rate with one failure into a perfect one, nor one with a pass into none.
    if 0 < share < 0.005 or 0.995 <= share < 1 - 1e-9:
        return f"{min(99.9, max(0.1, share * 100)):.1f}"
    return f"{share * 100:.0f}"


def _signed_points(share: float) -> str:
    if abs(share) < 1e-9:
        return "0"
    return f"{share * 100:+.{0 if abs(share) >= 0.01 else 1}f}"


def percent(rate: Rate | float | None) -> str:
    """`62%`, or `40-62%` while episodes are open."""
    if not isinstance(rate, Rate):
        return NOTHING if rate is None else f"{_whole_percent(rate)}%"
    return percent(rate.least) if rate.value is not None else f"{_whole_percent(rate.least)}-{percent(rate.most)}"


def interval(rate: Rate) -> str:
    """Rounded outwards, so that it never claims more than was computed."""
    return f"{math.floor(rate.low * 100 + 1e-6)}-{math.ceil(rate.high * 100 - 1e-6)}%"


def points(difference: Rate | None) -> str:
    """`+12`, or `-3 to +12` while episodes are open."""
    if difference is None:
        return NOTHING
    least = _signed_points(difference.least)
    return least if difference.value is not None else f"{least} to {_signed_points(difference.most)}"


def points_interval(difference: Rate) -> str:
    low, high = math.floor(difference.low * 100 + 1e-6), math.ceil(difference.high * 100 - 1e-6)
    return f"{_signed_points(low / 100)} to {_signed_points(high / 100)}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return UNKNOWN
    if amount == 0:
        return "$0"
    return f"${amount:,.{max(2, min(8, 1 - math.floor(math.log10(abs(amount)))))}f}"


def quantity(count: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if count >= size * 0.9995:
            return f"{count / size:.3g}{suffix}"
    return f"{count:.0f}"


def seconds(value: float | None) -> str:
    return NOTHING if value is None else f"{value:,.{1 if value < 10 else 0}f} s"


def spanned(span: Span | None, spell: Callable[[float], str]) -> str:
    if span is None:
        return NOTHING
    if span.most is None:
        return f">={spell(span.least)}"
    least, most = spell(span.least), spell(span.most)
    return least if least == most else f"{least}-{most.removeprefix('$')}"


def p_value(value: float | None) -> str:
    return NOTHING if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"


def where_it_went(write: LateWrite) -> str:
    parts = [
        f"{seconds(delay.seconds)} in {delay.role}'s {'' if delay.tier == 'only' else f'{delay.tier} '}model calls"
        for delay in write.thinking
    ]
    parts += [f"{seconds(write.waiting)} waiting"] * bool(write.waiting)
    return f"{write.tool} was {seconds(write.late_by)} late. It took {seconds(write.seconds)}: {', '.join(parts)}."


def finding(difference: Difference) -> str:
    return FINDINGS[difference.finding]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 3, joint: str = "and") -> str:
    """`a, b and c`, or `a, b and 5 others`."""
    shown = [*names[: most - 1], f"{len(names) - most + 1} others"] if len(names) > most else names
    return f" {joint} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
