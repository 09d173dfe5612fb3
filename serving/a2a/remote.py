"""A remote A2A agent as one of a team's executors."""

import asyncio
import contextlib
import os
import secrets
from collections.abc import AsyncGenerator
from dataclasses import dataclass, field
from datetime import datetime
from urllib.parse import urlsplit, urlunsplit

import anyio
import httpx
from a2a.client import AgentCardResolutionError, Client, ClientConfig, create_client
from a2a.helpers import get_data_parts, get_text_parts, new_message, new_text_part
from a2a.types import CancelTaskRequest, GetTaskRequest, Part, Role, SendMessageRequest, StreamResponse, Task, TaskState

from ...protocols.base import JsonObject, to_json
from ...protocols.errors import InputError, ModelError
from ...protocols.messages import Delegate, Report, ReportStatus
from ...protocols.world import World
from ..addresses import is_loopback
from .data import data_part, plain_data

MAX_ANSWER_BYTES = 4 * 2**20
_POLL_SECONDS = 0.5
_CANCEL_SECONDS = 2.0
_ENDINGS: dict[int, tuple[ReportStatus, str]] = {
    TaskState.TASK_STATE_COMPLETED: ("done", ""),
    TaskState.TASK_STATE_FAILED: ("failed", ""),
    TaskState.TASK_STATE_REJECTED: ("failed", "The agent rejected the task. "),
    TaskState.TASK_STATE_CANCELED: ("failed", "The task was cancelled on the agent's side. "),
    TaskState.TASK_STATE_AUTH_REQUIRED: ("failed", "The agent wants a sign-in that onbeat can't give. "),
    TaskState.TASK_STATE_INPUT_REQUIRED: ("partial", "The agent stopped to ask; delegate again with the answer. "),
}
_WAITING = (TaskState.TASK_STATE_AUTH_REQUIRED, TaskState.TASK_STATE_INPUT_REQUIRED)


@dataclass
class _Progress:
    """The remote task as far as its updates have told it."""

    task_id: str = ""
    state: int = TaskState.TASK_STATE_UNSPECIFIED
    note: list[Part] = field(default_factory=list[Part])
    artifacts: dict[str, list[Part]] = field(default_factory=dict[str, list[Part]])
    size: int = 0

    def update(self, response: StreamResponse) -> None:
        self.size += response.ByteSize()
        if self.size > MAX_ANSWER_BYTES:
            raise ValueError(f"its answer is larger than {MAX_ANSWER_BYTES // 2**20} MB")
        match response.WhichOneof("payload"):
            case "message":
                self.state, self.note = TaskState.TASK_STATE_COMPLETED, list(response.message.parts)
            case "task":
                self.replace(response.task)
            case "status_update":
                status = response.status_update.status
                self.state, self.note = status.state, list(status.message.parts)
            case "artifact_update":
                artifact = response.artifact_update.artifact
                before = self.artifacts.get(artifact.artifact_id, []) if response.artifact_update.append else []
                self.artifacts[artifact.artifact_id] = [*before, *artifact.parts]
            case _:
                pass

    def replace(self, task: Task) -> None:
        self.task_id, self.state, self.note = task.id, task.status.state, list(task.status.message.parts)
        self.artifacts = {artifact.artifact_id: list(artifact.parts) for artifact in task.artifacts}

    def report(self, secret: str) -> Report:
        status, preface = _ENDINGS[self.state]
        groups = [*self.artifacts.values(), self.note]
        texts = dict.fromkeys(filter(None, ("".join(get_text_parts(parts)) for parts in groups)))
        data = [value for parts in groups[:-1] or groups for value in get_data_parts(parts)]
        report = Report(
            status=status, summary=preface + "\n".join(texts), result=plain_data(data[-1]) if data else None
        )
        return Report.model_validate_json(report.model_dump_json().replace(secret, "TOKEN"))


@dataclass(frozen=True)
class RemoteAgent:
    """The `handle` of an `ExternalExecutor`. Each delegation is one A2A task, whose wall time the clock is charged."""

    name: str
    url: str = field(repr=False)
    lends_apps: bool
    token_env: str | None
    timeout: float

    async def __call__(self, task: Delegate, world: World) -> Report:
        secret = secrets.token_urlsafe(32)
        async with self._tools(world, secret) as endpoint:
            parts = _briefing(task, world, endpoint)
            return (await world.clock.outside(lambda: self._run(parts), timed=True)).report(secret)

    @contextlib.asynccontextmanager
    async def _tools(self, world: World, secret: str) -> AsyncGenerator[str | None]:
        """An MCP endpoint that lasts as long as the delegation. Its calls pass the team's gate like any other."""
        if not self.lends_apps:
            yield None
            return
        from ..mcp_server import ToolBridge

        bridge = ToolBridge()
        failure = None
        async with bridge.listening(world.clock, path=f"/{secret}/mcp") as url, anyio.create_task_group() as tasks:
            tasks.start_soon(bridge.attend, world)
            try:
                yield url
            except Exception as error:  # raised below, so that the task group doesn't wrap it
                failure = error
            finally:
                bridge.close("This task is over.")
                tasks.cancel_scope.cancel()
        if failure:
            raise failure

    async def _run(self, parts: list[Part]) -> _Progress:
        timeout = httpx.Timeout(30, read=None)
        async with httpx.AsyncClient(headers=self._headers(), timeout=timeout, event_hooks=self._hooks()) as http:
            try:
                async with asyncio.timeout(self.timeout):
                    return await _follow(await _connect(self.url, http), parts)
            except TimeoutError:
                raise ModelError(f"The A2A agent '{self.name}' took over {self.timeout:g} s.", "timeout") from None
            except Exception as error:
                detail = str(error).replace(self.url.rstrip("/"), "URL")[:300]
                raise ModelError(f"The A2A agent '{self.name}' failed: {detail or type(error).__name__}") from None

    def _headers(self) -> dict[str, str]:
        if self.token_env is None:
            return {}
        token = os.environ.get(self.token_env, "").strip()
        if not token or not all("!" <= letter <= "~" for letter in token):
            raise ModelError(f"The A2A agent '{self.name}' needs its token in {self.token_env}.", "auth")
        return {"Authorization": f"Bearer {token}"}

    def _hooks(self) -> JsonObject:
        """An agent card says where to call. The task and the token go to no host but the one that was named."""
        named = httpx.URL(self.url)

        async def stay(request: httpx.Request) -> None:
            same = request.url.host == named.host or (is_loopback(request.url.host) and is_loopback(named.host))
            if not same or (named.scheme == "https" and request.url.scheme != "https"):
                raise InputError(f"its card points to {request.url.scheme}://{request.url.host}; give that address")

        return {"request": [stay]}


async def _connect(url: str, http: httpx.AsyncClient) -> Client:
    """`url` is the agent's address or its card's. Agents older than A2A 0.3 keep their card under another name."""
    config, address = ClientConfig(httpx_client=http), urlsplit(url)
    if address.path.rstrip("/").endswith((".json", "/v1/card")):
        folder, _, card = address.path.rstrip("/").rpartition("/")
        base = urlunsplit((address.scheme, address.netloc, folder, "", ""))
        return await create_client(base, config, relative_card_path=f"{card}?{address.query}".rstrip("?"))
    try:
        return await create_client(url, config)
    except AgentCardResolutionError as error:
        if error.status_code != 404:
            raise
        with contextlib.suppress(AgentCardResolutionError):
            return await create_client(url, config, relative_card_path="/.well-known/agent.json")
        raise


async def _follow(client: Client, parts: list[Part]) -> _Progress:
    progress = _Progress()
    try:
        request = SendMessageRequest(message=new_message(parts, role=Role.ROLE_USER))
        async for response in client.send_message(request):
            progress.update(response)
            if progress.state in _ENDINGS:
                break
        while progress.state not in _ENDINGS:  # a stream may end before its task does
            if not progress.task_id:
                raise ValueError("it answered with neither a task nor a message")
            await asyncio.sleep(_POLL_SECONDS)
            progress.size = 0
            progress.update(StreamResponse(task=await client.get_task(GetTaskRequest(id=progress.task_id))))
        return progress
    finally:
        if progress.task_id and (progress.state not in _ENDINGS or progress.state in _WAITING):
            with contextlib.suppress(Exception):
                await asyncio.wait_for(client.cancel_task(CancelTaskRequest(id=progress.task_id)), _CANCEL_SECONDS)


def _briefing(task: Delegate, world: World, endpoint: str | None) -> list[Part]:
    """The task twice: in words for a model, and as data for a program."""

    def when(moment: float) -> str:
        return datetime.fromtimestamp(moment, world.timezone).isoformat(timespec="seconds")

    data = {
        "facts": task.facts or None,
        "now": when(world.clock.now()),
        "deadline": None if task.deadline is None else when(task.deadline),
        "result_schema": task.result_schema,
        "mcp_url": endpoint,
    }
    labels = {
        "facts": "Facts",
        "now": "The time is",
        "deadline": "Finish by",
        "result_schema": "Give the result as JSON that fits",
        "mcp_url": "Your tools for this task are on this MCP server (streamable HTTP)",
    }
    given = {key: value for key, value in data.items() if value is not None}
    lines = [f"{labels[key]}: {value if isinstance(value, str) else to_json(value)}" for key, value in given.items()]
    return [new_text_part("\n".join([task.goal, "", *lines])), data_part({"goal": task.goal, **given})]
