"""Finds scenarios in files, folders and Gaia2's splits, without holding them in memory."""

import itertools
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NoReturn, TypeAlias, cast

from ...protocols.base import Json, JsonObject
from ...protocols.errors import InputError, require
from ...protocols.files import read_text
from ..parsing import MAX_JSON_BYTES, MAX_YAML_BYTES, gc_paused, parse_outline, parse_yaml
from ..phone import suggest
from ..scenarios.scenario import CAPABILITIES, Scenario
from ..validation import validate
from .builder import ScenarioBuilder
from .gaia2 import from_gaia2
from .hub import download_config
from .own_format import from_own_format, from_python_file
from .rows import HEAD_BYTES, Row, jsonl_rows, parquet_rows, peek

GAIA2_SPLITS = (*CAPABILITIES, "agent2agent", "noise")
_IN_FOLDERS = (".json", ".jsonl", ".parquet", ".yaml", ".yml")
# Parsing holds the interpreter's lock anyway, and a file takes several times its size in memory meanwhile.
_ONE_AT_A_TIME = threading.RLock()
_PYTHON = re.compile(r"(.+\.py)(?::(\w+))?", re.DOTALL)


@dataclass(frozen=True)
class ScenarioRef:
    """A scenario that has been found but not read. It can be pickled, and sent to another process."""

    id: str
    loader: Callable[[], Scenario] = field(repr=False, compare=False)
    split: str = "custom"
    family: str = ""
    revision: str = ""
    """The dataset's commit, for a scenario from Hugging Face."""
    a2a: float = 0.0
    noise: bool = False
    """With `a2a`: the conditions that the split implies."""

    def load(self) -> Scenario:
        """Read and validate the scenario. Raises `InputError` for a bad one."""
        try:
            with _ONE_AT_A_TIME, gc_paused():
                return validate(self.loader())
        except OSError as error:
            raise InputError(f"{self.id}: can't read it any more ({error}).") from None

    @classmethod
    def of(cls, scenario: Scenario, split: str | None = None) -> "ScenarioRef":
        return cls(scenario.id, partial(_same, scenario), split or _split_of(scenario.tags), scenario.family)


Source: TypeAlias = str | os.PathLike[str] | Scenario | ScenarioBuilder | ScenarioRef


def load_scenario(source: Source) -> Scenario:
    """The one scenario in a Gaia2 JSON, YAML or Python file."""
    refs = list(load_scenarios(source, limit=2))
    if len(refs) != 1:
        raise InputError(f"{source}: it holds several scenarios. Give one, or read them with load_scenarios().")
    return refs[0].load()


def load_scenarios(sources: Source | Iterable[Source], *, limit: int | None = None) -> Iterator[ScenarioRef]:
    """The scenarios in files, folders and splits such as `gaia2:time`; at most `limit` from each.

    A bad file or row gives a reference whose `load()` raises, so that it still counts.
    """
    if limit is not None and limit < 0:
        raise InputError(f"The limit is {limit}. Give a number of scenarios.")
    one = isinstance(sources, str | os.PathLike | Scenario | ScenarioBuilder | ScenarioRef)
    for source in cast(Iterable[Source], [sources] if one else sources):
        for group in _groups(source):
            yield from itertools.islice(group, limit)


def _groups(source: Source) -> Sequence[Iterable[ScenarioRef]]:
    if isinstance(source, ScenarioBuilder):
        source = source.build()
    if isinstance(source, Scenario | ScenarioRef):
        return [[source if isinstance(source, ScenarioRef) else ScenarioRef.of(source)]]
    text = os.fspath(source)
    if text.lower().startswith("gaia2:"):
        name, _, revision = text.partition(":")[2].partition("@")
        if (name := name.lower()) not in (known := (*GAIA2_SPLITS, "mini", "demo", "all")):
            raise InputError(f"{text}: Gaia2 has no such split. {suggest(name, known)}")
        return [_gaia2_refs(split, revision) for split in (GAIA2_SPLITS if name == "all" else [name])]
    python = _PYTHON.fullmatch(text)
    path = Path(python[1] if python else text)
    if not text or not os.path.exists(path):
        split = text.lower() if text.lower() in GAIA2_SPLITS else "time"
        raise InputError(
            f"{text}: no such file or folder. Check the path, or name a split such as builtin:{split} or gaia2:{split}."
        )
    if not path.is_dir():
        return [_file_refs(path, python[2] if python else None)]
    files = sorted(file for file in path.rglob("*") if _is_scenario_file(file, path))
    if not files:
        raise InputError(f"{text}: this folder holds no scenario files ({', '.join(_IN_FOLDERS)}).")
    return [itertools.chain.from_iterable(map(_file_refs, files))]


def _is_scenario_file(file: Path, folder: Path) -> bool:
    hidden = any(part.startswith((".", "__")) for part in file.relative_to(folder).parts)
    return file.suffix.lower() in _IN_FOLDERS and not hidden and (file.is_file() or not file.exists())


def _gaia2_refs(split: str, revision: str) -> Iterator[ScenarioRef]:
    require("pyarrow", "gaia2")
    commit, paths = download_config("mini" if split in ("agent2agent", "noise") else split, revision)
    a2a = float(split == "agent2agent")
    for row in itertools.chain.from_iterable(map(parquet_rows, paths)):
        yield replace(_row_ref(row), split=f"gaia2:{split}", revision=commit, a2a=a2a, noise=split == "noise")


def _file_refs(path: Path, name: str | None = None) -> Iterator[ScenarioRef]:
    suffix = path.suffix.lower()
    if suffix == ".parquet":
        require("pyarrow", "gaia2")
    try:
        if suffix in (".parquet", ".jsonl"):
            rows = parquet_rows(path) if suffix == ".parquet" else jsonl_rows(path)
            if (first := next(rows, None)) is None:
                raise InputError(f"{path}: it holds no scenarios.")
            yield from map(_row_ref, itertools.chain([first], rows))
            return
        loader = partial(_read_file, path.absolute(), str(path), name)
        found, tags = _peek_file(path) if suffix == ".json" else ("", ())
        if found and tags:
            yield ScenarioRef(found, partial(_nth, loader, 0), _split_of(tags))
            return
        for number, scenario in enumerate(loader()):
            yield replace(ScenarioRef.of(scenario), loader=partial(_nth, loader, number))
    except (InputError, OSError) as error:
        message = str(error) if isinstance(error, InputError) else f"{path}: can't read it ({error.strerror})."
        yield ScenarioRef(path.stem, partial(_refuse, message))


def _peek_file(path: Path) -> tuple[str, tuple[str, ...]]:
    if not path.is_file():
        return "", ()
    with path.open("rb") as file:
        return peek(file.read(HEAD_BYTES))


def _read_file(path: Path, source: str, name: str | None) -> Sequence[Scenario]:
    suffix = path.suffix.lower()
    if suffix == ".py":
        return from_python_file(path, name, source)
    if suffix == ".toml":
        raise InputError(f"{source}: TOML holds no scenario. Give an experiment to `onbeat compare`, a team to --team.")
    if suffix in (".yaml", ".yml"):
        return [_from_data(parse_yaml(read_text(path, MAX_YAML_BYTES), source), source, path.parent)]
    return [_from_data(parse_outline(read_text(path, MAX_JSON_BYTES), source), source, path.parent)]


def _from_data(data: Json, source: str, folder: Path) -> Scenario:
    fields = cast(JsonObject, data) if isinstance(data, dict) else {}
    if "metadata" in fields or str(fields.get("version")).startswith("are_"):
        return from_gaia2(data, source)
    return from_own_format(data, source, folder)


def _row_ref(row: Row) -> ScenarioRef:
    return ScenarioRef(row.id, partial(_load_row, row), _split_of(row.tags))


def _load_row(row: Row) -> Scenario:
    # Always Gaia2's format, which is only data: a downloaded row must never name code to run.
    return from_gaia2(row.read(), row.place)


def _split_of(tags: Iterable[str]) -> str:
    return next((name for tag in tags if (name := tag.strip().lower()) in CAPABILITIES), "custom")


def _same(scenario: Scenario) -> Scenario:
    return scenario


def _nth(loader: Callable[[], Sequence[Scenario]], number: int) -> Scenario:
    return loader()[number]


def _refuse(message: str) -> NoReturn:
    raise InputError(message)
