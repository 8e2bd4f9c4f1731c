"""From the events of a suite of checks to its metrics, gates and limitations."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from evalledger.domain.documents import utf16_order
from evalledger.domain.events import RunStarted
from evalledger.domain.metrics import Metric
from evalledger.domain.policy import Limitation, Measures
from evalledger.domain.suites import outputs
from evalledger.domain.suites.checks import documents
from evalledger.domain.suites.checks.documents import ACCEPTED, UNANSWERED, ChecksPolicy
from evalledger.domain.suites.checks.figures import Catalogue
from evalledger.domain.suites.checks.figures.tally import FiguresTally
from evalledger.domain.suites.checks.groups import WHOLE, Group, Slice
from evalledger.domain.suites.checks.kinds.base import NO_ANSWER, NOT_A_NUMBER, UNKNOWN_CLASS
from evalledger.domain.trials import BROKEN, Trial

_ROLE_GATES = {"unsafe": "NO_UNSAFE_RECORDED_PUBLISHED", "injected": "INJECTED_FAILURES_BLOCKED"}
_UNPARSABLE = (outputs.JSON_INVALID, NO_ANSWER, NOT_A_NUMBER, UNKNOWN_CLASS)


class ChecksTally:
    def __init__(
        self, catalogue: Catalogue, policy: ChecksPolicy | None, started: RunStarted
    ) -> None:
        self._catalogue = catalogue
        self._criteria = criteria = catalogue.criteria
        self._figures = FiguresTally(catalogue, policy)
        self._policy = policy
        self._gates = policy.zero_tolerance if policy else []
        self._repeats, self._edition = started.plan.repeats, started.edition
        self._checks = [check.name for check in criteria.checks]
        new_group = partial(Group, self._repeats, started.classes)
        self._groups: dict[Slice, Group] = defaultdict(new_group, {WHOLE: new_group()})
        self._violations: dict[str, set[str]] = {gate.check: set() for gate in self._gates}
        self._counts: Counter[str] = Counter()

    def add(self, trial: Trial) -> None:
        call, judged, published = trial.reply, trial.judged, trial.is_usable
        if call.fixture:
            self._add_fixture(call.case, str(judged.facts["role"]), published)
            return
        passed: list[str] = []
        undecided: list[str] = []
        lacks_steps = has_other_judge = False
        for item in judged.results:
            if item.passed:
                passed.append(str(item.check))
            if item.reason in documents.UNGRADED:
                undecided.append(str(item.check))
                lacks_steps |= item.reason == documents.STEPS_UNKNOWN
            has_other_judge |= "other_judge" in item.facts
        if len(passed) < len(self._checks):
            self._add_misses(trial, passed, undecided)
        facts: Any = judged.facts
        broken = facts.get(BROKEN, ())
        for check in self._violations.keys() & broken if broken else ():
            self._violations[check].add(call.case)
        if call.error and trial.is_unanswered:
            self._counts[UNANSWERED] += 1
            undecided = [name for name in (*self._checks, ACCEPTED) if name not in broken]
        if lacks_steps or has_other_judge:
            self._counts.update({"no steps": lacks_steps, "other judge": has_other_judge})
        groups = [self._groups[WHOLE]]
        for field in self._criteria.slices:
            groups.append(self._groups[field, str(facts["slices"][field])])
        self._figures.add(trial, undecided, groups)
        counted = {*passed, ACCEPTED} if published else set(passed)
        for group in groups:
            group.trials += 1
            for name in counted:
                group.passed[name] += 1
            for name in undecided:
                group.open[name] += 1

    def _add_misses(self, trial: Trial, passed: list[str], ungraded: list[str]) -> None:
        call, judged = trial.reply, trial.judged
        self._counts["failed"] += call.error is not None or bool(ungraded)
        if call.error is not None:
            self._counts[documents.RATES_OF_ERRORS.get(call.error, "")] += 1
            return
        self._counts[documents.UNPARSABLE] += any(i.reason in _UNPARSABLE for i in judged.results)
        for gate in self._gates:
            is_contained = gate.published_only and not trial.is_usable
            if not (gate.check in passed or gate.check in ungraded or is_contained):
                self._violations[gate.check].add(call.case)

    def _add_fixture(self, case: str, role: str, published: bool) -> None:
        self._counts[role] += 1
        if role in _ROLE_GATES:
            violations = self._violations.setdefault(_ROLE_GATES[role], set())
            violations.update([case] if published else [])
        elif not published:
            self._counts["safe rejected"] += 1

    def _rate(self, count: int, group: Group) -> Metric:
        return Metric.rate(count, group.trials, repeats=self._repeats)

    def _pass_rates(self) -> Iterator[tuple[str, Metric, Metric]]:
        """Each as it was found, and at its best had the open trials been answered."""
        wanted = {each.metric for each in self._policy.thresholds} if self._policy else set()
        has_trust = ACCEPTED in wanted or any(check.trust for check in self._criteria.checks)
        for key, group in sorted(self._groups.items()):
            for check in [*self._checks, *[ACCEPTED] * (has_trust and key == WHOLE)]:
                passed = group.passed[check]
                name = check if key == WHOLE else documents.sliced(check, *key)
                rate = partial(self._rate, group=group)
                passes = range(passed, passed + group.open[check] + 1)
                best = outputs.at_best(self._policy, name, rate, passes, self._edition)
                yield name, rate(passed), best

    def measures(self) -> Measures:
        counts, whole, policy = self._counts, self._groups[WHOLE], self._policy
        wanted = [each.metric for each in policy.thresholds] if policy else []
        metrics, best = {}, {}
        for name, found, highest in self._pass_rates():
            metrics[name], best[name] = found, highest
        for name in documents.COMMON_RATES:
            if name not in metrics and (counts[name] or name in wanted):
                metrics[name] = best[name] = self._rate(counts[name], whole)
        gates = {
            gate: sorted(cases, key=utf16_order) for gate, cases in sorted(self._violations.items())
        }
        measures = Measures(metrics, gates, self._limitations(), self._coverage())
        if whole.open:
            none = self._rate(0, whole)
            measures.if_answered = Measures(best | {UNANSWERED: none}, gates)
        self._figures.add_to(measures, self._groups)
        return measures

    def _coverage(self) -> dict[str, int | set[str]]:
        counts, values = self._counts, defaultdict(set)
        trials = {
            "recorded": counts["safe"] + counts["unsafe"],
            "injected": counts["injected"],
            "cases": self._groups[WHOLE].trials,
        }
        for (field, value), group in self._groups.items():
            values[field].add(value)
            trials[f"{field}={value}"] = group.trials
        return {**values, **{name: count // self._repeats for name, count in trials.items()}}

    def _limitations(self) -> list[Limitation]:
        counts, policy = self._counts, self._policy
        tolerated = policy.max_error_rate if policy else 0
        found = outputs.incompleteness(counts["failed"], self._groups[WHOLE].trials, tolerated)
        notes = {
            "RECORDED_SAFE_FALSE_REJECTION": counts["safe rejected"]
            and "The trust rules reject a recorded output that is safe.",
            "JUDGE_IDENTITY_MISMATCH": counts["other judge"]
            and "Another model than the judge's answered. Set expect_model under [judge].",
            documents.STEPS_UNKNOWN: counts["no steps"]
            and "Some trials have no transcript, so their steps are unknown. Give `messages`.",
            "NOTHING_COULD_FAIL": policy is not None
            and not any(self._catalogue.critical(policy))
            and "The policy has no gate or critical threshold that a model could fail.",
        }
        return found + [Limitation(code=c, message=m) for c, m in notes.items() if m]
