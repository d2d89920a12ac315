"""Decoders for PGM, PNG, JPEG and TIFF. Each reads the header on construction and pixels on demand."""

import logging
import re
from dataclasses import replace
from typing import BinaryIO

import imagecodecs
import numpy as np

from mammoview.errors import ImageError
from mammoview.images import jpeg, mias_names
from mammoview.images.decoded_frame import DecodedFrame
from mammoview.images.orientation import EXIF_ORIENTATIONS
from mammoview.images.validation import TRUNCATED_FILE_MESSAGE, validate_image_size
from mammoview.values import Array
from mammoview.values.geometry import Orientation, Shape
from mammoview.values.image import GrayscaleTransform, ImageHeader, VoiWindow

ORIENTATION_TAG = 274

# Their log messages quote file names and text chunks, which may identify a patient.
for _library in ("tifffile", "imagecodecs"):
    logging.getLogger(_library).setLevel(logging.CRITICAL + 1)


class RasterFile:
    """Base class of the non-DICOM formats. Their resolution tags describe a printer or screen, and are
    ignored.
    """

    def __init__(self, stream: BinaryIO, header: ImageHeader) -> None:
        self.stream = stream
        self.header = header
        self.grayscale = GrayscaleTransform(windows=())
        self.orientation = Orientation()
        shape = self.read_header()
        validate_image_size(*shape)
        self.header = mias_names.add_mias_metadata(replace(self.header, shape=shape))

    def read_header(self) -> Shape:
        """Parse the header, update `header`, `grayscale` and `orientation`, and return (rows, columns)."""
        raise NotImplementedError

    def read_samples(self, frame: int) -> Array:
        """Return the samples of `frame` as (rows, columns) or (rows, columns, channels)."""
        raise NotImplementedError

    def decode_frame(self, frame: int) -> DecodedFrame:
        return DecodedFrame(self.header, self.read_samples(frame), self.orientation, self.grayscale)


class NetpbmFile(RasterFile):
    """A PGM or PPM file. Pillow parses only the header, because it rescales samples of unusual bit depth."""

    def read_header(self) -> Shape:
        from PIL.PpmImagePlugin import PpmImageFile

        image = PpmImageFile(self.stream)
        decoder, _, self.data_offset, layout = image.tile[0]
        self.is_plain_text = decoder == "ppm_plain"
        self.max_value = layout[1] if isinstance(layout, tuple) else 65535 if image.mode == "I" else 255
        self.shape = image.height, image.width, len(image.getbands())
        if self.max_value not in (255, 65535):
            self.grayscale = GrayscaleTransform(
                (VoiWindow("Full range", self.max_value / 2, self.max_value),)
            )
        return image.height, image.width

    def read_samples(self, frame: int) -> Array:
        self.stream.seek(self.data_offset)
        sample_count, dtype = int(np.prod(self.shape)), np.dtype("u1" if self.max_value < 256 else ">u2")
        if self.is_plain_text:
            text = re.sub(rb"#[^\r\n]*", b"", self.stream.read())
            samples = np.fromstring(text, dtype.newbyteorder("="), sep=" ")[:sample_count]
        else:
            samples = np.empty(sample_count, dtype)
            samples = samples[: self.stream.readinto(samples.data) // dtype.itemsize]  # type: ignore[attr-defined]
        if samples.size < sample_count:
            raise ImageError(TRUNCATED_FILE_MESSAGE)
        return samples.astype(dtype.newbyteorder("="), copy=False).reshape(self.shape)


class PngFile(RasterFile):
    """An 8- or 16-bit PNG file."""

    def read_header(self) -> Shape:
        from PIL.PngImagePlugin import PngImageFile

        image = PngImageFile(self.stream)
        return image.height, image.width

    def read_samples(self, frame: int) -> Array:
        self.stream.seek(0)
        data = self.stream.read()
        if data.rfind(b"IEND") < 0:
            raise ImageError(TRUNCATED_FILE_MESSAGE)
        return imagecodecs.png_decode(data)


class JpegFile(RasterFile):
    """A JPEG file, with its Exif orientation."""

    def read_header(self) -> Shape:
        self.data = self.stream.read()
        self.header = replace(self.header, is_lossy=jpeg.is_lossy(self.data))
        for marker, start, end in jpeg.iter_segments(self.data):
            if marker == jpeg.EXIF_MARKER and self.data.startswith(b"Exif", start):
                from PIL.Image import Exif

                exif = Exif()
                exif.load(self.data[start:end])
                self.orientation = EXIF_ORIENTATIONS.get(exif.get(ORIENTATION_TAG, 1), Orientation())
        return jpeg.parse_frame_header(self.data)[1]

    def read_samples(self, frame: int) -> Array:
        return jpeg.decode_jpeg(self.data)


class TiffFile(RasterFile):
    """A TIFF file. The pages of the largest size are its frames."""

    def read_header(self) -> Shape:
        import tifffile

        self.file = tifffile.TiffFile(self.stream)
        pages = [page.aspage() for page in self.file.pages]
        if not pages:
            raise ImageError(TRUNCATED_FILE_MESSAGE)
        # Pages of another size are thumbnails.
        largest_page = max(pages, key=lambda page: page.size)
        self.pages = [page for page in pages if page.shape == largest_page.shape]
        validate_image_size(
            largest_page.imagelength,
            largest_page.imagewidth,
            largest_page.samplesperpixel * largest_page.imagedepth,
        )
        if largest_page.is_tiled:
            validate_image_size(
                largest_page.tilelength,
                largest_page.tilewidth,
                largest_page.samplesperpixel * largest_page.tiledepth,
            )
        is_lossy = largest_page.compression in (tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG)
        self.header = replace(self.header, frame_count=len(self.pages), is_lossy=is_lossy)
        self.orientation = EXIF_ORIENTATIONS.get(largest_page.tags.valueof(ORIENTATION_TAG, 1), Orientation())
        self.grayscale = GrayscaleTransform(
            windows=(), is_inverted=largest_page.photometric == tifffile.PHOTOMETRIC.MINISWHITE
        )
        self.palette = (
            largest_page.colormap if largest_page.photometric == tifffile.PHOTOMETRIC.PALETTE else None
        )
        return largest_page.imagelength, largest_page.imagewidth

    def read_samples(self, frame: int) -> Array:
        page = self.pages[frame]
        if (
            max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=False)))
            > self.file.filehandle.size
        ):
            raise ImageError(TRUNCATED_FILE_MESSAGE)
        samples = page.asarray()
        if self.palette is not None:
            return self.palette.T[samples]
        return np.moveaxis(samples, 0, -1) if page.axes.startswith("S") else samples


def detect_raster_format(signature: bytes) -> type[RasterFile] | None:
    """Return the decoder class for a file that starts with `signature`, or None."""
    if re.match(rb"P[2356]\s*(#|\s\d+\s+[\d#])", signature):
        return NetpbmFile
    if signature.startswith(b"\x89PNG\r\n\x1a\n"):
        return PngFile
    if signature.startswith(jpeg.SOI_MARKER + b"\xff"):
        return JpegFile
    return TiffFile if signature[:4] in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+") else None
