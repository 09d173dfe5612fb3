"""Data to learn from: each role's conversations with their rewards, and the router's decisions with their outcomes."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from ...models.calls import with_unique_ids
from ...protocols.base import JsonObject, to_json
from ...protocols.errors import InputError
from ...protocols.model import ChatMessage, Tool
from ...protocols.trace import Trace
from ..analysis.blaming import blame
from ..analysis.provenance import ACTED_ON
from ..figures.flat import to_csv
from ..results.metrics import Call, calls_of, total_cost
from ..results.rows import Row
from ..results.store import inside
from .folders import ExportFolder, digest, rows_to_export, slug

_EPISODE = ("team", "split", "scenario_id", "run", "verdict", "stand_in", "model_written")
_DECISION = (
    "step", "call", "time", "agent", "role", "kind", "tier", "model", "reason", "seconds_left",
    "call_outcome", "calls", "acted_tier", "seconds", "in_time", "cost", "blamed", "reward",
)  # fmt: skip


@dataclass
class Written:
    lines: Counter[Path] = field(default_factory=Counter[Path])
    """How many trajectories or decisions each file got."""
    warnings: list[str] = field(default_factory=list[str])
    problems: list[str] = field(default_factory=list[str])
    """Traces that could not be read."""


def export_trajectories(
    results: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, team: str | None = None
) -> Written:
    """A JSONL file for each role, with a line for each conversation of one of its agents."""
    folder, rows = rows_to_export(results, team)
    target, written = ExportFolder(folder / "trajectories" if out is None else Path(out)), Written()
    files: dict[str, Path] = {}
    for row, trace in _judged_traces(folder, rows, written):
        culprit = blame(trace)
        for calls, messages, tools in _conversations(trace):
            if (role := calls[0].started.role) not in files:
                is_taken = slug(role).casefold() in {path.stem.casefold() for path in files.values()}
                files[role] = target.claim(target.root / f"{slug(role)}{f'_{digest(role)}' * is_taken}.jsonl")
            metadata = row.model_dump(include=set(_EPISODE)) | {
                "role": role,
                "agent": calls[0].started.agent,
                "models": [call.started.model for call in calls],
                "blamed": culprit is not None and culprit.call in {call.started.id for call in calls},
            }
            line = {
                "messages": [_chat_message(message) for message in messages],
                "tools": [_chat_tool(tool) for tool in tools],
                "reward": row.reward,
                "metadata": metadata,
            }
            with files[role].open("a", encoding="ascii") as file:
                file.write(json.dumps(line) + "\n")
            written.lines[files[role]] += 1
    return written


def export_routing(
    results: str | os.PathLike[str], out: str | os.PathLike[str] | None = None, team: str | None = None
) -> Written:
    """One CSV table, with a line for each step at which a router chose between a fast and a deep model."""
    folder, rows = rows_to_export(results, team)
    target, written = ExportFolder(folder / "routing" if out is None else Path(out)), Written()
    lines = [line for row, trace in _judged_traces(folder, rows, written) for line in _decisions(row, trace)]
    features = sorted({column for line in lines for column in line} - {*_EPISODE, *_DECISION})
    target.write(path := target.root / "routing.csv", to_csv([*_EPISODE, *_DECISION, *features], lines))
    written.lines[path] = len(lines)
    if not lines:
        written.warnings.append("No router made a decision here. Only a team with a fast and a deep model has one.")
    return written


def _judged_traces(folder: Path, rows: Sequence[Row], written: Written) -> Iterator[tuple[Row, Trace]]:
    written.warnings.append(
        "Gaia2 is for benchmarking only: don't train on episodes of its scenarios, or tune prompts or routers on them."
    )
    if any(row.stand_in for row in rows):
        written.warnings.append("Stand-in models took part. Their replies are no examples for a real model to learn.")
    judged = [row for row in rows if row.verdict in ("pass", "fail")]
    if len(judged) < len(rows):
        written.warnings.append(f"Left out, having no reward: {len(rows) - len(judged)} undecided or error episode(s).")
    for row in judged:
        try:
            if row.trace:
                yield row, Trace.load(inside(folder, row.trace))
        except InputError as error:
            written.problems.append(f"left out: {error}")


def _conversations(trace: Trace) -> Iterator[tuple[list[Call], Sequence[ChatMessage], Sequence[Tool]]]:
    """Runs of one agent's calls in which each prompt continues the last, with the whole exchange and its tools."""
    prompts = {call.id: (messages, tools) for call, messages, tools in trace.prompts()}
    runs: list[list[Call]] = []
    latest: dict[str, list[Call]] = {}
    for call in calls_of(trace):
        if call.outcome not in ACTED_ON or call.ended.reply is None:
            continue
        prompt, run = prompts[call.started.id][0], latest.get(call.started.agent)
        before = prompts[run[-1].started.id][0] if run else ()
        if run and prompt[: len(before)] == before and [m.role for m in prompt[len(before) :][:1]] == ["assistant"]:
            run.append(call)
        else:
            runs.append(run := [call])
            latest[call.started.agent] = run
    for run in runs:
        prompt, reply = prompts[run[-1].started.id][0], run[-1].ended.reply
        assert reply
        made = with_unique_ids(reply.tool_calls, prompt, run[-1].started.model)
        tools = {tool.name: tool for call in run for tool in prompts[call.started.id][1]}
        yield run, [*prompt, ChatMessage(role="assistant", content=reply.content, tool_calls=made)], [*tools.values()]


def _chat_message(message: ChatMessage) -> JsonObject:
    chat: JsonObject = {"role": message.role, "content": message.content}
    if message.tool_calls:
        chat["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.unparsed or to_json(call.args)},
            }
            for call in message.tool_calls
        ]
    return chat if message.tool_call_id is None else chat | {"tool_call_id": message.tool_call_id}


def _chat_tool(tool: Tool) -> JsonObject:
    return {"type": "function", "function": tool.model_dump(include={"name", "description", "parameters"})}


def _decisions(row: Row, trace: Trace) -> Iterator[JsonObject]:
    def step_of(call: Call) -> tuple[str, str]:
        return call.started.agent, call.started.step

    culprit = blame(trace)
    steps = [list(calls) for _, calls in groupby(sorted(calls_of(trace), key=step_of), key=step_of)]
    for calls in sorted(steps, key=lambda calls: calls[0].started.time):
        first = calls[0].started
        if first.routing is None and first.tier not in ("fast", "deep"):
            continue
        acted = next((call for call in calls if call.outcome in ACTED_ON), None)
        yield {
            **row.model_dump(include={*_EPISODE, "reward"}),
            **first.model_dump(include={"step", "agent", "role", "kind", "tier", "model", "reason"}),
            **{f"router_{name}": value for name, value in (first.routing or {}).items()},
            "call": first.id,
            "time": round(first.time - trace.header.start_time, 3),
            "seconds_left": None if first.deadline is None else round(first.deadline - first.time, 3),
            "call_outcome": calls[0].outcome,
            "calls": len(calls),
            "acted_tier": acted and acted.started.tier,
            "seconds": acted and round(acted.ended.time - first.time, 3),
            "in_time": acted is not None and (first.deadline is None or acted.ended.time <= first.deadline),
            "cost": total_cost(call.ended.reply.usage.cost for call in calls if call.ended.reply),
            "blamed": culprit is not None and culprit.call in {call.started.id for call in calls},
        }
