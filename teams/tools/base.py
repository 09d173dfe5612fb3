"""What a runtime tool is, and what its handler is given."""

import math
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ...protocols.base import JsonObject, Settings
from ...protocols.model import Tool
from ..context.schemas import compact_schema
from ..delegation.tasks import Tasks
from ..spec.roles import Role


@dataclass(eq=False)
class Turn:
    """One reply, while its calls are being made."""

    tasks: Tasks
    began: float
    """The time that the model saw."""
    is_reaction: bool
    """The step answers urgent news."""
    is_plain_text: bool
    has_other_steps: bool
    due: float
    """When its writes should be made."""
    answers: Callable[[], list[str]] = list
    """The user's messages that a message to them would answer."""
    is_aside: bool = False
    """It is about a firing, say, and nothing that the user is waiting for."""
    reacted_at: float = math.inf
    """When the agent first acted on news that this reply's prompt doesn't hold."""
    hands_up: bool = False
    """Its calls are opening moves."""
    rests: bool = False
    wake_at: float = math.inf
    wakes_on_write: bool = False

    def __post_init__(self) -> None:
        self.agent, self.services = self.tasks.owner, self.tasks.services

    @property
    def awaits_nothing(self) -> bool:
        """No task, order, question or other step is open, so only news from outside could wake the agent."""
        agent, task = self.agent, self.agent.task
        is_open = self.tasks.open or self.services.orders.known_to(agent) or self.has_other_steps
        return not (is_open or agent.mailbox.waking or (task and (task.question or task.has_report)))

    def rest(self, until: float = math.inf, *, for_write: bool = False) -> None:
        """Nothing more is to be done for now."""
        self.rests, self.wake_at, self.wakes_on_write = True, min(self.wake_at, until), self.wakes_on_write or for_write


@dataclass(frozen=True)
class RuntimeTool:
    name: str
    description: str
    arguments: type[Settings]
    handle: Callable[[Turn, Any], Awaitable[JsonObject]]
    is_for: Callable[[Role], bool]
    acts: bool = True
    """It changes something, so it is not run after an earlier call of the reply has failed."""
    blocks: bool = False
    """It takes time and brings news, as an app's tool does."""
    hidden: tuple[str, ...] = ()
    """Arguments that models are not shown."""

    @cached_property
    def tool(self) -> Tool:
        parameters = compact_schema(self.arguments, self.hidden)
        return Tool(name=self.name, description=self.description, parameters=parameters)
