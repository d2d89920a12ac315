"""`mammoview marks`: print the saved annotations of an image, or list all images that have any."""

import argparse
import json
from pathlib import Path

from mammoview.images.readers import read_mammogram
from mammoview.images.stacks import read_study_image
from mammoview.images.studies import find_studies, locate_file
from mammoview.json_store import to_builtins
from mammoview.session.annotation_store.image_edits import ImageEdits
from mammoview.session.annotation_store.schema import encode_annotation
from mammoview.session.annotation_store.storage import AnnotationStore, compute_image_key
from mammoview.session.preferences import ANNOTATIONS_DIRECTORY_NAME, get_data_directory
from mammoview.session.studies.loader import LoadedImage
from mammoview.values.image import ImageKind, Mammogram


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `mammoview marks` to `parser`."""
    parser.add_argument(
        "image", nargs="?", type=Path, metavar="IMAGE", help="if omitted, list all annotated images"
    )
    parser.add_argument("--json", action="store_true", help="one line of JSON for each annotation")


def run_command(arguments: argparse.Namespace) -> int:
    """Print the annotations or the list of images, and return the exit status."""
    store = AnnotationStore(get_data_directory() / ANNOTATIONS_DIRECTORY_NAME)
    if arguments.image is None:
        for image in store.list_images():
            image_record = {
                "saved": f"{image.modified_at:%Y-%m-%d %H:%M}",
                "kept": image.summary,
                "file": f"{image.key}.json",
            }
            print(json.dumps(image_record) if arguments.json else "  ".join(image_record.values()))
        return 0
    source = read_mammogram(arguments.image)
    edits = store.load_edits(compute_image_key(source))
    if edits is None and (stack := _find_containing_stack(source)):
        source, edits = stack, store.load_edits(compute_image_key(stack))
    edits = edits or ImageEdits()
    header = LoadedImage(source, "", source).apply_corrections(edits).mammogram.header
    for annotation in edits.annotations:
        dimensions = annotation.measure_dimensions_mm(header)
        if arguments.json:
            record = to_builtins(encode_annotation(annotation)) | {
                "length_mm": annotation.compute_length_mm(header)
            }
            del record["id"]
            if "short axis" in dimensions:
                record["short_axis_mm"] = dimensions["short axis"]
            print(json.dumps(record))
        else:
            points = " ".join(f"{x:.0f},{y:.0f}" for x, y in annotation.points)
            size = " x ".join(f"{length:.1f}" for length in dimensions.values())
            fields = annotation.kind.value, points, size and f"{size} mm", " ".join(annotation.text.split())
            print("  ".join(filter(None, fields)))
    return 0


def _find_containing_stack(image: Mammogram) -> Mammogram | None:
    """Return the stack that `image` is a slice of, or None.

    If a stack is stored as one file per slice, its annotations are keyed by the whole stack.
    """
    header = image.header
    is_slice = (
        header.kind in (ImageKind.TOMOSYNTHESIS, ImageKind.PROJECTION) or header.slice_position_mm is not None
    )
    if not (header.path and is_slice and header.frame_count == 1):
        return None
    location = locate_file(find_studies([header.path.parent]).studies, header.path)
    return read_study_image(location.header) if location and location.header.slice_headers else None
