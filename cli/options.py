"""The flags that several commands share: the team, its models, the judge and the world's conditions."""

from __future__ import annotations

import argparse
import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..evaluation.episodes.choices import Choices
    from ..evaluation.episodes.entrants import Agent, Entrant
    from ..evaluation.sweeps.settings import RunSettings
    from ..models.spec import ModelSpec
    from ..teams import Team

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
        help="routed (default), planner, single, single-batch, single-timed, oracle, or a team of your own",
    )
    team.add_argument("--model", metavar="M", help="a LiteLLM name such as openai/gpt-5.6-luna, or rehearsal/20s")
    team.add_argument("--executor-model", metavar="M", help="the executors' model (default: --model)")
    team.add_argument("--fast-model", metavar="M", help="the model that routed and single-timed use when time is short")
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


def add_setting_arguments(parser: argparse.ArgumentParser, title: str) -> argparse._ArgumentGroup:  # pyright: ignore[reportPrivateUsage]
    """The flags of `RunSettings` that belong under this title."""
    from ..evaluation.sweeps.settings import flags

    group = parser.add_argument_group(title)
    for name, (flag, words) in flags().items():
        if flag.group != title:
            continue
        if flag.parse is bool:
            group.add_argument(_flag(name), action="store_true", default=None, help=flag.help)
        elif words:
            group.add_argument(_flag(name), choices=words, type=str.lower, help=flag.help)
        else:
            group.add_argument(_flag(name), type=flag.parse, metavar=flag.metavar, help=flag.help)
    return group


def add_condition_arguments(parser: argparse.ArgumentParser) -> None:
    add_setting_arguments(parser, "conditions")


def given_settings(args: argparse.Namespace) -> dict[str, Any]:
    """The run's settings that the user gave as flags. A wrong value is blamed on its flag."""
    from ..evaluation.sweeps.settings import flags, run_settings
    from ..protocols.errors import InputError

    values = given(args, *flags())
    try:
        run_settings(values)
    except InputError as error:
        problems = re.sub(rf"(^|; )({'|'.join(values)}):", lambda found: f"{found[1]}{_flag(found[2])}:", str(error))
        raise InputError(problems) from None
    return values


def settings_from(args: argparse.Namespace) -> RunSettings:
    from ..evaluation.sweeps.settings import run_settings

    return run_settings(given_settings(args))


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of the named flags that the user set."""
    return {name: value for name in names if (value := getattr(args, name, None)) is not None}


def choices_from(args: argparse.Namespace) -> Choices:
    from ..evaluation.episodes.choices import Choices

    return Choices(vars(args), tuple(_MODEL_SETTINGS))


def judge_from(args: argparse.Namespace) -> ModelSpec | None:
    return choices_from(args).judge()


def entrant_from(args: argparse.Namespace) -> Entrant:
    """The team that the flags name, with the labels for its rows."""
    return choices_from(args).entrant()


def team_from(args: argparse.Namespace) -> Team | Agent:
    """The team that the flags name, for a live world."""
    from ..evaluation.sweeps.preflight import check_live

    return check_live(entrant_from(args).player)
