"""How long a model usually takes, as far as is known before a team has called it."""

from collections import defaultdict, deque
from contextlib import suppress

from ..protocols.errors import InputError
from .latency import parse_latency
from .spec import ModelSpec

_USUAL_OUTPUT_TOKENS = 300
_FEWEST_CALLS = 3
_QUANTILE = 0.8
_seen: defaultdict[tuple[object, ...], deque[float]] = defaultdict(lambda: deque(maxlen=50))


def pace_key(spec: ModelSpec) -> str:
    return " ".join(filter(None, [spec.name, spec.effort, spec.latency]))


def remember_latency(spec: ModelSpec, seconds: float) -> None:
    _seen[spec.name, spec.effort, spec.api_base].append(seconds)


def usual_seconds(spec: ModelSpec, *, simulated: bool) -> float | None:
    """A modelled latency, which is the same in every process, or else what this process has measured."""
    if simulated and (latency := parse_latency(spec.latency)):
        return latency.of(_USUAL_OUTPUT_TOKENS)
    if spec.name.startswith("rehearsal/"):
        with suppress(InputError):
            latency = parse_latency(spec.name.removeprefix("rehearsal/").partition("?")[0])
            return latency and latency.seconds
    seen = sorted(_seen.get((spec.name, spec.effort, spec.api_base), deque[float]()).copy())
    return round(seen[int(_QUANTILE * len(seen))], 1) if len(seen) >= _FEWEST_CALLS else None
