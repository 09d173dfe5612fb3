"""Episodes of one scenario share the parts of its state that no tool changes."""

import json
import pickle
from pathlib import Path

import pytest

from onbeat.environment.app import AppContext, operations
from onbeat.environment.apps import app_class
from onbeat.environment.instances import create_app, dump_state
from onbeat.environment.scenarios.scenario import AppSetup
from onbeat.protocols import ToolError


def start(setup, **context):
    return create_app(setup, AppContext(now=lambda: 1728975600.0, name=setup.name, **context))


@pytest.mark.parametrize("name", ["Emails", "Messages", "Chats", "Shopping"])
@pytest.mark.slow
def test_no_call_reaches_the_next_episode(name, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "conformance")
    from tools_calls import draw_arguments
    from tools_world import CLASSES, Draw, starting_states

    worked = set()
    for seed in range(30):
        draw = Draw(seed)
        states = starting_states(draw)
        files = start(AppSetup("Files", "Files"))
        setup = AppSetup(name, CLASSES[name], json.dumps(states[name]).encode())
        app = start(setup, app=lambda _, files=files: files)
        before, tools = dump_state(app), list(operations(type(app)).values())
        for operation in draw.choices(tools, k=80):
            try:
                operation.call(app, operation.bind(draw_arguments(draw, app, operation, files)))
            except ToolError:
                continue
            worked.add(operation.name)
        assert setup.parsed and dump_state(app) != before
        assert dump_state(start(setup)) == before
    assert {each.name for each in tools if each.writes and "download" not in each.name} <= worked


def test_an_email_is_unread_and_gets_an_id_of_its_own_in_each_episode():
    inbox = {"emails": [{"sender": "kim@example.com", "timestamp": 1, "cc": None}]}
    setup, ids = AppSetup("Emails", "Emails", json.dumps({"folders": {"INBOX": inbox}}).encode()), set()
    for seed in range(3):
        app = start(setup, seed=seed)
        [email] = app.list_emails()["emails"]
        assert (email["is_read"], email["cc"]) == (False, [])
        assert app.get_email_by_id(email["email_id"])["is_read"] and app.list_emails()["emails"][0]["is_read"]
        ids.add(email["email_id"])
    assert len(ids) == 3


def test_a_subclass_shares_nothing():
    class Sale(app_class("Shopping")):
        pass

    state = {"products": {"p": {"name": "Kettle", "variants": {"k": {"price": 20}}}}}
    setup = AppSetup("Shop", Sale, json.dumps(state).encode())
    start(setup).state["products"]["p"]["variants"]["k"]["price"] = 1
    assert start(setup).state["products"]["p"]["variants"]["k"]["price"] == 20


def test_only_the_text_is_sent_to_a_worker():
    setup = AppSetup("Emails", "Emails")
    start(setup)
    sent = pickle.loads(pickle.dumps(setup))
    assert setup.parsed and sent == setup and not sent.parsed
