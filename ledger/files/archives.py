"""Zip files, read in place and within limits."""

import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from evalledger.domain.errors import InputError
from evalledger.files.unpacking import MAX_EXPANSION_RATIO, unpacked_limit, unreadable

MAX_MEMBERS = 1_000_000
# An archive may always expand to this, and beyond it by `MAX_EXPANSION_RATIO`.
FREE_EXPANSION_BYTES = 2**30
_ZIP_ZSTANDARD = 93
# What `zipfile` raises for a damaged, encrypted or strangely compressed archive.
ZIP_FAULTS = (BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, UnicodeError)


@contextmanager
def open_zip(path: Path) -> Iterator[ZipFile]:
    """The limits apply to declared sizes, and `zipfile` never reads a member past its own."""
    try:
        # With no buffer, it does not matter where a forked copy leaves the file's position.
        file = path.open("rb", buffering=0)
    except OSError as error:
        raise unreadable(path, error) from error
    with file, ZipFile(file) as archive:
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


def read_member(archive: ZipFile, member: ZipInfo) -> bytes:
    """A stored, deflated or Zstandard member, whole. Damage raises one of `ZIP_FAULTS`."""
    limit = unpacked_limit(member.compress_size)
    if member.file_size > limit:
        raise InputError(
            "ARCHIVE_TOO_LARGE",
            f"a member expands to {member.file_size:,} bytes",
            f"For its size the limit is {limit:,} bytes.",
        )
    if member.header_offset < 0:
        raise BadZipFile("a member starts before the file does")
    if member.compress_type == _ZIP_ZSTANDARD:
        return _read_zstandard(archive, member)
    if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
        raise BadZipFile(f"a member has the compression method {member.compress_type}")
    with archive.open(member) as file:
        return file.read(member.file_size + 1)


def _read_zstandard(archive: ZipFile, member: ZipInfo) -> bytes:
    """Inspect splits a large member into frames, and even a new `zipfile` stops after the first."""
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    packed = copy(member)
    packed.compress_type, packed.file_size = ZIP_STORED, member.compress_size
    del packed.CRC
    try:
        with archive.open(packed) as raw, zstd.ZstdFile(raw) as file:
            data = file.read(member.file_size + 1)
    except zstd.ZstdError as error:
        raise BadZipFile(str(error)) from error
    if len(data) != member.file_size or zlib.crc32(data) != member.CRC:
        raise BadZipFile("a member does not match its checksum")
    return data
