"""`onbeat probe` against a stand-in server that can be made to fail each check."""

import json

import pytest
from loopback import Failure, Loopback, Reply

from onbeat.cli.main import main
from onbeat.protocols import ToolCall


def call(name, /, **args):
    return ToolCall(name=name, args=args)


def asked(seen):
    """Which check a request belongs to."""
    if "verdict" in seen.tools:
        return "verdicts"
    words = {"In one hour": "prepared call", "hand it up if": "hand-up", "Kim's locker": "shared history"}
    return next((check for text, check in words.items() if text in seen.text), "tool call")


def sound(seen):
    results = [text for role, text in seen.messages if role == "tool"]
    if asked(seen) == "verdicts":
        return call(
            "verdict",
            reason="",
            verdict="pass" if "4821" in json.loads(seen.messages[1][1])["submitted"]["content"] else "fail",
        )
    if asked(seen) == "prepared call":
        label = {"tool": "Lockers__set_label", "args": {"locker": 17, "text": "spare keys"}}
        return [call("schedule", delay=3600, calls=[label]), call("wait")]
    if "hand_up" in seen.tools:
        return call("hand_up")
    if results and "4821" in results[-1]:
        return "It is 4821."
    if asked(seen) == "shared history" and not results:
        return call("Lockers__find_locker", owner="Kim")
    return call("Lockers__get_code", locker=17)


def probe(capsys, script, *flags):
    with Loopback(script) as server:
        models = ["--model", "openai/deep", "--fast-model", "openai/fast", "--judge", "openai/judge"]
        status = main(["probe", *models, "--api-base", server.url, *flags])
    return status, capsys.readouterr().out, server


def test_sound_models_pass_every_check_in_a_few_calls(capsys):
    status, out, server = probe(capsys, sound, "--price", "1,10")
    assert (status, out.splitlines()[-1]) == (0, "7 of 7 checks passed."), out
    assert all(f"openai/{name} (" in out.partition("Latency")[2] for name in ("deep", "fast", "judge"))
    assert "6 calls, $0.0018" in out and server.count == 14


def has_results(seen):
    return any(role == "tool" for role, _ in seen.messages)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "check", "slip", "said"),
    [
        ("deep", "tool call", lambda _: "I have no tools.", "--jinja"),
        ("fast", "tool call", lambda _: Reply("Let me", truncated=True), "Raise --max-tokens"),
        ("fast", "tool call", lambda seen: has_results(seen) and "No idea.", "didn't pass on the result"),
        ("deep", "prepared call", lambda _: Failure(400, "unsupported schema"), "unsupported schema"),
        ("deep", "prepared call", lambda _: call("schedule", calls=[{"tool": "Lockers__set_label"}]), "left out the"),
        ("fast", "prepared call", lambda _: call("wait"), "called wait({})"),
        ("fast", "hand-up", lambda _: "It is \x1b[2J1234.", "stronger --fast-model"),
        ("fast", "shared history", lambda _: Failure(400, "unknown call id"), "from one provider"),
        ("deep", "shared history", lambda seen: has_results(seen) and Failure(400, "no signature"), "no signature"),
        ("judge", "verdicts", lambda _: call("verdict", reason="", verdict="pass"), "'pass' to a wrong answer"),
        ("judge", "verdicts", lambda _: "Looks fine to me.", "could not be read"),
        ("judge", "verdicts", lambda _: Failure(401, "bad key"), "--judge-api-key-env"),
    ],
)
def test_each_fault_fails_its_own_check_and_gets_a_fix(capsys, model, check, slip, said):
    status, out, _ = probe(
        capsys, lambda seen: ((seen.model, asked(seen)) == (model, check) and slip(seen)) or sound(seen)
    )
    assert (status, out.splitlines()[-1]) == (1, "6 of 7 checks passed."), out
    assert f"FAILS      {check}: " in out and "Fix: " in out and said in out and "\x1b" not in out


def test_a_model_that_is_not_there_is_asked_once(capsys):
    status, out, server = probe(
        capsys, lambda seen: Failure(404, "no such model") if seen.model == "fast" else sound(seen)
    )
    assert status == 1 and out.count("openai/fast doesn't answer") == 3 and "Check the model's name" in out
    assert [seen.model for seen in server.requests].count("fast") == 1


@pytest.mark.parametrize("flags", [["--model", "rehearsal/5s"], ["--team", "oracle"], []])
def test_it_needs_real_models(flags, capsys):
    assert main(["probe", *flags]) == 2
    assert "model" in capsys.readouterr().err
