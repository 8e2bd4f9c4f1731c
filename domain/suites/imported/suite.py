"""The suite of an imported run. Its scores are the other tool's.

Its `criteria` document lists the figures that the samples allow it to recompute, and the run's
start lists the scorers that can run again.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

from pydantic import ValidationError

from evalledger.domain.documents import utf16_order
from evalledger.domain.errors import some_of
from evalledger.domain.events import ComparatorJudged, RunStarted
from evalledger.domain.identity import Runtime
from evalledger.domain.metrics import Metric
from evalledger.domain.metrics.reading import Reading
from evalledger.domain.model import Facts, Model, validated
from evalledger.domain.pins import Document
from evalledger.domain.policy import WRONG_SCORES, Limitation, Measures, Policy, Threshold
from evalledger.domain.suites.base import Case, Rescorer, Suite, Tally
from evalledger.domain.suites.imported.figures import (
    SPREADS,
    Figure,
    Score,
    combine,
    compute,
    plain,
    weighted_sum,
)
from evalledger.domain.suites.imported.formulas import evaluate
from evalledger.domain.suites.imported.readings import reading_of
from evalledger.domain.suites.imported.scorers import GIVES, SCORER, Scorer, is_same
from evalledger.domain.trials import Answer, Trial

UNSCORED = "UNSCORED"
# Facts of a score: its value before an edit (null if it had none), and that it was set aside.
BEFORE, EXCLUDED = "before", "excluded"
_CUT_SHORT = {
    "OUTPUT_TRUNCATED": "reached the token limit",
    "CONTENT_REFUSED": "were refused",
    "LIMIT_REACHED": "were stopped by a limit of the task",
}


class Criteria(Model):
    figures: list[Figure]


Scores = Mapping[str | None, list[Score]]


class _Doubt(NamedTuple):
    """Another reading of the scores, under which a threshold must hold too."""

    gate: str
    code: str
    when: str


_DROPPED = _Doubt(
    "THRESHOLDS_HOLD_WITH_ERRORS",
    "THRESHOLD_MET_ONLY_WITHOUT_ERRORS",
    "once the samples that the tool dropped count against it",
)
_EDITED = _Doubt(
    "THRESHOLDS_HOLD_BEFORE_EDITS",
    "THRESHOLD_MET_ONLY_AFTER_EDITS",
    "on the scores from before they were edited",
)


class ImportedTally:
    def __init__(self, figures: list[Figure], policy: Policy | None) -> None:
        self._figures = figures
        self._policy = policy
        self._scores: dict[str | None, list[Score]] = defaultdict(list)
        # Each failed trial, with the checks that scored it all the same.
        self._failed: list[tuple[Score, set[str | None]]] = []
        self._codes: Counter[str | None] = Counter()
        self._unscored = 0
        # By check, case and repeat.
        self._before_edits: dict[tuple[str | None, str, int], float | None] = {}
        # What is said of each trial with a score that its output does not give.
        self._wrong: dict[tuple[str, int], str] = {}

    def add(self, trial: Trial) -> None:
        call, judged = trial.reply, trial.judged
        for item in judged.results:
            if item.score is not None or item.reason == UNSCORED:
                weight = float(item.facts.get("weight", 1))  # type: ignore[arg-type]
                score = Score(call.case, call.repeat, item.score, weight, judged.facts)
                self._keep(item.check, score, item.facts)
            if GIVES in item.facts:
                found = (
                    f"{item.score:g} for {item.check}, and its output gives {item.facts[GIVES]:g}"
                )
                self._wrong.setdefault((call.case, call.repeat), found)
        self._unscored += any(item.reason == UNSCORED for item in judged.results)
        if call.error is None:
            self._codes[judged.cut_short] += 1
        else:
            checks = {item.check for item in judged.results}
            self._failed.append((Score(call.case, call.repeat, None, 1, judged.facts), checks))

    def _keep(self, check: str | None, score: Score, facts: Facts) -> None:
        self._scores[check].append(score._replace(excluded=True) if EXCLUDED in facts else score)
        if BEFORE in facts or GIVES in facts:
            before = facts.get(GIVES, facts.get(BEFORE))
            value = float(before) if isinstance(before, int | float | str) else None
            self._before_edits[check, score.case, score.repeat] = value

    def _metrics(self, scores: Scores) -> dict[str, Metric]:
        @cache
        def groups(check: str | None, fact: str | None) -> dict[object, list[Score]]:
            found = defaultdict(list)
            for score in scores.get(check, []):
                found[score.facts.get(fact) if fact else None].append(score)
            return found

        metrics = dict.fromkeys((each.name for each in self._figures), Metric())
        sums: dict[str, float] = {}
        for figure in sorted(self._figures, key=lambda figure: figure.weights is not None):
            if figure.weights is not None:
                parts = [(metrics.get(name, Metric()), n) for name, n in figure.weights.items()]
                metrics[figure.name] = combine(parts)
            elif figure.formula is None:
                own = groups(figure.check, figure.group and figure.group_by)[figure.group]
                metrics[figure.name] = compute(figure, own)
            else:
                if not sums:
                    sums = {str(check): weighted_sum(each) for check, each in scores.items()}
                    sums["__count"] = self._codes.total() + len(self._failed)
                metric = metrics[figure.name] = plain(evaluate(figure.formula, sums))
                if metric.value is not None:
                    sums[figure.name] = metric.value
        return metrics

    def _with_dropped(self, check: str | None) -> list[Score]:
        failed = [score for score, checks in self._failed if check not in checks]
        return [*self._scores.get(check, []), *failed]

    def _unedited(self, check: str | None) -> list[Score]:
        return [
            each._replace(value=self._before_edits.get((check, each.case, each.repeat), each.value))
            for each in self._with_dropped(check)
        ]

    def _at_worst(self, threshold: Threshold, reading: Scores) -> Metric:
        """The figure, had each dropped trial scored as badly as the scale or the others allow."""
        filled = {}
        for check in self._scores:
            scores = reading[check]
            values = [0, 1, *(score.value for score in scores if score.value is not None)]
            worst = min(values) if threshold.operator == "min" else max(values)
            weight = max(score.weight for score in scores)
            filled[check] = [
                Score(each.case, each.repeat, worst, weight, each.facts)
                if each.value is None
                else each._replace(excluded=False)
                for each in scores
            ]
        return self._metrics(filled)[threshold.metric]

    def measures(self) -> Measures:
        measures = Measures(self._metrics(self._scores), limitations=list(self._limitations()))
        figures = {each.name: each for each in self._figures if each.statistic not in SPREADS}
        standing = [
            (threshold, figures[threshold.metric])
            for threshold in (self._policy or Policy()).thresholds
            if threshold.metric in figures and threshold.met_by(measures.metrics[threshold.metric])
        ]
        if self._policy and (self._failed or self._unscored):
            standing = self._hold(_DROPPED, self._with_dropped, standing, measures)
        if self._policy and self._before_edits:
            self._hold(_EDITED, self._unedited, standing, measures)
        return measures

    def _hold(
        self,
        doubt: _Doubt,
        read: Callable[[str | None], list[Score]],
        thresholds: list[tuple[Threshold, Figure]],
        measures: Measures,
    ) -> list[tuple[Threshold, Figure]]:
        """Add the doubt's gate, and give the thresholds that survive it."""
        reading = {check: read(check) for check in self._scores}
        cases: set[str] = set()
        standing = []
        for threshold, figure in thresholds:
            if threshold.met_by(worst := self._at_worst(threshold, reading)):
                standing.append((threshold, figure))
                continue
            message = f"{figure.name} is {worst} {doubt.when}; the policy asks for {threshold}."
            measures.limitations.append(
                Limitation(code=doubt.code, message=message, metric=figure.name)
            )
            for check in [figure.check] if figure.check else reading:
                cases.update(self._doubted(doubt, check) if threshold.critical else ())
        measures.gates[doubt.gate] = sorted(cases, key=utf16_order)
        return standing

    def _doubted(self, doubt: _Doubt, check: str | None) -> Iterator[str]:
        if doubt is _EDITED:
            return (case for own, case, _ in self._before_edits if own == check)
        return (each.case for each in self._with_dropped(check) if each.value is None)

    def _limitations(self) -> Iterator[Limitation]:
        if wrong := sorted(self._wrong, key=lambda key: (len(key[0]), utf16_order(key[0]), key[1])):
            (case, repeat), others = wrong[0], [case for case, _ in wrong[1:]]
            name = f"{case} (repeat {repeat + 1})" if repeat else case
            message = f"The file gives sample {name} the score {self._wrong[case, repeat]}."
            if others:
                message += f" Also wrong: {some_of(list(dict.fromkeys(others)))}."
            yield Limitation(
                code=WRONG_SCORES, message=message, count=len(wrong), insufficient=True
            )
        counted = [
            ("SAMPLES_FAILED", len(self._failed), "failed, which counts against any threshold"),
            ("SAMPLES_UNSCORED", self._unscored, "lack a score, which counts against a threshold"),
            *((code, self._codes[code], what) for code, what in _CUT_SHORT.items()),
        ]
        total = self._codes.total() + len(self._failed)
        for code, count, what in counted:
            if count:
                message = f"{count:,} of {total:,} samples {what}."
                yield Limitation(code=code, message=message, count=count)


class ImportedSuite(Suite):
    can_judge = False
    instead_of_judging = "Run it again in the tool that made it."
    learns_model_name = True
    is_self_contained = True

    def __init__(
        self,
        rules: str,
        name: str,
        documents: Mapping[str, Document],
        kinds: Callable[[], Iterable[type[Scorer]]] = tuple,
    ) -> None:
        """`kinds` loads the tool's scorers, which only a replay needs."""
        super().__init__(name, documents)
        self._kinds = kinds
        self.rules = rules
        self.rule_versions = {"trust": "as-logged@1.0.0", "comparator": rules}
        self._figures = validated(Criteria, documents["criteria"].body, "BAD_CRITERIA").figures
        self._by_name = {figure.name: figure for figure in self._figures}

    def tally(self, started: RunStarted) -> Tally:
        return ImportedTally(self._figures, self.policy)

    def rescorer(self, started: RunStarted) -> Rescorer | None:
        scorers: dict[str, Scorer] = {}
        for key, options in started.scorers.items():
            for kind in self._kinds():
                with suppress(ValidationError):
                    scorers[key] = kind.model_validate(options)
        return partial(_rescored, scorers) if scorers else None

    def reading(self, metric: str) -> Reading:
        return reading_of(metric, self._by_name)

    def rates_count_trials(self, repeats: int) -> bool:
        return repeats == 1

    def grading(self, runtime: Runtime) -> Any:
        """The figures are left out, since their names change with the number of repeats."""
        return [self.rules, self.check_marks(), *map(runtime.settings.get, ("setup", "graders"))]

    def check_marks(self) -> list[Any]:
        return sorted({figure.check for figure in self._figures if figure.check}) or [self.rules]

    def open_checks(self, trial: Trial) -> set[str]:
        return {str(each.check) for each in trial.judged.results if each.reason == UNSCORED}

    def expected(self, row: dict[str, Any]) -> Any:
        return None if row.get("target") == "" else row.get("target")

    def substance(self, row: dict[str, Any]) -> dict[str, Any]:
        """Beside a source document, the `input` is the prompt that one run made of it."""
        return {"doc": row["doc"]} if row.get("doc") else row


def _rescored(
    scorers: Mapping[str, Scorer], case: Case, answer: Answer, judged: ComparatorJudged
) -> tuple[ComparatorJudged, bool]:
    results, is_whole = [], bool(judged.results or answer.error)
    for item in judged.results:
        scorer = scorers.get(str(item.facts.get(SCORER)))
        found = scorer.score(case.data, answer.output, item.facts) if scorer else None
        if found is None:
            is_whole = False
        elif GIVES in item.facts:
            item = item.model_copy(update={"facts": item.facts | {GIVES: found}})
        elif not is_same(found, item.score):
            item = item.model_copy(update={"score": found})
        results.append(item)
    return judged.model_copy(update={"results": results}), is_whole
