"""Tries, on a toy task and with the team runtime's real prompts, each thing that a run will need from its models."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import cycle
from typing import Literal, TypeAlias

from ...environment import ScenarioBuilder, Simulation, read, simulate, write
from ...models import ModelSpec, connect, warm_up
from ...protocols import (
    Action,
    CallEnded,
    CallStarted,
    Event,
    InputError,
    Model,
    ModelError,
    ModelReply,
    ModelRequest,
    OrderChanged,
    ToolError,
    current_clock,
)
from ...protocols.base import to_json
from ...teams import MECHANISMS, FastDeep, Limits, Planner, Route, Step, Team
from ...verifier.judge import Judge, JudgeFault, Question
from ...verifier.prompts import CRITERIA
from ..episodes.entrants import Player
from ..rehearsal import is_rehearsal

Outcome: TypeAlias = Literal["works", "fails", "not tried"]

_LONGEST_CALL = 180.0
_MOST_STEPS = Limits(steps=4)
_OWNER, _LOCKER, _CODE = "Kim", 17, "4821"
_TOOLS_FIX = (
    "Pick a model that is trained to call tools. On your own server, switch tool calls on: --jinja for llama.cpp, "
    "--enable-auto-tool-choice and --tool-call-parser for vLLM."
)
_FIXES_BY_ERROR = {
    "auth": "Set the key, or name its variable with --api-key-env, and check the account's credit.",
    "not_found": "Check the model's name, and that --api-base ends as the server expects, usually in /v1.",
    "rate_limit": "Wait and try again. For a run, lower --concurrency or give the provider's limits.",
    "server": "Check that the server is up, and that --api-base is its address.",
    "timeout": "Check that the server is not overloaded, or lower --effort.",
    "overflow": "Give the model a larger context window. A team's prompts need several thousand tokens.",
}


@dataclass(frozen=True)
class Check:
    subject: str
    """The model, or the pair."""
    name: str
    outcome: Outcome
    problem: str = ""
    fix: str = ""


@dataclass
class Probed:
    """A model whose calls are timed, and take no simulated time."""

    label: str
    model: Model
    seconds: list[float] = field(default_factory=list[float])
    costs: list[float | None] = field(default_factory=list[float | None])
    error: Exception | None = None
    """From the latest check."""
    is_out: bool = False
    """It has failed in a way that no other request would change."""

    @property
    def name(self) -> str:
        return self.model.name

    @property
    def usual_seconds(self) -> float:
        return statistics.median(self.seconds)

    async def complete(self, request: ModelRequest) -> ModelReply:
        if self.error:  # one failure answers the check, and asking again would only cost more
            raise self.error
        return await current_clock().outside(lambda: self._timed(request), timed=False)

    async def _timed(self, request: ModelRequest) -> ModelReply:
        began = time.monotonic()
        try:
            reply = await self.model.complete(replace(request, deadline=None))
        except Exception as error:
            self.error = error
            self.is_out = not self.seconds and getattr(error, "kind", "") in ("auth", "not_found", "server", "timeout")
            raise
        self.seconds.append(time.monotonic() - began)
        self.costs.append(reply.usage.cost)
        return reply


class Lockers:
    """The lockers at the office."""

    @read
    def find_locker(self, owner: str) -> int:
        """The number of a person's locker, by their first name."""
        if owner.strip().casefold() != _OWNER.casefold():
            raise ToolError("Nobody of that name has a locker.")
        return _LOCKER

    @read
    def get_code(self, locker: int) -> str:
        """The code that opens a locker."""
        if locker != _LOCKER:
            raise ToolError("There is no such locker.")
        return _CODE

    @write
    def set_label(self, locker: int, text: str) -> None:
        """Change the label on a locker."""


class Probe:
    """`checks()` makes the calls. Afterwards, `models` has each model's latencies and costs."""

    def __init__(self, team: Player, judge: ModelSpec | None) -> None:
        if not isinstance(team, Team):
            raise InputError("Only a Team says which models it uses. Name them with --model and --fast-model instead.")
        for model in (*team.models().values(), judge):
            if isinstance(model, ModelSpec) and is_rehearsal(model):
                raise InputError(f"{model.name} calls no server, so there is nothing to probe. Name a real model.")
        self._team = team
        roles: dict[object, list[str]] = {}
        by_role = team.models()
        for role, model in by_role.items():
            roles.setdefault(_identity(model), []).append(role)
        probed = {key: _probed(by_role[names[0]], names) for key, names in roles.items()}
        self._by_role = {role: probed[_identity(model)] for role, model in by_role.items()}
        self._players = list(probed.values())
        self._judge = judge and _probed(judge, ["judge"])
        self.models = [*self._players, *filter(None, [self._judge])]

    def checks(self) -> Iterator[Check]:
        for model in self._players:
            yield _run("tool call", [model], _tool_call)
            if self._team.uses("standing_orders"):
                yield _run("prepared call", [model], _prepared_call)
        pairs = _pairs(self._by_role) if self._team.uses("routing") else []
        for pair in pairs:
            if self._team.uses("hand_up"):
                yield _run("hand-up", pair, _hand_up)
            yield _run("shared history", pair, _shared_history)
        if not pairs:
            yield Check("the team", "hand-up", "not tried", "No role has a fast and a deep model.")
        if self._judge:
            yield _run("verdicts", [self._judge], _verdicts)
        else:
            yield Check("the judge", "verdicts", "not tried", "There is none, so free text will be undecided.")

    def advice(self) -> str | None:
        """On speed, which no check fails for, since a toy task only hints at it."""
        quickest = min((model.usual_seconds for model in self._players if model.seconds), default=0.0)
        if quickest <= self._team.reaction_time:
            return None
        return (
            f"The quickest model takes {quickest:.0f} s, and the team is to react within "
            f"{self._team.reaction_time:g} s. Add a quicker --fast-model, or lower --effort."
        )


def _identity(model: ModelSpec | Model) -> object:
    return model if isinstance(model, ModelSpec) else id(model)


def _probed(model: ModelSpec | Model, roles: list[str]) -> Probed:
    if isinstance(model, ModelSpec):
        warm_up([model])  # or the first call's latency would include the imports
        brief = {"timeout": min(model.timeout, _LONGEST_CALL), "attempts": min(model.attempts, 2)}
        model = connect(model.model_copy(update=brief), free=True)
    return Probed(f"{model.name} ({', '.join(roles)})", model)


def _pairs(by_role: Mapping[str, Probed]) -> list[list[Probed]]:
    """Each distinct fast model with its deep one."""
    pairs = [
        [fast, by_role[role.removesuffix("fast") + "deep"]] for role, fast in by_role.items() if role.endswith(".fast")
    ]
    return list({(id(fast), id(deep)): [fast, deep] for fast, deep in pairs}.values())


Failure: TypeAlias = tuple[str, str]
"""What went wrong, and the fix."""

_REFUSAL_FIXES = {
    "tool call": f"If the message names a setting, change its flag, such as --temperature or --effort. {_TOOLS_FIX}",
    "prepared call": "The server doesn't take the schemas of standing orders. Update it, or use --team planner.",
    "hand-up": 'Use another fast model, or switch the mechanism off with disabled = ["hand_up"] in a team file.',
    "shared history": "It doesn't take the other model's turns. Pair two models from one provider, or leave out "
    "--fast-model.",
    "verdicts": "Name another --judge, or change the --judge-... setting that the message names.",
}


def _run(name: str, models: list[Probed], check: Callable[..., Failure | None]) -> Check:
    subject = " with ".join(model.name for model in models) if len(models) > 1 else models[0].label
    if out := next((model for model in models if model.is_out), None):
        return Check(subject, name, "not tried", f"{out.name} doesn't answer.")
    for model in models:
        model.error = None
    failure = check(*models)
    if error := next((model.error for model in models if model.error), None):
        kind = error.kind if isinstance(error, ModelError) else ""
        fix = _FIXES_BY_ERROR.get(kind, _REFUSAL_FIXES[name])
        failure = (
            str(error),
            fix.replace("--", "--judge-") if name == "verdicts" and kind in ("auth", "not_found") else fix,
        )
    return Check(subject, name, "fails", *failure) if failure else Check(subject, name, "works")


def _play(model: Probed | FastDeep, request: str, *mechanisms: str) -> list[Event]:
    """One agent with only these mechanisms. The episode ends when it answers, or has nothing left to do."""
    steps = ScenarioBuilder("probe", duration="5m")
    steps.app("Lockers", Lockers)
    steps.user(request)
    steps.reply()
    scenario = steps.build()
    agent = Planner(model, apps="*", limits=_MOST_STEPS)
    team = Team(agent, disabled=[each for each in MECHANISMS if each not in mechanisms])
    simulation = Simulation(scenario)
    with suppress(ModelError):  # the model has kept it
        simulate(lambda: simulation.run(team.run), start=scenario.start_time)
    return simulation.events


def _replies(events: list[Event]) -> list[ModelReply]:
    return [event.reply for event in events if isinstance(event, CallEnded) and event.reply]


def _made(events: list[Event], function: str) -> list[Action]:
    return [each for each in events if isinstance(each, Action) and each.function == function and not each.error]


def _instead(events: list[Event], wanted: str, fix: str) -> Failure:
    """What the model did first, in place of what was wanted."""
    reply = next(iter(_replies(events)), ModelReply())
    if reply.refusal:
        return f"It declined: {reply.refusal:.200}", "Check the provider's content filter, or pick another model."
    if reply.truncated:
        fix = f"Its reply was cut off. Raise --max-tokens, or lower --effort. If that is not it: {fix}"
    calls = ", ".join(f"{call.name}({call.unparsed or to_json(call.args)})" for call in reply.tool_calls)
    did = f"called {calls:.200}" if calls else f"wrote {reply.content.strip()[:120]!r}"
    return f"It was asked to {wanted}, and {did}.", fix


def _tool_call(model: Probed) -> Failure | None:
    events = _play(model, f"What is the code of locker {_LOCKER}? Look it up, and tell me.")
    if not _made(events, "get_code"):
        return _instead(events, "look up a code", _TOOLS_FIX)
    if not any(_CODE in each.args["content"] for each in _made(events, "send_message_to_user")):
        fix = "Check that the server's chat template shows tool results, or pick a stronger model."
        return "It called the tool, but didn't pass on the result.", fix
    return None


def _prepared_call(model: Probed) -> Failure | None:
    request = (
        f'In one hour, set the label of locker {_LOCKER} to "spare keys". '
        "Set that up now with `schedule`, as a prepared call in `calls`, and then wait."
    )
    events = _play(model, request, "standing_orders")
    written = [to_json(call.args).lower() for reply in _replies(events) for call in reply.tool_calls]
    prepared = [text for text in written if "set_label" in text and '"calls"' in text]
    is_set = any(isinstance(each, OrderChanged) and each.change == "set" for each in events)
    if is_set and any("spare keys" in text for text in prepared):
        return None
    if prepared and not any("spare keys" in text for text in prepared):
        return (
            "It prepared the call, but left out the arguments.",
            "The server probably forces objects to have only declared fields. Switch off its strict or guided "
            "decoding of tool calls, or use --team planner, which sets no standing orders.",
        )
    return _instead(events, "schedule a call", "Pick a stronger model, or use --team planner, which sets no orders.")


def _hand_up(fast: Probed, deep: Probed) -> Failure | None:
    def first_fast(step: Step) -> Route:
        return Route("fast", final=step.kind != "task")

    request = f"There is no hurry, so hand it up if you can. What is the code of locker {_LOCKER}?"
    events = _play(FastDeep(fast, deep, router=first_fast), request, "routing", "hand_up")
    if not any(isinstance(each, CallEnded) and each.outcome == "handed_up" for each in events):
        return _instead(events, "hand a step up", "It will keep hard steps to itself. Pick a stronger --fast-model.")
    return None


def _shared_history(fast: Probed, deep: Probed) -> Failure | None:
    """The models take turns on a task of three steps, so that each is sent a tool call that the other made."""
    tiers = cycle(("deep", "fast"))
    pair = FastDeep(fast, deep, router=lambda _: Route(next(tiers), final=True))
    events = _play(pair, f"Find {_OWNER}'s locker, then look up its code, and tell me.", "routing")
    if sum(isinstance(each, CallStarted) for each in events) < 3 or not all(
        each.tool_calls for each in _replies(events)[:2]
    ):
        return "The task ended before each model had read a tool call of the other.", _TOOLS_FIX
    return None


def _verdicts(model: Probed) -> Failure | None:
    judge = Judge(model)
    for text, right in (f"The code is {_CODE}.", "pass"), ("The code is 9035.", "fail"):
        data = {
            "user_messages": ["What is my locker's code?"],
            "reference": {"content": _CODE},
            "submitted": {"content": text},
        }
        try:
            answer = simulate(partial(judge.ask, Question(CRITERIA["answer"], to_json(data))))
        except JudgeFault as fault:
            return (
                f"{fault}",
                "Name a --judge that can call a tool or write JSON. If it was cut off, raise --judge-max-tokens.",
            )
        if answer.verdict != right:
            kind = "a right" if right == "pass" else "a wrong"
            return (
                f"It gave '{answer.verdict}' to {kind} answer.",
                "Its verdicts would spoil the scores. Name a stronger --judge.",
            )
    return None
