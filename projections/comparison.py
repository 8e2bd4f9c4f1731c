"""Several runs side by side, each tested against the first."""

from collections.abc import Sequence

from evalledger.domain.errors import InputError
from evalledger.domain.model import Model
from evalledger.projections.diff import Diff, diff
from evalledger.projections.run import RecordedRun
from evalledger.projections.summary import Summary, summarize


class Comparison(Model):
    """`pairs` has the diff from the first run to each other one, less its list of changed cases.

    Their adjusted p-values allow for the number of pairs too.
    """

    runs: list[Summary]
    pairs: list[Diff]


def compare(runs: Sequence[RecordedRun]) -> Comparison:
    if not runs:
        raise InputError("BAD_USAGE", "there is no run to compare", "Name two or more.")
    first, *others = runs
    pairs = [
        diff(first, each, comparisons=len(others)).model_copy(update={"changes": []})
        for each in others
    ]
    return Comparison(runs=[summarize(first), *(pair.after for pair in pairs)], pairs=pairs)
