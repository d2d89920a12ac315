"""`mammoview features`: print a CSV row of named feature values per image."""

import argparse
import sys

from mammoview import api
from mammoview.cli.console import process_batch, show_progress_bar
from mammoview.cli.inputs import add_input_options, collect_query_rows, get_row_location
from mammoview.cli.search_options import FEATURE_SETS_HELP
from mammoview.cli.weights import add_weights_option, ensure_weights
from mammoview.descriptors.extractors import get_extractor
from mammoview.images.working_image import to_working_image
from mammoview.sources.tables.point_table import QueryRow
from mammoview.sources.tables.spreadsheet import make_row_writer


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `mammoview features` to `parser`."""
    add_input_options(parser)
    parser.add_argument("--features", default="region", metavar="SET", help=f"{FEATURE_SETS_HELP} (region)")
    parser.add_argument("--whole", action="store_true", help="describe all tissue instead of the region")
    add_weights_option(parser)


def run_command(arguments: argparse.Namespace) -> int:
    """Write the CSV to standard output and return the exit status."""
    features, whole = arguments.features, arguments.whole
    rows = collect_query_rows(arguments, whole=whole)
    extractor = get_extractor(features)
    column_names = extractor.get_columns(whole=whole).names
    if extractor.model:
        with show_progress_bar() as progress:
            ensure_weights(arguments, progress)
    write_row = make_row_writer(sys.stdout)
    write_row(["image", *column_names])

    def print_features(row: QueryRow) -> None:
        values = api.describe(
            to_working_image(row.read_image()),
            features=features,
            at=get_row_location(row),
            whole=whole,
            preset=arguments.preset,
        )
        write_row([str(row.path), *(f"{value:.7g}" for value in values.values())])

    return process_batch(rows, print_features, lambda row: str(row.path))
