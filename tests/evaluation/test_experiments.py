import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from run_support import errand_file, onbeat, stored_rows

from onbeat.evaluation import Experiment, compare
from onbeat.protocols import InputError
from onbeat.teams import preset

RECIPES = Path(__file__).parents[2] / "recipes"
HEAD = 'scenarios = "errand.yaml"\n'
GRID = '[grid]\nplanner_models = "rehearsal/1s"\n'


@pytest.fixture
def write(tmp_path):
    errand_file(tmp_path / "errand.yaml")

    def write(text):
        (tmp_path / "experiment.toml").write_text(text)
        return tmp_path / "experiment.toml"

    return write


def teams(path, **changes):
    return [entrant.name for entrant in Experiment.load(path).replace(**changes).plan().entrants]


def test_combinations_that_make_the_same_team_run_once(write):
    path = write(
        HEAD
        + """[models]
        big = "rehearsal/20s"
        small = "rehearsal/2s"
        [grid]
        shapes = ["single", "Planner", "routed", "oracle", "single"]
        planner_models = "big"
        executor_models = ["big", "small", "none"]
        fast_models = ["none", "small"]"""
    )
    assert teams(path) == [
        "single", "planner", "planner executors=small", "routed",
        "routed fast=small", "routed executors=small", "routed executors=small fast=small", "oracle",
    ]  # fmt: skip
    assert teams(path, a2a=1)[:2] == ["single", "single executors=small"]  # its app agents' model now matters


def test_latencies_and_budgets_multiply_every_team_and_take_effect(write, tmp_path):
    (tmp_path / "mine.toml").write_text(preset("single", "rehearsal/100s").to_toml())
    path = write(HEAD + '[grid]\nlatencies = ["measured", 2]\nbudgets = [{}, {steps = 1}]\n[teams]\nmine = "mine.toml"')
    rows = compare(path).rows
    assert [(row.team, row.latency, row.budget, row.verdict) for row in rows] == [
        ("mine measured", "measured", "", "fail"),
        ("mine measured steps=1", "measured", "steps=1", "fail"),
        ("mine 2s", "2s", "", "pass"),
        ("mine 2s steps=1", "2s", "steps=1", "fail"),
    ]
    assert {row.shape for row in rows} == {"single"}


def test_an_experiment_can_be_written_in_python(tmp_path):
    experiment = Experiment(
        scenarios=[errand_file(tmp_path / "errand.yaml")],
        teams={"best": {"model": "rehearsal/20s", "fast_model": "rehearsal/2s"}, "check": "oracle"},
    )
    results = compare(experiment, runs=2, out=tmp_path / "out")
    assert [(row.team, row.shape, row.verdict) for row in results.rows] == [
        ("best", "routed", "pass"), ("check", "oracle", "pass"),
    ] * 2  # fmt: skip
    assert (tmp_path / "out/report/index.html").is_file()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("version = 2\nfuture = 1", "reads version 1, not 2"),
        (GRID, "scenarios: Field required"),
        (HEAD, "no team to run"),
        (HEAD + "run = 3\n" + GRID, "run: unknown key"),
        (HEAD + "runs = true\n" + GRID, "runs: give a number"),
        (HEAD + GRID + "runs = 3", "grid.runs: unknown key; this belongs at the top"),
        (HEAD + GRID + "[teams]\nlimit = 3", "teams.limit: this belongs at the top"),
        (HEAD + '[grid]\nplanner_model = "a/b"', "did you mean planner_models"),
        (HEAD + GRID + '[models]\nbig = {name = "a/b", price = 1}', "did you mean input_price or output_price?"),
        (HEAD + GRID + 'shapes = ["solo"]', "grid.shapes.0: 'solo' is no shape"),
        (HEAD + GRID + 'latencies = ["quick"]', "grid.latencies.0: 'quick' is no latency mode"),
        (HEAD + GRID + "budgets = [{dollars = 1}]", "grid.budgets.0.dollars: unknown key"),
        (HEAD + '[grid]\nshapes = "single"', "'planner_models' is missing"),
        (HEAD + '[models]\nbig = "rehearsal/1s"\n[grid]\nplanner_models = "bog"', "'bog' is neither"),
        (HEAD + '[teams.mine]\nshape = "single"', "teams.mine: a single team needs a model"),
        (HEAD + '[teams.mine]\nfile = "a.toml"\nmodel = "a/b"', "not both"),
        (HEAD + '[teams]\nmine = "absent.toml"', "absent.toml: can't read it"),
        (HEAD + GRID + "[providers.openai]\nconcurrency = 0", "providers.openai.concurrency"),
        ('scenarios = "absent.yaml"\n' + GRID, "absent.yaml: no such file"),
        (HEAD + GRID + f"latencies = {list(range(50))}\nfast_models = {['a/b'] * 50}", "2,500 teams are more than"),
        (HEAD + "[grid", "not valid TOML"),
    ],
)
def test_a_wrong_file_is_refused_with_the_file_and_the_place(write, tmp_path, text, words):
    ran = onbeat("compare", write(text), "--out", tmp_path / "out")
    assert ran.status == 2 and "experiment.toml" in ran.err and words in ran.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(write, encoding):
    path = write(text := HEAD + 'version = "1"\ntimeout = "00:01:30"\nnotifications = "HIGH"\n' + GRID)
    plain = Experiment.load(path)
    path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert Experiment.load(path) == plain and (plain.timeout, plain.notifications) == (90, "high")


def test_only_a_model_that_the_experiment_has_can_be_swapped():
    with pytest.raises(InputError, match=r"no model 'big'\. It has: strong, light, judge"):
        Experiment.load(RECIPES / "paper_time.toml").replace(models={"big": "rehearsal/1s"})


def test_a_dry_run_gives_the_count_and_a_cost_and_writes_nothing(write, tmp_path):
    model = '[models]\ndear = { name = "rehearsal/5s", input_price = 1000, output_price = 2000 }\n'
    path = write(HEAD + "runs = 4\n" + model + '[grid]\nshapes = ["single", "planner"]\nplanner_models = "dear"')
    ran = onbeat("compare", path, "--dry-run", "--out", tmp_path / "out")
    assert ran.status == 0 and ran.out.startswith("8 episodes") and not (tmp_path / "out").exists()
    estimate = float(re.search(r"Rough cost: \$([\d.]+\d)", ran.out)[1])
    assert 1 < estimate == pytest.approx(sum(row.spent for row in compare(path).rows), rel=0.05)


def test_a_rehearsal_model_is_never_silently_free_beside_priced_ones(write):
    def dry_run(prices):
        models = f'[models]\ndear = {{ name = "rehearsal/5s", {prices} }}\n'
        grid = GRID + 'shapes = ["planner"]\nexecutor_models = "dear"'
        return onbeat("compare", write(HEAD + models + grid), "--dry-run")

    half, mixed = dry_run("input_price = 3"), dry_run("input_price = 0.003, output_price = 0.015")
    assert half.status == 2 and "rehearsal/5s has half a price" in half.err
    assert mixed.status == 0 and "rehearsal/1s: no price was given" in mixed.err
    assert float(re.search(r"Rough cost: \$([\d.]+\d)", mixed.out)[1]) > 0


@pytest.mark.parametrize(
    ("recipe", "names"),
    [
        ("paper_time", ["strong measured", "strong instant", "light measured", "light instant"]),
        ("paper_agent2agent", ["strong", "strong executors=light", "light executors=strong", "light"]),
    ],
)
@pytest.mark.slow
def test_the_papers_experiments_can_be_rehearsed_as_their_comments_say(tmp_path, recipe, names):
    flags = re.search(r"^#\s+(--model .*)$", (path := RECIPES / f"{recipe}.toml").read_text(), re.MULTILINE)[1]
    assert onbeat("compare", path, *shlex.split(flags), "--limit", 1, "--out", tmp_path).status == 0
    rows = stored_rows(tmp_path)
    assert [row["team"] for row in rows] == [f"single {name}" for name in names] * 3
    assert [row["verdict"] == "pass" for row in rows[:4]] == [recipe != "paper_time", True, True, True]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["paper_time", "paper_agent2agent"])
def test_the_papers_experiments_name_models_with_known_prices(recipe):
    ran = onbeat(
        "compare", RECIPES / f"{recipe}.toml", "--dry-run", "--scenarios", "builtin:agent2agent", "--max-cost", 1
    )
    assert ran.status == 0 and "1,920 episodes" in ran.out and "unknown" not in ran.out and "$0.00" not in ran.out


@pytest.mark.slow
def test_the_demo_compares_four_shapes_on_both_splits_and_can_run_twice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    full, brief = (onbeat("compare", RECIPES / "demo.toml", "--limit", 1, *flags) for flags in ([], ["--brief"]))
    for ran, place in ((full, -1), (brief, 0)):
        assert ran.status == 0 and "rehearsal" in ran.out.lower() and "model-written" in ran.out
        assert Path(ran.out.splitlines()[place].removeprefix("Report: ")).is_file()
    answer = brief.out.split("\n\n")[-1]
    assert answer.startswith("In rehearsal") and answer in full.out and len(brief.out.splitlines()) <= 24
    first, second = map(stored_rows, Path("onbeat-results").iterdir())
    assert first == second and {row["shape"] for row in first} == {"single", "single-timed", "planner", "routed"}
    assert {row["split"] for row in first} == {"builtin:time-hard", "builtin:agent2agent-hard"}


@pytest.mark.parametrize(
    "count", [pytest.param(2000, marks=pytest.mark.slow), pytest.param(20_000, marks=pytest.mark.exhaustive)]
)
@pytest.mark.skipif(sys.platform != "linux", reason="needs limits on memory and time")
def test_any_experiment_file_gives_a_plan_or_a_clear_error(write, tmp_path, count):
    script = Path(__file__).with_name("fuzz_experiments.py")
    ran = subprocess.run([sys.executable, script, str(count)], cwd=tmp_path, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr[-3000:] + (tmp_path / "fuzzed.toml").read_text(errors="replace")[:3000]
    assert min(json.loads(ran.stdout).values()) > count / 50
