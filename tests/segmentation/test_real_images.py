"""The segmentation quality that the manual states, on real images."""

import csv
from functools import partial

import numpy as np
import pytest
from PIL import Image

from mammoview.detection.search_mask import compute_search_mask
from mammoview.evaluation.mask_metrics import compute_dice, score_masks
from mammoview.images.readers import read_mammogram
from mammoview.images.working_image import to_working_image
from mammoview.pipeline import segment_anatomy, segment_image, segment_region_at
from mammoview.sources.source_readers import read_source_entries
from mammoview.values.presets import PAPER_PRESET
from mammoview.values.segmentation import SegmentationSettings
from tests.segmentation.generated_images import create_working_image, find_center
from tests.segmentation.reference_steps import segment_by_reference


def list_image_readers(directory):
    return [(path.stem, partial(read_mammogram, path)) for path in sorted(directory.iterdir())]


def test_breast_outlines_on_mias(data, mias):
    scores = score_masks(list_image_readers(mias), data / "mias-breast", "breast")
    assert scores.mean_dice.queries == 162
    assert scores.mean_dice.value >= 0.993
    assert scores.worst_score.dice >= 0.96


def test_pectoral_muscles_on_ddsm(data):
    directory = data / "ddsm-pectoral"
    scores = score_masks(list_image_readers(directory / "films"), directory / "pectoral", "pectoral")
    assert scores.mean_dice.queries == 33
    assert scores.mean_dice.value >= 0.95


def test_masses_on_mias(data, mias):
    scores = score_masks(list_image_readers(mias), data / "mias-masses", "roi")
    assert scores.mean_dice.queries == 24
    assert scores.mean_dice.value >= 0.84


def test_mass_outline_is_stable_under_seed_shift(data, mias):
    agreements = []
    for path in sorted((data / "mias-masses").iterdir()):
        anatomy = segment_anatomy(to_working_image(read_mammogram(mias / f"{path.stem}.pgm")))
        x, y = find_center(np.asarray(Image.open(path).convert("L")) > 0)
        first, *others = (
            segment_region_at(anatomy, (x + i, y + j)).mask for i, j in ((0, 0), (4, 0), (-3, 3), (0, -4))
        )
        agreements += [compute_dice(first, other) for other in others]
    assert np.mean(agreements) >= 0.96
    assert min(agreements) >= 0.75


def test_mias_chest_walls_are_correct_and_lesions_are_in_tissue(mias):
    outside_tissue, outside_search_mask = [], []
    for entry in read_source_entries(mias):
        anatomy = segment_anatomy(to_working_image(entry.read_image()))
        assert anatomy.chest_wall == ("right" if int(entry.name[3:]) % 2 else "left"), entry.name
        assert anatomy.implant is None, entry.name
        tissue, search_mask = anatomy.tissue, compute_search_mask(anatomy)
        circles = [lesion.circle for lesion in entry.diagnosis.lesions if lesion.circle]
        outside_tissue += [entry.name for circle in circles if not tissue[round(circle.y), round(circle.x)]]
        outside_search_mask += [
            entry.name for circle in circles if not search_mask[round(circle.y), round(circle.x)]
        ]
    assert outside_tissue == ["mdb212"]  # its published annotation lies in the air beside the breast
    assert len(outside_search_mask) <= 2


def test_detects_pectoral_only_on_mlo_when_view_is_undeclared(data):
    pectoral_by_view = {"CC": [], "MLO": []}
    with (data / "cbis-masses" / "cases.csv").open() as table:
        for row in list(csv.DictReader(table))[::3]:
            pixels = to_working_image(read_mammogram(data / "cbis-masses" / row["file"])).pixels
            pectoral_by_view[row["view"]].append(segment_anatomy(create_working_image(pixels)).pectoral.any())
    assert not any(pectoral_by_view["CC"])
    assert np.mean(pectoral_by_view["MLO"]) >= 0.95


@pytest.mark.parametrize(("name", "pectoral"), [("ge-rmlo-sigmoid", True), ("siemens-lcc-rotated", False)])
def test_digital_mammograms(data, name, pectoral):
    result = segment_image(
        create_working_image(to_working_image(read_mammogram(data / "dicom" / f"{name}.dcm")).pixels)
    )
    assert result.breast.chest_wall == ("right" if "rmlo" in name else "left")
    assert result.pectoral.mask.any() == pectoral
    assert result.breast.doubt is None


@pytest.mark.parametrize("name", ["mdb051", "mdb271"])
def test_the_papers_two_examples_equal_direct_library_calls(mias, name):
    image = to_working_image(read_mammogram(mias / f"{name}.pgm"))
    result = segment_image(image, SegmentationSettings(preset=PAPER_PRESET))
    smoothed, roi = segment_by_reference(image.pixels)
    assert np.array_equal(result.smoothed_pixels, smoothed)
    assert np.array_equal(result.region.mask, roi)
