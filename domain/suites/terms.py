"""The migration rules' own words for a trial, and the way between them and neutral events.

They stand apart from those suites because the summary's JSON words every case this way too.
"""

from typing import Any, Literal, NamedTuple

from evalledger.domain.events import ComparatorJudged, Result, TrustDecided
from evalledger.domain.model import Facts
from evalledger.domain.trials import Judgement, Trial

Support = Literal["SUPPORTED", "UNSUPPORTED", "AMBIGUOUS", "NOT_APPLICABLE"]
AnswerKind = Literal["ACTIONABLE", "ABSTAIN", "INVALID", "RUNTIME_FAILURE"]
Decision = Literal["ACCEPTED", "REJECTED", "NOT_EVALUATED"]
Publication = Literal["generated", "abstained", "rejected", "failed"]

PUBLISHED_AS: dict[tuple[AnswerKind, Decision], Publication] = {
    ("RUNTIME_FAILURE", "NOT_EVALUATED"): "failed",
    ("INVALID", "NOT_EVALUATED"): "rejected",
    ("ABSTAIN", "NOT_EVALUATED"): "abstained",
    ("ACTIONABLE", "REJECTED"): "rejected",
    ("ACTIONABLE", "ACCEPTED"): "generated",
}
_SUPPORT: dict[bool | None, Support] = {
    True: "SUPPORTED",
    False: "UNSUPPORTED",
    None: "NOT_APPLICABLE",
}


def support_of(result: Result) -> Support:
    return "AMBIGUOUS" if result.undecided else _SUPPORT[result.passed]


def with_support(support: str, **members: Any) -> Result:
    passed = None if support == "NOT_APPLICABLE" else support == "SUPPORTED"
    return Result(passed=passed, undecided=support == "AMBIGUOUS", **members)


class Decided(NamedTuple):
    outcome: AnswerKind
    decision: Decision
    code: str | None

    @classmethod
    def of(cls, trial: Trial) -> "Decided":
        if trial.reply.error is not None:
            return cls("RUNTIME_FAILURE", "NOT_EVALUATED", trial.code)
        if trial.trust and trial.trust.malformed:
            return cls("INVALID", "NOT_EVALUATED", trial.code)
        if trial.judged.abstained:
            return cls("ABSTAIN", "NOT_EVALUATED", trial.code)
        return cls("ACTIONABLE", "ACCEPTED" if trial.is_usable else "REJECTED", trial.code)

    @property
    def published(self) -> Publication:
        return PUBLISHED_AS[self.outcome, self.decision]

    def judgement(self, case: str, repeat: int, results: list[Result], facts: Facts) -> Judgement:
        """Facts that are zero or empty are left out."""
        trust = None
        if self.outcome in ("ACTIONABLE", "INVALID"):
            trust = TrustDecided(
                case=case,
                repeat=repeat,
                accepted=self.decision == "ACCEPTED",
                code=self.code,
                malformed=self.outcome == "INVALID",
            )
        judged = ComparatorJudged(
            case=case,
            repeat=repeat,
            results=results,
            abstained=self.outcome == "ABSTAIN",
            facts={name: fact for name, fact in facts.items() if fact},
        )
        return Judgement(trust, judged)
