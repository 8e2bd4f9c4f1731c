"""Judging recorded trials again. It reads no evidence, so another process can do it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from evalledger.domain.entries import format_data
from evalledger.domain.errors import EvidenceError, InputError
from evalledger.domain.events import Event, RunStarted
from evalledger.domain.identity import changed_fields
from evalledger.domain.model import Model
from evalledger.domain.suites.base import Case, Suite
from evalledger.projections.pages import Paired
from evalledger.projections.run import RecordedTrial, answer_of

CANNOT_RUN = "the rules cannot run here"
MAX_DIFFERENCES = 100
# A trial, the fields of its case if they are at hand, and why it was not rederived, if it was not.
Examined = tuple[RecordedTrial, dict[str, Any] | None, str | None]


class Difference(Model):
    """`place` is a case, a gate or the conclusion."""

    place: str
    field: str
    recorded: Any
    recomputed: Any

    def __str__(self) -> str:
        return (
            f"{self.place}: {self.field} was recorded as {self.recorded!r}, "
            f"and recomputes to {self.recomputed!r}"
        )


def compare(place: str, recorded: Event | None, recomputed: Event | None) -> list[Difference]:
    if recorded and recomputed and format_data(recorded) == format_data(recomputed):
        return []  # The quick way to a match. What follows decides all else.
    before, after = (event.model_dump() if event else {} for event in (recorded, recomputed))
    return [
        Difference(place=place, field=change.field, recorded=change.before, recomputed=change.after)
        for change in changed_fields(before, after)
    ]


@dataclass
class Rederived:
    """`unchecked` counts the other trials, by why they could not be rederived."""

    count: int = 0
    unchecked: Counter[str] = field(default_factory=Counter)
    differences: list[Difference] = field(default_factory=list)


class Rederiver:
    def __init__(self, suite: Suite, started: RunStarted) -> None:
        self._suite, self._rescorer = suite, suite.rescorer(started)
        self._is_fake, self._is_rescore = started.source == "fake", started.purpose == "rescore"
        self.can_run = bool(self._rescorer) or (suite.can_judge and not suite.external_checks)
        self.found = Rederived()

    def examine(self, pages: Iterable[list[Paired]]) -> Iterator[Examined]:
        """`found` is whole once this is exhausted."""
        for page in pages:
            # The reader of the dataset has parsed every row that it gave.
            rows = [row.parse() if row and row.body else None for _, row, _, _ in page]
            cases = list(map(self._case, page, rows))
            gaps = list(map(self._examine, page, cases))
            self.found.count += gaps.count(None)
            self.found.unchecked.update(filter(None, gaps))
            yield from zip([each[0] for each in page], rows, gaps, strict=True)

    def _case(self, paired: Paired, fields: dict[str, Any] | None) -> Case | None:
        _, row, base, gap = paired
        if gap or row is None or fields is None:
            return None
        try:
            return self._suite.case(row.id, fields, base.parse() if base else None)
        except (InputError, ValueError) as error:
            raise EvidenceError("BAD_CONTENT", f"the pinned case {row.id}: {error}") from error

    def _examine(self, paired: Paired, case: Case | None) -> str | None:
        """Returns why the trial was not rederived, if it was not."""
        recorded, _, _, gap = paired
        if gap:
            return gap
        assert case is not None
        if self._rescorer:
            judged = recorded.trial.judged
            again, is_whole = self._rescorer(case, answer_of(recorded.call), judged)
            self._note(compare(case.id, judged, again))
            return None if is_whole else CANNOT_RUN
        if len(self.found.differences) < MAX_DIFFERENCES:
            self._rederive(case, recorded)
        return None

    def _note(self, differences: list[Difference]) -> None:
        self.found.differences += differences[: MAX_DIFFERENCES - len(self.found.differences)]

    def _rederive(self, case: Case, recorded: RecordedTrial) -> None:
        (reply, trust, judged, _, _), call, calls, _ = recorded
        answer = answer_of(call)
        gradings = {check: answer_of(each) for check, each in calls.items()} if calls else {}
        try:
            again = self._suite.judge(case, reply.repeat, answer, gradings)
        except InputError as error:
            raise EvidenceError("IMPOSSIBLE_RUN", f"{case.id} cannot be judged: {error}") from error
        if trust or again.trust:
            self._note(compare(case.id, trust, again.trust))
        if differences := compare(case.id, judged, again.judged):
            self._note(differences)
        supplied = case.fixture or (case.fake if self._is_fake else None)
        if reply.fixture != (case.fixture is not None) or (
            supplied and not self._is_rescore and supplied[:2] != answer[:2]
        ):
            wrong = {"recorded": "another", "recomputed": "the dataset's own"}
            self._note([Difference(place=case.id, field="answer", **wrong)])
