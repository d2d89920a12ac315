"""A failed memory allocation produces a clear message, wherever it occurs."""

import cv2
import numpy as np
import pytest

from mammoview import pipeline
from mammoview.cli import main
from mammoview.images import raster_formats
from mammoview.library.build import build_from_entries
from mammoview.sources import synthetic
from mammoview.store import LibrarySnapshot
from tests.library.generated_images import save_image

OVERSIZED_ALLOCATIONS = {
    "numpy": lambda *_, **__: np.empty(1 << 60, np.uint8),
    "OpenCV": lambda *_, **__: cv2.resize(np.zeros((2, 2), np.float64), (1 << 28, 1 << 28)),
}


@pytest.fixture(params=OVERSIZED_ALLOCATIONS)
def failing_allocation(request):
    return OVERSIZED_ALLOCATIONS[request.param]


def test_batch_reports_image_and_continues(failing_allocation, tmp_path, monkeypatch, capsys):
    implementations = iter((failing_allocation, pipeline.segment_image))
    monkeypatch.setattr(pipeline, "segment_image", lambda *arguments: next(implementations)(*arguments))
    first, second = save_image(tmp_path, 1), save_image(tmp_path, 2)
    assert main(["segment", str(first), str(second), "--out", str(tmp_path / "masks")]) == 1
    assert f"{first}: There is not enough memory" in capsys.readouterr().err
    assert [directory.name for directory in (tmp_path / "masks").iterdir()] == [second.stem]


def test_command_exits_with_out_of_memory_message(failing_allocation, monkeypatch, capsys):
    monkeypatch.setattr(LibrarySnapshot, "open", failing_allocation)
    assert main(["library", "info", "anywhere"]) == 1
    assert capsys.readouterr().err.startswith("mammoview: There is not enough memory")


def test_reader_reports_memory_error_instead_of_damage(failing_allocation, tmp_path, monkeypatch, capsys):
    path = save_image(tmp_path, 1)
    monkeypatch.setattr(raster_formats, "validate_image_size", failing_allocation)
    assert main(["info", str(path)]) == 1
    assert "not enough memory" in capsys.readouterr().err


def test_build_lists_image_as_failed(failing_allocation, tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "segment_image", failing_allocation)
    ((_, cause),) = build_from_entries(tmp_path / "library", list(synthetic.build_demo_entries())[:1]).failed
    assert "not enough memory" in cause
