"""Text on a pane: corner text, badges, the library match banner and the scale bar.

It is painted as plain text, on the side opposite the chest wall.
"""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QFont, QFontMetricsF, QPainter, QPainterPath

from mammoview.gui.viewer.display_options import DisplayOptions
from mammoview.gui.viewer.image_view import ImageView
from mammoview.gui.viewer.styles import (
    ACTIVE_VIEW_COLOR,
    BADGE_COLOR,
    LIBRARY_CASE_COLOR,
    TEXT_BACKGROUND_COLOR,
    TEXT_COLOR,
    TOOL_STYLE,
    stroke_path,
)
from mammoview.session.crops import choose_scale_bar_length
from mammoview.values.image import SpacingSource

MARGIN_PX = 8
BANNER_HEIGHT_PX = 24
MATCH_BANNER_TEXT = "ANOTHER PATIENT · library case"
_SPACING_SOURCE_LABELS = {SpacingSource.ASSUMED: "Scale assumed", SpacingSource.MANUAL: "Calibrated by hand"}


def get_badges(view: ImageView) -> list[str]:
    """Return the warning badges of `view`, which are displayed even when the corner text is hidden."""
    header, step = view.mammogram.header, view.overlay.step_preview
    conditions = {
        "PRIOR": view.role == "prior",
        "LIBRARY CASE": view.role != "match" and view.mammogram.digest is not None,
        "SYNTHETIC": header.synthetic,
        **dict.fromkeys(map(str.upper, header.badges), view.role != "match"),
        "MIRRORED": view.is_mirrored_for_pair,
        f"Step: {step.header.name if step else ''}": step is not None,
    }
    return [badge for badge, applies in conditions.items() if applies]


def format_upper_corner(view: ImageView, options: DisplayOptions) -> list[str]:
    """Return the upper corner's lines: patient details or match caption, technique and frame number."""
    header = view.mammogram.header
    lines = [view.overlay.image_position_text]
    if view.role == "match":
        lines += view.caption.splitlines()
    elif options.show_patient_details:
        # The file name may contain the patient's name.
        lines += [header.patient_name or header.name, header.patient_id or "", str(header.study_date or "")]
        if options.show_technique:
            lines += [f"Born {header.birth_date}" if header.birth_date else "", header.institution or ""]
    if options.show_technique:
        lines.append(header.technique or "")
    if header.frame_count > 1:
        lines.append(f"Frame {view.mammogram.frame_index + 1} of {header.frame_count}")
    return [line for line in lines if line]


def format_lower_corner(view: ImageView, options: DisplayOptions) -> list[str]:
    """Return the lower corner's lines: calibration, inversion, window and zoom."""
    window = view.window
    adjusted = ", adjusted" if (view.window_shift, view.window_width_factor) != (0, 1) else ""
    lines = [
        _SPACING_SOURCE_LABELS.get(view.mammogram.header.spacing_source, ""),
        "Inverted" if options.invert_grayscale else "",
        # Some vendors name a window NORMAL, which without a prefix would read as a diagnosis.
        ("" if window.name.startswith("Window ") else "Window: ") + window.name + adjusted,
        f"W {window.width:.4g}  C {window.center:.4g}"
        if window.width < 100
        else f"W {window.width:.0f}  C {window.center:.0f}",
        view.zoom_label,
        "1:1" if view.scale == 1 else f"{view.scale:.0%}",
    ]
    return [line for line in lines if line]


class CornerTextLayout:
    """Stacks text lines from one corner of `area`, each on an opaque background."""

    def __init__(self, painter: QPainter, area: QRectF, *, right: bool, bottom: bool) -> None:
        self.painter, self.area, self.is_right, self.is_bottom = painter, area, right, bottom
        self.used_height = 0.0

    def reserve_rect(self, width: float, height: float) -> QRectF:
        """Reserve and return the next rectangle of the stack."""
        x = self.area.right() - width if self.is_right else self.area.left()
        y = (
            self.area.bottom() - self.used_height - height
            if self.is_bottom
            else self.area.top() + self.used_height
        )
        self.used_height += height
        return QRectF(x, y, width, height)

    def paint_line(self, text: str, font: QFont, color: str = TEXT_COLOR, *, badge: bool = False) -> None:
        """Paint `text` as the next line, elided to fit. A `badge` is black text on `color`."""
        metrics = QFontMetricsF(font)
        text = metrics.elidedText(
            " ".join(text.splitlines()), Qt.TextElideMode.ElideRight, self.area.width() - 8
        )
        box = self.reserve_rect(round(metrics.horizontalAdvance(text)) + 8, round(metrics.height()) + 1)
        self.painter.fillRect(box, QColor(color) if badge else TEXT_BACKGROUND_COLOR)
        self.painter.setFont(font)
        self.painter.setPen(QColor("black" if badge else color))
        self.painter.drawText(box, Qt.AlignmentFlag.AlignCenter, text)
        self.used_height += 2 if badge else 0


def paint_corner_text(
    painter: QPainter, pane_rect: QRectF, view: ImageView, options: DisplayOptions, *, active: bool
) -> None:
    """Paint the match banner and badges and, if enabled, the corner text and scale bar."""
    plain_font = painter.font()
    bold_font, large_font = QFont(plain_font), QFont(plain_font)
    bold_font.setBold(True)
    large_font.setBold(True)
    large_font.setPixelSize(round(1.3 * QFontMetricsF(plain_font).height()))
    area = pane_rect.adjusted(MARGIN_PX, MARGIN_PX, -MARGIN_PX, -MARGIN_PX)
    if view.role == "match":
        _paint_banner(painter, pane_rect, bold_font)
        area.setTop(area.top() + BANNER_HEIGHT_PX)
    right = view.chest_wall == "left"
    area.adjust(*((pane_rect.width() / 8, 0, 0, 0) if right else (0, 0, -pane_rect.width() / 8, 0)))
    upper = CornerTextLayout(painter, area, right=right, bottom=False)
    if options.show_corner_text and view.mammogram.header.view_label:
        upper.paint_line(
            view.mammogram.header.view_label, large_font, ACTIVE_VIEW_COLOR if active else TEXT_COLOR
        )
    for badge in get_badges(view):
        upper.paint_line(
            badge, bold_font, LIBRARY_CASE_COLOR if badge == "LIBRARY CASE" else BADGE_COLOR, badge=True
        )
    if options.show_corner_text:
        for line in format_upper_corner(view, options):
            upper.paint_line(line, plain_font, LIBRARY_CASE_COLOR if view.role == "match" else TEXT_COLOR)
        lower = CornerTextLayout(painter, area, right=right, bottom=True)
        _paint_scale_bar(lower, view, plain_font)
        for line in reversed(format_lower_corner(view, options)):
            lower.paint_line(line, plain_font)
    painter.setFont(plain_font)


def get_close_button_rect(pane_rect: QRectF) -> QRectF:
    """Return the rectangle of the close button in the match banner."""
    return QRectF(pane_rect.right() - BANNER_HEIGHT_PX, pane_rect.top(), BANNER_HEIGHT_PX, BANNER_HEIGHT_PX)


def _paint_banner(painter: QPainter, pane_rect: QRectF, font: QFont) -> None:
    banner = QRectF(pane_rect.left(), pane_rect.top(), pane_rect.width(), BANNER_HEIGHT_PX)
    painter.fillRect(banner, QColor(LIBRARY_CASE_COLOR))
    painter.setFont(font)
    painter.setPen(QColor("black"))
    text_rect = banner.adjusted(MARGIN_PX, 0, -BANNER_HEIGHT_PX, 0)
    text = QFontMetricsF(font).elidedText(MATCH_BANNER_TEXT, Qt.TextElideMode.ElideRight, text_rect.width())
    painter.drawText(text_rect, Qt.AlignmentFlag.AlignVCenter, text)
    cross = get_close_button_rect(pane_rect).adjusted(8, 8, -8, -8)
    painter.drawLine(cross.topLeft(), cross.bottomRight())
    painter.drawLine(cross.topRight(), cross.bottomLeft())


def _paint_scale_bar(corner: CornerTextLayout, view: ImageView, font: QFont) -> None:
    spacing = view.mammogram.header.spacing_mm
    if spacing is None:
        return
    pixels_per_mm = (
        view.scale
        / (spacing * min(view.mammogram.header.aspect_ratio, 1))
        / corner.painter.device().devicePixelRatioF()
    )
    max_length_px = min(110, corner.area.width() / 2)
    length_mm = choose_scale_bar_length(max_length_px / pixels_per_mm)
    box = corner.reserve_rect(length_mm * pixels_per_mm + 8, 8).adjusted(4, 2, -4, -1)
    path = QPainterPath(box.topLeft())
    for point in (box.bottomLeft(), box.bottomRight(), box.topRight()):
        path.lineTo(point)
    stroke_path(corner.painter, path, TOOL_STYLE)
    corner.paint_line(f"{length_mm:g} mm", font)


def paint_text_label(painter: QPainter, pane_rect: QRectF, anchor: QPointF, lines: Sequence[str]) -> None:
    """Paint `lines` below and right of `anchor`, shifted to stay inside `pane_rect`."""
    metrics = QFontMetricsF(painter.font())
    width, height = max(map(metrics.horizontalAdvance, lines)) + 20, len(lines) * (metrics.height() + 2)
    left = max(0, min(anchor.x() + MARGIN_PX, pane_rect.right() - width))
    top = min(anchor.y() + MARGIN_PX, pane_rect.bottom() - height)
    corner = CornerTextLayout(painter, QRectF(left, top, width, height), right=False, bottom=False)
    for index, line in enumerate(lines):
        corner.paint_line(line, painter.font(), TEXT_COLOR if index else "white")
