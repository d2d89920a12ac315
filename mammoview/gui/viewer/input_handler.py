"""Mouse and keyboard input of a pane. Both drive the same gesture phases: begin, update and finish."""

import math
import weakref
from dataclasses import dataclass, replace

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF, Qt
from PySide6.QtGui import QFontMetricsF, QKeyEvent, QMouseEvent, QWheelEvent
from PySide6.QtWidgets import QWidget

from mammoview.gui.viewer.annotations import find_annotation_at, find_handle_at
from mammoview.gui.viewer.candidate_overlay import LABEL_RADIUS_PX, compute_label_positions
from mammoview.gui.viewer.display_options import Tool
from mammoview.gui.viewer.image_view import ImageView, transform_point
from mammoview.gui.viewer.pane_host import PaneHost
from mammoview.gui.viewer.segmentation_overlay import to_qtransform
from mammoview.gui.viewer.text_overlay import get_close_button_rect
from mammoview.values.annotations import Annotation, AnnotationKind, AnnotationOrigin
from mammoview.values.geometry import Circle, Point

GESTURE_HELP = (
    ("Click", "Look up that location, in any view"),
    ("Drag", "Pan, or use the chosen tool"),
    ("Shift+drag", "Draw the region as a circle, from its centre"),
    ("Click an annotation", "Select it; drag it or its handles; double-click to edit its text"),
    ("Right-drag", "Window: up is brighter, right is more contrast"),
    ("Wheel", "Zoom, or scroll the frames of a stack"),
    ("Ctrl+wheel", "Zoom"),
    ("Arrows", "Move the cursor; with Shift, in fine steps"),
    ("Ctrl+arrows", "Pan"),
    ("Enter", "Look up the location under the cursor, or begin and finish with the chosen tool"),
    ("Esc", "Abandon the drawing, or close the match"),
)

ARROW_KEY_DIRECTIONS = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}
DRAG_THRESHOLD_PX = 4
CURSOR_STEP_PX, PAN_STEP_PX = 12, 60
WINDOWING_DRAG_RANGE_PX = 500
WHEEL_NOTCH, WHEEL_ZOOM_FACTOR = 120, 1.25
NEW_EDGE_POINT_COUNT = 5


@dataclass
class Gesture:
    """The state of a drag in progress, by mouse or keyboard."""

    tool: Tool
    press_position: QPointF
    start: Point
    """In stored pixels, like `end`, so that zooming does not affect the gesture."""
    end: Point
    can_click: bool = False
    has_moved: bool = False
    pectoral_edge: tuple[Point, ...] = ()
    handle_index: int | None = None
    annotation: Annotation | None = None
    """The annotation being dragged, if any."""

    @property
    def preview_annotation(self) -> Annotation | None:
        """The annotation that would result if the gesture ended now."""
        if annotation := self.annotation:
            dx, dy = self.end[0] - self.start[0], self.end[1] - self.start[1]
            moves_all_points = self.handle_index is None or (annotation.circle and self.handle_index == 0)
            points = (
                (x + dx, y + dy) if moves_all_points or index == self.handle_index else (x, y)
                for index, (x, y) in enumerate(annotation.points)
            )
            return replace(annotation, points=tuple(points))
        if self.has_moved and self.tool in ("ruler", "arrow"):
            return Annotation(AnnotationKind(self.tool), (self.start, self.end))
        return None


class InputHandler:
    """Translates one pane's input events into navigation and viewer signals. Positions are logical pixels."""

    def __init__(self, viewer: PaneHost, view: ImageView, pane: QWidget) -> None:
        # Avoid a reference cycle, so that a closed pane frees its image without garbage collection.
        self.pane: QWidget = weakref.proxy(pane)
        self.viewer, self.view = viewer, view
        self.is_cursor_drawn = False
        self.pointer_position: QPointF | None = None
        self.is_keyboard_input = False
        self.gesture: Gesture | None = None
        self._wheel_delta = 0

    @property
    def device_pixel_ratio(self) -> float:
        return self.pane.devicePixelRatioF()

    def to_device_pixels(self, position: QPointF) -> Point:
        """Convert `position` from logical to device pixels."""
        return position.x() * self.device_pixel_ratio, position.y() * self.device_pixel_ratio

    def handle_mouse_press(self, event: QMouseEvent) -> None:
        """Begin a gesture: the active tool (left), a circle (Shift+left), windowing (right) or panning."""
        self.pointer_position, self.is_keyboard_input = event.position(), False
        tool = self.viewer.tool
        if event.button() == Qt.MouseButton.LeftButton:
            is_shift_pressed = event.modifiers() & Qt.KeyboardModifier.ShiftModifier
            if is_shift_pressed or not self._begin_annotation_drag(event.position(), tool):
                self._begin_gesture(event.position(), "circle" if is_shift_pressed else tool, can_click=True)
        else:
            self._begin_gesture(
                event.position(), "window" if event.button() == Qt.MouseButton.RightButton else "pan"
            )

    def handle_double_click(self, event: QMouseEvent) -> None:
        """Request editing of the selected annotation if it was hit, else handle the event as a press."""
        if (
            annotation := self._find_annotation_at(event.position())
        ) and annotation == self.view.overlay.selected_annotation:
            self.viewer.edit_requested.emit()
        else:
            self.handle_mouse_press(event)

    def handle_mouse_move(self, event: QMouseEvent) -> None:
        """Update the pixel readout and any gesture."""
        self.is_keyboard_input = False
        self._update_gesture(event.position())

    def handle_mouse_release(self, event: QMouseEvent) -> None:
        """Finish the gesture at the release position."""
        self._update_gesture(event.position())
        self._finish_gesture()

    def handle_leave(self) -> None:
        """Clear the pointer and pixel readout, unless a gesture or the keyboard cursor is active."""
        if not self.is_keyboard_input and self.gesture is None:
            self.pointer_position = None
            self.viewer.readout_changed.emit("")
            self.pane.update()

    def handle_wheel(self, event: QWheelEvent) -> None:
        """Scroll the frames of a multi-frame image. With Ctrl or a single frame, zoom at the pointer."""
        view, angle_delta = self.view, event.angleDelta().y()
        if (
            view.mammogram.header.frame_count > 1
            and not event.modifiers() & Qt.KeyboardModifier.ControlModifier
        ):
            # A touchpad sends fractions of a notch, so accumulate them.
            self._wheel_delta -= angle_delta
            if notches := math.trunc(self._wheel_delta / WHEEL_NOTCH):
                self._wheel_delta -= notches * WHEEL_NOTCH
                self.viewer.step_frame(notches, view)
        else:
            anchor = np.array(self.to_device_pixels(event.position()))
            self.viewer.navigator.zoom_views(view, WHEEL_ZOOM_FACTOR ** (angle_delta / WHEEL_NOTCH), anchor)

    def handle_key_press(self, event: QKeyEvent) -> bool:
        """Handle the arrow keys, Enter and Esc, and return whether the event was consumed."""
        key, modifiers = Qt.Key(event.key()), event.modifiers()
        bounds = QRectF(self.pane.rect()).adjusted(0, 0, -1, -1)
        pointer = self.pointer_position or self._get_initial_cursor_position()
        if key in ARROW_KEY_DIRECTIONS and not modifiers & Qt.KeyboardModifier.AltModifier:
            direction = np.array(ARROW_KEY_DIRECTIONS[key])
            if modifiers & Qt.KeyboardModifier.ControlModifier:
                self.viewer.navigator.pan_views(self.view, -direction * PAN_STEP_PX * self.device_pixel_ratio)
            elif self.viewer.tool == "window":
                self.viewer.navigator.adjust_window(self.view, -direction[1] / 40, direction[0] / 40)
            else:
                step = 1 if modifiers & Qt.KeyboardModifier.ShiftModifier else CURSOR_STEP_PX
                requested_position = pointer.toTuple() + direction * step
                clamped_position = np.clip(requested_position, 0, bounds.bottomRight().toTuple())
                if (clamped_position != requested_position).any():
                    self.viewer.navigator.pan_views(
                        self.view, (clamped_position - requested_position) * self.device_pixel_ratio
                    )
                self.is_keyboard_input = True
                self._update_gesture(QPointF(*clamped_position))
        elif (
            key in (Qt.Key.Key_Return, Qt.Key.Key_Enter)
            and not modifiers & Qt.KeyboardModifier.ControlModifier
        ):
            self._handle_enter_key(pointer)
        elif key == Qt.Key.Key_Escape and self.gesture:
            self.cancel_gesture()
        elif key == Qt.Key.Key_Escape and self.viewer.match_mammogram:
            self.viewer.match_close_requested.emit()
        else:
            return False
        return True

    def _get_initial_cursor_position(self) -> QPointF:
        """Return the center of the ROI or image content if visible, else the center of the pane."""
        view, bounds = self.view, QRectF(self.pane.rect())
        if circle := view.overlay.focus_circle:
            position = (
                QPointF(*transform_point(view.working_to_screen, (circle.x, circle.y)))
                / self.device_pixel_ratio
            )
        else:
            position = (
                bounds.center()
                + QPointF(*(view.content_box.mean(axis=0) - view.center))
                * view.scale
                / self.device_pixel_ratio
            )
        return position if bounds.contains(position) else bounds.center()

    def _handle_enter_key(self, pointer: QPointF) -> None:
        self.pointer_position, self.is_keyboard_input = pointer, True
        tool = self.viewer.tool
        if self.gesture:
            self._finish_gesture()
        elif tool in ("circle", "ruler", "arrow", "pectoral"):
            self._begin_gesture(pointer, tool)
        elif self._begin_annotation_drag(pointer, tool):
            pass
        else:
            self._handle_click(pointer, tool)
        self.pane.update()

    def _find_annotation_at(self, position: QPointF) -> Annotation | None:
        view, options = self.view, self.viewer.options
        editable_annotations = [
            annotation
            for annotation in view.overlay.annotations
            if annotation.origin is AnnotationOrigin.READER and options.is_annotation_visible(annotation)
        ]
        editable_annotations.sort(key=lambda annotation: annotation == view.overlay.selected_annotation)
        return find_annotation_at(
            editable_annotations,
            position,
            to_qtransform(view.stored_to_screen, self.device_pixel_ratio),
            QFontMetricsF(self.pane.font()),
        )

    def _begin_annotation_drag(self, position: QPointF, tool: Tool) -> bool:
        """Begin dragging the annotation at `position`, and return whether a drag began.

        A drawing tool drags only the selected annotation, so that a new one can start on top of another.
        """
        annotation, view = self._find_annotation_at(position), self.view
        is_selected = annotation == view.overlay.selected_annotation and tool in ("circle", "ruler", "arrow")
        if annotation is None or not (tool in ("look", "text") or is_selected):
            return False
        self.viewer.set_active_image(view.mammogram)
        self.viewer.annotation_selected.emit(annotation)
        stored, handle_index = (
            self._to_stored_point(position),
            find_handle_at(
                annotation, position, to_qtransform(view.stored_to_screen, self.device_pixel_ratio)
            ),
        )
        self.gesture = Gesture(
            tool, position, stored, stored, handle_index=handle_index, annotation=annotation
        )
        self.pane.update()
        return True

    def _begin_gesture(self, position: QPointF, tool: Tool, *, can_click: bool = False) -> None:
        view = self.view
        if tool in ("circle", "pectoral", "ruler", "arrow", "text", "nipple"):
            if view.role == "match":
                tool = "ruler" if tool == "ruler" else "pan"
            elif view.mammogram is not self.viewer.active_mammogram:
                self.viewer.set_active_image(view.mammogram)
                if tool == "pectoral":
                    return  # The handles are visible only on the active view.
        stored = self._to_stored_point(position)
        self.gesture = gesture = Gesture(tool, position, stored, stored, can_click)
        if (
            tool == "pectoral"
            and view.overlay.segmentation
            and (edge := view.overlay.segmentation.pectoral.edge)
        ):
            distances = [math.dist(point, view.grid.point_to_working(stored)) for point in edge]
            gesture.pectoral_edge, gesture.handle_index = edge, int(np.argmin(distances))
        self.pane.update()

    def _update_gesture(self, position: QPointF) -> None:
        previous, self.pointer_position = self.pointer_position or position, position
        view, gesture = self.view, self.gesture
        self.viewer.readout_changed.emit(view.format_pixel_readout(self.to_device_pixels(position)))
        if gesture or self.is_keyboard_input or self.viewer.options.show_magnifier or self.is_cursor_drawn:
            self.pane.update()
        if gesture is None:
            return
        if not gesture.has_moved:
            if (position - gesture.press_position).manhattanLength() < (
                1 if self.is_keyboard_input else DRAG_THRESHOLD_PX
            ):
                return
            gesture.has_moved, previous = True, gesture.press_position
        gesture.end, delta = self._to_stored_point(position), position - previous
        if gesture.annotation:
            return
        if gesture.tool in ("look", "pan"):
            self.viewer.navigator.pan_views(view, np.array(self.to_device_pixels(delta)))
        elif gesture.tool == "window":
            self.viewer.navigator.adjust_window(
                view, -delta.y() / WINDOWING_DRAG_RANGE_PX, delta.x() / WINDOWING_DRAG_RANGE_PX
            )
        elif gesture.tool == "pectoral":
            self.viewer.pectoral_dragged.emit(self.compute_dragged_edge(gesture), False)

    def _finish_gesture(self) -> None:
        gesture, self.gesture = self.gesture, None
        self.pane.update()
        if gesture is None:
            return
        view = self.view
        if not gesture.has_moved:
            if gesture.can_click:
                self._handle_click(gesture.press_position, gesture.tool)
        elif (annotation := gesture.preview_annotation) and view.role == "match":
            view.overlay.annotations += (annotation,)  # Discarded when the match is closed.
        elif annotation and gesture.annotation:
            self.viewer.annotation_moved.emit(annotation.points)
        elif annotation:
            self.viewer.annotation_drawn.emit(annotation.kind, annotation.points)
        elif gesture.tool == "nipple":
            self._handle_click(self.pointer_position or gesture.press_position, "nipple")
        elif gesture.tool == "circle" and view.contains_point(gesture.start):
            self.viewer.circle_drawn.emit(self.compute_drawn_circle(gesture))
        elif gesture.tool == "pectoral":
            self.viewer.pectoral_dragged.emit(self.compute_dragged_edge(gesture), True)

    def cancel_gesture(self) -> None:
        """Abort the gesture, restoring the pectoral edge if it was being dragged."""
        gesture, self.gesture = self.gesture, None
        if gesture and gesture.tool == "pectoral" and gesture.has_moved:
            self.viewer.pectoral_dragged.emit(gesture.pectoral_edge, True)
        self.pane.update()

    def _handle_click(self, position: QPointF, tool: Tool) -> None:
        view, stored = self.view, self._to_stored_point(position)
        if view.role == "match":
            if get_close_button_rect(QRectF(self.pane.rect())).contains(position):
                self.viewer.match_close_requested.emit()
            return
        index = self._find_candidate_at(position)
        self.viewer.set_active_image(view.mammogram)
        if tool in ("look", "ruler", "arrow", "circle"):
            self.viewer.annotation_selected.emit(self._find_annotation_at(position))
        if tool == "text":
            self.viewer.annotation_drawn.emit(AnnotationKind.TEXT, (stored,))
        elif tool == "nipple" and view.contains_point(stored):
            self.viewer.nipple_moved.emit(stored)
        elif tool == "look" and index is not None:
            self.viewer.candidate_selected.emit(index)
        elif tool == "look" and view.contains_point(stored):
            self.viewer.point_selected.emit(*self._clamp_to_grid(view.grid.point_to_working(stored)))

    def _find_candidate_at(self, position: QPointF) -> int | None:
        if self.viewer.options.is_overlay_visible("candidates"):
            to_pane = to_qtransform(self.view.working_to_screen, self.device_pixel_ratio)
            for index, center in enumerate(
                compute_label_positions(self.view, to_pane, QRectF(self.pane.rect()))
            ):
                if QLineF(center, position).length() <= LABEL_RADIUS_PX:
                    return index
        return None

    def compute_drawn_circle(self, gesture: Gesture) -> Circle:
        """Return the circle of `gesture` on the working grid, with a radius of at least one pixel."""
        center, rim = map(self.view.grid.point_to_working, (gesture.start, gesture.end))
        return Circle(*self._clamp_to_grid(center), max(1.0, math.dist(center, rim)))

    def compute_dragged_edge(self, gesture: Gesture) -> tuple[Point, ...]:
        """Return the pectoral edge on the working grid with the dragged handle moved.

        If there was no edge, return a straight one along the drag.
        """
        start, end = (
            np.array(self.view.grid.point_to_working(point)) for point in (gesture.start, gesture.end)
        )
        if gesture.handle_index is None:
            upper, lower = (start, end) if start[1] <= end[1] else (end, start)
            points = np.linspace(upper, lower, NEW_EDGE_POINT_COUNT)
        else:
            points = np.array(gesture.pectoral_edge, float)
            points[gesture.handle_index] += end - start
        return tuple(self._clamp_to_grid(point) for point in points)

    def _clamp_to_grid(self, point: Point) -> Point:
        rows, columns = self.view.grid.shape
        return float(np.clip(point[0], 0, columns - 1)), float(np.clip(point[1], 0, rows - 1))

    def _to_stored_point(self, position: QPointF) -> Point:
        return self.view.screen_to_stored_point(self.to_device_pixels(position))
