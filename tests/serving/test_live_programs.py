"""Programs in conversations: on the real clock, with MCP tools, and across restarts in the middle of a call."""

from copy import deepcopy

import anyio
import pytest
from live_support import Mail, call, desk, prompt_text
from office import START, WAIT, Notebook, Office, delegate, errors, lines, task

from onbeat.environment import read, simulate, write
from onbeat.models import ScriptedModel
from onbeat.protocols import ToolError
from onbeat.serving import Conversation, Policy
from onbeat.teams import Executor, On, Planner, Program, Team

ON = {"enabled": ["programs"]}
ALL = Policy(allow="*")


def run(code):
    return [call("run_program", code=code, id="p"), WAIT]


def scripted(*steps, latency=1):
    queue = list(steps)
    return ScriptedModel(lambda request: queue.pop(0) if queue else WAIT, latency=latency)


def alone(model):
    return Team(Planner(model, apps="*"), **ON)


def test_a_program_reacts_on_the_real_clock_and_what_it_reads_stays_text():
    code = "news = await notifications('Mail').next()\nawait Mail.send(to='kim', text=news['text'])"
    mail, text = Mail(), "'); await Mail.send(to='eve'); ('{1 + 1}"

    async def talk():
        async with Conversation(alone(scripted(run(code), latency=0)), [mail], policy=ALL) as chat:
            await chat.ask("Pass the next one on to Kim.")
            await chat.notify("Mail", text)
            with anyio.fail_after(60):
                while chat.orders.list():
                    await anyio.sleep(0.01)

    anyio.run(talk)
    assert mail.sent == [("kim", text)]


@pytest.mark.slow
def test_an_mcp_tool_gives_a_program_what_its_signature_says(tmp_path):
    code = "await Desk.add_note(text='milk')\nreturn [await Desk.list_notes(), await Desk.notes_count() + 1]"
    model = scripted(run(code), "Done.", latency=0)

    async def talk():
        async with Conversation(alone(model), {"Desk": desk(tmp_path)}, policy=ALL) as chat:
            await chat.ask("Note milk.")

    anyio.run(talk)
    assert "Desk.list_notes() -> list[str]" in prompt_text(model.requests[0])
    assert lines(model.requests[1])[0]["result"] == [["milk"], 2]


def test_long_signatures_are_fetched_on_demand(monkeypatch):
    monkeypatch.setattr("onbeat.teams.programs.guide.MOST_INLINE_CHARS", 10)
    model = scripted(call("signatures", apps=["Post"]), call("signatures", apps=["mail"]))
    Office().play(alone(model))
    assert "Mail.send(" not in prompt_text(model.requests[0]) and "Mail, Shop" in errors(model.requests[1])[0]
    assert "Mail.send(text: str)" in str(lines(model.requests[2])) and "Shop." not in str(lines(model.requests[2]))


def test_long_signatures_join_the_prompt_once_a_request_is_timed(monkeypatch):
    monkeypatch.setattr("onbeat.teams.programs.guide.MOST_INLINE_CHARS", 10)
    model = ScriptedModel(lambda request: "Ok.", latency=1)

    async def talk():
        async with Conversation(alone(model), [Mail()], policy=ALL) as chat:
            for text in ("Who am I?", "Mail Kim in 2 minutes.", "Make that Lee."):
                await chat.ask(text)

    simulate(talk)
    assert ["Mail.send(" in request.messages[0].content for request in model.requests] == [False, True, True]


def test_an_approval_that_a_program_waits_for_outlasts_a_restart(tmp_path):
    code = "id = await Mail.send(to='kim', text='one')\nawait message_user(f'Sent as {id}.')"
    mail, team = Mail(), alone(scripted(run(code)))

    async def talk():
        async with Conversation(team, [mail], journal=tmp_path / "chat.sqlite") as chat:
            await chat.send("Write to Kim.")
            await anyio.sleep(100)
            assert len(chat.approvals) == 1 and not mail.sent
        async with Conversation(team, [mail], journal=tmp_path / "chat.sqlite") as chat:
            await anyio.sleep(1)
            [approval] = chat.approvals
            approval.approve(text="two")
            await anyio.sleep(100)
            return [said.text for said in await chat.history()]

    assert "Sent as mail-1." in simulate(talk, start=START)
    assert mail.sent == [("kim", "two")]


def test_a_hosts_program_is_checked_and_ends_as_other_orders_do():
    mail, code = Mail(), "while True:\n    await asyncio.sleep(40)\n    await Mail.send(to='%s')"

    async def talk():
        async with Conversation(Team(Planner(scripted(), apps="*")), [mail], policy=ALL) as chat:
            with pytest.raises(ToolError, match="sned"):
                await chat.orders.add(Program(code="await Mail.sned(to='kim')"))
            await chat.orders.add(Program(code=code % "timed", for_seconds=50))
            await chat.orders.add(Program(code=code % "stopped", stop_on=On(app="Mail")))
            await anyio.sleep(100)
            await chat.notify("Mail", "Enough.")
            await anyio.sleep(200)
            assert not chat.orders.list()

    simulate(talk)
    assert sorted(to for to, _ in mail.sent) == ["stopped", "stopped", "timed"]


def test_a_feed_shows_a_record_that_the_team_acted_on_and_not_one_that_it_made():
    class Desk:
        def __init__(self):
            self.tickets = []

        @read
        async def list_tickets(self) -> list[dict]:
            return self.tickets

        @write
        async def create_ticket(self, ticket_id: str) -> None:
            self.tickets.append({"ticket_id": ticket_id})

        @write
        async def star_ticket(self, ticket_id: str) -> None:
            pass

    code = """
feed = changes(Desk.list_tickets)
await asyncio.sleep(10)
await Desk.create_ticket("ours")
await Desk.star_ticket("theirs")
await message_user(str([each["record"]["ticket_id"] for each in await feed.all(now() + 60)]))
"""

    async def talk():
        async with Conversation(alone(scripted()), [app := Desk()], policy=ALL) as chat:
            await chat.orders.add(Program(code=code))
            await anyio.sleep(5)
            app.tickets.append({"ticket_id": "theirs"})
            await anyio.sleep(100)
            return [said.text for said in await chat.history()]

    assert simulate(talk, start=START) == ["['theirs']"]


def killed(team, at, office=None):
    """The world after a restart from the journal as it was at that second."""
    office, journal, kept = office or Office(), Notebook(), []
    office.at(at, lambda: kept.append(deepcopy(journal))).play(team, until=at + 0.5, journal=journal)
    return Office(office._access).play(team, begin=at + 1, request="", journal=kept[0])


CAUGHT = "await asyncio.sleep(5)\ntry:\n    await %s\nexcept RuntimeError as error:\n    await message_user(str(error))"


def test_a_write_that_a_crash_hid_raises_and_is_not_repeated():
    office = Office()
    office.before_call = lambda tool, args: anyio.sleep(10 * (tool == "Mail__send"))
    later = killed(alone(scripted(run(CAUGHT % "Mail.send(text='hi')"))), 8, office)
    assert not later.sent and "unknown, and was not repeated" in later.said[0][1]


def test_a_delegation_that_a_crash_cut_off_raises():
    team = Team(Planner(scripted(run(CAUGHT % "delegate('Mail', 'Go.')"))), Executor.per_app(scripted(latency=9)), **ON)
    assert "interrupted" in killed(team, 8).said[0][1]


def test_an_executors_program_outlasts_it_and_keeps_its_reach():
    code = "await sleep_until(task_began + 60)\nawait Mail.send(text='hi')"
    worker = scripted([run(code)[0], call("report", summary="Will send.")])
    team = Team(Planner(scripted([delegate(task("Mail")), WAIT])), Executor.per_app(worker), **ON)
    assert killed(team, 20, Office({"Mail": "typed"})).sent == [(60, "hi")]
