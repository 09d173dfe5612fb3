"""Holds each write back until the journal has the gate's record of it."""

from typing import Any, cast

from ...protocols.base import Json
from ...protocols.errors import OnbeatError, ToolError
from ...protocols.world import SEND_TO_USER, World
from ..stores.journal import StoredJournal


def write_ahead(world: World, journal: StoredJournal) -> World:
    """A commit also proves that this process still owns the conversation, so one that has lost it can't write."""
    return cast(World, _WriteAhead(world, journal))


class _WriteAhead:
    def __init__(self, world: World, journal: StoredJournal) -> None:
        self._world, self._journal = world, journal
        # A message to the user is an event, and those are shown only after their commit.
        self._harmless = {SEND_TO_USER, *(tool.name for app in world.apps for tool in app.tools if not tool.writes)}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._world, name)

    async def call(self, tool: str, *args: Any, **options: Any) -> Json:
        if tool not in self._harmless:
            try:
                await self._journal.flush()
            except OnbeatError as error:
                raise ToolError(f"The write was not made, since it could not be recorded first. {error}") from None
        return await self._world.call(tool, *args, **options)
