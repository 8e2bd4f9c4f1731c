"""A run's cases as lines of a table, kept on disk so that a run of any size fits in memory."""

import json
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
_MOST_CAUSES = 1000
#: The texts that a line can hold, and the kind of content that each discloses.
TEXTS = {
    "input": "dataset cases",
    "steps": "outputs",
    "output": "outputs",
    "judge": "outputs",
    "details": "failure details",
}


class CaseLine(NamedTuple):
    """One trial, its text made `visible`. `gap` says why it was not rederived, if it was not."""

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

    @property
    def name(self) -> str:
        return case_name(self.id, self.repeat)

    @property
    def evidence(self) -> str:
        return f"{self.level} ({self.gap})" if self.gap else self.level


def shown_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
    return clipped(visible(text), _LONGEST_TEXT)


def _as_fields(value: Any) -> str:
    """A record, or a list of records, with a line for each field and its text unquoted."""
    blocks = []
    for each in value if isinstance(value, list) else [value]:
        if not isinstance(each, dict):
            return shown_text(value)
        blocks.append("\n".join([f"{name}: {inline(member)}" for name, member in each.items()]))
    return shown_text("\n\n".join(blocks))


def _texts(run: RecordedRun, recorded: RecordedTrial, row: Row | None) -> dict[str, str]:
    texts = {}
    if row and row.body is not None:
        try:
            texts["input"] = _as_fields(row.parse())
        except ValueError as error:
            raise EvidenceError("BAD_CONTENT", f"the pinned case {row.id}: {error}") from error
    if recorded.call.steps and (steps := transcript(recorded)):
        texts["steps"] = shown_text("\n".join(clipped(line, _LONGEST_STEP) for line in steps))
    if recorded.call.entry.salted is not None:
        texts["output"] = shown_text(recorded.call.entry.content())
    if recorded.gradings and (reasons := judge_reasons(run, recorded)):
        texts["judge"] = _as_fields(reasons)
    if recorded.judged_entry.salted is not None:
        texts["details"] = _as_fields(recorded.judged_entry.content())
    return texts


class CaseLines:
    """One run's stretch of a temporary file. Runs are added, and later read, one at a time."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._start = spool.tell()
        self.total = self.failed = 0
        #: How many failed trials have each code, for the first codes that were seen.
        self.causes: Counter[str] = Counter()
        self._layouts: Counter[tuple[str, ...]] = Counter()

    def add(
        self, run: RecordedRun, recorded: RecordedTrial, row: Row | None, gap: str | None
    ) -> None:
        trial, call = recorded.trial, recorded.trial.reply
        passed, texts = run.suite.passed(recorded.trial), _texts(run, recorded, row)
        found = visible("\n".join(findings(run.suite, trial)))
        level = "reported" if run.started.totals_only else "recomputed" if gap else "rederived"
        line = (
            *(visible(call.case), call.repeat, passed, call.fixture, Decided.of(trial).published),
            *(found, level, gap, call.latency_ms, texts),
        )
        self._spool.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
        self.total += 1
        if not passed:
            self.failed += 1
            codes = {trial.code, *(r.reason for r in trial.judged.results if r.passed is False)}
            for code in filter(None, codes):
                if code in self.causes or len(self.causes) < _MOST_CAUSES:
                    self.causes[code] += 1
        self._layouts[tuple(texts)] += 1

    @property
    def texts(self) -> set[str]:
        """The names of the texts that any line has."""
        return {name for names in self._layouts for name in names}

    @property
    def discloses(self) -> Counter[str]:
        kinds: Counter[str] = Counter()
        for names, count in self._layouts.items():
            kinds.update(dict.fromkeys(map(TEXTS.__getitem__, names), count))
        return kinds

    def __iter__(self) -> Iterator[CaseLine]:
        self._spool.seek(self._start)
        for _ in range(self.total):
            yield CaseLine(*orjson.loads(self._spool.readline()))
