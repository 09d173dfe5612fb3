"""What a failure earns, and what judging many wrong writes costs."""

import random

import pytest

from onbeat.environment import App, ScenarioBuilder, write
from onbeat.evaluation import evaluate
from onbeat.verifier import matching
from onbeat.verifier.lookup import nearest_first


class Shelf(App):
    """Books."""

    @write
    def lend(self, book: int) -> None:
        """Lend a book."""

    @write
    def burn(self) -> None:
        """Burn them all."""


def judged(wanted, lent, burn=False):
    builder = ScenarioBuilder("lending")
    builder.app("Shelf", Shelf, {})
    asked = builder.user("Lend the books that were asked for.")
    for book in wanted:
        builder.expect("Shelf.lend", {"book": book}, after=asked)
    builder.forbid("Shelf.burn")

    async def agent(world):
        for book in lent:
            await world.call("Shelf__lend", {"book": book})
        if burn:
            await world.call("Shelf__burn", {})
        await world.reply("Done.")

    return evaluate(agent, builder.build()).rows[0]


@pytest.mark.parametrize(
    ("lent", "burn", "matched", "reward"),
    [
        ([1, 2], False, 1, 1),
        ([1], False, 0.5, 0.25),
        ([1, 7], False, 0.5, 0.25),
        ([], False, 0, 0),
        ([1, 2, 2], False, 1, 0),
        (range(9), False, 1, 0),
        ([1, 2], True, 1, 0),
    ],
)
def test_only_a_pass_earns_one_and_guessing_earns_nothing(lent, burn, matched, reward):
    row = judged([1, 2], lent, burn)
    assert (row.matched, row.reward) == (matched, reward)


def test_comparisons_grow_with_the_wrong_writes_and_not_with_their_square(monkeypatch):
    calls, compare = [], matching.compare
    monkeypatch.setattr(matching, "compare", lambda *arguments: calls.append(1) or compare(*arguments))
    assert judged(range(60), range(100, 160)).cause == "arguments"
    assert 60 <= len(calls) <= 4 * 60


def test_the_lazy_order_is_the_sorted_one():
    rng = random.Random(0)
    for _ in range(200):
        misses = sorted(rng.choice([-2, -1, 0, 0, 1, 2]) for _ in range(rng.randrange(9)))
        writes = range(len(misses))
        distances = [abs(miss) for miss in misses]
        assert list(nearest_first(writes, misses.__getitem__)) == sorted(writes, key=distances.__getitem__)
