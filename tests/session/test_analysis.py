"""Tests of stage selection in `ImageAnalysis`, with and without an undo history."""

from dataclasses import replace

from mammoview.session.annotation_store.image_edits import ImageEdits, UndoHistory
from mammoview.session.studies.analysis import ImageAnalysis, OpenImage
from mammoview.session.studies.loader import LoadedImage
from mammoview.sources.synthetic import generate_demo_query
from mammoview.values.geometry import Circle
from mammoview.values.search import Options
from mammoview.values.segmentation import SegmentationSettings


def test_first_request_uses_constructor_settings():
    settings = SegmentationSettings(seed=(40, 50), radius=9, breast_threshold=12)
    request = ImageAnalysis(generate_demo_query(), settings).get_next_request(None, Options())
    assert request.settings == request.user_settings == settings


def test_open_image_follows_undo_history_and_snapshot_does_not():
    mammogram, history = generate_demo_query(), UndoHistory(ImageEdits())
    open_image = OpenImage(LoadedImage(mammogram, "key", mammogram), history)
    open_image.known_lesion_circle = Circle(40, 50, 9)
    snapshot = open_image.create_snapshot()
    history.push_state(replace(history.current, settings=SegmentationSettings(seed=(1, 2))))
    assert open_image.settings == SegmentationSettings(seed=(1, 2))
    assert snapshot.settings == SegmentationSettings(seed=(40, 50), radius=9)
