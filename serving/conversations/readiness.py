"""Finds what would stop a team from running live, before its first message."""

import warnings

from ...models.catalog import missing_key, shutdown_warning
from ...models.provider import warm_up
from ...models.spec import ModelSpec
from ...protocols.errors import InputError
from ...teams.spec.team import Team


def check_team(team: object) -> Team:
    if isinstance(team, str):
        raise InputError(f'{team!r:.70} is no team. Make one from a model\'s name with preset("routed", name).')
    if not isinstance(team, Team):
        raise InputError(
            "A conversation needs a Team, whose write gate enforces the approval policy. "
            "To run a function of your own, put it in a team as an ExternalExecutor."
        )
    return team


def check_models(team: Team) -> None:
    """Also imports what the models need, which takes seconds, so that no deadline has to pay for that."""
    for role, model in team.models().items():
        if not isinstance(model, ModelSpec):
            continue
        if model.name.startswith("rehearsal/"):
            raise InputError(
                f"{model.name} only rehearses a scenario's solution. Give {role} a real model to run live."
            )
        if variable := missing_key(model):
            raise InputError(f"{model.name} ({role}) has no key. Set {variable}.")
        if warning := shutdown_warning(model):
            warnings.warn(warning, stacklevel=2)
        warm_up([model])
