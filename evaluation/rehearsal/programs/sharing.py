"""Which look-ups a program gives to the agent of a closed app, and what that agent must be told first."""

from collections.abc import Collection
from dataclasses import dataclass

from ...plans.values import Computed, ForEach, Node, Pages, Read, Variable


@dataclass(frozen=True)
class Share:
    app: str
    told: tuple[Node, ...]
    """What it rests on that lies outside the app."""


def share_of(node: Node, closed: Collection[str]) -> Share | None:
    """A value is worked out where it is read, unless the read would then wait for something more."""
    if not (closed and isinstance(node, Read | Pages | Computed | ForEach)):
        return None
    parts = [part for part in node.parts() if not (isinstance(node, ForEach) and part is node.item)]
    shares = {part: share for part in parts if (share := share_of(part, closed))}
    app = node.app if isinstance(node, Read | Pages) else next((share.app for share in [*shares.values()][::-1]), "")
    if app not in closed:
        return None
    inside = {part: share for part, share in shares.items() if share.app == app}
    told = dict.fromkeys(other for share in inside.values() for other in share.told)
    outside = [part for part in parts if part not in inside and part not in told]
    if isinstance(node, Computed) and outside:
        return None
    if isinstance(node, ForEach):
        if any(part is not node.items for part in outside):
            return None
        told.pop(node.item, None)
        if any(_rests_on(part, node.item) for part in told):
            return None
    return Share(app, (*told, *outside))


def _rests_on(node: Node, item: Variable) -> bool:
    return node is item or any(_rests_on(part, item) for part in node.parts())
