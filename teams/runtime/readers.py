"""Gives each party the reader that its role calls for: a model, a plan in code, or an outside agent."""

from ..agents.agent import ModelAgent
from ..agents.code_agent import CodeAgent
from ..agents.external import ExternalAgent
from ..agents.outfits import outfits_for
from ..agents.prompts import live_note
from ..agents.role_setup import RoleSetup
from ..context.run_context import RunContext
from ..delegation.services import Reader, Services
from ..delegation.tasks import Tasks
from ..orders.party import Party
from ..spec.roles import Role
from ..spec.team import CodePlanner, ExternalExecutor, Team
from ..thinking.model_pool import ModelPool


class Readers:
    def __init__(self, team: Team, context: RunContext, models: ModelPool) -> None:
        self._context, self._models = context, models
        self._outfits = outfits_for(team, context.apps)
        self._setups: dict[Role, RoleSetup] = {}

    def for_executor(self, services: Services, party: Party) -> Reader:
        if isinstance(party.role.member, ExternalExecutor):
            return ExternalAgent(services, party, party.role.member)
        return self.for_owner(Tasks(services, party))

    def for_owner(self, tasks: Tasks) -> ModelAgent | CodeAgent:
        role = tasks.owner.role
        if isinstance(role.member, CodePlanner):
            return CodeAgent(tasks, role.member, self._models)
        if role not in self._setups:
            note = live_note(role, self._context.sources) if self._context.is_live else ""
            self._setups[role] = RoleSetup(role, self._outfits.of(role), self._models, note)
        return ModelAgent(tasks, self._setups[role])
