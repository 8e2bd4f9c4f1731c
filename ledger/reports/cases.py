"""A run's cases as lines of a table, kept on disk so that a run of any size fits in memory."""

import json
from collections import Counter
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import orjson

from evalledger.domain.errors import EvidenceError
from evalledger.domain.events import Item
from evalledger.domain.pins import Row
from evalledger.projections.replay import Level
from evalledger.projections.run import RecordedRun, RecordedTrial
from evalledger.wording import case_name, clipped, inline, visible

# A spreadsheet's cell holds 32,767 characters. The bundle has the text whole.
_LONGEST_TEXT = 32_000
_MOST_CAUSES = 1000
_OF_A_CHECK = {"SUPPORTED": "passed", "UNSUPPORTED": "failed"}
_HARMLESS = ("SUPPORTED", "NOT_APPLICABLE")
#: The texts that a line can hold, and the kind of content that each discloses.
TEXTS = {"input": "dataset cases", "output": "outputs", "details": "failure details"}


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


def _judgement(item: Item) -> str:
    notes = [item.reason] if item.reason and item.support != "SUPPORTED" else []
    if item.specificity == "LOW_SPECIFICITY":
        notes.append(item.specificity)
    if item.score is not None:
        notes.append(f"score {item.score:.6g}")
    said = item.support.lower().replace("_", " ")
    if item.check:
        said = f"{item.check}: {_OF_A_CHECK.get(item.support, said)}"
    return f"{said} ({', '.join(notes)})" if notes else said


def findings(published: str, code: str | None, items: list[Item]) -> str:
    """What the trust policy and the comparator found, a line for each."""
    lines = list(map(_judgement, items))
    if code or not lines or published != "generated":
        decision = "no usable answer" if published == "failed" else published
        lines.insert(0, f"{decision} ({code})" if code else decision)
    return "\n".join(lines)


def shown_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, indent=2)
    return clipped(visible(text), _LONGEST_TEXT)


def _as_fields(value: Any) -> str:
    """A record, or a list of records, with a line for each field and its text unquoted."""
    records = value if isinstance(value, list) else [value]
    if not all(isinstance(each, dict) for each in records):
        return shown_text(value)
    blocks = (
        "\n".join(f"{name}: {inline(member)}" for name, member in each.items()) for each in records
    )
    return shown_text("\n\n".join(blocks))


def _texts(recorded: RecordedTrial, row: Row | None) -> dict[str, str]:
    texts = {}
    if row and row.body is not None:
        try:
            texts["input"] = _as_fields(row.parse())
        except ValueError as error:
            raise EvidenceError("BAD_CONTENT", f"the pinned case {row.id}: {error}") from error
    if recorded.call.entry.salted is not None:
        texts["output"] = shown_text(recorded.call.entry.content())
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
        self.discloses: Counter[str] = Counter()

    def add(
        self, run: RecordedRun, recorded: RecordedTrial, row: Row | None, gap: str | None
    ) -> None:
        call, trust, judged = recorded.trial
        passed, texts = run.suite.passed(recorded.trial), _texts(recorded, row)
        found = visible(findings(trust.published, trust.code, judged.items))
        level = "reported" if run.started.totals_only else "recomputed" if gap else "rederived"
        line = (
            *(visible(call.case), call.repeat, passed, call.fixture, trust.published),
            *(found, level, gap, call.latency_ms, texts),
        )
        self._spool.write(orjson.dumps(line, option=orjson.OPT_APPEND_NEWLINE))
        self.total += 1
        if not passed:
            self.failed += 1
            codes = {trust.code, *(i.reason for i in judged.items if i.support not in _HARMLESS)}
            for code in filter(None, codes):
                if code in self.causes or len(self.causes) < _MOST_CAUSES:
                    self.causes[code] += 1
        for name in texts:
            self.discloses[TEXTS[name]] += 1

    def __iter__(self) -> Iterator[CaseLine]:
        self._spool.seek(self._start)
        for _ in range(self.total):
            yield CaseLine(*orjson.loads(self._spool.readline()))
