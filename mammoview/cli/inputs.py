"""The input images of a command: files, directories or a table, each with an optional ROI location."""

import argparse
from dataclasses import replace
from pathlib import Path

from mammoview.cli.location_option import parse_location
from mammoview.cli.table_options import add_table_options, build_table_mapping
from mammoview.errors import MammoviewError
from mammoview.pipeline import PointOrCircle
from mammoview.sources.tables.point_table import QueryRow, read_point_table
from mammoview.values.presets import DEFAULT_PRESET, PRESETS


def add_input_options(parser: argparse.ArgumentParser) -> None:
    """Add the image arguments, `--from`, `--at`, `--preset` and the table options to `parser`."""
    parser.add_argument("images", nargs="*", type=Path, metavar="IMAGE", help="an image or a directory")
    parser.add_argument(
        "--from",
        dest="table",
        type=Path,
        metavar="TABLE.csv",
        help="a table with the column file and, optionally, x, y, radius, patient, spacing_mm and extent",
    )
    parser.add_argument(
        "--at",
        type=parse_location,
        metavar="X,Y[,RADIUS]",
        help="grow the region from this pixel of the stored file, or take this circle",
    )
    add_preset_option(parser)
    add_table_options(parser, is_case_table=False)


def add_preset_option(parser: argparse.ArgumentParser) -> None:
    """Add `--preset` to `parser`."""
    parser.add_argument("--preset", choices=PRESETS, default=DEFAULT_PRESET.name, help="which steps to run")


def collect_query_rows(arguments: argparse.Namespace, *, whole: bool = False) -> list[QueryRow]:
    """Return a row per image argument, in order, followed by the rows of the `--from` table.

    If `whole`, the table's locations are discarded. `--at` applies to each row without a location.
    """
    if not arguments.images and not arguments.table:
        raise MammoviewError("name at least one image or directory, or a table with --from")
    rows = [QueryRow(path) for input_path in arguments.images for path in list_image_paths(input_path)]
    rows += (
        read_point_table(arguments.table, mapping=build_table_mapping(arguments)) if arguments.table else []
    )
    if whole:
        rows = [replace(row, seed=None, radius=None) for row in rows]
    if arguments.at:
        x, y, *radius = arguments.at
        rows = [
            row if row.seed else replace(row, seed=(x, y), radius=next(iter(radius), None)) for row in rows
        ]
    return rows


def get_row_location(row: QueryRow) -> PointOrCircle | None:
    """Return (x, y) or (x, y, radius) of `row` in stored pixels, or None if it has no location."""
    return (*row.seed, row.radius) if row.seed and row.radius else row.seed


def list_image_paths(input_path: Path) -> list[Path]:
    """Return the sorted image paths under `input_path` if it is a directory, else `[input_path]`.

    Unreadable files are included, so that the batch reports each of them.
    """
    if not input_path.is_dir():
        return [input_path]
    from mammoview.images.studies import find_studies

    discovery = find_studies([input_path])
    paths = [header.path for study in discovery.studies for header in study.headers if header.path]
    if not paths and discovery.errors[0][0] == input_path:
        raise MammoviewError(f"{input_path}: {discovery.errors[0][1]}")
    return sorted([*paths, *(path for path, _ in discovery.errors)])
