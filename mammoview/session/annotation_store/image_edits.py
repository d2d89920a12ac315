"""The user's annotations and corrections of an image, with undo and redo."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from mammoview.values.annotations import Annotation
from mammoview.values.geometry import Circle, Grid, Orientation, Point
from mammoview.values.image import Laterality
from mammoview.values.polygons import compute_equivalent_circle
from mammoview.values.segmentation import SegmentationSettings


@dataclass(frozen=True)
class LateralityAndView:
    """A manual override of an image's laterality and view."""

    side: Laterality | None
    view: str | None


Corrections = tuple[LateralityAndView | None, float | None, Orientation | None, bool]
"""The manual laterality and view, pixel spacing in mm and orientation, and whether the image is a crop."""


@dataclass(frozen=True)
class ImageEdits:
    """The complete undoable state of an image or stack."""

    settings: SegmentationSettings = field(default_factory=SegmentationSettings)
    annotations: tuple[Annotation, ...] = ()
    nipple: Point | None = None
    """The manual nipple position in stored pixels."""
    side_and_view: LateralityAndView | None = None
    spacing_mm: float | None = None
    """The manually calibrated spacing between stored columns."""
    grid: Grid | None = None
    """The working grid of the coordinates in `settings`."""
    orientation: Orientation | None = None
    """The manual transform from stored pixels to upright, if the user has flipped the image."""
    is_crop: bool = False
    """The user has declared that the image is a lesion crop."""

    @property
    def header_corrections(self) -> Corrections:
        return self.side_and_view, self.spacing_mm, self.orientation, self.is_crop

    @property
    def has_persistent_edits(self) -> bool:
        """Whether there is anything to save. Selecting an ROI, preset or region method does not count."""
        settings = self.settings
        corrections = replace(
            settings, seed=None, radius=None, preset=SegmentationSettings.preset, region_method="grow"
        )
        return replace(self, settings=corrections, grid=None) != ImageEdits()

    def convert_to_grid(self, grid: Grid) -> ImageEdits:
        """Return the edits with `settings` converted to `grid`.

        An image's working grid changes when it is calibrated, flipped, or opened with other images.
        """
        old_grid, settings = self.grid or grid, self.settings
        if old_grid == grid:
            return replace(self, grid=grid)

        def convert_point(point: Point) -> Point:
            return grid.point_to_working(old_grid.point_to_stored(point))

        settings = replace(
            settings,
            seed=settings.seed and convert_point(settings.seed),
            radius=settings.radius
            and settings.radius * sum(grid.scale_factors) / sum(old_grid.scale_factors),
            pectoral_edge=settings.pectoral_edge and tuple(map(convert_point, settings.pectoral_edge)),
            outline=settings.outline and tuple(map(convert_point, settings.outline)),
        )
        return replace(self, settings=settings, grid=grid)


def get_working_outline(finding: Annotation, grid: Grid) -> tuple[Point, ...] | None:
    """Return a polygon's vertices on the working grid, or None for another geometry."""
    return tuple(map(grid.point_to_working, finding.points)) if finding.spec.geometry == "polygon" else None


def region_to_working_circle(region: Annotation, grid: Grid) -> Circle:
    """Return the finding's equivalent circle on the working grid, also for anisotropic stored pixels."""
    if outline := get_working_outline(region, grid):
        return compute_equivalent_circle(outline)
    center, rim = map(grid.point_to_working, region.points)
    return Circle(*center, math.dist(center, rim))


def circle_to_region_points(circle: Circle, grid: Grid) -> tuple[Point, Point]:
    """Return a working-grid circle as two stored points: its center, and its rim on the same row."""
    x, y = grid.point_to_stored((circle.x, circle.y))
    return (x, y), (x + circle.radius / grid.scale_factors[grid.orientation.transpose], y)


class UndoHistory:
    """The successive states of an image's edits. A drag is a single step."""

    def __init__(
        self, edits: ImageEdits, on_commit: Callable[[ImageEdits], object] = lambda edits: None
    ) -> None:
        """Start at `edits`. `on_commit` receives the new state after each completed change."""
        self._states = [edits]
        self._state_index = 0
        self._on_commit = on_commit
        self.is_dragging = False

    @property
    def current(self) -> ImageEdits:
        return self._states[self._state_index]

    @property
    def can_undo(self) -> bool:
        return self._state_index > 0

    @property
    def can_redo(self) -> bool:
        return self._state_index < len(self._states) - 1

    def push_state(self, edits: ImageEdits, *, dragging: bool = False) -> None:
        """Add `edits` as a new step and discard the redo states. During a drag, replace the current step."""
        if self.is_dragging:
            self._states[self._state_index] = edits
        elif edits == self.current:
            return
        else:
            self._state_index += 1
            self._states[self._state_index :] = [edits]
        self.is_dragging = dragging
        if not dragging:
            self._on_commit(edits)

    def replace_state(self, edits: ImageEdits) -> None:
        """Replace the current state without adding a step, for a change that is undone on another image."""
        self._states[self._state_index] = edits
        self._on_commit(edits)

    def end_drag(self) -> None:
        """Commit the drag in progress, if there is one."""
        if self.is_dragging:
            self.push_state(self.current)

    def convert_to_grid(self, grid: Grid) -> None:
        """Convert the current state to `grid`, without committing it."""
        self._states[self._state_index] = self.current.convert_to_grid(grid)

    def move_by(self, offset: int) -> None:
        """Undo (`offset` -1) or redo (+1)."""
        self._state_index = min(max(self._state_index + offset, 0), len(self._states) - 1)
        self.is_dragging = False
        self._on_commit(self.current)

    def revert_settings(self, settings: SegmentationSettings) -> None:
        """Discard the steps since `settings`, after the pipeline rejected later ones. Other edits remain."""
        edits = replace(self.current, settings=settings)
        matching_indices = [
            index for index in range(self._state_index) if self._states[index].settings == settings
        ]
        self._state_index = matching_indices[-1] if matching_indices else self._state_index
        self._states[self._state_index :] = [replace(self.current, settings=settings)]
        self.is_dragging = False
        self.push_state(edits)
        self._on_commit(edits)
