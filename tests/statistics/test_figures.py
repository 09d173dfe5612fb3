import csv
import io
import json
import random
import subprocess
import sys

import pytest
from made_up import late_reply, rows_of, save_run

from onbeat.evaluation.figures import Figures
from onbeat.evaluation.figures.flat import TABLES
from onbeat.evaluation.results.results import Results
from onbeat.protocols import InputError

STRONG, WEAK = "PPP " * 28 + "PPF FFF", "PFF FFF FFF " * 10


def score_of(outcomes, **fields):
    return Results(rows_of("a", outcomes, **fields)).figures().score("a")


def words(results):
    return " ".join(str(results).split())


def test_overall_weighs_splits_equally_whatever_their_size():
    rows = rows_of("a", "P " * 90, split="search") + rows_of("a", "P F F F F " * 2, split="time")
    overall = Results(rows).figures().score("a")
    assert (overall.split, overall.passed, overall.pass_at_1.value) == ("overall", 92, pytest.approx(0.6))


def test_a_users_split_named_overall_stays_apart_from_the_real_one():
    figures = Results(rows_of("a", "P", split="overall") + rows_of("a", "F")).figures()
    assert {s.split: s.pass_at_1.value for s in figures.scores} == {"overall (split)": 1, "time": 0, "overall": 0.5}


def test_repeats_that_agree_add_no_certainty():
    once, often = score_of("P P P F " * 5).pass_at_1, score_of("PPPPP PPPPP PPPPP FFFFF " * 5).pass_at_1
    assert (often.low, often.high) == pytest.approx((once.low, once.high))


def test_a_perfect_score_on_ten_families_is_worth_ten_trials_and_a_failure_does_not_shrink_that_to_nothing():
    families = {"family": lambda index: f"family-{index % 10}"}
    perfect, flawed = score_of("PPP " * 160, **families), score_of("PPP " * 159 + "PPF", **families)
    assert perfect.pass_at_1.low == pytest.approx(score_of("P " * 10).pass_at_1.low)
    assert perfect.pass_at_1.low < flawed.pass_at_1.low < 0.85


def test_a_split_in_which_all_pass_brings_its_doubt_into_the_overall_figures():
    rows = [row for team in "ab" for row in rows_of(team, "P " * 8, split="search")]
    figures = Results(rows + rows_of("a", "P F " * 200) + rows_of("b", "P F F F " * 100)).figures()
    overall, doubt = figures.score("a").pass_at_1, 1 - figures.score("a", "search").pass_at_1.low
    assert overall.value - overall.low >= doubt / 2 - 1e-9
    findings = {item.split: item.finding for item in figures.differences}
    assert (findings["time"], findings["overall"]) == ("better", "indistinguishable")


@pytest.mark.slow
def test_a_finding_never_stands_beside_an_interval_that_holds_zero():
    rng, findings = random.Random(0), set()
    for _ in range(150):
        rows = []
        for split in rng.choice(["x", "xy"]):
            size = rng.randint(2, 25)
            for team in "ab":
                chance = rng.choice([0, 0.2, 0.8, 1])
                rows += rows_of(team, " ".join("FP"[rng.random() < chance] for _ in range(size)), split=split)
        for item in Results(rows).figures().differences:
            findings.add(item.finding)
            assert item.p_value >= 0.05 or not item.difference.low <= 0 <= item.difference.high
    assert findings == {"better", "indistinguishable"}


def test_teams_that_agree_everywhere_may_still_differ():
    figures = Results(rows_of("a", "P " * 10) + rows_of("b", "P " * 10)).figures()
    (found,) = figures.differences
    assert figures.conclusion == "The data can't tell a apart from b."
    assert (found.difference.value, found.finding) == (0, "indistinguishable")
    assert found.difference.low < -0.25 and found.difference.high > 0.25


def test_a_clear_lead_makes_a_winner():
    results = Results(rows_of("weak", WEAK) + rows_of("strong", STRONG))
    assert results.figures().winner == "strong"
    assert "strong passes most often. It passes 96% of 90 episodes" in words(results)


def test_a_lead_over_some_teams_makes_no_winner_and_names_the_cheaper_of_the_rest():
    rows = rows_of("weak", WEAK, metrics={"cost": 0.001}) + rows_of("strong", STRONG, metrics={"cost": 1})
    results = Results(rows + rows_of("close", STRONG.replace("PPF", "PFF"), metrics={"cost": 0.1}))
    assert results.figures().winner is None
    assert results.figures().conclusion == "There is no clear winner: 2 of the 3 teams may be best."
    assert "beats 1 team, but the data can't tell it apart from close" in words(results)
    assert "close cost least per success ($0.11)" in words(results)


@pytest.mark.parametrize(("letter", "count"), [("U", "1 undecided"), ("E", "1 error")])
def test_one_open_episode_makes_a_range_and_withholds_the_winner(letter, count):
    results = Results(rows_of("strong", STRONG) + rows_of("weak", letter + WEAK[1:]))
    figures, rate = results.figures(), results.figures().score("weak").pass_at_1
    assert (rate.value, rate.least, rate.most, rate.of) == (None, pytest.approx(9 / 90), pytest.approx(10 / 90), 90)
    assert figures.winner is None and figures.conclusion.startswith("No winner yet")
    assert [(item.finding, item.p_value) for item in figures.differences] == [("unsettled", None)]
    assert "10-11%" in str(results) and count in str(results)


def test_an_open_range_has_an_interval_around_both_its_ends():
    unsure, failed, passed = (score_of(f"P F {letter} " * 10).pass_at_1 for letter in "UFP")
    assert (unsure.low, unsure.high) == (failed.low, passed.high)


def test_a_team_that_lacks_a_split_has_no_overall_score_and_nobody_wins():
    rows = rows_of("a", STRONG) + rows_of("b", WEAK) + rows_of("b", WEAK, split="search")
    figures = Results(rows).figures()
    assert figures.winner is None and "a did not meet every split" in figures.evidence
    with pytest.raises(KeyError, match="no score for 'a' on 'overall'"):
        figures.score("a")


def test_teams_are_paired_on_the_scenarios_that_both_met():
    (found,) = Results(rows_of("a", "P P") + rows_of("b", "P F F F F")).figures().differences
    assert (found.difference.value, found.difference.of) == (0.5, 2)


def test_the_price_of_a_success_includes_the_failures():
    score = score_of("P F F P", metrics={"input_tokens": 90, "output_tokens": 10, "cost": 0.5})
    assert (score.tokens_per_success.value, score.cost_per_success.value) == (200, 1)
    unsure = score_of("U F", metrics={"cost": 0.5}).cost_per_success
    assert (unsure.least, unsure.most, unsure.value) == (1, None, None)
    assert score_of("F F", metrics={"cost": 0.5}).cost_per_success is None


def test_unknown_cost_stays_unknown():
    rows = rows_of("a", "P", metrics={"cost": None}) + rows_of("a", "P", split="search", metrics={"cost": 2})
    results = Results(rows)
    assert [(s.split, s.cost) for s in results.figures().scores] == [("search", 2), ("time", None), ("overall", None)]
    assert results.figures().score("a").cost_per_success is None
    assert str(results).count("  unknown") == 2


def test_timing_rates_pool_their_counts_and_leave_out_an_episode_that_broke():
    counts = {"deadlines": 4, "deadlines_missed": 1, "writes": 5, "stale_writes": 1}
    score = score_of("F E", metrics=counts | {"interrupts": 2, "interrupts_handled": 1})
    rates = [score.deadline_miss_rate, score.stale_action_rate, score.interrupt_accuracy]
    assert [(rate.least, rate.most, rate.of) for rate in rates] == [(0.25, 0.25, 4), (0.2, 0.2, 5), (0.5, 0.5, 2)]
    assert score_of("P").deadline_miss_rate is None


def test_gain_is_over_the_single_agent_with_the_same_model_and_latency():
    def team(name, outcomes, shape, model="big", latency=""):
        return rows_of(name, outcomes, shape=shape, planner_model=model, latency=latency)

    rows = team("single", "P P F F", "single") + team("small single", "F F F F", "single", model="small")
    rows += rows_of("a mixed single", "F F F F", shape="single", planner_model="big", executor_model="small")
    rows += team("up", "P P P F", "routed") + team("down", "F F F F", "planner")
    figures = Results(rows + team("instant", "P P P P", "routed", latency="instant")).figures()
    gains = {score.team: (score.baseline, score.gain.value) for score in figures.scores if score.gain}
    assert gains == {"up": ("single", 0.25), "down": ("single", -0.5)}
    assert "gains most" not in figures.evidence
    rows = team("single", WEAK, "single") + team("up", STRONG, "routed") + team("level", WEAK, "planner")
    assert "up gains most over a single agent on its model: 84 points" in Results(rows).figures().evidence


def test_spending_and_lateness_add_up_over_episodes(tmp_path):
    score = Results.load(save_run(tmp_path, rows_of("a", "F F", cause="late"), late_reply())).figures().score("a")
    assert (score.fast_share, score.deep_share) == pytest.approx((1 / 3, 2 / 3))
    assert [(part.role, part.tier, part.calls, part.seconds) for part in score.spend] == [
        ("planner", "deep", 4, 80), ("planner", "fast", 2, 6), ("Emails", "only", 2, 40),
    ]  # fmt: skip
    assert (score.causes, score.lateness.writes, score.lateness.late_by, score.lateness.waiting) == (
        {"late": 2},
        2,
        13,
        1,
    )


def test_the_order_of_rows_changes_no_figure():
    rows = [row for team in "abc" for split in "xy" for row in rows_of(team, WEAK, split=split, metrics={"cost": 0.1})]
    assert Results(random.Random(0).sample(rows, len(rows))).to_json() == Results(rows).to_json()


def test_two_rows_for_one_episode_are_refused():
    with pytest.raises(InputError, match="own name"):
        Results(rows_of("a", "P") * 2)


def test_an_unfinished_folder_says_so(tmp_path):
    (save_run(tmp_path, rows_of("a", "P F")) / "run.json").write_text('{"episodes": 10}')
    assert "2 of 10 planned episodes" in words(Results.load(tmp_path))


def test_the_table_labels_stand_ins_and_built_in_splits_and_nothing_else():
    labelled = {"stand_in": True, "model_written": True}
    rows = rows_of("a", STRONG, **labelled) + rows_of("b", WEAK, **labelled)
    assert "time (30 scenarios; rehearsal; model-written, not Gaia2)" in str(Results(rows))
    assert "paired on time; rehearsal; model-written, not Gaia2" in str(Results(rows))
    real = str(Results(rows_of("a", STRONG))).lower()
    assert "rehearsal" not in real and "model-written" not in real


def test_the_table_fits_100_columns_and_holds_no_control_character():
    metrics = {"input_tokens": 123456, "cost": 0.000123, "deadlines": 3, "deadlines_missed": 1}
    names = ["short", "routed anthropic/claude-opus-4-6 executors=openai/gpt-5-mini " * 3, "\x1b[2J\nevil"]
    text = str(Results(row for name in names for row in rows_of(name, "PUE FEU " * 200, metrics=metrics)))
    assert max(map(len, text.split("\n"))) <= 100
    assert "\x1b" not in text and r"\x1b[2J\nevil" in text


def test_rounding_never_hides_the_only_failure():
    assert "99.8%" in str(Results(rows_of("a", "P " * 499 + "F")))


def test_json_csv_and_frame_hold_the_same_figures(tmp_path):
    results = Results.load(save_run(tmp_path, rows_of("a", STRONG) + rows_of("b", WEAK), late_reply()))
    stored = json.loads(results.to_json())
    assert (stored["format"], stored["version"]) == ("onbeat-figures", 1)
    assert Figures.model_validate(stored) == results.figures()
    lines = list(csv.DictReader(io.StringIO(results.to_csv())))
    lows = [score["pass_at_1"]["low"] for score in stored["scores"]]
    assert [float(line["pass_at_1_low"]) for line in lines] == lows == list(results.to_frame()["pass_at_1_low"])
    for table in TABLES:
        header, *lines = csv.reader(io.StringIO(results.to_csv(table=table)))
        frame = results.to_frame(table)
        assert lines and (header, len(lines)) == (list(frame.columns), len(frame))
        assert Results([]).to_csv(table=table) == results.to_csv(table=table).partition("\n")[0] + "\n"
    with pytest.raises(InputError, match="Choose one of: scores"):
        results.to_csv(table="score")


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "＝1"])
def test_a_formula_in_a_csv_cell_stays_text(text, tmp_path):
    results = Results(rows_of(text, "P F", reason=text) + rows_of("b", "P F"))
    results.to_csv(tmp_path / "episodes.csv", table="episodes")
    with open(tmp_path / "episodes.csv", encoding="utf-8", newline="") as file:
        first = next(csv.DictReader(file))
    assert first["team"] == first["reason"] == f"'{text}"
    assert float(next(csv.DictReader(io.StringIO(results.to_csv(table="differences"))))["difference_low"]) < 0


@pytest.mark.slow
def test_the_table_imports_no_heavy_library():
    script = (
        "import sys; from onbeat.evaluation import Results, Row\n"
        "str(Results(Row(scenario_id=str(n), team='a', verdict='pass' if n else 'fail') for n in range(5)))\n"
        "print([name for name in ('scipy.stats', 'pandas', 'plotly', 'jinja2') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "[]\n"
