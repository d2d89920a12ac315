"""Sequential backward selection."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin

from mammoview.selection.fitness import MAX_SEARCH_ROWS, PrecisionFitness, screen_features
from mammoview.selection.sample import draw_sample, get_support_mask, store_selection
from mammoview.values import Array, ProgressCallback, ignore_progress


class BackwardSelection(SelectorMixin, BaseEstimator):
    """Greedily remove the feature whose removal gives the best fitness, until `count` remain."""

    def __init__(self, *, count: int = 35, neighbours: int = 15, seed: int = 0) -> None:
        self.count = count
        self.neighbours = neighbours
        self.seed = seed

    def fit(
        self,
        X: Array,
        y: Array,
        *,
        patients: Array | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> Self:
        sample, progress = screen_features(
            draw_sample(self, X, y, patients, max_rows=MAX_SEARCH_ROWS, seed=self.seed), progress
        )
        fitness = PrecisionFitness(sample, self.neighbours)
        full_subset = fitness.toggle_columns(fitness.empty_subset, np.arange(fitness.feature_count))
        dropped = fitness.search_greedily(full_subset, -1, fitness.feature_count - self.count, progress)
        store_selection(
            self, sample, np.setdiff1d(np.arange(fitness.feature_count), dropped), requested_count=self.count
        )
        return self

    _get_support_mask = get_support_mask
