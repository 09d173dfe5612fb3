"""The garbage collector belongs to the host. Only onbeat's own commands and workers let onbeat tune it."""

import gc
from collections.abc import Generator
from contextlib import contextmanager

_owned = False


def is_ours() -> bool:
    return _owned


@contextmanager
def own_collector() -> Generator[None]:
    """For a process that onbeat started, or that runs one of its commands."""
    global _owned
    before, _owned = _owned, True
    try:
        yield
    finally:
        _owned = before


@contextmanager
def gc_paused() -> Generator[None]:
    """For work that makes a great many short-lived containers, which would set off full collections for nothing."""
    if pauses := _owned and gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if pauses:
            gc.enable()
