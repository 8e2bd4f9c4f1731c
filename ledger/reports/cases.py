"""A run's cases as lines of a table, kept on disk so that a run of any size fits in memory."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import orjson

from evalledger.domain.errors import EvidenceError
from evalledger.domain.pins import Row
from evalledger.domain.suites.terms import Decided
from evalledger.projections.cases import findings
from evalledger.projections.replay import Level
from evalledger.projections.run import RecordedRun, RecordedTrial
from evalledger.projections.transcripts import judge_reasons, transcript
from evalledger.wording import case_name, clipped, inline, visible

# A spreadsheet's cell holds 32,767 characters. The bundle has the text whole.
_LONGEST_TEXT = 32_000
_LONGEST_STEP = 2000
_LONGEST_INLINE = 60
_MOST_CAUSES = 1000
_FAILURES_NAMED = 3
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
#: The texts that a line can hold, and the kind of content that each discloses.
TEXTS = {
    "input": "dataset cases",
    "expected": "dataset cases",
    "steps": "outputs",
    "output": "outputs",
    "judge": "outputs",
    "details": "failure details",
}


class CaseLine(NamedTuple):
    """One trial, its text made `visible`. `gap` says why it was not rederived, if it was not.

    `causes` are the codes of its failure, and `is_usable` says that no rule rejected its output.
    """

    id: str
    repeat: int
    passed: bool
    fixture: bool
    published: str
    findings: str
    level: Level
    gap: str | None
    latency_ms: float | None
    texts: dict[str, str]
    causes: list[str]
    is_usable: bool

    @property
    def name(self) -> str:
        return case_name(self.id, self.repeat)

    @property
    def evidence(self) -> str:
        return f"{self.level} ({self.gap})" if self.gap else self.level


def shown_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
    return clipped(visible(text), _LONGEST_TEXT)


def _as_field(name: str, value: Any) -> str:
    is_nested = isinstance(value, dict | list) and len(inline(value)) > _LONGEST_INLINE
    text = json.dumps(value, ensure_ascii=False, indent=2) if is_nested else inline(value)
    # A line takes its direction from its first letter, which must then not be the name's.
    return f"{name}:\n{text}" if _RIGHT_TO_LEFT.search(text) else f"{name}: {text}"


def _as_fields(value: Any) -> str:
    """A record, or a list of records, with a line for each field and its text unquoted."""
    blocks = []
    for each in value if isinstance(value, list) else [value]:
        if not isinstance(each, dict):
            return shown_text(value)
        blocks.append("\n".join([_as_field(*field) for field in each.items()]))
    return shown_text("\n\n".join(blocks))


def _texts(run: RecordedRun, recorded: RecordedTrial, row: Row | None) -> dict[str, str]:
    texts = {}
    if row and row.body is not None:
        try:
            case = row.parse()
        except ValueError as error:
            raise EvidenceError("BAD_CONTENT", f"the pinned case {row.id}: {error}") from error
        texts["input"] = _as_fields(case)
        if (expected := run.suite.expected(case)) is not None:
            texts["expected"] = _as_fields(expected) if expected != [] else "[]"
    if recorded.call.steps and (steps := transcript(recorded)):
        texts["steps"] = shown_text("\n".join(clipped(line, _LONGEST_STEP) for line in steps))
    if recorded.call.entry.salted is not None:
        texts["output"] = shown_text(recorded.call.entry.content())
    if recorded.gradings and (reasons := judge_reasons(run, recorded)):
        texts["judge"] = _as_fields(reasons)
    if recorded.judged_entry.salted is not None:
        texts["details"] = _as_fields(recorded.judged_entry.content())
    return texts


class CaseTally:
    """What a run's cases add up to. A subclass keeps the lines too."""

    def __init__(self) -> None:
        self.total = self.failed = self.fixtures = self.rejected_as_expected = 0
        #: How many failed trials have each code, for the first codes that were seen.
        self.causes: Counter[str] = Counter()
        self.first_failures: list[CaseLine] = []

    def keep(self, line: CaseLine) -> None:
        self.total += 1
        self.fixtures += line.fixture
        self.rejected_as_expected += line.fixture and line.passed and not line.is_usable
        if not line.passed:
            self.failed += 1
            if self.failed <= _FAILURES_NAMED:
                self.first_failures.append(line)
        for code in line.causes:
            if code in self.causes or len(self.causes) < _MOST_CAUSES:
                self.causes[code] += 1

    def add(
        self, run: RecordedRun, recorded: RecordedTrial, row: Row | None, gap: str | None
    ) -> None:
        trial, call = recorded.trial, recorded.trial.reply
        passed = run.suite.passed(trial)
        codes = {trial.code, *(r.reason for r in trial.judged.results if r.passed is False)}
        line = CaseLine(
            id=visible(call.case),
            repeat=call.repeat,
            passed=passed,
            fixture=call.fixture,
            published=Decided.of(trial).published,
            findings=visible("\n".join(findings(run.suite, trial))),
            level="reported" if run.started.totals_only else "recomputed" if gap else "rederived",
            gap=gap,
            latency_ms=call.latency_ms,
            texts=_texts(run, recorded, row),
            causes=[] if passed else sorted(map(visible, filter(None, codes))),
            is_usable=trial.is_usable,
        )
        self.keep(line)


class CaseLines(CaseTally):
    """One run's stretch of a temporary file. Runs are added, and later read, one at a time."""

    def __init__(self, spool: IO[bytes]) -> None:
        super().__init__()
        self._spool = spool
        self._start = spool.tell()

    def keep(self, line: CaseLine) -> None:
        super().keep(line)
        self._spool.write(orjson.dumps(tuple(line), option=orjson.OPT_APPEND_NEWLINE))

    def __iter__(self) -> Iterator[CaseLine]:
        self._spool.seek(self._start)
        for _ in range(self.total):
            yield CaseLine(*orjson.loads(self._spool.readline()))
