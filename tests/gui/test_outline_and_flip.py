"""Test findings saved as outlines, and manual flips."""

import json
import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mammoview.cli import main
from mammoview.cli import marks as marks_command
from mammoview.descriptors.extractors import ClassicalExtractor, extract_query_features
from mammoview.images.readers import read_mammogram
from mammoview.segmentation.polygons import rasterize_polygon, trace_polygon
from mammoview.session.annotation_store.image_edits import ImageEdits
from mammoview.session.annotation_store.storage import AnnotationStore
from mammoview.values.annotations import AnnotationKind
from mammoview.values.polygons import compute_equivalent_circle, measure_axes
from tests.gui.conftest import write_generated_dicom
from tests.gui.driver import (
    find_tissue_point,
    get_active_pane,
    show_window,
    trigger_commands,
    wait_until_idle,
)
from tests.images import dicom_files


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(30, 90), st.integers(8, 28), st.integers(0, 180))
def test_an_ellipse_is_restored_from_its_outline_and_measured(semi_major, semi_minor, angle):
    canvas = np.zeros((200, 220), np.uint8)
    mask = cv2.ellipse(canvas, (110, 100), (semi_major, semi_minor), angle, 0, 360, 1, cv2.FILLED).view(bool)
    outline = trace_polygon(mask)
    assert np.array_equal(rasterize_polygon(outline, mask.shape), mask)
    assert measure_axes(outline) == pytest.approx((2 * semi_major, 2 * semi_minor), abs=2.5)
    circle = compute_equivalent_circle(outline)
    expected = 110, 100, math.sqrt(semi_major * semi_minor)
    assert (circle.x, circle.y, circle.radius) == pytest.approx(expected, abs=1)


def test_an_oval_mass_keeps_its_outline_and_both_axes(window, tmp_path, monkeypatch, capsys):
    rows, columns = np.ogrid[:1000, :700]
    pixels = 1500.0 * (np.hypot(columns / 600, (rows - 500) / 450) < 1)
    pixels += 900 * (np.hypot((columns - 250) / 55, (rows - 500) / 85) < 1)  # 22 x 34 mm
    pixels += (pixels > 0) * np.random.default_rng(0).normal(0, 30, pixels.shape)
    path = dicom_files.write_dicom(
        tmp_path / "oval.dcm", pixels.astype(np.uint16), ImagerPixelSpacing=[0.2, 0.2]
    )
    window.session.open_initial_inputs([path])
    wait_until_idle(window)
    window.session.search.select_roi(window.session.active_image.grid.point_to_working((250, 500)))
    wait_until_idle(window)
    mask = window.session.active_image.segmentation.region.mask
    trigger_commands(window, "save roi")
    finding = window.session.findings.selected_finding
    assert finding.annotation.kind is AnnotationKind.OUTLINE
    assert finding.dimensions_mm == pytest.approx((34, 22), abs=1.5)
    monkeypatch.setattr(marks_command, "get_data_directory", lambda: tmp_path / "home")
    assert main(["marks", str(path), "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert (record["length_mm"], record["short_axis_mm"]) == pytest.approx(finding.dimensions_mm)
    window.session.search.select_roi((100, 300))
    with show_window(tmp_path / "home") as second_window:
        second_window.session.open_initial_inputs([path])
        wait_until_idle(second_window)
        assert second_window.session.active_image.segmentation.settings.outline is None
        trigger_commands(second_window, "next annotation")
        assert np.array_equal(second_window.session.active_image.segmentation.region.mask, mask)


def test_saving_an_outline_does_not_change_the_query_features(window_with_image):
    analysis, extractor = window_with_image.session.active_image, ClassicalExtractor("region")
    window_with_image.session.search.select_roi(find_tissue_point(window_with_image, 0.5))
    wait_until_idle(window_with_image)
    expected = extract_query_features(extractor, analysis.segmentation, whole=False)
    trigger_commands(window_with_image, "save roi")
    assert analysis.segmentation.settings.outline
    np.testing.assert_allclose(
        extract_query_features(extractor, analysis.segmentation, whole=False), expected
    )


def test_a_flip_is_displayed_analysed_saved_and_reverted(window, exams, tmp_path):
    path = exams / "302LMLO.dcm"
    window.session.open_initial_inputs([path])
    wait_until_idle(window)
    original = window.session.active_image.working_image.pixels
    trigger_commands(window, "flip")
    with show_window(tmp_path / "home") as second_window:
        second_window.session.open_initial_inputs([exams / "302RMLO.dcm", path])
        wait_until_idle(second_window)
        second_window.session.worklist.activate_image(
            next(
                item.mammogram
                for item in second_window.session.worklist.current_images
                if item.mammogram.header.side == "L"
            )
        )
        wait_until_idle(second_window)
        for current in (window, second_window):
            assert np.array_equal(current.session.active_image.working_image.pixels, original[:, ::-1])
            view = get_active_pane(current).view
            assert view.chest_wall == "right" and "flipped by hand" in view.mammogram.header.badges
    trigger_commands(window, "flip")
    assert np.array_equal(window.session.active_image.working_image.pixels, original)
    assert not window.session.worklist.history_registry.store.list_images()


def test_a_flip_applies_to_every_frame(window, tmp_path):
    window.session.open_initial_inputs([write_generated_dicom(tmp_path / "stack.dcm", 330, frames=3)])
    wait_until_idle(window)
    trigger_commands(window, "flip", "next frame")
    assert (
        window.viewer.active_mammogram.frame_index == 1 and get_active_pane(window).view.chest_wall == "right"
    )


def test_a_version_1_file_is_migrated_by_two_windows_without_loss(demo_images, tmp_path):
    steps = {"preset": "default", "region_method": "grow", "pectoral_edge": [], "seed": None}
    records = [
        {"kind": "text", "points": [[1, 2]], "frame": 0, "text": text, "finding": None} for text in "ab"
    ]
    document = dict.fromkeys(("path", "nipple", "side_and_view", "spacing_mm", "grid"))
    path = tmp_path / "0a.json"
    path.write_text(json.dumps(document | {"version": 1, "marks": records, "steps": steps}))
    store, header = AnnotationStore(tmp_path), read_mammogram(demo_images[0]).header
    base = store.load_edits("0a")
    first, second = base.annotations
    store.save_edits("0a", base, ImageEdits(base.settings, (second,)), header)
    store.save_edits("0a", base, ImageEdits(base.settings, (first, replace(second, text="edited"))), header)
    assert store.load_edits("0a") == ImageEdits(base.settings, (replace(second, text="edited"),))
    assert json.loads(path.read_text())["version"] == 2 and base.settings.pectoral_edge == ()
