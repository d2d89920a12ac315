"""FD-ASE: forward inclusion of the features that raise the correlation fractal dimension."""

import math
from dataclasses import replace
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin

from mammoview.selection.sample import draw_sample, get_support_mask, store_selection
from mammoview.values import Array, ProgressCallback, ignore_progress

MAX_ROWS = 1000
MAX_PAIRS = 50_000
_SLOPE_QUANTILES = (0.02, 0.2)


def compute_correlation_dimension(squared_distances: Array) -> float:
    """Return the correlation dimension from one squared distance per pair, in any unit.

    This is the slope of log(fraction of pairs closer than r) against log r, from the closest 2% to the
    closest 20% (Grassberger and Procaccia 1983). Pair counting replaces box counting, for which a few hundred
    rows are too sparse beyond about three dimensions. Data with many duplicate rows have dimension 0.
    """
    lower_count, upper_count = (
        max(1, round(quantile * len(squared_distances))) for quantile in _SLOPE_QUANTILES
    )
    closest = np.partition(squared_distances, upper_count - 1)[:upper_count]
    upper_distance, lower_distance = closest[-1], np.partition(closest, lower_count - 1)[lower_count - 1]
    return (
        2 * math.log(upper_count / lower_count) / math.log(upper_distance / lower_distance)
        if 0 < lower_distance < upper_distance
        else 0.0
    )


class FdAse(SelectorMixin, BaseEstimator):
    """Select features, highest individual dimension first, until the selection has the dimension of the
    full set.

    A feature is selected if it adds at least `gain` times its individual dimension. Labels are not used.
    """

    def __init__(self, *, gain: float = 0.3, seed: int = 0) -> None:
        self.gain = gain
        self.seed = seed

    def fit(
        self,
        X: Array,
        y: Array | None = None,
        *,
        patients: Array | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> Self:
        sample = draw_sample(self, X, None, patients, max_rows=MAX_ROWS, seed=self.seed)
        pairs = np.argwhere(sample.patients[:, None] < sample.patients)
        notes = sample.notes
        if len(pairs) > MAX_PAIRS:
            notes += (f"Dimensions were estimated from {MAX_PAIRS:,} seeded pairs of rows.",)
            pairs = pairs[np.random.default_rng(self.seed).choice(len(pairs), MAX_PAIRS, replace=False)]
        first, second = np.ascontiguousarray(pairs.T)
        columns = np.ascontiguousarray(sample.values.T)

        def compute_squared_differences(column: int, done: int) -> Array:
            progress("Measuring fractal dimensions", done, 2 * len(columns))
            return np.square(columns[column].take(first) - columns[column].take(second))

        column_dimensions, total_distances = np.zeros(len(columns)), np.zeros(len(pairs))
        for column in range(len(columns)):
            distances = compute_squared_differences(column, column)
            column_dimensions[column] = compute_correlation_dimension(distances)
            total_distances += distances
        target_dimension = compute_correlation_dimension(total_distances)

        selected_columns, selected_dimension, selected_distances = [], 0.0, np.zeros(len(pairs), np.float32)
        for done, column in enumerate(
            np.argsort(-column_dimensions, kind="stable")[: np.count_nonzero(column_dimensions)], len(columns)
        ):
            trial_distances = selected_distances + compute_squared_differences(column, done)
            dimension = compute_correlation_dimension(trial_distances)
            if dimension - selected_dimension >= self.gain * column_dimensions[column]:
                selected_columns.append(column)
                selected_dimension, selected_distances = dimension, trial_distances
                if selected_dimension >= target_dimension:
                    break
        error_hint = "There are too few different cases to measure a fractal dimension: add cases."
        store_selection(self, replace(sample, notes=notes), selected_columns, error_hint=error_hint)
        return self

    _get_support_mask = get_support_mask
