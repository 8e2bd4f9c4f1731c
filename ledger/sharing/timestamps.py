"""RFC 3161 timestamps: an outside authority's word that a checkpoint existed by a certain time.

The times inside events are only their writer's claim. The authority sees a hash, and no more.
"""

import hashlib
import warnings
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

from evalledger.domain import streams
from evalledger.domain.entries import Draft
from evalledger.domain.errors import EvidenceError, InputError, UnavailableError
from evalledger.domain.events import Timestamped
from evalledger.domain.evidence import Evidence, ProvingEvidence
from evalledger.domain.model import Model
from evalledger.domain.proofs.checkpoint import Checkpoint
from evalledger.domain.proofs.encoding import format_base64, parse_base64
from evalledger.files.text import read_text
from evalledger.projections.witnesses import runs_under
from evalledger.sharing.posting import URL_HINT, NoAnswer, post
from evalledger.store.clock import format_time
from evalledger.workspace.config import Settings
from evalledger.workspace.opened import Workspace

if TYPE_CHECKING:
    from cryptography.x509 import Certificate


class Timestamp(Model):
    """The first `size` events existed by `time`, and with them the whole of each run in `runs`.

    That holds only if `verified`: the token chains to a root that the reader supplied.
    """

    size: int
    time: str | None
    verified: bool
    runs: list[str]


def _tokens() -> ModuleType:
    try:
        from evalledger.sharing import tokens
    except ImportError as error:
        raise UnavailableError(
            "MISSING_EXTRA",
            "timestamps need the rfc3161-client and pyasn1 packages",
            "Install evalledger with its `timestamp` extra.",
        ) from error
    return tokens


def read_roots(paths: Sequence[Path]) -> list["Certificate"]:
    from cryptography.x509 import load_pem_x509_certificates

    roots = []
    for path in paths:
        try:
            # Mozilla's list has roots whose serial number is 0, which draws a warning.
            with warnings.catch_warnings(action="ignore"):
                roots += load_pem_x509_certificates(read_text(path, "latin1").encode())
        except ValueError as error:
            raise InputError(
                "BAD_ROOTS", f"{path} holds no PEM certificate", "Get the authority's root from it."
            ) from error
    return roots


def _open_token(
    reply: bytes, checkpoint: Checkpoint, roots: list["Certificate"], nonce: int | None = None
) -> tuple[str, bool]:
    """The token's time, and whether it chains to a root. `ValueError` if it is not for this."""
    token = _tokens().Token(reply)
    if token.digest != hashlib.sha512(checkpoint.note).digest():
        raise ValueError("it stamps something else")
    if nonce not in (None, token.nonce):
        raise ValueError("it answers another request")
    return format_time(token.time), token.chains_to(roots)


def _ask_authority(url: str, request: bytes, settings: Settings) -> bytes:
    try:
        status, reply = post(url, request, "application/timestamp-query", settings)
        if not 200 <= status < 300:
            raise NoAnswer(f"HTTP {status}")
    except NoAnswer as problem:
        raise UnavailableError(
            "AUTHORITY_UNAVAILABLE", f"the timestamp authority gave no token: {problem}", URL_HINT
        ) from None
    return reply


def request_timestamp(workspace: Workspace, url: str, root_files: Sequence[Path]) -> Timestamp:
    roots = read_roots(root_files)
    with workspace.app.snapshot() as snapshot:
        checkpoint = snapshot.checkpoint
        runs = runs_under(snapshot, checkpoint.size)
    request = _tokens().request_for(checkpoint.note)
    reply = _ask_authority(url, request.as_bytes(), workspace.settings)
    try:
        time, verified = _open_token(reply, checkpoint, roots, request.nonce)
        if roots and not verified:
            raise ValueError("it does not chain to the given roots")
    except ValueError as error:
        raise UnavailableError(
            "BAD_TIMESTAMP", f"the authority's token is unusable: {error}", "Nothing was recorded."
        ) from error
    event = Timestamped(checkpoint=checkpoint.note.decode(), reply=format_base64(reply))
    with workspace.app.commit() as commit:
        commit.check_extends(checkpoint)
        commit.add([Draft(streams.TIMESTAMPS, event)])
    return Timestamp(size=checkpoint.size, time=time, verified=verified, runs=runs)


def stamped_checkpoints(evidence: Evidence) -> list[tuple[Checkpoint, Timestamped]]:
    events = [entry.event_of(Timestamped) for entry in evidence.read(streams.TIMESTAMPS)]
    return [(Checkpoint.parse(event.checkpoint.encode()), event) for event in events]


def check_timestamps(evidence: ProvingEvidence, roots: list["Certificate"]) -> list[Timestamp]:
    """Without roots the tokens stay unopened, since an unchecked time would only mislead."""
    timestamps = []
    for checkpoint, event in stamped_checkpoints(evidence):
        time, verified, runs = None, False, []
        if roots:
            evidence.check_extends(checkpoint)
            try:
                time, verified = _open_token(parse_base64(event.reply), checkpoint, roots)
            except ValueError as error:
                problem = f"the timestamp of {checkpoint.size} events is unusable: {error}"
                raise EvidenceError("BAD_TIMESTAMP", problem) from error
        if verified:
            runs = runs_under(evidence, checkpoint.size)
        timestamps.append(
            Timestamp(
                size=checkpoint.size, time=time if verified else None, verified=verified, runs=runs
            )
        )
    if roots and not any(timestamp.verified for timestamp in timestamps):
        failure = EvidenceError if timestamps else UnavailableError
        raise failure(
            "NO_TRUSTED_TIMESTAMP",
            f"none of the {len(timestamps)} timestamps chains to the given roots",
            "Check that the roots are the authority's. `evalledger timestamp` gets a token.",
        )
    return timestamps
