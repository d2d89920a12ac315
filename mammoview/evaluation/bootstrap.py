"""Class-balanced means and AUC, with confidence intervals from a bootstrap over patients."""

from dataclasses import dataclass

import numpy as np

from mammoview.values import Array, Mask
from mammoview.values.search import Score

_BOOTSTRAP_SAMPLE_COUNT = 2000


@dataclass(frozen=True)
class Metric:
    """A score with its JSON key and display title."""

    key: str
    title: str
    score: Score


def compute_balanced_mean(values: Array, classes: Array) -> Array:
    """Return the mean of the per-class means of `values`, over the first axis.

    A predictor that always answers the majority class then scores at chance.
    """
    return np.mean([values[classes == name].mean(axis=0) for name in np.unique(classes)], axis=0)


def bootstrap_score(
    values: Array, patients: Array, classes: Array | None = None, chance_levels: Array | None = None
) -> Score:
    """Return the balanced mean of `values` with a 95% percentile bootstrap interval over patients.

    All arrays have shape (queries,). Without `classes`, the mean is unweighted.
    """
    classes = np.zeros(len(values)) if classes is None else classes
    cell_indices = np.unique(patients, return_inverse=True)[1], np.unique(classes, return_inverse=True)[1]
    sums, counts = np.zeros((2, cell_indices[0].max() + 1, cell_indices[1].max() + 1))
    np.add.at(sums, cell_indices, values)
    np.add.at(counts, cell_indices, 1)
    weights = _draw_bootstrap_weights(len(sums))
    class_counts = weights @ counts
    means = (weights @ sums / np.maximum(class_counts, 1)).sum(axis=1) / (class_counts > 0).sum(axis=1)
    low, high = np.percentile(means, (2.5, 97.5)).tolist()
    chance = None if chance_levels is None else float(compute_balanced_mean(chance_levels, classes))
    return Score(float(compute_balanced_mean(values, classes)), low, high, chance, len(values))


def bootstrap_auc(values: Array, positive: Mask, patients: Array) -> Score:
    """Return the area under the ROC curve with a 95% percentile bootstrap interval over patients.

    All arrays have shape (queries,). The area is the Mann-Whitney statistic, with ties counted as one half.
    """
    patient_indices, value_ranks = (
        np.unique(column, return_inverse=True)[1] for column in (patients, values)
    )
    counts = np.zeros((2, patient_indices.max() + 1, value_ranks.max() + 1))
    np.add.at(counts, (positive.astype(int), patient_indices, value_ranks), 1)

    def compute_areas(weights: Array) -> Array:
        negatives, positives = weights @ counts
        pair_counts = positives.sum(axis=1) * negatives.sum(axis=1)
        concordant_counts = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=1)
        return concordant_counts[pair_counts > 0] / pair_counts[pair_counts > 0]

    low, high = np.percentile(compute_areas(_draw_bootstrap_weights(counts.shape[1])), (2.5, 97.5)).tolist()
    return Score(float(compute_areas(np.ones((1, counts.shape[1])))[0]), low, high, 0.5, len(values))


def _draw_bootstrap_weights(patient_count: int) -> Array:
    """Return how often each patient is drawn in each seeded resample, shape (resamples, patients)."""
    return np.random.default_rng(0).multinomial(
        patient_count, np.full(patient_count, 1 / patient_count), _BOOTSTRAP_SAMPLE_COUNT
    )
