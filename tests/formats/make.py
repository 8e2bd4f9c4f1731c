"""Record every kind of event under every set of rules, and keep the result for later versions.

Run it once for a new format, from the project's root, and never for one that is released:

    PYTHONPATH=tests .venv/bin/python tests/formats/make.py tests/formats/FORMAT
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

from evalledger import Ledger
from evalledger.domain.pins import Dataset
from support import logs, migration
from support.authority import timestamp_authority
from support.provider import Provider, error
from support.shared import write_json, write_lines
from support.suites import answers, yes_suite
from support.witness import Witness

# What must come out the same for ever. Messages and new fields may change.
LASTING = ("qualification_id", "verdict", "status", "failed_gates", "evidence")

AGENT_TURNS = [
    {"role": "user", "content": "q1"},
    {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "look"}}]},
    {"role": "tool", "tool_call_id": "a", "content": "yes"},
]


def lasting(replay):
    figures = {name: str(metric) for name, metric in replay.metrics.items()}
    return {**replay.model_dump(include=set(LASTING)), "metrics": figures}


def built_in_suites(ledger):
    datasets = migration.role_datasets()
    failing = migration.responses(node=migration.WRONG)
    ledger.run("migration-v1", datasets=datasets, responses=failing, model="m", label="failed")
    ledger.rescore("failed", "migration-v2", datasets=datasets, record=True)
    ledger.run("migration-extractive", datasets=datasets, fake=True, retain="failures")
    proposals = answers({"addedNodes": [1], "structuralActionRequired": True}, {}, "{")
    cases = [Dataset.of([{"id": number} for number in (1, 2, 3)], "proposals")]
    for suite in ("structural-action", "structural-action-guard"):
        ledger.run(suite, datasets=cases, responses=proposals, model="m")


def suites_of_checks(ledger):
    verdict = json.dumps({"reason": "It says yes.", "verdict": "pass"})
    with Provider() as model, Provider(lambda seen: verdict) as judge:
        judged = yes_suite(judge={"endpoint": judge.url, "model": "m"})
        judged["check"].append({"name": "kind", "kind": "judge", "rubric": "It is kind."})
        ledger.run(judged, endpoint=model.url, model="m", repeat=2, label="live")
        model.answer = lambda seen: error(401) if seen.question == "q2" else "yes"
        for label in ("outage", "suspended"):
            ledger.run(
                yes_suite(),
                endpoint=model.url,
                model=label,
                expect_model="m",
                concurrency=1,
                label=label,
            )
        model.answer = lambda seen: "yes"
        ledger.resume("outage")
    ledger.run(yes_suite(), target=lambda task: "yes", model="m")
    with suppress(KeyError), ledger.record(yes_suite(), model="m", label="resumed") as run:
        run.add(1, messages=AGENT_TURNS, output="NUL \0, \ud800, 日本語")
        raise KeyError
    ledger.resume("resumed", responses=answers("", "yes", ("TIMEOUT",)))


def imports(ledger):
    samples = [logs.sample(1, "C"), logs.sample(2, "I"), logs.failed(3)]
    inspect_log = logs.inspect_log(samples, logs.entry(accuracy=0.5, stderr=0.5))
    row = {"provider": {"id": "m"}, "prompt": {"raw": "Hi", "label": "Hi"}, "promptIdx": 0}
    row |= {"vars": {"a": 1}, "response": {"output": "yes"}, "success": True, "score": 1}
    harness_row = {"doc_id": 0, "doc": {"q": "Hi"}, "target": "yes", "filter": "none", "acc": 1}
    harness_row |= {"arguments": {"gen_args_0": {"arg_0": "Hi"}}, "metrics": ["acc"]}
    harness_row |= {"resps": [["yes"]], "filtered_resps": ["yes"]}
    ranks = {"skill_id": "a", "lexical_rank": 1, "fused_rank": 1, "reranked_rank": 1}
    query = {"query": "Hi", "relevant_skill_ids": ["a"], "retrieval": "reranked", "latency_ms": 5}
    query |= {"degraded_from": None, "degradation_reason": None, "candidates": [ranks]}
    query |= {"recall_settings": {"k_lexical": 5, "k_vector": 5, "k_rerank": 5}}
    counts = {"queries": 1, "judged_queries": 1, "unjudged_queries": 0}
    routing = {**counts, "lexical": {"mrr": 1}, "hybrid": {"mrr": 1}, "cases": [query]}
    deep = {"name": "a", "input": "Hi", "actualOutput": "yes", "success": True}
    case = {"name": "a", "inputs": "Hi", "output": "yes", "assertions": {"ok": {"value": True}}}
    Path("mapping.toml").write_text('name = "t"\n[columns]\noutput = "a"\nscores = ["ok"]\n')
    table = write_lines(Path("table.jsonl"), [{"a": "yes", "ok": True}])
    ledger.import_files(table, mapping="mapping.toml")
    scores = {"scores": {"match": {"value": "C"}}}
    matched = logs.inspect_log([logs.sample(1, "C") | scores], scorers=[{"name": "match"}])
    ledger.import_files(
        write_json(Path("matched.json"), matched),
        write_json(Path("asserted.json"), logs.promptfoo_file([logs.promptfoo_row(0, True)])),
        write_json(Path("deep.json"), {"testCases": [deep], "metricsScores": []}),
        write_json(Path("report.json"), {"name": "hi", "cases": [case], "failures": []}),
        write_json(Path("inspect.json"), inspect_log),
        write_lines(Path("promptfoo.jsonl"), [row | {"testIdx": 0, "namedScores": {}}]),
        write_lines(Path("samples_quiz_2027-01-01T00-00-00.000000.jsonl"), [harness_row]),
        write_json(
            Path("routing.json"),
            {"schema_version": 1, "ok": True, "target": "local", "data": routing},
        ),
    )


def harness(ledger):
    Path("test_one.py").write_text("def test_one():\n    assert 1 + 1 == 2\n")
    subprocess.run([sys.executable, "-m", "pytest", "-q", "--evalledger", "tests"], check=True)


def later_statements(ledger):
    ledger.review("failed", [{"case": "act/node", "label": "UNSUPPORTED", "note": "Agreed."}])
    ledger.void("failed", "Made to fail.")
    ledger.keys.rotate()
    ledger.sign_off("live", signer="release@example.com")
    ledger.revoke("literal-tokens@1.0.0", "Superseded.")
    ledger.erase("failed", "Erased on purpose.", cases=["act/python"])
    ledger.erase("resumed", "Erased for a while.", cases=["2"])
    ledger.readmit("resumed", "It may return.")
    ledger.run(yes_suite(), responses=answers("yes", "yes", "yes"), model="m")
    with timestamp_authority() as url:
        ledger.timestamp(url)
    with Witness() as witness:
        witness.add_key(ledger.keys.show().keys[-1].verifier_key)
        ledger.witness(witness.url, witness.key)


def lose_an_event():
    shutil.copytree(".evalledger", "older")
    with Ledger() as ledger:
        ledger.void("live", "To be lost.")
    shutil.copytree("older", ".evalledger", dirs_exist_ok=True)


def make(out):
    out.mkdir()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["EVALLEDGER_HOME"] = "home"
        with Ledger.create(origin="example.com/format-fixture") as ledger:
            for step in (built_in_suites, suites_of_checks, imports, harness, later_statements):
                step(ledger)
        lose_an_event()
        with Ledger() as ledger:
            ledger.recover("Restored on purpose.")
            ledger.backup(out / "ledger.sqlite")
            key = ledger.export(out / "bundle.zip", with_content=True).verifier_key
            runs = {run.run_id: lasting(run) for run in ledger.replay_all().runs}
        write_json(out / "expected.json", {"verifier_key": key, "runs": runs})
        shutil.copy("root.pem", out / "timestamp-root.pem")


if __name__ == "__main__":
    make(Path(sys.argv[1]).absolute())
