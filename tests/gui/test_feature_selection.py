"""Test choosing and evaluating feature sets and selection methods."""

import threading

from PySide6.QtWidgets import QGraphicsSimpleTextItem

from mammoview.evaluation import method_evaluation as evaluation
from mammoview.gui.dialogs import method_comparison
from mammoview.gui.dialogs.effect_graph import EffectGraphDialog
from mammoview.models import weights
from mammoview.selection.methods import SELECTION_METHODS
from tests.gui.driver import (
    find_dialog,
    select_combo_value,
    trigger_commands,
    wait_for_gallery,
    wait_until,
    wait_until_idle,
)


def get_selected_feature_names(window):
    root_item = window.method_panel.feature_tree.invisibleRootItem()
    families = [root_item.child(index) for index in range(root_item.childCount())]
    return {family.child(index).text(0) for family in families for index in range(family.childCount())}


def test_method_and_parameters_change_selected_features(window, demo_images, writable_library):
    window.session.open_initial_inputs([demo_images[0]], library_path=writable_library)
    wait_until_idle(window)
    panel = window.selection_panel
    select_combo_value(panel.features_combo, "region")
    select_combo_value(panel.method_combo, "mrmr")
    select_combo_value(window.method_panel.label_combo, "density")
    window.method_panel.parameter_spin_boxes["count"].setValue(7)
    wait_until_idle(window)
    resolved_options = window.session.gallery.result.options
    assert (resolved_options.features, resolved_options.method, resolved_options.label) == (
        "region",
        "mrmr",
        "density",
    )
    assert window.method_panel.explanation_label.text() == SELECTION_METHODS["mrmr"].description
    assert window.docks.is_panel_raised("method panel") and len(get_selected_feature_names(window)) == 7
    score = window.session.library_evaluator.evaluation.precision
    assert f"{score.value:.2f}, chance {score.chance:.2f}" in panel.auc_label.toolTip()

    select_combo_value(panel.method_combo, "none")
    select_combo_value(panel.features_combo, "region:shape")
    wait_until_idle(window)
    assert 0 < len(get_selected_feature_names(window)) < 122
    select_combo_value(panel.method_combo, "mrmr")
    assert window.method_panel.parameter_spin_boxes["count"].value() == 7


def test_gallery_does_not_wait_for_evaluation(window, demo_images, demo_library, monkeypatch):
    def run_until_cancelled(library, options, preset, progress):
        while True:
            progress("Measuring", 0, 1)
            threading.Event().wait(0.005)

    monkeypatch.setattr(evaluation, "evaluate_method", run_until_cancelled)
    window.session.open_initial_inputs([demo_images[0]], library_path=demo_library)
    wait_until(lambda: window.session.jobs.is_busy("score"))
    window.menus.actions["candidate 2"].trigger()
    wait_for_gallery(window)
    trigger_commands(window, "cancel")
    assert window.session.gallery and window.selection_panel.evaluate_button.isVisible()


def test_empty_selection_is_reported_without_fallback(window_with_gallery):
    window_with_gallery.session.search.set_options(method="starminer", parameters=(("difference", 5),))
    wait_until_idle(window_with_gallery)
    assert (
        window_with_gallery.session.gallery is None
        and window_with_gallery.selection_panel.method_combo.currentData() == "starminer"
    )
    assert "kept no feature" in window_with_gallery.gallery_panel.status_label.text()


def test_graph_analysis_draws_its_effects(window_with_gallery):
    window_with_gallery.session.search.set_options(
        features="statistical", method="graph", parameters=(("level", 0.2),)
    )
    wait_until_idle(window_with_gallery)
    trigger_commands(window_with_gallery, "effects")
    items = find_dialog(window_with_gallery, EffectGraphDialog).scene.items()
    node_labels = {item.text().split("   ")[0] for item in items if isinstance(item, QGraphicsSimpleTextItem)}
    direct_effects = {
        name
        for name, via, _ in window_with_gallery.session.library_evaluator.evaluation.effects
        if via is None
    }
    assert direct_effects and direct_effects | {"Normal or abnormal"} <= node_labels


def test_method_comparison_lists_all_methods_and_applies_selection(window_with_gallery):
    window_with_gallery.session.search.set_options(features="region:shape", whole=True)
    wait_until_idle(window_with_gallery)
    trigger_commands(window_with_gallery, "compare methods")
    comparison = find_dialog(window_with_gallery, method_comparison.MethodComparisonDialog)
    wait_until(lambda: not comparison.pending_methods)
    table = comparison.table
    assert all(table.item(row, 1).text() for row in range(len(SELECTION_METHODS)))
    measured_rows = [row for row in range(len(SELECTION_METHODS)) if table.item(row, 4)]
    assert len(comparison.plot.listDataItems()) == len(measured_rows) > 5
    table.selectRow(method_comparison.METHOD_NAMES.index("sfs"))
    comparison.accept_button.click()
    wait_until_idle(window_with_gallery)
    assert window_with_gallery.session.gallery.result.options.method == "sfs"


def test_missing_weights_are_reported_and_imported_from_directory(
    window, demo_images, writable_library, monkeypatch, tmp_path, answer_dialog
):
    directory = weights.find_weights().parent
    monkeypatch.setenv("MAMMOVIEW_WEIGHTS", str(tmp_path / "none"))
    window.session.open_initial_inputs([demo_images[0]], library_path=writable_library)
    wait_until_idle(window)
    assert (
        window.session.gallery is None
        and "image model is missing" in window.gallery_panel.status_label.text()
    )
    assert window.selection_panel.missing_weights_label.isVisible() and not window.error_banner.text

    window.session.search.set_options(features="region")
    wait_until_idle(window)
    assert window.session.gallery.result.options.features == "region"
    assert "chance" in window.selection_panel.auc_label.toolTip()
    window.session.search.set_options(features=None)

    answer_dialog(tmp_path)
    trigger_commands(window, "weights")
    assert "model.safetensors" in window.error_banner.text
    answer_dialog(directory)
    trigger_commands(window, "weights")
    assert window.session.gallery.result.options.features == "learned"
    assert not window.selection_panel.missing_weights_label.isVisible()
