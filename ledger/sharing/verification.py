"""Verifying a whole ledger, and the steps that verifying a bundle shares with it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from pydantic import Field

from evalledger.cores import aside
from evalledger.domain.audit import Problem
from evalledger.domain.authority import signer_unknown
from evalledger.domain.errors import EvidenceError, UnavailableError
from evalledger.domain.evidence import Evidence, ProvingEvidence
from evalledger.domain.model import Model
from evalledger.domain.proofs.cosignature import WitnessKey
from evalledger.domain.recollection import Seen
from evalledger.projections.replay import LEVELS, Level, Replay, replay
from evalledger.projections.run import RecordedRun, run_ids
from evalledger.sharing.timestamps import Timestamp, check_timestamps, read_roots
from evalledger.sharing.witnesses import Cosignature, check_cosignatures, shortfall
from evalledger.workspace.opened import Workspace


class Verification(Model):
    """`runs` holds the replays that were made: always for a bundle, on request for a ledger.

    `complete` says that the root was rebuilt from every event, so no run can have been left out.
    """

    origin: str | None = None
    size: int | None = None
    events: int = 0
    problems: list[Problem] = []
    signer_trusted: bool = False
    rollback_checked: bool = False
    #: For a bundle: how it stands to each history that this machine has seen of its ledger.
    seen_before: list[Seen] = []
    #: The file that proves a fork to others.
    fork_proof: str | None = None
    complete: bool = False
    timestamps: list[Timestamp] = []
    #: The runs that a bundle holds only as the history of its others, and so without their text.
    history: list[str] = []
    witnesses: list[Cosignature] = []
    runs: list[Replay] | None = Field(None, exclude_if=lambda runs: runs is None)


class OpenedEvidence(ProvingEvidence, Protocol):
    trusted: bool
    rollback_checked: bool


def examine(
    evidence: OpenedEvidence,
    events: int,
    problems: list[Problem],
    *,
    complete: bool,
    replays: bool,
    tsa_roots: Sequence[Path],
    witnesses: Sequence[WitnessKey],
) -> Verification:
    """Go on from integrity to meaning, unless there are `problems` already."""
    # Read first, since checking a timestamp's checkpoint proves nothing about rollback.
    rollback_checked, runs, timestamps, cosignatures = evidence.rollback_checked, None, [], []
    if not problems:
        timestamps = check_timestamps(evidence, read_roots(tsa_roots) if tsa_roots else [])
        cosignatures = check_cosignatures(evidence, witnesses)
        if replays:
            runs, problems = _replay_all(evidence)
            problems += [
                Problem(code="IMPOSSIBLE_RUN", message=f"run {run.run_id} cites unknown reviews")
                for run in runs
                if complete and run.reviews_unchecked
            ]
    return Verification(
        origin=evidence.checkpoint.origin,
        size=evidence.checkpoint.size,
        events=events,
        problems=problems,
        signer_trusted=evidence.trusted,
        rollback_checked=rollback_checked,
        complete=complete,
        timestamps=timestamps,
        witnesses=cosignatures,
        runs=runs,
    )


def _replay_all(evidence: Evidence) -> tuple[list[Replay], list[Problem]]:
    replays, problems = [], []
    for run_id in run_ids(evidence):
        try:
            replays.append(result := replay(RecordedRun(evidence, run_id), aside=aside))
        except EvidenceError as error:
            problems.append(Problem(code=error.code, message=f"run {run_id}: {error}"))
        else:
            problems += [
                Problem(code="REPLAY_DIFFERS", message=f"run {run_id}: {difference}")
                for difference in result.differences
            ]
    return replays, problems


def conclude(
    result: Verification, require: Level | None, witnesses: Sequence[WitnessKey] = ()
) -> Verification:
    """Raise for wrong evidence first, then for what could not be checked."""
    if result.problems:
        first, more = result.problems[0], len(result.problems) - 1
        raise EvidenceError(
            first.code,
            first.message + (f" (and {more} more)" if more else ""),
            first.hint
            or "Do not rely on this evidence. Keep it, and compare it with another copy.",
            result=result,
        )
    if not result.signer_trusted:
        raise signer_unknown(str(result.origin), result)
    if problem := shortfall(result.witnesses, witnesses):
        raise UnavailableError(
            "NOT_WITNESSED",
            problem,
            "The ledger's owner runs `evalledger witness` after the last run, and then exports.",
            result=result,
        )
    for run in result.runs or []:
        if (
            require
            and run.run_id not in result.history
            and LEVELS.index(run.level) > LEVELS.index(require)
        ):
            raise UnavailableError(
                "LEVEL_NOT_REACHED",
                f"run {run.run_id} was only {run.level}: {', '.join(run.unchecked) or 'no cases'}",
                run.remedy,
                result=result,
            )
    return result


def verify_ledger(
    workspace: Workspace,
    require: Level | None,
    tsa_roots: Sequence[Path] = (),
    witnesses: Sequence[WitnessKey] = (),
) -> Verification:
    try:
        with workspace.app.inspection() as (snapshot, events, problems):
            result = examine(
                snapshot,
                events,
                problems,
                complete=True,
                replays=bool(require),
                tsa_roots=tsa_roots,
                witnesses=witnesses,
            )
    except EvidenceError as error:
        result = Verification(problems=[Problem.of(error)])
    return conclude(result, require, witnesses)
