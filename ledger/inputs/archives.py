"""Zip files, read in place and within limits."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from evalledger.domain.errors import InputError
from evalledger.inputs.text import unreadable

MAX_MEMBERS = 1_000_000
# An archive may always expand to the first of these, and beyond it by the ratio.
FREE_EXPANSION_BYTES = 2**30
MAX_EXPANSION_RATIO = 200
# What `zipfile` raises for a damaged, encrypted or strangely compressed archive.
ZIP_FAULTS = (BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, UnicodeError)


@contextmanager
def open_zip(path: Path) -> Iterator[ZipFile]:
    """The limits apply to declared sizes, and `zipfile` never reads a member past its own."""
    try:
        archive = ZipFile(path)
    except OSError as error:
        raise unreadable(path, error) from error
    with archive:
        members = archive.infolist()
        expanded = sum(member.file_size for member in members)
        limit = max(FREE_EXPANSION_BYTES, MAX_EXPANSION_RATIO * path.stat().st_size)
        if len(members) > MAX_MEMBERS or expanded > limit:
            raise InputError(
                "ARCHIVE_TOO_LARGE",
                f"{path} expands to {expanded:,} bytes in {len(members):,} members",
                f"For its size the limits are {limit:,} bytes and {MAX_MEMBERS:,} members.",
            )
        yield archive
