"""The web assistant recipe over HTTP."""

import json
import re
import shutil
import subprocess
import uuid
from contextlib import closing

import httpx
import pytest
from loopback import Loopback, Reply
from web_assistant import RECIPE, command, running

from onbeat.protocols import ToolCall


class User(httpx.Client):
    def __init__(self, assistant, name):
        super().__init__(base_url=assistant.url, timeout=60, trust_env=False)
        assert self.get(assistant.links[name]).status_code == 303
        self.webhook = self.open()["webhook"]

    def open(self, **extra):
        return self.post("/api/open", json={"timezone": "Asia/Tokyo", **extra}).json()

    def panel(self):
        return self.get("/api/panel").json()

    def events(self, after=0, **headers):
        with self.stream("GET", "/api/events", params={"after": after}, headers=headers) as response:
            for line in response.iter_lines():
                if line.startswith("id: "):
                    cursor = line[4:]
                elif line.startswith("data: "):
                    yield {**json.loads(line[6:]), "cursor": cursor}

    def until(self, is_last, after=0, **headers):
        seen = []
        with closing(self.events(after, **headers)) as events:
            while not seen or not is_last(seen[-1]):
                seen.append(next(events))
        return seen

    def tell(self, text):
        id = str(uuid.uuid4())
        assert self.post("/api/send", json={"id": id, "text": text}).status_code == 204
        return id

    def reply_to(self, id):
        return self.until(lambda event: id in event.get("answers", ()))[-1]["text"]

    def ask(self, text):
        return self.reply_to(self.tell(text))

    def approval(self):
        self.until(lambda event: self.panel()["approvals"])
        return self.panel()["approvals"][0]["id"]


@pytest.fixture(scope="module")
def assistant(tmp_path_factory):
    with running(tmp_path_factory.mktemp("assistant"), ONBEAT_FORBID_REAL_MODELS="1") as assistant:
        yield assistant


def test_one_user_reaches_nothing_of_another(assistant):
    ada, bob = User(assistant, "ada"), User(assistant, "bob")
    ada.ask("note secret")
    ada.ask("remind me in 2 days to secret")
    asked = ada.tell("remember my word is secret")
    assert ada.post("/api/answer", json={"id": ada.approval(), "approve": True}).status_code == 204
    ada.reply_to(asked)
    assert ada.webhook != bob.webhook
    assert bob.post(ada.webhook, json={"text": "secret"}).status_code == 202  # the token decides, and not the cookie
    ada.until(lambda event: event.get("text") == "Webhook says: secret")
    asked = ada.tell("email kim@example.com secret")
    approval, before = ada.approval(), ada.panel()
    assert before["preferences"] == {"word": "secret"} and before["usage"]["input_tokens"] > 0

    as_ada = {"user": "ada", "conversation": "ada"}
    bob.params = as_ada
    assert bob.panel()["usage"]["input_tokens"] == 0
    assert bob.post("/api/answer", json={"id": approval, "approve": True, **as_ada}).status_code == 404
    assert bob.post("/api/cancel-order", json={"id": before["orders"][0]["id"], **as_ada}).status_code == 400
    assert bob.post("/api/forget", json={"name": "word", **as_ada}).status_code == 204
    assert bob.post("/api/stop", json=as_ada).status_code == 204
    assert bob.ask("list my notes") == "The tool returned []."
    assert "'user'" in bob.ask('call Notes__list_notes {"user": "ada"}')
    last = bob.tell("what do you remember?")
    events = bob.until(lambda event: last in event.get("answers", ()))
    assert "secret" not in json.dumps([events, bob.open(**as_ada), bob.panel()])

    assert ada.panel() == before
    assert ada.post("/api/answer", json={"id": approval, "approve": True}).status_code == 204
    assert "in the outbox" in ada.reply_to(asked)


def test_a_stranger_and_another_site_are_refused(assistant):
    ada = User(assistant, "ada")
    routes = [("GET", "events"), ("GET", "panel")]
    routes += [("POST", path) for path in ("open", "send", "answer", "stop", "cancel-order", "forget")]
    token = ada.webhook.rpartition("/")[2]
    with httpx.Client(base_url=assistant.url, trust_env=False) as stranger:
        for method, path in routes:
            for cookie in ("", "ada", token):
                headers = {"cookie": f"assistant_sign_in={cookie}"}
                assert stranger.request(method, f"/api/{path}", headers=headers).status_code == 401
            assert ada.request(method, f"/api/{path}", headers={"sec-fetch-site": "same-site"}).status_code == 403
        assert stranger.get(f"/sign-in/{token}").status_code == 401
        for guess in ("ada", ada.cookies["assistant_sign_in"]):
            assert stranger.post(f"/webhook/{guess}", json={"text": "Hi"}).status_code == 404


def test_a_stream_goes_on_from_its_cursor_and_a_repeated_message_counts_once(assistant):
    bob = User(assistant, "bob")
    start = bob.open()["cursor"]
    for _ in range(2):
        assert bob.post("/api/send", json={"id": "once", "text": "note once"}).status_code == 204

    def is_answer(event):
        return "once" in event.get("answers", ())

    whole = bob.until(is_answer, start)
    assert [event["text"] for event in whole if event["type"] == "text"] == ["The ", "note ", "is ", "saved."]
    assert bob.until(is_answer, start, **{"last-event-id": whole[2]["cursor"]}) == whole[3:]
    assert bob.ask("list my notes") == 'The tool returned ["once"].'


def test_what_comes_during_an_approval_is_dealt_with_after_it(assistant):
    ada = User(assistant, "ada")
    ada.tell("email kim@example.com First")
    approval = ada.approval()
    ada.tell("note second")
    ada.post(ada.webhook, json={"text": "third"})
    last = ada.tell("note fourth")
    ada.post("/api/answer", json={"id": approval, "approve": True})
    reply = ada.reply_to(last)
    assert "in the outbox" in reply and "Webhook says: third" in reply and reply.count("The note is saved.") == 2


@pytest.mark.parametrize(
    ("path", "body", "status"),
    [
        ("send", '{"id": "a", "text": " "}', 400),
        ("send", '{"id": "\\n", "text": "Hi"}', 400),
        ("send", '{"id": "a", "text": "\\ud800"}', 422),
        ("send", json.dumps({"id": "a", "text": "x" * 10_001}), 422),
        ("send", "{", 422),
        ("open", '{"timezone": "Mars/Olympus"}', 422),
        ("open", '{"timezone": "Europe"}', 422),
        ("events?after=-1", None, 400),
    ],
    ids=lambda value: str(value)[:30],
)
@pytest.mark.slow
def test_a_wrong_request_is_told_why(assistant, path, body, status):
    headers = {"content-type": "application/json"}
    response = User(assistant, "bob").request("POST" if body else "GET", f"/api/{path}", content=body, headers=headers)
    assert response.status_code == status and response.json()["detail"]


@pytest.mark.slow
def test_a_server_that_cannot_start_says_why(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "")
    with running(tmp_path) as first:
        for flags, words in [
            (["--port", first.port], "in use"),
            ([], "conversations.sqlite"),
            (["--model", "openai/gpt-5.6-luna"], "OPENAI_API_KEY"),
        ]:
            done = subprocess.run(command(*flags), cwd=tmp_path, capture_output=True, text=True, timeout=60)
            assert done.returncode == 1 and words in done.stderr and "Traceback" not in done.stderr


@pytest.mark.slow
def test_one_flag_gives_a_real_model_the_same_conversation_and_its_user_the_bill(tmp_path):
    with running(tmp_path) as assistant:
        ada = User(assistant, "ada")
        asked = ada.tell("remember my drink is tea")
        ada.post("/api/answer", json={"id": ada.approval(), "approve": True})
        ada.reply_to(asked)

    script = [ToolCall(name="Notes__add_note", args={"text": "Buy tea."}), Reply("Noted.", input_tokens=50_000)]
    with Loopback(script) as provider:
        variables = {"OPENAI_API_KEY": "made-up", "OPENAI_BASE_URL": provider.url, "OPENAI_API_BASE": provider.url}
        with running(tmp_path, "--model", "openai/gpt-5.2", **variables) as assistant:
            ada, bob = User(assistant, "ada"), User(assistant, "bob")
            assert ada.open()["model"] == "openai/gpt-5.2"
            assert ada.ask("Note that I need more of my drink.") == "Noted."
            cost = ada.panel()["usage"]["cost"]
            assert cost > 0.01 and bob.panel()["usage"]["cost"] == 0
    assert '{"drink": "tea"}' in provider.requests[0].messages[0][1]
    assert f"${cost:.4f}" in assistant.last_words


@pytest.mark.slow
def test_the_guides_steps_put_other_tools_into_a_copy(tmp_path):
    guide = (RECIPE.parents[1] / "docs/web-assistant.md").read_text(encoding="utf-8")
    steps = guide.partition("## Put in your own tools")[2]
    tasks, settings, messages = re.findall(r"^```\w[^\n]*\n(.*?)^```$", steps, re.MULTILINE | re.DOTALL)[:3]
    copy = shutil.copytree(RECIPE, tmp_path / "copy")
    (copy / "tasks.py").write_text(tasks)
    source = "from tasks import Tasks\n" + (copy / "assistant.py").read_text()
    for line in settings.splitlines():
        source = re.sub(rf"^    {line.split()[0]} = .*", f"    {line}", source, flags=re.MULTILINE)
    (copy / "assistant.py").write_text(source)

    add, list_all, delete = messages.splitlines()
    with running(tmp_path, recipe=copy) as assistant:
        ada, bob = User(assistant, "ada"), User(assistant, "bob")
        assert ada.ask(add) == "The task is added."
        assert "2031-05-01" in ada.ask(list_all)
        for user, outcome in [(bob, "There is no task 1."), (ada, "The task is deleted.")]:
            asked = user.tell(delete)
            user.post("/api/answer", json={"id": user.approval(), "approve": True})
            assert outcome in user.reply_to(asked)
