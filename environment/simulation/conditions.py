"""The conditions under which a scenario is played."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from ...protocols.base import Settings


class Noise(Settings):
    """Disturbances, all seeded. The defaults are Gaia2's."""

    failure_rate: float = Field(default=0.1, ge=0, lt=1)
    """The chance that a call fails before it runs."""
    events_per_minute: float = Field(default=10, ge=0, le=600)
    """Stray messages, emails, products and listings, drawn from the scenario's noise material."""
    rename: bool = True
    """Offer tools under the other names and descriptions in the scenario's noise material."""


class Conditions(Settings):
    notifications: Literal["low", "medium", "high"] = "medium"
    a2a: float = Field(default=0.0, ge=0, le=1)
    """The share of apps that can be reached only through an agent."""
    a2a_mode: Literal["typed", "benchmark"] = "typed"
    noise: Noise | None = None
    files: Path | None = None
    """A folder with the content of the Files app, in place of Gaia2's file dataset."""
