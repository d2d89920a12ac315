"""Shared fixtures: real data where it is present, the model weights and test libraries."""

import os
import shutil
import tarfile
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from mammoview.errors import MammoviewError, WeightsError
from mammoview.gui.system_libraries import check_system_libraries
from mammoview.models import weights

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
if "PYTEST_XDIST_WORKER" in os.environ:
    # The other workers occupy the other cores, and ONNX Runtime's threads spin while they wait for one.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
# Tests redirect the user directories, but should still find the cached weights.
os.environ.setdefault("MAMMOVIEW_WEIGHTS", str(weights.get_cache_directory()))
try:
    check_system_libraries()
except MammoviewError as error:
    # Before pytest-qt imports Qt, which would fail without naming the package to install.
    pytest.exit(f"mammoview: {error}", returncode=1)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

SLOW_FIXTURES = {"data", "model", "window", "start_orthanc"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark each test that needs real images, the image model, the window or a PACS server as slow."""
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)


def skip_or_fail(reason):
    """Skip the test, or fail it if MAMMOVIEW_REQUIRE_DATA is set."""
    (pytest.fail if os.environ.get("MAMMOVIEW_REQUIRE_DATA") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def data():
    """Return the directory of real data, or skip the test if it is missing."""
    if not DATA.is_dir():
        skip_or_fail("the real images are not in ../shared/data")
    return DATA


@pytest.fixture(scope="session")
def mias(data, tmp_path_factory):
    """Return a directory with mini-MIAS extracted."""
    directory = tmp_path_factory.mktemp("mias")
    with tarfile.open(data / "all-mias.tar.gz") as archive:
        archive.extractall(directory, filter="data")
    return directory


@pytest.fixture(scope="session")
def model():
    """Ensure that the model weights are in the user's cache."""
    try:
        weights.download_weights()
    except WeightsError as error:
        skip_or_fail(str(error))


def build_once(tmp_path_factory, name, build):
    """Return a private copy of a library that the first pytest-xdist worker to ask builds for all of them."""
    base_directory = tmp_path_factory.getbasetemp()
    shared_directory = base_directory.parent if "PYTEST_XDIST_WORKER" in os.environ else base_directory
    path, marker = shared_directory / name, shared_directory / f"{name}.built"
    with FileLock(shared_directory / f"{name}.lock"):
        if not marker.exists():
            build(path)
            marker.touch()
    return shutil.copytree(path, tmp_path_factory.mktemp("libraries") / name)


@pytest.fixture(scope="session")
def demo_library(model, tmp_path_factory):
    """Return the path of a library of generated images. Copy it before modifying it."""
    from mammoview.library.build import build_from_entries
    from mammoview.search.library import Library
    from mammoview.sources.synthetic import build_demo_entries

    def build_demo(path):
        build_from_entries(path, build_demo_entries())
        Library.open(path).prepare_default_index()

    return build_once(tmp_path_factory, "demo", build_demo)


@pytest.fixture(scope="session")
def mias_library(model, data, tmp_path_factory):
    """Return the path of a mini-MIAS library: a copy of MAMMOVIEW_TEST_MIAS if set, else a new build."""
    from mammoview.cli import main

    def build_mias(path):
        if prebuilt_path := os.environ.get("MAMMOVIEW_TEST_MIAS"):
            shutil.copytree(prebuilt_path, path)
        else:
            assert main(["library", "build", str(data / "all-mias.tar.gz"), "-o", str(path)]) == 0

    return build_once(tmp_path_factory, "mias", build_mias)
