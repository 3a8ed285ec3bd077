"""The merged cells of an OpenDocument spreadsheet, which calamine does not report."""

import io
from collections.abc import Iterator
from xml.etree import ElementTree
from zipfile import ZipFile

from fairlab.core.errors import InputError

CellRange = tuple[tuple[int, int], tuple[int, int]]
"""The zero-based (row, column) of the first and the last cell."""

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def is_opendocument(content: bytes) -> bool:
    if not content.startswith(b"PK"):
        return False
    with ZipFile(io.BytesIO(content)) as archive:
        return "content.xml" in archive.namelist()


def read_merged_ranges(name: str, content: bytes) -> dict[str, list[CellRange]]:
    """Return the ranges that span several rows, by sheet title."""
    sheets = {}
    ranges: list[CellRange] = []
    row_index = 0
    try:
        with ZipFile(io.BytesIO(content)) as archive, archive.open("content.xml") as file:
            for _, element in ElementTree.iterparse(file):
                if element.tag == f"{_TABLE}table-row":
                    ranges += _find_ranges(element, row_index)
                    row_index += _get_count(element, "rows-repeated")
                    element.clear()
                elif element.tag == f"{_TABLE}table":
                    sheets[element.get(f"{_TABLE}name", "")] = ranges
                    ranges = []
                    row_index = 0
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{name} has invalid XML ({error}). Save it again.") from None
    return sheets


def _find_ranges(row: ElementTree.Element, row_index: int) -> Iterator[CellRange]:
    column_index = 0
    for cell in row:
        if (height := _get_count(cell, "rows-spanned")) > 1:
            last_column = column_index + _get_count(cell, "columns-spanned") - 1
            yield (row_index, column_index), (row_index + height - 1, last_column)
        column_index += _get_count(cell, "columns-repeated")


def _get_count(element: ElementTree.Element, attribute: str) -> int:
    return int(element.get(f"{_TABLE}number-{attribute}", 1))
