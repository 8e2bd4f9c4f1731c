"""The hooks of the one process that writes the run. Under xdist, that is the controller."""

import json
import os
import sys
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter
from typing import Any

import pytest

from evalledger.domain.errors import InputError, LedgerError
from evalledger.domain.events import ComparatorJudged, Result
from evalledger.domain.identity import Runtime
from evalledger.domain.model import MAX_NAME_LENGTH
from evalledger.domain.pins import Document
from evalledger.domain.policy import QUALIFYING
from evalledger.domain.suites.base import Case
from evalledger.domain.suites.tested import MAY_SCORE, MEAN, NOT_RUN, PASSED, PytestSuite
from evalledger.domain.trials import Answer, Judgement, Step
from evalledger.importing.privacy import Screen
from evalledger.inputs.policies import read_policy
from evalledger.integrations.pytest.cases import cases_of, earlier_tests
from evalledger.integrations.pytest.catalog import Catalog
from evalledger.integrations.pytest.observing import CARRIER, Observer
from evalledger.integrations.pytest.trial import Outcome
from evalledger.recording.declaration import Declaration, plan_for
from evalledger.recording.drafting import Job
from evalledger.recording.hooked import HookedLedger, abandoned_line, failure_line, summary_lines
from evalledger.recording.pipeline import OpenRun

_CRASHED = Outcome("CRASHED", message="The test crashed its worker.", may_score=True)
# Passes are held back while writing has taken over these seconds, plus this share of the session.
_ALLOWANCE, _SHARE = 0.2, 0.01


def _policy(path: Path) -> Document:
    policy = read_policy(path)
    for threshold in policy.body["thresholds"]:
        if (metric := threshold["metric"]) != PASSED and not metric.endswith(MEAN):
            hint = f"There are {PASSED}, and NAME{MEAN} for each score that the tests give."
            raise InputError("UNKNOWN_METRIC", f"{path}: there is no metric {metric!r}", hint)
    return policy


def _suite(config: pytest.Config) -> PytestSuite:
    name, path = config.option.evalledger, config.option.evalledger_policy
    if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
        raise InputError("BAD_USAGE", f"{name!r} cannot name a suite", "Give --evalledger NAME.")
    if "/" in name or ".py" in name:
        hint = "Put a name after --evalledger, and then the tests."
        raise InputError("BAD_USAGE", f"{name} is a path, and not the name of a suite", hint)
    return PytestSuite(name, {} if path is None else {"policy": _policy(Path(path))})


class SessionWriter:
    def __init__(self, config: pytest.Config, observer: Observer) -> None:
        self._config, self._observer, option = config, observer, config.option
        try:
            self._suite = _suite(config)
            self._ledger = HookedLedger(
                model=option.evalledger_model,
                subject=option.evalledger_subject,
                artifacts=option.evalledger_artifact,
                tags=option.evalledger_tag,
            )
        except LedgerError as error:
            raise pytest.UsageError(failure_line(error)) from error
        config.add_cleanup(self._ledger.close)
        thresholds = self._suite.policy.thresholds if self._suite.policy else []
        self._gates_scores = any(each.metric != PASSED for each in thresholds)
        self._run: OpenRun | None = None
        #: The case of each test that has not ended yet, by node ID.
        self._open: dict[str, str] = {}
        self._latest: dict[str, Outcome] = {}
        #: The cases of the tests that have ended, and are yet to be written.
        self._ended: list[tuple[str, Outcome]] = []
        self._began, self._spent_writing = perf_counter(), 0.0
        self._stopped_by: BaseException | None = None
        self._failure: Exception | None = None
        self._lines: list[str] = []

    @contextmanager
    def _loudly(self) -> Iterator[None]:
        """No test may run off the record."""
        try:
            yield
        except Exception as error:
            self._failure = self._stopped_by = error
            pytest.exit(failure_line(error), pytest.ExitCode.INTERNAL_ERROR)

    def _start(self, catalog: Catalog) -> None:
        workspace, name = self._ledger.workspace, self._suite.name
        settings = workspace.settings
        self._screen = screen = Screen(workspace.redactor.with_any_home(), other=[dict(os.environ)])
        self._runtime = Runtime(
            provider=settings.provider if "provider" in workspace.config.layers else "pytest",
            model=screen.model(settings.model or "unnamed"),
            adapter="pytest",
        )
        with workspace.app.snapshot() as snapshot:
            earlier = earlier_tests(snapshot, name)
        cases = cases_of(name, catalog, earlier, self._config.rootpath, screen)
        declared = Declaration(
            suite=self._suite,
            dataset=cases.dataset,
            runtime=self._runtime,
            plan=plan_for([row.id for row in cases.dataset.rows]),
            source="responses",
            as_it_happened=True,
            label=self._config.option.evalledger_label,
        )
        self._run, self._open = self._ledger.start(declared, screen.redactor), cases.names
        self._run.work_through(self._job(c, Outcome(error=e)) for c, e in cases.absent.items())

    def _job(self, case: str, outcome: Outcome) -> Job:
        runtime, miss = self._runtime, outcome.miss
        steps = [Step(*each) for each in outcome.steps]
        answer = Answer(
            outcome.output,
            outcome.error,
            runtime.provider,
            runtime.model,
            outcome.milliseconds,
            steps=steps,
        )
        results = [
            Result(check=PASSED, passed=miss is None, reason=miss),
            *(Result(check=n, passed=None, score=v) for n, v in sorted(outcome.scores.items())),
        ]
        judged = ComparatorJudged(
            case=case,
            results=[] if outcome.error else results,
            facts={MAY_SCORE: True} if miss and outcome.may_score else {},
        )
        details = [{"case": case, "message": self._screen.excerpt(outcome.message)}]
        judgement = Judgement(None, judged, details if outcome.message else None)
        return Job(Case(case, None), 0, answer, judgement=judgement)

    def _submit(self, case: str, outcome: Outcome) -> Future[None]:
        assert self._run is not None
        try:
            return self._run.submit(self._job(case, outcome))
        except InputError as error:
            # Or an answer too large to keep would take its test's result with it.
            self._lines.append(f"{failure_line(error)} Only the result of {case} is kept.")
            self._failure = error
            return self._run.submit(self._job(case, outcome._replace(output=None, steps=())))

    def _write(self) -> None:
        """Between tests, when none has patched the clock or can kill the process."""
        ended, self._ended, began = self._ended, [], perf_counter()
        for written in [self._submit(*each) for each in ended]:
            written.result()
        self._spent_writing += perf_counter() - began

    def _end_test(self, node_id: str) -> None:
        self._ended.append((self._open.pop(node_id), outcome := self._latest.pop(node_id)))
        has_time = self._spent_writing < _ALLOWANCE + _SHARE * (perf_counter() - self._began)
        # Losing a pass to a kill gains nobody anything. A low score might.
        if has_time or outcome.miss or (outcome.scores and self._gates_scores):
            self._write()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> None:
        will_stop = session.testsfailed and not self._config.option.continue_on_collection_errors
        if session.items and not will_stop:
            with self._loudly():
                self._start(self._observer.collection.catalog(session))

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[CARRIER] = node.gateway.newchannel()

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, node: Any, ids: list[str]) -> None:
        with self._loudly():
            catalog = node.workerinput[CARRIER].receive()
            if ids and self._run is None:
                self._start(Catalog(*json.loads(catalog)))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (node_id := report.nodeid) not in self._open or self._stopped_by:
            return
        if carried := getattr(report, CARRIER, None):
            self._latest[node_id] = Outcome(*json.loads(carried))
        is_under_way = report.when in ("setup", "call")
        if not (is_under_way or report.passed):
            self._latest.setdefault(node_id, _CRASHED)
        if node_id in self._latest and (not is_under_way or str(report.outcome) == "rerun"):
            with self._loudly():
                self._end_test(node_id)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # Its subclasses are how pytest and xdist stop on purpose, as for -x.
        if excinfo.type is KeyboardInterrupt:
            self._stopped_by = excinfo.value

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._stopped_by = excinfo.value

    def _end(self, run: OpenRun) -> bool:
        """Whether the run may leave pytest's exit status at 0."""
        for node_id in list(self._latest):
            self._end_test(node_id)
        self._write()
        if self._stopped_by:
            run.abandon(self._stopped_by)
            self._lines.append(abandoned_line(run.run_id))
            return False
        run.work_through(self._job(case, Outcome(error=NOT_RUN)) for case in self._open.values())
        summary = run.conclude()
        self._lines += summary_lines(summary)
        return summary.verdict in (None, *QUALIFYING)

    # Before the fixtures of an interrupted session are torn down, which can take long.
    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._run is None:
            self._lines.append("evalledger recorded nothing, since no test ran.")
            return
        try:
            if not (self._end(self._run) or session.exitstatus):
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
        except Exception as error:
            self._run.abandon(error)
            self._failure = error
            self._lines.append(failure_line(error))
        if self._failure:
            session.exitstatus = pytest.ExitCode.INTERNAL_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for line in self._lines:
            terminalreporter.write_line(line)
        self._lines.clear()

    def pytest_unconfigure(self) -> None:
        # pytest has no summary after an internal error, or under --no-summary.
        if self._failure and self._lines:
            print(*self._lines, sep="\n", file=sys.stderr)
