import os
import subprocess

import pytest
from live_support import ONBEAT, call, delegate, desk_config
from loopback import Loopback
from pydantic import BaseModel

from onbeat.cli.chat_screen import describe
from onbeat.protocols import Envelope, Question, Sent

TEAM = """
from live_support import Mail, call, delegate
from onbeat.models import ScriptedModel
from onbeat.teams import Executor, FastDeep, Planner, Team

later = [call("schedule", delay=600, calls=[{"tool": "Mail__list_inbox"}]), call("message_user", text="Set.")]
deep = ScriptedModel([delegate("Mail", "Write to Kim"), "Sent \\x1b[2J[bold]it.", later], name="big")
small = ScriptedModel([call("Mail__send", to="kim"), call("Mail__send", to="lee"), "Done."], name="small")
team = Team(Planner(FastDeep(small, deep, router="always-deep")), Executor.per_app(small))
apps = lambda: [Mail()]
"""


def chat(folder, lines, *flags):
    tests = os.path.dirname(os.path.dirname(__file__))
    done = subprocess.run(
        [*ONBEAT, "chat", *flags],
        input="".join(f"{line}\n" for line in lines),
        env={**os.environ, "PYTHONPATH": tests},
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    return done.stdout


@pytest.mark.slow
def test_it_shows_delegations_routing_and_approvals_as_they_happen(tmp_path):
    (tmp_path / "mine.py").write_text(TEAM)
    lines = ["Write to Kim.", "{oops", '{"text": "Hello"}', "not Lee", "Look later.", "/orders"]
    shown = chat(tmp_path, lines, "--team", "mine.py:team", "--apps", "mine.py:apps")
    expected = [
        "planner thinks on the deep model big",
        "planner -> Mail#1: Write to Kim",
        '? Mail#1 wants to call Mail__send {"to":"kim","text":""}',
        "not valid JSON",
        'Mail#1 writes Mail__send {"to":"kim","text":"Hello"}',
        "The user denied this write: not Lee",
        "\nSent \\x1b[2J[bold]it.\n",
        '"calls":["Mail__list_inbox"]',
        "1 standing order(s) end here",
    ]
    places = [shown.find(text) for text in expected]
    assert -1 not in places and places == sorted(places), shown
    assert "\x1b" not in shown and shown.count("[bold]it.") == 1


class Estimate(BaseModel):
    type: str = "estimate"
    seconds: int = 42


@pytest.mark.parametrize(
    ("message", "shown"), [(Question(text="Who?"), "(question): Who?"), (Estimate(), '(estimate): {"seconds":42}')]
)
def test_a_message_with_no_case_of_its_own_is_shown(message, shown):
    envelope = Envelope.model_construct(id="m1", sender="Mail#1", recipient="planner", time=0, message=message)
    assert describe(Sent(time=0, envelope=envelope)) == f"Mail#1 -> planner {shown}"


@pytest.mark.slow
def test_it_runs_on_the_phone_and_denies_when_the_input_ends(tmp_path):
    email = call("Emails__send_email", recipients=["kim@example.com"])
    with Loopback([delegate("Emails", "Write to Kim"), email, "It was denied.", "I did not send it."]) as model:
        shown = chat(tmp_path, ["Write to Kim."], "--model", "openai/any", "--api-base", model.url)
    assert "simulated phone" in shown and "held (denied)" in shown and shown.endswith("I did not send it.\n")


@pytest.mark.slow
def test_it_runs_on_an_mcp_configuration(tmp_path):
    with Loopback([call("Desk__add_note", text="milk"), "Noted."]) as model:
        flags = ["--team", "single", "--model", "openai/any", "--api-base", model.url, "--quiet"]
        shown = chat(tmp_path, ["Note milk."], *flags, "--mcp", desk_config(tmp_path), "--allow", "Desk__add_*")
    assert shown == "Noted.\n" and (tmp_path / "notes").read_text() == "milk\n"
