"""Fit the candidate scorer from the network's heads and a logistic regression."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.linear_model import LogisticRegression

from mammoview.models.dinov2.candidate_scorer import CandidateScorer
from mammoview.values import Array
from training.dataset import MassImage
from training.examples import OUTPUT_NAMES

# Rows: the columns of `Shortlist.evidence`, then the bias. Columns: mass and calcification scores.
_EVIDENCE_WEIGHTS = np.array([[0.15, 0], [0.5, 0], [1, 0], [0, 1], [0, 1], [0, -2]], np.float32)


def fit_candidate_scorer(images: Sequence[MassImage], tuned_tensors: Mapping[str, Array]) -> CandidateScorer:
    """Return the scorer for `images` and the heads in `tuned_tensors`."""
    roi_weights = tuned_tensors["head.spot"][
        :, [OUTPUT_NAMES.index(name) for name in ("mass", "calcification", "size")]
    ]
    return CandidateScorer(
        fit_measurement_weights(images),
        tuned_tensors["head.mass"],
        np.ascontiguousarray(roi_weights),
        _EVIDENCE_WEIGHTS,
    )


def fit_measurement_weights(images: Sequence[MassImage]) -> Array:
    """Return `apply_linear` weights from a candidate's measurements to its logit of being on a mass."""
    measurements = np.vstack([image.candidates.measurements for image in images])
    on_mass = np.concatenate(
        [image.compute_distances(image.candidates.circles) < image.radius for image in images]
    )
    mean, deviation = measurements.mean(axis=0), measurements.std(axis=0)
    model = LogisticRegression(max_iter=300).fit((measurements - mean) / deviation, on_mass)
    weights = model.coef_[0] / deviation
    return np.append(weights, model.intercept_ - mean @ weights).astype(np.float32)[:, None]
