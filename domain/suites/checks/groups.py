"""What a tally keeps of the live trials of one slice, or of the whole run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from evalledger.domain.metrics.classes import Cell, ClassCounts, Confusion, counts_by_class
from evalledger.domain.suites.checks.spending import Prices, Spent
from evalledger.domain.trials import Trial

#: A field and its value, or `WHOLE`.
Slice = tuple[str, str]
WHOLE: Slice = ("", "")
Meter = Callable[[Trial, Prices | None], Spent]


class Mark(NamedTuple):
    """One check's result on one trial. An open one lacks an answer, or a grader's result."""

    case: str
    passed: bool
    score: float | None
    is_open: bool


class Sorting:
    """The trials of one `class` check. `failed` and `open` count by expected class."""

    def __init__(self) -> None:
        self.cells: Counter[Cell] = Counter()
        self.failed: Counter[str] = Counter()
        self.open: Counter[str] = Counter()
        self._by_class: dict[str, ClassCounts] | None = None

    def add(self, expected: str, predicted: str | None, trial: Trial) -> None:
        self.cells[expected, predicted] += 1
        self._by_class = None
        if trial.reply.error is not None:
            self.failed[expected] += 1
            self.open[expected] += trial.is_unanswered

    @property
    def by_class(self) -> dict[str, ClassCounts]:
        if self._by_class is None:
            self._by_class = counts_by_class(self.cells)
        return self._by_class

    def confusion(self) -> Confusion:
        counts, unsorted = defaultdict[str, dict[str, int]](dict), Counter[str]()
        for (expected, predicted), count in sorted(self.cells.items(), key=str):
            if predicted is None:
                unsorted[expected] = count
            else:
                counts[expected][predicted] = count
        return Confusion(
            classes=list(self.by_class),
            counts=dict(counts),
            no_class=dict(unsorted - self.failed),
            no_answer=dict(sorted(self.failed.items())),
        )


class Group:
    """`open` counts the passes that an answer might have brought.

    A trial's own marks and spending are kept only where a figure needs them.
    """

    def __init__(self, repeats: int, classes: Mapping[str, Sequence[str]]) -> None:
        self.repeats = repeats
        #: By check, all the classes that the run knows.
        self.classes = classes
        self.trials = 0
        self.passed: Counter[str] = Counter()
        self.open: Counter[str] = Counter()
        self.marks: dict[str, list[Mark]] = defaultdict(list)
        self.sortings: dict[str, Sorting] = defaultdict(Sorting)
        self.spent: dict[Meter, list[Spent]] = defaultdict(list)
