"""Render search results as one dark image for a DICOM Secondary Capture, with de-identified cards."""

import math
import os
import sys
from pathlib import Path

import numpy as np
from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QImage, QPainter
from PySide6.QtWidgets import QApplication

from mammoview.export.deidentification import deidentify_match
from mammoview.export.search_export import SearchExport
from mammoview.gui import theme
from mammoview.gui.panels.cards import (
    CardLine,
    CaseCard,
    build_group_heading,
    build_match_card,
    build_query_card,
    compute_card_height,
    paint_card,
    paint_card_line,
    paint_thumbnail,
)
from mammoview.session.formatting import RESEARCH_DISCLAIMER
from mammoview.session.search.match_grouping import GalleryOptions, GroupedMatches
from mammoview.session.search.thumbnails import GalleryThumbnails
from mammoview.values import Array
from mammoview.values.search import Match

COLUMN_COUNT = 5
LIST_ROW_COUNT = 3
CARD_WIDTH_PX, GAP_PX, QUERY_COLUMN_WIDTH_PX = 280, 14, 330
THUMBNAIL_SIZE_PX = CARD_WIDTH_PX
_MATCHES_LEFT_PX = QUERY_COLUMN_WIDTH_PX + 3 * GAP_PX
_PAGE_WIDTH_PX = _MATCHES_LEFT_PX + COLUMN_COUNT * (CARD_WIDTH_PX + GAP_PX)
_DOTS_PER_METER = 3780


def render_page_offscreen(search_export: SearchExport, thumbnails: GalleryThumbnails) -> Array:
    """Call `render_gallery_page` from the command line, creating the QApplication that fonts require."""
    if not QApplication.instance():
        if sys.platform == "win32":  # The offscreen platform does not find the system fonts.
            os.environ.setdefault("QT_QPA_FONTDIR", str(Path(os.environ["WINDIR"], "Fonts")))
        QApplication([])
    return render_gallery_page(search_export, thumbnails)


def render_gallery_page(search_export: SearchExport, thumbnails: GalleryThumbnails) -> Array:
    """Return the gallery as a uint8 RGB array of shape (rows, columns, 3).

    Each group is one row of cards, nearest match first. `thumbnails` must be fully rendered.
    """
    groups, gallery_options = search_export.grouped_matches.groups, search_export.grouped_matches.options
    max_match_count = COLUMN_COUNT if gallery_options.is_grouped else COLUMN_COUNT * LIST_ROW_COUNT
    page = QImage(_PAGE_WIDTH_PX, 10 * (CARD_WIDTH_PX + GAP_PX), QImage.Format.Format_RGB888)
    page.setDotsPerMeterX(_DOTS_PER_METER)
    page.setDotsPerMeterY(_DOTS_PER_METER)
    page.fill(QColor(theme.BASE_COLOR))
    with QPainter(page) as painter:
        painter.setFont(_create_font(16))
        paint_card_line(
            painter,
            CardLine(f"Similar cases. {RESEARCH_DISCLAIMER}", theme.WARNING_COLOR, bold=True),
            QRectF(GAP_PX, GAP_PX, _PAGE_WIDTH_PX, 30),
        )
        painter.setFont(_create_font(11))
        metrics = QFontMetricsF(painter.font(), page)
        line_height = metrics.height()
        top = 2 * GAP_PX + 30.0
        query_bottom = _paint_query(painter, search_export, thumbnails, top, line_height)
        for group in groups:
            if group.title:
                paint_card_line(
                    painter,
                    build_group_heading(group),
                    QRectF(_MATCHES_LEFT_PX, top, _PAGE_WIDTH_PX - _MATCHES_LEFT_PX, line_height),
                )
                top += line_height + GAP_PX / 2
            matches = group.matches[:max_match_count]
            cards = [
                _build_deidentified_card(match, rank, gallery_options)
                for rank, match in enumerate(matches, 1)
            ]
            height = compute_card_height(cards[0], CARD_WIDTH_PX, metrics)
            for index, (card, match) in enumerate(zip(cards, matches, strict=True)):
                row, column = divmod(index, COLUMN_COUNT)
                card_rect = QRectF(
                    _MATCHES_LEFT_PX + column * (CARD_WIDTH_PX + GAP_PX),
                    top + row * (height + GAP_PX),
                    CARD_WIDTH_PX,
                    height,
                )
                paint_card(painter, card, thumbnails.get_thumbnail(match), card_rect)
            top += math.ceil(len(matches) / COLUMN_COUNT) * (height + GAP_PX)
    rows = np.frombuffer(page.constBits(), np.uint8).reshape(page.height(), page.bytesPerLine())
    max_group_size = max((len(group.matches) for group in groups), default=0)
    width = _MATCHES_LEFT_PX + min(max(max_group_size, 2), COLUMN_COUNT) * (CARD_WIDTH_PX + GAP_PX)
    return rows[: math.ceil(max(top, query_bottom)), : 3 * width].reshape(-1, width, 3).copy()


def _build_deidentified_card(match: Match, rank: int, gallery_options: GalleryOptions) -> CaseCard:
    match = deidentify_match(match)
    return build_match_card(
        match, rank, GroupedMatches(gallery_options, library_names={match.library: match.case.source})
    )


def _paint_query(
    painter: QPainter,
    search_export: SearchExport,
    thumbnails: GalleryThumbnails,
    top: float,
    line_height: float,
) -> float:
    """Paint the query thumbnail with its description, notes and credits, and return the bottom coordinate."""
    card = build_query_card(thumbnails)
    paint_card_line(
        painter, CardLine("This patient", bold=True), QRectF(GAP_PX, top, QUERY_COLUMN_WIDTH_PX, line_height)
    )
    top += line_height + GAP_PX / 2
    paint_thumbnail(
        painter, card, thumbnails.query_thumbnail, QRectF(GAP_PX, top, CARD_WIDTH_PX, CARD_WIDTH_PX)
    )
    top += CARD_WIDTH_PX + GAP_PX
    paragraphs = {
        theme.TEXT_COLOR: [
            *card.description,
            search_export.query_description,
            "The numbered cases are other patients, from a library.",
        ],
        theme.WARNING_COLOR: list(search_export.notes),
        theme.MUTED_COLOR: search_export.credits,
    }
    for color, texts in paragraphs.items():
        painter.setPen(QColor(color))
        for text in texts:
            text_rect = painter.boundingRect(
                QRectF(GAP_PX, top, QUERY_COLUMN_WIDTH_PX, 0), Qt.TextFlag.TextWordWrap, text
            )
            painter.drawText(
                QRectF(GAP_PX, top, QUERY_COLUMN_WIDTH_PX, text_rect.height()), Qt.TextFlag.TextWordWrap, text
            )
            top += text_rect.height() + GAP_PX / 2
    return top + GAP_PX


def _create_font(size_pt: float) -> QFont:
    font = QFont()
    font.setPointSizeF(size_pt)
    return font
