"""Detection of lines of burned-in text by shape, without character recognition.

A glyph is a thin stroke with step edges. A line is several adjacent glyphs of similar size and intensity, at
any angle. Calcifications are compact, have softer edges, or are scattered. The grouping follows Epshtein,
Ofek and Wexler (2010), "Detecting text in natural scenes with stroke width transform". Lengths are in pixels.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from mammoview.values import Array

_BACKGROUND_KERNEL = np.ones((15, 15), np.uint8)
"""Wider than the thickest stroke."""
_NEIGHBOR_KERNEL = np.ones((3, 3), np.uint8)
_PEAK_KERNEL = np.ones((7, 7), np.uint8)
_MIN_CONTRAST, _MIN_SATURATED_CONTRAST = 32, 8
_HIGH_CONTRAST, _HIGH_SATURATED_CONTRAST = 80, 50
"""Gray levels between a stroke and its background."""
_MIN_STEP = 16
_SATURATION_TOLERANCE = 6
_MIN_GLYPH_SIZE, _MAX_GLYPH_SIZE = 6, 110
_MIN_SHARPNESS, _MIN_SATURATED_SHARPNESS = 0.8, 0.6
"""The mean step across a glyph's edge, as a fraction of its contrast."""
_MIN_COMPLEXITY = 36
"""Perimeter squared over area: 13 for a disc, and about 30 for the letter I."""
_MIN_WORD_WINDING = 2.3
"""Stroke length over extent, of glyphs that touch. A surgical clip's is 2."""
_MAX_SIMPLE_GLYPH_COUNT = 1.2
_MIN_GLYPH_COUNT, _MIN_FAINT_GLYPH_COUNT = 3, 5
_MAX_FAINT_LINE_HEIGHT = 1.4
"""In glyph heights."""
_MAX_EXTENSION = 15
"""How far a line is followed beyond its last glyph, in glyph heights."""
_MAX_GAP = 1.3
"""Between neighbors in a line, in glyph heights."""
_MAX_COMPONENT_COUNT = 300
"""More than this many sharp components are noise; the ones of highest contrast are examined."""


@dataclass(frozen=True, eq=False)
class _Component:
    """A connected component with a sharp edge, which may be a glyph."""

    hull: Array
    """(points, 2), as x and y."""
    center: Array
    length: float
    width: float
    """The sides of the smallest enclosing rectangle."""
    intensity: float
    contrast: float
    glyph_count: float
    """0 unless it is shaped like a glyph; above 1 for glyphs that touch."""

    @property
    def size(self) -> float:
        """The approximate height of its line."""
        return min(self.length, 2 * self.width + 2) if self.glyph_count > 1 else self.length


def detect_text_lines(image: Array, *, min_contrast: int = 0) -> list[Array]:
    """Return a rectangle around each line of bright or dark text in an 8-bit image.

    Each is (4, 2), as x and y, with a margin. Lines that lie close together share one. `min_contrast`
    raises the gray levels by which a stroke must differ from its background.
    """
    left, top, width, height = cv2.boundingRect(image)
    if min(width, height) < _MIN_GLYPH_SIZE:
        return []
    left, top = max(left - 8, 0), max(top - 8, 0)
    image = np.ascontiguousarray(image[top : top + height + 16, left : left + width + 16])
    gradient = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, _NEIGHBOR_KERNEL)
    lines = (
        line
        for polarity in (image, ~image)
        for line in _detect_bright_lines(polarity, gradient, min_contrast)
    )
    return [line + np.array([left, top]) for line in lines]


def _detect_bright_lines(image: Array, gradient: Array, min_contrast: int) -> Iterator[Array]:
    """Yield the lines among the strokes cut at half of their height, then among those cut at the maximum.

    The second cut separates white text from dense tissue, where it has little contrast.
    """
    top_hat = cv2.morphologyEx(image, cv2.MORPH_TOPHAT, _BACKGROUND_KERNEL)
    peak = cv2.dilate(top_hat, _PEAK_KERNEL)
    half_height = cv2.compare(top_hat, cv2.convertScaleAbs(peak, alpha=0.5), cv2.CMP_GT)
    half_height &= cv2.inRange(peak, max(min_contrast, _MIN_CONTRAST), 255)
    maximum = cv2.minMaxLoc(image)[1]
    saturated = cv2.inRange(image, maximum - _SATURATION_TOLERANCE, 255)
    saturated &= cv2.inRange(top_hat, max(min_contrast // 2, _MIN_SATURATED_CONTRAST), 255)
    for foreground, min_sharpness in ((half_height, _MIN_SHARPNESS), (saturated, _MIN_SATURATED_SHARPNESS)):
        contours = _find_sharp_contours(foreground, gradient, peak, min_sharpness)
        components = (_measure_component(*contour, image, foreground) for contour in contours)
        for group in _group_neighbors([component for component in components if component]):
            if _is_text(group, is_saturated=foreground is saturated):
                yield _enclose_group(group, image, top_hat)


def _find_sharp_contours(
    foreground: Array, gradient: Array, peak: Array, min_sharpness: float
) -> list[tuple[Array, float]]:
    """Return the contours of `foreground` that follow a step edge, each with its contrast."""
    contours, _ = cv2.findContours(foreground, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)
    contours = [contour[:, 0] for contour in contours if len(contour) >= 2 * _MIN_GLYPH_SIZE - 2]
    if not contours:
        return []
    lengths = np.array([len(contour) for contour in contours])
    columns, rows = np.concatenate(contours).T
    steps, contrasts = (
        np.add.reduceat(values[rows, columns], np.cumsum(lengths) - lengths, dtype=float) / lengths
        for values in (gradient, peak)
    )
    sharp = np.flatnonzero(steps >= np.maximum(min_sharpness * contrasts, _MIN_STEP))
    sharp = sharp[np.argsort(-contrasts[sharp])[:_MAX_COMPONENT_COUNT]]
    return [(contours[index], contrasts[index]) for index in sharp]


def _measure_component(contour: Array, contrast: float, image: Array, foreground: Array) -> _Component | None:
    """Return None for a hole, and for a component that is too small or too large."""
    center, sides, _ = cv2.minAreaRect(contour)
    width, length = sorted(side + 1 for side in sides)
    if length < _MIN_GLYPH_SIZE or width > _MAX_GLYPH_SIZE or cv2.contourArea(contour, oriented=True) > 0:
        return None
    left, top, columns, rows = cv2.boundingRect(contour)
    box = np.s_[top : top + rows, left : left + columns]
    mask = np.zeros((rows, columns), np.uint8)
    cv2.drawContours(mask, [contour], 0, 255, cv2.FILLED, offset=(-left, -top))
    mask &= foreground[box]
    outlines, _ = cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    perimeter = sum(cv2.arcLength(outline, closed=True) for outline in outlines) + 3
    area = cv2.countNonZero(mask)
    stroke_length = perimeter / 2
    is_glyph = perimeter**2 / area >= _MIN_COMPLEXITY and stroke_length > 1.35 * length and width >= 4
    glyph_count = max(1, min(length / width - 0.7, stroke_length / width / 3)) if is_glyph else 0
    if stroke_length < _MIN_WORD_WINDING * length:
        glyph_count = min(glyph_count, _MAX_SIMPLE_GLYPH_COUNT)
    intensity = cv2.minMaxLoc(image[box], mask)[1]
    hull = cv2.convexHull(contour)[:, 0]
    return _Component(hull, np.array(center), length, width, intensity, contrast, glyph_count)


def _group_neighbors(components: list[_Component]) -> Iterator[list[_Component]]:
    """Yield each chain of neighbors of similar size and intensity that holds a glyph."""
    if sum(component.glyph_count for component in components) < _MIN_GLYPH_COUNT:
        return
    centers = np.array([component.center for component in components])
    sizes, lengths, intensities, contrasts = np.array(
        [(item.size, item.length, item.intensity, item.contrast) for item in components]
    ).T
    visited = np.zeros(len(components), bool)
    for start, component in enumerate(components):
        if visited[start] or not component.glyph_count:
            continue
        visited[start], members = True, [start]
        for index in members:
            gaps = np.hypot(*(centers - centers[index]).T) - (lengths + lengths[index]) / 2
            is_neighbor = (
                ~visited
                & (gaps < _MAX_GAP * np.minimum(sizes, sizes[index]))
                & (np.maximum(sizes, sizes[index]) < 2.2 * np.minimum(sizes, sizes[index]))
                & (np.abs(intensities - intensities[index]) < 0.25 * np.maximum(contrasts, contrasts[index]))
            )
            visited |= is_neighbor
            members += np.flatnonzero(is_neighbor).tolist()
        yield [components[index] for index in members]


def _is_text(group: list[_Component], *, is_saturated: bool) -> bool:
    """Return whether a group has enough glyphs. Faint ones, as tissue has, must also be collinear."""
    glyphs = [component for component in group if component.glyph_count]
    glyph_count = sum(glyph.glyph_count for glyph in glyphs)
    contrast, size = np.median([(glyph.contrast, glyph.size) for glyph in glyphs], axis=0)
    if contrast >= (_HIGH_SATURATED_CONTRAST if is_saturated else _HIGH_CONTRAST):
        return glyph_count >= _MIN_GLYPH_COUNT
    _, sides, _ = cv2.minAreaRect(np.concatenate([glyph.hull for glyph in glyphs]))
    return len(glyphs) >= _MIN_FAINT_GLYPH_COUNT and min(sides) <= _MAX_FAINT_LINE_HEIGHT * size


def _enclose_group(group: list[_Component], image: Array, top_hat: Array) -> Array:
    """Return the group's rectangle, extended along the line over further strokes of its intensity."""
    center, (length, height), angle = cv2.minAreaRect(np.concatenate([item.hull for item in group]))
    if length < height:
        length, height, angle = height, length, angle + 90
    size, intensity, contrast = np.median([(item.size, item.intensity, item.contrast) for item in group], 0)
    direction = np.array([np.cos(np.radians(angle)), np.sin(np.radians(angle))])
    across = np.outer(np.arange(-height / 2, height / 2 + 1), (-direction[1], direction[0]))
    # The gaps between dark letters also pass for glyphs, and have the intensity of the tissue around them.
    is_white = intensity >= image.max() - _SATURATION_TOLERANCE
    min_contrast = _MIN_SATURATED_CONTRAST if is_white else contrast / 2
    ends = []
    for sign in (-1, 1):
        distances = length / 2 + np.arange(_MAX_EXTENSION * size)
        points = np.rint(center + sign * distances[:, None, None] * direction + across).astype(int)
        columns, rows = np.moveaxis(points.clip(0, np.subtract(image.shape[::-1], 1)), 2, 0)
        is_stroke = np.abs(image[rows, columns] - intensity) <= max(0.15 * contrast, _SATURATION_TOLERANCE)
        is_stroke &= top_hat[rows, columns] >= min_contrast
        strokes = np.array([length / 2, *distances[is_stroke.sum(axis=1) >= 2], np.inf])
        ends.append(sign * (strokes[np.argmax(np.diff(strokes) > _MAX_GAP * size)] + 0.7 * size + 2))
    x, y = center + direction * sum(ends) / 2
    return cv2.boxPoints(((x, y), (ends[1] - ends[0], height + 0.6 * size + 3), angle))
