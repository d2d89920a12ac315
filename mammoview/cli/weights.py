"""The `--weights` option and model weight download for the commands that use the model."""

import argparse
from pathlib import Path

from mammoview.cli.console import print_messages
from mammoview.errors import WeightsError
from mammoview.models import weights
from mammoview.values import ProgressCallback


def add_weights_option(parser: argparse.ArgumentParser) -> None:
    """Add `--weights` to `parser`."""
    parser.add_argument(
        "--weights",
        type=Path,
        metavar="FOLDER",
        help="take the image model from here instead of downloading it",
    )


def ensure_weights(arguments: argparse.Namespace, progress: ProgressCallback) -> None:
    """Import the weights from `--weights`, or download them if they are missing.

    An invalid `--weights` directory raises WeightsError. A failed download is only printed.
    """
    if arguments.weights:
        weights.import_weights(arguments.weights)
    try:
        weights.download_weights(progress)
    except WeightsError as error:
        print_messages(f"{error} The default lookup needs it.")
