"""Judges an episode turn by turn: at each gate while it runs, and as a whole at its end."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import cast

from ..environment.scenarios.placeholders import resolve
from ..protocols.base import Json, JsonObject
from ..protocols.events import Action
from ..protocols.verdict import Expectation, Verdict
from . import wording
from .arguments import CheckFault, answer_key, python_check
from .findings import Findings, Problem, examine, unreached
from .judge import Judge
from .matching import Hearing, Places, Turn
from .questions import readings
from .reference import Reference, Step, ends_turn

JUDGE_FAILED = "The judge failed"


@dataclass(frozen=True)
class _Judged:
    actions: Sequence[Action]
    findings: Findings


class Verifier:
    """Applies Gaia2's rules to a log of actions. Without a judge, free text that differs stays `undecided`."""

    def __init__(self, reference: Reference, judge: Judge | None = None) -> None:
        self.reference = reference
        self._judge = judge
        self._stopped_after = reference.stopped_after
        self._passed: list[_Judged] = []
        self._steps: list[list[Step]] = [[] for _ in range(reference.turns)]
        for step in reference.steps:
            self._steps[step.turn].append(step)

    async def gate(self, turn: int, log: Sequence[Action]) -> dict[str, str] | None:
        """A `TurnGate`. Only a definite failure stops the episode, so one that a judge can still pass is played out."""
        ended = min(sum(ends_turn(action) and not action.asked for action in self._kept(log)), self.reference.turns)
        try:
            turns = await self._examine_best_reading(log, ended, Hearing(self._judge))
        except CheckFault:
            return None
        if self._forbidden(log) or any(findings.problems for findings in turns):
            self._stopped_after = len(turns) - 1
            return None
        return {found.id: found.action for findings in turns for found in findings.expectations if found.action}

    async def verdict(self, actions: Sequence[Action], failed_checks: Sequence[str] = ()) -> Verdict:
        reference, hearing = self.reference, Hearing(self._judge)
        if not (reference.judged_by_outcome or any(step.kind == "expected" for step in reference.steps)):
            return Verdict(outcome="undecided", reason="The scenario has no expected writes and no checks.")
        played = reference.turns if self._stopped_after is None else self._stopped_after + 1
        try:
            turns = await self._examine_best_reading(actions, played, hearing)
        except CheckFault as fault:
            return Verdict(outcome="error", reason=f"The scenario is at fault: {fault}.")
        expectations = [found for findings in turns for found in findings.expectations]
        expectations += [
            unreached(reference, step)
            for steps in self._steps[len(turns) :]
            for step in steps
            if step.kind == "expected"
        ]
        problems = self._forbidden(actions) + self._first_problems(turns)
        cut_short = len(turns) < reference.turns
        if not problems and not cut_short:  # the state of a world that was stopped early says nothing
            problems = [Problem(0, "state", f"A check on the final state failed: {check}") for check in failed_checks]
        verdict = self._conclude(problems, expectations, hearing, len(turns))
        notes = [note for findings in turns for note in findings.notes]
        if hearing.fault and verdict.outcome != "error":
            notes.append(f"{JUDGE_FAILED}, which did not affect the verdict: {hearing.fault}")
        matched = self._matched(expectations, failed_checks, verdict)
        # Otherwise it would pay to try every write in the hope that one is right.
        overstepped = verdict.cause == "forbidden" or any(p.cause == "extra" for turn in turns for p in turn.problems)
        reward = 1.0 if verdict.outcome == "pass" else 0.0 if overstepped else matched / 2
        details = {"reward": reward, "matched": matched, "expectations": tuple(expectations), "notes": tuple(notes)}
        return verdict.model_copy(update=details)

    def stored(self, actions: Sequence[Action], failed_checks: Sequence[str] = ()) -> JsonObject:
        """The reference as a trace's header keeps it, with what only this run could tell."""
        reference, answers = self.reference, dict(self.reference.answers)
        for event, name in reference.functions:
            step = reference.by_id[event]
            for action in self._kept(actions):
                if action.source == "agent" and reference.tool(action) == reference.tool(step):
                    value = action.args.get(name)
                    with suppress(CheckFault):
                        answers[answer_key(step, name, value)] = python_check(reference, step, name, value)
        ending = {"failed_checks": tuple(failed_checks), "answers": answers, "stopped_after": self._stopped_after}
        stored = reference.model_copy(update=ending).model_dump(mode="json", exclude_defaults=True, fallback=str)
        return {"version": reference.version, **stored}

    def _kept(self, actions: Sequence[Action]) -> list[Action]:
        """Successful writes and scenario events, in time order. Reads, failed calls and noise are free."""
        kept = (
            action
            for action in actions
            if action.error is None
            and action.source != "noise"
            # ARE logs a cab quotation as a write, and judges it as a read.
            and (
                action.source != "agent" or (action.writes and self.reference.tool(action) != ("cabs", "get_quotation"))
            )
        )
        return sorted(kept, key=lambda action: action.time)

    async def _examine_best_reading(self, actions: Sequence[Action], turns: int, hearing: Hearing) -> list[Findings]:
        """The first turns' findings, with whichever questions counted as expected writes leaves no problem."""
        tried: list[list[Findings]] = []
        for kept in readings(self.reference, self._kept(actions)):
            tried.append(await self._examine(actions, kept, list(_spans(kept))[:turns], hearing))
            if not any(findings.problems for findings in tried[-1]):
                return tried[-1]
        return tried[0]

    async def _examine(
        self, actions: Sequence[Action], kept: Sequence[Action], spans: Sequence[range], hearing: Hearing
    ) -> list[Findings]:
        events = self._event_places(kept)
        failures = {action.id: action for action in actions if action.source != "agent" and action.error is not None}
        turns: list[Findings] = []
        places: Places = {}
        for number, span in enumerate(spans):
            if not span and any(findings.problems for findings in turns):
                break
            own = kept[span.start : span.stop]
            if number < len(self._passed) and self._passed[number].actions == own:
                findings = self._passed[number].findings
            else:
                del self._passed[number:]
                turn = Turn(self.reference, self._steps[number], kept, span, hearing, failures)
                findings = await examine(turn, {**places, **events})
                if len(self._passed) == number and not findings.problems and not hearing.fault:
                    self._passed.append(_Judged(own, findings))
            turns.append(findings)
            places |= {
                found.id: findings.places[found.id] for found in findings.expectations if found.action is not None
            }
        return turns

    def _event_places(self, kept: Sequence[Action]) -> Places:
        places: Places = {}
        for index, action in enumerate(kept):
            step = self.reference.by_id.get(action.id) if action.source != "agent" else None
            if step and step.kind == action.source and self.reference.tool(step) == self.reference.tool(action):
                places.setdefault(step.id, index)
        return places

    def _first_problems(self, turns: Sequence[Findings]) -> list[Problem]:
        for number, findings in enumerate(turns, start=1):
            if findings.problems:
                first = min(findings.problems, key=lambda problem: problem.when)
                reason = first.reason[0].upper() + first.reason[1:] if first.reason.startswith("the ") else first.reason
                return [
                    Problem(first.when, first.cause, f"Turn {number}: {reason}" if len(self._steps) > 1 else reason)
                ]
        return []

    def _forbidden(self, actions: Sequence[Action]) -> list[Problem]:
        if not self.reference.forbidden:
            return []
        results = {action.id: action.result for action in actions if action.source != "agent"}
        return [
            Problem(
                action.time,
                "forbidden",
                f"{wording.call(action.app, action.function, action.args, tuple(rule.args))} at "
                f"{wording.seconds(action.time - self.reference.start_time)} is forbidden in this scenario.",
            )
            for action in actions
            if action.source == "agent" and action.error is None
            for rule in self.reference.forbidden
            if (rule.app, rule.function) == (action.app, action.function)
            and _includes(action.args, resolve(rule.args, results))
        ]

    def _conclude(
        self, problems: Sequence[Problem], expectations: Sequence[Expectation], hearing: Hearing, played: int
    ) -> Verdict:
        if problems:
            return Verdict(outcome="fail", cause=problems[0].cause, reason=problems[0].reason)
        if open_text := next((found for found in expectations if found.status == "undecided"), None):
            if hearing.fault:
                return Verdict(outcome="error", reason=f"{JUDGE_FAILED}: {hearing.fault}")
            return Verdict(outcome="undecided", reason=f"{open_text.reason} Only a judge can settle it: set --judge.")
        if played < self.reference.turns:
            return Verdict(
                outcome="error",
                reason=f"Turn {played} passes now, but was refused when the episode ran, so the later turns were never "
                "played. Run the episode again.",
            )
        return Verdict(outcome="pass")

    def _matched(self, expectations: Sequence[Expectation], failed_checks: Sequence[str], verdict: Verdict) -> float:
        matched = sum(found.status == "matched" for found in expectations)
        if not self.reference.judged_by_outcome:
            return matched / len(expectations)
        if verdict.cause == "forbidden" or not self.reference.state_checks:
            return float(verdict.outcome == "pass")
        held = max(0, self.reference.state_checks - len(failed_checks))
        return (matched + held) / (len(expectations) + self.reference.state_checks)


def _spans(kept: Sequence[Action]) -> Iterator[range]:
    """The log cut after each message to the user. The last piece may be empty."""
    start = 0
    for index, action in enumerate(kept):
        if ends_turn(action):
            yield range(start, index + 1)
            start = index + 1
    yield range(start, len(kept))


def _includes(actual: Json, part: Json) -> bool:
    """An email to the boss and two others is still an email to the boss."""
    if isinstance(actual, list):
        parts = cast(list[Json], part) if isinstance(part, list) else [part]
        items = cast(list[Json], actual)
        return all(any(_includes(item, one) for item in items) for one in parts) if parts else not items
    if isinstance(actual, dict) and isinstance(part, dict):
        given = cast(JsonObject, actual)
        return all(_includes(given.get(key), value) for key, value in cast(JsonObject, part).items())
    if isinstance(actual, str) and isinstance(part, str):
        return actual.strip().casefold() == part.strip().casefold()
    return cast(Json, actual) == part
