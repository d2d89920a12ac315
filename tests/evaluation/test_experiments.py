"""The report's experiments on synthetic features with a known result."""

import shutil
from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest

from mammoview import pipeline
from mammoview.descriptors.extractors import extract_query_features, get_extractor
from mammoview.evaluation.cross_validation import MAX_RANK
from mammoview.evaluation.precision_recall import RelevanceTable
from mammoview.evaluation.report import comparison, graph_analysis_paper
from mammoview.evaluation.report.fitting import evaluate_feature_rows
from mammoview.evaluation.report.variants import (
    HIGH_CONTRAST_SWEEP,
    LOW_CONTRAST_SWEEP,
    compute_variant_features,
)
from mammoview.images.working_image import to_working_image
from mammoview.library.editing import remove_cases
from mammoview.search.fitting import TrainingSet
from mammoview.search.library import Library
from mammoview.search.rows import FeatureRows
from mammoview.store import pack_anatomy
from mammoview.values import ignore_progress
from mammoview.values.cases import Case, Diagnosis, Lesion
from mammoview.values.presets import PAPER_PRESET
from mammoview.values.segmentation import SegmentationSettings
from tests.store.libraries import to_case_sequence

IMAGE_COUNT = 200
PATIENTS = np.arange(IMAGE_COUNT) // 2
CLASSES = np.where(PATIENTS % 3 == 0, "abnormal", "normal")


def evaluate_synthetic_features(values, method="mrmr"):
    abnormal, normal = Diagnosis((Lesion(),)), Diagnosis(normal=True)
    cases = [
        Case(f"{i:04}", "", str(PATIENTS[i]), "", abnormal if CLASSES[i] == "abnormal" else normal)
        for i in range(IMAGE_COUNT)
    ]
    library = Library(SimpleNamespace(path=None, cases=to_case_sequence(cases)))
    library.patients = SimpleNamespace(patient_indices=PATIENTS)
    images = FeatureRows.from_image_features(np.arange(IMAGE_COUNT), values)
    return evaluate_feature_rows(library, "planted", images, "region", method, ignore_progress)


def generate_noise(rows=IMAGE_COUNT, columns=122):
    return np.random.default_rng(1).normal(size=(rows, columns)).astype(np.float32)


@pytest.mark.slow
def test_class_difference_gives_high_precision():
    values = generate_noise()
    values[CLASSES == "abnormal", :10] += 3
    assert evaluate_synthetic_features(values).strict_protocol.compute_precision(15).low > 0.95


@pytest.mark.slow
def test_patient_leakage_raises_precision_only_under_paper_protocol():
    # A patient's two images are nearly identical, and no feature depends on the class.
    result = evaluate_synthetic_features(generate_noise()[PATIENTS] + 0.01 * generate_noise()[::-1])
    strict = result.strict_protocol.compute_precision(2)
    assert strict.low < strict.chance < strict.high
    assert result.paper_protocol.compute_precision(2).value == 1


@pytest.mark.slow
def test_selection_on_queries_overfits_only_under_paper_protocol():
    result = evaluate_synthetic_features(generate_noise(), "sfs")
    strict, paper = result.strict_protocol.compute_precision(15), result.paper_protocol.compute_precision(15)
    assert strict.low < strict.chance < strict.high
    assert paper.low > paper.chance == pytest.approx((1 + 14 / 2) / 15)


def create_relevance_table(hit_rate, seed=0):
    relevant = np.random.default_rng(seed).random((IMAGE_COUNT, MAX_RANK)) < hit_rate
    return RelevanceTable(
        CLASSES, PATIENTS, relevant, *np.full((2, IMAGE_COUNT), MAX_RANK), np.full(IMAGE_COUNT, 0.5)
    )


def test_random_matches_score_at_reported_chance_level():
    for measure in (
        create_relevance_table(0.5).compute_precision(15),
        create_relevance_table(0.5).compute_recall(15),
    ):
        assert measure.low < measure.chance < measure.high


def test_subsample_means_match_exhaustive_distribution():
    values, classes = np.array([0, 1, 2, 4, 8, 100.0]), np.array(list("aaaaab"))
    all_means = [(np.mean(pair) + 100) / 2 for pair in combinations(values[:5], 2)]
    draws = comparison.subsample_balanced_means(values, classes, {"a": 2, "b": 10})
    assert set(draws) == set(all_means)
    assert draws.std() == pytest.approx(np.std(all_means), rel=0.03)


@pytest.mark.parametrize(
    ("published", "verdict"),
    [(0.7, "does not reproduce"), (0.52, "is within sampling error"), (0.3, "is exceeded")],
)
def test_published_value_is_compared_with_subsample_distribution(published, verdict):
    draws = comparison.subsample_precision(create_relevance_table(0.5), 15, {"normal": 10, "abnormal": 10})
    assert comparison.format_reproduction_verdict(draws, published).startswith(verdict)


@pytest.mark.parametrize(
    ("hit_rate", "seed", "verdict"),
    [(0.8, 1, "that reproduces"), (0.501, 0, "within sampling error"), (0.3, 1, "does not reproduce")],
)
def test_claimed_best_method_is_compared_with_best_other_method(hit_rate, seed, verdict):
    outcomes = [
        create_relevance_table(0.1),
        create_relevance_table(hit_rate, seed),
        create_relevance_table(0.5),
    ]
    sentence = comparison.render_claim_verdict(["weak", "favourite", "strong"], outcomes, outcomes, 1, 15)
    assert sentence.count(verdict) == sentence.count("“strong”") == 2


def run_classifiers(values, method, *, held_out):
    patients = np.arange(len(values))
    lesions = TrainingSet(values, np.where(patients % 3, "benign", "malignant"), patients)
    splits = [(patients % 2 != half, patients % 2 == half) for half in range(2)]
    predictions = graph_analysis_paper.predict_malignancy(
        lesions, splits if held_out else [(patients >= 0,) * 2], method, ignore_progress
    )
    return predictions.feature_counts, [
        graph_analysis_paper.compute_classification_metrics(lesions, probabilities, predictions.base_rates)
        for probabilities in predictions.probabilities.values()
    ]


@pytest.mark.slow
def test_classifiers_detect_separable_malignancy():
    values = generate_noise(120, 50)
    values[::3, :8] += 3
    for rates in run_classifiers(values, "sfs", held_out=True)[1]:
        assert rates.true_positive.value > 0.9 > 0.1 > rates.false_positive.value
        assert rates.squared_error.high < rates.squared_error.chance == pytest.approx(2 / 9)


@pytest.mark.slow
def test_classifiers_overfit_noise_unless_lesions_are_held_out():
    assert all(
        metrics.accuracy.low > 0.75
        for metrics in run_classifiers(generate_noise(120, 50), "none", held_out=False)[1]
    )
    assert all(
        metrics.accuracy.low < 0.5
        for metrics in run_classifiers(generate_noise(120, 50), "none", held_out=True)[1]
    )


def test_empty_selection_predicts_base_rate():
    class_independent_values = np.repeat(generate_noise(40, 50), 3, axis=0)
    feature_counts, (rates, _) = run_classifiers(class_independent_values, "graph", held_out=False)
    assert feature_counts == (0,)
    assert rates.accuracy.value == 0.5
    assert rates.squared_error.value == rates.squared_error.chance


def test_variant_features_match_pipeline_output(demo_copy):
    library = Library.open(demo_copy)
    variants = compute_variant_features(library, ignore_progress)
    image = to_working_image(library.read_mammogram(library.cases[variants.image_rows.cases[0]]))

    def extract_features(features="region", **settings):
        return extract_query_features(
            get_extractor(features),
            pipeline.segment_image(image, SegmentationSettings(PAPER_PRESET, **settings)),
            whole=True,
        )

    sweep = HIGH_CONTRAST_SWEEP if variants.high_contrast[0] else LOW_CONTRAST_SWEEP
    assert np.array_equal(
        variants.sweep_values[0], [extract_features(region_threshold=threshold) for threshold in sweep]
    )
    assert np.array_equal(variants.values["grow"][0], extract_features())
    assert np.array_equal(variants.values["otsu"][0], extract_features(region_method="otsu"))
    assert np.array_equal(variants.values["aura"][0], extract_features("aura"))


def test_image_without_breast_is_omitted_from_variants(demo_library, tmp_path, monkeypatch):
    library = Library.open(shutil.copytree(demo_library, tmp_path / "library"))
    remove_cases(library.path, [case.digest for case in library.cases[3:]])
    library = Library.open(library.path)
    read_packed_anatomies, anatomy = (
        library.store.read_packed_anatomies,
        library.read_anatomy(library.cases[0]),
    )
    blank = pack_anatomy(replace(anatomy, pixels=anatomy.pixels * 0))
    monkeypatch.setattr(
        library.store,
        "read_packed_anatomies",
        lambda cases: read_packed_anatomies(cases) | ({0: blank} if 0 in cases else {}),
    )
    for _ in ("computed", "stored"):
        assert compute_variant_features(library, ignore_progress).image_rows.cases.tolist() == [1, 2]
