"""What ships besides the model: a commit, an image, or files named by their digests."""

import hashlib
import logging
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from evalledger.domain.documents import digest, digest_bytes
from evalledger.domain.errors import InputError
from evalledger.domain.identity import Runtime
from evalledger.domain.lineage import require_visible
from evalledger.domain.model import validated
from evalledger.files.unpacking import unreadable
from evalledger.workspace.config import Settings

FROM_GIT = "@git"
# As OpenSSF Model Signing leaves them out, so that a folder's digest is the one that it gives.
_OF_GIT = (".git", ".gitattributes", ".github", ".gitignore")

logger = logging.getLogger("evalledger")


def _git(*arguments: str) -> bytes:
    try:
        return subprocess.run(["git", *arguments], capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        raise InputError(
            "NO_COMMIT",
            f"{FROM_GIT} needs git, and a checkout with a commit in the working folder",
            "Run it there, or give the value itself.",
        ) from error


def checked_out_commit() -> str:
    """Uncommitted changes to tracked files are named too, so that no two states share a name."""
    commit = _git("rev-parse", "--verify", "HEAD").decode().strip()
    changes = _git("diff-index", "--patch", "--binary", "--full-index", "HEAD", "--")
    if not changes:
        return commit
    logger.warning("The checkout is dirty, so this is not about the commit %s.", commit[:12])
    return f"{commit}-dirty-{hashlib.sha256(changes).hexdigest()[:12]}"


def _file_digest(path: Path) -> bytes:
    if path.exists() and not path.is_file():
        raise InputError("BAD_ARTIFACT", f"{path} is neither a file nor a folder")
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _files_in(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    """Links are followed, since a model cache is made of them."""
    if (real := folder.resolve()) in above:
        raise InputError("BAD_ARTIFACT", f"{folder} links back to a folder that holds it")
    for path in folder.iterdir():
        if above or path.name not in _OF_GIT:
            yield from _files_in(path, above | {real}) if path.is_dir() else [path]


def artifact_digests(path: Path) -> dict[str, str]:
    """A file's SHA-256. A folder has its Model Signing root, and the names that this leaves out."""
    try:
        if not path.is_dir():
            return {"digest": "sha256:" + _file_digest(path).hex()}
        files = sorted(each.relative_to(path) for each in _files_in(path, frozenset()))
        root = digest_bytes(b"".join(_file_digest(path / each) for each in files))
    except OSError as error:
        raise unreadable(Path(error.filename or path), error) from error
    if not files:
        raise InputError("BAD_ARTIFACT", f"{path} holds no file", "Name the folder that does.")
    names = [os.fsencode(each.as_posix()).decode(errors="backslashreplace") for each in files]
    return {"digest": root, "names": digest(names)}


def what_ships(settings: Settings) -> dict[str, Any]:
    for name, value in settings.subject.items():
        require_visible(value, f"the subject {name}")
    subject = {n: checked_out_commit() if v == FROM_GIT else v for n, v in settings.subject.items()}
    artifacts = {name: artifact_digests(Path(path)) for name, path in settings.artifacts.items()}
    return {"subject": subject, "artifacts": artifacts}


def with_subject(runtime: Runtime, ships: dict[str, Any]) -> Runtime:
    """`runtime` with `what_ships`. Refuses a model's name that could pass for another."""
    for name in (runtime.model, runtime.expected_model or ""):
        require_visible(name, "the model's name")
    hint = "A subject is a short name, such as a commit."
    return validated(Runtime, vars(runtime) | ships, "BAD_SETTING", hint)
