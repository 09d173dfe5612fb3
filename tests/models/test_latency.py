"""What calls cost on the simulated clock. Measured times get wide bounds, so that a busy machine passes too."""

import gc
import time

import anyio
import pytest
from loopback import Failure, Loopback, Reply
from model_calls import request, timed
from pydantic import ValidationError

from onbeat.environment import ScenarioBuilder, simulate
from onbeat.evaluation import evaluate
from onbeat.models import ModelSpec, ProviderLimits, ScriptedModel, connect, set_limits, with_latency
from onbeat.protocols import InputError, ModelError, current_clock
from onbeat.protocols.clock import io_loop, own_collector
from onbeat.teams import preset


@pytest.fixture
def limits():
    yield set_limits
    set_limits({})


def together(model, count):
    async def main():
        async with anyio.create_task_group() as group:
            for _ in range(count):
                group.start_soon(model.complete, request())
        return current_clock().now()

    return simulate(main, timeout=120)


@pytest.mark.parametrize(
    ("mode", "seconds"),
    [("instant", 1), ("5s", 5), (" 2 MIN", 120), (7, 7), ("0", 0), ("10tok/s", 2), ("1.5s + 40 tokens/s", 2)],
)
def test_a_modelled_call_costs_exactly_its_latency(mode, seconds):
    with Loopback([Reply("ok", output_tokens=20)]) as server:
        assert timed(server.spec(latency=mode))[1] == seconds


@pytest.mark.parametrize("mode", ["fast", "-1s", "0tok/s", "nan", "", "5s+", True, [1], "9" * 500])
def test_a_bad_latency_mode_lists_the_good_ones(mode):
    with pytest.raises(ValidationError, match=r'is no latency mode\. Use "measured"'):
        ModelSpec(name="a/b", latency=mode)


@pytest.mark.parametrize(
    "setting",
    [
        {"api_key_env": "sk-hunter2"},
        {"api_key_env": "hunter2" * 5},
        {"api_key": "hunter2"},
        {"api_base": "https://me:hunter2@models.example"},
        {"api_base": "https://models.example/v1?key=hunter2"},
        {"api_base": "hunter2:8000"},
    ],
)
def test_a_key_in_the_wrong_place_is_refused_and_not_repeated(setting):
    with pytest.raises(ValidationError) as caught:
        ModelSpec(name="a/b", **setting)
    assert "hunter2" not in str(caught.value)


def test_retries_do_not_change_a_modelled_latency_and_a_judge_is_free():
    with Loopback([Failure(500), "ok", "ok"], delay=0.05) as server:
        assert timed(server.spec(latency="3s"))[1] == 3
        assert timed(connect(server.spec(latency="3s"), free=True))[1] == 0


def test_any_model_can_be_given_a_latency_which_the_real_clock_ignores():
    model = with_latency(ScriptedModel(["a", "b"], latency=0.01), "1h")
    assert model.stand_in
    assert timed(model)[1] == 3600
    assert anyio.run(model.complete, request()).content == "b"


def test_overlapping_measured_calls_cost_their_longest(format):
    with Loopback(["ok"] * 6, delay=0.6) as server:
        assert 0.4 < together(connect(server.spec(format)), 6) < 1.8


def test_the_world_moves_during_a_measured_call_and_a_cut_off_closes_it():
    async def main():
        with anyio.move_on_after(0.4):
            await connect(server.spec()).complete(request())
        return current_clock().now()

    with Loopback(["never"], delay=60) as server:
        assert simulate(main, timeout=50) == 0.4
        assert server.requests[0].closed.wait(20)


def test_a_stall_in_this_process_is_not_charged():
    def stall_the_client(_):
        io_loop().call_soon_threadsafe(time.sleep, 1.5)
        return "ok"

    with Loopback([stall_the_client]) as server:
        assert timed(server.spec())[1] < 0.75


@pytest.mark.parametrize(("status", "is_charged"), [(429, False), (503, True)])
def test_retry_after_is_honoured_and_only_a_rate_limit_is_free(format, status, is_charged):
    arrivals = []

    def answer(seen):
        arrivals.append(time.monotonic())
        return Failure(status, headers={"Retry-After": "0.7"}) if seen.number == 1 else "ok"

    with Loopback(answer) as server:
        reply, seconds = timed(server.spec(format))
    assert reply.content == "ok"
    assert arrivals[1] - arrivals[0] >= 0.7
    assert (seconds >= 0.7) == is_charged


@pytest.mark.parametrize(
    ("wait", "settings"),
    [("30", {"deadline": 20}), ("0", {"attempts": 1}), ("3600", {}), ("Fri, 01 Jan 2100 00:00:00 GMT", {})],
)
def test_no_retry_starts_that_would_come_too_late(wait, settings):
    with Loopback([Failure(503, headers={"Retry-After": wait})]) as server:
        error, _ = timed(server.spec(), **settings)
    assert (error.kind, len(server.requests)) == ("server", 1)


def test_a_concurrency_limit_holds_and_its_queue_is_not_charged(limits):
    limits({"openai": ProviderLimits(concurrency=2)})
    with Loopback(["ok"] * 10, delay=0.25) as server:
        assert together(connect(server.spec()), 10) < 1
    assert server.most_open == 2


def test_a_rate_limit_spreads_one_providers_calls_off_the_clock(limits):
    limits({"anthropic": (None, 200), "openai": (1, 0.001)})
    with Loopback(["ok"] * 5) as server:
        began = time.monotonic()
        assert together(connect(server.spec("anthropic")), 5) < 0.9
        assert time.monotonic() - began >= 4 * 0.3
    with pytest.raises(InputError, match="limits for openai: concurrency"):
        limits({"openai": (0, None)})


@pytest.mark.slow
def test_no_full_garbage_collection_stalls_a_measured_call_in_our_own_process(monkeypatch):
    monkeypatch.setattr("onbeat.models.stopwatch._CALLS_BETWEEN_COLLECTIONS", 2)
    usual, while_out = gc.get_threshold(), []

    def answer(_):
        while_out.append(gc.get_threshold())
        return "ok"

    with Loopback(answer) as server, own_collector():
        timed(server.spec())
        before = gc.get_stats()[2]["collections"]
        together(connect(server.spec()), 6)
    assert len(while_out) == 7 and usual not in while_out and gc.get_threshold() == usual
    assert gc.get_stats()[2]["collections"] >= before + 2  # they are made between calls instead


def test_a_collection_that_took_no_time_does_not_let_the_next_one_stall_calls(monkeypatch):
    monkeypatch.setattr("onbeat.models.stopwatch._CALLS_BETWEEN_COLLECTIONS", 2)
    monkeypatch.setattr("onbeat.models.stopwatch._traffic", {})
    monkeypatch.setattr(gc, "collect", lambda: 0)  # as it does while another thread is collecting
    with Loopback(["ok"] * 6, delay=0.3) as server, own_collector():
        together(connect(server.spec()), 6)
    assert server.most_open <= 2


def test_measured_calls_leave_apart_at_no_cost_on_the_clock():
    with Loopback(["ok"] * 61, delay=0.2) as server:
        timed(server.spec())
        began = time.monotonic()
        assert together(connect(server.spec()), 60) < 1
        assert time.monotonic() - began >= 59 * 0.02


def test_a_hosts_garbage_collector_is_left_alone(monkeypatch):
    changes = []
    monkeypatch.setattr("onbeat.models.stopwatch._CALLS_BETWEEN_COLLECTIONS", 2)
    for name in ("set_threshold", "disable", "freeze", "collect"):
        monkeypatch.setattr(gc, name, lambda *_, name=name: changes.append(name))
    with Loopback(lambda _: "ok") as server:
        together(connect(server.spec()), 4)
        story = ScenarioBuilder("hello")
        story.user("Hello")
        story.reply()
        with pytest.warns(match="judge"):
            evaluate(preset("single", server.spec()), [story.build()])
    assert changes == []


@pytest.mark.parametrize("latency", ["measured", "1s"])
def test_a_simulated_clock_waits_out_a_rate_limit_even_with_a_fallback_waiting(latency):
    limited = Failure(429, "slow down", {"Retry-After": "0"})
    with Loopback([limited, limited, limited, "ok"]) as server:
        reply, seconds = timed(server.spec(latency=latency, attempts=2), attempts=1, deadline=0)
    assert reply.content == "ok" and seconds <= 1


def test_a_rate_limit_that_never_lifts_ends_after_the_timeout_and_a_live_one_after_its_attempts():
    with Loopback(lambda _: Failure(429, "slow down", {"Retry-After": "601"})) as server:
        assert timed(server.spec())[0].kind == "rate_limit"
    with Loopback(lambda _: Failure(429, "slow down", {"Retry-After": "0"})) as server:
        with pytest.raises(ModelError, match="rate_limit"):
            anyio.run(connect(server.spec(attempts=2)).complete, request())
        assert len(server.requests) == 2
