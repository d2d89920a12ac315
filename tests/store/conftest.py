import pytest

from mammoview.store import writer
from tests.store.libraries import add_cases


@pytest.fixture
def library(tmp_path, monkeypatch):
    """Ten cases in shards of four, at a non-ASCII path."""
    monkeypatch.setattr(writer, "MAX_SHARD_CASES", 4)
    path = tmp_path / "Fälle [1]"
    add_cases(path, range(10))
    return path
