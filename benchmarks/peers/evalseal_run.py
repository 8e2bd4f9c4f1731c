"""Score, seal and sign a file of answers with EvalSeal's library: CASES RESPONSES LEDGER."""

import json
import sys
from pathlib import Path

from evalseal import Dataset, ExactMatchScorer, LocalCallableTarget
from evalseal.executor import run_eval
from evalseal.ledger import seal_and_append
from evalseal.signing import generate_keypair, sign_head

cases, responses, ledger = map(Path, sys.argv[1:])
dataset = Dataset.from_jsonl(cases)
with responses.open(encoding="utf-8") as lines:
    outputs = {each["case"]: each["output"] for each in map(json.loads, lines)}
by_prompt = {case.prompt: outputs[case.case_id] for case in dataset.cases}
record = run_eval(dataset, LocalCallableTarget(by_prompt.get), ExactMatchScorer(), n_repeats=1)
seal_and_append(record, ledger)
generate_keypair(key := ledger.with_suffix(".key"), ledger.with_suffix(".pub"))
sign_head(ledger, key)
print(round(record.aggregate.mean_score * len(dataset.cases)))
