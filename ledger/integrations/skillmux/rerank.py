"""The choice of `k_rerank`: routing runs that differ in nothing else, side by side."""

from collections.abc import Sequence

from evalledger.domain.errors import InputError
from evalledger.domain.evidence import Evidence
from evalledger.domain.identity import changed_fields
from evalledger.domain.metrics import Metric
from evalledger.domain.model import Model
from evalledger.domain.policy import QUALIFYING, Verdict
from evalledger.projections.replay import Replay, replay, require_match
from evalledger.projections.run import RecordedRun, all_runs, find_run

_RULES = "routing.v1"
_VARIED = "runtime.settings.k_rerank"


class RerankRow(Model):
    """A run does not `count` once it is voided, or when something that it pins is revoked."""

    k_rerank: int
    run_id: str
    label: str | None
    verdict: Verdict | None
    counts: bool
    metrics: dict[str, Metric]
    reasons: list[str]

    @classmethod
    def of(cls, run: Replay) -> "RerankRow":
        return cls(
            k_rerank=run.identity["runtime"]["settings"]["k_rerank"],
            counts=not run.voided and not run.revocations,
            reasons=run.reasons(),
            **{name: getattr(run, name) for name in ("run_id", "label", "verdict", "metrics")},
        )


class RerankChoice(Model):
    """`k_rerank` is the smallest value that meets the policy, or None if none does.

    `left_out` are the other routing runs, which differ in more than `k_rerank`.
    """

    k_rerank: int | None
    rows: list[RerankRow]
    left_out: list[str]


def _states_k_rerank(run: RecordedRun) -> bool:
    return run.started.rules == _RULES and "k_rerank" in run.started.runtime.settings


def _differences(one: RecordedRun, other: RecordedRun) -> list[str]:
    changes = changed_fields(one.started.identity, other.started.identity)
    return [change.field for change in changes if change.field != _VARIED]


def choose_k_rerank(evidence: Evidence, references: Sequence[str]) -> RerankChoice:
    """Weigh the named runs, or else all that compare with the newest routing run."""
    routing = [run for run in all_runs(evidence) if _states_k_rerank(run)]
    runs = list({run.id: run for run in (find_run(evidence, r) for r in references)}.values())
    if not references:
        attempts = [run for run in routing if run.started.purpose == "qualification"]
        runs = [run for run in attempts if not _differences(run, attempts[-1])]
    if not runs:
        raise InputError(
            "NO_ROUTING_RUN", "there is no imported routing run", "Import a Skillmux report."
        )
    for run in runs:
        if not _states_k_rerank(run):
            raise InputError(
                "NOT_COMPARABLE", f"{run.id} is not an imported routing run", "Leave it out."
            )
        if fields := _differences(runs[0], run):
            raise InputError(
                "NOT_COMPARABLE",
                f"runs {runs[0].id} and {run.id} also differ in {', '.join(fields)}",
                "Only runs that differ in k_rerank alone can be compared.",
            )
    rows = [RerankRow.of(require_match(replay(run))) for run in runs]
    rows.sort(key=lambda row: row.k_rerank)
    # As at the release gate, a failed attempt stands whatever else passes under its settings.
    failed = {row.k_rerank for row in rows if row.counts and row.verdict == "NOT_QUALIFIED"}
    met = {row.k_rerank for row in rows if row.counts and row.verdict in QUALIFYING}
    return RerankChoice(
        k_rerank=min(met - failed, default=None),
        rows=rows,
        left_out=[run.id for run in routing if _differences(run, runs[0])],
    )
