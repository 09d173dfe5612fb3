import datetime
import functools
import re
import sys
import threading
from zoneinfo import ZoneInfo

import anyio
import pytest
from live_support import Mail
from pydantic import BaseModel

from onbeat.environment import App, read, simulate, write
from onbeat.environment.live.apps import name_apps, tool_names
from onbeat.environment.live.world import open_world
from onbeat.environment.zones import find_timezone
from onbeat.evaluation.suite.drafting.background import phone_apps
from onbeat.protocols import InputError, ToolError

START = 1_800_000_000.0


def in_world(apps, body, timeout=60):
    events = []

    async def main():
        async with open_world(apps, datetime.UTC, timeout, events.append) as world:
            return await body(world)

    return simulate(main, start=START), events


async def failure(world, tool, **args):
    with pytest.raises(ToolError) as caught:
        await world.call(tool, args)
    return caught.value.kind, str(caught.value)


async def tools_of(world):
    return {tool.name: tool.writes for app in world.apps if app.access == "open" for tool in app.tools}


class Slot(BaseModel):
    day: datetime.date
    seats: int = 2


@read
def next_slot(after: datetime.date) -> Slot:
    return Slot(day=after + datetime.timedelta(days=1))


async def book(slot: Slot) -> str:
    return f"{slot.seats} on {slot.day:%A}"


def test_a_tool_writes_unless_it_is_marked_as_a_read():
    tools, _ = in_world([next_slot, book, Mail()], tools_of)
    assert tools == {"Tools__next_slot": False, "Tools__book": True, "Mail__list_inbox": False, "Mail__send": True}


def test_sync_and_async_functions_get_typed_values_and_return_data():
    async def body(world):
        slot = await world.call("Tools__next_slot", {"after": "2027-01-01"})
        return slot, await world.call("Tools__book", {"slot": slot}, agent="Tools#1")

    results, (looked, booked) = in_world([next_slot, book], body)
    assert results == ({"day": "2027-01-02", "seats": 2}, "2 on Saturday")
    assert (looked.writes, looked.result) == (False, results[0])
    assert (booked.app, booked.function, booked.agent, booked.result) == ("Tools", "book", "Tools#1", "2 on Saturday")


def test_a_malformed_call_never_runs():
    mail = Mail()

    async def body(world):
        return await failure(world, "Mail__send", too="x"), await failure(world, "Mail__sned")

    (bad_argument, bad_name), _ = in_world([mail], body)
    assert bad_argument[0] == "invalid" and "did you mean 'to'" in bad_argument[1]
    assert bad_name == ("invalid", "There is no tool 'Mail__sned'. Did you mean Mail__send?")
    assert mail.sent == []


@pytest.mark.parametrize(
    ("marker", "trouble", "kind"),
    [
        (write, "hang", "unknown"),
        (write, "crash", "unknown"),
        (write, "refuse", "failed"),
        (read, "hang", "failed"),
        (read, "crash", "failed"),
    ],
)
def test_only_a_refusal_proves_that_a_write_had_no_effect(marker, trouble, kind):
    @marker
    async def pay() -> None:
        if trouble == "hang":
            await anyio.sleep_forever()
        raise ToolError("No funds.") if trouble == "refuse" else ConnectionError("reset")

    (found, message), [action] = in_world([pay], lambda world: failure(world, "Tools__pay"))
    assert found == kind
    assert {"hang": "within 60 s", "crash": "ConnectionError: reset", "refuse": "No funds."}[trouble] in message
    assert action.error == message


def test_a_hung_sync_method_times_out_and_frees_its_app():
    release = threading.Event()

    class Printer:
        @write
        def jam(self) -> None:
            release.wait()

        @read
        def status(self) -> str:
            return "jammed"

    async def body(world):
        kind, _ = await failure(world, "Printer__jam")
        return kind, await world.call("Printer__status")

    try:
        assert in_world([Printer()], body, timeout=0.3)[0] == ("unknown", "jammed")
    finally:
        release.set()


def test_a_tool_that_exits_does_not_end_the_host():
    def leave() -> None:
        sys.exit(3)

    assert "SystemExit(3)" in in_world([leave], lambda world: failure(world, "Tools__leave"))[0][1]


def test_a_huge_result_fails_a_read_but_not_a_write():
    @read
    async def dump() -> str:
        return "x" * 5 * 2**20

    async def export() -> list[str]:
        return ["x" * 2**20] * 5

    async def body(world):
        return await failure(world, "Tools__dump"), await world.call("Tools__export")

    (dumped, exported), _ = in_world([dump, export], body)
    assert dumped == ("failed", "Tools__dump returned 5 MB, and the limit is 4 MB. Ask it for less.")
    assert exported.startswith("The call succeeded, but its result was dropped")


def test_an_app_subclass_gets_the_clock():
    class Diary(App):
        @read
        def today(self) -> float:
            return self.now()

    assert in_world([Diary()], lambda world: world.call("Diary__today"))[0] == pytest.approx(START, abs=5)


def test_each_world_has_its_own_copy_of_the_phone():
    phone = phone_apps(START)

    async def body(world):
        before = await world.call("Emails__list_emails", {"folder_name": "SENT"})
        await world.call("Emails__send_email", {"recipients": ["kim@example.com"], "subject": "Hi"})
        after = await world.call("Emails__list_emails", {"folder_name": "SENT"})
        return before["total_emails"], after["total_emails"]

    first, second = in_world(phone, body)[0], in_world(phone, body)[0]
    assert first == second and first[1] == first[0] + 1


def test_tool_names_are_valid_distinct_and_independent_of_order():
    own = ["a.b", "a_b", "a/b", "x" * 100, "x" * 101, "größe", "写", "__init__", ""]
    [app] = name_apps({"9 to 5__desk" + "!x" * 40: Mail()})
    names = tool_names(app, own)
    assert len(set(names)) == len(own)
    assert all(re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name) and name.count("__") == 1 for name in names)
    assert tool_names(app, own[::-1]) == names[::-1]
    assert names[1] == f"{app}__a_b"


@pytest.mark.parametrize(
    ("apps", "message"),
    [
        ([Mail(), Mail()], "'Mail' is taken"),
        ({"my app": Mail(), "my.app": Mail()}, "'my_app' is taken"),
        ({"AgentUserInterface": Mail()}, "is taken"),
        ([Mail], "Pass an instance"),
        ([object()], "Mark its methods"),
        ([lambda: 1], "no named function"),
        ([book, functools.partial(book)], "two functions named 'book'"),
        (Mail(), "as a list"),
    ],
)
def test_bad_apps_are_refused_with_the_fix(apps, message):
    with pytest.raises(InputError, match=message):
        in_world(apps, tools_of)


def test_time_zones():
    assert find_timezone("Asia/Tokyo") == ZoneInfo("Asia/Tokyo")
    for wrong in ("Mars/Olympus", "../x", ""):
        with pytest.raises(InputError, match="no time zone"):
            find_timezone(wrong)
