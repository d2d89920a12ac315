"""Interpretation of an image as a crop: one centered lesion, with no breast outline."""

from dataclasses import replace

from mammoview.values.geometry import Orientation
from mammoview.values.image import ImageWarning, Mammogram

ASSUMED_CROP_SPACING_MM = 0.07
"""A typical detector's spacing. A crop has no breast from whose size a spacing could be estimated."""
_BREAST_INFERENCES = (ImageWarning.NEGATIVE, ImageWarning.ORIENTATION_ASSUMED)


def to_lesion_crop(mammogram: Mammogram) -> Mammogram:
    """Return `mammogram` with the extent "crop".

    The polarity, orientation and spacing that were inferred on the assumption of a breast are reverted.
    """
    header, grayscale, orientation = mammogram.header, mammogram.grayscale, mammogram.orientation
    if header.extent == "crop":
        return mammogram
    if ImageWarning.NEGATIVE in header.warnings:
        grayscale = replace(grayscale, is_inverted=not grayscale.is_inverted)
    if ImageWarning.ORIENTATION_ASSUMED in header.warnings:
        orientation = Orientation()
    header = replace(
        header,
        extent="crop",
        assumed_spacing_mm=None if header.spacing_mm else ASSUMED_CROP_SPACING_MM,
        warnings=tuple(warning for warning in header.warnings if warning not in _BREAST_INFERENCES),
    )
    return replace(mammogram, header=header, grayscale=grayscale, orientation=orientation)
