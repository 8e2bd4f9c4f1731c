"""The part of an output that a check looks at."""

from functools import cached_property
from typing import Any

from evalledger.domain.suites import outputs
from evalledger.domain.suites.checks.extraction import extractor
from evalledger.domain.suites.checks.kinds.base import NO_ANSWER, Check


def _members(value: Any, path: str | list[str]) -> Any:
    """In a dotted path, `*` stands for every member, and gives a list. Raises `LookupError`."""
    found, is_list = [value], False
    for key in path.split(".") if isinstance(path, str) else path:
        if key != "*" or isinstance(path, list):
            found = [outputs.member(each, key) for each in found]
            continue
        if not all(isinstance(each, list | dict) for each in found):
            raise KeyError(key)
        members = (each.values() if isinstance(each, dict) else each for each in found)
        found, is_list = [member for each in members for member in each], True
    return found if is_list else found[0]


class Output:
    """One output, parsed at most once however many checks read it."""

    def __init__(self, output: Any, unfence: bool) -> None:
        self._output = outputs.unfenced(output) if unfence else output
        #: What each check with `extract` took.
        self.extracted: dict[str, str] = {}

    @cached_property
    def _parsed(self) -> Any:
        return outputs.as_json(self._output)

    def read_by(self, check: Check) -> Any:
        if check.field is None:
            value = self._parsed if check.reads_json and not check.extract else self._output
        else:
            try:
                value = _members(self._parsed, check.field)
            except LookupError:
                raise outputs.Unreadable("FIELD_MISSING") from None
        if check.extract is None:
            return value
        if (found := extractor(check.extract)(outputs.as_text(value))) is None:
            raise outputs.Unreadable(NO_ANSWER)
        self.extracted[check.name] = found
        return outputs.as_json(found) if check.reads_json else found
