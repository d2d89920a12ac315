"""Test inspecting and correcting the segmentation steps."""

import math
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtTest import QTest

from mammoview import pipeline
from mammoview.gui.dialogs.prompts import NameDialog
from mammoview.values.presets import PAPER_PRESET
from mammoview.values.segmentation import SegmentationSettings
from tests.gui.driver import (
    click_image,
    find_dialog,
    find_tissue_point,
    get_active_pane,
    map_to_screen,
    process_events_for,
    select_combo_value,
    show_window,
    trigger_commands,
    wait_until,
    wait_until_idle,
)

STEPS = ("breast", "pectoral", "region")


def get_displayed_segmentation(window):
    return get_active_pane(window).view.overlay.segmentation


def drag_slowly(widget, start, end, modifier=Qt.NoModifier):
    QTest.mousePress(widget, Qt.LeftButton, modifier, start)
    for fraction in (0.3, 0.6, 1):
        process_events_for(15)
        QTest.mouseMove(widget, start + (end - start) * fraction)
    process_events_for(15)
    QTest.mouseRelease(widget, Qt.LeftButton, modifier, end)


@pytest.mark.parametrize("step", STEPS)
def test_slider_updates_outline_and_reset_restores_automatic_threshold(window_with_image, step):
    control, automatic = (
        window_with_image.segmentation_panel.threshold_controls[step],
        get_displayed_segmentation(window_with_image),
    )
    control.slider.setSliderDown(True)
    areas = set()
    for position in (300, 10, 380):
        control.slider.setValue(position)
        wait_until_idle(window_with_image)
        areas.add(int(getattr(get_displayed_segmentation(window_with_image), step).mask.sum()))
    control.slider.setSliderDown(False)
    wait_until_idle(window_with_image)
    assert len(areas) > 1
    for earlier in STEPS[: STEPS.index(step)]:
        assert getattr(get_displayed_segmentation(window_with_image), earlier) is getattr(automatic, earlier)

    dragged = get_displayed_segmentation(window_with_image).settings
    trigger_commands(window_with_image, "undo")
    assert (
        get_displayed_segmentation(window_with_image).settings == SegmentationSettings()
        and not window_with_image.menus.actions["undo"].isEnabled()
    )
    trigger_commands(window_with_image, "redo")
    assert get_displayed_segmentation(window_with_image).settings == dragged
    control.reset_button.click()
    wait_until_idle(window_with_image)
    assert np.array_equal(
        getattr(get_displayed_segmentation(window_with_image), step).mask, getattr(automatic, step).mask
    )


@pytest.mark.parametrize(
    ("name", "gesture"), [*((name, "drag") for name in (*STEPS, "area")), ("area", "click")]
)
def test_plot_gesture_sets_threshold(window_with_image, name, gesture):
    step = "region" if name == "area" else name
    plot_container = (
        window_with_image.segmentation_panel.area_plot
        if name == "area"
        else window_with_image.segmentation_panel.threshold_controls[step].histogram
    )
    wait_until(lambda: plot_container.plot)
    process_events_for(20)
    plot, before = plot_container.plot, getattr(get_displayed_segmentation(window_with_image), step).threshold
    expected_threshold = before.min_value + 0.7 * (before.max_value - before.min_value)
    start, end = (
        plot.mapFromScene(plot.view_box.mapViewToScene(QPointF(plot.threshold_to_x(value), 0.6)))
        for value in (before.value, expected_threshold)
    )
    QTest.mouseMove(plot.viewport(), start)
    if gesture == "drag":
        drag_slowly(plot.viewport(), start, end)
    else:
        QTest.mouseClick(plot.viewport(), Qt.LeftButton, pos=end)
    wait_until_idle(window_with_image)
    assert getattr(get_displayed_segmentation(window_with_image), step).threshold.value == pytest.approx(
        expected_threshold, abs=(before.max_value - before.min_value) / 30
    )
    assert window_with_image.segmentation_panel.threshold_controls[step].slider.value() == pytest.approx(
        280, abs=15
    )
    trigger_commands(window_with_image, "undo")
    assert get_displayed_segmentation(window_with_image).settings == SegmentationSettings()


def test_click_moves_seed_only_inside_breast(window_with_gallery):
    point = find_tissue_point(window_with_gallery, 0.7)
    click_image(window_with_gallery, point)
    assert (
        window_with_gallery.session.gallery is None and not window_with_gallery.gallery_panel.card_grid.cells
    )
    wait_until_idle(window_with_gallery)
    assert math.dist(get_displayed_segmentation(window_with_gallery).region.seed, point) < 3
    settings, rows = (
        get_displayed_segmentation(window_with_gallery).settings,
        get_displayed_segmentation(window_with_gallery).breast.mask.shape[0],
    )
    outside = get_displayed_segmentation(window_with_gallery).breast.mask[rows // 2].nonzero()[0].max() + 25
    click_image(window_with_gallery, (outside, rows // 2))
    wait_until_idle(window_with_gallery)
    assert "not on the breast" in window_with_gallery.status_bar.task_label.text()
    assert window_with_gallery.session.gallery.request.segmentation.settings == settings
    assert not window_with_gallery.menus.actions["redo"].isEnabled()


def test_manual_corrections_update_search_and_can_be_undone(window_with_gallery):
    def get_query_segmentation():
        return window_with_gallery.session.gallery.request.segmentation

    automatic = get_query_segmentation().pectoral
    trigger_commands(window_with_gallery, "tool pectoral")
    handle = map_to_screen(window_with_gallery, automatic.edge[len(automatic.edge) // 2])
    drag_slowly(get_active_pane(window_with_gallery), handle, handle + QPoint(25, 10))
    wait_until_idle(window_with_gallery)
    assert get_query_segmentation().anatomy.pectoral.sum() > automatic.mask.sum()

    trigger_commands(window_with_gallery, "no pectoral", "tool circle")
    assert not get_query_segmentation().anatomy.pectoral.any()
    x, y = find_tissue_point(window_with_gallery, 0.6)
    drag_slowly(
        get_active_pane(window_with_gallery),
        map_to_screen(window_with_gallery, (x, y)),
        map_to_screen(window_with_gallery, (x, y + 40)),
    )
    wait_until_idle(window_with_gallery)
    region = window_with_gallery.session.gallery.result.region
    assert (region.x, region.y, region.radius) == pytest.approx((x, y, 40), abs=3)

    trigger_commands(window_with_gallery, "undo", "undo", "undo")
    assert np.array_equal(get_query_segmentation().pectoral.mask, automatic.mask)


def test_preset_and_region_method_changes_resegment_image(window_with_image, demo_images):
    image = window_with_image.session.active_image.working_image
    select_combo_value(window_with_image.segmentation_panel.preset_combo, "paper")
    for method in ("otsu", "fuzzy", "fixed", "grow"):
        select_combo_value(window_with_image.segmentation_panel.method_combo, method)
        wait_until_idle(window_with_image)
        expected = pipeline.segment_image(
            image, SegmentationSettings(preset=PAPER_PRESET, region_method=method)
        )
        assert np.array_equal(get_displayed_segmentation(window_with_image).region.mask, expected.region.mask)
    window_with_image.session.worklist.open_paths([demo_images[1]])
    wait_until_idle(window_with_image)
    assert (
        get_displayed_segmentation(window_with_image).settings.preset == PAPER_PRESET
        and window_with_image.menus.actions["paper"].isChecked()
    )


def test_quality_warning_appears_on_its_step(window_with_image, monkeypatch):
    segment = pipeline.segment_image

    def segment_with_warning(*arguments):
        steps = segment(*arguments)
        return replace(steps, pectoral=replace(steps.pectoral, doubt="the edge is weak"))

    monkeypatch.setattr(pipeline, "segment_image", segment_with_warning)
    window_with_image.session.search.update_settings(region_threshold=10)
    wait_until_idle(window_with_image)
    assert (
        window_with_image.segmentation_panel.warning_labels["pectoral"].isVisible()
        and not window_with_image.segmentation_panel.warning_labels["breast"].isVisible()
    )
    assert "edge is weak" in window_with_image.segmentation_panel.warning_labels["pectoral"].text()


def test_overlay_toggles_and_step_previews_update_viewer(window_with_image):
    window_with_image.segmentation_panel.overlay_checkboxes["labels"].click()
    assert (
        window_with_image.viewer.options.hidden_overlays == {"CAD", "labels"}
        and not window_with_image.menus.actions["overlay labels"].isChecked()
    )
    window_with_image.step_strip.buttons["smoothed"].click()
    assert np.array_equal(
        get_active_pane(window_with_image).view.displayed_image.pixels,
        get_displayed_segmentation(window_with_image).smoothed_pixels,
    )
    trigger_commands(window_with_image, "next step", "next step")
    assert (
        get_active_pane(window_with_image).view.displayed_image is window_with_image.viewer.active_mammogram
    )


def test_named_settings_apply_to_another_image(window_with_image, demo_images):
    window_with_image.session.search.update_settings(
        breast_threshold=9.0, calcification_threshold=6.0, seed=find_tissue_point(window_with_image, 0.5)
    )
    window_with_image.session.search.set_options(method="mrmr", parameters=(("count", 10),))
    trigger_commands(window_with_image, "save settings")
    dialog = find_dialog(window_with_image, NameDialog)
    QTest.keyClicks(dialog.name_edit, "R&D / fatty")
    dialog.accept_button.click()
    window_with_image.session.search.set_options(method=None, parameters=())
    window_with_image.session.worklist.open_paths([demo_images[1]])
    wait_until_idle(window_with_image)
    window_with_image.menus.dynamic_menus["settings"].aboutToShow.emit()
    window_with_image.menus.dynamic_menus["settings"].actions()[0].trigger()
    wait_until_idle(window_with_image)
    assert get_displayed_segmentation(window_with_image).settings == SegmentationSettings(
        breast_threshold=9.0, calcification_threshold=6.0
    )
    assert window_with_image.session.search.options.parameters == (("count", 10),)


@pytest.mark.slow
def test_release_0_1_0_preferences_are_restored(qtbot, demo_images, tmp_path):
    shutil.copy(Path(__file__).with_name("release_0_1_0") / "preferences.ini", tmp_path)
    with show_window(tmp_path, size=None) as window:
        window.session.open_initial_inputs(demo_images[:2])
        wait_until_idle(window)
        assert window.session.worklist.hanging == "pair" and window.step_strip.isHidden()
        trigger_commands(window, "findings panel")
        steps, findings = (window.docks.panels[f"{name} panel"] for name in ("steps", "findings"))
        assert findings in window.tabifiedDockWidgets(steps)
        window.session.named_settings.apply_settings("Dense")
        wait_until_idle(window)
        assert get_displayed_segmentation(window).settings == SegmentationSettings(preset=PAPER_PRESET)
        assert window.session.search.options.parameters == (("count", 10),)


def test_mask_export_writes_displayed_masks_without_overwriting(window_with_image, answer_dialog, tmp_path):
    answer_dialog(tmp_path)
    trigger_commands(window_with_image, "no pectoral", "masks", "undo", "masks")
    first, second = sorted(tmp_path.glob("case-*"))
    assert second.name == f"{first.name} (2)" and "image-0" not in first.name
    assert np.asarray(Image.open(second / "pectoral.png")).any()
    masks = {path.stem: np.asarray(Image.open(path)) for path in first.iterdir()}
    assert set(masks) == {"breast", "labels", "pectoral", "roi"}
    assert masks["breast"].shape == window_with_image.viewer.active_mammogram.pixels.shape
    assert masks["breast"].any() and not masks["pectoral"].any()


def test_a_drag_does_not_carry_over_to_the_next_image(window_with_image, demo_images):
    slider = window_with_image.segmentation_panel.threshold_controls["breast"].slider
    slider.setSliderDown(True)
    slider.setValue(200)
    window_with_image.session.worklist.open_paths([demo_images[1]])
    wait_until_idle(window_with_image)
    assert get_displayed_segmentation(window_with_image).settings == SegmentationSettings()


def test_calcification_slider_updates_threshold_and_count(window_with_image):
    slider, before = (
        window_with_image.segmentation_panel.calcification_control.slider,
        get_displayed_segmentation(window_with_image).calcifications.threshold.value,
    )
    slider.setValue(0)
    wait_until_idle(window_with_image)
    calcifications = get_displayed_segmentation(window_with_image).calcifications
    assert calcifications.threshold.value < before
    assert window_with_image.segmentation_panel.calcification_count_label.text().startswith(
        f"{len(calcifications.in_region)} "
    )
    trigger_commands(window_with_image, "undo")
    assert get_displayed_segmentation(window_with_image).calcifications.threshold.value == before
