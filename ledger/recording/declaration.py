"""What a run says of itself before any answer is known."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from evalledger.domain.documents import digest
from evalledger.domain.entries import FORMAT
from evalledger.domain.errors import InputError
from evalledger.domain.events import (
    Attestation,
    Plan,
    Purpose,
    RunStarted,
    Source,
)
from evalledger.domain.identity import Runtime
from evalledger.domain.lineage import case_digests, lineage_of
from evalledger.domain.model import validated
from evalledger.domain.pins import Dataset, Pin, digest_of_ids, pin_of
from evalledger.domain.redaction import Redactor
from evalledger.domain.suites.base import Suite
from evalledger.workspace.config import Config


def plan_for(cases: Collection[str], *, partial: bool = False, repeats: int = 1) -> Plan:
    return Plan(cases=len(cases), digest=digest_of_ids(cases), partial=partial, repeats=repeats)


@dataclass(frozen=True, kw_only=True)
class Declaration:
    """A run about to start. A dataset given as a `Pin` is one whose cases are not at hand.

    The fields from `totals_only` on are described on `RunStarted`.
    """

    suite: Suite
    dataset: Dataset | Pin
    base: Dataset | Pin | None = None
    runtime: Runtime
    plan: Plan
    source: Source
    purpose: Purpose = "qualification"
    label: str | None = None
    test_data: bool = False
    totals_only: bool = False
    policy_chosen_after: bool = False
    source_run: str | None = None
    source_file: str | None = None
    scorers: dict[str, Any] = field(default_factory=dict)
    as_it_happened: bool = False

    @property
    def pins(self) -> dict[str, Pin]:
        datasets = {"dataset": self.dataset, "base": self.base}
        return {
            **{r: pin_of(d) for r, d in datasets.items() if d},
            **{role: document.pin for role, document in self.suite.documents.items()},
        }

    @property
    def identity(self) -> dict[str, Any]:
        return self.suite.identity(self.pins["dataset"], self.runtime)

    def with_lineage(self, started: RunStarted) -> RunStarted:
        dataset = self.dataset
        if not isinstance(dataset, Dataset) or self.purpose == "rescore":
            return started
        lineage = lineage_of(self.suite, self.runtime, case_digests(dataset.rows, dataset.base))
        return started.model_copy(update={"lineage": lineage})

    def event(
        self, config: Config, redactor: Redactor, by: Attestation, unpinned: list[str]
    ) -> RunStarted:
        return self.with_lineage(self.to_judge_by(config, redactor, by, unpinned))

    def to_judge_by(
        self, config: Config, redactor: Redactor, by: Attestation, unpinned: list[str]
    ) -> RunStarted:
        """The event less its lineage, which takes a pass over the cases."""
        config = config.with_flags({"test_data": True}) if self.test_data else config
        label, settings = self.label, config.settings
        if label is not None and (label == "latest" or not label.isprintable()):
            raise InputError("BAD_LABEL", f"{label!r} cannot be a label", "Choose another.")
        if redactor.redact(named := [label, self.identity, settings.tags]) != named:
            raise InputError(
                "SECRET_IN_IDENTITY",
                "the label, a tag or the identity holds a secret or a private path",
                "All are public. Check them, the model's name, the subject and the settings.",
            )
        if self.purpose != "diagnostic" and not self.plan.partial:
            self.suite.check_repeats(self.plan.repeats)
        members = {name: v for name, v in vars(self).items() if name in RunStarted.model_fields}
        members |= {
            "suite": self.suite.name,
            "rules": self.suite.rules,
            "rule_versions": dict(self.suite.rule_versions),
            "pins": self.pins,
            "unpinned": unpinned,
            "identity": self.identity,
            "declared_id": digest(self.identity),
            "retain": settings.retain,
            "settings": config.for_record(self.source, has_judge="judge" in self.pins),
            "classes": {check: list(names) for check, names in self.suite.classes.items()},
            "edition": FORMAT,
            "tags": settings.tags,
            "by": by,
        }
        return validated(RunStarted, members, "BAD_RUN")
