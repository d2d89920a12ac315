"""Painting and hit testing of annotations, known lesions, the nipple and the nipple-distance band."""

from collections.abc import Sequence

from PySide6.QtCore import QLineF, QPointF, QRectF, QSizeF, Qt
from PySide6.QtGui import QColor, QFontMetricsF, QPainter, QPainterPath, QPainterPathStroker, QPen, QTransform

from mammoview.gui.viewer.image_view import ImageView
from mammoview.gui.viewer.styles import (
    FINDING_STYLE,
    IMPORTED_ANNOTATION_STYLE,
    KNOWN_LESION_STYLE,
    NIPPLE_BAND_STYLE,
    TOOL_STYLE,
    stroke_path,
)
from mammoview.gui.viewer.text_overlay import MARGIN_PX, paint_text_label
from mammoview.values import WORKING_SPACING_MM
from mammoview.values.annotations import Annotation, AnnotationKind, AnnotationOrigin

HIT_TOLERANCE_PX = 6
"""Maximum distance of the pointer from an annotation or handle, in logical pixels."""
NIPPLE_BAND_HALF_WIDTH_MM = 10
"""Compression differs between views, and so does a lesion's distance from the nipple."""


def build_annotation_path(annotation: Annotation, to_pane: QTransform) -> QPainterPath:
    """Return the outline of `annotation`. `to_pane` maps stored pixels to pane coordinates."""
    points = [to_pane.map(QPointF(*point)) for point in annotation.points]
    path, line = QPainterPath(), QLineF(points[0], points[-1])
    if annotation.spec.geometry in ("circle", "point"):
        radius = line.length() or (2 if annotation.kind is AnnotationKind.TEXT else 5)
        path.addEllipse(points[0], radius, radius)
        return path
    path.addPolygon(points)
    if annotation.spec.geometry == "polygon":
        path.closeSubpath()
    for index, angle, length in annotation.spec.ticks:
        path.moveTo(points[index])
        path.lineTo(points[index] + QLineF.fromPolar(length, line.angle() + angle).p2())
    return path


def find_annotation_at(
    annotations: Sequence[Annotation], position: QPointF, to_pane: QTransform, metrics: QFontMetricsF
) -> Annotation | None:
    """Return the topmost annotation whose outline or text is at `position`, or None.

    Interiors do not count, so that tissue inside an ROI stays clickable.
    """
    stroker = QPainterPathStroker()
    stroker.setWidth(2 * HIT_TOLERANCE_PX)
    for annotation in reversed(annotations):
        size = QSizeF(
            metrics.horizontalAdvance(annotation.text) + 2 * MARGIN_PX, metrics.height() + MARGIN_PX
        )
        hits_text = QRectF(to_pane.map(QPointF(*annotation.points[0])), size).contains(position)
        hits_outline = stroker.createStroke(build_annotation_path(annotation, to_pane)).contains(position)
        if hits_outline or (annotation.kind is AnnotationKind.TEXT and hits_text):
            return annotation
    return None


def find_handle_at(annotation: Annotation, position: QPointF, to_pane: QTransform) -> int | None:
    """Return the index of the annotation's point at `position`, or None if a drag there moves all points."""
    if annotation.spec.geometry == "polygon":
        return None
    handles = reversed(list(enumerate(to_pane.map(QPointF(*point)) for point in annotation.points)))
    return next(
        (index for index, handle in handles if QLineF(handle, position).length() <= HIT_TOLERANCE_PX), None
    )


def paint_annotation(
    painter: QPainter,
    pane_rect: QRectF,
    view: ImageView,
    to_pane: QTransform,
    annotation: Annotation,
    *,
    selected: bool,
) -> None:
    """Paint `annotation` with its label, and its handles if `selected`. `to_pane` maps stored pixels."""
    is_user_annotation, path = (
        annotation.origin is AnnotationOrigin.READER,
        build_annotation_path(annotation, to_pane),
    )
    stroke_path(
        painter,
        path,
        IMPORTED_ANNOTATION_STYLE
        if not is_user_annotation
        else FINDING_STYLE
        if annotation.finding
        else TOOL_STYLE,
    )
    points = [to_pane.map(QPointF(*point)) for point in annotation.points]
    lines, label_anchor = [annotation.text], points[0]
    if annotation.kind is AnnotationKind.RULER:
        lines, label_anchor = (
            [*view.format_distance(annotation.points[0], annotation.points[1]), annotation.text],
            max(points, key=QPointF.y),
        )
    elif annotation.spec.is_finding:
        finding_number = (
            view.overlay.finding_numbers.get(annotation.finding.finding_id) if annotation.finding else None
        )
        lines = [f"F{finding_number}" if finding_number else "", annotation.text]
        is_circle = annotation.spec.geometry == "circle"
        label_anchor = (
            path.pointAtPercent(1 / 8) if is_circle else max(points, key=lambda point: point.x() + point.y())
        )
    lines = [line for line in (*lines, "" if is_user_annotation else annotation.origin.value) if line]
    if lines and pane_rect.contains(label_anchor):
        paint_text_label(painter, pane_rect, label_anchor, lines)
    if selected:
        painter.setPen(QPen(QColor("black"), 1))
        painter.setBrush(QColor("white"))
        # A handle at the center of an ROI would cover the lesion.
        handles = {"circle": points[1:], "polygon": [min(points, key=QPointF.y), max(points, key=QPointF.y)]}
        for point in handles.get(annotation.spec.geometry, points):
            painter.drawRect(QRectF(point.x() - 3, point.y() - 3, 6, 6))
        painter.setBrush(Qt.BrushStyle.NoBrush)


def paint_known_lesion(painter: QPainter, pane_rect: QRectF, to_pane: QTransform, lesion: Annotation) -> None:
    """Paint a labeled circle just outside `lesion`, where the query ROI's outline does not cover it."""
    box, path = build_annotation_path(lesion, to_pane).boundingRect().adjusted(-5, -5, 5, 5), QPainterPath()
    path.addEllipse(box)
    stroke_path(painter, path, KNOWN_LESION_STYLE)
    # The label goes above the circle, because a finding's number goes below.
    label_anchor = QPointF(box.left() - MARGIN_PX, box.top() - painter.fontMetrics().height() - 2 * MARGIN_PX)
    if pane_rect.intersects(box):
        paint_text_label(
            painter, pane_rect, QPointF(label_anchor.x(), max(label_anchor.y(), 0)), [lesion.text]
        )


def paint_nipple_and_band(painter: QPainter, view: ImageView, to_pane: QTransform, *, nipple: bool) -> None:
    """Paint the nipple marker if `nipple`, and the nipple-distance band if the overlay has one.

    `to_pane` maps the working grid. The band is two unfilled arcs, so the tissue between them is not
    obscured.
    """
    overlay, path = view.overlay, QPainterPath()
    if nipple and overlay.nipple:
        center = to_pane.map(QPointF(*overlay.nipple))
        path.addPolygon([center + QPointF(*corner) for corner in ((7, 0), (0, 7), (-7, 0), (0, -7), (7, 0))])
        stroke_path(painter, path, FINDING_STYLE)
    if band := overlay.nipple_arc:
        arcs, half_width = QPainterPath(), NIPPLE_BAND_HALF_WIDTH_MM / WORKING_SPACING_MM
        segmentation = overlay.segmentation
        start_angle = 90 if segmentation is None or segmentation.breast.chest_wall == "left" else -90
        for radius in (max(band.radius - half_width, 0), band.radius + half_width):
            box = QRectF(band.x - radius, band.y - radius, 2 * radius, 2 * radius)
            arcs.arcMoveTo(box, start_angle)
            arcs.arcTo(box, start_angle, 180)
        stroke_path(painter, to_pane.map(arcs), NIPPLE_BAND_STYLE)
