"""Hidden sheets, durations, merged cells and invalid dates in workbooks."""

import io
import zipfile

import openpyxl
import pytest

from fairlab.core.errors import InputError
from fairlab.data.readers.source import DataSource
from fairlab.spec.types import ReadSpec


def read_columns(content, expected_columns=(), **options):
    table = DataSource("book", content).open_table(ReadSpec(**options), expected_columns)
    (block,) = table.iter_blocks(range(len(table.header.names)))
    return {name: array.to_pylist() for name, array in zip(table.header.names, block, strict=True)}


def build_xlsx(sheets, states=(), last_column_format=None, merged=()):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = dict(states).get(title, "visible")
        for row in rows:
            sheet.append(row)
        if last_column_format:
            for row in sheet.iter_rows(min_row=2):
                row[-1].number_format = last_column_format
        for cell_range in merged:
            sheet.merge_cells(cell_range)
    buffer = io.BytesIO()
    book.save(buffer)
    return buffer.getvalue()


def build_ods(tables):
    namespaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text", "style")
    )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {namespaces}><office:automatic-styles>"
            '<style:style style:name="hidden" style:family="table">'
            '<style:table-properties table:display="false"/></style:style>'
            "</office:automatic-styles><office:body><office:spreadsheet>"
            f"{tables}</office:spreadsheet></office:body></office:document-content>",
        )
    return buffer.getvalue()


def build_ods_cell(text, attributes=""):
    return (
        f'<table:table-cell office:value-type="string" {attributes}>'
        f"<text:p>{text}</text:p></table:table-cell>"
    )


def build_ods_row(*cells, attributes=""):
    cells = [cell if str(cell).startswith("<") else build_ods_cell(cell) for cell in cells]
    return f"<table:table-row {attributes}>{''.join(cells)}</table:table-row>"


def build_ods_table(name, rows, attributes=""):
    return f'<table:table table:name="{name}" {attributes}>{"".join(rows)}</table:table>'


@pytest.mark.parametrize("state", ["hidden", "veryHidden"])
def test_hidden_sheet_is_read_only_by_name(state):
    sheets = {
        "Old": [["sex", "age", "pay"], ["F", 1, 2], ["M", 3, 4]],
        "New": [["sex", "pay"], ["F", 5], ["M", 6]],
    }
    content = build_xlsx(sheets, {"Old": state})
    assert read_columns(content, ["sex", "age"])["pay"] == ["5", "6"]
    assert read_columns(content, sheet="Old")["pay"] == ["2", "4"]
    with pytest.raises(InputError, match=r"hidden sheet \('Old'\).*--sheet"):
        read_columns(content, ["age"])


def test_hidden_ods_sheet_is_skipped():
    old_rows = [build_ods_row("x", "y"), build_ods_row(1, 2)]
    new_rows = [build_ods_row("x", "y"), build_ods_row(3, 4)]
    hidden_table = build_ods_table("Old", old_rows, 'table:style-name="hidden"')
    assert read_columns(build_ods(hidden_table + build_ods_table("New", new_rows)))["x"] == ["3"]


@pytest.mark.parametrize("number_format", ["[h]:mm:ss", "h:mm", "mm:ss"])
def test_xlsx_durations_are_days(number_format):
    days = [0.0, 0.125, 0.5, 1.5, 40.25]
    rows = [["x", "wait"], *enumerate(days)]
    columns = read_columns(build_xlsx({"A": rows}, last_column_format=number_format))
    assert list(map(float, columns["wait"])) == days


def test_ods_durations_are_days():
    rows = [build_ods_row("x", "wait")]
    for duration in ("PT06H00M00S", "PT36H00M00S", "-PT12H00M00S", "PT240H00M00S"):
        cell = f'<table:table-cell office:value-type="time" office:time-value="{duration}"/>'
        rows.append(build_ods_row(1, cell))
    columns = read_columns(build_ods(build_ods_table("A", rows)))
    assert list(map(float, columns["wait"])) == [0.25, 1.5, -0.5, 10]


def test_ods_merged_cells_fill_their_rows():
    covered = "<table:covered-table-cell/>"
    margin = '<table:table-cell table:number-columns-repeated="2"/>'
    rows = [
        build_ods_row(margin, attributes='table:number-rows-repeated="3"'),
        build_ods_row(margin, "pay", "sex"),
        build_ods_row(margin, 1, build_ods_cell("F", 'table:number-rows-spanned="3"')),
        build_ods_row(margin, 2, covered, attributes='table:number-rows-repeated="2"'),
        build_ods_row(margin, 3, build_ods_cell("M", 'table:number-rows-spanned="2"')),
        build_ods_row(margin, 4, covered),
    ]
    tables = build_ods_table("Notes", [build_ods_row("Pay")]) + build_ods_table("A", rows)
    columns = read_columns(build_ods(tables), ["sex"])
    assert columns["pay"] == ["1", "2", "2", "3", "4"]
    assert columns["sex"] == ["F", "F", "F", "M", "M"]


def test_xlsx_merged_cells_fill_their_rows_when_the_table_is_offset():
    rows = [[], [None, "pay", "sex"], [None, 1, "F"], [None, 2], [None, 3, "M"], [None, 4]]
    content = build_xlsx({"A": rows}, merged=["C3:C4", "C5:D6"])
    assert read_columns(content, ["sex"], header_row=2)["sex"] == ["F", "F", "M", "M"]


@pytest.mark.parametrize(("value", "number_format"), [(-1e12, "yyyy-mm-dd"), (2e9, "[h]:mm")])
def test_out_of_range_date_raises_with_its_row(value, number_format):
    rows = [["x", "day"], [1, 44000], [2, value]]
    with pytest.raises(InputError, match="sheet 'A', row 3: a cell formatted as a date"):
        read_columns(build_xlsx({"A": rows}, last_column_format=number_format))
