"""A scenario: apps with their starting state, and a graph of events and expected writes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from ...protocols.base import JsonObject
from ...protocols.errors import InputError
from ...protocols.messages import USER
from ...protocols.model import Model

USER_APP = "AgentUserInterface"
SYSTEM_APP = "SystemApp"
CAPABILITIES = ("execution", "search", "adaptability", "time", "ambiguity")


@dataclass(frozen=True)
class AppSetup:
    name: str
    kind: str | type
    """A Gaia2 class name such as `EmailClientV2`, or a custom app's class."""
    state: bytes = b"{}"
    """JSON text, which is parsed only if an episode uses the app."""

    @cached_property
    def parsed(self) -> dict[type, Any]:
        """Where an app's class may keep the checked state, for all of this scenario's episodes."""
        return {}

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return AppSetup, (self.name, self.kind, self.state)


@dataclass(frozen=True)
class ScenarioEvent:
    """A user message, a change in the world, or a write that the agent is expected to make."""

    id: str
    kind: Literal["user", "env", "expected"]
    app: str
    function: str
    args: JsonObject = field(default_factory=dict[str, Any])
    """A whole-string value `{{id}}` or `{{id.key}}` stands for that event's result."""
    after: tuple[str, ...] = ()
    delay: float = 0.0
    """Seconds after the latest of `after`, or after the start. Gaia2 leaves a write untimed up to 1 s."""
    at: float | None = None
    """An absolute due time, in place of `delay`."""
    comparator: Literal["equal", "before", "after"] | None = None
    early: float = 10.0
    late: float = 25.0
    checks: Mapping[str, Any] = field(default_factory=dict[str, Any])
    """Per argument, a model-free check in place of Gaia2's: `{"content": {"contains_all": ["42"]}}`."""

    @property
    def ends_turn(self) -> bool:
        return self.kind == "expected" and (self.app, self.function) == (USER_APP, "send_message_to_user")


@dataclass(frozen=True)
class Forbidden:
    """Any successful call of this tool whose arguments include `args` fails the episode."""

    app: str
    function: str
    args: JsonObject = field(default_factory=dict[str, Any])


@dataclass(frozen=True)
class StateCheck:
    """Must hold when the episode ends. `holds` gets the apps by name."""

    description: str
    holds: Callable[[Mapping[str, Any]], bool]


@dataclass(frozen=True)
class Person:
    """The user or a colleague, who answers when an agent asks."""

    name: str
    knows: Mapping[str, str]
    """What they say, under the words that a question about it would use, with commas between those."""
    addresses: tuple[str, ...]
    delay: float
    questions: int
    """How many they answer. A further one is an ordinary write."""
    model: str | Model | None

    @property
    def is_user(self) -> bool:
        return self.name == USER


@dataclass(frozen=True)
class NoiseMaterial:
    tool_names: Mapping[str, str] = field(default_factory=dict[str, str])
    tool_descriptions: Mapping[str, str] = field(default_factory=dict[str, str])
    apps: tuple[AppSetup, ...] = ()


@dataclass(frozen=True)
class Scenario:
    id: str
    apps: tuple[AppSetup, ...]
    events: tuple[ScenarioEvent, ...]
    start_time: float = 1728975600.0
    duration: float = 1800.0
    seed: int = 0
    tags: tuple[str, ...] = ()
    family: str = ""
    """Scenarios made from one template share a family, and statistics treat them as one cluster."""
    forbidden: tuple[Forbidden, ...] = ()
    final: tuple[StateCheck, ...] = ()
    noise: NoiseMaterial = field(default_factory=NoiseMaterial)
    source: str = ""
    """Where it came from, for error messages."""
    background: tuple[ScenarioEvent, ...] = ()
    """Changes in the world that no verdict waits for. Their parents may be any events."""
    people: tuple[Person, ...] = ()
    timezone: str | None = None
    """An IANA name, for the times that agents read and write. Without one they are UTC."""

    def error(self, problem: str, event: ScenarioEvent | None = None) -> InputError:
        """An error that names the file and the event."""
        place = f", event '{event.id}'" if event else ""
        return InputError(f"{self.source or self.id}{place}: {problem}")
