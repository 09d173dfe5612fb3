"""How a rehearsed planner shares out the look-ups and writes that it can't make itself."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from ...protocols.base import JsonObject, to_json
from ...protocols.model import ToolCall
from ..plans.feeds import Feed
from ..plans.observations import Look
from ..plans.parts import LaterLook, Part, Step, UserMessage, unsettled
from ..plans.plan import Branch, Loop, Repeat, Write
from ..plans.values import Happened, Later, Sifted, Value
from .brief import FACT, Brief
from .looking import Following, Looking, watch_arguments
from .memory import EXPERT
from .situation import Situation, call, stamp


@dataclass(eq=False)
class _Task:
    executor: str
    depth: int
    due: float
    """When its last write or read is due; 0 if it has nothing to wait for."""
    goals: list[Part] = field(default_factory=list[Part])
    after: "dict[_Task, None]" = field(default_factory=dict["_Task", None])

    @property
    def id(self) -> str:
        return f"{self.executor} {self.goals[0].key}"


@dataclass
class _Demand:
    """What it would take for someone else to work a part out."""

    apps: set[str] = field(default_factory=set[str])
    written: set[str] = field(default_factory=set[str])
    """The apps among them that it writes to."""
    after: dict[_Task, None] = field(default_factory=dict[_Task, None])
    due: float = 0.0


class HandingOut:
    def __init__(self, now: Situation) -> None:
        self._now = now
        self._open = set(now.open)
        self._tasks: dict[tuple[str, int, float], _Task] = {}
        self._given: dict[Part, _Task] = {}
        self._tried: set[Part] = set()

    def calls(self) -> list[ToolCall]:
        now = self._now
        if not (now.memory.staff.executors or any(tool.endswith(EXPERT) for tool in now.tools)):
            return []
        for part in [now.progress.parts[step.key] for step in now.steps] if now.is_lookout else now.goals:
            self._place(part)
        calls: list[ToolCall] = []
        by_due: dict[float, list[JsonObject]] = {}
        for task in sorted(self._tasks.values(), key=lambda task: (task.due, task.depth)):
            brief = self._brief(task.goals)
            if task.executor.endswith(EXPERT):
                calls += [] if task.after else [_consult(task.executor, brief)]
            elif not any(other.executor.endswith(EXPERT) for other in _all_before(task)):
                after = [other.id for other in task.after]
                by_due.setdefault(task.due, []).append(self._task(task.id, task.executor, brief, task.goals, after))
        # The planner is woken when all the tasks of a call have reported, so those that wait go apart.
        return [*(call("delegate", tasks=tasks, urgent=now.is_timed or None) for tasks in by_due.values()), *calls]

    def _place(self, part: Part) -> None:
        """Give the part to one executor, if need be after giving out the inputs that lie in other apps."""
        if part not in self._open or part in self._tried or part in self._given:
            return
        self._tried.add(part)
        inputs = [other for other in dict.fromkeys(part.inputs) if other in self._open]
        if isinstance(part.node, Write):
            inputs.sort(key=lambda other: self._is_within(other, part.node))
        elif isinstance(part.node, Value):
            inputs.reverse()
        for other in inputs:
            if self._give(part, is_early=True):
                return
            # A long list is sifted where it is read, so it waits for what it is sifted by.
            is_long = isinstance(part.node, Sifted) and other is part.inputs[0] and not self._now.is_timed
            if not (is_long and any(rest not in self._given and self._demand(rest) is None for rest in inputs[:-1])):
                self._place(other)
        self._give(part, is_early=False)

    def _is_within(self, part: Part, write: object) -> bool:
        demand = self._demand(part)
        return isinstance(write, Write) and demand is not None and self._own_apps(demand) == {write.app}

    def _own_apps(self, demand: _Demand) -> set[str]:
        """Those that its executor must hold, since any executor can read a shared app."""
        return demand.apps.difference(self._now.memory.staff.shared) | demand.written or demand.apps

    def _give(self, part: Part, *, is_early: bool) -> bool:
        node = part.node
        if (
            part.is_pattern
            or isinstance(node, Happened)
            or not isinstance(node, Value | Write | Loop | Branch | Repeat)
        ):
            return False
        demand = self._demand(part)
        executor = self._now.holder(*self._own_apps(demand)) if demand and demand.apps else None
        if not (demand and executor):
            return False
        if is_early and any(other.due for other in demand.after):
            return False  # its own look-ups should not wait that long
        due = max([demand.due, *(other.due for other in demand.after)])
        if executor.endswith(EXPERT) and due:  # an app agent can't wait
            self._now.wake_by(demand.due - self._now.latency if demand.due else math.inf)
            return False
        depth = max(
            (other.depth + ((other.executor, other.due) != (executor, due)) for other in demand.after), default=0
        )
        task = self._tasks.setdefault((executor, depth, due), _Task(executor, depth, due))
        task.goals.append(part)
        task.after.update({other: None for other in demand.after if other is not task})
        self._given[part] = task
        return True

    def _demand(self, goal: Part) -> _Demand | None:
        """None if it waits for something that only this agent can follow, or that is in hand already."""
        now, demand = self._now, _Demand()
        members = set(goal.members())
        rivals = {step.unless for member in members if (step := member.step) and step.unless}

        def is_elsewhere(part: Part) -> bool:
            if part in self._given:
                demand.after[self._given[part]] = None
            return part in self._given or part in rivals

        for part in unsettled(goal, skip=is_elsewhere):
            is_delay = isinstance(part.node, Later) and not isinstance(goal.node, Repeat)
            if part not in self._open or is_delay or any(isinstance(other.node, Feed) for other in part.inputs):
                return None
            for need in part.needs:
                if isinstance(need, Step):
                    if part not in members or not self._can_go(need):
                        return None
                    demand.apps.add(need.write.app)
                    demand.written.add(need.write.app)
                    demand.due = max(demand.due, need.due.time if need.due and need.write.at is not None else 0)
                elif isinstance(need, Look):
                    is_mine = need.tool in now.tools or f"read {need.key} {need.at or 0:.0f}" in now.reading
                    if is_mine or need.key in now.reading:
                        return None
                    demand.apps.add(need.app)
                    demand.due = max(demand.due, need.at or 0)
                elif isinstance(need, LaterLook):
                    demand.apps.add(need.app)
                elif isinstance(need, UserMessage) or part.stream:
                    return None
        demand.due = demand.due if demand.due > now.landing else 0.0
        return demand

    def _can_go(self, step: Step) -> bool:
        now = self._now
        if now.is_bridging and (now.can_order(step.write.app, step.tool) or step not in now.steps):
            return False
        if step in now.timers or now.can_make(step) or (now.is_lookout and step not in now.steps):
            return False
        if not step.is_in_doubt:
            return True
        # Only this agent hears the event that would prevent it, so it keeps the write until the last moment.
        if not (step.is_ready and step.due) or step.due.steps:
            return False
        hand_over = step.due.time - 2 * now.latency
        is_time = hand_over <= now.landing - now.latency + 1
        now.wake_by(math.inf if is_time else hand_over)
        return is_time

    def _brief(self, goals: list[Part], **more: object) -> Brief:
        progress, own = self._now.progress, set(goals)
        steps = [step for goal in goals for member in goal.members() if (step := member.step)]
        rivals = {step.unless for step in steps if step.unless and not more}
        parts = list(unsettled(*goals, skip=lambda part: (part in self._given and part not in own) or part in rivals))
        known = {other.key: progress.summary(other) for part in parts for other in part.inputs if other.is_settled}
        known |= {part.key: progress.summary(part) for part in parts if part.stream}
        known |= {rival.key: {"never": True} for rival in rivals}
        looks = (need for part in parts for need in part.needs if isinstance(need, Look))
        given = {
            "sought": list(dict.fromkeys(look.args["query"] for look in looks if look.args.get("query"))),
            "goals": [goal.key for goal in goals if not goal.stream],
            "dictated": {step.key: step.write.dictated for step in steps if not step.write.is_message_to_user},
            "known": {key: value for key, value in known.items() if value is not None},
        }
        return Brief.model_validate({**given, **more})

    def _task(self, id: str, executor: str, brief: Brief, goals: list[Part], after: list[str]) -> JsonObject:
        tools = {step.tool for goal in goals for member in goal.members() if (step := member.step)}
        others = [*self._now.seen.made.values(), *(step for step in self._now.steps if step.key not in brief.dictated)]
        repeats = any(other.tool in tools for other in others)
        task = {"id": id, "executor": executor, "goal": "Your part of the plan.", "facts": {FACT: brief.as_json()}}
        return {**task, **({"after": after} if after else {}), **({"repeat": True} if repeats else {})}

    def lookouts(self, looking: Looking) -> list[ToolCall]:
        """Have executors read the feeds that this agent can't, once or for as long as a watch wakes them."""
        now, calls = self._now, list[ToolCall]()
        for group in looking.to_read:
            if executor := now.holder(group.look.app):
                heard = {id: notice for stream in group.streams for id, notice in stream.unread.items()}
                brief = self._lookout_brief(group, executor, read_after=now.landing, heard=heard)
                task = self._task(f"look {group.look.key} {now.seen.now:.1f}", executor, brief, [], [])
                is_expert = executor.endswith(EXPERT)
                calls.append(_consult(executor, brief) if is_expert else call("delegate", tasks=[task], urgent=True))
        for group in looking.to_watch:
            executor = now.holder(group.look.app) or ""
            brief, sent = self._lookout_brief(group, executor), now.memory.given.get(group.id)
            if group.id not in now.open_tasks or not sent:
                calls.append(
                    call("delegate", tasks=[{**self._task(group.id, executor, brief, [], []), "repeat": True}])
                )
            elif _lasting(brief) - _lasting(sent):
                calls.append(call("amend", id=group.id, facts={FACT: brief.as_json()}))
            if group.id not in now.open_orders:
                how, start = watch_arguments(now, group)
                calls.append(call("watch", id=group.id, start=stamp(start), wake=group.id, **how))
        return calls

    def _lookout_brief(self, group: Following, executor: str, **more: object) -> Brief:
        now = self._now
        reactions = [
            part
            for part in now.open
            if isinstance(part.node, Write | Loop) and "." not in part.key and part not in self._given
            if any(now.holder(step.write.app) == executor for member in part.members() if (step := member.step))
            if any(other in group.parts for other in unsettled(part))
        ]
        left = [*now.triggered, *now.memory.left]
        return self._brief([*group.parts, *reactions], feeds=[part.key for part in group.parts], left=left, **more)


def _consult(expert: str, brief: Brief) -> ToolCall:
    return call(expert, task=to_json({FACT: brief.as_json()}))


def _all_before(task: _Task) -> Iterable[_Task]:
    for other in task.after:
        yield other
        yield from _all_before(other)


def _lasting(brief: Brief) -> set[str]:
    """What a lookout needs for events to come."""
    return {key for key in (*brief.feeds, *brief.goals, *brief.known) if "." not in key}
