"""Telling that a log is of a task which the hook has recorded."""

from evalledger.domain import streams
from evalledger.domain.documents import digest
from evalledger.domain.evidence import Evidence
from evalledger.importing.base import Context
from evalledger.importing.logs import Log
from evalledger.projections.run import RecordedRun


def run_id_for(eval_id: str) -> str:
    return digest(["inspect", eval_id])[-16:]


def run_of_task(evidence: Evidence, eval_id: str) -> RecordedRun | None:
    run_id = run_id_for(eval_id)
    return RecordedRun(evidence, run_id) if evidence.first(streams.run_stream(run_id)) else None


def hooked_run(eval_id: str, log: Log, context: Context) -> str | None:
    """The run, if importing would add nothing to it: neither another policy nor a score."""
    if (run := run_of_task(context.evidence, eval_id)) is None:
        return None
    if context.policy and context.policy.pin != run.started.pins.get("policy"):
        return None
    judged = (each.trial.judged for each in run.trials())
    held = {(e.case, e.repeat): {r.check: r.score for r in e.results} for e in judged}
    for sample in log.samples:
        scores = held.get((sample.case, sample.repeat), {})
        scorers = {str(check).partition("/")[0] for check in scores}
        for item in sample.items:
            # The hook keeps only those keys of a structured score that the task names.
            is_unnamed_key = (
                item.check not in scores and str(item.check).partition("/")[0] in scorers
            )
            if item.score not in (None, scores.get(item.check)) and not is_unnamed_key:
                return None
    return run.id
