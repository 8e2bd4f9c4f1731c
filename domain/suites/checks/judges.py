"""The judges of one suite: what each is asked about an answer, and what it replied."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from evalledger.domain import format1
from evalledger.domain.documents import digest, format_content
from evalledger.domain.pins import Document
from evalledger.domain.suites.base import Request
from evalledger.domain.suites.checks.grading import Grade, read_grade
from evalledger.domain.suites.checks.kinds.base import Check
from evalledger.domain.suites.checks.kinds.judged import Judged
from evalledger.domain.suites.checks.reading import Output
from evalledger.domain.suites.checks.templates import Fields, render
from evalledger.domain.suites.outputs import Unreadable
from evalledger.domain.trials import Answer, Step


class Briefing(NamedTuple):
    """What the judge of one check is told about a case."""

    rubric: str
    question: Any


class Judges:
    """Reading replies needs only public documents. Asking needs the judge's own, which is not."""

    def __init__(
        self,
        documents: Mapping[str, Document],
        checks: Iterable[Check],
        unfence: bool,
        edition: int,
    ) -> None:
        self.checks = {check.name: check for check in checks if isinstance(check, Judged)}
        self._unfence, self._edition = unfence, edition
        judge = documents.get("judge")
        #: By check. Reviews of one judge speak for another only where these are equal.
        self.digests = {
            check["name"]: digest([judge.pin.digest, check, unfence, edition])
            for check in documents["criteria"].body["checks"]
            if judge and check["name"] in self.checks
        }
        body = dict(judge.body) if judge and judge.body else {}
        rubrics, own = body.pop("rubrics", {}), body.pop("checks", {})
        self._settings = {n: body | {"rubric": r} | own.get(n, {}) for n, r in rubrics.items()}

    def brief(self, check: str) -> Any:
        if check not in self._settings:
            return None
        reading = self.checks[check].model_dump(exclude={"min_score", "model"})
        return self._settings[check], reading, self._unfence

    def briefing(self, check: str, row: Fields, usual_question: Any) -> Briefing | None:
        if (settings := self._settings.get(check)) is None:
            return None
        question = usual_question
        if "question" in settings:
            question = render(settings["question"], row) if settings["question"] else None
        return Briefing(render(settings["rubric"], row), question)

    def _graded(self, output: Any, steps: Sequence[Step]) -> Iterator[tuple[str, dict[str, Any]]]:
        """All the model's text that each judge is to see, where the answer has that."""
        whole = Output(output, self._unfence)
        for name, check in self.checks.items():
            try:
                value = whole.read_by(check)
            except Unreadable:
                continue
            if not check.with_steps:
                yield name, {"answer": value}
            elif steps:
                yield name, {"steps": [step.content for step in steps], "answer": value}

    def requests(
        self, told: Mapping[str, Briefing], output: Any, steps: Sequence[Step]
    ) -> dict[str, Request]:
        """The answer goes as a JSON value, so that no text in it can pass for the rubric."""
        requests = {}
        for name, graded in self._graded(output, steps):
            about = {key: text for key, text in told[name]._asdict().items() if text is not None}
            asked = format1.put_to_judge(about | graded) if self._edition == 1 else about | graded
            messages = [
                {"role": "system", "content": self._settings[name]["system"]},
                {"role": "user", "content": format_content(asked).decode()},
            ]
            requests[name] = Request(messages, self._settings[name]["sampling"])
        return requests

    def grades(
        self, output: Any, steps: Sequence[Step], replies: Mapping[str, Answer]
    ) -> dict[str, Grade]:
        return {
            name: read_grade(self.checks[name], replies.get(name), graded, self._edition)
            for name, graded in self._graded(output, steps)
        }
