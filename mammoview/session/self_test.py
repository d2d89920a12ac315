"""`mammoview --self-test`: checks that the installation can decode images, run the model and search."""

import tempfile
from collections.abc import Callable, Iterator
from importlib.resources import files
from pathlib import Path

import numpy as np

from mammoview import pipeline
from mammoview.errors import ImageError, MammoviewError, WeightsError
from mammoview.images.readers import decode_mammogram
from mammoview.images.working_image import to_working_image
from mammoview.models import weights
from mammoview.models.registry import DEFAULT_MODEL
from mammoview.search.library import Library
from mammoview.session.libraries.background_tasks import ensure_demo_library
from mammoview.sources import synthetic
from mammoview.values import Array, ignore_progress

SAMPLES_DIRECTORY = files("mammoview.resources") / "samples"
"""The output of `generate_sample_pixels` in each encoding, written by packaging/write_samples.py."""


def run_self_test() -> Iterator[tuple[str, bool, str]]:
    """Yield each check's name, success and details. It uses neither the network nor the user's libraries."""
    checks: dict[str, Callable[[], str]] = {
        "decoders": _check_decoders,
        "model": _check_model,
        "demo lookup": _check_demo_search,
    }
    for name, check in checks.items():
        try:
            yield name, True, check()
        except Exception as error:
            yield name, False, str(error) if isinstance(error, MammoviewError) else repr(error)


def generate_sample_pixels() -> Array:
    """Return a 12-bit gradient as uint16 of shape (64, 64)."""
    rows, columns = np.ogrid[:64, :64]
    return (20 * rows + 43 * columns).astype(np.uint16)


def _check_decoders() -> str:
    samples, errors = sorted(SAMPLES_DIRECTORY.iterdir(), key=lambda sample: sample.name), []
    for sample in samples:
        try:
            pixels = decode_mammogram(sample.read_bytes(), sample.name).pixels
        except ImageError as error:
            errors.append(f"{sample.name} ({error})")
            continue
        expected = generate_sample_pixels() // (16 if pixels.itemsize == 1 else 1)
        if np.abs(pixels.astype(int) - expected).max() > (4 if "lossy" in sample.name else 0):
            errors.append(f"{sample.name} (wrong values)")
    if errors:
        raise ImageError("cannot read " + ", ".join(errors))
    return ", ".join(sample.name for sample in samples)


def _check_model() -> str:
    if not weights.has_weights():
        raise WeightsError(
            "the weights are missing; open the window once online, or choose their folder there"
        )
    values = DEFAULT_MODEL.embedder.embed_breast(
        pipeline.segment_anatomy(to_working_image(synthetic.generate_demo_query()))
    )
    if not (np.isfinite(values).all() and values.std()):
        raise WeightsError("the model runs, but its output is constant or not finite")
    return weights.MODEL_REPOSITORY


def _check_demo_search() -> str:
    image = to_working_image(synthetic.generate_demo_query())
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
        library = Library.open(ensure_demo_library(Path(directory), ignore_progress))
        result = library.find_similar_cases(image, pipeline.segment_image(image))
    if not result.matches:
        raise MammoviewError("the search of the demo library returned no matches")
    return f"{len(result.matches)} matches on {result.options.features} features"
