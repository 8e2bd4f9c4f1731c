"""promptfoo's assertions of the families `equals`, `contains` and `regex`, as of 0.121."""

import math
import re
from collections.abc import Mapping
from typing import Any, Literal

from evalledger.domain.documents import canonical, parse_output
from evalledger.domain.errors import InputError
from evalledger.domain.model import Facts, Number, whole_number
from evalledger.domain.suites.imported.patterns import Doubt, Patterns
from evalledger.domain.suites.imported.scorers import Scorer, text

_MOST_PARTS = 100
_VARIABLE = re.compile(r"\{\{ *+(\w++) *+\}\}", re.ASCII)
_NOT_LITERAL = re.compile(r"\{[{%#]|\A(?:file://|package:)")
_CONTAINS = re.compile(r"(i?)contains(?:-(any|all))?")


def _few(values: Any) -> list[Any]:
    if not isinstance(values, list) or len(values) > _MOST_PARTS:
        raise Doubt
    return values


def _spelt(value: Any) -> str:
    """A text that names no file and is no template, or a whole number."""
    if (number := whole_number(value)) is not None and abs(number) < 2**53:
        return str(number)
    if _NOT_LITERAL.search(text(value)):
        raise Doubt
    return text(value)


def _rendered(value: Any, variables: Any) -> str:
    """A template may name variables, and do nothing else."""
    if not isinstance(value, str):
        return _spelt(value)
    parts = _few(_VARIABLE.split(value))
    parts[1::2] = [variables.get(n) if isinstance(variables, dict) else None for n in parts[1::2]]
    if any(isinstance(part, str) and part.endswith("\n") for part in parts[1::2]):
        raise Doubt  # promptfoo may have trimmed it.
    return "".join(map(_spelt, parts))


def _is_same_json(value: Any, output: str) -> bool:
    try:
        return canonical(parse_output(output)) == canonical(value)
    except ValueError:
        return False
    except InputError:
        raise Doubt from None


def _contains(kind: str, value: Any, variables: Any, output: str) -> bool:
    if not (form := _CONTAINS.fullmatch(kind)):
        raise Doubt
    if form[2] and isinstance(value, str):
        if '"' in (listed := _rendered(value, variables)):
            raise Doubt
        value = [part.strip(" ") for part in listed.split(",")]
    wanted = [_rendered(each, variables) for each in (_few(value) if form[2] else [value])]
    if "" in wanted:
        raise Doubt
    if form[1]:
        output, wanted = output.lower(), [each.lower() for each in wanted]
    return (any if form[2] == "any" else all)(each in output for each in wanted)


def _holds(assertion: Any, variables: Any, output: str, patterns: Patterns) -> bool | None:
    try:
        kind, value = text(assertion.get("type")), assertion.get("value")
        plain = kind.removeprefix("not-")
        if plain == "equals" and isinstance(value, dict):
            found = _is_same_json(value, output)
        elif plain == "equals":
            found = output == _rendered(value, variables)
        elif plain == "starts-with" and value:
            found = output.startswith(_rendered(text(value), variables))
        elif plain == "regex" and value:
            found = patterns.first(_rendered(text(value), variables), output) is not None
        else:
            found = _contains(plain, value, variables, output)
    except Doubt:
        return None
    return found == (plain == kind)


def _weight(assertion: Any) -> float:
    weight = assertion.get("weight", 1) if isinstance(assertion, dict) else None
    if not isinstance(weight, int | float) or not 0 <= weight < 2**53:
        raise Doubt
    return weight


class Assertions(Scorer):
    """Whether a test passes, or its score: of all its assertions, or of those under `metric`.

    Without a `threshold`, one assertion that fails decides a test, whatever its others are.
    """

    kind: Literal["assertions"] = "assertions"
    gives: Literal["pass", "score"]
    metric: str | None = None
    threshold: Number | None = None

    def _score(self, case: Mapping[str, Any], output: Any, facts: Facts) -> float:
        if output is None:
            return 0
        listed = [each for each in _few(case.get("assert")) if _weight(each)]
        if self.metric is not None:
            listed = [each for each in listed if each.get("metric") == self.metric]
        if not listed:
            if case["assert"]:
                raise Doubt
            return 1
        patterns = Patterns("javascript", len(text(output)))
        held = [_holds(each, case.get("input"), output, patterns) for each in listed]
        is_unanimous = self.gives == "pass" and self.threshold is None
        if None in held and not (is_unanimous and False in held):
            raise Doubt
        if is_unanimous:
            return all(held)
        weights = list(map(_weight, listed))
        score = sum(w for w, holds in zip(weights, held, strict=True) if holds) / sum(weights)
        if self.threshold is None:
            return score
        is_exact = all(weight % 1 == 0 for weight in weights)
        if not is_exact and math.isclose(score, self.threshold):
            raise Doubt  # The order of the sum would decide.
        return score >= self.threshold


SCORERS = (Assertions,)
