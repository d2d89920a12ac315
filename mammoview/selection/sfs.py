"""Sequential forward selection."""

from typing import Self

from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin

from mammoview.selection.fitness import MAX_SEARCH_ROWS, PrecisionFitness, screen_features
from mammoview.selection.sample import draw_sample, get_support_mask, store_selection
from mammoview.values import Array, ProgressCallback, ignore_progress


class ForwardSelection(SelectorMixin, BaseEstimator):
    """Greedily add the feature that gives the best fitness, up to `count`. `columns_` is in that order."""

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
        added = fitness.search_greedily(
            fitness.empty_subset, 1, min(self.count, fitness.feature_count), progress
        )
        store_selection(self, sample, added, requested_count=self.count)
        return self

    _get_support_mask = get_support_mask
