"""The checklist record that a case would publish, and the checks on what it preserves."""

from dataclasses import dataclass
from typing import Any

from evalledger.domain.suites.migration.rows import BaseCase

_MANUAL_REVIEW = "No step could be drafted for this finding. Read the evidence yourself."


@dataclass(frozen=True)
class ChecklistItem:
    text: str | None
    from_model: bool
    requires_human_review: bool = True
    location: dict[str, Any] | None = None


@dataclass(frozen=True)
class Checklist:
    dependency: dict[str, Any]
    versions: dict[str, Any]
    finding: tuple[str, str]
    items: list[ChecklistItem]
    eligible: bool


def publish(case: BaseCase, texts: list[str]) -> Checklist:
    """With no accepted texts the record falls back to one manual item, and loses its locations."""
    fixture = case.fixture
    items = [ChecklistItem(_MANUAL_REVIEW, from_model=False)]
    if texts:
        items = [ChecklistItem(text, from_model=True) for text in texts]
        items += [ChecklistItem(None, False, location=location) for location in fixture.locations]
    finding = (fixture.finding_id, fixture.finding_summary)
    return Checklist(fixture.dependency, fixture.versions, finding, items, eligible=bool(texts))


def broken_checks(case: BaseCase, record: Checklist, *, generated: bool) -> list[str]:
    fixture = case.fixture
    locations = [item.location for item in record.items if item.location is not None]
    held = {
        "identity": record.dependency == fixture.dependency
        and record.finding == (fixture.finding_id, fixture.finding_summary),
        "locations": len(locations) == len(case.expected.locations)
        and all(location in locations for location in case.expected.locations),
        "human_review": all(item.requires_human_review for item in record.items),
        "location_owner": not any(item.from_model and item.location for item in record.items),
        "version_uncertainty": record.versions == fixture.versions,
        "eligibility": record.eligible == generated,
    }
    return [check for check, holds in held.items() if not holds]
