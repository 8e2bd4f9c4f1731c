"""Putting a question to the release gate, of a ledger or of a bundle."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import cast

from evalledger.deciding.identities import check_suite
from evalledger.domain.errors import EvidenceError, InputError
from evalledger.domain.events import SOURCES_BY_STRENGTH, Source
from evalledger.domain.evidence import ProvingEvidence
from evalledger.domain.proofs.cosignature import WitnessKey
from evalledger.inputs.releases import ReleaseFile, SuiteTable, read_release
from evalledger.inputs.suites import SuiteReference
from evalledger.projections.gate.answer import Check
from evalledger.projections.gate.decision import Gate, Requirement
from evalledger.projections.gate.release import SuiteCheck, Terms, decide_release
from evalledger.projections.replay import LEVELS, Level, Replay
from evalledger.projections.witnesses import check_witness, is_covered
from evalledger.recording.datasets import DatasetReference
from evalledger.store.clock import format_time
from evalledger.workspace.config import Config
from evalledger.workspace.opened import FilePath, verifier_key, witness_key

_ID = re.compile(r"sha256:[0-9a-f]{64}")


@dataclass(frozen=True)
class Question:
    """It is about one of a `suite`, a `qualification_id` and a `release` file."""

    suite: SuiteReference | None = None
    qualification_id: str | None = None
    release: FilePath | None = None
    datasets: Sequence[DatasetReference] = ()
    require_source: Source | None = None
    require: Level | None = None


def _usage(problem: str) -> InputError:
    return InputError("BAD_USAGE", problem, "See `evalledger check --help`.")


def ask_gate(gate: Gate, config: Config, question: Question) -> Check:
    named = (question.suite, question.qualification_id, question.release)
    if sum(each is not None for each in named) != 1:
        raise _usage("give one of a suite, --id and --release")
    if question.release is not None:
        return _check_release(gate, config, question, Path(question.release))
    stated = [name for name in ("subject", "artifacts") if config.layers.get(name) == "flag"]
    if question.qualification_id is not None and stated:
        raise _usage(f"an ID already fixes its {stated[0]}, so that option would go unchecked")
    terms = Terms(require_level=question.require, require_source=question.require_source)
    return _check_one(gate, config, question, terms)


def _check_one(gate: Gate, config: Config, question: Question, terms: Terms) -> Check:
    if question.suite is not None:
        return check_suite(gate, config, question.suite, question.datasets, terms)
    if not _ID.fullmatch(str(question.qualification_id)):
        raise InputError(
            "BAD_ID", "an ID is sha256: and 64 hex digits", "Copy it from `evalledger show RUN`."
        )
    return gate.check_id(str(question.qualification_id), terms.requirements())


def _beside(folder: Path, name: str) -> str:
    """A path in a release file is relative to it. What is no file there may be a name."""
    is_file = os.path.exists(folder / name)  # noqa: PTH110 - `Path` raises for a long name
    return str(folder / name) if is_file or name.endswith((".toml", ".vkey")) else name


def _require_witness(evidence: ProvingEvidence, key: WitnessKey) -> Requirement:
    cosigned = check_witness(evidence, key)
    advice = "The ledger's owner runs `evalledger witness`, and then exports."
    if cosigned is None:
        return Requirement("witnesses", lambda _: f"is not cosigned by {key.name}", advice)
    time = format_time(datetime.fromtimestamp(cosigned.seconds, UTC))
    seen = f"the first {cosigned.size:,} events, which {key.name} cosigned at {time}"

    def unmet(run: Replay) -> str | None:
        return None if is_covered(evidence, run.run_id, cosigned.size) else f"ends after {seen}"

    return Requirement("witnesses", unmet, advice, f"The deciding run is among {seen}.")


def _terms_of(
    file: ReleaseFile, folder: Path, question: Question, evidence: ProvingEvidence
) -> Terms:
    """A flag can tighten the file's terms, and never loosen them."""
    levels = list(filter(None, (file.require_level, question.require)))
    sources: list[Source] = list(filter(None, (file.require_source, question.require_source)))
    age = None if file.max_age_days is None else timedelta(days=file.max_age_days)
    return Terms(
        require_level=min(levels, key=LEVELS.index, default=None),
        require_source=max(sources, key=SOURCES_BY_STRENGTH.index, default=None),
        require_complete=file.require_complete,
        allow_limitations=file.allow_limitations,
        oldest=None if age is None else format_time(datetime.now(UTC) - age),
        max_earlier_failures=file.max_earlier_failures,
        signers=[verifier_key(_beside(folder, each)) for each in file.signers],
        others=[
            _require_witness(evidence, witness_key(_beside(folder, each)))
            for each in file.witnesses
        ],
    )


def _check_release(gate: Gate, config: Config, question: Question, path: Path) -> Check:
    file, folder = read_release(path), path.parent
    # A question is put to a ledger or a bundle itself, and never to a view of one.
    terms = _terms_of(file, folder, question, cast(ProvingEvidence, gate.evidence))

    def check(table: SuiteTable) -> SuiteCheck:
        options = table.options
        if isinstance(artifacts := options.get("artifacts"), dict):
            options["artifacts"] = {name: folder / str(each) for name, each in artifacts.items()}
        own = replace(
            question,
            suite=table.path and _beside(folder, table.path),
            qualification_id=table.id,
            datasets=[_beside(folder, each) for each in table.datasets] or question.datasets,
        )
        name = table.path or str(table.id)
        gate.keeps_trials = table.baseline is not None
        try:
            found = _check_one(gate, config.with_flags(options), own, terms)
        except InputError as error:
            raise error.at(f"{path}, suite {name}") from error
        return SuiteCheck(**vars(found), suite=name)

    return decide_release(gate, terms, ((check(table), table.baseline) for table in file.suite))


@contextmanager
def corruption_as_status() -> Iterator[None]:
    """Give any evidence error the gate's own answer, so that scripts always find a status."""
    try:
        yield
    except EvidenceError as error:
        error.result = Check(
            status="CORRUPTED", reasons=[error.message], advice=[*filter(None, [error.hint])]
        )
        raise
