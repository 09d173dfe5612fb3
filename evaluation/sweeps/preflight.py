"""What can be known to be wrong with a run before its first episode."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from ...environment.file_content import FileContent
from ...environment.scenarios.scenario import USER_APP
from ...models import ModelSpec
from ...models.catalog import look_up, missing_key, price, shutdown_warning
from ...protocols.errors import InputError, require
from ...teams import CodePlanner, Team
from ...teams.spec.roles import misfits, teams_in
from ..episodes.entrants import Agent, Player, is_stand_in, models_of, uses_stand_in
from ..rehearsal import check_rehearsal_name, is_rehearsal
from .plan import Plan

_SCENARIOS_SEARCHED = 20


def check_keys(specs: Iterable[ModelSpec]) -> None:
    missing = {f"{spec.name} needs a key: set {variable}." for spec in specs if (variable := missing_key(spec))}
    if missing:
        raise InputError(" ".join(sorted(missing)))


def check_live(player: Player) -> Team | Agent:
    """In a live world, a team's models must be real ones, with their keys set."""
    if isinstance(player, str):
        raise InputError("--team oracle replays a scenario's solution, so only `onbeat run` can use it.")
    specs = [model for model in models_of(player) if isinstance(model, ModelSpec)]
    if rehearsed := [spec.name for spec in specs if is_rehearsal(spec)]:
        raise InputError(f"{rehearsed[0]} only plays scenarios. Name a real model, such as openai/gpt-5.6-luna.")
    check_keys(specs)
    return player


def check_plan(plan: Plan, *, keys: bool = True) -> list[str]:
    """Raise `InputError` for what would spoil every episode, and return warnings about the rest."""
    settings = plan.settings
    models = [model for entrant in plan.entrants for model in models_of(entrant.player)]
    rehearsed = [model for model in models if isinstance(model, ModelSpec) and is_rehearsal(model)]
    for spec in rehearsed:
        check_rehearsal_name(spec)
    if isinstance(settings.judge, ModelSpec) and is_rehearsal(settings.judge):
        raise InputError(
            f"{settings.judge.name} can't read text, so it can't be the judge. Name a real model, or none."
        )
    providers = {look_up(spec.name).provider for spec in plan.real_specs}
    if settings.files:
        FileContent(settings.files)
    if settings.ray:
        require("ray", "ray")
    elif keys:  # a cluster's nodes have their own
        check_keys(plan.real_specs)

    warnings = list(dict.fromkeys(filter(None, map(shutdown_warning, plan.real_specs))))
    if settings.judge is None and not all(map(is_stand_in, models)):
        warnings.append(
            "There is no judge. An episode that turns on free text will be undecided, neither passed nor failed. "
            "Name one with --judge, now or later with `onbeat verify`."
        )
    if providers and (unused := sorted({name.lower() for name in settings.providers} - providers)):
        warnings.append(
            f"No model is from {unused[0]}, so its limits have no effect. In use: {', '.join(sorted(providers))}."
        )
    warnings += _check_rehearsal_prices(rehearsed) + _check_apps(plan) + _check_roles(plan)
    return warnings + (_check_cap(plan) if settings.max_cost is not None else [])


def _check_rehearsal_prices(specs: Sequence[ModelSpec]) -> list[str]:
    if halves := [spec.name for spec in specs if (spec.input_price is None) != (spec.output_price is None)]:
        raise InputError(f"{halves[0]} has half a price. Give both input_price and output_price, or neither.")
    free = sorted({spec.name for spec in specs if price(spec) is None})
    if free and any(map(price, specs)):
        return [
            f"{', '.join(free)}: no price was given, so the teams that use it are left out of every comparison of cost."
        ]
    return []


def _check_roles(plan: Plan) -> list[str]:
    has_agents = any(entry.conditions.a2a for entry in plan.entries)
    warnings: list[str] = []
    for entrant in plan.entrants:
        teams = teams_in(entrant.player) if isinstance(entrant.player, Team) else []
        if has_agents and (named := [app for team in teams for app in team.planner.apps if app != "*"]):
            warnings.append(
                f"A planner of {entrant.name} names {', '.join(named)}, but Agent2Agent puts apps behind agents. "
                "Where it picks one of these, the planner loses its tools and has to delegate."
            )
        is_typed = any(member.task or member.result for team in teams for member in team.executors)
        is_rehearsed = any(isinstance(model, ModelSpec) and is_rehearsal(model) for model in models_of(entrant.player))
        if is_rehearsed and (is_typed or any(isinstance(team.planner, CodePlanner) for team in teams)):
            warnings.append(
                f"{entrant.name} has typed executors or a code planner, whose tasks can't be rehearsed: a rehearsal "
                "model follows only the tasks that another has written. Use a ScriptedModel or a real one for those."
            )
    return warnings


def _check_apps(plan: Plan) -> list[str]:
    """Reads scenarios only until every team has met the apps that it names, which is usually at the first."""
    apps: dict[str, None] = {}
    teams = [entrant.player.replace(name=entrant.name) for entrant in plan.entrants if isinstance(entrant.player, Team)]
    teams = [team for team in teams if misfits(team, [USER_APP])]  # the others fit any phone
    for entry in plan.entries[:: -(-len(plan.entries) // _SCENARIOS_SEARCHED)]:
        if not teams:
            break
        with suppress(InputError):
            apps |= dict.fromkeys(setup.name for setup in entry.ref.load().apps if setup.name != USER_APP)
            teams = [team for team in teams if misfits(team, apps)]
    sampled = " (Only some of the scenarios were searched.)" * (len(plan.entries) > _SCENARIOS_SEARCHED)
    return [problem + sampled for team in teams for problem in misfits(team, apps)] if apps else []


def _check_cap(plan: Plan) -> list[str]:
    if unpriced := [spec.name for spec in plan.real_specs if price(spec) is None]:
        raise InputError(
            f"The price of {unpriced[0]} is unknown, so no spending cap can hold. Give it with --price IN,OUT, "
            "or as the model's input_price and output_price; 0 if it is free."
        )
    return [
        f"The spending cap counts only the costs that {entrant.name} records in its trace."
        for entrant in plan.entrants
        if not (isinstance(entrant.player, Team) or uses_stand_in(entrant.player))
        or any(not isinstance(model, ModelSpec) and not is_stand_in(model) for model in models_of(entrant.player))
    ]
