"""Test shortcuts, accessibility, layout, help and error reporting."""

import re
from collections import Counter

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSlider,
    QAbstractSpinBox,
    QComboBox,
    QLabel,
    QMessageBox,
    QScrollArea,
    QScrollBar,
    QWidget,
)

from mammoview.gui.dialogs.help import GUIDE_DIRECTORY, GuideDialog, ShortcutsDialog
from mammoview.gui.widgets import format_tooltip, get_action_text
from tests.gui.driver import (
    find_dialog,
    get_active_pane,
    process_events_for,
    select_combo_value,
    show_window,
    trigger_commands,
    wait_until_idle,
)


def test_every_action_has_menu_entry_and_unique_listed_shortcut(window):
    in_menus = [action for menu in window.menus.top_level_menus for action in menu.actions()]
    keys = [key for action in window.menus.actions.values() for key in action.shortcuts()]
    keys += [QKeySequence.mnemonic(menu.title()) for menu in window.menus.top_level_menus]
    assert [
        key for key, count in Counter(key.toString() for key in keys).items() if count > 1 or not key
    ] == []
    trigger_commands(window, "shortcuts")
    shortcut_tree = find_dialog(window, ShortcutsDialog).shortcut_tree
    for action in window.menus.actions.values():
        assert action in in_menus and action.shortcuts()
        assert shortcut_tree.findItems(get_action_text(action), Qt.MatchRecursive | Qt.MatchExactly, 1)


def test_viewer_commands_trigger_from_shortcuts(window_with_gallery, exams):
    window_with_gallery.session.worklist.open_paths([exams])
    wait_until_idle(window_with_gallery)
    menus = [
        menu
        for menu in window_with_gallery.menus.top_level_menus
        if menu.title() in ("&View", "&Image", "Sh&ow")
    ]
    for action in (action for menu in menus for action in menu.actions()):
        if action.isEnabled() and action.shortcuts():
            triggers = []
            action.triggered.connect(lambda *_, triggers=triggers: triggers.append(True))
            QTest.keySequence(get_active_pane(window_with_gallery), action.shortcut())
            wait_until_idle(window_with_gallery)
            assert triggers, action.text()


def test_roi_search_and_controls_are_keyboard_accessible(window_with_gallery):
    before = window_with_gallery.session.gallery.result.region
    for key in (Qt.Key_Down, Qt.Key_Down, Qt.Key_Down, Qt.Key_Return):
        QTest.keyClick(window_with_gallery.focusWidget(), key)
    wait_until_idle(window_with_gallery)
    assert window_with_gallery.session.gallery.result.region != before
    focused_widgets = set()
    for _ in range(80):
        QTest.keyClick(window_with_gallery.focusWidget(), Qt.Key_Tab)
        focused_widgets.add(window_with_gallery.focusWidget())
    sliders = [
        control.slider for control in window_with_gallery.segmentation_panel.threshold_controls.values()
    ]
    assert focused_widgets >= {
        get_active_pane(window_with_gallery),
        window_with_gallery.gallery_panel.card_grid,
        window_with_gallery.selection_panel.method_combo,
        *sliders,
    }


def test_controls_have_accessible_names_and_labels_are_plain_text(window_with_gallery):
    select_combo_value(window_with_gallery.selection_panel.method_combo, "mrmr")
    control_classes = QAbstractButton | QAbstractSlider | QAbstractSpinBox | QComboBox | QAbstractItemView
    for widget in window_with_gallery.findChildren(QWidget):
        if isinstance(widget, QLabel) and not widget.buddy():
            assert widget.textFormat() == Qt.PlainText, widget.text()
        elif (
            isinstance(widget, control_classes) and widget.isVisible() and not isinstance(widget, QScrollBar)
        ):
            assert widget.accessibleName() or (isinstance(widget, QAbstractButton) and widget.text()), widget
    assert "<img" not in format_tooltip(["<img src=x>"])


@pytest.mark.parametrize("size", [(1366, 700), (1366, 768), (1024, 1280), (2048, 2560)])
def test_viewer_and_panels_fit_small_and_portrait_screens(window_with_gallery, size):
    window_with_gallery.resize(*size)
    trigger_commands(window_with_gallery, "layout")
    process_events_for(20)
    assert (window_with_gallery.width(), window_with_gallery.height()) == size
    assert (
        window_with_gallery.viewer.width() > 0.48 * size[0]
        and window_with_gallery.viewer.height() > 0.5 * size[1]
    )
    cards = window_with_gallery.gallery_panel.card_grid
    nearest = [group.matches[0] for group in window_with_gallery.session.match_browser.grouped_matches.groups]
    boxes = [
        cards.visualItemRect(cards.item(*cell_position))
        for cell_position, cell in cards.cells.items()
        if cell.match in nearest
    ]
    assert len(boxes) == 3 and all(
        cards.viewport().rect().contains(box) and box.width() > 90 for box in boxes
    )
    for area in (
        scroll_area
        for scroll_area in window_with_gallery.findChildren(QScrollArea)
        if not scroll_area.visibleRegion().isEmpty()
    ):
        assert not (area.horizontalScrollBar().isVisible() or area.verticalScrollBar().isVisible())


@pytest.mark.slow
def test_layout_is_restored(qtbot, tmp_path):
    with show_window(tmp_path, (780, 600)) as first_window:
        process_events_for(20)
        trigger_commands(first_window, "steps panel", "strip")
    with show_window(tmp_path, None) as second_window:
        assert second_window.size().toTuple() == (780, 600)
        assert second_window.docks.panels["steps panel"].isHidden() and second_window.step_strip.isHidden()
        trigger_commands(second_window, "layout")
        assert [name for name, panel in second_window.docks.panels.items() if panel.isHidden()] == [
            "findings panel",
            "case panel",
        ]


def test_guide_loads_all_its_images(window):
    trigger_commands(window, "guide")
    browser = find_dialog(window, GuideDialog).browser
    image_names = re.findall(r"!\[.*\]\((.+)\)", (GUIDE_DIRECTORY / "README.md").read_text(encoding="utf-8"))
    assert "Looking up a region" in browser.toPlainText()
    assert (
        set(image_names)
        == {path.name for path in GUIDE_DIRECTORY.iterdir() if path.name.endswith(".png")}
        != set()
    )
    assert not any(browser.loadResource(2, name).isNull() for name in image_names)


def test_unexpected_errors_show_one_dialog_and_are_logged_without_patient_details(window_with_image):
    def raise_key_error(progress):
        raise KeyError("Adler^Anna")

    for job_key in "ab":
        window_with_image.session.jobs.submit_job(job_key, raise_key_error, print)
    wait_until_idle(window_with_image)
    assert (
        str(window_with_image.preferences.error_log_path)
        in find_dialog(window_with_image, QMessageBox).text()
    )
    log = window_with_image.preferences.error_log_path.read_text()
    assert log.count("KeyError") == 2 and "Adler" not in log
    window_with_image.crashes.clear()
