"""Gallery footer that is displayed while a match is open."""

from collections.abc import Mapping

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QPlainTextEdit, QSizePolicy, QWidget

from mammoview.gui.widgets import create_action_button, create_column, create_row
from mammoview.session import formatting
from mammoview.session.search.match_browser import MatchBrowser
from mammoview.session.search.whole_image_download import has_downloadable_image


class MatchDetails(QWidget):
    """The open match's diagnosis and note, with buttons that open the other views of its exam."""

    def __init__(self, match_browser: MatchBrowser, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._match_browser = match_browser
        self.text_view = QPlainTextEdit(readOnly=True, tabChangesFocus=True)
        self.text_view.setAccessibleName("Descriptors and note of the open match")
        self.text_view.setFrameShape(QPlainTextEdit.Shape.NoFrame)
        self.text_view.document().setDocumentMargin(2)
        self.text_view.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self.ipsilateral_button = create_action_button(actions["other view"], "Other view")
        self.contralateral_button = create_action_button(actions["other breast"], "Other breast")
        self.whole_image_button = create_action_button(actions["download whole image"], "Get whole image")
        buttons = create_row(
            self.ipsilateral_button,
            self.contralateral_button,
            self.whole_image_button,
            None,
            create_action_button(actions["close match"], "Close"),
        )
        self.setLayout(create_column(self.text_view, buttons, margin=4, stretch=0))
        match_browser.current_match_changed.connect(self._update_text)

    def _update_text(self) -> None:
        self.whole_image_button.setVisible(has_downloadable_image(self._match_browser))
        if open_match := self._match_browser.current_match:
            if self._match_browser.options.hide_diagnoses:
                lines = [formatting.DIAGNOSIS_HIDDEN_TEXT]
            elif open_match.case.digest == open_match.match.case.digest:
                lines = formatting.format_match_diagnosis_lines(open_match.match)
            else:
                lines = formatting.format_diagnosis_lines(open_match.case.diagnosis)
            self.text_view.setPlainText("\n".join(lines))
