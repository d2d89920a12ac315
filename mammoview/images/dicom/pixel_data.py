"""Decode one frame of DICOM pixel data without reading the other frames."""

import io
import struct
from contextlib import suppress
from typing import BinaryIO

import cv2
import imagecodecs
import numpy as np
from pydicom.dataset import Dataset
from pydicom.encaps import get_frame
from pydicom.pixels.processing import apply_color_lut
from pydicom.pixels.utils import get_j2k_parameters
from pydicom.uid import UID, JPEGTransferSyntaxes, RLELossless

from mammoview.errors import ImageError
from mammoview.images import jpeg
from mammoview.images.dicom.attributes import get_code_string, get_number, get_string, get_values
from mammoview.images.validation import TRUNCATED_FILE_MESSAGE, validate_image_size
from mammoview.values import Array

FLOAT_PIXEL_DATA_ELEMENTS = (0x0008, 0x0009)
UNDEFINED_LENGTH = 0xFFFFFFFF
LOSSY_TRANSFER_SYNTAXES = {"1.2.840.10008.1.2.4.50", "1.2.840.10008.1.2.4.51"}
CODESTREAM_HEADER_BYTES = 8192


class PixelData:
    """A pixel data element, native or encapsulated. `element` is its first 12 bytes, just read from
    `stream`.
    """

    def __init__(self, dataset: Dataset, stream: BinaryIO, element: bytes) -> None:
        self.dataset, self.stream = dataset, stream
        self.byte_order = "<" if dataset.original_encoding[1] else ">"
        is_explicit_vr = element[4:6] in (b"OB", b"OW", b"OF", b"OD", b"UN") and element[6:8] == b"\0\0"
        (self.value_length,) = struct.unpack_from(self.byte_order + "I", element, 8 if is_explicit_vr else 4)
        self.value_offset = stream.tell() - (0 if is_explicit_vr else 4)
        self.shape = int(get_number(dataset, "Rows")), int(get_number(dataset, "Columns"))
        validate_image_size(*self.shape)
        self.channel_count = int(get_number(dataset, "SamplesPerPixel", 1))
        self.bits_allocated = int(get_number(dataset, "BitsAllocated", 16))
        self.bits_stored = int(get_number(dataset, "BitsStored")) or self.bits_allocated
        if self.bits_allocated not in (8, 16, 32, 64) or self.channel_count not in (1, 3):
            raise ImageError(
                f"not a mammogram: it has {self.channel_count} samples of {self.bits_allocated} bits a pixel"
            )
        is_float = struct.unpack_from(self.byte_order + "H", element, 2)[0] in FLOAT_PIXEL_DATA_ELEMENTS
        self.dtype_kind = "f" if is_float else "i" if get_number(dataset, "PixelRepresentation") == 1 else "u"
        self.transfer_syntax = UID(get_string(dataset.file_meta, "TransferSyntaxUID"))

    def is_lossy(self) -> bool:
        """Return whether the first frame's codestream is lossy.

        Some transfer syntaxes allow both modes, and writers omit Lossy Image Compression.
        """
        if self.value_length != UNDEFINED_LENGTH:
            return False
        self.stream.seek(self.value_offset + 4)
        offset_table_length = int.from_bytes(self.stream.read(4), "little")
        self.stream.seek(self.value_offset + 8 + offset_table_length + 8)
        # A damaged frame is reported when it is decoded.
        with suppress(ImageError, IndexError, struct.error):
            return self.transfer_syntax in LOSSY_TRANSFER_SYNTAXES or jpeg.is_lossy(
                self.stream.read(CODESTREAM_HEADER_BYTES)
            )
        return False

    def read_frame(self, frame_index: int, frame_count: int, white_value: float) -> Array:
        """Return a frame's stored values as (rows, columns) or (rows, columns, channels).

        `white_value` is the stored value at the upper end of the default window, or 0 if unknown.
        """
        bits_stored = self.bits_stored
        photometric_interpretation = get_code_string(self.dataset, "PhotometricInterpretation")
        if self.value_length == UNDEFINED_LENGTH:
            samples, bits_stored = self._decode_frame(
                self._read_encapsulated_frame(frame_index, frame_count), bits_stored
            )
        else:
            samples = self._read_native_frame(
                frame_index, frame_count, bits_stored, subsampled=photometric_interpretation == "YBR_FULL_422"
            )
        if samples.shape[:2] != self.shape:
            raise ImageError(
                f"the file is damaged: its pixel data have the shape {samples.shape[:2]}, "
                f"not the size that its header states, {self.shape}"
            )
        if self.dtype_kind != "f":
            samples = _mask_unused_bits(samples, bits_stored, white_value, signed=self.dtype_kind == "i")
        if photometric_interpretation == "PALETTE COLOR":
            return apply_color_lut(samples.reshape(self.shape), self.dataset)
        # The JPEG and JPEG 2000 decoders have converted to RGB already.
        if (
            photometric_interpretation.startswith("YBR_FULL")
            and samples.ndim == 3
            and self.transfer_syntax not in JPEGTransferSyntaxes
        ):
            return samples[..., 0]
        return samples

    def _read_native_frame(
        self, frame_index: int, frame_count: int, bits_stored: int, *, subsampled: bool
    ) -> Array:
        channel_count = 2 if subsampled else self.channel_count
        dtype = np.dtype(f"{self.byte_order}{self.dtype_kind}{self.bits_allocated // 8}")
        samples = np.empty(self.shape[0] * self.shape[1] * channel_count, dtype)
        if (
            min(self.value_length, self.stream.seek(0, io.SEEK_END) - self.value_offset)
            < frame_count * samples.nbytes
        ):
            raise ImageError(TRUNCATED_FILE_MESSAGE)
        self.stream.seek(self.value_offset + frame_index * samples.nbytes)
        self.stream.readinto(samples.view("u1").data)  # type: ignore[attr-defined]
        samples = samples.astype(dtype.newbyteorder("="), copy=False)
        shift = int(get_number(self.dataset, "HighBit")) + 1 - bits_stored
        if 0 < shift <= self.bits_allocated - bits_stored:
            samples >>= shift
        if subsampled:
            return samples.reshape(-1, 4)[:, :2].reshape(self.shape)
        if get_number(self.dataset, "PlanarConfiguration") == 1 and channel_count > 1:
            return np.moveaxis(samples.reshape(channel_count, *self.shape), 0, -1)
        return samples.reshape(*self.shape, channel_count)

    def _read_encapsulated_frame(self, frame_index: int, frame_count: int) -> bytes:
        self._validate_fragments()
        self.stream.seek(self.value_offset)
        offsets = get_values(self.dataset, "ExtendedOffsetTable")
        lengths = get_values(self.dataset, "ExtendedOffsetTableLengths")
        extended_offsets = (offsets[0], lengths[0]) if offsets and lengths else None
        return get_frame(
            self.stream, frame_index, number_of_frames=frame_count, extended_offsets=extended_offsets
        )

    def _validate_fragments(self) -> None:
        """Raise `ImageError` for a truncated fragment, which JPEG 2000 would decode as a blurred image."""
        end, position = self.stream.seek(0, io.SEEK_END), self.value_offset
        while position < end:
            self.stream.seek(position)
            item = self.stream.read(8)
            if item.startswith(b"\xfe\xff\xdd\xe0"):
                return
            position += 8 + int.from_bytes(item[4:], "little")
        if position > end:
            raise ImageError(TRUNCATED_FILE_MESSAGE)

    def _decode_frame(self, data: bytes, bits_stored: int) -> tuple[Array, int]:
        """Return the samples and their bit depth. The codec is detected from `data`, since files mislabel
        it.
        """
        if data.startswith(jpeg.SOI_MARKER):
            return jpeg.decode_jpeg(data), bits_stored
        if (start := data.find(jpeg.JPEG2000_SIGNATURE, 0, 4096)) >= 0:
            columns, rows, component_count = struct.unpack_from(">II24xH", data, start + 8)
            validate_image_size(rows, columns, component_count)
            # Worker processes limit the OpenCV thread count, and the decoder follows that limit.
            samples = imagecodecs.jpeg2k_decode(data, numthreads=cv2.getNumThreads())
            return samples, int(get_j2k_parameters(data[start:]).get("precision", bits_stored))
        byte_count = self.shape[0] * self.shape[1] * self.channel_count * self.bits_allocated // 8
        if self.transfer_syntax == RLELossless:
            dtype = np.dtype(f"<{self.dtype_kind}{self.bits_allocated // 8}")
            planes = np.frombuffer(imagecodecs.dicomrle_decode(data, dtype, out=byte_count), dtype)
            return np.moveaxis(planes.reshape(self.channel_count, *self.shape), 0, -1), bits_stored
        if self.transfer_syntax.startswith("1.2.840.10008.1.2.4.11"):
            # The buffer makes the decoder reject a codestream that is larger than the header states.
            return imagecodecs.jpegxl_decode(data, out=bytearray(byte_count)), bits_stored
        encoding_name = (
            self.transfer_syntax.name
            if self.transfer_syntax.name != self.transfer_syntax
            else "a private format"
        )
        raise ImageError(
            f"its pixel data are damaged, or in an encoding that is not supported ({encoding_name})"
        )


def find_pixel_data(dataset: Dataset, stream: BinaryIO) -> PixelData | None:
    """Return the pixel data element at the position where `read_dataset` left `stream`, or None."""
    # A deflated file has been read through an inflated copy.
    inflated = getattr(dataset, "buffer", None)
    stream = getattr(inflated, "parent", stream)
    element = stream.read(12)
    return PixelData(dataset, stream, element) if len(element) == 12 else None


def _mask_unused_bits(samples: Array, bits_stored: int, white_value: float, *, signed: bool) -> Array:
    """Clear the bits above `bits_stored`, where old files embed overlays, and extend the sign.

    Bits Stored is treated as wrong, and the bits are preserved, if the window fits the unmasked values or if
    masking would cut smooth tissue into bands.
    """
    samples = samples.view(f"{'i' if signed else 'u'}{samples.itemsize}")
    unused_bits = 8 * samples.itemsize - bits_stored
    if unused_bits <= 0:
        return samples
    max_value = int(samples.max())
    if max_value >> bits_stored <= 0:
        return samples << unused_bits >> unused_bits if signed else samples
    cleared = samples << unused_bits >> unused_bits
    fits_window = white_value > 1.5 * 2**bits_stored and max_value < 2 * white_value
    return samples if fits_window or _compute_roughness(samples) < _compute_roughness(cleared) else cleared


def _compute_roughness(samples: Array) -> float:
    """Return the mean absolute difference between horizontal neighbors, in every eighth row."""
    return float(np.abs(np.diff(samples[::8].astype(float), axis=1)).sum() / samples[::8].size)
