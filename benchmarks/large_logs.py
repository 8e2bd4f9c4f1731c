"""The memory that importing a large log takes, with many short samples and with few long ones."""

import json
import random
import shutil
from collections.abc import Callable, Iterator
from hashlib import sha256
from pathlib import Path
from zipfile import ZipFile

from benchmarks.measure import Bench, cli, duration, heading, row
from support import logs

_BYTES, _TARGET_MEGABYTES = 400 * 10**6, 300
_WORDS = [random.randbytes(random.randint(1, 4)).hex() for _ in range(5000)]


def _text(size: int) -> str:
    return " ".join(random.choices(_WORDS, k=size // 6)) + " yes"


def _inspect(count: int, size: int) -> tuple[dict, Iterator[dict]]:
    def sample(number: int) -> dict:
        output, question = _text(size // 5), _text(size // 5)
        score = {"value": "C", "answer": output, "explanation": output}
        members = {"input": question, "messages": [question], "scores": {"match": score}}
        return logs.sample(number, "C", output=output) | members

    figures = logs.entry(accuracy=1) | {"name": "match", "scorer": "match"}
    return logs.inspect_log([], figures, scorers=[{"name": "match"}]), map(sample, range(count))


def _write_around(path: Path, document: dict, members: Iterator[dict]) -> Path:
    """`members` take the place of the one `"..."` in `document`."""
    before, after = json.dumps(document).split('"..."')
    with path.open("w") as file:
        file.write(before + json.dumps(next(members)))
        file.writelines("," + json.dumps(each) for each in members)
        file.write(after)
    return path


def _inspect_json(folder: Path, count: int, size: int) -> Path:
    header, samples = _inspect(count, size)
    return _write_around(folder / "log.json", header | {"samples": ["..."]}, samples)


def _inspect_eval(folder: Path, count: int, size: int) -> Path:
    header, samples = _inspect(count, size)
    with ZipFile(path := folder / "log.eval", "w") as archive:
        archive.writestr("header.json", json.dumps(header))
        for each in samples:
            archive.writestr(f"samples/{each['id']}_epoch_1.json", json.dumps(each))
    return path


def _promptfoo(folder: Path, count: int, size: int) -> Path:
    rows = (
        logs.promptfoo_row(
            n, True, question=_text(size // 5), response={"output": _text(size // 3)}
        )
        for n in range(count)
    )
    results = {"version": 3, "results": ["..."], "stats": {"successes": count, "failures": 0}}
    return _write_around(folder / "results.json", {"results": results}, rows)


def _lm_eval(folder: Path, count: int, size: int) -> Path:
    time = "2027-01-01T00-00-00.000000"
    with (folder / f"samples_t_{time}.jsonl").open("w") as file:
        for number in range(count):
            question, output = _text(size // 4), _text(size // 5)
            line = {"doc_id": number, "doc": {"q": question}, "target": "yes", "filter": "none"}
            line |= {"arguments": [[question]], "resps": [[output]], "filtered_resps": [output]}
            line |= dict.fromkeys(
                ("doc_hash", "prompt_hash"), sha256(question.encode()).hexdigest()
            )
            print(json.dumps(line | {"metrics": ["exact_match"], "exact_match": 0}), file=file)
    task = {"output_type": "generate_until", "metric_list": [{"metric": "exact_match"}]}
    results = {"results": {"t": {"exact_match,none": 0}}, "configs": {"t": task}}
    results |= {"config": {}, "versions": {}, "n-samples": {"t": {"effective": count}}}
    (path := folder / f"results_{time}.json").write_text(json.dumps(results))
    return path


_FORMATS: dict[str, Callable[[Path, int, int], Path]] = {
    "Inspect `.json`": _inspect_json,
    "Inspect `.eval`": _inspect_eval,
    "promptfoo": _promptfoo,
    "lm-evaluation-harness": _lm_eval,
}


def measure(bench: Bench) -> None:
    heading("Importing a large log", "Log", "Size", "Samples", "Time", "Peak memory", "Target")
    for name, write in _FORMATS.items():
        for size in (6000, 200_000):
            (folder := Path("large")).mkdir()
            log = write(folder, count := bench.scaled(_BYTES // size), size)
            megabytes = sum(each.stat().st_size for each in folder.iterdir()) / 10**6
            cli("init", "--ledger", ledger := folder / "ledger")
            used = cli("import", log, "--ledger", ledger)
            verdict = "met" if used.megabytes < _TARGET_MEGABYTES else "missed"
            cells = (f"{megabytes:.0f} MB", f"{count:,}", duration(used.seconds))
            row(name, *cells, f"{used.megabytes:.0f} MB", f"{_TARGET_MEGABYTES} MB: {verdict}")
            shutil.rmtree(folder)
