"""Write images and masks as PNG."""

from os import PathLike
from pathlib import Path

import imagecodecs
import numpy as np

from mammoview.values import Array


def write_png(path: str | PathLike[str], array: Array) -> None:
    """Write a grayscale or RGB array of 8 or 16 bits. A boolean mask is written as 0 and 255."""
    if array.dtype == bool:
        array = array * np.uint8(255)
    Path(path).write_bytes(imagecodecs.png_encode(np.ascontiguousarray(array), level=1))
