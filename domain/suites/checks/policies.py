"""Holding a policy to the dataset and the plan that it is about to be run on."""

from collections.abc import Iterable, Mapping, Sequence

from evalledger.domain.errors import InputError, some_of
from evalledger.domain.policy import Policy
from evalledger.domain.suites.checks.documents import split_metric
from evalledger.domain.suites.checks.figures import Catalogue
from evalledger.domain.suites.checks.figures.classes import OfClass
from evalledger.domain.suites.checks.groups import WHOLE, Slice


def check_cases(
    policy: Policy,
    catalogue: Catalogue,
    classes: Mapping[str, Sequence[str]],
    slices: Iterable[Slice],
) -> None:
    """Every class and slice that a threshold names must occur. `slices` is read only if needed."""
    unseen = {}
    for name in (each.metric for each in policy.thresholds):
        figure = catalogue.find(name)
        if isinstance(figure, OfClass) and figure.argument not in classes[figure.check.name]:
            raise InputError(
                "UNKNOWN_METRIC",
                f"the threshold on {name} names no class of {figure.check.name}",
                f"The classes are {some_of(list(classes[figure.check.name]), 20)}.",
            )
        unseen[figure.slice if figure else split_metric(name)[1:]] = name
    unseen.pop(WHOLE, None)
    for key in slices if unseen else ():
        unseen.pop(key, None)
        if not unseen:
            break
    if unseen:
        raise InputError(
            "UNKNOWN_METRIC",
            f"no live case is in the slice of {min(unseen.values())}",
            "Correct the threshold, or add such cases.",
        )


def check_repeats(policy: Policy, catalogue: Catalogue, repeats: int) -> None:
    for figure in filter(None, (catalogue.find(each.metric) for each in policy.thresholds)):
        if figure.least_repeats > repeats:
            raise InputError(
                "BAD_USAGE",
                f"the policy limits {figure.name}, which needs {figure.argument} repeats of a case",
                f"Give --repeat {figure.argument}, or more.",
            )
