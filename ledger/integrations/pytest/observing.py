"""The hooks of a process that collects and runs tests. It never opens the ledger."""

import json
from collections.abc import Generator

import pytest

from evalledger.integrations.pytest.catalog import Collection
from evalledger.integrations.pytest.trial import TRIAL, FirstAttempt
from evalledger.recording.steps import gather_steps

# The attribute of a report that holds the test's outcome, and the key of a worker's channel.
CARRIER = "evalledger"


class Observer:
    def __init__(self) -> None:
        self.collection = Collection()

    # Innermost, to see a file's tests before --lf takes some out.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        self.collection.note(collector, report)
        return report

    # Before xdist says that the worker has collected, which is when the writer listens.
    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        if channel := getattr(session.config, "workerinput", {}).get(CARRIER):
            channel.send(json.dumps(self.collection.catalog(session)))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        with gather_steps() as steps:
            may_score = "evalledger" in getattr(item, "fixturenames", ())
            item.stash[TRIAL] = FirstAttempt(steps, may_score=may_score)
            try:
                return (yield)
            finally:
                del item.stash[TRIAL]

    # Outermost, to see the report once xfail has had its say.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        attempt, raised = item.stash.get(TRIAL, None), call.excinfo and call.excinfo.value
        if isinstance(attempt, FirstAttempt) and (outcome := attempt.note(report, raised)):
            setattr(report, CARRIER, json.dumps(outcome))
        return report
