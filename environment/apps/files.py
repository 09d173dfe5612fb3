"""The user's files: a tree in memory. No path that an agent gives is ever used on the host's disk."""

import posixpath
import re
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import Field

from ...protocols.base import JsonObject
from ...protocols.errors import InputError, ToolError
from ..app import event, read, write
from ..file_content import Blob, FileContent
from .base import GaiaApp, Maybe, Stored
from .documents import as_text, document_text

Directory: TypeAlias = dict[str, "Directory | Blob"]

MAX_DEPTH = 60


class Node(Stored):
    name: Annotated[str, Field(default="")]
    type: Maybe[Literal["directory", "file"]]
    children: Annotated["list[Node] | None", Field(default=None)]
    real_path: Maybe[str]
    text: Maybe[str]
    base64: Maybe[Blob]


class FileInfo(Stored):
    name: str
    size: int
    type: Literal["directory", "file"]


class FilesState(Stored):
    files: Annotated[Node | None, Field(default=None)]
    tmpdir: Maybe[str]


class Files(GaiaApp):
    """The user's files and folders, such as /Documents, /Downloads and /Pictures, and the text of documents."""

    kind = "files"
    silent = "every change"
    state_type = FilesState
    state: FilesState

    def complete(self) -> None:
        self.external: list[str] = []
        """The paths, at the start, of the files whose content is not in the scenario."""
        self._content = self._context.files or FileContent()
        self._root = self._build(self.state["files"], "") if self.state["files"] else {}

    def dump(self) -> JsonObject:
        def describe(name: str, entry: Directory | Blob) -> JsonObject:
            if isinstance(entry, Blob):
                return {"name": name, "type": "file"}
            return {"name": name, "type": "directory", "children": [describe(*each) for each in sorted(entry.items())]}

        return {"files": describe("", self._root)}

    @read
    def ls(self, path: str = ".", detail: bool = False) -> list[str] | list[FileInfo]:
        """The full paths in a folder; with `detail`, also types and sizes."""
        parts = _split(path)
        entry = self._existing(parts)
        listed = [parts] if isinstance(entry, Blob) else [[*parts, name] for name in sorted(entry)]
        return [self._info(each) for each in listed] if detail else [_join(each) for each in listed]

    @read
    def tree(self, path: str = ".") -> str:
        """Everything under a folder, as an indented tree."""
        parts = _split(path)
        entry = self._existing(parts)
        lines = _branches(entry if isinstance(entry, dict) else {parts[-1]: entry}, "")
        return "".join(f"{line}\n" for line in (posixpath.basename(path) or "/", *lines))

    @read
    def info(self, path: str) -> FileInfo:
        """A path's type and size in bytes."""
        return self._info(_split(path))

    @read
    def exists(self, path: str) -> bool:
        """Whether a path exists."""
        return self._entry(_split(path)) is not None

    @read
    def display(self, path: str) -> bool:
        """Show a file on the user's screen. Returns whether it exists."""
        return self.exists(path)

    @read
    def cat(self, path: str, recursive: bool = False, on_error: str = "raise") -> str:
        """The whole of one text file. For PDF and Office files use read_document."""
        data = self.content_of(path).read()
        text = as_text(data)
        return f"[{len(data)} bytes that are not text. Try read_document.]" if text is None else text

    @read
    def read_document(self, file_path: str, max_lines: int | None = 20) -> str:
        """The first lines of a PDF, Word, Excel, PowerPoint, HTML or text file. max_lines=0 gives all."""
        lines = document_text(self.content_of(file_path).read(), file_path).split("\n")
        if max_lines and 0 < max_lines < len(lines):
            lines = [*lines[:max_lines], "", f"[These are the first {max_lines} of {len(lines)} lines.]"]
        return "\n".join(lines)

    @write
    def open(
        self,
        path: str,
        mode: str = "rb",
        block_size: int | None = None,
        cache_options: dict[str, Any] | None = None,
        compression: str | None = None,
    ) -> str:
        """Create an empty file (mode "w"). It counts as a change in any mode and gives no content: to read, use
        read_document or cat.
        """
        if not re.fullmatch(r"[rwax](\+?[bt]?|[bt]\+)", mode):
            raise ToolError(f"'{mode}' is not a mode. Use r, w, a or x, with b or + if you like.", kind="invalid")
        if compression not in (None, "infer", "gzip", "bz2", "lzma", "xz", "zip"):
            raise ToolError(f"'{compression}' is not a kind of compression. Leave it out.", kind="invalid")
        exists = self.exists(path)
        if mode[0] == "x" and exists:
            raise ToolError(f"{path} already exists.")
        if mode[0] == "r" or (mode[0] == "a" and exists):
            self.content_of(path)
        else:
            self.store({path: Blob.of(b"")})
        return f"Opened {_join(_split(path))} in mode {mode}."

    @write
    def mkdir(self, path: str, create_parents: bool = True) -> None:
        """Make a folder that does not exist yet."""
        parts = _split(path)
        if self._entry(parts) is not None:
            raise ToolError(f"{_join(parts)} already exists.")
        self._directory(parts[:-1], create=create_parents)[parts[-1]] = {}

    @write
    def makedirs(self, path: str, exist_ok: bool = False) -> None:
        """Like mkdir, which is preferred."""
        if not (exist_ok and isinstance(self._entry(_split(path)), dict)):
            self.mkdir(path)

    @write
    def mv(self, path1: str, path2: str, recursive: bool = False, maxdepth: int | None = None) -> None:
        """Move or rename a file or folder. Give path2 in full, with the name; its folder must exist."""
        source, target = _split(path1), _split(path2)
        entry = self._existing(source)
        if isinstance(self._entry(target), dict) and source != target:
            target = [*target, *source[-1:]]
            if self._entry(target) is not None:
                raise ToolError(f"{_join(target)} already exists.")
        if source == target:
            return
        if isinstance(entry, dict):
            if target[: len(source)] == source:
                raise ToolError("A folder can't be moved into itself.")
            if self._entry(target) is not None:
                raise ToolError(f"{_join(target)} is a file, and a folder can't replace it.")
            _check_depth(len(target) + _depth(entry))
        self._directory(target[:-1], create=isinstance(entry, dict))[target[-1]] = entry
        del self._directory(source[:-1])[source[-1]]

    @write
    def rm(self, path: str, recursive: bool = False, maxdepth: int | None = None) -> None:
        """Delete a file. Set `recursive` only for a folder, which goes with all that is in it."""
        parts = _split(path)
        if isinstance(self._existing(parts), dict) and not recursive:
            raise ToolError(f"{_join(parts)} is a folder. Set recursive to true to delete it and all that is in it.")
        if parts:
            del self._directory(parts[:-1])[parts[-1]]
        else:
            self._root.clear()

    @event
    def rmdir(self, path: str) -> None:
        """Delete an empty folder."""
        if self._directory(_split(path)):
            raise ToolError(f"{path} is not empty.")
        self.rm(path, recursive=True)

    def content_of(self, path: str) -> Blob:
        entry = self._existing(_split(path))
        if not isinstance(entry, Blob):
            raise ToolError(f"{path} is a folder, not a file. See what it holds with ls.")
        return entry

    def store(self, contents: dict[str, Blob]) -> None:
        """Write files into existing folders: all of them, or none."""
        places: list[tuple[Directory, str, Blob]] = []
        for path, content in contents.items():
            parts = _split(path)
            if isinstance(self._entry(parts), dict):
                raise ToolError(f"{_join(parts)} is a folder, and a file can't replace it.")
            places.append((self._directory(parts[:-1]), parts[-1], content))
        for directory, name, content in places:
            directory[name] = content

    def _build(self, node: Node, path: str) -> Directory:
        _check_depth(path.count("/"))
        directory: Directory = {}
        for child in node["children"] or ():
            name, inline = child["name"], child["base64"] if child["text"] is None else Blob.of(child["text"].encode())
            if name in ("", ".", "..") or "/" in name or "\0" in name or name in directory:
                raise InputError(f"files: {name!r} in {path or '/'} must be a plain name, with no '/', used once there")
            if child["type"] == "directory" or (child["type"] is None and child["children"] is not None):
                directory[name] = self._build(child, f"{path}/{name}")
            elif inline:
                directory[name] = inline
            else:
                self.external.append(f"{path}/{name}")
                directory[name] = Blob(partial(self._content.read, f"{path}/{name}"))
        return directory

    def _entry(self, parts: list[str]) -> Directory | Blob | None:
        entry: Directory | Blob | None = self._root
        for name in parts:
            entry = entry.get(name) if isinstance(entry, dict) else None
        return entry

    def _existing(self, parts: list[str]) -> Directory | Blob:
        if (entry := self._entry(parts)) is None:
            raise ToolError(f"{_join(parts)} does not exist. Names are case-sensitive; find it with ls or tree.")
        return entry

    def _directory(self, parts: list[str], *, create: bool = False) -> Directory:
        directory = self._root
        for depth, name in enumerate(parts, 1):
            entry = directory.setdefault(name, {}) if create else directory.get(name)
            if not isinstance(entry, dict):
                problem = "does not exist. Make it with mkdir" if entry is None else "is a file, not a folder"
                raise ToolError(f"{_join(parts[:depth])} {problem}.")
            directory = entry
        return directory

    def _info(self, parts: list[str]) -> FileInfo:
        entry = self._existing(parts)
        if isinstance(entry, Blob):
            return {"name": _join(parts), "size": len(entry.read()), "type": "file"}
        return {"name": _join(parts), "size": 0, "type": "directory"}


def _split(path: str) -> list[str]:
    """The names from the root down. Relative paths start at the root too."""
    parts: list[str] = []
    for name in re.sub(r"^~/?", "home/userhome/", path).split("/"):
        if name == ".." and not parts:
            raise ToolError(f"{path} is outside the user's files, which all lie under /.")
        if name == "..":
            parts.pop()
        elif name not in ("", "."):
            parts.append(name)
    _check_depth(len(parts))
    return parts


def _join(parts: list[str]) -> str:
    return "/" + "/".join(parts)


def _depth(entry: Directory | Blob) -> int:
    return 1 + max(map(_depth, entry.values())) if entry and isinstance(entry, dict) else 0


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ToolError(f"Folders can be nested at most {MAX_DEPTH} deep.")


def _branches(directory: Directory, indent: str) -> Iterator[str]:
    for position, (name, entry) in enumerate(sorted(directory.items()), 1):
        yield f"{indent}{'└' if position == len(directory) else '├'}── {name}"
        if isinstance(entry, dict):
            yield from _branches(entry, indent + "    ")
