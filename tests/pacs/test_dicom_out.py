"""Tests of `query --dicom-out`."""

import os
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from PIL import Image

from mammoview.cli import main
from mammoview.export.deidentification import deidentify_match
from mammoview.sources.synthetic import build_demo_entries
from mammoview.values.cases import Case, Diagnosis, Lesion
from mammoview.values.search import Match
from tests.images.dicom_files import save_dataset
from tests.pacs.exams import create_exam
from tests.pacs.test_results import read_annotations, run_dciodvfy


@pytest.fixture
def image_path(tmp_path):
    pixels = next(iter(build_demo_entries())).read_image().pixels.astype(np.uint16) * 16
    image = create_exam(
        pixels=pixels, ImagerPixelSpacing=[0.2, 0.2], PatientName="Mononym", PatientOrientation=None
    )[0]
    return save_dataset(tmp_path / "study" / "image.dcm", image)


def test_writes_report_and_capture_without_display(demo_library, image_path, dciodvfy):
    environment = {
        name: value for name, value in os.environ.items() if "DISPLAY" not in name and "QT_" not in name
    }
    arguments = ["query", image_path, "--library", demo_library, "--dicom-out", image_path.parent]
    process = subprocess.run(
        [sys.executable, "-m", "mammoview", *arguments], env=environment, capture_output=True, text=True
    )
    assert process.returncode == 0 and "Mononym" not in process.stderr, process.stderr
    capture, _, report = sorted(image_path.parent.iterdir())
    assert not run_dciodvfy(dciodvfy, capture) and not run_dciodvfy(dciodvfy, report)
    assert pydicom.dcmread(capture).pixel_array[100:, 400:].std() > 20
    ((annotation,),) = read_annotations(image_path.parent).values()
    assert (
        f"region at {annotation.circle.x:.0f},{annotation.circle.y:.0f}" in process.stdout
        and "suggested" in annotation.text
    )


def test_rejects_image_without_dicom_study(demo_library, image_path, tmp_path, capsys):
    Image.fromarray(pydicom.dcmread(image_path).pixel_array).save(png_path := tmp_path / "image.png")
    assert (
        main(["query", str(png_path), "--library", str(demo_library), "--dicom-out", str(tmp_path / "out")])
        == 1
    )
    assert "no DICOM study" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_deidentify_match_retains_only_clinical_terms():
    lesion = Lesion(finding="mass of Roe", histology="Roe", details={"who": "Roe"})
    diagnosis = Diagnosis((lesion,), density="Roe", note="Roe", details={"who": "Roe"})
    case = Case("Roe", "Roe", "Roe", "Roe.csv", diagnosis, title="Roe")
    match = Match(case, None, lesion.finding, "benign", lesion.details, 0.1, "close", 0.9, lesion=lesion)
    assert "Roe" not in repr(deidentify_match(match))
    assert deidentify_match(replace(match, finding="spiculated mass")).finding == "spiculated mass"
