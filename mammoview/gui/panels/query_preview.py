"""Preview of the query ROI, which stays visible while the match cards scroll."""

from PySide6.QtCore import QRectF
from PySide6.QtGui import QColor, QPainter, QPaintEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from mammoview.gui import theme
from mammoview.gui.panels.cards import CaseCard, build_query_card, paint_card_line, paint_thumbnail
from mammoview.gui.widgets import create_column, create_row
from mammoview.session.crops import Thumbnail
from mammoview.session.search.thumbnails import GalleryThumbnails

_EMPTY_CARD = CaseCard((), ())


class QueryPreview(QWidget):
    """The query's thumbnail, at the same size as the match thumbnails, and its card text."""

    def __init__(self, *controls: QWidget) -> None:
        """Place `controls` beside the thumbnail, below the card text."""
        super().__init__()
        self.card = _EMPTY_CARD
        self._thumbnail: Thumbnail | None = None
        self._thumbnail_area, self._text_area = QWidget(), QWidget()
        self._text_area.setMinimumHeight(3 * self.fontMetrics().height())
        self._text_area.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        side_column = create_column(self._text_area, *controls)
        side_column.setSpacing(3)
        self.setLayout(create_row(self._thumbnail_area, side_column, stretch=1))
        self.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Maximum)
        self.set_thumbnail_size(115)

    def set_thumbnail_size(self, size_px: int) -> None:
        """Set the side of the square thumbnail, in logical pixels."""
        self._thumbnail_area.setFixedSize(size_px, size_px)

    def show_query(self, thumbnails: GalleryThumbnails | None) -> None:
        """Display the query of `thumbnails`, or an empty frame if it is None."""
        if thumbnails is None and self.card is _EMPTY_CARD:
            return
        self.card, self._thumbnail = (
            (build_query_card(thumbnails), thumbnails.query_thumbnail) if thumbnails else (_EMPTY_CARD, None)
        )
        self.setAccessibleName(". ".join(self.card.description))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        thumbnail_rect, text_rect = (
            QRectF(self._thumbnail_area.geometry()),
            QRectF(self._text_area.geometry()),
        )
        line_height = self.fontMetrics().height()
        with QPainter(self) as painter:
            paint_thumbnail(painter, self.card, self._thumbnail, thumbnail_rect)
            painter.setPen(QColor(theme.TEXT_COLOR if self._thumbnail else theme.BORDER_COLOR))
            painter.drawRect(thumbnail_rect.adjusted(0, 0, -1, -1))
            for index, line in enumerate(self.card.lines):
                paint_card_line(
                    painter,
                    line,
                    QRectF(
                        text_rect.left(),
                        text_rect.top() + index * line_height,
                        text_rect.width(),
                        line_height,
                    ),
                )
