"""Batched logistic regressions with p-values, which scikit-learn does not provide."""

import numpy as np
from scipy.special import chdtrc

from mammoview.values import Array, Mask

_RIDGE_PENALTY = 1e-4
"""Regularizes identical features and separable classes; negligible in an ordinary fit."""


def _compute_log_likelihood(logits: Array, outcome: Mask) -> Array:
    """Return each model's log-likelihood in nats from (model, row) logits, without overflow."""
    losses = np.log1p(np.exp(-np.abs(logits))) + np.maximum(logits, 0) - logits * outcome
    return -losses.sum(axis=-1, dtype=float)


def _fit_logistic_models(features: Array, outcome: Mask) -> tuple[Array, Array, Array]:
    """Return slopes, their variances and the deviance reduction for (model, feature, row) values.

    Uses Newton's method.
    """
    design = np.concatenate([np.ones_like(features[:, :1]), features], axis=1)
    model_count, term_count, row_count = design.shape
    target = outcome.astype(design.dtype)
    weights = np.zeros((model_count, term_count))
    weights[:, 0] = np.log(outcome.mean() / (1 - outcome.mean()))
    baseline = _compute_log_likelihood(np.full(row_count, weights[0, 0]), outcome)
    covariance = np.empty((model_count, term_count, term_count))
    active, active_design = np.arange(model_count), design

    def compute_logits(coefficients: Array, values: Array) -> Array:
        return (coefficients[:, None].astype(values.dtype) @ values)[:, 0]

    for _ in range(40):
        probability = 0.5 + 0.5 * np.tanh(0.5 * compute_logits(weights[active], active_design))
        information = (active_design * (probability * (1 - probability))[:, None]) @ active_design.transpose(
            0, 2, 1
        )
        covariance[active] = np.linalg.inv(information + _RIDGE_PENALTY * np.eye(term_count))
        gradient = (
            active_design @ (target - probability)[:, :, None] - _RIDGE_PENALTY * weights[active, :, None]
        )
        step = (covariance[active] @ gradient)[:, :, 0]
        # With a rare class a full step can overshoot, so no step moves the logits by much more than 2.
        logit_change = np.sqrt(np.square(compute_logits(step, active_design)).mean(axis=1))
        weights[active] += step / np.maximum(logit_change / 2, 1)[:, None]
        is_unconverged = logit_change > 1e-3
        if not is_unconverged.any():
            break
        if not is_unconverged.all():
            active, active_design = active[is_unconverged], active_design[is_unconverged]
    deviance_reduction = 2 * (_compute_log_likelihood(compute_logits(weights, design), outcome) - baseline)
    return weights[:, 1:], np.diagonal(covariance, axis1=1, axis2=2)[:, 1:], deviance_reduction


def compute_univariate_p_values(features: Array, outcome: Mask) -> Array:
    """Return the likelihood-ratio p-value of each feature alone, from (feature, row) values.

    Wald's test would report a perfectly separating feature as insignificant.
    """
    return chdtrc(1, np.maximum(_fit_logistic_models(features[:, None], outcome)[2], 0))


def compute_multivariate_p_values(features: Array, outcome: Mask) -> Array:
    """Return the Wald p-value of each slope in one regression on all (feature, row) values."""
    slopes, variances, _ = _fit_logistic_models(features[None].astype(float), outcome)
    return chdtrc(1, slopes[0] ** 2 / variances[0])
