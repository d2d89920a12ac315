"""Display state of one image: viewport, VOI window and overlays. Does not use Qt.

Screen coordinates are device pixels from the pane's top left corner, so that 1:1 holds on any display. The
oriented image is the stored image after its display orientation is applied.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import cv2
import numpy as np

from mammoview.gui.viewer.pyramid import ImagePyramid, get_pyramid
from mammoview.images.grayscale import apply_modality_transform, build_display_lut, is_padding
from mammoview.images.orientation import get_display_orientation, mirror_orientation
from mammoview.images.orientation_inference import find_chest_wall
from mammoview.session.studies.analysis import find_candidate_index
from mammoview.values import WORKING_SPACING_MM, Array
from mammoview.values.annotations import Annotation
from mammoview.values.geometry import Circle, Point
from mammoview.values.image import ImageWarning, Mammogram, VoiWindow
from mammoview.values.search import RoiCandidate
from mammoview.values.segmentation import ChestWall, Segmentation

ViewRole = Literal["current", "prior", "match"]
CHEST_WALL_BY_LATERALITY: dict[str | None, ChestWall] = {"L": "left", "R": "right"}
CORNER_TEXT_WIDTH_RATIO = 0.3
"""Width reserved for the corner text, as a fraction of the pane height."""


def compute_affine_matrix(mapping: Callable[[Point], Point]) -> Array:
    """Return the (3, 3) homogeneous matrix of the affine function `mapping`."""
    origin, along_x, along_y = (np.array(mapping(point), float) for point in ((0, 0), (1, 0), (0, 1)))
    return np.vstack((np.column_stack((along_x - origin, along_y - origin, origin)), (0, 0, 1)))


def transform_point(matrix: Array, point: Point) -> Point:
    """Apply a (3, 3) homogeneous `matrix` to an (x, y) point."""
    x, y, _ = matrix @ (*point, 1)
    return float(x), float(y)


@dataclass
class OverlayState:
    """The graphics drawn over an image. Annotations are in stored pixels, the rest on the working grid."""

    segmentation: Segmentation | None = None
    candidates: tuple[RoiCandidate, ...] = ()
    lesion_circle: Circle | None = None
    """The annotated lesion of a library match."""
    annotations: tuple[Annotation, ...] = ()
    known_lesions: tuple[Annotation, ...] = ()
    selected_annotation: Annotation | None = None
    finding_numbers: Mapping[str | None, int] = field(default_factory=dict)
    """Displayed finding number by `finding_id`."""
    nipple: Point | None = None
    nipple_arc: Circle | None = None
    image_position_text: str = ""
    """Corner text that is set if the study has several images of this view."""
    step_preview: Mammogram | None = None
    """The output of a preprocessing step, displayed instead of the image."""

    @property
    def seed(self) -> Point | None:
        """The ROI's seed point, from a click or from the first candidate."""
        return self.segmentation.settings.seed if self.segmentation else None

    @property
    def selected_candidate_index(self) -> int | None:
        steps = self.segmentation
        return find_candidate_index(self.candidates, steps.settings) if steps else None

    @property
    def focus_circle(self) -> Circle | None:
        """The ROI around the seed point, or else the lesion of a library match."""
        return self.segmentation.region.circle if self.segmentation and self.seed else self.lesion_circle


class ImageView:
    """The viewport, window and overlay of one image.

    `size` is the pane's (width, height) in device pixels.
    """

    def __init__(self, mammogram: Mammogram, role: ViewRole = "current", caption: str = "") -> None:
        self.role, self.caption = role, caption
        self.size = np.ones(2)
        self.scale = 1.0
        self.center = np.zeros(2)
        """The point at the center of the pane, in pixels from the oriented image's top left corner."""
        self.window_index, self.window_shift, self.window_width_factor = 0, 0.0, 1.0
        self.is_paired = False
        self.zoom_label = ""
        self.requested_frame: int | None = None
        self.set_mammogram(mammogram)
        self.update_orientation(paired=False)

    def set_mammogram(self, mammogram: Mammogram) -> None:
        """Replace the image and clear the overlay, preserving the viewport and window adjustments."""
        self.mammogram = mammogram
        self.pyramid = get_pyramid(mammogram)
        self.grid = self.pyramid.grid
        self.overlay = OverlayState()
        self.window_index = min(self.window_index, len(mammogram.grayscale.windows) - 1)

    def update_orientation(self, *, paired: bool) -> None:
        """Recompute the display orientation, chest wall side and content box.

        An image without a stated orientation is displayed as stored, unless it is `paired` and must be
        mirrored to hang back to back.
        """
        header = self.mammogram.header
        self.is_paired, self.orientation = paired, get_display_orientation(self.mammogram)
        is_side_applicable = header.extent == "image" and ImageWarning.FLIPPED not in header.warnings
        expected_chest_wall = CHEST_WALL_BY_LATERALITY.get(header.side) if is_side_applicable else None
        self.chest_wall = (
            expected_chest_wall
            if expected_chest_wall and header.has_orientation
            else self._estimate_chest_wall()
        )
        self.is_mirrored_for_pair = bool(
            paired and expected_chest_wall and expected_chest_wall != self.chest_wall
        )
        if self.is_mirrored_for_pair and expected_chest_wall:
            self.orientation, self.chest_wall = mirror_orientation(self.orientation), expected_chest_wall
        dimensions = max(1 / header.aspect_ratio, 1), max(header.aspect_ratio, 1)
        self.pixel_dimensions = np.array(dimensions[::-1] if self.orientation.transpose else dimensions)
        """Width and height of an oriented pixel. The shorter is the unit of oriented coordinates."""
        self.content_box = self._compute_content_box()
        if paired:
            self._trim_to_chest_wall()
        self.content_box = self.content_box * self.pixel_dimensions

    def _estimate_chest_wall(self) -> ChestWall:
        return find_chest_wall(
            self.orientation.apply_to_array(self.pyramid.thumbnail), self.mammogram.header.side
        )

    def _compute_content_box(self) -> Array:
        """Return the (2, 2) top left and bottom right of the oriented image without black margins."""
        shape, thumbnail = self.mammogram.pixels.shape, self.pyramid.thumbnail
        x, y, width, height = cv2.boundingRect(thumbnail if thumbnail.any() else thumbnail + 1)
        stored_corners = np.array([[x, y], [x + width, y + height]]) * self.pyramid.thumbnail_factor
        corners = np.minimum(stored_corners, shape[::-1]) - 0.5
        return (
            np.sort(
                [self.orientation.apply_to_point((corner[0], corner[1]), shape) for corner in corners], axis=0
            )
            + 0.5
        )

    def _trim_to_chest_wall(self) -> None:
        """Trim nearly empty chest wall columns, so that a scanner artifact cannot separate a pair."""
        nonzero_counts = np.count_nonzero(self.orientation.apply_to_array(self.pyramid.thumbnail), axis=0)
        columns = np.flatnonzero(nonzero_counts >= nonzero_counts.max() / 20)
        width = self.orientation.get_oriented_shape(self.mammogram.pixels.shape)[1]
        if self.chest_wall == "left":
            self.content_box[0, 0] = max(
                self.content_box[0, 0], (columns[0] - 1) * width // len(nonzero_counts)
            )
        else:
            self.content_box[1, 0] = min(
                self.content_box[1, 0], (columns[-1] + 2) * width // len(nonzero_counts)
            )

    @property
    def pixel_size_mm(self) -> float:
        """The pixel size that analysis assumes. It is defined even without a stated spacing."""
        return WORKING_SPACING_MM * sum(self.grid.scale_factors) / float(self.pixel_dimensions.sum())

    @property
    def stored_to_screen(self) -> Array:
        """The (3, 3) matrix from stored pixel centers to the screen.

        The image corner is on a whole device pixel.
        """
        pixel_size = self.scale * self.pixel_dimensions
        corner = np.rint(self.size / 2 - self.center * self.scale) + pixel_size / 2
        zoom = np.array([[pixel_size[0], 0, corner[0]], [0, pixel_size[1], corner[1]], [0, 0, 1]])
        return zoom @ compute_affine_matrix(
            lambda point: self.orientation.apply_to_point(point, self.mammogram.pixels.shape)
        )

    @property
    def working_to_screen(self) -> Array:
        """The (3, 3) matrix from the working grid to the screen."""
        return self.stored_to_screen @ compute_affine_matrix(self.grid.point_to_stored)

    def screen_to_stored_point(self, position: Point) -> Point:
        """Convert `position` from device pixels to stored pixels."""
        return transform_point(np.linalg.inv(self.stored_to_screen), position)

    def contains_point(self, stored: Point) -> bool:
        """Return whether the point `stored`, in stored pixels, is inside the image."""
        rows, columns = self.mammogram.pixels.shape
        return -0.5 <= stored[0] < columns - 0.5 and -0.5 <= stored[1] < rows - 0.5

    def compute_fit_scale(self, size: Array) -> float:
        """Return the largest scale at which the content box fits `size` (width, height)."""
        return float(np.min(size / (self.content_box[1] - self.content_box[0])))

    def align_at_scale(self, scale: float) -> None:
        """Set `scale` and center the image vertically. If paired, align its chest wall with the pane edge."""
        self.scale, self.center = scale, self.content_box.mean(axis=0)
        half_width = self.size[0] / 2 / scale
        spare_width = (
            0
            if self.is_paired
            else max(2 * half_width - (self.content_box[1, 0] - self.content_box[0, 0]), 0)
        )
        # Reserve space for the corner text first, so that it does not cover burned-in labels.
        inset = np.clip(
            spare_width - CORNER_TEXT_WIDTH_RATIO * self.size[1] / scale, spare_width / 10, spare_width / 2
        )
        is_left = self.chest_wall == "left"
        self.center[0] = (
            self.content_box[0, 0] + half_width - inset
            if is_left
            else self.content_box[1, 0] - half_width + inset
        )

    def center_on_circle(self, circle: Circle) -> None:
        """Center the viewport on `circle`, which is on the working grid."""
        stored = self.grid.point_to_stored((circle.x, circle.y))
        self.center = (
            np.add(self.orientation.apply_to_point(stored, self.mammogram.pixels.shape), 0.5)
            * self.pixel_dimensions
        )

    def pan_by(self, offset: Array) -> None:
        """Pan by `offset` device pixels, clamped so that part of the image stays visible."""
        max_overscroll = 0.45 * self.size / self.scale
        shape = self.orientation.get_oriented_shape(self.mammogram.pixels.shape)[::-1] * self.pixel_dimensions
        low, high = np.minimum(-max_overscroll, self.center), np.maximum(shape + max_overscroll, self.center)
        self.center = np.clip(self.center - offset / self.scale, low, high)

    def zoom_by(self, factor: float, anchor: Array) -> None:
        """Multiply the scale by `factor`, holding the screen point `anchor` fixed."""
        self.center = self.center + (anchor - self.size / 2) / self.scale * (1 - 1 / factor)
        self.scale *= factor

    def compute_quadrant_centers(self) -> list[Array]:
        """Return viewport centers that tile the content at 1:1, in serpentine order from the chest wall."""
        xs, ys = (
            np.linspace(low + size / 2, high - size / 2, math.ceil((high - low) / size))
            if high - low > size
            else np.array([current_center])
            for low, high, size, current_center in zip(*self.content_box, self.size, self.center, strict=True)
        )
        columns = xs if self.chest_wall == "left" else xs[::-1]
        return [np.array((x, y)) for index, x in enumerate(columns) for y in ys[:: -1 if index % 2 else 1]]

    @property
    def displayed_image(self) -> Mammogram:
        return self.overlay.step_preview or self.mammogram

    @property
    def window(self) -> VoiWindow:
        """The selected VOI window with the user's center and width adjustments.

        Its curve shape is unchanged.
        """
        base = self.displayed_image.grayscale.windows[0 if self.overlay.step_preview else self.window_index]
        direction = 1 if self.displayed_image.grayscale.is_inverted else -1
        center = base.center + direction * self.window_shift * base.width
        return replace(base, center=center, width=base.width * self.window_width_factor)

    def adjust_window(self, brightness: float, contrast: float) -> None:
        """Shift the window by `brightness` times its width, and scale the width by exp(-2 * `contrast`)."""
        self.window_shift = float(np.clip(self.window_shift + brightness * self.window_width_factor, -20, 20))
        self.window_width_factor = float(
            np.clip(self.window_width_factor * math.exp(-2 * contrast), 0.005, 50)
        )

    def select_window(self, index: int) -> None:
        """Select the VOI window at `index` and discard adjustments."""
        self.window_index, self.window_shift, self.window_width_factor = index, 0.0, 1.0

    def build_lut(self, *, invert: bool) -> Array:
        """Return the lookup table from pyramid codes to 8-bit display values."""
        return get_pyramid(self.displayed_image).reorder_lut(
            build_display_lut(self.displayed_image, self.window, invert=invert)
        )

    @property
    def displayed_to_screen(self) -> Array:
        return self.working_to_screen if self.overlay.step_preview else self.stored_to_screen

    def sample_codes(
        self, to_screen: Array, size: Array, pyramid: ImagePyramid | None = None
    ) -> tuple[Array, Point] | None:
        """Return the pyramid codes of the visible part of the image and their top left screen position.

        `to_screen` is a (3, 3) matrix, and `size` the screen's (width, height). Returns None if nothing is
        visible.
        """
        rows, columns = self.displayed_image.pixels.shape
        corners = np.sort(
            [transform_point(to_screen, corner) for corner in ((-0.5, -0.5), (columns - 0.5, rows - 0.5))],
            axis=0,
        )
        (left, top), (right, bottom) = np.clip(np.rint(corners), 0, size).astype(int).tolist()
        if right <= left or bottom <= top:
            return None
        to_visible = to_screen.copy()
        to_visible[:2, 2] -= (left + 0.5, top + 0.5)
        return (pyramid or get_pyramid(self.displayed_image)).sample_codes(
            to_visible, (bottom - top, right - left)
        ), (left, top)

    def format_pixel_readout(self, position: Point) -> str:
        """Return the stored coordinates and modality value at the screen `position`.

        Returns "" outside the image.
        """
        x, y = stored = self.screen_to_stored_point(position)
        if not self.contains_point(stored):
            return ""
        column, row = math.floor(x + 0.5), math.floor(y + 0.5)
        value, grayscale = self.mammogram.pixels[row, column : column + 1], self.mammogram.grayscale
        text = (
            "padding"
            if is_padding(value, grayscale)[0]
            else f"value {apply_modality_transform(value, grayscale)[0]:g}"
        )
        return f"x {column}, y {row}, {text}"

    def format_distance(self, start: Point, end: Point) -> tuple[str, str]:
        """Return the distance between two stored points as text, in mm or px, and its calibration label."""
        header = self.mammogram.header
        dx, dy = end[0] - start[0], end[1] - start[1]
        if header.spacing_mm is None:
            return f"{math.hypot(dx, dy * header.aspect_ratio):.0f} px", "no calibration"
        distance_mm = math.hypot(dx * header.spacing_mm, dy * (header.row_spacing_mm or header.spacing_mm))
        return f"{distance_mm:.1f} mm", header.spacing_calibration or "nominal spacing"
