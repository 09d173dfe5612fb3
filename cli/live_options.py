"""The flags that `chat` and `serve` share: the team, its apps and the approval policy."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, cast

from .options import add_team_arguments, team_from

if TYPE_CHECKING:
    from ..serving import Conversation


def add_live_arguments(parser: argparse.ArgumentParser) -> None:
    add_team_arguments(parser)
    world = parser.add_argument_group("world", "With neither --mcp nor --apps, the world is a simulated phone.")
    world.add_argument("--mcp", metavar="CONFIG.json", help="use the MCP servers of an mcpServers file")
    world.add_argument("--apps", metavar="FILE.py:NAME", help="use your own apps, or a function that makes them")
    world.add_argument("--timezone", metavar="ZONE", help="the user's (default: this machine's; UTC on the phone)")
    world.add_argument("--tool-timeout", default="1m", metavar="TIME", help="for each tool call (default: 1m)")
    world.add_argument(
        "--missed",
        choices=["ask", "fire", "skip"],
        default="ask",
        type=str.lower,
        help="what becomes of an order that came due while the process was down (default: ask)",
    )
    policy = parser.add_argument_group("approval", "A write that no pattern matches is asked about. Deny wins.")
    for decision in ("allow", "ask", "deny"):
        policy.add_argument(
            f"--{decision}",
            action="append",
            default=[],
            metavar="PATTERN",
            help=f"{decision} for these tools, such as 'Emails__*'; may be repeated",
        )
    policy.add_argument("--approval-timeout", default="5m", metavar="TIME", help="then it is denied (default: 5m)")


def conversations_from(args: argparse.Namespace, *, shared: bool = False) -> Callable[..., Conversation]:
    """Makes conversations as the flags say, each with apps of its own. It takes `Conversation`'s other options.

    If the MCP servers are `shared`, they are left to the host.
    """
    from ..serving import Conversation, Policy
    from ..serving.conversations.readiness import check_team

    team = check_team(team_from(args))
    policy = Policy(allow=args.allow, ask=args.ask, deny=args.deny, timeout=args.approval_timeout)
    make_apps = _apps_from(args, {} if shared else servers_from(args))
    timezone = args.timezone or ("UTC" if uses_phone(args) else None)

    def create(**options: Any) -> Conversation:
        return Conversation(
            team,
            make_apps(),
            policy=policy,
            timezone=timezone,
            tool_timeout=args.tool_timeout,
            missed=args.missed,
            **options,
        )

    return create


def uses_phone(args: argparse.Namespace) -> bool:
    return not (args.mcp or args.apps)


def servers_from(args: argparse.Namespace) -> Mapping[str, object]:
    from ..environment.live.mcp_config import McpServer

    return McpServer.from_config(args.mcp) if args.mcp else {}


def _apps_from(
    args: argparse.Namespace, servers: Mapping[str, object]
) -> Callable[[], Mapping[str, object] | Sequence[object]]:
    import time

    from ..environment.live.apps import name_apps
    from ..protocols.errors import InputError
    from ..protocols.files import load_object

    if uses_phone(args):
        from ..evaluation.suite.drafting.background import phone_apps

        return lambda: phone_apps(time.time())
    own = load_object(args.apps) if args.apps else ()

    def make() -> Mapping[str, object]:
        try:
            named = name_apps(cast(Any, own() if callable(own) else own))
        except Exception as error:
            raise InputError(f"--apps {args.apps}: {error}") from error
        if shared := named.keys() & servers.keys():
            raise InputError(f"{args.mcp} and {args.apps} both have an app named {min(shared)}. Rename one.")
        return {**named, **servers}

    return make
