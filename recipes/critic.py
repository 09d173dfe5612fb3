"""A critic catches a slipping executor's wrong write before it is made.

    python recipes/critic.py [CRITIC_MODEL]

The team is scripted to slip once. Without a model, a scripted rule stands in for the critic too. That shows the
plumbing and says nothing of model quality.
"""

import sys

from onbeat.environment import ScenarioBuilder
from onbeat.evaluation import evaluate
from onbeat.models import ScriptedModel
from onbeat.protocols import ModelRequest, ToolCall
from onbeat.teams import Critic, preset

TASK = 'Email noor@example.com, with the subject "Keys" and the text "They are under the mat."'
EMAIL = {"subject": "Keys", "content": "They are under the mat."}

scenario = ScenarioBuilder("keys")
scenario.user(TASK)
scenario.expect("Emails.send_email", {"recipients": ["noor@example.com"], **EMAIL})
scenario.reply()


def planner(request: ModelRequest) -> str | list[ToolCall]:
    if len(request.messages) > 2:
        return "I have emailed Noor."
    return [ToolCall(name="delegate", args={"tasks": [{"executor": "Emails", "goal": TASK}]}), ToolCall(name="wait")]


def slipping_executor(request: ModelRequest) -> list[ToolCall]:
    was_sent_back = any("Sent back" in message.content for message in request.messages)
    to = "noor@example.com" if was_sent_back else "nora@example.com"
    email = ToolCall(name="Emails__send_email", args={"recipients": [to], **EMAIL})
    return [email, ToolCall(name="report", args={"summary": "Sent."})]


def compare_addresses(request: ModelRequest) -> ToolCall:
    [proposal] = [item.message for item in request.messages[-1].items if item.message.type == "proposed_write"]
    strangers = [address for address in proposal.args["recipients"] if address not in TASK]
    return ToolCall(name="verdict", args={"allow": not strangers, "reason": f"The task doesn't name {strangers}."})


unchecked = preset("routed", ScriptedModel({"planner": planner, "Emails": slipping_executor}, latency=2))
checked = unchecked.replace(review=Critic(sys.argv[1] if sys.argv[1:] else ScriptedModel(compare_addresses, latency=3)))

if __name__ == "__main__":
    for name, team in [("no critic", unchecked), ("a critic", checked)]:
        [row] = evaluate(team, scenario.build()).rows
        calls = {part.role: part.calls for part in row.metrics.spend}
        print(f"With {name}: {row.verdict}. Calls by role: {calls}. {row.reason}".strip())
