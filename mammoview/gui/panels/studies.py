"""Panel that lists the open studies and the images of the displayed study."""

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QPaintEvent
from PySide6.QtWidgets import QListWidget, QWidget

from mammoview.gui.widgets import create_column, create_label, set_optional_text
from mammoview.images.studies import Study
from mammoview.session.pacs.retrieval import PacsRetriever
from mammoview.session.studies.worklist import Worklist


class StudiesPanel(QWidget):
    """The Studies tab. Names, dates and file names are omitted while patient details are hidden."""

    multiple_studies_opened = Signal()
    """Emitted when a new worklist with more than one study is opened."""
    first_painted = Signal()

    def __init__(self, worklist: Worklist) -> None:
        super().__init__()
        self._worklist = worklist
        self._listed_studies: object = None
        self._retriever: PacsRetriever | None = None
        self._was_painted = False
        self.count_label, self.deferred_views_label = (
            create_label(tone="muted"),
            create_label(tone="warning", wrap=True),
        )
        self.study_list, self.image_list = QListWidget(), QListWidget()
        for view, name in ((self.study_list, "Studies"), (self.image_list, "Images of this study")):
            view.setAccessibleName(name)
            view.setUniformItemSizes(True)
            view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
            view.setSpacing(2)
        self.study_list.setAlternatingRowColors(True)
        self.image_list.setMaximumHeight(130)
        heading = create_label("Images of this study", "muted")
        self._layout = create_column(
            self.count_label,
            self.study_list,
            heading,
            self.deferred_views_label,
            self.image_list,
            margin=8,
            stretch=1,
        )
        self.setLayout(self._layout)
        for signal in (self.study_list.clicked, self.study_list.activated):
            signal.connect(lambda index: worklist.open_study(index.row()))
        for signal in (self.image_list.clicked, self.image_list.activated):
            signal.connect(lambda index: self._open_image(index.row()))
        worklist.images_changed.connect(self._on_images_changed)
        worklist.loading_finished.connect(self.update_widgets)
        worklist.active_image_changed.connect(self.update_widgets)
        worklist.patient_details_changed.connect(self._rebuild_list)
        self.update_widgets()

    def add_pacs_search(self, retriever: PacsRetriever, search_panel: QWidget) -> None:
        """Insert `search_panel` above the study list, and show the retrieval status of each study."""
        self._retriever = retriever
        self._layout.insertWidget(0, search_panel, 2)
        retriever.changed.connect(self._rebuild_list)

    def paintEvent(self, event: QPaintEvent) -> None:
        # Use the first paint event, because `isVisible` is also true for a dock behind another tab.
        if not self._was_painted:
            self._was_painted = True
            QTimer.singleShot(0, self, self.first_painted.emit)

    def _format_badge(self, study: Study) -> str:
        badge = self._retriever.get_status_badge(study) if self._retriever else ""
        return badge and f"{badge} · "

    def _rebuild_list(self) -> None:
        self._listed_studies = None
        self.update_widgets()

    def update_widgets(self) -> None:
        """Synchronize both lists with the worklist."""
        studies, index, shows_details = (
            self._worklist.studies,
            self._worklist.study_index,
            self._worklist.shows_patient_details,
        )
        if studies is not self._listed_studies:
            self._listed_studies = studies
            self.study_list.clear()
            self.study_list.addItems(
                [
                    self._format_badge(study)
                    + (
                        f"{study.title}\n{study.date or ''} {study.summary}".replace("\n ", "\n")
                        if shows_details
                        else f"Study {number}\n{study.summary}"
                    )
                    for number, study in enumerate(studies, 1)
                ]
            )
        self.study_list.setCurrentRow(-1 if index is None else index)
        self.count_label.setText(
            "No study is open" if index is None else f"Study {index + 1} of {len(studies)}"
        )

        has_deferred_views = self._retriever and self._retriever.has_deferred_views
        set_optional_text(
            self.deferred_views_label,
            "More views have arrived. They hang when you go back to Fit." if has_deferred_views else "",
        )
        self.image_list.clear()
        active_path = (
            self._worklist.active_image.mammogram.header.path if self._worklist.active_image else None
        )
        if self._retriever and index is not None and self._retriever.get_source_server(studies[index]):
            shows_details = False  # The cache's file names are hashes.
        for row, header in enumerate(() if index is None else studies[index].headers):
            fields = header.view_label, *header.badges, header.name if shows_details else ""
            self.image_list.addItem(" · ".join(filter(None, fields)) or f"Image {row + 1}")
            if header.path == active_path:
                self.image_list.setCurrentRow(row)

    def _on_images_changed(self) -> None:
        if len(self._worklist.studies) > 1 and self._worklist.studies is not self._listed_studies:
            self.multiple_studies_opened.emit()
        self.update_widgets()

    def _open_image(self, image_index: int) -> None:
        if (study_index := self._worklist.study_index) is not None:
            self._worklist.open_study(study_index, self._worklist.studies[study_index].headers[image_index])
