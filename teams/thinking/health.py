"""What a run has seen of its models."""

import math
from collections import deque
from collections.abc import Callable


class Health:
    """What a run has seen of one model: a running quantile of its latency, and whether it is failing."""

    QUANTILE = 0.8
    TRUSTED_AFTER = 3
    TRIP_SECONDS = 30.0
    MEMORY_SECONDS = 1800.0
    """Old latencies are forgotten, or one slow spell would keep a model from ever being tried again."""

    def __init__(self, prior: float, now: Callable[[], float]) -> None:
        self._prior, self._now = prior, now
        self._latencies: deque[tuple[float, float]] = deque(maxlen=20)
        self._failed_at = -math.inf

    @property
    def seconds(self) -> float:
        oldest = self._now() - self.MEMORY_SECONDS
        sample = [seconds for time, seconds in self._latencies if time >= oldest]
        if len(sample) < self.TRUSTED_AFTER:
            sample.append(self._prior)
        return sorted(sample)[int(self.QUANTILE * len(sample))]

    @property
    def is_failing(self) -> bool:
        return self._now() - self._failed_at < self.TRIP_SECONDS

    def answered(self, seconds: float) -> None:
        self._latencies.append((self._now(), seconds))
        self._failed_at = -math.inf

    def was_cut(self, seconds: float) -> None:
        # A cut call only shows that the model takes at least this long.
        if seconds > self.seconds:
            self._latencies.append((self._now(), seconds))

    def failed(self) -> None:
        self._failed_at = self._now()
