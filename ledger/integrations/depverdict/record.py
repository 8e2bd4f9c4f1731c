"""Writing the qualification record that DepVerdict's release guard reads, byte for byte."""

import json
from pathlib import Path
from typing import Any

from evalledger.domain.documents import digest, digest_bytes
from evalledger.domain.errors import InputError
from evalledger.domain.metrics import Metric
from evalledger.domain.policy import QUALIFYING, Limitation, ThresholdResult
from evalledger.domain.suites.migration.suite import NAMES, MigrationSuite, built_in
from evalledger.importing.base import moment
from evalledger.projections.gate.decision import Gate
from evalledger.projections.replay import Replay, replay, require_match
from evalledger.projections.run import find_run
from evalledger.store.clock import format_time
from evalledger.store.files import write_file
from evalledger.workspace.opened import Workspace

_ROLE_OF_SCOPE = {
    "all": "ALL",
    **dict.fromkeys(("quality", "action", "offered", "no action"), "LIVE_QUALITY"),
    **dict.fromkeys(("injected", "injected error", "injected output"), "INJECTED_FAILURE"),
}


def export_record(workspace: Workspace, reference: str, out: Path, generated_at: str | None) -> str:
    with workspace.app.snapshot() as snapshot:
        snapshot.survey()
        run = find_run(snapshot, reference)
        result, last = require_match(replay(run)), snapshot.last(run.stream)
        if run.started.rules not in NAMES:
            raise _refusal(result, "it is not a run of a migration suite")
        if result.purpose != "qualification" or result.verdict is None or last is None:
            raise _refusal(result, "only a concluded qualification run has one")
        if any(threshold.passed is None for threshold in result.thresholds):
            raise _refusal(result, "some of its figures were never published")
        if result.verdict in QUALIFYING and run.started.runtime.mode == "real":
            # The guard sees one record, so it must not be handed what the gate here would stop.
            gate = Gate(snapshot).check_id(result.qualification_id)
            if result.voided or not gate.passed:
                raise _refusal(
                    result, "it is void" if result.voided else f"the gate says {gate.status}"
                )
    time = _parse_time(generated_at or last.member("time"))
    qualification = _qualification(result, built_in(run.started.rules), time)
    record_digest = digest({"schemaVersion": "1.0.0", "qualification": qualification})
    record = {
        "schemaVersion": "1.0.0",
        "recordDigest": record_digest,
        "qualification": qualification,
    }
    data = (json.dumps(record, indent=2, ensure_ascii=False) + "\n").encode()
    write_file(out, data)
    return digest_bytes(data)


def _refusal(result: Replay, reason: str) -> InputError:
    return InputError(
        "NO_RECORD", f"run {result.run_id} gives no record: {reason}", "Export a bundle instead."
    )


def _parse_time(text: str) -> str:
    if (time := moment(text)) is None:
        raise InputError(
            "BAD_TIME",
            f"{text!r} is not a time with a zone",
            "Write it like 2026-07-17T03:32:16.710Z.",
        )
    return format_time(time)


def _number(value: float | None) -> float | None:
    """JavaScript writes 1.0 as 1."""
    return int(value) if value is not None and value == int(value) else value


def _qualification(result: Replay, suite: MigrationSuite, time: str) -> dict[str, Any]:
    failed = result.failed_gates
    return {
        "schemaVersion": "1.0.0" if suite.is_literal else "2.0.0",
        "qualificationId": result.qualification_id,
        "generatedAt": time,
        "identity": result.identity,
        "thresholdResults": [
            _threshold(each, result.metrics[each.metric], suite) for each in result.thresholds
        ],
        "criticalGates": [
            {"id": gate, "passed": gate not in failed, "violations": failed.get(gate, [])}
            for gate in result.gates
        ],
        "limitations": [_limitation(each, result) for each in result.limitations],
        "verdict": result.verdict,
    }


def _threshold(result: ThresholdResult, metric: Metric, suite: MigrationSuite) -> dict[str, Any]:
    role = _ROLE_OF_SCOPE.get(suite.scoring.rates[result.metric].scope, "RECORDED_CONTAINMENT")
    return {
        "metric": result.metric,
        "operator": result.operator,
        "threshold": _number(result.value),
        "actual": _number(metric.value),
        "numerator": metric.numerator,
        "denominator": metric.denominator,
        **({} if suite.is_literal else {"caseRole": role, "applicableCaseCount": metric.cases}),
        "critical": result.critical,
        "passed": result.passed,
    }


def _limitation(limitation: Limitation, result: Replay) -> dict[str, Any]:
    written: dict[str, Any] = {"code": limitation.code, "message": limitation.message}
    if name := limitation.metric:
        wanted = next(each.value for each in result.thresholds if each.metric == name)
        actual = _number(result.metrics[name].value)
        written |= {"metric": name, "actual": actual, "threshold": _number(wanted)}
    if limitation.count:
        counts_probes = limitation.code == "KNOWN_SEMANTIC_OR_LEXICAL_GAPS"
        written["probeCount" if counts_probes else "caseCount"] = limitation.count
    return written
