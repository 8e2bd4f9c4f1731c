"""`REPEAT`: a report in `report.json`, and the tool's own averages in `averages.json`."""

import sys
from dataclasses import dataclass
from pathlib import Path

from pydantic_evals import Case, Dataset
from pydantic_evals.evaluators import Contains, EqualsExpected, Evaluator
from pydantic_evals.reporting import EvaluationReportAdapter


@dataclass
class Judge(Evaluator):
    def evaluate(self, ctx):
        if ctx.inputs == "hard":
            raise ValueError("The judge is down")
        return {"length": len(ctx.output), "kind": "word", "polite": True}


def shout(text):
    if text == "boom":
        raise RuntimeError("The task is down")
    return text.upper()


pairs = {"a": "A", "cat": "CAT", "dog": "dog", "hard": "HARD", "boom": "BOOM"}
dataset = Dataset(
    name="shouting",
    cases=[Case(inputs=text, expected_output=loud) for text, loud in pairs.items()],
    evaluators=[EqualsExpected(), Contains("A"), Judge()],
)
report = dataset.evaluate_sync(
    shout, progress=False, repeat=int(sys.argv[1]), metadata={"model": "lab:m"}
)
Path("report.json").write_bytes(EvaluationReportAdapter.dump_json(report))
Path("averages.json").write_text(report.averages().model_dump_json(), encoding="utf-8")
