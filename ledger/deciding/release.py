"""Putting a question to the release gate, of a ledger or of a bundle."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from evalledger.domain.errors import EvidenceError, InputError
from evalledger.domain.events import Source
from evalledger.domain.evidence import Evidence
from evalledger.domain.pins import pin_of
from evalledger.inputs.suites import SuiteReference, load_suite
from evalledger.projections.gate import Check, check_id, check_identity
from evalledger.recording.datasets import DatasetReference, choose_dataset
from evalledger.recording.setup import declared_runtime
from evalledger.workspace.config import Config

_ID = re.compile(r"sha256:[0-9a-f]{64}")


def ask_gate(
    evidence: Evidence,
    config: Config,
    suite: SuiteReference | None,
    qualification_id: str | None,
    datasets: Sequence[DatasetReference],
    require_source: Source | None,
) -> Check:
    if (suite is None) == (qualification_id is None):
        raise InputError(
            "BAD_USAGE", "give either a suite or --id", "See `evalledger check --help`."
        )
    if suite is None:
        if not _ID.fullmatch(str(qualification_id)):
            raise InputError(
                "BAD_ID",
                "an ID is sha256: and 64 hex digits",
                "Copy it from `evalledger show RUN`.",
            )
        return check_id(evidence, str(qualification_id), require_source)
    settings = config.settings
    is_live = settings.endpoint is not None and require_source in (None, "live")
    loaded = load_suite(suite)
    if is_live:
        loaded = loaded.for_live_run()
    pin = pin_of(choose_dataset(evidence, loaded, datasets)[0])
    identity = loaded.suite.identity(
        pin, declared_runtime(settings, live=is_live, repeats=config.stated_repeats)
    )
    return check_identity(evidence, loaded.suite.name, identity, require_source)


@contextmanager
def corruption_as_status() -> Iterator[None]:
    """Give any evidence error the gate's own answer, so that scripts always find a status."""
    try:
        yield
    except EvidenceError as error:
        error.result = Check(status="CORRUPTED", reasons=[error.message])
        raise
