"""Immutable value types of the data flow: file > Mammogram > WorkingImage > Segmentation > SearchResult.

Each stage has a module in this package. This module holds the aliases and constants that they share.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Mask = NDArray[np.bool_]

ArrayTable = dict[str, Array]
"""Named arrays with the same number of rows."""

ProgressCallback = Callable[[str, int, int], None]
"""Called with the task description, the completed count and the total. May raise `CancelledError`."""

WORKING_SPACING_MM = 0.2
"""Pixel spacing of the working grid, so that a size in pixels means the same for every source."""


def ignore_progress(task: str, done: int, total: int) -> None:
    """Do nothing. This is the default `ProgressCallback`."""
