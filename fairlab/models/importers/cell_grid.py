"""Read the cells of a file that holds a model as a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from fairlab.core.arrays import Floats
from fairlab.core.errors import InputError
from fairlab.core.text import decode_text
from fairlab.data.parsing.cells import RawColumn
from fairlab.data.parsing.column_types import NumberConvention, infer_column_type
from fairlab.data.parsing.notation import parse_texts
from fairlab.data.preprocessing.operations import get_numbers
from fairlab.data.readers.signature import SIGNATURE_BYTES, FileFormat, detect_format
from fairlab.data.readers.source import DataSource, translate_read_errors
from fairlab.data.readers.table import TextTable
from fairlab.spec.types import ReadSpec

_MAX_TEXT_BYTES = 16 << 20
_SUMMARY_HEADER = re.compile(r"[ ,]*coef[ ,]+std err[ ,]+[tz][ ,]+P>.*")
_SUMMARY_NUMBER_COUNT = 6
_CATEGORIES_LINE = re.compile(r'\r?\nCategories \(\d+, \w+\): \[(?:[^"]|"")*\](?=")')
"""pandas prints all of a column's categories under those of one bin."""


@dataclass(frozen=True)
class CellGrid:
    """The text of every non-blank row of a table, its header included."""

    source: str
    rows: Sequence[Sequence[str]]
    convention: NumberConvention = field(default_factory=NumberConvention)
    skipped_lines: tuple[int, ...] = ()
    """The lines above `rows` that have fewer cells."""
    preamble: str = ""
    """The text above the coefficients of a statsmodels summary."""

    def parse_numbers(self, texts: Sequence[str]) -> tuple[Floats, str]:
        """Return the number in each of `texts`, NaN where there is none, and the decimal mark."""
        cells = RawColumn("coefficient", pa.array(texts, pa.string()), self.convention)
        evidence = cells.collect_evidence()
        column_type = infer_column_type(evidence, "number", self.convention)
        if column_type.ambiguous:
            raise InputError(
                f"{self.source}: {evidence.ambiguous_cell!r} is a different number under a decimal "
                "point and a decimal comma. Write it with one more decimal digit, or with no "
                "thousands separator."
            )
        if column_type.unit:
            raise InputError(
                f"{self.source}: a value has the unit {column_type.unit!r}. Give plain numbers."
            )
        return get_numbers(cells.parse_as(column_type)[0]), column_type.decimal

    def parse_statistics(self, texts: Sequence[str]) -> Floats:
        """Return the numbers of a column that only serves as a check, NaN where there is none."""
        numbers = parse_texts(pa.array(texts, pa.string())).numbers
        return numbers[self.convention.decimal or "."]


def read_cell_grid(source: DataSource) -> CellGrid:
    """Read a table in any data format, or the text or CSV of a statsmodels summary."""
    if (text := _read_text(source)) is not None:
        if grid := _parse_summary(source.name, text):
            return grid
        if _CATEGORIES_LINE.search(text):
            source = DataSource(source.name, _CATEGORIES_LINE.sub("", text).encode())
    table = source.open_table(ReadSpec(header_row=0))
    header = table.header
    rows: list[Sequence[str]] = []
    if not isinstance(table, TextTable):
        rows.append(["" if name in header.unnamed else name for name in header.names])
    with translate_read_errors(source.name):
        for arrays in table.iter_blocks(range(len(header.names))):
            rows += zip(*(map(_format_cell, array.to_pylist()) for array in arrays), strict=True)
    used = [index for index in range(len(header.names)) if any(row[index] for row in rows)]
    return CellGrid(
        source=source.name,
        rows=[[row[index] for index in used] for row in rows],
        convention=NumberConvention(header.decimal, point_is_decimal=table.point_is_decimal),
        skipped_lines=header.skipped,
    )


def _format_cell(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def _read_text(source: DataSource) -> str | None:
    """Return the content of a text file, and None for any other source."""
    if not isinstance(source.content, Path):
        return None
    with translate_read_errors(source.name):
        if source.content.stat().st_size > _MAX_TEXT_BYTES:
            return None
        content = source.content.read_bytes()
    if detect_format(content[:SIGNATURE_BYTES]) is not FileFormat.TEXT:
        return None
    return decode_text(content, source.name)[0]


def _parse_summary(name: str, text: str) -> CellGrid | None:
    """Parse `summary().as_csv()` or `as_text()`. Neither quotes the commas or spaces of a name."""
    lines = text.splitlines()
    starts = [index for index, line in enumerate(lines) if _SUMMARY_HEADER.fullmatch(line)]
    if not starts or ",coef," in lines[starts[0]]:  # without padding, it is an ordinary CSV file
        return None
    if len(starts) > 1:
        raise InputError(f"{name} has {len(starts)} tables of coefficients. Keep one.")
    separator = "," if "," in lines[starts[0]] else None
    rows = [["", "coef"]]
    for number, line in enumerate(lines[starts[0] + 1 :], starts[0] + 2):
        if line.startswith(("===", "Omnibus:", "Notes:", "Warnings:")):
            break
        if line.strip("- "):
            cells = line.rsplit(separator, _SUMMARY_NUMBER_COUNT)
            if len(cells) <= _SUMMARY_NUMBER_COUNT:
                raise InputError(
                    f"{name}, line {number}: expected a name and {_SUMMARY_NUMBER_COUNT} numbers. "
                    "Complete or remove that line."
                )
            rows.append([cells[0].strip(), cells[1].strip()])
    return CellGrid(name, rows, preamble="\n".join(lines[: starts[0]]))
