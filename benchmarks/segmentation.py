"""Benchmark the paper preset from image to features, the default steps, and each threshold slider."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Benchmark
from mammoview.features.feature_sets import FEATURE_SETS
from mammoview.images.working_image import to_working_image
from mammoview.pipeline import segment_anatomy, segment_image, segment_region_at
from mammoview.segmentation.masks import orient_chest_wall_left
from mammoview.sources.source_readers import read_source_entries
from mammoview.sources.synthetic import generate_image
from mammoview.values.presets import DEFAULT_PRESET, PAPER_PRESET
from mammoview.values.segmentation import SegmentationSettings
from tests.features.reference_features import compute_reference_region_features
from tests.segmentation.reference_steps import segment_by_reference

IMAGE_COUNT = 9


def compute_paper_features(image):
    """Return the region features of an image segmented with the paper preset."""
    segmentation = segment_image(image, SegmentationSettings(preset=PAPER_PRESET))
    arrays = segmentation.smoothed_pixels, segmentation.region.mask
    return FEATURE_SETS["region"].compute(
        *(orient_chest_wall_left(array, segmentation.breast.chest_wall) for array in arrays)
    )


def compute_reference_features(image):
    """Return the same features from the reference implementation."""
    return compute_reference_region_features(*segment_by_reference(image.pixels))


def cycle_calls(function, items):
    """Return a callable that applies `function` to the next of `items`, cyclically."""
    item_cycle = itertools.cycle(items)
    return lambda: function(next(item_cycle))


def segment_with_threshold(image, segmentation, step, value):
    """Segment again with the threshold of `step` set to `value`, reusing earlier steps."""
    return segment_image(image, replace(segmentation.settings, **{f"{step}_threshold": value}), segmentation)


def create_benchmarks(data: Path | None, temp_directory: Path) -> Iterator[Benchmark]:
    """Yield the segmentation benchmarks."""
    if data:
        mammograms = [
            entry.read_image() for entry in list(read_source_entries(data / "all-mias.tar.gz"))[17::35]
        ]
    else:
        mammograms = [generate_image(seed).mammogram for seed in range(IMAGE_COUNT)]
    images = [to_working_image(mammogram) for mammogram in mammograms]
    yield Benchmark(
        "paper preset, image to 122 features",
        cycle_calls(compute_paper_features, images),
        cycle_calls(compute_reference_features, images),
        "scikit-image, SciPy, PyWavelets and mahotas",
        min_ratio=5,
        repeats=IMAGE_COUNT,
        single_threaded=True,
    )
    yield Benchmark("breast and pectoral muscle", cycle_calls(segment_anatomy, images), repeats=IMAGE_COUNT)
    results = [segment_image(image) for image in images]
    click = cycle_calls(
        lambda segmentation: segment_region_at(segmentation.anatomy, segmentation.region.seed), results
    )
    yield Benchmark("region from a click", click, repeats=IMAGE_COUNT)
    for preset, step in itertools.product((DEFAULT_PRESET, PAPER_PRESET), ("breast", "pectoral", "region")):
        segmentation = segment_image(images[0], SegmentationSettings(preset=preset))
        threshold = getattr(segmentation, step).threshold
        values = np.linspace(threshold.value, (threshold.value + threshold.max_value) / 2, 15).tolist()
        drag = cycle_calls(partial(segment_with_threshold, images[0], segmentation, step), values)
        yield Benchmark(f"{step} slider and later steps, {preset.name} preset", drag, repeats=len(values))
