"""`onbeat check`: validate scenarios, replay their oracles and draw their event graphs."""

import argparse
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .terminal import plain

if TYPE_CHECKING:
    from ..environment.formats.sources import ScenarioRef
    from ..environment.scenarios.scenario import Scenario


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scenarios", nargs="+", metavar="SCENARIO", help="a file, a folder, builtin:NAME or gaia2:SPLIT"
    )
    parser.add_argument(
        "--graph", action=argparse.BooleanOptionalAction, help="draw each event graph (default: for a single scenario)"
    )
    parser.add_argument("--limit", type=int, metavar="N", help="check at most N scenarios from each source")
    parser.add_argument("--files", type=Path, metavar="DIR", help="the folder with the content of the Files app")


def run(args: argparse.Namespace) -> int:
    from ..evaluation.episodes.scenario_check import replay_oracle
    from ..protocols.errors import InputError

    refs = list(_find(args.scenarios, args.limit))
    bad = 0
    for ref in refs:
        try:
            scenario = ref.load()
            if len(refs) == 1 if args.graph is None else args.graph:
                _draw(scenario)
            _print(f"ok: {scenario.id}: {replay_oracle(scenario, args.files)}")
        except InputError as error:
            bad += 1
            sys.stdout.flush()
            print(f"onbeat: {plain(str(error))}", file=sys.stderr)
    if len(refs) > 1:
        print(f"{len(refs) - bad} of {len(refs)} scenarios are sound.")
    return 2 if bad else 0


def _find(sources: list[str], limit: int | None) -> "Iterator[ScenarioRef]":
    from ..environment.formats.sources import load_scenarios
    from ..protocols.errors import InputError

    if limit is not None and limit < 1:
        raise InputError("--limit must be at least 1.")
    for source in sources:
        if source.startswith("builtin:"):
            from ..evaluation.suite import builtin_scenarios

            yield from builtin_scenarios(source.removeprefix("builtin:"))[:limit]
        else:
            yield from load_scenarios(source, limit=limit)


def _draw(scenario: "Scenario") -> None:
    from ..environment.scenarios.drawing import draw
    from ..environment.scenarios.graph import graph_of

    _print(f"{scenario.id}: {scenario.duration:g} s, with {', '.join(app.name for app in scenario.apps)}\n")
    for line in draw(graph_of(scenario), shutil.get_terminal_size((120, 40)).columns):
        _print(line)
    for event in scenario.background:
        _print(f"background: {event.app}.{event.function}")
    for person in scenario.people:
        _print(f"answers after {person.delay:g} s: {person.name}, about {'; '.join(person.knows)}")
    for rule in scenario.forbidden:
        _print(f"forbidden: {rule.app}.{rule.function} {rule.args or ''}".rstrip())
    for check in scenario.final:
        _print(f"at the end: {check.description}")
    print()


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"  # a pipe on Windows can't take the lines of the drawing
    print(plain(text).encode(encoding, "replace").decode(encoding))
