"""An event graph as text."""

import re
from collections.abc import Iterable

from ...protocols.base import to_json
from .graph import EventGraph, graph_library
from .scenario import ScenarioEvent

MAX_DRAWN = 300
_NODE = re.compile(r"#(\d+)")
_KINDS = {"user": "user", "env": "event", "expected": "expect"}


def draw(graph: EventGraph, width: int = 120) -> list[str]:
    """A line for each event, under its parent. `╾ #n` names a further parent."""
    networkx = graph_library()
    shown = graph.order[:MAX_DRAWN]
    names = {event.id: f"#{number}" for number, event in enumerate(shown, start=1)}
    tree = networkx.DiGraph()
    tree.add_nodes_from(names.values())
    # Only the latest parent carries an event, so that each is drawn once.
    latest = {each.id: max(each.after, key=lambda key: int(names[key][1:])) for each in shown if each.after}
    tree.add_edges_from((names[parent], names[child]) for child, parent in latest.items())
    branches: Iterable[str] = networkx.generate_network_text(tree, vertical_chains=True)
    rows: list[tuple[str, str]] = []
    for branch in branches:
        if not (node := _NODE.search(branch)):
            rows.append((branch, ""))
            continue
        event = shown[int(node[1]) - 1]
        others = [names[key] for key in graph.parents[event.id] if key != latest[event.id]]
        joins = " ╾ " + ", ".join(others[:4] + ["..."] * (len(others) > 4)) if others else ""
        rows.append((branch + joins, _describe(event, graph, names)))
    indent = max(len(branch) for branch, _ in rows)
    lines = [_cut(f"{branch:{indent}}  {text}".rstrip(), max(width, indent + 70)) for branch, text in rows]
    return lines + [f"... and {len(graph.order) - MAX_DRAWN:,} more"] * (len(graph.order) > MAX_DRAWN)


def _describe(event: ScenarioEvent, graph: EventGraph, names: dict[str, str]) -> str:
    minutes, seconds = divmod(graph.due[event.id], 60)
    args = {name: value for name, value in event.args.items() if value not in (None, "", [])}
    is_message = event.ends_turn or event.function == "send_message_to_agent"
    if is_message:
        is_free = event.checks.get("content") == {"any": True}
        what = "(any message)" if is_free else to_json(args.get("content", ""))
    else:
        what = f"{event.app}.{event.function}({', '.join(f'{k}={to_json(v)}' for k, v in args.items())})"
    what = re.sub(r'"\{\{([^{}]+)\}\}"', lambda found: names.get(found[1], found[0]), what)
    kind = "reply" if event.ends_turn else _KINDS[event.kind]
    time = f"{minutes:02.0f}:{'0' * (seconds < 10)}{round(seconds, 1):g}"
    return f"{time}  turn {graph.turn[event.id] + 1}  {kind:6}  {_window(event, graph)}{what}"


def _window(event: ScenarioEvent, graph: EventGraph) -> str:
    """When an expected write counts, in seconds after its latest parent."""
    if event.kind != "expected" or (event.delay <= 1 and not event.comparator and event.at is None):
        return ""
    due, anchor = (event.delay, "") if event.at is None else (graph.due[event.id], " from the start")
    opens, closes = max(0.0, due - event.early), due + event.late
    span = {"before": f"by {closes:g}", "after": f"from {opens:g}"}.get(event.comparator or "", f"{opens:g}-{closes:g}")
    return f"[{span} s{anchor}] "


def _cut(line: str, width: int) -> str:
    return line if len(line) <= width else line[: width - 1] + "…"
