"""Build and paint case cards: a thumbnail with the lesion circled, above a few lines of text.

The window and the PDF export share this code. Only a scale bar's label is painted over the thumbnail.
"""

from dataclasses import dataclass

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPen

from mammoview.gui import theme
from mammoview.gui.widgets import array_to_qimage
from mammoview.segmentation.polygons import trace_roi_outline
from mammoview.session import formatting
from mammoview.session.crops import ScaleBar, Thumbnail
from mammoview.session.search.match_grouping import GroupedMatches, MatchGroup
from mammoview.session.search.thumbnails import GalleryThumbnails
from mammoview.values import WORKING_SPACING_MM
from mammoview.values.polygons import measure_axes
from mammoview.values.search import Match

MIN_FONT_SCALE = 0.72
"""Smallest fraction of the font size to which a long line shrinks before it is elided."""
SYNTHETIC_LABEL = "Synthetic"
_SCALE_BAR_FONT_SCALE = 0.8
_PATHOLOGY_SYMBOLS = {"malignant": "▲", "benign": "◆", "normal": "○"}
_CLOSENESS_SYMBOLS = {"very close": "●●●", "close": "●●○", "fair": "●○○", "far": "○○○"}


@dataclass(frozen=True)
class CardLine:
    """One line of card text and its style."""

    text: str
    color: str = theme.TEXT_COLOR
    bold: bool = False


@dataclass(frozen=True, eq=False)
class CaseCard:
    """The text lines, accessible description and circle style of a card."""

    lines: tuple[CardLine, ...]
    description: tuple[str, ...]
    circle_color: str | None = theme.TEXT_COLOR
    """None if drawing the lesion circles would reveal a hidden diagnosis."""
    is_dashed: bool = False
    """Whether the circle is dashed, which means that it is not a known lesion."""


def build_group_heading(group: MatchGroup) -> CardLine:
    """Return the heading of `group`, with the symbol and color of its pathology."""
    pathology = group.pathology or ""
    color = theme.PATHOLOGY_COLORS.get(pathology, theme.TEXT_COLOR)
    return CardLine(f"{_PATHOLOGY_SYMBOLS.get(pathology, '?')} {group.title}", color, bold=True)


def build_query_card(thumbnails: GalleryThumbnails) -> CaseCard:
    """Return the card of the query: its name, ROI size, crop width and warnings."""
    gallery = thumbnails.gallery
    header, region = gallery.request.image.header, gallery.result.region
    name, scale_text, warnings = "Your image", "", [SYNTHETIC_LABEL] * header.synthetic
    if thumbnails.width_mm and region:
        index, is_assumed = gallery.request.candidate_index, header.spacing_mm is None
        name = "Your region" if index is None else formatting.format_candidate_label(index)
        width_text = formatting.format_length(thumbnails.width_mm, is_scale_estimated=is_assumed)
        size_text = formatting.format_diameter(region, is_scale_estimated=is_assumed)
        if outline := trace_roi_outline(gallery.request.segmentation):
            long_axis, short_axis = (length * WORKING_SPACING_MM for length in measure_axes(outline))
            size_text = f"{formatting.ASSUMED_SCALE_PREFIX * is_assumed}{long_axis:.0f} x {short_axis:.0f} mm"
        scale_text = f"{size_text}, in crops of {width_text}"
        cases = (match.case for group in gallery.result.by_diagnosis.values() for match in group)
        if is_assumed or any(map(formatting.is_scale_assumed, cases)):
            warnings.append(f"{formatting.ASSUMED_SCALE_PREFIX} means scale assumed")
    lines = (
        CardLine(", ".join(filter(None, (name, header.view_label))), bold=True),
        CardLine(scale_text),
        CardLine(", ".join(warnings), theme.WARNING_COLOR),
    )
    return CaseCard(lines, tuple(line.text for line in lines if line.text), is_dashed=True)


def build_match_card(match: Match, rank: int, grouped_matches: GroupedMatches) -> CaseCard:
    """Return the card of `match`, whose 1-based position in its group is `rank`."""
    is_hidden, is_grouped, case = (
        grouped_matches.options.hide_diagnoses,
        grouped_matches.options.is_grouped,
        match.case,
    )
    pathology = "" if is_hidden else match.pathology or ""
    color = theme.PATHOLOGY_COLORS.get(pathology, theme.TEXT_COLOR)
    symbol = _PATHOLOGY_SYMBOLS.get(pathology, "?")
    diagnosis = f"{symbol} {'Hidden' if is_hidden else formatting.format_pathology(match)}"
    finding = formatting.format_finding(match)
    if is_grouped and match.lesion and match.lesion.high_risk:  # Its group also holds unproven lesions.
        finding = f"{formatting.format_pathology(match)}: {finding.lower()}"
    # Drop the name prefix to save width; the last line labels synthetic cases.
    name = case.title or case.name.removeprefix("synthetic-" if case.synthetic else "case-")
    if case.extent == "crop" and name.startswith(f"{case.patient}_"):
        name = case.patient  # Eliding the full name would remove the patient's number.
    biopsy_status = "" if is_hidden else formatting.format_biopsy_status(match)
    library = grouped_matches.library_names[match.library]
    size = (
        formatting.format_diameter(match.circle, is_scale_estimated=formatting.is_scale_assumed(case))
        if match.circle
        else ""
    )
    lines = (
        CardLine(f"{_CLOSENESS_SYMBOLS[match.closeness]} {match.closeness}"),
        *([] if is_grouped else [CardLine(diagnosis, color, bold=True)]),
        CardLine("" if is_hidden else finding),
        CardLine(
            " · ".join(filter(None, (size, case.diagnosis.density and formatting.format_density(case))))
        ),
        CardLine(
            f"{rank}  {biopsy_status or name}", theme.WARNING_COLOR if biopsy_status else theme.MUTED_COLOR
        ),
        CardLine(
            ", ".join(dict.fromkeys([SYNTHETIC_LABEL] * case.synthetic + [library])),
            theme.WARNING_COLOR if case.synthetic else theme.MUTED_COLOR,
        ),
    )
    return CaseCard(
        lines,
        tuple(formatting.format_match_lines(match, hide_diagnosis=is_hidden)),
        # In whole-image search only abnormal cases have circles, which would reveal the diagnosis.
        None if is_hidden and not match.circle else color,
        is_dashed=pathology == "normal",
    )


def compute_card_height(card: CaseCard, width: float, metrics: QFontMetricsF) -> float:
    """Return the height of `card` at `width`, in the units of `metrics`."""
    return width + len(card.lines) * metrics.height() + 6


def paint_card(painter: QPainter, card: CaseCard, thumbnail: Thumbnail | None, rect: QRectF) -> None:
    """Paint the square thumbnail at the top of `rect` and the text lines below it."""
    painter.fillRect(rect, QColor(theme.CONTROL_COLOR))
    thumbnail_rect = QRectF(rect.left(), rect.top(), rect.width(), rect.width())
    paint_thumbnail(painter, card, thumbnail, thumbnail_rect)
    line_height = QFontMetricsF(painter.font(), painter.device()).height()
    for index, line in enumerate(card.lines):
        paint_card_line(
            painter,
            line,
            QRectF(
                rect.left() + 5,
                thumbnail_rect.bottom() + 3 + index * line_height,
                rect.width() - 8,
                line_height,
            ),
        )


def paint_card_line(painter: QPainter, line: CardLine, rect: QRectF) -> None:
    """Paint `line` in `rect`, first shrinking and then eliding text that is too wide."""
    painter.save()
    font = QFont(painter.font())
    font.setWeight(QFont.Weight.DemiBold if line.bold else QFont.Weight.Normal)
    text_width = QFontMetricsF(font, painter.device()).horizontalAdvance(line.text)
    if text_width > rect.width():
        font.setPointSizeF(font.pointSizeF() * max(0.94 * rect.width() / text_width, MIN_FONT_SCALE))
    painter.setFont(font)
    painter.setPen(QColor(line.color))
    text = QFontMetricsF(font, painter.device()).elidedText(
        line.text, Qt.TextElideMode.ElideMiddle, rect.width()
    )
    painter.drawText(rect, Qt.AlignmentFlag.AlignVCenter, text)
    painter.restore()


def paint_thumbnail(painter: QPainter, card: CaseCard, thumbnail: Thumbnail | None, rect: QRectF) -> None:
    """Paint `thumbnail`, its circles and its scale bar in the square `rect`, or a blank if it is None."""
    if thumbnail is None:
        return painter.fillRect(rect, QColor(theme.BASE_COLOR))
    painter.save()
    painter.setRenderHints(QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform)
    painter.drawImage(rect, array_to_qimage(thumbnail.pixels))
    painter.setClipRect(rect, Qt.ClipOperation.IntersectClip)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    style = Qt.PenStyle.DashLine if card.is_dashed else Qt.PenStyle.SolidLine
    if card.circle_color:
        for circle in thumbnail.circles:
            center = rect.topLeft() + QPointF(circle.x, circle.y) * rect.width()
            # Offset outwards so that the circle does not cover the lesion's margin.
            radius = circle.radius * rect.width() + 3
            painter.setPen(QPen(QColor(0, 0, 0, 110), 2.6))
            painter.drawEllipse(center, radius, radius)
            painter.setPen(QPen(QColor(card.circle_color), 1.2, style))
            painter.drawEllipse(center, radius, radius)
    if thumbnail.scale_bar:
        _paint_scale_bar(painter, thumbnail.scale_bar, rect)
    painter.restore()


def _paint_scale_bar(painter: QPainter, scale_bar: ScaleBar, rect: QRectF) -> None:
    """Paint the bar and its label on a dark strip in the bottom left corner, clear of the lesion."""
    font = QFont(painter.font())
    font.setPointSizeF(font.pointSizeF() * _SCALE_BAR_FONT_SCALE)
    painter.setFont(font)
    metrics = QFontMetricsF(font, painter.device())
    label = f"{formatting.ASSUMED_SCALE_PREFIX * scale_bar.is_assumed}{scale_bar.length_mm:g} mm"
    length, padding, height = scale_bar.width_fraction * rect.width(), 3, metrics.ascent() + 1
    strip = QRectF(
        rect.left(), rect.bottom() - height, length + metrics.horizontalAdvance(label) + 3 * padding, height
    )
    painter.fillRect(strip, QColor(0, 0, 0, 170))
    painter.fillRect(QRectF(strip.left() + padding, strip.center().y() - 1, length, 2), QColor("white"))
    painter.setPen(QColor("white"))
    baseline = strip.center().y() + metrics.capHeight() / 2
    painter.drawText(QPointF(strip.left() + length + 2 * padding, baseline), label)
