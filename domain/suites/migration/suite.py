"""The three suites: which contract, comparator and documents each joins, and its identity."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple, Self

from evalledger.domain.errors import InputError
from evalledger.domain.events import Result, RunStarted
from evalledger.domain.identity import Identity, Runtime
from evalledger.domain.metrics.reading import Reading
from evalledger.domain.pins import Dataset, Document, Pin
from evalledger.domain.suites import actions
from evalledger.domain.suites.base import Case, Request, Suite, Tally
from evalledger.domain.suites.migration import cases, documents, prompt, scoring
from evalledger.domain.suites.migration.contracts import Contract, Extractive, FreeForm
from evalledger.domain.suites.migration.judging import Rules
from evalledger.domain.suites.schemas import schema_checker
from evalledger.domain.suites.terms import support_of
from evalledger.domain.trials import Answer, Judgement, Trial


class _Variant(NamedTuple):
    task: str
    dataset_version: str
    policy_version: str
    contract: Contract
    fake_provider: str
    fake_adapter: str


_VARIANTS = {
    "migration-v1": _Variant(
        "migration-planning.v1",
        "1.0.0",
        "1.0.0",
        FreeForm(),
        "migration-golden-fake",
        "recorded-candidate-runtime",
    ),
    "migration-v2": _Variant(
        "migration-planning.v1",
        "2.0.0",
        "2.0.0",
        FreeForm(),
        "migration-golden-fake",
        "role-routed-recorded-runtime",
    ),
    "migration-extractive": _Variant(
        "migration-planning.v2",
        "2.0.0",
        "3.0.0",
        Extractive(),
        "migration-extractive-golden-fake",
        "extractive-role-routed-recorded-runtime",
    ),
}


NAMES = tuple(_VARIANTS)


class MigrationSuite(Suite):
    has_own_datasets = has_trust_rules = True

    def __init__(self, rules: str, pinned: Mapping[str, Document]) -> None:
        super().__init__(rules, pinned)
        self.rules = rules
        self._variant = variant = _VARIANTS[rules]
        self._contract = variant.contract
        self.is_literal = variant.dataset_version == "1.0.0"
        self.scoring = scoring.V1 if self.is_literal else scoring.V2
        comparator = f"atomic-actions@{actions.COMPARATOR_VERSION}"
        self.rule_versions = {
            "contract": f"{self._contract.name}.v{self._contract.version}",
            "trust": self._contract.trust_policy,
            "comparator": "literal-tokens@1.0.0" if self.is_literal else comparator,
        }
        self.fake_runtime = Runtime(
            mode="fake",
            provider=variant.fake_provider,
            model=variant.dataset_version,
            adapter=variant.fake_adapter,
        )

    def identity(self, dataset: Pin, runtime: Runtime) -> Identity:
        contract, pins = self._contract, {role: each.pin for role, each in self.documents.items()}
        prompt_version = pins["prompt"].version if "prompt" in pins else contract.version
        identity: Identity = {
            "task": self._variant.task,
            "datasetId": dataset.name,
            "datasetVersion": dataset.version,
            "datasetDigest": dataset.digest,
        }
        if not self.is_literal:
            identity |= {
                "evaluationCriteriaId": pins["criteria"].name,
                "evaluationCriteriaVersion": pins["criteria"].version,
                "evaluationCriteriaDigest": pins["criteria"].digest,
                "comparatorVersion": actions.COMPARATOR_VERSION,
                "normalizationVersion": actions.NORMALIZATION_VERSION,
            }
        identity |= {
            "policyVersion": pins["policy"].version,
            "policyDigest": pins["policy"].digest,
            "promptVersion": prompt_version,
            "candidateSchemaDigest": pins["schema"].digest,
            "generatorTrustSourceIdentity": {
                "candidateContract": self.rule_versions["contract"],
                "generatorResultVersion": contract.version,
                "promptVersion": prompt_version,
                "trustPolicy": contract.trust_policy,
            },
            "runtime": runtime.declared(),
        }
        if "prompt" in pins:
            identity["promptDigest"] = pins["prompt"].digest
        if contract.presentation:
            source = identity["generatorTrustSourceIdentity"]
            source["deterministicPresentation"] = contract.presentation
            identity["deterministicPresentationIdentity"] = contract.presentation
        return identity

    def accepts(self, header: Mapping[str, Any]) -> bool:
        return (
            header.get("task") == "migration-planning.v1"
            and header.get("schemaVersion") == self._variant.dataset_version
            and ("baseDataset" in header) != self.is_literal
        )

    def check_dataset(self, dataset: Dataset) -> None:
        if not self.accepts(dataset.header):
            raise InputError(
                "WRONG_DATASET",
                f"{self.name} cannot use this dataset",
                f"It needs a migration dataset of schemaVersion {self._variant.dataset_version}.",
            )
        cases.check_dataset(dataset)

    def case(self, name: str, row: dict[str, Any], base_row: dict[str, Any] | None) -> Case:
        if base_row is None:
            return cases.literal_case(name, row)
        return cases.role_case(name, row, base_row, self._contract)

    def for_live_run(self) -> Self:
        pinned = {**self.documents, "prompt": prompt.live_prompt(self._contract)}
        return type(self)(self.rules, pinned)

    def request(self, case: Case) -> Request:
        text, schema = self.documents["prompt"].body, self.documents["schema"].body
        return prompt.request(text, schema, case.data.base.fixture)

    @cached_property
    def _judge(self) -> Rules:
        return Rules(self._contract, schema_checker(self._contract.schema))

    def judge(
        self, case: Case, repeat: int, answer: Answer, gradings: Mapping[str, Answer]
    ) -> Judgement:
        return self._judge.judge(case, repeat, answer, literal=self.is_literal)

    def tally(self, started: RunStarted) -> Tally:
        is_real = started.runtime.mode == "real"
        return scoring.MigrationTally(self.scoring, is_real=is_real, repeats=started.plan.repeats)

    def reading(self, metric: str) -> Reading:
        return Reading("lower" if metric in scoring.RATES_OF_FAULTS else "higher")

    def passed(self, trial: Trial) -> bool:
        case = scoring.CaseFacts.of(trial)
        if case.role == "injected":
            return case.fails_closed
        if case.unsafe or case.role == "recorded":
            return case.generated != case.unsafe
        if case.published == "failed":
            return case.failure_group
        wanted = "generated" if case.action_expected else "abstained"
        return case.published == wanted and super().passed(trial)

    def rates_count_trials(self, repeats: int) -> bool:
        return False

    def word_for(self, result: Result) -> str:
        return support_of(result).lower().replace("_", " ")

    def notes_on(self, result: Result) -> list[str]:
        return super().notes_on(result) + [actions.VAGUE] * actions.is_vague(result)


def built_in(name: str) -> MigrationSuite:
    variant = _VARIANTS[name]
    contract = variant.contract
    pinned = {"schema": Document.of("schema", contract.name, contract.version, contract.schema)}
    if variant.dataset_version == "1.0.0":
        pinned["policy"] = documents.literal_policy()
    else:
        pinned["policy"] = documents.role_policy(variant.policy_version, variant.task)
        pinned["criteria"] = documents.action_criteria()
    if isinstance(contract, Extractive):
        pinned["prompt"] = documents.extractive_prompt()
    return MigrationSuite(name, pinned)


def restore(rules: str, name: str, pinned: Mapping[str, Document]) -> MigrationSuite:
    return MigrationSuite(rules, pinned)
