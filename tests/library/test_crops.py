"""Tests of lesion crops as library cases and as queries, with the classical features."""

import json
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mammoview
from mammoview import cli, pipeline
from mammoview.errors import LibraryError, SourceError
from mammoview.evaluation.method_evaluation import evaluate_method
from mammoview.evaluation.summary import compute_search_metrics
from mammoview.images.header_overrides import HeaderOverrides
from mammoview.images.png_writer import write_png
from mammoview.images.readers import mammogram_from_pixels, read_mammogram
from mammoview.images.working_image import to_working_image
from mammoview.library import analysis, editing
from mammoview.library.summary import summarize_library
from mammoview.session.search.related_views import find_contralateral_view, find_ipsilateral_view
from mammoview.sources.tables.case_table import read_entries, read_point_table
from mammoview.store import LibrarySnapshot
from mammoview.values.cases import Case, Diagnosis, Lesion
from mammoview.values.geometry import Circle, Orientation
from mammoview.values.image import ImageHeader, ImageWarning
from tests import crops

pytestmark = pytest.mark.slow

CROP_COUNT = 6
REGION_OPTIONS = mammoview.Options(features="region", method="none")
WHOLE_OPTIONS = mammoview.Options(features="region", method="none", whole=True)


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """Return a directory with crop files and the library "crops", built without the image model."""
    directory = tmp_path_factory.mktemp("crops")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("MAMMOVIEW_WEIGHTS", str(tmp_path_factory.mktemp("no-weights")))
        rows = [crops.write_crop(directory, seed) for seed in range(CROP_COUNT)]
        assert len(crops.build_table_library(directory / "crops", rows).added) == CROP_COUNT
    return directory


def open_crop(path):
    return mammoview.open_film(path, extent="crop", spacing_mm=crops.CROP_SPACING_MM)


def read_format_versions(path):
    """Return the format version of the marker, and the highest of any HDF5 file."""
    file_versions = []
    for file_path in path.rglob("*.h5"):
        with h5py.File(file_path) as file:
            file_versions.append(file.attrs["format_version"])
    return json.loads((path / "mammoview-library.json").read_text())["format_version"], max(file_versions)


def test_stores_crop_with_centered_lesion_at_full_resolution(directory):
    store = LibrarySnapshot.open(directory / "crops")
    for seed, case in enumerate(store.cases):
        (lesion,) = case.diagnosis.lesions
        assert (case.extent, case.scale, lesion.circle) == ("crop", "stated", Circle(49.5, 49.5, 50))
        assert "extent" not in case.diagnosis.details
        anatomy, mammogram = store.read_anatomy(case.digest), store.read_full_image(case.digest).mammogram
        assert anatomy.extent == mammogram.header.extent == "crop"
        assert anatomy.breast.all() and not anatomy.pectoral.any()
        assert mammogram.orientation == Orientation()
        assert np.array_equal(mammogram.pixels, crops.generate_crop(seed))
    summary = summarize_library(store)
    assert (summary["crops"], summary["density"]) == (CROP_COUNT, {})
    with pytest.raises(LibraryError, match="no outlines"):
        editing.save_outlines(store.path, case.digest, anatomy)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(1, 200), st.integers(1, 200))
def test_analyzes_crop_of_any_shape_without_whole_image_tables(row_count, column_count):
    pixels = np.random.default_rng(0).integers(100, 140, (row_count, column_count), np.uint8)
    mammogram = mammogram_from_pixels(pixels, ImageHeader(""))
    image = to_working_image(HeaderOverrides("R", "MLO", 0.1, "crop").apply_to_mammogram(mammogram))
    analyzed = analysis.analyze_image(image, Diagnosis())
    assert [name for name, _ in analyzed.tables] == ["region-region"]
    assert all(np.isfinite(table["values"]).all() for table in analyzed.tables.values())
    assert analyzed.diagnosis.lesions[0].circle == pipeline.segment_image(image).region.circle


def test_crop_reverts_inferred_polarity_and_orientation(tmp_path):
    pixels = 255 - crops.generate_source_image(0).mammogram.pixels[::-1]
    write_png(tmp_path / "image.png", pixels)
    inferred = HeaderOverrides("L", "MLO").apply_to_mammogram(read_mammogram(tmp_path / "image.png"))
    assert set(inferred.header.warnings) == {ImageWarning.NEGATIVE, ImageWarning.ORIENTATION_ASSUMED}
    crop = to_working_image(HeaderOverrides("R", "MLO", 0.2, "crop").apply_to_mammogram(inferred))
    assert np.array_equal(crop.pixels, pixels) and not crop.header.warnings


def test_first_crop_raises_format_version_and_is_excluded_from_whole_image_search(tmp_path):
    path, rows = tmp_path / "mixed", [crops.write_source_image(tmp_path, 0)]
    crops.build_table_library(path, rows)
    assert read_format_versions(path) == (2, 2)
    normal_row = {"file": crops.write_crop(tmp_path, 2)["file"], "extent": "crop", "pathology": "normal"}
    crops.build_table_library(path, [*rows, crops.write_crop(tmp_path, 1), normal_row])
    assert read_format_versions(path) == (3, 3)
    library, image = mammoview.Library.open(path), tmp_path / crops.write_source_image(tmp_path, 3)["file"]
    whole_matches = mammoview.query(library, image, options=WHOLE_OPTIONS).matches
    assert [(match.case.extent, match.size_mm) for match in whole_matches] == [("image", None)]
    region_matches = mammoview.query(library, image, options=REGION_OPTIONS).matches
    assert {(match.case.extent, match.pathology) for match in region_matches} == {
        ("image", "benign"),
        ("crop", "malignant"),
        ("crop", "normal"),
    }


def test_rebuild_changes_extent_of_stored_case(tmp_path):
    row = crops.write_source_image(tmp_path, 0)
    for extent in ("image", "crop"):
        crops.build_table_library(tmp_path / "library", [row | {"extent": extent}])
        store = LibrarySnapshot.open(tmp_path / "library")
        assert store.cases[0].extent == store.read_anatomy(store.cases[0].digest).extent == extent


def test_crop_query_excludes_exact_copy_and_own_patient(directory, tmp_path):
    library = mammoview.Library.open(directory / "crops")
    image = open_crop(shutil.copy(directory / "crop0.png", tmp_path / "copy.png"))
    options = mammoview.Options(features="region", method="none", patient_ids=("patient-1",))
    answer = mammoview.query(library, image, options=options)
    assert {match.case.digest for match in answer.matches} == {case.digest for case in library.cases[2:]}
    assert answer.region == Circle(99.5, 99.5, 100) and not answer.doubts


def test_whole_image_options_with_crops_return_notes(directory, tmp_path):
    library = mammoview.Library.open(directory / "crops")
    crop, image_path = open_crop(directory / "crop0.png"), crops.write_source_image(tmp_path, 0)["file"]
    for answer in (
        mammoview.query(library, crop, options=WHOLE_OPTIONS),
        mammoview.query(library, crop, preset="paper"),
    ):
        assert len(answer.matches) == CROP_COUNT - 1 and "its lesion was looked up" in answer.notes[0]
    answer = mammoview.query(library, tmp_path / image_path, options=WHOLE_OPTIONS)
    assert not answer.matches and "only crops" in answer.notes[0]
    with pytest.raises(mammoview.MammoviewError, match="no whole-image features"):
        mammoview.describe(crop, whole=True)


@pytest.mark.parametrize("argument", [{"extent": "patch"}, {"side": "left"}, {"spacing_mm": -1}])
def test_open_film_rejects_invalid_argument(directory, argument):
    with pytest.raises(mammoview.MammoviewError, match=str(*argument.values())):
        mammoview.open_film(directory / "crop0.png", **argument)


def test_query_command_reads_crops_from_point_table(directory, tmp_path, capsys):
    row = crops.write_crop(tmp_path, CROP_COUNT) | {"lesion_id": "a1"}
    table = crops.write_table(tmp_path / "points.csv", [row])
    (query_row,) = read_point_table(table)
    assert (query_row.overrides, query_row.lesion_id) == (HeaderOverrides("L", None, 0.1, "crop"), "a1")
    arguments = ["--library", str(directory / "crops"), "--features", "region", "--json"]
    assert cli.main(["query", "--from", str(table), *arguments]) == 0
    answer = json.loads(capsys.readouterr().out)
    assert [match["size_mm"] for match in answer["matches"]] == [crops.CROP_WIDTH_MM] * CROP_COUNT
    assert not answer["doubts"]


def test_evaluates_crop_library_without_breast_metrics(directory):
    metrics = compute_search_metrics(mammoview.Library.open(directory / "crops"), REGION_OPTIONS)
    scores = {metric.key: metric.score for metric in metrics}
    expected_keys = {
        "cancer_auc",
        "blind_cancers",
        "same_margin",
        "hubness",
        "steadiness",
        "lesion_pathology",
    }
    assert scores.keys() == expected_keys
    assert scores["same_margin"].queries == scores["hubness"].queries == CROP_COUNT


def test_whole_image_evaluation_rejects_crop_library(directory):
    with pytest.raises(LibraryError, match="only crops"):
        compute_search_metrics(mammoview.Library.open(directory / "crops"), WHOLE_OPTIONS)


def test_library_without_normal_cases_is_scored_on_pathology(directory):
    evaluation = evaluate_method(mammoview.Library.open(directory / "crops"), REGION_OPTIONS)
    assert (evaluation.options.label, evaluation.precision.queries) == ("pathology", CROP_COUNT)
    assert evaluation.cancer_auc and not evaluation.lesion_auc


def test_extent_column_without_image_or_crop_is_clinical_detail(tmp_path):
    rows = [crops.write_crop(tmp_path, seed) | {"extent": "multifocal"} for seed in range(2)]
    for entry in read_entries(crops.write_table(tmp_path / "cases.csv", rows)):
        assert (entry.extent, entry.diagnosis.details) == ("image", {"extent": "multifocal"})


@pytest.mark.parametrize(
    ("seed", "changes", "message"),
    [(1, {"extent": "corp"}, "'corp' is not one of image, crop"), (0, {}, "a crop shows one lesion")],
)
def test_rejects_invalid_crop_row(tmp_path, seed, changes, message):
    rows = [crops.write_crop(tmp_path, 0), crops.write_crop(tmp_path, seed) | changes]
    with pytest.raises(SourceError, match=f"Row 3, column extent: {message}"):
        read_entries(crops.write_table(tmp_path / "cases.csv", rows))


def test_related_views_of_crop_show_same_finding():
    exam = [
        Case(
            str(index), "", "", "", Diagnosis((Lesion(finding_id=finding_id),)), finding_id[0], extent="crop"
        )
        for index, finding_id in enumerate(["L1", "L2", "L1", "R1"])
    ]
    assert [find_ipsilateral_view(exam, case) for case in exam] == [exam[2], None, exam[0], None]
    assert find_contralateral_view(exam, exam[0]) is None
