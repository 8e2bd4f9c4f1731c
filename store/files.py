"""Files that appear whole or not at all."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from evalledger.domain.errors import InputError, UnavailableError
from evalledger.domain.proofs.keys import SIGNING_KEY_PREFIX

DRAFT_PREFIX = ".evalledger-draft-"
LEDGER_FILE = "ledger.sqlite"
CHECKPOINTS_FILE = "checkpoints.sqlite"
_DRAFT_SUFFIX = ".tmp"


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of files, to the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _claim(folder: Path, held: ExitStack) -> None:
    """Lock a draft's folder until `held` closes or the process ends, however it ends."""
    if sys.platform == "win32":
        raise OSError("folders cannot be locked")
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    held.callback(os.close, descriptor)
    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


def sweep(parent: Path) -> None:
    """Remove the drafts that killed processes left in a folder."""
    for folder in parent.glob(f"{DRAFT_PREFIX}*{_DRAFT_SUFFIX}"):
        with suppress(OSError), ExitStack() as held:
            _claim(folder, held)
            shutil.rmtree(folder)


@contextmanager
def _draft_folder(parent: Path) -> Iterator[Path]:
    """A folder of its own keeps a draft private, and holds SQLite's side files too."""
    sweep(parent)
    with ExitStack() as held:
        while True:
            folder = Path(tempfile.mkdtemp(_DRAFT_SUFFIX, DRAFT_PREFIX, parent))
            try:
                _claim(folder, held)
            except (BlockingIOError, FileNotFoundError):
                continue  # Another process swept it in the moment before it was locked.
            except OSError:
                pass  # Where nothing can be locked, nothing is swept.
            if folder.exists():
                break
        held.callback(shutil.rmtree, folder, ignore_errors=True)
        yield folder


def _is_irreplaceable(target: Path) -> bool:
    """Whether it is part of a ledger, the remembered checkpoints, or a signing key."""
    name = target.name.lower()  # Some file systems ignore case.
    if any(
        name.startswith(database) and target.with_name(database).exists()
        for database in (LEDGER_FILE, CHECKPOINTS_FILE)
    ):
        return True
    if not target.is_file() or not os.access(target, os.R_OK):
        return False
    with target.open("rb") as file:
        return file.read(len(SIGNING_KEY_PREFIX)) == SIGNING_KEY_PREFIX.encode()


def _check_target(target: Path, *, own: bool) -> None:
    if target.name == "-":
        problem = "would be a file of that name, not standard output"
    elif target.is_dir():
        problem = "is a folder"
    elif not target.parent.is_dir():
        problem = "is in a folder that does not exist"
    elif target.exists() and not target.is_file():
        problem = "is a device or a pipe"
    elif not own and _is_irreplaceable(target):
        problem = "belongs to a ledger or holds its signing key"
    else:
        return
    raise InputError("BAD_OUTPUT", f"{target} {problem}", "Name a new file in an existing folder.")


@contextmanager
def staged(target: Path, *, replace: bool = True, own: bool = False) -> Iterator[Path]:
    """Yield a path to write. When the block ends it durably becomes `target`.

    Without `replace`, an existing target raises `FileExistsError`. Without `own`, the name is a
    user's choice, and may not be that of a ledger's own file.
    """
    try:
        _check_target(target, own=own)
        with _draft_folder(target.parent) as folder:
            draft = folder / target.name
            yield draft
            sync(draft)
            if replace:
                draft.replace(target)
            else:
                os.link(draft, target)
        sync(target.parent)
    except FileExistsError:
        raise
    except OSError as error:
        raise cannot_write(target, error) from error


def cannot_write(target: Path, error: OSError) -> UnavailableError:
    return UnavailableError(
        "WRITE_FAILED",
        f"cannot write {target}: {error.strerror}",
        "Check the permissions and the free space.",
    )


def write_file(target: Path, data: bytes, *, private: bool = False) -> None:
    with staged(target, own=private) as draft:
        draft.touch(0o600 if private else 0o666)
        draft.write_bytes(data)
