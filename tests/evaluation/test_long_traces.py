import pytest
from run_support import errand

from onbeat.evaluation import evaluate
from onbeat.models import ScriptedModel
from onbeat.protocols import CallStarted, ToolCall, Trace
from onbeat.teams import Limits, Planner, Team


@pytest.mark.slow
def test_a_history_that_is_cut_is_not_stored_again(tmp_path):
    steps = [ToolCall(name="Contacts__search_contacts", args={"query": f"name {n}"}) for n in range(500)]
    model = ScriptedModel([*steps, "Done."])
    [row] = evaluate(Team(Planner(model, apps="*", limits=Limits(steps=600))), [errand()], out=tmp_path).rows
    trace = Trace.load(tmp_path / row.trace)

    assert [list(messages) for _, messages, _ in trace.prompts()] == [list(each.messages) for each in model.requests]
    calls = [event for event in trace.events if isinstance(event, CallStarted)]
    assert sum(bool(call.reused) for call in calls) >= 3
    assert max(len(call.messages) for call in calls) <= 4
