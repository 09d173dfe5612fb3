"""A2A in both directions. The SDK is an extra, so it is imported only when one of these is called."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ...protocols.durations import parse_duration
from ...protocols.errors import InputError, require
from ...teams.spec.team import ExternalExecutor
from ..addresses import is_loopback
from ..conversations.conversation import Conversation
from ..hosting.host import Host


def a2a_app(
    conversation: Host | Callable[[str], Conversation],
    url: str,
    *,
    name: str = "onbeat",
    description: str = "An assistant that plans, delegates and acts on time.",
    token: str | None = None,
    max_conversations: int = 100,
    idle_timeout: float | str = "10m",
    max_request_bytes: int = 2**20,
    state: str | os.PathLike[str] | None = None,
) -> Any:
    """An ASGI app that serves a conversation for each A2A context.

    `conversation` is a `Host`, not yet opened, which keeps them in its store. Or it is a function that makes one from
    its id: then up to `max_conversations` stay open, and `state` is a folder that lists them for a restart.
    `url` is where clients call it, and the only Host header that it answers to. Unless loopback, it needs a `token`.
    """
    require_a2a()
    from .contexts import StoredContexts
    from .open_contexts import OpenContexts
    from .server import build_app

    if max_conversations < 1 or max_request_bytes < 1:
        raise InputError("The limits on conversations and on a request's size must be at least 1.")
    if not isinstance(conversation, Host):
        folder = Path(state) if state else None
        contexts = OpenContexts(conversation, max_conversations, parse_duration(idle_timeout), folder)
    elif state:
        raise InputError("A Host keeps its conversations in its store. Leave out `state`.")
    else:
        contexts = StoredContexts(conversation)
    return build_app(contexts, name, description, url, token, max_request_bytes)


def remote_executor(
    name: str,
    url: str,
    *,
    apps: Sequence[str] = (),
    description: str = "",
    token_env: str | None = None,
    timeout: float | str = "10m",
) -> ExternalExecutor:
    """An executor that hands each of its tasks to the A2A agent at `url`.

    It is lent `apps` through an MCP endpoint on 127.0.0.1. `token_env` names the variable with its bearer token.
    """
    require_a2a()
    from .remote import RemoteAgent

    address = urlsplit(url)
    if address.scheme not in ("http", "https") or not address.hostname:
        raise InputError(f"Executor {name}: its url must begin with http:// or https://.")
    if apps:
        require("mcp", "mcp")
        if not is_loopback(address.hostname):
            raise InputError(f"Executor {name}: apps can be lent only to an agent on this machine. Leave out `apps`.")
    handle = RemoteAgent(name, url, bool(apps), token_env, parse_duration(timeout))
    return ExternalExecutor(name, handle, apps=apps, description=description)


def require_a2a() -> None:
    for module in ("a2a", "sse_starlette", "uvicorn"):
        require(module, "a2a")
