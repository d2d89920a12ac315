"""Spreadsheet spellings of ids, slices of multi-frame images, and the limits on missing files."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mammoview.errors import ImageError, SourceError
from mammoview.sources import source_readers
from mammoview.sources.tables import case_table, image_paths
from mammoview.sources.tables.mapping import TableMapping
from mammoview.values.patients import list_id_spellings, normalize_id
from tests.images.dicom_files import generate_tissue, write_dicom

FRAMES = np.stack([generate_tissue(seed=seed) for seed in range(5)])


@pytest.mark.parametrize(
    "spelling",
    ["7734219.0", "7734219,00", "7,734,219", "7.734.219,00", "7 734 219", "'7734219", '="7734219"'],
)
def test_ids_formatted_as_numbers_are_normalized(write_table, spelling):
    path = write_table("file;patient;exam", f"a.pgm;{spelling};{spelling}", "b.pgm;7734219;7734219")
    assert {(entry.patient_id, entry.exam_id) for entry in source_readers.read_source_entries(path)} == {
        ("7734219", "7734219")
    }
    assert [row.patient for row in case_table.read_point_table(path)] == ["7734219"] * 2


@pytest.mark.parametrize("text", ["007", "12.5", "12.10", "1.2.840.0", "P1.0", "943 476 5919", "1.234.0"])
def test_other_ids_are_unchanged(text):
    assert normalize_id(text) == text


@given(st.integers(0, 10**15))
def test_every_listed_spelling_normalizes_to_the_integer(value):
    spellings = list_id_spellings(str(value))
    assert {f"{value}.0", f"{value:,}", f"{value:,.2f}"} <= set(spellings)
    assert set(map(normalize_id, spellings)) == {str(value)}


@pytest.mark.parametrize(
    ("heading", "columns", "first_number"),
    [("Slice", {}, 0), ("Frame", {}, 1), ("Slice", {"frame": "Slice"}, 1)],
)
def test_reads_frame_named_by_each_row(write_table, tmp_path, heading, columns, first_number):
    write_dicom(tmp_path / "stack.dcm", FRAMES)
    path = write_table(
        f"file,pathology,{heading},x,y,radius", "stack.dcm,M,3,20,50,5", "stack.dcm,B,1,20,50,5"
    )
    mapping = TableMapping(columns=columns)
    preview = case_table.preview_table(path, mapping=mapping)
    assert any(f"{heading} is assumed to count from {first_number}" in note for note in preview.notes)
    assert len({entry.change_token for entry in preview.entries}) == 2
    rows = case_table.read_point_table(path, mapping=mapping)
    for entry, row, number in zip(preview.entries, rows, (3, 1), strict=True):
        np.testing.assert_array_equal(entry.read_image().pixels, FRAMES[number - first_number])
        np.testing.assert_array_equal(row.read_image().pixels, FRAMES[number - first_number])


@pytest.mark.parametrize(("cell", "message"), [("", "5 frames, and the row names none"), ("5", "has 5")])
def test_rejects_multi_frame_image_without_valid_slice(write_table, tmp_path, cell, message):
    write_dicom(tmp_path / "stack.dcm", FRAMES)
    stack, single = source_readers.read_source_entries(
        write_table("file,pathology,slice", f"stack.dcm,M,{cell}", "a.pgm,M,7")
    )
    with pytest.raises(ImageError, match=message):
        stack.read_image()
    assert single.read_image().frame_index == 0


def test_rejects_table_with_too_many_missing_files(write_table, monkeypatch):
    missing = [f"missing{index}.png" for index in range(image_paths.MAX_ROWS_WITHOUT_ANY_FILE + 1)]
    with pytest.raises(SourceError, match="None of the 1,001 files exists"):
        source_readers.read_source_entries(write_table("file", *missing))
    path = write_table("file", "a.pgm", *missing)
    assert len(source_readers.read_source_entries(path)) == 1002
    monkeypatch.setattr(image_paths, "MAX_MISSING_FILES", 1000)
    with pytest.raises(SourceError, match=r"more than 1,000 rows .* row 3"):
        source_readers.read_source_entries(path)


def test_fullwidth_digits_are_normalized():
    assert normalize_id("\uff17\uff17\uff13") == "773"
