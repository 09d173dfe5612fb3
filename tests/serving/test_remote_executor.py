import contextlib
import json
import threading
from concurrent.futures import Future

import anyio
import httpx
import pytest
from a2a.helpers import get_data_parts, new_data_part, new_task_from_user_message, new_text_part
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCapabilities, AgentCard, AgentInterface
from live_support import Mail, call, delegate, prompt_text
from mcp import Client
from starlette.applications import Starlette

from onbeat.evaluation import evaluate
from onbeat.models import ScriptedModel
from onbeat.protocols import InputError, Report, Sent, Trace
from onbeat.protocols.clock import submit_outside
from onbeat.serving import Conversation, Policy, a2a_app, ask, remote_executor
from onbeat.serving.http import listen, running, url_of
from onbeat.teams import Planner, Team, preset

SCENARIO = "builtin:execution-tidy-inbox-01"


class ForeignAgent(AgentExecutor):
    """An agent made from the A2A and MCP packages alone. `work(task, briefing)` is its mind."""

    def __init__(self, work):
        self.work, self.cancelled = work, threading.Event()

    async def execute(self, context, event_queue):
        await event_queue.enqueue_event(new_task_from_user_message(context.message))
        [self.briefing] = get_data_parts(context.message.parts)
        await self.work(TaskUpdater(event_queue, context.task_id, context.context_id), self.briefing)

    async def cancel(self, context, event_queue):
        self.cancelled.set()

    def app(self, url, streaming=True, **card_place):
        card = AgentCard(
            name="foreign",
            supported_interfaces=[AgentInterface(url=url, protocol_binding="JSONRPC", protocol_version="1.0")],
            capabilities=AgentCapabilities(streaming=streaming),
        )
        handler = DefaultRequestHandler(self, InMemoryTaskStore(), card)
        return Starlette(routes=[*create_agent_card_routes(card, **card_place), *create_jsonrpc_routes(handler, "/")])


@contextlib.contextmanager
def hosted(make_app):
    listener, started = listen("127.0.0.1", 0), Future()

    async def serve():
        async with running(make_app(url_of(listener)), listener):
            started.set_result(None)
            await anyio.sleep_forever()

    server = submit_outside(serve)
    started.result(30)
    try:
        yield url_of(listener)
    finally:
        server.cancel()


async def tidy(task, briefing):
    facts, deleted = briefing["facts"], 0
    async with Client(briefing["mcp_url"]) as tools:
        assert {tool.name.split("__")[0] for tool in (await tools.list_tools()).tools} == {"Emails"}
        page = await tools.call_tool("Emails__list_emails", {"limit": 500})
        for email in json.loads(page.content[0].text)["emails"]:
            is_old = email["sender"] == facts["sender"] and email["timestamp"] < facts["before"]
            if is_old and "receipt" not in email["subject"].lower():
                await tools.call_tool("Emails__delete_email", {"email_id": email["email_id"]})
                deleted += 1
    await anyio.sleep(0.3)
    await task.add_artifact([new_data_part({"deleted": deleted})])
    await task.complete(task.new_agent_message([new_text_part(f"Tidied through {briefing['mcp_url']}")]))


def tidying_team(url):
    task = {
        "executor": "tidier",
        "goal": "Delete old newsletters, but no receipts.",
        "facts": {"sender": "news@cookshop.example", "before": 1738108800},
        "result_schema": {"type": "object", "properties": {"deleted": {"type": "integer"}}},
    }
    planner = Planner(ScriptedModel([[call("delegate", tasks=[task]), call("wait")], "All done."]))
    return Team(planner, [remote_executor("tidier", url, apps=["Emails"])])


def test_a_remote_agent_passes_a_built_in_scenario_through_its_lent_apps(tmp_path):
    agent = ForeignAgent(tidy)
    with hosted(agent.app) as url:
        [row] = evaluate(tidying_team(url), SCENARIO, a2a=1, out=tmp_path).rows
    assert row.verdict == "pass", row.reason
    trace = Trace.load(tmp_path / row.trace)
    [back] = [e for e in trace.events if isinstance(e, Sent) and e.envelope.sender == "tidier#1"]
    assert isinstance(report := back.envelope.message, Report)
    assert (report.result, len(report.receipts)) == ({"deleted": 3}, 3)
    assert back.time - trace.header.start_time >= 0.3, "the remote agent's time is charged"
    assert agent.briefing["mcp_url"].split("/")[-2] not in (tmp_path / row.trace).read_text()


def test_an_agent_that_cannot_be_reached_is_an_error_and_not_the_teams_failure():
    with listen("127.0.0.1", 0) as listener:
        url = url_of(listener)
    [row] = evaluate(tidying_team(url), SCENARIO).rows
    assert row.verdict == "error" and "The A2A agent 'tidier' failed" in row.reason


def told_after(url, **options):
    """What the planner hears back from one delegation."""
    model = ScriptedModel([delegate("remote", "Help"), "Done."])
    ask(Team(Planner(model), [remote_executor("remote", url, **options)]), "Go.", [Mail()], policy=Policy(deny="*"))
    return model.requests[-1].messages[-1].content


def test_the_lent_endpoint_needs_its_token_and_obeys_the_policy():
    async def write(task, briefing):
        async with httpx.AsyncClient() as http, Client(briefing["mcp_url"]) as tools:
            guess = await http.post(httpx.URL(briefing["mcp_url"]).copy_with(path="/mcp"), json={})
            sent = await tools.call_tool("Mail__send", {"to": "kim"})
            spoken = await tools.call_tool("AgentUserInterface__send_message_to_user", {"content": "Hi."})
        outcome = f"{guess.status_code}; {sent.content[0].text}; {spoken.content[0].text}"
        await task.complete(task.new_agent_message([new_text_part(outcome)]))

    with hosted(lambda url: ForeignAgent(write).app(url, streaming=False)) as url:
        told = told_after(url, apps=["Mail"])
    assert "404; Denied" in told and "There is no tool" in told


@pytest.mark.parametrize(
    ("ending", "status"), [("failed", "failed"), ("reject", "failed"), ("requires_input", "partial")]
)
def test_each_ending_becomes_one_report(ending, status):
    async def end(task, briefing):
        await getattr(task, ending)(task.new_agent_message([new_text_part("Which one?")]))

    with hosted(ForeignAgent(end).app) as url:
        told = told_after(url)
    assert f'"status":"{status}"' in told and "Which one?" in told


def test_a_task_that_takes_too_long_is_cancelled_on_the_other_side():
    agent = ForeignAgent(lambda task, briefing: anyio.sleep_forever())
    with hosted(agent.app) as url:
        assert "took over 2 s" in told_after(url, timeout=2)
        assert agent.cancelled.wait(30)


def test_one_onbeat_team_can_be_anothers_executor_behind_a_token(monkeypatch):
    inner = preset("single", ScriptedModel(lambda request: f"Heard: {'Help' in prompt_text(request)}"))
    monkeypatch.setenv("INNER_TOKEN", token := "a-token-of-enough-length")
    with hosted(lambda url: a2a_app(lambda id: Conversation(inner), url, token=token)) as url:
        assert '"summary":"Heard: True"' in told_after(url, token_env="INNER_TOKEN")
        assert "401" in told_after(url)
        assert "needs its token in UNSET_TOKEN" in told_after(url, token_env="UNSET_TOKEN")


def test_apps_are_lent_only_on_this_machine():
    with pytest.raises(InputError, match="only to an agent on this machine"):
        remote_executor("far", "https://agent.example/", apps=["Emails"])


@pytest.mark.parametrize(
    ("card", "given"),
    [("/.well-known/agent-card.json",) * 2, ("/cards/a.json", "/cards/a.json?v=2"), ("/.well-known/agent.json", "")],
)
def test_an_agent_is_found_by_its_cards_address(card, given):
    async def answer(task, briefing):
        await task.complete(task.new_agent_message([new_text_part("It is prime.")]))

    model = ScriptedModel([delegate("Primes", "Check 7."), "Done."])
    with hosted(lambda url: ForeignAgent(answer).app(url, card_url=card)) as url:
        ask(Team(Planner(model), [remote_executor("Primes", url.rstrip("/") + given)]), "Is 7 prime?")
    assert "It is prime." in prompt_text(model.requests[-1])
