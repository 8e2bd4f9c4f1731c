"""What one test did, in a form that can travel from an xdist worker to the writer."""

import math
import re
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import pytest

from evalledger.domain.errors import InputError
from evalledger.domain.redaction import Redactor
from evalledger.domain.suites.tested import NOT_RUN, PASSED
from evalledger.domain.transcripts import steps_of
from evalledger.domain.trials import Step
from evalledger.integrations.pytest.values import as_json
from evalledger.recording.steps import Steps

_SCORE_NAME = re.compile(r"[A-Za-z][\w-]{0,63}", re.ASCII)
_LARGEST_SCORE = 1e100
_CLIENTS = ("anthropic", "httpx", "openai")
_OUTAGES = {
    "APIConnectionError": "NETWORK_ERROR",
    "AuthenticationError": "AUTH_ERROR",
    "ConnectError": "NETWORK_ERROR",
    "InternalServerError": "PROVIDER_UNAVAILABLE",
    "OverloadedError": "PROVIDER_UNAVAILABLE",
    "RateLimitError": "RATE_LIMITED",
}
# A fixture that raises one of these may have had a bad answer in its hands.
_OF_A_BAD_ANSWER = (AssertionError, ValueError, pytest.fail.Exception)
_MISSES = {"setup": "SETUP_ERROR", "call": "TEST_FAILED", "teardown": "TEARDOWN_ERROR"}
# pytest shortens long values, and what is left of a secret can no longer be recognised.
_SHORTENED = re.compile(r"(?<!\S)(?=\S*?\.\.\.)\S+")


class Outcome(NamedTuple):
    """It passed unless it has a `miss`, or an `error` that says nothing about the model."""

    miss: str | None = None
    error: str | None = None
    message: str = ""
    milliseconds: float | None = None
    output: Any = None
    scores: Mapping[str, float] = {}
    steps: Sequence[Sequence[Any]] = ()
    may_score: bool = False


class RecordedTest:
    """The `evalledger` fixture."""

    def __init__(self, steps: Steps | None = None) -> None:
        self._steps = Steps() if steps is None else steps
        self._transcript: list[Step] = []
        self._output: Any = None
        self._scores: dict[str, float] = {}

    def output(self, value: Any) -> None:
        """Keep the answer that the test is about."""
        self._output = as_json(value)

    def score(self, name: str, value: float) -> None:
        """Add to the metric `NAME.mean`. Only the test's assertions decide whether it passed."""
        if name == PASSED or not _SCORE_NAME.fullmatch(name):
            hint = "Use up to 64 letters, digits, - and _."
            raise InputError("BAD_SCORE", f"{name!r} cannot name a score", hint)
        # A narrow NumPy float would overflow the bound, and then let infinity pass.
        if not isinstance(value, Real) or not math.fabs(value) <= _LARGEST_SCORE:
            raise InputError("BAD_SCORE", f"the score {name} is not a finite number")
        if name in self._scores:
            raise InputError("BAD_SCORE", f"the test has a score named {name} already")
        self._scores[name] = float(value)

    def tool(
        self, name: str, arguments: Any = None, result: Any = None, *, failed: bool = False
    ) -> None:
        """Add a step: a tool that ran, such as a search for documents."""
        self._steps.add_tool(name, as_json(arguments), as_json(result), failed=failed)

    def messages(self, transcript: Sequence[Any]) -> None:
        """Add the steps of a transcript in the form of chat completions."""
        self._transcript += steps_of(as_json(transcript))


class FirstAttempt(RecordedTest):
    """Follows a test's reports. Only its first attempt counts, whichever plug-in reruns it."""

    def __init__(self, steps: Steps, *, may_score: bool) -> None:
        super().__init__(steps)
        self._so_far = Outcome(error=NOT_RUN, may_score=may_score)
        self._setups = 0
        self._outcome: Outcome | None = None

    def note(self, report: pytest.TestReport, raised: BaseException | None) -> Outcome | None:
        """The outcome, once the test has ended or can no longer pass."""
        if report.when == "setup" and self._outcome:
            self._scores.clear()
            self._setups += 1
        if self._setups:
            return self._outcome
        if report.when == "call":
            self._so_far = self._so_far._replace(milliseconds=round(report.duration * 1000, 3))
        # A plug-in that retries may have turned the report into a pass already.
        if raised is not None or not report.passed:
            self._note_trouble(report, raised)
        elif report.when == "call" and self._so_far.error == NOT_RUN:
            self._so_far = self._so_far._replace(error=None)
        if report.when == "teardown" or self._so_far.message:
            self._outcome = self._snapshot()
        return self._outcome

    def _note_trouble(self, report: pytest.TestReport, raised: BaseException | None) -> None:
        if self._so_far.miss:
            return
        steps = [*self._steps, *self._transcript]
        has_answer = self._output is not None or self._scores or any(not s.failed for s in steps)
        miss, error = _MISSES[report.when], None
        if report.when == "teardown":
            error = self._so_far.error
        elif outage := _outage(raised):
            error = outage
        elif report.skipped and hasattr(report, "wasxfail") and report.when == "call":
            miss = "XFAILED"
        elif report.skipped:
            miss, error = "SKIPPED", None if has_answer else "SKIPPED"
        elif report.when == "setup" and not (has_answer or isinstance(raised, _OF_A_BAD_ANSWER)):
            error = miss
        message = _message(report, raised)
        self._so_far = self._so_far._replace(
            miss=None if error else miss, error=error, message=message
        )

    def _snapshot(self) -> Outcome:
        redact = Redactor(tuple(self._steps.secrets)).redact
        return self._so_far._replace(
            message=redact(self._so_far.message),
            output=redact(self._output),
            scores=dict(self._scores),
            steps=[
                *self._steps,
                *(s._replace(content=redact(s.content)) for s in self._transcript),
            ],
        )


TRIAL = pytest.StashKey[RecordedTest]()


def _outage(raised: BaseException | None) -> str | None:
    kinds = (each for each in type(raised).__mro__ if each.__module__.startswith(_CLIENTS))
    return next((_OUTAGES[each.__name__] for each in kinds if each.__name__ in _OUTAGES), None)


def _message(report: pytest.TestReport, raised: BaseException | None) -> str:
    """The first line alone, since the others show source, paths and pieces of values."""
    if raised is None:
        text = str(report.longrepr)
    else:
        text = pytest.ExceptionInfo.from_exception(raised).exconly(tryshort=True)
    return str(as_json(_SHORTENED.sub("…", text.strip().partition("\n")[0]))) or "failed"
