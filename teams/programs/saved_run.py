"""What the journal holds of a program between two steps."""

import base64
import zlib

from pydantic import BaseModel, Field

from ...protocols.base import JsonObject
from .calls import Request
from .mending import Done, Lineage
from .sandbox import Paused, sandbox_version


class Run(BaseModel, defer_build=True):
    code: str
    """The signature of its source."""
    lineage: Lineage
    task_began: float
    version: str = ""
    dump: str = ""
    ending: int = 0
    requests: dict[int, Request] = Field(default_factory=dict[int, Request])
    feeds: list[int] = Field(default_factory=list[int])
    inherited: list[Done] = Field(default_factory=list[Done])
    has_caught_up: bool = False
    windows: JsonObject = Field(default_factory=dict)
    printed: str = ""

    def pack(self, paused: Paused) -> None:
        self.dump, self.ending = base64.b64encode(zlib.compress(paused.dump, 1)).decode(), paused.ending
        self.version = sandbox_version()

    def unpack(self) -> Paused:
        """Raises `ValueError` with the reason why it can't be resumed."""
        if self.version != sandbox_version():
            raise ValueError(f"it was paused in Monty {self.version}, not {sandbox_version()}")
        try:
            return Paused(zlib.decompress(base64.b64decode(self.dump)), self.ending)
        except (ValueError, zlib.error):
            raise ValueError("its saved state is damaged") from None
