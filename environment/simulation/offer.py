"""The apps and tools as an agent sees them, under a run's conditions."""

import random
import re
from collections.abc import Mapping

from ...protocols.model import Tool
from ...protocols.world import Access, AppInfo
from ..app import Operation, operations
from ..apps import app_class
from ..instances import describe_app
from ..phone import family_of, setups_of
from ..scenarios.scenario import NoiseMaterial, Scenario
from ..validation import TOOL_NAME
from .conditions import Conditions
from .notifications import silent_changes


class Offer:
    def __init__(self, scenario: Scenario, conditions: Conditions) -> None:
        self.tools: dict[str, tuple[str, Operation]] = {}
        """By offered name: the app's name and the operation."""
        self.names: dict[tuple[str, str], str] = {}
        setups = {name: each for name, each in setups_of(scenario).items() if family_of(each) != "internal_contacts"}
        classes = {name: app_class(setup.kind) for name, setup in setups.items()}
        ordinary = [name for name, setup in setups.items() if family_of(setup) not in ("interface", "system")]
        behind_agents = random.Random(scenario.seed).sample(ordinary, int(len(ordinary) * conditions.a2a))
        self._taken = {f"{name}__{function}".lower() for name, cls in classes.items() for function in operations(cls)}
        material = scenario.noise if conditions.noise and conditions.noise.rename else NoiseMaterial()
        apps: list[AppInfo] = []
        for name, cls in classes.items():
            access: Access = "system" if name not in ordinary else "open"
            tools = self._offer(name, operations(cls), material if name in ordinary else NoiseMaterial())
            if tools:
                apps.append(
                    AppInfo(
                        name=name,
                        description=describe_app(setups[name]),
                        tools=tools,
                        access=conditions.a2a_mode if name in behind_agents else access,
                        silent=silent_changes(cls, conditions.notifications) if name in ordinary else "",
                    )
                )
        self.apps = tuple(apps)

    def _offer(self, app: str, functions: Mapping[str, Operation], material: NoiseMaterial) -> tuple[Tool, ...]:
        tools: list[Tool] = []
        for function, operation in functions.items():
            if not operation.for_agent:
                continue
            real = f"{app}__{function}"
            name = self._renamed(app, material.tool_names.get(real)) or real
            self.tools[name] = app, operation
            self.names[app, function] = name
            tool, description = operation.tool(app), material.tool_descriptions.get(real, operation.description)
            is_changed = (name, description) != (tool.name, tool.description)
            tools.append(tool.model_copy(update={"name": name, "description": description}) if is_changed else tool)
        return tuple(tools)

    def _renamed(self, app: str, wanted: str | None) -> str | None:
        """The other name, made fit for providers, unless some tool has it already."""
        function = re.sub(r"[^A-Za-z0-9_-]+", "_", (wanted or "").rpartition("__")[2]).strip("_")
        name = f"{app}__{function}"[:64]
        if not function or name.lower() in self._taken or not TOOL_NAME.fullmatch(name):
            return None
        self._taken.add(name.lower())
        return name
