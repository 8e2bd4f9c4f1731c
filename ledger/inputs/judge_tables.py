"""A suite file's `[judge]`, and the private keys of its checks, as the document that is pinned."""

from typing import Any, Literal

from evalledger.domain.errors import InputError
from evalledger.domain.identity import Api
from evalledger.domain.model import Model, Name, validated
from evalledger.domain.suites.checks import grading
from evalledger.domain.suites.checks.kinds.base import Check
from evalledger.domain.suites.checks.kinds.judged import Judged
from evalledger.domain.suites.checks.templates import check_syntax
from evalledger.providers.endpoints import host_of
from evalledger.providers.sampling import Sampling

_HINT = 'A rubric is text. A question is a template such as "{{ question }}", or false.'


class JudgeTable(Model):
    endpoint: str
    api: Api = "chat"
    model: Name
    expect_model: Name | None = None
    structured_output: bool = True
    sampling: Sampling = {}


class Rubric(Model):
    """`question` is a template in place of the usual one, or false for none."""

    rubric: str
    question: str | Literal[False] | None = None


def take_rubric(table: dict[str, Any], judge: JudgeTable | None) -> Rubric:
    """Leaves in the check's table what is public."""
    if judge is None or "rubric" not in table:
        raise InputError(
            "BAD_SUITE",
            "it needs a rubric, and a [judge] table with an endpoint and a model",
            "Add whichever is missing.",
        )
    private = {name: table.pop(name) for name in Rubric.model_fields if name in table}
    rubric = validated(Rubric, private, "BAD_SUITE", _HINT)
    check_syntax([rubric.rubric, rubric.question])
    table["model"] = judge.expect_model or judge.model
    return rubric


def _asking(table: JudgeTable, scale: list[int] | None = None) -> dict[str, Any]:
    form = {"response_format": grading.response_format(scale)} if table.structured_output else {}
    return {"system": grading.instructions(scale), "sampling": form | table.sampling}


def judge_document(
    table: JudgeTable | None, rubrics: dict[str, Rubric], checks: list[Check]
) -> dict[str, Any] | None:
    """Its `checks` hold what differs for one check, and are left out where nothing does."""
    if table is None or not rubrics:
        return None
    own = {}
    for check in checks:
        if isinstance(check, Judged):
            question = rubrics[check.name].model_dump(include={"question"}, exclude_none=True)
            if differs := (_asking(table, check.scale) if check.scale else {}) | question:
                own[check.name] = differs
    return {
        "host": host_of(table.endpoint),
        **({} if table.api == "chat" else {"api": table.api}),
        "model": table.model,
        **_asking(table),
        "rubrics": {name: each.rubric for name, each in rubrics.items()},
        **({"checks": own} if own else {}),
    }
