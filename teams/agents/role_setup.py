"""What all the agents of one role share in a run: its prompt, its tools and its models."""

from collections.abc import Iterable, Sequence
from functools import cached_property

from ...models.prompt_deltas import LastPrompts
from ...protocols.messages import Notice
from ...protocols.model import ChatMessage
from ..context.assignment import Assignment
from ..context.calendar_time import sounds_timed
from ..programs.guide import takes_programs
from ..spec.roles import Role
from ..spec.team import Executor, Planner
from ..thinking.model_pool import ModelPool
from ..thinking.thinker import Thinker
from .outfits import Outfit


class RoleSetup:
    def __init__(self, role: Role, outfit: Outfit, models: ModelPool, note: str) -> None:
        self._role, self._outfit, self._models, self._note = role, outfit, models, note
        self.toolset = outfit.toolset
        self.openings = LastPrompts()
        self.kept_history: Sequence[ChatMessage] = ()

    async def system_for_task(self, task: Assignment | None, requests: Iterable[Notice]) -> ChatMessage:
        """A timed task, or a timed request before it, brings the signatures that a program needs."""
        is_timed = takes_programs(self._role) and any(
            map(sounds_timed, [task.request.goal if task else "", *(request.text for request in requests)])
        )
        return await self._outfit.system(self._role, self._note, is_timed=is_timed)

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
