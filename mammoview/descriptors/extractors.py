"""Feature extractors: one interface to the learned and classical feature sets, for queries and cases."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mammoview.descriptors.distance_calibration import DistanceCalibration
from mammoview.errors import MammoviewError
from mammoview.features import feature_sets
from mammoview.models.registry import DEFAULT_MODEL, ImageModel
from mammoview.segmentation.masks import (
    circle_to_mask,
    compute_bounding_box,
    orient_chest_wall_left,
    paste_into_zeros,
)
from mammoview.values import WORKING_SPACING_MM, Array, Mask
from mammoview.values.geometry import Circle
from mammoview.values.segmentation import Anatomy, Segmentation

LEARNED_FEATURES = "learned"
"""The user-visible name of the image model's feature set."""
_FALLBACK_FEATURES = "region"
_SEARCH_RADIUS_FACTOR = 1.25


@dataclass(frozen=True, eq=False)
class FeatureColumns:
    """The columns that a feature set name selects: a whole set, or one family as in "fused:gabor"."""

    indices: Array
    """Indices into the whole set's vector. The other fields have one entry per index."""
    names: tuple[str, ...]
    families: tuple[str, ...]
    gene_indices: Array | None = None
    paper_groups: Array | None = None


class FeatureExtractor(Protocol):
    """The extractor of one feature set.

    The `extract_` methods return the whole set's float32 vector; `get_columns` may select a subset of it.
    Circles and masks are on the working grid.
    """

    @property
    def set_name(self) -> str: ...

    @property
    def feature_version(self) -> str: ...

    @property
    def model(self) -> ImageModel | None:
        """The image model that the extractor requires, if any."""

    @property
    def spacing_mm(self) -> float:
        """The finest pixel spacing that it reads."""

    def get_columns(self, *, whole: bool) -> FeatureColumns:
        """Return the selected columns of the whole-image vector if `whole`, else of the ROI vector."""

    def get_fixed_calibration(self, *, whole: bool) -> DistanceCalibration | None:
        """Return the calibration of unscaled values, or None if a library must standardize them."""

    def extract_region(self, anatomy: Anatomy, circle: Circle, grown_mask: Mask | None) -> Array:
        """Return the features of `circle`, or of `grown_mask` and its equal-area `circle`."""

    def extract_image(self, anatomy: Anatomy) -> Array:
        """Return the features of all breast tissue."""

    def extract_image_by_region(self, segmentation: Segmentation) -> Array:
        """Return whole-image features as the first paper defines them: those of its one grown region."""


@dataclass(frozen=True)
class LearnedExtractor:
    """A `FeatureExtractor` that uses the image model's embeddings."""

    model: ImageModel
    set_name: str = LEARNED_FEATURES

    @property
    def feature_version(self) -> str:
        return self.model.embedder.feature_version

    @property
    def spacing_mm(self) -> float:
        return self.model.embedder.spacing_mm

    def get_columns(self, *, whole: bool) -> FeatureColumns:
        names, families = zip(*self.model.embedder.get_columns(whole=whole), strict=True)
        return FeatureColumns(np.arange(len(names)), names, families)

    def get_fixed_calibration(self, *, whole: bool) -> DistanceCalibration:
        return DistanceCalibration(*self.model.embedder.get_reference_distances(whole=whole))

    def extract_region(self, anatomy: Anatomy, circle: Circle, grown_mask: Mask | None) -> Array:
        return self.model.embedder.embed_roi(anatomy, (circle.x, circle.y))

    def extract_image(self, anatomy: Anatomy) -> Array:
        return self.model.embedder.embed_breast(anatomy)

    def extract_image_by_region(self, segmentation: Segmentation) -> Array:
        return self.extract_image(segmentation.anatomy)


@dataclass(frozen=True)
class ClassicalExtractor:
    """A `FeatureExtractor` for the hand-crafted feature set or family that `features` names."""

    features: str
    model: None = None
    spacing_mm: float = WORKING_SPACING_MM

    @property
    def set_name(self) -> str:
        return feature_sets.resolve_feature_set(self.features)[0].name

    @property
    def feature_version(self) -> str:
        return feature_sets.resolve_feature_set(self.features)[0].feature_version

    def get_columns(self, *, whole: bool = False) -> FeatureColumns:
        feature_set, indices = feature_sets.resolve_feature_set(self.features)
        names, families = (
            tuple(column_labels[i] for i in indices)
            for column_labels in (feature_set.names, feature_set.families)
        )
        paper_groups = np.array(feature_set.paper_groups)[indices] if feature_set.paper_groups else None
        return FeatureColumns(indices, names, families, np.array(feature_set.groups)[indices], paper_groups)

    def get_fixed_calibration(self, *, whole: bool) -> None:
        return None

    def extract_region(self, anatomy: Anatomy, circle: Circle, grown_mask: Mask | None) -> Array:
        return self._compute_features(
            anatomy, anatomy.pixels, _threshold_circle(anatomy, circle) if grown_mask is None else grown_mask
        )

    def extract_image(self, anatomy: Anatomy) -> Array:
        return self._compute_features(anatomy, anatomy.pixels, anatomy.tissue)

    def extract_image_by_region(self, segmentation: Segmentation) -> Array:
        return self._compute_features(
            segmentation.anatomy, segmentation.smoothed_pixels, segmentation.region.mask
        )

    def _compute_features(self, anatomy: Anatomy, pixels: Array, mask: Mask) -> Array:
        # Crop to the breast, so that padding does not move the centroid.
        box = compute_bounding_box(anatomy.breast | mask)
        layers = (np.ascontiguousarray(layer[box]) for layer in (pixels, mask))
        oriented_layers = (orient_chest_wall_left(layer, anatomy.chest_wall) for layer in layers)
        return feature_sets.FEATURE_SETS[self.set_name].compute(*oriented_layers).astype(np.float32)


def get_extractor(features: str, model: ImageModel = DEFAULT_MODEL) -> FeatureExtractor:
    """Return the extractor that `features` names. Raise MammoviewError if the name is unknown."""
    if features == LEARNED_FEATURES:
        return LearnedExtractor(model)
    if features.partition(":")[0] not in feature_sets.FEATURE_SETS:
        valid_names = ", ".join(
            [
                LEARNED_FEATURES,
                *(
                    name
                    for name, feature_set in feature_sets.FEATURE_SETS.items()
                    if not feature_set.is_baseline
                ),
            ]
        )
        raise MammoviewError(f"There is no feature set {features!r}. Choose from {valid_names}.")
    feature_sets.resolve_feature_set(features)
    return ClassicalExtractor(features)


def get_default_feature_set(model: ImageModel) -> str:
    """Return the feature set that a build precomputes. A search never falls back to it."""
    return LEARNED_FEATURES if model.is_available() else _FALLBACK_FEATURES


def extract_query_features(extractor: FeatureExtractor, segmentation: Segmentation, *, whole: bool) -> Array:
    """Return a query's feature vector: of the whole image if `whole`, else of the segmented region."""
    anatomy, region, settings = segmentation.anatomy, segmentation.region, segmentation.settings
    if not whole:
        return extractor.extract_region(
            anatomy, region.circle, None if settings.is_circular_roi else region.mask
        )
    if settings.preset.region_represents_image:
        return extractor.extract_image_by_region(segmentation)
    return extractor.extract_image(anatomy)


def _threshold_circle(anatomy: Anatomy, circle: Circle) -> Mask:
    """Return a mask of the brightest pixels in and around `circle`, with the same area as `circle`.

    With plain disc masks, annotated lesions would differ from every grown region by shape alone.
    """
    search_mask = circle_to_mask(
        Circle(circle.x, circle.y, circle.radius * _SEARCH_RADIUS_FACTOR), anatomy.pixels.shape
    )
    box = compute_bounding_box(search_mask)
    pixels = anatomy.pixels[box]
    threshold = np.quantile(pixels[search_mask[box]], 1 - _SEARCH_RADIUS_FACTOR**-2)
    return paste_into_zeros(search_mask[box] & (pixels >= threshold), box, search_mask.shape)
