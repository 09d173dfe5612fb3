import pickle
import subprocess
import sys
from contextlib import suppress

import pytest
import tomli_w
from hypothesis import given, settings
from hypothesis import strategies as st

from onbeat.models import ModelSpec, ScriptedModel
from onbeat.protocols import InputError
from onbeat.teams import MECHANISMS, PRESETS, Executor, FastDeep, Limits, Planner, Team, load_team, preset

LOCAL = ModelSpec(name="openai/local", api_base="http://127.0.0.1:8000/v1", temperature=0.2)
OFFICE = Team(Planner("openai/b"), [Executor("Post", LOCAL, apps=["Emails"], keep_context=True)], name="Office")
TEAM = Team(
    Planner(FastDeep("openai/a", "anthropic/b", router="random"), instructions='Say "ü".\nTwice.', fallback=LOCAL),
    [OFFICE, *Executor.per_app("openai/a", Calendar=LOCAL)],
    name="mine",
    limits=Limits(cost=0.5, seconds="5m"),
    monitor="openai/a",
).without("racing")


@pytest.mark.parametrize("team", [TEAM, *(preset(name, "openai/a", fast_model="openai/b") for name in PRESETS)])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_team_survives_its_file_and_a_pickle(team, encoding, tmp_path):
    (path := tmp_path / "team.toml").write_text(team.to_toml(), encoding=encoding, newline="\r\n")
    assert load_team(path) == team == pickle.loads(pickle.dumps(team))
    assert hash(load_team(path)) == hash(team)


@pytest.mark.slow
def test_the_fingerprint_is_the_same_in_another_process_and_differs_for_another_team(tmp_path):
    (path := tmp_path / "team.toml").write_text(TEAM.to_toml(), encoding="utf-8")
    code = f"from onbeat.teams import load_team; print(load_team({str(path)!r}).fingerprint())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == TEAM.fingerprint()
    assert TEAM.replace(patience=5).fingerprint() != TEAM.fingerprint()


RELEASED_FINGERPRINTS = {
    "routed": "64892cc14486d14f",
    "planner": "76e7d86b2a814265",
    "single": "f3922af288e9b84c",
    "single-batch": "5947f37db3352472",
}


@pytest.mark.parametrize("name", RELEASED_FINGERPRINTS)
def test_a_later_mechanism_stays_off_in_a_saved_team_and_leaves_its_fingerprint(name, monkeypatch):
    saved = preset(name, "openai/a").replace(enabled=(), shared_apps=()).to_dict()
    monkeypatch.setattr("onbeat.teams.spec.team.MECHANISMS", (*MECHANISMS, "later"))
    team = Team.from_dict(saved)
    assert not team.uses("later") and team.fingerprint() == RELEASED_FINGERPRINTS[name]
    assert team.without("later") == team
    chosen = Team.from_dict({**saved, "enabled": ["later"]})
    assert chosen.uses("later") and chosen.fingerprint() != team.fingerprint()
    assert Team.from_dict(chosen.to_dict()) == chosen and chosen.without("later") == team


def test_models_are_listed_and_mapped_by_role():
    roles = [
        "planner.fast",
        "planner.deep",
        "planner.fallback",
        "Office.planner",
        "Office.Post",
        "executors",
        "Calendar",
        "monitor",
    ]
    assert list(TEAM.models()) == roles
    assert [spec.name for spec in TEAM.map_models(lambda role, spec: ModelSpec(name=role)).models().values()] == roles


def test_a_file_can_name_a_router_beside_it(tmp_path):
    (tmp_path / "mine.py").write_text("from onbeat.teams import Route\ndef calm(step):\n    return Route('deep')\n")
    (tmp_path / "t.toml").write_text('[planner.model]\nfast = "a"\ndeep = "b"\nrouter = "mine.py:calm"\n')
    team = load_team(tmp_path / "t.toml")
    assert (team.name, team.planner.model.router(None).tier) == ("t", "deep")
    assert Team.from_dict(team.to_dict()) == team


def test_code_with_no_name_cannot_be_saved():
    with pytest.raises(InputError, match="can't be saved"):
        Team(Planner(ScriptedModel([]))).to_toml()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[planner]\nmodle = "a"', "planner.modle: unknown key. Did you mean 'model'"),
        ("[planner]", "planner: 'model' is missing"),
        ('[planner]\nmodel = "a"\nlimits = {steps = 0}', "planner.limits: steps: Input should be greater than 0"),
        ('[planner]\nmodel = "a"\n[[executors]]\nmodel = 3', r"executors\[1\].model"),
        ('disabled = ["race"]\n[planner]\nmodel = "a"', "no mechanism 'race'"),
        ('patience = "soon"\n[planner]\nmodel = "a"', "patience: 'soon' is no length of time"),
        ('version = 2\n[planner]\nmodel = "a"', "reads version 1"),
        ('[planner]\nmodel = "a', "not valid TOML"),
        ('[planner]\nmodel = {name = "a", api_key = "sk-secret"}', "api_key: unknown key"),
    ],
)
def test_a_wrong_file_is_named_with_the_place(text, message, tmp_path):
    (path := tmp_path / "team.toml").write_text(text)
    with pytest.raises(InputError, match=f"team.toml: .*{message}") as caught:
        load_team(path)
    assert "sk-secret" not in str(caught.value)


def test_a_version_in_quotes_is_the_same_version(tmp_path):
    (path := tmp_path / "team.toml").write_text('version = "1"\n[planner]\nmodel = "a"')
    assert list(load_team(path).models()) == ["planner"]


@pytest.mark.parametrize(
    "build",
    [
        lambda: Team("openai/a"),
        lambda: Team(Planner("a"), Executor("Mail", "a")),
        lambda: Team(Planner("a"), [Executor("Mail", "a"), Executor("mail", "a")]),
        lambda: Planner(None),
        lambda: FastDeep("a", "b", router="clever"),
        lambda: preset("solo", "a"),
    ],
)
def test_a_wrong_team_in_python_is_refused_at_once(build):
    with pytest.raises(InputError):
        build()


KEYS = (
    "planner executors model fast deep router name apps limits steps seconds disabled monitor patience version fallback"
)
VALUES = st.recursive(
    st.booleans()
    | st.integers()
    | st.floats()
    | st.dates()
    | st.sampled_from(["", "a", "*", "5s", "racing", "x.py:y"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS.split()), inner, max_size=3),
    max_leaves=8,
)


@settings(max_examples=100)
@given(st.data())
def test_any_file_gives_a_team_or_a_clear_error(tmp_path_factory, data):
    table = whole = TEAM.to_dict()
    while data.draw(st.booleans()) and (inner := [v for v in table.values() if isinstance(v, dict | list) and v]):
        chosen = data.draw(st.sampled_from(inner))
        table = chosen if isinstance(chosen, dict) else next((v for v in chosen if isinstance(v, dict)), table)
    table[data.draw(st.sampled_from([*table, *KEYS.split()]))] = data.draw(VALUES)
    (path := tmp_path_factory.getbasetemp() / "fuzzed.toml").write_text(tomli_w.dumps(whole), encoding="utf-8")
    with suppress(InputError):
        team = load_team(path)
        assert hash(team) is not None and team.fingerprint()
