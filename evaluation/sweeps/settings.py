"""The settings of a run, as flags, an experiment file and `evaluate` all give them."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypedDict, get_args, get_origin

from pydantic import BeforeValidator, Field, ValidationError, field_validator

from ...environment.simulation.conditions import Conditions, Noise
from ...models.limits import ProviderLimits
from ...models.spec import ModelRef, ModelSpec
from ...protocols.base import Settings
from ...protocols.durations import Seconds
from ...protocols.errors import InputError
from ...protocols.files import explain
from ...protocols.model import Model
from .progress import RunProgress


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("give a number, not true or false")
    return value


def _lower(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


_NUMBER = BeforeValidator(_not_a_switch)
_WORD = BeforeValidator(_lower)
Count: TypeAlias = Annotated[int, _NUMBER, Field(ge=1, le=1_000_000)]
Amount: TypeAlias = Annotated[float, _NUMBER, Field(gt=0)]
Seed: TypeAlias = Annotated[int, _NUMBER, Field(ge=-(2**63), lt=2**63)]
Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]
Workers: TypeAlias = Annotated[int, _NUMBER, Field(ge=1, le=4096)]


@dataclass(frozen=True)
class Flag:
    """Makes a setting a flag of the commands too. `parse` reads its text; `bool` makes it a switch."""

    help: str
    metavar: str | None = None
    parse: Callable[[str], object] = str
    group: Literal["run", "conditions"] = "run"


_Condition = partial(Flag, group="conditions")


class RunSettings(Settings):
    """Each field is a key of experiment files and a keyword of `evaluate`, and with a `Flag` also a flag."""

    # What is measured.
    runs: Annotated[Count, Flag("repeats of each scenario (default: 1)", "N", int)] = 1
    seed: Annotated[Seed, Flag("the seed that every episode's own comes from (default: 0)", "N", int)] = 0
    limit: Annotated[Count | None, Flag("the first N scenarios of each split, folder or file", "N", int)] = None
    judge: Any = None
    """A `ModelSpec`, a `Model` or None."""
    notifications: Annotated[
        Literal["low", "medium", "high"], _WORD, _Condition("which changes notify the team (default: medium)")
    ] = "medium"
    a2a: Annotated[Share | None, _Condition("the share of apps that only an agent can reach", "SHARE", float)] = None
    a2a_mode: Annotated[
        Literal["typed", "benchmark"],
        _WORD,
        _Condition("typed executors (default), or Gaia2's blocking free-text app agents"),
    ] = "typed"
    noise: Annotated[Noise | bool | None, _Condition("failing and renamed tools, and stray events", parse=bool)] = None
    """For this and `a2a`, None leaves the choice to the split."""
    files: Annotated[
        Path | None, _Condition("the content of the Files app, instead of Gaia2's file dataset", "DIR")
    ] = None

    # How it is carried out.
    concurrency: Annotated[Count | None, Flag("episodes at once (default: 8 for each worker)", "N", int)] = None
    timeout: Annotated[Seconds, Field(gt=0), Flag("an episode's most wall time (default: 1860 s)", "S")] = 1860.0
    max_cost: Annotated[Amount | None, Flag("stop once the folder's episodes have cost this", "USD", float)] = None
    workers: Annotated[Workers | None, Flag("worker processes", "N", int)] = None
    ray: Annotated[str | None, Field(min_length=1), Flag("play the episodes on this Ray cluster", "ADDRESS")] = None
    providers: dict[str, ProviderLimits] = Field(default_factory=dict[str, ProviderLimits])

    @field_validator("judge")
    @classmethod
    def _check_judge(cls, judge: object) -> ModelSpec | Model | None:
        if isinstance(judge, str):
            return None if judge.strip().lower() == "none" else ModelSpec(name=judge)
        return judge if judge is None or isinstance(judge, Model) else ModelSpec.model_validate(judge)

    def conditions(self, a2a: float = 0.0, noise: bool = False) -> Conditions:
        """The conditions for a scenario whose split implies `a2a` and `noise`."""
        chosen = noise if self.noise is None else self.noise
        return Conditions(
            notifications=self.notifications,
            a2a=a2a if self.a2a is None else self.a2a,
            a2a_mode=self.a2a_mode,
            noise=Noise() if chosen is True else chosen or None,
            # Absolute, so that a run is resumed and replayed alike from any directory.
            files=self.files and Path(os.path.abspath(os.path.expanduser(self.files))),
        )


class Options(TypedDict, total=False):
    """`RunSettings` as a type checker must see the keywords of `evaluate`. Nothing reads it when a program runs."""

    runs: int
    seed: int
    limit: int | None
    judge: ModelRef | None
    notifications: Literal["low", "medium", "high"]
    a2a: float | None
    a2a_mode: Literal["typed", "benchmark"]
    noise: Noise | bool | None
    files: str | os.PathLike[str] | None
    concurrency: int | None
    timeout: float | str
    max_cost: float | None
    workers: int | None
    ray: str | None
    providers: Mapping[str, ProviderLimits | Mapping[str, float]]
    out: str | os.PathLike[str] | None
    progress: Callable[[RunProgress], None] | None


def run_settings(values: Mapping[str, object]) -> RunSettings:
    try:
        return RunSettings.model_validate(values)
    except ValidationError as error:
        raise InputError(explain(error, of=RunSettings)) from None


def flags() -> dict[str, tuple[Flag, tuple[str, ...]]]:
    """Each setting that is a flag, with the words that it takes if they are fixed."""
    return {
        name: (flag, get_args(field.annotation) if get_origin(field.annotation) is Literal else ())
        for name, field in RunSettings.model_fields.items()
        for flag in field.metadata
        if isinstance(flag, Flag)
    }
