"""Derived metrics, as far as they are plain arithmetic. Nothing is ever executed."""

import ast
import math
import operator
from collections.abc import Callable, Mapping

_LONGEST = 200
_OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
}


def evaluate(formula: str, values: Mapping[str, float]) -> float | None:
    """None for anything but numbers, the names in `values`, brackets and `+ - * / ^`."""

    def value_of(node: ast.expr) -> float:
        match node:
            case ast.Constant(value=int() | float() as number):
                return float(number)
            case ast.Name(id=name):
                return values[name]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -value_of(operand)
            case ast.BinOp(left=left, op=op, right=right):
                return _OPERATORS[type(op)](value_of(left), value_of(right))
        raise ValueError(formula)

    if len(formula) > _LONGEST or "#" in formula:
        return None
    try:
        value = value_of(ast.parse(formula.strip().replace("^", "**"), mode="eval").body)
    except (ArithmeticError, KeyError, SyntaxError, ValueError):
        return None
    return value if math.isfinite(value) else None
