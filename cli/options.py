"""The flags that several commands share: the team, its models, the judge and the world's conditions."""

from __future__ import annotations

import argparse
import re
from typing import TYPE_CHECKING, Any

from .terminal import warn

if TYPE_CHECKING:
    from ..evaluation.episodes.entrants import Agent, Entrant
    from ..evaluation.sweeps.settings import RunSettings
    from ..models.spec import ModelSpec
    from ..teams import Team

CONDITIONS = ("a2a", "a2a_mode", "noise", "notifications", "files")

_ROLES = ("planner", "executor", "fast")
_ENDPOINT = ("api_base", "api_key_env")


def _prices(text: str) -> tuple[float, float]:
    try:
        input_price, output_price = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError("give US dollars per million input and output tokens, as in 0.25,2") from None
    return input_price, output_price


_MODEL_SETTINGS: dict[str, dict[str, Any]] = {
    "api_base": {"metavar": "URL", "help": "the server to call instead of the provider's own"},
    "api_key_env": {"metavar": "VARIABLE", "help": "the environment variable that holds the key"},
    "temperature": {"metavar": "T", "type": float, "help": "sampling temperature"},
    "top_p": {"metavar": "P", "type": float, "help": "nucleus sampling"},
    "max_tokens": {"metavar": "N", "type": int, "help": "the most tokens in a reply"},
    "effort": {"choices": ["minimal", "low", "medium", "high"], "type": str.lower, "help": "reasoning effort"},
    "price": {"metavar": "IN,OUT", "type": _prices, "help": "US dollars per million tokens, if LiteLLM has no price"},
    "latency": {
        "metavar": "MODE",
        "help": "what a call costs on a simulated clock: measured (default), instant, a time (5s) or a rate (50tok/s)",
    },
}


def _flag(*words: str) -> str:
    return "--" + "-".join(words).replace("_", "-")


def _unlisted(details: dict[str, Any]) -> dict[str, Any]:
    return details | {"help": argparse.SUPPRESS}


def add_team_arguments(parser: argparse.ArgumentParser) -> None:
    team = parser.add_argument_group("team")
    team.add_argument(
        "--team",
        default="routed",
        metavar="PRESET|FILE.toml|FILE.py:NAME",
        help="routed (default), planner, single, single-batch, oracle, or a team of your own",
    )
    team.add_argument("--model", metavar="M", help="a LiteLLM name such as openai/gpt-5-mini, or rehearsal/20s")
    team.add_argument("--executor-model", metavar="M", help="the executors' model (default: --model)")
    team.add_argument("--fast-model", metavar="M", help="the model that a routed team uses when time is short")
    settings = parser.add_argument_group(
        "model settings",
        "These hold for every model of the team. For one role, put planner, executor or fast in front, "
        "as in --executor-api-base or --fast-effort.",
    )
    for name, details in _MODEL_SETTINGS.items():
        settings.add_argument(_flag(name), **details)
        for role in _ROLES:
            settings.add_argument(_flag(role, name), **_unlisted(details))


def add_judge_arguments(parser: argparse.ArgumentParser) -> None:
    judge = parser.add_argument_group(
        "judge",
        "The judge also takes --judge-temperature, --judge-top-p, --judge-max-tokens, --judge-effort "
        "and --judge-price.",
    )
    judge.add_argument("--judge", metavar="M", help="the model that judges free text; without one it is undecided")
    judge.add_argument("--judge-api-base", metavar="URL", help="its server (default: --api-base; none: the provider's)")
    judge.add_argument("--judge-api-key-env", **_MODEL_SETTINGS["api_key_env"])
    for name, details in _MODEL_SETTINGS.items():
        if name not in (*_ENDPOINT, "latency"):
            judge.add_argument(_flag("judge", name), **_unlisted(details))


def add_condition_arguments(parser: argparse.ArgumentParser) -> None:
    world = parser.add_argument_group("conditions")
    world.add_argument("--a2a", type=float, metavar="SHARE", help="the share of apps that only an agent can reach")
    world.add_argument(
        "--a2a-mode",
        choices=["typed", "benchmark"],
        type=str.lower,
        help="typed executors (default), or Gaia2's blocking free-text app agents",
    )
    world.add_argument("--noise", action="store_true", default=None, help="failing and renamed tools, and stray events")
    world.add_argument(
        "--notifications",
        choices=["low", "medium", "high"],
        type=str.lower,
        help="which changes notify the team (default: medium)",
    )
    world.add_argument("--files", metavar="DIR", help="the content of the Files app, instead of Gaia2's file dataset")


def settings_from(args: argparse.Namespace, *names: str) -> RunSettings:
    """The run's settings that these flags give. An error names the flag."""
    from ..evaluation.sweeps.settings import run_settings
    from ..protocols.errors import InputError

    try:
        return run_settings(given(args, *names))
    except InputError as error:
        problems = re.sub(rf"(^|; )({'|'.join(names)}):", lambda found: f"{found[1]}{_flag(found[2])}:", str(error))
        raise InputError(problems) from None


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of the named flags that the user set."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def judge_from(args: argparse.Namespace) -> ModelSpec | None:
    from ..protocols.errors import InputError

    if args.judge is None or args.judge.strip().lower() == "none":
        if args.judge is None and (stray := given(args, *(f"judge_{name}" for name in _MODEL_SETTINGS))):
            raise InputError(f"{_flag(next(iter(stray)))} needs a judge. Name one with --judge.")
        return None
    return _spec(args, "judge", args.judge)


def team_from(args: argparse.Namespace) -> Team | Agent:
    """The team that the flags name, for a live world. Its models must be real ones, with their keys set."""
    from ..evaluation.episodes.entrants import models_of
    from ..evaluation.rehearsal import is_rehearsal
    from ..evaluation.sweeps.preflight import check_keys
    from ..models.spec import ModelSpec
    from ..protocols.errors import InputError

    player = entrant_from(args).player
    if isinstance(player, str):
        raise InputError("--team oracle replays a scenario's solution, so only `onbeat run` can use it.")
    specs = [model for model in models_of(player) if isinstance(model, ModelSpec)]
    if rehearsed := [spec.name for spec in specs if is_rehearsal(spec)]:
        raise InputError(f"{rehearsed[0]} only plays scenarios. Name a real model, such as openai/gpt-5-mini.")
    check_keys(specs)
    return player


def entrant_from(args: argparse.Namespace) -> Entrant:
    """The team that the flags name, with the labels for its rows."""
    from dataclasses import replace

    from ..evaluation.episodes.entrants import ORACLE, enter
    from ..protocols.errors import InputError
    from ..teams import PRESETS

    if (shape := args.team.strip().lower()) == ORACLE:
        return enter(ORACLE)
    if shape in PRESETS:
        entrant = _preset_from(args, shape)
    elif "." in args.team or ":" in args.team:
        entrant = _file_from(args)
    else:
        raise InputError(f"--team {args.team}: give {', '.join(PRESETS)}, {ORACLE}, FILE.toml or FILE.py:NAME.")
    return replace(entrant, latency=args.latency or entrant.latency)


def _preset_from(args: argparse.Namespace, shape: str) -> Entrant:
    from ..evaluation.episodes.entrants import enter_preset, has_fast_model
    from ..protocols.errors import InputError

    if args.model is None:
        raise InputError(f"--team {shape} needs a model, such as --model openai/gpt-5-mini.")
    if args.fast_model and not has_fast_model(shape):
        warn(f"--team {shape} doesn't route, so --fast-model has no effect.")
    # Settings alone make a fast model too: the same one, at a lower effort for example.
    has_fast = args.fast_model is not None or given(args, *(f"fast_{name}" for name in _MODEL_SETTINGS))
    fast = _spec(args, "fast", _model_name(args, "fast")) if has_fast else None
    planner, executor = (_spec(args, role, _model_name(args, role)) for role in ("planner", "executor"))
    return enter_preset(shape, planner, executor, fast, {})


def _file_from(args: argparse.Namespace) -> Entrant:
    from ..evaluation.episodes.entrants import enter, role_kind
    from ..teams import Team, load_team

    def override(role: str, spec: ModelSpec) -> ModelSpec:
        kind = role_kind(role)
        name = _model_name(args, kind)
        return _spec(args, kind, spec if name is None else name)

    team = load_team(args.team)
    if isinstance(team, Team):
        return enter(team.map_models(override))
    if stray := given(args, "model", "executor_model", "fast_model", *_MODEL_SETTINGS):
        warn(f"{args.team} is a function that picks its own models, so {_flag(next(iter(stray)))} has no effect.")
    return enter(team)


def _model_name(args: argparse.Namespace, role: str) -> Any:
    own = getattr(args, f"{role}_model", None)
    return args.model if own is None else own


def _spec(args: argparse.Namespace, role: str, model: ModelSpec | str) -> ModelSpec:
    """`model` with the shared settings, and over those the role's own."""
    from pydantic import ValidationError

    from ..models.spec import ModelSpec
    from ..protocols.errors import InputError
    from ..protocols.files import explain

    own = {name: value for name in _MODEL_SETTINGS if (value := getattr(args, f"{role}_{name}", None)) is not None}
    shared = given(args, *(_ENDPOINT if role == "judge" else _MODEL_SETTINGS))
    if "api_base" in own and "api_base" in shared:
        shared.pop("api_key_env", None)  # one server's key is never sent to another
    settings = ({"name": model} if isinstance(model, str) else model.model_dump(exclude_unset=True)) | shared | own
    if str(settings.get("api_base")).lower() == "none":
        settings.pop("api_base", None)
    if "price" in settings:
        settings["input_price"], settings["output_price"] = settings.pop("price")
    try:
        return ModelSpec.model_validate(settings)
    except ValidationError as error:
        raise InputError(f"the {role} model's {explain(error)}") from None
