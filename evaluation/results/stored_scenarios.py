"""A results folder's own copy of each scenario, so that export and replay need nothing else.

App states are kept apart, compressed and named by their hash, because many scenarios share one world.
"""

import gzip
import json
import re
import zlib
from collections.abc import Mapping
from dataclasses import fields, replace
from hashlib import sha256
from pathlib import Path
from typing import Any, cast

from ...environment.scenarios.scenario import AppSetup, Forbidden, NoiseMaterial, Person, Scenario, ScenarioEvent
from ...protocols.base import Json, JsonObject
from ...protocols.errors import InputError
from ...protocols.files import read_text, write_whole

SCENARIO_VERSION = 1
SCENARIOS = "scenarios"
_STATES = "states"
_MAX_BYTES = 256 * 2**20
_PLAIN_FIELDS = ("id", "start_time", "duration", "seed", "tags", "family")


def pack_scenario(scenario: Scenario) -> tuple[bytes, dict[str, bytes]]:
    """The scenario's document, and its app states by hash. Of Python code, only the name is kept."""
    states: dict[str, bytes] = {}

    def app(setup: AppSetup) -> JsonObject:
        states[digest := sha256(setup.state).hexdigest()[:32]] = setup.state
        kind = setup.kind if isinstance(setup.kind, str) else setup.kind.__qualname__
        return {"name": setup.name, "kind": kind, "state": digest}

    document = {
        "format": "onbeat-scenario",
        "version": SCENARIO_VERSION,
        **{name: getattr(scenario, name) for name in _PLAIN_FIELDS},
        "apps": [app(setup) for setup in scenario.apps],
        "events": [_fields_of(event) for event in scenario.events],
        "background": [_fields_of(event) for event in scenario.background],
        "forbidden": [_fields_of(rule) for rule in scenario.forbidden],
        "noise": {
            "tool_names": dict(scenario.noise.tool_names),
            "tool_descriptions": dict(scenario.noise.tool_descriptions),
            "apps": [app(setup) for setup in scenario.noise.apps],
        },
        "custom_apps": [setup.name for setup in scenario.apps if not isinstance(setup.kind, str)],
        "final": [check.description for check in scenario.final],
    }
    if scenario.timezone:
        document["timezone"] = scenario.timezone
    if scenario.people:  # only then, so that a scenario without people keeps its hash
        document["people"] = [
            _fields_of(person) | {"model": getattr(person.model, "name", person.model)} for person in scenario.people
        ]
    return json.dumps(document, default=_as_data, separators=(",", ":")).encode(), states


def _as_data(value: Any) -> Json:
    """What JSON can't hold, in a form that is the same in every process."""
    if isinstance(value, Mapping):
        return dict(cast(JsonObject, value))
    if isinstance(value, set | frozenset):
        return sorted(cast(set[Json], value), key=str)
    return {"python": getattr(value, "__qualname__", type(value).__qualname__)} if callable(value) else str(value)


def _fields_of(item: ScenarioEvent | Forbidden | Person) -> JsonObject:
    return {field.name: getattr(item, field.name) for field in fields(item)}


def save_scenario(path: Path, scenario: Scenario) -> None:
    from isal import igzip  # three times as quick as gzip, which took an eighth of an episode's time

    document, states = pack_scenario(scenario)
    for digest, state in states.items():
        if not (blob := path.parent / _STATES / f"{digest}.json.gz").exists():
            write_whole(blob, igzip.compress(state, 1, mtime=0))  # pyright: ignore[reportUnknownMemberType]
    write_whole(path, document)


def copy_scenario(source: Path, target: Path) -> None:
    """Copy a stored scenario, with its states, to another results folder."""
    document = source.read_bytes()
    for digest in re.findall(rb'"state":"([0-9a-f]{32})"', document):
        name = f"{_STATES}/{digest.decode()}.json.gz"
        if (source.parent / name).exists() and not (target.parent / name).exists():
            write_whole(target.parent / name, (source.parent / name).read_bytes())
    write_whole(target, document)


def is_same_scenario(path: Path, document: bytes) -> bool:
    """Whether a stored scenario is the one in `document`, also if it was stored before the format gained a field."""
    try:
        return path.read_bytes() == document or pack_scenario(read_scenario(path))[0] == document
    except InputError:
        return False


def read_scenario(path: Path) -> Scenario:
    """A stored scenario, without any Python checks that it had. Reading one never runs code."""
    text = read_text(path, _MAX_BYTES)
    try:
        document = json.loads(text)
        if document["version"] > SCENARIO_VERSION:
            raise InputError(f"{path}: version {document['version']} is newer than this onbeat reads. Upgrade onbeat.")
        if custom := document["custom_apps"]:
            raise InputError(
                f"{path}: a results folder holds no code, so it lacks the custom app {custom[0]}. "
                "Use the scenario's own file."
            )
        return _unpack(document, path)
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, RecursionError, OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: this copy is damaged ({error!r:.200}). Use the scenario's own file.") from None


def _unpack(document: JsonObject, path: Path) -> Scenario:
    def app(item: JsonObject) -> AppSetup:
        if not re.fullmatch(r"[0-9a-f]+", item["state"]):
            raise ValueError("a state is named by its hash")
        with gzip.open(path.parent / _STATES / f"{item['state']}.json.gz") as file:
            return AppSetup(item["name"], item["kind"], file.read(_MAX_BYTES))

    def event(item: JsonObject) -> ScenarioEvent:
        known: JsonObject = {field.name: item[field.name] for field in fields(ScenarioEvent) if field.name in item}
        checks = {name: check for name, check in item["checks"].items() if not _is_python(check)}
        return replace(ScenarioEvent(**known), after=tuple(item["after"]), checks=checks)

    plain: JsonObject = {name: document[name] for name in _PLAIN_FIELDS} | {"tags": tuple(document["tags"])}
    noise = document["noise"]
    return Scenario(
        **plain,
        apps=tuple(map(app, document["apps"])),
        events=tuple(map(event, document["events"])),
        background=tuple(map(event, document["background"])),
        forbidden=tuple(Forbidden(**rule) for rule in document["forbidden"]),
        noise=NoiseMaterial(noise["tool_names"], noise["tool_descriptions"], tuple(map(app, noise["apps"]))),
        timezone=document.get("timezone"),
        people=tuple(
            replace(Person(**each), addresses=tuple(each["addresses"])) for each in document.get("people", ())
        ),
        source=str(path),
    )


def _is_python(check: Json) -> bool:
    return isinstance(check, dict) and "python" in check
