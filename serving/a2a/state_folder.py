"""The folder in which `onbeat serve --state` keeps its files."""

from hashlib import sha256
from pathlib import Path

from ...protocols.errors import InputError
from ...protocols.logs import log
from ..hosting.host import import_journal, open_store
from ..stores.store import IdTaken

_JOURNALS = "[0-9a-f]" * 32 + ".sqlite"


def file_stem(context: str) -> str:
    """Clients choose context ids, so one never becomes a path."""
    return sha256(context.encode(errors="replace")).hexdigest()[:32]


def trace_path(folder: Path, context: str) -> Path:
    return folder / f"{file_stem(context)}.jsonl"


async def take_in_journals(location: str, folder: Path | None) -> None:
    """Import those of the folder's one-conversation journals that the store lacks. The files stay as they are."""
    store, _ = await open_store(location)
    try:
        known = set(map(file_stem, await store.conversations())) if folder else set[str]()
        for journal in sorted(folder.glob(_JOURNALS)) if folder else ():
            try:
                if journal.stem not in known:
                    await import_journal(store, journal)
            except IdTaken:  # by another replica, just now
                continue
            except InputError as error:
                log.warning("a journal could not be imported", error=str(error))
    finally:
        await store.aclose()
