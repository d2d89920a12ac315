"""Paint ROI candidates as circles, with rank labels placed clear of the tissue around them."""

import math

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath, QPen, QTransform

from mammoview.gui.viewer.image_view import ImageView
from mammoview.gui.viewer.styles import OVERLAY_STYLES, stroke_path
from mammoview.values import WORKING_SPACING_MM, Array, Mask
from mammoview.values.geometry import Circle

LABEL_RADIUS_PX = 9
LABEL_CLEARANCE_MM = 10
"""Minimum distance of a label from a candidate. Spicules and satellite lesions lie within it."""
_LABEL_ANGLES, _LABEL_DISTANCE_FACTORS = (
    grid.ravel() for grid in np.meshgrid(sorted(np.radians(range(-180, 180, 20)), key=abs), (1, 1.5, 2.5, 4))
)
"""Trial label offsets, best first: angle from the chest wall's normal, multiple of LABEL_CLEARANCE_MM."""
_MIN_CIRCLE_RADIUS_PX = 4

PaneCircle = tuple[QPointF, float]
"""Center and radius in logical pixels of the pane."""


def compute_label_positions(view: ImageView, to_pane: QTransform, bounds: QRectF) -> list[QPointF]:
    """Return the center of each candidate's label in pane coordinates.

    A position should, in order of priority, cover no ROI or label, be inside `bounds`, be near its candidate
    and be outside the breast. `to_pane` maps the working grid.
    """
    overlay = view.overlay
    circles = [_to_pane_circle(to_pane, candidate.circle) for candidate in overlay.candidates]
    protected_circles = circles + (
        [_to_pane_circle(to_pane, overlay.focus_circle)] if overlay.focus_circle else []
    )
    clearance = LABEL_CLEARANCE_MM / WORKING_SPACING_MM * _get_scale(to_pane)
    occupied_discs = [(center.x(), center.y(), radius + clearance) for center, radius in protected_circles]
    far_corner = np.array(bounds.size().toTuple()) - LABEL_RADIUS_PX
    directions = np.column_stack(
        (np.cos(_LABEL_ANGLES) * (1 if view.chest_wall == "left" else -1), np.sin(_LABEL_ANGLES))
    )
    positions = []
    for center, radius in circles:
        offsets = radius + LABEL_RADIUS_PX + 1 + clearance * _LABEL_DISTANCE_FACTORS
        trial_positions = center.toTuple() + offsets[:, None] * directions
        discs = np.array(occupied_discs)
        distances = np.linalg.norm(trial_positions[:, None] - discs[:, :2], axis=2)
        overlaps = (distances < discs[:, 2] + LABEL_RADIUS_PX).any(axis=1)
        out_of_bounds = ((trial_positions < LABEL_RADIUS_PX) | (trial_positions > far_corner)).any(axis=1)
        # The last key is the primary one. A short leader line matters more than avoiding the breast.
        x, y = trial_positions[
            np.lexsort(
                (
                    _is_inside_breast(view, to_pane, trial_positions),
                    _LABEL_DISTANCE_FACTORS > 2,
                    out_of_bounds,
                    overlaps,
                )
            )[0]
        ]
        positions.append(QPointF(x, y))
        occupied_discs.append((x, y, LABEL_RADIUS_PX))
    return positions


def paint_candidates(painter: QPainter, view: ImageView, to_pane: QTransform, bounds: QRectF) -> None:
    """Paint the circle, leader line and rank label of each candidate.

    The selected candidate has the ROI outline instead of a circle, and no line is drawn across that ROI.
    """
    style, overlay = OVERLAY_STYLES["candidates"], view.overlay
    positions, selected_index = (
        compute_label_positions(view, to_pane, bounds),
        overlay.selected_candidate_index,
    )
    circles, leaders = QPainterPath(), QPainterPath()
    for index, (candidate, position) in enumerate(zip(overlay.candidates, positions, strict=True)):
        center, radius = _to_pane_circle(to_pane, candidate.circle)
        if index != selected_index:
            circles.addEllipse(center, radius, radius)
        line = QLineF(center, position)
        leaders.moveTo(line.pointAt((radius + LABEL_RADIUS_PX / 2) / line.length()))
        leaders.lineTo(line.pointAt(1 - LABEL_RADIUS_PX / line.length()))
    painter.save()
    if overlay.focus_circle:
        center, radius = _to_pane_circle(to_pane, overlay.focus_circle)
        clip_path = QPainterPath()
        clip_path.addRect(bounds)
        clip_path.addEllipse(center, radius, radius)
        painter.setClipPath(clip_path)
    stroke_path(painter, circles, style)
    painter.strokePath(leaders, QPen(QColor(255, 255, 255, 170), 1, Qt.PenStyle.DotLine))
    painter.restore()
    for index, position in enumerate(positions):
        label_rect = QRectF(
            -LABEL_RADIUS_PX, -LABEL_RADIUS_PX, 2 * LABEL_RADIUS_PX, 2 * LABEL_RADIUS_PX
        ).translated(position)
        painter.setPen(QColor("black" if index == selected_index else style.color))
        painter.setBrush(QColor(style.color) if index == selected_index else QColor(0, 0, 0, 200))
        painter.drawEllipse(label_rect)
        painter.drawText(label_rect, Qt.AlignmentFlag.AlignCenter, str(index + 1))


def _get_scale(to_pane: QTransform) -> float:
    return math.sqrt(abs(to_pane.determinant()))


def _to_pane_circle(to_pane: QTransform, circle: Circle) -> PaneCircle:
    return to_pane.map(QPointF(circle.x, circle.y)), max(
        circle.radius * _get_scale(to_pane), _MIN_CIRCLE_RADIUS_PX
    )


def _is_inside_breast(view: ImageView, to_pane: QTransform, points: Array) -> Mask:
    """Return which `points`, of shape (n, 2) in pane coordinates, lie inside the breast mask."""
    in_breast = np.zeros(len(points), bool)
    if view.overlay.segmentation:
        breast, to_working = view.overlay.segmentation.breast.mask, to_pane.inverted()[0]
        linear = [[to_working.m11(), to_working.m12()], [to_working.m21(), to_working.m22()]]
        x, y = np.rint(points @ linear + (to_working.dx(), to_working.dy())).astype(int).T
        in_bounds = (x >= 0) & (y >= 0) & (x < breast.shape[1]) & (y < breast.shape[0])
        in_breast[in_bounds] = breast[y[in_bounds], x[in_bounds]]
    return in_breast
