"""Benchmark DICOM decoding against pydicom's plugins, and resampling to the working grid.

The peers are python-gdcm, and pylibjpeg with pylibjpeg-openjpeg. Each installed plugin gets a row.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pydicom
from pydicom import uid
from pydicom.pixels import apply_voi_lut, get_decoder, pixel_array
from skimage.transform import resize

from benchmarks.harness import Benchmark
from mammoview.images.readers import read_mammogram
from mammoview.images.studies import find_studies
from mammoview.images.working_image import to_working_image
from tests.images.dicom_files import generate_tissue, write_dicom

NAME_AND_MIN_RATIO_BY_SYNTAX = {
    uid.JPEGLosslessSV1: ("lossless JPEG", 2.0),
    uid.JPEG2000Lossless: ("JPEG 2000", 1.3),
}
REAL_FILE_SYNTAXES = {"ge-rmlo-sigmoid.dcm": uid.JPEGLosslessSV1, "film-jpeg2000.dcm": uid.JPEG2000Lossless}


def ensure_large_dicom(temp_directory: Path, syntax: uid.UID = uid.ExplicitVRLittleEndian) -> Path:
    """Return the path of a 4096 x 3328 image at 0.07 mm, writing it if it is missing."""
    path = temp_directory / f"large-{syntax.keyword}.dcm"
    if not path.exists():
        view = {"ImageLaterality": "L", "ViewPosition": "CC", "PatientOrientation": ["A", "R"]}
        write_dicom(path, generate_tissue(4096, 3328), syntax, ImagerPixelSpacing=[0.07, 0.07], **view)
    return path


def create_benchmarks(data: Path | None, temp_directory: Path) -> Iterator[Benchmark]:
    """Yield the decoding, study discovery and resampling benchmarks."""
    files = [
        ("generated", ensure_large_dicom(temp_directory, syntax), syntax)
        for syntax in NAME_AND_MIN_RATIO_BY_SYNTAX
    ]
    files += [("real", data / "dicom" / name, syntax) for name, syntax in REAL_FILE_SYNTAXES.items() if data]
    for origin, path, syntax in files:
        encoding, min_ratio = NAME_AND_MIN_RATIO_BY_SYNTAX[syntax]
        name, plugins = f"DICOM to pixels, {encoding}, {origin}", get_decoder(syntax).available_plugins
        for plugin in plugins:
            peer = partial(pixel_array, path, decoding_plugin=plugin)
            yield Benchmark(
                name, partial(read_mammogram, path), peer, f"pydicom with {plugin}", min_ratio, repeats=5
            )
        if not plugins:
            yield Benchmark(name, partial(read_mammogram, path))

    studies_directory = temp_directory / "archive"
    for index in range(400):
        exam = {"PatientID": f"P{index // 8 + 1}", "StudyInstanceUID": f"1.{index // 4}"}
        write_dicom(
            studies_directory / f"{index}.dcm", ImageLaterality="LR"[index % 2], ViewPosition="CC", **exam
        )
    yield Benchmark("400 files into studies", partial(find_studies, [studies_directory]))

    path = ensure_large_dicom(temp_directory)
    mammogram, dataset = read_mammogram(path), pydicom.dcmread(path)
    shape = to_working_image(mammogram).pixels.shape
    yield Benchmark(
        "14 megapixels to the working grid",
        partial(to_working_image, mammogram),
        lambda: resize(apply_voi_lut(mammogram.pixels, dataset), shape, anti_aliasing=True),
        "pydicom and scikit-image",
        min_ratio=2.0,
        repeats=5,
    )
