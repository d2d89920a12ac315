"""Test that no work is lost to a second window, a full disk or closing the window."""

import errno
from contextlib import contextmanager
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mammoview import atomic_files
from mammoview.gui.dialogs.conflict import ConflictDialog
from mammoview.gui.dialogs.prompts import ConfirmationDialog
from mammoview.gui.dialogs.teaching import QuizSetupDialog
from mammoview.pacs.servers import PacsServer, resolve_server, save_server
from mammoview.session.annotation_store.image_edits import ImageEdits
from mammoview.session.annotation_store.merge import merge_edits
from mammoview.session.teaching.case_sampling import CaseCriteria
from mammoview.session.teaching.grading import count_by_finding
from mammoview.values.annotations import Annotation, AnnotationKind
from mammoview.values.cases import Lesion
from mammoview.values.merge import ConflictError
from mammoview.values.segmentation import SegmentationSettings
from tests.gui.driver import find_dialog, show_window, trigger_commands, wait_until_idle


@contextmanager
def open_window(tmp_path, paths=(), library=None):
    with show_window(tmp_path / "home") as window:
        window.session.open_initial_inputs(paths, library_path=library)
        wait_until_idle(window)
        yield window


@contextmanager
def simulate_full_disk():
    def raise_no_space(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(atomic_files, "write_atomically", raise_no_space)
        yield


def add_text(window, text):
    window.session.annotation_editor.add_annotation(AnnotationKind.TEXT, ((100.0, 100.0),), text)


def read_saved_texts(window):
    edits = window.session.worklist.history_registry.store.load_edits(
        window.session.active_image.loaded_image.key
    )
    return sorted(annotation.text for annotation in edits.annotations) if edits else []


def test_the_annotations_of_two_windows_are_merged_and_undone_separately(
    window_with_image, demo_images, tmp_path
):
    with open_window(tmp_path, demo_images[:1]) as second_window:
        for text in "abc":
            add_text(window_with_image, text)
        add_text(second_window, "d")
        assert read_saved_texts(window_with_image) == list("abcd")
        trigger_commands(window_with_image, "undo")
        assert read_saved_texts(window_with_image) == list("abd")
        trigger_commands(second_window, "undo")
        assert read_saved_texts(window_with_image) == list("ab")


@pytest.mark.parametrize(("button", "expected"), [("local_button", "second"), ("remote_button", "first")])
def test_conflict_dialog_applies_selected_version(window_with_image, demo_images, tmp_path, button, expected):
    add_text(window_with_image, "original")
    with open_window(tmp_path, demo_images[:1]) as second_window:
        window_with_image.session.annotation_editor.update_annotation(text="first")
        add_text(window_with_image, "unrelated")
        second_window.session.annotation_editor.select_next_annotation()
        second_window.session.annotation_editor.update_annotation(text="second")
        assert read_saved_texts(window_with_image) == ["first", "unrelated"]
        getattr(find_dialog(second_window, ConflictDialog), button).click()
        wait_until_idle(second_window)
        assert read_saved_texts(window_with_image) == [expected, "unrelated"]
        assert [item.text for item in second_window.session.active_image.annotations] == [
            expected,
            "unrelated",
        ]
        assert second_window.close()


def test_edits_of_different_fields_merge_and_an_edit_conflicts_with_a_deletion():
    finding = Annotation(AnnotationKind.REGION, ((0, 0), (5, 0)), finding=Lesion(finding_id="a"))
    base = ImageEdits(annotations=(finding,))
    local = ImageEdits(
        annotations=(replace(finding, text="new", finding=Lesion(finding_id="a", category="4")),)
    )
    remote = ImageEdits(annotations=(replace(finding, finding=Lesion(finding_id="a", mass_shape="oval")),))
    (merged,) = merge_edits(base, local, remote).annotations
    assert (merged.text, merged.finding.terms) == ("new", {"category": "4", "mass_shape": "oval"})
    with pytest.raises(ConflictError):
        merge_edits(base, local, ImageEdits())


def test_a_region_threshold_stays_with_its_seed_point():
    remote = ImageEdits(SegmentationSettings(seed=(5, 5), region_threshold=9))
    assert merge_edits(ImageEdits(), ImageEdits(nipple=(1, 1)), remote) == replace(remote, nipple=(1, 1))
    local = ImageEdits(SegmentationSettings(seed=(7, 7)))
    assert merge_edits(ImageEdits(), local, remote) == local


@settings(derandomize=True, max_examples=50)
@given(*[st.sets(st.sampled_from("abcdef"))] * 3)
def test_additions_and_deletions_never_conflict(base, local, remote):
    versions = (
        ImageEdits(
            annotations=tuple(
                Annotation(AnnotationKind.TEXT, ((0, 0),), text, identifier=text) for text in version
            )
        )
        for version in (base, local, remote)
    )
    expected = (remote | (local - base)) - (base - local)
    assert sorted(item.text for item in merge_edits(*versions).annotations) == sorted(expected)


def test_a_failed_save_survives_paging_and_is_retried_on_close(window_with_image, demo_images):
    with simulate_full_disk():
        add_text(window_with_image, "a")
        assert "No space left" in window_with_image.error_banner.text
        for path in (demo_images[1], demo_images[0]):
            window_with_image.session.worklist.open_paths([path])
            wait_until_idle(window_with_image)
        assert len(window_with_image.session.active_image.annotations) == 1
    assert window_with_image.close() and read_saved_texts(window_with_image) == ["a"]


def test_closing_asks_if_the_save_still_fails(window_with_image):
    with simulate_full_disk():
        add_text(window_with_image, "a")
        assert not window_with_image.close() and window_with_image.isVisible()
        find_dialog(window_with_image, ConfirmationDialog).accept_button.click()
        assert not window_with_image.isVisible()


def test_closing_completes_an_export(window_with_gallery, answer_dialog, tmp_path):
    path = answer_dialog(tmp_path / "lookup.pdf")
    window_with_gallery.menus.actions["pdf"].trigger()
    assert window_with_gallery.close() and path.read_bytes().startswith(b"%PDF")


def test_a_failed_export_keeps_the_window_open(window_with_gallery, answer_dialog, tmp_path):
    answer_dialog(tmp_path / "missing" / "lookup.pdf")
    window_with_gallery.menus.actions["pdf"].trigger()
    assert not window_with_gallery.close() and "could not be written" in window_with_gallery.error_banner.text


def test_the_named_settings_of_two_windows_are_merged(window, tmp_path):
    with open_window(tmp_path) as second_window:
        window.session.named_settings.save_settings("a")
        second_window.session.named_settings.save_settings("b")
        window.session.named_settings.save_settings("c")
        second_window.session.named_settings.delete_settings("a")
    assert window.session.named_settings.names == ["b", "c"]


def test_only_the_edited_fields_of_a_server_are_saved():
    base = PacsServer("https://archive.invalid", "main")
    save_server(replace(base, timeout=5))
    save_server(replace(base, calling_ae="READER"), base=base)
    assert resolve_server("main") == replace(base, timeout=5, calling_ae="READER")
    with pytest.raises(ConflictError):
        save_server(replace(base, timeout=9), base=base)
    save_server(replace(base, timeout=9), base=base, resolution="local")
    assert resolve_server("main") == replace(base, timeout=9, calling_ae="READER")


def test_an_unfinished_round_is_resumed_after_a_restart(qtbot, demo_library, tmp_path):
    with open_window(tmp_path, library=demo_library) as window:
        teaching = window.session.teaching
        teaching.start_round(CaseCriteria(case_count=3))
        wait_until_idle(window)
        teaching.annotate_point((200, 400))
        add_text(window, "private text")
        teaching.set_category("4")
        trigger_commands(window, "commit")
        digests = [question.case.case.digest for question in teaching.current_round.questions]
        scores, points = count_by_finding(teaching.current_round.graded_answers), teaching.learner_annotations
    assert "private text" not in (tmp_path / "home" / "teaching.json").read_text()
    with open_window(tmp_path, library=demo_library) as window:
        teaching = window.session.teaching
        trigger_commands(window, "practise")
        resume_button = find_dialog(window, QuizSetupDialog).resume_button
        assert "1 of 3 answered" in resume_button.text()
        resume_button.click()
        wait_until_idle(window)
        assert [question.case.case.digest for question in teaching.current_round.questions] == digests
        assert teaching.unanswered_question is teaching.current_round.questions[1]
        assert scores and count_by_finding(teaching.current_round.graded_answers) == scores
        teaching.step_question(-1)
        wait_until_idle(window)
        assert teaching.learner_annotations == points and not teaching.unanswered_question
        trigger_commands(window, "finish round")
        assert (
            not teaching.result_store.list_unfinished_rounds()
            and len(teaching.result_store.read_rounds()) == 1
        )
