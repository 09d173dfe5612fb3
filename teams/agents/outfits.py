"""Each role's tools and system message. They follow from the team and its apps, so a run reuses the last run's."""

import weakref
from collections.abc import Sequence

from ...protocols.model import ChatMessage
from ...protocols.world import AppInfo
from ..programs.guide import guide
from ..spec.roles import Role
from ..spec.team import Team
from ..tools.toolset import Toolset
from .prompts import describe_staff, is_fixed, system_message


class Outfit:
    """It doesn't hold its role, since that would keep the team alive."""

    def __init__(self, role: Role) -> None:
        # A planner must know its executors, also when a text has replaced the prompt that lists them.
        is_replaced = isinstance(getattr(role.member, "prompt", None), str)
        self.toolset = Toolset(role, describe_staff(role), guide(role, is_timed=True)) if is_replaced else Toolset(role)
        self._fixed_systems: dict[tuple[str, bool], ChatMessage] = {}

    async def system(self, role: Role, note: str, *, is_timed: bool) -> ChatMessage:
        if fixed := self._fixed_systems.get((note, is_timed)):
            return fixed
        system = await system_message(role, note, is_timed=is_timed)
        if is_fixed(role):
            self._fixed_systems[note, is_timed] = system
        return system


class Outfits:
    """Those of one team, among one set of apps."""

    def __init__(self, apps: Sequence[AppInfo]) -> None:
        self._apps = apps
        self._by_place: dict[tuple[tuple[str, ...], bool], Outfit] = {}

    def fit(self, apps: Sequence[AppInfo]) -> bool:
        return list(map(_identity, apps)) == list(map(_identity, self._apps))

    def of(self, role: Role) -> Outfit:
        if (place := (role.path, role.is_expert)) not in self._by_place:
            self._by_place[place] = Outfit(role)
        return self._by_place[place]


_latest: dict[int, Outfits] = {}
"""By the id of a team that is still alive. A team can't be a key, since its models need not be hashable."""


def outfits_for(team: Team, apps: Sequence[AppInfo]) -> Outfits:
    if (outfits := _latest.get(id(team))) is None:
        weakref.finalize(team, _latest.pop, id(team), None)
    if outfits is None or not outfits.fit(apps):
        outfits = _latest[id(team)] = Outfits(apps)
    return outfits


def _identity(app: AppInfo) -> dict[str, object]:
    """Tools count by `id`, since equal ones may differ in their result's schema."""
    return {**vars(app), "tools": list(map(id, app.tools))}
