"""How the silent apps looked when a timed request came, for a program that is written a minute later."""

from collections.abc import Sequence

from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_attempt

from ...protocols.base import Json, JsonObject
from ...protocols.context import using_context
from ...protocols.errors import ToolError
from ...protocols.messages import Notice
from ...protocols.model import Tool
from ..context.calendar_time import sounds_timed
from ..context.hooks import Hooks
from ..context.mailbox import Wakeup
from ..context.run_context import RunContext
from ..spec.roles import Role
from .pages import read_pages
from .reads import Reads

AGENT = "baseline"
"""Whose reads they are in the trace."""
MOST_PAGES = 20


class Baselines:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._taken: dict[str, tuple[float, list[Json]]] = {}
        self._request: Notice | None = None
        self._wakeup = Wakeup()

    def hear(self, request: Notice) -> None:
        if sounds_timed(request.text):
            self._request = request
            self._wakeup.wake()

    async def keep(self, reads: Sequence[tuple[Tool, Role]]) -> None:
        """Make these reads for each timed request, beside the first model call."""
        while True:
            while not self._request:
                await self._wakeup.wait()
            request, self._request = self._request, None
            self._taken.clear()
            with using_context(self._context.context_for(request)):
                for tool, role in reads:
                    try:
                        self._taken[tool.name] = request.time, await self._read(tool, role)
                    except ToolError:
                        continue  # a feed with no baseline starts from its own first look
                    except Exception as error:
                        self._context.fail(AGENT, error)

    def pages(self, tool: str, args: JsonObject, since: float) -> list[Json] | None:
        """Every page of this read as it was at `since` or the request before it, if that is known."""
        time, pages = self._taken.get(tool, (0.0, None))
        query = {key: value for key, value in args.items() if key not in ("offset", "limit")}
        if pages is None or time > since + 1:
            return None
        return pages if self._context.world.check(tool, query) == self._context.world.check(tool, {}) else None

    async def _read(self, tool: Tool, role: Role) -> list[Json]:
        reads = Reads(self._context, AGENT, list, Hooks(role.team.hooks))
        retrying = AsyncRetrying(retry=retry_if_exception_type(ToolError), stop=stop_after_attempt(3), reraise=True)
        return await read_pages(lambda name, args: retrying(reads.fetch, name, args), tool, {}, MOST_PAGES)


def silent_reads(role: Role) -> list[tuple[Tool, Role]]:
    """The reads that need no argument, of the silent apps that a program of this role or its staff could follow."""
    apps = [app for app in role.apps if app.silent] if role.uses("programs") else []
    own = [(tool, role) for app in apps for tool in app.tools if not (tool.writes or tool.parameters.get("required"))]
    below = [read for member in role.staff.values() for read in silent_reads(member)]
    return list({tool.name: (tool, holder) for tool, holder in own + below}.values())
