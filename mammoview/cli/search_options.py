"""The search options shared by `query` and `evaluate`."""

import argparse
from pathlib import Path
from typing import get_args

from mammoview.cli.weights import add_weights_option, ensure_weights
from mammoview.descriptors.extractors import LEARNED_FEATURES, get_extractor
from mammoview.errors import WeightsError
from mammoview.search.library import MISSING_MODEL_MESSAGE, Library
from mammoview.selection.methods import SELECTION_METHODS
from mammoview.values import ProgressCallback
from mammoview.values.presets import get_preset
from mammoview.values.search import Options, SelectionLabel

FEATURE_SETS_HELP = "learned, region, fused or statistical, or one family as in fused:gabor"


def add_search_options(parser: argparse.ArgumentParser) -> None:
    """Add the feature, selection, `--json` and `--weights` options to `parser`."""
    parser.add_argument("--whole", action="store_true", help="compare whole images instead of regions")
    parser.add_argument("--features", metavar="SET", help=FEATURE_SETS_HELP)
    parser.add_argument(
        "--method",
        choices=SELECTION_METHODS,
        metavar="NAME",
        help=f"selection: {', '.join(SELECTION_METHODS)}",
    )
    parser.add_argument(
        "--label", choices=get_args(SelectionLabel), default="abnormal", help="what to select for"
    )
    parser.add_argument(
        "--set",
        dest="parameters",
        type=parse_parameter,
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a parameter of the selection method, such as count=20",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_weights_option(parser)


def parse_parameter(text: str) -> tuple[str, float]:
    """Parse the NAME=VALUE argument of `--set`. Raises ValueError if VALUE is not a number."""
    name, _, value = text.partition("=")
    return name, float(value)


def build_search_options(arguments: argparse.Namespace) -> Options:
    """Return the `Options` specified by the arguments of `add_search_options`."""
    return Options(
        whole=arguments.whole or None,
        features=arguments.features,
        method=arguments.method,
        label=arguments.label,
        parameters=tuple(arguments.parameters),
    )


def open_libraries(
    paths: list[Path], arguments: argparse.Namespace, progress: ProgressCallback
) -> list[Library]:
    """Open the libraries. Raise WeightsError if the features need the image model and it is missing."""
    libraries = [Library.open(path) for path in paths]
    features = arguments.features or get_preset(arguments.preset).features or LEARNED_FEATURES
    if model := get_extractor(features).model:
        ensure_weights(arguments, progress)
        if not model.is_available():
            raise WeightsError(MISSING_MODEL_MESSAGE)
    return libraries
