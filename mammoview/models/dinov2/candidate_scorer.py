"""Rank a breast's candidates: the whole-breast pass shortlists them, and their crops score them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mammoview.models.dinov2 import schema
from mammoview.models.dinov2.blobs import Candidates, compute_calcification_density, is_cluster
from mammoview.models.dinov2.inference import BreastInference, WholeBreastOutput
from mammoview.models.dinov2.projection import apply_linear
from mammoview.models.suppression import suppress_non_maxima
from mammoview.values import WORKING_SPACING_MM, Array, Mask

_MAX_MASS_COUNT = 6
_NO_BLOB_LOGIT, _NO_MASS_LOGIT = -4.0, -8.0
"""Default mass logits: of a patch without a blob, and of a calcification cluster."""
SHORTLIST_WEIGHTS = np.array([0.15, 1])
"""The weights of the two columns of `compute_initial_logits`."""
_MIN_DISTANCE_PX = 9 / WORKING_SPACING_MM
_SIZE_UNIT_PX = 10 / WORKING_SPACING_MM


@dataclass(frozen=True, eq=False)
class Shortlist:
    """The candidates whose crops were scored, with a row for each in both arrays."""

    circles: Array
    """(candidates, 3): x, y and estimated mass radius in frame pixels."""
    evidence: Array
    """(candidates, 5): the mass logits from the measurements, the whole breast and the crops; the
    calcification logit from the crops; and the log of the calcification count.
    """


@dataclass(frozen=True, eq=False)
class CandidateScorer:
    """The linear layers that score candidates. Each field holds weights for `apply_linear`."""

    measurement_weights: Array
    """Maps a candidate's measurements to a mass logit."""
    token_weights: Array
    """Maps a whole-breast token to a mass logit."""
    roi_weights: Array
    """Maps ROI features to a mass logit, a calcification logit and the log of the radius in cm."""
    evidence_weights: Array
    """Maps `Shortlist.evidence` to a mass score and a calcification score."""

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> CandidateScorer:
        """Return the scorer that is stored in an adapter's `tensors`."""
        return cls(**{name: tensors[key] for name, key in schema.SCORER_KEYS.items()})

    def to_tensors(self) -> dict[str, Array]:
        """Return the weights by their tensor names in the adapter file."""
        return {key: getattr(self, name) for name, key in schema.SCORER_KEYS.items()}

    def compute_initial_logits(self, whole_breast: WholeBreastOutput, candidates: Candidates) -> Array:
        """Return (candidates, 2) mass logits: from the measurements, and from the whole breast."""
        token_logits = self._compute_token_logits(whole_breast, candidates.circles[:, :2])
        return np.column_stack(
            [apply_linear(candidates.measurements, self.measurement_weights), token_logits]
        )

    def build_shortlist(
        self, inference: BreastInference, candidates: Candidates, searchable: Mask, clusters: Array
    ) -> Shortlist:
        """Return the likeliest masses on `searchable` tissue, followed by the calcification clusters.

        `clusters` is (clusters, 3): x and y in the frame, and a calcification count. The candidate with the
        highest
        calcification density is added to them.
        """
        whole_breast, candidates = inference.whole_breast, candidates.filter_by_mask(searchable)
        points, logits = candidates.circles[:, :2], self.compute_initial_logits(whole_breast, candidates)
        densities = np.where(
            is_cluster(candidates.measurements),
            compute_calcification_density(candidates.measurements),
            -np.inf,
        )
        densities[_is_near(points, clusters[:, :2])] = -np.inf
        densest_points = points[suppress_non_maxima(points, densities, 1, _MIN_DISTANCE_PX)]
        # A flat-topped mass, or one cut off by the chest wall, yields no blob, so patch centers are
        # candidates too.
        centers = whole_breast.patch_centers[~_is_near(whole_breast.patch_centers, points)]
        centers = centers[(centers < searchable.shape[::-1]).all(axis=1)]
        if len(centers := centers[searchable[centers[:, 1].astype(int), centers[:, 0].astype(int)]]):
            token_logits = self._compute_token_logits(whole_breast, centers)
            points = np.vstack([points, centers])
            logits = np.vstack(
                [logits, np.column_stack([np.full(len(token_logits), _NO_BLOB_LOGIT), token_logits])]
            )
        mass_indices = suppress_non_maxima(
            points, logits @ SHORTLIST_WEIGHTS, _MAX_MASS_COUNT, _MIN_DISTANCE_PX
        )
        points = np.vstack([points[mass_indices], densest_points, clusters[:, :2]])
        initial_logits = np.vstack(
            [logits[mass_indices], np.full((len(densest_points) + len(clusters), 2), _NO_MASS_LOGIT)]
        )
        counts = np.concatenate([np.zeros(len(mass_indices) + len(densest_points)), np.log(clusters[:, 2])])
        features = np.array([inference.compute_single_pass_features((x, y)) for x, y in points.tolist()])
        mass, calcification, size = apply_linear(features, self.roi_weights).T
        return Shortlist(
            np.column_stack([points, _SIZE_UNIT_PX * np.exp(size)]),
            np.column_stack([initial_logits, mass, calcification, counts]),
        )

    def score_shortlist(self, shortlist: Shortlist) -> Array:
        """Return (candidates, 2): the mass score and the calcification score, on the same scale."""
        return apply_linear(shortlist.evidence, self.evidence_weights)

    def _compute_token_logits(self, whole_breast: WholeBreastOutput, points: Array) -> Array:
        return whole_breast.interpolate_scores(
            apply_linear(whole_breast.tokens, self.token_weights)[:, 0], points
        )


def _is_near(points: Array, reference_points: Array) -> Mask:
    return (np.linalg.norm(points[:, None] - reference_points, axis=2) <= _MIN_DISTANCE_PX).any(axis=1)
