"""A run's cases as lines of a table, kept on disk so that a run of any size fits in memory."""

import json
import pickle
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from io import SEEK_END
from typing import IO, Any, NamedTuple

from evalledger.domain.model import maker
from evalledger.domain.paging import in_pages
from evalledger.domain.suites.terms import Decided
from evalledger.domain.trials import Trial
from evalledger.projections.cases import findings
from evalledger.projections.rederiving import Examined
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
_LINES_PER_PAGE = 256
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
    causes: tuple[str, ...]
    is_usable: bool

    @property
    def name(self) -> str:
        return case_name(self.id, self.repeat)

    @property
    def evidence(self) -> str:
        return f"{self.level} ({self.gap})" if self.gap else self.level


_new_line = maker(CaseLine)


def shown_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
    return clipped(visible(text), _LONGEST_TEXT)


def _as_field(name: str, value: Any) -> str:
    text = value if type(value) is str else inline(value)
    if len(text) > _LONGEST_INLINE and isinstance(value, (dict, list)):
        text = json.dumps(value, ensure_ascii=False, indent=2)
    # A line takes its direction from its first letter, which must then not be the name's.
    is_right_to_left = not text.isascii() and _RIGHT_TO_LEFT.search(text)
    return f"{name}:\n{text}" if is_right_to_left else f"{name}: {text}"


def _as_fields(value: Any) -> str:
    """A record, or a list of records, with a line for each field and its text unquoted."""
    blocks = []
    for each in value if isinstance(value, list) else [value]:
        if not isinstance(each, dict):
            return shown_text(value)
        blocks.append("\n".join(map(_as_field, each, each.values())))
    return shown_text("\n\n".join(blocks))


def _texts(
    run: RecordedRun, recorded: RecordedTrial, case: dict[str, Any] | None
) -> dict[str, str]:
    texts = {}
    if case is not None:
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


def case_lines(run: RecordedRun, trials: Iterable[Examined]) -> Iterator[CaseLine]:
    suite, totals_only = run.suite, run.started.totals_only
    for recorded, case, gap in trials:
        trial, call = recorded.trial, recorded.trial.reply
        passed = suite.passed(trial)
        yield CaseLine(
            visible(call.case),
            call.repeat,
            passed,
            call.fixture,
            Decided.of(trial).published,
            visible("\n".join(findings(suite, trial))),
            "reported" if totals_only else "recomputed" if gap else "rederived",
            gap,
            call.latency_ms,
            _texts(run, recorded, case),
            () if passed else _causes(trial),
            trial.is_usable,
        )


def _causes(trial: Trial) -> tuple[str, ...]:
    codes = {trial.code, *(each.reason for each in trial.judged.results if each.passed is False)}
    return tuple(sorted(map(visible, filter(None, codes))))


class CaseTally:
    """What a run's cases add up to."""

    def __init__(self) -> None:
        self.total = self.failed = self.fixtures = self.rejected_as_expected = 0
        #: How many failed trials have each code, for the first codes that were seen.
        self.causes: Counter[str] = Counter()
        self.first_failures: list[CaseLine] = []

    def counting(self, lines: Iterable[CaseLine]) -> Iterator[CaseLine]:
        for line in lines:
            self.total += 1
            if line.fixture:
                self.fixtures += 1
                self.rejected_as_expected += line.passed and not line.is_usable
            if not line.passed:
                self.failed += 1
                if self.failed <= _FAILURES_NAMED:
                    self.first_failures.append(line)
                for code in line.causes:
                    if code in self.causes or len(self.causes) < _MOST_CAUSES:
                        self.causes[code] += 1
            yield line


class CaseLines:
    """One run's stretch of a temporary file. Runs are written one at a time."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._start = spool.seek(0, SEEK_END)

    def write(self, lines: Iterable[CaseLine]) -> None:
        """It changes only the file, so a forked copy of this process may do it."""
        for page in in_pages(lines, _size, _LINES_PER_PAGE):
            pickle.dump([line[:] for line in page], self._spool)
        pickle.dump([], self._spool)
        self._spool.flush()

    def __iter__(self) -> Iterator[CaseLine]:
        self._spool.seek(0, SEEK_END)  # Else its buffer would not know that a copy has moved it.
        self._spool.seek(self._start)
        while page := pickle.load(self._spool):
            yield from map(_new_line, page)


def _size(line: CaseLine) -> int:
    return sum(map(len, line.texts.values()))
