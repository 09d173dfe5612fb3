import itertools
from pathlib import Path
from random import Random

import pytest
from run_support import errands, onbeat

from onbeat.evaluation import Results, Row, evaluate, search
from onbeat.evaluation.mixes.concluding import run_search
from onbeat.evaluation.mixes.findings import read_findings
from onbeat.evaluation.mixes.racing import Case, Goal
from onbeat.evaluation.results.metrics import Metrics
from onbeat.models import ModelSpec
from onbeat.protocols import InputError
from onbeat.teams import load_team

CASES = [Case("split", f"case-{number}", f"family-{number % 20}") for number in range(160)]
SKILL = {"poor": -0.3, "fair": -0.03, "good": 0.0}
PRICE = {"poor": 0.01, "fair": 0.02, "good": 0.2}
MIXES = {f"{a} {b}": {"planner": a, "executors": b} for a, b in itertools.product(SKILL, SKILL)}


class MadeUp:
    """Teams whose chance and price are the sums of their models'. A scenario is equally hard for all."""

    def __init__(self, change=lambda row: row):
        self.rounds, self._change = [], change

    def __call__(self, teams, cases):
        self.rounds.append((list(teams), list(cases)))
        return [self._change(self.row(team, case)) for team in teams for case in cases]

    def row(self, team, case):
        chance, price = 0.9 + sum(map(SKILL.get, team.split())), sum(map(PRICE.get, team.split()))
        verdict = "pass" if Random(case.scenario_id).random() < chance else "fail"
        return Row(team=team, verdict=verdict, metrics=Metrics(cost=price, known_cost=price), **case._asdict())


@pytest.mark.parametrize("seed", range(3))
def test_losers_go_early_and_the_score_comes_from_scenarios_that_took_no_part(seed):
    play = MadeUp()
    found = run_search(MIXES, CASES, play, Goal(budget=120, seed=seed))
    lasted = {each.team: each.scenarios for each in found.standings}
    assert "poor" not in found.chosen and lasted["poor poor"] < lasted[found.chosen] / 3
    held = {id for _, id in found.held_out_scenarios}
    choosing = [(teams, cases) for teams, cases in play.rounds if cases[0].scenario_id not in held]
    assert len(held) == 40 and not held & {case.scenario_id for _, cases in choosing for case in cases}
    assert play.rounds[: len(choosing)] == choosing
    assert all(set(later) <= set(earlier) for (earlier, _), (later, _) in itertools.pairwise(choosing))
    passed = [play.row(found.chosen, case).verdict == "pass" for case in CASES if case.scenario_id in held]
    assert found.held_out.value == pytest.approx(sum(passed) / 40)


@pytest.mark.parametrize("goal", [Goal(3), Goal(10), Goal(40), Goal(1000, 10), Goal(1000, 200), Goal(1000, 401)])
def test_the_budget_and_the_episode_limit_hold(goal):
    found = run_search(MIXES, CASES, MadeUp(), goal)
    assert found.spent <= goal.budget + 1e-9 and found.episodes <= (goal.max_episodes or 1440) and found.held_out


@pytest.mark.slow
def test_the_frontier_rises_and_the_margins_mostly_hold_each_roles_planted_effect():
    covered = []
    for seed in range(12):
        found = run_search(MIXES, CASES, MadeUp(), Goal(budget=100, seed=seed))
        assert len(found.frontier) > 1 and len(found.effects) == 6
        assert all(a.cost < b.cost and a.estimate < b.estimate for a, b in itertools.pairwise(found.frontier))
        covered += [abs(each.effect - (SKILL[each.model] + 0.11)) <= each.margin < 0.25 for each in found.effects]
    assert sum(covered) / len(covered) >= 0.8


@pytest.mark.parametrize(("within", "team"), [(None, "good good"), (0.15, "fair fair"), (1.0, "poor poor")])
def test_the_cheapest_team_within_so_many_points_is_chosen(within, team):
    assert run_search(MIXES, CASES, MadeUp(), Goal(budget=200, within=within)).chosen == team


@pytest.mark.parametrize(
    "change", [{"has_price": False, "metrics": Metrics()}, {"verdict": "error", "metrics": Metrics()}]
)
def test_a_team_with_no_price_or_only_errors_is_never_the_cheapest(change):
    play = MadeUp(lambda row: row.model_copy(update=change) if row.team == "poor poor" else row)
    found = run_search(MIXES, CASES, play, Goal(budget=200, within=1.0))
    assert found.chosen != "poor poor" and "poor poor" not in [each.team for each in found.frontier]
    assert any("no known price" in note for note in found.notes)


def test_the_findings_of_an_earlier_search_still_open():
    found = read_findings(Path(__file__).parent.parent / "released/v2/search")
    assert found.chosen == found.frontier[-1].team == "planner=strong executors=medium" and found.held_out.value == 1


@pytest.mark.parametrize(
    ("text", "problem"), [("[]", "not the record"), ("{", "not the record"), ('{"version": 2}', "Upgrade")]
)
def test_damaged_or_newer_findings_are_refused(tmp_path, text, problem):
    (tmp_path / "search.json").write_text(text)
    with pytest.raises(InputError, match=problem):
        read_findings(tmp_path)


def priced(seconds, price=1):
    return ModelSpec(name=f"rehearsal/{seconds}s", input_price=price, output_price=price)


def test_a_stopped_search_resumes_to_the_same_answer_and_its_team_file_runs(tmp_path):
    # The write is due by 85 s, so one call of the usual executor is too slow, however early it is asked.
    asked = {"planner": priced(1), "executors": [priced(90)], "apps": {"Contacts": [priced(1, 9), priced(2), "none"]}}
    asked |= {"shape": "planner", "budget": 5}
    whole = search(errands(5), **asked)
    assert whole.findings.chosen.endswith("Contacts=rehearsal/2s") and whole.findings.held_out.value == 1
    assert whole.team.models()["Contacts"] == priced(2)
    assert [each.models["Contacts"] for each in whole.findings.standings if not each.passed] == ["none"]

    def interrupt(_):
        if len((tmp_path / "results.jsonl").read_bytes().splitlines()) > 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        search(errands(5), **asked, out=tmp_path, progress=interrupt)
    stored = {path: path.stat().st_mtime_ns for path in (tmp_path / "traces").rglob("*.jsonl")}
    assert 4 < len(stored) < whole.findings.episodes
    assert search(errands(5), **asked, out=tmp_path).findings == whole.findings
    assert stored == {path: path.stat().st_mtime_ns for path in stored}
    assert len(Results.load(tmp_path).rows) == whole.findings.episodes
    assert evaluate(load_team(tmp_path / "team.toml"), errands(1)).rows[0].verdict == "pass"


EXPERIMENT = """
scenarios = "builtin:demo"
[models]
quick = { name = "rehearsal/2s", input_price = 1, output_price = 5 }
slow = { name = "rehearsal/70s", input_price = 1, output_price = 5 }
[grid]
planner_models = ["quick", "slow"]
"""


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.toml").write_text(EXPERIMENT)
    return tmp_path


@pytest.mark.slow
def test_the_command_reuses_the_episodes_of_a_study_in_the_same_folder(study):
    assert onbeat("compare", "study.toml", "--out", "out").status == 0
    rows = Results.load(study / "out").rows
    ran = onbeat("search", "study.toml", "--budget", 5, "--out", "out")
    assert ran.status == 0 and "In rehearsal, the search chose planner=quick" in ran.out and "took no part" in ran.out
    assert Results.load(study / "out").rows == rows
    assert "the search chose" in onbeat("report", "out").out


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--budget", "0"], "budget"),
        (["--budget", "nan"], "budget"),
        (["--holdout", "1"], "holdout"),
        (["--planner", "quik"], "nor under [models]"),
        (["--planner", "none"], "models for the planner"),
        (["--planner", "rehearsal/1s", "--within", "3"], "has no price"),
        (["--shape", "single", "--fast", "quick"], "no fast model"),
        (["--limit", "1"], "two scenarios or more"),
        (["--max-episodes", "2"], "Allow more"),
    ],
)
def test_bad_input_is_named_before_anything_is_played(study, flags, problem):
    ran = onbeat("search", "study.toml", "--budget", 5, *flags)
    assert ran.status == 2 and problem in ran.err and not list(study.rglob("*.jsonl"))


def test_too_small_a_budget_chooses_nothing_and_a_users_team_file_is_kept(study):
    with pytest.raises(InputError, match="money ran out"):
        search("study.toml", budget=1e-6)
    (study / "team.toml").write_text("mine")
    with pytest.raises(InputError, match="would replace"):
        search("study.toml", budget=1, out=study)
