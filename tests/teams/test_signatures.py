"""Tools as Python functions, tried on the sandbox's real type checker."""

import ast
import datetime as dt
from typing import Literal

import pytest
from pydantic import BaseModel, Field

from onbeat.environment.app import operation_of, operations
from onbeat.environment.apps import app_class
from onbeat.protocols import Tool
from onbeat.teams.programs.signatures import Signatures
from onbeat.teams.programs.type_errors import sure_errors

monty = pytest.importorskip("pydantic_monty")

APPS = ["Contacts", "Emails", "Chats", "Calendar", "Shopping", "RentAFlat", "Cabs", "City", "Files"]
BUILT_IN = [each.tool(app) for app in APPS for each in operations(app_class(app)).values() if each.for_agent]
NODE = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/Node"}}, "a'\n": True}}
ODD = [
    Tool(name="my-wiki__list", app="my-wiki", result_schema={"$ref": "#/$defs/Node", "$defs": {"Node": NODE}}),
    Tool(
        name="my-wiki__get-page",
        app="my-wiki",
        description='Gets a page.\nCabs.order_ride() -> """',
        parameters={
            "type": "object",
            "properties": {"page-size": {"type": "integer"}, "page_size": {}, "self": {}, "from": {"type": "string"}},
            "required": ["from"],
        },
        result_schema={"type": "array", "items": {"type": "object", "properties": {"max-age": {"type": "number"}}}},
    ),
    Tool(name="my-wiki__get_page", app="my-wiki", parameters={"type": "object", "additionalProperties": True}),
    Tool(name="sleep__2fa", app="sleep", parameters={"properties": 3}, result_schema={"type": [{}], "anyOf": 1}),
    Tool(name="class__import", app="class", result_schema={"properties": {"a": {}}, "additionalProperties": True}),
]
SIGNATURES = Signatures([*BUILT_IN, *ODD], reserved=["sleep"])
EMAIL = 'email = await Emails.get_email_by_id(email_id="e")\n'

WORKING = """
import asyncio, re
from datetime import datetime

def field(record: dict, key: str):
    return record[key]

async def everything() -> list[dict]:
    page = await Emails.list_emails("INBOX", limit=50)
    return page["emails"]

code = re.search(r"\\d+", email["content"]).group(0)
email["score"] = len(email["subject"].lower()) + len(email["cc"])
email.update(seen=True)
print(email["score"], email["seen"], field(email, "sender"), [email[key] for key in email], email.pop("cc"))
if "priority" in email and email["parent_id"] is None:
    print(email["priority"], email.get("body", ""), datetime.fromtimestamp(email["timestamp"]))
person = next((each for each in await Contacts.search_contacts("Noor") if each["age"] > 30), None)
await Emails.send_email(recipients=[person["email"]], subject=person.get("job"), cc=None)
await Contacts.add_new_contact("A", "B", gender=person["gender"], status=email["subject"], age=email["timestamp"])
await Contacts.edit_contact(person["contact_id"], person)
best = None
for product in await Shopping.search_product(product_name="tea"):
    for item in product["variants"].values():
        if best is None or item["price"] < best["price"]:
            best = item
arguments = {"item_id": best["item_id"], "quantity": 2}
await Shopping.add_to_cart(**arguments)
await Chats.send_message(await Chats.get_user_id("Noor"), content=f"{best['price']:.2f}")
for message in (await Chats.read_conversation("c"))["messages"]:
    print(message["sender_name"].split()[0], message["content"] + "!")
print([each["name"] for each in await Files.ls(detail=True)], [each.upper() for each in await Files.ls()])
rates, flats = await asyncio.gather(City.get_crime_rate("1"), RentAFlat.search_apartments(max_price=900))
tasks = [asyncio.create_task(RentAFlat.save_apartment(key)) for key in flats]
await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
print(list(map(str, filter(None, flats))), getattr(code, "upper"), format(1.5, ".2f"))
pending: list[dict] = [await Cabs.get_ride(0)]
pages = await my_wiki.get_page_(from_="a", page_size_=2, page_size="x", self=1)
print(pages[0]["max-age"], (await my_wiki.list())["kids"][0]["kids"], await my_wiki.get_page(anything=1))
print(await sleep_.n2fa(code=1), (await class_.import_())["unlisted"])
"""
WRONG = {
    "await Email.list_emails()": "`Email`",
    "await Emails.list_email()": "`Emails` has no attribute `list_email`",
    'await Emails.list_emails(folder="SENT")': "`folder`",
    "import asyncio; asyncio.wait_for": "`wait_for`",
    "await Emails.search_emails()": "`query`",
    'await Emails.send_email(recipients="a@example.com")': "found",
    'await Shopping.add_to_cart("i", quantity="2")': "Expected `int",
    'await Contacts.add_new_contact("A", "B", gender="f")': '"Female"',
    'print(email["body"])': 'Unknown key "body"',
    "print(email.sender)": "`sender`",
    'print([each["id"] for each in (await Emails.list_emails())["emails"]])': 'Unknown key "id"',
    'print(email["timestamp"] > "2024-10-15")': "`>`",
    'print(email["subject"].lowr())': "`lowr`",
    'Emails.delete_email("e")': "`await` is missing",
    'print(Emails.list_emails()["emails"])': "`await` is missing",
    'print((await my_wiki.get_page_("a"))[0]["max_age"])': 'Unknown key "max_age"',
}


@pytest.fixture(scope="module")
def check():
    def check(source):
        with pool.checkout(
            type_check=True, type_check_stubs=SIGNATURES.stubs(), type_check_format="concise"
        ) as session:
            try:
                session.feed_start(source)
            except monty.MontyTypingError as error:
                return sure_errors(str(error), source)
        return []

    with monty.Monty() as pool:
        yield check


def test_working_code_is_not_refused(check):
    assert check(EMAIL + WORKING) == []


@pytest.mark.parametrize("line", WRONG)
def test_a_mistake_is_found_before_anything_runs(check, line):
    (error,) = check(EMAIL + line)
    assert error.startswith("line 2: ") and WRONG[line] in error


def test_a_call_reaches_the_tool_under_its_own_names():
    tool = SIGNATURES.apps["my_wiki"]["get_page_"]
    assert tool.name == "my-wiki__get-page"
    named = SIGNATURES.arguments(tool, ["a"], {"page_size_": 1, "page_size": 2, "other": 3})
    assert named == {"from": "a", "page-size": 1, "page_size": 2, "other": 3}
    with pytest.raises(TypeError, match="two values for 'from_'"):
        SIGNATURES.arguments(tool, ["a"], {"from_": "b"})
    with pytest.raises(TypeError, match="at most 4"):
        SIGNATURES.arguments(tool, [1] * 5, {})


class Slot(BaseModel):
    """For programmers."""

    starts: dt.datetime | None
    price: float = Field(description="In euros")
    room: Literal["A", "B"] = "A"


def free_slots(day: dt.date, seats: int = 2) -> list[Slot]:
    """The free slots."""


def test_a_model_reads_each_signature_and_each_record_once():
    tool = operation_of(free_slots, writes=False).tool("Rooms")
    assert Signatures([tool, tool.model_copy(update={"name": "Rooms__hold", "writes": True})]).text().splitlines() == [
        "Rooms.free_slots(day: str, seats: int = 2) -> list[Slot]  # The free slots. day: YYYY-MM-DD",
        "Rooms.hold(day: str, seats: int = 2) -> list[Slot]  # Writes. The free slots. day: YYYY-MM-DD",
        "Slot = {starts: str|None (ISO 8601 time), price: float (In euros), room: 'A'|'B'}",
    ]


def test_the_text_covers_the_apps_asked_for_and_gives_the_form_of_times():
    text = SIGNATURES.text("Calendar", "my-wiki")
    assert "start_datetime: float (Unix seconds)" in text and "Emails." not in text
    assert not any(line.startswith("Cabs") for line in text.splitlines())


def test_apps_with_the_same_tools_are_described_once():
    free = operation_of(free_slots, writes=False)
    signatures = Signatures([free.tool("Rooms"), free.tool("Desks")])
    assert signatures.text().splitlines()[1] == "Desks has the same tools as Rooms, for its own data."
    assert signatures.text("Desks").startswith("Desks.free_slots(")


def test_parsing_outlasts_the_interpreters_race_between_threads(monkeypatch):
    outcomes = [ast.parse("x"), SystemError("AST constructor recursion depth mismatch (before=105, after=99)")]

    def parse(text):
        if isinstance(outcome := outcomes.pop(), Exception):
            raise outcome
        return outcome

    with monkeypatch.context() as patch:
        patch.setattr(ast, "parse", parse)
        assert sure_errors("main.py:1:1: error[unresolved-reference] No x", "x") == ["line 1: No x"]
