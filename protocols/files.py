"""Reads users' files as people save them and says where one is wrong. Writes files whole or not at all."""

import importlib.util
import json
import os
import re
import sys
import tomllib
import traceback
from collections.abc import Generator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from hashlib import sha256
from pathlib import Path
from typing import get_args

from pydantic import BaseModel, ValidationError

from .base import JsonObject
from .errors import InputError

MAX_SETTINGS_BYTES = 2**20


def read_text(path: str | os.PathLike[str], max_bytes: int) -> str:
    """A file's text from UTF-8, -16 or -32, with or without a byte order mark, with `\\n` line ends."""
    try:
        with open(path, "rb") as file:
            raw = b"" if (size := os.fstat(file.fileno()).st_size) > max_bytes else file.read(size or max_bytes + 1)
    except OSError as error:
        raise InputError(f"{path}: can't read it ({error.strerror}). Check the path.") from None
    if max(size, len(raw)) > max_bytes:
        raise InputError(f"{path}: larger than the limit of {max_bytes / 2**20:g} MB for this kind of file.")
    encoding = json.detect_encoding(raw)
    try:
        text = raw.decode(encoding)
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: this is not {encoding} text. Save the file as UTF-8.") from None
    return re.sub(r"\r+\n?", "\n", text) if "\r" in text else text


def read_toml(path: str | os.PathLike[str]) -> JsonObject:
    text = read_text(path, MAX_SETTINGS_BYTES)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise InputError(f"{path}: nested too deeply. Flatten it.") from None
    except ValueError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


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


def load_object(reference: str, relative_to: Path = Path()) -> object:
    """The object that `FILE.py:NAME` or `package.module:NAME` names. This runs the user's code."""
    where, _, name = reference.rpartition(":")
    if not where or not name.isidentifier():
        raise InputError(f"{reference}: name an object in the file, as in FILE.py:NAME.")
    path = (relative_to / where).resolve()
    try:
        module = _run_file(path) if where.endswith(".py") else _import(where, relative_to.resolve())
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f", line {lines[-1]}" if lines else ""
        kind = "" if isinstance(error, InputError) else f"{type(error).__name__}: "
        detail = explain(error) if isinstance(error, ValidationError) else f"{kind}{error}"
        raise InputError(f"{where}{place}: {detail}") from error
    if not hasattr(module, name):
        names = ", ".join(known for known in vars(module) if not known.startswith("_"))
        raise InputError(f"{where}: it defines no '{name}'. It has: {names}.")
    return getattr(module, name)


def _import(name: str, folder: Path) -> object:
    top = name.partition(".")[0]
    if (folder / f"{top}.py").is_file() or (folder / top).is_dir():
        _search_too(folder)
    if top not in sys.modules and importlib.util.find_spec(top) is None:
        raise InputError(f"it is neither installed nor in {folder}. Put it there, or name it as FILE.py:NAME.")
    return importlib.import_module(name)


def _search_too(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


def _run_file(path: Path) -> object:
    name = f"_onbeat_file_{sha256(bytes(path) + path.read_bytes()).hexdigest()[:16]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        _search_too(path.parent)  # so that it can import its neighbours, as a script can
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def explain(error: ValidationError, most: int = 3, *, of: type[BaseModel] | None = None) -> str:
    """A validation error on one line, as `place: problem`. Values are left out, since one may be a key.

    `of` is the model that refused the data, from which an unknown key gets the one that was probably meant.
    """
    problems: list[str] = []
    found = error.errors(include_url=False)
    # pydantic also calls a list too short once it has refused the items, which sends the reader the wrong way.
    holders = {each["loc"][:depth] for each in found for depth in range(len(each["loc"]))}
    for problem in [each for each in found if each["type"] != "too_short" or each["loc"] not in holders][:most]:
        location, message = problem["loc"], problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            message = f"unknown key; {(of and _meant(of, location)) or 'check its spelling'}"
        elif of and problem["type"] in ("model_type", "dict_type") and (advice := _misplaced(of, location)):
            message = advice
        problems.append(f"{'.'.join(map(str, location))}: {message}" if location else message)
    return "; ".join(problems)


def _meant(top: type[BaseModel], location: Sequence[int | str]) -> str | None:
    table = top
    for part in location[:-1]:
        if field := table.model_fields.get(str(part)):
            table = _model_in(field.annotation) or table
    close = get_close_matches(str(location[-1])[:100], table.model_fields, 2, cutoff=0.55)
    return _misplaced(top, location) or (f"did you mean {' or '.join(close)}?" if close else None)


def _misplaced(top: type[BaseModel], location: Sequence[int | str]) -> str | None:
    """In TOML, a key that is added at the end of a file lands in its last table."""
    is_misplaced = len(location) > 1 and location[-1] in top.model_fields
    return "this belongs at the top of the file, above the first [table]" if is_misplaced else None


def _model_in(annotation: object) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
