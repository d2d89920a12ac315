"""The `mammoview library` subcommands that revise stored data: history, undo, outline and review."""

import argparse
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mammoview.cli import library_cases
from mammoview.cli.console import show_progress_bar
from mammoview.errors import LibraryError
from mammoview.library import editing, privacy_review
from mammoview.store import LibrarySnapshot
from mammoview.values import Mask
from mammoview.values.geometry import Grid

_MAX_LISTED_NAMES = 20
# A mask that retains less of the stored breast is from another image or wrongly oriented.
_MIN_RETAINED_FRACTION = 0.5


def configure_history(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `library history` to `parser`."""
    parser.add_argument("case", metavar="CASE", help=library_cases.CASE_HELP)
    parser.add_argument("--forget", action="store_true", help="delete the earlier versions")


def run_history(arguments: argparse.Namespace) -> int:
    """Print a case's label versions, or delete them with `--forget`, and return the exit status."""
    store = LibrarySnapshot.open(arguments.library)
    (case,) = library_cases.resolve_cases(store, [arguments.case])
    if arguments.forget:
        editing.clear_label_history(arguments.library, case.digest)
    else:
        for version_number, version in enumerate(store.get_provenance(case.digest).history, start=1):
            labels = library_cases.format_labels(version.labels.diagnosis, version.labels.title)
            print(f"{version_number}\tuntil the {version.replaced_by} of {version.replaced_at}\t{labels}")
    print(f"now\t\t{library_cases.format_labels(case.diagnosis, case.title)}")
    return 0


def configure_undo(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `library undo` to `parser`."""
    parser.add_argument("cases", nargs="+", metavar="CASE", help=library_cases.CASE_HELP)
    target_group = parser.add_mutually_exclusive_group()
    target_group.add_argument(
        "--to", type=int, metavar="N", help="go back to this version of `library history`"
    )
    target_group.add_argument(
        "--to-source", action="store_true", help="replace all edits with the table's labels"
    )


def run_undo(arguments: argparse.Namespace) -> int:
    """Restore an earlier label version of each case and return the exit status."""
    path = arguments.library
    for case in library_cases.resolve_cases(LibrarySnapshot.open(path), arguments.cases):
        if arguments.to is None and not arguments.to_source:
            case = editing.undo_label_change(path, case.digest)
        else:
            case = editing.restore_label_version(
                path, case.digest, None if arguments.to_source else arguments.to - 1
            )
        print(library_cases.format_case(case))
    library_cases.prepare_library(arguments)
    return 0


def configure_outline(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `library outline` to `parser`."""
    parser.add_argument("case", metavar="CASE", help=library_cases.CASE_HELP)
    parser.add_argument("--pectoral", type=Path, metavar="MASK", help="an image, as `segment` writes it")
    parser.add_argument(
        "--breast", type=Path, metavar="MASK", help="pixels outside it are erased permanently"
    )
    parser.set_defaults(usage_error=parser.error)


def run_outline(arguments: argparse.Namespace) -> int:
    """Replace a case's breast or pectoral mask from an image file and return the exit status."""
    if not (arguments.breast or arguments.pectoral):
        arguments.usage_error("give --pectoral or --breast")
    store = LibrarySnapshot.open(arguments.library)
    (case,) = library_cases.resolve_cases(store, [arguments.case])
    anatomy, grid = store.read_anatomy(case.digest), store.read_full_image(case.digest).grid
    breast = _read_working_mask(arguments.breast, grid) if arguments.breast else anatomy.breast
    if breast[anatomy.breast].mean() < _MIN_RETAINED_FRACTION:
        raise LibraryError(
            f"{arguments.breast} leaves out most of the breast: it must cover at least "
            f"{_MIN_RETAINED_FRACTION:.0%} of the stored outline. The case was not changed."
        )
    pectoral = _read_working_mask(arguments.pectoral, grid) if arguments.pectoral else anatomy.pectoral
    corrected = replace(anatomy, breast=breast, pectoral=pectoral)
    editing.save_outlines(arguments.library, case.digest, corrected, base=anatomy)
    print(f"Saved the outlines of {case.caption}.")
    library_cases.prepare_library(arguments)
    return 0


def configure_review(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `library review` to `parser`."""
    parser.add_argument("folder", nargs="?", type=Path, metavar="LIB", help="the same as --library")
    parser.add_argument("--remove", action="store_true", help="remove what is listed, permanently")
    parser.add_argument("--keep-column", action="append", default=[], metavar="HEADING")
    parser.add_argument("--names-as-titles", action="store_true", help="keep the files' names, as titles")
    parser.set_defaults(usage_error=parser.error)


def run_review(arguments: argparse.Namespace) -> int:
    """List possible patient identifiers, delete them with `--remove`, and return the exit status."""
    store = LibrarySnapshot.open(
        arguments.library or arguments.folder or arguments.usage_error("name a library")
    )
    stored_headings = {column.heading for column in privacy_review.review_identifiers(store).columns}
    if unknown_headings := [heading for heading in arguments.keep_column if heading not in stored_headings]:
        raise LibraryError(f"No column called {unknown_headings[0]} is up for removal. Nothing was changed.")
    review = privacy_review.review_identifiers(store, arguments.keep_column)
    if review.names:
        names_text = ", ".join(review.names[:_MAX_LISTED_NAMES]) + ", ..." * (
            len(review.names) > _MAX_LISTED_NAMES
        )
        print(f"Cases named after their files ({len(review.names)}): {names_text}")
    for column in review.columns:
        usage = f"cases: {column.case_count}; such as {column.example}"
        print(f"Column not known to be clinical: {column.heading} ({usage})")
    if review.note_count:
        print(f"Cases with an identifier in their text: {review.note_count}")
    if arguments.remove:
        with show_progress_bar() as progress:
            options = {"keep_columns": arguments.keep_column, "names_as_titles": arguments.names_as_titles}
            privacy_review.remove_identifiers(store.path, progress=progress, **options)
    if not review:
        print("The library holds no private file's name, and no column that is not clinical or chosen.")
    elif arguments.remove:
        print("They were removed. Backups of the library still hold them.")
    else:
        print("Nothing was changed. --remove removes them, and --keep-column HEADING spares a column.")
    return 0


def _read_working_mask(path: Path, grid: Grid) -> Mask:
    """Read a mask in the stored orientation and resample it to the working grid.

    Raises LibraryError unless it has the stored shape, or the grid's aspect ratio within 2%.
    """
    with Image.open(path) as mask:
        upright = grid.orientation.apply_to_array(np.asarray(mask.convert("L")) > 0)
    rows, columns = grid.shape
    if abs(
        upright.shape[0] * columns / (upright.shape[1] * rows) - 1
    ) > 0.02 and upright.shape != grid.orientation.get_oriented_shape(grid.stored_shape):
        raise LibraryError(
            f"{path} does not have the shape of the case's image: {upright.shape[1]} x {upright.shape[0]} "
            f"pixels upright, expected the proportions of {columns} x {rows}. The case was not changed."
        )
    return cv2.resize(upright.astype("f4"), (columns, rows), interpolation=cv2.INTER_AREA) > 0.5
