"""Which of a task's scorers are Inspect's own, and when a difference from them is a fault.

A log names a scorer without its package, so a task's own `match` is told from Inspect's by the
answer and the explanation that it leaves.
"""

import re
from collections import Counter
from typing import Any

from pydantic import ValidationError

from evalledger.domain.events import Result
from evalledger.domain.suites.imported import inspect as own
from evalledger.domain.suites.imported.scorers import Scorer
from evalledger.importing.logs import Sample
from evalledger.importing.rescoring import rescored
from evalledger.integrations.inspect.shapes import Header, Record, Score

_KINDS: dict[str, type[Scorer]] = {each.model_fields["kind"].default: each for each in own.SCORERS}
_VERSION = re.compile(r"0\.3\.([0-9]{1,4})(\..*)?")
_OLDEST, _NEWEST = 60, 299
_UNMATCHED = "Scoring pattern not matched in output: "
_PLAIN_CHOICE = re.compile(r"^ANSWER: [A-Z]$", re.MULTILINE)
_NUMBER = re.compile(r"(?:-?[0-9.]+(?:e[-+][0-9]+)?)?")


def listed_scorers(header: Header) -> dict[str, dict[str, Any]]:
    """By the name of its scores. Old logs list scorers only with their figures."""
    if header.eval.scorers is None:
        return {e.source: {"name": e.source, "options": e.params} for e in header.entries}
    listed, seen = {}, Counter[str]()
    for each in header.eval.scorers:
        name = str(each.get("name"))
        listed[str(each.get("score_name") or f"{name}{seen[name] or ''}")] = each
        seen[name] += 1
    return listed


class Scorers:
    """`known` holds those that can run here, by the name of their scores."""

    def __init__(self, header: Header) -> None:
        self._header, self._listed = header, listed_scorers(header)
        steps = [step for step in header.plan.steps if step.solver.endswith("multiple_choice")]
        self._asking = steps[0].params if steps and steps == header.plan.steps[-1:] else None
        self.known: dict[str, Scorer] = {}
        for name, each in self._listed.items():
            kind, options = _KINDS.get(str(each.get("name"))), each.get("options") or {}
            if kind is own.Choice and not options:
                options = {"multiple_correct": (self._asking or {}).get("multiple_correct", False)}
            try:
                self.known |= {name: kind.model_validate(options)} if kind else {}
            except ValidationError:
                continue
        version = _VERSION.fullmatch(str(header.eval.packages.get("inspect_ai")))
        self._is_known_version = bool(version and _OLDEST <= int(version[1]) <= _NEWEST)
        self._is_newest = bool(version and version[0] == f"0.3.{_NEWEST}")

    def rescored(self, item: Result, record: Record, sample: Sample) -> Result:
        """`item` is a score of the record, and `sample` has its case and its answer."""
        name = str(item.check)
        score, output = (record.scores or {}).get(name), sample.answer.output
        if name not in self.known or score is None or score.history or score.is_excluded:
            return item

        def is_sure() -> bool:
            return (
                self._is_known_version
                and record.output.completion in (None, output)
                and self._is_as_declared(name)
                and self._has_not_changed(self.known[name], output)
                and self._left(self.known[name], score, record, output)
            )

        return rescored(item, self.known[name], sample.row, output, is_sure)

    def _is_as_declared(self, name: str) -> bool:
        """Scoring a log again can leave its list of scorers behind."""
        header, listed = self._header, self._listed[name]
        entries = [e for e in header.entries if e.source == name]
        if header.is_from_vitals or any(e.params != (listed.get("options") or {}) for e in entries):
            return False
        # `exact` leaves no explanation to know it by, but few others have its metrics.
        metrics = re.findall(r"'name': '([^']*)'", repr(listed.get("metrics")))
        return listed["name"] != "exact" or metrics == ["inspect_ai/mean", "inspect_ai/stderr"]

    def _has_not_changed(self, scorer: Scorer, output: str) -> bool:
        """Whether every known version gives this output the same score."""
        match scorer:
            case _ if self._is_newest:
                return True
            case own.Match():
                return not scorer.numeric
            case own.Pattern():
                return not scorer.match_all and bool(
                    re.search(r"(?<![\\\[])\((?!\?)", scorer.pattern)
                )
            case own.Choice():
                is_plain = output.lower().count("answer") == 1 and _PLAIN_CHOICE.search(output)
                return bool(is_plain) and not scorer.multiple_correct
        return isinstance(scorer, own.Includes)

    def _left(self, scorer: Scorer, score: Score, record: Record, output: str) -> bool:
        """Whether the score has the marks of Inspect's scorer."""
        answer, seen = score.answer, score.explanation
        if isinstance(scorer, own.Exact):
            return (answer, seen) == (output, None)
        if not isinstance(seen, str):
            return False
        # With no other scorer in the task, nothing changes an output once it has been scored.
        is_final = seen == output or (self._is_newest and len(self.known) == len(self._listed))
        match scorer:
            case own.Includes():
                return is_final and answer == (seen.casefold() if scorer.ignore_case else seen)
            case own.Match(numeric=False):
                return is_final and answer == seen.strip()
            case own.Match():
                is_read = answer == seen.strip() or bool(_NUMBER.fullmatch(str(answer)))
                return seen == output and (is_read or scorer.location == "exact")
            case own.Choice():
                was_asked = self._asking is not None and not self._asking.get("shuffle")
                return seen == output and was_asked and not record.limit
        return seen in (output, _UNMATCHED + output)
