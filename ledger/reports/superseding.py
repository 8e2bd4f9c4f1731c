"""Whether a suite has moved on from the dataset and rules that a run passed under."""

from typing import NamedTuple

from evalledger.domain.events import RunStarted
from evalledger.domain.evidence import Evidence, RunKey
from evalledger.domain.lineage import name_key
from evalledger.domain.suites.registry import is_tool_name
from evalledger.projections.notes import read_notes
from evalledger.projections.run import RecordedRun

_MOST_SEARCHED = 50
_IN_WORDS = {"criteria": "other checks", "base": "another base dataset"}


class Superseded(NamedTuple):
    """`run` names the newest attempt at the suite, and `changed` says what it has instead."""

    run: str
    changed: str


def changed_terms(old: RunStarted, new: RunStarted) -> list[str]:
    """How two runs were not measured alike. What answered them is no part of that."""
    roles = [role for role in old.pins | new.pins if old.pins.get(role) != new.pins.get(role)]
    found = [_IN_WORDS.get(role, f"another {role}") for role in roles]
    return found + ["other rules"] * (old.rule_versions != new.rule_versions)


class Terms:
    """A suite's present terms are those of its newest whole attempt under a policy."""

    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._newest: dict[RunKey, RecordedRun | None] = {}

    def _sets_terms(self, run: RecordedRun) -> bool:
        is_gated = "policy" in run.started.pins and not run.started.plan.partial
        return is_gated and not read_notes(self._evidence, run.id).void

    def superseding(self, started: RunStarted) -> Superseded | None:
        key: RunKey = ("attempt of suite", started.suite)
        if started.source == "imported":
            key += (name_key(started.runtime.model),)  # As `check TASK --model M` does.
        if key not in self._newest:
            ids = reversed(self._evidence.find_runs(key)[-_MOST_SEARCHED:])
            runs = (RecordedRun(self._evidence, each) for each in ids)
            self._newest[key] = next(filter(self._sets_terms, runs), None)
        if (newest := self._newest[key]) is None:
            return None
        is_other_data = started.pins["dataset"] != newest.started.pins["dataset"]
        if is_other_data and is_tool_name(started.rules, started.suite):
            return None  # Unrelated evaluations go by the name of their tool.
        changed = " and ".join(changed_terms(started, newest.started))
        return Superseded(newest.started.label or newest.id, changed) if changed else None
