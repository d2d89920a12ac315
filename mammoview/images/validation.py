"""Size limits and error types that apply to every image format."""

import zlib

from mammoview.errors import ImageError

MAX_MEGAPIXELS = 150
MAX_DIMENSION = 32_000
MAX_SAMPLES_PER_PIXEL = 4
MAX_DECOMPRESSED_BYTES = 2 * 10**9
_MAX_FRAME_BYTES = 2 * MAX_MEGAPIXELS * 10**6 + 10**7
"""The largest 16-bit frame with its header, which may be compressed by any ratio."""
_MAX_COMPRESSION_RATIO = 30
_INFLATE_CHUNK_BYTES = 2**14
TRUNCATED_FILE_MESSAGE = "the file is truncated: it ends before its pixel data do"
INCOMPLETE_MARKER_SUFFIX = ".incomplete.txt"
"""File name suffix of the marker that exists beside a study until its retrieval is complete."""


class NotAnImageError(ImageError):
    """A file of another type, which a directory scan skips without an error."""


class ZipArchiveError(NotAnImageError):
    """A zip, which may contain images."""


class AnnotationFileError(NotAnImageError):
    """A presentation state or a structured report, which may contain annotations."""


class DicomDirError(NotAnImageError):
    """A DICOMDIR."""

    referenced_files: list[str]
    """The listed paths, relative to the DICOMDIR's directory."""


def validate_image_size(rows: int, columns: int, samples_per_pixel: int = 1) -> None:
    """Raise `ImageError` if a header's dimensions are empty or exceed the limits. Call before decoding."""
    if rows < 1 or columns < 1:
        raise ImageError(f"the image is empty: its header states {rows} rows and {columns} columns")
    if rows * columns > MAX_MEGAPIXELS * 1_000_000 or max(rows, columns) > MAX_DIMENSION:
        raise ImageError(
            f"the image is too large: {columns} x {rows} pixels, where the limit is "
            f"{MAX_MEGAPIXELS} megapixels and {MAX_DIMENSION} pixels a side"
        )
    if samples_per_pixel > MAX_SAMPLES_PER_PIXEL:
        raise ImageError(
            f"the image has {samples_per_pixel} samples a pixel, where the limit is {MAX_SAMPLES_PER_PIXEL}"
        )


def check_decompressed_size(compressed_bytes: int, decompressed_bytes: int) -> None:
    """Raise `ImageError` for a decompression bomb: larger than any frame, at a ratio that no image has."""
    limit = min(max(_MAX_COMPRESSION_RATIO * compressed_bytes, _MAX_FRAME_BYTES), MAX_DECOMPRESSED_BYTES)
    if decompressed_bytes > limit:
        raise ImageError(
            f"the file is too large: its {compressed_bytes / 1e6:,.1f} MB decompress to more than the limit "
            f"of {limit / 1e6:,.0f} MB"
        )


def check_deflate_stream(data: bytes | memoryview) -> None:
    """Apply `check_decompressed_size` to a raw deflate stream, inflating at most 17 MB at a time."""
    decompressor, decompressed_bytes = zlib.decompressobj(-zlib.MAX_WBITS), 0
    for start in range(0, len(data), _INFLATE_CHUNK_BYTES):
        decompressed_bytes += len(decompressor.decompress(data[start : start + _INFLATE_CHUNK_BYTES]))
        check_decompressed_size(len(data), decompressed_bytes)
        if decompressor.eof:
            break
