"""Dialogs for setting up a quiz round, naming a case list and reviewing saved results."""

from collections.abc import Callable, Iterable
from pathlib import Path

from PySide6.QtWidgets import QFormLayout, QSpinBox, QWidget

from mammoview.errors import MammoviewError
from mammoview.gui.dialogs.base import Dialog
from mammoview.gui.dialogs.prompts import ConfirmationDialog, NameDialog
from mammoview.gui.dialogs.saved_items import SavedItemsDialog
from mammoview.gui.widgets import (
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    select_combo_value,
    set_optional_text,
)
from mammoview.session.formatting import capitalize_first
from mammoview.session.jobs import JobScheduler
from mammoview.session.libraries.library_set import LibrarySet
from mammoview.session.teaching.case_sampling import CaseCriteria, CasePool, build_case_pool
from mammoview.session.teaching.quiz import Quiz, QuizRound
from mammoview.session.teaching.result_store import SavedRound, TeachingResultStore

NORMAL_FRACTION_TITLES = {0.0: "None", 1 / 3: "One in three", 1 / 2: "Half", 3 / 4: "Three in four"}


def run_reporting_errors(change: Callable[[], object], on_error: Callable[[str], object]) -> None:
    """Call `change`, passing the message of a storage error to `on_error`.

    The results file may be damaged, written by a newer version, or on a full disk.
    """
    try:
        change()
    except (MammoviewError, OSError) as error:
        on_error(str(error))


def prompt_for_list_name(parent: QWidget, count: int, on_accepted: Callable[[str], object]) -> None:
    """Open a dialog that asks for the name of a list of `count` cases."""
    explanation = f"Saves these {count:,} cases as a list to practise on. A name in use is replaced."
    NameDialog(parent, "Save a list of cases", explanation, on_accepted).open()


class QuizSetupDialog(Dialog):
    """Case criteria for a new round, with an offer to resume an unfinished round."""

    def __init__(self, parent: QWidget, quiz: Quiz, library_set: LibrarySet, jobs: JobScheduler) -> None:
        super().__init__(parent, "Practise on known cases", (460, 100))
        self._quiz, self._library_set, self._jobs, vocabulary = (
            quiz,
            library_set,
            jobs,
            library_set.vocabulary,
        )
        self._pool = CasePool((), ())
        self._case_lists: dict[str, frozenset[str]] = {}
        names = {str(path): name for path, name in library_set.display_names.items()}
        self.library_combo = create_combo_box("Library", {None: "All that are searched", **names})
        self.list_combo = create_combo_box("List", {})
        self.finding_combo = create_combo_box("Finding", _build_filter_items(vocabulary.findings))
        self.pathology_combo = create_combo_box("Pathology", _build_filter_items(vocabulary.pathologies))
        self.density_combo = create_combo_box("Density", _build_filter_items(vocabulary.densities))
        self.normal_fraction_combo = create_combo_box("Normals mixed in", NORMAL_FRACTION_TITLES)
        select_combo_value(self.normal_fraction_combo, CaseCriteria.normal_fraction)
        self.count_spin_box = QSpinBox(minimum=1, maximum=500, value=CaseCriteria.case_count)
        self.count_spin_box.setAccessibleName("Cases in the round")
        combos = (
            self.library_combo,
            self.list_combo,
            self.finding_combo,
            self.pathology_combo,
            self.density_combo,
            self.normal_fraction_combo,
        )
        form = QFormLayout()
        for control in (*combos, self.count_spin_box):
            form.addRow(create_label(control.accessibleName()), control)
        self.pool_label, self.error_label = (
            create_label(tone="muted", wrap=True),
            create_label(tone="warning", wrap=True),
        )
        self.error_label.hide()
        self.save_button, self.delete_button = (
            create_button("Save as a list…", self._save_case_list),
            create_button("Delete list…", self._delete_case_list),
        )
        self.accept_button = self.add_accept_button(
            "Start", lambda: quiz.start_round(self.criteria, self._pool)
        )
        self.finished.connect(lambda: jobs.cancel_jobs("pool"))
        buttons = create_row(self.save_button, self.delete_button, None, self.button_box)
        self.resume_button = create_button("", self._resume_round)
        self._unfinished_round: QuizRound | None = None
        self.setLayout(
            create_column(self.resume_button, form, self.pool_label, self.error_label, buttons, margin=12)
        )
        for combo in combos:
            combo.activated.connect(self._update_pool)
        self._apply_list_change(self._offer_unfinished_round)

    def _offer_unfinished_round(self) -> None:
        self.resume_button.hide()
        self._unfinished_round = unfinished_round = self._quiz.find_resumable_round()
        if unfinished_round:
            counts = f"{len(unfinished_round.graded_answers)} of {len(unfinished_round.questions)} answered"
            self.resume_button.setText(
                f"Resume the round of {unfinished_round.started_at:%Y-%m-%d %H:%M} ({counts})"
            )
            self.resume_button.show()

    def _resume_round(self) -> None:
        if self._unfinished_round:
            self._quiz.resume_round(self._unfinished_round)
        self.reject()

    @property
    def criteria(self) -> CaseCriteria:
        library = self.library_combo.currentData()
        return CaseCriteria(
            Path(library) if library else None,
            self.finding_combo.currentData(),
            self.pathology_combo.currentData(),
            self.density_combo.currentData(),
            self._case_lists.get(self.list_combo.currentData()),
            self.count_spin_box.value(),
            self.normal_fraction_combo.currentData(),
        )

    def _update_pool(self) -> None:
        for control in (self.accept_button, self.save_button):
            control.setEnabled(False)
        self.delete_button.setEnabled(self.list_combo.currentData() is not None)
        libraries, criteria = self._library_set.libraries.values(), self.criteria
        self._jobs.submit_job("pool", lambda progress: build_case_pool(libraries, criteria), self._show_pool)

    def _show_pool(self, pool: CasePool) -> None:
        self._pool = pool
        counts = (
            f"Cases that fit: {len(pool.matching_cases):,}. "
            f"Normal cases to mix in: {len(pool.normal_cases):,}."
        )
        self.pool_label.setText(
            counts if pool.matching_cases else "No case with a known diagnosis fits this choice."
        )
        for control in (self.accept_button, self.save_button):
            control.setEnabled(bool(pool.matching_cases))

    def _save_case_list(self) -> None:
        digests = [library_case.case.digest for library_case in self._pool.matching_cases]
        result_store = self._quiz.result_store
        prompt_for_list_name(
            self,
            len(digests),
            lambda name: self._apply_list_change(lambda: result_store.save_case_list(name, digests)),
        )

    def _delete_case_list(self) -> None:
        name, result_store = self.list_combo.currentData(), self._quiz.result_store
        question = f"Delete the list {name}? Its cases stay in their libraries."
        ConfirmationDialog(
            self,
            "Delete",
            question,
            lambda: self._apply_list_change(lambda: result_store.delete_case_list(name)),
        ).open()

    def _apply_list_change(self, change: Callable[[], object]) -> None:
        """Call `change`, then reload the saved case lists and the case pool."""

        def apply_and_reload() -> None:
            change()
            self._case_lists = self._quiz.result_store.read_case_lists()

        run_reporting_errors(apply_and_reload, lambda cause: set_optional_text(self.error_label, cause))
        self.list_combo.clear()
        for name in (None, *self._case_lists):
            self.list_combo.addItem(name or "No list", name)
        self._update_pool()


def _build_filter_items(values: Iterable[str]) -> dict[str | None, str]:
    return {None: "Any", **{value: capitalize_first(value) for value in values if value != "normal"}}


class QuizResultsDialog(SavedItemsDialog):
    """List of the saved rounds, from which they can be deleted."""

    def __init__(self, parent: QWidget, result_store: TeachingResultStore) -> None:
        super().__init__(
            parent,
            "Practice results",
            (620, 380),
            list_name="Rounds",
            storage_path=result_store.path,
            on_delete_requested=self._confirm_deletion,
        )
        self._result_store = result_store
        self._rounds: list[SavedRound] = []
        run_reporting_errors(self._populate_list, self.location_label.setText)

    def _populate_list(self) -> None:
        self.set_rows(())  # Clear first, so that no stale row remains if the read fails.
        self._rounds = self._result_store.read_rounds()
        self.set_rows(
            f"{saved_round.started_at:%Y-%m-%d %H:%M} · {saved_round.summary}" for saved_round in self._rounds
        )

    def _confirm_deletion(self, rows: list[int]) -> None:
        keys = {self._rounds[index].key for index in rows}

        def delete_rounds() -> None:
            self._result_store.delete_rounds(keys)
            self._populate_list()

        question = f"Delete the results of {len(keys)} of these rounds? This cannot be undone."
        ConfirmationDialog(
            self, "Delete", question, lambda: run_reporting_errors(delete_rounds, self.location_label.setText)
        ).open()
