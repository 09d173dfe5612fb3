from office import WAIT, Office, call, delegate, task

from onbeat.models import ScriptedModel
from onbeat.protocols import ChatMessage
from onbeat.teams import Executor, Planner, Team


def carried(request):
    return [item for message in request.messages for item in message.items]


def test_a_request_carries_the_typed_items_of_each_prompt_line():
    planner = ScriptedModel(
        [[delegate(task("Mail", "t")), WAIT], call("answer", id="t", text="Ann."), WAIT, "Done."], latency=1
    )
    executor = ScriptedModel([call("ask", text="Who?"), call("report", summary="Found.", result={"n": 1})], latency=5)
    Office().play(Team(Planner(planner), [Executor("Mail", executor)]))
    for request in (planner.requests[-1], executor.requests[-1]):
        prompts = [message for message in request.messages if message.role == "user"]
        assert [len(message.items) for message in prompts] == [len(message.content.split("\n")) for message in prompts]
    staff, *heard = [item for item in carried(planner.requests[-1]) if item.message.type != "status"]
    assert staff.message.executors == {"Mail": ("Mail",)}
    assert [(item.message.type, item.about) for item in heard] == [("notice", ""), ("question", "t"), ("report", "t")]
    assert heard[-1].message.result == {"n": 1}
    types = [item.message.type for item in carried(executor.requests[-1])]
    assert types == ["staff", "delegate", "status", "answer", "status"]


def test_items_are_neither_stored_nor_compared():
    Office().play(Team(Planner(model := ScriptedModel(["Done."]))))
    message = model.requests[0].messages[-1]
    stored = ChatMessage.model_validate_json(message.model_dump_json())
    assert message.items and not stored.items and stored == message
