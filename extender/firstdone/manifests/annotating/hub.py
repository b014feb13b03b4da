"""A repository on the Hugging Face hub as a folder. Its list gives the sizes, so no weights are fetched."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, NamedTuple, cast

from huggingface_hub import HfApi, HfFileSystem, RepoFile, errors, snapshot_download

from firstdone.models.checkpoints.folders import holds_weights

# A hub that has not answered by then is taken to be out of reach.
PATIENCE_S = 10
# A GGUF's header is fetched in pieces of this size, so less than this of what follows it comes too.
PIECE = 2**20
OFFLINE = "was not looked up on the hub, since this is offline"


class HubError(Exception):
    """The hub did not give what was asked. The message says why, in words that follow a model's name."""


class HubFile(NamedTuple):
    """One file of one commit."""

    address: str
    size: int

    def open(self) -> BinaryIO:
        raw = HfFileSystem().open(self.address, cache_type="none")
        return cast(BinaryIO, io.BufferedReader(raw, PIECE))

    def is_whole(self) -> bool:
        return True


class HubFolder:
    """The files under one prefix of a repository, by their paths from it."""

    def __init__(self, files: dict[str, HubFile]) -> None:
        self._files = files
        self.names = sorted(name for name in files if "/" not in name and holds_weights(name))
        self.folders = sorted({name.partition("/")[0] for name in files if "/" in name})

    def file(self, name: str) -> HubFile | None:
        return self._files.get(name)

    def weights_only(self) -> "HubFolder":
        """A gated repository lists its files to anyone, and lets nobody read its config."""
        return HubFolder({path: file for path, file in self._files.items() if holds_weights(path)})

    def child(self, name: str) -> "HubFolder":
        inside = {path: file for path, file in self._files.items() if path.startswith(name + "/")}
        return HubFolder({path.partition("/")[2]: file for path, file in inside.items()})


def repository(name: str, revision: str | None) -> HubFolder:
    """Call it, and read from the folder, inside `asking`."""
    api = HfApi()
    # Only this call can be given a time limit, so it goes first.
    commit = api.model_info(name, revision=revision, timeout=PATIENCE_S).sha or revision or "main"
    entries = api.list_repo_tree(name, revision=commit, recursive=True)
    files = (each for each in entries if isinstance(each, RepoFile))
    return HubFolder({each.path: HubFile(f"{name}@{commit}/{each.path}", each.size) for each in files})


def cached_snapshot(name: str, revision: str | None) -> Path | None:
    try:
        return Path(snapshot_download(name, revision=revision, local_files_only=True, allow_patterns=[]))
    except (OSError, ValueError):
        return None


@contextmanager
def asking() -> Iterator[None]:
    try:
        yield
    # The client's errors come from whichever HTTP library its release uses, and share no base.
    except Exception as error:
        raise HubError(_cause(error)) from error


def _cause(error: BaseException) -> str:
    if isinstance(error, errors.GatedRepoError):
        return "is gated (accept its terms on the hub, and set HF_TOKEN)"
    if isinstance(error, errors.RevisionNotFoundError):
        return "has no such revision on the hub"
    if isinstance(error, errors.RepositoryNotFoundError | errors.HFValidationError):
        return "is not on the hub, or is private (for a private one, set HF_TOKEN)"
    if isinstance(error, errors.HfHubHTTPError):
        status = error.response.status_code
        hint = " (if it is gated, set HF_TOKEN)" if status in (401, 403) else ""
        return f"was refused by the hub, with status {status}{hint}"
    if isinstance(error, FileNotFoundError) and error.__cause__:
        return _cause(error.__cause__)
    if isinstance(error, errors.OfflineModeIsEnabled):
        return OFFLINE
    return f"was not looked up, since the hub cannot be reached from here ({type(error).__name__})"
