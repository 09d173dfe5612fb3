"""What the hard splits hold, and how users pick families and fresh seeds."""

import json
import pickle
import re
import statistics
from collections import Counter

import pytest
from suite.test_catalog import digest

from onbeat.cli.main import main
from onbeat.evaluation import evaluate
from onbeat.evaluation.suite import builtin_scenarios
from onbeat.evaluation.suite.catalog import HARD_SPLITS
from onbeat.protocols.errors import InputError

# A change to any hard scenario needs a new VERSION in evaluation/suite/catalog.py, and its digest here.
DIGESTS = {"1": "cfb2ce3e45532547"}


@pytest.fixture(scope="module", params=HARD_SPLITS)
def split(request):
    refs = builtin_scenarios(request.param)
    return request.param, refs, [ref.loader() for ref in refs]


def task(scenario):
    return scenario.events[0].args["content"]


def app_writes(scenario):
    return [event for event in scenario.events if event.kind == "expected" and not event.ends_turn]


@pytest.mark.slow
def test_the_hard_splits_change_only_with_their_version():
    refs = [ref for name in HARD_SPLITS for ref in builtin_scenarios(name)]
    (version,) = {ref.revision for ref in refs}
    assert digest(refs) == DIGESTS[version]


def test_a_split_has_forty_families_of_two_to_four_mechanisms_and_long_tasks(split):
    name, refs, scenarios = split
    assert len({ref.id for ref in refs}) == 160
    assert set(Counter(ref.family for ref in refs).values()) == {4}
    assert len({ref.family for ref in refs[:40]}) == 40
    assert {len(family.mechanisms) for family in HARD_SPLITS[name][1]} <= {2, 3, 4}
    assert statistics.median(len(app_writes(scenario)) for scenario in scenarios) >= 6
    assert {(ref.split, ref.a2a) for ref in refs} == {(f"builtin:{name}", float(name == "agent2agent-hard"))}


def test_twins_share_their_words_their_world_and_their_cluster_but_not_their_events(split):
    by_id = {scenario.id: scenario for scenario in split[2]}
    pairs = [(scenario, by_id[key[:-1] + "b"]) for key, scenario in by_id.items() if key.endswith("a")]
    assert len({(task(one), one.apps) for one, _ in pairs}) == len(pairs) == 80
    for one, other in pairs:
        assert (task(one), one.apps, one.start_time, one.seed) == (
            task(other),
            other.apps,
            other.start_time,
            other.seed,
        )
        assert one.family == other.family
        assert [e.args for e in one.events if e.kind == "env"] != [e.args for e in other.events if e.kind == "env"]


def test_tasks_name_nobody_and_dictate_no_message(split):
    for scenario in split[2]:
        (contacts,) = (app for app in scenario.apps if app.name == "Contacts")
        first_names = set(re.findall(r'"first_name": ?"(\w+)"', contacts.state.decode()))
        assert first_names and first_names.isdisjoint(re.findall(r"\w+", task(scenario)))
        for write in (event for event in scenario.events if event.kind == "expected" and "content" in event.args):
            assert write.args["content"] not in task(scenario)
            assert set(write.checks["content"]) == {"regex"}


def test_half_of_agent2agent_has_a_deadline_and_some_of_it_has_parts_that_wait_for_nothing():
    scenarios = [ref.loader() for ref in builtin_scenarios("agent2agent-hard")]
    hurried = [scenario for scenario in scenarios if scenario.events[-1].comparator == "before"]
    assert len(hurried) == 80
    for scenario in hurried:
        assert f"within {(scenario.events[-1].at - scenario.start_time) / 60:g} minutes from now" in task(scenario)
    parents = [{write.after for write in app_writes(scenario)} for scenario in scenarios]
    assert 40 <= sum(("user-01",) in each and len(each) > 1 for each in parents) <= 120


def test_a_phone_has_gaia2s_size_and_is_fictional():
    scenario = builtin_scenarios("time-hard")[0].load()
    states = {app.name: app.state.decode() for app in scenario.apps}
    cards = json.loads(states["Contacts"])["contacts"].values()
    assert len({(card["first_name"], card["last_name"]) for card in cards}) == len(cards) > 110
    everything = "".join(states.values())
    assert len(everything) > 1_800_000
    assert all(
        re.fullmatch(r"example\.(com|org|net)|\w+\.example", d) for d in set(re.findall(r"@([\w.]*\w)", everything))
    )
    assert all(re.fullmatch(r"\+447700900\d{3}", number) for number in set(re.findall(r"\+\d{6,}", everything)))


@pytest.mark.parametrize(
    ("source", "families", "size"),
    [
        ("time-hard/invoices_fork", {"invoices_fork"}, 4),
        ("builtin:Time-Hard/chase-tell, invoices_fork", {"chase_tell", "invoices_fork"}, 8),
        ("agent2agent-hard/*go_ahead*@7", {"dropouts_go_ahead_tidy", "dropouts_go_ahead_reorder_day_off"}, 8),
        ("time/quorum,timeout", {"quorum", "timeout"}, 16),
    ],
)
def test_families_are_picked_by_name_or_pattern(source, families, size):
    refs = builtin_scenarios(source)
    assert ({ref.family for ref in refs}, len(refs)) == (families, size)


@pytest.mark.parametrize("split", ["time-hard/invoices_fork", "time/quorum"])
def test_a_seed_gives_fresh_scenarios_that_can_be_found_again_by_id(split):
    usual, ref = builtin_scenarios(split)[0], builtin_scenarios(f"{split}@7")[0]
    assert (ref.id, ref.split, ref.family) == (f"{usual.id}@7", f"{usual.split}@7", usual.family)
    fresh = ref.load()
    assert fresh.apps != usual.load().apps
    assert fresh.events != usual.load().events
    (again,) = builtin_scenarios(f"builtin:{ref.id}")
    assert pickle.loads(pickle.dumps(again)).load() == fresh


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        ("time-hrad@7", r"Did you mean builtin:time-hard@7\?"),
        ("time-hard/invoice_fork", r"no family 'invoice_fork'. Did you mean invoices_fork\?"),
        ("time-hard/rsvp", r"Did you mean \*rsvp\*\?"),
        ("time-hard/", "Its families are rsvp_cab_tell, "),
        ("time-hard@", "a seed is up to 32 letters"),
        ("time-hard@7/invoices_fork", "comes last"),
    ],
)
def test_a_bad_choice_gets_advice(source, advice):
    with pytest.raises(InputError, match=advice):
        builtin_scenarios(source)


@pytest.mark.slow
def test_one_spelling_works_in_python_and_on_the_command_line(tmp_path):
    source = "builtin:time-hard/invoices_fork,chase_tell@7"
    rows = evaluate("oracle", source, limit=2, workers=1).rows
    expected = {"time-hard-invoices-fork-01a@7": "pass", "time-hard-chase-tell-01a@7": "pass"}
    assert {row.scenario_id: row.verdict for row in rows} == expected
    assert main(["run", source, "--team", "oracle", "--limit", "2", "--workers", "1", "--out", str(tmp_path)]) == 0
    stored = [json.loads(line) for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    assert {row["scenario_id"]: row["verdict"] for row in stored} == expected
