"""`mammoview info`: print an image's header attributes, without patient details."""

import argparse
import json
from typing import Any

from mammoview.cli.console import process_batch
from mammoview.cli.json_output import serialize_orientation
from mammoview.images.orientation import get_display_orientation
from mammoview.images.readers import read_mammogram


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `mammoview info` to `parser`."""
    parser.add_argument("images", nargs="+", metavar="IMAGE")
    parser.add_argument("--json", action="store_true", help="one line of JSON for each image")


def run_command(arguments: argparse.Namespace) -> int:
    """Print a record per image and return the exit status."""

    def print_info(path: str) -> None:
        record = describe_image(path)
        print(json.dumps(record) if arguments.json else format_image_info(record))

    return process_batch(arguments.images, print_info)


def describe_image(path: str) -> dict[str, Any]:
    """Read the image at `path` and return its `info --json` record."""
    mammogram = read_mammogram(path)
    header, grayscale = mammogram.header, mammogram.grayscale
    return {
        "image": path,
        "rows": mammogram.pixels.shape[0],
        "columns": mammogram.pixels.shape[1],
        "frames": header.frame_count,
        "side": header.side,
        "view": header.view,
        "modifiers": list(header.view_modifiers),
        "spacing_mm": header.spacing_mm,
        "row_spacing_mm": header.row_spacing_mm or header.spacing_mm,
        "calibration": header.spacing_calibration,
        "scale": header.spacing_source.value,
        "pixel_aspect": header.aspect_ratio,
        "kind": header.kind.value or "acquired",
        "badges": list(header.badges),
        "doubts": list(header.quality_warnings),
        "implant": header.has_implant,
        "partial_view": header.is_partial_view,
        "overlay_planes": len(mammogram.overlay_planes),
        "shutter": mammogram.unshuttered_pixels is not None,
        "technique": header.technique,
        "raw": header.is_for_processing,
        "lossy": header.is_lossy,
        "inverted": grayscale.is_inverted,
        "hanging": serialize_orientation(get_display_orientation(mammogram)),
        "windows": [
            {"name": window.name, "center": window.center, "width": window.width, "function": window.function}
            for window in grayscale.windows
        ],
    }


def format_image_info(record: dict[str, Any]) -> str:
    """Format a record from `describe_image` as aligned key and value lines."""
    windows = ["{name} ({center:g} / {width:g}, {function})".format(**window) for window in record["windows"]]
    lines = []
    for key, value in {**record, "windows": windows}.items():
        if isinstance(value, list):
            value = (" " if key == "doubts" else ", ").join(value) or "none"
        elif isinstance(value, bool):
            value = "yes" if value else "no"
        lines.append(f"{key:<16}{'not stated' if value is None else value}")
    return "\n".join(lines) + "\n"
