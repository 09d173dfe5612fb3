"""Shorthand for tests that call a model directly."""

from onbeat.environment.simulation.clock import simulate
from onbeat.models import ModelSpec, connect
from onbeat.protocols import ChatMessage, ModelError, ModelRequest, Tool, current_clock

WEATHER = Tool(name="get_weather", parameters={"type": "object", "properties": {"city": {"type": "string"}}})


def system(text):
    return ChatMessage(role="system", content=text)


def user(text):
    return ChatMessage(role="user", content=text)


def assistant(text="", *calls):
    return ChatMessage(role="assistant", content=text, tool_calls=calls)


def result(call_id, text):
    return ChatMessage(role="tool", tool_call_id=call_id, content=text)


def said(reply):
    """The reply as history, with a result for each of its calls."""
    spoken = ChatMessage(role="assistant", **reply.model_dump(include={"content", "tool_calls", "provider_data"}))
    return [spoken, *(result(call.id, "mild") for call in reply.tool_calls)]


def request(messages=None, tools=(WEATHER,), **settings):
    return ModelRequest([user("Weather in Oslo?")] if messages is None else messages, tools, **settings)


def timed(model, *args, **settings):
    """The reply, or the `ModelError`, and the simulated seconds that the call took."""

    async def main():
        try:
            outcome = await (connect(model) if isinstance(model, ModelSpec) else model).complete(
                request(*args, **settings)
            )
        except ModelError as error:
            outcome = error
        return outcome, current_clock().now()

    return simulate(main, timeout=120)


def ask(model, *args, **settings):
    outcome, _ = timed(model, *args, **settings)
    if isinstance(outcome, ModelError):
        raise outcome
    return outcome


def ignore(text):
    """An `on_text` that makes a call stream."""
