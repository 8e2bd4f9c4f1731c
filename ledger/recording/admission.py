"""Keeping secrets out of pinned documents, and email addresses out of events."""

from collections.abc import Iterable, Iterator
from typing import Any

from evalledger.domain.errors import InputError
from evalledger.domain.pins import Dataset, Document
from evalledger.domain.redaction import Redactor, has_email_address
from evalledger.domain.suites.base import Suite

_UNLESS_MADE_UP = "If it is made up for the test, give --test-data, or set test_data = true."


def refuse_private_text(item: Document | Dataset, redactor: Redactor) -> None:
    if isinstance(item, Dataset):
        refuse_addresses([item.pin.name, item.pin.version], "the dataset's name or version")
        for number, row in enumerate(item.rows, 1):
            if has_email_address(row.id):
                raise _address(f"the ID of case {number}")
    for place, part in _parts(item, redactor):
        if redactor.redact(part) != part:
            raise InputError(
                "SECRET_IN_DOCUMENT",
                f"{place} of the {item.pin.kind} holds a secret or a private path",
                f"Remove it. {_UNLESS_MADE_UP}",
            )


def _parts(item: Document | Dataset, redactor: Redactor) -> Iterator[tuple[str, Any]]:
    if isinstance(item, Document):
        yield "the text", item.body
    else:
        yield "the header", item.header
        for number, row in enumerate(item.rows, 1):
            if redactor.may_change(row.body or b""):
                yield f"case {number}", row.parse()


def refuse_addresses_in_slices(dataset: Dataset, suite: Suite) -> None:
    for number, row in enumerate(dataset.rows, 1):
        if row.body and b"@" in row.body:
            for field, value in suite.slices_of(row.parse()).items():
                refuse_addresses([value], f"the slice {field} of case {number}")


def refuse_private_classes(suite: Suite, redactor: Redactor) -> None:
    for check, names in suite.classes.items():
        refuse_addresses(names, f"a class of the check {check}")
        if any(redactor.redact(name) != name for name in names):
            raise InputError(
                "SECRET_IN_DOCUMENT",
                f"a class of the check {check} looks like a secret or a private path",
                f"The names of classes are public, so use a plain label. {_UNLESS_MADE_UP}",
            )


def refuse_addresses(names: Iterable[str], what: str) -> None:
    if any(map(has_email_address, names)):
        raise _address(what)


def _address(what: str) -> InputError:
    return InputError(
        "ADDRESS_IN_NAME",
        f"{what} holds an email address, which every bundle would show and nothing could erase",
        f"Use a name that identifies nobody; an address may stay in another field. "
        f"{_UNLESS_MADE_UP}",
    )
