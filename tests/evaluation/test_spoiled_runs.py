"""A refused model stops a run. A passing fault or a broken app doesn't."""

import threading

import pytest
from loopback import Failure, Loopback
from run_support import errands, onbeat, punctual, stored_rows, verdicts

from onbeat.environment import App, ScenarioBuilder, write
from onbeat.evaluation import evaluate
from onbeat.evaluation.sweeps import sweep, worker
from onbeat.evaluation.sweeps.settings import Options, RunSettings
from onbeat.models import ScriptedModel
from onbeat.protocols import InputError, ModelError, ModelReply, Usage
from onbeat.teams import Planner, Team

pytestmark = pytest.mark.filterwarnings("ignore:There is no judge", "ignore:team reaches no app")


class Provider:
    """Answers so many calls, and then refuses."""

    name = "acme/large"

    def __init__(self, kind, credit=0):
        self.kind, self.credit = kind, credit

    def __getstate__(self):
        return {}  # an account's credit is no part of the team

    async def complete(self, request):
        if not self.credit:
            raise ModelError("HTTP 4xx", self.kind)
        self.credit -= 1
        return ModelReply(content="No.", usage=Usage(input_tokens=5, cost=0.1, estimated=True))


def backed(provider):
    return Team(Planner(provider, fallback=ScriptedModel(lambda request: "No.")))


@pytest.mark.parametrize("kind", ["auth", "not_found"])
def test_a_refusal_stops_the_run_though_a_partner_could_take_over(tmp_path, kind):
    with pytest.raises(ModelError, match=r"acme/large is refused for good.*HTTP 4xx.*the same command goes on"):
        evaluate(backed(Provider(kind, credit=2)), errands(6), out=tmp_path, concurrency=1)
    assert [row["verdict"] for row in stored_rows(tmp_path)] == ["fail", "fail", "error"]
    results = evaluate(backed(provider := Provider(kind, credit=9)), errands(6), out=tmp_path)
    assert verdicts(results) == ["fail"] * 6 and provider.credit == 5


def test_so_does_one_that_a_function_meets():
    async def agent(world):
        raise ModelError("no such model", "not_found")

    with pytest.raises(ModelError, match="a model of agent is refused for good"):
        evaluate(agent, errands(2))


def test_a_refused_judge_stops_it_too_and_its_episode_can_be_judged_later(tmp_path):
    builder = ScenarioBuilder("ask")
    builder.user("Where is the key?")
    builder.reply("Under the mat.")

    async def agent(world):
        await world.reply("Look beneath the doormat.")

    with pytest.raises(ModelError, match="the judge acme/large is refused"):
        evaluate(agent, builder.build(), runs=3, judge=Provider("auth"), out=tmp_path, concurrency=1)
    assert len(stored_rows(tmp_path)) == 1 and "undecided" in onbeat("verify", tmp_path).out


def test_failed_calls_and_estimates_are_shown_for_each_model(tmp_path):
    results = evaluate(backed(Provider("server", credit=1)), errands(3), out=tmp_path, concurrency=1)
    own = [part for row in results.rows for part in row.metrics.spend if part.model == "acme/large"]
    assert [(part.failed_calls, part.estimated_calls) for part in own] == [(0, 1), (1, 0), (1, 0)]
    for text in (" ".join(str(results).split()), results.report().read_text(encoding="utf-8")):
        assert "Failed model calls: acme/large, 2 of 3" in text and "no usage: acme/large, 1 of 3" in text


@pytest.fixture
def with_app(monkeypatch):
    monkeypatch.setattr(worker, "GRACE_SECONDS", 0.0)
    monkeypatch.setattr(sweep, "GRACE_SECONDS", 0.0)
    released = threading.Event()

    def scenario(how):
        class Odd(App):
            """An app."""

            def __init__(self):
                if how == "exits when made":
                    raise SystemExit(0)

            @write
            def go(self) -> None:
                """Go."""
                if how == "blocks":
                    released.wait()
                raise SystemExit(3)

        builder = ScenarioBuilder("odd")
        builder.app("Odd", Odd, {})
        builder.user("Go.")
        builder.expect("Odd.go")
        return builder.build()

    yield scenario
    released.set()


@pytest.mark.parametrize("how", ["exits", "exits when made", pytest.param("blocks", marks=pytest.mark.slow)])
def test_a_custom_app_costs_only_its_own_episodes(with_app, how):
    first, last = errands(2)
    assert verdicts(evaluate(punctual, [first, with_app(how), last], timeout=5)) == ["pass", "error", "pass"]
    with pytest.raises(InputError, match=r"odd.*(SystemExit|blocked)"):
        evaluate(punctual, with_app(how), timeout=5)


def test_the_type_checker_sees_every_setting():
    assert Options.__annotations__.keys() == {*RunSettings.model_fields, "out", "progress"}


@pytest.mark.slow
@pytest.mark.parametrize(("status", "workers"), [(404, 1), (401, 2)])
def test_the_command_names_a_fast_model_that_its_server_refuses(tmp_path, status, workers):
    with Loopback(lambda seen: Failure(status)) as server:
        models = "--model", "rehearsal/30s", "--fast-model", "openai/gone", "--fast-api-base", server.url
        ran = onbeat("run", "builtin:time", "--limit", 40, *models, "--workers", workers, "--out", tmp_path)
    assert ran.status == 1 and "openai/gone is refused for good" in ran.err and "Traceback" not in ran.err
    assert 0 < len(rows := stored_rows(tmp_path)) < 40 and {row["verdict"] for row in rows} == {"error"}
