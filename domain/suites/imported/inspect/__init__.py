"""Inspect's scorers `match`, `includes`, `exact`, `pattern` and `choice`, as of 0.3.299."""

import re
import string
from collections.abc import Mapping
from typing import Any, Literal

from evalledger.domain.model import Facts
from evalledger.domain.suites.imported.inspect.words import PADDING, has_number, plain_words
from evalledger.domain.suites.imported.patterns import Doubt, Patterns
from evalledger.domain.suites.imported.scorers import Scorer, text, texts

_MOST_TARGETS = 100
_ANNOUNCEMENT = re.compile(r"answer[\s*$]*+:", re.IGNORECASE)
_LABELS = re.compile(r" *+([A-Za-z](?:, ?[A-Za-z])*+)\.?(?:\*\*)? *+(?:\n|\Z)")


def _targets(case: Mapping[str, Any]) -> list[str]:
    if len(targets := texts(case.get("target"))) > _MOST_TARGETS:
        raise Doubt
    return targets


class Match(Scorer):
    kind: Literal["match"] = "match"
    location: Literal["begin", "end", "any", "exact"] = "end"
    ignore_case: bool = True
    numeric: bool = False

    def _score(self, case: Mapping[str, Any], output: Any, facts: Facts) -> float:
        given, *targets = (
            each.strip().casefold() if self.ignore_case else each.strip()
            for each in (text(output), *_targets(case))
        )
        if self.numeric:
            return has_number(given, targets, self.location)
        given = given.strip(PADDING)
        fits = {
            "begin": given.startswith,
            "end": given.endswith,
            "any": given.__contains__,
            "exact": given.__eq__,
        }[self.location]
        return any(fits(target.strip(PADDING)) for target in targets)


class Includes(Scorer):
    kind: Literal["includes"] = "includes"
    ignore_case: bool = True

    def _score(self, case: Mapping[str, Any], output: Any, facts: Facts) -> float:
        given, *targets = map(
            str.casefold if self.ignore_case else str, (text(output), *_targets(case))
        )
        return any(target in given for target in targets)


class Exact(Scorer):
    kind: Literal["exact"] = "exact"

    def _score(self, case: Mapping[str, Any], output: Any, facts: Facts) -> float:
        given, *targets = map(plain_words, (text(output), *_targets(case)))
        if not given and [] in targets:
            raise Doubt  # Both may be the letter A, which is also an article.
        return given in targets


class Pattern(Scorer):
    kind: Literal["pattern"] = "pattern"
    pattern: str
    ignore_case: bool = True
    match_all: bool = False

    def _score(self, case: Mapping[str, Any], output: Any, facts: Facts) -> float:
        fold = str.lower if self.ignore_case else str
        if "" in (targets := set(map(fold, _targets(case)))):
            raise Doubt
        patterns = Patterns("python", len(text(output)))
        found = patterns.first("(?i)" * self.ignore_case + self.pattern, output) or []
        right = [fold(each) in targets for each in found]
        return any(right) and (all(right) or not self.match_all)


class Choice(Scorer):
    """It reads only answers in the form that was asked for: `ANSWER: B`, or `ANSWER: B, C`."""

    kind: Literal["choice"] = "choice"
    multiple_correct: bool = False

    def _score(self, case: Mapping[str, Any], output: Any, facts: Facts) -> float:
        choices = case.get("choices")
        offered = set(string.ascii_uppercase[: len(choices) if isinstance(choices, list) else 0])
        right = sorted(re.sub(r"[, ]", "", "".join(_targets(case))))
        if not right or not offered.issuperset(right):
            raise Doubt
        labels = _announced(text(output))
        return (self.multiple_correct or len(labels) == 1) and sorted(set(labels)) == right


def _announced(output: str) -> list[str]:
    """The last line that is an answer counts. One within a line does if there is no other."""
    found = list(_ANNOUNCEMENT.finditer(output))
    if not found:
        return []
    last = found[-1]
    labels = _LABELS.match(output, last.end())
    if not labels or last[0].upper() != "ANSWER:":
        raise Doubt
    is_a_line = output[last.start() - 1 : last.start()] in ("", "\n") and "*" not in labels[0]
    if len(found) > 1 and not is_a_line:
        raise Doubt
    return labels[1].upper().replace(" ", "").split(",")


SCORERS = (Match, Includes, Exact, Pattern, Choice)
