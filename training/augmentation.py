"""Random geometric and photometric augmentations, which simulate other scanners, exposures and breasts."""

import cv2
import numpy as np
from numpy.random import Generator

from mammoview.values import WORKING_SPACING_MM, Array, Mask


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    """Return a value between `low` and `high` whose logarithm is uniformly distributed."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def sample_transform(rng: Generator, zoom: float, degrees: float = 180) -> Array:
    """Return a 2 x 2 matrix that scales by 1 / `zoom`, rotates, may flip, and perturbs the aspect."""
    angle, aspect = np.radians(rng.uniform(-degrees, degrees)), sample_log_uniform(rng, 0.9, 1.1)
    rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return rotation @ np.diag([aspect, rng.choice([-1, 1]) / aspect]) / zoom


def estimate_background(image: Array, inside: Mask, sigma_mm: float) -> Array:
    """Return the Gaussian blur of `image` over the pixels of `inside` alone."""
    reduced_size = (max(image.shape[1] // 8, 1), max(image.shape[0] // 8, 1))
    total, coverage = (
        cv2.GaussianBlur(
            cv2.resize(layer, reduced_size, interpolation=cv2.INTER_AREA),
            (0, 0),
            sigma_mm / WORKING_SPACING_MM / 8,
        )
        for layer in (image * inside, inside.astype(np.float32))
    )
    return cv2.resize(total / (coverage + 1e-3), image.shape[::-1])


def augment_contrast(rng: Generator, image: Array, inside: Mask, *, digital_probability: float) -> Array:
    """Return `image` under a random gamma, with 0 outside `inside`.

    With `digital_probability`, it is also flattened and sharpened like a processed digital image.
    """
    image = 255 * cv2.pow(np.maximum(image, 0) / 255, sample_log_uniform(rng, 0.65, 1.6))
    if rng.random() < digital_probability:
        background = estimate_background(image, inside, rng.uniform(8, 25))
        image = image - rng.uniform(0.2, 0.7) * (background - cv2.mean(image, inside.view(np.uint8))[0])
        image += rng.uniform(0.2, 1.5) * (image - cv2.GaussianBlur(image, (0, 0), rng.uniform(1, 3)))
    return image * inside


def generate_noise(rng: Generator, shape: tuple[int, int]) -> Array:
    """Return correlated noise of standard deviation 1, which the downsampled training images lack."""
    noise = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), rng.uniform(0.3, 1.0))
    return noise / noise.std()
