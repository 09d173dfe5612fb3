"""What all the agents of one role share: its prompt, its tools and its models."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from ...models.prompt_deltas import LastPrompts
from ...protocols.messages import Notice
from ...protocols.model import ChatMessage
from ..context.assignment import Assignment
from ..context.calendar_time import sounds_timed
from ..programs.guide import guide, takes_programs
from ..spec.roles import Role
from ..spec.team import Executor, Planner
from ..thinking.model_pool import ModelPool
from ..thinking.thinker import Thinker
from ..tools.toolset import Toolset
from .prompts import describe_staff, is_fixed, system_message


class RoleSetup:
    def __init__(self, role: Role, models: ModelPool, note: str = "") -> None:
        self._role, self._models, self._note = role, models, note
        # A planner must know its executors, also when a text has replaced the prompt that lists them.
        is_replaced = isinstance(getattr(role.member, "prompt", None), str)
        self.toolset = Toolset(role, describe_staff(role), guide(role, is_timed=True)) if is_replaced else Toolset(role)
        self.openings = LastPrompts()
        self._fixed_systems: dict[bool, ChatMessage] = {}
        self.kept_history: Sequence[ChatMessage] = ()

    async def system_for_task(self, task: Assignment | None, requests: Iterable[Notice]) -> ChatMessage:
        """A timed task, or a timed request before it, brings the signatures that a program needs."""
        is_timed = takes_programs(self._role) and any(
            map(sounds_timed, [task.request.goal if task else "", *(request.text for request in requests)])
        )
        if fixed := self._fixed_systems.get(is_timed):
            return fixed
        system = await system_message(self._role, self._note, is_timed=is_timed)
        if is_fixed(self._role):
            self._fixed_systems[is_timed] = system
        return system

    def keep(self, history: Sequence[ChatMessage]) -> None:
        if isinstance(self._role.member, Executor) and self._role.member.keep_context and not self._role.is_expert:
            self.kept_history = history

    @cached_property
    def thinker(self) -> Thinker:
        role, member = self._role, self._role.member
        assert isinstance(member, Planner | Executor)
        parallel = member.parallel_calls and not role.is_expert
        return self._models.thinker(
            role.name, member.model, plans=role.plans, uses=role.uses, fallback=member.fallback, parallel_calls=parallel
        )
