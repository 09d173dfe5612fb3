"""`onbeat run`: score one team."""

import argparse
import sys

from . import options, sweeping

_DEMO = "builtin:demo"
_REHEARSAL = "rehearsal/10s"
_REAL_MODEL_HINT = """
That was a rehearsal: a stand-in that always decides correctly played every role. To score a real model:
  export OPENAI_API_KEY=...
  onbeat run builtin:time --limit 10 --model openai/gpt-5.6-luna --judge openai/gpt-5.6-luna
Any LiteLLM name works. For a local server: --model openai/NAME --api-base http://127.0.0.1:8000/v1"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "scenarios",
        nargs="*",
        metavar="SCENARIO",
        help=f"a file, a folder, or a split such as builtin:time or gaia2:time (default: {_DEMO})",
    )
    options.add_team_arguments(parser)
    options.add_judge_arguments(parser)
    options.add_condition_arguments(parser)
    sweeping.add_run_arguments(parser)
    sweeping.add_target_argument(parser)


def run(args: argparse.Namespace) -> int:
    from ..evaluation.sweeps.plan import Plan
    from ..teams import PRESETS

    names_a_model = options.given(args, "model", "executor_model", "fast_model", "api_base")
    if rehearses := args.team.strip().lower() in PRESETS and not names_a_model:
        args.model = _REHEARSAL
        print(f"No --model was given, so this is a rehearsal on {_REHEARSAL}.", file=sys.stderr)
    settings = options.settings_from(args)
    settings = settings.model_copy(update={"judge": options.judge_from(args)})
    results = sweeping.carry_out(Plan([options.entrant_from(args)], args.scenarios or _DEMO, settings), args.out)
    if rehearses:
        print(_REAL_MODEL_HINT)
    return sweeping.exit_status(results, args.fail_under)
