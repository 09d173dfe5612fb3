"""Seeded simulations: random replies, latencies, faults, cancels and storms, and what must hold through them all."""

import random
from collections import Counter

import anyio
import pytest
from office import WAIT, Office, call, delegate, lines, prepared, send, task

from onbeat.models import ScriptedModel
from onbeat.protocols import ModelError, ToolCall, ToolError
from onbeat.teams import MECHANISMS, Executor, FastDeep, Limits, Planner, Team

END = 300
JUNK = [None, -1, 0, 1e308, "", "x" * 300, "\ud800", "1h", [], [[]], {}, {"a": {}}, True, "9999-99-99", float("nan")]


class Monkey:
    """A model that calls whatever it is offered. Every write that it thinks of has a text of its own."""

    def __init__(self, dice):
        self.dice, self.serial = dice, 0
        self.most = {}
        """How often each text may be written."""

    def text(self, most=1):
        self.serial += 1
        self.most[f"text {self.serial}"] = most
        return f"text {self.serial}"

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
        if dice.random() < 0.08:
            return dice.choice([self.text(), ""])
        return [self.spoil(self.pick(request)) for _ in range(dice.choice([1, 1, 2, 3]))]

    def spoil(self, made):
        if made.args and self.dice.random() < 0.1:
            key = self.dice.choice([key for key in made.args if key not in ("times", "every")] or ["junk"])
            return ToolCall(name=made.name, args={**made.args, key: self.dice.choice(JUNK)})
        return made

    def pick(self, request):
        dice, status = self.dice, (lines(request, "status") or [{}])[-1]
        ids = [item["id"] for key in ("open_tasks", "orders") for item in status.get(key, [])] or ["none"]
        name, id = dice.choice(request.tools).name, dice.choice(ids)
        executor, fresh = dice.choice(["Mail", "Shop", "Desk"]), f"i{self.serial}-{dice.randrange(10**6)}"
        start = dice.choice(["now", "now", "task", "last_write", "notice#1", "Mail__send", id])
        many = dice.choice([1, 3])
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


def episode(seed):
    dice, office = random.Random(seed), Office()
    monkey = Monkey(dice)
    model = FastDeep(ScriptedModel(monkey), ScriptedModel(monkey), deep_seconds=dice.choice([5, 30]))
    desk = Team(Planner(model), [Executor("Mail", model)], name="Desk")
    members = [desk, Executor("Mail", model, limits=Limits(steps=8), keep_context=True), Executor("Shop", model)]
    planner = Planner(model, apps=dice.choice([(), "Mail"]), fallback=dice.choice([None, ScriptedModel(monkey)]))
    limits = dice.choice([Limits(steps=60), Limits(steps=60, seconds=100)])
    team = Team(planner, members, monitor=dice.choice([None, ScriptedModel(monkey)]), limits=limits)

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
    return office.play(team.without(*off), until=END, seed=seed, approve=dice.choice([None, approve])), monkey


def check_writes(office, monkey):
    texts = Counter(write.get("text") or write.get("item_id") or write.get("content") for write in office.writes)
    assert not {text: count for text, count in texts.items() if count > monkey.most.get(text, count)}, (
        "a write was duplicated"
    )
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


def check_orders(office):
    writes = {write.get("text"): write for write in office.writes}
    for id, history, receipts in lives_of_orders(office):
        changes = [event.change for _, event in history]
        assert changes[0] == "set" and changes[-1] in ("ended", "cancelled"), f"order {id} was lost: {changes}"
        assert changes.count("ended") + changes.count("cancelled") == 1
        assert all(writes[receipt.args["text"]]["position"] <= history[-1][0] for receipt in receipts), (
            "a write after its cancel"
        )
        if changes[-1] == "ended" and "failed" not in changes and ": Mail__send" in history[0][1].detail:
            assert len(receipts) == changes.count("fired"), "a firing made no write"
        # A plain timer that nobody touched must have fired by the end, if it was due well before then.
        first, last = history[0][1], history[-1][1]
        if " s after now" in first.detail and changes == ["set", "cancelled"]:
            assert last.time <= first.time + float(first.detail.split()[0]) + 10, f"order {id} never fired"


def check(seed):
    office, monkey = episode(seed)
    check_writes(office, monkey)
    check_delegations(office)
    check_orders(office)
    return Counter(event.type for event in office.events) + Counter(event.reason for event in office.of("held"))


def check_all(seeds):
    seen = Counter()
    for seed in seeds:
        try:
            seen += check(seed)
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
    assert all(seen[kind] for kind in ("wrote", "order", "fault", "overtaken", "denied", "sent")), seen


@pytest.mark.parametrize("first", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(100, 1000, 100))])
def test_invariants(first):
    check_all(range(first, first + 100))


@pytest.mark.exhaustive
@pytest.mark.parametrize("first", range(1000, 11_000, 500))
def test_invariants_at_length(first):
    check_all(range(first, first + 500))
