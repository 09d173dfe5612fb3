"""Who wins, how often that is wrong, and what counts as cheap. `pytest -m slow -s` prints the docs' figures."""

import json

import numpy as np
import pytest
from made_up import rows_of

from onbeat.evaluation import Results
from onbeat.evaluation.figures.best import detectable, standing
from onbeat.evaluation.figures.diff import diff_rows
from onbeat.evaluation.figures.statistics import estimate_difference
from onbeat.evaluation.report.charts import chart_data

ALL, NONE = "P " * 10, "F " * 10


def sweep(rng, rates, clusters, size, together):
    """The leader and its standing. Teams share how hard a cluster is, and each has its own luck with it."""
    rates = np.array(rates)[:, None]
    luck = np.where(rng.random((len(rates), clusters)) < 0.5, rng.random(clusters), rng.random((len(rates), clusters)))
    chances = together * (luck < rates) + (1 - together) * rates
    passes = (rng.random((*chances.shape, size)) < chances[..., None]).astype(float)
    leader = int(np.argmax(passes.mean(axis=(1, 2)) + rng.random(len(rates)) * 1e-9))
    leads = {
        rival: estimate_difference([dict(enumerate((passes[leader] - passes[rival]).tolist()))])[1]
        for rival in range(len(rates))
        if rival != leader
    }
    return leader, standing(leads)


def error_rates(rates, design, draws):
    """Team 0 is the best, if only by a hair. How often another wins, and how often it is ruled out."""
    rng = np.random.default_rng(0)
    sweeps = [sweep(rng, rates, *design) for _ in range(draws)]
    wrong = np.mean([found.leader_wins and (leader != 0 or rates[0] == rates[1]) for leader, found in sweeps])
    return wrong, np.mean([leader != 0 and 0 not in found.contenders for leader, found in sweeps])


DESIGNS = {"40 scenarios": (40, 1, 0.5), "10 families of 8": (10, 8, 0.5), "10 all-or-nothing families": (10, 2, 1)}
GRIDS = {
    "2 equal": [0.6] * 2,
    "8 equal": [0.6] * 8,
    "25 equal": [0.6] * 25,
    "2 equal and 6 worse": [0.7] * 2 + [0.1] * 6,
}


@pytest.mark.slow
@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize("design", DESIGNS)
def test_a_false_winner_is_named_at_most_one_time_in_twenty(design, grid):
    wrong, ruled_out = error_rates(GRIDS[grid], DESIGNS[design], 500 if grid == "25 equal" else 2000)
    print(f"\n{design}, {grid}: false winner {wrong:.1%}, best ruled out {ruled_out:.1%}")
    assert wrong <= 0.06 and ruled_out <= 0.06  # 5%, and two standard errors


@pytest.mark.slow
@pytest.mark.parametrize(("clusters", "size"), [(10, 16), (40, 1), (160, 1)])
def test_the_lead_that_a_dry_run_names_is_found_about_four_times_in_five(clusters, size):
    leads, rng = detectable([[str(n) for n in range(clusters)] * size], 1), np.random.default_rng(0)
    for lead, units in zip(leads, (size, 1), strict=True):
        draws = rng.random((2, 500, clusters, units))
        samples = np.repeat((draws[0] < 0.5 + lead / 2) * 1.0 - (draws[1] < 0.5 - lead / 2), size // units, axis=2)
        power = np.mean([estimate_difference([dict(enumerate(each.tolist()))])[1] < 0.05 for each in samples])
        print(f"\n{clusters} clusters of {size}: a lead of {lead:.0%} is found in {power:.0%}")
        assert 0.7 <= power <= 0.95


@pytest.mark.parametrize("rivals", [1, 7, 40])
def test_more_losers_dont_hide_a_winner(rivals):
    figures = Results(rows_of("best", ALL) + [row for n in range(rivals) for row in rows_of(f"t{n}", NONE)]).figures()
    assert (figures.winner, figures.contenders) == ("best", ("best",))
    assert all(d.finding == "better" and d.adjusted_p_value < 0.05 for d in figures.differences if d.team == "best")


def test_a_tie_at_the_top_still_rules_out_the_losers():
    rows = rows_of("a", ALL) + rows_of("b", ALL) + [row for n in range(8) for row in rows_of(f"t{n}", NONE)]
    figures = Results(rows).figures()
    assert (figures.winner, figures.contenders) == (None, ("a", "b"))


def test_too_few_families_can_detect_nothing():
    assert detectable([list("abcde") * 50], 10) is None and detectable([list("abcdefgh"), ["i"]], 1) is None
    assert detectable([list("abcdef")], 1) is not None


@pytest.mark.parametrize(
    "bargain",
    [
        rows_of("bargain", "P P P P", metrics={"cost": 0.0}, stand_in=True),
        rows_of("bargain", "P P P P", metrics={"cost": 0.01}, has_price=False),
        rows_of("bargain", "P P P P", metrics={"cost": None}),
        rows_of("bargain", "P F F F", metrics={"cost": 0.001}),
    ],
)
def test_no_team_is_cheapest_for_lacking_a_price_or_by_failing(bargain):
    rows = rows_of("a", "P P P P", metrics={"cost": 2}) + rows_of("b", "P P P P", metrics={"cost": 1})
    assert "b cost least per success" in Results(rows + bargain).figures().evidence


def test_a_price_of_zero_is_a_price():
    rows = rows_of("a", "P P", metrics={"cost": 2}) + rows_of("local", "P P", has_price=True)
    assert "local cost least per success ($0)" in Results(rows).figures().evidence


def test_unplayed_episodes_are_not_free_instant_or_on_time():
    spent = {"cost": 1, "input_tokens": 100, "seconds": 60, "deadlines": 1, "deadlines_missed": 1}
    rows = rows_of("half", "P F", metrics=spent) + rows_of("half", "E E E E", metrics={"deadlines": 3})[2:]
    rows += rows_of("never", "E E E E") + rows_of("dear", "P F F F", metrics=spent | {"cost": 5})
    figures = Results(rows).figures()
    half, never = figures.score("half"), figures.score("never")
    assert (half.cost_per_episode, half.tokens_per_episode, half.seconds_per_episode) == (1, 100, 60)
    assert (half.cost_per_success.value, half.deadline_miss_rate.value) == (2, 1)
    assert {never.cost, never.cost_per_episode, never.cost_per_success, never.seconds_per_episode} == {None}
    charts = chart_data(figures, rows)["time"]
    assert all("never" in plot["unknown"] for kind in ("cost", "latency", "budget") for plot in charts[kind])
    assert [point["team"] for point in charts["cost"][0]["points"] if point["frontier"]] == ["half"]
    assert json.loads(Results(rows).to_json()) and "$0" not in str(Results(rows))


def test_one_name_for_two_configurations_is_not_pooled():
    rows = rows_of("a", "P", identity="1") + rows_of("a", "F F", identity="2")[1:]
    rows += rows_of("a", "F F F", identity="1", noise=True)[2:]
    scores = {(score.team, score.split): score.episodes for score in Results(rows).figures().scores}
    assert scores.pop(("a", "overall")) == 2
    assert scores == {("a", "time"): 1, ("a~2", "time"): 1, ("a", "time~2"): 1}


@pytest.mark.parametrize(
    ("new", "finding", "flips"),
    [
        ("P " * 19 + "F", "indistinguishable", 1),
        ("P " * 10 + NONE, "worse", 10),
        ("E " * 20, "unsettled", 0),
        ("E " * 10 + NONE, "worse", 10),
    ],
)
def test_a_drop_is_real_only_however_open_episodes_turn_out(new, finding, flips):
    [team] = diff_rows(rows_of("a", "P " * 20), rows_of("b", new)).teams
    assert (team.finding, len(team.flips)) == (finding, flips)
