"""Which of a task's metrics can run here, and when a difference from them is a fault."""

import re
from typing import Any

from pydantic import ValidationError

from evalledger.domain.events import Result
from evalledger.domain.model import Facts
from evalledger.domain.suites.imported.lm_eval import LENGTHS, RIGHT, ExactMatch, Likeliest
from evalledger.domain.suites.imported.scorers import Scorer
from evalledger.importing.rescoring import rescored
from evalledger.integrations.lm_eval.shapes import Results, Row, Task

_NEWEST = "0.4.13"
# Results name no version before 0.4.8.
_KNOWN_VERSION = re.compile(r"None|0\.4\.(?:[0-9]|1[0-3])(?:\..*)?")
_FIRST = {"function": "take_first"}
_SIZES = {
    "acc": None,
    "acc_norm": len,
    "acc_bytes": lambda text: len(text.encode(errors="replace")),
}
_MOST_CHOICES = 100


def _exact_matches(spec: Task, options: dict[str, Any]) -> dict[str, Scorer]:
    """By filter."""
    given = {k: v for k, v in options.items() if k != "higher_is_better" and v is not None}
    listed = dict(spec).get("filter_list") or [{"name": "none", "filter": [_FIRST]}]
    found: dict[str, Scorer] = {}
    for each in listed if isinstance(listed, list) else []:
        match each:
            case {"name": str(name), "filter": [*steps, last]} if (
                last == _FIRST and _FIRST not in steps
            ):
                try:
                    found[name] = ExactMatch.model_validate(given | {"filters": steps})
                except ValidationError:
                    continue
    return found


class Scorers:
    """`known` holds those that can run here, by metric and filter."""

    def __init__(self, results: Results, spec: Task) -> None:
        self._results, self._spec = results, dict(spec)
        self.known: dict[tuple[str, str], Scorer] = {}
        said = self._spec.get
        for each in [] if said("process_results") else spec.metric_list or []:
            metric, options = str(each.metric), each.model_extra or {}
            if said("output_type") == "multiple_choice" and not said("filter_list"):
                if metric in _SIZES:
                    self.known[metric, "none"] = Likeliest(by_length=metric != "acc")
            elif said("output_type") == "generate_until" and metric == "exact_match":
                by_filter = {} if said("doc_to_choice") else _exact_matches(spec, options)
                self.known |= {(metric, name): scorer for name, scorer in by_filter.items()}

    def rescored(
        self, item: Result, metric: str, name: str, row: Row, case: dict[str, Any], output: Any
    ) -> Result:
        """`item` is the row's score for `metric` under the filter `name`."""
        is_known = bool(_KNOWN_VERSION.fullmatch(str(self._results.lm_eval_version)))
        scorer = self.known.get((metric, name))
        if isinstance(scorer, ExactMatch):
            return rescored(
                item, scorer, case, output, lambda: is_known and self._is_usual(scorer, row, output)
            )
        if scorer is None or (choices := self._choices(row)) is None:
            return item
        facts: Facts = {}
        if size := _SIZES[metric]:
            facts[LENGTHS] = list(map(size, choices))
        source, target = self._spec.get("doc_to_target"), row.target
        field = row.doc.get(source) if isinstance(row.doc, dict) and type(source) is str else None
        if isinstance(field, str) or not str(target).isdigit():
            if target not in choices:
                return item
            facts[RIGHT] = choices.index(target)
        # A function may have given digits as text, and a chat template may drop the delimiter.
        is_unclear = str(source).startswith(("def ", "<", "functools")) and RIGHT not in facts
        is_unclear |= bool(facts and self._results.chat_template_sha)
        return rescored(item, scorer, case, output, lambda: is_known and not is_unclear, facts)

    def _is_usual(self, scorer: ExactMatch, row: Row, output: Any) -> bool:
        """Filters have changed over time, and a target in brackets may be one text or several."""
        if str(row.target).startswith("[") or not isinstance(row.target, str | int):
            return False
        is_newest = self._results.lm_eval_version == _NEWEST
        return bool(is_newest or row.filtered_resps == [scorer.filtered(output)])

    def _choices(self, row: Row) -> list[str] | None:
        """None unless they all follow one prompt."""
        given = row.arguments
        requests = list(given.values()) if isinstance(given, dict) else given
        if not isinstance(requests, list) or not 1 < len(requests) <= _MOST_CHOICES:
            return None
        pairs = [list(each.values()) if isinstance(each, dict) else each for each in requests]
        if not all(isinstance(each, list) and len(each) == 2 for each in pairs):
            return None
        if any(prompt != pairs[0][0] or not isinstance(text, str) for prompt, text in pairs):
            return None
        delimiter = str(self._spec.get("target_delimiter", " "))
        has_delimiter = all(text.startswith(delimiter) for _, text in pairs)
        return [text[len(delimiter) * has_delimiter :] for _, text in pairs]
