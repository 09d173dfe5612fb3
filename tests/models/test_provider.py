"""Real LiteLLM against the loopback server."""

import os
import socket
import subprocess
import sys
import traceback

import anyio
import pytest
from loopback import Failure, Loopback, Reply
from model_calls import ask, request, timed

from onbeat.models import ModelSpec, connect, forbid_real_models
from onbeat.models.catalog import missing_key, price
from onbeat.protocols import InputError, ModelError, OnbeatError, Tool, ToolCall

OSLO = ToolCall(name="get_weather", args={"city": "Oslo"})
KNOWN = {"openai": "gpt-5-mini", "anthropic": "claude-sonnet-4-5"}


@pytest.mark.parametrize("streams", [False, True])
def test_a_reply_has_its_text_calls_tokens_and_cost(format, streams):
    pieces = []
    with Loopback([Reply("Let me look that up.", [OSLO, OSLO], input_tokens=1000, output_tokens=50)]) as server:
        spec = server.spec(format, input_price=2, output_price=10)
        reply = ask(spec, on_text=pieces.append if streams else None)
    assert reply.content == "Let me look that up."
    assert [(call.name, call.args) for call in reply.tool_calls] == [("get_weather", {"city": "Oslo"})] * 2
    assert (reply.usage.input_tokens, reply.usage.output_tokens) == (1000, 50)
    assert reply.usage.cost == pytest.approx(0.0025)
    assert server.requests[0].tools == ["get_weather"]
    assert pieces == (["Let m", "e loo", "k tha", "t up."] if streams else [])


@pytest.mark.parametrize("on_text", [None, lambda text: None])
def test_listed_prices_count_the_cache_and_an_unknown_price_stays_unknown(format, on_text):
    with Loopback([Reply("a", input_tokens=1000), Reply("b", input_tokens=1000, cached_tokens=900), "c"]) as server:
        fresh, cached = (ask(server.spec(format, KNOWN[format]), on_text=on_text).usage for _ in range(2))
        unknown = ask(server.spec(format), on_text=on_text).usage
    reading, writing = price(f"{format}/{KNOWN[format]}")
    assert fresh.cost == pytest.approx((1000 * reading + 20 * writing) / 1e6)
    assert (cached.input_tokens, cached.cached_tokens) == (1000, 900)
    assert 0 < cached.cost < fresh.cost
    assert unknown.cost is None


def test_a_users_price_comes_first_and_half_a_price_is_unknown():
    assert price(ModelSpec(name="openai/gpt-5-mini", input_price=0))[0] == 0
    assert price(ModelSpec(name="rehearsal/3s", input_price=1, output_price=2)) == (1, 2)
    assert price(ModelSpec(name="openai/mine", input_price=1)) is None
    assert price("ollama/llama2") is None  # listed at zero
    assert price("rehearsal/3s") is None


def test_missing_and_repeated_call_ids_are_replaced_the_same_way_each_time():
    calls = [OSLO.model_copy(update={"id": id}) for id in ["", "same", "same"]]
    with Loopback([calls[1:], calls[1:], calls]) as server:
        first, second, third = ([call.id for call in ask(server.spec()).tool_calls] for _ in range(3))
    assert first == second and first[0] == "same" != first[1]
    assert all(third) and len(set(third)) == 3


def test_arguments_are_read_leniently_or_handed_back_unparsed():
    written = ['Sure! ```json\n{"city": "Oslo"}\n``` Done.', '{"city": "Os']
    with Loopback([[ToolCall(name="get_weather", unparsed=text) for text in written]]) as server:
        good, bad = ask(server.spec()).tool_calls
    assert (good.args, good.unparsed) == ({"city": "Oslo"}, None)
    assert (bad.args, bad.unparsed) == ({}, '{"city": "Os')


@pytest.mark.parametrize("on_text", [None, lambda text: None])
def test_the_call_that_the_token_cap_cut_is_never_run(format, on_text):
    with Loopback([Reply(calls=[OSLO, OSLO], truncated=True)]) as server:
        reply = ask(server.spec(format), on_text=on_text)
    assert reply.truncated
    assert [call.unparsed is None for call in reply.tool_calls] == [True, False]


def test_a_tool_name_that_providers_refuse_goes_under_an_alias(format):
    names = ["files.read file", "files/read file", "9" + "x" * 80]
    with Loopback([lambda seen: [ToolCall(name=name) for name in seen.tools]]) as server:
        reply = ask(server.spec(format), tools=[Tool(name=name) for name in names])
    assert [call.name for call in reply.tool_calls] == names


@pytest.mark.parametrize(
    ("status", "message", "kind", "tries"),
    [
        (500, "oops", "server", 2),
        (503, "oops", "server", 2),
        (529, "overloaded", "server", 2),
        (504, "oops", "timeout", 2),
        (429, "insufficient_quota", "auth", 1),
        (401, "bad key", "auth", 1),
        (404, "no such model", "not_found", 1),
        (400, "bad field", "request", 1),
        (400, "This model's maximum context length is 8192 tokens", "overflow", 1),
        (400, "prompt is too long: 300000 tokens > 200000 maximum", "overflow", 1),
        (400, "the request exceeds the available context size", "overflow", 1),
    ],
)
def test_errors_get_a_kind_and_only_passing_ones_are_retried(format, status, message, kind, tries):
    with Loopback(lambda _: Failure(status, message, {"Retry-After": "0"})) as server:
        error, _ = timed(server.spec(format, attempts=2))
    assert (error.kind, len(server.requests)) == (kind, tries)
    assert message in str(error) and f"{format}/loopback" in str(error)


@pytest.mark.parametrize("body", ["<html>proxy</html>", "{}", '{"choices": []}', ""])
def test_an_answer_that_is_no_reply_is_a_provider_error(format, body):
    with Loopback([Failure(200, body=body)]) as server, pytest.raises(ModelError):
        ask(server.spec(format), attempts=1)


def test_a_refused_connection_and_a_timeout_say_what_they_are(format):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        with pytest.raises(ModelError, match=f"can't reach {address}"):
            ask(ModelSpec(name=f"{format}/x", api_base=address, attempts=1))
    with Loopback(["late"], delay=60) as server:
        error, _ = timed(server.spec(format, timeout=0.3, attempts=1))
    assert error.kind == "timeout" and "0.3 s" in str(error)


def test_a_broken_stream_is_retried_and_its_text_is_not_repeated(format):
    pieces = []
    with Loopback([Reply("Hello there", break_stream=True), "Hello there, you"]) as server:
        reply = ask(server.spec(format), on_text=pieces.append)
    assert reply.content == "Hello there, you"
    assert reply.content.startswith("".join(pieces))


def test_the_key_is_sent_and_never_comes_back(format, monkeypatch, capfd, caplog):
    monkeypatch.setenv("MINE", " hunter2-very-private\n")
    caplog.set_level("DEBUG", "onbeat")
    echo = [lambda seen: Failure(500, str(seen.headers), {"Retry-After": "0"})] * 2
    with Loopback(echo) as server:
        error, _ = timed(server.spec(format, api_key_env="MINE", attempts=2))
    assert "hunter2-very-private" in str(server.requests[0].headers)
    output = capfd.readouterr()
    assert output.out == ""
    assert "model call failed" in caplog.text
    assert "hunter2" not in "".join(traceback.format_exception(error)) + output.err + caplog.text


def test_missing_keys_are_named_before_any_call(monkeypatch):
    assert missing_key("openai/gpt-5-mini") == missing_key("gpt-5-mini") == "OPENAI_API_KEY"
    assert missing_key("gemini/gemini-2.5-flash") == "GEMINI_API_KEY"
    assert missing_key("ollama_chat/llama3") is None
    assert missing_key("rehearsal/2s") is None
    monkeypatch.setenv("ANTHROPIC_API_KEY", " ")
    assert missing_key("anthropic/claude-sonnet-4-5") == "ANTHROPIC_API_KEY"
    monkeypatch.setenv("ANTHROPIC_API_KEY", "set")
    assert missing_key("anthropic/claude-sonnet-4-5") is None
    with pytest.raises(InputError, match="PROVIDER/MODEL"):
        missing_key("opnai/gpt-5")
    with Loopback([]) as server:
        assert missing_key(server.spec()) is None
        with pytest.raises(ModelError, match="Set NOT_SET"):
            ask(server.spec(api_key_env="NOT_SET"))


def test_real_models_can_be_forbidden():
    with Loopback(["allowed"]) as server:
        with forbid_real_models(), pytest.raises(OnbeatError, match="ScriptedModel"):
            ask(server.spec())
        assert ask(server.spec()).content == "allowed"


@pytest.mark.anyio
@pytest.mark.parametrize("on_text", [None, lambda text: None])
async def test_cancelling_closes_the_request_on_the_real_clock(format, on_text):
    with Loopback(["never"], delay=60) as server:
        async with anyio.create_task_group() as group:
            group.start_soon(connect(server.spec(format)).complete, request(on_text=on_text))
            with anyio.fail_after(60):
                while not server.requests:
                    await anyio.sleep(0.01)
            group.cancel_scope.cancel()
        assert server.requests[0].closed.wait(20)


@pytest.mark.slow
def test_litellm_is_imported_late_off_the_clock_with_no_network_and_no_dotenv(tmp_path):
    program = """
import os, sys
hosts = set()
sys.addaudithook(lambda event, args: event == "socket.getaddrinfo" and hosts.add(args[0]))
sys.addaudithook(lambda event, args: event == "socket.connect" and hosts.add(args[1][0]))
from loopback import Loopback
from model_calls import timed
from onbeat.models import connect
with Loopback(["hi"]) as server:
    model = connect(server.spec(latency="2s"))
    assert "litellm" not in sys.modules
    assert timed(model)[1] == 2
assert hosts == {"127.0.0.1"}, hosts
assert "FROM_DOTENV" not in os.environ
"""
    (tmp_path / ".env").write_text("FROM_DOTENV=1\n")
    variables = {name: value for name, value in os.environ.items() if not name.startswith("LITELLM")}
    variables["PYTHONPATH"] = os.path.dirname(os.path.dirname(__file__))
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, env=variables, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
