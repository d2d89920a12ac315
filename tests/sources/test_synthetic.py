import hashlib
import json
import pickle
from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mammoview.sources import mias
from mammoview.sources.synthetic import DEMO_VERSION, build_demo_entries, generate_demo_query, generate_image

FINDINGS = sorted(mias.FINDING_CODES.values())


@pytest.mark.slow
@settings(max_examples=25)
@given(
    st.integers(0, 10**6), st.sampled_from("LR"), st.sampled_from(["MLO", "CC"]), st.sampled_from(FINDINGS)
)
def test_masks_are_exact(seed, side, view, finding):
    image = generate_image(seed, side=side, view=view, finding=finding)
    pixels = image.mammogram.pixels
    assert pixels.shape == (1024, 1024)
    assert np.array_equal(pixels > 0, image.breast | image.labels)
    assert not (image.breast & image.labels).any()
    assert image.pectoral.any() == (view == "MLO")
    assert not (image.pectoral & ~image.breast).any()
    assert not (image.lesion & (~image.breast | image.pectoral)).any()
    assert image.breast[:, 0 if side == "L" else -1].mean() > 0.6
    circle = image.diagnosis.lesions[0].circle
    rows, columns = np.nonzero(image.lesion)
    assert np.hypot(columns - circle.x, rows - circle.y).max() == pytest.approx(circle.radius, abs=1)


@pytest.mark.parametrize("finding", FINDINGS)
def test_lesion_brightens_only_its_patch(finding):
    image, healthy = generate_image(5, finding=finding), generate_image(5, finding="normal")
    added = image.mammogram.pixels.astype(int) - healthy.mammogram.pixels
    assert added[image.lesion].max() > 20
    assert np.count_nonzero(added) <= 256**2
    assert healthy.diagnosis.pathology == "normal"
    assert not healthy.lesion.any()


def test_denser_breasts_are_brighter():
    images = [generate_image(3, density=density, finding="normal") for density in mias.DENSITY_CODES.values()]
    assert all(np.diff([image.mammogram.pixels[image.breast].mean() for image in images]) > 5)


def test_seed_determines_image():
    pixels, same_seed_pixels, other_seed_pixels = (
        generate_image(seed).mammogram.pixels for seed in (1, 1, 2)
    )
    assert np.array_equal(pixels, same_seed_pixels)
    assert not np.array_equal(pixels, other_seed_pixels)


@pytest.mark.slow
def test_demo_has_all_findings_paired_sides_and_unseen_query_patient():
    entries = build_demo_entries()
    headers = [pickle.loads(pickle.dumps(entry.read_image))().header for entry in entries]
    assert {entry.diagnosis.finding for entry in entries} == {"normal", *FINDINGS}
    assert all(header.synthetic for header in [*headers, generate_demo_query().header])
    assert len({(header.patient_id, header.side) for header in headers}) == len(entries)
    assert len({header.patient_id for header in headers}) == len(entries) / 2
    assert generate_demo_query().header.patient_id not in {header.patient_id for header in headers}


@pytest.mark.slow
def test_demo_version_matches_images_and_labels():
    entries = build_demo_entries()
    labels = [
        (
            entry.name,
            [
                (astuple(lesion.circle), lesion.finding, lesion.pathology, lesion.terms)
                for lesion in entry.diagnosis.lesions
            ],
        )
        for entry in entries
    ]
    assert (DEMO_VERSION, hashlib.sha256(json.dumps(labels).encode()).hexdigest()[:16]) == (
        2,
        "820cb41d4ce96b7e",
    )
    # Individual pixels vary across processors and OpenCV versions, so only averages are compared.
    statistics = [
        (pixels.mean(), pixels.std()) for pixels in (entry.read_image().pixels for entry in entries)
    ]
    assert np.mean(statistics, axis=0) == pytest.approx((53.255, 71.735), abs=0.02)
