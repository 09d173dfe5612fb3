"""`onbeat report`: the HTML report and the figures of a results folder, or the timelines of traces."""

import argparse
import sys
from pathlib import Path

from ..evaluation.analysis.blaming import Blame, blame, count_blame
from ..evaluation.figures.flat import TABLES
from ..evaluation.mixes.findings import columns, read_findings
from ..evaluation.report import write_report, write_trace_report
from ..evaluation.results.results import Results
from ..evaluation.results.rows import RESULTS_FILE
from ..evaluation.results.store import inside
from ..protocols.errors import InputError
from ..protocols.trace import Trace
from .terminal import plain, warn


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="DIR", type=Path, help="a results folder, a trace, or a folder of traces")
    output = parser.add_mutually_exclusive_group()
    output.add_argument("--out", metavar="DIR", type=Path, help="the report's folder (default: DIR/report)")
    output.add_argument("--json", action="store_true", help="print every figure as JSON, and write nothing")
    output.add_argument("--blame", action="store_true", help="print who was behind each failure, and write nothing")
    output.add_argument(
        "--csv", metavar="TABLE", choices=TABLES, help=f"print one table as CSV, and write nothing: {', '.join(TABLES)}"
    )
    parser.add_argument("--against", metavar="OLD", type=Path, help="also show what changed since this results folder")


def run(args: argparse.Namespace) -> int:
    source: Path = args.source
    if not source.exists():
        raise InputError(f"{source}: no such file or folder. Give the --out folder of a run, or a trace.")
    has_rows = source.name == RESULTS_FILE or (source / RESULTS_FILE).exists()
    if args.against and (not has_rows or args.json or args.csv or args.blame):
        raise InputError("--against adds to the page of a results folder. To print the changes, use onbeat diff.")
    if args.blame:
        _print_blame(source, has_rows)
    elif has_rows:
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
        assert results.folder
        search = read_findings(results.folder)
        print(plain(str(search)) if search else results, flush=True)
        print(f"\nReport: {plain(str(write_report(results, args.out or results.folder / 'report', args.against)))}")


def _print_blame(source: Path, has_rows: bool) -> None:
    if has_rows:
        results = Results.load(source)
        assert results.folder
        paths = [inside(results.folder, row.trace) for row in results.rows if row.verdict == "fail" and row.trace]
    else:
        paths = sorted(source.rglob("*.jsonl")) if source.is_dir() else [source]
    blames: list[Blame] = []
    is_rehearsed = False
    for path in paths:
        try:
            trace = Trace.load(path)
        except InputError as error:
            if path == source:
                raise
            warn(f"left out {error}")
            continue
        if (found := blame(trace)) and trace.verdict:
            blames.append(found)
            is_rehearsed |= trace.header.stand_in
            print(plain(f"{path}\n  {' '.join(trace.verdict.reason.split())}\n  {found.kind}: {found.explanation}"))
    if not blames:
        print("No episode failed.")
        return
    lines = [[role or "-", model or "-", kind, str(count)] for role, model, kind, count in count_blame(blames)]
    print(plain(f"\n{columns(['role', 'model', 'blame', 'failures'], lines)}"))
    if is_rehearsed:
        print("Rehearsal: stand-in models took part, so this says nothing about a real model.")
    print("To try a call again with a change: onbeat fork TRACE --at CALL --model OTHER")
