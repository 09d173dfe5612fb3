"""Judges a stored trace: one of ours, or ARE's `are_simulation_v1`."""

import os
from collections.abc import Iterable

from ..environment.formats.gaia2 import read_gaia2_trace
from ..protocols.errors import InputError
from ..protocols.events import Event, Fault
from ..protocols.trace import Trace
from ..protocols.verdict import Verdict
from .judge import Judge
from .reference import Reference, build_reference
from .verifier import Verifier


async def verify(trace: Trace | str | os.PathLike[str], judge: Judge | None = None) -> Verdict:
    """The verdict on a trace or a trace file. Raises `InputError` if it can't be read."""
    if isinstance(trace, Trace):
        return await judge_trace(trace, judge, "the trace")
    if _is_ours(trace):
        return await judge_trace(Trace.load(trace), judge, trace)
    scenario, actions = read_gaia2_trace(trace)
    return await Verifier(build_reference(scenario), judge).verdict(actions)


async def judge_trace(trace: Trace, judge: Judge | None, source: object) -> Verdict:
    if trace.header.reference is None:
        if trace.verdict and trace.verdict.outcome == "error":
            return trace.verdict
        raise InputError(
            f"{source}: it holds no expected writes. Only a scenario's trace can be judged, not a live one."
        )
    reference = Reference.from_stored(trace.header.reference, source)
    verdict = await Verifier(reference, judge).verdict(trace.actions, reference.failed_checks)
    return with_faults(verdict, trace.events)


def with_faults(verdict: Verdict, events: Iterable[Event]) -> Verdict:
    """An episode that met a provider's fault or our own, and didn't pass, is not the team's failure."""
    fault = next((event for event in events if isinstance(event, Fault) and event.kind != "limit"), None)
    if fault is None or verdict.outcome == "pass":
        return verdict
    what = "A provider failed" if fault.kind == "provider" else "The run broke"
    notes = (*verdict.notes, f"Judged as it stands: {verdict.reason}")
    reason = f"{what} ({fault.agent}): {fault.detail}" if fault.agent else f"{what}: {fault.detail}"
    return verdict.model_copy(update={"outcome": "error", "cause": None, "reason": reason, "notes": notes})


def _is_ours(path: str | os.PathLike[str]) -> bool:
    try:
        with open(path, "rb") as file:
            start = file.read(1024)
    except OSError as error:
        raise InputError(f"{path}: can't read it ({error.strerror}). Check the path.") from None
    return b'"onbeat-trace"' in start.replace(b"\0", b"")  # without the padding of UTF-16 and UTF-32
