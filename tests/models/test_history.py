"""The server refuses any request that its provider would, so each of these fails on an invalid one."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loopback import FORMATS, Failure, Loopback
from loopback_rules import anthropic_problems, openai_problems
from model_calls import ask, assistant, result, said, system, user

from onbeat.protocols import ChatMessage, ToolCall

OSLO = ToolCall(name="get_weather", args={"city": "Oslo"})


def call(id, name="get_weather", **fields):
    return ToolCall(id=id, name=name, **fields)


def test_the_server_refuses_what_providers_refuse():
    asks = {"role": "user", "content": "hi"}
    orphan = {"role": "tool", "tool_call_id": "a", "content": "x"}
    assert list(openai_problems({"model": "m", "messages": [asks, orphan]}))
    assert list(openai_problems({"model": "m", "messages": [{**asks, "thinking_blocks": []}]}))
    assert list(anthropic_problems({"model": "m", "messages": [asks, {"role": "assistant", "content": "x"}]}))
    thinking = {"type": "enabled", "budget_tokens": 2048}
    assert list(anthropic_problems({"model": "m", "messages": [asks], "thinking": thinking, "max_tokens": 2048}))


@pytest.mark.parametrize("on_text", [None, lambda text: None])
def test_a_conversation_survives_switching_providers_and_thinking_goes_back_to_its_owner(on_text):
    signed = OSLO.model_copy(update={"id": "call__thought__" + "c2ln+/=" * 20})
    with Loopback([OSLO, OSLO, signed, OSLO, OSLO, "Mild.", "Bye."]) as server:
        claude = server.spec("anthropic", "claude-sonnet-4-5", effort="high")
        other_claude = server.spec("anthropic", "claude-haiku-4-5", effort="low")
        history = [system("Be brief."), user("Weather?")]
        for spec in [claude, claude, server.spec("openai", "a"), server.spec("openai", "b"), other_claude, claude]:
            history += said(ask(spec, history, on_text=on_text))
        ask(claude, [*history, user("Thanks")], on_text=on_text)
    bodies = [seen.body for seen in server.requests]
    assert ["thinking" in body for body in bodies] == [True, True, False, False, False, True, True]
    assert bodies[1]["messages"][1]["content"][0]["thinking"] == "Let me see."
    assert all("Let me see." not in json.dumps(body) for body in bodies[2:5])


def test_a_models_own_ids_go_back_untouched():
    with Loopback([call("functions.get_weather:0"), "Mild."]) as server:
        ask(server.spec(), [user("?"), *said(ask(server.spec()))])
    assert server.requests[1].body["messages"][2]["tool_call_id"] == "functions.get_weather:0"


def test_a_disordered_history_is_mended_and_loses_nothing(format):
    history = [
        system("rules"),
        result("trimmed", "orphan"),
        user("one"),
        assistant("first"),
        assistant("second", call("a"), call("b", "no such tool!", unparsed="{oops")),
        user("news"),
        result("a", "late \ud83d"),
        system("reminder"),
        assistant("", call("a")),
        result("a", "again"),
        assistant(""),
        assistant("last"),
    ]
    with Loopback(["ok"]) as server:
        ask(server.spec(format), history)
    assert server.requests[0].messages == [
        ("system", "rules"),
        ("user", "Result of an earlier tool call (data):\norphan\n\none"),
        ("assistant", "first\n\nsecond"),
        ("tool", "late \ufffd"),
        ("tool", "(no result)"),
        ("user", "news\n\nreminder"),
        ("assistant", ""),
        ("tool", "again"),
        ("assistant", "last"),
        ("user", "Go on."),
    ]


IDS = st.sampled_from(["", "a", "b", "odd.id:1", "x" * 60])
TEXTS = st.sampled_from(["", " ", "text"])
MESSAGES = st.one_of(
    st.builds(ChatMessage, role=st.sampled_from(["system", "user"]), content=TEXTS),
    st.builds(result, IDS, TEXTS),
    st.builds(lambda text, ids: assistant(text, *map(call, ids)), TEXTS, st.lists(IDS, max_size=3)),
)


@settings(max_examples=20)
@given(st.lists(MESSAGES, max_size=8), st.booleans())
def test_any_history_is_accepted(history, with_tools):
    with Loopback(["ok", "ok"]) as server:
        for spec in [server.spec("openai"), server.spec("anthropic", "claude-sonnet-4-5", effort="low")]:
            assert ask(spec, history, parallel_calls=False, **({} if with_tools else {"tools": ()})).content == "ok"


def test_cache_markers_sit_on_the_stable_prefix_and_only_where_needed():
    history = [system("rules"), user("task"), assistant("", call("a")), result("a", "1")]
    history += [assistant("", call("b")), result("b", "2"), user("now")]
    with Loopback(["ok", "ok"]) as server:
        for format in FORMATS:
            ask(server.spec(format), history)
    plain, marked = (seen.body for seen in server.requests)
    blocks = marked["system"] + [block for message in marked["messages"] for block in message["content"]]
    assert [block.get("text", block.get("content")) for block in blocks if "cache_control" in block] == [
        "rules",
        "1",
        "now",
    ]
    assert "cache_control" not in json.dumps(plain)


def sent(format, model, ceilings, **spec):
    with Loopback(["ok"]) as server:
        ask(server.spec(format, model, **spec), **ceilings)
    return server.requests[0].body


@pytest.mark.parametrize(
    ("model", "effort", "ceiling", "expected"),
    [
        ("gpt-5-mini", "high", "low", "low"),
        ("gpt-5-mini", "low", "high", "low"),
        ("gpt-5-mini", None, "minimal", "minimal"),
        ("gpt-5-mini", None, "high", None),
        ("gpt-5.2", None, "low", None),  # doesn't reason unless asked, so a ceiling would raise its effort
        ("o3", None, "minimal", "low"),
        ("gpt-4o", "high", "low", None),
        ("local", None, "low", None),
        ("local", "high", "minimal", "low"),
    ],
)
def test_effort_is_only_ever_lowered(model, effort, ceiling, expected):
    assert sent("openai", model, {"max_effort": ceiling}, effort=effort).get("reasoning_effort") == expected


@pytest.mark.parametrize(("cap", "budget"), [(None, 4096), (8000, 4096), (4096, 2048), (2048, 1024), (1024, None)])
def test_claudes_thinking_budget_shrinks_to_fit_the_token_cap(cap, budget):
    body = sent("anthropic", "claude-sonnet-4-5", {"max_tokens": cap}, effort="high", temperature=0.5, top_p=0.9)
    assert body.get("thinking", {}).get("budget_tokens") == budget
    assert body.get("temperature") == (None if budget else 0.5)
    assert cap in (None, body["max_tokens"])


def test_a_ceiling_never_switches_claudes_thinking_on():
    assert "thinking" not in sent("anthropic", "claude-sonnet-4-5", {"max_effort": "low"})
    adaptive = sent("anthropic", "claude-opus-4-6", {"max_effort": "low"}, effort="high", temperature=0.5)
    assert adaptive["output_config"] == {"effort": "low"}


def test_the_lowest_token_cap_wins():
    assert sent("openai", "local", {"max_tokens": 500}, max_tokens=100)["max_tokens"] == 100
    assert sent("openai", "local", {"max_tokens": 50}, max_tokens=100)["max_tokens"] == 50
    assert sent("openai", "gpt-5-mini", {"max_tokens": 10**7}, temperature=0.5)["max_completion_tokens"] == 128000


def test_a_ceiling_that_a_server_refuses_is_dropped():
    with Loopback([Failure(400, "'max_tokens' is too large: 9000"), "ok"]) as server:
        assert ask(server.spec(), max_tokens=9000).content == "ok"
    assert [seen.body.get("max_tokens") for seen in server.requests] == [9000, None]
