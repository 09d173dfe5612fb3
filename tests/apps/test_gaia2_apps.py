"""Each app's main rules. conformance/tools.py compares them all with ARE."""

import json
import re
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from onbeat.environment.app import operations
from onbeat.environment.apps import app_class
from onbeat.environment.instances import describe_app
from onbeat.environment.scenarios.scenario import AppSetup
from onbeat.protocols.errors import InputError, ToolError

ME = "me@example.com"
STATES = {
    "AgentUserInterface": {},
    "SystemApp": None,
    "Files": {"files": {"children": [{"name": "a", "text": "words"}, {"name": "Downloads", "children": []}]}},
    "Contacts": {"contacts": {"a": {"first_name": "Bo", "last_name": "Berg", "age": 30}}, "view_limit": 1},
    "Emails": {
        "user_email": ME,
        "folders": {"INBOX": {"emails": [{"email_id": "a", "sender": "bo@x.se", "timestamp": "2024-10-14 09:00:00"}]}},
    },
    "Chats": {
        "current_user_id": "me",
        "name_to_id": {"Me": "me", "Bo Berg": "bo", "Chen Tan": "chen"},
        "conversations": {
            "a": {
                "participant_ids": ["me", "bo"],
                "messages": [{"sender_id": "bo", "timestamp": 5, "content": "a" * 60}],
            }
        },
    },
    "Calendar": {
        "events": {"a": {"start_datetime": "2024-10-15 09:00:00", "end_datetime": "2024-10-15T12:00:00+02:00"}}
    },
    "Shopping": {
        "products": {"p": {"name": "Lamp", "variants": {"a": {"price": 10}, "b": {"price": 5}}}},
        "discount_codes": {"a": {"HALF": 50}},
    },
    "RentAFlat": {
        "apartments": {"a": {"name": "Loft", "price": 900, "bedrooms": 2, "bathrooms": 1, "square_footage": 500}},
        "saved_apartments": ["a"],
    },
    "Cabs": {},
    "City": {"api_call_limit": 2, "crime_data": {"a": {"violent_crime": 1, "property_crime": 2.5}}},
}
TOOLS = [(app, operation) for app in STATES for operation in operations(app_class(app)).values()]


@pytest.fixture
def device(make_device):
    return make_device(**STATES)


def test_every_tool_has_a_description_and_a_valid_schema():
    for _, operation in TOOLS:
        assert operation.description, operation.name
        jsonschema.Draft202012Validator.check_schema(operation.parameters)


def test_hidden_tools_are_not_offered():
    def offered(app):
        return [name for name, operation in operations(app_class(app)).items() if operation.for_agent]

    assert offered("InternalContacts") == []
    assert offered("AgentUserInterface") == ["send_message_to_user"]


def test_a_messaging_app_says_what_its_ids_are():
    assert "phone number" in describe_app(AppSetup("Messages", "MessagingAppV2", b'{"mode": "PHONE_NUMBER"}'))
    assert "lookup_user_id" in describe_app(AppSetup("Chats", "MessagingAppV2", b'{"mode": "NAME"}'))


def test_time(device):
    assert device("SystemApp.get_current_time") == {
        "current_timestamp": device.time,
        "current_datetime": "2024-10-15 07:00:00",
        "current_weekday": "Tuesday",
    }


def test_contacts_page_and_a_failed_edit_changes_nothing(device):
    added = device("Contacts.add_new_contact", first_name="Chen", last_name="Tan")
    assert re.fullmatch("[0-9a-f]{32}", added)
    page = device("Contacts.get_contacts", offset=1)
    assert ([each["contact_id"] for each in page["contacts"]], page["metadata"]) == (
        [added],
        {"range": [1, 2], "total": 2},
    )
    with pytest.raises(ToolError, match="already contact 'a'"):
        device("Contacts.add_new_contact", first_name="bo", last_name="BERG")
    for wrong in ({"hobby": "chess"}, {"age": 101}, {"age": "31"}):
        with pytest.raises(ToolError, match=next(iter(wrong))):
            device("Contacts.edit_contact", contact_id="a", updates={"job": "Pilot", **wrong})
    device("Contacts.edit_contact", contact_id="a", updates={"status": "retired"})
    [found] = device("Contacts.search_contacts", query="berg b")
    assert (found["job"], found["status"]) == ("", "Retired")


def test_a_reply_to_ones_own_reply_goes_to_the_other_side(device):
    first = device("Emails.reply_to_email", email_id="a", content="Yes")
    device.time += 1
    with pytest.raises(ToolError, match="It is in SENT"):
        device("Emails.reply_to_email", email_id=first)
    device("Emails.reply_to_email", email_id=first, folder_name="sent")
    page = device("Emails.list_emails", folder_name="SENT")
    assert [(each["subject"], each["recipients"]) for each in page["emails"]] == [
        ("Re: Re: ", ["bo@x.se"]),
        ("Re: ", ["bo@x.se"]),
    ]
    assert page["total_returned_emails"] == 2


def test_a_thread_that_loops_does_not_hang(make_device):
    looped = {"email_id": "a", "parent_id": "a", "sender": ME, "timestamp": 1}
    device = make_device(Emails={"user_email": ME, "folders": {"INBOX": {"emails": [looped]}}})
    with pytest.raises(ToolError, match="send_email"):
        device("Emails.reply_to_email", email_id="a")


def test_calendar_overlap_is_strict_and_times_are_utc(device):
    def total(start, end):
        period = {"start_datetime": f"2024-10-15 {start}:00", "end_datetime": f"2024-10-15 {end}:00"}
        return device("Calendar.get_calendar_events_from_to", **period)["total"]

    assert (total("08:00", "09:00"), total("09:59", "11:00"), total("10:00", "11:00")) == (0, 1, 0)
    assert device("Calendar.read_today_calendar_events")["events"][0]["end_strftime"] == "Tuesday, 2024-10-15 10:00:00"
    with pytest.raises(ToolError, match="'start_datetime' must be a real UTC time written YYYY-MM-DD HH:MM:SS"):
        device("Calendar.add_calendar_event", start_datetime="tomorrow")


def test_a_message_reuses_only_a_conversation_with_the_default_title(device):
    assert device("Chats.lookup_user_id", user_name="bo") == {"Bo Berg": "bo"}
    assert device("Chats.send_message", user_id="bo", content="Hi") == "a"
    device("Chats.change_conversation_title", conversation_id="a", title="Plans")
    started = device("Chats.send_message", user_id="bo")
    assert started != "a"
    assert device.state("Chats")["conversations"][started]["last_updated"] == device.time
    with pytest.raises(ToolError, match="lookup_user_id"):
        device("Chats.send_message", user_id="Bo Berg")


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (r"(a|aa)+\1[^a]", "takes too long"),
        (r"((a{1000}){1000}){1000}", "too large"),
        ("(?x)((a{ 1000}){1 000}){\t1000}", "too large"),
        ("(?x)((a{1#\n000}){1#\n000}){1#\n000}", "too large"),
        ("(" * 40 + "a" + ")+" * 40, "too large"),
        ("(" * 900 + "a" + ")" * 900, "not a valid"),
        ("(a", "not a valid"),
    ],
)
def test_a_regular_expression_cannot_hang_a_run(device, monkeypatch, pattern, message):
    assert device("Chats.regex_search", query="^A{60}$") == ["a"]
    assert device("Chats.regex_search", query="|".join([r"\+?\d{3}-\d{3}-\d{4}( x\d+)+"] * 5)) == []
    monkeypatch.setattr("onbeat.environment.apps.patterns.SECONDS", 0.05)
    with pytest.raises(ToolError, match=message):
        device("Chats.regex_search", query=pattern)


def test_a_discount_code_must_cover_the_whole_cart(device):
    with pytest.raises(ToolError, match="That is a product id"):
        device("Shopping.add_to_cart", item_id="p")
    device("Shopping.add_to_cart", item_id="a", quantity=3)
    device("Shopping.add_to_cart", item_id="b")
    with pytest.raises(ToolError, match="does not cover these items: b"):
        device("Shopping.checkout", discount_code="HALF")
    device("Shopping.remove_from_cart", item_id="b")
    order = device("Shopping.checkout", discount_code="HALF")
    assert (device("Shopping.get_order_details", order_id=order)["order_total"], device("Shopping.list_cart")) == (
        15,
        {},
    )
    device("Shopping.update_order_status", order_id=order, status="delivered")
    with pytest.raises(ToolError, match="delivered"):
        device("Shopping.cancel_order", order_id=order)


def test_apartment_filters_and_the_saved_list(device):
    assert device("RentAFlat.search_apartments", max_price=900, square_footage=400, pet_policy="Cats")["a"]["saved"]
    assert device("RentAFlat.search_apartments", number_of_bedrooms=1) == {}
    device("RentAFlat.delete_apartment", apartment_id="a")
    assert device("RentAFlat.list_saved_apartments") == {}


def test_one_ride_at_a_time(device):
    trip = {"start_location": "Home", "end_location": "Airport", "service_type": "Van"}
    quote, ride = device("Cabs.get_quotation", **trip), device("Cabs.order_ride", **trip)
    assert (ride["status"], ride["distance_km"]) == ("BOOKED", quote["distance_km"])
    with pytest.raises(ToolError, match="already booked"):
        device("Cabs.order_ride", **trip)
    device("Cabs.user_cancel_ride")
    assert device("Cabs.get_ride_history")["rides"]["0"]["status"] == "CANCELLED"


def test_the_city_blocks_for_half_an_hour(device):
    for _ in range(2):
        device("City.get_crime_rate", zip_code="a")
    for wait in (1800, 900):
        with pytest.raises(ToolError, match=f"lifts in {wait} s"):
            device("City.get_crime_rate", zip_code="a")
        device.time += 900
    assert device("City.get_crime_rate", zip_code="a") == {"violent_crime": 1, "property_crime": 2.5}


@pytest.mark.parametrize(
    ("app", "state", "message"),
    [
        ("Contacts", {"contacts": {"a": {"phone_number": "1"}}}, "contacts.a.phone_number: unknown key"),
        ("Contacts", [], "Input should be an object"),
        (
            "Calendar",
            {"events": {"a": {"start_datetime": "noon", "end_datetime": 1}}},
            "events.a.start_datetime: should",
        ),
        ("Calendar", {"events": {"a": {"start_datetime": 2, "end_datetime": 1}}}, "events.a: it ends before it starts"),
        ("Calendar", {"events": {"a": {"start_datetime": 1, "end_datetime": 1e30}}}, "events.a.end_datetime"),
        ("Emails", {"folders": {"SPAM": {}}}, "folders.SPAM"),
        ("RentAFlat", {"saved_apartments": ["x"]}, "No apartment has the id 'x'"),
        ("Shopping", {"products": {"p": {"name": "A", "variants": {"v": {"price": "9"}}}}}, "variants.v.price"),
    ],
)
def test_bad_state_names_the_app_and_the_place(make_device, app, state, message):
    with pytest.raises(InputError, match=f"app {app}: bad state: .*{message}"):
        make_device(**{app: state})


def test_an_unknown_class_lists_the_known_ones():
    assert app_class("mail") is app_class("EmailClientV2")
    with pytest.raises(InputError, match=r"unknown app class 'Fax'.*Emails"):
        app_class("Fax")


def values(schema):
    texts = st.sampled_from(["a", "bo", "me", "", "/", "Van", ME, "0001-01-01 00:00:00", "9999-12-31 23:59:59", "\0"])
    numbers = st.sampled_from([0, 1, -1, 2**63, -(2**63)])
    return {
        "string": st.sampled_from(schema["enum"]) if "enum" in schema else texts,
        "integer": numbers,
        "number": numbers | st.just(1e308),
        "boolean": st.booleans(),
        "array": st.deferred(lambda: st.lists(values(schema["items"]), max_size=2)),
        "object": st.dictionaries(st.sampled_from(["age", "gender", "x"]), texts | numbers | st.none(), max_size=2),
    }[schema["type"]]


def calls(app, operation):
    fields = {name: values(schema) for name, schema in operation.parameters["properties"].items()}
    required = {name: fields.pop(name) for name in operation.parameters.get("required", ())}
    return st.tuples(st.just(f"{app}.{operation.name}"), st.fixed_dictionaries(required, optional=fields))


def test_any_call_gives_json_or_a_tool_error_that_changed_nothing(make_device):
    @given(st.lists(st.one_of([calls(*tool) for tool in TOOLS]), min_size=20, max_size=40))
    def check(sequence):
        device = make_device(**STATES)
        for tool, args in sequence:
            before = device.state(app := tool.split(".")[0])
            try:
                json.dumps(device(tool, **args), allow_nan=False)
            except ToolError:
                assert device.state(app) == before

    check()


def test_real_states_load_and_dump_with_nothing_lost(gaia2, make_device):
    def holds(dumped, stored):
        if isinstance(stored, dict):
            return all(holds(dumped[key], value) for key, value in stored.items() if key != "seed")
        if isinstance(stored, list):
            return len(dumped) == len(stored) and all(map(holds, dumped, stored))
        return dumped == stored and type(dumped) is type(stored)

    scenario = json.loads((gaia2 / "scenarios/real_shapes.json").read_text())
    assert len(scenario["apps"]) == 12
    for app in scenario["apps"] + scenario["augmentation"]["apps"]:
        device = make_device(App=(app["class_name"], app["app_state"]))
        if app["name"] == "Files":
            assert device("App.exists", path="Documents/benchmarks/robert_data/names+achievements.xlsx")
        else:
            assert holds(device.state("App"), app["app_state"]), app["name"]


def test_every_real_oracle_call_fits_a_signature(gaia2, make_device):
    def decode(text, schema):
        if text == "":
            return None
        return text if schema["type"] == "string" else json.loads(text.lower() if schema["type"] == "boolean" else text)

    lines = (gaia2 / "oracle_calls.jsonl").read_text().splitlines()
    assert len(lines) > 1000
    for call in map(json.loads, lines):
        operation = operations(app_class(call["app"]))[call["function"]]
        assert operation.for_agent and operation.writes
        args = {name: decode(text, operation.parameters["properties"][name]) for name, text in call["args"].items()}
        operation.bind(args)
        if operation.name == "edit_contact":
            make_device(Contacts=STATES["Contacts"])("Contacts.edit_contact", contact_id="a", updates=args["updates"])


def test_the_manual_lists_every_tool_and_event():
    manual = (Path(__file__).parents[2] / "docs/apps.md").read_text(encoding="utf-8")
    for app, operation in TOOLS:
        row = next(line for line in manual.splitlines() if line.startswith(f"| {app_class(app).__name__} |"))
        assert f"`{operation.name}`" in row or not (operation.for_agent or operation.writes)
