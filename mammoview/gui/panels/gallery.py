"""Gallery of similar cases, which shows the library prompt until a library is open."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QGridLayout, QSizePolicy, QStackedWidget, QToolButton, QWidget

from mammoview.gui.panels.card_grid import GAP_PX, MAX_CARD_WIDTH_PX, CardGrid
from mammoview.gui.panels.filter_menu import FilterMenu
from mammoview.gui.panels.first_start import LibraryPrompt
from mammoview.gui.panels.match_details import MatchDetails
from mammoview.gui.panels.query_preview import QueryPreview
from mammoview.gui.widgets import (
    create_action_button,
    create_column,
    create_label,
    create_row,
    create_tool_button,
    set_optional_text,
    wrap_layout,
)
from mammoview.session.session import Session

_MAX_WIDGET_SIZE = (1 << 24) - 1


class GalleryPanel(QWidget):
    """The query preview and search controls, the card grid, and a footer."""

    def __init__(self, session: Session, actions: Mapping[str, QAction], footer: QWidget) -> None:
        super().__init__()
        self._session = session
        self.match_details = MatchDetails(session.match_browser, actions)
        # The open match's details replace the footer in a stack, so that the cards do not move.
        self._footer = QStackedWidget()
        self._footer.addWidget(wrap_layout(create_column(footer)))
        self._footer.addWidget(self.match_details)
        self._footer.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.filter_menu = FilterMenu(session, self)
        self.filter_button = create_tool_button("Filter", "Filter by diagnosis, BI-RADS terms or any words")
        self.filter_button.setMenu(self.filter_menu)
        self.filter_button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        self.candidate_buttons = [
            create_action_button(actions[f"candidate {number}"], str(number)) for number in (1, 2, 3)
        ]
        self._candidate_row = wrap_layout(
            create_row(create_label("Candidates"), *self.candidate_buttons, None)
        )
        grouping_buttons = (
            create_action_button(actions["by diagnosis"], "By diagnosis"),
            create_action_button(actions["nearest first"], "Nearest first"),
        )
        self._grouping_row = wrap_layout(create_row(*grouping_buttons, None))
        self.query_preview = QueryPreview(self._candidate_row, self._grouping_row)
        self.notes_label = create_label(tone="warning", wrap=True)
        mode_buttons = (
            create_action_button(actions["region"], "Region"),
            create_action_button(actions["whole"], "Whole image"),
        )
        hide_button = create_action_button(actions["hide diagnoses"], "Hide diagnoses")
        self._header = wrap_layout(
            create_column(
                create_row(*mode_buttons, None, self.filter_button, hide_button),
                self.query_preview,
                self.notes_label,
                margin=GAP_PX,
            )
        )

        self.status_label = create_label(tone="muted", wrap=True)
        self.status_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.retry_button = create_action_button(actions["again"], "Look up again")
        self.crop_button = create_action_button(actions["crop"], "Look up as a lesion crop")
        status_buttons = create_row(None, self.retry_button, self.crop_button, None)
        self._status_page = wrap_layout(
            create_column(None, self.status_label, status_buttons, None, margin=16)
        )
        self.library_prompt = LibraryPrompt(actions, session.library_manager.download_collections)
        self.card_grid = CardGrid()
        self.far_matches_button = create_action_button(actions["far"], "")
        matches_layout = create_column(
            self.card_grid.group_header, self.card_grid, create_row(self.far_matches_button, None), stretch=1
        )
        matches_layout.setSpacing(0)
        self._matches_page = wrap_layout(matches_layout)
        self._pages = QStackedWidget()
        for page in (self.library_prompt, self._status_page, self._matches_page):
            self._pages.addWidget(page)
        self._grid = QGridLayout(self)
        self._grid.setContentsMargins(0, 0, 0, 0)
        self._grid.setSpacing(2)
        self.apply_layout(wide=False)

        self.card_grid.match_selected.connect(session.match_browser.open_match)
        self.card_grid.visible_matches_changed.connect(session.match_browser.request_thumbnails)
        self.card_grid.thumbnail_size_changed.connect(self.query_preview.set_thumbnail_size)
        session.match_browser.grouping_changed.connect(self._show_matches)
        self.card_grid.zoom_requested.connect(session.match_browser.zoom_thumbnails)
        session.match_browser.thumbnails_rendered.connect(self._show_thumbnails)
        session.match_browser.current_match_changed.connect(self._select_open_match)
        session.library_manager.changed.connect(self._update_controls)
        self._show_matches()

    def apply_layout(self, *, wide: bool) -> None:
        """Arrange the panel for a side dock or, if `wide`, for a dock below the viewer.

        In the wide layout the header and footer move to the left, so that the cards get the full height.
        """
        grid = self._grid
        grid.addWidget(self._header, 0, 0)
        grid.addWidget(self._pages, *((0, 1, 3, 1) if wide else (1, 0, 1, 1)))
        grid.addWidget(self._footer, 2, 0)
        grid.setRowStretch(1, 1)
        grid.setColumnStretch(1, int(wide))
        # The width is fixed to prevent a resize loop between the query preview and the cards.
        width = MAX_CARD_WIDTH_PX + self._grouping_row.sizeHint().width() + 4 * GAP_PX
        self._header.setMinimumWidth(width if wide else 0)
        for widget in (self._header, self._footer):
            widget.setMaximumWidth(width if wide else _MAX_WIDGET_SIZE)

    def _show_matches(self) -> None:
        thumbnails, grouped_matches = (
            self._session.match_browser.thumbnails,
            self._session.match_browser.grouped_matches,
        )
        self._update_controls()
        set_optional_text(
            self.notes_label, "\n".join([*grouped_matches.quality_warnings, *grouped_matches.notes])
        )
        far_count = grouped_matches.far_match_count
        self.far_matches_button.setVisible(far_count > 0)
        self.far_matches_button.defaultAction().setIconText(
            f"Show {far_count} far {'case' if far_count == 1 else 'cases'} too"
        )
        self.query_preview.show_query(thumbnails)
        self.card_grid.set_matches(thumbnails, grouped_matches)

    def _show_thumbnails(self) -> None:
        self.query_preview.show_query(self._session.match_browser.thumbnails)
        self.card_grid.set_thumbnails(self._session.match_browser.thumbnails)

    def _update_controls(self) -> None:
        session, search, open_image = self._session, self._session.search, self._session.active_image
        for widget in (self._header, self._footer):
            widget.setVisible(session.library is not None)
        hides_candidates = session.worklist.is_blinded or (
            open_image and (open_image.known_lesion_circle or open_image.is_crop)
        )
        self._candidate_row.setVisible(
            search.preset.detects_candidates and not (search.options.whole or hides_candidates)
        )
        filter_count = self.filter_menu.active_filter_count
        self.filter_button.setText(f"Filter ({filter_count})" if filter_count else "Filter")
        self.retry_button.setVisible(search.is_stopped and session.library is not None)
        self.crop_button.setVisible(
            bool(open_image and open_image.segmentation_error and not open_image.is_crop)
        )
        self.status_label.setText(search.status_message if session.library else "Preparing the library…")
        fallback_page = (
            self._status_page
            if session.library or session.library_manager.is_preparing
            else self.library_prompt
        )
        self._pages.setCurrentWidget(self._matches_page if session.gallery else fallback_page)

    def _select_open_match(self) -> None:
        open_match = self._session.match_browser.current_match
        self.card_grid.select_match(open_match.match if open_match else None)
        self._footer.setCurrentIndex(1 if open_match else 0)
