"""`mammoview segment`, its contact sheet, and scoring against reference masks."""

from functools import partial

import cv2
import numpy as np
import pytest
from PIL import Image

from mammoview.cli import main
from mammoview.errors import SourceError
from mammoview.evaluation import contact_sheet as contact_sheet_module
from mammoview.evaluation.mask_metrics import compute_dice, score_masks
from mammoview.images.png_writer import write_png
from mammoview.images.readers import read_mammogram
from mammoview.pipeline import MASK_NAMES, segment_image
from tests.segmentation.generated_images import create_working_image, find_center, generate_image


def save_png(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    write_png(path, pixels)
    return path


def read_mask(path):
    values = np.asarray(Image.open(path))
    assert set(np.unique(values)) <= {0, 255}
    return values > 0


def run_segment(*arguments):
    return main(["segment", *map(str, arguments)])


@pytest.mark.slow
def test_masks_and_location_use_stored_pixel_grid(tmp_path):
    image, truth = generate_image(density="fatty")
    upsample = partial(cv2.resize, dsize=None, fx=2, fy=2)
    breast, lesion = (upsample(mask.view(np.uint8)) > 0 for mask in (truth.breast, truth.lesion))
    path = save_png(tmp_path / "großes bild.png", upsample(image.pixels))
    assert run_segment(path, "--out", tmp_path / "out", "--at", "{},{}".format(*find_center(lesion))) == 0
    masks = {name: read_mask(tmp_path / "out" / "großes bild" / f"{name}.png") for name in MASK_NAMES}
    assert compute_dice(masks["breast"], breast) > 0.99
    assert compute_dice(masks["roi"], lesion) > 0.85
    assert masks["labels"].any() and masks["pectoral"].any()


def test_batch_reports_bad_file_and_continues(tmp_path, capsys):
    save_png(tmp_path / "in" / "a.png", np.random.default_rng(0).integers(0, 256, (900, 900), np.uint8))
    save_png(tmp_path / "in" / "b.png", generate_image()[0].pixels)
    (tmp_path / "in" / "notes.txt").write_text("not an image")
    assert (
        run_segment(
            tmp_path / "in", "--out", tmp_path / "out", "--preset", "paper", "--sheet", tmp_path / "s.png"
        )
        == 1
    )
    assert "a.png: no breast was found" in capsys.readouterr().err
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["b"]
    with Image.open(tmp_path / "s.png") as contact_sheet:
        assert contact_sheet.width == 2 * contact_sheet_module.TILE_SIZE_PX


@pytest.mark.slow
def test_images_with_same_stem_get_separate_directories(tmp_path, capsys):
    names = {"a/scan.png": "L", "b/SCAN.png": "R", "b/scan-2.png": "L"}
    paths = [save_png(tmp_path / name, generate_image(side=side)[0].pixels) for name, side in names.items()]
    assert run_segment(*paths, "--out", tmp_path / "out") == 0
    assert "its masks are in SCAN-3" in capsys.readouterr().err
    for directory, side in (("scan", "L"), ("SCAN-3", "R"), ("scan-2", "L")):
        assert (
            compute_dice(
                read_mask(tmp_path / "out" / directory / "breast.png"), generate_image(side=side)[1].breast
            )
            > 0.99
        )


def test_table_rows_use_their_locations(tmp_path):
    save_png(tmp_path / "scan.png", generate_image()[0].pixels)
    (tmp_path / "rows.csv").write_text("file,x,y,radius\nscan.png,200,600,30\nscan.png,150,700,10\n")
    assert run_segment("--from", tmp_path / "rows.csv", "--out", tmp_path) == 0
    assert find_center(read_mask(tmp_path / "scan" / "roi.png")) == pytest.approx((200, 600))
    assert find_center(read_mask(tmp_path / "scan-2" / "roi.png")) == pytest.approx((150, 700))


def test_source_image_is_never_overwritten(tmp_path, capsys):
    path = save_png(tmp_path / "breast" / "breast.png", generate_image()[0].pixels)
    before = path.read_bytes()
    assert run_segment(path, "--out", tmp_path) == run_segment(path, "--sheet", path) == 1
    assert capsys.readouterr().err.count("one of the inputs") == 2
    assert path.read_bytes() == before


def test_contact_sheet_lists_images_with_warnings_first(monkeypatch):
    images = generate_image()[0], create_working_image(generate_image(view="CC")[0].pixels, "MLO")
    clean_tile, warning_tile = (
        contact_sheet_module.build_tile("scan", image.pixels, segment_image(image)) for image in images
    )
    assert (
        warning_tile.quality_warnings
        == contact_sheet_module.collect_quality_warnings(segment_image(images[1]).anatomy, "MLO")
        != clean_tile.quality_warnings
        == ()
    )
    monkeypatch.setattr(contact_sheet_module, "TILES_PER_PAGE", 2)
    first_page, second_page = contact_sheet_module.render_pages([clean_tile, clean_tile, warning_tile])
    inner = np.s_[2 : contact_sheet_module.TILE_SIZE_PX - 2, 2 : contact_sheet_module.TILE_SIZE_PX - 2]
    assert np.array_equal(first_page[inner], warning_tile.thumbnail[inner])
    assert np.array_equal(second_page[inner], clean_tile.thumbnail[inner])


def test_scoring_counts_failed_image_and_reports_unmatched_references(tmp_path):
    image, truth = generate_image()
    pixels_by_name = {
        "good": image.pixels,
        "half": image.pixels,
        "flat": 0 * image.pixels,
        "unannotated": image.pixels,
    }
    images = [
        (name, partial(read_mammogram, save_png(tmp_path / f"{name}.png", pixels)))
        for name, pixels in pixels_by_name.items()
    ]
    half = truth.breast & (np.cumsum(truth.breast).reshape(truth.breast.shape) <= truth.breast.sum() / 2)
    for name, mask in {"good/breast": truth.breast, "half": half, "flat": half, "other": half}.items():
        save_png(tmp_path / "masks" / f"{name}.png", mask)
    scores = score_masks(images, tmp_path / "masks", "breast")
    assert [score.dice for score in scores.image_scores] == pytest.approx([0, 2 / 3, 1], abs=0.01)
    assert scores.worst_score.name == "flat" and scores.worst_score.error_message
    assert scores.mean_dice.low < scores.mean_dice.value == pytest.approx(5 / 9, abs=0.01)
    assert scores.unmatched_references == ("other",)
    with pytest.raises(SourceError, match="no mask named after"):
        score_masks(images[3:], tmp_path / "masks", "breast")
