"""Which calls go round LiteLLM, and what is kept of a base URL."""

import json
import os
import pickle
import subprocess
import sys

import pytest
from loopback import Failure, Loopback
from model_calls import ask, timed

from onbeat.environment import ScenarioBuilder
from onbeat.evaluation import evaluate
from onbeat.models import ModelSpec, addresses
from onbeat.models.catalog import missing_key
from onbeat.models.wire.parameters import Outgoing
from onbeat.models.wire.transports import goes_direct
from onbeat.teams import preset
from onbeat.teams.spec.files import dump_team


@pytest.mark.slow
def test_a_host_that_has_set_litellms_callbacks_sees_every_call(through_litellm):
    with Loopback(["ok"]) as server:
        ask(server.spec())
    assert through_litellm == ["loopback"]


def test_a_call_that_litellm_translated_does_not_send_later_ones_through_it():
    with Loopback(["a"]) as server:
        ask(server.stand_in("gemini"))
    assert goes_direct(Outgoing("openai", "m", server.url, {}, False))


@pytest.mark.slow
@pytest.mark.parametrize("model", ["local", "gpt-5.6-luna"])
def test_a_whole_run_on_a_base_url_never_imports_litellm(model):
    program = f"""
import sys
from loopback import Loopback
from onbeat.evaluation import evaluate
from onbeat.models.catalog import price
from onbeat.serving import ask
from onbeat.teams import preset
with Loopback(lambda _: "No.") as server:
    spec = server.spec(model={model!r})
    [row] = evaluate(preset("routed", spec), "builtin:demo", limit=1, judge=spec, max_cost=price(spec) and 1).rows
    assert row.verdict == "fail" and (row.metrics.cost is None) == (price(spec) is None), row
    assert ask(preset("single", spec), "Hello").text == "No."
assert "litellm" not in sys.modules
"""
    variables = os.environ | {"PYTHONPATH": os.path.dirname(os.path.dirname(__file__))}
    done = subprocess.run([sys.executable, "-c", program], env=variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.filterwarnings("ignore:.*judge")
@pytest.mark.parametrize(
    ("secret", "ending"),
    [
        ("hunter2", "/{}/v1"),
        ("3f2b9c1e-7a54-4d0b-9e1f-0c8d6b5a4e32", "/gateway/{}/v1"),
        ("Zm9vYmFyYmF6", "/v1?api-version=2026-01-01&sig={}"),
    ],
)
def test_a_secret_in_a_base_url_is_sent_and_never_stored(secret, ending, tmp_path):
    story = ScenarioBuilder("hello")
    story.user("Hello")
    story.reply()
    with Loopback(lambda seen: Failure(400, f"Bad request to {seen.path}")) as server:
        spec = ModelSpec(name="openai/m", api_base=server.root + ending.format(secret))
        team = preset("single", spec)
        evaluate(team, [story.build()], judge=spec, out=tmp_path)
    (tmp_path / "team.json").write_text(json.dumps(dump_team(team)))
    stored = b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()).decode(errors="replace")
    assert secret in server.requests[0].path
    assert "Bad request to" in stored and secret not in stored + repr(team) + str(spec)
    assert ModelSpec.model_validate(spec.model_dump()) == pickle.loads(pickle.dumps(spec)) == spec


def test_another_process_is_told_which_variable_holds_the_part_that_was_not_stored(monkeypatch):
    with Loopback(["ok"]) as server:
        stored = ModelSpec(name="openai/m", api_base=f"{server.root}/hunter2/v1").model_dump()
        monkeypatch.setattr(addresses, "_originals", {})
        spec = ModelSpec.model_validate(stored)
        assert f"was not stored. Set {missing_key(spec)}" in str(timed(spec)[0])
        monkeypatch.setenv(missing_key(spec), "hunter2")
        ask(spec)
    assert server.requests[0].path == "/hunter2/v1/chat/completions"


@pytest.mark.parametrize(
    "address",
    [
        "http://127.0.0.1:8000/v1/",
        "https://models.example/openai/deployments/gpt-4o-mini-2024-07-18?api-version=2026-01-01",
        "https://models.example/v1beta1/locations/us-central1/endpoints/openapi",
        "https://models.example/${ACCOUNT}/v1?key=${GATEWAY_KEY}",
    ],
)
def test_an_ordinary_address_is_stored_as_it_is(address):
    assert ModelSpec(name="openai/m", api_base=address).model_dump()["api_base"] == address


def test_a_spec_with_no_address_is_stored_as_its_name_alone():
    assert ModelSpec(name="openai/m").model_dump(exclude_defaults=True) == {"name": "openai/m"}
