"""The two ends of every export: the results folder that it reads, and the folder that it writes."""

import json
import os
import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from ...protocols.errors import InputError
from ..figures.wording import listed
from ..results.rows import RESULTS_FILE, Row, read_rows
from ..results.store import inside

_MANIFEST = ".onbeat-export"
_MANIFEST_HEAD = "onbeat export, version 1"


def rows_to_export(results: str | os.PathLike[str], team: str | None) -> tuple[Path, list[Row]]:
    """The results folder and its rows: those of one team, or all."""
    folder = Path(results).parent if Path(results).name == RESULTS_FILE else Path(results)
    rows = read_rows(folder)
    if not rows:
        raise InputError(f"{folder}: it holds no episode yet, so there is nothing to export.")
    if team is not None and team not in (teams := sorted({row.team for row in rows})):
        raise InputError(f"{folder}: it has no team {team!r:.100}. It has {listed([*map(repr, teams)], 12)}.")
    return folder, [row for row in rows if team in (None, row.team)]


def slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-")[:100] or "unnamed"


def digest(*parts: object) -> str:
    return sha256(json.dumps(parts).encode()).hexdigest()[:8]


class ExportFolder:
    """The output folder. It lists each file that it writes, so that a later export removes those and no others."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._manifest = root / _MANIFEST
        try:
            root.mkdir(parents=True, exist_ok=True)
            if any(root.iterdir()):
                self._clear()
            self._manifest.write_text(_MANIFEST_HEAD + "\n", encoding="utf-8")
        except OSError as error:
            raise InputError(f"{root}: can't export there ({error.strerror}). Give another --out.") from None

    def _clear(self) -> None:
        lines = self._manifest.read_text("utf-8", "replace").splitlines() if self._manifest.exists() else []
        if lines[:1] != [_MANIFEST_HEAD]:
            raise InputError(f"{self.root} is not empty, and is no export of this onbeat. Give another --out.")
        for name in lines[1:]:
            inside(self.root, name).unlink(missing_ok=True)
            for parent in Path(name).parents[:-1]:
                with suppress(OSError):  # it still holds something
                    (self.root / parent).rmdir()

    def claim(self, path: Path) -> Path:
        with self._manifest.open("a", encoding="utf-8") as file:
            file.write(path.relative_to(self.root).as_posix() + "\n")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def write(self, path: Path, text: str) -> None:
        self.claim(path).write_text(text, encoding="utf-8", errors="replace")
