"""Synthetic lesion crops, and case tables that list them."""

import csv
from functools import cache

import cv2

from mammoview.images.png_writer import write_png
from mammoview.sources import synthetic

CROP_SPACING_MM = 0.1
CROP_WIDTH_MM = 20
LABELS_BY_FINDING = {
    "circumscribed": {"pathology": "benign", "margin": "circumscribed"},
    "spiculated": {"pathology": "malignant", "margin": "spiculated"},
}


def get_finding(seed):
    return list(LABELS_BY_FINDING)[seed % 2]


@cache
def generate_source_image(seed):
    return synthetic.generate_image(300 + seed, finding=get_finding(seed))


@cache
def generate_crop(seed):
    """Return the square of `CROP_WIDTH_MM` around the lesion of an image, at `CROP_SPACING_MM`."""
    image = generate_source_image(seed)
    circle, width_px = image.diagnosis.lesions[0].circle, round(CROP_WIDTH_MM / synthetic.SPACING_MM)
    pixels = cv2.getRectSubPix(image.mammogram.pixels, (width_px, width_px), (circle.x, circle.y))
    scale = synthetic.SPACING_MM / CROP_SPACING_MM
    return cv2.resize(pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)


def write_crop(directory, seed):
    """Write the crop of `seed` to `directory`, and return its row of a case table."""
    write_png(directory / f"crop{seed}.png", generate_crop(seed))
    return {
        "file": f"crop{seed}.png",
        "patient": f"patient-{seed}",
        "extent": "crop",
        "spacing_mm": CROP_SPACING_MM,
        "side": "LR"[seed % 2],
        "view": "MLO",
        "density": "AB"[seed % 2],
        "finding": "mass",
        **LABELS_BY_FINDING[get_finding(seed)],
    }


def write_source_image(directory, seed):
    """Write the whole image that contains the crop of `seed`, and return its row of a case table."""
    image = generate_source_image(seed)
    write_png(directory / f"image{seed}.png", image.mammogram.pixels)
    return {
        "file": f"image{seed}.png",
        "patient": f"patient-{seed}",
        "spacing_mm": synthetic.SPACING_MM,
        **vars(image.diagnosis.lesions[0].circle),
        **LABELS_BY_FINDING[get_finding(seed)],
    }


def write_table(path, rows):
    with path.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def build_table_library(path, rows):
    """Build the library `path` from `rows`, whose files are in its parent directory. Return the report."""
    from mammoview.library.build import build_from_entries
    from mammoview.sources.tables.case_table import read_entries

    return build_from_entries(path, read_entries(write_table(path.with_suffix(".csv"), rows)), jobs=1)
