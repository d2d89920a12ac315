"""PDF export of search results. Text is painted as plain text, so case data cannot act as markup."""

import datetime
import math
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from PySide6.QtCore import QBuffer, QMarginsF, QRectF, Qt
from PySide6.QtGui import QFont, QFontMetricsF, QImage, QPageSize, QPainter, QPdfWriter

from mammoview.export.search_export import SearchExport
from mammoview.gui.panels.cards import (
    CardLine,
    build_group_heading,
    build_match_card,
    build_query_card,
    compute_card_height,
    paint_card,
    paint_card_line,
    paint_thumbnail,
)
from mammoview.session.formatting import RESEARCH_DISCLAIMER
from mammoview.session.search.thumbnails import GalleryThumbnails

COLUMN_COUNT = 6
THUMBNAIL_SIZE_PX = 360
"""About 300 dpi on the page."""
GAP_PX = 6
CARD_FONT_SIZE_PT = 7.5
VIEW_WIDTH_FRACTION = 0.56
"""Width of the viewer snapshot as a fraction of the page width."""


def render_pdf(
    search_export: SearchExport, thumbnails: GalleryThumbnails, view: QImage, measurements: Sequence[str]
) -> Generator[None, None, bytes]:
    """Render an A4 report and return its bytes, yielding between steps for `run_in_time_slices`.

    `thumbnails` must be fully rendered. `view` is the viewer snapshot, and `measurements` has a line per
    finding.
    """
    grouped_matches = search_export.grouped_matches
    buffer = QBuffer()
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    writer = QPdfWriter(buffer)
    writer.setTitle("Similar cases")
    writer.setCreator("mammoview")
    writer.setResolution(110)
    writer.setPageSize(QPageSize(QPageSize.PageSizeId.A4))
    writer.setPageMargins(QMarginsF(14, 14, 14, 14), writer.pageLayout().Unit.Millimeter)
    with QPainter(writer) as painter:
        page = _PageLayout(writer, painter)
        yield
        page.write_paragraphs(["Similar cases"], size=15)
        page.write_paragraphs([f"{RESEARCH_DISCLAIMER} Exported on {datetime.date.today()}."], size=9)
        width = VIEW_WIDTH_FRACTION * writer.width()
        with page.reserve_left_column(width, width * view.height() / view.width()) as view_rect:
            painter.drawImage(view_rect, view)
            yield
            page.write_paragraphs(["Findings"], size=11)
            page.write_paragraphs(measurements or ["No findings are annotated."], size=9)
            page.write_paragraphs(["Lookup"], size=11)
            page.write_paragraphs(
                [
                    f"Query: {search_export.query_description}",
                    f"Settings: {search_export.settings_description}",
                    *search_export.notes,
                ],
                size=9,
            )
        yield
        yield from _paint_cards(
            page,
            painter,
            search_export,
            thumbnails,
            (writer.width() + GAP_PX) / _compute_column_count(len(grouped_matches.groups)),
        )
        page.write_paragraphs(
            ["Numbered cases are other patients, from the library.", *search_export.credits], size=8
        )
    return bytes(buffer.data().data())


def _compute_column_count(group_count: int) -> int:
    """Return `COLUMN_COUNT` rounded up to a multiple of `group_count`."""
    return group_count * math.ceil(COLUMN_COUNT / group_count) if group_count else COLUMN_COUNT


def _paint_cards(
    page: _PageLayout,
    painter: QPainter,
    search_export: SearchExport,
    thumbnails: GalleryThumbnails,
    column_pitch: float,
) -> Generator[None]:
    """Paint the query card, then the match groups side by side, repeating their headings on each page."""
    grouped_matches, groups = search_export.grouped_matches, search_export.grouped_matches.groups
    width, metrics = column_pitch - GAP_PX, page.set_font_size(CARD_FONT_SIZE_PT)
    line_height, query_card, top = metrics.height(), build_query_card(thumbnails), page.reserve_height(width)
    paint_thumbnail(painter, query_card, thumbnails.query_thumbnail, QRectF(0, top, width, width))
    for index, line in enumerate(query_card.lines):
        paint_card_line(
            painter,
            _to_black_text(line),
            QRectF(column_pitch, top + index * line_height, 3 * column_pitch, line_height),
        )
    columns_per_group = _compute_column_count(len(groups)) // max(len(groups), 1)
    for start in range(0, max((len(group.matches) for group in groups), default=0), columns_per_group):
        row = [
            (
                group_index * columns_per_group + offset,
                match,
                build_match_card(match, start + offset + 1, grouped_matches),
            )
            for group_index, group in enumerate(groups)
            for offset, match in enumerate(group.matches[start : start + columns_per_group])
        ]
        height = compute_card_height(row[0][2], width, metrics)
        if (
            page.break_page_if_needed(height + 2 * line_height) or start == 0
        ) and grouped_matches.options.is_grouped:
            top = page.reserve_height(line_height)
            for group_index, group in enumerate(groups):
                heading_rect = QRectF(
                    group_index * columns_per_group * column_pitch,
                    top,
                    columns_per_group * column_pitch - GAP_PX,
                    line_height,
                )
                paint_card_line(painter, _to_black_text(build_group_heading(group)), heading_rect)
                painter.fillRect(
                    QRectF(heading_rect.left(), heading_rect.bottom(), heading_rect.width(), 3),
                    build_group_heading(group).color,
                )
        top = page.reserve_height(height)
        for column, match, card in row:
            paint_card(
                painter,
                card,
                thumbnails.get_thumbnail(match),
                QRectF(column * column_pitch, top, width, height),
            )
            yield


def _to_black_text(line: CardLine) -> CardLine:
    return replace(line, color="black")


class _PageLayout:
    """A top-to-bottom layout cursor with page breaks. Lengths are in the writer's pixels."""

    def __init__(self, writer: QPdfWriter, painter: QPainter) -> None:
        self._writer, self._painter, self._top = writer, painter, 0.0
        self._left = self._image_bottom = 0.0
        """While a left column is reserved, text starts at `_left` and the image ends at `_image_bottom`."""

    @contextmanager
    def reserve_left_column(self, width: float, height: float) -> Iterator[QRectF]:
        """Yield a rectangle at the left margin. Text written inside the block goes to its right."""
        self._left, self._image_bottom = width + 2 * GAP_PX, self._top + height + GAP_PX
        yield QRectF(0, self._top, width, height)
        self._left, self._top = 0, max(self._top, self._image_bottom)

    def set_font_size(self, size: float) -> QFontMetricsF:
        """Set the font size in points and return the font's metrics."""
        font = QFont()
        font.setPointSizeF(size)
        self._painter.setFont(font)
        return QFontMetricsF(font, self._writer)

    def break_page_if_needed(self, height: float) -> bool:
        """Start a new page if `height` does not fit on this one, and return whether it did so."""
        is_full = self._top + height > self._writer.height()
        if is_full:
            self._writer.newPage()
            self._top = self._image_bottom = 0
        return is_full

    def reserve_height(self, height: float) -> float:
        """Reserve a row of `height`, on a new page if necessary, and return its top coordinate."""
        self.break_page_if_needed(height)
        top, self._top = self._top, self._top + height + GAP_PX
        return top

    def write_paragraphs(self, paragraphs: Sequence[str], *, size: float) -> None:
        """Write word-wrapped paragraphs at a font size of `size` points."""
        metrics, width = self.set_font_size(size), self._writer.width() - self._left
        for text in paragraphs:
            height = metrics.boundingRect(QRectF(0, 0, width, 0), Qt.TextFlag.TextWordWrap, text).height()
            self._painter.drawText(
                QRectF(self._left, self.reserve_height(height), width, height + GAP_PX),
                Qt.TextFlag.TextWordWrap,
                text,
            )
