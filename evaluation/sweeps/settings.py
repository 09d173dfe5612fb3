"""The settings of a run, as flags, an experiment file and `evaluate` all give them."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeAlias, TypedDict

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


class RunSettings(Settings):
    # What is measured. A results folder holds one choice of these.
    runs: Count = 1
    seed: Annotated[int, _NUMBER, Field(ge=-(2**63), lt=2**63)] = 0
    limit: Count | None = None
    judge: Any = None
    """A `ModelSpec`, a `Model` or None."""
    notifications: Annotated[Literal["low", "medium", "high"], _WORD] = "medium"
    a2a: float | None = Field(default=None, ge=0, le=1)
    a2a_mode: Annotated[Literal["typed", "benchmark"], _WORD] = "typed"
    noise: Noise | bool | None = None
    """For this and `a2a`, None leaves the choice to the split."""
    files: Path | None = None

    # How it is carried out. These may change when a run is resumed.
    concurrency: Count | None = None
    timeout: Seconds = Field(default=1860.0, gt=0)
    max_cost: Amount | None = None
    workers: Annotated[int, _NUMBER, Field(ge=1, le=4096)] | None = None
    ray: str | None = Field(default=None, min_length=1)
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
    """The keyword arguments of `evaluate` and `compare`. docs/running.md describes each."""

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
