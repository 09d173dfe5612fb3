import hashlib
import json
import os
import pickle
import re
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest

from onbeat.environment.app import operations
from onbeat.environment.apps import app_class
from onbeat.environment.formats.gaia2 import from_gaia2, to_gaia2
from onbeat.environment.simulation.conditions import Conditions, Noise
from onbeat.environment.simulation.reference import reference_run
from onbeat.evaluation import solvers
from onbeat.evaluation.episodes.episode import play
from onbeat.evaluation.solvers.reads import full_name as name
from onbeat.evaluation.suite import builtin_scenarios
from onbeat.evaluation.suite.drafting.background import phone_apps
from onbeat.protocols.errors import InputError

# A change to any scenario needs a new VERSION in evaluation/suite/catalog.py, and its digest here.
DIGESTS = {"1": "cbcec9343ae00e7f"}
SIZES = {
    "time": (160, 20),
    "agent2agent": (160, 10),
    "execution": (24, 4),
    "search": (24, 4),
    "adaptability": (24, 4),
    "ambiguity": (24, 4),
    "noise": (24, 6),
    "demo": (4, 4),
}
ONE_OF_EACH = list({ref.family: ref for ref in builtin_scenarios("all")}.values())


def digest(refs):
    """Of the content alone, so that a new field in the scenario's classes doesn't change it."""
    total = hashlib.sha256()
    for ref in refs:
        s = ref.loader()
        events = [(e.id, e.kind, e.app, e.function, e.args, e.after, e.delay, e.comparator, e.checks) for e in s.events]
        facts = [s.id, s.start_time, s.duration, s.seed, s.tags, events, s.noise.tool_names, s.noise.tool_descriptions]
        total.update(json.dumps(facts).encode() + b"".join(app.state for app in (*s.apps, *s.noise.apps)))
    return total.hexdigest()[:16]


@pytest.mark.slow
def test_the_suite_changes_only_with_its_version():
    refs = builtin_scenarios("all") + builtin_scenarios("demo")
    (version,) = {ref.revision for ref in refs}
    assert digest(refs) == DIGESTS[version]


@pytest.mark.slow
def test_another_process_generates_the_same_scenarios():
    code = "from suite.test_catalog import ONE_OF_EACH, digest; print(digest(ONE_OF_EACH))"
    env = {**os.environ, "PYTHONHASHSEED": "7", "TZ": "Asia/Tokyo"}
    tests = Path(__file__).parent.parent
    done = subprocess.run([sys.executable, "-c", code], cwd=tests, env=env, capture_output=True, text=True, check=True)
    assert done.stdout.strip() == digest(ONE_OF_EACH)


@pytest.mark.parametrize("split", SIZES)
def test_any_limit_samples_a_splits_families_evenly(split):
    refs, (size, families) = builtin_scenarios(split), SIZES[split]
    assert (len({ref.id for ref in refs}), len({ref.family for ref in refs})) == (size, families)
    for limit in range(1, size + 1):
        counts = Counter(ref.family for ref in refs[:limit])
        assert len(counts) == min(limit, families)
        assert max(counts.values()) - min(counts.values()) <= 1
    assert {(ref.split, ref.a2a, ref.noise) for ref in refs} == {
        (f"builtin:{split}", float(split == "agent2agent"), split == "noise")
    }
    assert refs[0].load().duration == (420 if split in ("time", "demo") else 1800)


def test_a_scenario_is_found_by_id_and_survives_pickling():
    (ref,) = builtin_scenarios("builtin:Time-Quorum-03")
    scenario = pickle.loads(pickle.dumps(ref)).load()
    assert (scenario.id, scenario.family, ref.split) == ("time-quorum-03", "quorum", "builtin:time")


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(InputError, match=r"builtin:tmie: .* Did you mean builtin:time\?"):
        builtin_scenarios("tmie")


@pytest.mark.parametrize("ref", ONE_OF_EACH, ids=lambda ref: ref.family)
def test_the_phone_is_coherent_and_fictional(ref):
    scenario = ref.load()
    state = {app.name: json.loads(app.state) for app in scenario.apps}
    cards, inbox = list(state["Contacts"]["contacts"].values()), state["Emails"]["folders"]["INBOX"]["emails"]
    names, events = [name(card) for card in cards], state["Calendar"]["events"].values()
    assert sum(card["is_user"] for card in cards) == 1
    assert len(set(names)) == len({card["phone"] for card in cards}) == len(cards)
    assert state["Messages"]["name_to_id"] == {name(card): card["phone"] for card in cards}
    assert set(state["Chats"]["name_to_id"]) == set(names)
    assert {person for event in events for person in event["attendees"]} <= set(names)
    assert all(e["sender"].endswith(".example") or e["sender"] in {c["email"] for c in cards} for e in inbox)
    assert min(map(len, (cards, inbox, events, state["Shopping"]["products"], state["RentAFlat"]["apartments"]))) > 20

    everything = b"".join(app.state for app in (*scenario.apps, *scenario.noise.apps)).decode() + str(scenario.events)
    assert all(
        re.fullmatch(r"example\.(com|org|net)|\w+\.example", d) for d in set(re.findall(r"@([\w.]*\w)", everything))
    )
    assert all(re.fullmatch(r"\+447700900\d{3}", number) for number in set(re.findall(r"\+\d{6,}", everything)))


@pytest.mark.parametrize("split", ["time", "agent2agent", "adaptability"])
def test_scenarios_survive_gaia2s_format(split):
    for ref in builtin_scenarios(split)[:4]:
        scenario = ref.load()
        again = from_gaia2(json.loads(json.dumps(to_gaia2(scenario))), ref.id)
        assert reference_run(again) == reference_run(scenario)


def test_noise_renames_real_tools_and_brings_every_kind_of_stray_event():
    scenario = builtin_scenarios("time-new-listing-01")[0].load()
    tools = {f"{app.name}__{function}" for app in scenario.apps for function in operations(app_class(app.kind))}
    renames = scenario.noise.tool_names
    assert set(renames) == set(scenario.noise.tool_descriptions) <= tools
    assert len(set(renames.values()) - tools) == len(renames)

    trace = play(scenario, "oracle", conditions=Conditions(noise=Noise()))
    strays = [action for action in trace.actions if action.source == "noise"]
    assert {action.app for action in strays} == {"Messages", "Chats", "Emails", "Shopping", "RentAFlat"}
    assert not [action for action in strays if action.error]
    assert trace.verdict.outcome == "pass"


def merged(state, extra):
    if isinstance(state, dict):
        return {**extra, **{key: merged(value, extra[key]) if key in extra else value for key, value in state.items()}}
    return state + [item for item in extra if item not in state] if isinstance(state, list) else state


@pytest.mark.parametrize("ref", ONE_OF_EACH, ids=lambda ref: ref.family)
@pytest.mark.slow
def test_stray_events_never_change_the_answer(ref):
    scenario = ref.load()
    strays = {app.name: json.loads(app.state) for app in scenario.noise.apps}
    apps = [
        replace(app, state=json.dumps(merged(json.loads(app.state), strays.get(app.name, {}))).encode())
        for app in scenario.apps
    ]
    assert strays["Emails"]["folders"]["INBOX"]["emails"]
    solver = solvers.play(solvers.solver_for(scenario))
    assert play(replace(scenario, apps=tuple(apps)), solver).verdict.outcome == "pass"

    # Nor can one pass for an event that the task waits for.
    mentioned = str([event.args for event in scenario.events])
    assert not [flat for flat in strays["RentAFlat"]["apartments"].values() if flat["location"] in mentioned]
    assert not [e for e in strays["Emails"]["folders"]["INBOX"]["emails"] if e["sender"] in mentioned]
    for app in ("Messages", "Chats"):
        for thread in strays[app]["conversations"].values():
            for sender in {message["sender_id"] for message in thread["messages"]}:
                assert sender not in mentioned
                assert strays[app]["id_to_name"][sender] not in mentioned


def test_a_phone_can_be_dated_around_any_moment():
    now = 1_900_000_000
    states = {app.name: json.loads(app.state) for app in phone_apps(now)}
    starts = [event["start_datetime"] for event in states["Calendar"]["events"].values()]
    assert min(starts) < now < max(starts)
    assert all(0 < now - e["timestamp"] < 31 * 86400 for e in states["Emails"]["folders"]["INBOX"]["emails"])
