"""`onbeat mcp`: serve a scenario's apps to an outside agent, and judge what it does."""

from __future__ import annotations

import argparse
import sys
from typing import TYPE_CHECKING

from .options import add_judge_arguments, given, judge_from
from .terminal import plain

if TYPE_CHECKING:
    from collections.abc import Callable

    from ..environment.formats.sources import ScenarioRef
    from ..serving.mcp_server import ScenarioBridge

_LAST_ANSWER_SECONDS = 2.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("scenario", metavar="SCENARIO", help="one scenario: a file, or builtin:ID")
    parser.add_argument("--http", action="store_true", help="serve streamable HTTP on 127.0.0.1 instead of stdio")
    parser.add_argument("--port", type=int, metavar="P", help="the port; implies --http (default: a free one)")
    parser.add_argument("--trace", metavar="FILE", help="where to write the trace (default: SCENARIO_ID.jsonl)")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for the noise")
    parser.add_argument("--noise", action="store_true", default=None, help="failing and renamed tools, stray events")
    parser.add_argument("--notifications", choices=["low", "medium", "high"], type=str.lower, help="default: medium")
    parser.add_argument("--files", metavar="DIR", help="the content of the Files app, instead of Gaia2's file dataset")
    add_judge_arguments(parser)


def run(args: argparse.Namespace) -> int:
    import contextlib

    from ..protocols.errors import require

    require("mcp", "mcp")
    from ..environment.live.apps import valid_name
    from ..evaluation.episodes.episode import Episode, play_episode
    from ..evaluation.episodes.judges import make_judge
    from ..evaluation.sweeps.settings import run_settings
    from ..serving.conversations.trace_file import reserve
    from ..serving.mcp_server import ScenarioBridge
    from ..verifier.reference import build_reference

    with contextlib.redirect_stdout(sys.stderr):  # a Python scenario may print, and stdout is the protocol's
        ref = _only_scenario(args.scenario)
        scenario, judge = ref.load(), make_judge(judge_from(args))
        conditions = run_settings(given(args, "noise", "notifications", "files")).conditions(noise=ref.noise)
        reference = build_reference(scenario, conditions.files)
    bridge = ScenarioBridge()
    path = reserve(args.trace or f"{valid_name(scenario.id)[:100]}.jsonl")
    try:
        wind_down = _serve(bridge, args)
        episode = Episode(scenario, bridge.attend, conditions, args.seed, team="outside agent")
        trace = play_episode(episode, reference, judge)
        assert trace.verdict
        if not bridge.was_called and trace.verdict.outcome != "error":
            print("The client left without calling a tool, so there is nothing to judge.", file=sys.stderr)
            return 0
        trace.save(path)
    finally:
        if not path.stat().st_size:
            path.unlink()
    verdict = trace.verdict.outcome + (f": {trace.verdict.reason}" if trace.verdict.reason else "")
    print(plain(f"{scenario.id}: {verdict}\nTrace: {path}"), file=sys.stdout if _is_http(args) else sys.stderr)
    bridge.close(f"The scenario is over. Verdict: {verdict}")
    wind_down()
    return int(trace.verdict.outcome == "error")


def _is_http(args: argparse.Namespace) -> bool:
    return args.http or args.port is not None


def _only_scenario(source: str) -> ScenarioRef:
    from itertools import islice

    from ..evaluation.sweeps.plan import find_scenarios
    from ..protocols.errors import InputError

    found = list(islice(find_scenarios(source), 2))
    if len(found) != 1:
        example = f", such as builtin:{found[0].id}" if found and source.startswith("builtin:") else ""
        raise InputError(f"{source}: it holds {'several scenarios' if found else 'none'}. Name just one{example}.")
    return found[0]


def _serve(bridge: ScenarioBridge, args: argparse.Namespace) -> Callable[[], object]:
    """Start the transport, and return what waits until the client has had its last answer."""
    import time
    from concurrent.futures import Future

    from ..protocols.clock import submit_outside

    if not _is_http(args):
        session = submit_outside(bridge.over_stdio)
        session.add_done_callback(lambda _: bridge.close("The client has left."))
        return session.exception
    address = Future[str]()
    submit_outside(lambda: bridge.over_http(args.port or 0, "/mcp", address))
    print(f"Serving MCP at {address.result()}", flush=True)
    return lambda: time.sleep(_LAST_ANSWER_SECONDS)
