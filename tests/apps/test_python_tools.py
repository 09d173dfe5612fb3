"""One definition of an app means the same in a simulation and in a live world."""

import asyncio
import base64
import copy
import dataclasses
import functools
import sys
from collections.abc import AsyncIterator
from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import anyio
import pytest
from pydantic import BaseModel, Field, NaiveDatetime

from onbeat.environment import ScenarioBuilder, Simulation, event, load_scenario, read, simulate, write
from onbeat.environment.app import operation_of
from onbeat.environment.live.world import open_world
from onbeat.environment.simulation.reference import reference_run
from onbeat.environment.values import to_result
from onbeat.models import ScriptedModel
from onbeat.protocols import Attachment, InputError, Tool, ToolCall, ToolError
from onbeat.protocols.attachments import attachments_in
from onbeat.protocols.base import to_json
from onbeat.serving import Policy, ask
from onbeat.teams import preset

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(60))
PDF = b"%PDF-1.7\n" + bytes(range(60))


def live(app, body, zone="UTC"):
    async def main():
        async with open_world({"App": app() if isinstance(app, type) else app}, ZoneInfo(zone), 60, list) as world:
            return await body(world)

    return anyio.run(main)


def simulated(app, body, zone=None):
    steps = ScenarioBuilder("try", timezone=zone)
    steps.app("App", app)
    steps.user("Go.")
    steps.reply()
    scenario, results = steps.build(), []

    async def agent(world):
        results.append(await body(world))

    simulate(lambda: Simulation(scenario).run(agent), start=scenario.start_time)
    return results[0]


@pytest.fixture(params=[live, simulated])
def play(request):
    return request.param


def calling(name, /, **args):
    async def body(world):
        try:
            return await world.call(f"App__{name}", args)
        except ToolError as error:
            return error

    return body


async def tools(world):
    return {tool.name.removeprefix("App__"): tool for app in world.apps if app.name == "App" for tool in app.tools}


@read
def find(connection, query: str, token: str, limit: int = 5) -> list[str]:
    """Find orders."""
    return [type(connection).__name__, query, token]


def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@pytest.mark.parametrize(
    "bound",
    [
        functools.partial(find, set(), token="hush"),
        logged(functools.partial(functools.partial(logged(find), set()), token="hush")),
        functools.update_wrapper(functools.partial(find, set(), token="hush"), find),
    ],
)
def test_what_a_partial_binds_is_hidden_and_fixed(play, bound):
    [(name, tool)] = play([bound], tools).items()
    assert (tool.writes, list(tool.parameters["properties"])) == (False, ["query", "limit"])
    assert (name, tool.description) == ("find", "Find orders.")
    assert play([bound], calling("find", query="tea")) == ["set", "tea", "hush"]
    assert play([bound], calling("find", query="tea", token="mine")).kind == "invalid"


def test_a_partial_that_is_refused_does_not_show_what_it_binds():
    def connect(socket: asyncio.Queue, token: str): ...

    for wrong in functools.partial(connect, token="hush"), functools.partial(connect, tokn="hush"):
        with pytest.raises(InputError, match="connect") as caught:
            live([wrong], tools)
        assert "hush" not in str(caught.value)


def test_a_function_marked_only_as_an_event_is_no_tool(play):
    @event
    def arrive() -> None: ...

    assert list(play([arrive, functools.partial(find, None, token="")], tools)) == ["find"]


class Jobs:
    def __init__(self):
        self.done = []

    @write
    async def run(self, name: str) -> int:
        await asyncio.sleep(0.001)
        self.done.append(name)
        return len(self.done)

    @write
    async def deploy(self) -> AsyncIterator[str]:
        yield "built"
        await anyio.sleep(0)
        yield "shipped"

    @read
    def count(self, most: int):
        yield from range(most)

    @write
    async def leak(self, what: str) -> None:
        if what == "exit":
            sys.exit(2)
        (request := asyncio.get_running_loop().create_future()).cancel()
        await request

    @write
    def leak_sync(self, what: str) -> None:
        raise SystemExit(2) if what == "exit" else asyncio.CancelledError


def test_async_methods_and_generators_run_to_their_end(play):
    assert play(Jobs, calling("run", name="a")) == 1
    assert play(Jobs, calling("deploy")) == ["built", "shipped"]
    assert play(Jobs, calling("count", most=2)) == [0, 1]
    assert isinstance(play(Jobs, calling("count", most=10**12)), ToolError)


@pytest.mark.parametrize("name", ["leak", "leak_sync"])
@pytest.mark.parametrize("what", ["exit", "cancel"])
def test_a_tool_can_neither_end_nor_cancel_its_caller(play, name, what):
    assert play(Jobs, calling(name, what=what)).kind == "unknown"


def test_async_methods_serve_as_events_and_expected_writes():
    steps = ScenarioBuilder("jobs")
    steps.app("Jobs", Jobs)
    steps.user("Run b after a.")
    steps.event("Jobs.run", {"name": "a"}, delay=5)
    steps.expect("Jobs.run", {"name": "b"})
    assert [action.result for action in reference_run(steps.build())[1:]] == [1, 2]


def test_a_simulation_says_that_a_value_error_means_less_when_live():
    def pay() -> None:
        raise ValueError("No funds.")

    with pytest.warns(UserWarning, match="App.pay raised ValueError.*ToolError"):
        assert simulated([pay], calling("pay")).kind == "failed"
    assert live([pay], calling("pay")).kind == "unknown"


class Slot(BaseModel):
    starts: list[datetime]
    seats: int = 2


def test_json_text_and_nulls_are_read_as_they_were_meant(play):
    def book(slot: Slot, tags: list[str], note: str = "none", most: int | None = 3, text: str = ""):
        return [slot.seats, tags, note, most, text]

    sent = {"slot": '{"starts": [], "seats": null}', "tags": '["a"]', "note": None, "most": None, "text": "[1]"}
    assert play([book], calling("book", **sent)) == [2, ["a"], "none", None, "[1]"]
    assert play([book], calling("book", **{**sent, "tags": None})).kind == "invalid"


def test_a_datetime_argument_is_in_the_worlds_zone(play):
    def book(at: datetime, slot: Slot, plain: NaiveDatetime):
        return [f"{each:%H:%M} {each.tzinfo}" for each in (at, *slot.starts, plain)]

    args = {"at": "2027-07-01T09:00", "slot": {"starts": ["2027-01-01T09:00Z"]}, "plain": "2027-07-01T09:00"}
    assert play([book], calling("book", **args), "Europe/Oslo") == [
        "09:00 Europe/Oslo",
        "10:00 Europe/Oslo",
        "09:00 None",
    ]

    async def bound(world):
        return world.timezone, world.check("App__book", args)["at"]

    assert play([book], bound, "Europe/Oslo") == (ZoneInfo("Europe/Oslo"), "2027-07-01T09:00:00+02:00")


def test_a_scenario_file_takes_a_zone_a_list_of_functions_and_empty_lists(tmp_path):
    (tmp_path / "diary.py").write_text("import datetime\ndef book(at: datetime.datetime): ...\nTOOLS = [book]\n")
    (tmp_path / "task.yaml").write_text("""
timezone: Asia/Tokyo
start: 2027-01-01 09:00
apps:
  Diary: diary.py:TOOLS
  Calendar: {state: {events: []}}
  Shopping: {state: {products: [{name: Tea, variants: []}], cart: [], orders: }}
  Files: {state: {files: []}}
events:
  - user: Book noon.
  - expect: Diary.book
    args: {at: "2027-01-01 12:00"}
""")
    scenario = load_scenario(tmp_path / "task.yaml")
    assert scenario.start_time == datetime(2027, 1, 1, tzinfo=UTC).timestamp()
    assert reference_run(scenario)[-1].args == {"at": "2027-01-01T12:00:00+09:00"}


def test_tables_arrays_and_dates_arrive_whole_and_typed():
    np, pd = pytest.importorskip("numpy"), pytest.importorskip("pandas")
    frame = pd.DataFrame({"n": range(100), "day": pd.to_datetime(["2027-01-02", None] * 50), "x": [0.1, np.nan] * 50})
    assert len(rows := to_result(frame)) == 100
    assert to_json(rows[:2]) == '[{"n":0,"day":"2027-01-02T00:00:00","x":0.1},{"n":1,"day":null,"x":null}]'
    assert to_result(frame.groupby("x").n.agg(["min", "max"])) == [{"x": 0.1, "min": 0, "max": 98}]
    assert to_result(pd.DataFrame([[1, 2]], columns=["a", "a"])) == [{"a": 1, "a.1": 2}]
    assert to_result(np.arange(5000)) == list(range(5000))
    values = {
        np.int64(1): [np.int64(7), np.float32(0.5), np.bool_(True), pd.NA, pd.NaT, date(2027, 1, 2)],
        "times": np.array(["2027-01-02T03:04", "NaT"], dtype="datetime64[ns]"),
        "series": [pd.Series([3], index=[2027]), pd.Series([1, None], dtype="Int64")],
    }
    assert to_json(to_result(values)) == (
        '{"1":[7,0.5,true,null,null,"2027-01-02"],"times":["2027-01-02T03:04:00",null],"series":[{"2027":3},[1,null]]}'
    )


class Scan(BaseModel):
    page: bytes
    key: str = Field("hush", exclude=True)


@dataclasses.dataclass
class Letter:
    scans: list[Scan]


@pytest.mark.parametrize(
    ("returned", "data", "media_type"),
    [
        (PNG, PNG, "image/png"),
        (Letter([Scan(page=PDF)]), PDF, "application/pdf"),
        ({"chart": Attachment(data=b"a,b", media_type="text/csv", name="c.csv")}, b"a,b", "text/csv"),
        (["ok", base64.b64encode(PNG).decode()], PNG, "image/png"),
        ("data:image/bmp;base64," + base64.b64encode(bytes(60)).decode(), bytes(60), "image/bmp"),
    ],
    ids=["bytes", "nested", "attachment", "base64", "data URL"],
)
def test_a_file_in_a_result_becomes_an_attachment(play, returned, data, media_type):
    def fetch():
        return returned

    result = copy.deepcopy(play([fetch], calling("fetch")))
    assert [(each.data, each.media_type) for each in attachments_in(result)] == [(data, media_type)]
    assert f"{media_type}, {len(data)} bytes" in (text := to_json(result)) and len(text) < 80 and "hush" not in text


@pytest.mark.parametrize("mark", [read, write])
def test_a_model_gets_a_tools_picture_as_an_attachment_and_never_as_text(mark):
    @mark
    async def draw() -> dict:
        return {"chart": base64.b64encode(PNG).decode()}

    model = ScriptedModel([ToolCall(name="Tools__draw"), "Here it is."])
    reply = ask(preset("single", model), "Draw it.", [draw], policy=Policy(default="allow"))
    messages = model.requests[-1].messages
    assert [(each.role, file.data) for each in messages for file in each.attachments] == [("tool", PNG)]
    assert "iVBOR" not in "".join(each.content for each in messages) + repr(reply)


def test_old_pictures_leave_a_long_history():
    @read
    async def look(number: int) -> bytes:
        return PNG + bytes([number]) * 4_000_000

    model = ScriptedModel([*(ToolCall(name="Tools__look", args={"number": n}) for n in range(12)), "Done."])
    ask(preset("single", model), "Look.", [look])
    kept = [file.data[-1] for each in model.requests[-1].messages for file in each.attachments]
    assert 0 < len(kept) < 9 and kept == list(range(12))[-len(kept) :]


def test_other_bytes_are_text_or_left_out():
    assert to_result(["größe".encode(), b"\xff\x00"]) == ["größe", "[2 bytes of binary data, left out]"]
    assert to_result(path := "/9j/is/a/folder/that/begins/like/a/picture.txt") == path


def test_a_tool_knows_its_results_shape_but_never_stores_it():
    def slots() -> "list[Slot]": ...

    def unknowable() -> "NoSuchType": ...  # noqa: F821

    tool = operation_of(slots).tool("App")
    assert tool.result_schema["items"]["required"] == ["starts", "seats"]
    assert "seats" not in tool.model_dump_json() and Tool.model_validate_json(tool.model_dump_json()) == tool
    assert operation_of(Jobs().deploy).result_schema == {"type": "array", "items": {"type": "string"}}
    assert operation_of(unknowable).result_schema is None
