"""Files that appear whole or not at all."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evalledger.domain.errors import InputError, UnavailableError


def sync(path: Path) -> None:
    """Flush a file, or a folder's list of files, to the disk."""
    if os.name == "nt" and path.is_dir():
        return
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def staged(target: Path, *, replace: bool = True) -> Iterator[Path]:
    """Yield a path to write. When the block ends it durably becomes `target`.

    Without `replace`, an existing target raises `FileExistsError`.
    """
    if target.is_dir() or not target.parent.is_dir():
        problem = "is a folder" if target.is_dir() else "is in a folder that does not exist"
        raise InputError("BAD_OUTPUT", f"{target} {problem}", "Name a file in an existing folder.")
    try:
        # A folder of its own keeps the draft private, and holds SQLite's side files too.
        with tempfile.TemporaryDirectory(prefix=".evalledger-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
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
    with staged(target) as draft:
        draft.touch(0o600 if private else 0o666)
        draft.write_bytes(data)
