"""The widget that paints one view. Only the visible region is sampled, at screen resolution."""

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import (
    QColor,
    QImage,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPainterPath,
    QPaintEvent,
    QPen,
    QWheelEvent,
)
from PySide6.QtWidgets import QWidget

from mammoview.gui.viewer.annotations import paint_annotation, paint_known_lesion, paint_nipple_and_band
from mammoview.gui.viewer.image_view import ImageView
from mammoview.gui.viewer.input_handler import InputHandler
from mammoview.gui.viewer.pane_host import PaneHost
from mammoview.gui.viewer.segmentation_overlay import OverlayPainter, paint_pectoral_handles, to_qtransform
from mammoview.gui.viewer.styles import (
    ACTIVE_VIEW_COLOR,
    LIBRARY_CASE_COLOR,
    OVERLAY_STYLES,
    TOOL_STYLE,
    stroke_path,
)
from mammoview.gui.viewer.text_overlay import (
    MATCH_BANNER_TEXT,
    get_badges,
    paint_corner_text,
    paint_text_label,
)
from mammoview.values import Array
from mammoview.values.geometry import Point

MAGNIFIER_SIZE_PX, MAGNIFICATION = 260, 2.5
TOOL_CURSORS = {"pan": Qt.CursorShape.OpenHandCursor, "window": Qt.CursorShape.SizeAllCursor}


def gray_to_qimage(gray_pixels: Array, device_pixel_ratio: float) -> QImage:
    """Return an RGB32 QImage copy of a C-contiguous uint8 array of shape (rows, columns)."""
    rows, columns = gray_pixels.shape
    image = QImage(gray_pixels.data, columns, rows, columns, QImage.Format.Format_Grayscale8)
    image = image.convertToFormat(QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(device_pixel_ratio)
    return image


def draw_unscaled(painter: QPainter, corner: QPointF, image: QImage) -> None:
    """Draw `image` with `corner` snapped to a whole device pixel.

    At 150% scaling a widget may start on half a device pixel, and Qt would then duplicate an image row.
    """
    to_device = painter.deviceTransform()
    painter.drawImage(to_device.inverted()[0].map(QPointF(to_device.map(corner).toPoint())), image)


class ImagePane(QWidget):
    """Paints an `ImageView` and forwards input events to an `InputHandler`."""

    def __init__(self, viewer: PaneHost, view: ImageView) -> None:
        super().__init__(viewer)
        self.viewer, self.view = viewer, view
        self.input_handler = InputHandler(viewer, view, self)
        self._overlay_painter = OverlayPainter()
        self._geometry_key: object = None
        self._sampled_codes: tuple[Array, Point] | None = None
        self._windowing_key: object = None
        self._lut = np.zeros(0, np.uint8)
        self._image: QImage | None = None
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        self.setMouseTracking(True)
        self.setAccessibleDescription("Arrow keys move the cursor, and Enter looks up the location under it.")

    def set_view(self, view: ImageView) -> None:
        """Display `view`. A change of view discards any gesture, so a drag never ends on another image."""
        if view is not self.view:
            self.view, self.input_handler, self._overlay_painter = (
                view,
                InputHandler(self.viewer, view, self),
                OverlayPainter(),
            )
            self._geometry_key = self._windowing_key = None

    @property
    def device_pixel_ratio(self) -> float:
        return self.devicePixelRatioF()

    def update_display(self) -> None:
        """Update the accessible name and mouse cursor, and schedule a repaint."""
        view = self.view
        labels = [view.mammogram.header.view_label or "Mammogram", *get_badges(view)]
        self.setAccessibleName(
            ", ".join([MATCH_BANNER_TEXT, *labels, view.caption] if view.role == "match" else labels)
        )
        self.setCursor(TOOL_CURSORS.get(self.viewer.tool, Qt.CursorShape.CrossCursor))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        view, options, bounds = self.view, self.viewer.options, QRectF(self.rect())
        active = view.mammogram is self.viewer.active_mammogram and view.role != "match"
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), Qt.GlobalColor.black)
            self._paint_image(painter)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._overlay_painter.paint_overlays(painter, view, options, bounds, self.device_pixel_ratio)
            paint_corner_text(painter, bounds, view, options, active=active)
            self._paint_tools(painter, bounds, active=active)
            self._paint_border(painter, bounds, active=active)

    def _paint_image(self, painter: QPainter) -> None:
        """Paint the image. A window change reuses the sampled codes; an overlay change reuses the QImage."""
        view, inverted = self.view, self.viewer.options.invert_grayscale
        # A DICOM overlay plane may contain the patient's name.
        show_planes = (
            self.viewer.options.is_overlay_visible("planes") and self.viewer.options.show_patient_details
        )
        planes = view.pyramid.overlay_pyramid if show_planes and not view.overlay.step_preview else None
        to_screen = view.displayed_to_screen
        geometry_key = view.displayed_image, to_screen.tobytes(), view.size.tobytes(), self.device_pixel_ratio
        windowing_key = (
            view.displayed_image,
            view.window_index,
            view.window_shift,
            view.window_width_factor,
            inverted,
            planes,
        )
        if geometry_key != self._geometry_key:
            self._geometry_key, self._sampled_codes, self._image = (
                geometry_key,
                view.sample_codes(to_screen, view.size),
                None,
            )
        if windowing_key != self._windowing_key:
            self._windowing_key, self._lut, self._image = windowing_key, view.build_lut(invert=inverted), None
        if self._sampled_codes:
            codes, corner = self._sampled_codes
            if self._image is None:
                gray_pixels = self._lut[codes]
                if planes and (plane_sample := view.sample_codes(to_screen, view.size, planes)):
                    gray_pixels[plane_sample[0] > 127] = 0 if inverted else 255
                self._image = gray_to_qimage(gray_pixels, self.device_pixel_ratio)
            draw_unscaled(painter, QPointF(*corner) / self.device_pixel_ratio, self._image)

    def _paint_tools(self, painter: QPainter, bounds: QRectF, *, active: bool) -> None:
        view, options, input_handler = self.view, self.viewer.options, self.input_handler
        gesture, pointer = input_handler.gesture, input_handler.pointer_position
        if options.show_magnifier and pointer is not None:
            self._paint_magnifier(painter, pointer)
        self._paint_annotations(painter, bounds)
        if gesture and gesture.tool == "circle" and not gesture.annotation:
            circle, circle_path = input_handler.compute_drawn_circle(gesture), QPainterPath()
            circle_path.addEllipse(QPointF(circle.x, circle.y), circle.radius, circle.radius)
            circle_path = to_qtransform(view.working_to_screen, self.device_pixel_ratio).map(circle_path)
            stroke_path(painter, circle_path, OVERLAY_STYLES["region"])
            opposite = 2 * gesture.start[0] - gesture.end[0], 2 * gesture.start[1] - gesture.end[1]
            diameter = view.format_distance(opposite, gesture.end)[0]
            paint_text_label(
                painter, bounds, circle_path.boundingRect().bottomRight(), [f"{diameter} across"]
            )
        if active and options.tool == "pectoral" and view.overlay.segmentation:
            edge, dragged_index = view.overlay.segmentation.pectoral.edge, None
            if gesture and gesture.tool == "pectoral":
                edge, dragged_index = input_handler.compute_dragged_edge(gesture), gesture.handle_index
            paint_pectoral_handles(
                painter, to_qtransform(view.working_to_screen, self.device_pixel_ratio), edge, dragged_index
            )
        input_handler.is_cursor_drawn = input_handler.is_keyboard_input and self.hasFocus()
        if input_handler.is_cursor_drawn and pointer is not None:
            crosshair = QPainterPath()
            for direction in (QPointF(1, 0), QPointF(-1, 0), QPointF(0, 1), QPointF(0, -1)):
                crosshair.moveTo(pointer + direction * 5)
                crosshair.lineTo(pointer + direction * 15)
            stroke_path(painter, crosshair, TOOL_STYLE)

    def _paint_annotations(self, painter: QPainter, bounds: QRectF) -> None:
        view, options, gesture = self.view, self.viewer.options, self.input_handler.gesture
        to_pane, dragged_annotation = (
            to_qtransform(view.stored_to_screen, self.device_pixel_ratio),
            gesture.annotation if gesture else None,
        )
        for lesion in view.overlay.known_lesions if options.show_outlines else ():
            paint_known_lesion(painter, bounds, to_pane, lesion)
        for annotation in view.overlay.annotations:
            if options.is_annotation_visible(annotation) and annotation != dragged_annotation:
                paint_annotation(
                    painter,
                    bounds,
                    view,
                    to_pane,
                    annotation,
                    selected=annotation == view.overlay.selected_annotation,
                )
        if gesture and (preview := gesture.preview_annotation):
            paint_annotation(painter, bounds, view, to_pane, preview, selected=dragged_annotation is not None)
        if options.show_outlines:
            has_nipple_distance = view.overlay.nipple_arc or any(
                annotation.finding for annotation in view.overlay.annotations
            )
            show_nipple = bool(has_nipple_distance) or options.tool == "nipple"
            paint_nipple_and_band(
                painter,
                view,
                to_qtransform(view.working_to_screen, self.device_pixel_ratio),
                nipple=show_nipple,
            )

    def _paint_magnifier(self, painter: QPainter, pointer: QPointF) -> None:
        """Paint the magnifier at `pointer`, at 1:1 or more and without overlays."""
        view = self.view
        factor = max(MAGNIFICATION, 1 / view.scale)
        size_px = round(MAGNIFIER_SIZE_PX * self.device_pixel_ratio)
        to_magnifier = view.displayed_to_screen
        to_magnifier[:2, 2] -= self.input_handler.to_device_pixels(pointer)
        to_magnifier[:2] *= factor
        to_magnifier[:2, 2] = np.rint(to_magnifier[:2, 2] + size_px / 2) + 0.5
        magnifier_rect = QRectF(0, 0, MAGNIFIER_SIZE_PX, MAGNIFIER_SIZE_PX)
        magnifier_rect.moveCenter(QPointF(pointer.toPoint()))
        painter.fillRect(magnifier_rect, Qt.GlobalColor.black)
        if sampled := view.sample_codes(to_magnifier, np.array((size_px, size_px))):
            image = gray_to_qimage(self._lut[sampled[0]], self.device_pixel_ratio)
            draw_unscaled(
                painter, magnifier_rect.topLeft() + QPointF(*sampled[1]) / self.device_pixel_ratio, image
            )
        painter.setPen(TOOL_STYLE.create_pen())
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.drawRect(magnifier_rect)

    def _paint_border(self, painter: QPainter, bounds: QRectF, *, active: bool) -> None:
        """Paint the pane's border.

        The active view has only top and bottom bars, so that chest walls can meet.
        """
        painter.setBrush(Qt.BrushStyle.NoBrush)
        if self.view.role == "match":
            painter.setPen(QPen(QColor(LIBRARY_CASE_COLOR), 4))
            painter.drawRect(bounds)
        if active and len(self.viewer.navigator.views) > 1:
            painter.setPen(QPen(QColor(ACTIVE_VIEW_COLOR), 4))
            painter.drawLine(bounds.topLeft(), bounds.topRight())
            painter.drawLine(bounds.bottomLeft(), bounds.bottomRight())
        elif self.hasFocus() and not active:
            painter.setPen(QPen(QColor(ACTIVE_VIEW_COLOR), 2, Qt.PenStyle.DashLine))
            painter.drawRect(bounds)

    def event(self, event: QEvent) -> bool:
        # While there is a gesture to cancel or a match to close, Esc overrides menu shortcuts.
        if (
            event.type() == QEvent.Type.ShortcutOverride
            and isinstance(event, QKeyEvent)
            and event.key() == Qt.Key.Key_Escape
            and (self.input_handler.gesture or self.viewer.match_mammogram)
        ):
            event.accept()
        return super().event(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.input_handler.handle_mouse_press(event)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self.input_handler.handle_double_click(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        self.input_handler.handle_mouse_move(event)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self.input_handler.handle_mouse_release(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        self.input_handler.handle_wheel(event)

    def leaveEvent(self, event: QEvent) -> None:
        self.input_handler.handle_leave()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        event.setAccepted(self.input_handler.handle_key_press(event))
