import enum
import functools
import json
import subprocess
import sys
import time
from dataclasses import dataclass
from datetime import date, datetime
from typing import Annotated, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field, SecretStr

from onbeat.environment import App, event, read, write
from onbeat.environment.app import operation_of, operations
from onbeat.environment.instances import describe_app
from onbeat.environment.scenarios.scenario import AppSetup
from onbeat.protocols.errors import InputError, ToolError


class Priority(enum.Enum):
    LOW = "low"
    HIGH = "high"


@dataclass
class Slot:
    start: datetime
    minutes: int = 30


class Note(BaseModel):
    title: str
    replies: list["Note"] = []


class Tickets(App):
    """A support desk.

    This paragraph is for maintainers.
    """

    def __init__(self, tickets=None):
        self.tickets = tickets or {}
        self.opened_at = self.now()

    @read
    def list_tickets(self, status: Literal["open", "closed"] = "open", tags: list[str] | None = None) -> dict:
        """Tickets by id.

        Args:
            status: Which
                ones.
        """
        return self.tickets

    @write
    def price(self, amount: float, count: int = 1, urgent: bool = False):
        return amount * count

    @write
    def book(self, slot: Slot, note: Note, priority: Priority = Priority.LOW, day: date | None = None):
        self._got = slot, note, priority, day
        return {"slot": slot, "note": note, "priority": priority, "day": day, "seen": {1}}

    @event(notify="medium", detail="customer")
    def open_ticket(self, customer: str, tags: list[str]):
        self.tickets[self.new_id()] = {"customer": customer, "tags": tags}

    @event(notify="high")
    @write
    def escalate(self): ...

    def helper(self): ...


@pytest.fixture
def desk(make_device):
    return make_device(Desk=(Tickets, {}))


def test_marks_say_who_may_call_and_what_writes():
    assert {name: (op.for_agent, op.writes, op.notify, op.detail) for name, op in operations(Tickets).items()} == {
        "list_tickets": (True, False, None, None),
        "price": (True, True, None, None),
        "book": (True, True, None, None),
        "open_ticket": (False, True, "medium", "customer"),
        "escalate": (True, True, "high", None),
    }


def test_schema_is_compact():
    tool = operations(Tickets)["list_tickets"].tool("Desk")
    assert (tool.name, tool.description, tool.writes) == ("Desk__list_tickets", "Tickets by id.", False)
    assert tool.parameters == {
        "type": "object",
        "properties": {
            "status": {"type": "string", "enum": ["open", "closed"], "description": "Which ones.", "default": "open"},
            "tags": {"type": "array", "items": {"type": "string"}},
        },
    }
    assert describe_app(AppSetup("Desk", Tickets)) == "A support desk."


def test_rich_types_arrive_as_python_and_leave_as_json(desk):
    args = {"slot": {"start": "2024-10-15T09:00:00"}, "note": {"title": "a", "replies": [{"title": "b"}]}}
    result = desk("Desk.book", **args, priority="high", day="2024-10-16")
    slot, note = Slot(datetime(2024, 10, 15, 9)), Note(title="a", replies=[Note(title="b")])
    assert desk.apps["Desk"]._got == (slot, note, Priority.HIGH, date(2024, 10, 16))
    assert result["slot"] == {"start": "2024-10-15T09:00:00", "minutes": 30}
    assert (result["priority"], result["day"], result["seen"]) == ("high", "2024-10-16", [1])
    desk("Desk.book", **args)
    assert desk.apps["Desk"]._got[2:] == (Priority.LOW, None)


def test_a_recursive_schema_is_valid_and_keeps_a_field_named_title():
    schema = operations(Tickets)["book"].parameters
    args = {"slot": {"start": "2024-10-15T09:00:00"}, "note": {"title": "a", "replies": [{"title": "b"}]}}
    jsonschema.validate(args, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({**args, "note": {"title": "a", "replies": [{"title": 1}]}}, schema)
    assert schema["properties"]["priority"] == {"enum": ["low", "high"], "type": "string", "default": "low"}


@pytest.mark.parametrize(
    ("function", "args", "message"),
    [
        ("price", {}, "'amount' is required. Call it as price(amount, [count], [urgent])."),
        ("price", {"amount": "2"}, "'amount' must be a number, not \"2\""),
        ("price", {"amount": float("nan")}, "'amount' must be a number"),
        ("price", {"amount": 2, "count": True}, "'count' must be an integer, not true"),
        ("price", {"amount": 2, "count": 1.5}, "'count' must be an integer"),
        ("price", {"amount": 2, "count": 10**400}, "'count' must be an integer"),
        ("price", {"amount": 2, "urgent": 0}, "'urgent' must be true or false"),
        ("price", {"amont": 2}, "there is no argument 'amont' (did you mean 'amount'?); 'amount' is required"),
        ("list_tickets", {"status": "Open"}, 'must be one of "open", "closed"'),
        ("list_tickets", {"tags": "a"}, "must be a list in which each item is a string or null"),
        ("book", {"slot": {"start": "soon"}, "note": {"title": "a"}}, "'slot' is wrong: start:"),
        ("book", {"slot": {"start": "2024-10-15T09:00:00", "minutes": "5"}, "note": {}}, "minutes: Input should"),
    ],
)
def test_a_wrong_call_is_refused_with_the_fix(desk, function, args, message):
    with pytest.raises(ToolError) as raised:
        desk(f"Desk.{function}", **args)
    assert message in str(raised.value)
    assert raised.value.kind == "invalid"


def test_binding_fills_defaults_takes_an_int_for_a_float_and_can_be_repeated():
    price = operations(Tickets)["price"]
    bound = price.bind({"amount": 2})
    assert bound == price.bind(bound) == {"amount": 2, "count": 1, "urgent": False}


def test_binding_gives_one_spelling_for_one_value_and_loses_nothing():
    def log_in(at: datetime, password: SecretStr): ...

    bound = operation_of(log_in).bind({"at": "2024-10-15 09:00", "password": "made-up"})
    assert bound == {"at": "2024-10-15T09:00:00", "password": "made-up"}


def test_deeply_nested_arguments_are_refused():
    def keep(value): ...

    nested = functools.reduce(lambda inner, _: [inner], range(5000), [])
    with pytest.raises(ToolError, match="nested too deeply"):
        operation_of(keep).bind({"value": nested})
    with pytest.raises(ToolError, match=r"nested too deeply|must be a number"):  # Python 3.14 can show the value
        operations(Tickets)["price"].bind({"amount": nested})
    with pytest.raises(ToolError, match=r"nested too deeply|recursion limit"):
        operations(Tickets)["book"].bind({"slot": nested})


def test_neither_arguments_nor_results_alias_state(desk):
    operation = operations(Tickets)["open_ticket"]
    bound = operation.bind({"customer": "Bo", "tags": ["a"]})
    operation.call(desk.apps["Desk"], bound)
    bound["tags"].append("from the log")
    next(iter(desk("Desk.list_tickets").values()))["tags"].append("from a result")
    assert list(desk.state("Desk")["tickets"].values()) == [{"customer": "Bo", "tags": ["a"]}]


def test_an_app_has_the_clock_while_it_starts(desk):
    assert desk.state("Desk") == {"tickets": {}, "opened_at": desk.time}


def test_an_app_made_outside_an_episode_has_the_real_time_and_never_repeats_an_id():
    before = time.time()
    assert Tickets().opened_at >= before
    assert Tickets().new_id() != Tickets().new_id()


def test_any_plain_class_is_an_app_and_an_override_keeps_its_marks(make_device):
    @dataclass
    class Counter:
        total: int = 0

        @write
        def add(self, amount: int):
            self.total += amount

        @read
        @staticmethod
        def double(number: int):
            return 2 * number

    class Doubling(Counter):
        def add(self, amount: int):
            super().add(2 * amount)

    device = make_device(Count=(Doubling, {"total": 1}))
    device("Count.add", amount=3)
    assert (device.state("Count"), device("Count.double", number=4)) == ({"total": 7}, 8)
    assert describe_app(AppSetup("Count", Counter)) == ""
    with pytest.raises(InputError, match=r"app Count: bad state.*'totl'"):
        make_device(Count=(Counter, {"totl": 1}))


def test_a_free_function_writes_unless_declared_a_read():
    def find(text: "Annotated[str, 'What to look for']", limit: int = Field(5, le=9)) -> "Undefined":  # noqa: F821
        """Look something up.

        :param limit: How many.
        :returns: Titles.
        """

    operation = operation_of(find)
    assert (operation.writes, operation_of(find, writes=False).writes) == (True, False)
    assert operation.description == "Look something up. Returns: Titles."
    assert operation.parameters["properties"] == {
        "text": {"type": "string", "description": "What to look for"},
        "limit": {"type": "integer", "maximum": 9, "description": "How many.", "default": 5},
    }
    assert operation.arguments(operation.bind({"text": "a"})) == {"text": "a", "limit": 5}
    with pytest.raises(ToolError, match="less than or equal to 9"):
        operation.bind({"text": "a", "limit": 10})


def test_mistakes_in_an_app_name_the_method():
    class Socket: ...

    def connect(to: Socket): ...

    @event(notify="medium", detail="who")
    def arrive(sender: str): ...

    with pytest.raises(InputError, match="connect: the type of 'to' has no JSON form"):
        operation_of(connect)
    with pytest.raises(InputError, match="arrive: detail='who' must name one of: sender"):
        operation_of(arrive)
    with pytest.raises(InputError, match='notify="medium"'):
        event(notify="low")


def test_ids_and_quotes_depend_on_the_seed_and_not_on_the_process(make_device):
    script = """
import json
from onbeat.environment.app import AppContext
from onbeat.environment.instances import create_app
from onbeat.environment.scenarios.scenario import AppSetup
cabs = create_app(AppSetup("Cabs", "CabApp"), AppContext(lambda: 1728975600.0, 3, "Cabs"))
print(json.dumps(cabs.list_rides("Home", "Airport")))
"""
    elsewhere = json.loads(subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout)
    same, other = (
        make_device(seed=n, Cabs={})("Cabs.list_rides", start_location="Home", end_location="Airport") for n in (3, 4)
    )
    assert same == elsewhere
    assert other[0]["price"] != same[0]["price"] and other[0]["ride_id"] != same[0]["ride_id"]
