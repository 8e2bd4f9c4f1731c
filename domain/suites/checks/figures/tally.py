"""The part of a tally that gathers what the figures need, and measures them."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from evalledger.domain.events import Result
from evalledger.domain.policy import Measures, Policy, Threshold
from evalledger.domain.suites.checks.documents import sliced
from evalledger.domain.suites.checks.estimates import Estimate
from evalledger.domain.suites.checks.figures import Catalogue
from evalledger.domain.suites.checks.figures.base import CheckFigure
from evalledger.domain.suites.checks.figures.classes import PER_CLASS
from evalledger.domain.suites.checks.groups import WHOLE, Group, Mark, Slice
from evalledger.domain.suites.checks.kinds.base import MACRO_F1, MEAN
from evalledger.domain.trials import Trial

_NO_RESULT = Result(passed=False)


class FiguresTally:
    def __init__(self, catalogue: Catalogue, policy: Policy | None) -> None:
        self._catalogue = catalogue
        self._thresholds: dict[str, list[Threshold]] = defaultdict(list)
        for threshold in policy.thresholds if policy else ():
            self._thresholds[threshold.metric].append(threshold)
        criteria = catalogue.criteria
        self._named = [*self._thresholds, *["totalCost"] * bool(criteria.prices)]
        named = list(filter(None, map(catalogue.find, self._named)))
        self._meters = {meter for each in named if (meter := type(each).meter)}
        wanted = {f.check.name for f in named if isinstance(f, CheckFigure) and f.reads_marks}
        # A check with no known scale is a user's own, and may give a score on any trial.
        self._marked = [
            check
            for check in criteria.checks
            if check.name in wanted or MEAN in check.figures or check.score_scale is None
        ]
        self._sorted = [check.name for check in criteria.checks if MACRO_F1 in check.figures]
        self._scored: set[str] = set()

    def add(self, trial: Trial, open_checks: Collection[str], groups: Sequence[Group]) -> None:
        for meter in self._meters:
            spent = meter(trial, self._catalogue.criteria.prices)
            for group in groups:
                group.spent[meter].append(spent)
        if not (self._marked or self._sorted):
            return
        results = {each.check: each for each in trial.judged.results}
        for check in self._marked:
            result = results.get(check.name, _NO_RESULT)
            if not check.is_on_scale(result):
                raise ValueError(f"a score of {check.name} is off its scale")
            mark = Mark(
                trial.reply.case, bool(result.passed), result.score, check.name in open_checks
            )
            if result.score is not None:
                self._scored.add(check.name)
            for group in groups:
                group.marks[check.name].append(mark)
        for name in self._sorted:
            expectations: Any = trial.judged.facts["classes"]
            result, expected = results.get(name, _NO_RESULT), expectations[name]
            predicted = result.predicted_class
            if not isinstance(expected, str) or result.passed != (predicted == expected):
                raise ValueError(f"the classes of {name} do not fit its result")
            for group in groups:
                group.sortings[name].add(expected, predicted, trial)

    def _shown(self, groups: Mapping[Slice, Group]) -> Iterator[str]:
        for check in self._catalogue.criteria.checks:
            if MEAN in check.figures or check.name in self._scored:
                name = check.name + MEAN
                yield from (name if key == WHOLE else sliced(name, *key) for key in sorted(groups))
        for name in self._sorted:
            yield name + MACRO_F1
            for each in groups[WHOLE].sortings[name].by_class:
                yield from (sliced(f"{name}.{form.measure}", "class", each) for form in PER_CLASS)
        yield from self._named

    def add_to(self, measures: Measures, groups: Mapping[Slice, Group]) -> None:
        estimates: dict[str, Estimate] = {}
        for figure in filter(None, map(self._catalogue.find, dict.fromkeys(self._shown(groups)))):
            if figure.slice in groups:
                limits = self._thresholds.get(figure.name, [])
                estimates[figure.name] = figure.estimate(groups[figure.slice], limits).tidied()
                measures.reach[figure.name] = partial(figure.reach, groups[figure.slice], limits)
        if any(each.if_answered for each in estimates.values()) and not measures.if_answered:
            measures.if_answered = Measures(dict(measures.metrics), measures.gates)
        for name, estimate in estimates.items():
            limits = self._thresholds.get(name, [])
            measures.metrics[name] = estimate.found
            measures.limitations += estimate.limitations(name, limits)
            if if_answered := measures.if_answered:
                at_best = estimate.at_best(limits)
                if_answered.metrics[name] = at_best or estimate.found
                if_answered.unmeasured.update([] if at_best else [name])
        for name in self._sorted:
            measures.confusion[name] = groups[WHOLE].sortings[name].confusion()
