"""The revisions that version a library's tables must increase whenever the tables' contents change."""

from dataclasses import astuple

import numpy as np
import pytest

from mammoview import pipeline
from mammoview.detection.calcification_clusters import detect_breast_calcifications
from mammoview.images.working_image import to_working_image
from mammoview.library import feature_tables
from mammoview.models.registry import DEFAULT_MODEL
from mammoview.pipeline.candidates import detect_candidates
from mammoview.sources.synthetic import generate_image
from mammoview.values.presets import PAPER_PRESET
from mammoview.values.segmentation import Anatomy, SegmentationSettings
from tests.revisions import check_revision


@pytest.fixture(scope="module")
def breasts():
    """(anatomy, lesion circle) pairs with ground-truth masks, so that segmentation has no influence."""
    generated_images = [
        generate_image(21, finding="circumscribed"),
        generate_image(22, finding="ill-defined"),
    ]
    return [
        (
            Anatomy(
                generated.mammogram.pixels * generated.breast,
                generated.breast,
                generated.pectoral,
                chest_wall,
            ),
            generated.diagnosis.lesions[0].circle,
        )
        for generated in generated_images
        for chest_wall in [pipeline.segment_anatomy(to_working_image(generated.mammogram)).chest_wall]
    ]


def test_candidates_and_regions_match_their_revision(breasts):
    outputs = {}
    for index, (anatomy, lesion) in enumerate(breasts):
        calcifications = detect_breast_calcifications(anatomy)
        outputs[f"calcifications {index}"] = np.sort(calcifications.strengths)[-5:]
        outputs[f"candidates {index}"] = [
            astuple(candidate.circle) for candidate in detect_candidates(anatomy, calcifications, None)
        ]
        outputs[f"region {index}"] = astuple(pipeline.segment_region_at(anatomy, (lesion.x, lesion.y)).circle)
    check_revision("library.feature_tables.TABLE_REVISION", feature_tables.TABLE_REVISION, outputs, atol=0.5)


def test_paper_segmentation_matches_its_revision(breasts):
    images = (feature_tables.anatomy_to_working_image(anatomy) for anatomy, _ in breasts)
    segmentations = [
        pipeline.segment_image(image, SegmentationSettings(preset=PAPER_PRESET)) for image in images
    ]
    outputs = {"regions": [astuple(segmentation.region.circle) for segmentation in segmentations]}
    outputs["areas"] = [
        (segmentation.breast.mask.sum(), segmentation.pectoral.mask.sum()) for segmentation in segmentations
    ]
    check_revision("library.feature_tables.PAPER_REVISION", feature_tables.PAPER_REVISION, outputs, atol=0.5)


@pytest.mark.slow
def test_model_outputs_match_their_revision(breasts, model):
    """The feature version includes the adapter's hash, so a new adapter needs only a new record."""
    embedder, outputs = DEFAULT_MODEL.embedder, {}
    for index, (anatomy, lesion) in enumerate(breasts):
        outputs[f"roi {index}"] = embedder.embed_roi(anatomy, (lesion.x, lesion.y))
        outputs[f"breast {index}"] = embedder.embed_breast(anatomy)
        # To within 6 mm, since two candidates on one mass may tie.
        top_finding = DEFAULT_MODEL.detector.detect_findings(anatomy, anatomy.tissue, np.zeros((0, 3)))[0]
        outputs[f"finding {index}"] = top_finding.circle.x / 400, top_finding.circle.y / 400
    # Quantised activations round differently from one processor to the next.
    check_revision("models.dinov2.adapter.REVISION", embedder.feature_version, outputs, atol=0.08)
