"""Segmentation outlines and ROI markers, traced on the working grid and transformed when painted."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen, QPolygonF, QTransform

from mammoview.gui.viewer.candidate_overlay import paint_candidates
from mammoview.gui.viewer.display_options import DisplayOptions
from mammoview.gui.viewer.image_view import ImageView
from mammoview.gui.viewer.styles import KNOWN_LESION_STYLE, OVERLAY_STYLES, QUERY_ROI_STYLE, stroke_path
from mammoview.values import Array, Mask
from mammoview.values.calcifications import Calcifications
from mammoview.values.geometry import Circle, Point

HANDLE_RADIUS_PX = 5
CALCIFICATION_PADDING_PX = 4
# Markers are larger than the ROI, so that they do not cover the lesion margin.
MARKER_RADIUS_FACTOR = 1.25
MIN_MARKER_RADIUS_PX = 11
# In a fragmented mask, contours beyond this count are drawn as points.
MAX_CONTOUR_COUNT = 150
# An outline with more vertices is drawn as a hairline, which Qt paints many times faster.
HAIRLINE_VERTEX_COUNT = 1200


def to_qtransform(matrix: Array, device_pixel_ratio: float) -> QTransform:
    """Convert a (3, 3) `matrix` that maps to device pixels into a QTransform that maps to logical pixels."""
    return QTransform(*(matrix[:2].T / device_pixel_ratio).ravel().tolist())


def to_qpolygon(points: Array) -> QPolygonF:
    """Convert an array of (x, y) points into a QPolygonF."""
    return QPolygonF([QPointF(x, y) for x, y in points.reshape(-1, 2).tolist()])


def trace_contours(mask: Mask) -> tuple[QPainterPath, QPolygonF]:
    """Return the smoothed outline along the outer pixel edges of `mask`, and a point per omitted contour.

    Only the `MAX_CONTOUR_COUNT` longest contours are in the outline. Coordinates are those of the mask.
    """
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8))
    padded = np.pad(mask[y : y + height, x : x + width], 1)
    corners = padded[1:] | padded[:-1]
    corners = np.ascontiguousarray(corners[:, 1:] | corners[:, :-1])
    contours, _ = cv2.findContours(corners.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    contours = sorted(contours, key=len, reverse=True)
    origin = np.array((x - 0.5, y - 0.5))
    path = QPainterPath()
    for contour in contours[:MAX_CONTOUR_COUNT]:
        points: Array = contour[:, 0].astype(np.float32)
        if len(points) > 24:
            wrapped = np.concatenate((points[-2:], points, points[:2]))
            points = cv2.approxPolyDP(cv2.blur(wrapped, (1, 5))[2:-2], 0.3, True)
        path.addPolygon(to_qpolygon(points + origin))
        path.closeSubpath()
    fragments = np.array([contour[0, 0] for contour in contours[MAX_CONTOUR_COUNT:]]).reshape(-1, 2)
    return path, to_qpolygon(fragments + origin + 0.5)


class OverlayPainter:
    """Paints one pane's segmentation overlays, caching contours until a mask object is replaced."""

    def __init__(self) -> None:
        self._contour_cache: dict[str, tuple[Mask, QPainterPath, QPolygonF]] = {}

    def paint_overlays(
        self,
        painter: QPainter,
        view: ImageView,
        options: DisplayOptions,
        bounds: QRectF,
        device_pixel_ratio: float,
    ) -> None:
        """Paint the visible masks, calcifications, candidates and ROI marker of `view`."""
        overlay = view.overlay
        if not options.show_outlines or not (
            overlay.segmentation or overlay.candidates or overlay.lesion_circle
        ):
            return
        to_pane = to_qtransform(view.working_to_screen, device_pixel_ratio)
        if segmentation := overlay.segmentation:
            masks = {
                "labels": segmentation.breast.label_mask,
                "breast": segmentation.breast.mask if segmentation.anatomy.extent == "image" else None,
                "implant": segmentation.breast.implant,
                "pectoral": segmentation.pectoral.mask,
                "region": segmentation.region.mask,
            }
            for name, mask in masks.items():
                if mask is not None and options.is_overlay_visible(name):
                    self._paint_mask(painter, name, mask, to_pane, filled=options.fill_outlines)
            if segmentation.calcifications and options.is_overlay_visible("calcifications"):
                _paint_calcifications(painter, segmentation.calcifications.in_region, to_pane)
        if options.is_overlay_visible("candidates"):
            paint_candidates(painter, view, to_pane, bounds)
        if overlay.focus_circle and (view.role == "match" or options.is_overlay_visible("region")):
            marker_rect = _compute_marker_rect(to_pane, overlay.focus_circle)
            # The marker is needed only if there is no outline, or the outline is too small to notice.
            if segmentation is None or marker_rect.width() < 3 * MIN_MARKER_RADIUS_PX:
                stroke_path(
                    painter,
                    _build_bracket_path(marker_rect),
                    KNOWN_LESION_STYLE if view.role == "match" else QUERY_ROI_STYLE,
                )

    def _paint_mask(
        self, painter: QPainter, name: str, mask: Mask, to_pane: QTransform, *, filled: bool
    ) -> None:
        if name not in self._contour_cache or self._contour_cache[name][0] is not mask:
            self._contour_cache[name] = (mask, *trace_contours(mask))
        _, outline, fragments = self._contour_cache[name]
        path, style = to_pane.map(outline), OVERLAY_STYLES[name]
        if filled:
            color = QColor(style.color)
            color.setAlpha(30 if name == "breast" else 70)
            painter.fillPath(path, color)
        if path.elementCount() > HAIRLINE_VERTEX_COUNT:
            hairline = style.create_pen()
            hairline.setWidth(0)
            painter.strokePath(path, hairline)
        else:
            stroke_path(painter, path, style)
        painter.setPen(QPen(QColor(style.color), style.width))
        painter.drawPoints(to_pane.map(fragments))


def _paint_calcifications(painter: QPainter, calcifications: Calcifications, to_pane: QTransform) -> None:
    """Circle the strongest calcifications, omitting circles that would cover another at this zoom."""
    strongest = calcifications.select_subset(np.argsort(-calcifications.strengths)[:MAX_CONTOUR_COUNT])
    scale = math.sqrt(abs(to_pane.determinant()))
    points, radii = strongest.points * scale, strongest.radii * scale + CALCIFICATION_PADDING_PX
    distances = np.linalg.norm(points[:, None] - points, axis=2)
    overlaps = (np.abs(distances - radii[:, None]) < radii - CALCIFICATION_PADDING_PX + 1).any(axis=1)
    painter.setPen(OVERLAY_STYLES["calcifications"].create_pen())
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for (x, y), radius in zip(strongest.points[~overlaps].tolist(), radii[~overlaps].tolist(), strict=True):
        painter.drawEllipse(to_pane.map(QPointF(x, y)), radius, radius)


def _compute_marker_rect(to_pane: QTransform, circle: Circle) -> QRectF:
    radius = max(
        MIN_MARKER_RADIUS_PX, MARKER_RADIUS_FACTOR * circle.radius * math.sqrt(abs(to_pane.determinant())) + 4
    )
    center = to_pane.map(QPointF(circle.x, circle.y))
    return QRectF(center.x() - radius, center.y() - radius, 2 * radius, 2 * radius)


def _build_bracket_path(box: QRectF) -> QPainterPath:
    path = QPainterPath()
    for angle in (20, 110, 200, 290):
        path.arcMoveTo(box, angle)
        path.arcTo(box, angle, 50)
    return path


def paint_pectoral_handles(
    painter: QPainter, to_pane: QTransform, edge: Sequence[Point], dragged_index: int | None
) -> None:
    """Paint a handle at each point of `edge`, on the working grid, highlighting `dragged_index`."""
    color = QColor(OVERLAY_STYLES["pectoral"].color)
    painter.setPen(QPen(QColor("black"), 1))
    for index, point in enumerate(edge):
        painter.setBrush(QColor("white") if index == dragged_index else color)
        painter.drawEllipse(to_pane.map(QPointF(*point)), HANDLE_RADIUS_PX, HANDLE_RADIUS_PX)
