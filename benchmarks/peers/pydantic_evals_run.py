"""Score a file of answers with pydantic-evals, and save its report: CASES RESPONSES REPORT."""

import json
import sys
from pathlib import Path

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import EqualsExpected
from pydantic_evals.reporting import EvaluationReportAdapter


def records(path):
    with path.open(encoding="utf-8") as lines:
        return list(map(json.loads, lines))


async def answer(inputs):
    return outputs[inputs["case_id"]]


cases, responses, saved = map(Path, sys.argv[1:])
outputs = {each["case"]: each["output"] for each in records(responses)}
dataset = Dataset(
    name="exact",
    cases=[
        Case(name=each["case_id"], inputs=each, expected_output=each["expected"])
        for each in records(cases)
    ],
    evaluators=[EqualsExpected()],
)
report = dataset.evaluate_sync(answer, progress=False)
saved.write_bytes(EvaluationReportAdapter.dump_json(report))
print(sum(case.assertions["EqualsExpected"].value for case in report.cases))
