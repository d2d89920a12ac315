"""The default preset's breast and pectoral steps."""

import cv2
import numpy as np
import pytest
import skimage.data

from mammoview.errors import NoBreastError
from mammoview.evaluation.mask_metrics import compute_dice
from mammoview.images.working_image import to_working_image
from mammoview.pipeline import segment_anatomy, segment_image
from mammoview.values.image import ImageHeader, Mammogram
from mammoview.values.presets import DEFAULT_PRESET, PAPER_PRESET
from mammoview.values.segmentation import SegmentationSettings
from tests.segmentation.generated_images import create_working_image, generate_image

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("density", ["fatty", "glandular", "dense"])
@pytest.mark.parametrize(("side", "wall"), [("L", "left"), ("R", "right")])
def test_segments_breast_labels_and_pectoral(side, wall, density):
    image, truth = generate_image(3, side=side, density=density)
    result = segment_image(create_working_image(image.pixels))
    assert result.breast.chest_wall == wall
    assert compute_dice(result.breast.mask, truth.breast) > 0.99
    assert compute_dice(result.breast.label_mask, truth.labels) > 0.95
    assert compute_dice(result.pectoral.mask, truth.pectoral) > 0.97
    assert result.breast.doubt is result.pectoral.doubt is None


@pytest.mark.parametrize("seed", range(4))
def test_undeclared_cc_view_has_no_pectoral(seed):
    image, _ = generate_image(seed, view="CC", density="dense")
    result = segment_image(create_working_image(image.pixels))
    assert not result.pectoral.mask.any()
    assert result.pectoral.edge == ()


def test_declared_cc_view_has_no_pectoral():
    assert not segment_anatomy(create_working_image(generate_image()[0].pixels, "CC")).pectoral.any()


def test_warns_about_missing_pectoral_on_mlo_view():
    result = segment_image(create_working_image(generate_image(view="CC")[0].pixels, "MLO"))
    assert "No pectoral muscle" in result.pectoral.doubt


def _identity(mask):
    return mask


TRANSFORMS = {
    "mirrored": (np.fliplr, np.fliplr),
    "padded": (lambda p: np.pad(p, (31, 200)), lambda m: m[31:-200, 31:-200]),
    "grey background": (lambda p: 0.7 * p + 50, _identity),
    "uneven fog": (
        lambda p: 0.8 * p + np.linspace(20, 35, p.shape[1]) + RANDOM.normal(0, 2, p.shape),
        _identity,
    ),
    "brighter": (lambda p: 1.15 * p, _identity),
    "blanked, as in a library": (lambda p: segment_anatomy(create_working_image(p)).pixels, _identity),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_the_masks_do_not_depend_on_how_the_image_is_presented(name):
    change, undo = TRANSFORMS[name]
    pixels = generate_image()[0].pixels
    before, after = (
        segment_anatomy(create_working_image(pixels)),
        segment_anatomy(create_working_image(change(pixels))),
    )
    assert compute_dice(undo(after.breast), before.breast) > 0.99
    assert compute_dice(undo(after.pectoral), before.pectoral) > 0.98


@pytest.mark.parametrize("name", ["label", "bar", "border", "tape"])
def test_excludes_artifacts_touching_breast(name):
    image, truth = generate_image(labels=False)
    skin = np.flatnonzero(truth.breast[150]).max()
    area = {
        "label": np.s_[100:210, skin - 15 : skin + 130],
        "bar": np.s_[:35],
        "border": np.s_[:, :20],
        "tape": np.s_[110:190, skin - 50 :],
    }[name]
    pixels = image.pixels.astype(float)
    pixels[area] = pixels[area] + 25 if name == "tape" else 255
    added = np.zeros(pixels.shape, bool)
    added[area] = True
    breast = segment_anatomy(create_working_image(pixels)).breast
    assert compute_dice(breast, truth.breast & ~added) > 0.975
    assert breast[added & ~truth.breast if name == "tape" else added].mean() < 0.15


def _render_text_page():
    page = np.zeros((1000, 800), np.uint8)
    for row in range(60, 1000, 50):
        cv2.putText(page, "Screening report, page 1 of 2", (20, row), 0, 1.4, 230, 4)
    return page


def _generate_label_image():
    image, truth = generate_image()
    return image.pixels * truth.labels


Y, X = np.mgrid[:1000, :800]
NOISE = RANDOM.normal(0, 3, Y.shape)
NON_MAMMOGRAMS = {
    "black": lambda: 0 * X,
    "grey": lambda: 0 * X + 128,
    "tiny": lambda: np.arange(9).reshape(3, 3),
    "noise": lambda: RANDOM.uniform(0, 255, Y.shape),
    "clouds": lambda: 120 + 1200 * cv2.GaussianBlur(NOISE, (0, 0), 25),
    "gradient": lambda: X / 4 + NOISE,
    "diagonal gradient": lambda: (X + Y) / 6 - 80 + NOISE,
    "glow": lambda: 250 - np.hypot(X - 400, Y - 500) / 1.4 + NOISE,
    "half white": lambda: 200 * (X < 400) + 10 + NOISE,
    "text": _render_text_page,
    "text on white": lambda: 255 - _render_text_page(),
    "label alone": _generate_label_image,
}


@pytest.mark.parametrize("name", NON_MAMMOGRAMS)
@pytest.mark.parametrize("preset", [DEFAULT_PRESET, PAPER_PRESET])
def test_rejects_image_without_breast(name, preset):
    with pytest.raises(NoBreastError, match="no breast was found: "):
        segment_image(create_working_image(NON_MAMMOGRAMS[name]()), SegmentationSettings(preset=preset))


@pytest.mark.parametrize(
    "name", ["coins", "camera", "astronaut", "coffee", "brick", "gravel", "moon", "page", "retina", "cell"]
)
def test_rejects_photograph(name):
    pixels = np.atleast_3d(getattr(skimage.data, name)()).mean(axis=2).astype(np.uint8)
    with pytest.raises(NoBreastError, match="no breast was found: "):
        segment_anatomy(to_working_image(Mammogram(ImageHeader(name), pixels)))


def test_warns_about_transposed_image():
    result = segment_image(create_working_image(generate_image(view="CC")[0].pixels.T))
    assert "on its side" in result.breast.doubt
