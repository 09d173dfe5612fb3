"""Opens what a conversation writes about itself: its trace file and its spans."""

import os
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from ...protocols.events import Event
from ...protocols.trace import TraceHeader
from ...protocols.world import World
from ...teams.spec.team import Team
from .trace_file import TraceFile

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider


class Records:
    def __init__(self, trace: str | os.PathLike[str] | None, tracer_provider: "TracerProvider | None") -> None:
        self._wanted_trace, self._tracer_provider = trace, tracer_provider
        self._writers: list[Callable[[Event], None]] = []
        self.trace_path: Path | None = None

    def open(self, conversation: str, team: Team, world: World, cleanup: AsyncExitStack) -> None:
        if self._wanted_trace is not None:
            apps = [app.model_dump(mode="json") for app in world.apps if app.access != "system"]
            header = TraceHeader(
                start_time=world.clock.now(),
                team=team.name,
                stand_in=any(getattr(model, "stand_in", False) for model in team.models().values()),
                settings={"conversation": conversation, "timezone": str(world.timezone), "apps": apps},
            )
            trace = TraceFile(self._wanted_trace, header)
            self.trace_path = trace.path
            self._writers.append(trace.write)
            cleanup.callback(trace.close)
        # A host that has set OpenTelemetry up has also imported it.
        if self._tracer_provider or "opentelemetry.trace" in sys.modules:
            from .spans import Spans, configured_provider

            if provider := self._tracer_provider or configured_provider():
                spans = Spans(provider, conversation, team.name, world.clock.now)
                self._writers.append(spans.record)
                cleanup.callback(spans.close)

    def write(self, event: Event) -> None:
        for write in self._writers:
            write(event)
