"""`mammoview segment`: write the mask of each segmentation step, and a contact sheet."""

import argparse
import itertools
from dataclasses import replace
from pathlib import Path

from mammoview import pipeline
from mammoview.cli.console import print_messages, process_batch, show_progress_bar
from mammoview.cli.inputs import add_input_options, collect_query_rows, get_row_location
from mammoview.deidentification.pixels import REVIEW_REASON, Redaction
from mammoview.errors import ImageError, MammoviewError, RegionError
from mammoview.evaluation import contact_sheet
from mammoview.images.png_writer import write_png
from mammoview.images.working_image import to_working_image
from mammoview.library.privacy import create_header_scrubber
from mammoview.segmentation.masks import apply_mask
from mammoview.values.image import WorkingImage
from mammoview.values.presets import get_preset
from mammoview.values.segmentation import Segmentation


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `mammoview segment` to `parser`."""
    add_input_options(parser)
    parser.add_argument(
        "--out",
        type=Path,
        metavar="DIR",
        help="write DIR/<stem>/{breast,labels,pectoral,roi}.png, and implant.png if there is one",
    )
    parser.add_argument(
        "--sheet",
        type=Path,
        metavar="FILE.png",
        help="write a contact sheet with outlines, images with warnings first",
    )


def run_command(arguments: argparse.Namespace) -> int:
    """Segment each input row, write its outputs, and return the exit status."""
    if not arguments.out and not arguments.sheet:
        raise MammoviewError("no output was specified: pass --out DIR or --sheet FILE.png")
    rows = collect_query_rows(arguments)
    names = _build_unique_directory_names([row.path for row in rows])
    _check_inputs_not_overwritten([row.path for row in rows], names, arguments)
    tiles: list[contact_sheet.ContactSheetTile] = []

    def segment_row(index: int) -> None:
        row, name = rows[index], names[index]
        progress("Segmenting", index, len(rows))
        try:
            image = to_working_image(row.read_image())
            segmentation = pipeline.segment_image(
                image, pipeline.build_settings(image, get_row_location(row), get_preset(arguments.preset))
            )
        except (ImageError, RegionError) as error:
            tiles.append(contact_sheet.build_error_tile(name, str(error)))
            raise
        if arguments.sheet:
            tiles.append(_create_tile(name, image, segmentation))
        if arguments.out:
            pipeline.write_masks(arguments.out / name, image, segmentation)
            print(arguments.out / name)
            if name != row.path.stem:
                print_messages(f"{row.path}: its name is taken, so its masks are in {name}")
        for warning in (*image.header.quality_warnings, *segmentation.quality_warnings):
            print_messages(f"{row.path}: warning: {warning}")

    with show_progress_bar() as progress:
        status = process_batch(range(len(rows)), segment_row, lambda index: str(rows[index].path))
    if arguments.sheet:
        arguments.sheet.parent.mkdir(parents=True, exist_ok=True)
        for page_index, page in enumerate(contact_sheet.render_pages(tiles)):
            write_png(_get_page_path(arguments.sheet, page_index), page)
            print(_get_page_path(arguments.sheet, page_index))
    return status


def _create_tile(
    name: str, image: WorkingImage, segmentation: Segmentation
) -> contact_sheet.ContactSheetTile:
    """Return a tile without burned-in text or labels. The background remains, to show the skin line."""
    caption = create_header_scrubber(replace(image.header, name="")).scrub_text(name)
    redaction = Redaction.from_working_image(image)
    segmentation = redaction.apply_to_segmentation(segmentation, image.pixels)
    pixels = apply_mask(redaction.apply_to_array(image.pixels), ~segmentation.breast.label_mask)
    if redaction.needs_review:
        return contact_sheet.build_error_tile(caption, f"Not shown: {REVIEW_REASON}.")
    return contact_sheet.build_tile(caption, pixels, segmentation)


def _build_unique_directory_names(paths: list[Path]) -> list[str]:
    """Return the stem of each path, with a numeric suffix on duplicates.

    Comparison is case-insensitive, as on some file systems.
    """
    stems = [path.stem if path.stem.strip(".") else "image" for path in paths]
    reserved_names, assigned_names, names = {stem.casefold() for stem in stems}, set(), []
    for stem in stems:
        name = stem
        if stem.casefold() in assigned_names:
            name = next(
                f"{stem}-{suffix}"
                for suffix in itertools.count(2)
                if f"{stem}-{suffix}".casefold() not in reserved_names
            )
        reserved_names.add(name.casefold())
        assigned_names.add(name.casefold())
        names.append(name)
    return names


def _get_page_path(first_page_path: Path, page_index: int) -> Path:
    return (
        first_page_path.with_stem(f"{first_page_path.stem}-{page_index + 1}")
        if page_index
        else first_page_path
    )


def _check_inputs_not_overwritten(
    sources: list[Path], names: list[str], arguments: argparse.Namespace
) -> None:
    targets = []
    if arguments.out:
        mask_names = (*pipeline.MASK_NAMES, pipeline.IMPLANT_MASK_NAME)
        targets += [arguments.out / name / f"{mask_name}.png" for name in names for mask_name in mask_names]
    if arguments.sheet:
        targets += [
            _get_page_path(arguments.sheet, page_index)
            for page_index in range(len(names) // contact_sheet.TILES_PER_PAGE + 1)
        ]
    inputs = {path.resolve() for path in sources}
    for target in targets:
        if target.resolve() in inputs:
            raise MammoviewError(f"{target} is one of the inputs; write the results somewhere else")
