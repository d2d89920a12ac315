"""Non-maximum suppression of scored points."""

import numpy as np

from mammoview.values import Array


def suppress_non_maxima(points: Array, scores: Array, max_count: int, min_distance: float) -> list[int]:
    """Return the indices of the highest-scoring (n, 2) `points` that are over `min_distance` apart.

    A point whose score is -inf is never returned.
    """
    remaining_scores = np.array(scores, float)
    indices: list[int] = []
    while len(indices) < max_count and remaining_scores.max(initial=-np.inf) > -np.inf:
        indices.append(int(remaining_scores.argmax()))
        remaining_scores[np.hypot(*(points - points[indices[-1]]).T) <= min_distance] = -np.inf
    return indices
