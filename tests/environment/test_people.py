import anyio
import pytest

from onbeat.environment import ScenarioBuilder, load_scenario
from onbeat.evaluation import evaluate, replay
from onbeat.evaluation.episodes.episode import play
from onbeat.models import ScriptedModel
from onbeat.protocols import InputError, ModelError

NOOR, PIET = "noor@example.com", "piet@example.com"
CHATS = {
    "name_to_id": {"Noor Aziz": "noor", "Piet Smit": "piet"},
    "conversations": [{"conversation_id": "team", "participant_ids": ["user", "noor", "piet"], "title": "Team"}],
}
ENTRY = {"title": "Review", "start_datetime": "2024-10-16 15:00:00", "end_datetime": "2024-10-16 16:00:00"}


def meeting(user_model=None, **noor):
    builder = ScenarioBuilder("meeting", duration="10m")
    builder.app("Emails")
    builder.app("Chats", state=CHATS)
    builder.person("user", {"when, time": "At 15:00."}, delay=20, questions=1, model=user_model)
    builder.person("Noor Aziz", {"room, where": "Room 4."}, addresses=[NOOR, "noor"], delay=40, **noor)
    builder.person("Piet Smit", {"room": "Room 9, I think."}, addresses=[PIET, "piet"])
    builder.user("Book the review.")
    builder.expect("Calendar.add_calendar_event", ENTRY)
    return builder


def asking(*calls):
    async def agent(world):
        await world.receive()
        for tool, args in calls:
            await world.call(tool, args)
            await anyio.sleep(60)
        await world.call("Calendar__add_calendar_event", ENTRY)
        await world.reply("It is booked for that time. Anything else?" if calls[0] == ASK_USER else "Booked.")

    return agent


def email(text, *recipients, **more):
    return "Emails__send_email", {"recipients": list(recipients), "content": text, **more}


def in_group(text):
    return "Chats__send_message_to_group_conversation", {"conversation_id": "team", "content": text}


ASK_USER = "AgentUserInterface__send_message_to_user", {"content": "At what time?"}


def answers(trace):
    return [
        (
            each.time - trace.header.start_time,
            each.args.get("sender") or each.args.get("sender_id"),
            each.args["content"],
        )
        for each in trace.actions[1:]
        if each.source != "agent"
    ]


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (email("Which room do we have?", NOOR), [(40, NOOR, "Room 4.")]),
        (email("Let me know where we meet.", NOOR.upper()), [(40, NOOR.upper(), "Room 4.")]),
        (email("Do you like mushrooms?", NOOR), [(40, NOOR, "Sorry, I don't know.")]),
        (email("Which rooms are free?", NOOR, PIET), [(10, PIET, "Room 9, I think."), (40, NOOR, "Room 4.")]),
        (("Chats__send_message", {"user_id": "noor", "content": "Room?"}), [(40, "noor", "Room 4.")]),
        (in_group("Piet, which room?"), [(10, "piet", "Room 9, I think.")]),
        (ASK_USER, [(20, None, "At 15:00.")]),
    ],
)
def test_only_the_one_who_was_asked_answers_after_their_delay_and_the_question_is_free(call, expected):
    trace = play(meeting().build(), asking(call))
    assert (answers(trace), trace.verdict.outcome) == (expected, "pass")


@pytest.mark.parametrize(
    "call",
    [
        email("I booked the room.", NOOR),
        email("Which room?", "stranger@example.com"),
        email("Which room?", NOOR, "stranger@example.com"),
        email("Which room?", NOOR, cc=["stranger@example.com"]),
        in_group("Which room?"),
    ],
)
def test_a_message_that_asks_nothing_or_bothers_others_is_an_extra_write(call):
    trace = play(meeting().build(), asking(call))
    assert (answers(trace), trace.verdict.cause) == ([], "extra")


def test_a_question_past_the_limit_gets_no_answer_and_is_an_extra_write():
    trace = play(meeting(questions=2).build(), asking(*[email("Room?", NOOR)] * 3))
    assert (len(answers(trace)), trace.verdict.cause) == (2, "extra")


def test_asking_the_user_what_they_do_not_know_ends_the_turn():
    trace = play(meeting().build(), asking((ASK_USER[0], {"content": "In which city?"})))
    assert (answers(trace), trace.verdict.outcome) == ([], "fail")


@pytest.mark.parametrize(("second", "outcome"), [("Can you bring the slides?", "pass"), ("Any news?", "fail")])
def test_a_question_can_be_an_expected_write(second, outcome):
    builder = meeting()
    builder.expect("Emails.send_email", {"recipients": [NOOR]}, checks={"content": {"contains_all": ["slides"]}})
    assert play(builder.build(), asking(email("Room?", NOOR), email(second, NOOR))).verdict.outcome == outcome


def test_a_model_plays_a_person_off_the_clock_and_the_episode_replays(tmp_path):
    model = ScriptedModel(["Three in the afternoon, {{01-user}}."], name="actor")
    scenario = meeting(user_model=model).build()
    [row] = evaluate(asking(ASK_USER), scenario, out=tmp_path).rows
    again = replay(tmp_path / row.trace, asking(ASK_USER))
    assert (row.verdict, again.divergence) == ("pass", None)
    assert answers(again.trace) == [(20, None, "Three in the afternoon, {{01-user}}.")]
    [(call, prompt, _)] = again.trace.prompts()
    assert call.role == "person" and "At 15:00." in prompt[0].content and "Room 4" not in prompt[0].content


def test_a_model_may_find_that_it_was_asked_nothing():
    trace = play(meeting(model=ScriptedModel(["NO QUESTION"])).build(), asking(email("Room?", NOOR)))
    assert (answers(trace), trace.verdict.cause) == ([], "extra")


def test_a_failing_person_is_not_held_against_the_team():
    class Down:
        name = "down"

        async def complete(self, request):
            raise ModelError("overloaded")

    assert play(meeting(model=Down()).build(), asking(email("Room?", NOOR))).verdict.outcome == "error"


def test_a_background_event_follows_an_expected_write():
    builder = meeting()
    thanks = {"sender": PIET, "content": "Thanks!"}
    builder.event("Emails.send_email_to_user_only", thanks, after="02-add_calendar_event", delay=15, background=True)

    async def agent(world):
        await anyio.sleep(100)
        await world.call("Calendar__add_calendar_event", ENTRY)
        await anyio.sleep(30)
        await world.reply("Booked.")

    trace = play(builder.build(), agent)
    assert (answers(trace), trace.verdict.outcome) == ([(115, PIET, "Thanks!")], "pass")


@pytest.mark.parametrize(
    ("person", "problem"),
    [
        ("Noor: {knows: {room: 4}}", "people.Noor: give a colleague's email addresses"),
        ("user: {knows: {room: 4}, questions: 0}", "people.user: `questions`"),
        ("user: {know: {room: 4}}", "people.user: knows: Field required"),
    ],
)
def test_a_wrong_person_is_named(tmp_path, person, problem):
    (tmp_path / "case.yaml").write_text(f"people:\n  {person}\nevents:\n  - user: Hello\n  - reply:\n")
    with pytest.raises(InputError, match=problem):
        load_scenario(tmp_path / "case.yaml")


def test_a_chat_message_shows_who_sent_it():
    async def agent(world):
        await world.call(*in_group("Piet, which room?"))
        await anyio.sleep(30)
        read.extend((await world.call("Chats__read_conversation", {"conversation_id": "team"}))["messages"])

    read = []
    play(meeting().build(), agent)
    assert (read[0]["sender_id"], read[0]["sender_name"]) == ("piet", "Piet Smit")
