"""`mammoview render`: write an image with its default window as a full-size 8-bit PNG."""

import argparse
from pathlib import Path

from mammoview.cli.console import process_batch
from mammoview.deidentification.pixels import REVIEW_REASON, Redaction
from mammoview.errors import ImageError
from mammoview.images import zip_archives
from mammoview.images.grayscale import render_image
from mammoview.images.png_writer import write_png
from mammoview.images.readers import read_mammogram
from mammoview.images.working_image import to_working_image


def configure_parser(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `mammoview render` to `parser`."""
    parser.add_argument("image", type=Path, metavar="IMAGE")
    parser.add_argument("-o", "--out", type=Path, required=True, metavar="FILE.png")
    parser.add_argument("--frame", type=int, default=1, metavar="N", help="of a multi-frame image, from 1")
    parser.add_argument("--patient-details", action="store_true", help="leave burned-in text unmasked")
    parser.add_argument("--no-overlays", action="store_true", help="leave out the file's overlay planes")


def run_command(arguments: argparse.Namespace) -> int:
    """Write the PNG, with burned-in text redacted by default, and return the exit status."""

    def render_file(path: Path) -> None:
        mammogram = read_mammogram(path, frame=arguments.frame - 1)
        if not arguments.patient_details:
            redaction = Redaction.from_working_image(to_working_image(mammogram))
            if redaction.needs_review:
                raise ImageError(f"{REVIEW_REASON}; render it with --patient-details, and look at it")
            mammogram = redaction.apply_to_mammogram(mammogram)
        pixels = render_image(mammogram, overlay_planes=not arguments.no_overlays)
        if arguments.out.exists() and arguments.out.samefile(zip_archives.find_containing_zip(path) or path):
            raise ImageError(f"the output would overwrite the image: --out is {arguments.out}")
        arguments.out.parent.mkdir(parents=True, exist_ok=True)
        write_png(arguments.out, pixels)

    return process_batch([arguments.image], render_file)
