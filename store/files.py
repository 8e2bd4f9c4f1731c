"""Files that appear whole or not at all.

A draft has no name until it is whole, so a killed process leaves nothing. Where the system cannot
do that, the draft waits in a hidden folder, which the next draft beside it sweeps away.
"""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from evalledger.domain.errors import InputError, UnavailableError
from evalledger.domain.proofs.keys import SIGNING_KEY_PREFIX

DRAFT_PREFIX = ".evalledger-draft-"
LEDGER_FILE = "ledger.sqlite"
CHECKPOINTS_FILE = "checkpoints.sqlite"
_DRAFT_SUFFIX = ".tmp"
_OPEN_FILES = Path("/proc/self/fd")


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
def draft_folder(parent: Path) -> Iterator[Path]:
    """A private folder that is removed when the block ends."""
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


def _open_nameless(folder: Path, mode: int) -> int | None:
    if sys.platform == "linux" and _OPEN_FILES.is_dir():
        with suppress(OSError):  # Not every file system can.
            return os.open(folder, os.O_TMPFILE | os.O_RDWR, mode)
    return None


@contextmanager
def _nameless_draft(descriptor: int, target: Path, *, replace: bool) -> Iterator[Path]:
    draft = _OPEN_FILES / str(descriptor)
    # Only with a descriptor does Python call `linkat`, which follows the link to the file.
    name = partial(os.link, draft, src_dir_fd=descriptor)
    try:
        yield draft
        os.fsync(descriptor)
        try:
            name(target)
        except FileExistsError:
            if not replace:
                raise
            with draft_folder(target.parent) as folder:
                name(folder / target.name)
                (folder / target.name).replace(target)
    finally:
        os.close(descriptor)


@contextmanager
def _hidden_draft(mode: int, target: Path, *, replace: bool) -> Iterator[Path]:
    with draft_folder(target.parent) as folder:
        draft = folder / target.name
        draft.touch(mode)
        yield draft
        sync(draft)
        (os.replace if replace else os.link)(draft, target)


@contextmanager
def staged(
    target: Path, *, replace: bool = True, own: bool = False, private: bool = False
) -> Iterator[Path]:
    """Yield the path of an empty file to write. When the block ends it durably becomes `target`.

    Without `replace`, an existing target raises `FileExistsError`. Without `own`, the name is a
    user's choice, and may not be that of a ledger's own file.
    """
    mode = 0o600 if private else 0o666
    try:
        _check_target(target, own=own)
        sweep(target.parent)
        descriptor = _open_nameless(target.parent, mode)
        with (
            _hidden_draft(mode, target, replace=replace)
            if descriptor is None
            else _nameless_draft(descriptor, target, replace=replace)
        ) as draft:
            yield draft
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
    with staged(target, own=private, private=private) as draft:
        draft.write_bytes(data)
