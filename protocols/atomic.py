"""Writes a file whole or not at all."""

import os
from collections.abc import Generator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def drafting(path: Path, *, overwrite: bool = True) -> Generator[Path]:
    """A path to write to, whose file takes the place of `path` if the block ends well.

    Without `overwrite`, the first of several writers wins and the others get an `OSError`.
    A killed process leaves `NAME.DIGITS.part` behind.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{int.from_bytes(os.urandom(6))}.part")
    try:
        yield draft
        if overwrite:
            draft.replace(path)
        else:
            os.link(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes | str, *, sync: bool = False, overwrite: bool = True) -> None:
    """Text is written as UTF-8. With `sync`, the file is also whole after a power cut."""
    with drafting(path, overwrite=overwrite) as draft, draft.open("wb") as file:
        file.write(content.encode(errors="replace") if isinstance(content, str) else content)
        if sync:
            file.flush()
            os.fsync(file.fileno())
