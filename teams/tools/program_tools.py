"""Tools for writing programs."""

from typing import cast

import anyio
import anyio.to_thread
from pydantic import Field

from ...protocols.base import JsonObject, Settings
from ...protocols.clock import REAL_CLOCK
from ...protocols.errors import ToolError
from ..context.rendering import json_line, present, show_news
from ..orders.order_book import AnyOrder
from ..programs.guide import asks_for_signatures, takes_programs
from ..programs.program_order import ProgramOrder
from ..programs.reach import Reach
from ..spec.order_types import MAX_CODE_CHARS, Program
from ..writes.head_start import HeadStart
from .base import RuntimeTool, Turn

RESULT_SECONDS = 30.0
"""How long the call waits for a program that is only reading, writing and asking."""


class _Program(Settings):
    code: str = Field(min_length=1, max_length=MAX_CODE_CHARS, description="Python.")
    id: str = Field(default="", description="Your name for it. The same id replaces a program. Default: one is made.")
    brief: str = Field(default="", description="What it is for, in a line. Default: nothing.")


async def _run_program(turn: Turn, given: _Program) -> JsonObject:
    book, context, role = turn.services.orders, turn.services.context, turn.agent.role
    if context.clock is REAL_CLOCK:  # the answer is kept, so the book's own check won't hold up the loop
        await anyio.to_thread.run_sync(Reach.of(role).check, given.code, role)
    started: list[ProgramOrder] = []

    def prepare(order: AnyOrder) -> None:
        started.append(program := cast(ProgramOrder, order))
        program.is_awaited = True
        program.head_start = HeadStart(
            turn.services.gate,
            context,
            order.id,
            seen_at=turn.began,
            reacted_at=turn.reacted_at,
            patience=role.team.reaction_time,
        )

    try:
        if isinstance(old := book.find(given.id), ProgramOrder) and old.owner is turn.agent:
            await book.amend(old, present(code=given.code, brief=given.brief), turn.began, prepare=prepare)
        else:
            await book.set(turn.tasks, Program(**dict(given)), turn.began, prepare=prepare)
        if not started:
            return {"set": given.id, "note": "It takes the old one's place once that has finished a write."}
        turn.tasks.start()
        with anyio.move_on_after(RESULT_SECONDS):
            await started[0].settled.wait()
    finally:
        for program in started:
            program.is_awaited = False
    if (outcome := started[0].outcome) is None:
        return present(set=started[0].id, next=started[0].shown().get("next"))
    shown = {key: value for key, value in show_news(outcome, context.zone).items() if key not in ("type", "event")}
    if outcome.error:
        raise ToolError(f"The program failed. {json_line(shown)}")
    return {"ended": shown.pop("id"), **shown}


_RUN = (
    "Run a Python program now, as a standing order that may wait for moments and events. Its names and types are "
    "checked first. One that needn't wait gives its result here. For any other, add wait to the same reply."
)
RUN_PROGRAM = RuntimeTool("run_program", _RUN, _Program, _run_program, takes_programs)


class _Apps(Settings):
    apps: tuple[str, ...] = Field(min_length=1, description="The apps that your program will use.")


async def _signatures(turn: Turn, asked: _Apps) -> JsonObject:
    reach = Reach.of(turn.agent.role)
    known = {
        name.casefold(): python for pair in reach.signatures.app_names.items() for name in pair for python in pair[1:]
    }
    if unknown := [app for app in asked.apps if app.casefold() not in known]:
        raise ToolError(
            f"Programs have no app {unknown[0]!r}. Choose from: {', '.join(reach.signatures.apps)}.", "invalid"
        )
    return {"signatures": reach.signatures.text(*(known[app.casefold()] for app in asked.apps)).splitlines()}


_SIGNATURES = (
    "Get the Python signatures of some apps' tools, with the fields of their results, to write a program, unless "
    "your prompt has them. If you hand a timed task up, call this in the same reply."
)
SIGNATURES = RuntimeTool("signatures", _SIGNATURES, _Apps, _signatures, asks_for_signatures, acts=False, blocks=True)
