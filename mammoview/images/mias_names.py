"""Derive patient, laterality, view and pixel spacing from a MIAS file name.

Images 2n - 1 and 2n are the left and right MLO views of one patient. The films were scanned from the back.
"""

import re
from dataclasses import replace

from mammoview.values.image import ImageHeader

MIAS_IMAGE_COUNT = 322
# mini-MIAS images are 1024 x 1024. Full MIAS images, whose names end in side and size, are 4320 pixels high.
MINI_SHAPE, MINI_SPACING_MM = (1024, 1024), 0.2
FULL_HEIGHT, FULL_SPACING_MM = 4320, 0.05
_NAME_PATTERN = re.compile(r"mdb(\d{3})([lr][smlx])?", re.IGNORECASE)


def parse_image_number(name: str) -> int | None:
    """Return the number in a MIAS name (12 for "mdb012"), or None for any other name."""
    match = _NAME_PATTERN.fullmatch(name)
    return int(match[1]) if match and 1 <= int(match[1]) <= MIAS_IMAGE_COUNT else None


def is_mias_name(name: str) -> bool:
    """Return whether `name` is one of mdb001 to mdb322, with an optional side and size suffix."""
    return parse_image_number(name) is not None


def add_mias_metadata(header: ImageHeader) -> ImageHeader:
    """Return `header` with its missing fields filled in from its name, if that is a MIAS name."""
    number = parse_image_number(header.name)
    if number is None:
        return header
    if header.spacing_mm is None and (spacing_mm := _infer_spacing(header)):
        header = replace(header, spacing_mm=spacing_mm, spacing_calibration="on the MIAS film")
    return replace(
        header,
        patient_id=header.patient_id or f"mias-{(number + 1) // 2:03d}",
        side=header.side or ("L" if number % 2 else "R"),
        view=header.view or "MLO",
        mirrored=True,
        has_orientation=True,
    )


def _infer_spacing(header: ImageHeader) -> float | None:
    """Return the spacing in mm for a published image size. Any other size may be cropped or resized: None."""
    if header.shape == MINI_SHAPE:
        return MINI_SPACING_MM
    return FULL_SPACING_MM if header.name[-1].isalpha() and FULL_HEIGHT in (header.shape or ()) else None
