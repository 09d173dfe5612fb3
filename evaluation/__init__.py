"""Scores teams on scenarios, compares them, and reports on it."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .analysis.blaming import blame
    from .analysis.forking import fork
    from .analysis.replaying import replay
    from .figures.diff import diff
    from .mixes.searching import search
    from .results.results import Results
    from .results.rows import Row
    from .sweeps.experiment import Experiment
    from .sweeps.merging import merge
    from .sweeps.progress import RunProgress
    from .sweeps.running import compare, compare_async, evaluate, evaluate_async

__all__ = [
    "Experiment",
    "Results",
    "Row",
    "RunProgress",
    "blame",
    "compare",
    "compare_async",
    "diff",
    "evaluate",
    "evaluate_async",
    "fork",
    "merge",
    "replay",
    "search",
]

# Imported on first use, so that reading results doesn't load the teams and the simulation.
_HOMES = {
    "Experiment": "sweeps.experiment",
    "RunProgress": "sweeps.progress",
    "Results": "results.results",
    "Row": "results.rows",
    "blame": "analysis.blaming",
    "fork": "analysis.forking",
    "compare": "sweeps.running",
    "compare_async": "sweeps.running",
    "evaluate": "sweeps.running",
    "evaluate_async": "sweeps.running",
    "diff": "figures.diff",
    "merge": "sweeps.merging",
    "search": "mixes.searching",
    "replay": "analysis.replaying",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
