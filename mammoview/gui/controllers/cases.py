"""Controller for browsing, adding, editing and removing library cases."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication, QWidget

from mammoview.gui.controllers.case_saving import save_edit
from mammoview.gui.dialogs.build_report import BuildReportDialog
from mammoview.gui.dialogs.case_browser import CaseBrowserDialog
from mammoview.gui.dialogs.case_editor import CaseDialog, CaseFormData, SaveCallback
from mammoview.gui.dialogs.prompts import ConfirmationDialog, ImageReviewDialog
from mammoview.gui.widgets import array_to_qimage
from mammoview.session import formatting
from mammoview.session.libraries import edit_tasks
from mammoview.session.libraries.exam_draft import ExamDraft
from mammoview.session.libraries.library_case import LibraryCase
from mammoview.session.libraries.library_set import LabelVocabulary, format_library_names
from mammoview.session.session import Session
from mammoview.values import Array, ProgressCallback
from mammoview.values.cases import Case, Diagnosis

if TYPE_CHECKING:
    from mammoview.library.build_report import BuildReport
    from mammoview.search.library import Library
    from mammoview.values.image import WorkingImage
    from mammoview.values.segmentation import Anatomy

_BUILD_REFRESH_INTERVAL_MS = 500


class CaseController:
    """Opens the case dialogs, submits their edits and displays build reports."""

    def __init__(self, window: QWidget, session: Session, show_status: Callable[[str], None]) -> None:
        self._window, self._session, self._library_manager, self._show_status = (
            window,
            session,
            session.library_manager,
            show_status,
        )
        self.browser_dialog: CaseBrowserDialog | None = None
        self._saved_outlines: WeakKeyDictionary[WorkingImage, Anatomy] = WeakKeyDictionary()
        session.library_manager.build_finished.connect(self._show_build_report)
        session.library_manager.exam_added.connect(self._show_exam_report)
        self._timer = QTimer(window)
        self._timer.timeout.connect(self._refresh_partial_build)
        self._timer.start(_BUILD_REFRESH_INTERVAL_MS)

    def browse_cases(self) -> None:
        """Show the case browser, creating it on first use."""
        if self.browser_dialog is None:
            self.browser_dialog = CaseBrowserDialog(self._window, self._session)
            self.browser_dialog.open_requested.connect(self.open_case)
            self.browser_dialog.edit_requested.connect(self.edit_case)
            self.browser_dialog.remove_requested.connect(self.remove_case)
        self.browser_dialog.show()
        self.browser_dialog.raise_()
        self.browser_dialog.activateWindow()

    def open_case(self, case: Case) -> None:
        """Open `case` in the viewer, with the browser's filtered cases as the navigation order."""
        if library := self._find_library_of_case(case):
            listed_cases = self.browser_dialog.model.cases if self.browser_dialog else ()
            self._session.case_navigator.open_case(LibraryCase(library, case), listed_cases)

    def add_exam(self) -> None:
        """Prompt for the labels of the open exam and add it to a library.

        If a header declares burned-in text and none is detected, the user must first review the images.
        """
        exam, library_names = (
            ExamDraft(self._session.worklist),
            format_library_names(self._library_manager.target_paths),
        )

        def save_form(form: CaseFormData, on_ended: SaveCallback) -> None:
            images = exam.build_labeled_images(form.diagnosis, form.lesions)
            self._library_manager.submit_edit(
                form.library_path, edit_tasks.create_add_exam_task(images, form.title), on_ended
            )
            self._show_status(f"Adding to {form.library_path.name}…")

        def show_dialog(vocabulary: LabelVocabulary) -> None:
            CaseDialog(
                self._window,
                f"Add the open exam: {', '.join(exam.view_labels)}",
                Diagnosis(exam.lesions),
                location_labels=exam.location_labels,
                vocabulary=vocabulary,
                libraries=library_names,
                on_save=save_form,
            ).open()

        def on_reviewed() -> None:
            exam.mark_reviewed()
            self._load_vocabulary(show_dialog)

        def review_images(images: list[Array]) -> None:
            if not images:
                return self._load_vocabulary(show_dialog)
            question = (
                "The header says that text is burned in, but none was found to mask. The library will keep "
                "what lies over the breast. Continue only if you see no name or number there."
            )
            ImageReviewDialog(
                self._window, "Continue", question, list(map(array_to_qimage, images)), on_reviewed
            ).open()

        if exam.declares_burned_in_text:
            self._session.jobs.submit_job(
                "text review", exam.find_images_to_review, review_images, title="Looking for text"
            )
        else:
            review_images([])

    def edit_case(self, case: Case | None) -> None:
        """Open the label editor for `case`. Do nothing if it is None or in no open library."""
        if not (case and (library := self._find_library_of_case(case))):
            return
        is_assumed, history = (
            formatting.is_scale_assumed(case),
            library.store.get_provenance(case.digest).history,
        )
        circles = [lesion.circle for lesion in case.diagnosis.lesions]

        def save_form(form: CaseFormData, on_ended: SaveCallback) -> None:
            edit = edit_tasks.create_relabel_task(case, form.diagnosis, form.title)
            save_edit(self._window, self._library_manager, library.path, edit, on_ended)

        def restore_version(version_index: int) -> None:
            labels = history[version_index].labels
            edit = edit_tasks.create_relabel_task(case, labels.diagnosis, labels.title)
            self._submit_edit(library, edit, "The earlier labels have been restored.")

        def show_dialog(vocabulary: LabelVocabulary) -> None:
            dialog = CaseDialog(
                self._window,
                f"Edit {case.caption}",
                case.diagnosis,
                title=case.title,
                location_labels=[
                    formatting.format_diameter(circle, is_scale_estimated=is_assumed)
                    if circle
                    else "not annotated"
                    for circle in circles
                ],
                vocabulary=vocabulary,
                libraries={library.path: library.path.name},
                on_save=save_form,
            )
            if history:
                dialog.add_history_row(history, restore_version)
            dialog.open()

        self._load_vocabulary(show_dialog)

    def remove_case(self, case: Case | None) -> None:
        """Permanently remove `case` from its library, after confirmation."""
        if case and (library := self._find_library_of_case(case)):
            question = (
                f"Remove {case.caption} from the library {library.path.name}? Its image and diagnosis are "
                "deleted permanently, and no build adds it again. The original file is not changed."
            )
            self._confirm_edit(
                "Remove", question, library, edit_tasks.create_remove_task(case), "The case has been removed."
            )

    def save_segmentation(self) -> None:
        """Save the active image's breast and pectoral outlines to its library case, after confirmation."""
        open_image = self._session.active_image
        case = (
            self._library_manager.find_case(open_image.working_image.digest)
            if open_image and open_image.working_image
            else None
        )
        if (
            open_image
            and open_image.working_image
            and open_image.segmentation
            and case
            and (library := self._find_library_of_case(case))
        ):
            question = (
                f"Save these outlines to {case.caption} in the library {library.path.name}? Whatever the "
                "breast's outline leaves out is blanked there permanently."
            )
            image, anatomy = open_image.working_image, open_image.segmentation.anatomy
            edit = edit_tasks.create_save_outlines_task(
                case, anatomy, self._get_base_outlines(image, library)
            )

            def on_ended(is_saved: bool) -> None:
                if is_saved:
                    self._saved_outlines[image] = anatomy
                self._show_status("The outlines have been saved." if is_saved else "")

            def save_outlines() -> None:
                save_edit(self._window, self._library_manager, library.path, edit, on_ended)

            ConfirmationDialog(self._window, "Save", question, save_outlines).open()

    def _get_base_outlines(self, image: WorkingImage, library: Library) -> Anatomy | None:
        """Return the library's outlines as last loaded or saved, or None if `image` came from a file."""
        exam = self._session.worklist.library_exam
        exam_images = exam.images if exam and exam.library_path == library.path else ()
        loaded_outlines = (
            exam_image.segmentation.anatomy
            for exam_image in exam_images
            if exam_image.case.digest == image.digest
        )
        return self._saved_outlines.get(image) or next(loaded_outlines, None)

    def _find_library_of_case(self, case: Case) -> Library | None:
        return (
            self._library_manager.library_set.find_library_of_case(case)
            if self._library_manager.library_set
            else None
        )

    def _confirm_edit(
        self,
        action_text: str,
        question: str,
        library: Library,
        edit: edit_tasks.LibraryEditTask,
        success_message: str,
    ) -> None:
        ConfirmationDialog(
            self._window, action_text, question, lambda: self._submit_edit(library, edit, success_message)
        ).open()

    def _submit_edit(self, library: Library, edit: edit_tasks.LibraryEditTask, success_message: str) -> None:
        save_edit(
            self._window,
            self._library_manager,
            library.path,
            edit,
            lambda is_saved: self._show_status(success_message if is_saved else ""),
        )

    def _refresh_partial_build(self) -> None:
        """Search the cases built so far, unless that would close the open match or disturb the user."""
        if self._library_manager.is_building:
            is_browsing = self.browser_dialog and self.browser_dialog.isVisible()
            if not (self._session.match_browser.current_match or is_browsing or QApplication.mouseButtons()):
                self._library_manager.refresh_partial_build()

    def _show_build_report(self, library_path: Path, report: BuildReport) -> None:
        self._show_status(f"{library_path.name}: {report.summary}")
        if report.messages:
            BuildReportDialog(self._window, library_path, report).show()

    def _show_exam_report(self, library_path: Path, report: BuildReport) -> None:
        """Show the report without its quality warnings, which the gallery already displays."""
        self._show_build_report(library_path, replace(report, quality_warnings=()))
        if library_path not in self._library_manager.paths:
            self._show_status(
                f"{library_path.name}: {report.summary} To search it too, see Library > Libraries to search."
            )

    def _load_vocabulary(self, on_loaded: Callable[[LabelVocabulary], None]) -> None:
        """Call `on_loaded` with the libraries' label vocabulary, extended with the standard finding types."""
        vocabulary = (
            self._library_manager.library_set.vocabulary
            if self._library_manager.library_set
            else LabelVocabulary()
        )

        def add_standard_findings(progress: ProgressCallback) -> LabelVocabulary:
            from mammoview.sources import mias

            return replace(
                vocabulary,
                findings=tuple(sorted({*vocabulary.findings, *mias.FINDING_CODES.values(), "mass"})),
            )

        self._session.jobs.submit_job("dialog", add_standard_findings, on_loaded)
