"""Fit the fixed embedding spaces of ROIs and whole breasts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.linalg import eigh
from sklearn.linear_model import Ridge
from sklearn.utils.extmath import randomized_svd

from mammoview.models.dinov2.projection import Projection
from mammoview.values import Array
from training.examples import OUTPUT_NAMES
from training.feature_extraction import ImageFeatures

BREAST_ATTRIBUTES = ("density",)
_MAX_COMPONENT_COUNT = 300
_RESIDUAL_AXIS_COUNT = 48


@dataclass(frozen=True)
class RoiProjectionSettings:
    """The hyperparameters of `fit_roi_projection`."""

    dimensions: int = 48
    rescaled_weight: float = 1.0
    augmented_weight: float = 0.5
    """The weight of a perturbation in the noise covariance, where a shift has weight 1."""
    shrinkage: float = 0.2
    """Isotropic noise to add, as a fraction of the mean measured variance."""
    whitening: float = 0.25
    """0 weights each direction by its signal-to-noise ratio, and 1 weights all equally."""
    attribute_scales: Mapping[str, float] = field(
        default_factory=lambda: {
            "mass": 0.4,
            "calcification": 0.4,
            "malignant": 0.4,
            "circumscribed": 0.15,
            "spiculated": 0.15,
            "size": 0.3,
        }
    )
    """The scale of each attribute score, where the appearance vector has length 1."""


def fit_roi_projection(
    image_features: Sequence[ImageFeatures], head: Array, settings: RoiProjectionSettings
) -> Projection:
    """Return the ROI projection, whose attribute scores come from the weights of the ROI `head`.

    Appearance is whitened by the differences between variants of an ROI (Mikolajczyk and Matas 2007).
    """
    rois = [roi for features in image_features for roi in (features.mass, features.hard_negative) if roi]
    values = np.array(
        [roi.original for roi in rois] + [roi for features in image_features for roi in features.extra_rois]
    )
    center, axes = _fit_principal_axes(values)
    noise = np.zeros((axes.shape[1],) * 2)
    for variants, weight in (
        ([roi.shifted for roi in rois], 1),
        ([roi.rescaled for roi in rois], settings.rescaled_weight),
        ([roi.augmented for roi in rois], settings.augmented_weight),
    ):
        differences = (np.array(variants) - values[: len(rois)]) @ axes
        noise += weight * differences.T @ differences / len(rois)
    noise += settings.shrinkage * np.trace(noise) / len(noise) * np.eye(len(noise))
    ratios, directions = eigh(np.cov((values - center) @ axes, rowvar=False), noise)
    best = np.s_[: -settings.dimensions - 1 : -1]
    appearance = axes @ directions[:, best] / ratios[best] ** (settings.whitening / 2)
    # Halved log odds under tanh are probabilities, from -1 to 1.
    attribute_weights = head[:, [OUTPUT_NAMES.index(name) for name in settings.attribute_scales]] * [
        1 if name == "size" else 0.5 for name in settings.attribute_scales
    ]
    return _build_projection(
        values, center, axes, appearance, attribute_weights, list(settings.attribute_scales.values())
    )


def fit_breast_projection(
    image_features: Sequence[ImageFeatures],
    *,
    dimensions: int = 24,
    density_weight: float = 5.0,
    penalty: float = 300,
) -> Projection:
    """Return the whole-breast projection: PCA, and a ridge regression on BI-RADS density a to d."""
    values = np.array([features.whole_breast for features in image_features])
    center, axes = _fit_principal_axes(values)
    leading_axes = axes[:, :dimensions]
    appearance = leading_axes / ((values - center) @ leading_axes).std(axis=0) ** 0.5
    # Dividing by 4 keeps tanh nearly linear from a to d.
    densities = np.array([features.image.density for features in image_features]) / 4
    ridge = Ridge(penalty).fit(values, densities - densities.mean())
    density = np.append(ridge.coef_, ridge.intercept_)[:, None]
    return _build_projection(values, center, axes, appearance, density, [density_weight])


def _fit_principal_axes(values: Array) -> tuple[Array, Array]:
    center = values.mean(axis=0)
    return center, randomized_svd(
        values - center, min(_MAX_COMPONENT_COUNT, len(values) - 1), random_state=0
    )[2].T


def _build_projection(
    values: Array,
    center: Array,
    axes: Array,
    appearance: Array,
    attribute_weights: Array,
    attribute_scales: list[float],
) -> Projection:
    appearance_weights = np.vstack([appearance, -center @ appearance])
    arrays = (
        appearance_weights,
        attribute_weights,
        attribute_scales,
        center,
        axes[:, :_RESIDUAL_AXIS_COUNT],
        [1],
    )
    projection = Projection(*(np.ascontiguousarray(array, np.float32) for array in arrays))
    return replace(projection, max_residual=projection.compute_residuals(values).max(keepdims=True))
