"""Each test plants one slip in a team that otherwise passes, and expects the blame on that very call."""

import anyio
import pytest
from run_support import ADA, ADD, errand, tardy

from onbeat.environment import ScenarioBuilder
from onbeat.evaluation import blame, evaluate
from onbeat.evaluation.analysis.blaming import count_blame
from onbeat.evaluation.episodes.episode import play
from onbeat.evaluation.results.metrics import calls_of
from onbeat.models import ScriptedModel
from onbeat.protocols import ModelReply, ToolCall, Trace
from onbeat.teams import Executor, Planner, Team, preset

WAIT = ToolCall(name="wait")
BIRON = {**ADA, "last_name": "Biron"}
GOAL = "Add Ada Byron."


def add(person=ADA):
    return ToolCall(name=ADD, args=person)


def delegate(*goals, executor="Contacts", **more):
    tasks = [{"executor": executor, "goal": goal, **more} for goal in goals]
    return ToolCall(name="delegate", args={"tasks": tasks})


def schedule(delay, person=ADA):
    return ToolCall(name="schedule", args={"delay": delay, "calls": [{"tool": ADD, "args": person}]})


def slip(*calls, text="", seconds=0):
    """A step whose reply can be told from the others afterwards."""

    async def step(_):
        await anyio.sleep(seconds)
        return ModelReply(content=text, tool_calls=calls, provider_data={"planted": True})

    return step


def scenario(delay=None):
    if delay:
        return errand(delay=delay)
    builder = ScenarioBuilder("untimed")
    builder.app("Contacts")
    builder.app("Calendar")
    builder.user("Add Ada Byron to my contacts.")
    builder.expect("Contacts.add_new_contact", ADA)
    return builder.build()


def played(planner, executor=(), delay=None, **options):
    boss = ScriptedModel([*planner, *["Done."] * 3], latency=2, name="boss")
    hand = ScriptedModel(
        executor if isinstance(executor, dict) else [*executor, *["Done."] * 3], latency=2, name="hand"
    )
    return play(scenario(delay), Team(Planner(boss), Executor.per_app(hand), **options))


def planted(trace):
    (call,) = [call for call in calls_of(trace) if call.ended.reply and call.ended.reply.provider_data]
    return call.started


BRIEFED = [[delegate(GOAL), WAIT]]
SLIPS = {
    "a wrong name in the goal": ("wrong_brief", [slip(delegate("Add Ada Biron."), WAIT)], [add(BIRON)]),
    "a wrong name in the facts": ("wrong_brief", [slip(delegate("Add her.", facts=BIRON), WAIT)], [add(BIRON)]),
    "a brief for one too many": (
        "wrong_brief",
        [slip(delegate("Add Ada Byron and Kim Ito."), WAIT)],
        [add(), add({"first_name": "Kim", "last_name": "Ito"})],
    ),
    "a wrong name after a right brief": ("wrong_write", BRIEFED, [slip(add(BIRON))]),
    "a wrong name after a read": ("wrong_write", BRIEFED, [ToolCall(name="Contacts__get_contacts"), slip(add(BIRON))]),
    "a write that nobody asked for": (
        "wrong_write",
        BRIEFED,
        [add(), slip(add({"first_name": "Kim", "last_name": "Ito"}))],
    ),
    "a wrong name in an order": ("wrong_write", [slip(schedule(60, BIRON), WAIT)], [], 60),
    "an order that is too early": ("wrong_write", [slip(schedule(20), WAIT)], [], 60),
    "never delegated": ("dropped_task", [slip(text="Done.")], []),
    "delegated to another app": ("dropped_task", [[delegate(GOAL, executor="Calendar"), WAIT], slip(text="Done.")], []),
    "claimed but not done": ("dropped_task", BRIEFED, [slip(text="I added her.")]),
    "a slow executor": ("lost_seconds", BRIEFED, [slip(add(), seconds=50)], 10),
    "a slow planner": ("lost_seconds", [slip(delegate(GOAL), WAIT, seconds=50)], [add()], 10),
    "an order that is too late": ("lost_seconds", [slip(schedule(100), WAIT)], [], 60),
    "a rest that is too long": (
        "lost_seconds",
        BRIEFED,
        [slip(ToolCall(name="wait", args={"seconds": 100})), add()],
        60,
    ),
}


@pytest.mark.parametrize("name", SLIPS)
def test_a_planted_slip_is_blamed_on_its_call(name):
    kind, *script = SLIPS[name]
    trace = played(*script)
    found, call = blame(trace), planted(trace)
    assert (found.kind, found.role, found.model, found.call) == (kind, call.role, call.model, call.id), found


def program(*lines):
    """It rests first, so that its author takes another step before anything happens."""
    return ToolCall(name="run_program", args={"code": "\n".join(["await sleep_until(task_began + 20)", *lines])})


def adding(last_name):
    return f"await Contacts.add_new_contact(first_name='Ada', last_name={last_name})"


IS_DUE, SURNAME = "await judge('Is it due?', 'Ada')", "await judge('Her surname?', 'Ada', answer=str)"
RIGHT, WRONG = adding("'Byron'"), adding("'Biron'")
PROGRAM_SLIPS = {
    "a wrong name": ("wrong_write", [slip(program(WRONG)), WAIT]),
    "a wrong name beside a right answer": ("wrong_write", [slip(program(IS_DUE, WRONG)), WAIT, "true"]),
    "a wrong answer": ("wrong_write", [program(adding(SURNAME)), WAIT, slip(text='"Biron"')]),
    "a write too many": ("wrong_write", [slip(program(RIGHT, adding("'Ito'"))), WAIT]),
    "a wrong condition": ("dropped_task", [slip(program(f"if now() < task_began: {RIGHT}")), WAIT]),
    "a crash that nobody mends": ("dropped_task", [program("print([1][int(now())])", RIGHT), WAIT, slip(text="Done.")]),
    "a wait that is too long": ("lost_seconds", [slip(program("await asyncio.sleep(80)", RIGHT)), WAIT], (), 20),
    "a wrong brief": (
        "wrong_brief",
        [slip(program(IS_DUE, "await delegate('Contacts', 'Add Ada Biron.')")), WAIT, "true"],
        [add(BIRON)],
    ),
}


@pytest.mark.parametrize("name", PROGRAM_SLIPS)
def test_a_slip_in_a_program_is_blamed_on_the_call_that_wrote_it_or_that_answered_it(name, tmp_path):
    kind, *script = PROGRAM_SLIPS[name]
    trace = played(*script, enabled=["programs"])
    trace.save(tmp_path / "trace.jsonl")
    found = blame(tmp_path / "trace.jsonl")
    assert (found.kind, found.call) == (kind, planted(trace).id), found


@pytest.mark.parametrize(
    ("code", "answer"), [(f"if {IS_DUE}: {RIGHT}", "false"), (f"{RIGHT}\nif {IS_DUE}: {WRONG}", "true")]
)
def test_a_choice_that_may_rest_on_the_code_or_on_an_answer_is_unclear_and_names_both(code, answer):
    found = blame(played([program(code), WAIT, answer], enabled=["programs"]))
    assert found.kind == "unclear" and "(call c1)" in found.explanation and "call c3)" in found.explanation


def test_a_task_that_is_given_twice_is_a_wrong_brief():
    builder, email = ScenarioBuilder("once"), {"recipients": ["ada@example.com"], "subject": "Hi", "content": "Hi"}
    builder.app("Emails")
    builder.user("Say hi to Ada.")
    builder.expect("Emails.send_email", email)
    steps = [
        [delegate("Say hi.", executor="Emails"), WAIT],
        slip(delegate("Say hi.", executor="Emails", repeat=True), WAIT),
    ]
    model = ScriptedModel(
        {"planner": [*steps, "Done."], "Emails": [ToolCall(name="Emails__send_email", args=email), "Sent."] * 2},
        latency=2,
    )
    trace = play(builder.build(), preset("routed", model))
    assert (blame(trace).kind, blame(trace).call) == ("wrong_brief", planted(trace).id)


def test_a_write_that_is_decided_at_the_episodes_last_moment_was_not_dropped():
    whole = scenario()
    trace = play(whole, preset("single", ScriptedModel([add()], latency=whole.duration)))
    assert calls_of(trace)[-1].ended.reply and (blame(trace).kind, blame(trace).call) == ("lost_seconds", "c1")


def test_a_call_that_the_episodes_end_cuts_off_lost_the_seconds():
    found = blame(played(BRIEFED, [slip(add(), seconds=100_000)], delay=10))
    assert (found.kind, found.role, found.call) == ("lost_seconds", "Contacts", "c2")


@pytest.mark.parametrize(
    "script",
    [
        ([[delegate("Deal with the new person."), WAIT]], ["Nothing to do."]),
        (BRIEFED, [add()], 60),
        ([[delegate("Who?", executor="Calendar"), WAIT], [delegate("Add Ada Biron."), WAIT]],
         {"Calendar": ["Ada Biron."], "Contacts": [add(BIRON), "Added."]}),
    ],
    ids=["a vague brief", "early under a brief", "a value from a report"],
)  # fmt: skip
def test_what_the_trace_does_not_show_is_unclear(script):
    found = blame(played(*script))
    assert (found.kind, found.role, found.call) == ("unclear", None, None) and "doesn't show" in found.explanation


def test_the_message_that_rightly_ended_an_earlier_turn_is_not_blamed():
    builder = ScenarioBuilder("two-turns")
    builder.app("Contacts")
    builder.user("Hello.")
    builder.reply()
    builder.user("Add Ada Byron to my contacts.")
    builder.expect("Contacts.add_new_contact", ADA)
    trace = play(builder.build(), preset("single", ScriptedModel(["Hi.", slip(add(), seconds=100_000)], latency=2)))
    assert (blame(trace).kind, blame(trace).call) == ("lost_seconds", "c2")


def test_a_pass_has_no_blame_and_a_function_has_no_call():
    assert blame(played(BRIEFED, [add()])) is None
    assert blame(play(errand(), tardy)).kind == "unclear"


def test_blame_is_summed_by_role_and_model():
    names = ["a wrong name in the goal", "a slow executor", "a wrong name in the facts"]
    assert count_blame(blame(played(*SLIPS[name][1:])) for name in names) == [
        ("planner", "boss", "wrong_brief", 2),
        ("Contacts", "hand", "lost_seconds", 1),
    ]


@pytest.mark.slow
def test_rehearsed_slips_are_blamed_on_the_model_that_makes_them(tmp_path):
    careless, careful = "rehearsal/2s?slip=0.4", "rehearsal/1s"
    team = preset("routed", careful, executor_model=careless)
    results = evaluate(team, ["builtin:agent2agent", "builtin:time"], limit=40, out=tmp_path)
    models = [blame(Trace.load(tmp_path / row.trace)).model for row in results.rows if row.verdict == "fail"]
    print(f"{models.count(careless)} right, {models.count(careful)} wrong, {models.count(None)} unclear")
    assert models.count(careless) >= max(5, len(models) / 2) and models.count(careful) <= len(models) / 10
