"""Overlay colors, after the Okabe-Ito palette. Dash patterns also differ, so color is never the only cue."""

from dataclasses import dataclass

from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QColor, QIcon, QPainter, QPainterPath, QPen, QPixmap

TEXT_COLOR = "#d0d3d6"
ACTIVE_VIEW_COLOR = "#8fb8d8"
LIBRARY_CASE_COLOR = "#e69f00"
BADGE_COLOR = "#f0e442"
GUTTER_COLOR = "#24272b"
TEXT_BACKGROUND_COLOR = QColor("black")
"""Opaque, so that burned-in labels do not show through the text."""
HALO_COLOR = QColor(0, 0, 0, 110)


@dataclass(frozen=True)
class LineStyle:
    """The title and pen of an overlay. `dash_pattern` is in units of `width`, which is in logical pixels."""

    title: str
    color: str
    dash_pattern: tuple[float, ...] = ()
    width: float = 1.5

    def create_pen(self) -> QPen:
        """Return a flat-capped pen of this style."""
        pen = QPen(QColor(self.color), self.width, c=Qt.PenCapStyle.FlatCap)
        if self.dash_pattern:
            pen.setDashPattern(self.dash_pattern)
        return pen


OVERLAY_STYLES = {
    "breast": LineStyle("Breast", "#56b4e9", (9, 3)),
    "labels": LineStyle("Labels and artefacts", "#cc79a7", (1.5, 1.5)),
    "pectoral": LineStyle("Pectoral muscle", "#1fc79a", (7, 2, 1.5, 2)),
    "implant": LineStyle("Implant", "#d55e00", (3, 3)),
    "calcifications": LineStyle("Calcifications", "#ff9d5c", (5, 1), 1),
    "region": LineStyle("Region", "#f0e442"),
    "candidates": LineStyle("Candidates", "#ffffff", (4, 3), 1.2),
}
QUERY_ROI_STYLE = LineStyle("Looked up", "#ffffff")
KNOWN_LESION_STYLE = LineStyle("Annotated on the library case", LIBRARY_CASE_COLOR)
FINDING_STYLE = LineStyle("Finding", "#7fe0ff")
NIPPLE_BAND_STYLE = LineStyle("As far from the nipple", "#7fe0ff", (2, 3))
IMPORTED_ANNOTATION_STYLE = LineStyle("Annotated in another program", "#c9a7ff", (6, 2))
TOOL_STYLE = LineStyle("Ruler and cursor", "#ffffff")


def stroke_path(painter: QPainter, path: QPainterPath, style: LineStyle) -> None:
    """Stroke `path` over a dark halo, which keeps it visible on dense tissue and inverted images."""
    painter.strokePath(path, QPen(HALO_COLOR, style.width + 1.3))
    painter.strokePath(path, style.create_pen())


def create_legend_icon(name: str) -> QIcon:
    """Return an icon with a line sample of the overlay `name`."""
    pixmap = QPixmap(64, 32)
    pixmap.setDevicePixelRatio(2)
    pixmap.fill(Qt.GlobalColor.transparent)
    with QPainter(pixmap) as painter:
        pen = OVERLAY_STYLES[name].create_pen()
        pen.setWidthF(2)
        painter.setPen(pen)
        painter.drawLine(QPointF(0, 8), QPointF(32, 8))
    return QIcon(pixmap)
