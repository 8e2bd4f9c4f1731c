"""Which runs are attempts, and the keys that find an attempt's history."""

from evalledger.domain.events import RunStarted
from evalledger.domain.evidence import RunKey
from evalledger.domain.lineage import model_keys, name_key
from evalledger.domain.policy import QUALIFYING
from evalledger.domain.suites.registry import is_tool_name
from evalledger.projections.run import RecordedRun


def is_attempt(started: RunStarted) -> bool:
    return started.purpose != "rescore" and started.runtime.mode == "real"


def can_grant(started: RunStarted) -> bool:
    return is_attempt(started) and started.purpose == "qualification"


def ids_of(run: RecordedRun) -> set[str]:
    """The IDs that a run is an attempt at: the one it declared, and the one it concluded with."""
    conclusion = run.conclusion
    return {run.started.declared_id, *([conclusion.qualification_id] if conclusion else [])}


def keys_by_name(started: RunStarted) -> set[RunKey]:
    if is_tool_name(started.rules, started.suite):
        return set()
    return {("named", model, name_key(started.suite)) for model in model_keys(started.runtime)}


def keys_by_cases(started: RunStarted, *digests: str) -> set[RunKey]:
    digests = (*digests, started.pins["dataset"].digest)
    return {("cases", model, each) for model in model_keys(started.runtime) for each in digests}


def keys_without_lineage(started: RunStarted) -> set[RunKey]:
    return {("no lineage", model) for model in model_keys(started.runtime)}


def keys_of_misses(started: RunStarted, checks: list[str]) -> set[RunKey]:
    return {("missed", model, check) for model in model_keys(started.runtime) for check in checks}


def attempt_keys(run: RecordedRun) -> set[RunKey]:
    started, lineage = run.started, run.started.lineage
    if not is_attempt(started):
        return set()
    keys: set[RunKey] = {("attempt", each) for each in ids_of(run)} | keys_by_name(started)
    if can_grant(started):
        keys.add(("attempt of suite", started.suite))
        keys.update(("attempt of suite", started.suite, m) for m in model_keys(started.runtime))
    if lineage is None:
        return keys | keys_by_cases(started) | keys_without_lineage(started)
    if not (run.conclusion and run.conclusion.verdict in QUALIFYING):
        keys |= keys_of_misses(started, lineage.checks)
    return keys | keys_by_cases(started, lineage.cases)
