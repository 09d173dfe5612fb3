import json

import pytest

from onbeat.environment.app import AppContext, operations
from onbeat.environment.instances import create_app, dump_state
from onbeat.environment.scenarios.scenario import AppSetup


class Device:
    """Apps by name, called as a world calls them: `device("Emails.list_emails", limit=2)`."""

    def __init__(self, *, seed=0, files=None, **states):
        self.time = 1728975600.0  # Tuesday 2024-10-15 07:00:00 UTC
        self.apps = {}
        for name, given in states.items():
            kind, state = given if isinstance(given, tuple) else (name, given)
            context = AppContext(lambda: self.time, seed, name, lambda _: self.apps.get("Files"), files)
            self.apps[name] = create_app(AppSetup(name, kind, json.dumps(state).encode()), context)

    def __call__(self, tool, /, **args):
        app, function = tool.split(".")
        operation = operations(type(self.apps[app]))[function]
        return operation.call(self.apps[app], operation.bind(args))

    def state(self, app):
        return dump_state(self.apps[app])


@pytest.fixture
def make_device():
    return Device
