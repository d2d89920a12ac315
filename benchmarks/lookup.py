"""Benchmark the default lookup, by API and CLI, against the same forward passes in stock PyTorch."""

import subprocess
import sys
from importlib.util import find_spec
from itertools import cycle

import cv2
import numpy as np

from benchmarks.harness import Benchmark
from benchmarks.reference import stock_layers
from mammoview import api, pipeline
from mammoview.images.png_writer import write_png
from mammoview.library.build import build_from_entries
from mammoview.models import weights
from mammoview.search.library import Library
from mammoview.sources import source_readers, synthetic
from mammoview.values.search import Options
from mammoview.values.segmentation import SegmentationSettings

IMAGE_COUNT = 9


def run_pytorch_on_crops(pixels, sizes):
    """Run the PyTorch model on a fixed crop, resized to each of `sizes`."""
    crop = pixels[400:600, 200:400].astype(np.float32) / 255
    for size in sizes:
        stock_layers(cv2.resize(crop, (size, size)))


def run_pytorch_lookup(path):
    """Run only the forward passes: the whole image at 0.3 mm, seven candidates and the ROI's two crops."""
    pixels = api.open_film(path).pixels
    size = [round(side * 2 / 3 / 14) * 14 for side in pixels.shape[::-1]]
    stock_layers(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA).astype(np.float32) / 255)
    run_pytorch_on_crops(pixels, [196] * 8 + [224])


def create_benchmarks(data, temp_directory):
    """Yield the file-to-matches, click-to-matches and CLI benchmarks."""
    weights.download_weights()
    build_from_entries(temp_directory / "library", synthetic.build_demo_entries())
    library = Library.open(temp_directory / "library")
    if data:
        # Spread over the collection, so that small and large breasts are both timed.
        images = [
            entry.read_image().pixels
            for entry in list(source_readers.read_source_entries(data / "all-mias.tar.gz"))[7::36]
        ]
    else:
        images = [synthetic.generate_image(seed).mammogram.pixels for seed in range(500, 500 + IMAGE_COUNT)]
    paths = [temp_directory / f"{index}.png" for index in range(IMAGE_COUNT)]
    for path, pixels in zip(paths, images, strict=True):
        write_png(path, pixels)
    has_pytorch = find_spec("torch") and find_spec("transformers")
    peer_name = "stock PyTorch" if has_pytorch else "PyTorch is not installed"
    query_paths, peer_paths = cycle(paths), cycle(paths)
    yield Benchmark(
        "File to matches, API, 1 MP",
        lambda: api.query(library, next(query_paths)),
        has_pytorch and (lambda: run_pytorch_lookup(next(peer_paths))),
        peer_name,
        min_ratio=5,
        repeats=2 * IMAGE_COUNT,
    )
    if data:
        large_path = data / "dicom" / "film-jpeg2000.dcm"
        yield Benchmark(
            "File to matches, API, 14 MP JPEG 2000", lambda: api.query(library, large_path), repeats=5
        )

    image = api.open_film(paths[0])
    segmentation = pipeline.segment_image(image)
    tissue = np.argwhere(segmentation.anatomy.breast & ~segmentation.anatomy.pectoral)[:, ::-1]
    seeds = cycle(map(tuple, np.random.default_rng(0).choice(tissue, 50).tolist()))

    def search_next_seed(radius=None, **options):
        settings = SegmentationSettings(seed=next(seeds), radius=radius)
        return library.find_similar_cases(
            image, pipeline.segment_image(image, settings, segmentation), Options(**options)
        )

    peer = has_pytorch and (lambda: run_pytorch_on_crops(image.pixels, (196, 224)))
    yield Benchmark("Click to matches, API", search_next_seed, peer, peer_name, min_ratio=2, repeats=25)
    yield Benchmark(
        "Circle of 60 mm to matches, API",
        lambda: search_next_seed(150),
        peer,
        peer_name,
        min_ratio=2,
        repeats=25,
    )
    yield Benchmark(
        "Click to matches, API, `fused` features", lambda: search_next_seed(features="fused"), repeats=25
    )
    for arguments in (
        ["query", "--library", library.path],
        ["segment", "--out", temp_directory / "masks"],
        ["features"],
    ):
        command = [sys.executable, "-m", "mammoview", *arguments, paths[0]]
        yield Benchmark(
            f"`mammoview {arguments[0]}`, one image",
            lambda command=command: subprocess.run(command, check=True, capture_output=True),
            repeats=5,
        )
