"""Verifying a bundle and gating on one, with nothing but a verifier key."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from evalledger.cores import aside
from evalledger.domain.audit import Problem
from evalledger.domain.authority import signer_unknown
from evalledger.domain.errors import EvidenceError
from evalledger.domain.events import Source
from evalledger.domain.proofs.cosignature import WitnessKey
from evalledger.domain.recollection import caveats
from evalledger.projections.replay import Level
from evalledger.sharing.memory import ForkFound
from evalledger.sharing.reader import Bundle, open_bundle
from evalledger.sharing.verification import Verification, conclude, examine
from evalledger.workspace.config import RunOptions, load_config
from evalledger.workspace.opened import FilePath, witness_key

if TYPE_CHECKING:
    from evalledger.inputs.suites import SuiteReference
    from evalledger.projections.gate.answer import Check
    from evalledger.recording.datasets import DatasetReference


def examine_bundle(
    bundle: Bundle, tsa_roots: Sequence[Path] = (), witnesses: Sequence[WitnessKey] = ()
) -> Verification:
    result = examine(
        bundle,
        bundle.events,
        [],
        complete=bundle.complete,
        replays=True,
        tsa_roots=tsa_roots,
        witnesses=witnesses,
    )
    return result.model_copy(update={"history": bundle.history, "seen_before": bundle.seen_before})


def verify_bundle(
    path: FilePath,
    *,
    keys: Sequence[str] = (),
    checkpoint: FilePath | None = None,
    require: Level | None = None,
    tsa_roots: Sequence[FilePath] = (),
    witness_keys: Sequence[str] = (),
) -> Verification:
    """Check a bundle's signatures, members, proofs and chains, then replay each of its runs.

    Raises `EvidenceError` if anything is wrong, and `UnavailableError` if the signer is unknown,
    a run falls short of `require`, or one of `witness_keys` has not cosigned every run. Either
    carries the `Verification` as its `result`.
    """
    witnesses = list(map(witness_key, witness_keys))
    try:
        with open_bundle(path, load_config().settings, keys, checkpoint) as bundle:
            result = examine_bundle(bundle, list(map(Path, tsa_roots)), witnesses)
            return conclude(result, require, witnesses)
    except EvidenceError as error:
        if isinstance(error.result, Verification):
            raise
        proof = str(error.proof) if isinstance(error, ForkFound) and error.proof else None
        result = Verification(problems=[Problem.of(error)], runs=[], fork_proof=proof)
    return conclude(result, require)


def check_bundle(
    path: FilePath,
    suite: SuiteReference | None = None,
    *,
    qualification_id: str | None = None,
    release: FilePath | None = None,
    datasets: Sequence[DatasetReference] = (),
    require_source: Source | None = None,
    require: Level | None = None,
    keys: Sequence[str] = (),
    checkpoint: FilePath | None = None,
    **options: Unpack[RunOptions],
) -> Check:
    """`Ledger.check` on a bundle alone. Only a `complete` one rules out attempts left out of it."""
    from evalledger.deciding.release import Question, ask_gate, corruption_as_status
    from evalledger.projections.gate.decision import Gate

    config = load_config(**options)
    with (
        corruption_as_status(),
        open_bundle(path, config.settings, keys, checkpoint) as bundle,
    ):
        if not bundle.trusted:
            raise signer_unknown(bundle.checkpoint.origin)
        question = Question(suite, qualification_id, release, datasets, require_source, require)
        result = ask_gate(
            Gate(bundle, is_bundle=True, complete=bundle.complete, aside=aside), config, question
        )
    known = {"complete": bundle.complete, "rollback_checked": bundle.rollback_checked}
    reasons = [*result.reasons, *caveats(bundle.seen_before)]
    return result.model_copy(update={**known, "reasons": reasons})
