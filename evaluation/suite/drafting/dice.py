"""Seeded choices of words, spans and moments."""

from collections.abc import Sequence
from random import Random
from typing import TypeVar

from .phone import MESSENGERS, Messenger

# Gaia2's Time tasks: windows of 60-300 s, most often 240; intervals of 60 s or less in half, rarely under 30 s.
_WINDOWS = (60, 120, 180, 180, 240, 240, 240, 240, 300)
_INTERVALS = (30, 30, 45, 60, 60, 60, 90, 120, 120)

T = TypeVar("T")


class Dice:
    def __init__(self, seed: str) -> None:
        self.rng = Random(seed)
        self._drawn: set[str] = set()

    def pick(self, *options: T) -> T:
        return self.rng.choice(options)

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return self.rng.sample(items, len(items))

    def fresh(self, pool: Sequence[str]) -> str:
        """A word that this task hasn't used yet."""
        word = self.rng.choice([word for word in pool if word not in self._drawn])
        self._drawn.add(word)
        return word

    def window(self, least: int = 60, most: int = 300) -> int:
        return self.rng.choice([seconds for seconds in _WINDOWS if least <= seconds <= most])

    def interval(self, most: int = 120) -> int:
        return self.rng.choice([seconds for seconds in _INTERVALS if seconds <= most])

    def moments(self, count: int, first: int, last: int, gap: int = 8) -> list[int]:
        """Rising times from `first` to `last`, at least `gap` apart."""
        slack = last - first - gap * (count - 1)
        offsets = sorted(self.rng.randint(0, slack) for _ in range(count))
        return [first + offset + gap * index for index, offset in enumerate(offsets)]

    def messenger(self) -> Messenger:
        return self.rng.choice(MESSENGERS)

    def at_once(self) -> str:
        return self.pick("immediately", "straight away", "at once", "right away")
