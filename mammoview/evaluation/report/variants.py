"""Features of the first paper's pipeline with a different threshold, segmentation or descriptor."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import ClassVar

import numpy as np

from mammoview import pipeline
from mammoview.descriptors.extractors import get_extractor
from mammoview.errors import LibraryError, NoBreastError
from mammoview.evaluation.cross_validation import select_query_cases
from mammoview.library.feature_tables import PaperTable, anatomy_to_working_image
from mammoview.search.library import Library
from mammoview.search.rows import FeatureRows
from mammoview.search.search_spec import ComparisonSpec
from mammoview.segmentation.paper.threshold_region import DENSE_CONTRAST_THRESHOLD, compute_haralick_contrast
from mammoview.values import Array, ArrayTable, Mask, ProgressCallback
from mammoview.values.image import WorkingImage
from mammoview.values.presets import PAPER_PRESET
from mammoview.values.search import SeedRoi
from mammoview.values.segmentation import Anatomy, RegionMethod, SegmentationSettings

HIGH_CONTRAST_SWEEP = (0.07, 0.09, 0.11, 0.13, 0.15, 0.17)
LOW_CONTRAST_SWEEP = (0.14, 0.16, 0.18, 0.20, 0.22, 0.24)
SEGMENTATION_TITLES: dict[RegionMethod, str] = {
    "grow": "Growing by contrast",
    "otsu": "Otsu",
    "fuzzy": "Fuzzy c-means",
    "fixed": "Fixed-threshold growing",
}
BASELINE_TITLES = {
    "haralick-5": "Haralick at distance 5",
    "gabor-statistics": "Gabor statistics",
    "gradient-texture": "Gradient texture",
    "aura": "Aura matrix",
}
_PAPER_EXTRACTOR = get_extractor("region")


@dataclass(frozen=True, eq=False)
class VariantFeatures:
    """The features of every variant. The first axis of each array is the image."""

    image_rows: FeatureRows
    high_contrast: Mask
    sweep_values: Array
    """Shape (images, thresholds, features), at each threshold of the image's contrast group."""
    values: Mapping[str, Array]
    """Shape (images, features), by segmentation or baseline name."""


class _VariantTable:
    """The feature table of the variants, one row for each image, cached in the library."""

    progress_label: ClassVar[str] = PaperTable.progress_label
    name = "paper-variants"
    spacing_mm = _PAPER_EXTRACTOR.spacing_mm

    @property
    def version(self) -> str:
        return "-".join(
            [
                PaperTable(_PAPER_EXTRACTOR).version,
                *(get_extractor(name).feature_version for name in BASELINE_TITLES),
            ]
        )

    def compute_rows(self, anatomy: Anatomy, rois: Sequence[SeedRoi] = ()) -> ArrayTable:
        try:
            row = _extract_variant_features(anatomy_to_working_image(anatomy))
        except NoBreastError:
            return _create_empty_table()
        return {name: values[None] for name, values in row.items()}


def compute_variant_features(library: Library, progress: ProgressCallback) -> VariantFeatures:
    """Return the variants' features for the query images, computing those that are not cached.

    Images in which the paper's preset finds no breast are omitted. Raises `LibraryError` if none remains.
    """
    query_cases = select_query_cases(
        library, ComparisonSpec(_PAPER_EXTRACTOR, whole=True), include_crops=False
    )
    tables = library.tables.load_case_tables(_VariantTable(), query_cases, progress)
    cases = sorted(case for case, table in tables.items() if len(table["sweep"]))
    if not cases:
        raise LibraryError("The paper's steps find a breast on none of this library's images.")
    columns = {name: np.concatenate([tables[case][name] for case in cases]) for name in tables[cases[0]]}
    image_rows = FeatureRows.from_image_features(np.array(cases), columns["grow"])
    return VariantFeatures(image_rows, columns.pop("high_contrast"), columns.pop("sweep"), columns)


def _create_empty_table() -> ArrayTable:
    def create_empty_array(features: str, *shape: int) -> Array:
        return np.zeros((0, *shape, len(get_extractor(features).get_columns(whole=True).names)), np.float32)

    return {
        "high_contrast": np.zeros(0, bool),
        "sweep": create_empty_array("region", len(LOW_CONTRAST_SWEEP)),
        **{name: create_empty_array("region") for name in SEGMENTATION_TITLES},
        **{name: create_empty_array(name) for name in BASELINE_TITLES},
    }


def _extract_variant_features(image: WorkingImage) -> ArrayTable:
    paper_segmentation = pipeline.segment_image(image, SegmentationSettings(preset=PAPER_PRESET))
    high_contrast = compute_haralick_contrast(paper_segmentation.smoothed_pixels) > DENSE_CONTRAST_THRESHOLD

    @cache
    def extract_features(method: RegionMethod, threshold: float | None = None) -> Array:
        settings = replace(paper_segmentation.settings, region_method=method, region_threshold=threshold)
        return _PAPER_EXTRACTOR.extract_image_by_region(
            pipeline.segment_image(image, settings, paper_segmentation)
        )

    paper_threshold = paper_segmentation.region.threshold.value
    sweep = HIGH_CONTRAST_SWEEP if high_contrast else LOW_CONTRAST_SWEEP
    return {
        "high_contrast": np.array(high_contrast),
        "sweep": np.array([extract_features("grow", threshold) for threshold in sweep]),
        **{
            name: extract_features(name, paper_threshold if name == "grow" else None)
            for name in SEGMENTATION_TITLES
        },
        **{name: get_extractor(name).extract_image_by_region(paper_segmentation) for name in BASELINE_TITLES},
    }
