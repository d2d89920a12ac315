"""Invariants of every feature set, on any region."""

import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from mammoview.errors import MammoviewError, RegionError
from mammoview.features.feature_sets import FEATURE_SETS, resolve_feature_set
from tests.features.regions import compute_named_features, generate_irregular_region, generate_tissue

pytestmark = pytest.mark.filterwarnings("error")
parametrize_sets = pytest.mark.parametrize("name", FEATURE_SETS)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("region", {"shape": 8, "histogram": 5, "gabor": 48, "coiflet": 40, "co-occurrence": 21}),
        ("fused", {"haralick": 56, "gabor": 144, "daubechies": 18, "cdf": 50, "zernike": 256}),
        ("statistical", {"co-occurrence": 40, "histogram": 7, "spectral": 3}),
    ],
)
def test_sets_have_the_papers_sizes(name, sizes):
    assert Counter(FEATURE_SETS[name].families) == sizes
    assert not FEATURE_SETS[name].is_baseline


def test_groups_match_the_papers():
    assert list(Counter(FEATURE_SETS["statistical"].paper_groups).values()) == [4] * 10 + [7, 3]
    assert FEATURE_SETS["fused"].paper_groups is None
    for family, genes in (("daubechies", 9), ("cdf", 10)):
        fused, columns = resolve_feature_set(f"fused:{family}")
        assert len({fused.groups[column] for column in columns}) == genes


@parametrize_sets
def test_feature_names_are_unique(name):
    values = FEATURE_SETS[name].compute(*generate_irregular_region(40, 30))
    assert values.dtype == np.float64
    assert len(values) == len(set(FEATURE_SETS[name].names)) == len(FEATURE_SETS[name].groups)


def test_a_family_can_be_used_alone():
    fused, columns = resolve_feature_set("fused:gabor")
    region = generate_irregular_region(40, 30)
    np.testing.assert_array_equal(
        fused.compute(*region)[columns], FEATURE_SETS["gabor-statistics"].compute(*region)
    )
    assert len(resolve_feature_set("fused")[1]) == 524


@pytest.mark.parametrize(
    ("name", "expected_choices"), [("fuzed", "region, fused"), ("fused:gabour", "haralick, gabor")]
)
def test_unknown_name_error_lists_choices(name, expected_choices):
    with pytest.raises(MammoviewError, match=expected_choices):
        resolve_feature_set(name)


@parametrize_sets
def test_pixels_outside_the_mask_do_not_matter(name):
    pixels, mask = generate_irregular_region(70, 50)
    other = np.where(mask, pixels, 255 - generate_tissue(pixels.shape, 5))
    np.testing.assert_array_equal(
        FEATURE_SETS[name].compute(pixels, mask), FEATURE_SETS[name].compute(other, mask)
    )


@parametrize_sets
def test_moving_a_region_changes_only_its_centroid(name):
    region = generate_irregular_region(70, 50)
    before, after = (
        compute_named_features(name, *region),
        compute_named_features(name, *(np.pad(a, ((13, 0), (5, 2))) for a in region)),
    )
    assert {key for key in before if before[key] != after[key]} == {"centroid"} & set(before)


@parametrize_sets
def test_accepts_mirrored_read_only_views(name):
    views = [array[:, ::-1] for array in generate_irregular_region(40, 30)]
    for view in views:
        view.flags.writeable = False
    np.testing.assert_array_equal(
        FEATURE_SETS[name].compute(*views), FEATURE_SETS[name].compute(*map(np.copy, views))
    )


@pytest.mark.slow
@parametrize_sets
@pytest.mark.parametrize(
    "pixels", [generate_tissue((300, 300)), *np.full((2, 300, 300), [[[0]], [[255]]], np.uint8)]
)
def test_tiny_thin_and_flat_regions_give_finite_values(name, pixels):
    y, x = np.indices(pixels.shape)
    for mask in (x + y == 0, y == 7, x == 299, x == y, (x % 299 == 0) & (x == y), (x < 2) & (y < 2)):
        assert np.isfinite(FEATURE_SETS[name].compute(pixels, mask)).all()


@pytest.mark.slow
@given(st.data(), st.tuples(st.integers(1, 12), st.integers(1, 12)))
def test_any_small_region_gives_finite_values(data, shape):
    pixels, mask = data.draw(arrays(np.uint8, shape)), data.draw(arrays(bool, shape).filter(np.any))
    assert all(np.isfinite(feature_set.compute(pixels, mask)).all() for feature_set in FEATURE_SETS.values())


@pytest.mark.parametrize("side", [1, 40])
def test_a_flat_region_has_the_documented_values(side):
    flat = np.full((side, side), 100, np.uint8), np.ones((side, side), bool)
    features = (
        compute_named_features("region", *flat)
        | compute_named_features("fused", *flat)
        | compute_named_features("statistical", *flat)
    )
    zero = ["eccentricity", "orientation", "grey_skewness", "grey_kurtosis", "grey_entropy", "glcm_contrast"]
    zero += ["glcm_information_correlation_1", "glcm_maximal_correlation_0deg", "gabor_8px_0deg_energy"]
    zero += ["gabor_5px_30deg_entropy", "coiflet_level1_diagonal_deviation", "spectral_entropy"]
    one = ["glcm_correlation", "glcm_energy", "glcm_homogeneity", "cdf_approximation_bin12"]
    expected = dict.fromkeys(zero, 0) | dict.fromkeys(one, 1) | {"cdf_level1_vertical_shape": 10}
    assert {name: features[name] for name in expected} == expected
    assert features["cdf_level1_vertical_scale"] == pytest.approx(0.0126, abs=1e-4)


def test_rejects_empty_region():
    with pytest.raises(RegionError, match="empty"):
        FEATURE_SETS["region"].compute(generate_tissue((9, 9)), np.zeros((9, 9), bool))


def test_rejects_16_bit_pixels():
    with pytest.raises(ValueError, match="8-bit"):
        FEATURE_SETS["region"].compute(np.ones((9, 9), np.uint16), np.ones((9, 9), bool))


def test_listing_sets_and_methods_imports_no_slow_library():
    code = "import sys, mammoview.features.feature_sets, mammoview.selection.methods; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"scipy", "sklearn", "skimage", "mahotas", "pywt"} & set(loaded.split()) == set()
