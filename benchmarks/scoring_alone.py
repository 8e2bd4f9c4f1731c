"""Scoring a suite's outputs with the same rules and no ledger: the baseline for replay."""

import sys
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from evalledger.domain.events import ProviderCalled
from evalledger.domain.policy import assess
from evalledger.domain.trials import Answer, Trial
from evalledger.files.records import read_json_records
from evalledger.inputs.suites import load_suite


def score(suite_file: Path, responses: Path) -> str:
    source = load_suite(suite_file)
    suite = source.suite
    outputs = {record["case"]: record["output"] for _, record in read_json_records(responses)}
    started: Any = SimpleNamespace(plan=SimpleNamespace(repeats=1), edition=2, classes={})
    tally, call = suite.tally(started), ProviderCalled(case="any")
    assert source.dataset and suite.policy
    for row in source.dataset.rows:
        case = suite.case(row.id, row.parse(), None)
        judgement = suite.judge(case, 0, Answer(outputs[row.id]), {})
        tally.add(Trial(call, judgement.trust, judgement.judged))
    return assess(suite.policy, tally.measures()).verdict


if __name__ == "__main__":
    print(score(Path(sys.argv[1]), Path(sys.argv[2])))
