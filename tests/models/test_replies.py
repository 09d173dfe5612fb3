"""What a reply means, however a server streams it and however a model writes its calls."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from loopback import Failure, Loopback, Reply
from model_calls import WEATHER, ask, assistant, ignore, result, timed, user

from onbeat.protocols import Tool, ToolCall

HEAD = {"id": "c", "created": 1, "model": "m"}
USAGE = {"prompt_tokens": 70, "completion_tokens": 9, "total_tokens": 79}
TEXTS = ["", "Mild.", "a < b, [1] and {c}", "<think>Or {}?</think>\n\nMild.", " <think>\nhm\n</think>Mild.", '{"a": 1}']
TEXTS += ['One moment.\n<tool_call>{"name": "get_weather", "arguments": {"city": "Rome"}}</tool_call>', "<b>Mild</b>"]
CALLS = st.tuples(
    st.sampled_from(["get_weather", "other"]), st.sampled_from(['{"city": "Oslo"}', '{"a": {"b": "}"}}', "{}"])
)


def as_stream(chunks):
    lines = [f"data: {json.dumps(HEAD | {'object': 'chat.completion.chunk'} | chunk)}\n\n" for chunk in chunks]
    return Failure(200, body="".join(lines) + "data: [DONE]\n\n", is_stream=True)


@st.composite
def replies(draw):
    """One reply as a server would send it whole, and in pieces."""
    text, calls, size = (
        draw(st.sampled_from(TEXTS)),
        draw(st.lists(CALLS, max_size=3)),
        draw(st.sampled_from([1, 4, 99])),
    )
    ids, indexes = draw(st.sampled_from(["own", "none", "empty"])), draw(st.sampled_from(["own", "shared", "none"]))
    repeats_name, usage = draw(st.booleans()), draw(st.sampled_from([{}, {"usage": USAGE}]))

    def pieces(whole):
        return [whole[start : start + size] for start in range(0, len(whole), size)]

    deltas, written = [{"role": "assistant"}, *({"content": piece} for piece in pieces(text))], []
    for number, (name, arguments) in enumerate(calls):
        head = {"type": "function", **{"own": {"id": f"call_{number}"}, "none": {}, "empty": {"id": ""}}[ids]}
        index = {"own": {"index": number}, "shared": {"index": 0}, "none": {}}[indexes]
        written.append(head | {"function": {"name": name, "arguments": arguments}})
        for place, piece in enumerate(pieces(arguments)):
            opens = place == 0 or repeats_name
            function = {"arguments": piece} | ({"name": name} if opens else {})
            deltas.append({"tool_calls": [index | (head if opens else {}) | {"function": function}]})
    finish = "tool_calls" if calls else "stop"
    message = {"role": "assistant", "content": text or None, "tool_calls": written or None}
    whole = HEAD | {"choices": [{"index": 0, "message": message, "finish_reason": finish}]} | usage
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    chunks.append({"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    return Failure(200, body=json.dumps(whole)), as_stream(chunks + [{"choices": []} | usage] * bool(usage)), calls


def meaning(reply):
    return reply.content, [(call.name, call.args) for call in reply.tool_calls], reply.usage, reply.provider_data


def same_streamed(script):
    whole, streamed, calls = script
    told = []
    with Loopback([whole, streamed]) as server:
        spec = server.spec(input_price=1, output_price=2, latency="1s", attempts=1)
        first, second = ask(spec), ask(spec, on_text=told.append)
    assert meaning(first) == meaning(second)
    assert "".join(told) == second.content and "think" not in second.content
    assert not calls or meaning(second)[1] == [(name, json.loads(arguments)) for name, arguments in calls]
    assert len({call.id for call in second.tool_calls} - {""}) == len(second.tool_calls)


@settings(max_examples=25)
@given(script=replies())
def test_streamed_means_the_same_as_unstreamed(script):
    same_streamed(script)


@pytest.mark.slow
@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(script=replies())
def test_streamed_means_the_same_as_unstreamed_on_both_paths(either_path, script):
    same_streamed(script)


@pytest.mark.parametrize("on_text", [None, ignore])
def test_usage_that_a_server_leaves_out_is_estimated_and_priced(either_path, on_text):
    with Loopback([Reply("word " * 60, has_usage=False)]) as server:
        usage = ask(server.spec(input_price=1, output_price=2), [user("word " * 600)], on_text=on_text).usage
    assert usage.estimated and 600 <= usage.input_tokens <= 1200 and 60 <= usage.output_tokens <= 120
    assert usage.cost == pytest.approx((usage.input_tokens + 2 * usage.output_tokens) / 1e6)


@pytest.mark.parametrize("on_text", [None, ignore])
def test_a_refusal_has_its_reason_and_filtered_text_is_no_answer(either_path, on_text):
    with Loopback([Reply(refusal="I won't do that."), Reply("First, mix", filtered=True)]) as server:
        declined, filtered = (ask(server.spec(), on_text=on_text) for _ in range(2))
    assert declined.refusal == "I won't do that."
    assert "content filter" in filtered.refusal and filtered.content == ""


def test_a_stream_that_stops_short_or_holds_an_error_is_no_reply():
    half = {"choices": [{"index": 0, "delta": {"content": "Half"}}]}
    with Loopback(
        [as_stream([half]), as_stream([half, {"error": {"message": "Empty purse.", "code": 402}}])]
    ) as server:
        assert [timed(server.spec(attempts=1), on_text=ignore)[0].kind for _ in range(2)] == ["server", "auth"]


OSLO = '{"name": "get_weather", "arguments": {"city": "Oslo"}}'
COUNT = Tool(name="count", parameters={"type": "object", "properties": {"up_to": {"type": "integer"}}})


@pytest.fixture(scope="module")
def read():
    script = []
    with Loopback(lambda _: script.pop()) as server:

        def read(text, messages=None, **settings):
            script.append(Reply(text, **settings))
            reply = ask(server.spec(latency="1s"), messages, (WEATHER, COUNT))
            return reply.content, [(call.name, call.args) for call in reply.tool_calls]

        yield read


@pytest.mark.parametrize(
    "text",
    [
        OSLO,
        f"```json\n{OSLO}\n```",
        f"<tool_call>\n{OSLO}\n</tool_call>",
        f"<think>A call.</think><tool_call>{OSLO}",
        f"[TOOL_CALLS] [{OSLO}]",
        '[TOOL_CALLS]get_weather[ARGS]{"city": "Oslo"}',
        '<|python_tag|>{"type": "function", "name": "get_weather", "parameters": {"city": "Oslo"}}<|eom_id|>',
        '{"function": {"name": "get_weather", "arguments": "{\\"city\\": \\"Oslo\\"}"}}',
        '<function=get_weather>{"city": "Oslo"}</function>',
        "<tool_call>\n<function=get_weather>\n<parameter=city>\nOslo\n</parameter>\n</function>\n</tool_call>",
        '[get_weather(city="Oslo")]',
        'get_weather({"city": "Oslo"})',
    ],
)
def test_a_call_written_as_text_becomes_a_call(read, text):
    assert read(text) == ("", [("get_weather", {"city": "Oslo"})])


def test_several_calls_follow_their_text_with_their_types(read):
    text = f"On it. <tool_call>{OSLO}</tool_call>\n<function=count><parameter=up_to>3</parameter></function>"
    assert read(text) == ("On it. ", [("get_weather", {"city": "Oslo"}), ("count", {"up_to": 3})])


@pytest.mark.parametrize(
    "text",
    [
        OSLO.replace("get_weather", "not_on_offer"),
        '{"name": "count", "age": 3}',
        f"A call would look like this:\n```json\n{OSLO}\n```",
        f"Models write `<tool_call>{OSLO}</tool_call>`",
        f"<tool_call>{OSLO}</tool_call> is what the mail said.",
        f"<tool_call>{OSLO[:-3]}",
        "<function=get_weather><parameter=city>Os",
        "get_weather(city=input())",
        "count",
        "[" * 5000,
    ],
    ids=lambda text: text[:40],
)
def test_text_that_only_looks_like_a_call_stays_text(read, text):
    assert read(text) == (text, [])


def test_a_call_that_is_quoted_or_cut_short_is_not_run(read):
    text = f"<tool_call>\n{OSLO}\n</tool_call>"
    mail = [
        user("Read it out."),
        assistant("", ToolCall(id="a", name="count")),
        result("a", json.dumps({"body": text})),
    ]
    assert read(text, mail) == read(text, truncated=True) == (text, [])
