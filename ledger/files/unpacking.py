"""A file's bytes, unpacked where it is gzipped, and the limits on both."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import IO

from evalledger.domain.errors import InputError

MAX_FILE_BYTES = 2**30
# Packed data may always expand to the first of these, and beyond it by the ratio.
FREE_UNPACKED_BYTES = 2**28
MAX_EXPANSION_RATIO = 200
_PIECE_BYTES = 2**18
_GZIP = b"\x1f\x8b"
_LFS_POINTER = re.compile(rb"(?:\xef\xbb\xbf)?version https://git-lfs\.github\.com/spec/v1\s")


def unreadable(path: Path, error: OSError) -> InputError:
    return InputError("UNREADABLE_FILE", f"cannot read {path}: {error.strerror}", "Check the path.")


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            size = path.stat().st_size
            # A pipe or a device has no size, so it is the read that must be bounded.
            data = b"" if size > limit else file.read(size + 1 if size else limit + 1)
    except OSError as error:
        raise unreadable(path, error) from error
    if max(size, len(data)) > limit:
        raise _too_large(path, limit)
    return data


def _too_large(path: Path, limit: int) -> InputError:
    return InputError("FILE_TOO_LARGE", f"{path} is over {limit:,} bytes", "Use a smaller file.")


def format_suffix(path: Path) -> str:
    """`.csv` for `cases.CSV`, and for `cases.csv.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def unpacked_limit(packed_size: int) -> int:
    return min(MAX_FILE_BYTES, max(FREE_UNPACKED_BYTES, MAX_EXPANSION_RATIO * packed_size))


def expands_too_far(path: Path, limit: int) -> InputError:
    return InputError(
        "ARCHIVE_TOO_LARGE",
        f"{path} expands to over {limit:,} bytes, the limit for its size",
        "Use a smaller file.",
    )


def read_unpacked(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    data = read_bytes(path, limit)
    if data.startswith(_GZIP):
        limit = min(limit, unpacked_limit(len(data)))
        with _gunzipped(io.BytesIO(data), path, limit) as (file, size):
            data = file.read(size)
    return _unless_pointer(data, path)


def unpacked_pieces(path: Path) -> Iterator[bytes]:
    """As `read_unpacked`, a piece at a time."""
    try:
        # A pipe cannot be measured or read twice, so it is taken in whole.
        with path.open("rb") if path.is_file() else io.BytesIO(read_bytes(path)) as raw:
            if (size := raw.seek(0, io.SEEK_END)) > MAX_FILE_BYTES:
                raise _too_large(path, MAX_FILE_BYTES)
            raw.seek(0)
            is_packed = raw.read(len(_GZIP)) == _GZIP
            raw.seek(0)
            plain = nullcontext((raw, size))
            with (
                _gunzipped(raw, path, unpacked_limit(size)) if is_packed else plain as (file, size)
            ):
                yield _unless_pointer(file.read(_PIECE_BYTES), path)
                yield from (file.read(_PIECE_BYTES) for _ in range(size // _PIECE_BYTES))
    except OSError as error:
        raise unreadable(path, error) from error


def _unless_pointer(data: bytes, path: Path) -> bytes:
    if _LFS_POINTER.match(data):
        raise InputError(
            "LFS_POINTER",
            f"{path} is a Git LFS pointer, not the file that it stands for",
            "Fetch the file with `git lfs pull`.",
        )
    return data


@contextmanager
def _gunzipped(packed: IO[bytes], path: Path, limit: int) -> Iterator[tuple[gzip.GzipFile, int]]:
    try:
        with gzip.GzipFile(fileobj=packed) as file:
            # Seeking measures it without holding it. The size that it declares may be false.
            if (size := file.seek(limit + 1)) > limit:
                raise expands_too_far(path, limit)
            file.seek(0)
            yield file, size
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            "BAD_GZIP", f"{path} is a damaged gzip file: {error}", "Fetch or pack it again."
        ) from error
