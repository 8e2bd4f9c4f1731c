"""Checks on what an agent did on the way to its answer."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, JsonValue

from evalledger.domain.documents import parse_json
from evalledger.domain.errors import InputError
from evalledger.domain.events import Result
from evalledger.domain.suites.checks.kinds.base import Check, listed
from evalledger.domain.suites.checks.templates import Fields, check_syntax, evaluate
from evalledger.domain.suites.outputs import excerpt
from evalledger.domain.trials import Step

MAX_UNORDERED_CALLS = 200
_SHAPE = 'A call is a name, or a table such as { name = "lookup", arguments = { id = 7 } }.'


class StepCheck(Check):
    """`apply` is given the trial's steps in place of its output."""

    field: None = None
    extract: None = None
    trust: Literal[False] = False

    @property
    def reads_steps(self) -> bool:
        return True

    def is_broken_by(self, steps: Sequence[Step], expectation: Any) -> bool:
        """Whether these steps fail the check whatever might have followed them."""
        raise NotImplementedError

    def detail(self, steps: Sequence[Step], expectation: Any) -> dict[str, Any]:
        """What a failure shows."""
        raise NotImplementedError


class _Call(NamedTuple):
    """`arguments` are None where any will do."""

    name: str
    arguments: Any

    def __str__(self) -> str:
        return self.name if self.arguments is None else f"{self.name} {excerpt(self.arguments)}"


class _Wanted(NamedTuple):
    expected: list[_Call] | None
    forbidden: list[_Call]


def _filled(setting: Any, case: Fields | None) -> Any:
    """With no case, it only checks the syntax of each template."""
    if isinstance(setting, dict):
        return {name: _filled(member, case) for name, member in setting.items()}
    if isinstance(setting, list):
        return [_filled(member, case) for member in setting]
    if case is None:
        check_syntax(setting)
        return setting
    return evaluate(setting, case)


def _is_template(value: Any) -> bool:
    return isinstance(value, str) and ("{{" in value or "{%" in value)


def _call(key: str, given: Any) -> _Call:
    if isinstance(given, dict) and isinstance(given.get("function"), dict):
        given = given["function"]
    members = given if isinstance(given, dict) else {"name": given}
    name, arguments = members.get("name"), members.get("arguments")
    if unknown := members.keys() - {"name", "arguments"}:
        raise InputError("BAD_CHECK", f"a call in {key} has the key {min(unknown)!r}", _SHAPE)
    if not isinstance(name, str) or len(name.split()) != 1 or {*name} & {*",;[]{}"}:
        raise InputError("BAD_CHECK", f"a call in {key} is not named by one word", _SHAPE)
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = parse_json(arguments)
    if not isinstance(arguments, dict | None):
        raise InputError("BAD_CHECK", f"the arguments of {name} in {key} are not a table", _SHAPE)
    return _Call(name.strip(), arguments)


def _calls(key: str, value: Any) -> list[_Call]:
    """A table's cell holds a list as JSON or as names between commas, and none as nothing."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        try:
            value = parse_json(value)
        except ValueError:
            raise InputError("BAD_CHECK", f"{key} is not valid JSON", _SHAPE) from None
    elif isinstance(value, str):
        value = [name for name in value.split(",") if name.strip()]
    return [_call(key, each) for each in listed(value)]


def _same(found: Any, wanted: Any) -> bool:
    """As JSON values. Text stands for the value that it spells, as a table holds nothing else."""
    if isinstance(wanted, str) and not isinstance(found, str):
        with suppress(ValueError):
            wanted = parse_json(wanted)
    if isinstance(found, dict) and isinstance(wanted, dict):
        return found.keys() == wanted.keys() and all(_same(found[n], wanted[n]) for n in wanted)
    if isinstance(found, list) and isinstance(wanted, list):
        return len(found) == len(wanted) and all(map(_same, found, wanted))
    return bool(found == wanted) and isinstance(found, bool) == isinstance(wanted, bool)


def _has(arguments: Any, wanted: dict[str, Any]) -> bool:
    return isinstance(arguments, dict) and all(
        name in arguments and _same(arguments[name], value) for name, value in wanted.items()
    )


def _is_forbidden(call: _Call, rule: _Call) -> bool:
    """Arguments that cannot be read may be the forbidden ones."""
    if call.name != rule.name:
        return False
    return not isinstance(call.arguments, dict) or _has(call.arguments, rule.arguments or {})


def _has_one_each(choices: list[list[int]]) -> bool:
    """Whether every list can have one of its numbers to itself, by augmenting paths."""
    holders: dict[int, int] = {}

    def place(seeker: int, tried: set[int]) -> bool:
        for choice in sorted(choices[seeker], key=holders.__contains__):
            if choice not in tried:
                tried.add(choice)
                if choice not in holders or place(holders[choice], tried):
                    holders[choice] = seeker
                    return True
        return False

    return all(place(seeker, set()) for seeker in range(len(choices)))


class ToolCalls(StepCheck):
    """A call counts whether or not it worked. Expecting an empty list means that none is made."""

    kind: Literal["tool_calls"]
    expected: JsonValue = None
    order: Literal["exact", "in_order", "any"] = "in_order"
    exact_arguments: bool = False
    forbidden: JsonValue = None
    ignore: list[str] = []

    def _stated(self, key: str) -> list[_Call]:
        """The calls that the setting names itself, leaving aside what a case fills in."""
        setting = getattr(self, key)
        if setting is None or _is_template(setting):
            return []
        if isinstance(setting, str):
            return _calls(key, setting)
        members = (each if isinstance(each, dict) else {"name": each} for each in listed(setting))
        return [
            _call(key, each | {"arguments": None} if _is_template(each.get("arguments")) else each)
            for each in members
            if not _is_template(each.get("name"))
        ]

    def named_tools(self) -> set[str]:
        return {call.name for key in ("expected", "forbidden") for call in self._stated(key)}

    def check_settings(self) -> None:
        if self.expected is None and not self.forbidden:
            raise InputError(
                "BAD_CHECK",
                "it has neither expected nor forbidden",
                'Add expected = ["lookup"], or forbidden = ["delete"].',
            )
        _filled([self.expected, self.forbidden], None)
        if ignored := self.named_tools() & set(self.ignore):
            problem = f"{min(ignored)} is in ignore, and is also checked"
            raise InputError("BAD_CHECK", problem, "Take it out of ignore.")

    def expectation(self, case: Fields) -> _Wanted:
        expected, forbidden = (
            None if setting is None else _calls(key, _filled(setting, case))
            for key, setting in (("expected", self.expected), ("forbidden", self.forbidden))
        )
        if self.order == "any" and len(expected or ()) > MAX_UNORDERED_CALLS:
            problem = f'with order = "any", expected has at most {MAX_UNORDERED_CALLS} calls'
            raise InputError("BAD_CHECK", problem, 'Use order = "in_order".')
        return _Wanted(expected, forbidden or [])

    def _made(self, steps: Sequence[Step]) -> list[_Call]:
        tools = (step.content for step in steps if step.kind == "tool")
        return [_Call(str(each.get("name")), each.get("arguments")) for each in tools]

    def _fits(self, call: _Call, wanted: _Call) -> bool:
        if call.name != wanted.name or wanted.arguments is None:
            return call.name == wanted.name
        return (_same if self.exact_arguments else _has)(call.arguments, wanted.arguments)

    def _is_met(self, made: list[_Call], expected: list[_Call], order: str) -> bool:
        if order == "exact" or not expected:
            return len(made) == len(expected) and all(map(self._fits, made, expected))
        if order == "in_order":
            rest = iter(made)
            return all(any(self._fits(call, wanted) for call in rest) for wanted in expected)
        fitting = ([n for n, call in enumerate(made) if self._fits(call, w)] for w in expected)
        return _has_one_each([each[: len(expected)] for each in fitting])

    def _fault(self, made: list[_Call], expected: list[_Call]) -> str:
        spare = [call.name for call in made]
        for wanted in expected:
            if wanted.name not in spare:
                return "TOOL_NOT_CALLED"
            spare.remove(wanted.name)
        if spare and (self.order == "exact" or not expected):
            return "TOOL_NOT_EXPECTED"
        if all(any(self._fits(call, wanted) for call in made) for wanted in expected):
            return "WRONG_ARGUMENTS" if self.order == "any" else "WRONG_ORDER"
        return "WRONG_ARGUMENTS"

    def is_broken_by(self, steps: Sequence[Step], expectation: _Wanted) -> bool:
        rules = expectation.forbidden
        return any(_is_forbidden(call, rule) for call in self._made(steps) for rule in rules)

    def apply(self, value: Sequence[Step], expectation: _Wanted) -> Result:
        if self.is_broken_by(value, expectation):
            return self.result(False, "FORBIDDEN_TOOL")
        made = [call for call in self._made(value) if call.name not in self.ignore]
        if expectation.expected is None or self._is_met(made, expectation.expected, self.order):
            return self.result(True, "")
        return self.result(False, self._fault(made, expectation.expected))

    def detail(self, steps: Sequence[Step], expectation: _Wanted) -> dict[str, Any]:
        lists = {
            "expected": expectation.expected,
            "forbidden": expectation.forbidden or None,
            "called": self._made(steps),
        }
        return {
            name: excerpt(", ".join(map(str, calls)) or "no tool")
            for name, calls in lists.items()
            if calls is not None
        }


class StepLimit(StepCheck):
    """A step is one turn of the model's or one tool call. `count` can keep to either."""

    kind: Literal["steps"]
    max: Annotated[int, Field(ge=0)]
    count: Literal["all", "turns", "tool_calls"] = "all"

    def check_settings(self) -> None:
        if self.max == 0 and self.count != "tool_calls":
            raise InputError(
                "BAD_CHECK",
                "max is 0, and every answer takes a step",
                'Raise it, or add count = "tool_calls".',
            )

    def _taken(self, steps: Sequence[Step]) -> int:
        calls = sum(step.kind == "tool" for step in steps)
        return {"all": len(steps), "turns": len(steps) - calls, "tool_calls": calls}[self.count]

    def is_broken_by(self, steps: Sequence[Step], expectation: Any) -> bool:
        return self._taken(steps) > self.max

    def apply(self, value: Sequence[Step], expectation: Any) -> Result:
        return self.result(not self.is_broken_by(value, expectation), "TOO_MANY_STEPS")

    def detail(self, steps: Sequence[Step], expectation: Any) -> dict[str, Any]:
        return {"expected": f"at most {self.max}", "taken": self._taken(steps)}
