"""Operations on (rows, columns) binary masks, shared by the segmentation steps."""

from functools import cache

import cv2
import numpy as np

from mammoview.values import WORKING_SPACING_MM, Array, Mask
from mammoview.values.geometry import Circle, Point
from mammoview.values.segmentation import ChestWall

BoundingBox = tuple[slice, slice]
PIXEL_AREA_MM2 = WORKING_SPACING_MM**2


def as_uint8(mask: Mask) -> Array:
    """Return `mask` as a contiguous array of 0 and 1, for OpenCV."""
    return np.ascontiguousarray(mask).view(np.uint8)


def flip_horizontally(array: Array) -> Array:
    """Return a left-right mirrored copy. Several times faster than copying a reversed view."""
    if array.dtype == bool:
        return cv2.flip(as_uint8(array), 1).view(bool)
    return cv2.flip(array, 1)


def orient_chest_wall_left(array: Array, chest_wall: ChestWall) -> Array:
    """Mirror `array` if `chest_wall` is on the right. The operation is its own inverse."""
    return flip_horizontally(array) if chest_wall == "right" else array


def compute_bounding_box(image: Array, *, margin: int = 0) -> BoundingBox:
    """Return the box around all nonzero pixels, expanded by `margin` and clipped to the image."""
    x, y, width, height = cv2.boundingRect(as_uint8(image))
    rows, columns = image.shape
    return (
        slice(max(y - margin, 0), min(y + height + margin, rows)),
        slice(max(x - margin, 0), min(x + width + margin, columns)),
    )


def get_box_around_point(point: Point, radius: int, shape: tuple[int, ...]) -> BoundingBox:
    """Return the square within `radius` pixels of the (x, y) `point`, clipped to `shape`."""
    x, y = round(point[0]), round(point[1])
    return (
        slice(max(y - radius, 0), min(y + radius + 1, shape[0])),
        slice(max(x - radius, 0), min(x + radius + 1, shape[1])),
    )


def paste_into_zeros(crop: Array, box: BoundingBox, shape: tuple[int, ...]) -> Array:
    """Return a zero array of `shape` with `crop` at `box`."""
    result = np.zeros(shape, crop.dtype)
    result[box] = crop
    return result


def apply_mask(pixels: Array, mask: Mask) -> Array:
    """Return a copy of `pixels` that is zero outside `mask`."""
    return pixels * as_uint8(mask)


@cache
def get_disk_kernel(radius: int) -> Array:
    """Return a cached disk-shaped structuring element of `radius` pixels."""
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return (x * x + y * y <= radius * (radius + 1)).astype(np.uint8)


def find_outer_contours(mask: Mask) -> list[Array]:
    """Return the outer boundary of each 8-connected component, as OpenCV contours."""
    return list(cv2.findContours(as_uint8(mask), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0])


def fill_contours(contours: list[Array], shape: tuple[int, ...]) -> Mask:
    """Return a mask of the pixels inside or on the OpenCV `contours`."""
    canvas = np.zeros(shape, np.uint8)
    cv2.drawContours(canvas, contours, -1, 1, cv2.FILLED)
    return canvas.view(bool)


def select_largest_component(mask: Mask) -> Mask:
    """Return the 8-connected component that encloses the largest area, with its holes filled."""
    contours = find_outer_contours(mask)
    return fill_contours([max(contours, key=cv2.contourArea)] if contours else [], mask.shape)


def flood_fill(pixels: Array, seed: tuple[int, int], *, below: float, above: float) -> Mask:
    """Return the pixels 4-connected to the (x, y) `seed` with values from `below` under to `above` over
    its value.
    """
    filled = np.zeros((pixels.shape[0] + 2, pixels.shape[1] + 2), np.uint8)
    flags = 4 | 1 << 8 | cv2.FLOODFILL_FIXED_RANGE | cv2.FLOODFILL_MASK_ONLY
    cv2.floodFill(pixels, filled, seed, 0, float(below), float(above), flags)
    return np.ascontiguousarray(filled[1:-1, 1:-1]).view(bool)


def circle_to_mask(circle: Circle, shape: tuple[int, ...]) -> Mask:
    """Rasterize `circle`. The pixel at its center is always included."""
    from skimage import draw  # Deferred: the window imports this module at startup.

    mask = np.zeros(shape, bool)
    mask[draw.disk((circle.y, circle.x), max(circle.radius, 0.75) + 1e-9, shape=shape)] = True
    return mask


def compute_area_mm2(mask: Mask) -> float:
    """Return the area of a mask on the working grid."""
    return float(np.count_nonzero(mask) * PIXEL_AREA_MM2)


def compute_equivalent_circle(mask: Mask) -> Circle:
    """Return the circle with the centroid and area of a non-empty mask."""
    from skimage import measure  # Deferred: the window imports this module at startup.

    rows, columns = box = compute_bounding_box(mask)
    row, column = measure.centroid(mask[box]).tolist()
    return Circle(columns.start + column, rows.start + row, (np.count_nonzero(mask[box]) / np.pi) ** 0.5)


def open_mask(mask: Mask, radius: int) -> Mask:
    """Return the morphological opening by a disk of `radius` pixels. The mask extends past the array's
    edges.
    """
    if radius > 5:  # by distance transforms, whose cost is independent of the radius
        return compute_distance_transform(compute_distance_transform(~mask) > radius + 0.5) <= radius + 0.5
    return cv2.morphologyEx(as_uint8(mask), cv2.MORPH_OPEN, get_disk_kernel(radius)).view(bool)


def compute_distance_transform(mask: Mask) -> Array:
    """Return each pixel's distance to `mask`, in pixels. Very large if the mask is empty."""
    return cv2.distanceTransform(as_uint8(~mask), cv2.DIST_L2, 5)


def dilate_mask(mask: Mask, radius: int) -> Mask:
    """Return the dilation by a disk of `radius` pixels."""
    return cv2.dilate(as_uint8(mask), get_disk_kernel(radius)).view(bool)


def select_marked_components(mask: Mask, marker: Mask) -> Mask:
    """Return the 8-connected components of `mask` that overlap `marker`."""
    count, components = cv2.connectedComponents(as_uint8(mask))
    labels = np.asarray(components, np.int32)
    is_marked = np.zeros(count, bool)
    is_marked[labels[marker & mask]] = True
    return is_marked.take(labels)


def downsample_image(image: Array, factor: int) -> Array:
    """Return float32 means over blocks of about `factor` x `factor` pixels."""
    size = max(round(image.shape[1] / factor), 1), max(round(image.shape[0] / factor), 1)
    return cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_AREA)
