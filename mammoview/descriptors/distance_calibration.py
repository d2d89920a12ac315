"""Calibration of feature distances against the distances between cases of different patients."""

from dataclasses import dataclass
from typing import get_args

import numpy as np

from mammoview.values import Array
from mammoview.values.search import Closeness

_GALLERY_SIZE = 15
_SAMPLE_SIZE, _BATCH_SIZE, _PAIRS_PER_ROW = 300, 30, 500


@dataclass(frozen=True, eq=False)
class DistanceCalibration:
    """The reference distribution that maps a distance to a closeness class and a percentile."""

    closeness_thresholds: Array
    """Shape (3,): the upper distance limits of "very close", "close" and "fair".

    They are the median distance to the best match, and the median and the 99th percentile of the distance to
    the last match of a gallery.
    """
    percentiles: Array
    """Shape (101,): percentiles 0 to 100 of the distance between two cases."""

    @classmethod
    def from_points(cls, points: Array, patients: Array) -> DistanceCalibration:
        """Estimate a calibration from a seeded sample of `points`, of shape (rows, dimensions).

        `patients` has each row's patient index. Pairs of rows from the same patient are ignored.
        """
        sample = np.random.default_rng(0).permutation(len(points))[:_SAMPLE_SIZE]
        squared_norms = np.einsum("ij,ij->i", points, points)
        best_distances, last_distances, pair_distances = [], [], []
        for batch in np.array_split(sample, max(len(sample) // _BATCH_SIZE, 1)):
            squared = squared_norms[batch, None] + squared_norms - 2 * (points[batch] @ points.T)
            for row, row_squared in zip(batch, squared, strict=True):
                if len(distances := np.sqrt(np.maximum(row_squared[patients != patients[row]], 0))):
                    last_rank = min(_GALLERY_SIZE, len(distances) // 3)
                    best_distances.append(distances.min())
                    last_distances.append(np.partition(distances, last_rank)[last_rank])
                    pair_distances.append(distances[:: max(len(distances) // _PAIRS_PER_ROW, 1)].copy())
        if not pair_distances:
            # A single patient gives no reference distances, so every distance is classed as "fair".
            return cls(np.array([-1, -1, np.inf]), np.zeros(101))
        thresholds = np.array(
            [np.median(best_distances), np.median(last_distances), np.percentile(last_distances, 99)]
        )
        return cls(thresholds, np.percentile(np.concatenate(pair_distances), np.arange(101)))

    def classify_distance(self, distance: float) -> Closeness:
        """Return the closeness class of `distance`."""
        classes: tuple[Closeness, ...] = get_args(Closeness)
        return classes[int(np.searchsorted(self.closeness_thresholds, distance))]

    def get_distance_percentile(self, distance: float) -> float:
        """Return the fraction (0 to 1) of reference pairs that are farther apart than `distance`."""
        return 1 - float(np.interp(distance, self.percentiles, np.linspace(0, 1, 101)))
