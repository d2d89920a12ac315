"""Grid of match cards, with one block of columns per group so that each nearest match is in row 0."""

import math
from dataclasses import dataclass

from PySide6.QtCore import QRectF, QSignalBlocker, Qt, Signal
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPaintEvent, QPen, QResizeEvent, QWheelEvent
from PySide6.QtWidgets import (
    QStyle,
    QStyledItemDelegate,
    QStyleOptionViewItem,
    QTableWidget,
    QTableWidgetItem,
    QWidget,
)

from mammoview.gui import theme
from mammoview.gui.panels.cards import (
    CardLine,
    CaseCard,
    build_group_heading,
    build_match_card,
    compute_card_height,
    paint_card,
    paint_card_line,
)
from mammoview.gui.widgets import ModelIndex, format_tooltip
from mammoview.session.search.match_grouping import GroupedMatches
from mammoview.session.search.thumbnails import GalleryThumbnails
from mammoview.values.search import Match

GAP_PX = 3
MAX_CARD_WIDTH_PX = 190
MIN_COLUMN_COUNT = 3
_WHEEL_NOTCH = 120


@dataclass(frozen=True)
class CardCell:
    """A match and the card that displays it."""

    match: Match
    card: CaseCard


class CardGrid(QTableWidget):
    """Table that paints one card per match and fits its column count to the viewport width."""

    match_selected = Signal(object)
    """Emitted with the `Match` that the user selected."""
    visible_matches_changed = Signal(object, int)
    """Emitted with the visible matches and the thumbnail size in device pixels."""
    zoom_requested = Signal(int)
    thumbnail_size_changed = Signal(int)

    def __init__(self) -> None:
        super().__init__()
        self.thumbnails: GalleryThumbnails | None = None
        self.cells: dict[tuple[int, int], CardCell] = {}
        """Cells keyed by (row, column)."""
        self.group_header = _GroupHeader()
        self._grouped_matches = GroupedMatches()
        self._selected_match: Match | None = None
        self._thumbnail_size_px, self._wheel_delta = MAX_CARD_WIDTH_PX, 0
        self.setAccessibleName("Similar cases")
        for header in (self.horizontalHeader(), self.verticalHeader()):
            header.hide()
            header.setMinimumSectionSize(1)
        self.setShowGrid(False)
        self.setTabKeyNavigation(False)
        self.setAutoScroll(False)
        self.setFrameShape(QTableWidget.Shape.NoFrame)
        self.setEditTriggers(QTableWidget.EditTrigger.NoEditTriggers)
        self.setSelectionMode(QTableWidget.SelectionMode.SingleSelection)
        self.setVerticalScrollMode(QTableWidget.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOn)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalScrollBar().setSingleStep(24)
        self.verticalScrollBar().valueChanged.connect(self._emit_visible_matches)
        self.setItemDelegate(_CardDelegate(self))
        self.itemSelectionChanged.connect(self._on_selection_changed)

    def set_matches(self, thumbnails: GalleryThumbnails | None, grouped_matches: GroupedMatches) -> None:
        """Display `grouped_matches`, scrolling to the top if the thumbnails or the grouping mode changed."""
        if thumbnails is None and self.thumbnails is None:
            return  # Fast path, taken on every frame of a drag.
        previous_state = self.thumbnails, self._grouped_matches.options.is_grouped
        self.thumbnails, self._grouped_matches = thumbnails, grouped_matches
        self._populate_cells()
        if previous_state != (thumbnails, grouped_matches.options.is_grouped):
            self.scrollToTop()

    def set_thumbnails(self, thumbnails: GalleryThumbnails | None) -> None:
        """Replace the thumbnails and repaint, without rebuilding the cells."""
        self.thumbnails = thumbnails
        self.viewport().update()

    def select_match(self, match: Match | None) -> None:
        """Select and scroll to the card of `match` without emitting `match_selected`."""
        self._selected_match = match
        with QSignalBlocker(self):
            self.clearSelection()
            for position, cell in self.cells.items():
                if cell.match == match:
                    self.setCurrentCell(*position)
                    self.scrollTo(self.currentIndex())

    def compute_width(self, columns: int) -> int:
        """Return the width in pixels that fits `columns` legible cards and the scroll bar."""
        card_width = self.fontMetrics().horizontalAdvance("Circumscribed") + 38
        return columns * card_width + self.verticalScrollBar().sizeHint().width()

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if event.size().width() != event.oldSize().width():
            self._populate_cells()
        self._emit_visible_matches()

    def wheelEvent(self, event: QWheelEvent) -> None:
        if not event.modifiers() & Qt.KeyboardModifier.ControlModifier:
            return super().wheelEvent(event)
        self._wheel_delta += event.angleDelta().y()
        if steps := int(self._wheel_delta / _WHEEL_NOTCH):
            self._wheel_delta -= steps * _WHEEL_NOTCH
            self.zoom_requested.emit(steps)

    def _populate_cells(self) -> None:
        groups = self._grouped_matches.groups
        viewport_width, group_count = self.viewport().width(), len(groups) or MIN_COLUMN_COUNT
        columns_per_group = max(
            MIN_COLUMN_COUNT // group_count, math.ceil(viewport_width / MAX_CARD_WIDTH_PX / group_count), 1
        )
        card_width = viewport_width // max(columns_per_group * group_count, MIN_COLUMN_COUNT)
        self.cells = {
            (
                index // columns_per_group,
                group_index * columns_per_group + index % columns_per_group,
            ): CardCell(match, build_match_card(match, index + 1, self._grouped_matches))
            for group_index, group in enumerate(groups)
            for index, match in enumerate(group.matches)
        }
        with QSignalBlocker(self):
            self.clear()
            self.setColumnCount(columns_per_group * group_count)
            self.setRowCount(max((row + 1 for row, _ in self.cells), default=0))
            for row in range(self.rowCount()):
                for column in range(self.columnCount()):
                    self.setItem(row, column, _create_item(self.cells.get((row, column))))
        self.horizontalHeader().setDefaultSectionSize(card_width)
        self.group_header.set_headings(
            [build_group_heading(group) for group in groups if group.title], columns_per_group * card_width
        )
        if self.cells:
            height = compute_card_height(
                self.cells[0, 0].card, card_width - 2 * GAP_PX, QFontMetricsF(self.font())
            )
            self.verticalHeader().setDefaultSectionSize(round(height) + 2 * GAP_PX)
            self._thumbnail_size_px = max(card_width - 2 * GAP_PX, 1)
            self.thumbnail_size_changed.emit(self._thumbnail_size_px)
        self.select_match(self._selected_match)
        self._emit_visible_matches()

    def _emit_visible_matches(self) -> None:
        first_row, last_row = max(self.rowAt(0), 0), self.rowAt(self.viewport().height() - 1)
        rows = range(first_row, self.rowCount() if last_row < 0 else last_row + 1)
        visible_matches = [
            self.cells[position].match for position in sorted(self.cells) if position[0] in rows
        ]
        self.visible_matches_changed.emit(
            visible_matches, round(self._thumbnail_size_px * self.devicePixelRatioF())
        )

    def _on_selection_changed(self) -> None:
        for index in self.selectedIndexes():
            self.match_selected.emit(self.cells[index.row(), index.column()].match)


def _create_item(cell: CardCell | None) -> QTableWidgetItem:
    if cell is None:
        item = QTableWidgetItem()
        item.setFlags(Qt.ItemFlag.NoItemFlags)
    else:
        item = QTableWidgetItem(". ".join(cell.card.description))
        item.setToolTip(format_tooltip(cell.card.description))
    return item


class _GroupHeader(QWidget):
    """Group titles, which stay visible above the cards during scrolling."""

    def __init__(self) -> None:
        super().__init__()
        self.lines: list[CardLine] = []
        self._group_width = 0
        self.setFixedHeight(self.fontMetrics().height() + 7)

    def set_headings(self, lines: list[CardLine], width: int) -> None:
        """Display one heading per group, each `width` pixels wide."""
        self.lines, self._group_width = lines, width
        self.setAccessibleName(", ".join(line.text for line in lines))
        self.setVisible(bool(lines))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            for index, line in enumerate(self.lines):
                rect = QRectF(
                    index * self._group_width + GAP_PX, 0, self._group_width - 2 * GAP_PX, self.height() - 3
                )
                paint_card_line(painter, line, rect.adjusted(2, 0, 0, 0))
                painter.fillRect(QRectF(rect.left(), rect.bottom(), rect.width(), 3), QColor(line.color))


class _CardDelegate(QStyledItemDelegate):
    def __init__(self, grid: CardGrid) -> None:
        super().__init__(grid)
        self._grid = grid

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        cell, thumbnails = self._grid.cells.get((index.row(), index.column())), self._grid.thumbnails
        if not (cell and thumbnails):
            return
        rect = QRectF(option.rect).adjusted(GAP_PX, GAP_PX, -GAP_PX, -GAP_PX)
        painter.fillRect(option.rect, QColor(theme.BASE_COLOR))
        paint_card(painter, cell.card, thumbnails.get_thumbnail(cell.match), rect)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.save()
            painter.setPen(QPen(QColor("white"), 2))
            painter.drawRect(rect.adjusted(-1, -1, 1, 1))
            painter.restore()
