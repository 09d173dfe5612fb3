"""Small made-up scenarios, and a way to play them, for tests of the environment."""

import json
from pathlib import Path

from onbeat.environment import Simulation, load_scenario, simulate
from onbeat.environment.formats.gaia2 import from_gaia2
from onbeat.environment.simulation.conditions import Conditions
from onbeat.protocols import Action

START = 1728975600.0
SAMPLES = Path(__file__).parent / "environment" / "samples"
SAY = "AgentUserInterface.send_message_to_user"


def entry(key, kind, tool, after=(), delay=0.0, **args):
    app, function = tool.split(".")
    return {
        "class_name": "OracleEvent" if kind == "AGENT" else "Event",
        "event_type": kind,
        "event_id": key,
        "dependencies": list(after),
        "event_time": 0.0,
        "event_relative_time": delay,
        "action": {
            "action_id": "",
            "app": app,
            "function": function,
            "args": [
                {"name": name, "value": v if isinstance(v, str) else json.dumps(v), "value_type": type(v).__name__}
                for name, v in args.items()
            ],
        },
    }


def gaia2_data(name="two-turns", tags=("Universe", "Time")):
    """Two turns in Gaia2's format. The second needs the id of the first one's email, and has no closing message."""
    classes = {"Emails": "EmailClientV2", "Calendar": "Calendar", "Shopping": "Shopping", "Contacts": "Contacts"}
    return {
        "metadata": {"definition": {"scenario_id": name, "start_time": START, "tags": list(tags)}},
        "apps": [{"name": app, "class_name": kind, "app_state": {}} for app, kind in classes.items()],
        "events": [
            entry("task", "USER", "AgentUserInterface.send_message_to_agent", content="Ask Noor, then thank her."),
            entry("product", "ENV", "Shopping.add_product", ["task"], 5, name="Kettle"),
            entry("ask", "AGENT", "Emails.send_email", ["product"], 1, recipients=["noor@example.com"], content="Tea?"),
            entry("told", "AGENT", SAY, ["ask"], 1, content="Asked."),
            entry("answer", "ENV", "Emails.reply_to_email_from_user", ["told"], 30, sender="noor@example.com",
                  email_id="{{ask}}", content="Yes."),
            entry("thank", "AGENT", "Emails.reply_to_email", ["answer"], 2, email_id="{{answer}}", content="Thanks!"),
        ],
        "version": "are_simulation_v1",
    }  # fmt: skip


def two_turns():
    return from_gaia2(gaia2_data())


def desk():
    return load_scenario(SAMPLES / "desk_v1.yaml")


def run(scenario, agent, *, seed=0, gate=None, **conditions):
    # With a folder for file content, nothing is ever fetched from Hugging Face.
    simulation = Simulation(scenario, Conditions(files=SAMPLES, **conditions), seed, gate)
    simulate(lambda: simulation.run(agent), start=scenario.start_time, timeout=120)
    return simulation


def actions(simulation):
    return {event.id: event for event in simulation.events if isinstance(event, Action)}


def notices(scenario, **conditions):
    """All that an agent hears if it never acts."""
    heard = []

    async def listen(world):
        while notice := await world.receive():
            heard.append(notice)

    run(scenario, listen, **conditions)
    return heard


def offered(scenario, **conditions):
    apps = {}

    async def look(world):
        apps.update({app.name: app for app in world.apps})

    run(scenario, look, **conditions)
    return apps
