"""How well a check agrees with people, and when that is enough to rely on a judge."""

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from typing import Self

from evalledger.domain.model import Count, Model, Name
from evalledger.domain.policy import Limitation

NOT_VALIDATED = "JUDGE_NOT_VALIDATED"
LEAST_REVIEWS, LEAST_OF_EACH, LEAST_KAPPA = 30, 10, Fraction(3, 5)
NEEDED = (
    f"It takes {LEAST_REVIEWS} reviews, {LEAST_OF_EACH} of them passes and {LEAST_OF_EACH} "
    f"failures, with a kappa of at least {float(LEAST_KAPPA)}."
)


class Agreement(Model):
    """Counts of reviewed results. A positive is one that the check failed."""

    true_positive: Count = 0
    false_positive: Count = 0
    true_negative: Count = 0
    false_negative: Count = 0

    @classmethod
    def of(cls, cells: Iterable[str]) -> Self:
        return cls(**Counter(cell for cell in cells if cell in cls.model_fields))

    @property
    def reviewed_failed(self) -> int:
        return self.true_positive + self.false_negative

    @property
    def reviewed_passed(self) -> int:
        return self.true_negative + self.false_positive

    @property
    def reviewed(self) -> int:
        return self.reviewed_failed + self.reviewed_passed

    @property
    def exact_kappa(self) -> Fraction | None:
        """Cohen's. It has no value where both sides gave one and the same answer throughout."""
        failed = self.true_positive + self.false_positive
        by_chance = failed * self.reviewed_passed + (self.reviewed - failed) * self.reviewed_failed
        disagreed = self.false_positive + self.false_negative
        return 1 - Fraction(disagreed * self.reviewed, by_chance) if by_chance else None

    @property
    def kappa(self) -> float | None:
        return None if (exact := self.exact_kappa) is None else float(exact)

    @property
    def is_enough(self) -> bool:
        return (
            self.reviewed >= LEAST_REVIEWS
            and min(self.reviewed_passed, self.reviewed_failed) >= LEAST_OF_EACH
            and (self.exact_kappa or 0) >= LEAST_KAPPA
        )

    def __str__(self) -> str:
        if not self.reviewed:
            return "no reviews"
        # Rounded down, so that a kappa which falls short never reads as enough.
        kappa = self.exact_kappa
        shown = "no kappa" if kappa is None else f"kappa {kappa * 1000 // 1 / 1000:g}"
        passed, failed = self.reviewed_passed, self.reviewed_failed
        return f"{passed} reviewed as passed and {failed} as failed, {shown}"


class JudgeReviews(Model):
    """People's agreement with each judge of a run, as it stood when the run began.

    `runs` says how many reviews of each earlier run there were then.
    """

    runs: dict[Name, Count]
    checks: dict[Name, Agreement]


def unsupported_judges(checks: Iterable[str], reviews: JudgeReviews | None) -> list[Limitation]:
    found = {name: (reviews.checks if reviews else {}).get(name, Agreement()) for name in checks}
    return [
        Limitation(
            code=NOT_VALIDATED,
            message=f"The verdict rests on the judge of {name}, which reviews do not support "
            f"({agreement}). {NEEDED}",
            metric=name,
        )
        for name, agreement in found.items()
        if not agreement.is_enough
    ]
