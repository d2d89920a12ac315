"""The region and fused sets as direct scikit-image, SciPy, PyWavelets and mahotas calls.

They are the benchmarks' baseline, and use nothing of the package. Like it, they work on the mask's bounding
box, and they filter by FFT, which is the fastest stock way. Where the package makes the same call they
check only what it is handed; published values and known answers check the rest.
"""

import math

import mahotas
import numpy as np
import pywt
from scipy import ndimage, signal, stats
from skimage import feature, filters, measure, transform

# scikit-image's angles are clockwise, because rows increase downward.
ANGLES = np.radians([0, 135, 90, 45])


def crop_to_mask(pixels, mask):
    box = ndimage.find_objects(mask.view(np.uint8))[0]
    return pixels[box], mask[box]


def center_values(pixels, mask):
    return np.where(mask, pixels - pixels[mask].mean(), 0)


def quantize_values(values, mask, levels):
    low, high = float(values[mask].min()), float(values[mask].max())
    steps = np.clip((values - low) * levels // (high - low or 1), 0, levels - 1)
    return np.where(mask, steps + 1, 0).astype(np.uint8)


def compute_shape(mask):
    properties = measure.regionprops(mask.view(np.uint8))[0]
    return [
        properties.area,
        properties.euler_number,
        math.hypot(*properties.centroid),
        properties.eccentricity,
        properties.perimeter,
        ndimage.binary_fill_holes(properties.image).sum(),
        properties.area_convex,
        math.degrees(properties.orientation) % 180 - 90,
    ]


def compute_histogram(pixels, mask):
    gray = pixels[mask].astype(float)
    return [gray.mean(), gray.std(), stats.skew(gray), stats.kurtosis(gray), measure.shannon_entropy(gray)]


def compute_gabor_responses(pixels, mask, frequencies, steps, orientations):
    image = center_values(pixels, mask)
    peak = 2 * math.log(2)
    for frequency, max_stride in zip(frequencies, steps, strict=True):
        step = max_stride
        while step > 1 and mask[::step, ::step].sum() < 1024:
            step //= 2
        sigma_u = frequency / 3 / math.sqrt(peak)
        sigma_v = (
            math.tan(math.pi / 2 / orientations)
            * (frequency - peak * sigma_u**2 / frequency)
            / math.sqrt(peak - peak**2 * sigma_u**2 / frequency**2)
        )
        for angle_index in range(orientations):
            kernel = filters.gabor_kernel(
                frequency,
                -math.pi * angle_index / orientations,
                sigma_x=1 / (2 * math.pi * sigma_u),
                sigma_y=1 / (2 * math.pi * sigma_v),
                n_stds=4,
            )
            yield image, kernel, np.s_[::step, ::step], max_stride // step


def compute_gabor_energies(pixels, mask):
    values = []
    for image, kernel, lattice, _ in compute_gabor_responses(
        pixels, mask, (1 / 8, 1 / 16, 1 / 32), (4, 8, 16), 8
    ):
        amplitude = abs(signal.fftconvolve(image, kernel, mode="same")[lattice][mask[lattice]])
        values += [(amplitude**2).mean(), amplitude.mean()]
    return values


def compute_glcms(levels_image, levels, distance=1, angles=ANGLES):
    return feature.graycomatrix(levels_image, [distance], angles, levels + 1, symmetric=True)[1:, 1:]


def compute_gabor_statistics(pixels, mask):
    values = []
    for image, kernel, lattice, distance in compute_gabor_responses(
        pixels, mask, (0.4, 0.2, 0.1, 0.05), (1, 2, 4, 8), 6
    ):
        response = signal.fftconvolve(image, kernel.real, mode="same")[lattice]
        counts = compute_glcms(quantize_values(response, mask[lattice], 16), 16, distance, ANGLES[::2])
        counts = counts.sum(axis=3, keepdims=True)
        for name in ("contrast", "ASM", "homogeneity", "entropy", "variance", "correlation"):
            values.append(
                feature.graycoprops(counts, name).item() / (math.log(2) if name == "entropy" else 1)
            )
    return values


def compute_sub_bands(pixels, mask, wavelet):
    image, inside = center_values(pixels, mask), mask
    offset = (pywt.Wavelet(wavelet).dec_len - 2) // 4
    bands = []
    for _ in range(3):
        inside = measure.block_reduce(inside, 2, np.max)
        box = np.s_[offset : offset + inside.shape[0], offset : offset + inside.shape[1]]
        approximation, details = pywt.dwt2(image, wavelet, mode="zero")
        image = approximation[box]
        bands += [band[box][inside] for band in details]
    return bands, image[inside] + 8 * pixels[mask].mean()


def compute_coiflet(pixels, mask):
    details, approximation = compute_sub_bands(pixels, mask, "coif1")
    return np.ravel([[b.mean(), b.std(), abs(b).mean(), abs(b).std()] for b in (*details, approximation)])


def fit_generalized_gaussians(details):
    fits = (stats.gennorm.fit(np.maximum(abs(band), 0.01), floc=0) for band in details)
    return np.ravel([(scale, shape) for shape, _, scale in fits])


def compute_daubechies(pixels, mask):
    return fit_generalized_gaussians(compute_sub_bands(pixels, mask, "db2")[0])


def compute_cdf(pixels, mask):
    details, approximation = compute_sub_bands(pixels, mask, "bior4.4")
    counts, _ = np.histogram(np.clip(approximation / 8, 0, 255), 32, (0, 256))
    return np.concatenate([fit_generalized_gaussians(details), counts / counts.sum()])


def compute_haralick_rows(pixels, mask, distance=1):
    """Return mahotas' 13 measures (columns) at 0, 45, 90 and 135 degrees (rows)."""
    try:
        rows = mahotas.features.haralick(
            quantize_values(pixels, mask, 32),
            ignore_zeros=True,
            use_x_minus_y_variance=True,
            distance=distance,
        )
    except ValueError:  # mahotas rejects a region with no pair at some angle, as the paper preset can give.
        return np.full((4, 13), np.nan)
    return rows[[0, 3, 2, 1]]


def compute_haralick(pixels, mask):
    maximal = []
    for counts in compute_glcms(quantize_values(pixels, mask, 32), 32)[:, :, 0].transpose(2, 0, 1):
        used = counts.any(axis=0)
        conditional = counts[used][:, used] / counts.sum(axis=1)[used, None]
        maximal.append(math.sqrt(sorted([0, 0, *np.linalg.eigvals(conditional @ conditional).real])[-2]))
    return np.column_stack([compute_haralick_rows(pixels, mask), maximal]).T.ravel()


def compute_cooccurrence(pixels, mask):
    counts = compute_glcms(quantize_values(pixels, mask, 32), 32)
    p = (counts / counts.sum(axis=(0, 1))).mean(axis=3)[:, :, 0]
    per_angle = (counts / counts.sum(axis=(0, 1)))[:, :, 0]
    i, j = np.indices(p.shape) + 1
    offsets = (i + j)[..., None] - (per_angle * (i + j)[..., None]).sum(axis=(0, 1))
    h = compute_haralick_rows(pixels, mask).mean(axis=0)
    deviation = feature.graycoprops(counts, "std").mean()
    return [
        *(h[4], h[8], per_angle.max(axis=(0, 1)).mean(), h[3], h[5], h[6]),
        (p / (1 + ((i - j) / 32) ** 2)).sum(),
        *(
            h[10],
            h[7],
            (per_angle * offsets**3).sum() / 4,
            feature.graycoprops(counts, "dissimilarity").mean(),
        ),
        *(h[0], deviation, h[1], h[2], h[11], (per_angle * offsets**4).sum() / 4, h[12]),
        *((p / (1 + abs(i - j))).sum(), deviation, (p * i * j).sum()),
    ]


def compute_zernike(pixels, mask):
    points = np.argwhere(mask)
    center = points.mean(axis=0)
    radius = np.hypot(*(points - center).T).max() + 1
    factor = math.ceil(2 * radius / 128)
    scale = 2 * radius / (128 * factor)
    offset = center - scale * (128 * factor - 1) / 2
    disc = ndimage.affine_transform(
        pixels * mask, [scale, scale], offset, (128 * factor,) * 2, float, order=1, mode="grid-constant"
    )
    return mahotas.features.zernike_moments(
        transform.downscale_local_mean(disc, factor), 64, 30, (63.5, 63.5)
    )


def compute_reference_region_features(pixels, mask):
    box = crop_to_mask(pixels, mask)
    return np.concatenate(
        [
            compute_shape(mask),
            *(
                f(*box)
                for f in (compute_histogram, compute_gabor_energies, compute_coiflet, compute_cooccurrence)
            ),
        ]
    )


def compute_reference_fused_features(pixels, mask):
    box = crop_to_mask(pixels, mask)
    return np.concatenate(
        [
            f(*box)
            for f in (
                compute_haralick,
                compute_gabor_statistics,
                compute_daubechies,
                compute_cdf,
                compute_zernike,
            )
        ]
    )
