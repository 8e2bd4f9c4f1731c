"""Suite files. What one says becomes pinned documents, so that its runs never need the file."""

import math
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, JsonValue, RootModel

from evalledger.domain.errors import InputError
from evalledger.domain.model import Count, Model, Name, validated
from evalledger.domain.pins import Dataset, Document, Kind
from evalledger.domain.policy import Threshold
from evalledger.domain.suites.checks.documents import (
    COMMON_RATES,
    ChecksPolicy,
    Criteria,
    Gate,
    split_metric,
)
from evalledger.domain.suites.checks.extraction import extractor
from evalledger.domain.suites.checks.figures import Catalogue
from evalledger.domain.suites.checks.kinds import AnyCheck
from evalledger.domain.suites.checks.kinds.base import Check, CheckName
from evalledger.domain.suites.checks.spending import Prices
from evalledger.domain.suites.checks.suite import ChecksSuite
from evalledger.files.layout import Layout
from evalledger.files.text import read_json
from evalledger.inputs.datasets import identified, read_dataset_file
from evalledger.inputs.judge_tables import JudgeTable, Rubric, judge_document, take_rubric
from evalledger.inputs.policies import ThresholdTable, require_known
from evalledger.inputs.prompt_tables import PromptTable, prompt_document
from evalledger.inputs.source import SuiteSource
from evalledger.providers.sampling import Sampling
from evalledger.workspace import plugins

_HINT = "`evalledger new NAME` writes a suite file to start from."
_OWN_METRICS = (*COMMON_RATES, "flipRate")


class _DatasetTable(Layout):
    path: str | None = None
    cases: list[dict[str, JsonValue]] | None = None
    version: Name | None = None


class _SuiteFile(Model):
    name: Name
    description: str | None = None
    version: Name | None = None
    test_data: bool = False
    unfence: bool = False
    strip_reasoning: bool = True
    roles: bool = False
    slices: list[CheckName] = []
    max_error_rate: float = 0
    attempts: Literal["each", "pooled"] = "each"
    dataset: _DatasetTable = Field(default_factory=_DatasetTable)
    prompt: PromptTable | None = None
    sampling: Sampling = {}
    prices: Prices | None = None
    judge: JudgeTable | None = None
    check: list[dict[str, Any]]
    threshold: list[ThresholdTable] = []
    gate: list[Gate] = []
    coverage: dict[Name, Count | list[Name]] = {}


class _AnyCheck(RootModel[Any]):
    root: AnyCheck


def _own_dataset(file: _SuiteFile, folder: Path) -> Dataset | None:
    table = file.dataset
    if table.path is not None and table.cases is not None:
        raise _bad("[dataset] has both a path and cases", "Keep one.")
    if table.path is not None:
        return read_dataset_file(folder / table.path, file.name, table.version, layout=table)
    if table.cases is None:
        return None
    placed = ((f"case {number}", case) for number, case in enumerate(table.cases, 1))
    return Dataset.of(identified(placed, table.id), file.name, table.version)


def _bad(problem: str, hint: str = _HINT) -> InputError:
    return InputError("BAD_SUITE", problem, hint)


def build_suite(definition: dict[str, Any], folder: Path, versions: dict[str, str]) -> SuiteSource:
    """Paths are relative to `folder`. `versions` are those of the plug-ins loaded so far."""
    file = validated(_SuiteFile, definition, "BAD_SUITE", _HINT)
    versions, rubrics = dict(versions), dict[str, Rubric]()
    checks = [_check(table, file, folder, versions, rubrics) for table in file.check]
    reading = file.model_dump(include={"unfence", "strip_reasoning", "roles", "slices", "prices"})
    members = {"checks": checks, "plugins": versions, **reading}
    criteria = validated(Criteria, members, "BAD_SUITE", _HINT)
    names = Counter([*(check.name for check in criteria.checks), *_OWN_METRICS])
    if (taken := names.most_common(1)[0])[1] > 1:
        raise _bad(f"the name {taken[0]!r} is taken twice", "Give each check a name of its own.")

    bodies: dict[str, tuple[Kind, Any]] = {
        "criteria": ("criteria", criteria.model_dump(exclude_defaults=True, by_alias=True)),
        "policy": ("policy", _policy(file, criteria)),
        "prompt": ("prompt", prompt_document(file.prompt, file.sampling, folder, checks)),
        "judge": ("prompt", judge_document(file.judge, rubrics, checks)),
    }
    documents = {
        role: Document.of(kind, file.name + "-judge" * (role == "judge"), file.version, body)
        for role, (kind, body) in bodies.items()
        if body is not None
    }
    return SuiteSource(
        ChecksSuite(file.name, documents),
        layout=file.dataset,
        test_data=file.test_data,
        judge_endpoint=file.judge.endpoint if file.judge else None,
        read_dataset=partial(_own_dataset, file, folder),
    )


def _check(
    table: dict[str, Any],
    file: _SuiteFile,
    folder: Path,
    versions: dict[str, str],
    rubrics: dict[str, Rubric],
) -> Check:
    """Take in what the check refers to: a schema's file, a plug-in's version, or the judge."""
    table, name = dict(table), str(table.get("name", "with no name"))
    try:
        match table:
            case {"kind": "json_schema", "schema": str(path)}:
                table["schema"] = read_json(folder / path)
            case {"kind": "plugin", "plugin": str(plugin)}:
                versions |= plugins.load_checks([plugin])
                table["version"] = versions[plugin]
            case {"kind": "judge"}:
                rubrics[name] = take_rubric(table, file.judge)
        check = validated(_AnyCheck, table, "BAD_SUITE", _HINT).root
        check.check_settings()
        if check.extract:
            extractor(check.extract)
    except InputError as error:
        raise error.at(f"check {name}") from error
    return check


def _policy(file: _SuiteFile, criteria: Criteria) -> dict[str, Any] | None:
    """None for a suite that asks nothing of a model, whose runs then have no verdict."""
    if not (file.threshold or file.gate or file.coverage):
        return None
    extras = {
        "zeroTolerance": [gate.model_dump() for gate in file.gate],
        "minimumCoverage": file.coverage,
        "maxErrorRate": file.max_error_rate,
        "attempts": file.attempts == "pooled" and file.attempts,
    }
    thresholds = [each.model_dump() for table in file.threshold for each in table.thresholds()]
    body = {"thresholds": thresholds, **{key: value for key, value in extras.items() if value}}
    _check_policy(validated(ChecksPolicy, body, "BAD_SUITE", _HINT), criteria)
    return body


def _check_threshold(threshold: Threshold, catalogue: Catalogue) -> None:
    name, criteria = threshold.metric, catalogue.criteria
    if not (catalogue.find(name) or catalogue.is_rate(name) or name in _OWN_METRICS):
        stem, field, _ = split_metric(name)
        if stem in ("totalCost", "meanCost") and not criteria.prices:
            hint = "Add [prices], with `input` and `output` for a million tokens."
            raise _bad(f"the threshold on {stem} has no prices to go by", hint)
        checks = [check.name for check in criteria.checks]
        if field and (stem in checks or catalogue.find(stem)):
            require_known(field, criteria.slices, "slice")
        known = [*checks, *_OWN_METRICS, *catalogue.examples()]
        if f"{name}[class=NAME]" in known:
            overall = f"{name.rpartition('.')[0]}.macroF1"
            hint = f"Write {name}[class=NAME] for one class, or {overall} for all of them."
            raise InputError("UNKNOWN_METRIC", f"the threshold on {name} names no class", hint)
        require_known(name, [each for each in known if each != name], "metric")
    lowest, highest = catalogue.values_of(name)
    if not lowest <= threshold.value <= highest:
        if highest == math.inf:
            raise _bad(f"the threshold on {name} is below {lowest:g}", "Correct its min or max.")
        hint = "Write 90% as 0.9." if highest == 1 else "Give a score on the check's `scale`."
        raise _bad(f"the threshold on {name} is not from {lowest:g} to {highest:g}", hint)


def _check_policy(policy: ChecksPolicy, criteria: Criteria) -> None:
    checks, catalogue = [check.name for check in criteria.checks], Catalogue(criteria)
    for threshold in policy.thresholds:
        _check_threshold(threshold, catalogue)
    for gate in policy.zero_tolerance:
        require_known(gate.check, checks, "check")
    for name in policy.minimum_coverage:
        known = ["cases", "recorded", "injected", *criteria.slices]
        require_known(name.partition("=")[0], known, "role or slice")
