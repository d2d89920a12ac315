"""Sample each step's examples, with hard negative mining."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from mammoview.models.dinov2.blobs import compute_calcification_density, is_cluster
from mammoview.models.dinov2.projection import apply_linear
from mammoview.values import Array
from training.dataset import MassImage
from training.examples import (
    BreastExample,
    RoiExample,
    build_breast_example,
    build_roi_example,
    clear_calcification_label,
)
from training.scorer import fit_measurement_weights

MASS_COUNT, HARD_NEGATIVE_COUNT, CLUSTER_COUNT, BREAST_COUNT = 12, 9, 3, 3
"""The number of examples of each kind in a batch."""
_UNLABELED_CLUSTER_PERCENTILE = 60
"""Of the images' peak calcification densities. Denser tissue gets no calcification label."""


@dataclass(frozen=True, eq=False)
class Batch:
    """The examples of a training step. `breast_images` holds the source of each of `breasts`."""

    rois: list[RoiExample]
    breasts: list[BreastExample]
    breast_images: list[MassImage]


class BatchSampler:
    """Samples masses by epoch, and negatives in proportion to their current mass odds."""

    def __init__(self, images: Sequence[MassImage], rng: Generator) -> None:
        self._images, self._rng = images, rng
        self._mass_images, self._breast_images = self._iterate_epochs(), self._iterate_epochs()
        measurement_weights = fit_measurement_weights(images)
        self._measurement_logits = {
            image: apply_linear(image.candidates.measurements, measurement_weights)[:, 0] for image in images
        }
        self._logits = dict(self._measurement_logits)
        peak_densities = [
            compute_calcification_density(image.candidates.measurements).max() for image in images
        ]
        self._max_calcification_density = np.percentile(peak_densities, _UNLABELED_CLUSTER_PERCENTILE)

    def sample_batch(self) -> Batch:
        """Return masses, generated clusters and hard negatives, in that order, and whole breasts."""
        rois = [self._sample_mass() for _ in range(MASS_COUNT)]
        rois += [
            self._sample_negative(calcified=i < CLUSTER_COUNT)
            for i in range(CLUSTER_COUNT + HARD_NEGATIVE_COUNT)
        ]
        images = [next(self._breast_images) for _ in range(BREAST_COUNT)]
        return Batch(rois, [build_breast_example(self._rng, image) for image in images], images)

    def update_logits(self, image: MassImage, token_logits: Array) -> None:
        """Record the whole-breast pass's mass logit for each candidate of `image`."""
        self._logits[image] = 0.4 * self._measurement_logits[image] + 0.8 * token_logits

    def _iterate_epochs(self) -> Iterator[MassImage]:
        while True:
            yield from (self._images[i] for i in self._rng.permutation(len(self._images)))

    def _sample_mass(self) -> RoiExample:
        image = next(self._mass_images)
        return self._build_example(image, None, image.center, calcified=self._rng.random() < 0.06)

    def _sample_negative(self, *, calcified: bool) -> RoiExample:
        image = self._sample_image()
        points = image.candidates.circles[:, :2]
        draw = self._rng.random()
        if draw < 0.12 and not calcified:
            logits = 3.0 * is_cluster(image.candidates.measurements)
        else:
            logits = self._logits[image] * (0.5 if calcified or draw < 0.22 else 1.0)
        probabilities = np.exp(logits - logits.max()) * image.is_normal_tissue(points) + 1e-12
        point = self._rng.choice(points, p=probabilities / probabilities.sum())
        return self._build_example(image, point, point, calcified=calcified)

    def _build_example(
        self, image: MassImage, point: Array | None, center: Array, *, calcified: bool
    ) -> RoiExample:
        overlay_image = self._sample_image() if self._rng.random() < 0.3 else None
        example = build_roi_example(self._rng, image, point, calcified=calcified, overlay_image=overlay_image)
        near = np.hypot(*(image.candidates.circles[:, :2] - center).T) < 50
        if (
            not calcified
            and (
                compute_calcification_density(image.candidates.measurements)[near]
                > self._max_calcification_density
            ).any()
        ):
            return clear_calcification_label(example)
        return example

    def _sample_image(self) -> MassImage:
        return self._images[int(self._rng.integers(len(self._images)))]
