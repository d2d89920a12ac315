"""Benchmark opening, searching and extending generated libraries of 100,000 and a million regions."""

from dataclasses import replace
from itertools import count

import numpy as np

from benchmarks.harness import Benchmark
from mammoview import api
from mammoview.descriptors.extractors import get_default_feature_set, get_extractor
from mammoview.images.working_image import to_working_image
from mammoview.library.exam_import import ExamImage, add_exam
from mammoview.library.feature_tables import (
    ArtifactTable,
    CandidateTable,
    ImageTable,
    RegionTable,
    get_lesion_rois,
    rois_to_keys,
)
from mammoview.models import weights
from mammoview.models.registry import DEFAULT_MODEL
from mammoview.search.filters import MatchFilter
from mammoview.search.folds import NO_HELD_OUT_FOLDS
from mammoview.search.library import Library
from mammoview.search.matches import SearchTarget, find_nearest_matches
from mammoview.sources.synthetic import generate_image
from mammoview.values import ignore_progress
from mammoview.values.search import Options, SeedRoi
from tests.store.generated_libraries import generate_library

IMAGE_COUNTS = (30_000, 300_000)
"""Two images in three have four lesions, and the rest have two hard negatives."""
HARD_NEGATIVE_ROIS = (SeedRoi((20, 20), 10), SeedRoi((40, 40), 10))


def generate_feature_tables(case, rng):
    """Return random rows for every table of the default lookup, so that no features are computed."""
    extractor = get_extractor(get_default_feature_set(DEFAULT_MODEL), DEFAULT_MODEL)

    def generate_values(row_count, *, whole):
        shape = row_count, len(extractor.get_columns(whole=whole).names)
        return rng.standard_normal(shape, np.float32)

    keys = rois_to_keys(list(get_lesion_rois(case.diagnosis).values()) or HARD_NEGATIVE_ROIS)
    tables = {
        ImageTable(extractor): {"values": generate_values(1, whole=True)},
        RegionTable(extractor): {
            "key": keys,
            "circle": keys,
            "values": generate_values(len(keys), whole=False),
        },
    }
    if not case.diagnosis.lesions:
        tables[CandidateTable(extractor.model)] = {"key": keys, "circle": keys}
        tables[ArtifactTable()] = {"key": keys, "artifact": np.zeros(len(keys), np.uint8)}
    return {(kind.name, kind.version): table for kind, table in tables.items()}


def create_benchmarks(data, temp_directory):
    """Yield the benchmarks of each library size."""
    weights.download_weights()
    for image_count in IMAGE_COUNTS:
        yield from create_library_benchmarks(image_count, temp_directory / str(image_count))


def create_library_benchmarks(image_count, path):
    """Generate a library at `path` and yield its benchmarks."""
    size_label = f"{image_count * 10 // 3:,} regions"
    generate_library(path, image_count, generate_feature_tables)
    image = to_working_image(generate_image(1000).mammogram)

    def open_library():
        library = Library.open(path)
        library.prepare_default_index()
        return library

    open_library()
    yield Benchmark(f"Open {size_label}, ready to search", open_library, repeats=3)
    yield Benchmark(
        f"Open {size_label} and look up an image, API",
        lambda: api.query(Library.open(path), image),
        repeats=3,
    )
    library = open_library()
    search = library.build_search_spec(library.resolve_options(Options()))
    index = library.get_index(search, NO_HELD_OUT_FOLDS, ignore_progress)
    assert len(index.rows) == image_count * 10 // 3
    targets, match_filter = [SearchTarget(path, index, np.zeros(0, int))], MatchFilter.from_options(Options())
    column_count = len(search.comparison.extractor.get_columns(whole=False).names)
    values = np.random.default_rng(0).standard_normal(column_count, np.float32)
    yield Benchmark(
        f"Rank {size_label}, all together and by diagnosis",
        lambda: find_nearest_matches(targets, values, match_filter, 15),
    )
    seeds = count(2000)
    yield Benchmark(
        f"Look for a copy among {image_count:,} images",
        lambda: library.patients.find_patient_cases(replace(image, digest=str(next(seeds)))),
    )
    yield Benchmark(f"Image to matches, API, {size_label}", lambda: api.query(library, image))

    def add_case():
        generated = generate_image(next(seeds))
        add_exam(
            path, [ExamImage(to_working_image(generated.mammogram), generated.mammogram, generated.diagnosis)]
        )
        return open_library()

    yield Benchmark(f"Add a case to {size_label}, ready to search", add_case, repeats=3)
