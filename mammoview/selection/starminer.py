"""StARMiner: features that take part in a statistical association rule, class -> feature."""

from typing import Self

import numpy as np
from scipy.special import ndtri
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin

from mammoview.selection.sample import MAX_FILTER_ROWS, draw_sample, get_support_mask, store_selection
from mammoview.values import Array, ProgressCallback, ignore_progress


class StarMiner(SelectorMixin, BaseEstimator):
    """Select each feature that meets three conditions for some class, most significant first.

    The class's mean lies at least `difference` from that of the other rows, its deviation is at most
    `deviation` (both in deviations of the whole column), and a two-sided Z-test rejects equal means
    with `confidence`.
    """

    def __init__(
        self, *, difference: float = 0.2, deviation: float = 1.0, confidence: float = 0.95, seed: int = 0
    ) -> None:
        self.difference = difference
        self.deviation = deviation
        self.confidence = confidence
        self.seed = seed

    def fit(
        self,
        X: Array,
        y: Array,
        *,
        patients: Array | None = None,
        progress: ProgressCallback = ignore_progress,
    ) -> Self:
        sample = draw_sample(self, X, y, patients, max_rows=MAX_FILTER_ROWS, seed=self.seed)
        critical = ndtri((1 + self.confidence) / 2)
        strength = np.zeros(len(sample.columns))
        for label in range(sample.class_count):
            progress("Mining rules", label, sample.class_count)
            inside, outside = sample.values[sample.labels == label], sample.values[sample.labels != label]
            mean_difference = np.abs(inside.mean(axis=0) - outside.mean(axis=0))
            # Under the null hypothesis both groups have the column's deviation, 1. A rare class's estimate is
            # unreliable.
            z = mean_difference / np.sqrt(1 / len(inside) + 1 / len(outside))
            rule = (
                (mean_difference >= self.difference)
                & (inside.std(axis=0) <= self.deviation)
                & (z >= critical)
            )
            strength = np.maximum(strength, z * rule)
        error_hint = (
            "No rule holds: lower the minimum difference or the confidence, or raise the maximum deviation."
        )
        store_selection(
            self,
            sample,
            np.argsort(-strength, kind="stable")[: np.count_nonzero(strength)],
            error_hint=error_hint,
        )
        return self

    _get_support_mask = get_support_mask
