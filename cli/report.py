"""`onbeat report`: the HTML report and the figures of a results folder, or the timelines of traces."""

import argparse
import sys
from pathlib import Path

from ..evaluation.figures.flat import TABLES
from ..evaluation.report import write_trace_report
from ..evaluation.results.results import Results
from ..evaluation.results.rows import RESULTS_FILE
from ..protocols.errors import InputError
from .terminal import plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="DIR", type=Path, help="a results folder, a trace, or a folder of traces")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--out", metavar="DIR", type=Path, help="the report's folder (default: DIR/report)")
    output.add_argument("--json", action="store_true", help="print every figure as JSON, and write nothing")
    output.add_argument(
        "--csv", metavar="TABLE", choices=TABLES, help=f"print one table as CSV, and write nothing: {', '.join(TABLES)}"
    )


def run(args: argparse.Namespace) -> int:
    source: Path = args.source
    if not source.exists():
        raise InputError(f"{source}: no such file or folder. Give the --out folder of a run, or a trace.")
    if source.name == RESULTS_FILE or (source / RESULTS_FILE).exists():
        _report_results(Results.load(source), args)
    elif args.json or args.csv:
        raise InputError(f"{source}: figures need a {RESULTS_FILE}. Give the --out folder of a run.")
    else:
        beside = source / "report" if source.is_dir() else source.with_name(f"{source.stem}-report")
        page, problems = write_trace_report(source, args.out or beside)
        for problem in problems:
            print(f"onbeat: left out {plain(problem)}", file=sys.stderr)
        print(f"Report: {plain(str(page))}")
    return 0


def _report_results(results: Results, args: argparse.Namespace) -> None:
    if args.json:
        print(results.to_json(), end="")
    elif args.csv:
        text = results.to_csv(table=args.csv)
        print(plain(text) if sys.stdout.isatty() else text, end="")
    else:
        print(results, flush=True)
        print(f"\nReport: {plain(str(results.report(args.out)))}")
