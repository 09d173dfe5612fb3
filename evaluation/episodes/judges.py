"""Makes a judge from a model's name or settings."""

import os
from pathlib import Path

from ...models import connect
from ...models.catalog import missing_key
from ...models.spec import ModelRef, ModelSpec, as_spec
from ...protocols.base import JsonObject
from ...protocols.errors import InputError
from ...verifier import Judge
from ..results.store import JUDGE_CACHE


def make_judge(model: ModelRef | None, cache: str | os.PathLike[str] | None = None) -> Judge | None:
    if model is None:
        return None
    if not isinstance(model, str | ModelSpec):
        return Judge(model, cache)
    spec = as_spec(model)
    if spec.name.lower().startswith("rehearsal/"):
        raise InputError(f"{spec.name} can't read text, so it can't be the judge. Name a real model, or none.")
    if variable := missing_key(spec):
        raise InputError(f"The judge {spec.name} needs a key. Set {variable}.")
    return Judge(connect(spec, free=True), cache, settings=judge_settings(spec))


def judge_settings(spec: ModelSpec) -> JsonObject:
    """The settings that can change an answer, and so keep one judge's cached answers from another's."""
    return spec.model_dump(include={"api_base", "temperature", "top_p", "max_tokens", "effort"}, exclude_none=True)


def user_cache() -> Path:
    """Where the answers on traces outside any results folder are kept."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "onbeat" / JUDGE_CACHE
