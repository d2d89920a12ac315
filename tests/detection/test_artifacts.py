"""Exclusion of artifacts from the hard negatives."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest

from mammoview.detection.artifacts import ARTIFACT_REVISION, detect_artifacts
from mammoview.library import feature_tables
from mammoview.search.library import Library
from mammoview.search.rows import RowKind
from mammoview.values import ignore_progress
from mammoview.values.search import Options
from mammoview.values.segmentation import Anatomy
from tests.revisions import check_revision

CENTER = (150, 300)


def create_anatomy():
    """Return a textured half disc of radius 280 px at the left edge, whose last 8 mm are dark."""
    rows, columns = np.indices((600, 400))
    depth = 280 - np.hypot(rows - 300, columns)
    texture = cv2.GaussianBlur(np.random.default_rng(0).normal(0, 12, depth.shape), (0, 0), 1.5)
    pixels = (np.where(depth > 40, 140, 50) + texture) * (depth > 0)
    return Anatomy(pixels.astype(np.uint8), depth > 0, np.zeros(depth.shape, bool), "left")


def test_image_edge_and_dark_skin_are_artifacts_except_in_a_crop():
    anatomy, centers = create_anatomy(), [CENTER, (40, 300), (12, 300), (248, 300), (0, 0)]
    assert detect_artifacts(anatomy, centers).tolist() == [False, False, True, True, True]
    assert not detect_artifacts(replace(anatomy, extent="crop"), centers).any()


@pytest.mark.parametrize("line", [np.s_[:, 170], np.s_[280, :]])
@pytest.mark.parametrize("value", [110, 170])
def test_scanner_line_is_an_artifact(line, value):
    anatomy = create_anatomy()
    anatomy.pixels[line] = value
    assert detect_artifacts(anatomy, [CENTER, (70, 420)]).tolist() == [True, False]


def test_vessel_calcifications_and_dark_fat_are_tissue():
    anatomy = create_anatomy()
    cv2.line(anatomy.pixels, (140, 240), (160, 360), 200, 2)
    anatomy.pixels[290:310:6, 140:160:6] = 255
    anatomy.pixels[160:240, 60:140] -= 100
    assert not detect_artifacts(anatomy, [CENTER, (100, 200)]).any()


def test_artifacts_match_their_revision():
    anatomy = create_anatomy()
    anatomy.pixels[:, 100] += np.linspace(0, 20, 600).astype(np.uint8)
    centers = [(x, y) for y in (120, 300, 480) for x in range(2, 280, 8)]
    outputs = {"artifacts": detect_artifacts(anatomy, centers)}
    check_revision("detection.artifacts.ARTIFACT_REVISION", ARTIFACT_REVISION, outputs)


@pytest.mark.slow
def test_new_rule_removes_hard_negatives_without_recomputing_embeddings(demo_library, tmp_path, monkeypatch):
    def count_rows():
        library = Library.open(path, jobs=1)
        comparison = library.build_search_spec(library.resolve_options(Options())).comparison
        kinds = library.get_rows(comparison, ignore_progress).kinds
        return {kind: np.count_nonzero(kinds == kind) for kind in (RowKind.LESION, RowKind.CANDIDATE)}

    path = shutil.copytree(demo_library, tmp_path / "library")
    original_counts = count_rows()
    monkeypatch.setattr(feature_tables.ArtifactTable, "version", "newer")
    monkeypatch.setattr(feature_tables, "detect_artifacts", lambda _, centers: np.ones(len(centers), bool))
    monkeypatch.delattr(feature_tables.RegionTable, "compute_rows")
    assert original_counts[RowKind.CANDIDATE] > 0
    assert count_rows() == original_counts | {RowKind.CANDIDATE: 0}
