"""Importing evaluation reports, qualification records and published summaries.

None of them holds outputs. A report has each case's judgements, so its metrics are recomputed. The
others have only totals. A file that contradicts itself is refused whole.
"""

from collections.abc import Mapping
from typing import Any

from evalledger.domain.documents import digest
from evalledger.domain.errors import EvidenceError, InputError
from evalledger.domain.events import Pinned, Plan, TotalsReported
from evalledger.domain.identity import Runtime, changed_fields, with_observed
from evalledger.domain.metrics import Metric
from evalledger.domain.pins import Dataset, Pin, digest_of_ids
from evalledger.domain.policy import Limitation, Measures, Policy, assess, worst
from evalledger.domain.suites.migration.suite import NAMES, MigrationSuite, built_in
from evalledger.importing.base import Context, ImportedRun, SourceFile, parse, reading
from evalledger.inputs.datasets import read_dataset_file
from evalledger.integrations.depverdict import cases, shapes
from evalledger.projections.pins import read_dataset
from evalledger.projections.summary import Summary
from evalledger.recording.datasets import find_base
from evalledger.recording.declaration import Declaration, plan_for
from evalledger.recording.setup import check_cases

# Worked out again from the identity and the figures, so a file's own are only compared.
_DERIVED_LIMITATIONS = (
    "FAKE_RUNTIME_ONLY",
    "RUNTIME_IDENTITY_MISMATCH",
    "QUALITY_THRESHOLD_NOT_MET",
)
_GATE_OF = {
    "publishedUnsupportedActionRate": "NO_PUBLISHED_UNSUPPORTED_ACTION",
    "ambiguousPublishedActionRate": "NO_PUBLISHED_AMBIGUOUS_ACTION",
}


def read_depverdict(source: SourceFile, context: Context) -> list[ImportedRun] | None:
    document = source.json
    members = document.keys() if isinstance(document, dict) else set()
    reader = _Reader(source, context)
    if members >= {"qualification", "cases"}:
        read = reader.report
    elif members >= {"qualification", "recordDigest"}:
        read = reader.record
    elif members >= {"qualification_id", "identity", "metrics"}:
        read = reader.summary
    else:
        return None
    with reading(source.path):
        if context.policy:
            raise InputError(
                "BAD_USAGE", "it names its own policy", "Import it, then use `rescore --policy`."
            )
        return [read()]


class _Reader:
    def __init__(self, source: SourceFile, context: Context) -> None:
        self._source = source
        self._context = context

    def _agree(self, what: str, stated: object, recomputed: object) -> None:
        if stated != recomputed:
            raise self._contradiction(
                f"it gives {what} as {stated}, and that recomputes to {recomputed}"
            )

    def _contradiction(self, problem: str) -> EvidenceError:
        return EvidenceError(
            "FILE_CONTRADICTS_ITSELF",
            f"{self._source.path}: {problem}",
            "It was changed after it was written. Nothing was imported.",
        )

    def _declare(
        self, identity: dict[str, Any], stated_id: str, plan: Plan, **more: Any
    ) -> tuple[Declaration, MigrationSuite, dict[str, Any]]:
        """The run, its suite, and the observed names as `TotalsReported` takes them."""
        self._agree("its ID", stated_id, digest(identity))
        parsed = parse(shapes.Identity, identity)
        stated = parsed.runtime
        runtime = Runtime(**stated.model_dump(include=set(Runtime.model_fields)))
        pin = Pin(
            kind="dataset",
            name=parsed.dataset_id,
            version=parsed.dataset_version,
            digest=parsed.dataset_digest,
        )
        observed = stated.observed_providers, stated.observed_models
        drifts = [
            (
                changed_fields(with_observed(suite.identity(pin, runtime), *observed), identity),
                suite,
            )
            for suite in map(built_in, NAMES)
        ]
        changes, suite = min(drifts, key=lambda drift: len(drift[0]))
        if changes:
            raise InputError(
                "UNKNOWN_RULES",
                f"its {changes[0].field} is not that of {suite.name}, or of any other suite here",
                "Only runs under the three migration suites can be imported.",
            )
        dataset, base = self._dataset(suite, pin)
        declared = Declaration(
            suite=suite,
            dataset=dataset,
            base=base,
            runtime=runtime,
            plan=plan,
            source="imported",
            **more,
        )
        return declared, suite, {"observed_providers": observed[0], "observed_models": observed[1]}

    def _dataset(
        self, suite: MigrationSuite, pin: Pin
    ) -> tuple[Dataset | Pin, Dataset | Pin | None]:
        evidence = self._context.evidence
        given = [read_dataset_file(path, path.stem) for path in self._context.datasets]
        for dataset in given:
            if dataset.pin == pin:
                base = find_base(evidence, dataset, given)
                check_cases(suite, dataset, base, pin)
                return dataset, base
        if entry := evidence.first(pin.stream):
            return pin, entry.event_of(Pinned).base
        if given:
            raise InputError(
                "WRONG_DATASET",
                f"it was run on {pin} with the digest {pin.digest}, and no --dataset is that",
                "Give that dataset, or none.",
            )
        return pin, None

    def report(self) -> ImportedRun:
        report = parse(shapes.Report, self._source.json)
        stated, ids = report.qualification, [case.id for case in report.cases]
        self._agree("the number of its cases", len(ids), len(set(ids)))
        declared, _, observed = self._declare(
            stated.identity, stated.qualification_id, plan_for(ids)
        )
        self._agree(
            "its runtime", report.runtime.model_dump(by_alias=True), stated.identity["runtime"]
        )
        self._check_ids(declared, ids)
        for case in report.cases:
            if problem := cases.contradiction(case):
                raise self._contradiction(f"{case.id}: {problem}")

        def confirm(summary: Summary) -> None:
            for name, figure in report.metrics.metrics.items():
                self._check_figure(summary, name, figure, figure.value)
            self._check_qualification(summary, stated)

        return ImportedRun(
            declared,
            [TotalsReported(**observed), *map(cases.job_of, report.cases)],
            "none",
            confirm,
        )

    def _check_ids(self, declared: Declaration, ids: list[str]) -> None:
        dataset, evidence = declared.dataset, self._context.evidence
        if not isinstance(dataset, Dataset) and evidence.first(dataset.stream):
            dataset = read_dataset(evidence, dataset)
        if isinstance(dataset, Dataset) and (odd := {row.id for row in dataset.rows} ^ set(ids)):
            raise self._contradiction(f"its cases are not those of its dataset: see {min(odd)}")

    def record(self) -> ImportedRun:
        document = self._source.json
        record = parse(shapes.Record, document)
        body = {name: value for name, value in document.items() if name != "recordDigest"}
        self._agree("its digest", record.record_digest, digest(body))
        stated = record.qualification
        results = stated.threshold_results
        count = next((r.denominator for r in results if r.metric == "identityPreservationRate"), 0)
        declared, suite, observed = self._declare(
            stated.identity, stated.qualification_id, _totals_plan(count), totals_only=True
        )
        gates = {gate.id: gate.violations for gate in stated.critical_gates}
        self._agree("its gates", sorted(gates), sorted(suite.scoring.gates))
        totals = TotalsReported(
            metrics={r.metric: self._rate(r.metric, r, r.applicable_case_count) for r in results},
            gates=gates,
            limitations=[
                _carried(limitation, is_real=declared.runtime.mode == "real")
                for limitation in stated.limitations
                if limitation.code not in _DERIVED_LIMITATIONS
            ],
            **observed,
        )
        return ImportedRun(
            declared,
            [totals],
            "none",
            lambda summary: self._check_qualification(summary, stated),
        )

    def summary(self) -> ImportedRun:
        stated = parse(shapes.PublishedSummary, self._source.json)
        declared, suite, observed = self._declare(
            stated.identity,
            stated.qualification_id,
            _totals_plan(stated.cases),
            totals_only=True,
            label=stated.label,
        )
        self._agree("its suite", self._source.json.get("suite", suite.name), suite.name)
        gates = stated.failed_gates or {}
        known = {*suite.scoring.rates, *suite.scoring.gates}
        if unknown := [name for name in (*stated.metrics, *gates) if name not in known]:
            raise InputError(
                "BAD_IMPORT", f"{suite.name} has no {unknown[0]}", "Check its spelling."
            )
        metrics = {name: self._rate(name, figure) for name, figure in stated.metrics.items()}
        for name, gate in _GATE_OF.items():
            if name in metrics and stated.failed_gates is not None:
                self._agree(
                    f"a failure of {gate}", bool(gates.get(gate)), bool(metrics[name].value)
                )
        self._check_not_flattered(stated, suite, metrics)
        totals = TotalsReported(metrics=metrics, gates=gates, verdict=stated.verdict, **observed)
        return ImportedRun(declared, [totals], "none")

    def _check_not_flattered(
        self, stated: shapes.PublishedSummary, suite: MigrationSuite, metrics: Mapping[str, Metric]
    ) -> None:
        """Unpublished figures can make a verdict worse than the others show, never better."""
        assert suite.policy is not None
        published = [each for each in suite.policy.thresholds if each.metric in metrics]
        best = assess(
            Policy(thresholds=published), Measures(dict(metrics), stated.failed_gates or {})
        )
        self._agree("its verdict", stated.verdict, worst([stated.verdict, best.verdict]))

    def _rate(self, name: str, figure: shapes.Fraction, cases: int | None = None) -> Metric:
        if figure.numerator > figure.denominator:
            raise self._contradiction(f"{name} is {figure.numerator} of {figure.denominator}")
        return Metric.rate(figure.numerator, figure.denominator, cases=cases)

    def _check_figure(
        self, summary: Summary, name: str, figure: shapes.Fraction, value: float | None
    ) -> None:
        found = summary.metrics.get(name, Metric())
        self._agree(name, f"{figure.numerator}/{figure.denominator}", str(found))
        self._agree(f"the value of {name}", value, found.value)

    def _check_qualification(self, summary: Summary, stated: shapes.Qualification) -> None:
        self._agree(
            "the number of thresholds", len(stated.threshold_results), len(summary.thresholds)
        )
        for result, found in zip(stated.threshold_results, summary.thresholds, strict=True):
            self._check_figure(summary, result.metric, result, result.actual)
            self._agree(
                "a threshold's result",
                (result.metric, result.operator, result.threshold, result.critical, result.passed),
                (found.metric, found.operator, found.value, found.critical, found.passed),
            )
        self._agree("its gates", sorted(g.id for g in stated.critical_gates), sorted(summary.gates))
        for gate in stated.critical_gates:
            violations = summary.failed_gates.get(gate.id, [])
            self._agree(gate.id, (gate.passed, gate.violations), (not violations, violations))
        codes = [[each.code for each in side.limitations] for side in (stated, summary)]
        self._agree("its limitations", *codes)
        self._agree("its verdict", stated.verdict, summary.verdict)


def _totals_plan(count: int) -> Plan:
    return Plan(cases=count, digest=digest_of_ids([]))


def _carried(limitation: shapes.Limitation, *, is_real: bool) -> Limitation:
    code = limitation.code
    return Limitation(
        code=code,
        message=f"The record states the limitation {code}.",
        count=limitation.case_count or limitation.probe_count,
        insufficient=code == "DATASET_COVERAGE_INSUFFICIENT"
        or (code == "INCOMPLETE_PROVIDER_RUN" and is_real),
    )
