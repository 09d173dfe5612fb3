"""Each provider's rules, against a stand-in that enforces them."""

import base64
import json
from datetime import date

import jsonschema
import pytest
from loopback import PROVIDERS, Failure, Loopback, Reply
from loopback_rules import RULES, unbound_blocks
from model_calls import ask, assistant, ignore, result, said, system, timed, user

from onbeat.models.catalog import shutdown_warning
from onbeat.protocols import Attachment, ChatMessage, Tool, ToolCall

OSLO = ToolCall(name="get_weather", args={"city": "Oslo"})
QUICK = ("openai", "responses", "gemini")
every_provider = pytest.mark.parametrize(
    "provider", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in PROVIDERS]
)


def valid_body(provider):
    with Loopback([OSLO, "Mild."]) as server:
        spec = server.stand_in(provider)
        history = [system("Be brief."), user("Weather?")]
        ask(spec, history + said(ask(spec, history)))
    return server.requests[1]


def _first(items, key):
    return next(item for item in items if key in item)


BREAKS = {
    "openai": [
        (lambda body: body.update(model="gpt-5.6-luna"), "need /v1/responses"),
        (lambda body: body["tools"][0]["function"]["parameters"].update(anyOf=[]), "root must be an object"),
        (lambda body: body["tools"][0]["function"]["parameters"].update(properties={"a": {"type": "array"}}), "items"),
        (lambda body: body.update(tools=body["tools"] * 129), "at most 128"),
    ],
    "responses": [(lambda body: _first(body["input"], "summary").pop("encrypted_content"), "encrypted_content")],
    "anthropic": [(lambda body: body.update(system="Other.", thinking={"type": "adaptive"}), "different conversation")],
    "gemini": [
        (lambda body: body["contents"][1]["parts"][0].pop("thoughtSignature"), "thought signature"),
        (lambda body: body["tools"][0]["function_declarations"][0]["parameters"].update(properties={}), "can't hold"),
    ],
    "deepseek": [(lambda body: body["messages"][2].pop("reasoning_content"), "passed back")],
    "mistral": [
        (lambda body: body["messages"].append({"role": "user", "content": "x"}), "after role 'tool'"),
        (lambda body: body["messages"][2]["tool_calls"][0].update(id="call_1"), "length of 9"),
    ],
    "openrouter": [(lambda body: body["messages"][2].pop("reasoning_details"), "reasoning is lost")],
    "ollama": [(lambda body: body.update(options={}, messages=[{"role": "user", "content": "x" * 20_000}]), "num_ctx")],
}


@pytest.mark.parametrize("provider", PROVIDERS)
def test_each_stand_in_can_refuse(provider):
    seen = valid_body(provider)
    for spoil, complaint in BREAKS[provider]:
        spoil(body := json.loads(json.dumps(seen.body)))
        assert complaint in " ".join(RULES[provider](body, seen.headers))


def test_a_model_that_is_shut_down_is_refused_for_good_and_warned_of():
    with pytest.raises(AssertionError, match="does not exist"), Loopback([]) as server:
        error, _ = timed(server.spec(model="gpt-4-turbo"))
    assert error.permanent and "past its shutdown date, 2026-10-23" in str(error)
    assert shutdown_warning("openai/gpt-4-turbo", date(2026, 10, 22)) is None
    assert "successor is gemini/" in shutdown_warning("gemini/gemini-2.5-flash", date(2026, 12, 1))
    assert shutdown_warning("openai/unlisted") is shutdown_warning("rehearsal/2s") is None


@every_provider
def test_a_streamed_reply_means_the_same_and_a_tight_cap_leaves_room_to_think(provider):
    steps = [Reply("Let me look.", [OSLO, ToolCall(name="get_weather")])]
    steps += [Reply("Half an ans", filtered=True), Reply(refusal="I won't do that.")] * (provider != "ollama")
    for step in steps:
        with Loopback([step, step]) as server:
            spec = server.stand_in(provider, temperature=0.5)
            whole, streamed = (ask(spec, on_text=each, max_effort="medium", max_tokens=2048) for each in (None, ignore))
        for reply in (whole, streamed):
            assert bool(reply.refusal) == (not step.calls)
            assert reply.content == (step.text if step.calls else "")
            assert [call.args for call in reply.tool_calls] == [call.args for call in step.calls]
        assert (whole.usage, whole.refusal) == (streamed.usage, streamed.refusal)
        assert whole.usage.input_tokens == 100 and not whole.usage.estimated


@pytest.mark.filterwarnings("ignore:Pydantic serializer")
@pytest.mark.parametrize("on_text", [None, ignore])
def test_responses_on_both_paths(either_path, on_text):
    with Loopback([Reply("Hm.", [ToolCall(name="get_weather")]), Reply(refusal="No.")]) as server:
        spec, history = server.stand_in("responses"), [user("Weather?")]
        first = ask(spec, history, on_text=on_text, max_effort="low")
        second = ask(spec, history + said(first), on_text=on_text)
    assert (first.content, first.tool_calls[0].args, second.refusal) == ("Hm.", {}, "No.")
    assert first.usage.cost == pytest.approx((100 * 0.2 + 20 * 1.2) / 1e6)
    assert server.requests[0].body["reasoning"] == {"effort": "low"}
    assert [item.get("type") for item in server.requests[1].body["input"]].count("reasoning") == 1


def test_a_gateway_with_no_responses_api_is_asked_once():
    with Loopback(lambda seen: Failure(404) if seen.format == "responses" else "ok") as server:
        spec = server.spec(model="gpt-5.5", effort="low")
        with pytest.MonkeyPatch.context() as patch:
            patch.setitem(RULES, "openai", lambda *_: iter(()))  # such a gateway translates by itself
            assert [ask(spec).content for _ in range(2)] == ["ok", "ok"]
    assert [seen.format for seen in server.requests] == ["responses", "openai", "openai"]


def test_more_tools_than_chat_takes_go_to_responses():
    with Loopback(["ok"]) as server:
        ask(server.stand_in("openai"), tools=[Tool(name=f"tool{number}") for number in range(129)])
    assert (server.requests[0].format, len(server.requests[0].tools)) == ("responses", 129)


@pytest.mark.parametrize("settings", [{}, {"effort": "medium"}, {"effort": "high", "max_tokens": 2048}])
def test_gemini_2_5_keeps_room_to_answer(settings):
    with Loopback(["Mild."]) as server:
        assert ask(server.stand_in("gemini", "gemini/gemini-2.5-flash", **settings), max_tokens=2048).content == "Mild."


def test_a_note_that_was_never_stored_stays_before_the_thinking_that_it_led_to():
    with Loopback([OSLO, OSLO, "Mild."]) as server:
        spec, history = server.stand_in("anthropic"), [system("Be brief."), user("Weather?")]
        for _ in range(3):
            history += said(ask(spec, [*history, user("4 s have passed.")]))
    assert server.requests[2].text.count("4 s have passed.") == 3
    assert unbound_blocks(server.requests[2].body) == 0


def test_openrouters_own_cost_counts_unless_the_user_gave_prices():
    with Loopback(["a", "b"]) as server:
        assert ask(server.stand_in("openrouter")).usage.cost == 0.0123
        assert ask(server.stand_in("openrouter", input_price=0, output_price=0)).usage.cost == 0


def test_ollamas_context_grows_with_the_prompt():
    with Loopback(["a", "b"]) as server:
        for length in (10, 200_000):
            ask(server.stand_in("ollama"), [user("x" * length)])
    assert [seen.body["options"]["num_ctx"] for seen in server.requests] == [16_384, 131_072]


def _object(**properties):
    return {"type": "object", "properties": properties}


NUMBER, TEXT = {"type": "number"}, {"type": "string"}
BY_ID, BY_NAME = (_object(**{key: kind}) | {"required": [key]} for key, kind in [("id", NUMBER), ("name", TEXT)])
SCHEMAS = [  # each with arguments that fit, and some that don't
    (_object(at={"type": "array", "prefixItems": [NUMBER, TEXT], "maxItems": 2}), {"at": [1, "a"]}, {"at": ["a", 1]}),
    (_object(at={"type": "array", "items": [NUMBER, TEXT], "additionalItems": False}),
     {"at": [1, "a"]}, {"at": [1, "a", 2]}),
    (_object(items={"type": ["array", "null"]}), {"items": [1, {"a": 2}]}, {"items": 3}),
    (_object(args={"type": "object"}), {"args": {"to": "kim", "n": [1]}}, {"args": 3}),
    (_object(sums={"type": "object", "additionalProperties": NUMBER}), {"sums": {"a": 1}}, {"sums": {"a": "b"}}),
    (_object(calls={"type": "array", "items": _object(args={"type": "object"})}),
     {"calls": [{"args": {"a": 1}}]}, {"calls": [3]}),
    ({"anyOf": [BY_ID, BY_NAME]}, {"name": "kim"}, {"name": 3}),
    ({"oneOf": [{"$ref": "#/$defs/a"}, BY_NAME], "$defs": {"a": BY_ID}}, {"id": 3}, {"id": "x"}),
    ({"allOf": [BY_ID, BY_NAME]}, {"id": 3, "name": "kim"}, {"id": 3}),
    ({"$ref": "#/$defs/a", "$defs": {"a": BY_ID}}, {"id": 3}, {}),
    ({"type": "object", "additionalProperties": TEXT}, {"any": "thing"}, {"any": 3}),
]  # fmt: skip


@every_provider
def test_any_schema_arrives_with_its_meaning(provider):
    tools = [Tool(name=f"tool{number}", parameters=schema) for number, (schema, *_) in enumerate(SCHEMAS)]
    before = [tool.model_dump_json() for tool in tools]
    calls = [ToolCall(name=tool.name, args=good) for tool, (_, good, _) in zip(tools, SCHEMAS, strict=True)]
    with Loopback([calls]) as server:
        reply = ask(server.stand_in(provider), tools=tools)
    assert [call.args for call in reply.tool_calls] == [call.args for call in calls]
    for sent, (schema, good, bad) in zip(server.requests[0].declarations, SCHEMAS, strict=True):
        arrived = sent.get("parametersJsonSchema") or sent.get("input_schema") or sent["parameters"]
        check = jsonschema.Draft202012Validator(arrived).is_valid
        assert (check(good), check(bad)) == (True, False), sent
        assert ("must also match" in sent["description"]) == bool({"anyOf", "oneOf", "allOf"} & set(schema))
    assert [tool.model_dump_json() for tool in tools] == before


def _error(**fields):
    return json.dumps({"error": fields})


QUOTA = "You exceeded your current quota, please check your plan and billing details."


@pytest.mark.parametrize(
    ("provider", "status", "body", "kind"),
    [
        ("openai", 429, _error(message=QUOTA, code="insufficient_quota"), "auth"),
        ("responses", 429, _error(message=QUOTA, code="insufficient_quota"), "auth"),
        ("openai", 400, _error(message="No such thing.", code="model_not_found"), "not_found"),
        ("openai", 429, _error(message="Request too large for gpt-5.2 on tokens per min"), "overflow"),
        ("anthropic", 400, _error(message="Your credit balance is too low to access the API."), "auth"),
        ("anthropic", 404, _error(type="not_found_error", message="model: claude-x"), "not_found"),
        ("gemini", 400, _error(message="Bad key.", details=[{"reason": "API_KEY_INVALID"}]), "auth"),
        ("gemini", 429, _error(message=QUOTA, details=[{"retryDelay": "3600s"}]), "rate_limit"),
        ("deepseek", 402, _error(message="Insufficient Balance"), "auth"),
        ("deepseek", 400, _error(message="Model Not Exist"), "not_found"),
        ("mistral", 400, json.dumps({"message": "Invalid model: x", "type": "invalid_model"}), "not_found"),
        ("openrouter", 400, _error(message="a/b is not a valid model ID"), "not_found"),
        ("openrouter", 402, _error(message="Insufficient credits"), "auth"),
        ("ollama", 404, json.dumps({"error": "model 'qwen3' not found"}), "not_found"),
    ],
)
@pytest.mark.parametrize("on_text", [None, pytest.param(ignore, marks=pytest.mark.slow)])
def test_each_providers_spelling_of_an_error(provider, status, body, kind, on_text, through_litellm):
    with Loopback([Failure(status, body=body)]) as server:  # Gemini's wait is too long, so there is no second try
        error, _ = timed(server.stand_in(provider), on_text=on_text)
    assert (error.kind, error.permanent) == (kind, kind in ("auth", "not_found"))


def test_no_credit_and_a_filtered_prompt_on_both_paths(either_path):
    filtered = _error(message="The prompt triggered our content management policy.", code="content_filter")
    with Loopback(
        [Failure(429, body=_error(message=QUOTA, code="insufficient_quota")), Failure(400, body=filtered)]
    ) as server:
        assert timed(server.spec())[0].kind == "auth"
        assert "content management policy" in ask(server.spec()).refusal


@pytest.mark.parametrize("name", ["openai/llama", "groq/openai/gpt-oss-120b"])
def test_a_call_that_groq_refuses_goes_to_the_agent_or_is_tried_again(name):
    def refused(generation):
        body = _error(message="Failed to call a function.", code="tool_use_failed", failed_generation=generation)
        return Failure(400, headers={"Retry-After": "0"}, body=body)

    with Loopback([refused('<function=get_weather>{"city": 3}</function>'), refused("<function=get"), OSLO]) as server:
        spec = server.stand_in("openai", name)
        assert [ask(spec).tool_calls[0].args for _ in range(2)] == [{"city": 3}, OSLO.args]


PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
PHOTO = Attachment(data=PNG, media_type="image/png", name="receipt.png")
LEASE = Attachment(data=b"%PDF-1.4 a lease", media_type="application/pdf", name="lease.pdf")
TABLE = Attachment(data="\ufeffprice\n12 €".encode(), media_type="text/csv; charset=utf-8", name="prices.csv")
ARCHIVE = Attachment(data=b"PK\x03\x04 zipped", media_type="application/zip", name="all.zip")
FILES = (PHOTO, LEASE, TABLE, ARCHIVE)


def shown(seen):
    return [file.name for file in FILES if base64.b64encode(file.data).decode() in json.dumps(seen.body)]


@every_provider
def test_attachments_reach_a_model_that_takes_them_and_others_are_told(provider):
    expected = {"deepseek": [], "mistral": ["receipt.png"], "ollama": ["receipt.png"]}.get(provider)
    expected = ["receipt.png", "lease.pdf"] if expected is None else expected
    asked = [ChatMessage(role="user", attachments=FILES)]
    calls = [OSLO.model_copy(update={"id": id}) for id in "ab"]
    found = ChatMessage(role="tool", tool_call_id="a", content="Found.", attachments=FILES)
    with Loopback(["ok", "ok"]) as server:
        for history in (asked, [user("Look."), assistant("", *calls), found, result("b", "None.")]):
            ask(server.stand_in(provider), history)
    for seen in server.requests:
        assert shown(seen) == expected
        assert seen.text.count("left_out") == 3 - len(expected)
        assert "price\\n12 €" in seen.text and all(file.name in seen.text for file in FILES)
    assert '"from_tool":"get_weather"' in server.requests[1].text


def test_attachments_that_an_unlisted_model_refuses_are_left_out_one_kind_at_a_time():
    steps = [Failure(400, "unsupported content[].type"), Failure(500, "image input is not supported"), "ok"]
    with Loopback(steps) as server:
        assert ask(server.spec(), [ChatMessage(role="user", content="Look.", attachments=FILES)]).content == "ok"
    assert list(map(shown, server.requests)) == [["receipt.png", "lease.pdf"], ["receipt.png"], []]


def test_an_attachment_comes_from_a_file_and_survives_json(tmp_path):
    (tmp_path / "receipt.png").write_bytes(PNG)
    message = ChatMessage(role="user", attachments=[Attachment.from_file(tmp_path / "receipt.png")])
    assert message.attachments == (PHOTO,)
    assert ChatMessage.model_validate(message.model_dump(mode="json")) == message
    assert ChatMessage.model_validate_json(message.model_dump_json()) == message
    assert "attachments" not in user("Hi").model_dump_json()
    with pytest.raises(ValueError, match=r"gone\.pdf: can't be attached"):
        Attachment.from_file(tmp_path / "gone.pdf")
