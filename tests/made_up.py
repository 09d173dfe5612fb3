"""Rows and a trace with chosen contents, for testing what is derived from them."""

from onbeat.evaluation.results.metrics import Metrics, measure
from onbeat.evaluation.results.rows import Row
from onbeat.protocols import (
    Action,
    CallEnded,
    CallStarted,
    ChatMessage,
    Delegate,
    Envelope,
    Held,
    ModelReply,
    Notice,
    OrderChanged,
    Report,
    Sent,
    Tool,
    ToolCall,
    Trace,
    Usage,
    Verdict,
)  # fmt: skip
from onbeat.protocols.trace import TraceHeader
from onbeat.protocols.verdict import Expectation

START = 1_728_975_600.0
VERDICTS = {"P": "pass", "F": "fail", "U": "undecided", "E": "error"}


def rows_of(team, outcomes, *, split="time", family=lambda index: "", metrics=None, **fields):
    """`outcomes` has a word per scenario and a letter per run: "PPF FFU"."""
    return [
        Row(
            scenario_id=f"{split}-{index}",
            split=split,
            family=family(index),
            team=team,
            run=run,
            verdict=VERDICTS[letter],
            metrics=Metrics(**metrics or {}),
            **fields,
        )
        for index, word in enumerate(outcomes.split())
        for run, letter in enumerate(word, start=1)
    ]


def call(name, agent, start, end, *, tier="only", outcome="used", step=None, cost=0.01, says="", **fields):
    """A model call's two events. Each reply is 100 tokens in and 10 out."""
    usage = Usage(input_tokens=100, output_tokens=10, cost=cost)
    reply = None if outcome in ("cut", "failed") else ModelReply(content=says, usage=usage)
    role = agent.partition("#")[0]
    fields = {"step": step or name, "kind": "plan", "model": f"{tier}-model", **fields}
    return [
        CallStarted(time=START + start, id=name, agent=agent, role=role, tier=tier, **fields),
        CallEnded(time=START + end, id=name, outcome=outcome, reply=reply),
    ]


def action(name, time, source, function, *, app="Emails", writes=True, agent="", error=None, **args):
    fields = {"app": app, "function": function, "writes": writes, "agent": agent, "error": error}
    return Action(time=START + time, id=name, source=source, args=args, **fields)


def expected(name, status, **fields):
    fields |= {key: START + fields[key] for key in ("time", "anchor", "opens", "closes") if key in fields}
    return Expectation(id=name, turn=0, app="Emails", function="reply_to_email", status=status, **fields)


def sent(time, sender, recipient, message):
    envelope = Envelope(id=f"m{time}", sender=sender, recipient=recipient, time=START + time, message=message)
    return Sent(time=START + time, envelope=envelope)


def trace_of(events, expectations=None, reason=""):
    verdict = None if expectations is None else Verdict(outcome="fail", reason=reason, expectations=expectations)
    return Trace(TraceHeader(start_time=START, stand_in=True), sorted(events, key=lambda event: event.time), verdict)


def late_reply(text="Are we on for lunch?"):
    """An email comes at 30 s and its reply is due by 58 s. The planner, then an executor, think until 71 s."""
    opening = (ChatMessage(role="system", content="You plan."), ChatMessage(role="user", content="Answer Ana."))
    waiting = ChatMessage(role="assistant", tool_calls=(ToolCall(name="wait", args={"seconds": 60}),))
    news = {"base": "c1", "kept": 2, "messages": (waiting, ChatMessage(role="user", content=text))}
    events = [
        sent(0, "user", "planner", Notice(time=START, text="Answer Ana.")),
        *call("c1", "planner", 0, 20, tier="deep", messages=opening, tools=(Tool(name="wait"),), says="I will wait."),
        OrderChanged(time=START + 20, id="o1", owner="planner", change="set", detail=text),
        action("arrival", 30, "env", "send_email_to_user_only", content=text),
        sent(30, "world", "planner", Notice(time=START + 30, app="Emails", text=text)),
        OrderChanged(time=START + 31, id="o1", owner="planner", change="fired"),
        OrderChanged(time=START + 31, id="o1", owner="planner", change="ended"),
        *call("c2", "planner", 31, 51, tier="deep", step="s2", says="Delegating the reply.", **news),
        *call("c3", "planner", 48, 51, tier="fast", step="s2", outcome="cut", **news),
        sent(51, "planner", "Emails#1", Delegate(goal=text)),
        *call("c4", "Emails#1", 51, 71, says=text),
        action("w1", 71, "agent", "reply_to_email", agent="Emails#1", content=text),
        Held(time=START + 75, agent="Emails#1", tool="Emails__delete_email", args={}, reason="stale", detail=text),
        sent(80, "Emails#1", "planner", Report(summary=text)),
    ]
    window = {"anchor": 30, "opens": 23, "closes": 58, "time": 71, "reacts_to": ("arrival",)}
    reason = f"The reply was 13 s late: {text}"
    return trace_of(events, [expected("e1", "failed", cause="late", reason=reason, action="w1", **window)], reason)


def save_run(folder, rows, trace=None):
    """A results folder in which every row has `trace`."""
    (folder / "traces").mkdir(parents=True, exist_ok=True)
    if trace:
        trace.save(folder / "traces/one.jsonl")
        facts = {"trace": "traces/one.jsonl", "metrics": measure(trace), "reason": trace.verdict.reason}
        rows = [row.model_copy(update=facts) for row in rows]
    (folder / "results.jsonl").write_text("".join(f"{row.model_dump_json()}\n" for row in rows), encoding="utf-8")
    return folder
