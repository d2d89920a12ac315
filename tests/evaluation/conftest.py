import shutil

import pytest


@pytest.fixture(scope="package")
def demo_copy(demo_library, tmp_path_factory):
    """A copy of the demo library, shared so that the report's extra features are computed once."""
    return shutil.copytree(demo_library, tmp_path_factory.mktemp("report") / "Müller & sons")
