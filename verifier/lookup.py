"""Finds the writes that could be an expected one without comparing every pair."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from heapq import merge
from itertools import groupby
from typing import cast

from ..protocols.base import Json, JsonObject
from .reference import Reference, Step
from .rules import SameBy


class Lookup:
    """One tool's writes and expected writes, by the arguments that must agree exactly.

    It may offer a pair that doesn't fit, and never leaves out one that does.
    """

    def __init__(self, reference: Reference, steps: Sequence[Step], made: Mapping[int, JsonObject]) -> None:
        self._made = made
        self._keys: dict[tuple[str, ...], list[Callable[[Json], object]]] = {}
        self._names: dict[str, tuple[str, ...]] = {}
        self._steps: dict[Hashable, list[Step]] = defaultdict(list)
        self._writes: dict[Hashable, list[int]] = defaultdict(list)
        for step in steps:
            exact = {
                name: same.key
                for name, same in reference.rule(step).hard.items()
                if isinstance(same, SameBy) and name not in step.checks and name not in step.links
            }
            names = self._names[step.id] = tuple(exact)
            self._keys[names] = list(exact.values())
            self._steps[self._key(names, step.args)].append(step)
        for index, args in made.items():
            for names in self._keys:
                self._writes[self._key(names, args)].append(index)

    def writes_for(self, step: Step) -> Sequence[int]:
        """In the log's order. Every other write has a wrong argument."""
        return self._writes.get(self._key(self._names[step.id], step.args), ())

    def steps_for(self, index: int) -> Iterator[Step]:
        for names in self._keys:
            yield from self._steps.get(self._key(names, self._made[index]), ())

    def _key(self, names: tuple[str, ...], args: JsonObject) -> Hashable:
        return names, *(_frozen(key(args.get(name))) for name, key in zip(names, self._keys[names], strict=True))


def _frozen(value: object) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _frozen(item)) for key, item in cast(JsonObject, value).items())
    if isinstance(value, set):
        return frozenset(cast(set[Hashable], value))
    if isinstance(value, list | tuple):
        return tuple(map(_frozen, cast(list[object], value)))
    return value if isinstance(value, Hashable) else None


def nearest_first(writes: Sequence[int], missed_by: Callable[[int], float]) -> Iterator[int]:
    """Writes in time order, sorted lazily by how far they are from a window. Of equals, the earlier comes first."""
    first = bisect_left(writes, 0.0, key=missed_by)
    backwards = (writes[place] for place in range(first - 1, -1, -1))
    early = (index for _, equals in groupby(backwards, missed_by) for index in sorted(equals))
    return merge(early, (writes[place] for place in range(first, len(writes))), key=lambda i: abs(missed_by(i)))
