"""The team and the judge that a command's flags name, as in `model`, `executor_model` and `fast_effort`."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from ...models.spec import ModelSpec
from ...protocols.errors import InputError
from ...protocols.files import explain
from ...teams import PRESETS, Team, load_team
from .entrants import ORACLE, Entrant, enter, enter_preset, has_fast_model, role_kind

_ENDPOINT = ("api_base", "api_key_env")


@dataclass(frozen=True)
class Choices:
    values: Mapping[str, Any]
    """By the flag's name. One that was not given is None or absent."""
    model_settings: tuple[str, ...]
    """The names of those that hold for every model, or with a role in front for one."""

    def entrant(self) -> Entrant:
        team: str = self.values["team"]
        if (shape := team.strip().lower()) == ORACLE:
            return enter(ORACLE)
        if shape in PRESETS:
            entrant = self._preset(shape)
        elif "." in team or ":" in team:
            entrant = self._file(team)
        else:
            raise InputError(f"--team {team}: give {', '.join(PRESETS)}, {ORACLE}, FILE.toml or FILE.py:NAME.")
        return replace(entrant, latency=self.values.get("latency") or entrant.latency)

    def judge(self) -> ModelSpec | None:
        if (name := self.values.get("judge")) is None and (stray := self._settings("judge_")):
            raise InputError(f"--judge-{next(iter(stray)).replace('_', '-')} needs a judge. Name one with --judge.")
        return None if name is None or name.strip().lower() == "none" else self.spec("judge", name)

    def spec(self, role: str, model: ModelSpec | str) -> ModelSpec:
        """`model` with the shared settings, and over those the role's own."""
        own = self._settings(f"{role}_")
        shared = {name: value for name, value in self._settings().items() if role != "judge" or name in _ENDPOINT}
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

    def _preset(self, shape: str) -> Entrant:
        if self.values.get("model") is None:
            raise InputError(f"--team {shape} needs a model, such as --model openai/gpt-5.6-luna.")
        fast_name = self.values.get("fast_model")
        if fast_name and not has_fast_model(shape):
            warnings.warn(f"--team {shape} doesn't route, so --fast-model has no effect.", stacklevel=2)
        # Settings alone make a fast model too: the same one, at a lower effort for example.
        has_fast = fast_name is not None or self._settings("fast_")
        fast = self.spec("fast", self._model_name("fast")) if has_fast else None
        planner, executor = (self.spec(role, self._model_name(role)) for role in ("planner", "executor"))
        return enter_preset(shape, planner, executor, fast, {})

    def _file(self, reference: str) -> Entrant:
        def override(role: str, spec: ModelSpec) -> ModelSpec:
            name = self._model_name(kind := role_kind(role))
            return self.spec(kind, spec if name is None else name)

        team = load_team(reference)
        if isinstance(team, Team):
            return enter(team.map_models(override))
        names = "model", "executor_model", "fast_model", *self.model_settings
        if stray := next((name.replace("_", "-") for name in names if self.values.get(name) is not None), None):
            message = f"{reference} is a function that picks its own models, so --{stray} has no effect."
            warnings.warn(message, stacklevel=2)
        return enter(team)

    def _model_name(self, role: str) -> Any:
        own = self.values.get(f"{role}_model")
        return self.values.get("model") if own is None else own

    def _settings(self, prefix: str = "") -> dict[str, Any]:
        return {name: value for name in self.model_settings if (value := self.values.get(prefix + name)) is not None}
