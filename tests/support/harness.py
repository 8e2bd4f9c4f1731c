"""Made-up output of lm-evaluation-harness, with its hashes."""

from hashlib import sha256
from pathlib import Path
from statistics import fmean

from support.shared import write_json, write_lines

TIME = "2026-03-04T05-06-07.000008"


def _hash(text):
    return sha256(text.encode()).hexdigest()


def rows(scores, metric="acc", filter="none"):
    return [
        {
            "doc_id": number,
            "doc": {"q": f"Question {number}"},
            "target": "yes",
            "arguments": {"gen_args_0": {"arg_0": f"Question {number}"}},
            "resps": [["yes"]],
            "filter": filter,
            "metrics": [metric],
            "doc_hash": _hash(f"doc {number}"),
            "prompt_hash": _hash(f"Question {number}"),
            "target_hash": _hash("yes"),
            metric: score,
        }
        for number, score in enumerate(scores)
    ]


def results(tasks, figures=None, metric_list=None, groups=None):
    """Of each task's rows. A task that `figures` leaves out has the mean of its `acc`."""
    figures = figures or {}
    means = {
        task: {"acc,none": fmean(row["acc"] for row in own)}
        for task, own in tasks.items()
        if task not in figures
    }
    sizes = {task: len({row["doc_id"] for row in own}) for task, own in tasks.items()}
    metric_list = metric_list or [{"metric": "acc", "aggregation": "mean"}]
    return {
        "results": figures | means,
        "group_subtasks": groups or {},
        "configs": {task: {"metric_list": metric_list} for task in tasks},
        "versions": dict.fromkeys(tasks, 1),
        "n-samples": {task: {"original": n, "effective": n} for task, n in sizes.items()},
        "task_hashes": {
            task: _hash("".join(r["doc_hash"] + r["prompt_hash"] + r["target_hash"] for r in own))
            for task, own in tasks.items()
        },
        "config": {"model": "dummy", "model_args": "pretrained=toy"},
    }


def write(tasks, *more, **named):
    """The path of the results file, in `out` with its samples."""
    Path("out").mkdir(exist_ok=True)
    for task, own in tasks.items():
        write_lines(Path(f"out/samples_{task}_{TIME}.jsonl"), own)
    return write_json(Path(f"out/results_{TIME}.json"), results(tasks, *more, **named))
