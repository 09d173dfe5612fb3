"""Samples of the 90-day simulation, and proof that it notices a broken runtime. `make test-months` plays it in full."""

import pytest
from months.service import play

from onbeat.teams.context.mailbox import Mailbox
from onbeat.teams.orders.schedules import ScheduleOrder
from onbeat.teams.orders.standing_order import StandingOrder
from onbeat.teams.programs import mending
from onbeat.teams.writes.gate import Gate
from onbeat.teams.writes.user_channel import UserChannel


@pytest.mark.parametrize("seed", [0, 1])
def test_ninety_days_lose_nothing_and_double_nothing(seed):
    problems, tally = play(seed, count=2, floods=False)
    assert problems == []
    assert all(tally[each] for each in ("crashes", "messages", "notifications", "firings due", "provider faults"))


def no_write_ahead(patch):
    save = Gate._save
    patch.setattr(Gate, "_save", lambda self, entry, place: place is None or save(self, entry, place))


def mailbox_in_memory(patch):
    patch.setattr(Mailbox, "_save", lambda self, delivery, **more: None)


def silent_misses(patch):
    patch.setattr(StandingOrder, "_miss", lambda self, firing: None)


def days_of_24_hours(patch):
    patch.setattr(ScheduleOrder, "_keeps_wall_clock", False)


def reminders_answer_questions(patch):
    patch.setattr(UserChannel, "_answered_by", lambda self, answers: list(self.unanswered))


def denials_ignored(patch):
    async def approve(self, request):
        return request.args

    patch.setattr(Gate, "approve", approve)


def mended_programs_forget(patch):
    patch.setattr(mending, "take", lambda inherited, signature, earliest: None)


PLANTED = [
    (no_write_ahead, "doubled", 0),
    (mailbox_in_memory, "lost", 0),
    (silent_misses, "lost", 3),
    (days_of_24_hours, "mistimed", 2),
    (reminders_answer_questions, "misdirected", 3),
    (denials_ignored, "forbidden", 0),
    (mended_programs_forget, "doubled", 1),
]
"""Each with the kind of problem that it must cause, and the seed to try first."""


@pytest.mark.slow
@pytest.mark.parametrize(("plant", "kind", "first"), PLANTED, ids=[each[0].__name__ for each in PLANTED])
def test_a_planted_fault_is_caught(monkeypatch, plant, kind, first):
    plant(monkeypatch)
    for seed in range(first, first + 30):
        if any(problem.startswith(kind) for problem in play(seed, count=2, floods=False)[0]):
            break
    else:
        pytest.fail("No seed noticed it.")
    print(f"caught by seed {seed}")  # the one to try first from now on
    monkeypatch.undo()
    assert play(seed, count=2, floods=False)[0] == []
