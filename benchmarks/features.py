"""Benchmark the feature sets on regions from a small lesion to a whole breast."""

import logging
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from skimage.morphology import convex_hull_image

from benchmarks.harness import Benchmark
from mammoview.features import wavelets
from mammoview.features.cooccurrence import GLCM_ANGLE_MEANS, LEVEL_COUNT, compute_axial_cooccurrence_matrix
from mammoview.features.feature_sets import FEATURE_SETS
from mammoview.features.gabor import GABOR_STATISTICS, RESPONSE_LEVEL_COUNT
from mammoview.features.generalized_gaussian import fit_generalized_gaussian
from mammoview.features.histogram import HISTOGRAM
from mammoview.features.region import MaskedRegion
from mammoview.features.shape import compute_convex_area
from mammoview.features.zernike import ZERNIKE
from tests.features import reference_features
from tests.features.reference_features import (
    compute_reference_fused_features,
    compute_reference_region_features,
)
from tests.features.regions import generate_irregular_region

SIZES = {"small": (40, 32), "medium": (260, 210), "large": (1000, 700)}
PYRADIOMICS_HISTOGRAM = ("Mean", "Variance", "Skewness", "Kurtosis", "Entropy")
PYRADIOMICS_MATRIX = (
    *("Idm", "JointEntropy", "MaximumProbability", "SumSquares", "JointAverage", "ClusterTendency", "Idmn"),
    *("DifferenceEntropy", "SumEntropy", "ClusterShade", "DifferenceAverage", "JointEnergy", "Contrast"),
    *("Correlation", "Imc1", "ClusterProminence", "Imc2", "Id", "Autocorrelation"),
)


def compute_histogram_and_cooccurrence(pixels, mask):
    """Return the histogram and co-occurrence features of a region."""
    region = MaskedRegion(pixels, mask)
    return HISTOGRAM.compute(region), GLCM_ANGLE_MEANS.compute(region)


def compute_with_pyradiomics(pixels, mask):
    """Return the same features from pyradiomics' feature classes, bypassing its extractor's checks and
    I/O.
    """
    import SimpleITK
    from radiomics import firstorder, glcm

    logging.getLogger("radiomics").setLevel(logging.ERROR)
    images = [SimpleITK.GetImageFromArray(array) for array in (pixels, mask.view("uint8"))]
    values = {}
    for family_class, names in (
        (firstorder.RadiomicsFirstOrder, PYRADIOMICS_HISTOGRAM),
        (glcm.RadiomicsGLCM, PYRADIOMICS_MATRIX),
    ):
        family = family_class(*images, binCount=LEVEL_COUNT)
        for name in names:
            family.enableFeatureByName(name)
        values |= family.execute()
    return values


def compute_with_mirp(pixels, mask):
    """Return MIRP's statistics and GLCM features."""
    import mirp

    logging.disable(logging.INFO)
    try:
        return mirp.extract_features(
            image=pixels,
            mask=mask,
            by_slice=True,
            base_feature_families=["statistics", "glcm"],
            base_discretisation_method="fixed_bin_number",
            base_discretisation_n_bins=LEVEL_COUNT,
            glcm_spatial_method="2d_average",
        )
    finally:
        logging.disable(logging.NOTSET)


def create_routine_benchmarks(pixels, mask) -> Iterator[Benchmark]:
    """Yield a benchmark for each routine that replaces a library call. Each must be twice as fast."""
    region, box = MaskedRegion(pixels, mask), reference_features.crop_to_mask(pixels, mask)
    bands = reference_features.compute_sub_bands(*box, "db2")[0]
    for title, function, peer, peer_name in (
        (
            "applying Gabor kernels",
            partial(GABOR_STATISTICS.compute, region),
            partial(reference_features.compute_gabor_statistics, *box),
            "SciPy fftconvolve",
        ),
        (
            "a level of fused's wavelets",
            partial(wavelets.decompose_with_matmul, region.zero_mean_pixels, "bior4.4"),
            partial(wavelets.decompose_with_pywt, region.zero_mean_pixels, "bior4.4"),
            "PyWavelets dwt2",
        ),
        (
            "generalised Gaussian fits",
            lambda: [fit_generalized_gaussian(band) for band in bands],
            partial(reference_features.fit_generalized_gaussians, bands),
            "SciPy gennorm.fit",
        ),
        (
            "Zernike moments",
            lambda: ZERNIKE.compute(MaskedRegion(pixels, mask)),
            partial(reference_features.compute_zernike, *box),
            "mahotas zernike_moments",
        ),
        (
            "convex area",
            lambda: compute_convex_area(MaskedRegion(pixels, mask).convex_hull),
            lambda: convex_hull_image(box[1]).sum(),
            "scikit-image convex_hull_image",
        ),
    ):
        yield Benchmark(
            f"{title}, large region", function, peer, peer_name, 2, peer_repeats=3, single_threaded=True
        )


def create_benchmarks(data: Path | None, temp_directory: Path) -> Iterator[Benchmark]:
    """Yield each feature set at each region size, then the individual routines."""
    reference_name = "direct library calls"
    comparisons = [
        (
            "region features",
            FEATURE_SETS["region"].compute,
            compute_reference_region_features,
            reference_name,
            4,
        ),
        (
            "fused features",
            FEATURE_SETS["fused"].compute,
            compute_reference_fused_features,
            reference_name,
            10,
        ),
        ("statistical features", FEATURE_SETS["statistical"].compute, None, "", None),
    ]
    for module, name, peer in (
        ("radiomics", "pyradiomics", compute_with_pyradiomics),
        ("mirp", "MIRP", compute_with_mirp),
    ):
        peer_and_name = (peer, name) if find_spec(module) else (None, f"{name} (not installed)")
        comparisons.append(
            ("histogram and co-occurrence", compute_histogram_and_cooccurrence, *peer_and_name, 2)
        )
    regions = {size: generate_irregular_region(*shape, seed=8) for size, shape in SIZES.items()}
    for title, function, peer, peer_name, min_ratio in comparisons:
        for size, region in regions.items():
            yield Benchmark(
                f"{title}, {size} region",
                partial(function, *region),
                peer and partial(peer, *region),
                peer_name,
                min_ratio if peer else None,
                peer_repeats=3,
                single_threaded=True,
            )
    yield from create_routine_benchmarks(*regions["large"])
    levels = MaskedRegion(*regions["large"]).quantize_pixels(RESPONSE_LEVEL_COUNT)
    yield Benchmark(
        "a Gabor response's pairs, large region",
        partial(compute_axial_cooccurrence_matrix, levels, RESPONSE_LEVEL_COUNT, 1),
        partial(
            reference_features.compute_glcms, levels, RESPONSE_LEVEL_COUNT, 1, reference_features.ANGLES[::2]
        ),
        "scikit-image graycomatrix",
        single_threaded=True,
    )
