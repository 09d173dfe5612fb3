"""`onbeat serve`: offer a team over the A2A protocol."""

import argparse
import sys

from .live_options import add_live_arguments, conversations_from


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_live_arguments(parser)
    server = parser.add_argument_group("server", "If ONBEAT_TOKEN is set, clients must send it as a bearer token.")
    server.add_argument("--host", default="127.0.0.1", help="any address but loopback needs ONBEAT_TOKEN")
    server.add_argument("--port", type=int, default=8000, metavar="P", help="default: 8000; 0 picks a free one")
    server.add_argument("--url", help="the address that clients call, if it is not http://HOST:PORT/")
    server.add_argument("--state", metavar="DIR", help="keep each conversation's journal and trace here")
    server.add_argument("--max-conversations", type=int, default=100, metavar="N", help="open at once (default: 100)")
    server.add_argument("--max-request-bytes", type=int, default=2**20, metavar="N", help="default: 1048576")
    server.add_argument(
        "--idle-timeout",
        default="10m",
        metavar="TIME",
        help="a full server closes a conversation that has been idle this long, to make room (default: 10m)",
    )


def run(args: argparse.Namespace) -> int:
    from ..serving.a2a.entry import a2a_app, require_a2a
    from ..serving.addresses import require_token, token_from_environment

    token = token_from_environment()
    require_token(args.host, token)
    require_a2a()

    import logging
    from pathlib import Path

    import anyio

    from ..serving import Conversation
    from ..serving.a2a.hosting import file_stem
    from ..serving.http import listen, server_for, url_of

    create = conversations_from(args)

    def conversation(context: str) -> Conversation:
        if args.state is None:
            return create(id=context)
        stem = Path(args.state) / file_stem(context)
        return create(id=context, journal=stem.with_suffix(".sqlite"), trace=stem.with_suffix(".jsonl"))

    async def try_one() -> str:
        """So that a missing key or a broken MCP server stops the command, and not each client in turn."""
        async with create() as trial:
            return trial.team.name

    if not args.log:
        logging.getLogger("onbeat").addHandler(logging.StreamHandler())  # a server's warnings have no other way out
    with listen(args.host, args.port, token) as listener:
        url = args.url or url_of(listener)
        app = a2a_app(
            conversation,
            url,
            name=f"onbeat {anyio.run(try_one)}",
            token=token,
            max_conversations=args.max_conversations,
            idle_timeout=args.idle_timeout,
            max_request_bytes=args.max_request_bytes,
            state=args.state,
        )
        print(f"Serving A2A at {url}", flush=True)
        print("Press Ctrl-C to stop.", file=sys.stderr)
        server_for(app).run([listener])
    return 0
