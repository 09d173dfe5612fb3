"""What a program asks the quick model about free text, and the quick model's answers."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import cast

from ....protocols.base import Json, JsonObject
from ...plans.feeds import EachEvent, Event, Filter, SoFar
from ...plans.parts import Outline
from ...plans.progress import holds
from ...plans.values import Computed, Node, Sought, nodes_in

_MISTAKES = (LookupError, ValueError, TypeError, AttributeError)


def question(outline: Outline, node: Node) -> str:
    return f"Read this, and give part {outline.numbers[node]} of the plan as `answer`."


def asked_with(node: Computed) -> tuple[Filter, SoFar] | None:
    """If this is read from one event's text, the test on that text whose question asks for it too."""
    for events in (leaf for leaf in _leaves(node, set()) if isinstance(leaf, SoFar)):
        feed = cast("Event | EachEvent", events.occurrence).feed
        test = next((test for test in reversed(feed.filters) if test.free_text), None)
        if test is not None and all(leaf is events for leaf in _leaves(node, set(nodes_in(test.inputs)))):
            return test, events
    return None


def _leaves(node: Node, known: set[Node]) -> Iterator[Node]:
    for part in node.parts():
        if part not in known:
            yield from _leaves(part, known) if isinstance(part, Computed) and not part.free_text else [part]


def answer(outline: Outline, asked: str, about: list[Json]) -> tuple[JsonObject, bool]:
    """The reply, and whether it is a value that no read showed. With no `answer`, the text doesn't say."""
    node = outline.nodes[int(re.findall(r"\d+", asked)[0])]
    if isinstance(node, Sought):
        return {"answer": node.value} if not about or holds(about, node.value) else {}, not about
    with suppress(*_MISTAKES):
        if isinstance(node, Computed):
            return {"answer": node.function(*about)}, False
        if isinstance(node, Filter) and (verdict := node.test(*about)):
            meaning = {"meaning": verdict} if node.gives_meaning else {}
            return {"answer": {"said": _said(outline, node, about), **meaning}}, False
    return {}, False


def _said(outline: Outline, test: Filter, about: list[Json]) -> JsonObject:
    record, *inputs = about
    given = {node: known for node, known in zip(test.inputs, inputs, strict=True) if isinstance(node, Node)}

    def worked_out(data: Json) -> Json:
        if isinstance(data, SoFar):
            return [record]
        if isinstance(data, Node):
            return given[data] if data in given else cast(Computed, data).function(*worked_out(vars(data)["inputs"]))
        return [worked_out(item) for item in cast("list[Json]", data)] if isinstance(data, list | tuple) else data

    said: JsonObject = {}
    for number, node in enumerate(outline.nodes):
        if isinstance(node, Computed) and node.free_text and (found := asked_with(node)) and found[0] is test:
            with suppress(*_MISTAKES):
                said[str(number)] = worked_out(node)
    return said
