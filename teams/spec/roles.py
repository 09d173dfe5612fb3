"""Fits a team to one world: who holds which app, and who answers to whom."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ...protocols.base import to_json
from ...protocols.errors import ToolError
from ...protocols.messages import Delegate
from ...protocols.world import AppInfo
from .team import EVERY_APP, CodePlanner, Executor, ExternalExecutor, Planner, Team
from .typed import schema_of, to_data, to_instance


@dataclass(eq=False)
class Role:
    name: str
    team: Team
    member: Planner | CodePlanner | Executor | ExternalExecutor
    description: str = ""
    apps: list[AppInfo] = field(default_factory=list[AppInfo])
    """The apps whose tools it calls itself."""
    staff: "dict[str, Role]" = field(default_factory=dict[str, "Role"])
    experts: "list[Role]" = field(default_factory=list["Role"])
    """App agents under Gaia2's own Agent2Agent conditions: each is one blocking, free-text tool."""
    shared: list[AppInfo] = field(default_factory=list[AppInfo])
    """Others' apps that it may read, with only those tools."""
    path: tuple[str, ...] = ()
    """The names of the roles from the top agent's executor down to this one."""
    is_expert: bool = False

    def __post_init__(self) -> None:
        typed = self.team if isinstance(self.member, Planner | CodePlanner) else self.member
        self.is_top, self.plans, self.uses = not self.path, typed is self.team, self.team.uses
        self.task_type, self.result_type = typed.task, typed.result

    def typed(self, request: Delegate, *, later: Collection[str] = ()) -> Delegate:
        """The request with this role's result schema. Raises `ToolError` if its facts don't fit the role's task type.

        Facts are not checked while the results of the tasks `later` are still to be added to them.
        """
        if self.task_type and not later:
            task = self.with_instance(request).task
            request = request.model_copy(update={"facts": {**request.facts, **to_data(task)}})
        return (
            request.model_copy(update={"result_schema": schema_of(self.result_type)}) if self.result_type else request
        )

    def with_instance(self, request: Delegate) -> Delegate:
        if self.task_type is None:
            return request
        try:
            return request.model_copy(update={"task": to_instance(self.task_type, request.facts)})
        except ToolError as error:
            schema = to_json(schema_of(self.task_type))
            raise ToolError(f"{self.name}'s facts don't fit: {error}. Their schema: {schema}", "invalid") from None

    @property
    def all_apps(self) -> list[AppInfo]:
        if not (self.staff or self.experts):
            return self.apps
        below = [app for role in (*self.staff.values(), *self.experts) for app in role.all_apps]
        return list({app.name: app for app in (*self.apps, *below)}.values())

    @property
    def reach(self) -> list[AppInfo]:
        """The apps that its standing orders may call: its own, and those below it that are not behind an agent."""
        own = [app for app in self.all_apps if app.access == "open" or any(app is own for own in self.apps)]
        return [*own, *self.shared]

    @property
    def usable(self) -> list[AppInfo]:
        """The apps whose tools it is offered."""
        return [*self.apps, *self.shared]


def assign_roles(team: Team, apps: Sequence[AppInfo]) -> Role:
    usable = [app for app in apps if app.access != "system" and app.tools]
    return _assign(team, (), usable, set())


def misfits(team: Team, apps: Collection[str]) -> list[str]:
    """What is probably a slip, if `apps` are all that the team will meet."""
    known = {app.casefold() for app in apps}
    problems = [
        f"{team.name} asks for the app '{name}', which isn't there, so an executor with no other app is left out. "
        f"The apps are: {', '.join(apps) or 'none'}."
        for name in dict.fromkeys(_named_apps(team))
        if name != EVERY_APP and name.casefold() not in known
    ]
    if apps and not (_named_apps(team) or team.executors):
        problems.append(f'{team.name} reaches no app. Add Executor.per_app(model), or give its planner apps="*".')
    return problems


def teams_in(team: Team) -> list[Team]:
    return [team, *(below for member in team.executors if isinstance(member, Team) for below in teams_in(member))]


def _pick(names: Sequence[str], apps: Sequence[AppInfo]) -> list[AppInfo]:
    wanted = {name.casefold() for name in names}
    return [app for app in apps if EVERY_APP in wanted or app.name.casefold() in wanted]


def _named_apps(member: Executor | ExternalExecutor | Team) -> list[str]:
    if isinstance(member, Team):
        return [*member.planner.apps, *(name for own in member.executors for name in _named_apps(own))]
    return [member.name] if member.apps is None else list(member.apps)


def _assign(team: Team, path: tuple[str, ...], apps: list[AppInfo], taken: set[str]) -> Role:
    """`taken` holds the apps that some executor names, which a per-app executor leaves alone."""
    taken = taken | {app.casefold() for member in team.executors for app in _named_apps(member)}
    held = _pick(team.planner.apps, apps)
    own_apps = [app for app in held if app.access == "open"]
    lead = Role(path[-1] if path else "planner", team, team.planner, team.description, own_apps, path=path)
    for member in team.executors:
        if isinstance(member, Team):
            overseen = member.replace(hooks=(*team.hooks, *member.hooks), review=member.review or team.review)
            inner = _assign(overseen, (*path, member.name), apps, taken)
            if inner.all_apps or inner.staff or not _named_apps(member):
                lead.staff[member.name] = inner
        elif member.name == EVERY_APP:
            for app in apps:
                if app.name.casefold() not in taken and not any(app is own for own in lead.apps):
                    _hire(lead, app.name, member, [app])
        elif (own := _pick(_named_apps(member), apps)) or not _named_apps(member):
            _hire(lead, member.name, member, own)
    covered = {app.name for app in lead.all_apps}
    for app in held:
        if app.name not in covered and team.planner.model:  # behind an agent, and the team names none for it
            _hire(lead, app.name, Executor(app.name, team.planner.model), [app])
    # Under Gaia2's own conditions an app is known only by what its agent says.
    shared = [_reads_of(app) for app in _pick(team.shared_apps, apps) if app.access != "benchmark"]
    for role in lead.staff.values():
        if not role.plans:
            role.shared += [app for app in shared if app.tools and all(app.name != own.name for own in role.apps)]
    return lead


def _reads_of(app: AppInfo) -> AppInfo:
    return app.model_copy(update={"tools": tuple(tool for tool in app.tools if not tool.writes)})


def _hire(lead: Role, name: str, member: Executor | ExternalExecutor, apps: list[AppInfo]) -> None:
    typed = [app for app in apps if app.access != "benchmark"]
    if typed or not apps:
        lead.staff[name] = Role(name, lead.team, member, member.description, typed, path=(*lead.path, name))
    lead.experts += [
        Role(app.name, lead.team, member, app.description, [app], path=(*lead.path, app.name), is_expert=True)
        for app in apps
        if app.access == "benchmark" and all(expert.name != app.name for expert in lead.experts)
    ]
