"""One task of Inspect's as a run, read by the importer's reader one sample at a time."""

from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import replace
from itertools import product

import anyio.to_thread
from inspect_ai.hooks import TaskStart
from inspect_ai.log import EvalLog, EvalSample, read_eval_log_async

from evalledger.domain.errors import InputError
from evalledger.domain.evidence import Evidence
from evalledger.domain.pins import Dataset, Document
from evalledger.domain.policy import Limitation
from evalledger.domain.trials import Answer
from evalledger.importing.base import Context, parse
from evalledger.importing.logs import Log, Sample, insufficient, job_of, run_of, totals_of
from evalledger.inputs.policies import require_metrics
from evalledger.integrations.inspect.hook.forecast import (
    Running,
    as_logged,
    blank_records,
    with_figures,
)
from evalledger.integrations.inspect.hooked_runs import run_id_for, run_of_task
from evalledger.integrations.inspect.importer import Reader
from evalledger.integrations.inspect.shapes import Header, Record
from evalledger.projections.summary import Summary
from evalledger.recording.declaration import plan_for
from evalledger.recording.drafting import Job
from evalledger.recording.hooked import HookedLedger

_READ = set(Record.model_fields) - {"score"}
_NOT_RUN, _RETRIED = Answer(error="NOT_RUN"), Answer(error="SAMPLE_ERROR")


def _had_policy(evidence: Evidence, eval_id: str | None, policy: Document) -> bool:
    if eval_id is None or (run := run_of_task(evidence, eval_id)) is None:
        return False
    return run.started.pins.get("policy") == policy.pin and not run.started.policy_chosen_after


def _require_figures(policy: Document, forecast: Log) -> None:
    try:
        require_metrics(policy, [figure.name for figure in forecast.figures])
    except InputError as error:
        problem = f"{error.message} that can be worked out from the samples"
        raise InputError(error.code, problem, error.hint) from error


class TaskRecord:
    """Making one puts the run on the record."""

    def __init__(
        self, ledger: HookedLedger, policy: Document | None, data: TaskStart, running: Running
    ) -> None:
        header = parse(Header, {"eval": as_logged(data.spec), "plan": as_logged(data.plan)})
        header = with_figures(header, running)
        with ledger.workspace.app.snapshot() as snapshot:
            context = Context(snapshot, ledger.workspace.redactor.with_any_home(), [], policy)
            blank = Reader(header, context)
            for number, record in enumerate(blank_records(header, running.task), 1):
                blank.add(f"sample {number}", record)
            self._forecast = forecast = blank.log()
            if policy:
                _require_figures(policy, forecast)
            declared = run_of(forecast, context).declaration
            # The samples that a retry takes over were answered before it began.
            is_late = (
                policy and running.is_retry and not _had_policy(snapshot, running.earlier, policy)
            )
        self._reader, self._screen = Reader(header, context), forecast.screen
        assert isinstance(declared.dataset, Dataset)
        self._rows = {row.id: row for row in declared.dataset.rows}
        self._facts = {sample.case: sample.facts for sample in forecast.samples}
        cases = [self._screen.name(str(each)) for each in header.eval.dataset.sample_ids or ()]
        epochs, expected = header.eval.config.epochs or 1, ledger.workspace.settings.expect_model
        self._open = dict.fromkeys(product(cases, range(epochs)))
        declared = replace(
            declared,
            runtime=declared.runtime.model_copy(update={"expected_model": expected}),
            plan=plan_for(cases, partial=len(cases) < len(self._rows), repeats=epochs),
            totals_only=False,
            policy_chosen_after=bool(is_late),
            as_it_happened=not running.is_retry,
        )
        self._run = ledger.start(declared, self._screen.redactor, run_id_for(data.eval_id))
        self.run_id, self._runtime, self._policy = self._run.run_id, declared.runtime, policy
        self._is_retry = running.is_retry
        self._recorded: dict[tuple[str, int], Sample] = {}
        self._written: Future[None] | None = None
        self._was_redone = False

    def _job(self, sample: Sample) -> Job:
        if sample.answer.model and not (sample.answer.error or self._runtime.expected_model):
            model = self._screen.model(sample.answer.model)
            self._runtime = self._runtime.model_copy(update={"expected_model": model})
        job = job_of(sample, self._rows[sample.case].parse(), self._runtime, self._screen)
        assert job.answer is not None
        # Where no model answered there is no name to hold against the others.
        return job if sample.answer.model else job._replace(answer=job.answer._replace(model=None))

    def _submit(self, logged: EvalSample) -> Sample | None:
        if (key := (self._screen.name(str(logged.id)), logged.epoch - 1)) not in self._open:
            if key not in self._recorded:
                raise InputError("UNKNOWN_CASE", f"sample {key[0]} was not in the task's plan")
            self._was_redone = True
            return None
        self._reader.add(f"sample {key[0]}", as_logged(logged, include=_READ))
        sample = self._reader.latest()._replace(facts=self._facts[key[0]])
        failed = [_RETRIED] * len(logged.error_retries or ())
        self._written = self._run.submit(self._job(sample)._replace(failed_attempts=failed))
        self._recorded[key] = sample._replace(answer=Answer(), row={})
        del self._open[key]
        return sample

    async def add(self, logged: EvalSample) -> None:
        if self._written and self._written.done():
            self._written.result()
        sample = self._submit(logged)
        # A pass can reach the disk while the next sample runs. A miss must not be lost to a kill.
        if sample and self._written and not all(each.passed for each in sample.items):
            await anyio.to_thread.run_sync(self._written.result)

    def _unconfirmed(self, log: Log) -> set[str]:
        """The declared figures that Inspect turned out to reach in another way."""
        changed = set()
        for sample in log.samples:
            recorded = self._recorded[sample.case, sample.repeat]
            scores = [{(i.check, i.score) for i in each.items} for each in (sample, recorded)]
            changed |= {check for check, _ in scores[0] ^ scores[1]}
            changed |= set(sample.facts) if sample.facts != recorded.facts else set()
        return {
            figure.name
            for figure in self._forecast.figures
            if self._was_redone
            or figure not in log.figures
            or changed & {figure.check, figure.group_by, figure.cluster}
        }

    def _doubts(self, unconfirmed: set[str]) -> Iterator[Limitation]:
        gated = {each["metric"] for each in self._policy.body["thresholds"]} if self._policy else ()
        if names := sorted(unconfirmed.intersection(gated)):
            message = f"Inspect reached {', '.join(names[:3])} in another way than was declared."
            yield insufficient("AGGREGATION_UNKNOWN", message, len(names))

    async def conclude(self, ended: EvalLog) -> Summary:
        if self._is_retry and self._open:
            for logged in (await read_eval_log_async(ended.location)).samples or ():
                if (self._screen.name(str(logged.id)), logged.epoch - 1) in self._open:
                    self._submit(logged)
        final = as_logged(ended, include=set(Header.model_fields))
        self._reader.replace_header(parse(Header, final))
        log = self._reader.log(lambda: list(map(as_logged, ended.reductions or ())))
        unconfirmed = self._unconfirmed(log)
        log.reported = {k: v for k, v in log.reported.items() if k not in unconfirmed}
        log.limitations += self._doubts(unconfirmed)
        absent = (
            Sample(c, repeat, {}, _NOT_RUN, [], facts=self._facts[c]) for c, repeat in self._open
        )
        self._run.work_through([*map(self._job, absent)])
        self._run.add(totals_of(log, self._runtime))
        return self._run.conclude()

    def abandon(self, cause: BaseException) -> Exception | None:
        """Gives the failure of a write that nobody was waiting for."""
        self._run.abandon(cause)
        failure = self._written and self._written.exception()
        return failure if isinstance(failure, Exception) else None
