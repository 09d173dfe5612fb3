"""Fetches Gaia2's Parquet files from Hugging Face once, and finds them offline afterwards."""

import re
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ...protocols.base import Record
from ...protocols.errors import InputError
from ...protocols.files import write_whole
from .rows import assets_folder

DATASET = "meta-agents-research-environments/gaia2"
_LISTING_VERSION = 1


class _Listing(Record):
    """The revision that was first seen, so that every later split and run uses the same one."""

    version: int = _LISTING_VERSION
    revision: str
    files: tuple[str, ...]


def download_config(config: str, revision: str = "") -> tuple[str, list[Path]]:
    """The dataset's commit, and the local Parquet files of one of its configs."""
    import huggingface_hub

    hub: Any = huggingface_hub
    try:
        listing = _listing(hub, revision or "main")
        pattern = re.compile(rf"(data/)?{config}/validation[^/]*(/[^/]+)?\.parquet")
        names = [name for name in listing.files if pattern.fullmatch(name)]
        paths = [hub.hf_hub_download(DATASET, name, repo_type="dataset", revision=listing.revision) for name in names]
    except InputError:
        raise
    except Exception as error:  # the library lets its HTTP client's own errors through
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"gaia2:{config}: can't download {DATASET} from Hugging Face ({reason:.200}). "
            "Check the network, HF_TOKEN and HF_HUB_OFFLINE, or give the path of a local Parquet file."
        ) from None
    if not paths:
        raise InputError(f"gaia2:{config}: {DATASET} has no {config}/validation Parquet file at {listing.revision}.")
    return listing.revision, list(map(Path, paths))


def _listing(hub: Any, revision: str) -> _Listing:
    name = "gaia2" if revision == "main" else f"gaia2-{sha256(revision.encode()).hexdigest()[:16]}"
    path = assets_folder() / f"{name}.json"
    with suppress(FileNotFoundError, ValidationError):
        listing = _Listing.model_validate_json(path.read_bytes())
        if listing.version > _LISTING_VERSION:
            raise InputError(f"{path}: a newer onbeat wrote this. Upgrade onbeat, or delete the file.")
        return listing
    try:
        info = hub.HfApi().dataset_info(DATASET, revision=revision, timeout=30)
    except Exception:
        if listing := _downloaded_by_hand(hub, revision):
            return listing
        raise
    listing = _Listing(revision=info.sha, files=tuple(sorted(file.rfilename for file in info.siblings or ())))
    write_whole(path, listing.model_dump_json())
    return listing


def _downloaded_by_hand(hub: Any, revision: str) -> _Listing | None:
    """What `hf download` has left in the cache."""
    with suppress(OSError, ValueError):
        folder = Path(hub.snapshot_download(DATASET, repo_type="dataset", revision=revision, local_files_only=True))
        files = sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*.parquet"))
        return _Listing(revision=folder.name, files=tuple(files))
    return None
