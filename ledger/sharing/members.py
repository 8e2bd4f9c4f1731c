"""A bundle's members as bytes, lines and events. Nothing that is read here is verified."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from io import BufferedReader
from itertools import chain, starmap
from zipfile import ZipFile

from evalledger.cores import ahead
from evalledger.domain.entries import (
    MAX_CONTENT_BYTES,
    MAX_EVENT_BYTES,
    Entry,
    new_entry,
    stored_size,
)
from evalledger.domain.errors import EvidenceError
from evalledger.domain.paging import in_pages
from evalledger.domain.proofs.checkpoint import MAX_NOTE_BYTES
from evalledger.sharing import layout

BUFFER_BYTES = 2**16
# Reading so many bytes is about as much work as judging one trial.
_BYTES_LIKE_A_TRIAL = 4000
_EVENTS_PER_PAGE = 1024
_name = lru_cache(bytes.decode)

# An `Entry` as a plain tuple, which passes between processes much faster.
_Plain = tuple[str, int, str, bytes, bytes | None]


def damaged(problem: str) -> EvidenceError:
    return EvidenceError("BAD_BUNDLE", problem)


class Members:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self.names = set(archive.namelist())
        self.has_repeats = len(self.names) != len(archive.namelist())
        # Of the members that have been read to their end.
        self._digests: dict[str, str] = {}

    def whole(self, name: str, limit: int = 2 * MAX_NOTE_BYTES) -> bytes:
        if name not in self.names:
            raise EvidenceError("MEMBER_MISSING", f"the bundle has no {name}")
        if self._archive.getinfo(name).file_size > limit:
            raise damaged(f"{name} is over {limit:,} bytes")
        with self._archive.open(name) as member:
            return member.read(limit)

    def lines(self, name: str, limit: int) -> Iterator[bytes]:
        """Without their ends."""
        return chain.from_iterable(self._some_lines(name, limit) if name in self.names else ())

    def _some_lines(self, name: str, limit: int) -> Iterator[list[bytes]]:
        digest = hashlib.sha256()
        with BufferedReader(self._archive.open(name), BUFFER_BYTES) as member:  # type: ignore[type-var]
            while text := member.read(BUFFER_BYTES) + member.readline(limit + 1):
                digest.update(text)
                *lines, rest = text.split(b"\n")
                if rest or max(map(len, lines)) > limit:
                    raise damaged(f"a line of {name} is cut short or too long")
                yield lines
        self._digests[name] = digest.hexdigest()

    def _digest_of(self, name: str) -> str:
        if name not in self._digests:
            with self._archive.open(name) as member:
                self._digests[name] = hashlib.file_digest(member, "sha256").hexdigest()  # type: ignore[call-overload]
        return self._digests[name]

    def check_digests(self, signed: Mapping[str, str]) -> None:
        for name, wanted in signed.items():
            if self._digest_of(name) != wanted:
                raise EvidenceError("MEMBER_CHANGED", f"{name} is not the member that was signed")

    def entries(self, stream: str) -> Iterator[Entry]:
        return map(new_entry, self._plain(stream))

    def _plain(self, stream: str) -> Iterator[_Plain]:
        lines = self.lines(layout.content(stream), MAX_CONTENT_BYTES + BUFFER_BYTES)
        contents, none_left = map(layout.parse_content_line, lines), (0, None)
        try:
            disclosed, content = next(contents, none_left)
            for position, line in enumerate(self.lines(layout.events(stream), MAX_EVENT_BYTES), 1):
                # `check_link` confirms the name.
                name = _name(line.partition(b'"name":"')[2].partition(b'"')[0])
                if position == disclosed:
                    yield stream, position, name, line, content
                    disclosed, content = next(contents, none_left)
                else:
                    yield stream, position, name, line, None
        except ValueError as error:
            raise damaged(f"the lines of {stream} are malformed") from error
        if disclosed:
            raise damaged(f"some content of {stream} belongs to no event")

    @contextmanager
    def all_entries(self, streams: Iterable[str]) -> Iterator[Iterator[Entry]]:
        """One stream after another. Meanwhile a second core may be using the file: read no more."""

        def pages() -> Iterator[tuple[list[_Plain], dict[str, str]]]:
            plain = chain.from_iterable(map(self._plain, streams))
            yield from ((page, {}) for page in in_pages(plain, stored_size, _EVENTS_PER_PAGE))
            yield [], {name: self._digest_of(name) for name in self.names}

        def entries_in(page: list[_Plain], digests: dict[str, str]) -> Iterator[Entry]:
            self._digests |= digests
            return map(new_entry, page)

        size = sum(member.file_size for member in self._archive.infolist())
        with ahead(pages(), size // _BYTES_LIKE_A_TRIAL) as read:
            yield chain.from_iterable(starmap(entries_in, read))
