"""The interface between the file format decoders and `readers`."""

from dataclasses import dataclass
from typing import Protocol

from mammoview.values import Array, Mask
from mammoview.values.geometry import Orientation
from mammoview.values.image import GrayscaleTransform, ImageHeader, OverlayPlane


@dataclass(frozen=True, eq=False)
class DecodedFrame:
    """One frame's samples and display parameters, exactly as the file states them."""

    header: ImageHeader
    samples: Array
    """(rows, columns) or (rows, columns, channels), of any numeric dtype."""
    orientation: Orientation
    grayscale: GrayscaleTransform
    """May have no windows."""
    bits_stored: int = 0
    """0 if the format does not state a bit depth."""
    zero_exposure_value: float | None = None
    """For raw detector counts: the modality value at zero X-ray exposure."""
    shutter_mask: Mask | None = None
    """(rows, columns): the pixels that a display shutter hides."""
    overlay_planes: tuple[OverlayPlane, ...] = ()


class ImageFile(Protocol):
    """An open image file whose header has been read."""

    header: ImageHeader

    def decode_frame(self, frame: int) -> DecodedFrame:
        """Decode the frame with the zero-based index `frame`."""
