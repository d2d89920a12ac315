"""Fixtures for a real window with isolated preferences and libraries, and for generated inputs."""

import shutil

import numpy as np
import pytest
from PySide6.QtWidgets import QFileDialog

from mammoview.images.png_writer import write_png
from mammoview.models.dinov2.network import Network
from mammoview.sources import synthetic
from mammoview.values import WORKING_SPACING_MM
from tests.gui.driver import show_window, wait_for_gallery, wait_until_idle
from tests.images import dicom_files

MAX_CACHED_PASS_COUNT = 2000  # About 0.4 MB each.


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """Disable downloads of the weights. The `model` and library fixtures fetch them beforehand."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    # Never use the developer's saved PACS servers.
    monkeypatch.setattr("mammoview.pacs.servers.user_config_path", lambda *_, **__: tmp_path / "config")


@pytest.fixture(scope="session")
def compute_cached_tokens():
    """Return `Network.compute_tokens` with a cache, since most window tests open the same few images."""
    compute_tokens, cache = Network.compute_tokens, {}

    def compute_cached(network, image, patch_indices):
        key = network, image.shape, hash(image.tobytes()), hash(patch_indices.tobytes())
        if key in cache:
            return cache[key].copy()
        tokens = compute_tokens(network, image, patch_indices)
        if len(cache) < MAX_CACHED_PASS_COUNT:
            cache[key] = tokens.copy()
        return tokens

    return compute_cached


@pytest.fixture(autouse=True)
def token_cache(monkeypatch, compute_cached_tokens):
    """Use the cached network passes."""
    monkeypatch.setattr(Network, "compute_tokens", compute_cached_tokens)


@pytest.fixture
def window(qtbot, tmp_path):
    """Yield an empty main window, and fail the test on an unexpected error in a job."""
    crashes = []
    with show_window(tmp_path / "home") as window:
        window.session.jobs.unexpected_error_raised.connect(crashes.append)
        window.crashes = crashes
        window.activateWindow()
        yield window
    if crashes:
        raise crashes[0]


@pytest.fixture(scope="session")
def demo_images(tmp_path_factory):
    """Return the paths of six generated images of patients who are not in the demo library."""
    directory = tmp_path_factory.mktemp("images")
    paths = [directory / f"image-{index}.png" for index in range(6)]
    for index, path in enumerate(paths):
        write_png(path, synthetic.generate_image(200 + index, side="LR"[index % 2]).mammogram.pixels)
    return paths


@pytest.fixture
def window_with_image(window, demo_images):
    """Return a window with a segmented image and no library."""
    window.session.open_initial_inputs([demo_images[0]])
    wait_until_idle(window)
    return window


@pytest.fixture
def window_with_gallery(window, demo_images, demo_library):
    """Return a window with an image and its gallery from the demo library."""
    window.session.open_initial_inputs([demo_images[0]], library_path=demo_library)
    wait_for_gallery(window)
    wait_until_idle(window)
    return window


@pytest.fixture
def writable_library(demo_library, tmp_path):
    """Return the path of a copy of the demo library that the test may modify."""
    return shutil.copytree(demo_library, tmp_path / "Clinic")


@pytest.fixture
def answer_dialog(monkeypatch):
    """Return a function that makes all later file dialogs return the given path."""

    def set_dialog_path(path):
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))
        monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_: ([str(path)], ""))
        monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(path), ""))
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (str(path), ""))
        return path

    return set_dialog_path


@pytest.fixture(scope="session")
def exams(tmp_path_factory):
    """Return a DICOM directory with one patient's four views and prior, and a second patient's MLO pair."""
    directory = tmp_path_factory.mktemp("exams")
    standard_views = ("RCC", "LCC", "RMLO", "LMLO")
    for seed, name, date, views in (
        (300, "Adler^Anna", "20240131", standard_views),
        (301, "Adler^Anna", "20220105", standard_views[2:]),
        (302, "Berg^Britta", "20230601", standard_views[2:]),
    ):
        for view in views:
            write_generated_dicom(
                directory / f"{seed}{view}.dcm",
                seed,
                view,
                PatientName=name,
                PatientID=name[:2],
                StudyDate=date,
            )
    return directory


def write_generated_dicom(path, seed, view="LMLO", frames=1, **attributes):
    """Write a generated 12-bit view as DICOM and return its path."""
    pixels = (
        synthetic.generate_image(seed, side=view[0], view=view[1:]).mammogram.pixels.astype(np.uint16) * 16
    )
    pixels = np.stack([pixels + frame for frame in range(frames)]) if frames > 1 else pixels
    spacing = [WORKING_SPACING_MM] * 2
    return dicom_files.write_dicom(
        path, pixels, ImageLaterality=view[0], ViewPosition=view[1:], ImagerPixelSpacing=spacing, **attributes
    )
