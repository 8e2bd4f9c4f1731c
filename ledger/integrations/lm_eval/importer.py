"""lm-evaluation-harness: a results file, and beside it a file of samples for each task."""

import glob
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.domain.events import Result
from evalledger.domain.suites.imported.figures import Figure, Statistic
from evalledger.domain.trials import Answer
from evalledger.importing.base import Context, ImportedRun, SourceFile, parse, reading
from evalledger.importing.files import AS_WRITTEN
from evalledger.importing.logs import Log, Sample, contradiction, insufficient, run_of, scored
from evalledger.importing.privacy import Screen, number
from evalledger.integrations.lm_eval.shapes import Results, Row, Task
from evalledger.projections.run import all_runs

_TIME = r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?"
_SAMPLES_NAME = re.compile(rf"samples_(.+)_({_TIME})\.jsonl")
# The statistic of each aggregation, and whether its rows hold a sum with its weight.
_AGGREGATIONS: dict[str, tuple[Statistic, bool]] = {
    "mean": ("mean", False),
    "nanmean": ("mean", False),
    "median": ("upper_median", False),
    "perplexity": ("perplexity", False),
    "weighted_perplexity": ("perplexity", True),
    "bits_per_byte": ("bits_per_byte", True),
}
# What the harness uses where a task names no aggregation.
_DEFAULTS = {
    **dict.fromkeys(("acc", "acc_norm", "acc_bytes", "acc_mutual_info", "exact_match"), "mean"),
    **dict.fromkeys(("word_perplexity", "byte_perplexity"), "weighted_perplexity"),
    "perplexity": "perplexity",
    "bits_per_byte": "bits_per_byte",
}
_MODEL_ARGUMENTS = ("peft", "delta", "pretrained", "model", "path", "engine")
_SHAPING = ("num_fewshot", "description", "doc_to_text", "filter_list", "metric_list", "repeats")


def read_lm_eval(source: SourceFile, context: Context) -> Iterable[ImportedRun] | None:
    if _is_results(source.first):
        return _runs(source, context)
    if source.first.keys() >= {"doc_id", "resps"}:
        return _runs_of_samples(source, context)
    return None


def _is_results(members: dict[str, Any]) -> bool:
    return isinstance(members.get("results"), dict) and members.keys() >= {"config", "versions"}


def _runs(source: SourceFile, context: Context, only: Path | None = None) -> Iterator[ImportedRun]:
    with reading(source.path):
        results = parse(Results, source.document())
        if not results.tasks:
            raise InputError("BAD_IMPORT", "it holds no results", "Run the evaluation first.")
    for task in results.tasks:
        if only and not only.name.startswith(f"samples_{task}_"):
            continue
        samples = _samples_of(source.path, task, results)
        if only and (samples is None or samples.path != only):
            continue
        with reading(samples.path if samples else source.path):
            run = run_of(_log(results, task, samples, source.digest, context), context)
        if samples:
            context.taken.add(samples.path)
        yield run if samples else replace(run, run_id=_earlier_run(run, context, task=True))


def _runs_of_samples(source: SourceFile, context: Context) -> list[ImportedRun]:
    """The run that the file belongs to, or without its results file one that cannot qualify."""
    named = _SAMPLES_NAME.fullmatch(source.path.name)
    siblings = sorted(source.path.parent.glob("*.json")) if named else []
    for path in sorted(siblings, key=lambda path: named is not None and named[2] not in path.name):
        sibling = SourceFile(path)
        is_results = b'"results"' in sibling.start and _is_results(sibling.first)
        if is_results and (runs := list(_runs(sibling, context, source.path))):
            return runs
    task = named[1] if named else "lm-eval"
    with reading(source.path):
        log = _log(Results(results={task: {}}), task, source, source.digest, context)
        message = "Its results file is missing, so the model and the number of samples are unknown."
        log.limitations.append(insufficient("RUN_INCOMPLETE", message))
        run = run_of(log, context)
    return [replace(run, run_id=_earlier_run(run, context, task=False))]


def _samples_of(path: Path, task: str, results: Results) -> SourceFile | None:
    """By the time in both names; for a renamed results file, the one file that has its hash."""
    found = {
        named[2]: SourceFile(each)
        for each in sorted(path.parent.glob(f"samples_{glob.escape(task)}_*.jsonl"))
        if (named := _SAMPLES_NAME.fullmatch(each.name)) and named[1] == task
    }
    if time := re.search(_TIME, path.name):
        return found.get(time[0])
    fitting = [each for each in found.values() if results.covers(task, _rows(each))]
    return fitting[0] if len(fitting) == 1 else None


def _earlier_run(run: ImportedRun, context: Context, *, task: bool) -> str | None:
    """An earlier import of the same file, under another name or with its samples beside it."""
    declared = run.declaration
    wanted = (declared.source_file, declared.pins.get("policy"))
    for earlier in all_runs(context.evidence):
        started = earlier.started
        is_same_task = not task or started.suite == declared.suite.name
        if is_same_task and (started.source_file, started.pins.get("policy")) == wanted:
            return earlier.id
    return None


def _rows(samples: SourceFile) -> list[Row]:
    rows = []
    for position, value in enumerate(samples.values(), 1):
        with reading(samples.path), reading(f"row {position}"):
            rows.append(parse(Row, value))
    return rows


def _arguments(value: Any) -> dict[str, Any]:
    """Older versions keep them as they were typed: `name=value,name=value`."""
    if not isinstance(value, str):
        return value if isinstance(value, dict) else {}
    pairs = (part.strip().partition("=") for part in value.split(","))
    return {name: text if (n := _number(text)) is None else n for name, _, text in pairs}


def _number(value: Any) -> float | None:
    """The harness writes some of NumPy's numbers and booleans as strings."""
    try:
        return number(
            {"True": 1, "False": 0}.get(value) if value in ("True", "False") else float(value)
        )
    except (TypeError, ValueError):
        return None


def _model(results: Results, arguments: dict[str, Any]) -> str:
    """Where no argument names the model, the harness makes up a new name for each run."""
    named = next((arguments[key] for key in _MODEL_ARGUMENTS if key in arguments), None)
    is_made_up = named is None and re.fullmatch(r"[a-z0-9]{8}", results.model_name or "")
    stated = None if is_made_up else results.model_name
    return str(stated or named or results.config.model or "unknown")


def _log(
    results: Results, task: str, samples: SourceFile | None, source_file: str, context: Context
) -> Log:
    config, spec = results.config, results.configs.get(task, Task())
    arguments = _arguments(config.model_args)
    model = _model(results, arguments)
    screen = Screen(context.redactor, connection=arguments, public=f"{task} {model}")
    described = dict(spec)
    setup = {
        # A function is written with its address, which differs from run to run.
        "task": re.sub(r" at 0x\w+", "", repr([described.get(key) for key in _SHAPING])),
        "chat": [results.chat_template_sha, results.system_instruction_sha, config.fewshot_seed],
        "until": (spec.generation_kwargs or {}).get("until"),
        "model": [screen.model(str(arguments.get(key, ""))) for key in ("base_url", "peft")],
    }
    sampling = screen.settings(
        arguments, spec.generation_kwargs or {}, _arguments(config.gen_kwargs)
    )
    version = screen.name(str(results.versions.get(task, 0)))
    reported = {
        name: value
        for name, value in results.results[task].items()
        if ("," in name or number(value) is not None) and name != "sample_len" and value != "N/A"
    }
    log = Log(
        rules="lm-eval.v1",
        task=task,
        provider=str(config.model or "unknown"),
        model=model,
        settings=sampling | {"task_version": version, "setup": screen.digest(setup)},
        screen=screen,
        samples=[],
        reported={screen.name(name): _number(value) for name, value in reported.items()},
        secondary={screen.name(n) for n in reported if n.partition(",")[0].endswith("_stderr")},
        cases_run=int(results.counts[task].effective) if task in results.counts else 0,
        lacks_samples=True,
        part=samples.digest if samples else None,
        source_file=source_file,
    )
    if samples:
        _add_samples(log, _rows(samples), results, spec)
    return log


def _add_samples(log: Log, rows: list[Row], results: Results, spec: Task) -> None:
    figures = results.results[log.task]
    filters, names = (
        results.filters(log.task) or ["none"],
        [name.partition(",")[0] for name in figures],
    )
    named = {
        each.metric: each.aggregation
        for each in spec.metric_list or []
        if isinstance(each.metric, str)
    }
    documents: dict[int, dict[str, Row]] = defaultdict(dict)
    for row in rows:
        own = documents[row.doc_id]
        # Old rows name no filter, and come in the order of the filters.
        name = row.filter or filters[min(len(own), len(filters) - 1)]
        if own.setdefault(name, row) is not row:
            raise InputError("DUPLICATE_CASE", f"it has document {row.doc_id} twice", AS_WRITTEN)

    aggregations: dict[tuple[str, str], str | None] = {}
    for doc_id, own in documents.items():
        items = []
        for name, row in own.items():
            values = row.model_extra or {}
            for metric in dict.fromkeys(m for m in row.metrics or names if m in values):
                aggregation = str(named.get(metric) or _DEFAULTS.get(metric))
                item = _item(log.screen.name(f"{metric},{name}"), values[metric], aggregation)
                if aggregations.setdefault((metric, name), aggregation) and item is None:
                    aggregations[metric, name] = None
                items += [item] if item else []
        row = next(iter(own.values()))
        stored = {"input": _prompt(row.arguments), "target": row.target, "doc": row.doc}
        log.samples.append(Sample(str(doc_id), 0, stored, Answer(_output(row.resps)), items))

    for (metric, name), how in aggregations.items():
        if how in _AGGREGATIONS:
            check, error = (log.screen.name(f"{metric}{end},{name}") for end in ("", "_stderr"))
            log.figures.append(Figure(name=check, check=check, statistic=_AGGREGATIONS[how][0]))
            # Any other standard error is bootstrapped.
            if how == "mean" and error in log.reported and metric != "acc_all":
                log.figures.append(Figure(name=error, check=check, statistic="stderr"))
    _check_rows(log, rows, results, Counter(name for own in documents.values() for name in own))


def _check_rows(log: Log, rows: list[Row], results: Results, counts: Counter[str]) -> None:
    is_hashed = log.task in results.task_hashes and all(row.doc_hash for row in rows)
    has_hash = is_hashed and results.covers(log.task, rows)
    filters = results.filters(log.task)
    # Without a count from the harness, only its hash can show that no row is missing.
    is_counted = log.task in results.counts and all(counts[f] >= log.cases_run for f in filters)
    log.lacks_samples = not rows or not (has_hash or is_counted or not log.reported)
    if is_hashed and is_counted and not has_hash:
        log.limitations.append(
            contradiction("Its samples are not those that its task hash covers.")
        )
    changed = [row for row in rows if not row.has_its_target]
    if changed:
        message = f"The target of document {changed[0].doc_id} does not match its hash."
        log.limitations.append(contradiction(message))


def _item(check: str, value: Any, aggregation: str) -> Result | None:
    """None for a value that is no score, such as the pair of texts that BLEU takes."""
    statistic, is_weighted = _AGGREGATIONS.get(aggregation, ("mean", False))
    if is_weighted:
        if not isinstance(value, list) or len(value) != 2:
            return None
        total, weight = map(_number, value)
        score = number(total / weight) if total is not None and weight else None
        return None if score is None else scored(check, score, weight or 1, graded=False)
    if (score := _number(value)) is None and not isinstance(value, float):
        return None
    return scored(check, score, graded=statistic != "perplexity")


def _prompt(arguments: Any) -> Any:
    """The first argument of the first request, which a chat API wraps in a list."""
    while isinstance(arguments, dict | list) and arguments:
        arguments = next(iter(arguments.values() if isinstance(arguments, dict) else arguments))
    return arguments


def _output(responses: Any) -> Any:
    """The one text that was generated, or else all the responses, such as log-likelihoods."""
    while isinstance(responses, list) and len(responses) == 1:
        responses = responses[0]
    return responses
