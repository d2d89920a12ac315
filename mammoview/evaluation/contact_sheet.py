"""Contact sheets of segmentation outlines, with the images that have quality warnings first."""

import math
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mammoview.segmentation.masks import as_uint8, compute_bounding_box, find_outer_contours
from mammoview.segmentation.quality_checks import get_breast_warning, get_pectoral_warning
from mammoview.values import Array, Mask
from mammoview.values.segmentation import Anatomy, Segmentation

TILE_SIZE_PX = 240
TILES_PER_PAGE = 400
_CAPTION_HEIGHT_PX = 58
_BREAST_COLOR, _PECTORAL_COLOR, _REGION_COLOR, _WARNING_COLOR = (
    (86, 180, 233),
    (31, 199, 154),
    (240, 228, 66),
    (230, 159, 0),
)
_IMPLANT_COLOR = (204, 121, 167)


@dataclass(frozen=True, eq=False)
class ContactSheetTile:
    """One image's name, RGB thumbnail and quality warnings."""

    name: str
    thumbnail: Array
    quality_warnings: tuple[str, ...]


def collect_quality_warnings(anatomy: Anatomy, view: str | None = None) -> tuple[str, ...]:
    """Return the warnings of the breast and pectoral quality checks for a stored anatomy."""
    if anatomy.extent == "crop":
        return ()
    quality_warnings = (
        get_breast_warning(anatomy.breast, anatomy.chest_wall),
        get_pectoral_warning(anatomy.pixels, anatomy.breast, anatomy.pectoral, anatomy.chest_wall, view),
    )
    return tuple(filter(None, quality_warnings))


def render_outline_thumbnail(
    anatomy: Anatomy, size: int = TILE_SIZE_PX, *, pixels: Array | None = None, region: Mask | None = None
) -> Array:
    """Return a (size, size, 3) uint8 RGB thumbnail with the masks' outlines.

    `pixels` replaces `anatomy.pixels`, which are zero outside the breast. It and `region` are on the working
    grid.
    """
    pixels = anatomy.pixels if pixels is None else pixels
    box = compute_bounding_box(pixels, margin=4) if pixels.any() else np.s_[:, :]
    shape = pixels[box].shape
    rows, columns = (max(round(side * size / max(shape)), 1) for side in shape)
    interpolation = cv2.INTER_AREA if rows <= shape[0] else cv2.INTER_CUBIC
    gray = cv2.resize(pixels[box], (columns, rows), interpolation=interpolation)
    if anatomy.extent == "crop":
        gray = cv2.normalize(gray, gray, 0, 255, cv2.NORM_MINMAX)
    else:  # A gamma below 1 reveals the skin line, against which the outline is judged.
        gray = (255 * (gray / 255) ** 0.7).astype(np.uint8)
    thumbnail = cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB)
    masks = anatomy.breast if anatomy.extent == "image" else None, anatomy.pectoral, anatomy.implant, region
    for mask, color in zip(
        masks, (_BREAST_COLOR, _PECTORAL_COLOR, _IMPLANT_COLOR, _REGION_COLOR), strict=True
    ):
        if mask is not None:
            resized_mask = cv2.resize(
                as_uint8(mask[box]), (columns, rows), interpolation=cv2.INTER_NEAREST_EXACT
            )
            cv2.drawContours(thumbnail, find_outer_contours(resized_mask > 0), -1, color, 1, cv2.LINE_AA)
    top, left = (size - rows) // 2, (size - columns) // 2
    return np.pad(thumbnail, ((top, size - rows - top), (left, size - columns - left), (0, 0)))


def build_tile(name: str, pixels: Array, segmentation: Segmentation) -> ContactSheetTile:
    """Return the tile of a segmented image.

    An automatic region is drawn, but its warning is included only if the user set the seed point.
    """
    quality_warnings = [segmentation.breast.doubt, segmentation.pectoral.doubt]
    if segmentation.settings.seed is not None:
        quality_warnings.append(segmentation.region.doubt)
    thumbnail = render_outline_thumbnail(segmentation.anatomy, pixels=pixels, region=segmentation.region.mask)
    return ContactSheetTile(name, thumbnail, tuple(filter(None, quality_warnings)))


def build_error_tile(name: str, error_message: str) -> ContactSheetTile:
    """Return a black tile that shows `error_message` as its warning."""
    return ContactSheetTile(name, np.zeros((TILE_SIZE_PX, TILE_SIZE_PX, 3), np.uint8), (error_message,))


def render_pages(tiles: Iterable[ContactSheetTile]) -> Iterator[Array]:
    """Yield RGB pages of up to `TILES_PER_PAGE` tiles, those with warnings first."""
    sorted_tiles = sorted(tiles, key=lambda tile: not tile.quality_warnings)
    font, height = ImageFont.load_default(12), TILE_SIZE_PX + _CAPTION_HEIGHT_PX
    for start in range(0, len(sorted_tiles), TILES_PER_PAGE):
        page_tiles = sorted_tiles[start : start + TILES_PER_PAGE]
        column_count = math.ceil(math.sqrt(len(page_tiles)))
        page = Image.new(
            "RGB", (column_count * TILE_SIZE_PX, math.ceil(len(page_tiles) / column_count) * height)
        )
        for index, page_tile in enumerate(page_tiles):
            cell = Image.new("RGB", (TILE_SIZE_PX, height))
            cell.paste(Image.fromarray(page_tile.thumbnail))
            draw = ImageDraw.Draw(cell)
            draw.text((4, TILE_SIZE_PX), page_tile.name, "white", font)
            if page_tile.quality_warnings:
                caption = "\n".join(
                    textwrap.wrap("Check: " + " ".join(page_tile.quality_warnings), 40, max_lines=3)
                )
                draw.multiline_text((4, TILE_SIZE_PX + 14), caption, _WARNING_COLOR, font, spacing=1)
                draw.rectangle((0, 0, TILE_SIZE_PX - 1, height - 1), outline=_WARNING_COLOR)
            page.paste(cell, (index % column_count * TILE_SIZE_PX, index // column_count * height))
        yield np.asarray(page)
