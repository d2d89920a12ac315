"""An orientation that the reader has set, which overrides the file's and the one estimated from pixels."""

from dataclasses import replace

from mammoview.values.geometry import Orientation
from mammoview.values.image import ImageWarning, Mammogram


def apply_manual_orientation(mammogram: Mammogram, orientation: Orientation) -> Mammogram:
    """Return `mammogram` with `orientation` as its upright orientation. Stored coordinates are unchanged."""
    warnings = tuple(
        warning for warning in mammogram.header.warnings if warning is not ImageWarning.ORIENTATION_ASSUMED
    )
    header = replace(mammogram.header, has_orientation=False, warnings=(*warnings, ImageWarning.FLIPPED))
    return replace(mammogram, header=header, orientation=orientation)
