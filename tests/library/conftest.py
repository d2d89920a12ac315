import pytest


@pytest.fixture(autouse=True)
def without_weights(tmp_path_factory, monkeypatch):
    """Hide the image model. Builds behave the same with classical features, and are several times faster."""
    monkeypatch.setenv("MAMMOVIEW_WEIGHTS", str(tmp_path_factory.mktemp("no-weights")))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
