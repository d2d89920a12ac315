"""Write the low-rank matrices, the scorer and the embedding spaces as the adapter file."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from mammoview.descriptors.distance_calibration import DistanceCalibration
from mammoview.models.dinov2 import schema
from mammoview.models.dinov2.candidate_scorer import CandidateScorer
from mammoview.models.dinov2.projection import Projection
from mammoview.values import Array
from training.feature_extraction import ImageFeatures
from training.projections import (
    BREAST_ATTRIBUTES,
    RoiProjectionSettings,
    fit_breast_projection,
    fit_roi_projection,
)

_CREDIT = "Tuned on CBIS-DDSM (Lee et al. 2017, CC BY 3.0), from facebook/dinov2-small (Apache-2.0)."


def write_adapter(
    path: Path,
    tuned_tensors: Mapping[str, Array],
    scorer: CandidateScorer,
    image_features: Sequence[ImageFeatures],
    training_patients: list[str],
) -> None:
    """Write the adapter file to `path`.

    The projections are fitted on training patients. Held-out patients only calibrate the distances.
    """
    training = [features for features in image_features if not features.image.is_held_out]
    held_out = [features for features in image_features if features.image.is_held_out]
    settings = RoiProjectionSettings()
    roi_projection, breast_projection = (
        fit_roi_projection(training, tuned_tensors["head.spot"], settings),
        fit_breast_projection(training),
    )
    held_out_rois = [
        (features, roi.original)
        for features in held_out
        for roi in (features.mass, features.hard_negative)
        if roi
    ]
    tensors = {
        **{name: array for name, array in tuned_tensors.items() if not name.startswith("head.")},
        **scorer.to_tensors(),
        **_export_space(schema.ROI_PREFIX, roi_projection, held_out_rois),
        **_export_space(
            schema.BREAST_PREFIX,
            breast_projection,
            [(features, features.whole_breast) for features in held_out],
        ),
    }
    metadata = {
        schema.TRAINING_PATIENTS_KEY: training_patients,
        schema.ATTRIBUTE_NAMES_KEY.format(schema.ROI_PREFIX): list(settings.attribute_scales),
        schema.ATTRIBUTE_NAMES_KEY.format(schema.BREAST_PREFIX): BREAST_ATTRIBUTES,
        schema.CREDIT_KEY: _CREDIT,
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(save(tensors, {schema.METADATA_KEY: json.dumps(metadata)}))


def _export_space(
    prefix: str, projection: Projection, held_out: list[tuple[ImageFeatures, Array]]
) -> dict[str, Array]:
    """Return the tensors of `projection` and of its distance calibration on `held_out`."""
    points = projection.embed_features(np.array([values for _, values in held_out]))
    calibration = DistanceCalibration.from_points(
        points, np.array([features.image.patient for features, _ in held_out])
    )
    return projection.to_tensors(prefix) | {
        schema.CLOSENESS_THRESHOLDS_KEY.format(prefix): calibration.closeness_thresholds,
        schema.DISTANCE_PERCENTILES_KEY.format(prefix): calibration.percentiles,
    }
