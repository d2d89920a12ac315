"""PACS study search at the top of the Studies tab."""

from typing import TYPE_CHECKING

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QLineEdit, QListWidget, QWidget

from mammoview.gui.widgets import (
    create_button,
    create_column,
    create_combo_box,
    create_label,
    create_row,
    select_combo_value,
    set_optional_text,
)
from mammoview.session.pacs.retrieval import PacsRetriever
from mammoview.session.pacs.study_search import PacsSearch, SearchCriteria
from mammoview.session.studies.worklist import Worklist

if TYPE_CHECKING:
    from mammoview.pacs.study_query import StudyRecord


class PacsSearchPanel(QWidget):
    """Search fields and result list. The panel is hidden while no server is saved."""

    def __init__(self, search: PacsSearch, retriever: PacsRetriever, worklist: Worklist) -> None:
        super().__init__()
        self._search, self._retriever, self._worklist = search, retriever, worklist
        self._list_key: object = None
        self.server_combo = create_combo_box("Server", {})
        self.patient_id_edit, self.name_edit, self.accession_edit, self.date_edit = self._fields = [
            self._create_field(name) for name in ("Patient ID", "Name", "Accession", "Date")
        ]
        self.date_edit.setToolTip("2024-01-31, or a range: 20240101-20240131")
        self.search_button = create_button("", self.start_search)
        self.status_label, self.warning_label = (
            create_label(tone="muted", wrap=True),
            create_label(tone="warning", wrap=True),
        )
        self.result_list = QListWidget()
        self.result_list.setUniformItemSizes(True)
        self.result_list.setAlternatingRowColors(True)
        self.result_list.setSpacing(2)
        self.result_list.setAccessibleName("Studies in the PACS")
        self.result_list.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        fields = (
            create_row(self.patient_id_edit, self.name_edit),
            create_row(self.accession_edit, self.date_edit),
        )
        self.setLayout(
            create_column(
                self.server_combo,
                *fields,
                self.search_button,
                self.status_label,
                self.warning_label,
                self.result_list,
            )
        )
        self.server_combo.activated.connect(self._on_server_selected)
        for signal in (self.result_list.clicked, self.result_list.activated):
            signal.connect(lambda index: self._open_study(index.row()))
        search.changed.connect(self._update_widgets)
        worklist.patient_details_changed.connect(self._update_widgets)
        worklist.images_changed.connect(self._highlight_open_study)
        self._update_button_text()
        self._update_widgets()

    @property
    def _criteria(self) -> SearchCriteria:
        return SearchCriteria(*(field.text().strip() for field in self._fields))

    def start_search(self) -> None:
        """Query the selected server with the criteria in the search fields."""
        self._search.search_studies(self._criteria)

    def _create_field(self, name: str) -> QLineEdit:
        field = QLineEdit(placeholderText=name)
        field.setAccessibleName(name)
        field.returnPressed.connect(self.start_search)
        field.textChanged.connect(self._update_button_text)
        return field

    def _update_button_text(self) -> None:
        self.search_button.setText("Today's mammograms" if self._criteria.is_empty else "Search")

    def _on_server_selected(self) -> None:
        self._search.select_server(self.server_combo.currentData())
        self.start_search()

    def _open_study(self, index: int) -> None:
        if server := self._search.server:
            self._retriever.retrieve_study(server, self._search.results[index])

    def _highlight_open_study(self) -> None:
        """Highlight only the displayed study, never another patient's row beside its images."""
        study = self._retriever.displayed_study
        displayed_key = study and (study.identity_header.study_uid, study.identity_header.patient_id)
        keys = [(record.uid, record.identity.patient_id) for record in self._search.results]
        self.result_list.setCurrentRow(
            next((index for index, key in enumerate(keys) if key == displayed_key), -1)
        )

    def _update_widgets(self) -> None:
        search, shows_details = self._search, self._worklist.shows_patient_details
        self.setHidden(not search.servers)
        self.server_combo.clear()
        for name in search.servers:
            self.server_combo.addItem(name, name)
        select_combo_value(self.server_combo, search.server and search.server.name)
        set_optional_text(self.status_label, "" if search.has_failed else search.status_message)
        set_optional_text(self.warning_label, search.status_message if search.has_failed else "")
        for field in self._fields:
            field.setEchoMode(QLineEdit.EchoMode.Normal if shows_details else QLineEdit.EchoMode.Password)
        if self._list_key != (search.results, shows_details):
            self._list_key = search.results, shows_details
            self.result_list.clear()
            self.result_list.addItems(
                [
                    _format_study(record) if shows_details else f"Study {number}"
                    for number, record in enumerate(search.results, 1)
                ]
            )


def _format_study(study: StudyRecord) -> str:
    identity = study.identity
    patient = ", ".join(filter(None, (identity.patient_name, identity.patient_id))) or "No name"
    fields = identity.study_date, identity.accession_number, study.description or "/".join(study.modalities)
    return f"{patient}\n{' · '.join(str(field) for field in fields if field)}"
