"""What `run` and `compare` share: their flags, the progress line, and the table at the end."""

from __future__ import annotations

import argparse
import math
import shlex
import shutil
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING

from .options import add_setting_arguments
from .terminal import plain, warn

if TYPE_CHECKING:
    from ..evaluation.results.results import Results
    from ..evaluation.sweeps.plan import Plan
    from ..evaluation.sweeps.progress import RunProgress

DEFAULT_PARENT = Path("onbeat-results")

_FAILURES_SHOWN = 10
_SECONDS_BETWEEN_LINES = {True: 0.1, False: 10.0}  # on a terminal, and in a log


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    add_setting_arguments(parser, "run").add_argument(
        "--out", metavar="DIR", help="the results folder; only what it lacks is played (default: a new one)"
    )


def add_target_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--fail-under", type=_rate, metavar="RATE", help="exit with 1 if a team's pass@1 is below this, as in 80%%"
    )


def _rate(text: str) -> float:
    try:
        number = float(text.strip().removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number <= 100:
        raise argparse.ArgumentTypeError("give a pass rate, as in 80% or 0.8")
    return number / 100 if "%" in text or number > 1 else number


def carry_out(plan: Plan, out: str | None, *, prints: bool = True) -> Results:
    """Check the plan, run it with progress on stderr, and print the folder's table and this run's failures."""
    from ..evaluation.results.results import Results
    from ..evaluation.results.store import fresh_folder
    from ..evaluation.sweeps.preflight import check_plan
    from ..evaluation.sweeps.sweep import Sweep

    for warning in check_plan(plan):
        warn(warning)
    sweep = Sweep(plan)
    folder = fresh_folder(DEFAULT_PARENT) if out is None else Path(out)
    if out is None:
        print(f"Writing to {folder}", file=sys.stderr)
    line = _ProgressLine(is_billed=not plan.is_all_stand_ins)
    try:
        results = sweep.run(folder, line.update)
    except KeyboardInterrupt:
        line.close()
        print(f"To go on, run the same command with --out {_quoted(folder)}", file=sys.stderr)
        raise
    finally:
        line.close()
    if plan.settings.max_cost is not None and line.state and line.state.cost >= plan.settings.max_cost:
        warn(f"The spending cap was reached. To go on, raise --max-cost and give --out {_quoted(folder)}")
    results = Results([row.model_copy(update={"team": sweep.names[row.team]}) for row in results.rows], folder)
    if prints:
        print(Results.load(folder))
        _print_failures(results, folder)
        print(f"\nResults: {plain(str(folder))}")
    return results


def exit_status(results: Results, target: float | None = None) -> int:
    from ..evaluation.figures.failures import short_of
    from ..evaluation.figures.wording import percent

    short = [] if target is None else short_of(results.figures(), target)
    for score in short:
        print(
            plain(f"onbeat: {score.team} passes {percent(score.pass_at_1)}, under the target of {percent(target)}."),
            file=sys.stderr,
        )
    return int(bool(short) or any(row.verdict == "error" for row in results.rows))


def _quoted(path: Path) -> str:
    return plain(shlex.quote(str(path)))


def _print_failures(results: Results, folder: Path) -> None:
    from ..evaluation.figures.failures import telling_failures

    if not (shown := telling_failures(results.rows, _FAILURES_SHOWN)):
        return
    print("\nNot passed:")
    for row, count in shown:
        others = f" and {count - 1} more" if count > 1 else ""
        print(plain(f"  {row.verdict}  {row.team}  {row.scenario_id} run {row.run}{others}"))
        print(plain(f"      {' '.join(row.reason.split()):.600}"))
    if rest := sum(row.verdict != "pass" for row in results.rows) - sum(count for _, count in shown):
        print(f"  ... and {rest} more, in results.jsonl")
    if trace := next((row.trace for row, _ in shown if row.trace), None):
        print(f"To see what happened: onbeat show {_quoted(folder / trace)}")


class _ProgressLine:
    def __init__(self, is_billed: bool) -> None:
        self._is_billed = is_billed
        self.state: RunProgress | None = None
        self._is_terminal = sys.stderr.isatty()
        self._shown_at = time.monotonic()
        self._shown = ""
        self._is_closed = False

    def update(self, state: RunProgress) -> None:
        if self.state is None and state.resumed:
            print(f"Resuming: {state.resumed} of {state.total} episodes are already stored.", file=sys.stderr)
        self.state = state
        if time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_LINES[self._is_terminal]:
            self._show(is_last=False)

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._show(is_last=True)

    def _show(self, is_last: bool) -> None:
        if self.state is None:
            return
        self._shown_at, text = time.monotonic(), _describe(self.state, self._is_billed, is_last)
        if text == self._shown and not (is_last and self._is_terminal):
            return
        self._shown = text
        if self._is_terminal:  # cut to one line, or the next could not overwrite it
            text = "\r\x1b[K" + (text if is_last else text[: shutil.get_terminal_size().columns - 1])
        print(text, end="" if self._is_terminal and not is_last else "\n", file=sys.stderr, flush=True)


def _describe(state: RunProgress, is_billed: bool, is_last: bool) -> str:
    verdicts = ("pass", "fail", "undecided", "error")
    parts = [f"{state.done}/{state.total} episodes"]
    parts += [f"{count} {verdict}" for verdict in verdicts if (count := state.counts.get(verdict))]
    cost = f"${state.cost:.4f}" if 0 < state.cost < 0.1 else f"${state.cost:.2f}"
    if is_billed:
        parts.append(cost if not state.cost_is_partial else f"over {cost}" if state.cost else "cost unknown")
    else:
        parts.append(f"{cost} on paper, nothing billed" if state.cost else "nothing billed")
    if not is_last:
        if state.seconds_left is not None:
            minutes, seconds = divmod(math.ceil(state.seconds_left), 60)
            parts.append(f"about {minutes} min left" if minutes > 1 else f"about {minutes * 60 + seconds} s left")
        parts.append(f"{state.running} running" + " (throttled)" * state.throttled)
    return ", ".join(parts)
