"""The quality that the manual states, on real digital mammograms."""

import csv

import cv2
import numpy as np
from PIL import Image

from mammoview.detection.blobs import detect_bright_blobs
from mammoview.detection.search_mask import compute_search_mask
from mammoview.evaluation.mask_metrics import compute_dice
from mammoview.images.polarity import is_negative_image
from mammoview.images.readers import read_mammogram
from mammoview.images.working_image import to_working_image
from mammoview.pipeline import segment_anatomy
from mammoview.segmentation.masks import open_mask, select_largest_component

NEGATIVE_UNITS = "29", "210"
FOGGY_UNITS = "210", "216"


def read_csv_rows(path):
    with path.open() as table:
        return list(csv.DictReader(table))


def test_segments_breasts_and_implants_in_screening_exports(data):
    directory, inaccurate_names, implant_count = data / "screening", [], 0
    rows = read_csv_rows(directory / "films.csv")
    for row in rows:
        path = directory / f"{row['image_id']}.jpg"
        assert is_negative_image(np.asarray(Image.open(path).convert("L"))) == (
            row["machine_id"] in NEGATIVE_UNITS
        )
        image = to_working_image(read_mammogram(path))
        anatomy = segment_anatomy(image)
        # These units zero the air, so every nonzero pixel is the patient or a label.
        patient = select_largest_component(open_mask(image.pixels > 4, 5))
        if row["machine_id"] not in FOGGY_UNITS and compute_dice(anatomy.breast, patient) < 0.95:
            inaccurate_names.append(path.name)
        if row["implant"] == "1":
            implant_count += anatomy.implant is not None
            white = cv2.blur(image.pixels, (25, 25)) > 240
            assert not any(white[round(blob.y), round(blob.x)] for blob in detect_bright_blobs(anatomy, 5))
        else:
            assert anatomy.implant is None, path.name
    assert len(inaccurate_names) < 0.02 * len(rows)
    assert implant_count >= 20  # on the rest it is displaced, and at most a thin rim shows


def test_inbreast_pectoral_matches_view_and_lesions_are_searchable(data):
    directory, pectoral_by_view = data / "inbreast", {"CC": [], "MLO": []}
    rows = read_csv_rows(directory / "cases.csv")
    for name, view in {row["file"]: row["view"] for row in rows}.items():
        image = to_working_image(read_mammogram(directory / name))
        anatomy = segment_anatomy(image)
        assert anatomy.implant is None
        pectoral_by_view[view].append(anatomy.pectoral.any())
        search_mask = compute_search_mask(anatomy)
        for row in (row for row in rows if row["file"] == name and row["x"]):
            x, y = image.grid.point_to_working((float(row["x"]), float(row["y"])))
            assert search_mask[round(y), round(x)], name
    assert not any(pectoral_by_view["CC"])
    assert np.mean(pectoral_by_view["MLO"]) >= 0.96
