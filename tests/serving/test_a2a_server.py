import contextlib
import functools
import json
import shutil
import subprocess
import sys
from pathlib import Path

import anyio
import httpx
import pytest
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_artifact_text, get_data_parts, get_message_text, new_data_part, new_message, new_text_part
from a2a.types import CancelTaskRequest, GetTaskRequest, Part, Role, SendMessageRequest, TaskState
from a2a.utils.errors import InvalidParamsError, TaskNotFoundError
from live_support import ONBEAT, Mail, call, delegate, process, prompt_text
from loopback import Loopback

from onbeat.cli import main as onbeat
from onbeat.models import ScriptedModel
from onbeat.protocols import InputError, ModelError
from onbeat.serving import Conversation, Host, Policy, a2a_app
from onbeat.serving.a2a import server as a2a_server
from onbeat.serving.a2a.state_folder import file_stem, take_in_journals
from onbeat.serving.http import listen, running, url_of
from onbeat.teams import Planner, Team

pytestmark = pytest.mark.anyio

TOKEN = "a-token-of-enough-length"
SEND = call("Mail__send", to="kim")
REMIND = {"tool": "message_user", "args": {"text": "Tea time."}}
CARD = ".well-known/agent-card.json"


class Caller:
    """The official client, which keeps the updates of its last request."""

    def __init__(self, client, http, url):
        self.client, self.http, self.url = client, http, url

    def request(self, content, task=None, context=None):
        part = {str: new_text_part, dict: new_data_part}.get(type(content), lambda part: part)(content)
        message = new_message([part], task.context_id if task else context, task and task.id, Role.ROLE_USER)
        return self.client.send_message(SendMessageRequest(message=message))

    async def say(self, content, task=None, context=None):
        self.updates = [update async for update in self.request(content, task, context)]
        return await self.task(task.id if task else self.updates[0].task.id)

    async def begin(self, text):
        """Leave a task running."""
        async with contextlib.aclosing(self.request(text)) as updates:
            async for update in updates:
                if update.status_update.status.state == TaskState.TASK_STATE_WORKING:
                    return await self.task(update.status_update.task_id)

    async def task(self, id):
        return await self.client.get_task(GetTaskRequest(id=id))

    async def settled(self, id):
        """Each task is stored by its own request, so one reply can end two tasks in either order."""
        while state(task := await self.task(id)) == "working":
            await anyio.sleep(0.05)
        return task


@contextlib.asynccontextmanager
async def calling(url, headers=None):
    async with httpx.AsyncClient(headers=headers, timeout=120) as http:
        yield Caller(await create_client(url, ClientConfig(httpx_client=http)), http, url)


@pytest.fixture(params=["host", pytest.param("function", marks=pytest.mark.slow)])
def serve(request, tmp_path):
    return functools.partial(serving, store=tmp_path / "store.sqlite" if request.param == "host" else None)


@contextlib.asynccontextmanager
async def serving(script, mail=None, options=lambda id: {}, store=None, **limits):
    """With no `store`, the conversations stay open."""
    team, listener = Team(Planner(ScriptedModel(script), apps="*")), listen("127.0.0.1", 0)

    def conversation(id):
        return Conversation(team, [mail or Mail()], **options(id))

    app = a2a_app(Host(conversation, store) if store else conversation, url := url_of(listener), **limits)
    headers = {"Authorization": f"Bearer {TOKEN}"} if "token" in limits else None
    with anyio.fail_after(120):
        async with running(app, listener), calling(url, headers) as caller:
            yield caller


def state(task):
    return TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower()


def answer(task):
    return state(task), get_artifact_text(task.artifacts[-1]) if task.artifacts else get_message_text(
        task.status.message
    )


async def test_a_context_is_a_conversation_of_its_own(serve):
    async with serve(lambda request: f"Ada: {'I am Ada' in prompt_text(request)}") as caller:
        first = await caller.say("I am Ada.")
        chunks = [update.artifact_update.last_chunk for update in caller.updates if update.HasField("artifact_update")]
        assert chunks == [False, True]
        assert answer(await caller.say("Who?", context=first.context_id)) == ("completed", "Ada: True")
        assert answer(await caller.say("Who?")) == ("completed", "Ada: False")


async def test_a_client_of_protocol_version_0_3_is_served_without_streaming():
    message = {"kind": "message", "messageId": "1", "role": "user", "parts": [{"kind": "text", "text": "Hi."}]}
    async with serving(["Hello."]) as caller, httpx.AsyncClient(timeout=120) as old_client:
        body = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}
        task = (await old_client.post(caller.url, json=body)).json()["result"]
    assert (task["status"]["state"], task["artifacts"][0]["parts"][0]["text"]) == ("completed", "Hello.")


async def test_a_reply_made_while_no_task_is_open_comes_with_the_next_task(serve):
    script = [[call("message_user", text="Set."), call("schedule", delay=0.1, calls=[REMIND])], "Hello."]
    async with serve(script) as caller:
        first = await caller.say("Remind me.")
        await anyio.sleep(2)
        second = await caller.say("Hi.", context=first.context_id)
    found = [(artifact.name, get_artifact_text(artifact)) for artifact in second.artifacts]
    assert found == [("earlier", "Tea time."), ("reply", "Hello.")]


async def test_an_unanswered_approval_is_denied_and_a_late_yes_gets_the_reply(serve):
    async with serve([SEND, "Not sent."], mail := Mail(), lambda id: {"policy": Policy(timeout=0.3)}) as caller:
        asked = await caller.say("Write to Kim.")
        await anyio.sleep(0.5)
        assert (answer(await caller.say("yes", asked)), mail.sent) == (("completed", "Not sent."), [])


async def test_a_question_is_input_required_and_a_fault_is_failed(serve):
    script = [call("message_user", text="Which Kim?", question=True), "Kim Lee, then.", ModelError("no credit", "auth")]
    async with serve(script) as caller:
        asked = await caller.say("Call Kim.")
        assert answer(asked) == ("input_required", "Which Kim?")
        assert answer(await caller.say("Lee.", asked)) == ("completed", "Kim Lee, then.")
        assert state(await caller.say("Again.")) == "failed"


@pytest.mark.parametrize(
    ("response", "sent"),
    [
        ("Yes.", [("kim", "")]),
        ("yes, but to Lee", []),
        ({"decision": "approve", "args": {"to": "lee"}}, [("lee", "")]),
        ({"decision": "deny"}, []),
    ],
)
async def test_an_approval_is_input_required(serve, response, sent):
    async with serve([SEND, "Done."], mail := Mail()) as caller:
        asked = await caller.say("Write to Kim.")
        [request] = get_data_parts(asked.status.message.parts)
        assert (state(asked), request["tool"], mail.sent) == ("input_required", "Mail__send", [])
        response = {**response, "approval": request["approval"]} if isinstance(response, dict) else response
        done = await caller.say(response, asked)
        assert (answer(done), mail.sent) == (("completed", "Done."), sent)
        assert len(done.artifacts[0].metadata["receipts"]) == len(sent)


async def test_a_bad_edit_asks_again_and_a_late_yes_approves_nothing_newer(serve):
    script = [SEND, call("Mail__send", to="everyone"), "Done."]
    async with serve(script, mail := Mail()) as caller:
        first = await caller.say("Write to Kim.")
        id = get_data_parts(first.status.message.parts)[0]["approval"]
        again = await caller.say({"approval": id, "decision": "approve", "args": {"to": 3}}, first)
        assert state(again) == "input_required" and "invalid" in answer(again)[1]
        await caller.say({"approval": id, "decision": "deny"}, context=first.context_id)
        late = await caller.say("yes", again)
        assert "no longer waits" in answer(late)[1] and "everyone" in answer(late)[1] and mail.sent == []


async def test_cancel_stops_the_team_and_the_context_goes_on(serve):
    later = [call("schedule", delay=240, calls=[REMIND]), call("wait")]  # a later one would be acknowledged at once

    def status_of(request):
        return f"orders: {'orders' in json.loads(request.messages[-1].content.splitlines()[-1])}"

    async with serve([later, status_of]) as caller:
        task = await caller.begin("Remind me.")
        assert state(await caller.client.cancel_task(CancelTaskRequest(id=task.id))) == "canceled"
        assert answer(await caller.say("Well?", context=task.context_id)) == ("completed", "orders: False")


@pytest.mark.parametrize("same_task", [True, False])
async def test_a_message_in_the_middle_of_a_task_is_heard(serve, same_task):
    async with serve(lambda request: "Stopped." if "Enough" in prompt_text(request) else call("wait")) as caller:
        task = await caller.begin("Wait.")
        second = await caller.say("Enough.", task if same_task else None, task.context_id)
        assert answer(second) == answer(await caller.settled(task.id)) == ("completed", "Stopped.")


async def test_a_standing_order_survives_a_restart_and_its_message_waits_for_the_client(tmp_path):
    def options(id):
        return {"journal": tmp_path / "chat.sqlite", "missed": "fire", "policy": Policy(allow="*")}

    calls = [{"tool": SEND.name, "args": SEND.args}, REMIND]
    script = [[call("watch", fetch={"tool": "Mail__list_inbox"}, poll=1, times=1, calls=calls)], "Set."]
    async with serving(script, mail := Mail(), options, state=tmp_path) as caller:
        assert answer(await caller.say("Tell me of mail.", context="../ada")) == ("completed", "Set.")
    async with serving([], mail, options, state=tmp_path) as caller:
        while not mail.sent:
            mail.inbox.append(f"News {len(mail.inbox)}")
            await anyio.sleep(0.2)
        assert answer(await caller.say({"listen": True}, context="../ada")) == ("completed", "Tea time.")


async def test_a_host_delivers_after_a_restart_only_what_its_client_has_not_heard(tmp_path):
    script = [[call("schedule", delay=0.5, calls=[REMIND]), call("message_user", text="Set.")]]
    async with serving(script, store=tmp_path / "store.sqlite") as caller:
        await caller.say("Remind me.", context="../ada")
    async with serving([], store=tmp_path / "store.sqlite") as caller:
        heard = await caller.say({"listen": True}, context="../ada")
    assert [get_artifact_text(artifact) for artifact in heard.artifacts] == ["Tea time."]


async def test_the_journals_in_a_state_folder_are_imported_once(tmp_path):
    shutil.copy(Path(__file__).parent / "../released/v1/chat.sqlite", tmp_path / f"{file_stem('sample')}.sqlite")
    (tmp_path / f"{file_stem('damaged')}.sqlite").write_text("Not a journal.")
    for _ in range(2):
        await take_in_journals(str(tmp_path / "onbeat.sqlite"), tmp_path)
    async with Host(lambda id: Conversation(Team(Planner(ScriptedModel([])))), tmp_path / "onbeat.sqlite") as host:
        assert await host.conversations() == ["sample"]


async def test_a_full_server_rejects_and_makes_room_only_from_idle_conversations():
    def script(request):
        return call("wait", seconds=600) if "Wait" in prompt_text(request) else "Hello."

    async with serving(script, max_conversations=2, idle_timeout=0) as caller:
        await caller.begin("Wait.")
        assert [state(await caller.say("Hi.")) for _ in range(3)] == ["completed"] * 3
        await caller.begin("Wait.")
        assert answer(await caller.say("Hi.")) == (
            "rejected",
            "The server has its limit of 2 conversations open. Try again later.",
        )


async def test_old_tasks_are_forgotten(monkeypatch):
    monkeypatch.setattr(a2a_server, "MAX_STORED_TASKS", 2)
    async with serving(lambda request: "Hello.") as caller:
        first, *_ = [await caller.say("Hi.") for _ in range(3)]
        with pytest.raises(TaskNotFoundError):
            await caller.task(first.id)


async def test_a_file_part_is_an_attachment(serve):
    def describe(request):
        [file] = request.messages[-1].attachments
        return f"{file.name} {file.media_type} {file.data.hex()}"

    async with serve(describe) as caller:
        task = await caller.say(Part(raw=b"\0\xff", filename="cat.png"))
        assert answer(task) == ("completed", "cat.png image/png 00ff")
        with pytest.raises(InvalidParamsError, match="bytes"):
            await caller.say(Part(url=caller.url, media_type="image/png"))


async def test_messages_that_cannot_be_read_are_refused():
    async with serving([]) as caller:
        for content, context in [(" ", None), (Part(raw=b"x"), None), ({"approval": "1"}, None), ("Hi.", "x" * 201)]:
            with pytest.raises(InvalidParamsError):
                await caller.say(content, context=context)


async def test_the_guards():
    async def chunks():
        for _ in range(3):
            yield b" " * 500

    async with serving(["Hello."], token=TOKEN, max_request_bytes=1000) as caller, httpx.AsyncClient() as stranger:
        url, port = caller.url, httpx.URL(caller.url).port

        async def status(content=b"{}", **headers):
            return (await caller.http.post(url, content=content, headers=headers)).status_code

        assert await status() == await status(host=f"localhost:{port}", origin=url.rstrip("/")) == 200
        assert await status(host=f"rebound.example:{port}") == await status(host="localhost:1") == 421
        assert await status(origin="https://page.example") == await status(origin="null") == 403
        assert await status(authorization="Bearer wrong") == (await stranger.post(url)).status_code == 401
        assert await status(b" " * 1001) == await status(chunks()) == 413
        card = await stranger.get(url + CARD)
        assert "token" in card.json()["securitySchemes"] and TOKEN not in card.text
        assert answer(await caller.say("Hi.")) == ("completed", "Hello.")


def test_an_address_that_is_not_loopback_is_refused_without_a_token(monkeypatch, capsys):
    monkeypatch.delenv("ONBEAT_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", lambda *args, **options: pytest.fail("it tried to listen"))
    for host in ("0.0.0.0", "::", "", "assistant.example"):
        assert onbeat(["serve", "--host", host, "--model", "openai/any"]) == 2
        assert "needs a token. Set ONBEAT_TOKEN" in capsys.readouterr().err
    with pytest.raises(InputError, match="needs a token"):
        a2a_app(Conversation, "https://assistant.example/")
    with pytest.raises(InputError, match="at least 16"):
        a2a_app(Conversation, "https://assistant.example/", token="")


@pytest.mark.parametrize(("module", "command"), [("a2a", ["serve"]), ("mcp", ["mcp", "any.json"])])
def test_a_missing_extra_gives_the_install_command(monkeypatch, capsys, module, command):
    monkeypatch.setitem(sys.modules, module, None)
    assert onbeat(command) == 2
    assert f'pip install ".[{module}]"' in capsys.readouterr().err


@pytest.mark.slow
async def test_the_official_client_drives_onbeat_serve(tmp_path):
    email = call("Emails__send_email", recipients=["kim@example.com"], subject="Hi")
    with Loopback([delegate("Emails", "Write to Kim"), email, "Sent it.", "Kim has your email."]) as model:
        flags = ["--team", "routed", "--model", "openai/any", "--api-base", model.url, "--port", "0"]
        with process([*ONBEAT, "serve", *flags, "--state", tmp_path], stdout=subprocess.PIPE) as server:
            url = server.stdout.readline().split()[-1]
            assert url.startswith("http://127.0.0.1:")
            async with calling(url) as caller:
                asked = await caller.say("Write to Kim.")
                progress = [get_message_text(update.status_update.status.message) for update in caller.updates]
                assert "Emails#1: Write to Kim" in progress and state(asked) == "input_required"
                done = await caller.say("yes", asked)
            server.terminate()
            server.wait(60)
    assert answer(done) == ("completed", "Kim has your email.")
    assert done.artifacts[0].metadata["receipts"][0]["tool"] == "Emails__send_email"
    assert sorted(file.suffix for file in tmp_path.iterdir()) == [".jsonl", ".lock", ".sqlite"]
