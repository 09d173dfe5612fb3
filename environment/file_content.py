"""Where the bytes of a scenario's files come from: the scenario itself, a local folder, or Gaia2's file dataset."""

import base64
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic_core import CoreSchema, core_schema

from ..protocols.errors import InputError

DATASET = "meta-agents-research-environments/gaia2_filesystem"
DATASET_FOLDER = "demo_filesystem"
MAX_FILE_BYTES = 256 * 2**20
_PROBE_SECONDS = 10


@dataclass(frozen=True, eq=False)
class Blob:
    """A file's content, read only when it is needed. It never changes, so files and attachments share it."""

    read: Callable[[], bytes]

    @classmethod
    def of(cls, data: bytes) -> "Blob":
        return cls(lambda: data)

    @classmethod
    def from_base64(cls, text: str) -> "Blob":
        def decode() -> bytes:
            try:
                return base64.b64decode("".join(text.split()), validate=True)
            except ValueError:
                raise InputError(f"The scenario has file content that is not base64: '{text[:40]}'.") from None

        return cls(decode)

    def base64(self) -> str:
        return base64.b64encode(self.read()).decode()

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: object) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls.from_base64, core_schema.str_schema())


class FileContent:
    """The content of files that a scenario only names. With no folder, it is Gaia2's file dataset."""

    def __init__(self, folder: str | os.PathLike[str] | None = None) -> None:
        self._folder = None if folder is None else Path(folder).expanduser().resolve()
        if self._folder and not self._folder.is_dir():
            raise InputError(f"{folder}: no such folder. Give the folder that holds the content of the Files app.")
        if self._folder and (self._folder / DATASET_FOLDER).is_dir():
            self._folder /= DATASET_FOLDER

    def prefetch(self, trees: Iterable[tuple[str, ...]]) -> None:
        """Download the files at these paths, before the clock starts. What can't be had is an error only once it is
        read, since most tasks never open a file.
        """
        if self._folder is None:
            for paths in trees:
                _DATASET.fetch(paths)

    def read(self, path: str) -> bytes:
        """The bytes for a path in the Files tree."""
        folder = self._folder or _DATASET.folder
        try:
            if folder is None:
                raise OSError(_DATASET.problem)
            file = (folder / path.lstrip("/")).resolve()
            # The Hugging Face cache keeps its files as links to a neighbouring folder.
            if not file.is_relative_to(self._folder or _DATASET.cache):
                raise OSError(f"it is a link that leads out of {folder}")
            if not file.is_file():
                raise OSError(f"{folder} has no such file" if self._folder else _DATASET.problem)
            if file.stat().st_size > MAX_FILE_BYTES:
                raise OSError(f"it is larger than {MAX_FILE_BYTES // 2**20} MB")
            return file.read_bytes()
        except (OSError, RuntimeError) as error:  # RuntimeError: a loop of links
            raise InputError(
                f"The content of the file {path} is not available: {error}. "
                "Give a folder that holds it with --files, or put it in the scenario as `text`."
            ) from None


class _Dataset:
    """This process's view of Gaia2's file dataset. It goes to the network at most once."""

    def __init__(self) -> None:
        self.folder: Path | None = None
        self.cache = Path()
        self.problem = "Gaia2's file dataset has not been fetched"
        self._lock = threading.Lock()
        self._present: set[str] = set()
        self._has_tried = False

    def fetch(self, paths: tuple[str, ...]) -> None:
        with self._lock:
            if self._has_tried or self._holds(paths):
                return
            with suppress(OSError, ValueError):
                self._snapshot(local_files_only=True)
            if self._holds(paths):
                return
            self._has_tried = True
            try:
                self._download()
                self.problem = f"it is not in {DATASET}"
            except Exception as error:  # the library lets its HTTP client's own errors through
                reason = str(error).strip().partition("\n")[0] or type(error).__name__
                self.problem = f"{DATASET} could not be downloaded from Hugging Face ({reason:.200})"

    def _holds(self, paths: tuple[str, ...]) -> bool:
        if folder := self.folder:
            self._present.update(p for p in paths if p not in self._present and os.path.isfile(f"{folder}{p}"))
        return self._present.issuperset(paths)

    def _download(self) -> None:
        import huggingface_hub

        # A download that was cut short goes on at its own revision. Asking first fails fast with no network.
        revision = self.folder.parent.name if self.folder else None
        huggingface_hub.HfApi().dataset_info(DATASET, revision=revision, timeout=_PROBE_SECONDS)
        self._snapshot(revision=revision)

    def _snapshot(self, **options: Any) -> None:
        import huggingface_hub

        hub: Any = huggingface_hub
        snapshot = hub.snapshot_download(DATASET, repo_type="dataset", allow_patterns=f"{DATASET_FOLDER}/*", **options)
        self.folder, self.cache = Path(snapshot, DATASET_FOLDER), Path(snapshot).parents[2].resolve()


_DATASET = _Dataset()
