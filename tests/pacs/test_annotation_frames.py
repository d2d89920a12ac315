"""Imported annotations appear on the frames that they reference."""

import pytest
from pydicom import uid

from mammoview.images.annotation_import import read_study_annotations
from mammoview.images.studies import find_studies
from tests.gui.driver import show_window, wait_until_idle
from tests.images.dicom_files import create_item, generate_tissue, save_dataset
from tests.pacs.exams import create_exam
from tests.pacs.test_results import create_referencing_dataset, read_annotations


@pytest.fixture
def stack(tmp_path):
    """Return a saved image of three frames."""
    save_dataset(tmp_path / "stack.dcm", image := create_exam(stack=True)[0])
    return image


def create_reference(image, frame_numbers=None, **attributes):
    if frame_numbers:
        attributes["ReferencedFrameNumber"] = frame_numbers
    return create_item(ReferencedSOPInstanceUID=image.SOPInstanceUID, **attributes)


def save_state(directory, image, state_frames=None, layer_references=(), units="PIXEL", **attributes):
    point = create_item(GraphicType="POINT", GraphicData=[0.5, 0.5], GraphicAnnotationUnits=units)
    layer = create_item(GraphicObjectSequence=[point], ReferencedImageSequence=list(layer_references))
    series = create_item(ReferencedImageSequence=[create_reference(image, state_frames)])
    content = {"GraphicAnnotationSequence": [layer], "ReferencedSeriesSequence": [series]} | attributes
    state = create_referencing_dataset(image, uid.GrayscaleSoftcopyPresentationStateStorage, **content)
    save_dataset(directory / "state.dcm", state)


def list_frame_numbers(directory, image):
    return [annotation.frame + 1 for annotation in read_annotations(directory).get(image.SOPInstanceUID, ())]


@pytest.mark.parametrize(
    ("state_frames", "layer_frames", "expected"),
    [
        ([2], "no reference", [2]),
        ([2], None, [2]),
        (None, [3], [3]),
        ([2, 3], [3], [3]),
        (None, [1, 3], [1, 3]),
        (None, None, [1, 2, 3]),
    ],
)
def test_presentation_state_applies_to_its_frames(tmp_path, stack, state_frames, layer_frames, expected):
    references = [] if layer_frames == "no reference" else [create_reference(stack, layer_frames)]
    save_state(tmp_path, stack, state_frames, references)
    assert list_frame_numbers(tmp_path, stack) == expected


@pytest.mark.parametrize(("state_frames", "expected"), [([3], {2: 19.5}), (None, {0: 4.5, 1: 4.5, 2: 19.5})])
def test_display_units_use_the_displayed_area_of_each_frame(tmp_path, stack, state_frames, expected):
    areas = [
        create_item(
            ReferencedImageSequence=[create_reference(stack, frames)],
            DisplayedAreaTopLeftHandCorner=[1, 1],
            DisplayedAreaBottomRightHandCorner=[size, size],
        )
        for frames, size in (([1, 2], 10), ([3], 40))
    ]
    save_state(tmp_path, stack, state_frames, units="DISPLAY", DisplayedAreaSelectionSequence=areas)
    annotations = read_annotations(tmp_path)[stack.SOPInstanceUID]
    assert {annotation.frame: annotation.points[0][0] for annotation in annotations} == expected


@pytest.mark.parametrize(("frame_numbers", "expected"), [([3], [3]), (None, [1, 2, 3])])
def test_report_applies_to_its_frames(tmp_path, stack, frame_numbers, expected):
    def create_node(code, child, **attributes):
        name = create_item(CodeValue=code, CodingSchemeDesignator="DCM")
        return create_item(ConceptNameCodeSequence=[name], ContentSequence=[child], **attributes)

    image_item = create_item(ReferencedSOPSequence=[create_reference(stack, frame_numbers)])
    center = create_node("111010", image_item, GraphicType="POINT", GraphicData=[4.5, 8.5])
    report = create_referencing_dataset(
        stack, uid.MammographyCADSRStorage, ContentSequence=[create_node("111059", center)]
    )
    save_dataset(tmp_path / "cad.dcm", report)
    assert list_frame_numbers(tmp_path, stack) == expected


@pytest.mark.parametrize(("state_frames", "expected"), [([1], []), ([2], [1]), (None, [1])])
def test_derived_image_shows_only_its_source_frame(tmp_path, stack, state_frames, expected):
    source = create_reference(stack, [2], SpatialLocationsPreserved="YES")
    derived = create_exam(StudyInstanceUID=stack.StudyInstanceUID, SourceImageSequence=[source])[0]
    save_dataset(tmp_path / "derived.dcm", derived)
    save_state(tmp_path, stack, state_frames)
    assert list_frame_numbers(tmp_path, derived) == expected


def test_reference_to_a_missing_frame_is_reported(tmp_path, stack):
    save_state(tmp_path, stack, [2, 4])
    discovery = find_studies([tmp_path])
    imported = read_study_annotations(discovery.annotation_files, discovery.studies[0].headers)
    assert [annotation.frame for annotation in imported.by_image[stack.SOPInstanceUID]] == [1]
    assert imported.errors == ((tmp_path / "state.dcm", "it refers to frame 4 of an image that has 3"),)


@pytest.mark.slow
@pytest.mark.parametrize("has_slice_files", [False, True])
def test_window_draws_the_annotation_only_on_its_slice(qtbot, tmp_path, has_slice_files):
    directory, image = tmp_path / "study", create_exam(stack=True)[0]
    if has_slice_files:
        image.NumberOfFrames = 1
        for number in (1, 2, 3):
            image.SOPInstanceUID, image.InstanceNumber = uid.generate_uid(), number
            image.PixelData = generate_tissue(seed=number).tobytes()
            save_dataset(directory / f"{number}.dcm", image)
        save_state(directory, image)
    else:
        save_dataset(directory / "stack.dcm", image)
        save_state(directory, image, [3], [create_reference(image)])
    with show_window(tmp_path / "home") as window:
        worklist, annotation_counts = window.session.worklist, []
        worklist.open_paths([directory])
        wait_until_idle(window)
        for frame in range(3):
            worklist.open_frame(worklist.active_image.mammogram, frame)
            wait_until_idle(window)
            annotation_counts.append(sum(len(pane.view.overlay.annotations) for pane in window.viewer.panes))
    assert annotation_counts == [0, 0, 1]
