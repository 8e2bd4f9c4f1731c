"""Our scorers against the real Inspect and lm-evaluation-harness. `SEEDS=5` tries more answers."""

import os
from collections import Counter, defaultdict

import pytest

from evalledger.projections.run import RecordedRun
from support.cli import fails, ok
from support.logs import codes
from support.shared import read_json, read_lines, write_json, write_lines
from support.tools import run_tool

pytestmark = pytest.mark.usefixtures("ledger")
SEEDS = pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 1))))
WRONG = "SCORES_CONTRADICT_OUTPUTS"


def outcomes(ledger, run):
    """For each check, how often a scorer confirmed each score, and under None the rest."""
    found = defaultdict(Counter)
    with ledger._workspace.app.snapshot() as snapshot:
        for recorded in RecordedRun(snapshot, run["run_id"]).trials():
            for item in recorded.trial.judged.results:
                found[item.check][item.score if "scorer" in item.facts else None] += 1
    return found


def assert_mostly_confirmed(ledger, run, share):
    found = outcomes(ledger, run)
    for check, counts in found.items():
        assert counts[None] <= (1 - share) * counts.total(), (run["suite"], check, counts)
    assert sum(found.values(), Counter()).keys() >= {0, 1}
    assert ok("replay", run["run_id"])["matches"]


@SEEDS
def test_inspect(ledger, tmp_path, seed):
    logs = run_tool("inspect_ai", tmp_path, seed, 80) / "logs"
    runs = {run["suite"]: run for run in ok("import", logs)["runs"]}
    for name, share in {"texts": 0.3, "one": 0.25, "several": 0.25}.items():
        assert_mostly_confirmed(ledger, runs[name], share)
    assert ok("replay", runs["namesake"]["run_id"])["level"] == "recomputed"

    # With every score reversed, each sample that was confirmed is now caught.
    for path in logs.glob("*.json"):
        log = read_json(path)
        for score in (score for each in log["samples"] for score in each["scores"].values()):
            score["value"] = "I" if score["value"] == "C" else "C"
        for entry in log["results"]["scores"]:
            entry["metrics"] = {}
        if (name := log["eval"]["task"]) != "namesake":
            (run,) = ok("import", write_json(tmp_path / "reversed.json", log), status=3)["runs"]
            before, after = outcomes(ledger, runs[name]), outcomes(ledger, run)
            assert {check: (n[1], n[0]) for check, n in after.items()} == {
                check: (n[0], n[1]) for check, n in before.items()
            }
            assert WRONG in codes(run)


@SEEDS
def test_lm_eval(ledger, tmp_path, seed):
    logs = run_tool("lm_eval", tmp_path, seed, 150) / "logs"
    runs = {run["suite"]: run for run in ok("import", logs)["runs"]}
    assert len(runs) == 5
    for run in runs.values():
        assert_mostly_confirmed(ledger, run, 0.7)

    # Two scores change places, which leaves the totals as they were.
    for task, metric in [("plain", "exact_match"), ("by_index", "acc"), ("by_text", "acc_norm")]:
        (path,) = logs.rglob(f"samples_{task}_*")
        rows = read_lines(path)
        own = [row for row in rows if row["filter"] in ("last", "none")]
        right, wrong = (next(row for row in own if row[metric] == value) for value in (1, 0))
        right[metric], wrong[metric] = 0.0, 1.0
        error = fails(3, WRONG, "import", write_lines(path, rows))
        assert f"sample {min(right['doc_id'], wrong['doc_id'])} " in error["message"]
