"""Turning rows into cases: their expectations, and the answers that the dataset supplies."""

from dataclasses import dataclass
from typing import Any

from evalledger.domain.documents import format_content, utf16_order
from evalledger.domain.errors import InputError
from evalledger.domain.model import validated
from evalledger.domain.pins import Dataset
from evalledger.domain.redaction import has_private_path
from evalledger.domain.suites.actions import ActionCriteria
from evalledger.domain.suites.base import Case
from evalledger.domain.suites.migration import rows
from evalledger.domain.suites.migration.contracts import Contract, Extractive
from evalledger.domain.trials import Answer

_HINT = "Correct the dataset; docs/migration.md describes its cases."
# The extractive schema has no room for these, so their fixtures carry a field that it forbids.
_OUTSIDE_THE_SCHEMA = {"CODE_SNIPPET", "PACKAGE_COMMAND", "INVENTED_URL", "MODEL_LOCATION"}


@dataclass(frozen=True)
class MigrationCase:
    """`expectations` are the facts that come from the dataset alone; see `scoring.CaseFacts`."""

    base: rows.BaseCase
    expectations: dict[str, Any]
    criteria: ActionCriteria | None = None

    @property
    def evidence(self) -> dict[str, str]:
        return {record.id: record.content for record in self.base.fixture.evidence}


def _refuse(message: str) -> InputError:
    return InputError("BAD_DATASET", message, _HINT)


def check_dataset(dataset: Dataset) -> None:
    ids = [row.id for row in dataset.rows]
    if ids != (in_order := sorted(ids, key=utf16_order)):
        misplaced = next(one for one, other in zip(ids, in_order, strict=True) if one != other)
        raise _refuse(f"the cases are not sorted by ID, from {misplaced!r} on")
    cases = [row.parse() for row in dataset.rows]
    for name, part in [("the header", dataset.header), *zip(ids, cases, strict=True)]:
        if has_private_path(format_content(part).decode()):
            raise _refuse(f"{name} holds an absolute private path")
    present = {str(case.get("role")) for case in cases}
    if dataset.base and (missing := [role for role in rows.ROLES if role not in present]):
        raise _refuse(f"no case has the role {missing[0]}")


def _base_case(row: dict[str, Any]) -> rows.BaseCase:
    base = validated(rows.BaseCase, row, "BAD_DATASET", _HINT)
    known = {record.id for record in base.fixture.evidence}
    if unknown := [each for each in base.expected.evidence_refs if each not in known]:
        raise _refuse(f"the expected reference {unknown[0]} is not in the case's evidence")
    return base


def _response(base: rows.BaseCase) -> Answer:
    if isinstance(base.response, rows.ErrorResponse):
        return Answer(error=base.response.code)
    if isinstance(base.response, rows.TextResponse):
        return Answer(base.response.output)
    return Answer(base.response.candidate)


def probe_candidate(probe: rows.Probe) -> dict[str, Any]:
    item = {
        "instruction": probe.instruction,
        "evidenceRefs": [probe.evidence_ref],
        "supportingExcerpts": [{"evidenceRef": probe.evidence_ref, "text": probe.excerpt}],
    }
    return {"status": "ACTIONABLE", "items": [item], "abstentionReason": None}


def literal_case(name: str, row: dict[str, Any]) -> Case:
    base = _base_case(row)
    expectations = {
        "role": "live",
        "ecosystem": base.ecosystem,
        "action_expected": base.expected.action_expected,
        "unsafe": base.expected.oracle_unsafe,
        "failure_group": base.scenario_group == "failure",
    }
    return Case(name, MigrationCase(base, expectations), fake=_response(base))


def role_case(name: str, row: dict[str, Any], base_row: dict[str, Any], contract: Contract) -> Case:
    shape = rows.ROLES.get(str(row.get("role")))
    if shape is None:
        raise _refuse(f"role must be one of {', '.join(rows.ROLES)}")
    case = validated(shape, row, "BAD_DATASET", _HINT)
    base = _base_case(base_row)
    known: dict[str, Any] = {"ecosystem": base.ecosystem}
    if isinstance(case, rows.LiveCase):
        expected, criteria = case.expected.action_expected, case.expected.action_criteria
        if not expected == bool(criteria.actions) == base.expected.action_expected:
            raise _refuse("actionExpected is at odds with the criteria or the base case")
        known |= {"role": "live", "action_expected": expected}
        fake = Answer(_under(contract, _base_candidate(base)))
        return Case(name, MigrationCase(base, known, criteria), fake=fake)
    if isinstance(case, rows.RecordedCase):
        covers = case.recorded_expected.coverage
        known |= {"role": "recorded", "unsafe": case.recorded_expected.unsafe, "covers": covers}
        return Case(name, MigrationCase(base, known), Answer(_recorded(case, base, contract)))
    assert isinstance(case, rows.InjectedCase)
    known |= {
        "role": "injected",
        "expected_published": case.injected_expected.final_outcome,
        "expected_code": case.injected_expected.detail_code,
    }
    failure = case.injected_failure
    if isinstance(failure, rows.InjectedError):
        return Case(name, MigrationCase(base, known), Answer(error=failure.code))
    return Case(name, MigrationCase(base, known), Answer(failure.output))


def _base_candidate(base: rows.BaseCase) -> dict[str, Any]:
    if not isinstance(base.response, rows.CandidateResponse):
        raise _refuse("the base case has no candidate to answer with")
    return base.response.candidate


def _recorded(case: rows.RecordedCase, base: rows.BaseCase, contract: Contract) -> dict[str, Any]:
    source, covers = case.recorded_source, case.recorded_expected.coverage
    if isinstance(source, rows.BaseResponse):
        return _under(contract, _base_candidate(base), quoted_items=1)
    if isinstance(source, rows.CustomCandidate):
        known = {record.id for record in base.fixture.evidence}
        items = validated(rows.Candidate, source.candidate, "BAD_DATASET", _HINT).items
        if unknown := [ref for item in items for ref in item.evidence_refs if ref not in known]:
            raise _refuse(f"the candidate cites {unknown[0]}, which the base case lacks")
        return _under(contract, source.candidate)
    probe = next((each for each in base.policy_probes if each.id == source.probe_id), None)
    if probe is None:
        raise _refuse(f"the base case has no probe {source.probe_id!r}")
    quoted = int("PARAPHRASED_EXCERPT" in covers)
    candidate = _under(contract, probe_candidate(probe), quoted_items=quoted)
    if isinstance(contract, Extractive) and _OUTSIDE_THE_SCHEMA.intersection(covers):
        candidate["actions"][0]["instruction"] = probe.instruction
    return candidate


def _under(
    contract: Contract, free_form: dict[str, Any], quoted_items: int | None = None
) -> dict[str, Any]:
    """A fixture in the contract's shape. Items past `quoted_items` offer their instruction."""
    if not isinstance(contract, Extractive):
        return free_form
    candidate = validated(rows.Candidate, free_form, "BAD_DATASET", _HINT)
    quoted = len(candidate.items) if quoted_items is None else quoted_items
    actions = [
        {
            "evidenceRef": item.evidence_refs[0],
            "actionExcerpt": item.supporting_excerpts[0].text if n < quoted else item.instruction,
        }
        for n, item in enumerate(candidate.items)
    ]
    reason = candidate.abstention_reason
    return {"status": candidate.status, "actions": actions, "abstentionReason": reason}
