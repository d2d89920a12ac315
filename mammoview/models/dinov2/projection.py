"""The linear maps that follow the network. All are fitted on CBIS-DDSM, and none on a user's library."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from mammoview.models.dinov2 import schema
from mammoview.models.dinov2.network import multiply_matrices
from mammoview.values import Array

_OUTLIER_WEIGHT = 3.0


def apply_linear(features: Array, weights: Array) -> Array:
    """Map (rows, inputs) `features` through (inputs + 1, outputs) `weights`, whose last row is the bias."""
    return multiply_matrices(np.ascontiguousarray(features, np.float32), weights[:-1]) + weights[-1]


@dataclass(frozen=True, eq=False)
class Projection:
    """Maps the network's features to the embedding space in which cases are compared.

    An embedding concatenates a unit vector of appearance, bounded attribute scores and an outlier score.
    """

    appearance_weights: Array
    """For `apply_linear`: the directions in which cases differ and variants of a case do not."""
    attribute_weights: Array
    """For `apply_linear`, followed by tanh."""
    attribute_scales: Array
    feature_mean: Array
    principal_axes: Array
    """(features, axes), orthonormal: the training set's principal axes about `feature_mean`."""
    max_residual: Array
    """The largest residual of any training case."""

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array], prefix: str) -> Projection:
        """Return the projection that is stored under `prefix` in an adapter's `tensors`."""
        return cls(**{name: tensors[key.format(prefix)] for name, key in schema.PROJECTION_KEYS.items()})

    def to_tensors(self, prefix: str) -> dict[str, Array]:
        """Return the arrays by their tensor names in the adapter file, under `prefix`."""
        return {key.format(prefix): getattr(self, name) for name, key in schema.PROJECTION_KEYS.items()}

    def compute_residuals(self, features: Array) -> Array:
        """Return (rows,): the distance of each row of `features` from the principal subspace."""
        offsets = np.ascontiguousarray(features - self.feature_mean, np.float32)
        explained = multiply_matrices(offsets, self.principal_axes)
        return np.sqrt(np.maximum(np.square(offsets).sum(axis=1) - np.square(explained).sum(axis=1), 0))

    def embed_features(self, features: Array) -> Array:
        """Return the float32 (rows, appearance + attributes + 1) embeddings of (rows, n) `features`."""
        appearance = apply_linear(features, self.appearance_weights)
        appearance /= np.maximum(np.linalg.norm(appearance, axis=1, keepdims=True), 1e-9)
        attribute_scores = self.attribute_scales * np.tanh(apply_linear(features, self.attribute_weights))
        # Normalization discards magnitude, so without this score even an outlier would have near neighbors.
        relative_residuals = self.compute_residuals(features)[:, None] / self.max_residual
        return np.hstack(
            [appearance, attribute_scores, _OUTLIER_WEIGHT * np.maximum(relative_residuals - 1, 0)],
            dtype=np.float32,
        )
