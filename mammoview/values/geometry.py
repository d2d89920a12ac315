"""Points, circles and the mapping between the stored grid (a file's pixels) and the working grid.

Coordinates are (x, y) with the centre of the top left pixel at (0, 0). Shapes are (rows, columns).
"""

from dataclasses import dataclass

import numpy as np

from mammoview.values import Array, Mask

Point = tuple[float, float]
Shape = tuple[int, int]


@dataclass(frozen=True)
class Circle:
    """A center and a radius, in pixels."""

    x: float
    y: float
    radius: float


@dataclass(frozen=True)
class Orientation:
    """One of the eight combinations of flips and 90° rotations: transpose first, then flip."""

    transpose: bool = False
    flip_rows: bool = False
    flip_columns: bool = False

    def apply_to_array(self, array: Array) -> Array:
        """Return a reoriented view of `array`, whose first two axes are rows and columns."""
        return self._flip_array(array.swapaxes(0, 1) if self.transpose else array)

    def revert_array(self, array: Array) -> Array:
        """Return a view of `array` with this orientation undone."""
        array = self._flip_array(array)
        return array.swapaxes(0, 1) if self.transpose else array

    def compose_with(self, other: Orientation) -> Orientation:
        """Return the orientation that applies this one and then `other`."""
        flip_rows, flip_columns = (
            (self.flip_columns, self.flip_rows) if other.transpose else (self.flip_rows, self.flip_columns)
        )
        return Orientation(
            self.transpose != other.transpose,
            flip_rows != other.flip_rows,
            flip_columns != other.flip_columns,
        )

    def get_oriented_shape(self, stored_shape: Shape) -> Shape:
        """Return the shape of an array of `stored_shape` after reorientation."""
        return (stored_shape[1], stored_shape[0]) if self.transpose else stored_shape

    def apply_to_point(self, point: Point, stored_shape: Shape) -> Point:
        """Map `point` in an array of `stored_shape` to the reoriented array."""
        return self._flip_point((point[1], point[0]) if self.transpose else point, stored_shape)

    def revert_point(self, point: Point, stored_shape: Shape) -> Point:
        """Map `point` in the reoriented array back to the array of `stored_shape`."""
        x, y = self._flip_point(point, stored_shape)
        return (y, x) if self.transpose else (x, y)

    def _flip_array(self, array: Array) -> Array:
        return array[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]

    def _flip_point(self, point: Point, stored_shape: Shape) -> Point:
        rows, columns = self.get_oriented_shape(stored_shape)
        x, y = point
        return (columns - 1 - x if self.flip_columns else x, rows - 1 - y if self.flip_rows else y)


@dataclass(frozen=True)
class Grid:
    """The mapping from the stored grid to the working grid: reorientation, then resampling to `shape`."""

    stored_shape: Shape
    shape: Shape
    orientation: Orientation = Orientation()

    @property
    def scale_factors(self) -> Point:
        """Working pixels per stored pixel, along the working grid's x and y."""
        rows, columns = self.orientation.get_oriented_shape(self.stored_shape)
        return self.shape[1] / columns, self.shape[0] / rows

    def point_to_working(self, point: Point) -> Point:
        """Map a point from the stored grid to the working grid."""
        x, y = self.orientation.apply_to_point(point, self.stored_shape)
        return (x + 0.5) * self.scale_factors[0] - 0.5, (y + 0.5) * self.scale_factors[1] - 0.5

    def point_to_stored(self, point: Point) -> Point:
        """Map a point from the working grid to the stored grid."""
        oriented_point = (
            (point[0] + 0.5) / self.scale_factors[0] - 0.5,
            (point[1] + 0.5) / self.scale_factors[1] - 0.5,
        )
        return self.orientation.revert_point(oriented_point, self.stored_shape)

    def circle_to_working(self, circle: Circle) -> Circle:
        """Map a circle to the working grid. The radius scales by the mean of `scale_factors`."""
        return Circle(
            *self.point_to_working((circle.x, circle.y)), circle.radius * sum(self.scale_factors) / 2
        )

    def circle_to_stored(self, circle: Circle) -> Circle:
        """Map a circle to the stored grid. This is the inverse of `circle_to_working`."""
        return Circle(
            *self.point_to_stored((circle.x, circle.y)), circle.radius * 2 / sum(self.scale_factors)
        )

    def mask_to_stored(self, mask: Mask) -> Mask:
        """Resample a working-grid mask to `stored_shape` by nearest neighbor."""
        rows, columns = (
            ((np.arange(stored_length) + 0.5) * working_length / stored_length).astype(np.intp)
            for stored_length, working_length in zip(
                self.orientation.get_oriented_shape(self.stored_shape), self.shape, strict=True
            )
        )
        return self.orientation.revert_array(mask.take(columns, axis=1).take(rows, axis=0))
