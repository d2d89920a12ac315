"""The maximum-likelihood fit of a generalised Gaussian, p(x) ~ exp(-(|x| / scale)^shape)."""

import math

import numpy as np

from mammoview.values import Array

MIN_MAGNITUDE = 0.01
"""Smaller magnitudes are clipped to this value, because exact zeros make the likelihood unbounded."""
SHAPE_RANGE = (0.1, 10.0)
"""The bounds of the fitted shape. Equal magnitudes, as in a uniform region, give the upper bound."""
_CONVERGENCE_TOLERANCE = 2e-5
"""The relative change in shape at which iteration stops; near the float32 limit."""


def fit_generalized_gaussian(samples: Array) -> tuple[float, float]:
    """Return the scale, in the unit of the 1-D `samples`, and the shape (Do and Vetterli 2002).

    Newton-Raphson solves the likelihood equation.
    With b the shape: 1 + digamma(1 / b) / b - sum(|x|^b log|x|) / sum(|x|^b) + log(b mean(|x|^b)) / b = 0,
    and scale = (b mean(|x|^b))^(1 / b). Bisection replaces a step that leaves the root's bracket.
    """
    from scipy.special import digamma, zeta

    logs = np.abs(samples, dtype=np.float32)
    np.log(logs.clip(MIN_MAGNITUDE, out=logs), out=logs)
    max_log = float(logs.max())
    logs -= max_log
    squares, powers = logs * logs, np.empty_like(logs)
    low, high = SHAPE_RANGE
    next_shape = 1.0 if logs.any() else high
    for _ in range(60):
        shape = next_shape
        np.exp(np.multiply(logs, shape, out=powers), out=powers)
        total = float(powers.sum())
        first_moment, second_moment = float(powers @ logs) / total, float(powers @ squares) / total
        log_scale = math.log(shape * total / len(logs)) / shape
        psi = float(digamma(1 / shape))
        value = 1 + psi / shape - first_moment + log_scale
        slope = (1 - psi - float(zeta(2, 1 / shape)) / shape) / shape**2
        slope += first_moment**2 - second_moment + (first_moment - log_scale) / shape
        low, high = (shape, high) if value > 0 else (low, shape)
        next_shape = shape - value / slope if slope < 0 else math.inf
        if not low <= next_shape <= high:
            next_shape = math.sqrt(low * high)
        if abs(next_shape - shape) < _CONVERGENCE_TOLERANCE * shape:
            break
    return math.exp(log_scale + max_log), shape
