"""The HTTP job in the OpenAI Agents SDK, through chat completions, with its tracing off."""

import asyncio
import sys

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from http_job import TASK, check, look_up, measure
from openai import AsyncOpenAI

url, mode = sys.argv[1:]
set_tracing_disabled(True)
model = OpenAIChatCompletionsModel("loopback", AsyncOpenAI(base_url=url, api_key="none"))
agent = Agent("assistant", model=model, tools=[function_tool(look_up)])


async def job():
    if mode != "streamed":
        return (await Runner.run(agent, TASK)).final_output
    events = (event.data async for event in Runner.run_streamed(agent, TASK).stream_events() if hasattr(event, "data"))
    return "".join([event.delta async for event in events if event.type == "response.output_text.delta"])


if mode == "cold":
    check(asyncio.run(job()))
    print("{}")
else:
    asyncio.run(measure(job))
