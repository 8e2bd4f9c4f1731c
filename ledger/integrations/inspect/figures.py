"""Inspect's figures: their names, and which of them its samples can give again.

A log does not hold all that shaped a figure. Where something that it leaves out may have mattered,
the figure is left as reported, since a guess could accuse an honest log.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from evalledger.domain.suites.imported.figures import BY_CASE, Figure, Score, Statistic, reduced
from evalledger.domain.suites.imported.reducers import reducer_named
from evalledger.importing.privacy import Screen, extended, number
from evalledger.integrations.inspect.shapes import Entry, Header, Reduction, Reported

_LETTERS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_STATISTICS: dict[str, Statistic] = {
    "accuracy": "mean",
    "mean": "mean",
    "stderr": "stderr",
    "std": "std",
    "var": "var",
}
_ERROR_BARS = ("stderr", "std", "var", "bootstrap_stderr", "bootstrap_std", "ci", "ci_wilson")
_GROUPED_PARAMETERS = {"metric", "group_key", "all", "all_label", "name_template"}
# The parameters of vitals' own accuracy, which is in percent.
_BY_VITALS = {"1": "numeric_scores"}


def to_score(value: Any) -> float | None:
    """Inspect's reading of a value, for which NaN is unscored and an unknown word is 0."""
    if not isinstance(value, str):
        return extended(value)
    known = _LETTERS.get(value, _WORDS.get(value.lower()))
    try:
        return (number(float(value)) or 0.0) if known is None else known
    except ValueError:
        return 0.0


class Scored(NamedTuple):
    """What the figures need of one sample. `as_graded`: its transcript gives the same values.

    `before` holds the first value of each score that was edited, and `excluded` the scorers whose
    score was set aside.
    """

    case: str
    repeat: int
    values: dict[str, Any]
    metadata: dict[str, str]
    as_graded: bool
    before: dict[str, Any]
    excluded: set[str]


def value_for(entry: Entry, value: Any) -> Any:
    return value.get(entry.name) if isinstance(value, dict) else value


def check_of(entry: Entry) -> str:
    return entry.name if entry.name == entry.source else f"{entry.source}/{entry.name}"


def metadata_keys(entries: list[Entry]) -> set[str]:
    """The keys of a sample's metadata that some figure is grouped or clustered by."""
    params = [metric.params for entry in entries for metric in entry.metrics.values()]
    keys = (each.get(name) for each in params for name in ("group_key", "cluster"))
    return {key for key in keys if isinstance(key, str)}


def _declared_names(metrics: Any) -> Iterator[str]:
    if isinstance(metrics, dict) and isinstance(metrics.get("name"), str):
        yield metrics["name"]
    elif isinstance(metrics, dict | list):
        for member in metrics.values() if isinstance(metrics, dict) else metrics:
            yield from _declared_names(member)


def _is_plain(value: Any) -> bool:
    return value in ("C", "I", 0, 1) or (isinstance(value, float) and math.isnan(value))


class Figures:
    """`reductions` reads the log's own reduced scores, which are seldom needed."""

    def __init__(
        self,
        header: Header,
        samples: list[Scored],
        reductions: Callable[[], list[Reduction]],
        screen: Screen,
    ) -> None:
        self.reported: dict[str, float | None] = {}
        self.known: list[Figure] = []
        self.secondary: set[str] = set()
        #: Stands for each value of the metadata that is grouped by, whose text no event may hold.
        self.group_ids = {
            text: str(position)
            for position, text in enumerate(
                sorted({text for sample in samples for text in sample.metadata.values()})
            )
        }
        self._header, self._samples, self._screen = header, samples, screen
        self._reductions = reductions
        self._has_epochs = any(sample.repeat for sample in samples)
        entries = header.entries
        several = len({entry.reducer for entry in entries} - {None}) > 1
        owners = Counter(name for name, _ in {(entry.name, entry.source) for entry in entries})
        for entry in entries:
            start = entry.name if owners[entry.name] == 1 else check_of(entry)
            self._add(entry, start, f"@{entry.reducer}" if several and entry.reducer else "")

    def _add(self, entry: Entry, start: str, end: str) -> None:
        reducer = self._reducer(entry)
        follows = self._follows_from_samples(entry, reducer)
        for key, metric in sorted(entry.metrics.items()):
            name = self._screen.name(f"{start}/{key}{end}")
            while name in self.reported:
                name = self._screen.name(f"{name}+")
            self.reported[name] = value = extended(metric.value)
            function, params = _function_of(metric)
            if self._header.is_from_vitals and function == "accuracy" and params == _BY_VITALS:
                self.reported[name], params = value and value / 100, {}
            if function in _ERROR_BARS:
                self.secondary.add(name)
            if follows and (how := self._how(entry, metric, function, params)):
                if reducer is None and how["statistic"] == "mean" and self._has_epochs:
                    how["cluster"] = BY_CASE
                check = self._screen.name(check_of(entry))
                self.known.append(Figure(name=name, check=check, reducer=reducer, **how))

    def _reducer(self, entry: Entry) -> str | None:
        configured = self._header.eval.config.epochs_reducer
        if entry.reducer or configured == [] or self._header.is_from_vitals:
            return entry.reducer
        return configured[0] if configured and len(configured) == 1 else "mean"

    def _follows_from_samples(self, entry: Entry, reducer: str | None) -> bool:
        samples = [sample for sample in self._samples if entry.source in sample.values]
        values = [sample.values[entry.source] for sample in samples]
        if any(isinstance(value, dict) and entry.name not in value for value in values):
            return False
        values = [value_for(entry, value) for value in values]
        scores = [
            Score(
                sample.case, sample.repeat, to_score(value), 1, {}, entry.source in sample.excluded
            )
            for sample, value in zip(samples, values, strict=True)
        ]
        if all(score.value is None for score in scores):
            return False
        if self._header.is_from_vitals and "P" in values and "C" not in values:
            return False  # It scales its scores by the best that it saw.
        if reducer is None:
            return True
        if reducer_named(reducer) is None:
            return False
        if not self._header.is_complete and entry.scored_samples is not None:
            # Samples can finish after the figures of an interrupted run were worked out.
            counted = entry.scored_samples + (entry.unscored_samples or 0)
            if counted != len({score.case for score in scores}):
                return False
        # A reducer's pass mark and its reading of words are not logged, nor how a tie fell.
        may_differ = reducer == "mode" or not all(map(_is_plain, values))
        if entry.reducer and may_differ and all(sample.as_graded for sample in samples):
            return self._reduces_alike(entry, reduced(scores, reducer))
        return True

    def _reduces_alike(self, entry: Entry, ours: list[Score]) -> bool:
        theirs = {
            self._screen.name(str(sample.sample_id)): to_score(value_for(entry, sample.value))
            for reduction in self._reductions()
            if (reduction.scorer, reduction.reducer) == (entry.source, entry.reducer)
            for sample in reduction.samples
        }
        return all(
            math.isclose(score.value or 0, theirs[score.case] or 0, abs_tol=1e-9)
            for score in ours
            if score.case in theirs
        )

    def _is_users_own(self, entry: Entry, function: str) -> bool:
        """Whether the task has a metric of its own under the name of one of Inspect's."""
        spec = self._header.eval
        scorers = spec.scorers or []
        named = [scorer for scorer in scorers if scorer.get("name") == entry.source] or scorers
        names = _declared_names([spec.metrics, *(scorer.get("metrics") for scorer in named)])
        return any(
            n.rpartition("/")[2] == function and n != f"inspect_ai/{function}" for n in names
        )

    def _how(
        self, entry: Entry, metric: Reported, function: str, params: dict[str, Any]
    ) -> dict[str, Any] | None:
        if function not in _STATISTICS or self._is_users_own(entry, function):
            return None
        how: dict[str, Any] = {"statistic": _STATISTICS[function]}
        if function == "stderr" and isinstance(cluster := params.get("cluster"), str):
            if not all(cluster in sample.metadata for sample in self._samples):
                return None
            how["cluster"] = self._screen.name(cluster)
        if params.keys() - how.keys():
            return None
        if "group_key" not in metric.params:
            return None if metric.group else how
        group = self._group(metric)
        return None if group is None else how | group

    def _group(self, metric: Reported) -> dict[str, str] | None:
        params, key = metric.params, metric.params["group_key"]
        if params.keys() - _GROUPED_PARAMETERS or not isinstance(key, str):
            return None
        by = {"group_by": self._screen.name(key)}
        overall = params.get("all", "samples")
        if overall and metric.name == params.get("all_label", "all"):
            return by if overall == "groups" else {}
        start, _, end = str(params.get("name_template", "{group_name}")).partition("{group_name}")
        group = self.group_ids.get(metric.name.removeprefix(start).removesuffix(end))
        return None if group is None else by | {"group": group}


def _function_of(metric: Reported) -> tuple[str, dict[str, Any]]:
    """The metric that gave a value, looking through `grouped`, and the parameters given to it."""
    inner, params = metric.params.get("metric"), metric.params | metric.options
    function = metric.group or metric.name
    if "group_key" in params and isinstance(inner, dict) and metric.group in ("grouped", None):
        function, params = str(inner.get("name")), inner.get("params") or {}
    given = params.items() if isinstance(params, dict) else [("unreadable", True)]
    return function.removeprefix("inspect_ai/"), {k: v for k, v in given if v is not None}
