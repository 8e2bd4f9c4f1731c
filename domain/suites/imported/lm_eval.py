"""lm-evaluation-harness's `exact_match` with its usual filters, and multiple-choice accuracy."""

import ast
import math
import string
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, Literal

from pydantic import Field

from evalledger.domain.model import Facts, Model, whole_number
from evalledger.domain.suites.imported.patterns import Doubt, Patterns
from evalledger.domain.suites.imported.scorers import Scorer, texts

# Facts of a result: how long each choice is, and which is right where the target is its text.
LENGTHS, RIGHT = "lengths", "right"
_LONGEST_LIST = 10_000
_CHANGES: dict[str, Callable[[str], str]] = {
    "lowercase": str.lower,
    "uppercase": str.upper,
    "remove_whitespace": str.strip,
}


class Filter(Model):
    function: Literal[
        "regex",
        "lowercase",
        "uppercase",
        "remove_whitespace",
        "take_first",
        "take_first_k",
        "majority_vote",
    ]
    regex_pattern: str = r"#### (\-?[0-9\.\,]+)"
    group_select: int = 0
    fallback: str = "[invalid]"
    k: int = Field(1, ge=1)

    def _extracted(self, response: str, patterns: Patterns) -> str:
        if not (found := patterns.every(self.regex_pattern, response)):
            return self.fallback
        if not -len(found) <= self.group_select < len(found) or not any(found[self.group_select]):
            raise Doubt
        return next(filter(None, found[self.group_select])).strip()

    def apply(self, responses: list[str], patterns: Patterns) -> list[str]:
        if self.function == "regex":
            return [self._extracted(each, patterns) for each in responses]
        if self.function == "majority_vote":
            return [Counter(responses).most_common(1)[0][0]]
        if self.function in _CHANGES:
            return list(map(_CHANGES[self.function], responses))
        return responses[: self.k]


def _targets(target: Any) -> list[str]:
    """A file of samples holds several targets as the text of a Python list."""
    if isinstance(target, str) and target.startswith(("['", '["')):
        try:
            target = ast.literal_eval(target) if len(target) <= _LONGEST_LIST else None
        except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
            raise Doubt from None
    return texts(str(target) if type(target) is int else target)


class ExactMatch(Scorer):
    """`filters` are those before the last one, which takes the first response."""

    kind: Literal["exact_match"] = "exact_match"
    filters: list[Filter] = Field([], max_length=20)
    regexes_to_ignore: list[str] = Field([], max_length=20)
    ignore_case: bool = False
    ignore_punctuation: bool = False
    ignore_numbers: bool = False

    def filtered(self, output: Any) -> str:
        if not (responses := texts(output)):
            raise Doubt
        patterns = Patterns("python", sum(map(len, responses)))
        for step in self.filters:
            responses = step.apply(responses, patterns)
        return responses[0]

    def _score(self, case: Mapping[str, Any], output: Any, facts: Facts) -> float:
        compared = [self.filtered(output), *_targets(case.get("target"))]
        # NumPy's strings lose a final NUL, and cannot grow as this letter does in lower case.
        if any("\0" in each or "\u0130" in each for each in compared):
            raise Doubt
        patterns = Patterns("python", sum(map(len, compared)))
        for pattern in self.regexes_to_ignore:
            compared = [patterns.without(pattern, each) for each in compared]
        ignored = string.punctuation * self.ignore_punctuation + string.digits * self.ignore_numbers
        table = str.maketrans("", "", ignored)
        given, *targets = (
            (e.lower() if self.ignore_case else e).translate(table) for e in compared
        )
        return given in targets


def _likelihood(response: Any, length: Any) -> float:
    try:
        ((value, _),) = response
        return float(value) / float(length)
    except (TypeError, ValueError, ArithmeticError):
        raise Doubt from None


class Likeliest(Scorer):
    """Whether the right choice is the likeliest, or with `by_length` the likeliest for its size."""

    kind: Literal["likeliest"] = "likeliest"
    by_length: bool = False

    def _score(self, case: Mapping[str, Any], output: Any, facts: Facts) -> float:
        if not isinstance(output, list):
            raise Doubt
        lengths: Any = facts.get(LENGTHS) if self.by_length else [1] * len(output)
        if not isinstance(lengths, list) or not 1 < len(lengths) == len(output):
            raise Doubt
        values = list(map(_likelihood, output, lengths))
        best, right = max(values), facts.get(RIGHT, case.get("target"))
        # The log may have rounded what told two choices apart.
        is_close = any(each != best and math.isclose(each, best, rel_tol=1e-6) for each in values)
        places = {str(place): place for place in range(len(values))}
        right = places.get(right) if isinstance(right, str) else whole_number(right)
        if is_close or right is None or any(map(math.isnan, values)):
            raise Doubt
        return values.index(best) == right


SCORERS = (ExactMatch, Likeliest)
