"""A results folder takes more teams, scenarios and runs, and can be merged with another or compared with it."""

import json
import shutil
from pathlib import Path

import pytest
from run_support import errand, errand_file, errands, folder_content, onbeat, punctual, stored_rows, tardy, verdicts

from onbeat.evaluation import Experiment, Results, compare, diff, evaluate, merge, replay
from onbeat.protocols import InputError
from onbeat.teams import preset

RELEASED = Path(__file__).parent.parent / "released/v1"


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def played(run, *arguments, **options):
    states = []
    run(*arguments, progress=states.append, **options)
    return states[-1].total - states[-1].resumed


def teams(folder):
    return list(dict.fromkeys(row["team"] for row in stored_rows(folder)))


def test_a_study_that_grew_is_the_study_made_in_one_go():
    assert played(evaluate, punctual, errands(2), out="grown") == 2
    assert played(evaluate, punctual, errands(3), out="grown") == 1
    assert played(compare, [punctual, tardy], errands(3), out="grown") == 3
    assert played(compare, [punctual, tardy], errands(3), runs=3, out="grown") == 12
    compare([punctual, tardy], errands(3), runs=3, out="whole")
    assert folder_content(Path("grown")) == folder_content(Path("whole"))
    assert Path("grown/run.json").read_text() == Path("whole/run.json").read_text()


def test_asking_for_less_returns_that_much_and_loses_nothing():
    evaluate(punctual, errands(3), runs=2, out="out")
    before = folder_content(Path("out"))
    results = evaluate(punctual, errands(1), out="out")
    assert len(results.rows) == 1 and "Unfinished" not in str(results)
    assert folder_content(Path("out")) == before


def test_a_grid_takes_one_more_model_though_its_teams_get_longer_names():
    def grid(*models):
        return Experiment(scenarios="builtin:demo", limit=1, grid={"shapes": "single", "planner_models": models})

    assert played(compare, grid("rehearsal/2s"), out="out") == 1
    assert played(compare, grid("rehearsal/3s", "rehearsal/2s"), out="out") == 1
    assert teams("out") == ["single", "single rehearsal/3s"]
    assert "single has rehearsal/2s as its planner's model" in str(Results.load("out"))


def test_run_takes_another_model_and_shows_both():
    words = "run", errand_file(Path("errand.yaml")), "--team", "single", "--out", "out", "--model"
    assert onbeat(*words, "rehearsal/2s").status == 0
    second = onbeat(*words, "rehearsal/90s")
    assert second.status == 0 and "warning" not in second.err and "paired on" in second.out
    assert teams("out") == ["single", "single rehearsal/90s"] and "fail  single rehearsal/90s" in second.out
    assert all("Resuming: 1 of 1" in onbeat(*words, model).err for model in ("rehearsal/90s", "rehearsal/2s"))


def test_scenarios_whose_names_simplify_alike_keep_their_own_files():
    evaluate(punctual, errand("a b"), out="out")
    evaluate(punctual, errand("A-B", delay=5), out="out")
    rows = Results.load("out").rows
    assert [row.verdict for row in rows] == ["pass", "fail"]
    assert len({row.trace for row in rows}) == len({row.scenario_file for row in rows}) == 2


@pytest.mark.filterwarnings("ignore:.*no price was given")
def test_a_folder_of_the_first_release_grows():
    shutil.copytree(RELEASED, "v1")
    before = folder_content(Path("v1/results"))
    assert played(compare, "v1/experiment.toml", out="v1/results") == 0
    assert played(compare, "v1/experiment.toml", runs=2, out="v1/results") == 2
    assert played(evaluate, "oracle", ["v1/scenario.yaml", errand("new")], seed=7, out="v1/results") == 2
    after = folder_content(Path("v1/results"))
    assert all(after[name] == content for name, content in before.items() if name.startswith("traces"))
    assert teams("v1/results") == ["single", "mine", "oracle"]


def test_a_stored_study_with_identities_opens_and_grows():
    shutil.copytree(RELEASED.parent / "v2/study", "study")
    rows = [row.model_dump(mode="json") for row in Results.load("study").rows]
    for stored, row in zip(stored_rows("study"), rows, strict=True):
        assert all(row[key] == stored[key] for key in stored.keys() - {"metrics"}) and row["identity"]
    team = preset("single", "rehearsal/2s")
    assert played(evaluate, team, RELEASED / "scenario.yaml", runs=2, out="study") == 1
    assert teams("study") == ["oracle", "single"] and len(Results.load("study").figures().scores) == 2
    stored, found = json.loads((RELEASED.parent / "v2/diff.json").read_text()), diff("study", "study").model_dump()
    assert stored.keys() <= found.keys() and stored["teams"][0].keys() <= found["teams"][0].keys()


def as_first_release(folder):
    run = json.loads((path := Path(folder, "run.json")).read_text())
    for team in run["config"]["teams"].values():
        del team["identity"], team["holds"]
    path.write_text(json.dumps(run))


def test_old_rows_of_code_are_reused_only_if_it_captures_nothing():
    async def alone(world):
        await world.reply("No.")

    def saying(text):
        async def agent(world):
            await world.reply(text)

        return agent

    compare([alone, saying("No.")], [errand()], out="out")
    as_first_release("out")
    with pytest.warns(UserWarning, match="can't tell whether its code and state were the same"):
        assert played(compare, [alone, saying("Never.")], [errand()], out="out") == 1
    assert teams("out") == ["alone", "agent", "agent~2"]


@pytest.mark.slow
def test_merging_shards_gives_the_whole_study():
    evaluate(punctual, errands(3)[:2], out="a")
    evaluate(punctual, errands(3)[1:], out="b")
    evaluate(tardy, errands(3), out="c")
    compare([punctual, tardy], errands(3), out="whole")
    ran = onbeat("merge", "a", "b", "c", "--out", "merged")
    assert ran.status == 0 and Path("merged/report/index.html").exists()
    assert folder_content(Path("merged")) == folder_content(Path("whole"))
    assert played(compare, [punctual, tardy], errands(3), out="merged") == 0


def test_merging_keeps_namesakes_apart_and_their_traces_replay():
    for folder, model in (("a", "rehearsal/2s"), ("b", "rehearsal/90s")):
        evaluate(preset("single", model), errand(), out=folder)
    rows = merge(["b"], "a").rows
    assert [(row.team, row.verdict) for row in rows] == [("single", "pass"), ("single rehearsal/90s", "fail")]
    assert all(replay(Path("a", row.trace)).divergence is None for row in rows)


@pytest.mark.filterwarnings("ignore:The spending cap counts only")
def test_merging_prefers_a_played_episode_to_an_error():
    evaluate(punctual, errand(), out="a")
    shutil.copytree("a", "b")
    Path("a/results.jsonl").write_bytes(Results.load("a").rows[0].as_error("down").line())
    assert verdicts(merge(["a", "b"], "merged")) == ["pass"]


@pytest.mark.parametrize(
    ("scenario", "options", "words"),
    [(errand(), {"seed": 1}, "seed is 0"), (errand(), {"noise": True}, "noise"), (errand(delay=9), {}, "versions")],
)
def test_merging_other_conditions_is_refused_before_anything_is_copied(scenario, options, words):
    evaluate(punctual, errand(), out="a")
    evaluate(tardy, scenario, out="b", **options)
    with pytest.raises(InputError, match=words):
        merge(["a", "b"], "merged")
    assert not list(Path("merged").rglob("*.json*"))


def test_diff_fails_on_a_real_drop_only_and_lists_what_flipped():
    evaluate(punctual, errands(8), out="old")
    evaluate(tardy, errands(8), out="new")
    ran = onbeat("diff", "old", "new", "--fail-on-regression")
    assert ran.status == 1 and "100% -> 0%" in ran.out and ran.out.count("broke") == 8 and "late" in ran.out
    assert onbeat("diff", "old", "new").status == onbeat("diff", "new", "old", "--fail-on-regression").status == 0
    assert json.loads(onbeat("diff", "old", "new", "--json").out)["regressed"] is True
    assert onbeat("diff", "old", "nowhere").status == 2


def test_diff_checks_a_changed_team_that_was_played_into_a_used_folder():
    evaluate(punctual, errands(8), out="old")
    shutil.copytree("old", "new")
    evaluate(tardy, errands(8), out="new")
    ran = onbeat("diff", "old", "new", "--fail-on-regression")
    assert ran.status == 1 and "Regression: tardy." in ran.out
    assert onbeat("report", "new", "--against", "old").status == 0


def test_diff_says_what_else_changed():
    evaluate(punctual, errand(), out="old")
    evaluate(punctual, errand(delay=5), seed=1, out="new")
    found = diff("old", "new")
    notes = " ".join(found.notes)
    assert not found.regressed and all(words in notes for words in ("seed", "edited", "no drop can be told"))


@pytest.mark.parametrize(("target", "status"), [("50%", 0), ("0.5", 0), ("51", 1), ("0.6", 1), ("101", 2), ("x", 2)])
def test_fail_under(target, status):
    files = errand_file(Path("slow.yaml"), "slow"), errand_file(Path("quick.yaml"), "quick", 5)
    Path("team.py").write_text("from run_support import *\nasync def agent(world):\n    await punctual(world)\n")
    assert onbeat("run", *files, "--team", "team.py:agent", "--fail-under", target).status == status


def test_a_dry_run_says_what_the_design_can_detect():
    Path("e.toml").write_text('scenarios = "builtin:time"\n[teams]\na = "oracle"\nb = "oracle"\n')
    assert "is detected four times in five" in onbeat("compare", "e.toml", "--dry-run").out
    assert "can detect no difference" in onbeat("compare", "e.toml", "--dry-run", "--limit", "4").err
