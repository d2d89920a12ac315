"""Selection by Student's t-test."""

from typing import Self

import numpy as np
from scipy.special import stdtr
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin

from mammoview.selection.sample import MAX_FILTER_ROWS, draw_sample, get_support_mask, store_selection
from mammoview.values import Array, ProgressCallback, ignore_progress


class TTest(SelectorMixin, BaseEstimator):
    """Select features whose pooled-variance |t| has a one-sided p below `level`, largest first.

    With more than two classes, each is tested against the rest, with a Bonferroni correction.
    """

    def __init__(self, *, level: float = 0.1, seed: int = 0) -> None:
        self.level = level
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
        contrasts = sample.get_one_vs_rest_masks()
        degrees_of_freedom = len(sample.labels) - 2
        max_t = np.zeros(len(sample.columns))
        for done, members in enumerate(contrasts):
            progress("Testing differences of means", done, len(contrasts))
            in_class, rest = sample.values[members], sample.values[~members]
            pooled = (
                len(in_class) * in_class.var(axis=0) + len(rest) * rest.var(axis=0)
            ) / degrees_of_freedom
            standard_error = np.sqrt(np.maximum(pooled, 1e-12) * (1 / len(in_class) + 1 / len(rest)))
            max_t = np.maximum(max_t, np.abs(in_class.mean(axis=0) - rest.mean(axis=0)) / standard_error)
        order = np.argsort(-max_t, kind="stable")
        significant = stdtr(degrees_of_freedom, -max_t[order]) * len(contrasts) < self.level
        error_hint = "No difference between the classes is significant: raise the significance level."
        store_selection(self, sample, order[significant], error_hint=error_hint)
        return self

    _get_support_mask = get_support_mask
