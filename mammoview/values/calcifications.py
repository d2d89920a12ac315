"""Detected microcalcification candidates."""

from dataclasses import dataclass

import numpy as np

from mammoview.values import WORKING_SPACING_MM, Array


@dataclass(frozen=True, eq=False)
class Calcifications:
    """Parallel arrays with one row per calcification. Points and radii are in working-grid pixels."""

    points: Array
    """(count, 2) array of x and y."""
    radii: Array
    strengths: Array
    """Contrast, in standard deviations of the local noise."""

    def __len__(self) -> int:
        return len(self.points)

    def select_subset(self, selector: Array) -> Calcifications:
        """Return the rows that `selector`, a boolean mask or an index array, selects."""
        return Calcifications(self.points[selector], self.radii[selector], self.strengths[selector])

    @property
    def extent_mm(self) -> float:
        """The largest distance between two calcifications, accurate to 0.5%."""
        angles = np.linspace(0, np.pi, 16, endpoint=False)
        projections = self.points @ [np.cos(angles), np.sin(angles)]
        return float(np.ptp(projections, axis=0).max()) * WORKING_SPACING_MM if len(self) else 0.0
