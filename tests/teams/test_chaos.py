"""Seeded simulations: random replies, latencies, faults, cancels and storms, and what must hold through them all."""

import random
from collections import Counter
from copy import deepcopy

import anyio
import pytest
from office import WAIT, Notebook, Office, call, delegate, lines, prepared, send, task

from onbeat.models import ScriptedModel
from onbeat.protocols import ModelError, ToolCall, ToolError
from onbeat.teams import MECHANISMS, Executor, FastDeep, Limits, Planner, Team
from onbeat.teams.programs import limits as program_limits

END = 300
JUNK = [None, -1, 0, 1e308, "", "x" * 300, "\ud800", "1h", [], [[]], {}, {"a": {}}, True, "9999-99-99", float("nan")]

# `put(word)` makes a write that must happen at most once, and `n` is some seconds.
PROGRAMS = {
    "waits": "await put('a')\nawait asyncio.sleep(n)\nawait put('b')\nawait sleep_until(now() + n)\nawait put('c')",
    "forks": "async def later(k):\n    await asyncio.sleep(k * n)\n    await put(k)\n"
    "asyncio.create_task(later(3))\nawait asyncio.gather(later(1), later(2))",
    "follows": "feed = changes(APP.list)\nwhile change := await feed.next(task_began + 9 * n):\n"
    "    await put(change['record'])",
    "hears": "feed, k = notifications('APP'), 0\nwhile await feed.next():\n"
    "    k += 1\n    await wake(k)\n    await put(k)",
    "asks": "await asyncio.sleep(n)\nif await judge('So?', n):\n    await put('yes')\nreturn n",
    "delegates": "await asyncio.sleep(n)\nawait delegate('Shop', 'Do it.')\nawait put('after')",
    "crashes": "await put('a')\nawait asyncio.sleep(n % 3 * n)\n{}['key']",
    "spins": "await put('a')\nawait asyncio.sleep(n)\nwhile True:\n    now()",
    "polls without a pause": "while True:\n    await APP.list()",
    "floods an app": "for k in range(10**6):\n    try:\n        await put(k)\n    except Exception:\n        now()",
    "floods its owner": "while True:\n    await wake(n)\n    await asyncio.sleep(n % 2)",
    "floods at once": "await asyncio.gather(*[put(k) for k in range(500)])",
}
MENDED = "await put('a')\nawait asyncio.sleep(n)\nawait put('mended')"
PUT = {"Mail": "Mail.send(text=", "Shop": "Shop.buy(item_id="}
LOW_RATES = {"calls": (40, "minute"), "writes": (12, "hour"), "messages and wakes": (6, "hour")}


class Monkey:
    """A model that calls whatever it is offered. Every write that it thinks of has a text of its own."""

    def __init__(self, dice, office):
        self.dice, self.office, self.serial = dice, office, 0
        self.broken = {}
        """The app of each program that is bound to crash, by its id."""
        self.most = {}
        """How often each text may be written."""

    def text(self, most=1):
        self.serial += 1
        self.most[f"text {self.serial}"] = most
        return f"text {self.serial}"

    def program(self, request, id):
        dice, prompt = self.dice, request.messages[0].content
        app = dice.choice([app for app in PUT if PUT[app].replace("=", ":") in prompt] or ["Mail"])
        if mendable := [event.id for event in self.office.of("order") if event.id in self.broken]:
            id, body = dice.choice(mendable), MENDED
            app = self.broken.pop(id)
        else:
            body = PROGRAMS[kind := dice.choice([*PROGRAMS, "waits", "follows", "crashes"])]
            self.broken |= {id: app} if kind in ("crashes", "spins") else {}
        head = f"n = {dice.choice([2, 15, 40])}\nasync def put(word):\n    await {PUT[app]}'once {id} ' + str(word))\n"
        return call("run_program", id=id, code=head + body.replace("APP", app))

    async def __call__(self, request):
        dice, asked = self.dice, []
        for message in request.messages:  # a history that a provider would accept
            assert message.role == "tool" or not asked, "a tool call has no result"
            asked.remove(message.tool_call_id) if message.role == "tool" else asked.extend(
                c.id for c in message.tool_calls
            )
        await anyio.sleep(round(dice.lognormvariate(1.5, 1), dice.choice([0, 2])) + 0.5)
        if dice.random() < 0.06:
            return ModelError("fault", dice.choice(["server", "timeout", "overflow"]))
        if not request.tools:  # a program's question
            return dice.choice(["true", "true", "false", "maybe"])
        if dice.random() < 0.08:
            return dice.choice([self.text(), ""])
        return [self.spoil(self.pick(request)) for _ in range(dice.choice([1, 1, 2, 3]))]

    def spoil(self, made):
        if made.args and self.dice.random() < 0.1:
            kept = ("id",) if made.name == "run_program" else ("times", "every")  # they say how often it may write
            key = self.dice.choice([key for key in made.args if key not in kept] or ["junk"])
            return ToolCall(name=made.name, args={**made.args, key: self.dice.choice(JUNK)})
        return made

    def pick(self, request):
        dice, status = self.dice, (lines(request, "status") or [{}])[-1]
        ids = [item["id"] for key in ("open_tasks", "orders") for item in status.get(key, [])] or ["none"]
        name, id = dice.choice(request.tools).name, dice.choice(ids)
        executor, fresh = dice.choice(["Mail", "Shop", "Desk"]), f"i{self.serial}-{dice.randrange(10**6)}"
        start = dice.choice(["now", "now", "task", "last_write", "notice#1", "Mail__send", id])
        many = dice.choice([1, 3])
        if any(tool.name == "run_program" for tool in request.tools) and (name == "run_program" or dice.random() < 0.2):
            return self.program(request, fresh)
        return {
            "delegate": lambda: delegate(
                task(executor, fresh, due_in=dice.choice([None, 5, 60]), after=dice.choice([[], [], [id]]))
            ),
            "schedule": lambda: call(
                name, id=fresh, start=start, delay=dice.randrange(60), every=7 if many > 1 else None, times=many,
                calls=prepared(send(self.text(many))), stop_on=dice.choice([None, None, {"app": "Shop"}]),
            ),
            "watch": lambda: call(
                name, id=fresh, start=start, app="Mail", times=many, for_seconds=dice.choice([None, 40]), brief="Act.",
                **dice.choice([
                    {"calls": prepared(send(self.text(many)))},
                    {"wake": dice.choice([executor, id]), "fetch": {"tool": "Mail__list"}},
                    {"fetch": {"tool": "Mail__list"}, "poll": 9},
                ]),
            ),
            "amend": lambda: call(name, id=id, text="Changed.", changes={"delay": dice.randrange(40)}),
            "answer": lambda: call(name, id=id, text="Yes."),
            "cancel": lambda: call(name, id=id),
            "wait": lambda: dice.choice([WAIT, call(name, seconds=dice.randrange(30))]),
            "report": lambda: call(name, summary="Done.", status=dice.choice(["done", "done", "failed", "progress"])),
            "ask": lambda: call(name, text="Which?"),
            "message_user": lambda: call(name, text=self.text()),
            "hand_up": lambda: call(name, due_in=dice.choice([None, 10, 80])),
            "sort": lambda: call(name, urgent=[line["id"] for line in lines(request, "notification")][::2], later=[]),
            "Mail__send": lambda: send(self.text()),
            "Mail__reply": lambda: call(name, mail_id="m1", text=self.text()),
            "Shop__buy": lambda: call(name, item_id=self.text()),
        }.get(name, lambda: call(name))()  # fmt: skip


def episode(seed, programs=False):
    """With programs, the process also dies once, and `office.heir` goes on from the journal as it then was."""
    dice, office = random.Random(seed), Office()
    monkey = Monkey(dice, office)
    model = FastDeep(ScriptedModel(monkey), ScriptedModel(monkey), deep_seconds=dice.choice([5, 30]))
    enabled = ["programs"] * programs
    desk = Team(Planner(model), [Executor("Mail", model)], name="Desk", enabled=enabled)
    members = [desk, Executor("Mail", model, limits=Limits(steps=8), keep_context=True), Executor("Shop", model)]
    planner = Planner(model, apps=dice.choice([(), "Mail"]), fallback=dice.choice([None, ScriptedModel(monkey)]))
    limits = dice.choice([Limits(steps=60), Limits(steps=60, seconds=100)])
    monitor = dice.choice([None, ScriptedModel(monkey)])
    team = Team(planner, members, monitor=monitor, limits=limits, enabled=enabled)

    async def unreliable(tool, args):
        await anyio.sleep(dice.choice([0, 0, 0, 2]))
        if dice.random() < 0.1:
            raise ToolError("Tool fault.")

    async def approve(request):
        await anyio.sleep(dice.choice([0, 0, 8]))
        if dice.random() < 0.1:
            raise ToolError("No.")
        return request.args

    def cancel():
        office.cancels.append(len(office.events))
        office.run.cancel()

    office.before_call, office.cancels = unreliable, []
    storm = dice.randrange(END)
    for second in [
        *(dice.randrange(END) for _ in range(3)),
        *(storm + dice.randrange(4) for _ in range(dice.choice([0, 15]))),
    ]:
        office.at(second, office.mail_arrives, "news")
    office.at(dice.randrange(END), office.notify, "sold out", "Shop").at(
        dice.randrange(END), office.user_says, "And more."
    )
    if dice.random() < 0.4:
        office.at(dice.randrange(END), cancel)
    off = dice.sample(MECHANISMS, dice.choice([0, 0, 2]))
    team, host = team.without(*off), {"seed": seed, "approve": dice.choice([None, approve])}
    if not programs:
        return office.play(team, until=END, **host), monkey
    journal, heir, dies = Notebook(), Office(), dice.randrange(20, END) + dice.choice([0, 0.25])

    def die():
        heir.journal, heir.mail, heir.earlier_writes = deepcopy(journal), list(office.mail), list(office.writes)
        heir.programs = [id for id, order in journal.load("order").items() if order["kind"] == "Program"]
        heir.broken = dict(monkey.broken)

    office.at(dies, die).play(team, until=END, journal=journal, **host)
    office.heir, office.journal, heir.before_call = heir, journal, unreliable
    monkey.office, monkey.broken, back = heir, heir.broken, dies + dice.choice([0, 10, 200])
    heir.at(back + dice.randrange(60), heir.mail_arrives, "news")
    missed = dice.choice(["fire", "ask", "skip"])
    heir.play(team, begin=back, until=back + 100, request="", journal=heir.journal, missed=missed, **host)
    return office, monkey


def check_once(writes, monkey):
    texts = Counter(write.get("text") or write.get("item_id") or write.get("content") for write in writes)
    most = monkey.most | {text: 1 for text in texts if str(text).startswith("once ")}
    assert not {text: count for text, count in texts.items() if count > most.get(text, count)}, "a write was duplicated"


def check_writes(office, monkey):
    check_once(office.writes, monkey)
    assert len(office.of("wrote")) == len(office.writes), "a write has no receipt"
    outcomes = {event.id: event.outcome for event in office.of("call_ended")}
    assert Counter(event.id for event in office.of("call_ended")) == Counter(
        event.id for event in office.of("call_started")
    )
    acted_on = Counter(event.step for event in office.of("call_started") if outcomes[event.id] in ("used", "overtaken"))
    assert max(acted_on.values(), default=1) == 1, "two replies of one step were acted on"


def check_delegations(office):
    sent = [(position, event.envelope) for position, event in enumerate(office.events) if event.type == "sent"]
    given = [envelope for _, envelope in sent if envelope.message.type == "delegate"]
    reports = [envelope for _, envelope in sent if envelope.message.type == "report" and envelope.recipient != "user"]
    assert Counter(each.id for each in given) == Counter(each.parent for each in reports), "not one report a delegation"
    above = {envelope.recipient: envelope.sender for envelope in given}

    def chain(agent):
        return [agent, *chain(above[agent])] if agent in above else [agent]

    for report in reports:
        assert len(report.message.receipts) == sum(report.sender in chain(write["agent"]) for write in office.writes)
    for position, envelope in sent:
        if envelope.message.type == "cancel":
            late = [w for w in office.writes if w["position"] > position and envelope.recipient in chain(w["agent"])]
            assert not late, "a write was begun after its task was cancelled"
    for position in office.cancels:
        resumed = next(
            (
                n
                for n, e in enumerate(office.events)
                if n >= position and e.type == "call_started" and e.role == "planner"
            ),
            1e9,
        )
        late = [w for w in office.writes if position < w["position"] <= resumed]
        assert not [w for w in late if not w.get("content", "").startswith("Stopped at the limit of steps")], (
            "a write was begun after the user cancelled"
        )


def lives_of_orders(office):
    """Each order's id, changes and receipts. An id may be used again once its order is over."""
    lives, latest = [], {}
    for position, event in enumerate(office.events):
        if event.type == "order":
            is_free = event.id not in latest or latest[event.id][1][-1][1].change in ("ended", "cancelled")
            if event.change == "set" or event.id not in latest:
                assert is_free, f"order {event.id} was replaced"
                lives.append((event.id, [], []))
                latest[event.id] = lives[-1]
            latest[event.id][1].append((position, event))
        elif event.type == "wrote" and event.receipt.order:
            latest[event.receipt.order][2].append(event.receipt)
    return lives


def check_orders(office, kept=()):
    writes = {write.get("text") or write.get("item_id"): write for write in office.writes}
    for id, history, receipts in lives_of_orders(office):
        changes = [event.change for _, event in history]
        if id in kept and changes[-1] not in ("ended", "cancelled"):
            continue
        assert changes[0] == "set" and changes[-1] in ("ended", "cancelled"), f"order {id} was lost: {changes}"
        assert changes.count("ended") + changes.count("cancelled") == 1
        made = [writes[receipt.args.get("text") or receipt.args["item_id"]] for receipt in receipts]
        assert all(write["position"] <= history[-1][0] for write in made), "a write after its cancel"
        if changes[-1] == "ended" and "failed" not in changes and ": Mail__send" in history[0][1].detail:
            assert len(receipts) == changes.count("fired"), "a firing made no write"
        # A plain timer that nobody touched must have fired by the end, if it was due well before then.
        first, last = history[0][1], history[-1][1]
        if " s after now" in first.detail and changes == ["set", "cancelled"]:
            assert last.time <= first.time + float(first.detail.split()[0]) + 10, f"order {id} never fired"


def check_programs(office, monkey):
    heir = office.heir
    check_once(heir.earlier_writes + heir.writes, monkey)
    closed = {event.id for event in heir.of("order") if event.change in ("ended", "cancelled")}
    assert not {*heir.programs} - closed - {*heir.journal.load("order")}, "a restart lost a program"
    for each in (office, heir):
        kept = [kind.partition("/")[2] for kind, rows in each.journal.items() if kind.startswith("feed/") and rows]
        assert {*kept, *each.journal.load("program")} <= {*each.journal.load("order")}, "a program left state behind"
        for id, history, receipts in lives_of_orders(office):
            runs = sum(event.source is not None for _, event in history)
            assert len(receipts) <= runs * LOW_RATES["writes"][0] or not runs, f"program {id} passed its limit"
    ends = [event.detail for each in (office, heir) for event in each.of("order") if event.change == "failed"]
    assert not [detail for detail in ends if "resumed" in detail or "sandbox stopped" in detail]
    words = {"crashed": "KeyError", "looped": "suspension", "flooded": "is limited to"}
    return Counter(
        {name: sum(word in detail for detail in ends) for name, word in words.items()},
        programs=sum(event.source is not None for each in (office, heir) for event in each.of("order")),
        restarted=len(heir.programs),
        went_on=sum(event.receipt.order in heir.programs for event in heir.of("wrote")),
        mended=sum("earlier program" in event.detail for each in (office, heir) for event in each.of("held")),
    )


def check(seed, programs):
    office, monkey = episode(seed, programs)
    check_writes(office, monkey)
    check_delegations(office)
    check_orders(office, office.journal.load("order") if programs else ())
    seen = Counter(event.type for event in office.events) + Counter(event.reason for event in office.of("held"))
    return seen + check_programs(office, monkey) if programs else seen


def check_all(seeds, programs=False):
    seen = Counter()
    for seed in seeds:
        try:
            seen += check(seed, programs)
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
    kinds = ("crashed", "looped", "flooded", "went_on", "mended") if programs else ("fault", "overtaken", "denied")
    assert all(seen[kind] for kind in ("wrote", "order", "sent", *kinds)), seen


@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(25, 125), marks=pytest.mark.slow)], ids=str)
def test_invariants(seeds):
    check_all(seeds)


@pytest.mark.exhaustive
@pytest.mark.parametrize("first", range(0, 10_000, 500))
def test_invariants_at_length(first):
    check_all(range(first, first + 500))


@pytest.fixture
def low_limits(monkeypatch):
    """A loop or a flood then meets its limit in milliseconds."""
    monkeypatch.setattr(program_limits, "RATES", program_limits.RATES | LOW_RATES)
    monkeypatch.setattr(program_limits, "CALLS_A_STEP", 100)


@pytest.mark.parametrize(
    "seeds",
    [
        pytest.param(range(15), marks=pytest.mark.slow),
        *(pytest.param(range(first, first + 50), marks=pytest.mark.exhaustive) for first in range(0, 500, 50)),
    ],
    ids=str,
)
def test_invariants_with_programs_that_crash_loop_flood_and_are_restarted(seeds, low_limits):
    check_all(seeds, programs=True)
