"""Small scenarios, and logs written out by hand, for the verifier's tests."""

import anyio

from onbeat.environment import App, ScenarioBuilder, event, read, write
from onbeat.environment.simulation.reference import reference_run
from onbeat.protocols import Action
from onbeat.verifier.reference import build_reference
from onbeat.verifier.verifier import Verifier

REPLY = "AgentUserInterface.send_message_to_user"
USER = {"first_name": "Ida", "last_name": "Berg", "address": "1 Quay St", "is_user": True}


class Desk(App):
    """A support desk."""

    def __init__(self):
        self.closed = []

    @event(notify="medium")
    def open_ticket(self, text: str = "") -> dict:
        return {"id": self.new_id()}

    @read
    def peek(self) -> int:
        return len(self.closed)

    @write
    def close(self, ticket: str, note: str = "", notify: list[str] | None = None) -> None:
        self.closed.append(ticket)


def story(task="Please see to it."):
    builder = ScenarioBuilder("story")
    builder.app("Desk", Desk)
    builder.app("Contacts", state={"contacts": {"me": USER}})
    builder.user(task, id="task")
    return builder


def log_of(scenario, *calls):
    """Calls are `(seconds, tool, args)`. `(seconds, event id)` is a scenario event, with its result if given."""
    events = {action.id: action for action in reference_run(scenario)}
    log = [events["task"]]
    for number, (seconds, name, *rest) in enumerate(calls):
        time = scenario.start_time + seconds
        if name in events:
            log.append(events[name].model_copy(update={"time": time, **({"result": rest[0]} if rest else {})}))
        else:
            app, function = name.split(".")
            args = {"content": rest[0]} if isinstance(rest[0], str) else rest[0]
            log.append(Action(time=time, id=f"a{number}", source="agent", app=app, function=function, args=args))
    return log


def verdict_on(builder, *calls, judge=None, failed_checks=()):
    scenario = builder.build()
    verifier = Verifier(build_reference(scenario), judge)
    return anyio.run(verifier.verdict, log_of(scenario, *calls), failed_checks)


def answered(reference, text, check=None, judge=None):
    builder = story("How many?")
    builder.reply(reference, check=check)
    return verdict_on(builder, (3, REPLY, text), judge=judge)
