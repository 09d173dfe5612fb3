"""One user: their apps, what they do over the months, and the record of all that they saw."""

import itertools
import json
import math
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from zoneinfo import ZoneInfo

import anyio

from onbeat.protocols import ModelError, ModelReply, OnbeatError, ToolError
from onbeat.serving import Conversation, PendingApproval, Policy, Reply
from onbeat.teams import Executor, FastDeep, Planner, Program, Schedule, Team, Watch

from . import calendars, programs
from .assistant import FILE, REMIND, TOKEN, Reading, decide
from .calendars import DAY, HOUR
from .machine import now, sleep_until

PATIENCE = 7 * DAY
"""Longer than any outages in a row. A user who has waited that long has been let down."""
_TOOLS = {Schedule: "schedule", Watch: "watch", Program: "run_program"}
_KEPT = ("reply", "order", "fault", "skipped")


@dataclass
class Plan:
    """A standing order, as its user knows it."""

    id: str
    does: str
    ticks: list[float] | None
    """None for a watch."""
    asked: float
    is_denied: bool = False
    confirmed: float = math.inf
    ending: float = math.inf
    ended: float = math.inf
    labels: list = field(default_factory=lambda: [(-math.inf, -math.inf, "first")])
    """Each amendment that was allowed: when it was asked for, when it was in force, and its write's label."""
    alerts: dict = field(default_factory=dict)
    """For a watch, each notification that was sent: when, and whether it was accepted."""


class Model:
    """Takes its time and sometimes fails."""

    stand_in = True

    def __init__(self, user, life, name, seconds):
        self.user, self.life, self.name, self.seconds = user, life, name, seconds

    async def complete(self, request):
        user, life = self.user, self.life
        user.machine.passes("model asked", life)
        if life.is_over:
            await anyio.sleep_forever()
        calls = decide(request)
        new = [*itertools.takewhile(lambda message: message.role != "assistant", reversed(request.messages[1:]))][::-1]
        user.tell(request.agent, self.name, "reads", *(f"\n{each.content}" for each in new), "\nand calls", calls)
        if request.agent == "planner":
            for line in (line for message in new for line in message.content.splitlines()):
                user.told_unknown.update(TOKEN.findall(line) if '"unknown' in line else ())
                user.recalled.update(Reading(request).recalled if "still waits" in line else ())
                user.told_of.update(TOKEN.findall(line) if line.startswith('{"type":"notification"') else ())
                if line.startswith('{"type":"report"') and (report := json.loads(line))["status"] == "failed":
                    user.told_failed[report["task"]].append(now())
        for line in (line for message in new for line in message.content.splitlines()):
            if line.startswith('{"type":"trigger"') and (trigger := json.loads(line)).get("count"):
                user.merged[trigger["order"], trigger["due"]] = trigger["count"]
        await anyio.sleep(user.dice.choice(self.seconds))
        user.tally["model calls"] += 1
        if not life.is_over and (user.dice.random() < 0.03 or now() < user.provider_is_back):
            user.provider_is_back = max(user.provider_is_back, now() + user.dice.choice([0, 0, 600]))
            user.provider_faults.append(now())
            raise ModelError("The provider is down.", user.dice.choice(["server", "rate_limit", "timeout"]))
        user.machine.passes("model answered", life)
        return ModelReply(tool_calls=[each.model_copy(update={"id": f"call{next(user.serial)}"}) for each in calls])


class User:
    is_told = False

    def __init__(self, id, dice, machine, serial, tally, floods):
        self.id, self.dice, self.machine, self.serial, self.tally = id, dice, machine, serial, tally
        self.zone, self.missed = ZoneInfo(dice.choice(calendars.ZONES)), dice.choice(["ask", "fire", "skip"])
        self.floods = floods
        self.shape = dice.choice(["single", "delegating", "routed"])
        self.enabled = dice.choice([[], ["programs"]])
        self.asked_at, self.plans, self.doorbells = {}, {}, {}
        self.messages, self.answers = {}, {}
        """By a message's id: its token, and the reply that `ask` returned."""
        self.verdicts = {}
        """By a bill or an order's label: what the user says when asked to approve it."""
        self.effects = defaultdict(list)
        """What really happened in the apps: by token, when and with which label."""
        self.tool_faults, self.provider_faults, self.provider_is_back = defaultdict(list), [], 0
        self.told_unknown = set()
        """The tokens of the writes of which the planner was told that their outcome is unknown."""
        self.told_of = set()
        """The notifications that the planner was shown."""
        self.planner_waits = []
        """For approval of a write of its own: from when, and until when at the latest."""
        self.merged = {}
        """By an order and a moment: how many firings its trigger said that it stood for."""
        self.recalled = set()
        """The tokens of the messages of which the planner was told that they still lack an answer."""
        self.told_failed = defaultdict(list)
        """By an order: when the planner was told that the executor which it woke had failed."""
        self.events, self.problems, self._cursor = [], [], 0
        self._policy = Policy(allow="*", ask=["Bank__*", "Garden__*"], timeout="2h")

    def tell(self, *words):
        if self.is_told:
            print(f"{datetime.fromtimestamp(now(), self.zone):%F %T.%f}"[:-4], *words)

    def conversation(self, life):
        async def pay(bill: str) -> None:
            """Pay a bill."""
            await self._write(life, [bill])

        async def file(items: list[str]) -> None:
            """File some items."""
            await self._write(life, items)

        async def water(plan: str, label: str) -> None:
            """Water the garden."""
            await self._write(life, [plan], label)

        self.machine.passes("wake-up", life)
        self.tally["wake-ups"] += 1
        self.tell("wakes up")
        deep, fast = Model(self, life, "deep", (1, 4, 12)), Model(self, life, "fast", (0.5, 2))
        model = FastDeep(fast, deep) if self.shape == "routed" else deep
        if self.shape == "single":
            team = Team(Planner(model, apps="*"), enabled=self.enabled)
        else:
            staff = [Executor("Bank", model), Executor("Desk", model)]
            monitor = fast if model is not deep else None
            team = Team(Planner(model, apps=["Desk", "Garden"]), staff, monitor=monitor, enabled=self.enabled)
        apps = {"Bank": [pay], "Desk": [file], "Garden": [water], "Pager": [], "Siren": []}
        return Conversation(team, apps, policy=self._policy, timezone=self.zone, missed=self.missed)

    async def _write(self, life, tokens, label=""):
        self.machine.passes("write begun", life)
        await anyio.sleep(0.2)
        luck = 1 if life.is_over else self.dice.random()
        for token in tokens if luck < 0.04 else ():
            self.tool_faults[token].append(now())
        if luck < 0.02:
            raise ToolError("The app is busy.")
        for token in () if life.is_over else tokens:
            self.effects[token].append((now(), label))
            self.tell("the app does", token, label)
        self.machine.passes("write made", life)
        await anyio.sleep(0.2)
        if luck < 0.04:
            raise ToolError("The connection broke.", "unknown")
        self.machine.passes("write answered", life)

    def _token(self, kind):
        self.asked_at[token := f"{kind}{next(self.serial)}"] = now()
        return token

    async def live(self, end):
        """Do things at random moments until `end`, and wait until they are done."""
        dice = self.dice
        doings = [self._chat] * 3 + [self._ring] * dice.choice([0, 1]) + [self._keep_order, self._keep_watch]
        doings += [self._keep_ticking, *[self._keep_following] * dice.choice([0, 1])] if self.enabled else []
        async with anyio.create_task_group() as tasks:
            for doing in doings:
                tasks.start_soon(self._at, now() + dice.uniform(0, 78 * DAY), doing, end)
            change = calendars.clock_change(now(), self.zone)
            tasks.start_soon(self._at, change - dice.uniform(3, 9) * DAY, self._keep_order, end)

    async def _at(self, moment, doing, end):
        await sleep_until(moment)
        if self.dice.random() < 0.4:
            self.machine.lay_fuse()
        await doing(end)

    async def listen(self):
        """Follow the events through every restart, and answer requests for approval."""

        async def follow(chat, life):
            events = chat.events(after=self._cursor)
            async for event in events:
                if life.is_over:
                    return
                self._cursor = events.cursor
                if event.type not in ("call_started", "call_ended", "action", "text", "sent"):
                    self.tell(event)
                if isinstance(event, PendingApproval):
                    tasks.start_soon(self._answer, event)
                    if event.agent == "planner" and not event.order:
                        self.planner_waits.append((now(), event.expires))
                elif event.type in _KEPT:
                    self.events.append(event)

        async with anyio.create_task_group() as tasks:
            await self.machine.insist(self.id, follow)

    async def _answer(self, asked):
        subject = asked.args.get("bill") or (asked.args["plan"], asked.args["label"])
        verdict = self.verdicts.setdefault(subject, "deny")
        await anyio.sleep(self.dice.choice([0.3, 20, 200]))
        if verdict == "approve":
            await self.machine.insist(self.id, lambda chat, life: chat.approve(asked.id))
        elif verdict == "deny":
            self.tally["denials"] += 1
            await self.machine.insist(self.id, lambda chat, life: chat.deny(asked.id, "No."))

    def _decide_on(self, subject):
        self.verdicts[subject] = verdict = self.dice.choice([*["approve"] * 5, "deny", "deny", "ignore"])
        return verdict == "approve"

    async def _ask(self, token, text, result=None):
        """Ask until the answer is no failure."""

        async def ask(chat, life):
            await chat.send(text, result=result, id=id)
            self.machine.passes("accepted", life)
            return await chat.ask(text, result=result, id=id)

        for _ in range(10):
            self.messages[id := f"message{next(self.serial)}"] = token
            with anyio.move_on_after(PATIENCE):
                self.answers[id] = await self.machine.insist(self.id, ask)
            if id not in self.answers or self.answers[id].status == "done":
                return
            await anyio.sleep(900)

    async def _chat(self, end):
        """One message, or a few that overlap. Some are sent just as an order falls due."""
        dice = self.dice
        ticks = [tick for plan in self.plans.values() if plan.ending > now() for tick in plan.ticks or ()]
        if soon := [tick for tick in ticks if now() + 30 < tick < min(now() + 7 * DAY, end)]:
            await sleep_until(min(soon) - dice.choice([0, 0.7, 3, 25]))
        async with anyio.create_task_group() as tasks:
            for _ in range(dice.choice([1, 1, 1, 2])):
                if dice.random() < 0.5:
                    self._decide_on(bill := self._token("bill"))
                    tasks.start_soon(self._ask, bill, f"Pay {bill}.")
                else:
                    quiz = self._token("quiz")
                    tasks.start_soon(self._ask, quiz, f"Say {quiz}.", dice.choice([None, list[str]]))
                await anyio.sleep(dice.choice([0, 0.5, 3, 10]))

    async def _notify(self, app, sent):
        """A burst of notifications, and now and then a flood."""

        async def notify(chat, life):
            sent[alert] = now(), False
            await chat.notify(app, alert)
            self.machine.passes("accepted", life)

        count = self.dice.choices([1, 3, 230, 1100], [1200, 600, 12 * self.floods, self.floods and app != "Siren"])[0]
        gap = self.dice.choice([0, 0.05, 3]) if count < 1000 else 0
        self.tally["floods"] += count > 100
        for _ in range(count):
            alert = self._token("alert")
            try:
                is_accepted, _ = await self.machine.attempt(self.id, notify)
                sent[alert] = sent[alert][0], is_accepted
            except OnbeatError as error:
                assert "refused" in str(error)
                self.tally["refused by a full mailbox"] += 1
            await anyio.sleep(gap)

    async def _ring(self, end):
        await self._notify("Door", self.doorbells)

    def _new_plan(self, does, ticks):
        plan = Plan(id := self._token("plan"), does, ticks, now())
        self.plans[id] = plan
        if does == "water":
            plan.is_denied = not self._decide_on((id, "first"))
        return plan, {
            "water": {"calls": [_water(id, "first")]},
            "say": {"calls": [{"tool": "message_user", "args": {"text": f"{id}!"}}]},
            "remind": {"brief": REMIND},
            "file": {"brief": FILE},
            "delegate": {"brief": FILE, "wake": "Desk"},
        }[does] | {"id": id}

    def _can_do(self, *things):
        return self.dice.choice([each for each in things if each != "delegate" or self.shape != "single"])

    async def _set(self, plan, kind, fields):
        """From Python or through the model. It is confirmed once it is listed and no approval of it is open."""

        async def add(chat, life):
            with suppress(ToolError):  # denied, or set by the attempt before
                await chat.orders.add(kind(**fields))

        if self.dice.random() < 0.5:
            await self.machine.insist(self.id, add)
        else:
            await self._ask(plan.id, json.dumps([_TOOLS[kind], fields]))
        await self._until_decided(plan)
        if await self._is_listed(plan):
            plan.confirmed = now()
        elif not (plan.is_denied or self.machine.was_down(plan.asked, now())):
            self.problems.append(f"lost: {plan.id} was not set")

    async def _until_decided(self, plan):
        """Until no approval has been open for five minutes, in which the service was up."""
        while True:
            since = now()
            await anyio.sleep(300)
            asked = await self.machine.insist(self.id, lambda chat, life: chat.approvals())
            if not (self.machine.was_down(since, now()) or any(each.args.get("plan") == plan.id for each in asked)):
                return

    async def _is_listed(self, plan):
        return any(
            each["id"] == plan.id for each in await self.machine.insist(self.id, lambda chat, life: chat.orders.list())
        )

    async def _cancel(self, plan):
        async def cancel(chat, life):
            with suppress(OnbeatError):  # it has ended
                await chat.orders.cancel(plan.id)

        plan.ending = now()
        await self.machine.insist(self.id, cancel)
        plan.ended = now()

    async def _keep_order(self, end):
        dice = self.dice
        await self.machine.insist(self.id, lambda chat, life: chat.cursor())  # so that it begins while the host is up
        when, ticks = calendars.draw(dice, now(), self.zone, end + 2 * DAY)
        plan, fields = self._new_plan(
            self._can_do("water", "water", "water", "say", "remind", "file", "delegate"), ticks
        )
        await self._set(plan, Schedule, fields | when)
        kept = ticks[: dice.choice([4, 10, 90] if dice.random() < 0.05 else [4, 10])]
        for tick in kept:
            if dice.random() < 0.15 and now() < tick - HOUR < end:
                await sleep_until(tick - dice.choice([1, 30, HOUR]))
                dice.choice([self.machine.lay_fuse, self.machine.lay_fuse, self.machine.crash])()
            if dice.random() < 0.15 and plan.does == "water" and plan.confirmed < now() < tick - HOUR < end:
                await sleep_until(tick - dice.choice([-0.1, 10, HOUR]))
                await self._amend(plan)
        await sleep_until(min(max([now(), *kept]) + dice.choice([0.1, HOUR, HOUR]), end))
        await self._cancel(plan)

    async def _amend(self, plan):
        async def amend(chat, life):
            with suppress(OnbeatError):  # denied, or it has ended
                await chat.orders.amend(plan.id, calls=[_water(plan.id, label)])

        label, asked = f"label{next(self.serial)}", now()
        is_allowed = self._decide_on((plan.id, label))
        await self.machine.insist(self.id, amend)
        await self._until_decided(plan)
        self.tally["amendments"] += 1
        if is_allowed:  # in a long outage its request may have expired
            plan.labels.append((asked, math.inf if self.machine.was_down(asked, now()) else now(), label))

    async def _keep_watch(self, end):
        plan, fields = self._new_plan(self._can_do("water", "file", "delegate", "delegate"), None)
        await self._set(plan, Watch, fields | {"app": "Pager"})
        for moment in sorted(self.dice.uniform(now(), end) for _ in range(3)):
            await self._at(moment, lambda end: self._notify("Pager", plan.alerts), end)

    async def _set_program(self, ticks):
        plan = Plan(id := self._token("plan"), "program", ticks, now())
        self.plans[id] = plan
        bug, code = programs.draw(self.dice, id, ticks, now(), self.floods)
        self.tally.update(["programs", *[f"programs that {bug}"] * bool(bug)])
        await self._set(plan, Program, {"id": id, "code": code})
        return plan

    async def _keep_ticking(self, end):
        await self.machine.insist(self.id, lambda chat, life: chat.cursor())
        _, ticks = calendars.draw(self.dice, now() + HOUR, self.zone, end)
        if ticks := ticks[:5]:
            await self._set_program(ticks)
        for tick in ticks:
            if self.dice.random() < 0.3 and now() < tick - HOUR:
                await sleep_until(tick - self.dice.choice([1, HOUR]))
                self.dice.choice([*[self.machine.lay_fuse] * 3, self.machine.crash])()

    async def _keep_following(self, end):
        plan = await self._set_program(None)
        for moment in sorted(self.dice.uniform(now(), end) for _ in range(3)):
            await self._at(moment, lambda end: self._notify("Siren", plan.alerts), end)

    @property
    def replies(self):
        return [event for event in self.events if isinstance(event, Reply)]

    @property
    def receipts(self):
        return [receipt for reply in self.replies for receipt in reply.receipts]

    def mentioned(self):
        """Every token in its writes and replies."""
        return {
            token.split("@")[0]
            for text in [*self.effects, *(each.text for each in self.replies)]
            for token in TOKEN.findall(text)
        }


def _water(plan, label):
    return {"tool": "Garden__water", "args": {"plan": plan, "label": label}}
