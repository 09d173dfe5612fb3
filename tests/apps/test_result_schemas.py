import json
from contextlib import suppress
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from onbeat.environment.app import AppContext, operations
from onbeat.environment.instances import create_app
from onbeat.environment.scenarios.scenario import AppSetup
from onbeat.evaluation.episodes.episode import play
from onbeat.evaluation.suite import builtin_scenarios
from onbeat.protocols import InputError, ToolError

APPS = ["Contacts", "Emails", "Chats", "Calendar", "Shopping", "RentAFlat", "Cabs", "City", "Files"]
ARGUMENTS = {"query": "e", "product_name": "e", "idx": 0, "user_name": "a", "path": "/"}
ARGUMENTS |= {"start_datetime": "2000-01-01 00:00:00", "end_datetime": "2100-01-01 00:00:00"}


def closed(schema):
    """The schema, refusing any field that it doesn't name."""
    if isinstance(schema, list):
        return [closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    return {key: closed(part) for key, part in schema.items()} | (
        {"additionalProperties": False} if "properties" in schema else {}
    )


@pytest.mark.parametrize("name", APPS)
def test_every_result_of_a_built_in_app_fits_its_schema(name, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "conformance")
    from tools_calls import draw_arguments
    from tools_world import CLASSES, Draw, starting_states

    checked = set()
    for seed in range(4):
        draw = Draw(seed)
        states = starting_states(draw)
        files = create_app(AppSetup("Files", "Files"), AppContext(now=float))
        setup = AppSetup(name, CLASSES[name], json.dumps(states.get(name, {})).encode())
        app = create_app(setup, AppContext(now=lambda: 1728975600.0, app=lambda _, files=files: files))
        tools = [each for each in operations(type(app)).values() if each.for_agent]
        for operation in tools * 3:
            schema = operation.tool(name).result_schema
            assert schema and {"type": "object"} not in (schema, schema.get("items")), operation.name
            try:
                result = operation.call(app, operation.bind(draw_arguments(draw, app, operation, files)))
            except (ToolError, InputError):
                continue
            Draft202012Validator(closed(schema)).validate(result)
            checked.add(operation.name)
    assert len(checked) >= 0.7 * len(tools)


@pytest.mark.parametrize("split", ["time-hard", "agent2agent-hard"])
@pytest.mark.slow
def test_what_agents_get_in_a_built_in_world_fits_the_schemas(split):
    checked = set()

    async def reader(world):
        tools = {tool.name: tool for app in world.apps for tool in app.tools if not tool.writes}
        for name, tool in tools.items():
            required = tool.parameters.get("required", [])
            if set(required) <= ARGUMENTS.keys() and "wait" not in name:
                with suppress(ToolError):
                    result = await world.call(name, {key: ARGUMENTS[key] for key in required})
                    Draft202012Validator(closed(tool.result_schema)).validate(result)
                    checked.add(name)

    play(builtin_scenarios(split)[0].load(), reader)
    assert len(checked) >= 30, checked
