"""Minimum retrieval quality on mini-MIAS under the strict protocol."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from PIL import Image

from mammoview import Library, Options, query
from mammoview.cli import main
from mammoview.errors import RegionError
from mammoview.evaluation import cross_validation, gallery_metrics
from mammoview.evaluation.external_validation import compute_external_metrics
from mammoview.evaluation.precision_recall import build_relevance_table
from mammoview.images.readers import mammogram_from_pixels
from mammoview.images.working_image import to_working_image
from mammoview.search.rows import RowKind
from mammoview.sources.tables.point_table import read_point_table
from mammoview.store import LibrarySnapshot
from mammoview.values import ignore_progress
from mammoview.values.cases import Diagnosis, Lesion
from mammoview.values.geometry import Circle
from mammoview.values.image import ImageHeader
from mammoview.values.search import SeedRoi
from tests.store.libraries import apply_labels

# The target gallery AUC of 0.87 is not reached. The bound here only guards against regression.
MIN_SCORES = {
    "gallery_auc": 0.82,
    "steadiness": 0.8,
    "first_hit": 0.75,
    "any_hit": 0.87,
    "film_density": 0.68,
}
MAX_SCORES = {"blind_galleries": 0.03, "false_alarms": 0.02}


@pytest.fixture(scope="module")
def library(mias_library):
    return Library.open(mias_library)


def test_default_search_meets_score_bounds(mias_library, data, capsys):
    arguments = [
        "evaluate",
        "--library",
        str(mias_library),
        "--regions",
        str(data / "mias-regions.csv"),
        "--json",
    ]
    assert main(arguments) == 0
    metrics = json.loads(capsys.readouterr().out)
    assert (metrics["region_abnormal"]["queries"], metrics["first_hit"]["queries"]) == (326, 111)
    assert {
        key: metrics[key]["value"] for key, minimum in MIN_SCORES.items() if metrics[key]["value"] < minimum
    } == {}
    assert {
        key: metrics[key]["value"] for key, maximum in MAX_SCORES.items() if metrics[key]["value"] > maximum
    } == {}


def test_augmented_lesion_retrieves_its_original_first(library, mias):
    rng, is_top_match = np.random.default_rng(0), []
    for case in library.cases:
        for roi in [lesion.circle for lesion in case.diagnosis.lesions if lesion.circle]:
            pixels = np.asarray(Image.open(mias / f"{case.name}.pgm"))[:, ::-1] / 255
            windowed = np.clip(pixels ** rng.uniform(0.75, 1.35) * rng.uniform(0.8, 1.1), 0, 1)
            zoom, (dx, dy) = rng.uniform(0.8, 1.3), rng.uniform(-4, 4, 2)
            copy = cv2.resize(np.rint(windowed * 255).astype(np.uint8), None, fx=zoom, fy=zoom)
            image = to_working_image(mammogram_from_pixels(copy, ImageHeader("copy")))
            try:
                circle = (1023 - roi.x) * zoom + dx, roi.y * zoom + dy, roi.radius * zoom
                answer = query(library, image, at=circle, options=Options(exclude_own_patient=False))
            except RegionError:
                is_top_match.append(False)
            else:
                is_top_match.append(answer.matches[0].case.name == case.name)
    print(f"{sum(is_top_match)} of {len(is_top_match)}")
    assert len(is_top_match) == 119 and np.mean(is_top_match) >= 0.95


def test_non_tissue_patch_has_only_far_matches(library, mias):
    pixels = np.array(Image.open(mias / "mdb010.pgm"))
    image = to_working_image(mammogram_from_pixels(pixels.copy(), ImageHeader("mass")))
    assert query(library, image, at=(525, 598, 33)).matches[0].closeness != "far"
    pixels[500:700, 425:625] = np.indices((200, 200))[0] // 6 % 2 * 60 + 100
    answer = query(
        library, to_working_image(mammogram_from_pixels(pixels, ImageHeader("stripes"))), at=(525, 598, 33)
    )
    assert {match.closeness for match in answer.matches} == {"far"}


def test_scores_fall_to_chance_with_labels_shuffled_by_patient(library, data, monkeypatch):
    """Each patient gets another's labels. Images keep their ROIs, as lesions or as normal tissue."""
    rois = {}
    for row in read_point_table(data / "mias-regions.csv", file_heading="film"):
        rois.setdefault(row.path.name, Circle(*row.seed, row.radius))
    by_name = {case.name: case for case in library.cases}
    partners = np.random.default_rng(1).permutation(161)

    def shuffle_labels(case):
        patient, side = divmod(int(case.name[3:]) - 1, 2)
        other = by_name[f"mdb{2 * partners[patient] + side + 1:03}"].diagnosis
        lesions = () if other.normal else (Lesion(rois.get(case.name), other.finding, other.pathology),)
        return replace(case, diagnosis=Diagnosis(lesions, other.normal, other.density))

    store = LibrarySnapshot.open(library.path)
    apply_labels(store, shuffle_labels)
    # Neither read fits of the true labels nor write fits of the shuffled ones.
    monkeypatch.setattr(store, "read_fitted", lambda name: None)
    for method in ("write_fitted", "write_table_rows"):
        monkeypatch.setattr(store, method, lambda *arguments: False)
    shuffled_library = Library(store)
    regions = {
        index: [SeedRoi((roi.x, roi.y), roi.radius)]
        for index, case in enumerate(shuffled_library.cases)
        if (roi := rois.get(case.name))
    }
    lesion_results = cross_validation.run_lesion_queries(
        shuffled_library,
        shuffled_library.build_search_spec(shuffled_library.resolve_options(Options())),
        regions,
    )
    image_results = cross_validation.run_image_queries(
        shuffled_library,
        shuffled_library.build_search_spec(shuffled_library.resolve_options(Options(whole=True))),
    )
    for score in (
        build_relevance_table(lesion_results, "abnormal").compute_precision(15),
        build_relevance_table(image_results, "density").compute_precision(10),
    ):
        assert score.value == pytest.approx(score.chance, abs=0.05)
    auc = gallery_metrics.score_lesion_separation(lesion_results).auc
    assert auc.low < 0.5 < auc.high


def compute_external_scores(library, directory, tmp_path, step):
    lines = (directory / "cases.csv").read_text().splitlines()
    (tmp_path / "some.csv").write_text(
        "\n".join([lines[0], *(f"{directory}/{line}" for line in lines[1::step])])
    )
    return {
        metric.key: metric.score
        for metric in compute_external_metrics(library, tmp_path / "some.csv", Options())
    }


def test_candidates_hit_masses_of_held_out_patients(library, data, tmp_path):
    scores = compute_external_scores(library, data / "cbis-masses", tmp_path, 3)
    assert scores["other_first_hit"].queries < 100
    assert scores["other_first_hit"].value > 0.65 and scores["other_any_hit"].value > 0.8


def test_digital_lesion_matches_are_stable_under_roi_jitter(library, data, tmp_path):
    assert compute_external_scores(library, data / "inbreast", tmp_path, 1)["other_steadiness"].value >= 0.8


def test_hard_negatives_exclude_dark_skin_margin(library):
    rows = library.get_rows(
        library.build_search_spec(library.resolve_options(Options())).comparison, ignore_progress
    )
    rois = rows.select_subset(rows.kinds == RowKind.CANDIDATE)
    brightness = []
    for case, (x, y, _) in zip(rois.cases, rois.circles.tolist(), strict=True):
        anatomy = library.read_anatomy(library.cases[case])
        patch = cv2.getRectSubPix(anatomy.pixels, (15, 15), (x, y))
        brightness.append(patch.mean() / np.median(anatomy.pixels[anatomy.tissue]))
    assert len(brightness) > 400 and min(brightness) > 0.4
