"""CBIS-DDSM tables, masks and local copies."""

import pickle
from collections import Counter
from dataclasses import astuple

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mammoview.errors import ImageError, SourceError
from mammoview.images import readers
from mammoview.library.build import build_from_entries
from mammoview.sources import cbis, source_readers
from mammoview.sources.cbis import descriptions
from mammoview.sources.cbis.masks import find_lesion_circle
from mammoview.sources.entries import get_located_diagnosis
from mammoview.store import LibrarySnapshot
from tests.sources.archives import write_archive
from tests.sources.cbis_copy import CROP_SHAPE, Collection

LAYOUTS = {
    "descriptive": "manifest-1/CBIS-DDSM/{image_id}/10-04-2016-DDSM-1/1.0-images-2/1-{number}.dcm",
    "by uid": "cbis_ddsm/{image_id}/MG_{series}/{number}.dcm",
    "flat": "{image_id}-{number}",
    "jpeg": "jpeg/{series}/{number}-1.jpg",
}


@pytest.fixture(scope="module")
def collection():
    return Collection()


def write_local_copy(collection, directory, layout, omitted_ids=()):
    for series, files in collection.series.items():
        for number, content in enumerate(files if collection.image_ids[series] not in omitted_ids else ()):
            path = directory / LAYOUTS[layout].format(
                image_id=collection.image_ids[series], series=series, number=number
            )
            path.parent.mkdir(parents=True, exist_ok=True)
            if layout == "jpeg":
                pixels = readers.decode_mammogram(content, "x").pixels
                content = cv2.imencode(".jpg", cv2.convertScaleAbs(pixels, alpha=255 / pixels.max()))[1]
            path.write_bytes(content)
    for name, content in collection.tables.items():
        (directory / name).write_bytes(content)
    return directory


def assert_first_patient_matches(collection, entries):
    cc, mlo = (pickle.loads(pickle.dumps(entry)) for entry in entries if entry.patient_id == "P_00001")
    header = mlo.read_image().header
    assert (mlo.name, mlo.public, mlo.exam_id, header.view_label) == (
        "P_00001_LEFT_MLO",
        True,
        cc.exam_id,
        "LMLO",
    )
    assert header.patient_id == "P_00001"
    diagnosis = get_located_diagnosis(mlo, mlo.read_image())
    calcifications, mass = sorted(diagnosis.lesions, key=lambda lesion: lesion.finding)
    for lesion, kind in ((mass, "mass"), (calcifications, "calc")):
        assert astuple(lesion.circle) == pytest.approx(collection.circles[mlo.name, kind], abs=1.2)
    assert mass.terms == {"category": "4", "mass_shape": "irregular", "mass_margin": "indistinct, spiculated"}
    assert calcifications.calcification_morphology == "round, fine pleomorphic"
    assert (mass.finding, mass.pathology, diagnosis.density) == ("spiculated", "malignant", "C")
    assert cc.diagnosis.lesions[0].finding_id == mass.finding_id != calcifications.finding_id


@pytest.mark.slow
@pytest.mark.parametrize("layout", LAYOUTS)
def test_recognizes_copy_in_any_layout(collection, tmp_path, layout):
    entries = source_readers.read_source_entries(write_local_copy(collection, tmp_path, layout))
    assert (len(entries), entries.notes) == (6, ())
    assert_first_patient_matches(collection, entries)
    assert "CC BY" in source_readers.get_attribution(entries.items[0].source)


@pytest.mark.slow
def test_reads_zipped_series(collection, tmp_path):
    write_local_copy(collection, tmp_path, "flat", omitted_ids=collection.image_ids.values())
    for number, files in enumerate(collection.series.values()):
        write_archive(tmp_path / f"{number}.zip", {f"{index}.dcm": file for index, file in enumerate(files)})
    assert_first_patient_matches(collection, source_readers.read_source_entries(tmp_path))


def test_partial_copy_reports_missing_series_and_changes_token_when_completed(collection, tmp_path):
    omitted_ids = (
        "Mass-Training_P_00002_LEFT_CC",
        "Mass-Training_P_00002_LEFT_CC_1",
        "Mass-Training_P_00001_LEFT_CC_1",
    )
    entries = source_readers.read_source_entries(
        write_local_copy(collection, tmp_path, "descriptive", omitted_ids) / "manifest-1" / "CBIS-DDSM"
    )
    assert len(entries) == 5 and [note[-4:] for note in entries.notes] == [": 1.", ": 1."]
    entry = entries.items[0]
    assert get_located_diagnosis(entry, entry.read_image()).lesions[0].circle is None
    complete_entries = source_readers.read_source_entries(
        write_local_copy(collection, tmp_path, "descriptive")
    )
    assert [
        old.change_token == new.change_token
        for old, new in zip(entries.items[:2], complete_entries.items[:2], strict=True)
    ] == [
        False,
        True,
    ]


def test_copy_without_tables_reports_their_url(collection, tmp_path):
    directory = write_local_copy(collection, tmp_path / "a" / "b" / "c", "flat")
    for name in cbis.TABLE_FILE_NAMES:
        (directory / name).unlink()
    with pytest.raises(SourceError, match=r"not the tables.*cancerimagingarchive"):
        source_readers.read_source_entries(directory)


def test_reads_real_tables_and_image(data):
    images = descriptions.read_image_descriptions(data / "cbis-ddsm" / name for name in cbis.TABLE_FILE_NAMES)
    assert (len(images), len({image.patient for image in images})) == (3032, 1566)
    pathologies = Counter(description.lesion.pathology for image in images for description in image.lesions)
    assert pathologies == {"malignant": 1457, "benign": 2111}
    (entry,) = source_readers.read_source_entries(data / "cbis-ddsm")
    header = entry.read_image().header
    assert (entry.name, header.patient_id, header.view_label) == ("P_00820_RIGHT_CC", "P_00820", "RCC")
    assert (header.spacing_mm, header.assumed_spacing_mm) == (None, 0.046)


@given(st.integers(40, 200), st.integers(40, 300), st.integers(8, 30), st.floats(0.6, 1))
def test_finds_circle_in_scaled_mask_and_none_in_crop(x, y, radius, scale):
    mask = cv2.circle(np.zeros((400, 260), np.uint8), (x, y), radius, 255, -1)
    mask[-8:-6, 2:4] = 255
    mask = cv2.resize(mask, None, fx=scale, fy=scale, interpolation=cv2.INTER_NEAREST_EXACT)
    crop = np.random.default_rng(0).integers(0, 65535, (400, 260), np.uint16)
    assert astuple(find_lesion_circle([crop, mask], (400, 260))) == pytest.approx((x, y, radius), abs=2)
    assert find_lesion_circle([crop, mask[:, :120], mask * 0], (400, 260)) is None


@pytest.mark.parametrize("layout", ["by uid", "jpeg"])
def test_copy_without_whole_images_yields_crops(collection, tmp_path, layout):
    whole_image_ids = [image_id for image_id in collection.image_ids.values() if not image_id.endswith("_1")]
    entries = source_readers.read_source_entries(
        write_local_copy(collection, tmp_path, layout, whole_image_ids)
    )
    assert entries.notes == ("Images of which this copy has only lesion crops: 6.",)
    assert [entry.name for entry in entries.items[:3]] == [
        "P_00001_LEFT_CC_mass_1",
        "P_00001_LEFT_MLO_calc_1",
        "P_00001_LEFT_MLO_mass_1",
    ]
    crops = [entry.read_image() for entry in entries]
    assert [(crop.pixels.shape, crop.header.assumed_spacing_mm) for crop in crops] == [(CROP_SHAPE, 0.07)] * 7


def test_mask_is_not_read_as_crop(collection, tmp_path):
    write_local_copy(collection, tmp_path, "flat", omitted_ids=collection.image_ids.values())
    (tmp_path / "mask.dcm").write_bytes(max(list(collection.series.values())[1], key=len))
    (entry,) = source_readers.read_source_entries(tmp_path)
    with pytest.raises(ImageError, match="mask, but no crop"):
        entry.read_image()


@pytest.mark.slow
def test_build_stores_circles_from_masks(collection, tmp_path):
    mlo = source_readers.read_source_entries(write_local_copy(collection, tmp_path / "copy", "flat")).items[1]
    build_from_entries(tmp_path / "lib", [mlo], jobs=1)
    (case,) = LibrarySnapshot.open(tmp_path / "lib").cases
    assert [bool(lesion.circle) for lesion in case.diagnosis.lesions] == [True, True]
