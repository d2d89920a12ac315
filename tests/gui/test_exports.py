"""Test image, PDF and CSV exports, and their de-identification."""

import datetime
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PySide6.QtGui import QImage
from PySide6.QtWidgets import QApplication, QLabel

from mammoview.deidentification import pixels as pixels_module
from mammoview.deidentification.scrubbing import TextScrubber
from mammoview.deidentification.text_detection import detect_text_lines
from mammoview.gui import pdf_export
from mammoview.gui.dialogs.case_editor import CaseDialog
from mammoview.gui.dialogs.prompts import ConfirmationDialog, ImageReviewDialog
from mammoview.gui.view_snapshot import ViewSnapshot
from mammoview.images.grayscale import apply_default_window
from mammoview.images.png_writer import write_png
from mammoview.images.readers import read_mammogram
from mammoview.images.working_image import to_working_image
from mammoview.library.exam_import import ExamImage, add_exam
from mammoview.sources import synthetic
from mammoview.store import LibrarySnapshot
from mammoview.values import WORKING_SPACING_MM, ignore_progress
from mammoview.values.annotations import AnnotationKind
from mammoview.values.cases import Diagnosis, Lesion
from mammoview.values.geometry import Circle
from tests.deidentification.rendering import burn_text, render_text
from tests.gui.driver import (
    find_dialog,
    find_tissue_point,
    trigger_commands,
    wait_for_gallery,
    wait_until,
    wait_until_idle,
)
from tests.images import dicom_files


def write_with_label(path, burned_in, name, view="LMLO", **attributes):
    """Write a DICOM image with `burned_in` text in its background, and return its path."""
    pixels = synthetic.generate_image(300, side=view[0], view=view[1:]).mammogram.pixels.copy()
    left = pixels.shape[1] - 170 if view[0] == "L" else 20
    cv2.putText(pixels, burned_in, (left, pixels.shape[0] - 150), cv2.FONT_HERSHEY_SIMPLEX, 1, 255, 2)
    # The rectangle gives every name the same extent, so the zoom to fit is the same.
    cv2.rectangle(pixels, (left - 8, pixels.shape[0] - 190), (left + 130, pixels.shape[0] - 130), 255, 2)
    pixels = pixels.astype(np.uint16) * 16
    if attributes.get("PhotometricInterpretation") == "MONOCHROME1":
        pixels = 4095 - pixels
    labels = {"ImageLaterality": view[0], "ViewPosition": view[1:], "PatientName": name}
    return dicom_files.write_dicom(
        path, pixels, ImagerPixelSpacing=[WORKING_SPACING_MM] * 2, **labels, **attributes
    )


def qimage_to_array(image):
    image = image.convertToFormat(QImage.Format.Format_RGB32)
    return np.frombuffer(image.constBits(), np.uint8).reshape(image.height(), -1, 4)[..., :3].astype(int)


def copy_view(window):
    """Trigger "copy view" and return the clipboard image, with shape (rows, columns, 3)."""
    QApplication.clipboard().clear()
    trigger_commands(window, "copy view")
    return qimage_to_array(QApplication.clipboard().image())


@pytest.mark.parametrize("photometric", ["MONOCHROME2", "MONOCHROME1"])
def test_copied_view_omits_patient_identity_by_default(window, tmp_path, photometric):
    screenshots = {}
    for name in ("ADLER", "BOHNE"):
        for view in ("LMLO", "RMLO"):
            write_with_label(tmp_path / name / view, name, name, view, PhotometricInterpretation=photometric)
        trigger_commands(window, *["close"] * bool(window.session.active_image))
        window.session.worklist.open_paths([tmp_path / name])
        wait_until_idle(window)
        screenshots[name] = [copy_view(window)]
        trigger_commands(window, "export details")
        screenshots[name].append(copy_view(window))
        trigger_commands(window, "export details")
    anonymous_difference, identified_difference = (
        np.count_nonzero(abs(a - b).max(axis=2) > 100) for a, b in zip(*screenshots.values(), strict=True)
    )
    assert anonymous_difference < 20 and identified_difference > 300
    assert screenshots["ADLER"][0].mean() > 20


def test_view_is_saved_with_or_without_annotations(window, tmp_path, answer_dialog):
    window.session.open_initial_inputs([write_with_label(tmp_path / "image", "", "Adler")])
    wait_until_idle(window)
    window.session.annotation_editor.add_annotation(AnnotationKind.RULER, ((100, 400), (200, 500)))
    colored_pixel_counts = []
    for name in ("marked.png", "plain.png"):
        path = answer_dialog(tmp_path / name)
        trigger_commands(window, "save view", "export annotations")
        screenshot = qimage_to_array(QImage(str(path)))
        assert screenshot.shape[:2] == (window.viewer.height(), window.viewer.width())
        colored_pixel_counts.append(np.count_nonzero(np.ptp(screenshot, axis=2) > 100))
    assert colored_pixel_counts[0] > 300 and colored_pixel_counts[1] == 0
    answer_dialog(tmp_path / "view.doc")
    trigger_commands(window, "save view")
    assert ".png" in window.error_banner.text and not (tmp_path / "view.doc").exists()


def test_export_without_breast_mask_requires_confirmation(window, tmp_path, answer_dialog):
    tile = np.random.default_rng(0).integers(1500, 2500, (500, 500)).astype(np.uint16)
    window.session.open_initial_inputs([dicom_files.write_dicom(tmp_path / "tile", tile)])
    wait_until_idle(window)
    path = answer_dialog(tmp_path / "view.png")
    trigger_commands(window, "save view")
    confirmation = find_dialog(window, ConfirmationDialog)
    assert "burned into the image" in confirmation.findChild(QLabel).text() and not path.exists()
    confirmation.accept_button.click()
    wait_until(path.exists, 20)


def test_pdf_contains_view_findings_and_date(window, demo_library, tmp_path, answer_dialog, monkeypatch):
    written_lines, write_lines = [], pdf_export._PageLayout.write_paragraphs
    monkeypatch.setattr(
        pdf_export._PageLayout,
        "write_paragraphs",
        lambda page, lines, size: written_lines.extend(lines) or write_lines(page, lines, size=size),
    )
    window.session.open_initial_inputs(
        [write_with_label(tmp_path / "image", "ADLER", "Adler")], library_path=demo_library
    )
    wait_for_gallery(window)
    window.session.annotation_editor.add_annotation(
        AnnotationKind.RULER, ((100, 400), (100, 400 + 20 / WORKING_SPACING_MM))
    )
    window.session.annotation_editor.add_region(
        Circle(*find_tissue_point(window, 0.5), 6 / WORKING_SPACING_MM)
    )
    wait_until_idle(window)
    path = answer_dialog(tmp_path / "lookup.pdf")
    trigger_commands(window, "pdf")
    wait_until(path.exists, 30)
    text = "\n".join(written_lines)
    assert "F1 LMLO: 12 mm" in text and "Ruler LMLO: 20.0 mm" in text and str(datetime.date.today()) in text
    assert "Adler" not in text and b"/Width 680" in path.read_bytes()


def write_with_text(path, text, **attributes):
    """Return the path of an image with a line of text over the middle of the breast."""
    generated = synthetic.generate_image(300, side="L", view="CC", density="fatty")
    pixels = generated.mammogram.pixels * generated.breast
    center = np.argwhere(generated.breast).mean(axis=0)[::-1]
    if text:
        pixels, _ = burn_text(pixels, render_text(text, 22, "DejaVuSansMono-Bold"), center)
    return dicom_files.write_dicom(
        path, pixels.astype(np.uint16) * 16, ImagerPixelSpacing=[0.2, 0.2], **attributes
    )


def test_copied_view_masks_text_over_tissue_and_scrubs_typed_names(window, tmp_path):
    screenshots = []
    for name in ("ADLER 4471902", "BOHNE 8815236"):
        surname, patient_id = name.split()
        path = write_with_text(tmp_path / surname, name, PatientName=surname, PatientID=patient_id)
        trigger_commands(window, *["close"] * bool(window.session.active_image))
        window.session.worklist.open_paths([path])
        wait_until_idle(window)
        window.session.annotation_editor.add_annotation(
            AnnotationKind.TEXT, ((60, 300),), text=f"cyst, {name.lower()}"
        )
        screenshots.append(copy_view(window))
    trigger_commands(window, "export details")
    anonymous_difference, identified_difference = (
        np.count_nonzero(abs(screenshots[0] - screenshot).max(axis=2) > 100)
        for screenshot in (screenshots[1], copy_view(window))
    )
    assert anonymous_difference < 20 and identified_difference > 300


@pytest.mark.parametrize("command", ["save view", "add case"])
def test_declared_but_undetected_text_requires_review(window, tmp_path, answer_dialog, command):
    window.session.open_initial_inputs([write_with_text(tmp_path / "image", "", BurnedInAnnotation="YES")])
    wait_until_idle(window)
    path = answer_dialog(tmp_path / "view.png")
    trigger_commands(window, command)
    review = find_dialog(window, ImageReviewDialog)
    labels = review.findChildren(QLabel)
    assert "none was found" in labels[0].text() and labels[1].pixmap().height() > 300 and not path.exists()
    review.accept_button.click()
    if command == "add case":
        form = find_dialog(window, CaseDialog)
        library = form.library_combo.currentData()
        form.accept_button.click()
        wait_until_idle(window)
        assert len(LibrarySnapshot.open(library).cases) == 1, window.error_banner.text
    else:
        wait_until(path.exists, 20)


def test_exports_redact_text_stored_by_release_0_2_0(window, model, tmp_path, answer_dialog, monkeypatch):
    source = write_with_text(
        tmp_path / "case", "KOWALSKA 7734219", PatientName="Kowalska^Irena", PatientID="7734219"
    )
    library, image = tmp_path / "library", to_working_image(read_mammogram(source))
    x, y = np.argwhere(image.pixels == image.pixels.max()).mean(axis=0)[::-1]
    lesion = Lesion(Circle(x, y, 30), "irena kowalska mass", "malignant", histology="DCIS KOWALSKA 773-4219")
    with monkeypatch.context() as patch:  # As release 0.2.0 stored it.
        patch.setattr(pixels_module, "detect_text_lines", lambda image, min_contrast: [])
        patch.setattr(TextScrubber, "scrub_text", lambda scrubber, text: text)
        add_exam(library, [ExamImage(image, read_mammogram(source), Diagnosis((lesion,)))])
    query = tmp_path / "query.png"
    write_png(query, synthetic.generate_image(301).mammogram.pixels)
    window.session.open_initial_inputs([query], library_path=library)
    wait_for_gallery(window)
    path = answer_dialog(tmp_path / "lookup.csv")
    trigger_commands(window, "csv")
    wait_until(path.exists, 20)
    table = path.read_text().lower()
    assert "[removed] mass" in table and "dcis [removed]" in table
    assert not [secret for secret in ("irena", "kowalska", "4219") if secret in table]

    (match,) = window.session.match_browser.grouped_matches.matches
    thumbnails = replace(window.session.match_browser.thumbnails, size_px=200)
    crops = (
        crops.render_case(match.library, match.case, match.circle)
        for crops in (thumbnails, thumbnails.for_export(200))
    )
    stored_contrast, exported_contrast = (cv2.Laplacian(crop.pixels, cv2.CV_16S).max() for crop in crops)
    assert stored_contrast > 2 * exported_contrast

    window.session.match_browser.open_match(match)
    wait_until_idle(window)
    screenshot = ViewSnapshot.from_viewer(
        window.session, window.viewer, include_annotations=True, include_patient_details=False
    )
    (view,) = (view for view in screenshot.views if view.role == "match")
    assert detect_text_lines(apply_default_window(view.mammogram))
    screenshot.redact_background(ignore_progress)
    assert (
        not detect_text_lines(apply_default_window(view.mammogram)) and "kowalska" not in view.caption.lower()
    )
