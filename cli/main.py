"""Finds the command, runs it, and turns errors into exit statuses."""

import argparse
import importlib
import sys
from collections.abc import Sequence

COMMANDS = {
    "run": "run a team on scenarios and print its score",
    "probe": "try, for a few cents, what a run will need from its models",
    "compare": "run a grid of teams and models from an experiment file",
    "merge": "join results folders into one",
    "diff": "compare two results folders, scenario by scenario",
    "search": "find the best mix of models for a budget",
    "report": "write the HTML report of a results folder",
    "show": "print who said and did what in a trace, and when",
    "replay": "play a recorded episode again, with no network",
    "fork": "replay an episode up to a call, and go on with another model, prompt or latency",
    "verify": "judge traces or a results folder offline",
    "export": "write results for ARE and the Gaia2 leaderboard, or as data to learn from",
    "check": "validate a scenario, replay its oracle and draw its event graph",
    "chat": "talk to a team in the terminal",
    "serve": "offer a team over the A2A protocol",
    "mcp": "serve a scenario's apps over MCP to an outside agent",
}


def build_parser(commands: Sequence[str]) -> argparse.ArgumentParser:
    """The parser, with the flags of `commands`. Each has a module with `add_arguments(parser)` and `run(args)`."""
    parser = argparse.ArgumentParser(prog="onbeat", description="Hierarchical agent teams that act on time.")
    parser.add_argument("--version", action="store_true", help="print the version")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        if name in commands:
            module = importlib.import_module(f".{name}", __package__)
            module.add_arguments(subparser)
            subparser.add_argument("--log", choices=["debug", "info", "warning"], help="log to stderr at this level")
            subparser.set_defaults(handler=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = build_parser(words[:1])
    args = parser.parse_args(words)
    if args.version:
        from importlib.metadata import version

        print(f"onbeat {version('onbeat')}")
        return 0
    if args.command is None:
        parser.print_help()
        return 0
    return _run(args)


def _run(args: argparse.Namespace) -> int:
    import logging
    import os
    import warnings

    from ..protocols.clock import own_collector
    from ..protocols.errors import InputError, OnbeatError
    from .terminal import plain, warn

    if args.log:
        logger = logging.getLogger("onbeat")
        logger.addHandler(logging.StreamHandler())
        logger.setLevel(args.log.upper())
    try:
        with warnings.catch_warnings(), own_collector():
            warnings.showwarning = lambda message, *_, **__: warn(str(message))  # pyright: ignore
            return args.handler(args)
    except KeyboardInterrupt:
        print("onbeat: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would complain
        return 141
    except (OnbeatError, OSError) as error:
        print(f"onbeat: {plain(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
