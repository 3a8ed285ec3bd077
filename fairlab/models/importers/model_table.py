"""Interpret the columns of a model's table: names, levels, and the scale of the values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError, format_list
from fairlab.core.types import FamilyName
from fairlab.glm.links import Link
from fairlab.models.additive import ModelInfo
from fairlab.models.importers.cell_grid import CellGrid


class ValueScale(Enum):
    POINTS = auto()
    ADDITIVE = auto()
    MULTIPLICATIVE = auto()


class TableLayout(Enum):
    NAMES = auto()
    """A row's name includes its level."""
    SAS = auto()
    """A row has an effect, and a level for each class variable of that effect."""
    BINS = auto()
    """A row has a variable and a bin."""


def _compile_heading(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE)


_VALUE_HEADINGS = {  # in order of preference
    ValueScale.POINTS: _compile_heading(r"(scorecard |partial )?(points?|pts|scores?)"),
    ValueScale.ADDITIVE: _compile_heading(
        r"(?!se |std |sd )(\w+ )?(coefs?|coeffs?|coefficients?)|(parameter )?estimates?"
        r"|betas?|b|params|weights?|(log|ln) ?(odds|odds ratio|relativit(y|ies))"
    ),
    ValueScale.MULTIPLICATIVE: _compile_heading(
        r"(\w+ )?(relativit(y|ies)|multipliers?|factors?|(odds|rate|hazard|risk) ?ratios?)"
        r"|exp ?(b|beta|coef\w*|est\w*|params)|or|irr|rr"
    ),
}
_NAME_HEADING = _compile_heading(
    r"(variable|feature|characteristic|parameter|parm|term|effect|predictor|input|name|factor"
    r"|rating (factor|variable)|column)s?( name)?"
)
_BIN_HEADING = _compile_heading(
    r"(bin|band|range|attribute|level|category|class|bucket|interval)s?"
)
_SAS_LEVEL_HEADING = _compile_heading(r"(level|classval)\d+")
_STANDARD_ERROR_HEADING = _compile_heading(r"std ?err(or)?|standard error|se")
_STATISTIC_HEADING = _compile_heading(r"statistic|[tz]( value)?")
_UNSCALED_HEADING = _compile_heading(r"values?|x|param\w*")
_STARTS_AS_NUMBER = re.compile(r"\W*\d")
_IMPRECISE_NUMBER = re.compile(r"-?0\.00[0-4]\d")
_SAS_TRAILING_ROWS = (["Dispersion", "Power"], ["Scale", "Power"], ["Scale"], ["Dispersion"])
_SUMMARY_LINKS: dict[str, Link] = {**{link.value: link for link in Link}, "poisson": Link.LOG}
_SUMMARY_FAMILIES: dict[str, FamilyName] = {"poisson": "poisson", "gamma": "gamma"}


class TableRow(NamedTuple):
    name: str
    value: float
    """Additive: a multiplier is replaced by its logarithm."""
    levels: tuple[str, ...] = ()
    row_count: float | None = None
    """The number of training rows in the bin, if the table has it."""
    is_imprecise: bool = False
    """Whether a tool printed the value to four decimals, with an error that may exceed 1%."""


@dataclass(frozen=True)
class ModelTable:
    info: ModelInfo
    rows: Sequence[TableRow]
    layout: TableLayout = TableLayout.NAMES
    scale: ValueScale | None = ValueScale.ADDITIVE
    """None if the values could be either coefficients or multipliers."""
    decimal: str = "."
    has_standard_errors: bool = False
    """Whether the table is a tool's complete output, which omits only reference levels."""
    doubtful_header: tuple[str, str] | None = None
    """A first row that has neither a number nor a known heading."""


def parse_model_table(grid: CellGrid) -> ModelTable:
    """Return the rows of `grid`, or raise `InputError` if any of them is not understood."""
    source = grid.source
    header, body = _split_header(grid)
    header, body = _move_names_before_values(header, body)
    headings = list(map(_normalize_heading, header))
    value_index, scale = _select_value_column(source, header, headings)
    name_index = _select_name_column(headings, body, value_index)
    level_indices, layout = _select_level_columns(headings, name_index, value_index)
    if layout is TableLayout.SAS and headings[name_index] != "variable":
        body = _drop_sas_scale_rows(body, name_index)

    if layout is TableLayout.NAMES:
        _check_no_level_column(source, header, body, range(name_index + 1, value_index))

    def parse_column(pattern: re.Pattern[str]) -> Floats | None:
        indices = _find_columns(headings, pattern)
        return grid.parse_statistics([row[indices[0]] for row in body]) if indices else None

    names = _list_names(source, [row[name_index] for row in body], layout)
    texts = [row[value_index] for row in body]
    values, decimal = grid.parse_numbers(texts)
    # R writes NA for an aliased coefficient, and predicts as if it were 0.
    is_aliased = np.array([text == "NA" for text in texts])
    is_aliased &= headings[value_index] in ("estimate", "x")
    for name, text, is_valid in zip(names, texts, np.isfinite(values) | is_aliased, strict=True):
        if not is_valid:
            raise InputError(f"{source}: the coefficient of {name!r} is {text!r}. Give a number.")

    standard_errors = parse_column(_STANDARD_ERROR_HEADING)
    # No multiplier is negative or 0, and multipliers that are all 1 would be no model.
    if (values <= 0).any() or (values == 1).all():
        scale = scale or ValueScale.ADDITIVE
    elif (header[name_index], header[value_index]) == ("term", "estimate"):
        scale = _infer_broom_scale(values, standard_errors, parse_column(_STATISTIC_HEADING))
    if scale is ValueScale.MULTIPLICATIVE:
        values = convert_multipliers(source, header[value_index], names, values)
    values = np.where(is_aliased, 0.0, values)
    is_tool_output = standard_errors is not None or bool(grid.preamble)
    counts = parse_column(_compile_heading("count"))
    rows = [
        TableRow(
            name=names[index],
            value=float(values[index]),
            levels=tuple(row[column] for column in level_indices if row[column]),
            row_count=None if counts is None else float(counts[index]),
            is_imprecise=is_tool_output and bool(_IMPRECISE_NUMBER.fullmatch(texts[index])),
        )
        for index, row in enumerate(body)
    ]
    is_known = find_value_scale(header[value_index]) is not None
    is_known |= _UNSCALED_HEADING.fullmatch(headings[value_index]) is not None
    return ModelTable(
        info=_build_model_info(grid, headings[value_index], scale),
        rows=rows,
        layout=layout,
        scale=scale,
        decimal=decimal,
        has_standard_errors=is_tool_output,
        doubtful_header=None if is_known else (header[name_index], header[value_index]),
    )


def find_value_scale(heading: str) -> ValueScale | None:
    """Return the scale that a column's `heading` states, if any."""
    key = _normalize_heading(heading)
    for scale in (ValueScale.MULTIPLICATIVE, ValueScale.POINTS, ValueScale.ADDITIVE):
        is_logarithm = scale is ValueScale.MULTIPLICATIVE and key.startswith(("log ", "ln "))
        if _VALUE_HEADINGS[scale].fullmatch(key) and not is_logarithm:
            is_contradictory = scale is ValueScale.ADDITIVE and key.startswith(("exp", "multipl"))
            return None if is_contradictory else scale
    return None


def convert_multipliers(source: str, heading: str, names: Sequence[str], values: Floats) -> Floats:
    """Return the logarithms of `values`, which must be positive."""
    if (values <= 0).any():
        index = int(np.argmax(values <= 0))
        raise InputError(
            f"{source}: the heading {heading!r} names multipliers, which are positive, but "
            f"{names[index]!r} has {values[index]:g}. If the values are additive, change the "
            "heading to 'coefficient'."
        )
    return np.log(values)


def _normalize_heading(heading: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", heading.casefold()))


def _find_columns(headings: Sequence[str], pattern: re.Pattern[str]) -> list[int]:
    return [index for index, heading in enumerate(headings) if pattern.fullmatch(heading)]


def _split_header(grid: CellGrid) -> tuple[Sequence[str], Sequence[Sequence[str]]]:
    """Return the header, which is blank if there is none, and the rows under it."""
    rows = grid.rows
    if not rows or len(rows[0]) < 2:
        raise InputError(f"{grid.source} has one column. Give each input's name and coefficient.")
    start = next((index for index, row in enumerate(rows) if sum(map(bool, row)) > 1), 0)
    if any(map(find_value_scale, rows[start][1:])):  # the rows above it are titles
        header, body = rows[start], rows[start + 1 :]
    elif grid.skipped_lines:
        raise InputError(
            f"{grid.source}, line {grid.skipped_lines[0]}: expected a name and a coefficient. "
            "Complete or remove that line."
        )
    elif len(rows[0]) == 2 and rows[0][0] and _STARTS_AS_NUMBER.match(rows[0][1]):
        header, body = ["", ""], rows
    else:
        header, body = rows[0], rows[1:]
    if not body:
        raise InputError(f"{grid.source} lists no input. Give a row for each one.")
    return header, body


def _move_names_before_values(
    header: Sequence[str], body: Sequence[Sequence[str]]
) -> tuple[Sequence[str], Sequence[Sequence[str]]]:
    """Make the column of names the first, if it follows a column of values."""
    headings = list(map(_normalize_heading, header))
    indices = [i for i in _find_columns(headings, _NAME_HEADING) if not find_value_scale(header[i])]
    if not indices or not any(map(find_value_scale, header[: indices[0]])):
        return header, body
    order = sorted(range(len(header)), key=lambda index: index != indices[0])
    return [header[i] for i in order], [[row[i] for i in order] for row in body]


def _select_value_column(
    source: str, header: Sequence[str], headings: Sequence[str]
) -> tuple[int, ValueScale | None]:
    if len(header) == 2:
        return 1, find_value_scale(header[1])
    # In `factor,level,relativity`, the first column holds names.
    first_index = min(_find_columns(headings, _NAME_HEADING), default=0) + 1
    scales = {index: find_value_scale(header[index]) for index in range(first_index, len(header))}
    has_bins = bool(_find_columns(headings, _BIN_HEADING))
    for scale in _VALUE_HEADINGS:
        indices = [index for index, found in scales.items() if found is scale]
        if scale is ValueScale.POINTS and not has_bins:
            continue
        if scale is ValueScale.ADDITIVE:  # beside relativities, `weight` is an exposure
            indices = [index for index in indices if not headings[index].startswith("weight")]
        if len(indices) > 1:
            raise InputError(
                f"{source}: each of {format_list(header[index] for index in indices)} could hold "
                "the model's values. Keep one of these columns."
            )
        if indices:
            if scale is ValueScale.ADDITIVE and "woe" in headings:
                raise InputError(
                    f"{source} has weights of evidence and their coefficients, but no points. Add "
                    "their product as a column 'points'."
                )
            return indices[0], scale
    raise InputError(
        f"{source} has {len(header)} columns, and its first row ({format_list(header)}) does not "
        "say which holds the model's values. Use the header name,coefficient or name,relativity "
        "or, for a scorecard, variable,bin,points."
    )


def _select_name_column(
    headings: Sequence[str], body: Sequence[Sequence[str]], value_index: int
) -> int:
    if indices := _find_columns(headings[:value_index], _NAME_HEADING):
        return indices[0]
    has_row_numbers = value_index > 1 and all(row[0].isdecimal() for row in body)
    return int(has_row_numbers)


def _select_level_columns(
    headings: Sequence[str], name_index: int, value_index: int
) -> tuple[list[int], TableLayout]:
    bin_indices = [i for i in _find_columns(headings, _BIN_HEADING) if i != name_index]
    level_indices = _find_columns(headings, _SAS_LEVEL_HEADING)
    # In a table copied from SAS's listing, the columns of levels have no heading.
    level_indices += [i for i in range(name_index + 1, value_index) if not headings[i]]
    is_sas = headings[name_index] == "parm" or "df" in headings[:value_index]
    if is_sas or (level_indices and headings[value_index] == "estimate"):
        return sorted(level_indices + bin_indices), TableLayout.SAS
    indices = bin_indices or level_indices
    if not indices and value_index == name_index + 2 and headings[value_index - 1] == "value":
        indices = [value_index - 1]
    return indices, TableLayout.BINS if indices else TableLayout.NAMES


def _check_no_level_column(
    source: str, header: Sequence[str], body: Sequence[Sequence[str]], indices: range
) -> None:
    """Refuse a partly filled column between the names and the values: it may hold levels."""
    for index in indices:
        if len({bool(row[index]) for row in body}) == 2:
            raise InputError(
                f"{source}: the column {header[index]!r} is not understood. If it holds levels or "
                "bins, change its heading to 'level'. Otherwise, remove it."
            )


def _drop_sas_scale_rows(body: Sequence[Sequence[str]], name_index: int) -> Sequence[Sequence[str]]:
    """PROC GENMOD ends its table with the parameters of the distribution."""
    for names in _SAS_TRAILING_ROWS:
        if [row[name_index] for row in body[-len(names) :]] == names and len(body) > len(names):
            return body[: -len(names)]
    return body


def _list_names(source: str, cells: Sequence[str], layout: TableLayout) -> list[str]:
    """Return each row's name. Beside levels, a blank cell repeats the name above it."""
    names: list[str] = []
    for cell in cells:
        if not cell and (not names or layout is TableLayout.NAMES):
            position = f"after {names[-1]!r}" if names else "under the header"
            raise InputError(f"{source}: the row {position} has no name. Complete or remove it.")
        names.append(cell or names[-1])
    return names


def _infer_broom_scale(
    values: Floats, standard_errors: Floats | None, statistics: Floats | None
) -> ValueScale | None:
    """`tidy(exponentiate = TRUE)` changes `estimate`, but not its heading or the other columns."""
    if standard_errors is None or statistics is None:
        return None
    coefficients = standard_errors * statistics
    is_known = np.isfinite(coefficients + values)
    candidates = {ValueScale.ADDITIVE: values, ValueScale.MULTIPLICATIVE: np.log(values)}
    for scale, candidate in candidates.items():
        if is_known.any() and np.allclose(candidate[is_known], coefficients[is_known], 0.05, 0.005):
            return scale
    return None


def _build_model_info(grid: CellGrid, heading: str, scale: ValueScale | None) -> ModelInfo:
    if scale is ValueScale.POINTS:
        return ModelInfo(grid.source, link=Link.IDENTITY, favors_high_scores=True)
    if scale is ValueScale.MULTIPLICATIVE:
        return ModelInfo(grid.source, link=get_multiplier_link(heading))
    fields = dict(
        re.findall(r"^(model|model family|link function):[ ,]*(\w+)", grid.preamble.lower(), re.M)
    )
    family = _SUMMARY_FAMILIES.get(fields.get("model family", fields.get("model", "")))
    link_name = fields.get("link function") or fields.get("model", "")
    link = _SUMMARY_LINKS.get(link_name)
    if link is None and ("link function" in fields or link_name == "probit"):
        raise InputError(
            f"{grid.source}: the link {link_name!r} is not supported. To examine the linear "
            "predictor, save only the table of coefficients."
        )
    return ModelInfo(grid.source, link=link, family=family if link is Link.LOG else None)


def get_multiplier_link(heading: str) -> Link | None:
    """Return the link that a heading of multipliers implies. `exp(coef)` implies none."""
    key = _normalize_heading(heading)
    if "odds" in key or key == "or":
        return Link.LOGIT
    return None if key.startswith(("exp", "estimate")) else Link.LOG
