"""`onbeat serve`: offer a team over the A2A protocol."""

import argparse
import sys

from .live_options import add_live_arguments, conversations_from, servers_from, uses_phone


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_live_arguments(parser)
    server = parser.add_argument_group("server", "If ONBEAT_TOKEN is set, clients must send it as a bearer token.")
    server.add_argument("--host", default="127.0.0.1", help="any address but loopback needs ONBEAT_TOKEN")
    server.add_argument("--port", type=int, default=8000, metavar="P", help="default: 8000; 0 picks a free one")
    server.add_argument("--url", help="the address that clients call, if it is not http://HOST:PORT/")
    server.add_argument("--store", metavar="FILE|URL", help="keep the conversations in this SQLite file or PostgreSQL")
    server.add_argument("--state", metavar="DIR", help="keep the traces here, and the store unless --store is given")
    server.add_argument("--share-mcp", action="store_true", help="one connection to each --mcp server, for all")
    server.add_argument("--max-conversations", type=int, default=100, metavar="N", help="awake at once (default: 100)")
    server.add_argument("--max-request-bytes", type=int, default=2**20, metavar="N", help="default: 1048576")
    server.add_argument(
        "--idle-timeout",
        default="10m",
        metavar="TIME",
        help="a conversation that has been idle this long leaves memory (default: 10m)",
    )


def run(args: argparse.Namespace) -> int:
    from ..serving.a2a.entry import a2a_app, require_a2a
    from ..serving.addresses import require_token, token_from_environment

    token = token_from_environment()
    require_token(args.host, token)
    require_a2a()

    import logging
    import math
    import tempfile
    from pathlib import Path

    import anyio

    from ..serving import Conversation, Host
    from ..serving.a2a.state_folder import take_in_journals, trace_path
    from ..serving.http import listen, server_for, url_of

    create, state = conversations_from(args, shared=args.share_mcp), args.state and Path(args.state)
    shared = servers_from(args) if args.share_mcp else ()

    def conversation(context: str) -> Conversation:
        return create(trace=state and trace_path(state, context))

    async def try_one(store: str) -> str:
        """So that a missing key, a broken MCP server or a wrong store stops the command, and not each client."""
        async with conversations_from(args)() as trial:
            await take_in_journals(store, state)
            return trial.team.name

    if not args.log:
        logging.getLogger("onbeat").addHandler(logging.StreamHandler())  # a server's warnings have no other way out
    with listen(args.host, args.port, token) as listener, tempfile.TemporaryDirectory() as scratch:
        url, store = args.url or url_of(listener), args.store or str(Path(state or scratch) / "onbeat.sqlite")
        # A simulated phone has nothing but memory, so it leaves only to make room.
        idle_timeout = math.inf if uses_phone(args) else args.idle_timeout
        host = Host(conversation, store, shared=shared, idle_timeout=idle_timeout, max_awake=args.max_conversations)
        name = f"onbeat {anyio.run(try_one, store)}"
        app = a2a_app(host, url, name=name, token=token, max_request_bytes=args.max_request_bytes)
        print(f"Serving A2A at {url}", flush=True)
        print("Press Ctrl-C to stop.", file=sys.stderr)
        server_for(app).run([listener])
    return 0
