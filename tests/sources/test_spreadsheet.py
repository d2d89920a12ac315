import csv
import datetime
import io
import re
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mammoview.errors import SourceError
from mammoview.sources.tables import cells, spreadsheet
from mammoview.sources.tables.columns import CASE_COLUMNS
from mammoview.sources.tables.mapping import NO_MAPPING
from mammoview.sources.tables.table_reader import TableReader


@pytest.fixture(scope="module")
def table_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


def read_table(directory, content, name="t.csv"):
    (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return TableReader(directory / name, CASE_COLUMNS, NO_MAPPING)


def workbook_to_bytes(book):
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


def create_workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


@given(
    notes=st.lists(
        st.text('abcäéß ,;\t"\n|', max_size=12).map(lambda text: f"a{text}z"), min_size=1, max_size=4
    ),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    ending=st.sampled_from(["\r\n", "\n"]),
    title=st.sampled_from([[], [["Proven cases, 2024; by file"], []], [["File"]]]),
)
def test_text_round_trips_in_any_csv_dialect(table_directory, notes, delimiter, encoding, ending, title):
    stream = io.StringIO()
    rows = [*title, ["FILE", " Note"], *(["a.png", note] for note in notes), ["", ""]]
    csv.writer(stream, delimiter=delimiter, lineterminator=ending).writerows(rows)
    table = read_table(table_directory, stream.getvalue().encode(encoding))
    assert table.get_cells("note") == notes
    assert table.sheet.row_numbers[0] == len(title) + 2


@given(st.text("边担测冷Привет", min_size=1))
def test_utf8_is_never_detected_as_another_encoding(table_directory, note):
    assert read_table(table_directory, f"file,note\na.png,{note}").get_cells("note") == [note]


@given(st.binary(max_size=60) | st.text(',;"\n\rfile1\0', max_size=30).map(str.encode), st.booleans())
def test_arbitrary_bytes_parse_or_raise_with_file_name(table_directory, content, as_workbook):
    name = "t.xlsx" if as_workbook else "t.csv"
    try:
        assert len(read_table(table_directory, b"file,x\n" + content, name))
    except SourceError as error:
        assert str(error).startswith(name)


@given(st.integers(0, 2_000_000), st.sampled_from([(".", ""), (",", ""), (".", ","), (",", "."), (",", " ")]))
def test_parses_numbers_in_any_locale(hundredths, separators):
    text = f"{hundredths / 100:,.2f}".translate({ord("."): separators[0], ord(","): separators[1]})
    assert cells.parse_number(text, 0, 30_000, "px") == hundredths / 100


@pytest.mark.parametrize("text", ["1.234", "1,234", "12 mm", "1,2,3", "inf", "-4", "5%", "1_0", "#REF!"])
def test_rejects_invalid_number_with_row_and_column(table_directory, text):
    table = read_table(table_directory, f"file;x\n\na.png;{text}")
    assert table.parse_column("x", lambda cell: cells.parse_number(cell, 0, 30_000, "px")) == [None]
    assert table.errors[0].startswith("Row 3, column x")


@pytest.mark.parametrize(
    ("cell", "value"), [("255,125", 255.125), ("0.125", 0.125), (1.234, 1.234), ("9 px", 9)]
)
def test_accepts_unambiguous_number(cell, value):
    assert cells.parse_number(cell, 0, 30_000, "px") == value


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file,spacing_mm\na.png,0,29\n", "Row 2 has '29' beyond"),
        ('file,note\na.png,"open\nb.png,x\n', "Row 2 has a quotation mark"),
        ("\n \n", "rows are empty"),
        ("file,x\n", "no rows"),
    ],
)
def test_rejects_malformed_table(table_directory, content, message):
    with pytest.raises(SourceError, match=message):
        read_table(table_directory, content)


def test_reads_workbook_values_as_displayed(table_directory):
    book = create_workbook(
        ["Cases"], [], ["File", "Patient", "Seen"], ["a.png", 42, datetime.date(2024, 2, 1)], ["b.png"]
    )
    book.active["B4"].number_format = "00000"
    book.active.merge_cells("B4:B5")
    book.create_sheet("Read me", 0).append(["Nothing here"])
    sheet = read_table(table_directory, workbook_to_bytes(book), "t.xlsx").sheet
    assert (sheet.row_numbers, sheet.columns[1:]) == ([4, 5], [["00042", "00042"], ["2024-02-01", ""]])


@pytest.mark.parametrize(
    ("cell", "message"), [("=1+1", "no stored result"), ("#REF!", "spreadsheet's error")]
)
def test_rejects_unevaluated_formula_and_error_value(table_directory, cell, message):
    table = read_table(
        table_directory, workbook_to_bytes(create_workbook(["file", "x"], ["a.png", cell])), "t.xlsx"
    )
    table.parse_column("x", float)
    assert message in table.errors[0]


@pytest.mark.parametrize(
    ("stored", "value"), [(b"><f>1+1</f><v>2</v>", 2.0), (b' t="str"><f>""</f><v></v>', "")]
)
def test_reads_stored_formula_result(table_directory, stored, value):
    calculated = io.BytesIO()
    with (
        zipfile.ZipFile(
            io.BytesIO(workbook_to_bytes(create_workbook(["file", "x"], ["a.png", "=1+1"])))
        ) as old,
        zipfile.ZipFile(calculated, "w") as new,
    ):
        for name in old.namelist():
            new.writestr(name, re.sub(rb"><f>.*?(?=</c>)", stored, old.read(name)))
    assert read_table(table_directory, calculated.getvalue(), "t.xlsx").get_cells("x") == [value]


def test_rejects_sheet_with_too_many_cells(table_directory):
    book = create_workbook(["file"], ["a.png"])
    book.active["ZZ100000"] = "x"
    with pytest.raises(SourceError, match="more than 20,000,000 cells"):
        read_table(table_directory, workbook_to_bytes(book), "t.xlsx")


def test_rejects_workbook_with_two_case_sheets(table_directory):
    book = create_workbook(["file"], ["a.png"])
    book.copy_worksheet(book.active)
    with pytest.raises(SourceError, match="Hide all but one"):
        read_table(table_directory, workbook_to_bytes(book), "t.xlsx")


@given(st.text('=+-@ \t\r\n;,"a(', max_size=8))
def test_csv_writer_escapes_formulas(text):
    stream = io.StringIO(newline="")
    spreadsheet.write_csv(stream, ["name", "value"], [[text, -1.5]])
    _, (name, value) = csv.reader(io.StringIO(stream.getvalue(), newline=""))
    assert (name.replace("'", ""), value) == (text, "-1.5")
    assert not any(part.lstrip().startswith(tuple("=+-@")) for part in name.split(";"))
