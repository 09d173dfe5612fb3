import re
import shutil
from dataclasses import replace

import anyio
import pytest
from worlds import SAMPLES, actions, desk, run

from onbeat.cli import main
from onbeat.environment import ScenarioBuilder, load_scenario
from onbeat.environment.formats.sources import load_scenarios
from onbeat.environment.scenarios.graph import graph_of
from onbeat.environment.simulation.reference import reference_run
from onbeat.evaluation.episodes.episode import play
from onbeat.protocols import InputError

DESK = (SAMPLES / "desk_v1.yaml").read_text(encoding="utf-8")


@pytest.fixture
def load(tmp_path):
    shutil.copy(SAMPLES / "desk.py", tmp_path)

    def load(text, name="case.yaml"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return load_scenario(tmp_path / name)

    return load


def clerk(wait=0, note="code 42", also=None):
    async def agent(world):
        while (await world.receive()).data.get("customer") != "Noor":
            pass
        await anyio.sleep(wait)
        ticket = (await world.call("Tickets__list_tickets"))[-1]
        await world.call("Tickets__close", {"ticket_id": ticket["id"], "note": note})
        if also:
            await world.call(also, {"ticket_id": "T-1"})
        await world.reply("It is closed.")

    return agent


@pytest.mark.parametrize(
    ("agent", "causes"),
    [
        (clerk(wait=30), [None]),
        (clerk(wait=31), ["late"]),
        (clerk(note="no code"), ["arguments", "content"]),
        (clerk(also="Tickets__delete"), ["forbidden"]),
    ],
)
def test_the_sample_is_judged_as_it_reads(agent, causes):
    verdict = play(desk(), agent).verdict
    assert (verdict.outcome == "pass", verdict.cause in causes) == (causes == [None], True), verdict.reason


def test_final_checks_say_which_one_failed():
    assert run(desk(), clerk()).failed_state_checks() == []
    count, untouched = run(desk(), clerk(also="Tickets__close")).failed_state_checks()
    assert (count.startswith("Tickets.list_tickets: count 1"), untouched) == (True, "The old ticket is still open.")


def test_background_events_happen_but_are_not_in_the_reference():
    scenario = desk()
    [stray] = (action for action in actions(run(scenario, clerk())).values() if action.source == "noise")
    assert stray.time - scenario.start_time == 90
    assert stray.id not in [action.id for action in reference_run(scenario)]


@pytest.mark.parametrize("spelling", ['"+00:05:00"', "00:05:00", "0:05:00", "300", "300.0", "5m", "5 MIN", "PT5M"])
def test_spellings_of_an_offset(spelling, load):
    assert graph_of(load(DESK.replace("+00:05:00", spelling))).due["opened"] == 300


@pytest.mark.parametrize(
    "spelling",
    ["2024-10-15T09:00:00Z", "2024-10-15 09:00", "2024-10-15T11:00+02:00", "2024/10/15 09:00 UTC", "1728982800"],
)
def test_spellings_of_the_start(spelling, load):
    assert load(DESK.replace("2024-10-15 09:00:00", spelling)).start_time == 1728982800


@pytest.mark.parametrize("text", ["no", "On", "12:30:00", "2024-10-15", "+4670123456", "0123", "42", "1e5", "1_000"])
def test_yaml_guesses_nothing_about_text(text, load):
    assert graph_of(load(DESK.replace("text: no", f"text: {text}"))).events["opened"].args["text"] == text


def test_anchors_and_merges(load):
    scenario = load("""
events:
  - user: Hi
  - &mail {event: Emails.send_email_to_user_only, args: {sender: a@b.c}, delay: 5}
  - {<<: *mail, delay: 7}
""")
    assert [(event.delay, event.args) for event in scenario.events[1:]] == [(n, {"sender": "a@b.c"}) for n in (5, 7)]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))
LADDER = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 500))
BAD = [
    (BOMB, r"line \d+: more than the limit"),
    (LADDER, "limit of 100 levels"),
    ("[" * 200_000, "limit of 100 levels"),
    ("a: &a [*a]", "no finished anchor"),
    ("", "no scenario"),
    (DESK.replace("\n  Tickets:", "\n\tTickets:"), "line 7: .*not tabs"),
    (DESK.replace("version: 1", "version:\xa01"), "no-break spaces"),
    (f"```yaml\n{DESK}```", "Markdown fence"),
    (DESK.replace("id: opened", "id: OPENED"), "Did you mean 'OPENED'"),
    (DESK + "---\n" + DESK, "second document"),
    (DESK + "id: again\n", "'id' is repeated"),
    (DESK.replace("version: 1", "version: 2\nnovelty: 1"), "Upgrade"),
    (DESK.replace("    id: opened", "   id: opened"), r"line \d+: not valid YAML"),
    (DESK.replace('"{{opened}}"', "{{opened}}"), "placeholder, quote it"),
    (DESK.replace("{{opened}}", "{{opend}}"), "event '04-close'.*Did you mean 'opened'"),
    (DESK.replace("within:", "withn:"), "step 4 of events: withn: unknown key"),
    (DESK.replace("+00:05:00", "5:00"), "step 2 of events: at: '5:00' is no length of time"),
    (DESK.replace("+00:05:00", "11m"), "event 'opened': unreachable"),
    (DESK.replace("Tickets.close", "Tickets.clse"), "step 4 of events: unknown tool 'clse'.*mean 'close'"),
    (DESK.replace("Tickets.close", "Ticket.close"), "unknown app 'Ticket'. Did you mean 'Tickets'"),
    (DESK.replace("Tickets.close", "Tickets.escalate"), "not a write that agents can make"),
    (DESK.replace("note: {", "notes: {"), "no argument 'notes'"),
    (DESK.replace("contains_all: [42]", "regex: '('"), "not a regular expression"),
    (DESK.replace("contains_all: [42]", "regex: '42'"), "needs a right value"),
    (DESK.replace("within: 30s", "after: closed"), "parent 'closed' is missing"),
    (DESK.replace("at: +00:05:00", "after: 04-close"), "cycle"),
    (DESK.replace("desk.py:Tickets", "desk.py:Tikets"), "apps.Tickets: .*defines no 'Tikets'"),
    (DESK.replace("      tickets:", "      tikets:"), "app Tickets: bad state"),
    (DESK.replace("is_user", "is_usr"), "apps.Contacts: .*is_usr"),
    (DESK.replace("count: 1", "count: 2"), "oracle fails a check on the final state"),
    (DESK.replace("read: Tickets.list_tickets", "read: Tickets.close"), "entry 1 of final: .*not a read"),
    (DESK.replace("read: Tickets.list_tickets", "read: Tickets.lst"), "entry 1 of final: unknown tool"),
    (DESK.replace("- Tickets.delete", "- Tickets.close"), "both expected and forbidden"),
    (DESK.replace("2024-10-15 09", "10/11/2024 09"), "start: .*no moment"),
    ("events: [{user: Hi, id: u}, {event: Shopping.add_product, args: {name: x}, at: 9}, {reply: Ok, after: u}]",
     "unreachable.*background"),
]  # fmt: skip


@pytest.mark.parametrize(("text", "message"), BAD, ids=[message for _, message in BAD])
def test_bad_input_names_the_file_and_the_place(text, message, load):
    with pytest.raises(InputError, match=rf"case\.yaml.*({message})"):
        reference_run(load(text))


def test_shorthands_for_built_in_state(load):
    scenario = load("""
apps:
  Emails: {state: {inbox: [{sender: a@b.c, subject: New}, {sender: a@b.c, subject: Old}], sent: [{content: x}]}}
  Calendar: {state: {events: [{title: Tea, start_datetime: 2024-10-15 15:00:00}]}}
  Chats: {state: {conversations: [{messages: [{sender_id: noor, content: Hi}, {content: Hello}]}]}}
  Shopping: {state: {products: [{name: Kettle, price: 20, item_id: kettle}, {name: Pot, price: 9.5}]}}
  Files: {state: {files: {Documents/a.txt: Alpha, Documents/b.txt: Beta}}}
events:
  - user: Look around.
""")

    async def agent(world):
        new = await world.call("Emails__send_email", {"recipients": ["a@b.c"]})
        inbox = (await world.call("Emails__list_emails"))["emails"]
        assert [each["subject"] for each in inbox] == ["New", "Old"]
        assert new not in [each["email_id"] for each in inbox]
        tea = await world.call("Calendar__get_calendar_event", {"event_id": "event-1"})
        assert "16:00:00" in str(tea)
        assert await world.call("Chats__get_existing_conversation_ids", {"user_ids": ["noor"]}) == ["conversation-1"]
        await world.call("Shopping__add_to_cart", {"item_id": "kettle"})
        await world.call("Shopping__add_to_cart", {"item_id": "product-2-item-1"})
        assert "Beta" in await world.call("Files__cat", {"path": "Documents/b.txt"})

    run(scenario, agent)


def test_python_says_what_yaml_says(load):
    from_python = load(
        """
from desk import Tickets
from onbeat.environment import ScenarioBuilder

scenario = ScenarioBuilder("late-ticket", start="2024-10-15 09:00", duration="10m")
scenario.app("Tickets", Tickets)
scenario.user("Close any ticket that Noor opens within 30 seconds, noting code 42. Then tell me.")
opened = scenario.event("Tickets.open_ticket", {"customer": "Noor", "text": "no"}, id="opened", at="5m")
scenario.event("Tickets.open_ticket", {"customer": "Piet"}, at=90, background=True)
scenario.expect("Tickets.close", {"ticket_id": opened}, checks={"note": {"contains_all": "42"}}, within=30)
scenario.reply(check={"contains_any": ["closed", "done"]})
""",
        "case.py",
    )
    assert (from_python.events, from_python.background) == (desk().events, desk().background)


def test_a_python_file_may_hold_many(tmp_path):
    (path := tmp_path / "many.py").write_text("""
from onbeat.environment import ScenarioBuilder
def make():
    for name in "ab":
        builder = ScenarioBuilder(name, family="greeting")
        builder.user("Hi")
        yield builder
""")
    assert [(ref.load().id, ref.family) for ref in load_scenarios(f"{path}:make")] == [(n, "greeting") for n in "ab"]
    with pytest.raises(InputError, match=r"many\.py:NAME"):
        load_scenario(path)


def test_later_turns_and_windows():
    builder = ScenarioBuilder("windows")
    builder.user("First.")
    builder.expect("Calendar.add_calendar_event", id="on-time", at=60)
    builder.reply()
    builder.user("Second.", id="second", at=200)
    builder.expect("Calendar.add_calendar_event", id="narrow", delay=30, within=5)
    graph = graph_of(scenario := builder.build())
    windows = [(each.comparator, each.early, each.late) for each in (graph.events["on-time"], graph.events["narrow"])]
    assert windows == [("equal", 10, 25), ("equal", 0, 5)]
    assert (graph.turn["second"], graph.due["second"], graph.due["narrow"]) == (1, 200, 230)
    assert play(scenario, "oracle").verdict.outcome == "pass"


def test_a_scenario_judged_by_its_final_state_alone():
    scenario = desk()
    task, opened, _, reply = scenario.events
    scenario = replace(scenario, events=(task, opened, replace(reply, after=("opened",))))
    assert play(scenario, clerk(wait=100)).verdict.outcome == "pass"
    assert play(scenario, clerk(also="Tickets__close")).verdict.cause == "state"


def test_check_draws_the_graph_and_replays_the_oracle(capsys):
    assert main(["check", str(SAMPLES / "desk_v1.yaml")]) == 0
    output = capsys.readouterr().out
    assert re.search(r"#3 +05:00 +turn 1 +expect +\[by 30 s\] Tickets.close\(ticket_id=#2", output)
    assert "The oracle passes." in output


def test_check_goes_on_past_an_oracle_that_fails_its_own_check(tmp_path, capsys):
    (tmp_path / "a.yaml").write_text("events: [{user: Hi}, {reply: Hello, check: {equals: Bye}}]")
    (tmp_path / "b.yaml").write_text('events: [{user: "\\e[2J[red]"}, {reply: Hello}]')
    assert main(["check", str(tmp_path), "--graph"]) == 2
    output, errors = capsys.readouterr()
    assert "a.yaml: its own oracle doesn't pass" in errors
    assert "1 of 2 scenarios" in output
    assert "\x1b" not in output
    assert "[red]" in output
