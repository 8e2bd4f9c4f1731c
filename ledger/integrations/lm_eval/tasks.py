"""One task of lm-evaluation-harness, with its rows if they are at hand, as a log."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.domain.events import Result
from evalledger.domain.metrics.reading import Better
from evalledger.domain.suites.imported.figures import Figure, Statistic
from evalledger.domain.suites.imported.readings import usually_better
from evalledger.domain.trials import Answer
from evalledger.importing.base import Context, as_object, moment
from evalledger.importing.files import AS_WRITTEN
from evalledger.importing.logs import Log, Sample, contradiction, scored
from evalledger.importing.privacy import Screen, extended, number
from evalledger.importing.spool import Spool, Spooled
from evalledger.integrations.lm_eval.scorers import Scorers
from evalledger.integrations.lm_eval.shapes import Mark, Results, Rows, Task

# The statistic of each aggregation, and whether its rows hold a sum with its weight.
_AGGREGATIONS: dict[str, tuple[Statistic, bool]] = {
    "mean": ("mean", False),
    "nanmean": ("mean", False),
    # IFEval's: the share of all instructions that were followed.
    "agg_inst_level_acc": ("pooled", False),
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
_GRADING = ("process_results", "doc_to_choice", "fewshot_config")
# A function is logged as its source, or where that is not at hand as its `repr`.
_FUNCTION = re.compile(r"^ *def (\w+)\(|\A<function (?:\S+\.)?(\w+)", re.MULTILINE)


def _arguments(value: Any) -> dict[str, Any]:
    """Older versions keep them as they were typed: `name=value,name=value`."""
    if not isinstance(value, str):
        return as_object(value)
    pairs = (part.strip().partition("=") for part in value.split(","))
    return {name: text if (n := _number(text)) is None else n for name, _, text in pairs}


def _number(value: Any) -> float | None:
    """The harness writes some of NumPy's numbers and booleans as strings."""
    try:
        return extended(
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


def reported_by(results: Results, name: str, screen: Screen) -> dict[str, float | None]:
    return {screen.name(key): _number(value) for key, value in results.figures(name).items()}


def error_bars(names: Iterable[str]) -> set[str]:
    return {name for name in names if name.partition(",")[0].endswith("_stderr")}


def _without_addresses(value: Any) -> str:
    """A function is written with its address, which differs from run to run."""
    return re.sub(r" at 0x\w+", "", repr(value))


def task_log(
    results: Results, task: str, rows: Rows | None, source_file: str, context: Context
) -> Log:
    config, spec = results.config, results.configs.get(task, Task())
    arguments = _arguments(config.model_args)
    model = _model(results, arguments)
    screen = Screen(context.redactor, connection=arguments, public=f"{task} {model}")
    described = dict(spec)
    setup = {
        "task": _without_addresses([described.get(key) for key in _SHAPING]),
        "chat": [results.chat_template_sha, results.system_instruction_sha, config.fewshot_seed],
        "until": (spec.generation_kwargs or {}).get("until"),
        "model": [screen.model(str(arguments.get(key, ""))) for key in ("base_url", "peft")],
    }
    if grading := {key: described[key] for key in _GRADING if described.get(key)}:
        setup["grading"] = _without_addresses(grading)
    sampling = screen.settings(
        arguments, spec.generation_kwargs or {}, _arguments(config.gen_kwargs)
    )
    version = screen.name(str(results.versions.get(task, 0)))
    reported, count = reported_by(results, task, screen), results.counts.get(task)
    log = Log(
        rules="lm-eval.v1",
        task=task,
        provider=str(config.model or "unknown"),
        model=model,
        settings=sampling | {"task_version": version, "setup": screen.digest(setup)},
        screen=screen,
        samples=[],
        reported=reported,
        secondary=error_bars(reported),
        cases_run=int(count.effective) if count else 0,
        cases_in_all=count.original if count else 0,
        lacks_samples=True,
        source_file=source_file,
        started_at=moment(results.date),
    )
    if rows is not None:
        _add_samples(log, rows, results, spec, context.spool)
    return log


def _name_of(text: str) -> str:
    function = _FUNCTION.search(text)
    return function[1] or function[2] if function else text


def _add_samples(log: Log, rows: Rows, results: Results, spec: Task, spool: Spool) -> None:
    filters = results.filters(log.task) or ["none"]
    names = [name.partition(",")[0] for name in results.results[log.task]]
    listed = [each for each in spec.metric_list or [] if isinstance(each.metric, str)]
    named = {_name_of(each.metric): _name_of(str(each.aggregation or "")) for each in listed}
    ways: dict[str, Better] = {
        _name_of(each.metric): "higher" if each.says_higher else "lower"
        for each in listed
        if each.says_higher is not None
    }
    # A function may return its scores under other names, which the harness then averages.
    otherwise = "mean" if any(_FUNCTION.search(each.metric) for each in listed) else None
    documents: dict[int, dict[str, int]] = defaultdict(dict)
    for place, mark in enumerate(rows.marks):
        own = documents[mark.doc_id]
        # Old rows name no filter, and come in the order of the filters.
        name = mark.filter or filters[min(len(own), len(filters) - 1)]
        if own.setdefault(name, place) != place:
            raise InputError("DUPLICATE_CASE", f"it has document {mark.doc_id} twice", AS_WRITTEN)

    aggregations: dict[tuple[str, str], str | None] = {}
    scorers = Scorers(results, spec)
    log.scorers = {each.key: each for each in scorers.known.values()}
    log.samples = samples = Spooled[Sample](spool)
    for doc_id, places in documents.items():
        by_filter = {name: rows.at(place) for name, place in places.items()}
        first, items = next(iter(by_filter.values())), []
        stored = {"input": _prompt(first.arguments), "target": first.target, "doc": first.doc}
        output = _output(first.resps)
        for name, row in by_filter.items():
            values = row.model_extra or {}
            for metric in dict.fromkeys(m for m in row.metrics or names if m in values):
                aggregation = str(named.get(metric, otherwise) or _DEFAULTS.get(metric))
                item = _item(log.screen.name(f"{metric},{name}"), values[metric], aggregation)
                if aggregations.setdefault((metric, name), aggregation) and item is None:
                    aggregations[metric, name] = None
                if item:
                    items.append(scorers.rescored(item, metric, name, row, stored, output))
        samples.append(Sample(str(doc_id), 0, stored, Answer(output), items))

    for (metric, name), how in aggregations.items():
        if how in _AGGREGATIONS:
            check, error = (log.screen.name(f"{metric}{end},{name}") for end in ("", "_stderr"))
            statistic, said = _AGGREGATIONS[how][0], ways.get(metric)
            better = None if said == usually_better(check, statistic) else said
            log.figures.append(Figure(name=check, check=check, statistic=statistic, better=better))
            # Any other standard error is bootstrapped.
            if how == "mean" and error in log.reported and metric != "acc_all":
                log.figures.append(Figure(name=error, check=check, statistic="stderr"))
    _check_rows(
        log, rows.marks, results, Counter(name for own in documents.values() for name in own)
    )


def _check_rows(log: Log, rows: list[Mark], results: Results, counts: Counter[str]) -> None:
    is_hashed = log.task in results.task_hashes and all(row.hashes for row in rows)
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
    if statistic == "pooled":
        parts: list[Any] = list(map(_number, value)) if isinstance(value, list) else [None]
        if not {0, 1}.issuperset(parts):
            return None
        return scored(check, parts.count(1) / (len(parts) or 1), len(parts), graded=bool(parts))
    if is_weighted:
        if not isinstance(value, list) or len(value) != 2:
            return None
        total, weight = map(_number, value)
        score = (
            extended(total / weight) if total is not None and weight and number(weight) else None
        )
        return None if score is None else scored(check, score, weight or 1, graded=False)
    # Only `nanmean` passes over NaN. It makes any other figure NaN.
    is_passed_over = aggregation == "nanmean" and isinstance(value, float)
    if (score := _number(value)) is None and not is_passed_over:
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
