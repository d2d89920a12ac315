"""CDD-CESM, on a generated miniature of its published layout."""

import csv
import io
import json
import math
import zipfile

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from mammoview.cli import main
from mammoview.errors import ImageError, SourceError
from mammoview.search.library import Library
from mammoview.sources import synthetic
from mammoview.sources.cesm import outlines, reports
from mammoview.sources.source_readers import read_source_entries
from mammoview.values.geometry import Circle

WORKBOOK_NAME = "Radiology manual annotations.xlsx"
OUTLINES_NAME = "Radiology_hand_drawn_segmentations_v2.csv"
REPORTS_NAME = "Medical reports for cases .zip"
IMAGE_DIRECTORY = "PKG - CDD-CESM/CDD-CESM/Low energy images of CDD-CESM"
POLYGON = {"name": "polygon", "all_points_x": [100, 180, 140], "all_points_y": [400, 420, 460]}
CIRCLE = {"name": "circle", "cx": 150, "cy": 600, "r": 20}
# Image name: BI-RADS, findings, pathology and outlines.
ROWS = {
    "P1_L_DM_MLO": (5, "High density mass with speculated margin and edema", "Malignant", [POLYGON]),
    "P1_R_DM_MLO ": (1, "Normal", "Normal", [CIRCLE]),
    "P2_L_DM_CC": ("5$2", "Irregular mass$Benign macrocalcification", "Malignant", [POLYGON, CIRCLE]),
    "P2_R_DM_CC": (3, "Multiple equal density masses", "Benign", [POLYGON, CIRCLE, {**CIRCLE, "r": 600}]),
    "P3_L_DM_MLO_2": (1, "Normal", "Malignant", [POLYGON]),
    "P3_R_DM_MLO": (2, "Pop corn macrocalcification", "Malignant", [CIRCLE]),
}
REPORT_LINES = [
    *("PATIENT NO.1", "DIGITALIZED LOW DOSE SOFT TISSUE MAMMOGRAPHY REVEALED:", "ACR C: Dense breasts."),
    *("Right Breast:", "No masses.", "Left Breast:", "An upper mass is seen.", "", "Normal skin."),
    *("OPINION:", "Right Breast: Normal (BIRADS 1).", "Left Breast:", "Mass (BIRADS 5)."),
    *("CONTRAST ENHANCED SPECTRAL MAMMOGRAPHY REVEALED:", "Left Breast:", "The mass enhances."),
]


def create_document(lines):
    """Return a .docx file in which each line is split into two runs, as Word splits them."""
    paragraphs = "".join(f"<p><r><t>{line[:3]}</t></r><r><t>{line[3:]}</t></r></p>" for line in lines)
    namespace = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(
            "word/document.xml", f'<document xmlns="{namespace}"><body>{paragraphs}</body></document>'
        )
    return stream.getvalue()


@pytest.fixture
def collection(tmp_path):
    directory = tmp_path / "downloads" / "tcia" / "cesm"
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.title = "all"
    headings = (
        "Image_name,Age,Breast density (ACR),BIRADS,Findings,Machine,Pathology Classification/ Follow up"
    )
    sheet.append(headings.split(","))
    outline_rows = [("#filename", "region_shape_attributes")]
    for name, (category, findings, pathology, shapes) in ROWS.items():
        for image_name, subdirectory in (
            (name, IMAGE_DIRECTORY),
            (name.replace("DM", "CM"), IMAGE_DIRECTORY.replace("Low energy", "Subtracted")),
        ):
            sheet.append(
                [image_name, 46, "C" if "_L_DM" in image_name else "_", category, findings, 1, pathology]
            )
            (directory / subdirectory).mkdir(parents=True, exist_ok=True)
            Image.linear_gradient("L").resize((300, 700)).save(directory / subdirectory / f"{image_name}.jpg")
            outline_rows += [(f"{image_name}.jpg", json.dumps(shape)) for shape in shapes]
    sheet.append(["P4_L_DM_CC", 50, "B", 1, "Normal", 2, "Normal"])
    mass_sheet = workbook.create_sheet("mass_description")
    mass_sheet.append(["Image_name", "Mass shape", "Mass margin"])
    mass_sheet.append(["P1_L_DM_MLO", "Irregular - Round", "Speculated"])
    mass_sheet.append(["P2_R_DM_CC", "Oval", "Circumscribed"])
    workbook.save(directory / WORKBOOK_NAME)
    with (directory / OUTLINES_NAME).open("w", newline="") as stream:
        csv.writer(stream).writerows(outline_rows)
    with zipfile.ZipFile(directory / REPORTS_NAME, "w") as archive:
        archive.writestr("Medical reports for cases/P1.docx", create_document(REPORT_LINES))
        archive.writestr("Medical reports for cases/~$P1.docx", b"lock file")
        archive.writestr("Medical reports for cases/P2.docx", b"corrupt")
    return directory


def read_diagnoses(source):
    return {entry.name: entry.diagnosis for entry in read_source_entries(source)}


def test_reads_only_low_energy_images_and_counts_missing_files(collection):
    entries = read_source_entries(collection)
    assert [entry.name for entry in entries] == [name.strip() for name in ROWS]
    header = entries.items[0].read_image().header
    assert (header.view_label, header.spacing_mm, header.assumed_spacing_mm) == ("LMLO", None, 0.1)
    assert entries.notes[0].startswith("P2.docx is left out")
    assert entries.notes[1:] == (
        "Of the 7 low-energy images, not in this copy: 1.",
        "Patients without a report: 2.",
    )


def test_outline_has_only_labels_that_must_apply_to_it(collection):
    diagnoses = read_diagnoses(collection)
    polygon, circle = Circle(140, 430, 40), Circle(150, 600, 20)
    assert {
        name: [(lesion.circle, lesion.finding, lesion.pathology) for lesion in diagnosis.lesions]
        for name, diagnosis in diagnoses.items()
    } == {
        "P1_L_DM_MLO": [(polygon, "mass", "malignant")],
        "P1_R_DM_MLO": [],
        "P2_L_DM_CC": [(None, None, "malignant"), (polygon, None, None), (circle, None, None)],
        "P2_R_DM_CC": [(polygon, "mass", "benign"), (circle, "mass", "benign")],
        "P3_L_DM_MLO_2": [(None, "occult", "malignant")],
        "P3_R_DM_MLO": [(None, None, "malignant"), (circle, "calcification", None)],
    }
    assert [diagnosis.pathology for diagnosis in diagnoses.values()] == [
        row[2].lower() for row in ROWS.values()
    ]
    assert [
        lesion.terms for diagnosis in diagnoses.values() for lesion in diagnosis.lesions if lesion.terms
    ] == [{"category": "5", "mass_shape": "irregular, round", "mass_margin": "spiculated"}]


def test_image_has_report_text_of_its_own_breast(collection):
    diagnoses = read_diagnoses(collection)
    assert diagnoses["P1_L_DM_MLO"].details == {
        "Age": "46",
        "Image BI-RADS": "5",
        "Report": "ACR C: Dense breasts. An upper mass is seen. Normal skin.",
        "Opinion": "Mass (BIRADS 5).",
        "With contrast": "The mass enhances.",
    }
    assert diagnoses["P1_R_DM_MLO"].details["Opinion"] == "Normal (BIRADS 1)."
    assert "With contrast" not in diagnoses["P1_R_DM_MLO"].details


def test_workbook_image_directory_and_unpacked_reports_give_same_diagnoses(collection):
    expected = read_diagnoses(collection)
    with zipfile.ZipFile(collection / REPORTS_NAME) as archive:
        archive.extractall(collection)
    (collection / REPORTS_NAME).unlink()
    workbook_path = (collection / WORKBOOK_NAME).rename(collection / WORKBOOK_NAME.replace(" ", "-"))
    for source in (collection, workbook_path, collection / IMAGE_DIRECTORY):
        assert read_diagnoses(source) == expected


def test_missing_or_corrupt_files_are_named(collection):
    Image.linear_gradient("L").resize((100, 200)).save(collection / IMAGE_DIRECTORY / "P1_L_DM_MLO.jpg")
    with pytest.raises(ImageError, match=r"\(140, 430\) is outside its 100 x 200"):
        read_source_entries(collection).items[0].read_image()
    (collection / OUTLINES_NAME).write_text("#filename,region_shape_attributes\na.jpg,[1\n")
    with pytest.raises(SourceError, match="line 2: not an outline"):
        read_source_entries(collection)
    (collection / OUTLINES_NAME).unlink()
    assert any("no lesion has a location" in note for note in read_source_entries(collection).notes)
    openpyxl.Workbook().save(collection / WORKBOOK_NAME)
    with pytest.raises(SourceError, match="no sheet 'all'"):
        read_source_entries(collection)
    (collection / WORKBOOK_NAME).unlink()
    with pytest.raises(SourceError, match=WORKBOOK_NAME):
        read_source_entries(collection)


@given(st.integers(1, 500), st.integers(1, 500), st.floats(-math.pi, math.pi))
def test_ellipse_and_its_polygon_give_same_circle(x_radius, y_radius, angle):
    phases = np.linspace(0, 2 * np.pi, 720, endpoint=False)
    points = 600 + 700j + (x_radius * np.cos(phases) + 1j * y_radius * np.sin(phases)) * np.exp(1j * angle)
    polygon = {"name": "polygon", "all_points_x": points.real, "all_points_y": points.imag}
    ellipse = {"name": "ellipse", "cx": 600, "cy": 700, "rx": x_radius, "ry": y_radius, "theta": angle}
    actual, expected = map(outlines.convert_shape_to_circle, (ellipse, polygon))
    assert (actual.x, actual.y, actual.radius) == pytest.approx(
        (expected.x, expected.y, expected.radius), abs=0.1
    )


@given(st.lists(st.sampled_from(["Left Breast:", "Right Breast:", "OPINION:"])))
def test_report_text_never_reaches_other_breast(headings):
    lines = ["OPINION:"]
    for heading in headings:
        lines += [heading, f"Text-{heading[0]}"]
    report = reports.parse_report(lines)
    for side in "LR":
        expected = [f"Text-{heading[0]}" for heading in headings if heading[0] in (side, "O")]
        assert report[side].get("Opinion", "").split() == expected


@pytest.mark.slow
def test_partial_copy_builds_library(collection, model, tmp_path):
    for path in (collection / IMAGE_DIRECTORY).glob("P[23]*"):
        path.unlink()
    for seed, path in enumerate(sorted((collection / IMAGE_DIRECTORY).iterdir())):
        Image.fromarray(synthetic.generate_image(seed, side=path.name[3]).mammogram.pixels).save(path)
    assert main(["library", "build", str(collection), "-o", str(tmp_path / "library"), "--jobs", "1"]) == 0
    cases = sorted(Library.open(tmp_path / "library").cases, key=lambda case: case.name)
    assert [
        (case.patient, case.diagnosis.pathology, case.diagnosis.density, case.scale) for case in cases
    ] == [
        ("P1", "malignant", "C", "assumed"),
        ("P1", "normal", "C", "assumed"),
    ]
    assert cases[0].exam == cases[1].exam and cases[0].diagnosis.details["Opinion"] == "Mass (BIRADS 5)."
