"""Print the manual's counts on real images that no command reports: python -m benchmarks.figures [DATA]"""

import csv
import sys
import tempfile
from collections import Counter
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mammoview import pipeline
from mammoview.detection.search_mask import compute_search_mask
from mammoview.errors import ImageError
from mammoview.evaluation.mask_metrics import compute_dice
from mammoview.images.grayscale import render_image
from mammoview.images.orientation_inference import infer_orientation
from mammoview.images.polarity import is_negative_image
from mammoview.images.readers import mammogram_from_pixels, read_mammogram
from mammoview.images.working_image import to_working_image
from mammoview.library.patients import fingerprints
from mammoview.parallel import map_parallel
from mammoview.sources.source_readers import read_source_entries
from mammoview.values.image import ImageHeader
from mammoview.values.presets import PAPER_PRESET
from mammoview.values.segmentation import SegmentationSettings
from tests.segmentation.generated_images import create_working_image, find_center

SOURCES = {"MIAS": "all-mias.tar.gz", "CBIS": "cbis-masses/cases.csv", "INbreast": "inbreast/cases.csv"}
SAMPLES = "skimage/data", "sklearn/datasets/images", "matplotlib/mpl-data/sample_data", "mahotas/demos/data"


def check_image(job):
    """Return (check name, outcome) pairs for a (collection name, source entry) pair."""
    collection, entry = job
    mammogram = entry.read_image()
    image, gray = to_working_image(mammogram), render_image(mammogram)
    segmentation, view = pipeline.segment_image(image), image.header.view
    outcomes = [
        ("implant", segmentation.anatomy.implant is not None),
        ("negative when inverted", is_negative_image(255 - gray)),
        (
            f"muscle on {view}, view withheld",
            pipeline.segment_anatomy(create_working_image(image.pixels)).pectoral.any(),
        ),
    ]
    searchable = compute_search_mask(segmentation.anatomy)
    for circle in filter(None, (lesion.circle for lesion in entry.diagnosis.lesions)):
        center_index = tuple(
            round(coordinate) for coordinate in image.grid.point_to_working((circle.x, circle.y))[::-1]
        )
        masks = {
            "searchable": searchable,
            "tissue": segmentation.anatomy.tissue,
            "muscle": segmentation.anatomy.pectoral,
        }
        outcomes += [(f"lesion's centre in {name}", mask[center_index]) for name, mask in masks.items()]
    if collection == "MIAS":
        chest_wall = "right" if int(entry.name[3:]) % 2 else "left"
        paper_steps = pipeline.segment_image(image, SegmentationSettings(preset=PAPER_PRESET))
        outcomes += [
            ("chest wall", segmentation.breast.chest_wall == chest_wall),
            ("chest wall, paper", paper_steps.breast.chest_wall == chest_wall),
            ("muscle", segmentation.pectoral.mask.any()),
        ]
        if not segmentation.pectoral.mask.any():
            outcomes.append(("a missing muscle is flagged", bool(segmentation.pectoral.doubt)))
    if collection == "CBIS" and view == "MLO":
        header = ImageHeader("image", side=image.header.side, view=view)
        stored, upside_down, on_side = (
            infer_orientation(mammogram_from_pixels(np.ascontiguousarray(pixels), header)).orientation
            for pixels in (gray, gray[::-1], np.rot90(gray))
        )
        outcomes += [
            ("wrongly turned as stored", stored.flip_rows or stored.transpose),
            ("righted when upside down", upside_down.flip_rows and not upside_down.transpose),
            ("turned when on its side", on_side.transpose),
        ]
    return [(f"{collection}: {check}", bool(outcome)) for check, outcome in outcomes]


def check_screening_images(directory):
    """Yield (check name, outcome) for the polarity, rejection and implant of each screening image."""
    with (directory / "films.csv").open() as table:
        for row in csv.DictReader(table):
            path = directory / f"{row['image_id']}.jpg"
            yield "Screening: negative", is_negative_image(np.asarray(Image.open(path).convert("L")))
            anatomy = _try_segment_anatomy(path)
            yield "Screening: refused", anatomy is None
            has_implant = anatomy is not None and anatomy.implant is not None
            yield f"Screening: implant outlined where the table says {row['implant']}", has_implant


def check_non_mammograms():
    """Yield whether each non-mammogram sample is rejected, in grayscale so that colour is no cue."""
    with tempfile.TemporaryDirectory() as temp_directory:
        for package, _, directory in (sample_path.partition("/") for sample_path in SAMPLES):
            for path in sorted(Path(str(files(package) / directory)).glob("*.[pj][np]g")):
                Image.open(path).convert("L").save(gray := Path(temp_directory) / "image.png")
                yield "Non-mammograms: refused", _try_segment_anatomy(gray) is None


def _try_segment_anatomy(path):
    try:
        return pipeline.segment_anatomy(to_working_image(read_mammogram(path)))
    except ImageError:
        return None


def print_mass_dice(data):
    """Print the Dice of mini-MIAS mass outlines between shifted seeds, and against the reference masks."""
    entries_by_name, shifted_seed_dice, reference_dice = (
        {entry.name: entry for entry in read_source_entries(data / SOURCES["MIAS"])},
        [],
        [],
    )
    for path in sorted((data / "mias-masses").iterdir()):
        entry, reference_mask = entries_by_name[path.stem], np.asarray(Image.open(path).convert("L")) > 0
        anatomy, (x, y) = (
            pipeline.segment_anatomy(to_working_image(entry.read_image())),
            find_center(reference_mask),
        )
        shifts = (0, 0), (4, 0), (-3, 3), (0, -4)
        centered_mask, *shifted_masks = (
            pipeline.segment_region_at(anatomy, (x + dx, y + dy)).mask for dx, dy in shifts
        )
        shifted_seed_dice += [compute_dice(centered_mask, shifted_mask) for shifted_mask in shifted_masks]
        circles = (lesion.circle for lesion in entry.diagnosis.lesions if lesion.circle)
        nearest_circle = min(circles, key=lambda circle: np.hypot(circle.x - x, circle.y - y))
        reference_dice.append(
            compute_dice(
                pipeline.segment_region_at(anatomy, (nearest_circle.x, nearest_circle.y)).mask, reference_mask
            )
        )
    print(f"Dice between clicks: mean {np.mean(shifted_seed_dice):.2f}, worst {min(shifted_seed_dice):.2f}")
    print(f"Dice from the marked centres: {np.mean(reference_dice):.2f}")


def check_duplicate_detection(entries):
    """Yield the outcomes of duplicate detection on copies that are cropped, mirrored, halved and
    JPEG-compressed.
    """
    grayscale = [render_image(entry.read_image()) for entry in entries]
    images = [to_working_image(mammogram_from_pixels(gray, ImageHeader("image"))) for gray in grayscale]
    anatomies = list(map(pipeline.segment_anatomy, images))
    index = fingerprints.FingerprintIndex(list(map(fingerprints.compute_fingerprint, anatomies)))
    for image_index, gray in enumerate(grayscale):
        downsampled = cv2.resize(gray[10:-10, -11:9:-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        compressed = cv2.imdecode(cv2.imencode(".jpg", downsampled, [cv2.IMWRITE_JPEG_QUALITY, 50])[1], 0)
        anatomy = pipeline.segment_anatomy(
            to_working_image(mammogram_from_pixels(compressed, ImageHeader("copy")))
        )
        normalized = fingerprints.NormalizedBreast(anatomy.pixels, anatomy.breast)
        candidates = index.find_candidates(normalized)
        duplicate_indices = {
            i
            for i, orientation in candidates
            if fingerprints.is_duplicate_image(normalized, orientation, anatomies[i])
        }
        yield "Copies: recognised", image_index in duplicate_indices
        yield "Copies: taken for another image", bool(duplicate_indices - {image_index})


def main(data):
    """Print the count of true outcomes of each check, then the Dice scores."""
    images = [
        (name, entry) for name, source in SOURCES.items() for entry in read_source_entries(data / source)
    ]
    outcomes = [outcome for image_outcomes in map_parallel(check_image, images) for outcome in image_outcomes]
    outcomes += [
        *check_screening_images(data / "screening"),
        *check_non_mammograms(),
        *check_duplicate_detection([source_entry for _, source_entry in images[::6]]),
    ]
    total_counts, true_counts = (
        Counter(name for name, _ in outcomes),
        Counter(name for name, is_true in outcomes if is_true),
    )
    for check in sorted(total_counts):
        print(f"{check}: {true_counts[check]:,} of {total_counts[check]:,}")
    print_mass_dice(data)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[2] / "shared" / "data")
