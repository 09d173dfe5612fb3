"""Tools that give tasks to executors, and change or stop tasks and orders."""

import math
from graphlib import CycleError, TopologicalSorter

from pydantic import Field

from ...protocols.base import JsonObject, Settings
from ...protocols.durations import Seconds
from ...protocols.errors import ToolError
from ...protocols.messages import Delegate
from ..context.rendering import present
from ..context.run_context import same_id
from ..context.schemas import schema_problem
from ..delegation.plans import Plan
from ..delegation.tasks import Delegation
from ..orders.order_book import AnyOrder
from ..spec.roles import Role
from .base import RuntimeTool, Turn
from .fillers import meant_changes

MAX_OPEN_TASKS = 50
_NOT_YET = "The order goes on as it was until the change is approved. You are woken if it is refused."
_DUE_IN = "Seconds from this call until the task must be finished, after which it is stopped."


class _Task(Settings):
    id: str = Field(default="", description="Your name for the task. Default: one is made.")
    executor: str = Field(description="One of your executors.")
    goal: str = Field(description="All that it needs to know: the purpose, every condition, any exact wording.")
    facts: JsonObject = Field(default_factory=dict, description="Ids and values that you know. Default: none.")
    after: tuple[str, ...] = Field(
        default=(),
        description="Ids of tasks that must be done first. The result, or else the summary, of each joins its "
        "facts. If one ends as partial or failed, this task is not started. Default: it starts at once.",
    )
    result_schema: JsonObject | None = Field(default=None, description="A JSON Schema for its result. Default: none.")
    due_in: Seconds | None = Field(default=None, description=f"{_DUE_IN} Default: no deadline.")
    repeat: bool = Field(
        default=False, description="It repeats an earlier task's write on purpose. Default: false, so a repeat is held."
    )


class _Plan(Settings):
    tasks: tuple[_Task, ...] = Field(min_length=1, max_length=MAX_OPEN_TASKS, description="They run side by side.")
    urgent: bool = Field(default=False, description="You must act at once on the reports. Default: false.")
    quiet: bool = Field(
        default=False,
        description="Their success leaves you nothing to do, so it doesn't wake you while other work is open. "
        "Default: false.",
    )


async def _delegate(turn: Turn, plan: _Plan) -> JsonObject:
    new_id = turn.services.context.next_id
    tasks = [task if task.id else task.model_copy(update={"id": new_id("task#")}) for task in plan.tasks]
    roles = [_check_task(turn, task, tasks) for task in tasks]
    try:
        if waits := {task.id: task.after for task in tasks if task.after}:
            TopologicalSorter(waits).prepare()
    except CycleError as error:
        raise ToolError(f"These tasks wait for each other: {' -> '.join(error.args[1])}.", "invalid") from None
    reaction_ends = turn.began + 2 * turn.agent.role.team.reaction_time if turn.is_reaction else -math.inf
    together = Plan([task.id for task in tasks], math.inf if plan.urgent else reaction_ends, plan.quiet)
    requests = [_request(turn, task, role) for task, role in zip(tasks, roles, strict=True)]
    for task, role, request in zip(tasks, roles, requests, strict=True):
        turn.tasks.add(role, task.id, request, together, repeats=task.repeat)
    for task in tasks:
        turn.tasks.open[task.id].follow([*filter(None, map(turn.tasks.outcome_of, task.after))])
    return {"started": [task.id for task in tasks]}


def _deadline(turn: Turn, due_in: float | None) -> float | None:
    """Counted from now: the time that the model saw may be older than the whole allowance."""
    return None if due_in is None else turn.services.context.now() + due_in


def _request(turn: Turn, task: _Task, role: Role) -> Delegate:
    due = _deadline(turn, task.due_in)
    request = Delegate(goal=task.goal, facts=task.facts, result_schema=task.result_schema, deadline=due)
    try:
        return role.typed(request, later=task.after)
    except ToolError as error:
        raise ToolError(f"Nothing was delegated. Task {task.id}: {error}", "invalid") from None


def _check_task(turn: Turn, task: _Task, plan: list[_Task]) -> Role:
    owner, ids = turn.agent, [other.id for other in plan]
    role = next((role for name, role in owner.role.staff.items() if name.casefold() == task.executor.casefold()), None)
    problem = None
    if role is None:
        problem = f"there is no executor {task.executor!r}. Choose from: {', '.join(owner.role.staff)}"
    elif task.id in turn.tasks.open or ids.count(task.id) > 1 or turn.services.orders.of_task(task.id):
        problem = "that id is in use. Choose another"
    elif len(turn.tasks.open) + len(plan) > MAX_OPEN_TASKS:
        problem = f"at most {MAX_OPEN_TASKS} tasks can be open. Give an executor several things in one task"
    elif unknown := [id for id in task.after if id not in ids and not turn.tasks.outcome_of(id)]:
        problem = f"after names {unknown[0]!r}, which is no open task. If it has reported, pass its result in facts"
    elif task.result_schema and (flaw := schema_problem(task.result_schema)):
        problem = f"result_schema is no valid JSON Schema: {flaw}"
    if problem or role is None:
        raise ToolError(f"Nothing was delegated. Task {task.id}: {problem}.", "invalid")
    return role


_DELEGATE = "Give tasks to executors. You are woken when all have reported, or as soon as one goes wrong or asks."
DELEGATE = RuntimeTool("delegate", _DELEGATE, _Plan, _delegate, lambda role: bool(role.staff))


class _Named(Settings):
    id: str = Field(description="As the status lists it.")


class _Answer(_Named):
    text: str = Field(description="Your answer.")


class _Amendment(_Named):
    text: str = Field(default="", description="For a task: what has changed. Default: nothing.")
    facts: JsonObject = Field(default_factory=dict, description="For a task: further facts. Default: none.")
    due_in: Seconds | None = Field(default=None, description=f"For a task: {_DUE_IN} Default: as it was.")
    changes: JsonObject = Field(
        default_factory=dict, description="For an order: only the fields to replace, but not id or wake. Default: none."
    )


def _open_ids(turn: Turn) -> list[str]:
    return [*turn.tasks.open, *(order.id for order in turn.services.orders.known_to(turn.agent))]


def _left_by_task(turn: Turn, id: str) -> list[AnyOrder]:
    """The orders that stand for a task while it has no executor, as after a restart."""
    orders = () if id in turn.tasks.open else turn.services.orders.of_task(id)
    return [order for order in orders if order.owner is turn.agent]


def _find(turn: Turn, id: str) -> tuple[Delegation | None, AnyOrder | None]:
    if (id := same_id(id, _open_ids(turn))) not in _open_ids(turn):
        raise ToolError(f"Nothing open is named {id!r}. Open now: {', '.join(_open_ids(turn)) or 'nothing'}.")
    orders = {order.id: order for order in turn.services.orders.known_to(turn.agent)}
    return turn.tasks.open.get(id), orders.get(id)


async def _amend(turn: Turn, amendment: _Amendment) -> JsonObject:
    tells_task = amendment.text or amendment.facts or amendment.due_in is not None
    for own in _left_by_task(turn, amendment.id) if tells_task else ():
        if own.wakes and own.state.briefing:
            turn.tasks.brief_again(own.state.briefing)
    task, order = _find(turn, amendment.id)
    if not ((task and tells_task) or (order and amendment.changes)):
        raise ToolError("For a task, give text. For an order, give changes: the fields to replace.", "invalid")
    is_made = True
    if order and amendment.changes:
        if order.owner is not turn.agent:
            raise ToolError(f"Only {order.owner.name} can amend that order. Ask it.")
        if changes := meant_changes(order.spec, amendment.changes):
            is_made = await turn.services.orders.amend(order, changes, turn.began)
    if task and tells_task:
        task.amend(amendment.text, amendment.facts, _deadline(turn, amendment.due_in))
    return {"amended": amendment.id} if is_made else {"note": _NOT_YET}


async def _answer(turn: Turn, answer: _Answer) -> JsonObject:
    task, _ = _find(turn, answer.id)
    if task is None:
        raise ToolError(f"{answer.id} is an order, not a task.", "invalid")
    task.answer(answer.text)
    return {"answered": answer.id}


async def _cancel(turn: Turn, named: _Named) -> JsonObject:
    if left := _left_by_task(turn, named.id):
        for order in left:
            order.cancel(f"by {turn.agent.name}", turn.agent)
        return {"cancelled": named.id}
    if same_id(named.id, _open_ids(turn)) not in _open_ids(
        turn
    ):  # most often it has just ended, which is no reason to stop the reply
        return present(note="Nothing open has that id.", open=_open_ids(turn))
    task, order = _find(turn, named.id)
    if task:
        task.cancel(f"cancelled by {turn.agent.name}")
    if order:
        order.cancel(f"by {turn.agent.name}", turn.agent)
    return present(cancelled=named.id, writes_already_made=task and [receipt.id for receipt in task.task.receipts])


_AMEND = "Change an open task or a standing order."
_CANCEL = "Stop a task or a standing order. Writes already made stay."
AMEND = RuntimeTool("amend", _AMEND, _Amendment, _amend, lambda role: bool(role.staff) or role.uses("standing_orders"))
ANSWER = RuntimeTool("answer", "Answer the question that a task has asked.", _Answer, _answer, DELEGATE.is_for)
CANCEL = RuntimeTool("cancel", _CANCEL, _Named, _cancel, AMEND.is_for)


class _Request(Settings):
    task: str = Field(description="All that it needs to know.")


def expert_tool(role: Role) -> RuntimeTool:
    async def consult(turn: Turn, request: _Request) -> JsonObject:
        id = turn.services.context.next_id("expert")
        task = Delegation(turn.tasks, role, id, Delegate(goal=request.task), Plan([id]), repeats=False)
        return {"result": (await task.run()).summary}

    description = (
        f"Have the agent of the {role.name} app do a task, and wait for its answer. {role.description} It remembers "
        "nothing between calls and can't wait, so say everything."
    )
    return RuntimeTool(f"{role.name}__expert_agent", description, _Request, consult, lambda _: True, blocks=True)
