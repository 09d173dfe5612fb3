"""The ASGI app that offers conversations over A2A's JSON-RPC binding."""

import contextlib
from collections.abc import AsyncGenerator
from importlib.metadata import version

from a2a.server.context import ServerCallContext
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill, Task
from a2a.utils.constants import (
    AGENT_CARD_WELL_KNOWN_PATH,
    PROTOCOL_VERSION_0_3,
    PROTOCOL_VERSION_1_0,
    TransportProtocol,
)
from starlette.applications import Starlette
from starlette.types import ASGIApp

from ..http import Guard
from .contexts import Contexts
from .tasks import Intake, TeamExecutor

MAX_STORED_TASKS = 2000
MAX_STORED_BYTES = 64 * 2**20
_PARKED_SECONDS = 60.0


class RecentTasks(InMemoryTaskStore):
    """Forgets the tasks that have gone longest without a change, so that a server's memory stays bounded."""

    def __init__(self) -> None:
        super().__init__()
        self._recent: dict[str, tuple[int, ServerCallContext]] = {}
        self._bytes = 0

    async def save(self, task: Task, context: ServerCallContext) -> None:
        await super().save(task, context)
        before, _ = self._recent.pop(task.id, (0, context))
        self._recent[task.id] = (size := task.ByteSize()), context
        self._bytes += size - before
        while len(self._recent) > MAX_STORED_TASKS or (self._bytes > MAX_STORED_BYTES and len(self._recent) > 1):
            size, owner = self._recent.pop(oldest := next(iter(self._recent)))
            self._bytes -= size
            await self.delete(oldest, owner)


def build_app(contexts: Contexts, name: str, description: str, url: str, token: str | None, max_bytes: int) -> ASGIApp:
    card = _card(name, description, url, secured=token is not None)
    handler = DefaultRequestHandler(
        TeamExecutor(contexts),
        RecentTasks(),
        card,
        request_context_builder=Intake(contexts),
        interrupted_task_timeout=_PARKED_SECONDS,
    )

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncGenerator[None]:
        async with contexts.running(), contextlib.aclosing(handler):
            yield

    routes = [*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/", enable_v0_3_compat=True)]
    app = Starlette(routes=routes, lifespan=lifespan)
    # The card is public because it is how a client learns that it needs a token.
    return Guard(app, url, token, max_bytes, public_paths=[AGENT_CARD_WELL_KNOWN_PATH])


def _card(name: str, description: str, url: str, *, secured: bool) -> AgentCard:
    bindings = [
        AgentInterface(url=url, protocol_binding=TransportProtocol.JSONRPC.value, protocol_version=spoken)
        for spoken in (PROTOCOL_VERSION_1_0, PROTOCOL_VERSION_0_3)
    ]
    card = AgentCard(
        name=name,
        description=description,
        version=version("onbeat"),
        supported_interfaces=bindings,
        capabilities=AgentCapabilities(streaming=True),
        default_input_modes=["text/plain", "application/json", "image/*", "application/pdf"],
        default_output_modes=["text/plain", "application/json"],
        skills=[AgentSkill(id="assist", name=name, description=description, tags=["assistant"])],
    )
    if secured:
        card.security_schemes["token"].http_auth_security_scheme.scheme = "Bearer"
        card.security_requirements.add().schemes["token"].SetInParent()
    return card
