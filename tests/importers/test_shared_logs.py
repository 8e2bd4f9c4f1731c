"""Logs that the tools themselves wrote, against the figures that go with them."""

from pathlib import Path
from zipfile import ZipFile

import pytest

from support.cli import ok, text
from support.logs import codes, imported, level
from support.shared import read_json, shared
from support.simulator import stored_bytes

pytestmark = pytest.mark.usefixtures("ledger")
FOLDERS = pytest.mark.parametrize("folder", ["generated", "public"])


def expected(folder, start):
    root = shared("eval-logs", folder)
    listed = read_json(root / "expected.json").items()
    found = [(root / name, facts) for name, facts in listed if name.startswith(start)]
    assert found
    return found


@FOLDERS
def test_inspect(folder):
    for path, facts in expected(folder, "inspect/"):
        is_edited = path.name == "f_silently_edited.eval"
        run = imported(path, status=3 if is_edited else 0)
        several = len(facts["epochs_reducer"] or []) > 1
        wanted = {
            f"{score['name']}/{name}" + (f"@{score['reducer']}" if several else ""): value
            for score in facts["scores"]
            for name, value in score["metrics"].items()
        }
        wanted = {name: None if value == "NaN" else value for name, value in wanted.items()}
        assert {name: m["reported"] for name, m in run["metrics"].items()} == wanted, path
        found = {name: metric["value"] for name, metric in run["metrics"].items()}
        if is_edited:
            assert found["match/accuracy"] == 0.75
        else:
            assert found == pytest.approx(wanted), path
        assert ("TOTALS_CONTRADICT_SAMPLES" in codes(run)) == is_edited
        assert ("SCORES_EDITED" in codes(run)) == path.name.startswith("f_")
        assert ("RUN_INCOMPLETE" in codes(run)) == (facts["status"] != "success")
        assert (run["suite"], run["identity"]["runtime"]["model"]) == (
            facts["task"],
            facts["model"],
        )
        assert run["counts"]["judged"] == facts["sample_records"]
        assert sum(run["counts"]["errors"].values()) == len(facts["sample_errors"])
        has_doubt = path.name.startswith(("b_epochs", "f_edit"))
        best = "recomputed" if has_doubt else "rederived"
        assert level(run) == (best if facts["sample_records"] else "reported")
        if facts["sample_records"]:
            (usage,) = facts["usage"].values()
            assert run["counts"]["usage"]["total_tokens"] == usage["total_tokens"], path


@FOLDERS
def test_promptfoo(folder):
    for path, facts in expected(folder, "promptfoo/"):
        runs = ok("import", path)["runs"]
        rates = [run["metrics"]["pass_rate"] for run in runs]
        assert sum(rate["numerator"] for rate in rates) == facts["successes"], path
        assert sum(rate["denominator"] for rate in rates) == facts["rows"]
        assert sum(sum(run["counts"]["errors"].values()) for run in runs) == (facts["errors"] or 0)
        assert {level(run) for run in runs} == {
            "rederived" if "simple_cli" in path.name else "recomputed"
        }
        assert len({run["identity"]["dataset"]["digest"] for run in runs}) == 1
        assert len({run["qualification_id"] for run in runs}) == len(runs) > 0
        for run, column in zip(runs, facts.get("columns", []), strict=bool(facts.get("columns"))):
            rate = run["metrics"]["pass_rate"]
            assert (rate["numerator"], rate["reported"]) == (column["testPassCount"], rate["value"])
            for name, total in column["namedScores"].items():
                wanted = pytest.approx(total / column["namedScoreWeights"].get(name, 1))
                assert run["metrics"][name]["value"] == wanted
                assert run["metrics"][name]["reported"] == wanted


@FOLDERS
def test_lm_eval(folder):
    for path, facts in expected(folder, "lm-eval/"):
        runs = {run["suite"]: run for run in ok("import", path)["runs"]}
        if "rows" in facts:
            assert [run["counts"]["judged"] for run in runs.values()] == [facts["docs"]]
            continue
        for task, count in facts["n_samples"].items():
            start = "" if task in runs else f"{task}/"
            run = runs.get(task) or next(r for n, r in runs.items() if task.startswith(n))
            for name, wanted in facts["results"][task].items():
                if "," in name:
                    metric = run["metrics"][start + name]
                    assert (metric["value"], metric["reported"]) == (pytest.approx(wanted), wanted)
            assert level(run) == ("rederived" if facts["samples_complete"] else "reported")
            assert start or run["counts"]["planned"] == count["effective"]


def test_the_whole_folder_imports_once_and_leaks_nothing(verifier_key):
    first = ok("import", shared("eval-logs"), status=3)
    assert {Path(name).suffix for name in first["passed_over"]} == {".json", ".md", ".txt"}
    size = ok("verify")["events"]
    again = ok("import", shared("eval-logs"), status=3)
    assert (again["added"], again["runs"], ok("verify")["events"]) == ([], first["runs"], size)

    ok("export", "--all", "--out", "all.zip")
    assert len(ok("verify", "all.zip", "--key", verifier_key)["runs"]) == len(first["runs"])
    with ZipFile("all.zip") as bundle:
        public = text("log", "--json").stdout_bytes + b"".join(map(bundle.read, bundle.namelist()))
    stored = stored_bytes(".evalledger")
    for private in (b"FAKE-PLACEHOLDER", b"Traceback", b"/home/", b"/workspace/", b"imulated prov"):
        assert private not in stored + public
    for content in (b"plus 1", b"capital of", b"Say word"):
        assert content in stored
        assert content not in public
