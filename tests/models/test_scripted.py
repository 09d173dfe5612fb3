import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from model_calls import ask, said, timed, user

from onbeat.models import ScriptedModel
from onbeat.models.calls import parse_arguments
from onbeat.protocols import InputError, ModelError, ModelReply, ToolCall

LOOK = ToolCall(name="get_weather")


def test_each_kind_of_step():
    async def echo(request):
        return request.messages[-1].content

    model = ScriptedModel(["hi", LOOK, [LOOK, LOOK], ModelReply(truncated=True), echo, ModelError("down")], latency=4)
    history, replies = [user("start")], []
    for _ in range(5):
        replies.append(ask(model, history))
        history += [*said(replies[-1]), user("next")]
    error, seconds = timed(model)
    assert [reply.content for reply in replies] == ["hi", "", "", "", "next"]
    assert len({call.id for reply in replies for call in reply.tool_calls} - {""}) == 3
    assert replies[3].truncated
    assert (str(error), seconds) == ("down", 4)
    assert len(model.requests[0].messages) == 1
    model.assert_done()


def test_scripts_go_by_agent_then_role_then_anyone():
    model = ScriptedModel({"Emails#2": ["second"], "Emails": lambda _: "role", "*": ["anyone"]})
    agents = ["Emails#1", "Emails#2", "Emails#3", "planner"]
    assert [ask(model, agent=agent).content for agent in agents] == ["role", "second", "role", "anyone"]


def test_unused_and_missing_steps_fail_even_if_the_team_swallowed_the_error():
    model = ScriptedModel({"planner": ["unused"]})
    with pytest.raises(AssertionError, match="no step left for 'Emails#1'"):
        ask(model, agent="Emails#1")
    with pytest.raises(AssertionError, match=r"no step left.*1 unused step"):
        model.assert_done()
    with pytest.raises(InputError, match="list of steps"):
        ScriptedModel("Done.")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", {}),
        ("null", {}),
        ('Here you go: {"a": "}{"} Hope that helps!', {"a": "}{"}),
        ('```json\n{"a": [1]}\n```', {"a": [1]}),
        ('{"a": 1}}</tool_call>', {"a": 1}),
        ('"{\\"a\\": 1}"', {"a": 1}),
        ('{"a": "two\nlines"}', {"a": "two\nlines"}),
        ('{"a": "\\ud83d"}', {"a": "\ufffd"}),
        ('{"a": 1}{"a": 2}', None),
        ('{"a": 1}, "b": 2}', None),
        ('{"outer": {"a": 1}, "b": ', None),
        ('[{"a": 1}]', None),
        ("{'a': 1}", None),
        ('{"a": NaN}', None),
        ('{"a": 1e999}', None),
        ("Oslo", None),
        pytest.param('{"a":' * 100 + "1" + "}" * 100, None, id="deep"),
        pytest.param('{"a":' + "[" * 10**6, None, id="very deep"),
        pytest.param('{"a":' + "9" * 10**6 + "}", None, id="huge number"),
    ],
)
def test_reading_arguments(text, expected):
    assert parse_arguments(text) == expected


@settings(max_examples=100)
@given(st.lists(st.sampled_from([*'{}[]",:\\ a1', '{"a":', "\\ud800", "null", "1e999"])).map("".join) | st.text())
def test_any_text_is_an_object_that_can_be_stored_or_is_unparsed(text):
    if (arguments := parse_arguments(text)) is not None:
        assert json.loads(ToolCall(name="a", args=arguments).model_dump_json())["args"] == arguments
