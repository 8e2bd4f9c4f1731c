"""The check that sorts outputs into classes. Their names enter events, so they are bounded."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from evalledger.domain.errors import InputError
from evalledger.domain.events import Result
from evalledger.domain.model import whole_number
from evalledger.domain.suites.checks.kinds.base import MACRO_F1, PASS_RATE, UNKNOWN_CLASS
from evalledger.domain.suites.checks.kinds.text import TextComparison
from evalledger.domain.suites.checks.templates import Fields
from evalledger.domain.suites.outputs import Unreadable, as_text

MAX_CLASSES = 1000
MAX_CLASS_LENGTH = 64
#: Of all the names in a suite, which one event must hold.
MAX_CLASS_BYTES = 40_000


def _spelt(value: Any) -> str:
    whole = whole_number(value)
    return as_text(value if whole is None else whole).strip()


def _name(value: Any, setting: str) -> str:
    name = "" if isinstance(value, list | dict | None) else _spelt(value)
    if not (0 < len(name) <= MAX_CLASS_LENGTH and name.isprintable()):
        raise InputError(
            "BAD_CLASS",
            f"`{setting}` is not one line of 1 to {MAX_CLASS_LENGTH} characters",
            "Give each case one short label. The names of classes are public.",
        )
    return name


class Classified(TextComparison):
    """Without `classes`, they are those that the dataset expects."""

    kind: Literal["class"]
    classes: list[Any] = []
    #: The public name of each class, by the text that it is compared as.
    _known: Mapping[str, str] = {}

    @property
    def figures(self) -> tuple[str, ...]:
        return PASS_RATE, MACRO_F1

    def check_settings(self) -> None:
        super().check_settings()
        if len(self.distinct(self.listed_classes)) < len(self.classes):
            raise InputError("BAD_CLASS", "`classes` names a class twice", "List each once.")

    @property
    def listed_classes(self) -> list[str]:
        return [_name(each, "classes") for each in self.classes]

    def label(self, case: Fields) -> str:
        """The expected class, as this case spells it."""
        return _name(super().expectation(case), "expected")

    def distinct(self, labels: Iterable[str]) -> list[str]:
        """One name for each class, whatever the order of the labels."""
        names: dict[str, str] = {}
        for label in labels:
            key = self.plain(label)
            names[key] = max(label, names.get(key, label))
            if len(names) > MAX_CLASSES:
                raise InputError(
                    "BAD_CLASS",
                    f"there are over {MAX_CLASSES:,} classes",
                    'For answers that are not labels, use kind = "equals".',
                )
        return sorted(names.values())

    def knowing(self, names: Iterable[str]) -> "Classified":
        known = self.model_copy()
        known._known = {self.plain(name): name for name in names}
        return known

    def expectation(self, case: Fields) -> Any:
        if (name := self._known.get(self.plain(self.label(case)))) is None:
            raise InputError(
                "BAD_CLASS", "`expected` is not among `classes`", "Add it, or correct the case."
            )
        return name

    def apply(self, value: Any, expectation: Any) -> Result:
        if (name := self._known.get(self.plain(_spelt(value)))) is None:
            raise Unreadable(UNKNOWN_CLASS)
        reason = None if name == expectation else "WRONG_CLASS"
        return Result(check=self.name, passed=not reason, reason=reason, predicted_class=name)
