"""Other tools' logs, made up or changed for a test, and ways to look at their runs."""

import json
import zlib
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

from support.cli import ok
from support.shared import write_json

try:
    from compression import zstd
except ImportError:
    from backports import zstd


def imported(*arguments, status=0):
    """The one run that an import gives."""
    (run,) = ok("import", *arguments, status=status)["runs"]
    return run


def codes(run):
    return sorted({limitation["code"] for limitation in run["limitations"]})


def values(run):
    return {name: metric["value"] for name, metric in run["metrics"].items()}


def level(run):
    return ok("replay", run["run_id"])["level"]


def policy(metric, **limit):
    lines = [f"{key} = {json.dumps(value)}" for key, value in {"metric": metric, **limit}.items()]
    Path("policy.toml").write_text("\n".join(["[[threshold]]", *lines]), encoding="utf-8")
    return "--policy", "policy.toml"


def sample(name, value, epoch=1, output="yes", **members):
    """An Inspect sample that the scorer `s` gave `value`."""
    return {
        "id": name,
        "epoch": epoch,
        "input": f"Question {name}",
        "target": "yes",
        "output": {"model": "m", "choices": [{"message": {"content": output}}]},
        "scores": {"s": {"value": value}},
        "events": [{"event": "score", "score": {"value": value}}],
        **members,
    }


def failed(name, epoch=1, **members):
    error = {"message": "RuntimeError('down')", "traceback": "Traceback: /home/someone/task.py"}
    return sample(name, None, epoch, error=error, scores={}, events=[]) | {"output": {}} | members


def entry(reducer=None, **metrics):
    """The figures of the scorer `s`, each a value or a whole metric."""
    whole = {
        name: {"name": name} | (each if isinstance(each, dict) else {"value": each})
        for name, each in metrics.items()
    }
    return {"name": "s", "scorer": "s", "reducer": reducer, "metrics": whole}


def inspect_log(samples, *entries, **spec):
    return {
        "version": 2,
        "status": "success",
        "eval": {"task": "quiz", "model": "lab/m", **spec},
        "results": {"total_samples": len(samples), "scores": list(entries)},
        "samples": samples,
    }


def write_quiz(accuracy=0.5, **members):
    """An Inspect log of one right answer and one wrong."""
    log = inspect_log([sample(1, "C"), sample(2, "I")], entry(accuracy=accuracy))
    return write_json(Path("quiz.json"), log | members)


def write_eval(path, log):
    header = {name: value for name, value in log.items() if name != "samples"}
    with ZipFile(path, "w", ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps(header))
        for each in log["samples"]:
            archive.writestr(f"samples/{each['id']}_epoch_{each['epoch']}.json", json.dumps(each))
    return Path(path)


def write_frames(path, name, *pieces, size=None):
    """A zip of one Zstandard member, with a frame for each piece, that may misstate its size."""
    whole = b"".join(pieces)
    with ZipFile(path, "w") as archive:
        archive.writestr(name, b"".join(map(zstd.compress, pieces)))
        member = archive.getinfo(name)
        member.compress_type, member.CRC = 93, zlib.crc32(whole)
        member.file_size = size or len(whole)
    return Path(path)


def promptfoo_row(test, passes, column=0, question=None, **members):
    """A row with one assertion, under the name `right`."""
    assertion = {"type": "contains", "value": "yes", "metric": "right"}
    variables, score = {"q": f"Question {test if question is None else question}"}, int(passes)
    result = {"pass": passes, "score": score}
    return {
        "testIdx": test,
        "promptIdx": column,
        "provider": {"id": f"lab:m{column}"},
        "prompt": {"raw": variables["q"], "label": "{{q}}"},
        "vars": variables,
        "testCase": {"vars": variables, "assert": [assertion]},
        "response": {"output": "yes" if passes else "no"},
        "success": passes,
        "score": score,
        "failureReason": 1 - score,
        "namedScores": {"right": score},
        "gradingResult": result | {"componentResults": [result | {"assertion": assertion}]},
        **members,
    }


def promptfoo_error(test, column=0, status=500):
    response = {"error": "API error", "metadata": {"http": {"status": status}}}
    members = {"failureReason": 2, "namedScores": {}, "gradingResult": None}
    return promptfoo_row(test, False, column, response=response, **members)


def promptfoo_file(rows, **config):
    """Version 3, with the totals of `rows`."""

    def counts(some):
        passes = sum(row["success"] for row in some)
        errors = sum(row["failureReason"] == 2 and not row["success"] for row in some)
        return passes, len(some) - passes - errors, errors

    def column(number):
        own = [row for row in rows if row["promptIdx"] == number]
        names = ("testPassCount", "testFailCount", "testErrorCount")
        metrics = dict(zip(names, counts(own), strict=True))
        metrics["score"] = sum(row["score"] for row in own)
        metrics["namedScores"] = {"right": sum(r["namedScores"].get("right") or 0 for r in own)}
        return {"raw": "{{q}}", "label": "{{q}}", "provider": f"lab:m{number}", "metrics": metrics}

    results = {
        "version": 3,
        "prompts": list(map(column, sorted({row["promptIdx"] for row in rows}))),
        "results": list(rows),
        "stats": dict(zip(("successes", "failures", "errors"), counts(rows), strict=True)),
    }
    return {"results": results, "config": config}
