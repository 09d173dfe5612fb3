"""`onbeat fork`: replay an episode up to a model call, and go on with another model, prompt or latency."""

import argparse
from pathlib import Path

from . import options
from .replay import add_recording_arguments, team_from
from .terminal import plain


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Calls before CALL are answered from the trace. The rest go to the models, and cost what they cost. "
        "Exit status: 0 whatever the verdict, 1 if the fork ends in error, 2 for bad input."
    )
    add_recording_arguments(parser)
    parser.add_argument("--at", required=True, metavar="CALL", help="the first call to answer anew, such as c7")
    change = parser.add_argument_group("what changes for that call's role, from there on")
    change.add_argument("--model", metavar="M", help="another model")
    change.add_argument("--api-base", metavar="URL", help="that model's server")
    change.add_argument("--api-key-env", metavar="VARIABLE", help="the environment variable that holds its key")
    change.add_argument("--prompt", metavar="TEXT", help="instructions to add to the system prompt")
    change.add_argument("--latency", metavar="MODE", help="measured, instant, a time (5s) or a rate (50tok/s)")
    parser.add_argument("--out", metavar="FILE", type=Path, help="the new trace (default: a new file in this folder)")
    options.add_judge_arguments(parser)


def run(args: argparse.Namespace) -> int:
    import itertools
    import shlex

    from pydantic import ValidationError

    from ..evaluation.analysis.blaming import blame
    from ..evaluation.analysis.forking import fork
    from ..models.spec import ModelSpec
    from ..protocols.errors import InputError
    from ..protocols.files import explain
    from ..protocols.trace import Trace

    if args.out and (args.out.exists() or not args.out.parent.is_dir()):
        raise InputError(f"{args.out}: give --out a new file in a folder that exists.")
    endpoint = options.given(args, "api_base", "api_key_env")
    if endpoint and args.model is None:
        raise InputError("--api-base and --api-key-env describe another model. Name it with --model.")
    try:
        model = None if args.model is None else ModelSpec(name=args.model, **endpoint)
    except ValidationError as error:
        raise InputError(f"the model's {explain(error)}") from None
    changes = options.given(args, "prompt", "latency", "scenario")
    trace = fork(args.trace, args.at, model=model, team=team_from(args), judge=options.judge_from(args), **changes)
    names = (Path(f"{Path(args.trace).stem}.fork{number}.jsonl") for number in itertools.count(1))
    trace.save(out := args.out or next(name for name in names if not name.exists()))
    for label, verdict in (("Recorded", Trace.load(args.trace).verdict), (f"Forked at {args.at}", trace.verdict)):
        if verdict:
            print(plain(f"{label}: {verdict.outcome}. {verdict.reason}".strip()))
    if found := blame(trace):
        print(plain(f"  {found.kind}: {found.explanation}"))
    if trace.header.stand_in:
        print("Rehearsal: stand-in models took part, so this shows orchestration and not a model's quality.")
    print(plain(f"To see what happened: onbeat show {shlex.quote(str(out))}"))
    return int(trace.verdict is not None and trace.verdict.outcome == "error")
