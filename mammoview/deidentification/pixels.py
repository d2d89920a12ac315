"""Removal of burned-in text from an image, and from the masks and outlines that may trace it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from mammoview.deidentification.blanking import obscure_labels
from mammoview.deidentification.text_detection import detect_text_lines
from mammoview.images.grayscale import apply_default_window
from mammoview.segmentation.masks import apply_mask, select_marked_components
from mammoview.values import Array, Mask
from mammoview.values.geometry import Point
from mammoview.values.image import Mammogram, WorkingImage
from mammoview.values.segmentation import Anatomy, Segmentation

REVIEW_REASON = "its header says that text is burned in (BurnedInAnnotation), but none was found to mask"
_MAX_DETAIL_SCALE = 2.0
"""Small text is sought at up to twice the working resolution: 0.1 mm a pixel."""
_MIN_DETAIL_CONTRAST = 64
"""In gray levels. At that resolution, noise has many sharp structures of less contrast."""
_COARSE_FACTOR = 3
"""Large text is sought at 0.6 mm a pixel."""
_MIN_COARSE_CONTRAST = 80


@dataclass(frozen=True, eq=False)
class Redaction:
    """The text found in one image. Where there is none, the `apply_to` methods change no pixel."""

    text_mask: Mask
    """On the working grid."""
    needs_review: bool = False
    """The header declares burned-in text and none was found, so a user must look before the image is used."""

    @classmethod
    def from_working_image(cls, image: WorkingImage) -> Redaction:
        """Detect text in the working pixels and, if present, in the high-resolution pixels of `image`."""
        text_mask = cls.from_working_pixels(image.pixels).text_mask
        if image.high_resolution_pixels is not None:
            text_mask |= _resize_mask(
                _detect_small_text(image.high_resolution_pixels, image.grid.scale_factors), text_mask.shape
            )
        return cls(text_mask, image.header.declares_burned_in_text and not text_mask.any())

    @classmethod
    def from_working_pixels(cls, pixels: Array) -> Redaction:
        """Detect normal and large text in 8-bit `pixels` on the working grid."""
        size = [max(side // _COARSE_FACTOR, 1) for side in pixels.shape[::-1]]
        large_text = _detect_text_mask(
            cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), _MIN_COARSE_CONTRAST
        )
        return cls(_detect_text_mask(pixels) | _resize_mask(large_text, pixels.shape))

    def restrict_to(self, mask: Mask) -> Redaction:
        """Return the redaction of only those lines of text that touch `mask`."""
        if not self.text_mask.any():
            return self
        return replace(
            self, text_mask=select_marked_components(self.text_mask, _resize_mask(mask, self.text_mask.shape))
        )

    def apply_to_array(self, array: Array) -> Array:
        """Return upright pixels or a mask of the whole image, at any resolution, without the text."""
        if not self.text_mask.any():
            return array
        return _interpolate_masked(array, _resize_mask(self.text_mask, array.shape))

    def apply_to_mammogram(self, mammogram: Mammogram) -> Mammogram:
        """Return `mammogram` with the text masked. Text in overlay planes is detected and removed
        separately.
        """
        if mammogram.overlay_planes:
            planes = (
                replace(plane, mask=plane.mask & ~_detect_text_mask(plane.mask * np.uint8(255)))
                for plane in mammogram.overlay_planes
            )
            mammogram = replace(mammogram, overlay_planes=tuple(planes))
        if not self.text_mask.any():
            return mammogram
        pixels = mammogram.orientation.revert_array(
            self.apply_to_array(mammogram.orientation.apply_to_array(mammogram.pixels))
        )
        return replace(mammogram, pixels=np.ascontiguousarray(pixels), unshuttered_pixels=None)

    def apply_to_working_image(self, image: WorkingImage) -> WorkingImage:
        """Return `image` with the text masked at both resolutions."""
        high_resolution_pixels = (
            None
            if image.high_resolution_pixels is None
            else self.apply_to_array(image.high_resolution_pixels)
        )
        return replace(
            image, pixels=self.apply_to_array(image.pixels), high_resolution_pixels=high_resolution_pixels
        )

    def apply_to_crop(self, crop: Mammogram, zoom: Point, corner: Point) -> Mammogram:
        """Return an upright crop without this text, and without any that only its resolution shows.

        `zoom` is in working pixels per crop pixel, and `corner` is on the working grid.
        """
        origin = np.add(corner, np.divide(zoom, 2))
        to_working = np.column_stack((np.diag(zoom), origin))
        flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
        mask = (
            cv2.warpAffine(self.text_mask.view(np.uint8), to_working, crop.pixels.shape[::-1], flags=flags)
            > 0
        )
        mask |= _resize_mask(_detect_small_text(apply_default_window(crop), zoom), mask.shape)
        return replace(crop, pixels=_interpolate_masked(crop.pixels, mask))

    def apply_to_anatomy(self, anatomy: Anatomy, pixels: Array) -> Anatomy:
        """Return `anatomy` without the text. `pixels` is the working image that it was segmented from."""
        if not self.text_mask.any():
            return anatomy
        breast = self.apply_to_array(anatomy.breast)
        pixels = np.where(self.text_mask, self.apply_to_array(pixels), anatomy.pixels)
        implant = None if anatomy.implant is None else self.apply_to_array(anatomy.implant) & breast
        return replace(
            anatomy,
            pixels=apply_mask(pixels, breast),
            breast=breast,
            pectoral=self.apply_to_array(anatomy.pectoral) & breast,
            implant=implant if implant is not None and implant.any() else None,
        )

    def apply_to_segmentation(self, segmentation: Segmentation, pixels: Array) -> Segmentation:
        """Return `segmentation` with masks that trace no letters. `pixels` is its working image."""
        anatomy = self.apply_to_anatomy(segmentation.anatomy, pixels)
        labels = obscure_labels(segmentation.breast.label_mask | (self.text_mask & ~anatomy.breast))
        region = segmentation.region
        if segmentation.settings.radius is None:
            region = replace(region, mask=self.apply_to_array(region.mask))
        return replace(
            segmentation,
            breast=replace(
                segmentation.breast,
                mask=anatomy.breast,
                label_mask=labels & ~anatomy.breast,
                implant=anatomy.implant,
            ),
            pectoral=replace(segmentation.pectoral, mask=anatomy.pectoral),
            anatomy=anatomy,
            region=region,
        )


def _detect_text_mask(image: Array, min_contrast: int = 0) -> Mask:
    mask = np.zeros(image.shape, np.uint8)
    for line in detect_text_lines(np.ascontiguousarray(image), min_contrast=min_contrast):
        cv2.fillConvexPoly(mask, np.rint(line).astype(np.int32), 1)
    return mask.view(bool)


def _detect_small_text(image: Array, zoom: Point) -> Mask:
    """Return the text mask of an 8-bit image finer than the working grid, at the resolution searched."""
    scale_x, scale_y = (min(_MAX_DETAIL_SCALE * factor, 1) for factor in zoom)
    if min(scale_x, scale_y) < 0.9:
        size = max(round(image.shape[1] * scale_x), 1), max(round(image.shape[0] * scale_y), 1)
        image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return _detect_text_mask(image, _MIN_DETAIL_CONTRAST)


def _resize_mask(mask: Mask, shape: tuple[int, ...]) -> Mask:
    return cv2.resize(mask.astype(np.uint8), shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT).view(bool)


def _interpolate_masked(array: Array, mask: Mask) -> Array:
    """Return a copy of `array` in which each masked pixel is a local mean of unmasked ones.

    Nothing under `mask` affects the result, and the fill has no edge for features to respond to.
    """
    result = array.copy()
    contours, _ = cv2.findContours(mask.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    for contour in contours:
        left, top, width, height = cv2.boundingRect(contour)
        radius = round(min(cv2.minAreaRect(contour)[1])) + 2
        box = np.s_[
            max(top - radius, 0) : top + height + radius, max(left - radius, 0) : left + width + radius
        ]
        totals, weights = (
            cv2.boxFilter(values.astype(float), -1, (2 * radius + 1,) * 2, normalize=False)
            for values in (np.where(mask[box], 0, array[box]), ~mask[box])
        )
        means = np.rint(totals / np.maximum(weights, 1)).astype(array.dtype)
        np.copyto(result[box], means, where=mask[box])
    return result
