"""A bundle as evidence. It is read in place: nothing in it is extracted, imported or run.

Opening checks, in this order:

1. The zip holds exactly the members that the statement lists, each once.
2. An active key of the ledger signed the statement, and one signed the checkpoint.
3. Each member hashes to what the statement says.
4. Each stream is an unbroken chain, with content that matches, whose end is under the checkpoint.
5. In a complete bundle, all the events in their order hash to the checkpoint's root.
6. If the signer is trusted, it agrees with what this machine has seen of that ledger before.
7. The checkpoint extends the one that the reader kept, if they gave one.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import groupby
from operator import attrgetter
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import orjson

from evalledger.domain import streams
from evalledger.domain.authority import Authority
from evalledger.domain.entries import (
    FORMAT,
    Entry,
    Head,
    format_too_new,
    read_chain,
)
from evalledger.domain.errors import EvidenceError, InputError, UnavailableError
from evalledger.domain.evidence import RunKey
from evalledger.domain.histories import History
from evalledger.domain.proofs import merkle
from evalledger.domain.proofs.checkpoint import (
    Checkpoint,
    InclusionProof,
    parse_hashes,
)
from evalledger.domain.proofs.dsse import Statement
from evalledger.domain.recollection import Seen, extends_all
from evalledger.files.archives import ZIP_FAULTS, open_zip
from evalledger.files.unpacking import unreadable
from evalledger.projections.keys import Scan
from evalledger.sharing import layout
from evalledger.sharing.disclosure import Withholding
from evalledger.sharing.members import BUFFER_BYTES, Members, damaged
from evalledger.sharing.memory import Recollection
from evalledger.store.credentials import Credentials
from evalledger.workspace.config import Settings
from evalledger.workspace.opened import FilePath, load_credentials
from evalledger.workspace.plugins import load_checks

_MAX_STATEMENT_BYTES = 2**28


class Bundle(Withholding):
    def __init__(self, archive: ZipFile, credentials: Credentials) -> None:
        super().__init__()
        self._members = Members(archive)
        self._ends: dict[str, tuple[Entry, Entry]] = {}
        self._leaves: dict[str, bytearray] = {}
        self.events = 0
        self.complete = layout.ORDER in self._members.names

        statement = Statement.parse(self._members.whole(layout.STATEMENT, _MAX_STATEMENT_BYTES))
        self._streams = self._check_members(statement)  # 1
        self.checkpoint = Checkpoint.parse(self._members.whole(layout.CHECKPOINT))
        self._shown = History(self.checkpoint, ())
        self._check_chain(streams.LEDGER, self._members.entries(streams.LEDGER))
        self._check_end(streams.LEDGER)
        self._shown.ledger_events = list(self.read(streams.LEDGER))
        if self.authority.origin != self.checkpoint.origin:
            raise EvidenceError("WRONG_ORIGIN", "the checkpoint belongs to another ledger")
        active, trust = self.authority.active, credentials.trust()
        signers = statement.signer(active), self.checkpoint.signer(active)  # 2
        self.trusted = all([trust.accepts(signer, self.authority) for signer in signers])  # noqa: C419
        try:
            self._check_streams([name for name in self._streams if name != streams.LEDGER])  # 4
        finally:
            self._members.check_digests(statement.subjects)  # 3, from the same reading
        if self.complete:  # 5
            self._check_root()
        self.seen_before: list[Seen] = []
        self._memory = Recollection(credentials, self._shown) if self.trusted else None
        if self._memory:  # 6
            self._learn_extensions(self._memory.checkpoints())
            self.seen_before = self._memory.compare(signers)
        self.rollback_checked = bool(credentials.kept_checkpoint) or extends_all(self.seen_before)
        if credentials.kept_checkpoint:  # 7
            self.check_extends(credentials.kept_checkpoint)
            credentials.kept_checkpoint.signer(self.authority.keys)

    def _check_members(self, statement: Statement) -> list[str]:
        predicate = statement.predicate
        if statement.predicate_type != layout.PREDICATE_TYPE or not isinstance(predicate, dict):
            raise damaged("the statement is not about an evalledger bundle")
        if (version := predicate.get("format")) not in range(1, FORMAT + 1):
            is_newer = isinstance(version, int) and version > FORMAT
            raise (
                format_too_new("the bundle", version) if is_newer else damaged("it has no format")
            )
        if self._members.has_repeats:
            raise EvidenceError("MEMBER_REPEATED", "the bundle holds a member twice")
        if missing := statement.subjects.keys() - self._members.names:
            raise EvidenceError("MEMBER_MISSING", f"the bundle has lost {min(missing)}")
        names = predicate.get("streams")
        if not isinstance(names, list) or not all(streams.NAME.fullmatch(str(n)) for n in names):
            raise damaged("the statement does not list the bundle's streams")
        names = list(dict.fromkeys(map(str, names)))
        listed = predicate.get("history")
        runs = {streams.run_of(name) for name in names if name.startswith(streams.RUNS)}
        self.history = (
            [r for r in map(str, listed) if r in runs] if isinstance(listed, list) else []
        )
        if runs and runs <= set(self.history):
            raise damaged("the statement calls every run the history of another")
        known = {layout.CHECKPOINT, layout.ORDER, layout.REPORT}
        known.update(
            part(n) for n in names for part in (layout.events, layout.proof, layout.content)
        )
        for name in sorted(self._members.names - {layout.STATEMENT}):
            fits = name in known or layout.CONSISTENCY.fullmatch(name)
            if name not in statement.subjects or not fits:
                raise EvidenceError("MEMBER_ADDED", f"{name} does not belong in the bundle")
        return names

    def _check_streams(self, names: list[str]) -> None:
        with self._members.all_entries(names) as entries:
            for stream, own in groupby(entries, attrgetter("stream")):
                self._check_chain(stream, own)
        for stream in names:
            self._check_end(stream)

    def _check_chain(self, stream: str, entries: Iterator[Entry]) -> None:
        head, first, last, leaves = Head()[:], None, None, bytearray()
        for last in self._holding(stream, entries):
            last.check_link(head)
            head, first = (last.position, merkle.leaf_hash(last.state)), first or last
            if self.complete:
                leaves += head[1]
        if first and last:
            self._ends[stream], self._leaves[stream] = (first, last), leaves

    def _check_end(self, stream: str) -> None:
        if (last := self.last(stream)) is None:
            raise EvidenceError("MEMBER_MISSING", f"the bundle has no events of {stream}")
        leaf = merkle.leaf_hash(last.state)
        proof, signed = self.prove_last(stream), self.checkpoint
        if proof.checkpoint.note != signed.note:
            raise EvidenceError("BAD_PROOF", f"the proof of {stream} is for another checkpoint")
        try:
            merkle.check_inclusion(leaf, proof.index, signed.size, proof.hashes, signed.root)
        except EvidenceError as error:
            raise EvidenceError(error.code, f"{last.place}: {error}") from error
        if not self.complete:
            spans = merkle.inclusion_spans(proof.index, signed.size)
            path = dict(zip(spans, proof.hashes, strict=True))
            self._shown.tree.learn({**path, (proof.index, proof.index + 1): leaf})
        self._shown.note_end(proof.index, last)
        self.events += last.position

    def prove_last(self, stream: str) -> InclusionProof:
        return InclusionProof.parse(self._members.whole(layout.proof(stream)))

    def _ordered_leaves(self) -> Iterator[bytearray]:
        taken = dict.fromkeys(self._leaves, 0)
        for line in self._members.lines(layout.ORDER, BUFFER_BYTES):
            try:
                stream, count = orjson.loads(line)
                start, leaves = taken[stream], self._leaves[stream]
                taken[stream] = stop = start + count * merkle.HASH_SIZE
                if not start < stop <= len(leaves):
                    raise ValueError("out of range")
                turn = leaves[start:stop]
            except (ValueError, TypeError, KeyError) as error:
                raise damaged(f"{layout.ORDER} does not fit the streams") from error
            yield turn

    def _check_root(self) -> None:
        if self.events == self.checkpoint.size:
            ordered = bytearray()
            for turn in self._ordered_leaves():
                ordered += turn
            self._leaves.clear()
            with suppress(EvidenceError):
                self._shown.tree.learn_leaves(bytes(ordered))
        if not self._shown.is_complete:
            raise EvidenceError(
                "INCOMPLETE_BUNDLE",
                f"the bundle claims to be complete, but its {self.events} events "
                f"are not the {self.checkpoint.size} that were signed",
            )

    def _learn_extensions(self, earlier: Iterable[Checkpoint]) -> None:
        """A consistency proof shows more of the tree. One that shows nothing is passed over."""
        size, roots = self.checkpoint.size, {(0, each.size): each.root for each in earlier}
        for name in [] if self.complete else self._members.names:
            if (match := layout.CONSISTENCY.fullmatch(name)) and (old_size := int(match[1])) < size:
                with suppress(EvidenceError):
                    spans = merkle.consistency_spans(old_size, size)
                    hashes = dict(zip(spans, parse_hashes(self._members.whole(name)), strict=False))
                    # The proof leaves out an old root that is itself a node of the new tree.
                    if old_size.bit_count() == 1 and (root := roots.get((0, old_size))):
                        hashes[0, old_size] = root
                    self._shown.tree.learn(hashes)

    def remember(self) -> None:
        if self._memory:
            self._memory.remember()

    def check_extends(self, kept: Checkpoint) -> None:
        signed = self.checkpoint
        if kept.origin != signed.origin:
            raise EvidenceError("WRONG_ORIGIN", f"this is {signed.origin}, not {kept.origin}")
        if kept.size > signed.size:
            raise EvidenceError(
                "ROLLED_BACK",
                f"the bundle signs {signed.size} events, and you have seen {kept.size}",
            )
        name = layout.consistency(kept.size)
        if name not in self._members.names and (root := self._shown.tree.hash_of((0, kept.size))):
            if root != kept.root:
                raise merkle.forked(kept.size, signed.size)
            return
        if kept.size < signed.size and name not in self._members.names:
            raise UnavailableError(
                "NO_CONSISTENCY_PROOF",
                f"the bundle holds no proof that it extends your checkpoint of {kept.size} events",
                "Send your checkpoint to its author, and ask for `export --checkpoint FILE`.",
            )
        proof = parse_hashes(self._members.whole(name)) if kept.size < signed.size else []
        merkle.check_consistency(kept.size, kept.root, signed.size, signed.root, proof)

    @cached_property
    def authority(self) -> Authority:
        return Authority.fold(self.read(streams.LEDGER))

    def streams(self, prefix: str) -> list[str]:
        return [stream for stream in self._streams if stream.startswith(prefix)]

    @cached_property
    def _scan(self) -> Scan:
        return Scan(self)

    def find_runs(self, *keys: RunKey) -> list[str]:
        return self._scan.find(keys)

    def first(self, stream: str) -> Entry | None:
        return self._ends[stream][0] if stream in self._ends else None

    def last(self, stream: str) -> Entry | None:
        return self._ends[stream][1] if stream in self._ends else None

    def _read(self, stream: str) -> Iterator[Entry]:
        if (last := self.last(stream)) is None:
            return iter(())
        head = Head(last.position, merkle.leaf_hash(last.state))
        return read_chain(self._members.entries(stream), stream, head)


@contextmanager
def open_bundle(
    file: FilePath, settings: Settings, keys: Sequence[str], checkpoint: FilePath | None
) -> Iterator[Bundle]:
    """This machine remembers a trusted bundle, unless the block finds it wrong."""
    path, credentials = Path(file), load_credentials(settings, keys, checkpoint)
    load_checks(settings.plugins)
    if path.is_dir():
        raise InputError("NOT_A_BUNDLE", f"{path} is a folder", "Give the zip itself, unopened.")
    try:
        with path.open("rb") as opened:
            if opened.read(2) != b"PK":
                raise InputError(
                    "NOT_A_BUNDLE", f"{path} is not a zip", "Give what `export` wrote."
                )
    except OSError as error:
        raise unreadable(path, error) from error
    try:
        with open_zip(path) as archive:
            for member in archive.infolist():
                if (
                    member.compress_type not in (ZIP_STORED, ZIP_DEFLATED)
                    or member.header_offset < 0
                ):
                    raise damaged(f"{member.filename} is not stored as a bundle stores it")
            bundle = Bundle(archive, credentials)
            try:
                yield bundle
            except (InputError, UnavailableError):
                bundle.remember()  # The fault is not the bundle's.
                raise
            bundle.remember()
    except ZIP_FAULTS as error:
        raise damaged(f"the zip is damaged: {error}") from error
