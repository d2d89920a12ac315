"""Run random actions in the real window, mostly without waiting. `MAMMOVIEW_SOAK=5000` gives a long run."""

import gc
import os
import random
import shutil

import psutil
import pytest

from mammoview.gui.dialogs.prompts import ConfirmationDialog
from mammoview.session.annotation_store.image_edits import LateralityAndView
from mammoview.session.libraries.library_case import LibraryCase
from mammoview.session.teaching.case_sampling import CaseCriteria
from mammoview.values.annotations import AnnotationKind
from mammoview.values.geometry import Circle
from mammoview.values.presets import DEFAULT_PRESET
from mammoview.values.search import Options
from tests.gui.driver import (
    click_image,
    process_events_for,
    show_window,
    wait_for_gallery,
    wait_until,
    wait_until_idle,
)

STEP_COUNT = int(os.environ.get("MAMMOVIEW_SOAK", "120"))
SEED = int(os.environ.get("MAMMOVIEW_SOAK_SEED", "0"))
ROUND_COUNT = 4
COMMANDS = (
    *("next study", "previous study", "next view", "hang one", "hang four", "hang prior", "close"),
    *(
        "candidate 1",
        "candidate 2",
        "candidate 3",
        "next match",
        "next match",
        "previous match",
        "far",
        "hide diagnoses",
    ),
    *("by diagnosis", "nearest first", "clear rulers"),
    *("undo", "redo", "no pectoral", "paper", "reset", "next step", "region", "whole", "cancel", "again"),
    *("save roi", "next annotation", "delete annotation", "protocol", "next image", "uncalibrate", "commit"),
    *("other view", "other breast", "closer crops", "wider crops", "findings panel", "layout"),
    *("protocol back", "previous study", "copy view", "browse"),
)


@pytest.fixture
def token_cache():
    """Disable the cache of network passes, which would count as leaked memory."""


def pick_point(rng):
    return rng.uniform(0, 700), rng.uniform(100, 900)


def apply_random_annotation(window, rng):
    session, start, end = window.session, pick_point(rng), pick_point(rng)
    editor, findings = session.annotation_editor, session.findings.entries
    changes = [
        lambda: editor.add_annotation(rng.choice((AnnotationKind.RULER, AnnotationKind.ARROW)), (start, end)),
        lambda: editor.add_region(Circle(*start, rng.uniform(10, 80))),
        lambda: editor.update_finding(finding="mass", category=rng.choice("245")),
        lambda: editor.move_nipple(start),
        lambda: editor.set_laterality_and_view(
            LateralityAndView(rng.choice("LR"), rng.choice(("CC", "MLO")))
        ),
        lambda: (
            editor.add_annotation(AnnotationKind.RULER, ((0, 0), (0, 500))),
            editor.calibrate_spacing(rng.uniform(80, 120)),
        ),
    ]
    if findings:
        changes.append(lambda: session.findings.select_finding(rng.choice(findings)))
    if (selected := session.findings.selected_finding) and (
        linkable_findings := session.findings.get_linkable_findings(selected)
    ):
        changes.append(lambda: editor.link_finding(rng.choice(linkable_findings).lesion))
    rng.choice(changes)()


def open_random_case(window, rng):
    session = window.session
    libraries = session.library_manager.library_set.libraries.values()
    cases = [LibraryCase(library, case) for library in libraries for case in library.cases]
    if session.case_navigator.lesions and rng.random() < 0.4:
        session.case_navigator.search_lesion(rng.choice(session.case_navigator.lesions))
    else:
        session.case_navigator.open_case(rng.choice(cases), cases)


def advance_quiz(window, rng):
    teaching = window.session.teaching
    if teaching.unanswered_question:
        teaching.set_reported_normal(True)
        teaching.set_category(rng.choice("0125"))
        teaching.commit_answer()
    elif teaching.current_round is None:
        teaching.start_round(CaseCriteria(case_count=rng.randint(1, 3)))
    elif not teaching.current_round.is_finished:
        rng.choice((teaching.finish_round, *[lambda: teaching.step_question(1)] * 3))()
    elif teaching.current_round.missed_lesions and rng.random() < 0.8:
        miss = rng.choice(teaching.current_round.missed_lesions)
        rng.choice((teaching.start_round_from_misses, lambda: teaching.show_question(*miss)))()
    else:
        teaching.close_round()


def perform_random_action(window, rng, input_paths, libraries):
    analysis, sample = window.session.active_image, rng.random()
    if analysis is None or sample < 0.08:
        window.session.worklist.open_paths([rng.choice(input_paths)])
    elif sample < 0.13:
        open_random_case(window, rng)
    elif sample < 0.25:
        advance_quiz(window, rng)
    elif sample < 0.27:
        window.session.library_manager.select_libraries(rng.sample(libraries, rng.randint(1, 2)))
    elif sample < 0.39:
        apply_random_annotation(window, rng)
    elif sample < 0.5:
        click_image(window, pick_point(rng))
    elif sample < 0.56:
        slider = rng.choice(list(window.segmentation_panel.threshold_controls.values())).slider
        slider.setSliderDown(True)
        for _ in range(3):
            slider.setValue(rng.randrange(slider.maximum()))
            process_events_for(rng.choice((0, 8)))
        slider.setSliderDown(False)
    elif sample < 0.6:
        features = rng.choice((None, None, "region", "statistical"))
        window.session.search.set_options(features=features, method=rng.choice((None, "mrmr", "t-test")))
    else:
        window.menus.actions[rng.choice(COMMANDS)].trigger()
    if (browser := window.case_controller.browser_dialog) and browser.isVisible():
        browser.search_edit.setText(rng.choice(("", "benign", "normal")))
        browser.setVisible(rng.random() < 0.7)
    for dialog in window.findChildren(ConfirmationDialog):
        dialog.reject()
    process_events_for(rng.choice((0, 0, 5, 30, 120)))
    if rng.random() < 0.25:
        wait_until(lambda: window.session.gallery or window.session.jobs.is_idle)


def check_invariants(window):
    """Assert that the display matches the active image and its settings; return whether a gallery is
    shown.
    """
    gallery, analysis = window.session.gallery, window.session.active_image
    if window.session.worklist.is_blinded:
        assert gallery is None and not (
            window.case_panel.diagnosis_label.text() or window.case_panel.lesion_list.count()
        )
        for overlay in (pane.view.overlay for pane in window.viewer.panes):
            assert not (
                overlay.segmentation or overlay.candidates or overlay.known_lesions or overlay.step_preview
            )
    if gallery is None:
        assert not window.gallery_panel.card_grid.cells and window.viewer.match_mammogram is None
        return False
    assert (
        gallery.request.image is analysis.working_image
        and analysis.mammogram is window.viewer.active_mammogram
    )
    if window.session.worklist.library_exam:
        assert analysis.working_image.digest == window.viewer.active_mammogram.digest
    else:
        assert analysis.working_image.header == window.viewer.active_mammogram.header
    assert gallery.request.options == window.session.search.options
    assert analysis.is_up_to_date and gallery.request.segmentation.settings == analysis.segmentation.settings
    if window.viewer.match_mammogram:
        # A related view of a match may be displayed instead of the match.
        libraries = gallery.library_set.libraries
        assert window.viewer.match_mammogram.digest in {
            image.digest
            for match in window.session.match_browser.grouped_matches.matches
            for image in libraries[match.library].store.get_exam_cases(match.case)
        }
        assert window.session.match_browser.current_match
    return True


def test_random_use_never_crashes_leaks_or_shows_a_match_for_the_wrong_image(
    qtbot, demo_images, exams, writable_library, tmp_path
):
    (tmp_path / "broken.png").write_bytes(demo_images[0].read_bytes()[:5000])
    input_paths = [*demo_images, exams, demo_images[0].parent, tmp_path / "broken.png"]
    libraries = [writable_library, shutil.copytree(writable_library, tmp_path / "Another")]
    rng, crashes, galleries, memory = random.Random(SEED), [], [], []
    for _ in range(ROUND_COUNT):
        with show_window(tmp_path / "home") as window:
            window.session.jobs.unexpected_error_raised.connect(crashes.append)
            window.session.search.gallery_changed.connect(
                lambda window=window: galleries.append(check_invariants(window))
            )
            window.session.teaching.rng = rng
            window.session.open_initial_inputs([demo_images[0]], library_path=writable_library)
            wait_for_gallery(window)
            for _ in range(STEP_COUNT // ROUND_COUNT):
                perform_random_action(window, rng, input_paths, libraries)
                check_invariants(window)
                assert (
                    window.session.active_image and window.session.active_image.mammogram
                ) is window.viewer.active_mammogram
                if crashes:
                    raise crashes[0]

            # The window must still respond.
            window.session.teaching.close_round()
            window.session.worklist.open_paths([demo_images[1]])
            wait_until_idle(window)
            window.session.search.set_preset(DEFAULT_PRESET)
            window.session.search.set_options(**vars(Options()))
            wait_until_idle(window)
            assert check_invariants(window)
            gc.collect()
            memory.append(psutil.Process().memory_info().rss / 1e6)
            window.session.worklist.open_paths([exams])
            process_events_for(rng.randrange(80))  # Close while jobs are running.
    print(f"{sum(galleries)} galleries; MB after each round: {[round(megabytes) for megabytes in memory]}")
    assert not crashes and sum(galleries) >= 2 * ROUND_COUNT
    assert memory[-1] - memory[1] < 150
