"""Metrics of a gallery of 15 matches. Unlike precision, they do not reward a single-class gallery."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mammoview.evaluation.bootstrap import bootstrap_auc, bootstrap_score
from mammoview.evaluation.cross_validation import RetrievalRun
from mammoview.values import Array, Mask
from mammoview.values.search import Score, SeedRoi, SelectionLabel

GALLERY_SIZE = 15
_MIN_PATIENT_COUNT = 3
_PERTURBED_RADIUS_FACTOR, _PERTURBED_OFFSET_FRACTION = 1.6, 0.15
_GOLDEN_ANGLE = math.pi * (3 - 5**0.5)


@dataclass(frozen=True)
class ClassSeparation:
    """How well the galleries separate the queries of a positive class from those of a negative class."""

    auc: Score
    """AUC of the fraction of a gallery's matches that are positive."""
    miss_rate: Score
    """The fraction of positive queries whose gallery has no positive case."""
    false_alarm_rate: Score
    """The fraction of negative queries whose gallery has no negative case."""


def score_lesion_separation(retrieval_run: RetrievalRun) -> ClassSeparation | None:
    """Return the separation of lesions from normal tissue, or None with too few patients."""
    return _score_separation(retrieval_run, "abnormal", "abnormal", "normal")


def score_malignancy_separation(retrieval_run: RetrievalRun) -> ClassSeparation | None:
    """Return the separation of malignant from benign lesions, or None with too few patients."""
    return _score_separation(retrieval_run, "pathology", "malignant", "benign")


def _score_separation(
    retrieval_run: RetrievalRun, label: SelectionLabel, positive_class: str, negative_class: str
) -> ClassSeparation | None:
    """Return None if either class has fewer than `_MIN_PATIENT_COUNT` patients."""
    query_labels, row_labels = retrieval_run.get_class_labels(label)
    patients = retrieval_run.patients
    positive, negative = query_labels == positive_class, query_labels == negative_class
    if min(len(set(patients[mask])) for mask in (positive, negative)) < _MIN_PATIENT_COUNT:
        return None

    def compute_class_fractions(name: str) -> Array:
        gallery_labels = (row_labels[rows[:GALLERY_SIZE]] for rows in retrieval_run.matches)
        return np.array([(labels == name).sum() / max((labels != "").sum(), 1) for labels in gallery_labels])

    def score_absence_rate(name: str, query_mask: Mask) -> Score:
        return bootstrap_score(
            (compute_class_fractions(name)[query_mask] == 0).astype(float), patients[query_mask]
        )

    labeled = positive | negative
    auc = bootstrap_auc(
        compute_class_fractions(positive_class)[labeled], positive[labeled], patients[labeled]
    )
    return ClassSeparation(
        auc, score_absence_rate(positive_class, positive), score_absence_rate(negative_class, negative)
    )


def perturb_roi(roi: SeedRoi, direction_index: int) -> SeedRoi:
    """Return a larger, off-center ROI that imitates an imprecisely drawn circle.

    Successive values of `direction_index` rotate the offset by the golden angle, which spreads them evenly.
    """
    assert roi.radius
    offset, angle = _PERTURBED_OFFSET_FRACTION * roi.radius, direction_index * _GOLDEN_ANGLE
    x, y = roi.seed
    return SeedRoi(
        (x + offset * math.cos(angle), y + offset * math.sin(angle)), _PERTURBED_RADIUS_FACTOR * roi.radius
    )


def compute_overlap_fraction(before: Sequence[object], after: Sequence[object]) -> float:
    """Return the fraction of the first `GALLERY_SIZE` items of `before` that are among those of `after`."""
    return len(set(before[:GALLERY_SIZE]) & set(after[:GALLERY_SIZE])) / max(len(before[:GALLERY_SIZE]), 1)
