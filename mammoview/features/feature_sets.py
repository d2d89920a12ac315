"""The papers' feature sets, each a list of families.

A family imports SciPy, scikit-image, mahotas or PyWavelets on first computation, so importing this module is
fast.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from mammoview.errors import MammoviewError
from mammoview.features.aura import AURA
from mammoview.features.cooccurrence import GLCM_ANGLE_MEANS, GLCM_STATISTICS, HARALICK, HARALICK_DISTANCE_5
from mammoview.features.gabor import GABOR_ENERGIES, GABOR_STATISTICS
from mammoview.features.gradient import GRADIENT_TEXTURE
from mammoview.features.histogram import HISTOGRAM, INTENSITY
from mammoview.features.region import FeatureFamily, MaskedRegion
from mammoview.features.shape import SHAPE
from mammoview.features.spectral import SPECTRAL
from mammoview.features.wavelets import CDF, COIFLET, DAUBECHIES
from mammoview.features.zernike import ZERNIKE
from mammoview.values import Array, Mask

FEATURE_SET_REVISIONS = {
    "region": 1,
    "fused": 1,
    "statistical": 1,
    "haralick-5": 1,
    "gabor-statistics": 1,
    "gradient-texture": 1,
    "aura": 1,
}
"""Increment a set's revision when its values change, so libraries recompute it. A test enforces this."""


@dataclass(frozen=True)
class FeatureSet:
    """A named feature vector. `names`, `families` and `groups` have one entry per feature."""

    name: str
    description: str
    feature_version: str
    names: tuple[str, ...]
    families: tuple[str, ...]
    groups: tuple[int, ...]
    """The index of each feature's gene in the genetic algorithm."""
    compute: Callable[[Array, Mask], Array]
    """Maps 8-bit pixels and a mask of the same shape to finite float64 values."""
    is_baseline: bool = False
    """Whether the set is only an evaluation baseline, and is not offered for search."""
    paper_groups: tuple[int, ...] | None = None
    """The groups for graph analysis, where a paper gives them."""


def _build_feature_set(
    name: str, description: str, *families: FeatureFamily, is_baseline: bool = False
) -> FeatureSet:
    def compute(pixels: Array, mask: Mask) -> Array:
        region = MaskedRegion(pixels, mask)
        return np.concatenate([family.compute(region) for family in families], dtype=float)

    genes = [(family.name, group) for family in families for group in family.groups]
    names, family_names, groups = zip(
        *(
            (feature_name, family, gene)
            for gene, (family, group) in enumerate(genes)
            for feature_name in group
        ),
        strict=True,
    )
    feature_version = f"{name}-{FEATURE_SET_REVISIONS[name]}"
    return FeatureSet(name, description, feature_version, names, family_names, groups, compute, is_baseline)


def _build_statistical_set() -> FeatureSet:
    intensity_group = replace(INTENSITY, groups=(sum(INTENSITY.groups, ()),))
    feature_set = _build_feature_set(
        "statistical",
        "Co-occurrence, grey-level and spectral statistics",
        GLCM_STATISTICS,
        intensity_group,
        SPECTRAL,
    )
    return replace(feature_set, paper_groups=feature_set.groups)


FEATURE_SETS: Mapping[str, FeatureSet] = {
    feature_set.name: feature_set
    for feature_set in (
        _build_feature_set(
            "region",
            "Shape, histogram, Gabor, Coiflet and co-occurrence features",
            *(SHAPE, HISTOGRAM, GABOR_ENERGIES, COIFLET, GLCM_ANGLE_MEANS),
        ),
        _build_feature_set(
            "fused",
            "Haralick, Gabor, Daubechies, CDF 9/7 and Zernike features",
            *(HARALICK, GABOR_STATISTICS, DAUBECHIES, CDF, ZERNIKE),
        ),
        _build_statistical_set(),
        _build_feature_set(
            "haralick-5", "Eleven Haralick measures at distance 5", HARALICK_DISTANCE_5, is_baseline=True
        ),
        _build_feature_set(
            "gabor-statistics", "Six statistics of 24 Gabor responses", GABOR_STATISTICS, is_baseline=True
        ),
        _build_feature_set(
            "gradient-texture", "Gradient texture with weighted moments", GRADIENT_TEXTURE, is_baseline=True
        ),
        _build_feature_set("aura", "The grey-level aura matrix", AURA, is_baseline=True),
    )
}


def resolve_feature_set(name: str) -> tuple[FeatureSet, Array]:
    """Return the named set and its column indices; "fused:gabor" selects one family's columns.

    Raises MammoviewError for an unknown set or family.
    """
    set_name, colon, family = name.partition(":")
    if set_name not in FEATURE_SETS:
        raise MammoviewError(
            f"There is no feature set {set_name!r}. The papers' sets are {', '.join(FEATURE_SETS)}."
        )
    feature_set = FEATURE_SETS[set_name]
    columns = np.flatnonzero([not colon or family_name == family for family_name in feature_set.families])
    if not len(columns):
        available_families = ", ".join(dict.fromkeys(feature_set.families))
        raise MammoviewError(f"The set {set_name} has no family {family!r}. It has {available_families}.")
    return feature_set, columns
