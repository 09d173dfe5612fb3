"""The monitor and the critic, who know the user's words and none of the values that have been looked up."""

from collections.abc import Callable

from ...protocols.items import Proposal
from ...protocols.messages import Notice
from ...protocols.model import ToolCall
from ..plans.feeds import Source
from ..plans.parts import Outline
from ..plans.plan import Write
from .first_minute import is_timed


def sort(outline: Outline, notices: dict[str, Notice]) -> ToolCall:
    apps = {node.app for node in outline.nodes if isinstance(node, Source)}
    ids = [id for id, notice in notices.items() if notice.app in apps]
    urgent, later = (ids, []) if is_timed(outline) else ([], ids)
    return ToolCall(name="sort", args={"urgent": urgent, "later": later})


def review(outline: Outline, proposal: Proposal, tool_name: Callable[[str, str], str]) -> ToolCall:
    is_asked_for = any(
        tool_name(node.app, node.function) == proposal.tool
        and all(proposal.args.get(name) == value for name, value in node.dictated.items())
        for node in outline.nodes
        if isinstance(node, Write)
    )
    reason = "" if is_asked_for else "The user asked for no such write."
    return ToolCall(name="verdict", args={"allow": is_asked_for, "reason": reason})
