"""The runs that must go with some chosen ones, for a reader to weigh them."""

from evalledger.domain.evidence import Evidence
from evalledger.projections.gate.history import Histories
from evalledger.projections.gate.lookup import is_attempt
from evalledger.projections.run import RecordedRun, runs_with


def with_sources(evidence: Evidence, chosen: list[RecordedRun]) -> list[RecordedRun]:
    """`chosen`, and the runs that they rescore."""
    names = [name for run in chosen for name in (run.id, run.started.source_run) if name]
    return runs_with(evidence, *(("run", name) for name in names))


def with_histories(evidence: Evidence, runs: list[RecordedRun]) -> list[RecordedRun]:
    histories, names = Histories(evidence), {run.id for run in runs}
    for run in runs:
        if is_attempt(run.started):
            names.update(each.id for each in histories.of(histories.attempt(run.id)).attempts)
    return runs_with(evidence, *(("run", name) for name in names))
