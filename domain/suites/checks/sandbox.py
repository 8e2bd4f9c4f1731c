"""The part of Jinja that a template may use: fields, conditions, loops and a few filters.

A template can come from a stranger's bundle. It can call nothing and sees only JSON values, and its
work is counted in steps and characters, so that it stops at the same point on every machine.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from jinja2 import StrictUndefined, TemplateError, Undefined, UndefinedError, nodes, pass_context
from jinja2.runtime import Context, LoopContext
from jinja2.sandbox import SandboxedEnvironment

from evalledger.domain.errors import InputError
from evalledger.domain.suites.checks.templates import FIELD, Fields, field_of, missing_field
from evalledger.domain.suites.outputs import as_text

MAX_LENGTH = 100_000
MAX_DEPTH = 16
MAX_STEPS = 200_000
MAX_CHARACTERS = 20_000_000

_NODES = (
    *(nodes.Template, nodes.Output, nodes.TemplateData, nodes.If, nodes.For),
    *(nodes.Name, nodes.Const, nodes.List, nodes.Getattr, nodes.Getitem, nodes.Slice, nodes.Neg),
    *(nodes.Filter, nodes.Test, nodes.Compare, nodes.Operand),
    *(nodes.And, nodes.Or, nodes.Not, nodes.CondExpr),
)
_TESTS = ("defined", "undefined", "none", "string", "number", "mapping")
_LOOP_FIELDS = ("index", "index0", "first", "last", "length")
# No template can spell these names.
_BUDGET, _KEEP, _COUNT, _WEIGH = "<budget>", "<keep>", "<count>", "<weigh>"
_BRACE_BEFORE_FIELD = re.compile(r"\{(?=" + FIELD.pattern + ")", FIELD.flags)
# Stand-ins. That of a carriage return must be white space too, and that of a brace must not.
_SPACES, _MARKS = range(0x2000, 0x200B), range(0xFDD0, 0xFDF0)


class _Budget:
    def __init__(self) -> None:
        self.steps = self.characters = 0
        self.kept: Any = None

    def spend(self, steps: int, characters: int) -> None:
        self.steps += steps
        self.characters += characters
        if self.steps > MAX_STEPS or self.characters > MAX_CHARACTERS:
            raise InputError(
                "TEMPLATE_TOO_COSTLY",
                f"a template takes over {MAX_STEPS:,} steps or {MAX_CHARACTERS:,} characters",
                "Loop less, or put the finished text in the dataset.",
            )


def _defined(value: Any) -> Any:
    if isinstance(value, Undefined):
        value._fail_with_undefined_error()
    return value


def _text(value: Any) -> str:
    return as_text(_defined(value))


@pass_context
def _weigh(context: Context, value: Any) -> Any:
    context[_BUDGET].spend(0, len(_text(value)))
    return value


@pass_context
def _count(context: Context, members: Any, weight: int) -> Any:
    context[_BUDGET].spend((len(members) + 1) * weight, 0)
    return members


@pass_context
def _keep(context: Context, value: Any) -> str:
    context[_BUDGET].kept = _defined(value)
    return ""


@pass_context
def _join(context: Context, members: Any, separator: str = "") -> str:
    context[_BUDGET].spend(len(members), len(members) * len(separator))
    return separator.join(map(_text, members))


_FILTERS: dict[str, Callable[..., Any]] = {
    "default": lambda value, other="": other if isinstance(value, Undefined) else value,
    "first": lambda members: members[0],
    "join": _join,
    "last": lambda members: members[-1],
    "length": len,
    "lower": lambda value: _text(value).lower(),
    "split": lambda value, separator=None: _text(value).split(separator),
    "tojson": lambda value: as_text([_defined(value)])[1:-1],
    "trim": lambda value: _text(value).strip(),
    "upper": lambda value: _text(value).upper(),
}


class _Context(Context):
    def resolve_or_missing(self, key: str) -> Any:
        return super().resolve_or_missing(key if key in self.parent else key.lower())


class _Environment(SandboxedEnvironment):
    context_class = _Context

    def getitem(self, obj: Any, argument: Any) -> Any:
        if isinstance(obj, LoopContext) and argument in _LOOP_FIELDS:
            return getattr(obj, argument)
        try:
            return field_of(obj, argument) if isinstance(obj, dict) else obj[argument]
        except (LookupError, TypeError):
            return self.undefined(f"there is no field {str(argument)[:80]!r}")

    def getattr(self, obj: Any, attribute: str) -> Any:
        return self.getitem(obj, attribute)


_ENVIRONMENT = _Environment(
    undefined=StrictUndefined,
    finalize=pass_context(lambda context, value: _text(value)),
    keep_trailing_newline=True,
    optimized=False,
)
_ENVIRONMENT.globals = {}
_ENVIRONMENT.filters = {**_FILTERS, _COUNT: _count, _WEIGH: _weigh, _KEEP: _keep}


def _walk(node: nodes.Node, depth: int = 0) -> Iterator[nodes.Node]:
    if depth > MAX_DEPTH:
        raise ValueError(f"it is nested deeper than {MAX_DEPTH} levels")
    yield node
    for child in node.iter_child_nodes():
        yield from _walk(child, depth + 1)


def _through(name: str, node: nodes.Node, *arguments: int) -> nodes.Filter:
    return nodes.Filter(node, name, list(map(nodes.Const, arguments)), [], None, None, lineno=1)


def _copies(node: nodes.Filter | nodes.Getitem) -> bool:
    if isinstance(node, nodes.Filter):
        return node.name != "default"
    return isinstance(node.arg, nodes.Slice)


def _meter(node: nodes.Node) -> None:
    """Refuse a node that is not allowed, and make one that can do much work pay for it."""
    if not isinstance(node, _NODES) or getattr(node, "recursive", False):
        raise ValueError(f"{type(node).__name__} is not allowed in a template")
    allowed = _FILTERS if isinstance(node, nodes.Filter) else _TESTS
    if isinstance(node, nodes.Filter | nodes.Test) and node.name not in allowed:
        raise ValueError(f"{node.name!r} is not one of: {', '.join(allowed)}")
    if isinstance(node, nodes.For):
        node.iter = _through(_COUNT, node.iter, 1 + sum(1 for _ in node.find_all(nodes.Node)))
    elif isinstance(node, nodes.Filter | nodes.Getitem) and node.node and _copies(node):
        node.node = _through(_WEIGH, node.node)
    elif isinstance(node, nodes.Operand):
        node.expr = _through(_WEIGH, node.expr)
    elif isinstance(node, nodes.CondExpr):
        node.expr2 = node.expr2 or nodes.Const("")
    elif isinstance(node, nodes.List):
        node.items = [_through(_WEIGH, item) for item in node.items]


def _stand_in(candidates: range, source: str) -> str:
    for code in candidates:
        if chr(code) not in source and f"u{code:x}" not in source.lower():
            return chr(code)
    raise ValueError("it has too many kinds of unusual characters")


def _parse(source: str) -> nodes.Template:
    """Text stays as written. Jinja would turn CR into LF, and read `{{{ a }}}` as a mapping."""
    if "\r" not in source and not _BRACE_BEFORE_FIELD.search(source):
        return _ENVIRONMENT.parse(source)
    carriage_return, brace = _stand_in(_SPACES, source), _stand_in(_MARKS, source)
    tree = _ENVIRONMENT.parse(_BRACE_BEFORE_FIELD.sub(brace, source).replace("\r", carriage_return))
    for node in _walk(tree):
        if isinstance(node, nodes.TemplateData):
            node.data = node.data.replace(carriage_return, "\r").replace(brace, "{")
        elif isinstance(node, nodes.Const) and isinstance(node.value, str):
            # A line end in a quoted string is LF, as Jinja has it. The escape `\r` gives CR.
            node.value = re.sub(f"{carriage_return}\n?", "\n", node.value).replace(brace, "{")
    return tree


def _free_self() -> nodes.For:
    """Jinja takes `self` for the template, unless it sees the name bound first, as by this loop."""
    return nodes.For(nodes.Name("self", "store"), nodes.List([]), [], [], None, False, lineno=1)


def _sole_output(tree: nodes.Template) -> nodes.Output | None:
    match tree.body:
        case [nodes.Output(nodes=[only]) as output] if not isinstance(only, nodes.TemplateData):
            return output
    return None


def _bad_template(problem: object) -> InputError:
    return InputError(
        "BAD_TEMPLATE",
        f"the template is not usable: {problem}",
        'A template has {{ field }}, {{ case["two words"] }}, {% if %}, {% for %} and filters. '
        "It cannot call or calculate.",
    )


def sandboxed(source: str) -> Callable[[Fields], Any]:
    try:
        if len(source) > MAX_LENGTH:
            raise ValueError(f"it is over {MAX_LENGTH:,} characters long")
        tree = _parse(source)
        for node in list(_walk(tree)):
            _meter(node)
        if sole := _sole_output(tree):
            sole.nodes = [_through(_KEEP, sole.nodes[0])]
        tree.body.insert(0, _free_self())
        template = _ENVIRONMENT.from_string(tree.set_environment(_ENVIRONMENT))  # type: ignore[arg-type]
    except (TemplateError, ValueError, SyntaxError, RecursionError) as error:
        raise _bad_template(error) from error

    def run(fields: Fields) -> Any:
        budget, parts = _Budget(), []
        try:
            for part in template.generate({"case": fields, **fields, _BUDGET: budget}):
                budget.spend(0, len(part))
                parts.append(part)
            as_text(budget.kept)  # Raises unless it is a JSON value.
        except UndefinedError as error:
            raise missing_field(str(error), fields) from error
        except (TemplateError, TypeError, ValueError, LookupError, AttributeError) as error:
            raise _bad_template(f"a value does not fit its use ({type(error).__name__})") from error
        return budget.kept if sole else "".join(parts)

    return run
