"""Variable neighbourhood search over subsets of features."""

from collections.abc import Iterator
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin

from mammoview.selection.fitness import MAX_SEARCH_ROWS, FeatureSubset, PrecisionFitness, screen_features
from mammoview.selection.sample import draw_sample, get_support_mask, store_selection
from mammoview.values import Array, Mask, ProgressCallback, ignore_progress

MAX_SHAKE_SIZE = 8


def _iter_moves(support: Mask, random: np.random.Generator) -> Iterator[Array]:
    """Yield the columns that each move toggles: all single columns shuffled, then as many random swaps."""
    yield from random.permutation(len(support))[:, None]
    if support.any() and not support.all():
        sides = [random.choice(np.flatnonzero(side), len(support)) for side in (support, ~support)]
        yield from np.column_stack(sides)


def _iter_trial_subsets(fitness: PrecisionFitness, random: np.random.Generator) -> Iterator[FeatureSubset]:
    """Yield every evaluated subset, indefinitely."""
    best = current = fitness.empty_subset
    shake_size = 1
    while True:
        start = current
        for move in _iter_moves(current.support, random):
            trial = fitness.toggle_columns(current, move)
            yield trial
            if trial.sort_key > current.sort_key:
                current = trial
        if current is start:
            best, shake_size = (
                (current, 2) if current.sort_key > best.sort_key else (best, shake_size % MAX_SHAKE_SIZE + 1)
            )
            current = fitness.toggle_columns(best, random.permutation(fitness.feature_count)[:shake_size])
            yield current


class NeighbourhoodSearch(SelectorMixin, BaseEstimator):
    """Select the best of `trials` subsets, accepting each addition, removal or swap that improves fitness.

    At a local optimum the search toggles a few features of the best subset (a shake) and resumes. The shake
    grows by one feature after each failure.
    """

    def __init__(self, *, trials: int = 4000, neighbours: int = 15, seed: int = 0) -> None:
        self.trials = trials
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
        subsets = _iter_trial_subsets(fitness, np.random.default_rng(self.seed))
        best = next(subsets)
        for done in range(1, self.trials):
            progress("Searching neighbouring subsets", done, self.trials)
            best = max(best, next(subsets), key=lambda subset: subset.sort_key)
        store_selection(self, sample, np.flatnonzero(best.support))
        return self

    _get_support_mask = get_support_mask
