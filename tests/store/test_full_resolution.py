import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mammoview.images.grayscale import apply_default_window
from mammoview.images.working_image import to_working_image
from mammoview.library.analysis import build_tiles
from mammoview.store import CaseProvenance, CaseRecord, LibrarySnapshot, LibraryWriter, pack_anatomy
from mammoview.values.cases import Diagnosis, Lesion
from mammoview.values.geometry import Circle, Orientation
from mammoview.values.image import GrayscaleTransform, ImageHeader, Mammogram, VoiWindow
from mammoview.values.segmentation import Anatomy
from tests.store.generated_libraries import make_case
from tests.store.libraries import compute_digest, read_all_files
from tests.store.test_fault_tolerance import corrupt_byte

LESION = Circle(40, 50, 10)
ORIENTATIONS = st.builds(Orientation, st.booleans(), st.booleans(), st.booleans())


def create_mammogram(dtype="u2", orientation=None, shape=(600, 530), inverted=False):
    limits = np.iinfo(dtype)
    pixels = np.random.default_rng(1).integers(limits.min, limits.max, shape, dtype, endpoint=True)
    curve = VoiWindow(
        "Curve", (limits.min + limits.max) / 2, limits.max - limits.min, "LUT", np.linspace(0, 1, 9)
    )
    grayscale = GrayscaleTransform((curve, VoiWindow("Soft", 90, 40, "SIGMOID")), is_inverted=inverted)
    return Mammogram(
        ImageHeader("image", spacing_mm=0.07), pixels, orientation or Orientation(), grayscale=grayscale
    )


def write_tiled_library(path, source, tile_coverage="breast"):
    """Store `source`. Return the snapshot, the working image and the breast mask on the stored grid.

    The mask excludes a strip along the bottom.
    """
    image = to_working_image(source)
    breast = np.ones(image.pixels.shape, bool)
    breast[-30:] = False
    case = replace(make_case(1), diagnosis=Diagnosis((Lesion(LESION),)), scale="stated")
    packed_anatomy = pack_anatomy(Anatomy(image.pixels * breast, breast, ~breast, "left"))
    tiles = build_tiles(source, image.grid, breast, case.diagnosis, tile_coverage)
    with LibraryWriter.open(Path(path), create=True) as writer:
        writer.write_records(
            [
                CaseRecord(
                    case,
                    packed_anatomy,
                    provenance=CaseProvenance(tile_coverage=tile_coverage, image_shape=breast.shape),
                    tiles=tiles,
                )
            ]
        )
    return LibrarySnapshot.open(path), image, image.grid.mask_to_stored(breast)


@pytest.mark.slow
@settings(max_examples=12)
@given(
    st.sampled_from(["u1", "i1", "u2", "i2"]),
    ORIENTATIONS,
    st.booleans(),
    st.floats(-20, 220),
    st.floats(-20, 220),
)
def test_breast_pixels_round_trip_and_crop_matches_full_image(dtype, orientation, inverted, x, y):
    source = create_mammogram(dtype, orientation, inverted=inverted)
    with tempfile.TemporaryDirectory() as directory:
        store, image, breast = write_tiled_library(directory, source)
        full_image, crop = (
            store.read_full_image(compute_digest(1)),
            store.read_crop(compute_digest(1), Circle(x, y, 25)),
        )
    restored = full_image.mammogram
    assert (
        full_image.is_full_resolution
        and restored.pixels.dtype == dtype
        and full_image.grid == image.grid == to_working_image(restored).grid
    )
    assert np.array_equal(restored.pixels[breast], source.pixels[breast])
    assert np.array_equal(apply_default_window(restored), apply_default_window(source) * breast)
    assert [window.name for window in restored.grayscale.windows] == ["Curve", "Soft"]

    left, top = (
        round(-edge)
        for edge in crop.point_to_upright(
            full_image.grid.point_to_working(orientation.revert_point((0, 0), breast.shape))
        )
    )
    rows, columns = crop.mammogram.pixels.shape
    upright = np.pad(orientation.apply_to_array(apply_default_window(restored)), 300)
    assert np.array_equal(
        apply_default_window(crop.mammogram), upright[300 + top :, 300 + left :][:rows, :columns]
    )
    assert crop.point_to_upright((x, y)) == pytest.approx((columns / 2, rows / 2), abs=1.5)
    assert crop.mammogram.header.spacing_mm == pytest.approx(0.07, rel=0.01)


@pytest.mark.slow
def test_lesion_coverage_falls_back_to_working_image_elsewhere(tmp_path):
    source = create_mammogram(shape=(1500, 1200))
    store, image, _ = write_tiled_library(tmp_path / "some", source, "lesions")
    assert store.size_bytes < write_tiled_library(tmp_path / "all", source)[0].size_bytes / 2
    assert store.read_crop(compute_digest(1), replace(LESION, radius=90)).is_full_resolution
    distant_crop = store.read_crop(compute_digest(1), Circle(350, 400, 20))
    assert not distant_crop.is_full_resolution and np.array_equal(
        distant_crop.mammogram.pixels, image.pixels[380:421, 330:371]
    )
    assert not store.read_full_image(compute_digest(1)).is_full_resolution


def test_corrupt_or_missing_tiles_are_reported_and_fall_back_to_working_image(tmp_path):
    store, *_ = write_tiled_library(tmp_path, create_mammogram())
    (file,) = tmp_path.glob("pixels/*")
    corrupt_byte(file, file.stat().st_size // 2, preserve_mtime=True)
    assert store.read_anatomy(compute_digest(1)) and store.errors == ()
    assert not store.read_full_image(compute_digest(1)).is_full_resolution
    assert (
        store.errors
        == LibrarySnapshot.open(tmp_path).verify_checksums()
        == (f"{file} is damaged and was left untouched",)
    )
    file.unlink()
    assert "is missing" in LibrarySnapshot.open(tmp_path).verify_checksums()[0]


def test_deletes_orphan_tiles_and_tiles_of_removed_case(tmp_path):
    write_tiled_library(tmp_path, create_mammogram())
    (file,) = tmp_path.glob("pixels/*")
    file.with_stem("0" * 16).write_bytes(file.read_bytes())
    with LibraryWriter.open(tmp_path) as writer:
        assert list(tmp_path.glob("pixels/*")) == [file]
        writer.remove_cases([compute_digest(1)])
    assert file.name not in read_all_files(tmp_path)
