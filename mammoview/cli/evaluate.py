"""`mammoview evaluate`: score search results or segmentation masks under the strict protocol."""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path

from mammoview.cli.console import print_messages, show_progress_bar
from mammoview.cli.inputs import add_preset_option, list_image_paths
from mammoview.cli.json_output import serialize_score
from mammoview.cli.search_options import add_search_options, build_search_options, open_libraries
from mammoview.cli.table_options import add_table_options, build_table_mapping
from mammoview.errors import MammoviewError
from mammoview.evaluation.bootstrap import Metric
from mammoview.evaluation.cross_validation import find_model_training_cases
from mammoview.evaluation.external_validation import compute_external_metrics
from mammoview.evaluation.mask_metrics import MASK_KINDS, MaskKind, score_masks
from mammoview.evaluation.region_queries import group_rois_by_case
from mammoview.evaluation.summary import compute_search_metrics
from mammoview.images.readers import read_mammogram
from mammoview.search.library import Library
from mammoview.sources import source_readers
from mammoview.sources.tables.point_table import read_point_table
from mammoview.values import ProgressCallback
from mammoview.values.image import Mammogram
from mammoview.values.presets import get_preset


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `mammoview evaluate` to `parser`."""
    parser.add_argument("--library", type=Path, metavar="LIB", help="the library")
    add_search_options(parser)
    add_preset_option(parser)
    add_table_options(parser, is_case_table=False)
    parser.add_argument(
        "--regions",
        type=Path,
        metavar="TABLE.csv",
        help="ROI queries: the columns film, x, y and radius, on the library's upright copies at 0.2 mm",
    )
    parser.add_argument(
        "--other", type=Path, metavar="SOURCE", help="also look up another collection's annotated lesions"
    )
    mode_group = parser.add_mutually_exclusive_group()
    mode_group.add_argument(
        "--report",
        type=Path,
        metavar="FILE.html",
        help="also repeat the papers' experiments, and write a page of tables and plots",
    )
    mode_group.add_argument(
        "--masks",
        type=parse_mask_reference,
        action="append",
        default=[],
        metavar="KIND=DIR",
        help=f"score masks, not lookup, against the references in DIR; KIND is {', '.join(MASK_KINDS)}",
    )
    parser.add_argument(
        "--films",
        type=Path,
        metavar="SOURCE",
        help="the images for --masks: a directory, archive file or table of cases",
    )


def parse_mask_reference(text: str) -> tuple[MaskKind, Path]:
    """Parse the KIND=DIR value of `--masks` into a mask kind and a reference directory."""
    kind, _, directory = text.partition("=")
    if kind not in MASK_KINDS or not directory:
        raise argparse.ArgumentTypeError(
            f"expected KIND=DIR with KIND in {', '.join(MASK_KINDS)}, got {text!r}"
        )
    return kind, Path(directory)


def run_command(arguments: argparse.Namespace) -> int:
    """Print the metrics as a table or JSON, and return the exit status."""
    with show_progress_bar() as progress:
        metrics = (_compute_mask_metrics if arguments.masks else _compute_search_metrics)(arguments, progress)
    if arguments.json:
        print(
            json.dumps(
                {metric.key: {"title": metric.title, **serialize_score(metric.score)} for metric in metrics}
            )
        )
        return 0
    if not metrics:
        return 0
    width = max(len(metric.title) for metric in metrics)
    print(f"{'Measure':<{width}}  Value  95% interval  Chance  Queries")
    for metric in metrics:
        score = metric.score
        chance = "" if score.chance is None else f"{score.chance:.2f}"
        interval = f"{score.low:.3f}-{score.high:.3f}"
        print(f"{metric.title:<{width}}  {score.value:.3f}  {interval:<12}  {chance:<6}  {score.queries}")
    return 0


def _compute_search_metrics(arguments: argparse.Namespace, progress: ProgressCallback) -> list[Metric]:
    if not arguments.library:
        raise MammoviewError("name a library with --library, or reference masks with --masks")
    if arguments.report:
        # Imported lazily, because the report's classifiers are slow to load.
        from mammoview.evaluation.report.writer import validate_report_path, write_report

        validate_report_path(arguments.report)
    (library,), options = (
        open_libraries([arguments.library], arguments, progress),
        build_search_options(arguments),
    )
    mapping = build_table_mapping(arguments)
    regions = (
        read_point_table(arguments.regions, file_heading="film", mapping=mapping)
        if arguments.regions
        else None
    )
    if regions and library.resolve_options(options, get_preset(arguments.preset)).whole:
        print_messages("--regions is not used, since this lookup compares whole images.")
        regions = None
    rois = None
    if regions is not None:
        rois, row_errors = group_rois_by_case(library, regions)
        print_messages(*row_errors)
    metrics = compute_search_metrics(
        library, options, get_preset(arguments.preset), rois=rois, progress=progress
    )
    if arguments.other:
        metrics += compute_external_metrics(library, arguments.other, options, progress=progress)
    if arguments.report:
        skip_messages = write_report(
            library, arguments.report, metrics, options, get_preset(arguments.preset), progress=progress
        )
        print_messages(*skip_messages, f"wrote {arguments.report}")
    if training_count := len(find_model_training_cases(library)):
        print_messages(
            f"{training_count} images of the model's training patients were searched, but not queried."
        )
    print_messages(*library.store.errors)
    if not metrics and not arguments.report:
        raise MammoviewError(
            "there is nothing to score: the library needs several patients, and two classes of some label"
        )
    return metrics


def _compute_mask_metrics(arguments: argparse.Namespace, progress: ProgressCallback) -> list[Metric]:
    images, metrics = _list_image_readers(arguments, progress), []
    for kind, directory in arguments.masks:
        scores = score_masks(images, directory, kind, preset=get_preset(arguments.preset), progress=progress)
        print_messages(
            *(f"{image.name}: {image.error_message}" for image in scores.image_scores if image.error_message)
        )
        worst = f"worst {scores.worst_score.dice:.3f}, {scores.worst_score.name}"
        metrics.append(Metric(f"{kind}_dice", f"Mean Dice of {kind} masks ({worst})", scores.mean_dice))
    return metrics


def _list_image_readers(
    arguments: argparse.Namespace, progress: ProgressCallback
) -> list[tuple[str, Callable[[], Mammogram]]]:
    """Return a (name, reader) pair per image of `--films`, or else of `--library`."""
    if arguments.films and arguments.films.is_dir():
        return [(path.stem, partial(read_mammogram, path)) for path in list_image_paths(arguments.films)]
    if arguments.films:
        return [
            (entry.name, entry.read_image)
            for entry in source_readers.read_source_entries(arguments.films, progress=progress)
        ]
    if not arguments.library:
        raise MammoviewError("name the images for these masks with --films or --library")
    print_messages(
        "A library's copies are turned upright and blanked outside the breast. Use --films for the originals."
    )
    library = Library.open(arguments.library)
    return [(case.name, partial(library.read_mammogram, case)) for case in library.cases]
