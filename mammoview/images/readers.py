"""Read a file into a `Mammogram`. The format is detected from the content, never from the name.

`read_mammogram` runs these steps once, in this order, for every format:

1. Parse the header and decode one frame (`dicom.reader`, `raster_formats`).
2. Reduce the samples to one channel of at most 16 bits, and apply any shutter (`pixel_conversion`).
3. Select the default window (`default_window`).
4. Render a thumbnail (`grayscale`), and invert the image if it is a negative (`polarity`).
5. Infer a missing orientation from the same thumbnail (`orientation_inference`).
"""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import BinaryIO

from mammoview.errors import ImageError, is_out_of_memory
from mammoview.images import mias_names, zip_archives
from mammoview.images.decoded_frame import ImageFile
from mammoview.images.default_window import ensure_usable_window
from mammoview.images.grayscale import render_thumbnail
from mammoview.images.orientation_inference import is_orientation_unknown, orient_by_thumbnail
from mammoview.images.pixel_conversion import mask_as_padding, reduce_to_16_bits, to_single_channel
from mammoview.images.polarity import invert_polarity, is_negative_image
from mammoview.images.raster_formats import detect_raster_format
from mammoview.images.validation import NotAnImageError, ZipArchiveError
from mammoview.values import Array
from mammoview.values.image import GrayscaleTransform, ImageHeader, ImageKind, Mammogram


def read_mammogram(path: str | PathLike[str], *, frame: int = 0) -> Mammogram:
    """Decode the zero-based `frame` as an upright positive. `path` may be a zip with exactly one image.

    Every failure raises an `ImageError` that names the cause.
    """
    try:
        with translate_decoder_errors(), open_file(Path(path)) as stream:
            return _read_corrected_frame(_create_reader(stream, _header_from_path(Path(path))), frame)
    except ZipArchiveError:
        return read_mammogram(_find_single_zip_image(Path(path)), frame=frame)


def _read_corrected_frame(image_file: ImageFile, frame: int) -> Mammogram:
    """Return a frame with its polarity corrected and, if the header states none, its orientation inferred."""
    mammogram, thumbnail = _correct_polarity(_read_frame(image_file, frame))
    if not is_orientation_unknown(mammogram.header):
        return mammogram
    # All slices of a stack must have one orientation, and the middle slice shows the most tissue.
    middle_frame = image_file.header.frame_count // 2
    if frame != middle_frame:
        _, thumbnail = _correct_polarity(_read_frame(image_file, middle_frame))
    return orient_by_thumbnail(mammogram, thumbnail)


def _read_frame(image_file: ImageFile, frame: int) -> Mammogram:
    """Decode a frame, reduce it to one channel of at most 16 bits, apply any shutter and select a window."""
    frame_count = image_file.header.frame_count
    if not 0 <= frame < frame_count:
        raise ImageError(f"there is no frame {frame + 1}: the image has {frame_count}")
    decoded = image_file.decode_frame(frame)
    pixels, grayscale = reduce_to_16_bits(to_single_channel(decoded.samples), decoded.grayscale)
    unshuttered_pixels = None
    if decoded.shutter_mask is not None:
        unshuttered_pixels = pixels
        pixels, grayscale = mask_as_padding(pixels, grayscale, decoded.shutter_mask)
    # The outer slices of a stack may be blank. Testing every 16th row first avoids a full scan.
    is_slice = frame_count > 1 or image_file.header.kind is ImageKind.TOMOSYNTHESIS
    if not is_slice and pixels[::16].min() == pixels[::16].max() and pixels.min() == pixels.max():
        raise ImageError(f"the image is blank: every pixel has the same value, {pixels[0, 0]}")
    grayscale = ensure_usable_window(
        grayscale, pixels, bits=decoded.bits_stored, zero_exposure_value=decoded.zero_exposure_value
    )
    return Mammogram(
        decoded.header,
        pixels,
        decoded.orientation,
        grayscale=grayscale,
        frame_index=frame,
        overlay_planes=decoded.overlay_planes,
        unshuttered_pixels=unshuttered_pixels,
    )


def _correct_polarity(mammogram: Mammogram) -> tuple[Mammogram, Array]:
    """Return `mammogram` as a positive, and the thumbnail of that positive."""
    thumbnail = render_thumbnail(mammogram)
    # A subtraction image has an arbitrary background level and almost no tissue.
    if mammogram.header.kind is ImageKind.SUBTRACTION or not is_negative_image(thumbnail):
        return mammogram, thumbnail
    positive = invert_polarity(mammogram)
    return positive, render_thumbnail(positive)


def read_uncorrected_mammogram(path: Path, frame: int) -> Mammogram:
    """Decode a frame like `read_mammogram`, but with only the polarity and orientation that the file
    states.
    """
    with translate_decoder_errors(), open_file(path) as stream:
        return _read_frame(_create_reader(stream, _header_from_path(path)), frame)


def decode_mammogram(data: bytes, name: str) -> Mammogram:
    """Decode the first frame of an in-memory file, like `read_mammogram`."""
    with translate_decoder_errors():
        return _read_corrected_frame(
            _create_reader(io.BytesIO(data), ImageHeader(get_image_name(Path(name)))), 0
        )


def read_header(path: str | PathLike[str]) -> ImageHeader:
    """Return the header of an image file without decoding its pixels. Raises `ImageError`."""
    with translate_decoder_errors(), open_file(Path(path)) as stream:
        return read_stream_header(stream, Path(path))


def read_stream_header(stream: BinaryIO, path: Path) -> ImageHeader:
    """Return the header of the image file that is open as `stream`. Raises `ImageError`."""
    with translate_decoder_errors():
        return _create_reader(stream, _header_from_path(path)).header


def mammogram_from_pixels(pixels: Array, header: ImageHeader, *, digest: str | None = None) -> Mammogram:
    """Return a `Mammogram` for an upright array in which tissue is bright."""
    pixels, grayscale = reduce_to_16_bits(to_single_channel(pixels), GrayscaleTransform(windows=()))
    grayscale = GrayscaleTransform() if pixels.dtype == "u1" else ensure_usable_window(grayscale, pixels)
    header = mias_names.add_mias_metadata(replace(header, shape=pixels.shape))
    return Mammogram(header, pixels, digest=digest, grayscale=grayscale)


def get_image_name(path: Path) -> str:
    """Return the file name without its extension."""
    # DICOM files are often named by their UID, whose last component is not an extension.
    return path.name if path.suffix[1:].isdigit() else path.stem


def is_dicom(signature: bytes) -> bool:
    """Return whether `signature` has the DICM prefix or, without a preamble, a first tag of group 2 or 8."""
    return signature[128:132] == b"DICM" or bool(
        re.match(rb"(?s)[\x02\x08]\x00.\x00|\x00\x08\x00.[A-Z]{2}", signature)
    )


@contextmanager
def translate_decoder_errors() -> Iterator[None]:
    """Convert any exception to an `ImageError` without its message, which may quote patient details."""
    try:
        yield
    except ImageError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise ImageError("there is not enough memory to open the image") from None
        if isinstance(error, OSError) and error.strerror:
            raise ImageError(f"the file cannot be read: {error.strerror.lower()}") from None
        raise ImageError("the file is damaged or truncated, and cannot be decoded") from None


def open_file(path: Path) -> BinaryIO:
    """Open a regular file or a zip member for binary reading."""
    if not path.is_file():
        if path.exists():
            raise NotAnImageError(
                "it is a folder, not an image" if path.is_dir() else "it is not a regular file"
            )
        if archive := zip_archives.find_containing_zip(path):
            return zip_archives.open_member(archive, path)
    return path.open("rb")


def _find_single_zip_image(archive: Path) -> Path:
    images = []
    with translate_decoder_errors(), zip_archives.ZipReader(archive) as zip_reader:
        for member in zip_reader.members:
            with suppress(NotAnImageError), zip_reader.open_member(member) as stream:
                read_stream_header(stream, member)
                images.append(member)
            if len(images) > 1:
                raise ImageError("the zip holds several images: name one, as in study.zip/DICOM/IM1")
    if not images:
        raise NotAnImageError("the zip holds no images")
    return images[0]


def _header_from_path(path: Path) -> ImageHeader:
    return ImageHeader(get_image_name(path), path)


def _create_reader(stream: BinaryIO, header: ImageHeader) -> ImageFile:
    signature = stream.read(132)
    stream.seek(0)
    if not signature:
        raise NotAnImageError("the file is empty")
    # Test for zip first: a member's DICM prefix may lie at offset 128 of the zip.
    if signature.startswith(b"PK\x03\x04"):
        raise ZipArchiveError("it is a zip, not an image")
    if is_dicom(signature):
        from mammoview.images.dicom.reader import DicomFile

        return DicomFile(stream, header)
    if raster_format := detect_raster_format(signature):
        return raster_format(stream, header)
    raise NotAnImageError("not an image in a known format (DICOM, PGM, PNG, JPEG or TIFF)")
