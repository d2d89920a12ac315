"""Minimum redundancy, maximum relevance, with the difference criterion (Peng et al. 2005)."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin

from mammoview.selection.sample import (
    MAX_FILTER_ROWS,
    TrainingSample,
    draw_sample,
    get_support_mask,
    store_selection,
)
from mammoview.values import Array, ProgressCallback, ignore_progress


def _pack_bits(members: Array) -> Array:
    """Pack the last axis of a boolean array into 64-bit words, so that joint counts are bit counts."""
    padding = [(0, 0)] * (members.ndim - 1) + [(0, -members.shape[-1] % 64)]
    return np.ascontiguousarray(np.packbits(np.pad(members, padding), axis=-1)).view(np.uint64)


def _compute_mutual_information(states: Array, other: Array) -> Array:
    """Return each (state, feature, word) feature's mutual information with `other`, in nats."""
    joint = np.array([np.bitwise_count(states & members).sum(axis=-1) for members in other], dtype=float)
    joint /= joint[:, :, 0].sum()
    independent = joint.sum(axis=0) * joint.sum(axis=1, keepdims=True)
    ratio = np.divide(joint, independent, out=np.ones_like(joint), where=joint > 0)
    return (joint * np.log(ratio)).sum(axis=(0, 1))


def rank_by_mrmr(sample: TrainingSample, count: int, progress: ProgressCallback) -> list[int]:
    """Return `count` column indices, each maximizing I(x; label) - mean I(x; selected).

    Features are discretized to three states, at half a standard deviation below and above the mean.
    """
    low, high = sample.values.T < -0.5, sample.values.T > 0.5
    states = _pack_bits(np.array([low, ~(low | high), high]))
    relevance = _compute_mutual_information(
        states, _pack_bits(sample.labels == np.arange(sample.class_count)[:, None])
    )
    redundancy = np.zeros_like(relevance)
    selected_columns: list[int] = []
    count = min(count, len(relevance))
    for step in range(count):
        progress("Ranking features by mRMR", step, count)
        best = int(np.argmax(relevance - redundancy / max(step, 1)))
        selected_columns.append(best)
        relevance[best] = -np.inf
        redundancy += _compute_mutual_information(states, states[:, best])
    return selected_columns


class Mrmr(SelectorMixin, BaseEstimator):
    """Select `count` features by mRMR. `columns_` is in selection order."""

    def __init__(self, *, count: int = 35, seed: int = 0) -> None:
        self.count = count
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
        store_selection(self, sample, rank_by_mrmr(sample, self.count, progress), requested_count=self.count)
        return self

    _get_support_mask = get_support_mask
