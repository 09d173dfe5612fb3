"""A results folder: one configuration, one writer, and every episode on disk as soon as it ends."""

import json
import os
import platform
import time
from collections.abc import Generator, Iterable
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import metadata
from itertools import zip_longest
from pathlib import Path
from typing import cast

from ...environment.scenarios.scenario import Scenario
from ...protocols.atomic import write_whole
from ...protocols.base import Json, JsonObject
from ...protocols.errors import InputError, OnbeatError
from ...protocols.files import read_text
from ...protocols.trace import Trace
from .rows import RESULTS_FILE, Row, scan_rows
from .stored_scenarios import SCENARIOS, pack_scenario, read_scenario, save_scenario

RUN_VERSION = 1
RUN_FILE = "run.json"
TRACES = "traces"
JUDGE_CACHE = "judge-cache"
_LOCK_FILE = ".lock"
_MAX_RUN_BYTES = 256 * 2**20
_ELSEWHERE = "Give another --out, or delete that folder to start again."


@contextmanager
def locked(folder: Path) -> Generator[None]:
    """Be the folder's only writer. The system lets go of the lock when the process dies, however it dies."""
    import filelock

    lock = filelock.FileLock(folder / _LOCK_FILE, timeout=0)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"{folder}: another run is writing there. Wait for it, or give another --out.") from None
    try:
        yield
    finally:
        lock.release()


def rewrite_rows(folder: Path, rows: Iterable[Row]) -> None:
    """Replace `results.jsonl`, whole or not at all. Hold the lock."""
    write_whole(folder / RESULTS_FILE, b"".join(row.line() for row in rows), sync=True)


def stored_scenario(folder: Path, row: Row) -> Scenario:
    """The scenario that a row's episode was played on."""
    if row.scenario_file is None:
        raise InputError(f"{folder}: there is no copy of scenario {row.scenario_id}, because it could not be read.")
    return read_scenario(inside(folder, row.scenario_file))


def inside(folder: Path, relative: str) -> Path:
    """The path that a results file names, which may not lead out of its folder."""
    if not (folder / relative).resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{folder}: its files name {relative!r:.100}, which lies outside it.")
    return folder / relative


def read_run(folder: Path) -> JsonObject:
    """The folder's `run.json`: its configuration, and the versions and dataset revisions that it was made with."""
    path = folder / RUN_FILE
    text = read_text(path, _MAX_RUN_BYTES)
    try:
        run: JsonObject = json.loads(text)
        is_newer = run["version"] > RUN_VERSION
        is_whole = is_newer or isinstance(run["config"], dict)
    except (ValueError, TypeError, LookupError, RecursionError):
        raise InputError(f"{path}: this is not the record of an onbeat run, or it is damaged. {_ELSEWHERE}") from None
    if is_newer:
        raise InputError(f"{path}: version {run['version']} is newer than this onbeat reads. Upgrade onbeat.")
    if not is_whole:
        raise InputError(f"{path}: it is damaged. {_ELSEWHERE}")
    return run


def fresh_folder(parent: Path) -> Path:
    """A new, empty folder named after the moment."""
    name, number = time.strftime("%Y%m%d-%H%M%S"), 0
    with _writing(parent):
        parent.mkdir(parents=True, exist_ok=True)
        while True:
            folder = parent / (name if (number := number + 1) == 1 else f"{name}-{number}")
            with suppress(FileExistsError):
                folder.mkdir()
                return folder


@contextmanager
def _writing(folder: Path) -> Generator[None]:
    try:
        yield
    except (FileExistsError, NotADirectoryError, PermissionError) as error:
        raise InputError(f"{folder}: can't keep results there ({error.strerror}). Give another --out.") from None
    except OSError as error:
        raise OnbeatError(
            f"{folder}: can't write there ({error.strerror}). The episodes stored so far are safe. "
            "Make room, then run the same command with this folder as --out."
        ) from None


class Store:
    """A row is appended only once its trace and its scenario are in place, so a row on disk is a whole episode."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._results = folder / RESULTS_FILE

    @classmethod
    @contextmanager
    def open(cls, folder: Path, record: JsonObject) -> Generator["Store"]:
        """Begin the run that `record` describes, or take it up again."""
        with ExitStack() as stack:
            with _writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(locked(folder))
                store = cls(folder)
                store._claim(json.loads(json.dumps(record)))
                store._repair()
            yield store

    def _claim(self, record: JsonObject) -> None:
        if (self.folder / RUN_FILE).exists():
            stored, wanted = read_run(self.folder)["config"], record["config"]
            if stored == wanted:
                return
            if difference := _difference(self._with_mended_scenarios(stored, wanted), wanted):
                raise InputError(f"{self.folder} holds a run with another configuration: {difference}. {_ELSEWHERE}")
        elif self._results.exists():
            raise InputError(f"{self.folder} holds results with no {RUN_FILE} to say how they were made. {_ELSEWHERE}")
        document = {"version": RUN_VERSION, **record, "versions": versions()}
        write_whole(self.folder / RUN_FILE, json.dumps(document, indent=1).encode() + b"\n", sync=True)

    def _with_mended_scenarios(self, stored: JsonObject, wanted: JsonObject) -> JsonObject:
        """A file that couldn't be read went by its name. Once it is mended, its true id and split take that place."""
        try:
            old, new = (
                {(split, id) for split, ids in run["scenarios"].items() for id in ids} for run in (stored, wanted)
            )
            conditions = {split: stored["conditions"].get(split, own) for split, own in wanted["conditions"].items()}
        except (LookupError, TypeError, AttributeError):
            return stored
        if len(old) != len(new) or old == new or not self._results.exists():
            return stored
        played: dict[tuple[str, str], bool] = {}
        for row in self.rows():
            key = row.split, row.scenario_id
            played[key] = played.get(key, False) or row.scenario_file is not None
        if any(played.get(key, True) for key in old - new):
            return stored
        return stored | {"scenarios": wanted["scenarios"], "conditions": conditions}

    def _repair(self) -> None:
        """Clear away what a crash left half written."""
        drafts = [*self.folder.glob(f"{RESULTS_FILE}.*.part"), *self.folder.glob(f"{RUN_FILE}.*.part")]
        for draft in drafts + [
            path for name in (TRACES, SCENARIOS) for path in (self.folder / name).rglob("*.[0-9]*.part")
        ]:
            draft.unlink()
        self._results.touch()
        whole = max((end for _, end, _ in scan_rows(self._results)), default=0)
        with self._results.open("r+b") as file:
            file.truncate(whole)
            file.seek(max(0, whole - 1))
            if file.read(1) not in (b"", b"\n"):
                file.write(b"\n")

    def rows(self) -> Iterable[Row]:
        """Every attempt, oldest first."""
        return (row for _, _, row in scan_rows(self._results))

    def has_trace(self, row: Row) -> bool:
        with suppress(OSError):
            return row.trace is not None and (self.folder / row.trace).stat().st_size > 0
        return False

    def has_scenario(self, name: str) -> bool:
        return (self.folder / name).exists()

    def keep_scenario(self, name: str, scenario: Scenario) -> None:
        """Store the scenario, unless it is there already. Refuse it if it differs from the one that is."""
        path = self.folder / name
        with _writing(self.folder):
            if not path.exists():
                save_scenario(path, scenario)
            elif path.read_bytes() != pack_scenario(scenario)[0]:
                raise InputError(
                    f"{self.folder} holds a run on another version of {scenario.source or scenario.id}. {_ELSEWHERE}"
                )

    def add(self, row: Row, trace: Trace | None) -> None:
        with _writing(self.folder):
            if trace and row.trace:
                (self.folder / row.trace).parent.mkdir(parents=True, exist_ok=True)
                trace.save(self.folder / row.trace)
            size = self._results.stat().st_size
            try:
                with self._results.open("ab") as file:
                    file.write(row.line())
            except BaseException:
                os.truncate(self._results, size)
                raise

    def replace_rows(self, rows: Iterable[Row]) -> None:
        with _writing(self.folder):
            rewrite_rows(self.folder, rows)


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("onbeat", "litellm", "pydantic", "anyio"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def _difference(stored: Json, wanted: Json, place: str = "") -> str | None:
    """The first place at which two configurations differ, in words."""
    if stored == wanted:
        return None
    if isinstance(stored, dict) and isinstance(wanted, dict):
        there, here = cast(JsonObject, stored), cast(JsonObject, wanted)
        if place in ("teams", "scenarios") and there.keys() != here.keys():
            return _difference(list(there), list(here), place)
        keys = sorted(there | here, key=lambda key: key == "fingerprint")  # any other key says more
        differences = (_difference(there.get(key), here.get(key), f"{place}.{key}".lstrip(".")) for key in keys)
        return next(filter(None, differences), None)
    if place.endswith(".fingerprint"):
        return f"the code of {place.removesuffix('.fingerprint')} has changed"
    if isinstance(stored, list) and isinstance(wanted, list):
        before, now = cast(list[Json], stored), cast(list[Json], wanted)
        if place.startswith("scenarios.") and len(before) != len(now):
            split = place.removeprefix("scenarios.")
            return f"the scenarios of {split} number {len(before)} there and {len(now)} here, as with another limit"
        for number, (old, new) in enumerate(zip_longest(before, now), start=1):
            if old != new:
                return _difference(old, new, f"{place}[{number}]")
    return f"{place} is {_shown(stored)} there and {_shown(wanted)} here"


def _shown(value: Json) -> str:
    return "unset" if value is None else f"{json.dumps(value, ensure_ascii=False):.100}"
