"""A program that a slow model wrote: the receipts, pages and baselines that it starts from."""

import pytest
from live_support import call
from office import WAIT, Office, errors, lines, send

from onbeat.environment import read, simulate
from onbeat.models import ScriptedModel
from onbeat.serving import Conversation
from onbeat.teams import FastDeep, Planner, Team

ON = {"enabled": ["programs"]}
TIMED = "Tell me what changes in the next 2 minutes."


def run(code):
    return [call("run_program", code=code, id="p"), WAIT]


def scripted(*steps, latency):
    queue = list(steps)
    return ScriptedModel(lambda request: queue.pop(0) if queue else WAIT, latency=latency)


def pair(quick, code, office=None):
    model = FastDeep(scripted(*quick, latency=5), scripted(run(code), latency=45), deep_seconds=45)
    return (office or Office()).play(Team(Planner(model, apps="*"), **ON), until=300)


def result(model):
    [found] = [line["result"] for request in model.requests for line in lines(request) if line.get("result")]
    return found


def test_a_program_leaves_out_an_opening_move_once_and_gets_its_result():
    code = "first = await Mail.send(text='hi')\nawait Mail.send(text=first)\nawait Mail.send(text='hi')"
    office = pair([call("hand_up", meanwhile="Say hi."), [send("hi"), WAIT]], code)
    assert office.sent == [(10, "hi"), (50, "id1"), (50, "hi")]
    [held] = office.of("held")
    assert held.reason == "duplicate" and office.of("wrote")[0].receipt.id in held.detail


def test_the_same_write_is_made_again_once_the_program_has_caught_up():
    code = "await sleep_until(task_began + 120)\nawait Mail.send(text='hi')"
    office = pair([call("hand_up", meanwhile="Say hi."), [send("hi"), WAIT]], code)
    assert office.sent == [(10, "hi"), (120, "hi")]


def test_a_reaction_in_other_words_is_not_repeated_and_other_targets_are_served():
    code = """
mail = changes(Mail.list)
while change := await mail.next(until=task_began + 200):
    await Mail.reply(mail_id=change["record"]["mail_id"], text="Noted.")
"""
    office = Silent("Mail")
    office.at(20, office.mail_arrives, "early").at(30, office.mail.append, {"mail_id": "m2", "text": "unnoticed"})
    office.at(100, office.mail_arrives, "late")
    model = FastDeep(
        scripted(call("hand_up"), [call("Mail__reply", mail_id="m1", text="Thanks!"), WAIT], latency=5),
        scripted(run(code), latency=45),
        deep_seconds=45,
    )
    office.play(Team(Planner(model, apps="*"), **ON), request=TIMED, until=300)
    replies = [(write["at"], write["mail_id"], write["text"]) for write in office.writes if "mail_id" in write]
    assert replies == [(25, "m1", "Thanks!"), (50, "m2", "Noted."), (100, "m3", "Noted.")]


def test_a_program_reads_the_opening_receipts():
    code = "await Mail.send(text=' '.join(each['tool'] + each['result'] for each in writes()))"
    assert pair([[call("hand_up"), call("Shop__buy", item_id="pen")]], code).sent == [(5, "pen"), (50, "Shop.buyid1")]


class Silent(Office):
    def __init__(self, app):
        super().__init__()
        self.silent = app

    @property
    def apps(self):
        return [app.model_copy(update={"silent": "some" * (app.name == self.silent)}) for app in super().apps]


FOLLOW_SHOP = """
found = await changes(Shop.list).all(task_began + 120)
return [[each["kind"], each["record"]["item_id"], each["was"]] for each in found]
"""
EARLY = [["changed", "pen", {"price": 2}], ["added", "ink", {}]]
LATE = [["added", "pad", {}]]


@pytest.mark.parametrize(
    ("asked", "host", "seen"),
    [(TIMED, {}, EARLY + LATE), (TIMED, {"baselines": False}, LATE), ("Tell me what changes.", {}, LATE)],
)
def test_silent_changes_from_before_the_program_are_seen_only_with_a_baseline(asked, host, seen):
    office, model = Silent("Shop"), scripted(run(FOLLOW_SHOP), latency=45)
    office.at(10, office.items[0].update, {"price": 1}).at(20, office.items.append, {"item_id": "ink", "price": 5})
    office.at(80, office.items.append, {"item_id": "pad", "price": 3})
    office.play(Team(Planner(model, apps="*"), **ON), request=asked, **host)
    assert result(model) == seen
    assert "price" not in str(model.requests[0].messages[1:]), "no model reads a baseline"


def shelf(size, *, most=None, shape=lambda page, size: page):
    """An app with one paged read, and the pages that were asked of it."""
    asked = []

    @read
    def list_books(offset: int = 0, limit: int = 5):
        asked.append((offset, limit))
        if most and limit > most:
            raise ValueError(f"limit is at most {most}")
        return shape([{"book_id": f"b{n}"} for n in range(size)][offset : offset + limit], size)

    return {"Shelf": [list_books]}, asked


def read_all(apps):
    model = scripted(run("[each['book_id'] for each in await read_all(Shelf.list_books)]"), "Done.", latency=1)

    async def ask():
        async with Conversation(Team(Planner(model, apps="*"), **ON), apps) as chat:
            await chat.ask("List them.")

    simulate(ask)
    return model


def with_total(page, size):
    return {"books": page, "range": [0, len(page)], "total": size}


@pytest.mark.parametrize(
    ("size", "options", "pages"),
    [
        (130, {}, [(0, 5), (5, 100), (105, 100), (130, 100)]),
        (130, {"shape": with_total}, [(0, 5), (5, 100), (105, 100)]),
        (3, {"shape": with_total}, [(0, 5)]),
        (12, {"shape": with_total, "most": 5}, [(0, 5), (5, 100), (5, 5), (10, 5)]),
    ],
)
def test_read_all_gives_each_record_once_in_few_reads(size, options, pages):
    apps, asked = shelf(size, **options)
    assert result(read_all(apps)) == [f"b{n}" for n in range(size)]
    assert list(dict.fromkeys(asked)) == pages


def test_a_list_that_is_too_long_is_an_error_and_never_a_part():
    assert "more than 100 pages" in errors(read_all(shelf(600, most=5)[0]).requests[1])[0]
