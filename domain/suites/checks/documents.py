"""The two public documents of a suite of checks, which are all that a tally or a replay needs."""

from typing import Annotated

from pydantic import Field

from evalledger.domain.model import Model, Name
from evalledger.domain.policy import Policy
from evalledger.domain.suites.checks.kinds import AnyCheck
from evalledger.domain.suites.checks.kinds.base import CheckName
from evalledger.domain.suites.checks.spending import Prices

ACCEPTED, UNANSWERED, UNPARSABLE = "acceptedRate", "unansweredRate", "unparsableRate"
RATES_OF_ERRORS = {"OUTPUT_TRUNCATED": "truncatedRate", "CONTENT_REFUSED": "refusedRate"}
#: The metrics of every suite. Each appears where the policy names it or it has something to show.
COMMON_RATES = (ACCEPTED, UNANSWERED, *RATES_OF_ERRORS.values(), UNPARSABLE)
MAX_CHECKS = 100
JUDGE_FAILED, STEPS_UNKNOWN = "JUDGE_FAILED", "STEPS_UNKNOWN"
#: The reasons of results that say nothing about the model.
UNGRADED = (JUDGE_FAILED, STEPS_UNKNOWN)


class Criteria(Model):
    """`slices` are the fields that metrics are broken down by. `plugins` gives their versions."""

    checks: list[AnyCheck] = Field(min_length=1, max_length=MAX_CHECKS)
    unfence: bool = False
    strip_reasoning: bool = True
    roles: bool = False
    slices: list[CheckName] = Field([], max_length=16)
    plugins: dict[Name, Name] = {}
    prices: Prices | None = None


class Gate(Model):
    """No live case may fail the check; with `published_only`, none that the trust rules let by."""

    check: CheckName
    published_only: bool = False


class ChecksPolicy(Policy):
    """Up to `max_error_rate`, failed calls are a limitation rather than a lack of evidence."""

    zero_tolerance: list[Gate] = Field([], alias="zeroTolerance")
    max_error_rate: Annotated[float, Field(ge=0, lt=1)] = Field(0, alias="maxErrorRate")


def sliced(check: str, field: str, value: str) -> str:
    return f"{check}[{field}={value}]"


def split_metric(metric: str) -> tuple[str, str, str]:
    """The check, field and value that `sliced` joined. The last two are empty for a whole."""
    check, _, rest = metric.partition("[")
    field, _, value = rest.removesuffix("]").partition("=")
    return check, field, value
