"""Patient grouping in a library, and exclusion of a query's patient."""

import datetime
import hashlib
from dataclasses import replace

import cv2
import numpy as np
import pytest

from mammoview import pipeline
from mammoview.images.readers import mammogram_from_pixels, read_mammogram
from mammoview.images.working_image import to_working_image
from mammoview.library.analysis import AnalyzedImage
from mammoview.library.build import build_from_entries
from mammoview.library.ingestion.identity_resolution import IdentityResolver
from mammoview.library.patients import fingerprints
from mammoview.library.patients.patient_index import PatientIndex
from mammoview.store import CaseRecord, LibrarySnapshot, LibraryWriter, pack_anatomy
from mammoview.values.cases import Diagnosis, SourceEntry
from mammoview.values.geometry import Grid
from mammoview.values.image import ImageHeader, WorkingImage
from tests.library.generated_images import create_entry, generate_image
from tests.store.generated_libraries import make_anatomy

GRID = Grid((64, 64), (64, 64))


def build_query_image(image_index=-1, **header_fields):
    digest = hashlib.sha256(str(image_index).encode()).hexdigest()
    return WorkingImage(ImageHeader("image", **header_fields), np.zeros(GRID.shape, np.uint8), GRID, digest)


@pytest.fixture
def build_patient_index(tmp_path):
    def patients(*rows):
        """Each row is (table name or issuer, patient id, header fields)."""
        with LibraryWriter.open(tmp_path / "library", create=True) as writer:
            resolver, records = IdentityResolver(writer.compute_pseudonym, ()), []
            for image_index, (table, patient_id, header_fields) in enumerate(rows):
                namespace = str(tmp_path / table) if table.endswith(".csv") else table
                entry = SourceEntry(
                    "image", None, Diagnosis(), table, patient_id=patient_id, id_namespace=namespace
                )
                image = build_query_image(image_index, **header_fields)
                case, provenance = resolver.build_deidentified_case(
                    entry, AnalyzedImage(image.header, image.digest, GRID, Diagnosis()), None
                )
                records.append(
                    CaseRecord(case, pack_anatomy(make_anatomy(image_index)), provenance=provenance)
                )
            writer.write_records(records)
        return PatientIndex(LibrarySnapshot.open(tmp_path / "library"))

    return patients


@pytest.mark.parametrize("ids", ["112", "112233"])
def test_constant_dicom_id_does_not_merge_table_patients(build_patient_index, ids):
    constant = {"patient_id": "STUDY42", "study_uid": "1.2.3", "patient_name": "Research^Subject"}
    patient_index = build_patient_index(*(("a.csv", patient_id, constant) for patient_id in ids))
    assert patient_index.patient_count == len(set(ids)) == len(set(patient_index.patient_indices))
    assert patient_index.find_patient_cases(build_query_image(0, **constant)).tolist() == [0, 1]
    assert patient_index.find_patient_cases(build_query_image(**constant)).tolist() == []
    assert patient_index.find_patient_cases(build_query_image(**constant), ["1"]).tolist() == [0, 1]


def test_sequence_numbers_are_scoped_to_their_table(build_patient_index):
    patient_index = build_patient_index(
        ("a.csv", "001", {"patient_id": "001"}), ("b.csv", "1", {"patient_id": "1"}), ("a.csv", "1", {})
    )
    assert patient_index.patient_count == 2
    patient_index = build_patient_index(
        ("a.csv", "001", {"patient_id": "001"}), ("b.csv", "1", {"patient_id": "1"}), ("a.csv", "001", {})
    )
    assert (
        patient_index.find_patient_cases(build_query_image(0, patient_id="001")).tolist()
        == patient_index.find_cases_by_patient_ids(["001"]).tolist()
        == [0, 2]
    )
    assert patient_index.find_patient_cases(build_query_image(patient_id="1")).tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("first", "second", "count", "excluded"),
    [
        (("a.csv", "7", {}), ("b.csv", "7", {}), 2, [0, 1]),
        (("a.csv", "0048213", {}), ("b.csv", "48213", {}), 1, [0, 1]),
        (("North", "48213", {}), ("South", "48213", {}), 2, [0]),
        (("a.csv", "7", {"patient_id": "HX1"}), ("b.csv", "9", {"patient_id": "HX1"}), 1, [0, 1]),
        (("a.csv", "7", {"patient_id": "HX1"}), ("b.csv", None, {"patient_id": "HX1"}), 1, [0, 1]),
        (("a.csv", None, {"patient_id": "ANON"}), ("a.csv", None, {"patient_id": "ANON"}), 2, [0]),
        (("a.csv", None, {"study_uid": "1.2"}), ("a.csv", None, {"study_uid": "1.2"}), 1, [0, 1]),
    ],
)
def test_ambiguous_patients_are_counted_separately_and_excluded_together(
    build_patient_index, first, second, count, excluded
):
    patient_index = build_patient_index(first, second)
    assert (patient_index.patient_count, patient_index.find_patient_cases(build_query_image(0)).tolist()) == (
        count,
        excluded,
    )


def test_query_header_is_matched_by_identity_comparison(build_patient_index):
    ann = {"patient_id": "HX1", "patient_name": "Lee^Ann", "birth_date": datetime.date(1956, 3, 7)}
    patient_index = build_patient_index(("a.csv", "7", ann), ("a.csv", "8", {}))
    assert patient_index.find_patient_cases(build_query_image(**ann | {"patient_id": "other"})).tolist() == [
        0
    ]
    assert patient_index.find_patient_cases(
        build_query_image(**ann | {"patient_name": "Married^Ann"})
    ).tolist() == [0]
    assert patient_index.find_patient_cases(build_query_image(patient_id="8", issuer="PACS")).tolist() == [1]
    assert patient_index.find_patient_cases(build_query_image(patient_id="9")).tolist() == []


def build_degraded_copy(pixels):
    """Return a mirrored, downscaled and JPEG-compressed copy."""
    small = cv2.resize(pixels[:, ::-1], None, fx=0.6, fy=0.6, interpolation=cv2.INTER_LINEAR)
    saved = cv2.imdecode(cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 60])[1], 0)
    return to_working_image(mammogram_from_pixels(saved, ImageHeader("copy")))


@pytest.mark.slow
def test_copy_of_library_image_excludes_its_patient(tmp_path):
    entries = [
        replace(create_entry(tmp_path, seed), patient_id=patient_id)
        for seed, patient_id in enumerate("778", start=1)
    ]
    build_from_entries(tmp_path / "library", entries)
    patient_index = PatientIndex(LibrarySnapshot.open(tmp_path / "library"))
    assert patient_index.find_patient_cases(
        build_degraded_copy(generate_image(1).mammogram.pixels)
    ).tolist() == [0, 1]
    assert patient_index.find_patient_cases(
        build_degraded_copy(np.rot90(generate_image(3).mammogram.pixels))
    ).tolist() == [2]
    assert (
        patient_index.find_patient_cases(build_degraded_copy(generate_image(4).mammogram.pixels)).tolist()
        == []
    )


@pytest.mark.slow
@pytest.mark.parametrize("stored_version", ["current", "0.2.0"])
def test_trimmed_and_padded_copies_exclude_the_patient(tmp_path, monkeypatch, stored_version):
    build_from_entries(tmp_path / "library", [create_entry(tmp_path, seed) for seed in (1, 2)], jobs=1)
    if stored_version == "0.2.0":
        monkeypatch.setattr(LibrarySnapshot, "read_fingerprints", lambda store: [bytes([40] * 34)] * 2)
    patient_index, pixels = (
        PatientIndex(LibrarySnapshot.open(tmp_path / "library")),
        generate_image(2).mammogram.pixels,
    )
    for copied in (pixels[10:-10, 10:-10], np.pad(pixels, 10), np.pad(pixels, ((0, 0), (0, 300)))):
        assert patient_index.find_patient_cases(
            to_working_image(mammogram_from_pixels(copied, ImageHeader("copy")))
        ).tolist() == [1]


def test_real_images_are_recognized_in_their_copies_and_in_no_other_image(data):
    mammograms = [read_mammogram(path) for path in sorted((data / "inbreast").glob("*.jpg"))[:6]]
    anatomies = [pipeline.segment_anatomy(to_working_image(mammogram)) for mammogram in mammograms]
    index = fingerprints.FingerprintIndex(list(map(fingerprints.compute_fingerprint, anatomies)))
    assert len(mammograms) == 6
    for image_index, mammogram in enumerate(mammograms):
        anatomy = pipeline.segment_anatomy(build_degraded_copy(mammogram.pixels[10:-10, 10:-10]))
        normalized = fingerprints.NormalizedBreast(anatomy.pixels, anatomy.breast)
        nearest, orientation = index.find_candidates(normalized)[0]
        copies = [
            i
            for i, other in enumerate(anatomies)
            if fingerprints.is_duplicate_image(normalized, orientation, other)
        ]
        assert copies == [nearest] == [image_index]


@pytest.mark.parametrize("spelling", ["7734219.0", "7734219,00", "7,734,219", "'7734219"])
def test_an_id_hashed_in_a_spreadsheet_spelling_is_the_same_patient(
    build_patient_index, monkeypatch, spelling
):
    with monkeypatch.context() as release_0_2_0:
        release_0_2_0.setattr(IdentityResolver, "_respell_patient_id", lambda self, entry: entry)
        patient_index = build_patient_index(("a.csv", spelling, {}), ("a.csv", "7734218", {}))
    assert patient_index.find_patient_cases(build_query_image(patient_id="7734219")).tolist() == [0]
    assert patient_index.find_patient_cases(build_query_image(), ["7734219"]).tolist() == [0]
    assert patient_index.find_patient_cases(build_query_image(), ["77342190"]).tolist() == []

    store = LibrarySnapshot.open(patient_index._store.path)
    resolver = IdentityResolver(
        store.compute_pseudonym, [(case, store.get_provenance(case.digest)) for case in store.cases]
    )
    image = build_query_image(5)
    added, _ = resolver.build_deidentified_case(
        SourceEntry("image", None, Diagnosis(), "b.csv", patient_id="7734219"),
        AnalyzedImage(image.header, image.digest, GRID, Diagnosis()),
        None,
    )
    assert added.patient == store.cases[0].patient
