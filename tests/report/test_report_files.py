import json
import re
import shutil

import pytest
from made_up import late_reply, rows_of, save_run

from onbeat.cli import main
from onbeat.evaluation.results.results import Results
from onbeat.protocols import InputError


def data_of(page):
    script = (page.parent / "assets/data.js").read_text()
    return json.loads(json.loads(script[script.index("(") + 1 : script.rindex(")")]))


def episodes_of(page):
    index = data_of(page)["episodes"]
    return [dict(zip(index["columns"], row, strict=True)) for row in index["rows"]]


def charts_of(rows, folder):
    return data_of(Results(rows).report(folder))["charts"][0]


@pytest.fixture
def run(tmp_path):
    return save_run(tmp_path / "run", rows_of("a", "P F") + rows_of("b", "F F"), late_reply())


def test_the_command_prints_the_table_and_writes_a_page_whose_links_are_all_beside_it(run, capsys):
    assert main(["report", str(run)]) == 0
    page = run / "report/index.html"
    assert capsys.readouterr().out == f"{Results.load(run)}\n\nReport: {page}\n"
    links = set(re.findall(r'(?:src|href)="([^"]+)"', page.read_text(encoding="utf-8"))) - {"data:,"}
    assert {"assets/plotly.min.js", "figures.json", "episodes.csv"} <= links
    assert [link for link in links if not (page.parent / link).is_file()] == []


def test_figures_can_be_printed_without_writing_anything(run, capsys):
    assert main(["report", str(run), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["scores"][0]["team"] == "a"
    assert main(["report", str(run / "results.jsonl"), "--csv", "spend"]) == 0
    assert capsys.readouterr().out == Results.load(run).to_csv(table="spend")
    assert not (run / "report").exists()


def test_a_second_report_repacks_only_a_trace_that_changed(run):
    packed = Results.load(run).report().parent / "episodes"
    (first,) = packed.iterdir()
    written = first.stat().st_mtime_ns
    (packed / "mine.txt").write_text("keep")
    Results.load(run).report()
    assert first.stat().st_mtime_ns == written
    late_reply("Judged again, and longer").save(run / "traces/one.jsonl")
    (entry, *_) = episodes_of(Results.load(run).report())
    assert {path.name for path in packed.iterdir()} == {f"{entry['file']}.js", "mine.txt"} and not first.exists()


def test_an_unusable_trace_costs_only_its_own_timeline(run):
    shutil.copy(run / "traces/one.jsonl", run.parent / "outside.jsonl")
    (run / "traces/junk.jsonl").write_text("junk")
    (run / "traces/new.jsonl").write_text('{"format":"onbeat-trace","version":99,"start_time":0}')
    problems = {
        "traces/one.jsonl": "", "traces/gone.jsonl": "can't read", "traces/junk.jsonl": "no onbeat trace",
        "traces/new.jsonl": "Upgrade onbeat", "../outside.jsonl": "outside the results folder", None: "No trace",
    }  # fmt: skip
    rows = [row for at, trace in enumerate(problems) for row in rows_of(str(at), "F", trace=trace)]
    for entry, problem in zip(episodes_of(Results(rows, run).report()), problems.values(), strict=True):
        assert problem in entry["problem"] and (entry["file"] is None) == bool(problem)


def test_traces_with_no_rows_are_listed_and_other_files_named(tmp_path, capsys):
    live = late_reply()
    live.verdict = None
    live.save(tmp_path / "chat.jsonl")
    (tmp_path / "chat.jsonl").chmod(0o600)
    (tmp_path / "notes.jsonl").write_text("{}\n")
    assert main(["report", str(tmp_path)]) == 0
    (entry,) = episodes_of(tmp_path / "report/index.html")
    assert (entry["scenario"], entry["verdict"], entry["reason"], entry["calls"]) == ("chat", "", "Answer Ana.", 4)
    assert (tmp_path / "report").stat().st_mode & 0o077 == 0
    assert "notes.jsonl, line 1" in capsys.readouterr().err
    assert main(["report", str(tmp_path / "chat.jsonl")]) == 0
    assert (tmp_path / "chat-report/index.html").is_file()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "no such file or folder"),
        (["empty"], "no results.jsonl and no traces"),
        (["site/index.html"], "no onbeat trace"),
        (["run/traces", "--json"], "figures need a results.jsonl"),
        (["run", "--out", "site"], "left as it is"),
        (["run", "--out", "sheets"], "left as it is"),
        (["run", "--out", "site/index.html"], "this is a file"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(arguments, message, run, monkeypatch, capsys):
    monkeypatch.chdir(run.parent)
    (run.parent / "empty").mkdir()
    (run.parent / "site").mkdir()
    (run.parent / "site/index.html").write_text("mine")
    (run.parent / "sheets").mkdir()
    (run.parent / "sheets/scores.csv").write_text("mine")
    before = sorted(run.parent.rglob("*"))
    assert main(["report", *arguments]) == 2
    assert message in capsys.readouterr().err
    assert sorted(run.parent.rglob("*")) == before and (run.parent / "site/index.html").read_text() == "mine"


def test_results_with_no_folder_ask_for_one_and_no_rows_still_make_a_page(tmp_path):
    with pytest.raises(InputError, match="no folder"):
        Results([]).report()
    assert "No episode has ended yet" in Results([]).report(tmp_path).read_text(encoding="utf-8")


def test_the_frontier_never_falls_and_holds_no_unknown_cost(tmp_path):
    teams = {
        "cheap": ("P F F F", 1), "best": ("P P P F", 3), "wasteful": ("P P F F", 4), "twin": ("P P P F", 3),
        "unsure": ("U U U U", 5), "unpriced": ("P P P P", None),
    }  # fmt: skip
    rows = [row for team, (outcomes, cost) in teams.items() for row in rows_of(team, outcomes, metrics={"cost": cost})]
    plot = charts_of(rows, tmp_path)["cost"][0]
    assert {point["team"] for point in plot["points"] if point["frontier"]} == {"cheap", "best", "twin"}
    assert plot["unknown"] == ["unpriced"]


def test_the_heat_map_gives_every_team_a_cell_of_its_own(tmp_path):
    mixes = [("big", "big"), ("big", "small"), ("small", "big"), ("small", "small"), ("small", "small"), ("big", "")]
    rows = [
        row
        for at, (planner, executor) in enumerate(mixes)
        for row in rows_of(str(at), "P " * at + "F " * (5 - at), planner_model=planner, executor_model=executor)
    ]
    plot = charts_of(rows, tmp_path)["heatmap"]
    assert len({(cell["row"], cell["column"]) for cell in plot["cells"]}) == len(mixes)
    for cell in plot["cells"]:
        planner, executor = mixes[int(cell["team"])]
        assert plot["planners"][cell["row"]]["model"] == planner
        assert plot["executors"][cell["column"]] == (executor or "no executors")
        assert cell["value"] == int(cell["team"]) / 5


def test_the_heat_map_sets_shapes_across_where_executors_share_the_planners_model(tmp_path):
    rows = [
        row
        for model in ("big", "small")
        for shape, executor in {"single": "", "routed": model}.items()
        for row in rows_of(shape + model, "P", shape=shape, planner_model=model, executor_model=executor)
    ]
    plot = charts_of(rows, tmp_path)["heatmap"]
    assert ([planner["model"] for planner in plot["planners"]], plot["executors"]) == (
        ["big", "small"],
        ["routed", "single"],
    )


def test_a_budget_curve_counts_passes_within_each_budget_and_ends_at_pass_at_1(tmp_path):
    rows = rows_of("a", "P", metrics={"cost": 1}) + rows_of("a", "P F F F", split="search", metrics={"cost": 2})
    (curve,) = charts_of(rows, tmp_path)["budget"][0]["curves"]
    assert list(zip(curve["x"], curve["y"], strict=True))[1:3] == [(1, 0.5), (2, 0.625)]
    assert (curve["y"][0], curve["y"][-1]) == (0, Results(rows).figures().score("a").pass_at_1.value)


def test_a_sweep_over_a_limit_is_drawn_as_measured(tmp_path):
    limits = {"steps=20": "P P", "steps=5": "P F"}
    rows = [row for limit, words in limits.items() for row in rows_of(limit, words, budget=limit, shape="routed")]
    assert charts_of(rows, tmp_path)["budget"][0]["curves"] == [{"team": "routed", "x": [5, 20], "y": [0.5, 1]}]


@pytest.mark.parametrize("earlier", ["nothing", "an open folder", "an open report"])
@pytest.mark.parametrize("source", ["", "traces"], ids=["results", "traces"])
@pytest.mark.slow
def test_no_file_of_a_report_of_private_traces_is_open_to_others(run, source, earlier):
    out = run.parent / "site"
    if earlier != "nothing":
        out.mkdir(0o755)
    if earlier == "an open report":
        assert main(["report", str(run / source), "--out", str(out)]) == 0
    (run / "traces/one.jsonl").chmod(0o600)
    assert main(["report", str(run / source), "--out", str(out)]) == 0
    assert [path for path in out.rglob("*") if path.stat().st_mode & 0o077] == []


def test_blame_is_printed_for_each_failure_and_summed(run, capsys):
    assert main(["report", str(run), "--blame"]) == 0
    out = capsys.readouterr().out
    assert out.count("The reply was 13 s late") == 3 and re.search(r"\n-  +-  +unclear +3\n", out)
    assert not (run / "report").exists()
