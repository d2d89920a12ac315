"""An image at its source resolution and bit depth, in lossless tiles so that a crop is read alone."""

import json
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from mammoview.store import hdf
from mammoview.store.library_directory import IMAGE_FORMAT_VERSION
from mammoview.values import Array, Mask
from mammoview.values.geometry import Circle, Grid, Orientation, Shape
from mammoview.values.image import GrayscaleTransform, VoiWindow

TILE_DIRECTORY = "pixels"
TILE_FILE_NAME_PATTERN = re.compile(r"[0-9a-f]{16}\.h5")
TILE_SIZE = 256
_BLANK_TILE, _OMITTED_TILE = 0, -1
"""Sentinel tile lengths: outside the breast, and far from every lesion."""

PixelBox = tuple[int, int, int, int]
"""Top, left, bottom and right in stored pixels, the last two exclusive."""


@dataclass(frozen=True, eq=False)
class TileLayout:
    """The geometry and grayscale metadata needed to display tiles."""

    grid: Grid
    grayscale: GrayscaleTransform
    dtype: np.dtype
    background_value: int
    """The stored value outside the breast. The default window shows it as black."""
    spacing_mm: tuple[float, float]
    """(row spacing, column spacing) of the stored pixels."""
    is_lossy: bool = False

    @property
    def tile_counts(self) -> Shape:
        """The number of tile rows and tile columns."""
        rows, columns = self.grid.stored_shape
        return -(-rows // TILE_SIZE), -(-columns // TILE_SIZE)


@dataclass(frozen=True, eq=False)
class TiledImage:
    """Compressed tiles of stored pixels, with their index."""

    layout: TileLayout
    tile_index: Array
    """(tile rows, tile columns, 3): each tile's start in `content`, its length and its CRC-32."""
    content: Any
    """The tiles' bytes: an array, or the dataset of an open file."""

    @staticmethod
    def from_pixels(
        pixels: Array, layout: TileLayout, breast: Mask, lesion_circles: Collection[Circle] | None = None
    ) -> TiledImage:
        """Tile the stored `pixels`, blanking those outside `breast`.

        `breast` and `lesion_circles` are on the working grid. If `lesion_circles` is not None, only the tiles
        that overlap their bounding squares are stored.
        """
        tile_mask = np.full(layout.tile_counts, lesion_circles is None)
        for circle in lesion_circles or ():
            tile_mask[_get_tile_slices(circle_to_stored_box(circle, layout.grid))] = True
        return _pack_tiles(pixels, layout, breast, tile_mask)

    @property
    def is_complete(self) -> bool:
        """Whether no tile of the breast was omitted."""
        return bool((self.tile_index[..., 1] != _OMITTED_TILE).all())

    def covers_box(self, box: PixelBox) -> bool:
        """Return whether no tile that overlaps `box` was omitted."""
        return bool((self.tile_index[_get_tile_slices(box)][..., 1] != _OMITTED_TILE).all())

    def read_pixels(self, box: PixelBox | None = None) -> Array:
        """Return the stored pixels in `box`, or the whole image if it is None.

        Omitted tiles and pixels outside the image have the background value.
        """
        rows, columns = self.layout.grid.stored_shape
        top, left, bottom, right = box = box or (0, 0, rows, columns)
        pixels = np.full((bottom - top, right - left), self.layout.background_value, self.layout.dtype)
        tile_rows, tile_columns = (
            range(*span.indices(tile_count))
            for span, tile_count in zip(_get_tile_slices(box), self.tile_index.shape[:2], strict=True)
        )
        for i, j in product(tile_rows, tile_columns):
            start, length, checksum = self.tile_index[i, j].tolist()
            if length in (_BLANK_TILE, _OMITTED_TILE):
                continue
            packed = self._read_verified_tile(start, length, checksum)
            y, x = i * TILE_SIZE, j * TILE_SIZE
            tile = _decode_tile(
                packed, (min(TILE_SIZE, rows - y), min(TILE_SIZE, columns - x)), self.layout.dtype
            )
            overlap = tile[max(top - y, 0) : bottom - y, max(left - x, 0) : right - x]
            y, x = max(y - top, 0), max(x - left, 0)
            pixels[y : y + overlap.shape[0], x : x + overlap.shape[1]] = overlap
        return pixels

    def verify_checksums(self) -> None:
        """Raise ValueError if any tile fails its checksum."""
        for start, length, checksum in self.tile_index.reshape(-1, 3).tolist():
            if length > 0:
                self._read_verified_tile(start, length, checksum)

    def _read_verified_tile(self, start: int, length: int, checksum: int) -> bytes:
        packed: bytes = self.content[start : start + length].tobytes()
        if zlib.crc32(packed) != checksum:
            raise ValueError(f"checksum mismatch in the tile at byte {start}")
        return packed

    def apply_breast_mask(self, breast: Mask) -> TiledImage:
        """Return a copy that is blank outside `breast`, a mask on the working grid."""
        return _pack_tiles(self.read_pixels(), self.layout, breast, self.tile_index[..., 1] != _OMITTED_TILE)


def circle_to_stored_box(circle: Circle, grid: Grid) -> PixelBox:
    """Return the stored-pixel bounding square of a working-grid `circle`.

    The box may extend beyond the image.
    """
    corners = [
        grid.point_to_stored((circle.x + offset, circle.y + offset))
        for offset in (-circle.radius, circle.radius)
    ]
    (left, right), (top, bottom) = (
        sorted(round(coordinate) for coordinate in pair) for pair in zip(*corners, strict=True)
    )
    return top, left, bottom + 1, right + 1


def get_tiles_path(library_path: Path, image_id: str) -> Path:
    """Return the path of an image's tile file, which need not exist."""
    return library_path / TILE_DIRECTORY / f"{image_id}.h5"


def list_tile_files(library_path: Path) -> dict[str, Path]:
    """Return the library's tile files by image id."""
    return {
        path.stem: path
        for path in library_path.glob(f"{TILE_DIRECTORY}/*")
        if TILE_FILE_NAME_PATTERN.fullmatch(path.name)
    }


def write_tiles(path: Path, tiled_image: TiledImage) -> None:
    """Write `tiled_image` atomically."""
    layout = tiled_image.layout
    grayscale, grid, orientation = layout.grayscale, layout.grid, layout.grid.orientation
    window_luts = {f"window-{i}": window.lut for i, window in enumerate(grayscale.windows)}
    tables = {"index": tiled_image.tile_index, "modality": grayscale.modality_lut} | window_luts
    arrays = {name: array for name, array in tables.items() if array is not None}
    metadata = {
        "grid": [
            grid.stored_shape,
            grid.shape,
            [orientation.transpose, orientation.flip_rows, orientation.flip_columns],
        ],
        "greys": {
            "slope": grayscale.slope,
            "intercept": grayscale.intercept,
            "inverted": grayscale.is_inverted,
            "padding": grayscale.padding_range,
        },
        "windows": [
            (window.name, window.center, window.width, window.function) for window in grayscale.windows
        ],
        "dtype": layout.dtype.str,
        "blank": layout.background_value,
        "pixel_mm": layout.spacing_mm,
        "lossy": layout.is_lossy,
        "crc32": {name: hdf.compute_checksum(array) for name, array in arrays.items()},
    }
    header = json.dumps(metadata, default=lambda scalar: scalar.item()).encode()
    hdf.write_hdf5(path, header, arrays | {"tiles": tiled_image.content}, format_version=IMAGE_FORMAT_VERSION)


@contextmanager
def open_tiles(path: Path) -> Iterator[TiledImage]:
    """Open a tile file, whose tiles are readable within the block.

    Raises as `hdf.open_hdf5` does, also for a tile that fails its checksum within the block.
    """
    with hdf.open_hdf5(path) as file:
        metadata = json.loads(hdf.read_header(file))
        arrays = {name: file[name][...] for name in metadata["crc32"]}
        if any(
            hdf.compute_checksum(arrays[name]) != expected for name, expected in metadata["crc32"].items()
        ):
            raise ValueError(f"checksum mismatch in the tile index or a lookup table of {path}")
        windows = tuple(
            VoiWindow(name, center, width, function, arrays.get(f"window-{i}"))
            for i, (name, center, width, function) in enumerate(metadata["windows"])
        )
        transform = metadata["greys"]
        grayscale = GrayscaleTransform(
            windows=windows,
            slope=transform["slope"],
            intercept=transform["intercept"],
            modality_lut=arrays.get("modality"),
            is_inverted=transform["inverted"],
            padding_range=transform["padding"] and tuple(transform["padding"]),
        )
        stored_shape, shape, (transpose, flip_rows, flip_columns) = metadata["grid"]
        orientation = Orientation(transpose=transpose, flip_rows=flip_rows, flip_columns=flip_columns)
        grid = Grid(tuple(stored_shape), tuple(shape), orientation)
        layout = TileLayout(
            grid,
            grayscale,
            np.dtype(metadata["dtype"]),
            metadata["blank"],
            tuple(metadata["pixel_mm"]),
            metadata["lossy"],
        )
        yield TiledImage(layout, arrays["index"], file["tiles"])


def _get_tile_slices(box: PixelBox) -> tuple[slice, slice]:
    top, left, bottom, right = (max(edge, 0) for edge in box)
    return slice(top // TILE_SIZE, -(-bottom // TILE_SIZE)), slice(left // TILE_SIZE, -(-right // TILE_SIZE))


def _pack_tiles(pixels: Array, layout: TileLayout, breast: Mask, tile_mask: Mask) -> TiledImage:
    stored_breast = layout.grid.mask_to_stored(breast)
    index = np.zeros((*layout.tile_counts, 3), np.int64)
    content = bytearray()
    for i, j in np.ndindex(layout.tile_counts):
        tile_slices = np.s_[i * TILE_SIZE : (i + 1) * TILE_SIZE, j * TILE_SIZE : (j + 1) * TILE_SIZE]
        if not stored_breast[tile_slices].any():
            continue
        if tile_mask[i, j]:
            packed = _encode_tile(
                np.where(
                    stored_breast[tile_slices],
                    pixels[tile_slices],
                    layout.dtype.type(layout.background_value),
                )
            )
            index[i, j] = len(content), len(packed), zlib.crc32(packed)
            content += packed
        else:
            index[i, j, 1] = _OMITTED_TILE
    return TiledImage(layout, index, np.frombuffer(content, np.uint8))


def _encode_tile(tile: Array) -> bytes:
    """Compress a tile: vertical differences, zigzag coding, byte planes, then Zstandard.

    Zigzag coding leaves the high bytes of small differences zero.
    """
    from imagecodecs import zstd_encode

    item_size = tile.itemsize
    deltas = tile.astype(f"<i{item_size}", order="C")
    deltas[1:] -= deltas[:-1].copy()
    zigzag = (deltas << 1) ^ (deltas >> (8 * item_size - 1))
    return bytes(zstd_encode(zigzag.view(np.uint8).reshape(-1, item_size).T.tobytes(), level=1))


def _decode_tile(packed: bytes, shape: Shape, dtype: np.dtype) -> Array:
    from imagecodecs import zstd_decode

    planes = np.frombuffer(zstd_decode(packed), np.uint8).reshape(dtype.itemsize, *shape)
    zigzag = planes[0].astype(f"u{dtype.itemsize}")
    for byte_index, plane in enumerate(planes[1:], start=1):
        zigzag |= plane.astype(zigzag.dtype) << 8 * byte_index
    deltas = (zigzag >> 1) ^ -(zigzag & 1)
    return np.cumsum(deltas, axis=0, dtype=deltas.dtype).astype(dtype)
