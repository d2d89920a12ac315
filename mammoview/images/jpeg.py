"""Parse and decode baseline, 12-bit, lossless and JPEG-LS codestreams, for JPEG files and DICOM.

Pillow reads only baseline headers, so the marker segments are parsed here.
"""

import struct
from collections.abc import Iterator

import imagecodecs

from mammoview.errors import ImageError
from mammoview.images.validation import TRUNCATED_FILE_MESSAGE, validate_image_size
from mammoview.values import Array
from mammoview.values.geometry import Shape

SOI_MARKER, EOI_MARKER = b"\xff\xd8", b"\xff\xd9"
JPEG2000_SIGNATURE = b"\xff\x4f\xff\x51"
JPEG2000_COD_MARKER = 0x52
LOSSLESS_MARKER, JPEG_LS_MARKER, SOS_MARKER, EXIF_MARKER = 0xC3, 0xF7, 0xDA, 0xE1
_FRAME_MARKERS = {*range(0xC0, 0xD0), JPEG_LS_MARKER} - {0xC4, 0xC8, 0xCC}


def iter_segments(data: bytes) -> Iterator[tuple[int, int, int]]:
    """Yield the marker and payload offsets (start, end) of each segment through the first SOS (T.81 annex
    B).
    """
    position, marker = len(SOI_MARKER), 0
    while marker != SOS_MARKER:
        position = data.find(b"\xff", position)
        if position < 0 or position + 4 > len(data):
            raise ImageError(TRUNCATED_FILE_MESSAGE)
        marker, length = struct.unpack_from(">BH", data, position + 1)
        if marker in (0x00, 0xFF):
            position += 1
            continue
        yield marker, position + 4, position + 2 + length
        position += 2 + length


def parse_frame_header(data: bytes) -> tuple[int, Shape]:
    """Return the SOF marker, which names the coding process, and the shape. Raises `ImageError` if too
    large.
    """
    for marker, start, _ in iter_segments(data):
        if marker in _FRAME_MARKERS:
            rows, columns, component_count = struct.unpack_from(">HHB", data, start + 1)
            validate_image_size(rows, columns, component_count)
            return marker, (rows, columns)
    raise ImageError("the JPEG data are damaged: they describe no frame")


def is_lossy(data: bytes) -> bool:
    """Return whether a JPEG or JPEG 2000 codestream is lossy, from its header. False for other data."""
    if data.startswith(SOI_MARKER):
        if (process := parse_frame_header(data)[0]) != JPEG_LS_MARKER:
            return process != LOSSLESS_MARKER
        # NEAR, the error allowed, follows the scan's components (ITU-T T.87, C.2.3).
        *_, (_, scan_offset, _) = iter_segments(data)
        return data[scan_offset + 1 + 2 * data[scan_offset]] > 0
    if (codestream_offset := data.find(JPEG2000_SIGNATURE)) < 0:
        return False
    # The tenth byte of the coding style names the wavelet, and 0 is the irreversible one (T.800, A.6.1).
    data = data[codestream_offset:]
    return next(
        (data[start + 9] == 0 for marker, start, _ in iter_segments(data) if marker == JPEG2000_COD_MARKER),
        False,
    )


def decode_jpeg(data: bytes) -> Array:
    """Return the samples as (rows, columns) or (rows, columns, channels). Raises `ImageError` if
    truncated.
    """
    process = parse_frame_header(data)[0]
    # libjpeg fills the missing part of a truncated scan with gray and reports success.
    *_, (_, _, scan_offset) = iter_segments(data)
    if data.rfind(EOI_MARKER) < scan_offset:
        raise ImageError(TRUNCATED_FILE_MESSAGE)
    if process == JPEG_LS_MARKER:
        return imagecodecs.jpegls_decode(data)
    try:
        return imagecodecs.jpeg8_decode(data)
    except imagecodecs.Jpeg8Error:
        if process != LOSSLESS_MARKER:
            raise
        # Some modalities write Huffman tables that libjpeg rejects.
        return imagecodecs.jpegsof3_decode(data)
