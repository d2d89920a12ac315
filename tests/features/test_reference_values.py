"""The features against published values, other libraries and known answers."""

import math
import statistics

import mahotas
import numpy as np
import pytest
import pywt
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import ndimage, stats

from mammoview.features import gabor_bank, generalized_gaussian, wavelets, zernike
from mammoview.features.cooccurrence import (
    OFFSETS_BY_ANGLE,
    compute_axial_cooccurrence_matrix,
    compute_cooccurrence_matrices,
    compute_cooccurrence_measures,
)
from mammoview.features.feature_sets import FEATURE_SETS, resolve_feature_set
from mammoview.features.gabor import FUSED_BANK, REGION_BANK
from mammoview.features.region import MaskedRegion
from mammoview.features.shape import SHAPE
from tests.features import reference_features
from tests.features.regions import compute_named_features, generate_irregular_region, generate_tissue

# The IBSI digital phantom (Zwanenburg et al., CC BY 4.0), slice by slice, with 0 outside the region.
PHANTOM = np.array(
    [
        [[1, 4, 4, 1, 1], [1, 4, 6, 1, 1], [4, 1, 6, 4, 1], [4, 4, 6, 4, 1]],
        [[1, 4, 4, 1, 1], [1, 1, 6, 1, 1], [0, 1, 3, 1, 1], [4, 4, 6, 1, 1]],
        [[1, 4, 4, 0, 0], [1, 1, 1, 1, 1], [1, 1, 0, 1, 1], [1, 1, 6, 1, 1]],
        [[1, 4, 4, 0, 0], [1, 1, 1, 1, 1], [1, 1, 1, 1, 1], [1, 1, 6, 1, 1]],
    ],
    np.uint8,
)
PHANTOM_COOCCURRENCE = {
    "maximum": 0.519,
    "variance": 2.69,
    "entropy": 2.05,
    "difference_variance": 2.90,
    "difference_entropy": 1.40,
    "sum_average": 4.28,
    "sum_variance": 5.47,
    "sum_entropy": 1.60,
    "energy": 0.368,
    "contrast": 5.28,
    "dissimilarity": 1.42,
    "inverse_difference": 0.678,
    "homogeneity": 0.619,
    "normalised_homogeneity": 0.899,
    "correlation": -0.0121,
    "autocorrelation": 5.09,
    "cluster_shade": 7.00,
    "cluster_prominence": 79.1,
    "information_correlation_1": -0.155,
    "information_correlation_2": 0.487,
}


def round_to_three_figures(values):
    return [float(f"{value:.3g}") for value in values]


def test_histogram_matches_ibsi_phantom():
    slices = np.vstack(PHANTOM)
    features = compute_named_features("region", slices, slices > 0)
    values = [features[f"grey_{name}"] for name in ("mean", "deviation", "skewness", "kurtosis", "entropy")]
    values[1] **= 2
    assert round_to_three_figures(values) == [2.15, 3.05, 1.08, -0.355, 1.27]


def test_cooccurrence_matches_ibsi_phantom():
    counts = np.concatenate(
        [
            compute_cooccurrence_matrices(phantom_slice, 6, OFFSETS_BY_ANGLE.values())
            for phantom_slice in PHANTOM
        ]
    )
    features = compute_cooccurrence_measures(counts, list(PHANTOM_COOCCURRENCE)).mean(axis=1)
    assert (
        dict(zip(PHANTOM_COOCCURRENCE, round_to_three_figures(features), strict=True)) == PHANTOM_COOCCURRENCE
    )


@pytest.mark.slow
@pytest.mark.parametrize("size", [(37, 24), (33, 70), (90, 71), (301, 220)])
@pytest.mark.parametrize(
    ("name", "oracle"),
    [
        ("region", reference_features.compute_reference_region_features),
        ("fused", reference_features.compute_reference_fused_features),
    ],
)
def test_sets_equal_direct_library_calls(name, oracle, size):
    pixels, mask = generate_irregular_region(*size)
    actual, expected = FEATURE_SETS[name].compute(pixels, mask), oracle(pixels, mask)
    # The oracle cuts its Gabor kernels short, which moves a few pixels to the next level. SciPy's fit
    # of a generalised Gaussian has no bounds, and stops within 1e-4 of the answer.
    gabor = np.array(FEATURE_SETS[name].families) == "gabor"
    bounded = [value.endswith("_shape") for value in FEATURE_SETS[name].names] & (actual > 9.99)
    exact = ~(gabor | bounded | np.roll(bounded, -1))
    np.testing.assert_allclose(actual[exact], expected[exact], rtol=2e-4, atol=1e-4)
    np.testing.assert_allclose(actual[gabor], expected[gabor], rtol=0.02, atol=0.005)
    assert np.median(abs(actual[gabor] / expected[gabor] - 1)) < 1e-3


def test_haralick_at_distance_five_counts_the_pairs_that_mahotas_counts():
    pixels, mask = generate_irregular_region(60, 50)
    expected = reference_features.compute_haralick_rows(pixels, mask, distance=5)[:, :11].T.ravel()
    np.testing.assert_allclose(FEATURE_SETS["haralick-5"].compute(pixels, mask), expected)


@pytest.mark.slow
@given(arrays(bool, st.tuples(st.integers(1, 14), st.integers(1, 14)), fill=st.nothing()).filter(np.any))
def test_shape_equals_scikit_image_on_any_mask(mask):
    actual, expected = (
        SHAPE.compute(MaskedRegion(np.ones(mask.shape, np.uint8), mask)),
        reference_features.compute_shape(mask),
    )
    np.testing.assert_allclose(actual[:7], expected[:7], atol=1e-6)
    if actual[3] > 0.01:
        assert abs(math.sin(math.radians(actual[7] - expected[7]))) < 1e-4


@pytest.mark.parametrize("degrees", [0, 30, 90, -45, -80])
def test_ellipse_shape_matches_analytic_values(degrees):
    long, short, angle = 120, 60, math.radians(degrees)
    down, right = np.indices((320, 400)) - np.array([150, 200])[:, None, None]
    along, across = (
        right * math.cos(angle) - down * math.sin(angle),
        right * math.sin(angle) + down * math.cos(angle),
    )
    features = compute_named_features(
        "region", generate_tissue((320, 400)), (along / long) ** 2 + (across / short) ** 2 <= 1.00001
    )
    area = math.pi * long * short
    expected = {"area": area, "filled_area": area, "convex_area": area, "centroid": 250, "euler_number": 1}
    expected["eccentricity"] = math.sqrt(1 - (short / long) ** 2)
    assert {name: features[name] for name in expected} == pytest.approx(expected, rel=0.01)
    assert features["orientation"] == pytest.approx(degrees, abs=0.2)


def test_a_rectangles_perimeter_runs_through_its_border_pixels():
    assert compute_named_features("region", generate_tissue((10, 30)), np.ones((10, 30), bool))[
        "perimeter"
    ] == 2 * (9 + 29)


def test_haralick_of_stripes_matches_analytic_values():
    # Across the stripes p(1, 32) = p(32, 1) = 1 / 2, and along them p(1, 1) = p(32, 32) = 1 / 2.
    pixels = np.tile(np.array([100, 140], np.uint8), (16, 8))
    features = compute_named_features("fused", pixels, pixels > 0)
    both = {"energy": 0.5, "variance": 15.5**2, "sum_average": 33, "entropy": 1, "difference_variance": 0}
    both |= {"information_correlation_1": -1, "maximal_correlation": 1, "difference_entropy": 0}
    both |= {"information_correlation_2": math.sqrt(1 - math.exp(-2))}
    across = {"contrast": 961, "correlation": -1, "homogeneity": 1 / 962, "sum_variance": 0, "sum_entropy": 0}
    along = {"contrast": 0, "correlation": 1, "homogeneity": 1, "sum_variance": 961, "sum_entropy": 1}
    for degrees, expected in ((0, both | across), (90, both | along)):
        assert {name: features[f"glcm_{name}_{degrees}deg"] for name in expected} == pytest.approx(expected)


@given(arrays(np.uint8, st.tuples(st.integers(1, 9), st.integers(1, 9)), elements=st.integers(0, 4)))
def test_cooccurrence_counts_only_pairs_inside_mask(levels):
    def count_pairs(down, right):
        counts = np.zeros((5, 5))
        for (row, column), level in np.ndenumerate(levels):
            if 0 <= row + down < levels.shape[0] and 0 <= column + right < levels.shape[1]:
                counts[level, levels[row + down, column + right]] += 1
        return (counts + counts.T)[1:, 1:]

    offsets = [*OFFSETS_BY_ANGLE.values(), (-5, 5), (1, -2)]
    np.testing.assert_array_equal(
        compute_cooccurrence_matrices(levels, 4, offsets), [count_pairs(*offset) for offset in offsets]
    )
    np.testing.assert_array_equal(
        compute_axial_cooccurrence_matrix(levels, 4, 2), count_pairs(0, 2) + count_pairs(2, 0)
    )


@pytest.mark.parametrize("wavelet", ["db2", "bior4.4"])
@given(shape=st.tuples(st.integers(1, 20), st.integers(1, 20)))
def test_matmul_wavelet_transform_equals_pywavelets(wavelet, shape):
    image = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    actual, expected = (
        wavelets.decompose_with_matmul(image, wavelet),
        wavelets.decompose_with_pywt(image, wavelet),
    )
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_stripes_appear_only_in_the_matching_coiflet_band():
    # An orthonormal transform doubles a wave of the highest frequency. Only the region's edge leaks.
    pixels = np.tile(np.array([100, 140], np.uint8), (400, 200))
    features = compute_named_features("region", pixels, pixels > 0)
    assert features["coiflet_level1_vertical_absolute_mean"] == pytest.approx(40, rel=0.01)
    assert features["coiflet_level1_horizontal_absolute_mean"] < 0.1
    assert features["coiflet_approximation_mean"] == pytest.approx(8 * 120, rel=0.001)


def test_an_island_in_a_hole_is_filled_once():
    distance = np.abs(np.indices((21, 21)) - 10).max(axis=0)
    features = compute_named_features("region", generate_tissue((21, 21)), np.isin(distance, (2, 3, 7, 8)))
    assert (features["euler_number"], features["filled_area"]) == (0, 17 * 17)


@given(st.lists(st.integers(0, 255), min_size=1, max_size=30))
def test_median_and_maximum_are_those_of_the_pixels_inside(grayscale):
    pixels = np.array([[*grayscale, 255], [0] * len(grayscale) + [255]], np.uint8)
    mask = np.zeros(pixels.shape, bool)
    mask[0, :-1] = True
    features = compute_named_features("statistical", pixels, mask)
    assert (features["grey_median"], features["grey_maximum"]) == (
        statistics.median(grayscale),
        max(grayscale),
    )


@pytest.mark.parametrize(("wavelength", "degrees"), [(8, 0), (16, 45), (32, 112.5)])
def test_a_grating_excites_the_gabor_filter_named_for_it(wavelength, degrees):
    y, x = np.indices((400, 400))
    along = x * math.cos(math.radians(degrees)) - y * math.sin(math.radians(degrees))
    pixels = np.rint(128 + 100 * np.cos(2 * math.pi * along / wavelength)).astype(np.uint8)
    features = {
        k: v for k, v in compute_named_features("region", pixels, x >= 0).items() if k.endswith("amplitude")
    }
    strongest = max(features, key=features.get)
    assert strongest == f"gabor_{wavelength}px_{degrees}deg_amplitude"
    assert 42 < features[strongest] <= 50.1


@pytest.mark.parametrize("bank", [REGION_BANK, FUSED_BANK])
def test_gabor_gains_are_manjunath_and_mas_gaussians(bank):
    # Their tails matter too: on a whole breast the lowest frequencies are by far the strongest.
    bins = np.fft.fftfreq(200)
    for frequency in bank.frequencies:
        along = frequency / 3 / math.sqrt(2 * math.log(2))
        across = 3 * along * math.tan(math.pi / 2 / bank.orientation_count) * math.sqrt(8 / 9)
        by_row, by_column = (
            gabor_bank._interpolate_gains(bank, frequency, axis, len(bins)) for axis in (0, 1)
        )
        for angle, rows, columns in zip(bank.angles, by_row, by_column, strict=True):
            cos, sin = math.cos(angle), math.sin(angle)
            v, u = -bins[:, None] - frequency * sin, bins - frequency * cos
            exponent = ((u * cos + v * sin) / along) ** 2 + ((v * cos - u * sin) / across) ** 2
            unwrapped = (abs(u) < 0.5) & (abs(v) < 0.5)
            assert abs(rows.T @ columns - np.exp(-exponent / 2))[unwrapped].max() < 3e-4


def test_wavelet_filters_match_the_papers():
    root = math.sqrt(3)
    taps = np.array([1 + root, 3 + root, 3 - root, 1 - root]) / (4 * math.sqrt(2))
    np.testing.assert_allclose(pywt.Wavelet("db2").rec_lo, taps)
    cdf = pywt.Wavelet("bior4.4")
    assert (np.count_nonzero(cdf.dec_lo), np.count_nonzero(cdf.dec_hi)) == (9, 7)


@pytest.mark.parametrize(("scale", "shape"), [(3, 0.5), (1.5, 1), (20, 2), (8, 4)])
def test_generalised_gaussian_parameters_are_recovered(scale, shape):
    samples = stats.gennorm.rvs(shape, scale=scale, size=100_000, random_state=1)
    assert generalized_gaussian.fit_generalized_gaussian(samples) == pytest.approx((scale, shape), rel=0.04)


@given(st.lists(st.floats(-2000, 2000, width=32), min_size=1, max_size=20))
def test_any_samples_give_a_fit_within_bounds(samples):
    scale, shape = generalized_gaussian.fit_generalized_gaussian(np.array(samples))
    assert 0 < scale < 3000
    assert 0.1 <= shape <= 10


def test_zernike_moments_equal_mahotas():
    disc = generate_tissue((128, 128)).astype(np.float32)
    expected = mahotas.features.zernike_moments(disc, 64, 30, (63.5, 63.5))
    np.testing.assert_allclose(zernike.compute_zernike_magnitudes(disc), expected, atol=1e-6)


@pytest.mark.parametrize(("degrees", "tolerance"), [(90, 0.001), (33, 0.03), (200, 0.03)])
def test_zernike_moments_are_rotation_invariant(degrees, tolerance):
    def compute_moments(pixels, mask):
        return FEATURE_SETS["fused"].compute(pixels, mask)[resolve_feature_set("fused:zernike")[1]][1:]

    pixels, mask = generate_irregular_region(200, 120)
    rotated = ndimage.rotate(pixels, degrees, order=1), ndimage.rotate(mask * 1.0, degrees, order=1) > 0.5
    before = compute_moments(pixels, mask)
    assert np.linalg.norm(compute_moments(*rotated) - before) < tolerance * np.linalg.norm(before)
    assert np.linalg.norm(
        compute_moments(*generate_irregular_region(200, 170)) - before
    ) > 0.3 * np.linalg.norm(before)


def test_statistical_set_on_stripes():
    pixels = np.tile(np.array([100, 140], np.uint8), (16, 8))
    features = compute_named_features("statistical", pixels, pixels > 0)
    across = {"entropy": 1, "energy": 0.5, "inverse_variance": 31**-2, "mean": 16.5, "maximum": 0.5}
    across |= {"contrast": 31**2, "homogeneity": 1 / 962, "deviation_x": 15.5, "modified_entropy": 1}
    assert {name: features[f"glcm_{name}_0deg"] for name in across} == pytest.approx(across)
    assert features["glcm_contrast_90deg"] == features["glcm_inverse_variance_90deg"] == 0
    assert (features["grey_median"], features["grey_variation"]) == pytest.approx((120, 1 / 6))
    assert features["radius"] == pytest.approx(16 / math.sqrt(math.pi))
    # Every row of a block is the same, so its transform is one row's, times the root of 8.
    cosines = np.cos(np.outer(np.arange(1, 8), np.arange(8) + 0.5) * math.pi / 8) / 2
    spectrum = abs(cosines @ pixels[0, :8]) * math.sqrt(8)
    assert features["block_activity"] == pytest.approx(spectrum.sum(), rel=1e-5)
    assert features["spectral_entropy"] == pytest.approx(stats.entropy(spectrum, base=2), rel=1e-4)


def test_aura_equals_a_count_of_neighbours():
    pixels, mask = generate_irregular_region(30, 25)
    levels = reference_features.quantize_values(pixels, mask, 8)
    ring = np.ones((5, 5))
    ring[2, 2] = 0
    around = [ndimage.convolve((levels == j) * 1.0, ring, mode="constant") for j in range(1, 9)]
    counts = np.array([[near[levels == i].sum() for near in around] for i in range(1, 9)])
    expected = counts / counts.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(FEATURE_SETS["aura"].compute(pixels, mask), expected.ravel())


def test_gradient_texture_of_a_ramp():
    pixels = np.tile(np.arange(0, 60, 3, dtype=np.uint8), (20, 1))
    features = compute_named_features("gradient-texture", pixels, pixels >= 0)
    assert [features[f"rise_{45 * angle_index}deg"] for angle_index in range(8)] == [3, 3, 0, 0, 0, 0, 0, 3]
    assert (features["local_range_from_4"], features["local_maxima"], features["local_minima"]) == (1, 0, 0)
    # A uniform square of 18 x 18 pixels, each of weight 6.
    assert features["weighted_moment_1"] == pytest.approx((18**2 - 1) / 6 / 18**2 / 6)
