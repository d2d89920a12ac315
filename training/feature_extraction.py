"""Run the tuned, quantized network over each image's mass and hard negatives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator
from tqdm import tqdm

from mammoview.models import weights
from mammoview.models.dinov2.candidate_scorer import SHORTLIST_WEIGHTS, CandidateScorer
from mammoview.models.dinov2.frame import Frame
from mammoview.models.dinov2.inference import BreastInference, encode_crops
from mammoview.models.dinov2.network import Network
from mammoview.models.suppression import suppress_non_maxima
from mammoview.values import WORKING_SPACING_MM, Array
from training.augmentation import sample_log_uniform
from training.dataset import MassImage
from training.examples import build_roi_example

_MIN_NEGATIVE_DISTANCE_PX = 18 / WORKING_SPACING_MM
_SHIFT_RANGE_MM = (1, 3.5)
_ZOOM_RANGE, _GAMMA_RANGE = (0.8, 1.3), (0.7, 1.4)
_CLUSTER_PROBABILITY = 0.4


@dataclass(frozen=True, eq=False)
class RoiFeatures:
    """The network's features for an ROI and three perturbations of it."""

    original: Array
    shifted: Array
    """With the center moved by 1 to 3.5 mm."""
    rescaled: Array
    """On a resized copy of the image with another gamma."""
    augmented: Array
    """Augmented as in training, from a single pass."""


@dataclass(frozen=True, eq=False)
class ImageFeatures:
    """The features of an image's whole breast and ROIs."""

    image: MassImage
    whole_breast: Array
    mass: RoiFeatures
    hard_negative: RoiFeatures | None
    extra_rois: list[Array]
    """A generated cluster for some training images, or a second hard negative for held-out ones."""


def extract_features(
    images: Sequence[MassImage], tuned_tensors: Mapping[str, Array], scorer: CandidateScorer, seed: int
) -> list[ImageFeatures]:
    """Return the features of each of `images`. `scorer` selects the hard negatives."""
    network, rng = Network(weights.require_weights(), tuned_tensors), np.random.default_rng(seed)
    return [
        _extract_image_features(image, network, scorer, rng)
        for image in tqdm(images, "Extracting features", disable=None)
    ]


def _extract_image_features(
    image: MassImage, network: Network, scorer: CandidateScorer, rng: Generator
) -> ImageFeatures:
    inference = BreastInference(image.frame, network)
    zoom = sample_log_uniform(rng, *_ZOOM_RANGE)
    rescaled_inference = BreastInference(
        _rescale_frame(image.frame, zoom, sample_log_uniform(rng, *_GAMMA_RANGE)), network
    )

    def encode_augmented(point: Array | None, *, calcified: bool = False) -> Array:
        return encode_crops(network, build_roi_example(rng, image, point, calcified=calcified).crops)

    def encode_variants(point: Array, *, is_mass: bool) -> RoiFeatures:
        angle = rng.uniform(0, 2 * np.pi)
        shift = rng.uniform(*_SHIFT_RANGE_MM) / WORKING_SPACING_MM * np.array([np.cos(angle), np.sin(angle)])
        variants = (
            (inference, point),
            (inference, point + shift),
            (rescaled_inference, point * zoom + shift / 4),
        )
        original, shifted, rescaled = (
            source.compute_roi_features(tuple(center.tolist())) for source, center in variants
        )
        return RoiFeatures(original, shifted, rescaled, encode_augmented(None if is_mass else point))

    candidates, whole_breast = image.candidates.filter_by_mask(image.searchable), inference.whole_breast
    hard_negatives = points = candidates.circles[:, :2]
    if len(points):
        logits = scorer.compute_initial_logits(whole_breast, candidates) @ SHORTLIST_WEIGHTS
        logits[~image.is_normal_tissue(points)] = -np.inf
        hard_negatives = points[suppress_non_maxima(points, logits, 2, _MIN_NEGATIVE_DISTANCE_PX)]
    extra_rois = []
    if image.is_held_out:
        extra_rois = [inference.compute_roi_features(tuple(point.tolist())) for point in hard_negatives[1:]]
    elif len(hard_negatives) and rng.random() < _CLUSTER_PROBABILITY:
        extra_rois = [encode_augmented(hard_negatives[-1], calcified=True)]
    hard_negative = encode_variants(hard_negatives[0], is_mass=False) if len(hard_negatives) else None
    return ImageFeatures(
        image, whole_breast.features, encode_variants(image.center, is_mass=True), hard_negative, extra_rois
    )


def _rescale_frame(frame: Frame, zoom: float, gamma: float) -> Frame:
    lookup_table = np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)
    pixels, breast, tissue = (
        cv2.resize(layer.view(np.uint8), None, fx=zoom, fy=zoom)
        for layer in (lookup_table[frame.pixels], frame.breast, frame.tissue)
    )
    return replace(frame, pixels=pixels, breast=breast > 0, tissue=tissue > 0)
