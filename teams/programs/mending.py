"""Lets a program that takes another's place start from the top without doing again what that one did."""

from pydantic import BaseModel, Field

from ...protocols.base import Json
from ..context.calendar_time import DAY
from ..writes.gate import LEDGER_SIZE, Gate

RECENT_SECONDS = 3600.0
DELEGATIONS_KEPT = 60


class Done(BaseModel, defer_build=True):
    signature: str
    time: float
    result: Json = None
    receipt: str = ""
    is_unknown: bool = False


class Lineage(BaseModel, defer_build=True):
    """What the programs of one id share, from the first until one of them runs its course."""

    key: str
    """The keys of their writes begin with it, so the ledger has those."""
    runs: int = 0
    delegated: list[Done] = Field(default_factory=list[Done])
    ended: float = 0.0
    has_failed: bool = False

    def goes_on_at(self, now: float) -> bool:
        """A failed program has no such end, since an outage can put its mending off for any length of time."""
        return self.has_failed or now < self.ended + DAY

    def write_key(self, call: int, signature: str) -> str:
        return f"{self.key}.{self.runs}.{call}.{signature}"

    def done(self, gate: Gate) -> list[Done]:
        return self.delegated + [
            Done(
                signature=entry.key.rpartition(".")[2],
                time=entry.receipt.time,
                result=entry.receipt.result,
                receipt=entry.receipt.id,
                is_unknown=entry.receipt.status == "unknown",
            )
            for entry in gate.entries
            if entry.key.startswith(f"{self.key}.")
        ]

    def remembers_from(self, gate: Gate) -> float:
        """Events before this moment may have been dealt with by writes that the ledger no longer holds."""
        return gate.entries[0].receipt.time if self.runs > 1 and len(gate.entries) >= LEDGER_SIZE else 0.0


def take(inherited: list[Done], signature: str, *, earliest: float) -> Done | None:
    """Each earlier write or delegation stands for one of the new program's."""
    found = next((each for each in inherited if each.signature == signature and each.time >= earliest), None)
    if found:
        inherited.remove(found)
    return found
