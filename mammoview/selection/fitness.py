"""The objective of the search-based selectors: the retrieval precision of a feature subset."""

from dataclasses import dataclass

import numpy as np

from mammoview.selection.methods import MAX_SEARCH_FEATURES
from mammoview.selection.mrmr import rank_by_mrmr
from mammoview.selection.sample import TrainingSample
from mammoview.values import Array, Mask, ProgressCallback
from mammoview.values.progress import scale_progress

MAX_SEARCH_ROWS = 600
"""The row limit for methods that rank all pairs of rows for every subset."""
_SAME_PATIENT_DISTANCE = 2**30
"""A squared distance greater than any between two rows."""
_SCREENING_PROGRESS_FRACTION = 0.05
_MAX_INCREMENTAL_COLUMNS = 4
"""Up to this many columns are faster to update individually than by a matrix product."""


def screen_features(
    sample: TrainingSample, progress: ProgressCallback
) -> tuple[TrainingSample, ProgressCallback]:
    """Return the sample reduced to `MAX_SEARCH_FEATURES` columns by mRMR, and the search's progress
    callback.
    """
    feature_count = sample.values.shape[1]
    if feature_count <= MAX_SEARCH_FEATURES:
        return sample, progress
    note = f"The search ran on the first {MAX_SEARCH_FEATURES} of {feature_count:,} features by mRMR."
    top_columns = rank_by_mrmr(
        sample, MAX_SEARCH_FEATURES, scale_progress(progress, 0, _SCREENING_PROGRESS_FRACTION)
    )
    return sample.select_columns(np.array(top_columns), note), scale_progress(
        progress, _SCREENING_PROGRESS_FRACTION, 1
    )


@dataclass(frozen=True)
class FeatureSubset:
    """A set of columns with its distances and its fitness."""

    support: Mask
    squared_distances: Array
    """(row, row) int32 squared distances; see `PrecisionFitness`."""
    score: float

    @property
    def sort_key(self) -> tuple[float, int]:
        """Orders subsets by score, with ties resolved in favor of the smaller subset."""
        return self.score, -int(np.count_nonzero(self.support))


class PrecisionFitness:
    """Total precision: the sum, over all rows as queries, of the fraction of neighbors in the query's
    class.

    Queries are weighted so that classes count equally; the maximum is the number of queries. A query never
    matches its own patient. A subset's state is its matrix of squared distances, so a step costs one column's
    differences. Distances are integers, so updates do not accumulate error, and the lowest bit flags a
    same-class pair, so one partition finds both the neighbors and their labels. At equal distance, a row of
    another class ranks first.
    """

    def __init__(self, sample: TrainingSample, neighbor_count: int) -> None:
        values, self._labels = sample.values, sample.labels
        same_patient = sample.patients[:, None] == sample.patients
        self.query_count, self.feature_count = values.shape
        # In a tiny library, all the other rows would be the neighbours whatever the features.
        self.neighbor_count = max(
            1, min(neighbor_count, (self.query_count - same_patient.sum(axis=1).max()) // 3)
        )
        self._class_weights = (
            self.query_count / sample.class_count / np.bincount(self._labels) / self.neighbor_count
        )
        state = np.where(same_patient, _SAME_PATIENT_DISTANCE, self._labels[:, None] == self._labels).astype(
            np.int32
        )
        self.empty_subset = FeatureSubset(np.zeros(self.feature_count, bool), state, -1.0)
        diameter = 2 * np.linalg.norm(values, axis=1).max()
        # Even values make every squared difference even, and the margin covers the rounding.
        self._columns = 2 * np.rint(values.T * (0.45 * _SAME_PATIENT_DISTANCE**0.5 / diameter)).astype(
            np.int32, order="C"
        )
        self._buffer = np.empty_like(state)

    def _update_one_column(self, state: Array, column: int, sign: int, out: Array) -> Array:
        values = self._columns[column]
        np.square(np.subtract(values[:, None], values, out=out), out=out)
        return np.add(state, out, out=out) if sign > 0 else np.subtract(state, out, out=out)

    def _update_columns(self, state: Array, change: Array) -> Array:
        """Return a new state with the columns added where `change` is 1 and removed where it is -1."""
        columns = np.flatnonzero(change)
        if len(columns) <= _MAX_INCREMENTAL_COLUMNS:
            for column in columns.tolist():
                state = self._update_one_column(state, column, change[column], np.empty_like(state))
            return state
        # |a - b|^2 = |a|^2 + |b|^2 - 2 a.b as one matrix product, exact in floats of this size.
        values = self._columns[columns].astype(float)
        signed = values * change[columns, None]
        norms, ones = (signed * values).sum(axis=0), np.ones(self.query_count)
        distances = (np.vstack([-2 * signed, norms, ones]).T @ np.vstack([values, ones, norms])).astype(
            np.int32
        )
        distances += state
        return distances

    def _score_buffer(self) -> float:
        self._buffer.partition(self.neighbor_count - 1, axis=1)
        hits = (self._buffer[:, : self.neighbor_count] & 1).sum(axis=1)
        return round(float(np.bincount(self._labels, hits) @ self._class_weights), 9)

    def toggle_columns(self, subset: FeatureSubset, columns: Array) -> FeatureSubset:
        """Return `subset` with the membership of each of `columns` inverted."""
        support = subset.support.copy()
        support[columns] ^= True
        if not support.any():
            return self.empty_subset
        state = self._update_columns(subset.squared_distances, support.astype(int) - subset.support)
        self._buffer[:] = state
        return FeatureSubset(support, state, self._score_buffer())

    def search_greedily(
        self, subset: FeatureSubset, sign: int, step_count: int, progress: ProgressCallback
    ) -> list[int]:
        """Return the columns added (`sign` 1) or removed (-1) by `step_count` greedy steps, in order."""
        # Screened columns come best first, so ties add the earlier column and remove the later.
        remaining_columns, toggled_columns = list(range(self.feature_count))[::sign], []
        done, total = 0, sum(self.feature_count - step for step in range(step_count))
        for _ in range(step_count):
            scores = []
            for column in remaining_columns:
                progress("Adding features" if sign > 0 else "Dropping features", done, total)
                self._update_one_column(subset.squared_distances, column, sign, self._buffer)
                scores.append(self._score_buffer())
                done += 1
            toggled_columns.append(remaining_columns.pop(int(np.argmax(scores))))
            subset = self.toggle_columns(subset, np.array(toggled_columns[-1:]))
        return toggled_columns
