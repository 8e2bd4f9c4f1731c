"""Importing DepVerdict's files and writing its record, on a dataset of the tests' own."""

import json
from functools import cache
from pathlib import Path

import pytest

from evalledger.domain.documents import digest
from support import depverdict, migration
from support.cli import fails, ok
from support.logs import imported, level, policy
from support.shared import read_json, write_json

pytestmark = pytest.mark.usefixtures("ledger")
EXPORT = ("export", "latest", "--format", "depverdict-record", "--out", "out.json")


@cache
def _texts(version, node):
    return {kind: json.dumps(each) for kind, each in depverdict.files(version, node).items()}


def document(kind, version=1, node="right"):
    return json.loads(_texts(version, node)[kind])


def saved(content, name="file.json"):
    return write_json(Path(name), content)


@pytest.mark.parametrize(("version", "node"), [(1, "right"), (1, "wrong"), (2, "wrong")])
def test_a_report_is_recomputed_and_gives_its_own_record(version, node):
    given = [saved(migration.dataset(), "1.json"), saved(migration.role_dataset(), "2.json")]
    datasets = [part for path in given[:version] for part in ("--dataset", path)]
    run = imported(saved(document("report", version, node)), *datasets)
    failed = run["failed_gates"].get("NO_PUBLISHED_UNSUPPORTED_ACTION")
    wanted = ("NOT_QUALIFIED", ["act/node"]) if node == "wrong" else ("QUALIFIED", None)
    assert (run["verdict"], failed, level(run)) == (*wanted, "recomputed")
    assert ok("import", "file.json")["added"] == []
    ok(*EXPORT, "--generated-at", depverdict.GENERATED_AT)
    assert read_json("out.json") == document("record", version, node)
    for time in ("02/01/2026", "2026-01-02T03:04", "0001-01-01T00:00+05:00"):
        fails(2, "BAD_TIME", *EXPORT, "--generated-at", time)


def test_a_report_is_held_to_its_dataset():
    report, other = document("report"), saved(migration.dataset("other"), "other.json")
    fails(2, "WRONG_DATASET", "import", saved(report), "--dataset", other)
    ok("pin", saved(migration.dataset(), "own.json"))
    report["cases"][0]["id"] = "another"
    assert "act/generic" in fails(3, "FILE_CONTRADICTS_ITSELF", "import", saved(report))["message"]


def test_a_record_cannot_grant():
    run = imported(saved(document("record")))
    gate = ok("check", "--id", run["qualification_id"], status=1)
    assert (run["verdict"], gate["status"]) == ("QUALIFIED", "INSUFFICIENT_EVIDENCE")
    fails(2, "NO_RECORD", *EXPORT)


def test_a_summary_can_deny_and_keeps_unpublished_figures_unknown():
    run = imported(saved(document("summary", node="wrong")))
    assert set(run["metrics"]) == {"publishedUnsupportedActionRate", "abstentionRecall"}
    assert ok("check", "--id", run["qualification_id"], status=1)["status"] == "NOT_QUALIFIED"
    assert "never published" in fails(2, "NO_RECORD", *EXPORT)["message"]


def test_what_cannot_be_imported_is_named():
    summary = document("summary")
    fails(2, "BAD_USAGE", "import", saved(summary), *policy("abstentionRecall", min=1))
    misspelt = summary | {"metrics": {"recall": {"numerator": 1, "denominator": 1}}}
    assert "recall" in fails(2, "BAD_IMPORT", "import", saved(misspelt))["message"]
    summary["identity"]["promptVersion"] = "99"
    summary["qualification_id"] = digest(summary["identity"])
    assert "promptVersion" in fails(2, "UNKNOWN_RULES", "import", saved(summary))["message"]


def at(document, path):
    *parents, last = [int(part) if part.isdigit() else part for part in path.split(".")]
    for parent in parents:
        document = document[parent]
    return document, last


@pytest.mark.parametrize(
    ("file", "path", "value", "cause"),
    [
        ("report", "qualification.verdict", "QUALIFIED", "its verdict"),
        ("report", "qualification.identity.runtime.model", "better", "its ID"),
        ("report", "qualification.criticalGates.0.violations", [], "NO_PUBLISHED_UNSUPPORTED"),
        ("report", "qualification.thresholdResults.2.critical", None, "a threshold's result"),
        ("report", "qualification.limitations", [{"code": "OTHER"}], "its limitations"),
        ("report", "metrics.metrics.actionSupportPrecision.numerator", 4, "2/4"),
        ("report", "metrics.metrics.abstentionRecall.value", 0.5, "the value of"),
        ("report", "cases.3.published.outcome", "generated", "do not go together"),
        ("report", "cases.0.raw.itemEvaluations.0.supportStatus", "AMBIGUOUS", "counts of items"),
        ("report", "cases.0.published.unsupportedActionItemCount", 1, "what it published"),
        ("report", "cases.0.preservation.identityPreserved", False, "identityPreservationRate"),
        ("record", "qualification.generatedAt", "2027-01-01T00:00:00.000Z", "its digest"),
        ("sealed record", "qualification.verdict", "QUALIFIED", "its verdict"),
        ("sealed record", "qualification.thresholdResults.0.actual", 0.123, "the value of"),
        ("sealed record", "qualification.thresholdResults.0.threshold", 0.1, "a threshold's"),
        ("sealed record", "qualification.criticalGates.1.violations", ["a"], "(True, ['a'])"),
        ("summary", "verdict", "QUALIFIED", "its verdict"),
        ("summary", "identity.runtime.model", "better", "its ID"),
        ("summary", "metrics.abstentionRecall.numerator", 4, "4 of 3"),
        ("summary", "failed_gates", {}, "NO_PUBLISHED_UNSUPPORTED_ACTION"),
    ],
)
def test_a_file_that_contradicts_itself_is_refused(ledger, file, path, value, cause):
    """A `value` of None stands for the opposite of what is there."""
    changed = document(file.removeprefix("sealed "), 2, "wrong")
    parent, key = at(changed, path)
    parent[key] = not parent[key] if value is None else value
    if file == "sealed record":
        del changed["recordDigest"]
        changed["recordDigest"] = digest(changed)
    assert cause in fails(3, "FILE_CONTRADICTS_ITSELF", "import", saved(changed))["message"]
    assert ledger.checkpoint().size == 1
