"""What a run's events add up to, and the claims that record it."""

from typing import Any

from evalledger.domain.documents import digest
from evalledger.domain.errors import some_of
from evalledger.domain.events import Event, GateEvaluated, RunConcluded
from evalledger.domain.metrics import Metric
from evalledger.domain.metrics.classes import Confusion
from evalledger.domain.model import Model
from evalledger.domain.pins import digest_of_ids
from evalledger.domain.policy import QUALIFYING, WRONG_SCORES, Limitation, ThresholdResult, Verdict

CONTRADICTION = "TOTALS_CONTRADICT_SAMPLES"


class Counts(Model):
    """`errors` counts trials by the code of their last attempt, and `calls` every attempt.

    `usage` adds up the model's tokens, and `judge_usage` those of its judge.
    """

    planned: int
    judged: int
    answered: int
    calls: int
    errors: dict[str, int]
    usage: dict[str, int]
    judge_usage: dict[str, int] = {}


class Outcome(Model):
    verdict: Verdict | None
    qualification_id: str
    identity: dict[str, Any]
    metrics: dict[str, Metric]
    confusion: dict[str, Confusion] = {}
    thresholds: list[ThresholdResult]
    gates: list[str]
    failed_gates: dict[str, list[str]]
    limitations: list[Limitation]
    counts: Counts

    @property
    def falls_short(self) -> bool:
        """Whether there is a verdict, and it does not qualify."""
        return self.verdict is not None and self.verdict not in QUALIFYING

    @property
    def headline(self) -> str | None:
        """The metric that says most: the first with a critical threshold, or else the first."""
        gated = sorted(self.thresholds, key=lambda threshold: not threshold.critical)
        return gated[0].metric if gated else next(iter(self.metrics), None)

    @property
    def is_contradicted(self) -> bool:
        return any(each.code in (CONTRADICTION, WRONG_SCORES) for each in self.limitations)

    def _is_telling(self, metric: str | None) -> bool:
        """A run with no verdict may cover a few cases only, and is not short of the others."""
        found = self.metrics.get(metric or "")
        return self.verdict is not None or found is None or found.value is not None

    def missed_thresholds(self) -> list[ThresholdResult]:
        """The critical ones first."""
        missed = [t for t in self.thresholds if t.passed is False and self._is_telling(t.metric)]
        return sorted(missed, key=lambda threshold: not threshold.critical)

    def other_limitations(self) -> list[Limitation]:
        """Those that are not a missed threshold, the gravest first."""
        others = [each for each in self.limitations if each.code != "QUALITY_THRESHOLD_NOT_MET"]
        telling = [each for each in others if self._is_telling(each.metric)]
        return sorted(telling, key=lambda limitation: not limitation.insufficient)

    def reasons(self) -> list[str]:
        """Why the verdict is what it is."""
        return [
            *(f"Gate {gate} failed on {some_of(ids)}." for gate, ids in self.failed_gates.items()),
            *(
                f"{each.metric} is {self.metrics.get(each.metric, Metric())}; "
                f"the policy {'requires' if each.critical else 'asks for'} {each}."
                for each in self.missed_thresholds()
            ),
            *(limitation.message for limitation in self.other_limitations()),
        ]

    def conclusion(self) -> RunConcluded:
        # Twelve digits, because the last ones of a logarithm differ between platforms.
        figures = {
            name: f"{m.value:.12g}" if m.denominator is None and m.value is not None else str(m)
            for name, m in self.metrics.items()
        }
        return RunConcluded(
            verdict=self.verdict,
            qualification_id=self.qualification_id,
            metrics_digest=digest(figures),
            limitations=[limitation.code for limitation in self.limitations],
        )

    def claims(self) -> list[Event]:
        """The events that end the run: one for each gate and threshold, then its conclusion."""
        claims: list[Event] = []
        for gate in self.gates:
            cases = self.failed_gates.get(gate, [])
            claims.append(
                GateEvaluated(
                    gate=gate,
                    critical=True,
                    passed=not cases,
                    violations=len(cases),
                    violations_digest=digest_of_ids(cases) if cases else None,
                )
            )
        claims += [
            GateEvaluated(
                gate=f"{each.metric} {each.operator} {float(each.value)!r} on {each.on}",
                critical=each.critical,
                passed=each.passed,
                metric=each.metric,
                actual=str(self.metrics[each.metric]) if each.metric in self.metrics else None,
            )
            for each in self.thresholds
        ]
        return [*claims, self.conclusion()]
