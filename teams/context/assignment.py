"""A delegated task as its executor holds it: what was asked, and the way back to whoever asked."""

import math
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import BaseModel

from ...protocols.base import JsonObject, to_json
from ...protocols.errors import Refused, ToolError
from ...protocols.messages import Delegate, Progress, Question, Receipt, Report
from ..spec.typed import to_instance
from .hooks import Hooks
from .mailbox import Mailbox
from .run_context import RunContext
from .schemas import fit

MAX_RECEIPTS = 5000
WATCH_ENDED = "The watch has ended. The last report was:"


@dataclass(eq=False)
class Assignment:
    context: RunContext
    id: str
    request: Delegate
    executor: str
    owner: Mailbox
    above: "Assignment | None"
    """The owner's own task."""
    hooks: Hooks
    result_type: type[BaseModel] | None = None
    receipts: deque[Receipt] = field(default_factory=lambda: deque(maxlen=MAX_RECEIPTS))
    """The executor's writes, kept up by the gate."""
    envelope: str = ""
    question: str | None = None
    dropped_orders: list[str] = field(default_factory=list[str])
    path: tuple[str, ...] = ()
    """The names of the roles from the top agent's executor down to this one."""
    serves: list[str] = field(default_factory=list[str])
    """The user's messages that it was given for."""
    amendments: list[str] = field(default_factory=list[str])
    is_cancelled: bool = False
    _handed_in: Report | None = None
    _last_progress: Report | None = None
    _was_sent_back: bool = False

    def __post_init__(self) -> None:
        self.task_began: float = self.above.task_began if self.above else self.context.task_began
        self.set_deadline(self.request.deadline)

    def set_deadline(self, deadline: float | None) -> None:
        self.due: float = min(deadline or math.inf, self.above.due if self.above else math.inf)

    def pass_hooks(self) -> None:
        self.request = self.hooks.on_message(self.owner.name, self.executor, self.request)
        self.set_deadline(self.request.deadline)

    def add_facts(self, facts: JsonObject) -> None:
        self.request = self.request.model_copy(update={"facts": {**self.request.facts, **facts}})

    def announce(self) -> str:
        """The id of its `Delegate` envelope, which enters the trace before any message that belongs under it."""
        if not self.envelope:
            if (deadline := None if math.isinf(self.due) else self.due) != self.request.deadline:
                self.request = self.request.model_copy(update={"deadline": deadline})
            parent = self.above.envelope if self.above else None
            self.envelope = self.context.record_message(self.owner.name, self.executor, self.request, parent)
        return self.envelope

    def ask(self, text: str) -> None:
        self._send_up(Question(text=text))
        self.question = text

    def forget_question(self) -> None:
        self.question = None

    def progress(self, report: Report) -> None:
        with suppress(Refused):
            self._send_up(Progress(text=report.summary, result=report.result, receipts=tuple(self.receipts)))
        if self.above:
            self.above.withdraw()

    def _send_up(self, message: Question | Progress) -> None:
        message = self.hooks.on_message(self.executor, self.owner.name, message)
        kind, sender = "question" if message.type == "question" else "report", (self.executor, self.announce())
        self.owner.send(message, kind, about=self.id, sender=sender, serves=self.serves, since=self.context.now())

    def hand_in(self, report: Report) -> None:
        """Take a report, to be sent once the agent's orders have run. A first mismatch with the schema is sent back."""
        report, problem = self.checked(report)
        if problem and not self._was_sent_back:
            self._was_sent_back = True
            raise ToolError(f"The result doesn't fit result_schema: {problem}. Report again; redo no write.", "invalid")
        self._handed_in = report

    def checked(self, report: Report) -> tuple[Report, str | None]:
        """The report, which has failed if its result misses the schema, and the mismatch."""
        if self.request.result_schema is None or report.status != "done":
            return report, None
        result, problem = fit(report.summary if report.result is None else report.result, self.request.result_schema)
        if problem and not report.result and not (in_summary := fit(report.summary, self.request.result_schema))[1]:
            result, problem = in_summary  # the blank result was a filler
        if self.result_type and not problem:  # its validators, which no schema can tell of
            try:
                to_instance(self.result_type, result)
            except ToolError as error:
                problem = str(error)
        failure = {"status": "failed", "summary": f"The result doesn't fit its schema: {problem}. {report.summary}"}
        return report.model_copy(update={"result": result, **(failure if problem else {})}), problem

    def withdraw(self) -> None:
        """News has come that a report handed in earlier doesn't cover."""
        self._handed_in = self._last_progress = None

    @property
    def held_summary(self) -> str:
        return self._handed_in.summary if self._handed_in else ""

    @property
    def held_report(self) -> str:
        result = self._handed_in and self._handed_in.result
        return self.held_summary if result is None else f"{self.held_summary} {to_json(result)}"

    @property
    def has_report(self) -> bool:
        return bool(self._handed_in or self._last_progress)

    def settle(self, *, is_watching: bool) -> Report | None:
        """The final report of an idle executor. While an order of its owner's can wake it, that is only progress."""
        if not is_watching:
            last = self._last_progress
            return self._handed_in or (last and last.model_copy(update={"summary": f"{WATCH_ENDED} {last.summary}"}))
        if self._handed_in:
            self._last_progress, self._handed_in = self._handed_in, None
            self.progress(self._last_progress)
        return None
