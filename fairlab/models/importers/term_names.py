"""Parse the name of a coefficient, as patsy, formulaic, R, SAS or a person writes it."""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import inf

from fairlab.core.errors import InputError
from fairlab.core.rows import normalize_name
from fairlab.data.parsing.resolver import ColumnResolver
from fairlab.models.features import Bin, Bins, Indicator, Interval, Numeric
from fairlab.models.importers.bins import parse_interval
from fairlab.models.importers.expressions import (
    Monomial,
    UnsupportedSyntaxError,
    build_monomial,
    get_column_name,
    get_function_name,
    parse_constant,
    parse_syntax,
)

_INTERCEPTS = {
    *("intercept", "(intercept)", "const", "constant", "cons", "bias"),
    *("base", "basepoints", "basescore", "baserate", "basepremium"),
}
_SEPARATORS = (("=", ""), ("[T.", "]"), ("[", "]"), ("_", ""), (":", ""), ("", ""))
_FACTOR_FUNCTIONS = {"C", "factor", "as.factor", "as.character", "relevel"}
_CALL_START = re.compile(r"[\w.]+\(")
_QUOTED = r"'[^']*'|\"[^\"]*\"|`[^`]*`"


@dataclass(frozen=True)
class BinIndicator:
    """1 in the bin `index` of `bins`, which `cut` or a comparison defines."""

    bins: Bins
    index: int


Factor = Numeric | Indicator | BinIndicator


@dataclass(frozen=True)
class ParsedName:
    """The column of a coefficient: `multiplier` times the product of `factors`."""

    factors: tuple[Factor, ...] = ()
    multiplier: float = 1.0
    is_formula: bool = False
    """Whether a level is in formula syntax, under which a missing value has no prediction."""


class NameParser:
    """Matches the names in the model `source` to the `columns` of the table `table_name`."""

    def __init__(self, columns: Sequence[str], table_name: str, source: str) -> None:
        self.resolver = ColumnResolver(columns, table_name)
        self.source = source
        # R and SAS replace the punctuation and spaces of a name: `a-b` is `a.b` or `a_b`.
        self._columns_by_alias: dict[str, list[str]] = {}
        for column in self.resolver.names:
            for alias in {re.sub(r"[^\w.]", ".", column), re.sub(r"\W", "_", column)} - {column}:
                self._columns_by_alias.setdefault(alias.casefold(), []).append(column)
        self._prefixes = sorted([*self.resolver.names, *self._columns_by_alias], key=len)[::-1]

    def match_column(self, name: str) -> str | None:
        """Return the one column that `name` denotes, if there is one."""
        matches = self.resolver.find_matches(name) or self._columns_by_alias.get(
            name.casefold(), []
        )
        return matches[0] if len(matches) == 1 else None

    def find_column(self, name: str) -> str:
        """Return the column that `name` denotes, or raise `InputError`."""
        if (column := self.match_column(name)) is not None:
            return column
        self.resolver.resolve_name(name, self.source)
        raise InputError(self.resolver.problems.pop())

    def is_intercept(self, name: str) -> bool:
        return normalize_name(name) in _INTERCEPTS

    def parse_name(self, name: str) -> ParsedName:
        """Parse a name that includes its levels. An intercept has no factors."""
        if self.match_column(name) is None and self.is_intercept(name):
            return ParsedName()
        parts = [name] if self.match_column(name) else _split_interaction(name)
        try:
            try:
                parsed = list(map(self._parse_factor, parts))
            except InputError:
                if len(parts) == 1 or any(map(_CALL_START.match, parts)) or "]:" in name:
                    raise
                parsed = [self._parse_factor(name)]  # `column:level`, or a level with a colon
            factors = tuple(factor for item in parsed for factor in item.factors)
            has_bins = any(isinstance(factor, BinIndicator) for factor in factors)
            if not factors or (has_bins and len(factors) > 1):
                raise UnsupportedSyntaxError
        except UnsupportedSyntaxError:
            raise InputError(
                f"{self.source}: cannot compute the term {name!r} from its name. Add it to the "
                "data as a column of that name, or pass the fitted model to fairlab.find_proxies."
            ) from None
        multiplier = 1.0
        for item in parsed:
            multiplier *= item.multiplier
        return ParsedName(factors, multiplier, any(item.is_formula for item in parsed))

    def _parse_factor(self, text: str) -> ParsedName:
        if column := self.match_column(text.strip("`") if text.count("`") == 2 else text):
            return ParsedName((Numeric(column),))
        if quoted := re.fullmatch(r"`([^`]+)`(.+)", text):
            return self._build_level(self.find_column(quoted[1]), quoted[2])
        prefixes = [item for item in self._prefixes if text.casefold().startswith(item.casefold())]
        call = _CALL_START.match(text)
        # After a column's name, a parenthesis starts a level: `age_band(30,60]`.
        if call and not any(len(prefix) >= call.end() - 1 for prefix in prefixes):
            return self._parse_call(text)
        for prefix in prefixes:
            rest = text[len(prefix) :]
            if rest.startswith("(") and parse_interval(rest) is None and call:
                return self._parse_call(text)
            if rest and (column := self.match_column(text[: len(prefix)])):
                if match := re.fullmatch(r" ?(?:\^|\*\*) ?(\d)", rest):
                    return ParsedName((Numeric(column, power=float(match[1])),))
                return self._build_level(column, rest)
        return ParsedName((Numeric(self.find_column(re.split(r"\[|=", text)[0] or text)),))

    def _build_level(self, column: str, suffix: str) -> ParsedName:
        level = _parse_level(suffix)
        if not level:
            raise UnsupportedSyntaxError
        return ParsedName((Indicator(column, level),), is_formula=suffix.startswith("[T."))

    def _parse_call(self, text: str) -> ParsedName:
        end = next((index + 1 for index in _find_top_level(text) if text[index] == ")"), None)
        if end is None:
            raise UnsupportedSyntaxError
        function, _, arguments = text[: end - 1].partition("(")
        suffix = text[end:]
        if function in _FACTOR_FUNCTIONS and (column := self.match_column(arguments)):
            return ParsedName(self._build_level(column, suffix).factors, is_formula=True)
        node = parse_syntax(text[:end])
        if function == "poly" and re.search(r"raw ?= ?T(RUE|rue)?\b", arguments):
            assert isinstance(node, ast.Call)
            if not node.args or not _parse_level(suffix).isdecimal():
                raise UnsupportedSyntaxError
            base = build_monomial(node.args[0], self.find_column)
            return _convert_monomial(base ** int(_parse_level(suffix)))
        if not suffix:
            return _convert_monomial(build_monomial(node, self.find_column))
        factor = self._parse_categorical(node, _parse_level(suffix))
        return ParsedName((factor,), is_formula=True)

    def _parse_categorical(self, node: ast.expr, level: str) -> Indicator | BinIndicator:
        if (name := get_column_name(node)) is not None:
            return Indicator(self.find_column(name), level)
        function = get_function_name(node)
        match node:
            case ast.Call(args=[argument, *_]) if function in (*_FACTOR_FUNCTIONS, "I"):
                # Under any other contrast, a coefficient is not that of one level.
                if re.search(r"\b(Sum|Poly|Diff|Helmert|contr\.(?!treat))", ast.unparse(node)):
                    raise UnsupportedSyntaxError
                return self._parse_categorical(argument, level)
            case ast.Call(args=[argument, *_]) if function == "cut":
                return _build_cut_indicator(self._get_column(argument), node, level)
            case ast.Compare(left=left, ops=[ast.Eq()], comparators=[ast.Constant(value=value)]):
                if level.casefold() == "true":
                    return Indicator(self._get_column(left), str(value))
            case ast.Compare(left=left, ops=[operator], comparators=[right]):
                column = self._get_column(left)
                return _build_comparison(column, operator, parse_constant(right), level)
        raise UnsupportedSyntaxError

    def _get_column(self, node: ast.expr) -> str:
        if (name := get_column_name(node)) is None:
            raise UnsupportedSyntaxError
        return self.find_column(name)


def _convert_monomial(monomial: Monomial) -> ParsedName:
    return ParsedName(monomial.factors, monomial.multiplier)


def _find_top_level(text: str) -> list[int]:
    """Return the indices of the characters that leave no bracket or quote open."""
    indices = []
    depth = 0
    # A quote only opens inside a call: elsewhere it is an apostrophe in a level.
    for match in re.finditer(rf"(?<=[(=, ])(?:{_QUOTED})|`[^`]*`|.", text, re.S):
        depth += (match[0] in "([") - (match[0] in ")]")
        if depth == 0:
            indices.append(match.start())
    return indices


def _split_interaction(name: str) -> list[str]:
    colons = [index for index in _find_top_level(name) if name[index] in ":*"]
    colons = [index for index in colons if "**" not in name[max(index - 1, 0) : index + 2]]
    return [name[start + 1 : end].strip() for start, end in pairwise([-1, *colons, len(name)])]


def _parse_level(suffix: str) -> str:
    """Return the level in the text that follows a column's name."""
    if (interval := parse_interval(suffix)) and suffix[0] == "[" and interval.low < interval.high:
        return suffix
    for opening, closing in _SEPARATORS:
        if suffix.casefold().startswith(opening.casefold()) and suffix.endswith(closing):
            return suffix[len(opening) :].removesuffix(closing).strip()
    return ""


def _build_interval_bins(column: str, intervals: Sequence[Interval]) -> Bins:
    def format_interval(item: Interval) -> str:
        opening = "[" if item.includes_low and item.low > -inf else "("
        closing = "]" if item.includes_high and item.high < inf else ")"
        return f"{opening}{item.low:.15g}, {item.high:.15g}{closing}"

    return Bins(column, tuple(Bin(format_interval(item), (item,)) for item in intervals))


def _build_comparison(column: str, operator: ast.cmpop, bound: float, level: str) -> BinIndicator:
    if not isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
        raise UnsupportedSyntaxError
    if level.casefold() not in ("true", "false"):
        raise UnsupportedSyntaxError
    bound_is_below = isinstance(operator, ast.LtE | ast.Gt)
    below = Interval(-inf, bound, True, bound_is_below)
    above = Interval(bound, inf, not bound_is_below, True)
    is_above = isinstance(operator, ast.Gt | ast.GtE) == (level.casefold() == "true")
    return BinIndicator(_build_interval_bins(column, [below, above]), int(is_above))


def _build_cut_indicator(column: str, node: ast.Call, level: str) -> BinIndicator:
    """Take the edges from the call, since R and pandas round those in `level`."""
    keywords = {keyword.arg: keyword.value for keyword in node.keywords}
    breaks = node.args[1] if len(node.args) == 2 else keywords.get("breaks", keywords.get("bins"))
    match breaks:
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Call(ast.Name(id="c"), items):
            edges = sorted(map(parse_constant, items))
        case _:
            raise UnsupportedSyntaxError
    stated = parse_interval(level)
    if stated is None or len(edges) < 2 or set(keywords) - {"breaks", "bins", "right"}:
        raise UnsupportedSyntaxError
    intervals = [
        Interval(low, high, stated.includes_low, stated.includes_high)
        for low, high in pairwise(edges)
    ]

    def is_near(edge: float, rounded: float) -> bool:
        return edge == rounded or abs(edge - rounded) <= 0.005 * abs(rounded) < inf

    indices = [
        index
        for index, item in enumerate(intervals)
        if is_near(item.low, stated.low) and is_near(item.high, stated.high)
    ]
    indices = [index for index in indices if intervals[index] == stated] or indices
    if len(indices) != 1:
        raise UnsupportedSyntaxError
    return BinIndicator(_build_interval_bins(column, intervals), indices[0])
