"""Which of a row's scores can be worked out here, and when a difference from them is a fault."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from evalledger.domain.events import Result
from evalledger.domain.model import MAX_NAME_LENGTH
from evalledger.domain.suites.imported.promptfoo import Assertions
from evalledger.domain.suites.imported.scorers import Scorer
from evalledger.importing.privacy import number
from evalledger.importing.rescoring import rescored
from evalledger.integrations.promptfoo.shapes import Config, Row, Test

_VERSION = re.compile(r"0\.([0-9]{1,4})\.[0-9]+")
_NEWEST = 121
# These overrule the other assertions of a test, or are weighed apart from them.
_OVERRULING = ("assert-set", "select-", "max-score", "guardrails")
_RUN_HERE = re.compile("equals|contains|regex|starts-with")
# The reasons that promptfoo's own code gives a row.
_REASONS = ("All assertions passed", "Assertion passed", "Expected output", "Aggregate score")


def _is_plain(assertion: dict[str, Any]) -> bool:
    """Whether it has meant the same in every version."""
    kind, value = str(assertion.get("type")), assertion.get("value")
    parts = value if isinstance(value, list) and kind.endswith(("-any", "-all")) else [value]
    is_listed = isinstance(value, list) or not kind.endswith(("-any", "-all"))
    is_text = all(isinstance(each, str) and "{{" not in each for each in parts)
    return is_listed and is_text and not kind.startswith("not-") and assertion.get("weight") != 0


class Scorers:
    """`known` gathers those that a file's rows call for, by key."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._made: dict[tuple[Any, ...], Scorer] = {}
        version = _VERSION.fullmatch(str(config.version))
        self._is_newest = bool(version and int(version[1]) == _NEWEST)
        self._is_known = config.version is None or bool(version and int(version[1]) <= _NEWEST)

    @property
    def known(self) -> dict[str, Scorer]:
        return {scorer.key: scorer for scorer in self._made.values()}

    def _scorer(self, gives: Any, metric: str | None, threshold: float | None) -> Scorer:
        if (key := (gives, metric, threshold)) not in self._made:
            self._made[key] = Assertions(gives=gives, metric=metric, threshold=threshold)
        return self._made[key]

    def rescored(
        self, items: list[Result], names: list[str], row: Row, test: Test, case: dict[str, Any]
    ) -> Iterator[Result]:
        """`items` are the row's pass, its score if it has one, and last its scores of `names`."""
        listed = test.assertions or []
        is_known = bool(listed or row.test_case) and not test.assert_scoring_function
        if not is_known or any(
            str(each.get("type")).startswith(_OVERRULING) or each.get("transform")
            for each in listed
        ):
            yield from items
            return
        output = row.response.output if row.response and not row.is_error else None
        metrics = [None] * (len(items) - len(names)) + names
        for place, (item, metric) in enumerate(zip(items, metrics, strict=True)):
            if metric and (len(metric) > MAX_NAME_LENGTH or not metric.isprintable()):
                yield item
                continue
            threshold = None if place else number(test.threshold)
            scorer = self._scorer("score" if place else "pass", metric, threshold)
            yield rescored(item, scorer, case, output, partial(self._is_sure, row, test, metric))

    def _is_sure(self, row: Row, test: Test, metric: str | None) -> bool:
        listed, grading = test.assertions or [], row.grading_result
        if not self._is_known or self._config.extensions or not listed or grading is None:
            return False
        if row.is_error or row.response is None or not isinstance(row.response.output, str):
            return False
        if row.assertions_run != listed or "promptfoo://" in row.response.output:
            return False
        if grading.reason is not None and not str(grading.reason).startswith(_REASONS):
            return False
        # Code may add to a named score, and a template may give its name.
        kinds, names = (
            " ".join(str(each.get(key)) for each in listed) for key in ("type", "metric")
        )
        if metric and ("{" in names or re.search("javascript|python|ruby|webhook", kinds)):
            return False
        if self._is_newest:
            return True
        is_transformed = test.option("transform") or test.option("postprocess")
        is_weighted = metric and any("weight" in each for each in listed)
        known = [each for each in listed if _RUN_HERE.search(str(each.get("type")))]
        return not (is_transformed or is_weighted or test.threshold == 0) and all(
            map(_is_plain, known)
        )
