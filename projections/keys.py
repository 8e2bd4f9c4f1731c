"""What each run can be found by, through `Evidence.find_runs`.

A ledger's catalog stores these keys, and is built again whenever this code changes. They must come
from the run's events alone: content can be erased or withheld, and notes are another stream.
"""

from collections import defaultdict
from collections.abc import Iterable

from evalledger.domain.evidence import Evidence, RunKey
from evalledger.projections.gate.lookup import attempt_keys
from evalledger.projections.notes import dependencies
from evalledger.projections.run import RecordedRun, run_ids


def keys_of(run: RecordedRun) -> set[RunKey]:
    started = run.started
    keys: set[RunKey] = {("run", run.id), ("suite", started.suite), *attempt_keys(run)}
    keys.update(("uses", target) for target in dependencies(started))
    if started.label is not None:
        keys.add(("label", started.label))
    if started.source_run is not None:
        keys.add(("rescore of", started.source_run))
    if started.source_file is not None:
        keys.add(("import of", started.source_file))
    return keys


def keys_by_id(evidence: Evidence, run_id: str) -> set[RunKey]:
    return keys_of(RecordedRun(evidence, run_id))


class Scan:
    """`find_runs` for evidence that has no catalog. It reads both ends of every run, once."""

    def __init__(self, evidence: Evidence) -> None:
        self._ids = run_ids(evidence)
        self._holders: dict[RunKey, list[int]] = defaultdict(list)
        for number, run_id in enumerate(self._ids):
            for key in keys_by_id(evidence, run_id):
                self._holders[key].append(number)

    def find(self, keys: Iterable[RunKey]) -> list[str]:
        numbers = {number for key in keys for number in self._holders.get(key, ())}
        return [self._ids[number] for number in sorted(numbers)]
