"""A suite as a user gave it: its rules, and the settings of its file that no run pins."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from evalledger.domain.errors import InputError
from evalledger.domain.pins import Dataset
from evalledger.domain.suites.base import Suite
from evalledger.files.layout import Layout


@dataclass(frozen=True)
class SuiteSource:
    """`layout` serves any dataset file of the suite, and `test_data` says that what looks like a
    secret in one is made up.
    """

    suite: Suite
    layout: Layout = field(default_factory=Layout)
    test_data: bool = False
    judge_endpoint: str | None = field(default=None, repr=False)
    read_dataset: Callable[[], Dataset | None] = lambda: None

    @cached_property
    def dataset(self) -> Dataset | None:
        """The suite's own. Read only when it is wanted, since `--dataset` can stand in for it."""
        return self.read_dataset()

    def for_live_run(self, *, needs_prompt: bool = True) -> Self:
        """A target needs no prompt, as it is given the case too."""
        try:
            return replace(self, suite=self.suite.for_live_run())
        except InputError as error:
            if needs_prompt or error.code != "NOT_LIVE":
                raise
            return self
