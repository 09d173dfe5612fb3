"""A results folder: one writer, and every episode on disk as soon as it ends."""

import json
import os
import platform
import time
from collections.abc import Generator, Iterable
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path

from ...environment.scenarios.scenario import Scenario
from ...protocols.base import JsonObject
from ...protocols.errors import InputError, OnbeatError
from ...protocols.files import read_text, write_whole
from ...protocols.trace import Trace
from .rows import RESULTS_FILE, Row, scan_rows
from .stored_scenarios import SCENARIOS, is_same_scenario, pack_scenario, read_scenario, save_scenario

RUN_VERSION = 1
RUN_FILE = "run.json"
TRACES = "traces"
JUDGE_CACHE = "judge-cache"
_LOCK_FILE = ".lock"
_MAX_RUN_BYTES = 256 * 2**20
ELSEWHERE = "Give another --out, or delete that folder to start again."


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
        raise InputError(f"{path}: this is not the record of an onbeat run, or it is damaged. {ELSEWHERE}") from None
    if is_newer:
        raise InputError(f"{path}: version {run['version']} is newer than this onbeat reads. Upgrade onbeat.")
    if not is_whole:
        raise InputError(f"{path}: it is damaged. {ELSEWHERE}")
    return run


def fresh_folder(parent: Path) -> Path:
    """A new, empty folder named after the moment."""
    name, number = time.strftime("%Y%m%d-%H%M%S"), 0
    with writing(parent):
        parent.mkdir(parents=True, exist_ok=True)
        while True:
            folder = parent / (name if (number := number + 1) == 1 else f"{name}-{number}")
            with suppress(FileExistsError):
                folder.mkdir()
                return folder


@contextmanager
def writing(folder: Path) -> Generator[None]:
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
        self.run: JsonObject | None = read_run(folder) if (folder / RUN_FILE).exists() else None
        """Its `run.json`; None for a new folder."""
        if self.run is None and self._results.exists():
            raise InputError(f"{folder} holds results with no {RUN_FILE} to say how they were made. {ELSEWHERE}")

    @classmethod
    @contextmanager
    def open(cls, folder: Path) -> Generator["Store"]:
        with ExitStack() as stack:
            with writing(folder):
                folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(locked(folder))
                store = cls(folder)
            yield store

    def describe(self, config: JsonObject, episodes: int) -> None:
        """Record what the folder is to hold. Call this before adding anything."""
        began_with = self.run.get("versions") if self.run else versions()
        facts = {"config": config, "revisions": config["revisions"], "episodes": episodes, "versions": began_with}
        run: JsonObject = {**(self.run or {}), "version": RUN_VERSION, **facts}
        with writing(self.folder):
            if run != self.run:
                write_whole(self.folder / RUN_FILE, json.dumps(run, indent=1) + "\n", sync=True)
            self.run = run
            self._repair()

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
        return (row for _, _, row in scan_rows(self._results)) if self._results.exists() else ()

    def has_trace(self, row: Row) -> bool:
        with suppress(OSError):
            return row.trace is not None and (self.folder / row.trace).stat().st_size > 0
        return False

    def check_scenario(self, name: str, scenario: Scenario) -> None:
        """Refuse a scenario that differs from the copy on which the folder's episodes were played."""
        path = inside(self.folder, name)
        if path.exists() and not is_same_scenario(path, pack_scenario(scenario)[0]):
            raise InputError(
                f"{self.folder} holds a run on another version of {scenario.source or scenario.id}. {ELSEWHERE}"
            )

    def keep_scenario(self, name: str, scenario: Scenario) -> None:
        with writing(self.folder):
            save_scenario(self.folder / name, scenario)

    def add(self, row: Row, trace: Trace | None) -> None:
        with writing(self.folder):
            if trace and row.trace:
                trace.save(self.folder / row.trace)
            size = self._results.stat().st_size
            try:
                with self._results.open("ab") as file:
                    file.write(row.line())
            except BaseException:
                os.truncate(self._results, size)
                raise

    def replace_rows(self, rows: Iterable[Row]) -> None:
        with writing(self.folder):
            rewrite_rows(self.folder, rows)


@cache
def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in ("onbeat", "litellm", "pydantic", "anyio"):
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found
