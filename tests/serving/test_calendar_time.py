import time as system_time
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo

import anyio
import pytest
from lasting_support import DAY, START, Lives, news, say, wait, when
from live_support import call

from onbeat.environment import simulate
from onbeat.models import ScriptedModel
from onbeat.protocols import ToolError, current_clock
from onbeat.serving import Conversation, Host, Policy
from onbeat.teams import PreparedCall, Schedule, preset

OSLO = ZoneInfo("Europe/Oslo")
RING = [PreparedCall(tool="Tools__ring")]


class Bell(Lives):
    def __init__(self, folder):
        super().__init__(folder)
        self.rung = []

    def live(self, at, days, order=None, script=lambda request: wait, text=None, **options):
        async def ring() -> None:
            """Ring."""
            self.rung.append(datetime.fromtimestamp(current_clock().now(), OSLO).strftime("%d %H:%M%z")[:-2])

        async def body(chat):
            if order:
                await chat.orders.add(Schedule(calls=RING, **order))
            if text:
                await chat.ask(text)
            await anyio.sleep(days * DAY)

        moment = datetime.fromisoformat(at).replace(tzinfo=OSLO).timestamp()
        self.run(moment - START, body, script, apps=[ring], timezone="Europe/Oslo", **options)
        return self.rung


@pytest.fixture
def bell(tmp_path):
    return Bell(tmp_path)


@pytest.mark.parametrize("by_cron", [False, True], ids=["every", "cron"])
@pytest.mark.parametrize(
    ("first_day", "at", "expected"),
    [
        ("2026-03-27", "09:00", ["28 09:00+01", "29 09:00+02", "30 09:00+02"]),
        ("2026-03-27", "02:30", ["28 02:30+01", "29 03:00+02", "30 02:30+02"]),
        ("2026-10-23", "02:30", ["24 02:30+02", "25 02:30+02", "26 02:30+01"]),
    ],
    ids=["spring", "skipped hour", "doubled hour"],
)
def test_a_daily_order_keeps_the_wall_clock(bell, first_day, at, expected, by_cron):
    order = {"cron": f"{at[3:]} {at[:2]} * * *"} if by_cron else {"start": at, "every": "1d"}
    bell.live(f"{first_day} 23:00", 0.5, order)
    assert bell.live(f"{first_day[:8]}{int(first_day[8:]) + 1} 12:00", 2) == expected


def test_a_model_sets_a_cron_order_and_is_told_the_zone(bell):
    order = call("schedule", cron="0 9 * * mon-fri", times=3, calls=[{"tool": "Tools__ring"}])
    rung = bell.live("2026-06-04 10:00", 9, script=when("user", [order, say("Set.")]), text="On weekdays.")
    assert rung == ["05 09:00+02", "08 09:00+02", "09 09:00+02"]
    assert news(bell.model.requests[0], "status")[0]["zone"] == "Europe/Oslo"


@pytest.mark.parametrize(("asked", "expected"), [("08:59", ["01 09:02+02"]), ("09:05", ["02 09:00+02"])])
def test_a_time_of_day_is_the_next_one_unless_it_passed_since_the_user_asked(bell, asked, expected):
    script = when("user", [call("schedule", start="09:00", calls=[{"tool": "Tools__ring"}]), say("Set.")])
    assert bell.live(f"2026-06-01 {asked}", 2, script=script, text="At nine.", latency=180) == expected


@pytest.mark.parametrize(
    "order",
    [
        {"start": datetime(2026, 6, 1, 7, 0, tzinfo=UTC), "every": timedelta(days=1), "times": 2},
        {"start": datetime(2026, 6, 1, 8, 0), "delay": timedelta(hours=1), "every": DAY, "times": 2},
        {"start": time(9), "every": "1d", "for_seconds": timedelta(hours=30)},
    ],
)
def test_python_callers_give_datetimes_and_timedeltas(bell, order):
    assert bell.live("2026-06-01 06:00", 4, order) == ["01 09:00+02", "02 09:00+02"]


def test_they_also_reach_a_hosted_conversation(tmp_path):
    async def main():
        team = preset("routed", ScriptedModel([]))
        async with Host(lambda id: Conversation(team, timezone="UTC"), tmp_path / "store.sqlite") as host:
            orders = host.conversation("ada").orders
            await orders.add(Schedule(id="tea", start=time(9), every=timedelta(days=1)))
            await orders.amend("tea", start=datetime(2027, 1, 20, 9), delay=timedelta(days=1, minutes=5))
            return await orders.list()

    assert simulate(main, start=START)[0]["next"] == "2027-01-21 09:05:00"


def test_a_date_long_past_is_refused(bell):
    with pytest.raises(ToolError, match="long past: it is now 2026-06-01"):
        bell.live("2026-06-01 06:00", 1, {"start": "2025-06-01 09:00"})


@pytest.mark.parametrize(
    "order", [{"cron": "daily"}, {"cron": "0 25 * * *"}, {"cron": "0 9 30 2 *"}, {"cron": "* * * * *", "every": 5}]
)
def test_a_wrong_cron_is_refused(order):
    with pytest.raises(ValueError, match=r"0 9 \* \* mon-fri|leave out every"):
        Schedule(**order)


def test_days_that_were_missed_are_counted_and_todays_firing_is_still_made(bell):
    bell.live("2026-06-01 06:00", 0, {"cron": "0 9 * * *"})
    assert bell.live("2026-06-04 09:00:30", 0.5, missed="skip") == ["04 09:00+02"]
    [missed] = [event.detail for event in bell.events if getattr(event, "change", "") == "missed"]
    assert "2026-06-01 09:00:00 and 2 more time(s)" in missed


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("missed", "is_amended", "change"), [("skip", False, "missed"), ("skip", True, "missed"), ("fire", False, "fired")]
)
async def test_the_policy_also_applies_after_a_suspend(monkeypatch, missed, is_amended, change):
    async def ring() -> None:
        """Ring."""

    team, real = preset("routed", ScriptedModel(lambda request: wait)), system_time.time
    async with Conversation(team, [ring], policy=Policy(allow="*"), missed=missed) as chat:
        events = chat.events()
        await chat.orders.add(Schedule(delay=1, calls=RING))
        monkeypatch.setattr(system_time, "time", lambda: real() + 36000)
        if is_amended:
            await chat.orders.amend("order-1", brief="Ring.")
        assert await anext(e.change async for e in events if getattr(e, "change", "") in ("missed", "fired")) == change
