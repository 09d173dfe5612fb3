"""A pydantic-ai agent as one of a team's executors. Its writes pass the team's gate, and its usage is counted.

    pip install pydantic-ai-slim
    python recipes/pydantic_ai_executor.py

Both models are scripted, with made-up prices. They show the plumbing and say nothing of model quality.
"""

from pydantic_ai import Agent, ModelRetry, RunContext
from pydantic_ai.messages import ModelMessage, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

from onbeat.environment import ScenarioBuilder
from onbeat.evaluation import evaluate
from onbeat.models import ModelSpec, ScriptedModel, record_usage
from onbeat.protocols import Delegate, ToolCall, ToolError, Usage, World
from onbeat.teams import ExternalExecutor, Limits, Planner, Team

EMAIL = {"recipients": ["noor@example.com"], "subject": "Keys", "content": "They are under the mat."}
TASK = 'Email noor@example.com, with the subject "Keys" and the text "They are under the mat."'


def scripted(messages: list[ModelMessage], _: AgentInfo) -> ModelResponse:
    return ModelResponse([TextPart("Sent.") if messages[1:] else ToolCallPart("send_email", EMAIL)])


# With a real model, write Agent("openai:gpt-5.6-luna") and PRICED = "openai/gpt-5.6-luna", whose price is known.
agent = Agent(FunctionModel(scripted), deps_type=World)
PRICED = ModelSpec(name="scripted/pydantic-ai", input_price=10, output_price=50)


@agent.tool
async def send_email(ctx: RunContext[World], recipients: list[str], subject: str, content: str) -> str:
    """Send an email, and return its id."""
    args = {"recipients": recipients, "subject": subject, "content": content}
    try:
        return str(await ctx.deps.call("Emails__send_email", args))
    except ToolError as error:
        raise ModelRetry(str(error)) from None


async def handle(task: Delegate, world: World) -> str:
    async with agent.iter(task.goal, deps=world) as run:
        async for node in run:
            if Agent.is_call_tools_node(node):  # after each model call, so that a limit can stop the next
                used = node.model_response.usage
                record_usage(PRICED, Usage(input_tokens=used.input_tokens, output_tokens=used.output_tokens))
    return run.result.output if run.result else ""


delegation = [ToolCall(name="delegate", args={"tasks": [{"executor": "Mail", "goal": TASK}]}), ToolCall(name="wait")]
planner = ScriptedModel(lambda request: "I have emailed Noor." if len(request.messages) > 2 else delegation)
team = Team(Planner(planner), [ExternalExecutor("Mail", handle, apps=["Emails"])], limits=Limits(cost=0.10))

if __name__ == "__main__":
    scenario = ScenarioBuilder("keys")
    scenario.user(TASK)
    scenario.expect("Emails.send_email", EMAIL)
    scenario.reply()
    [row] = evaluate(team, scenario.build()).rows
    print(row.verdict, row.reason)
    for part in row.metrics.spend:
        print(f"{part.role}: {part.calls} calls on {part.model}, ${part.cost:.4f}")
