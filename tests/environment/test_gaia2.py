import json
from dataclasses import replace

import pytest
from worlds import SAY, START, actions, desk, entry, gaia2_data, run, two_turns

from onbeat.environment import load_scenario
from onbeat.environment.formats.gaia2 import actions_from_gaia2, from_gaia2, read_gaia2_trace, to_gaia2
from onbeat.environment.scenarios.graph import graph_of
from onbeat.environment.simulation.reference import reference_run
from onbeat.protocols import InputError


def saved(tmp_path, data):
    (path := tmp_path / "case.json").write_text(data if isinstance(data, str) else json.dumps(data))
    return path


def changed(key, **fields):
    data = gaia2_data()
    event = next(each for each in data["events"] if each["event_id"] == key)
    for name, value in fields.items():
        (event["action"] if name in event["action"] else event)[name] = value
    return data


def test_turns_and_due_times_whatever_the_order_in_the_file():
    data = gaia2_data()
    data["events"].reverse()
    graph = graph_of(from_gaia2(data))
    assert [(each.id, graph.turn[each.id], graph.due[each.id]) for each in graph.order] == [
        ("task", 0, 0), ("product", 0, 5), ("ask", 0, 6), ("told", 0, 7), ("answer", 1, 37), ("thank", 1, 39),
    ]  # fmt: skip
    assert graph.turns == 2


def test_a_message_to_the_user_comes_after_its_siblings():
    data = gaia2_data()
    data["events"].append(entry("zebra", "AGENT", "Calendar.add_calendar_event", ["ask"], 1))
    assert [each.id for each in graph_of(from_gaia2(data)).order][3:5] == ["zebra", "told"]


@pytest.mark.parametrize(
    ("tags", "duration"), [(["Time"], 420), (["x", " tIME"], 420), (["Execution"], 1800), ([], 1800)]
)
def test_the_duration_follows_the_tags(tags, duration):
    data = gaia2_data(tags=tags)
    data["metadata"]["definition"]["duration"] = 60
    assert from_gaia2(data).duration == duration


def test_an_absolute_time_counts_only_without_a_relative_one():
    both = from_gaia2(changed("ask", event_time=START + 99))
    absolute = from_gaia2(changed("ask", event_time=START + 99, event_relative_time=None))
    assert (graph_of(both).due["ask"], graph_of(absolute).due["ask"]) == (6, 99)


@pytest.mark.parametrize(
    ("text", "declared", "value"),
    [
        (None, None, None), ("", "Optional[str]", None), ("", "str | None", None), ("", "str", ""), ("2", "str", "2"),
        ("2", "int", 2), ("2", "Optional[float]", 2.0), ("YES", "bool", True), ("False", "bool", False),
        ('["a"]', "list[str] | None", ["a"]), ('{"a": 1}', "typing.Dict[str, int]", {"a": 1}),
        ("{{task}}", "int", "{{task}}"),
        ("['a', \"b's\"]", "list[str]", ["a", "b's"]),
        ("{'a': None, 'b': (1, True)}", "dict", {"a": None, "b": [1, True]}),
        ("None", "Optional[list[str]]", None),
    ],
)  # fmt: skip
def test_argument_spellings(text, declared, value):
    scenario = from_gaia2(changed("ask", args=[{"name": "x", "value": text, "value_type": declared}]))
    found = graph_of(scenario).events["ask"].args["x"]
    assert (found, type(found)) == (value, type(value))


def test_the_reference_run_fills_in_placeholders_defaults_and_results():
    log = {action.id: action for action in reference_run(two_turns())}
    assert log["answer"].args["email_id"] == log["ask"].result
    assert log["thank"].args["email_id"] == log["answer"].result
    assert (log["thank"].args["folder_name"], log["thank"].source, log["thank"].time) == ("INBOX", "agent", START + 39)


def test_a_write_due_after_the_duration_stays_in_the_reference():
    assert reference_run(replace(two_turns(), duration=10))[-1].id == "thank"


def with_event(event):
    data = gaia2_data()
    data["events"].append(event)
    return data


BAD = {
    "cut short": (json.dumps(gaia2_data())[:700], "line 1 column 700.*cut short"),
    "empty": ("", "cut short"),
    "deep": ("[" * 100_000, "limit of 200 levels"),
    "newer": ({**gaia2_data(), "version": "are_simulation_v2"}, "Upgrade"),
    "class": ({**gaia2_data(), "apps": [{"name": "Fax"}]}, "app 'Fax': unknown app class"),
    "twins": ({**gaia2_data(), "apps": [{"name": "Emails"}] * 2}, "app 'Emails': two apps"),
    "state": ({**gaia2_data(), "apps": [{"name": "Shopping", "app_state": {"cart": 1}}, {"name": "Emails"}]}, "cart"),
    "app": (changed("ask", app="Email"), "event 'ask': unknown app 'Email'. Did you mean 'Emails'"),
    "tool": (changed("ask", function="send"), "event 'ask': unknown tool 'send'"),
    "cycle": (changed("product", dependencies=["told"]), "cycle: ask -> told -> product -> ask"),
    "loop": (changed("ask", dependencies=["ask"]), "cycle: ask -> ask"),
    "parent": (changed("ask", dependencies=["nobody"]), "event 'ask': its parent 'nobody' is missing"),
    "orphan": (changed("ask", dependencies=[]), "event 'ask': unreachable"),
    "too late": (changed("answer", event_relative_time=500), "event 'answer': unreachable.*ends at 420 s"),
    "after message": (changed("thank", dependencies=["told"]), "event 'thank': unreachable"),
    "two messages": (with_event(entry("twice", "AGENT", SAY, ["ask"], 5)), "event 'twice': unreachable"),
    "same id": (changed("thank", event_id="ask"), "event 'ask': two events"),
    "negative": (changed("ask", event_relative_time=-1), "event 'ask': its time"),
    "type": (changed("ask", event_type="ROBOT"), r"events\.2\.event_type"),
    "value": (changed("ask", args=[{"name": "n", "value": "two", "value_type": "int"}]), "event 'ask': argument 'n'"),
    "oracle": (changed("thank", args=[{"name": "email_id", "value": "x"}]), "event 'thank': the oracle fails"),
    "early use": (changed("ask", args=[{"name": "content", "value": "{{thank}}"}]), "event 'ask': it uses"),
    "no oracle": ({**gaia2_data(), "events": gaia2_data()["events"][:2]}, "no oracle"),
    "many": ({**gaia2_data(), "events": [{}] * 10_001}, "limit of 10,000"),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_input_names_the_file_and_the_place(case, tmp_path):
    data, message = BAD[case]
    with pytest.raises(InputError, match=rf"case\.json.*{message}"):
        reference_run(load_scenario(saved(tmp_path, data)))


def test_a_file_over_the_limit_is_refused(tmp_path):
    with (path := saved(tmp_path, gaia2_data())).open("ab") as file:
        file.truncate(65 * 2**20)
    with pytest.raises(InputError, match="limit of 64 MB"):
        load_scenario(path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_files_as_people_save_them(encoding, tmp_path):
    text = json.dumps(gaia2_data("Åse"), indent=2, ensure_ascii=False).replace("\n", "\r\n")
    (path := tmp_path / "case.JSON").write_bytes(text.encode(encoding))
    assert replace(load_scenario(path), source="scenario") == from_gaia2(gaia2_data("Åse"))


def test_half_an_emoji_does_not_spoil_a_file(tmp_path):
    data = changed("task", args=[{"name": "content", "value": "\ud83d \\ud83d 😀 \ude00"}])
    assert load_scenario(saved(tmp_path, data)).events[0].args["content"] == "\ufffd \\ud83d 😀 \ufffd"


def test_a_run_survives_the_trip_through_ares_trace_format(tmp_path):
    async def agent(world):
        await world.call("Emails__send_email", {"recipients": ["noor@example.com"], "subject": "S", "content": "C"})
        await world.call("Emails__list_emails")

    scenario = two_turns()
    log = list(actions(run(scenario, agent)).values())
    again, read = read_gaia2_trace(saved(tmp_path, to_gaia2(scenario, log)))
    assert again.events == scenario.events
    assert read == [action.model_copy(update={"agent": ""}) for action in log]


def test_custom_apps_cannot_be_exported():
    with pytest.raises(InputError, match=r"custom apps \(Tickets\)"):
        to_gaia2(desk())


def test_a_trace_with_gates_and_noise_gives_the_original_scenario():
    gate = {"event_id": "condition_turn_1", "event_type": "CONDITION", "dependencies": [], "event_time": START}
    stray = entry("env_expansion_1", "ENV", "Shopping.add_product", ["task"], 9, name="Pot")
    data = changed("answer", dependencies=["condition_turn_1"])
    data["events"] += [gate, stray]
    data["completed_events"] = [gate, stray]
    assert from_gaia2(data).events == two_turns().events
    assert [action.source for action in actions_from_gaia2(data)] == ["noise"]


@pytest.mark.parametrize(
    ("name", "turns", "duration", "apps"),
    [("time_26_6ko4br", 3, 420, 5), ("adaptability_21_x1l1om", 2, 1800, 6), ("real_shapes", 1, 1800, 12)],
)
def test_real_files(gaia2, name, turns, duration, apps):
    scenario = load_scenario(gaia2 / "scenarios" / f"{name}.json")
    assert (graph_of(scenario).turns, scenario.duration, len(scenario.apps)) == (turns, duration, apps)
    assert len(reference_run(scenario)) == len(scenario.events)
    again = from_gaia2(to_gaia2(scenario), scenario.source)
    assert replace(again, apps=scenario.apps) == scenario and to_gaia2(again) == to_gaia2(scenario)


def test_every_recorded_are_run_can_be_read(gaia2):
    lines = [line for path in (gaia2 / "verdicts").glob("*.jsonl") for line in path.read_text().splitlines()]
    assert len(lines) == 132
    for row in map(json.loads, lines):
        assert len(actions_from_gaia2(row)) == len(row["completed_events"])
