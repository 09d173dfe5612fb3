"""A program written against a release keeps working. Add to the files in `released/`, and never edit what is there."""

import argparse
import functools
import importlib
import inspect
import re
from pathlib import Path

import pydantic
import pytest

from onbeat.cli.main import COMMANDS, build_parser
from onbeat.evaluation import evaluate
from onbeat.evaluation.sweeps.settings import Options
from onbeat.teams import MECHANISMS, PRESETS

RELEASED = Path(__file__).parent / "released"
REFERENCE = (RELEASED.parent.parent / "docs/api.md").read_text(encoding="utf-8")
PACKAGES = ["environment", "evaluation", "models", "protocols", "serving", "teams", "verifier"]
ENTRY = re.compile(r"onbeat\.(\w+): (await )?([\w.]+)(?:\((.*)\))?")


def pinned(name):
    return (RELEASED / name).read_text(encoding="utf-8").splitlines()


def documented():
    """Each code span in the first column of the API reference, under its package."""
    return [
        f"{package}: {entry}"
        for package, section in re.findall(r"^## `(.*?)`$(.*?)(?=^## |\Z)", REFERENCE, re.MULTILINE | re.DOTALL)
        for cell in re.findall(r"^\| (`.*?) \|", section, re.MULTILINE)
        for entry in re.findall(r"`(.*?)`", cell)
    ]


def parameters(function):
    if inspect.isclass(function) and issubclass(function, pydantic.BaseModel):
        function.model_rebuild()  # its signature is made on first use
    return [each for each in inspect.signature(function).parameters.values() if each.name != "self"]


def check(entry):
    package, awaited, path, arguments = ENTRY.fullmatch(entry).groups()
    module = importlib.import_module(f"onbeat.{package}")
    assert path.partition(".")[0] in module.__all__
    value = functools.reduce(getattr, path.split("."), module)
    assert inspect.iscoroutinefunction(value) == bool(awaited)
    if arguments is None:
        return
    promised = parameters(eval(f"lambda {arguments}: 0"))
    today = {each.name: each for each in parameters(value)}
    for place, each in enumerate(promised):
        now = today.pop(each.name)
        assert now.kind == each.kind
        assert each.default in (..., now.default) and (each.default is each.empty) == (now.default is each.empty)
        if each.kind < each.VAR_POSITIONAL:
            assert parameters(value)[place].name == each.name
    assert [each.name for each in today.values() if each.default is each.empty] == []


@pytest.mark.parametrize("entry", sorted({*pinned("api.txt"), *documented()}))
def test_a_released_or_documented_name_takes_the_same_arguments(entry):
    check(entry)


@pytest.mark.parametrize(
    "entry",
    [
        "onbeat.teams: Gone",
        "onbeat.teams: Team.gone",
        "onbeat.teams: preset(name, model, *, gone=None)",
        "onbeat.teams: preset(model, name)",
        "onbeat.teams: preset(name)",
        "onbeat.teams: preset(name, model, fast_model=None)",
        "onbeat.teams: Route(tier, reason='other')",
        "onbeat.teams: await load_team(reference)",
    ],
)
def test_the_check_notices_a_break(entry):
    with pytest.raises((AssertionError, AttributeError, KeyError)):
        check(entry)


def names(entries):
    return {ENTRY.fullmatch(entry).group(1, 3) for entry in entries}


def test_every_public_name_is_documented_and_pinned():
    exported = {(name, each) for name in PACKAGES for each in importlib.import_module(f"onbeat.{name}").__all__}
    assert exported <= names(documented()) == names(pinned("api.txt"))


def test_the_words_that_programs_pass_stay():
    words = {"option": Options.__annotations__, "preset": PRESETS, "mechanism": MECHANISMS}
    assert {f"{kind} {word}" for kind, own in words.items() for word in own} == set(pinned("words.txt"))
    assert all(f"`{option}`" in REFERENCE for option in Options.__annotations__)
    with pytest.raises(ValueError, match="rnus"):
        evaluate("oracle", "builtin:demo", rnus=2)


def flags():
    """A line for each argument of each command: its spelling, how many values it takes, and each choice."""
    [commands] = [each for each in build_parser(COMMANDS)._actions if isinstance(each, argparse._SubParsersAction)]
    for command, parser in commands.choices.items():
        for action in parser._actions:
            for spelling in action.option_strings or [action.dest.upper()]:
                yield f"{command} {spelling} takes {1 if action.nargs is None else action.nargs}"
                yield from (f"{command} {spelling} {choice}" for choice in action.choices or ())


def test_the_commands_keep_their_flags():
    assert set(flags()) == set(pinned("flags.txt"))
