"""Each stage of training, on a few generated images."""

import csv
from dataclasses import replace

import cv2
import numpy as np
import pytest
from joblib import parallel_config
from safetensors.numpy import load_file

from mammoview import pipeline
from mammoview.images.working_image import to_working_image
from mammoview.models import weights
from mammoview.models.dinov2 import crops, schema
from mammoview.models.dinov2.adapter import ADAPTER_PATH
from mammoview.models.dinov2.model import DinoDetector, DinoEmbedder
from mammoview.models.dinov2.network import Network
from mammoview.models.dinov2.projection import apply_linear
from mammoview.sources.synthetic import generate_image
from training import batches
from training.calcifications import generate_cluster
from training.dataset import MASS_ATTRIBUTES, read_images, read_training_patients
from training.examples import OUTPUT_NAMES, build_breast_example
from training.export import write_adapter
from training.feature_extraction import extract_features
from training.scorer import fit_candidate_scorer, fit_measurement_weights

pytestmark = pytest.mark.slow

TRAINING_PATIENTS, HELD_OUT_PATIENTS = ["P01", "P02", "P03"], ["P06", "P09"]


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """A table of cases with a spiculated, malignant mass for each patient."""
    path = tmp_path_factory.mktemp("training") / "cases.csv"
    header = "file,patient,view,spacing_mm,density,finding,pathology,x,y,radius"
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header.split(","))
        for seed, patient in enumerate(TRAINING_PATIENTS + HELD_OUT_PATIENTS):
            generated = generate_image(seed, side="LR"[seed % 2], finding="spiculated")
            circle = generated.diagnosis.lesions[0].circle
            cv2.imwrite(str(path.with_name(f"{seed}.png")), generated.mammogram.pixels)
            labels = ["ABCD"[seed % 4], "spiculated", "malignant", circle.x, circle.y, circle.radius]
            writer.writerow([f"{seed}.png", patient, "MLO", 0.2, *labels])
    return path


@pytest.fixture(scope="module")
def images(table):
    with parallel_config("sequential"):
        return read_images(table, table.parent / "cache")


def test_dataset_is_split_by_patient(table, images):
    assert read_training_patients(table) == TRAINING_PATIENTS
    assert [image.patient for image in images if image.is_held_out] == HELD_OUT_PATIENTS


def test_dataset_has_the_labels_of_the_table(images):
    assert [image.density for image in images] == [0, 1, 2, 3, 0]
    for image in images:
        assert np.array(MASS_ATTRIBUTES)[image.attributes > 0].tolist() == ["malignant", "spiculated"]


def test_measurement_weights_rank_the_mass_first(images):
    measurement_weights = fit_measurement_weights(images)
    for image in images:
        logits = apply_linear(image.candidates.measurements, measurement_weights)
        assert image.compute_distances(image.candidates.circles)[logits.argmax()] < image.radius


def test_batch_is_seeded_and_labels_each_kind_of_example(images):
    batch, repeat = (batches.BatchSampler(images, np.random.default_rng(0)).sample_batch() for _ in range(2))
    targets = np.array([roi.targets for roi in batch.rois])
    masses, negatives = np.split(targets, [batches.MASS_COUNT])
    assert (masses[:, 0] == 1).all() and np.isfinite(masses[:, 2:]).all()
    assert (negatives[:, 0] == 0).all() and np.isnan(negatives[:, 2:]).all()
    assert np.flatnonzero(negatives[:, 1] == 1).tolist() == list(range(batches.CLUSTER_COUNT))
    for roi, repeated_roi in zip(batch.rois, repeat.rois, strict=True):
        assert [crop.shape for crop in roi.crops] == [(182, 182), (140, 140)]
        assert all(0 <= crop.min() < crop.max() <= 1 for crop in roi.crops)
        assert all(map(np.array_equal, roi.crops, repeated_roi.crops, strict=True))


def test_breast_targets_follow_the_augmented_mass(images):
    rng = np.random.default_rng(0)
    for image in images:
        pixels = np.zeros_like(image.frame.pixels)
        cv2.circle(pixels, image.center.astype(int).tolist(), 20, 255, -1)
        example = build_breast_example(rng, replace(image, frame=replace(image.frame, pixels=pixels)))
        brightest_index = crops.split_patches(example.pixels).mean(axis=1).argmax()
        assert example.mass_targets.flat[brightest_index] == 1


@pytest.mark.parametrize("seed", range(5))
def test_generated_cluster_is_centered(seed):
    pixels, radius = generate_cluster(np.random.default_rng(seed), 182)
    assert np.linalg.norm(np.argwhere(pixels > 0.2).mean(axis=0) - 91) < radius


def test_exported_adapter_has_the_shipped_keys_and_runs(model, table, images, monkeypatch, tmp_path):
    # With more axes, 3 training images would leave no residual to scale the outlier score by.
    monkeypatch.setattr("training.projections._RESIDUAL_AXIS_COUNT", 1)
    shipped = load_file(ADAPTER_PATH)
    tensors = {name: array for name, array in shipped.items() if name.endswith((".up", ".down"))}
    tensors["head.mass"] = shipped[schema.SCORER_KEYS["token_weights"]]
    roi_weights = shipped[schema.SCORER_KEYS["roi_weights"]]
    tensors["head.spot"] = np.zeros((len(roi_weights), len(OUTPUT_NAMES)), np.float32)
    tensors["head.spot"][:, [0, 1, -1]] = roi_weights
    scorer, path = fit_candidate_scorer(images, tensors), tmp_path / "adapter.safetensors"
    features = extract_features(images, tensors, scorer, seed=0)
    write_adapter(path, tensors, scorer, features, read_training_patients(table))

    assert load_file(path).keys() == shipped.keys()
    generated, embedder = generate_image(0, finding="spiculated"), DinoEmbedder(path)
    anatomy = pipeline.segment_anatomy(to_working_image(generated.mammogram))
    mass = generated.diagnosis.lesions[0].circle
    assert embedder.training_patients == TRAINING_PATIENTS
    embeddings = {False: embedder.embed_roi(anatomy, (mass.x, mass.y)), True: embedder.embed_breast(anatomy)}
    for whole, embedding in embeddings.items():
        assert np.isfinite(embedding).all() and len(embedding) == len(embedder.get_columns(whole=whole))
    finding = DinoDetector(path).detect_findings(anatomy, anatomy.tissue, np.zeros((0, 3)))[0].circle
    assert np.hypot(finding.x - mass.x, finding.y - mass.y) < mass.radius


def test_two_tuning_steps_update_every_adapter_matrix(model, images, monkeypatch, tmp_path):
    pytest.importorskip("torch")
    from training.tuning import tune_network

    monkeypatch.setattr("torch.nn.Module.compile", lambda self, **options: None)  # It takes minutes.
    monkeypatch.setattr("torch.Tensor.bfloat16", lambda self: self.float())  # So does emulated bfloat16.
    for name in ("MASS_COUNT", "HARD_NEGATIVE_COUNT", "CLUSTER_COUNT", "BREAST_COUNT"):
        monkeypatch.setattr(batches, name, 1)
    weights_path = weights.require_weights()
    tensors = tune_network(images, weights_path, steps=2, seed=0)

    expected_shapes = {
        name: array.shape for name, array in load_file(ADAPTER_PATH).items() if name.startswith("encoder.")
    }
    assert {name: tensors[name].shape for name in expected_shapes} == expected_shapes
    assert all(np.isfinite(array).all() and array.any() for array in tensors.values())
    monkeypatch.setenv("MAMMOVIEW_WEIGHTS", str(tmp_path))  # The graph is cached there.
    tokens = Network(weights_path, tensors).compute_tokens(np.zeros((28, 28), np.float32), np.arange(4))
    assert np.isfinite(apply_linear(tokens, tensors["head.mass"])).all()
