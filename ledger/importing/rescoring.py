"""Holding a logged score to what its scorer gives.

Agreement always counts. A difference is held against the log only where the importer is sure that
the tool ran that very scorer on that very text; otherwise the score stays the tool's word.
"""

from collections.abc import Callable, Mapping
from typing import Any

from evalledger.domain.documents import format_content
from evalledger.domain.events import Result
from evalledger.domain.model import Facts
from evalledger.domain.suites.imported.scorers import GIVES, SCORER, Scorer, is_same
from evalledger.importing.privacy import Screen

# They all go into the run's first event.
_MOST_BYTES = 30_000
# Left where a tool, or whoever published the log, took text out.
_GAPS = ("[redacted", "<redacted", "[private_path]", "[output stripped]", "attachment://")


def rescored(
    item: Result,
    scorer: Scorer,
    row: Mapping[str, Any],
    output: Any,
    is_sure: Callable[[], bool],
    facts: Facts | None = None,
) -> Result:
    """`facts` are those that the scorer reads, beside the case and the output."""
    facts = item.facts | (facts or {})
    if item.score is None or (found := scorer.score(row, output, facts)) is None:
        return item
    if not is_same(found, item.score):
        seen = ascii([row, output]).lower()
        if any(gap in seen for gap in _GAPS) or not is_sure():
            return item
        facts[GIVES] = found
    return item.model_copy(update={"facts": facts | {SCORER: scorer.key}})


def public_scorers(scorers: Mapping[str, Scorer], screen: Screen) -> dict[str, Any]:
    """Those that can be made public, as `RunStarted` lists them."""
    listed, size = {}, 0
    for key, scorer in sorted(scorers.items()):
        options = {"kind": scorer.kind} | scorer.model_dump(exclude_defaults=True)
        size += len(format_content(options)) + len(key)
        if size <= _MOST_BYTES and screen.content(options) == options:
            listed[key] = options
    return listed


def unrepeatable(item: Result) -> Result:
    """For a score whose case or output is not stored as it was scored."""
    facts = {name: fact for name, fact in item.facts.items() if name != SCORER}
    return item.model_copy(update={"facts": facts}) if SCORER in item.facts else item
