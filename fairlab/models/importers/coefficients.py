"""A model that is given as a table: coefficients, relativities or a scorecard's points."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING

from fairlab.core.errors import InputError, format_list, suggest_name
from fairlab.core.rows import MISSING_LEVEL
from fairlab.data.parsing.notation import normalize_label
from fairlab.data.readers.source import DataSource
from fairlab.models.additive import ModelInfo
from fairlab.models.features import UNSEEN_INDEX, Bin, Bins, Feature, Indicator, Numeric, Product
from fairlab.models.importers.cell_grid import read_cell_grid
from fairlab.models.importers.model_table import (
    ModelTable,
    TableLayout,
    TableRow,
    ValueScale,
    parse_model_table,
)
from fairlab.models.importers.scorecards import build_scorecard_bins
from fairlab.models.importers.term_names import BinIndicator, NameParser, ParsedName
from fairlab.models.linear import LinearModel
from fairlab.spec.types import Spec

if TYPE_CHECKING:
    from fairlab.data.dataset import Dataset

REFERENCE_LABEL = "(reference)"
_REFERENCE_MARKERS = ("?", "none")
"""Missing-value markers that pandas or R reads as labels, so that they can be reference levels."""

_FeatureEntry = tuple[Feature, list[float]]


@dataclass(frozen=True)
class _Coefficient:
    name: str
    parsed: ParsedName
    value: float


@dataclass(frozen=True)
class CoefficientTable:
    """A table whose names are not yet matched to columns. It is used whole or refused."""

    table: ModelTable

    @staticmethod
    def from_file(path: Path) -> "CoefficientTable":
        return CoefficientTable.from_source(DataSource(str(path), path))

    @staticmethod
    def from_source(source: DataSource) -> "CoefficientTable":
        return CoefficientTable(parse_model_table(read_cell_grid(source)))

    @staticmethod
    def from_mapping(info: ModelInfo, values: Mapping[str, float]) -> "CoefficientTable":
        """Return the table of the additive coefficients `values`, by name."""
        return CoefficientTable(ModelTable(info, [TableRow(*item) for item in values.items()]))

    def resolve_inputs(self, columns: Sequence[str], table_name: str) -> "TableModel":
        table = self.table
        source = table.info.source
        parser = NameParser(columns, table_name, source)
        _check_header(table, parser)
        named_rows, binned_rows = _group_binned_rows(table, parser)
        coefficients = _parse_coefficients(table, named_rows, parser)
        _check_duplicates(source, coefficients)
        _check_precision(table, named_rows, parser)
        entries: list[_FeatureEntry] = [
            *(build_scorecard_bins(table, *item) for item in binned_rows.items()),
            *_build_features(table, coefficients),
        ]
        if not entries:
            raise InputError(f"{source} lists no input. Give a row for each one.")
        if table.scale is None:
            raise InputError(
                f"{source}: all values are positive, and no heading says whether they are added or "
                "multiplied. Use the header name,coefficient if they are added, or "
                "name,relativity if they are multiplied."
            )
        intercept = sum(item.value for item in coefficients if not item.parsed.factors)
        model = LinearModel.from_features(table.info, entries, intercept)
        return TableModel(
            **{field.name: getattr(model, field.name) for field in fields(model)},
            level_uses=tuple(_list_level_uses(table, coefficients)),
        )


@dataclass(frozen=True)
class _LevelUse:
    """A level that a row of the table names, in the term of the columns `term`."""

    term: frozenset[str]
    indicator: Indicator
    is_zero: bool
    max_unlisted_levels: float
    """How many levels of its column may lack a row."""


@dataclass(frozen=True)
class TableModel(LinearModel):
    """A linear model that checks its table's levels against those of the data."""

    level_uses: tuple[_LevelUse, ...] = ()

    def reject_unlisted_levels(self, levels: Mapping[str, Collection[str]]) -> "TableModel":
        """Return the model without a reference level for each input that has too many unlisted.

        `levels` holds each input's labels in the data. The table does not say which of several
        unlisted levels is the reference, so none of them can be scored.
        """
        features = list(self.features)
        for index, feature in enumerate(features):
            if not isinstance(feature, Bins) or not feature.bins[-1].is_fallback:
                continue
            *listed, reference = feature.bins
            uses = [use for use in self.level_uses if use.indicator.input == feature.input]
            strict = replace(feature, bins=(*listed, replace(reference, is_fallback=False)))
            unlisted = {
                normalize_label(level)
                for level in levels.get(feature.input, ())
                if strict.find_level_bin(level) == UNSEEN_INDEX
            }
            if len(unlisted) > _get_unlisted_limit(uses):
                features[index] = strict
        return replace(self, features=tuple(features))

    def adapt_spec(self, spec: Spec) -> Spec:
        """Leave numeric types to inference: a binned column may hold its bins' labels."""
        return replace(super().adapt_spec(spec), numeric=spec.numeric)

    def check_dataset(self, dataset: "Dataset") -> None:
        source = self.info.source
        layout = dataset.layout
        for feature in self.features:
            if isinstance(feature, Numeric):
                term = layout.terms[layout.get_term_index(feature.input, "model")]
                if term.levels is not None:
                    raise InputError(
                        f"{source} gives {term.name!r} one coefficient, but the column holds "
                        f"labels. Give a row for each level, such as {term.name}="
                        f"{term.levels[-1]}, or map the labels to integers with "
                        "headers_integer_values."
                    )
        groups: dict[tuple[frozenset[str], str], list[_LevelUse]] = {}
        for use in self.level_uses:
            groups.setdefault((use.term, use.indicator.input), []).append(use)
        for (_, column), uses in groups.items():
            levels = layout.terms[layout.get_term_index(column, "model")].levels
            if levels is not None:
                self._check_levels(column, levels, uses)

    def _check_levels(self, column: str, levels: Sequence[str], uses: Sequence[_LevelUse]) -> None:
        source = self.info.source
        listed = Bins.from_levels(column, list(dict.fromkeys(use.indicator.level for use in uses)))
        indices = {level: listed.find_level_bin(level) for level in levels}
        matched = {listed.bins[index].label for index in indices.values() if index >= 0}
        for use in uses:
            level = use.indicator.level
            if level not in matched and not use.is_zero:
                raise InputError(
                    f"{source}: {column!r} has no level {level!r} in the rows used. "
                    f"{suggest_name(level, levels)} If no row has that level, remove its "
                    "coefficient. For another derived input, add a column to the data under the "
                    "model's name."
                )
        unlisted = [level for level in levels if indices[level] < 0 and level != MISSING_LEVEL]
        limit = _get_unlisted_limit(uses)
        if limit == 0 and unlisted:
            raise InputError(
                f"{source} has no row for {format_list(unlisted)} of {column!r}, and does not say "
                "how the class variable was coded. Add a row: its estimate is 0 under PARAM=REF, "
                "and minus the sum of the other levels' under PARAM=EFFECT, the default of PROC "
                "LOGISTIC. Or fit with PARAM=GLM, which lists every level."
            )
        if len(unlisted) > limit:
            raise InputError(
                f"{source} has no row for {format_list(unlisted)} of {column!r}, and only one can "
                "be the reference level. Add a row for each of the others, or drop their rows "
                "with a filter."
            )


def _get_unlisted_limit(uses: Sequence[_LevelUse]) -> float:
    return max((use.max_unlisted_levels for use in uses), default=inf)


def _infer_max_unlisted_levels(table: ModelTable, name: str, level: str) -> float:
    """A tool's complete output, and a treatment contrast, omit only the reference level."""
    if table.layout is TableLayout.SAS:
        return 0
    is_complete = table.has_standard_errors or f"[T.{level}]" in name
    return 1 if is_complete and "==" not in name else inf


def _check_precision(table: ModelTable, rows: Sequence[TableRow], parser: NameParser) -> None:
    """Refuse a rounded slope: unlike a level's, its error grows with the input."""
    for row in rows:
        if not row.is_imprecise or row.levels:
            continue
        if any(isinstance(factor, Numeric) for factor in parser.parse_name(row.name).factors):
            raise InputError(
                f"{table.info.source}: the coefficient of {row.name!r} is printed as "
                f"{row.value:.4f}, so rounding may have changed it by over 1%. Save the model at "
                "full precision, with result.params.to_csv in statsmodels or ODS OUTPUT in SAS."
            )


def _check_header(table: ModelTable, parser: NameParser) -> None:
    """Refuse a first row that names an input and has no number, such as `height,NA`."""
    name, text = table.doubtful_header or ("", "")
    try:
        is_coefficient = bool(name) and parser.parse_name(name) is not None
    except InputError:
        return
    if is_coefficient:
        raise InputError(
            f"{table.info.source}: the coefficient of {name!r} is {text!r}. Give a number or, if "
            "that row is a header, change it to name,coefficient."
        )


def _group_binned_rows(
    table: ModelTable, parser: NameParser
) -> tuple[list[TableRow], dict[str, list[TableRow]]]:
    """Return the rows that have no bin, and the others by column."""
    if table.layout is not TableLayout.BINS:
        return list(table.rows), {}
    named_rows = []
    binned_rows: dict[str, list[TableRow]] = {}
    binned_names = {row.name for row in table.rows if row.levels}
    for row in table.rows:
        if parser.is_intercept(row.name) and parser.match_column(row.name) is None:
            named_rows.append(row._replace(levels=()))
        elif row.name in binned_names:
            binned_rows.setdefault(parser.find_column(row.name), []).append(row)
        elif table.scale is ValueScale.POINTS:
            raise InputError(
                f"{table.info.source}: {row.name!r} has points but no bin. Give its bins or, for "
                "a constant, name the row 'Base points'."
            )
        else:
            named_rows.append(row)
    return named_rows, binned_rows


def _parse_coefficients(
    table: ModelTable, rows: Sequence[TableRow], parser: NameParser
) -> list[_Coefficient]:
    class_columns = {parser.match_column(row.name) for row in rows if row.levels}
    coefficients = []
    problems: list[str] = []
    for row in rows:
        try:
            parsed = parser.parse_name(row.name)
            if row.levels:
                parsed = _assign_sas_levels(table.info.source, row, parsed, class_columns)
        except InputError as error:
            problems += error.problems
            continue
        name = " ".join((row.name, *row.levels))
        coefficients.append(_Coefficient(name, parsed, row.value * parsed.multiplier))
    if problems:
        raise InputError(*dict.fromkeys(problems))
    return coefficients


def _assign_sas_levels(
    source: str, row: TableRow, parsed: ParsedName, class_columns: set[str | None]
) -> ParsedName:
    """Give the levels of `row`, in order, to the class variables of its effect."""
    factors = list(parsed.factors)
    columns = {i: item.input for i, item in enumerate(factors) if isinstance(item, Numeric)}
    if len(columns) != len(row.levels):
        columns = {index: name for index, name in columns.items() if name in class_columns}
    if len(columns) != len(row.levels):
        raise InputError(
            f"{source}: cannot tell which variables of {row.name!r} have the levels "
            f"{format_list(row.levels)}. Write that row's name as in age:region[North], and leave "
            "its levels blank."
        )
    for (index, column), level in zip(columns.items(), row.levels, strict=True):
        factors[index] = Indicator(column, level)
    return replace(parsed, factors=tuple(factors), is_formula=True)


def _check_duplicates(source: str, coefficients: Sequence[_Coefficient]) -> None:
    names: dict[tuple[str, ...], str] = {}
    for item in coefficients:
        factors = (
            replace(factor, level=normalize_label(factor.level))
            if isinstance(factor, Indicator)
            else factor
            for factor in item.parsed.factors
        )
        key = tuple(sorted(map(repr, factors)))
        if names.get(key) == item.name:
            raise InputError(f"{source} lists {item.name!r} twice. Keep one row for it.")
        if key in names:
            raise InputError(
                f"{source}: {names[key]!r} and {item.name!r} name the same coefficient. Keep one."
            )
        names[key] = item.name


def _build_features(
    table: ModelTable, coefficients: Sequence[_Coefficient]
) -> Iterator[_FeatureEntry]:
    """Yield the features in the order of the table. The levels of one column are one feature."""
    groups: dict[object, list[_Coefficient]] = {}
    numeric_columns = set()
    for item in coefficients:
        match item.parsed.factors:
            case (Indicator(input=column),):
                groups.setdefault(column, []).append(item)
            case (BinIndicator(bins=bins),):
                groups.setdefault(bins, []).append(item)
            case (Numeric(input=column),):
                numeric_columns.add(column)
                groups[item] = [item]
            case (_, _, *_):
                groups[item] = [item]
    for key, items in groups.items():
        factors = [factor for item in items for factor in item.parsed.factors]
        values = [item.value for item in items]
        if isinstance(key, Bins):
            indices = [factor.index for factor in factors if isinstance(factor, BinIndicator)]
            by_index = dict(zip(indices, values, strict=True))
            yield key, [by_index.get(index, 0.0) for index in range(len(key.bins))]
        elif isinstance(key, str):
            levels = [factor.level for factor in factors if isinstance(factor, Indicator)]
            is_formula = table.has_standard_errors or any(i.parsed.is_formula for i in items)
            if key in numeric_columns and levels == [MISSING_LEVEL]:
                continue  # without its fill value, rows where the input is missing are refused
            if key in numeric_columns and not any(item.parsed.is_formula for item in items):
                raise InputError(
                    f"{table.info.source} gives {key!r} a coefficient and also "
                    f"{format_list(item.name for item in items)}. Add a column to the data for "
                    "each derived input, under its name in the model."
                )
            listed = Bins.from_levels(key, levels).bins
            reference = Bin(
                label=REFERENCE_LABEL,
                levels=_REFERENCE_MARKERS,
                includes_missing=not is_formula,
                is_fallback=True,
            )
            yield Bins(key, (*listed, reference)), [*values, 0.0]
        else:
            plain = tuple(factor for factor in factors if not isinstance(factor, BinIndicator))
            first = plain[0]
            yield (
                first if len(plain) == 1 and isinstance(first, Numeric) else Product(plain),
                values,
            )


def _list_level_uses(
    table: ModelTable, coefficients: Sequence[_Coefficient]
) -> Iterator[_LevelUse]:
    for item in coefficients:
        factors = [f for f in item.parsed.factors if not isinstance(f, BinIndicator)]
        term = frozenset(factor.input for factor in factors)
        for factor in factors:
            if isinstance(factor, Indicator):
                limit = _infer_max_unlisted_levels(table, item.name, factor.level)
                yield _LevelUse(term, factor, item.value == 0, limit)
