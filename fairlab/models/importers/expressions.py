"""Convert expressions such as `np.log(x)` and `I(x^2)` to features. Nothing is executed."""

import ast
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from math import inf, isfinite

from fairlab.models.features import FUNCTIONS, Numeric

ColumnLookup = Callable[[str], str]
"""Returns the column that a name denotes, or raises `InputError`."""

_MAX_LENGTH = 500
_MAX_EXPONENT = 20


class UnsupportedSyntaxError(ValueError):
    """The text has a function or an operator for which there is no feature."""


@dataclass(frozen=True)
class Monomial:
    """`multiplier` times the product of `factors`."""

    multiplier: float
    factors: tuple[Numeric, ...] = ()

    def __mul__(self, other: "Monomial") -> "Monomial":
        return Monomial(self.multiplier * other.multiplier, self.factors + other.factors)

    def __pow__(self, exponent: float) -> "Monomial":
        is_integer = float(exponent).is_integer()
        # sqrt(x^2) is not x, and sqrt(x*y) is defined where sqrt(x)*sqrt(y) is not.
        is_simple = self.multiplier > 0 and [item.power for item in self.factors] in ([], [1])
        if not self.multiplier or abs(exponent) > _MAX_EXPONENT or not (is_integer or is_simple):
            raise UnsupportedSyntaxError
        factors = (replace(item, power=item.power * exponent) for item in self.factors)
        try:
            return Monomial(float(self.multiplier**exponent), tuple(factors))
        except OverflowError:
            raise UnsupportedSyntaxError from None


def parse_syntax(text: str) -> ast.expr:
    """Return the syntax tree of a Python or R expression."""
    text = re.sub(r"`([^`]*)`|\^", lambda m: "**" if m[1] is None else f"Q({m[1]!r})", text)
    if len(text) > _MAX_LENGTH or "\\" in text:
        raise UnsupportedSyntaxError
    try:
        return ast.parse(text.strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError):
        raise UnsupportedSyntaxError from None


def get_function_name(node: ast.expr) -> str:
    """Return the name that `node` calls, without a numpy or pandas prefix, or "" if none."""
    if not isinstance(node, ast.Call):
        return ""
    return re.sub(r"^(np|numpy|pd|pandas|math)\.", "", ast.unparse(node.func))


def get_column_name(node: ast.expr) -> str | None:
    """Return the name that `node` consists of, if any. R allows a full stop in a name."""
    match node:
        case ast.Name() | ast.Attribute():
            return ast.unparse(node)
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
            return name
    return None


def parse_constant(node: ast.expr) -> float:
    """Return the value of a literal number, which may be infinite."""
    text = re.sub(r"np\.|numpy\.|math\.", "", ast.unparse(node))
    if not re.fullmatch(r"[-+]?([\d.]+(e[-+]?\d+)?|[Ii]nf)", text):
        raise UnsupportedSyntaxError
    return float(text)


def build_monomial(node: ast.expr, find_column: ColumnLookup) -> Monomial:
    """Convert a product, quotient or power of functions of single columns."""

    def convert_node(child: ast.expr) -> Monomial:
        return build_monomial(child, find_column)

    if (name := get_column_name(node)) is not None:
        return Monomial(1.0, (Numeric(find_column(name)),))
    match get_function_name(node), node:
        case _, ast.Constant() if isfinite(parse_constant(node)):
            return Monomial(parse_constant(node))
        case _, ast.UnaryOp(op=ast.USub(), operand=operand):
            return Monomial(-1.0) * convert_node(operand)
        case _, ast.BinOp(left=left, op=ast.Mult(), right=right):
            return convert_node(left) * convert_node(right)
        case _, ast.BinOp(left=left, op=ast.Div(), right=right):
            return convert_node(left) * convert_node(right) ** -1
        case (_, ast.BinOp(left=base, op=ast.Pow(), right=exponent)) | (
            "power",
            ast.Call(args=[base, exponent], keywords=[]),
        ):
            return convert_node(base) ** _get_constant(convert_node(exponent))
        case _, ast.BinOp(left=left, op=ast.Add() | ast.Sub() as operator, right=right):
            sign = Monomial(1.0 if isinstance(operator, ast.Add) else -1.0)
            return _add_constant(convert_node(left), sign * convert_node(right))
        case "I", ast.Call(args=[argument], keywords=[]):
            return convert_node(argument)
        case "square", ast.Call(args=[argument], keywords=[]):
            return convert_node(argument) ** 2
        case function, ast.Call(args=[argument], keywords=[]) if function in FUNCTIONS:
            return Monomial(1.0, (replace(_get_affine(convert_node(argument)), function=function),))
        case "minimum" | "pmin", ast.Call(args=[argument, high], keywords=[]):
            return _clip_input(convert_node(argument), -inf, parse_constant(high))
        case "maximum" | "pmax", ast.Call(args=[argument, low], keywords=[]):
            return _clip_input(convert_node(argument), parse_constant(low), inf)
        case "clip", ast.Call(args=[argument, low, high], keywords=[]):
            return _clip_input(convert_node(argument), parse_constant(low), parse_constant(high))
    raise UnsupportedSyntaxError


def _get_constant(monomial: Monomial) -> float:
    if monomial.factors:
        raise UnsupportedSyntaxError
    return monomial.multiplier


def _get_affine(monomial: Monomial) -> Numeric:
    """Return `monomial` as `scale * input + shift`."""
    match monomial.factors:
        case (Numeric(function=None, power=1) as factor,) if monomial.multiplier:
            multiplier = monomial.multiplier
            return replace(factor, scale=multiplier * factor.scale, shift=multiplier * factor.shift)
    raise UnsupportedSyntaxError


def _add_constant(left: Monomial, right: Monomial) -> Monomial:
    variable, constant = (left, right) if left.factors else (right, left)
    factor = _get_affine(variable)
    return Monomial(1.0, (replace(factor, shift=factor.shift + _get_constant(constant)),))


def _clip_input(monomial: Monomial, low: float, high: float) -> Monomial:
    """Express bounds on `scale * input + shift` as bounds on the input."""
    factor = _get_affine(monomial)
    low, high = sorted((bound - factor.shift) / factor.scale for bound in (low, high))
    clipped = replace(factor, low=max(factor.low, low), high=min(factor.high, high))
    if clipped.low >= clipped.high:
        raise UnsupportedSyntaxError
    return Monomial(1.0, (clipped,))
