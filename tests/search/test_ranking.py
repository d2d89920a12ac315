import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from mammoview.descriptors.distance_calibration import DistanceCalibration
from mammoview.evaluation.bootstrap import bootstrap_auc, bootstrap_score
from mammoview.images.working_image import to_working_image
from mammoview.models.dinov2.blobs import find_candidates, is_cluster
from mammoview.models.dinov2.frame import Frame
from mammoview.pipeline import segment_anatomy
from mammoview.search.ranking import DistanceRanker, take_distinct
from mammoview.sources.synthetic import generate_image
from mammoview.values.geometry import Grid, Orientation
from mammoview.values.segmentation import Anatomy

seeds = st.integers(0, 10_000)


@given(seeds, st.integers(1, 3000), st.integers(1, 300))
def test_ranks_each_image_once_by_its_nearest_allowed_row(seed, rows, count):
    rng = np.random.default_rng(seed)
    # Integer coordinates produce many tied distances.
    points, point = rng.integers(6, size=(rows, 4)).astype(float), rng.integers(6, size=4)
    images, allowed = rng.integers(400, size=rows), np.flatnonzero(rng.random(rows) < 0.8)
    best, distances = {}, np.linalg.norm(points - point, axis=1)
    for row in sorted(allowed, key=distances.__getitem__):
        best.setdefault(images[row], (distances[row], row))
    ranked = DistanceRanker(points).bind_query(point)(allowed)
    assert take_distinct(ranked, lambda hit: [images[hit[1]]], count) == list(best.values())[:count]


@given(seeds)
def test_bootstrap_auc_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    positive = np.arange(40) % 3 == 0
    scores = (rng.integers(10, size=40) + 3 * positive) / 15
    auc = bootstrap_auc(scores, positive, np.arange(40) // 2)
    assert auc.value == pytest.approx(roc_auc_score(positive, scores)) and auc.low <= auc.value <= auc.high


def test_calibration_scales_with_library_distances():
    points = np.random.default_rng(0).normal(size=(200, 8))
    for scale in (1, 100):
        calibration = DistanceCalibration.from_points(points * scale, np.arange(200))
        classes = [calibration.classify_distance(distance * scale) for distance in (0.5, 2.2, 3.2, 8)]
        assert classes == ["very close", "close", "fair", "far"]
        assert (
            calibration.get_distance_percentile(0.5 * scale) == 1
            and calibration.get_distance_percentile(20 * scale) == 0
        )


def test_calibration_ignores_same_patient_pairs():
    duplicated_points = np.repeat(np.random.default_rng(0).normal(size=(50, 8)), 2, axis=0)
    assert DistanceCalibration.from_points(duplicated_points, np.arange(100) // 2).closeness_thresholds[0] > 1


def test_single_patient_calibration_classifies_all_distances_as_fair():
    calibration = DistanceCalibration.from_points(np.eye(2), np.zeros(2))
    assert [calibration.classify_distance(distance) for distance in (0, 1e6)] == ["fair", "fair"]


def test_majority_class_prediction_scores_chance():
    classes = np.array(["normal"] * 90 + ["abnormal"] * 10)
    assert bootstrap_score((classes == "normal") * 1.0, np.arange(100), classes).value == 0.5


def test_candidate_measures_have_expected_shape_and_cluster_count():
    candidates = find_candidates(
        Frame.from_anatomy(segment_anatomy(to_working_image(generate_image(3).mammogram)))
    )
    assert candidates.measurements.shape == (80, 42) and is_cluster(candidates.measurements).sum() == 10


@given(seeds, st.sampled_from(["left", "right"]))
def test_frame_coordinates_round_trip(seed, chest_wall):
    rng = np.random.default_rng(seed)
    pixels, breast = rng.integers(256, size=(20, 30), dtype=np.uint8), np.zeros((20, 30), bool)
    breast[rng.integers(5) : rng.integers(10, 21), rng.integers(9) : rng.integers(15, 31)] = True
    frame = Frame.from_anatomy(Anatomy(pixels, breast, np.zeros_like(breast), chest_wall))
    point = rng.choice(np.argwhere(breast))[::-1]
    x, y = frame_point = frame.points_from_working(point)
    assert frame.pixels[y, x] == pixels[point[1], point[0]]
    assert frame.points_to_working(frame_point).tolist() == point.tolist()


@given(
    st.builds(Orientation, st.booleans(), st.booleans(), st.booleans()), st.integers(0, 11), st.integers(0, 7)
)
def test_mask_and_point_map_to_same_stored_pixel(orientation, x, y):
    grid = Grid((8, 12), tuple(side // 2 for side in orientation.get_oriented_shape((8, 12))), orientation)
    working = grid.point_to_working((x, y))
    mask = np.zeros(grid.shape, bool)
    mask[round(working[1]), round(working[0])] = True
    assert grid.point_to_stored(working) == pytest.approx((x, y))
    assert grid.mask_to_stored(mask)[y, x] and grid.mask_to_stored(mask).sum() == 4
