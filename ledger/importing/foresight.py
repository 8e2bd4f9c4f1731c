"""Whether an imported run's policy was fixed before anyone could know its results."""

from datetime import UTC, datetime

from evalledger.domain.evidence import Evidence
from evalledger.importing.base import moment
from evalledger.projections.run import runs_with
from evalledger.recording.declaration import Declaration


def is_policy_earlier(evidence: Evidence, run: Declaration, started_at: datetime | None) -> bool:
    """The ledger must have pinned it before the log's start, and so before any run of it.

    The start is only the log's word, so it counts for nothing if it is yet to come, or if the
    ledger had the log by then.
    """
    pin = evidence.first(run.pins["policy"].stream)
    pinned_at = pin and moment(pin.member("time"))
    if not (pinned_at and started_at and pinned_at < started_at <= datetime.now(UTC)):
        return False
    earlier = runs_with(evidence, ("import of", str(run.source_file)))
    return all(started_at <= datetime.fromisoformat(each.started_at) for each in earlier)
