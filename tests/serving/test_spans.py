import subprocess
import sys

import anyio
import pytest
from live_support import call, delegate
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
from opentelemetry.trace import SpanKind, StatusCode

from onbeat.environment import read, simulate
from onbeat.models import ScriptedModel
from onbeat.protocols import ModelError
from onbeat.serving import Conversation
from onbeat.teams import Executor, Planner, Team


@read
async def look_up(name: str) -> str:
    await anyio.sleep(3)
    return "private result"


def spans_of(team, body):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))

    async def main():
        async with Conversation(team, [look_up], id="c1", tracer_provider=provider) as chat:
            with provider.get_tracer("host").start_as_current_span("request"):
                await body(chat)

    simulate(main, start=1_800_000_000)
    return exporter.get_finished_spans()


def paths(spans):
    by_id = {span.context.span_id: span for span in spans}

    def path(span):
        return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

    return {path(span): span for span in spans}


def test_spans_nest_along_the_delegation_tree_under_the_conventions_and_hold_no_content():
    script = {
        "planner": [delegate("office", "private goal"), "private answer"],
        "office": [delegate("Tools", "private goal"), "private report"],
        "Tools": [call("Tools__look_up", name="private argument"), "private report"],
    }
    model = ScriptedModel(script, latency=2, name="gemini/flash")
    team = Team(Planner(model), [Team(Planner(model), [Executor("Tools", model)], name="office")], name="desk")
    spans = spans_of(team, lambda chat: chat.ask("private question"))
    found = paths(spans)
    top = "request > invoke_agent desk"
    middle = f"{top} > invoke_agent office"
    bottom = f"{middle} > invoke_agent Tools"
    agents, tool = [top, middle, bottom], f"{bottom} > execute_tool Tools__look_up"
    assert found.keys() == {"request", *agents, *(f"{agent} > chat flash" for agent in agents), tool}
    assert found[tool].end_time - found[tool].start_time == 3 * 10**9
    chat = found[f"{bottom} > chat flash"]
    assert (chat.kind, chat.attributes["gen_ai.provider.name"]) == (SpanKind.CLIENT, "gcp.gemini")
    assert chat.attributes["gen_ai.usage.input_tokens"] > 0 and chat.attributes["gen_ai.conversation.id"] == "c1"
    used = {key for span in spans for key in span.attributes if key.startswith("gen_ai.")}
    assert used <= {value for value in vars(gen_ai_attributes).values() if isinstance(value, str)}
    assert not any("private" in span.to_json() for span in spans)


def test_a_fault_is_an_error_and_closing_ends_open_spans():
    async def body(chat):
        await chat.ask("Hi.")
        chat.send("Hi again.")
        await anyio.sleep(5)

    spans = spans_of(Team(Planner(ScriptedModel([ModelError("down", "auth"), call("wait")]), apps="*")), body)
    failed, interrupted = (span for span in spans if span.name == "invoke_agent team")
    assert (failed.status.status_code, failed.attributes["error.type"]) == (StatusCode.ERROR, "failed")
    assert interrupted.attributes["onbeat.status"] == "interrupted"


@pytest.mark.slow
def test_spans_are_off_until_the_host_sets_a_provider():
    code = """
import sys
from onbeat.models import ScriptedModel
from onbeat.serving import ask
from onbeat.teams import preset
team = preset("single", ScriptedModel(lambda request: "Hello."))
ask(team, "Hi.")
assert "opentelemetry" not in sys.modules
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider, export
trace.set_tracer_provider(provider := TracerProvider())
provider.add_span_processor(export.SimpleSpanProcessor(export.ConsoleSpanExporter(formatter=lambda s: s.name + ";")))
ask(team, "Hi.")
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "chat scripted;invoke_agent single;", done.stderr
