"""What projections read from: a ledger at one checkpoint, or a bundle. They cannot tell which."""

from collections.abc import Iterator
from typing import Protocol

from evalledger.domain.authority import Authority
from evalledger.domain.entries import Entry
from evalledger.domain.proofs.checkpoint import Checkpoint, InclusionProof

# Something that a run can be found by, such as `("label", "nightly")`.
RunKey = tuple[str, ...]


class Evidence(Protocol):
    """Events that are proven to be under `checkpoint`. Reading a damaged one raises."""

    checkpoint: Checkpoint

    @property
    def authority(self) -> Authority: ...

    def streams(self, prefix: str) -> list[str]:
        """The names of the streams that start with `prefix`, oldest first."""

    def find_runs(self, *keys: RunKey) -> list[str]:
        """The IDs of the runs that have any of these keys, oldest first."""

    def first(self, stream: str) -> Entry | None: ...

    def last(self, stream: str) -> Entry | None: ...

    def read(self, stream: str) -> Iterator[Entry]:
        """A stream's events in order, none if it is absent. Verified only once exhausted."""

    def excuse(self, entry: Entry) -> str:
        """Why the content of `entry` is absent: `erased` or `withheld`. Raises if it is lost."""


class ProvingEvidence(Evidence, Protocol):
    """Evidence that can also say where in the log its streams end, and what the log extends."""

    def check_extends(self, earlier: Checkpoint) -> None: ...

    def prove_last(self, stream: str) -> InclusionProof: ...
