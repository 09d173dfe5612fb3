"""Sends an exported team's dataset to the Hugging Face Hub."""

from typing import Any

from ...protocols.errors import InputError
from .leaderboard import DATASET, Export


def upload(export: Export, repo: str, *, public: bool = False) -> str:
    """Commit the dataset to `repo`, which is created if it is new, and return its address."""
    import huggingface_hub

    hub: Any = huggingface_hub.HfApi()
    folder = export.folder / DATASET
    try:
        made = hub.create_repo(repo, repo_type="dataset", private=not public, exist_ok=True)
        # The Hub ignores `private` for a repository that exists already.
        if not public and not hub.dataset_info(made.repo_id, timeout=30).private:
            raise InputError(
                f"{made.repo_id} is public, so nothing was sent. Add --public, or name another repository."
            )
        files = [
            huggingface_hub.CommitOperationAdd(path.relative_to(folder).as_posix(), path)
            for path in sorted(folder.rglob("*"))
            if path.is_file()
        ]
        hub.create_commit(made.repo_id, files, repo_type="dataset", commit_message="Upload results from onbeat")
    except InputError:
        raise
    except Exception as error:  # the library lets its HTTP client's own errors through
        reason = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"Can't upload to {repo!r:.100} ({reason:.200}). Name it as OWNER/NAME, and check the network, "
            f"HF_HUB_OFFLINE and that HF_TOKEN may write there. The export is in {export.folder}."
        ) from None
    return str(made)
