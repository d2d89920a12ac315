"""The stored keys of the adapter file, which are independent of the field names in the code."""

ROI_PREFIX, BREAST_PREFIX = "spot", "film"
"""The prefixes that fill `{}` in the keys below, for the ROI and the whole-breast embedding spaces."""

PROJECTION_KEYS = {
    "appearance_weights": "{}.appearance",
    "attribute_weights": "{}.traits",
    "attribute_scales": "{}.trait_weights",
    "feature_mean": "{}.centre",
    "principal_axes": "{}.usual_axes",
    "max_residual": "{}.usual_reach",
}
"""The tensor name of each field of `Projection`."""
CLOSENESS_THRESHOLDS_KEY, DISTANCE_PERCENTILES_KEY = "{}.limits", "{}.percentiles"

SCORER_KEYS = {
    "measurement_weights": "scorer.plain",
    "token_weights": "scorer.overview",
    "roi_weights": "scorer.close",
    "evidence_weights": "scorer.verdict",
}
"""The tensor name of each field of `CandidateScorer`."""

METADATA_KEY = "facts"
"""The safetensors metadata entry that holds a JSON object with the keys below."""
TRAINING_PATIENTS_KEY, ATTRIBUTE_NAMES_KEY, CREDIT_KEY = "training_patients", "{}_traits", "credit"
