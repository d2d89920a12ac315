"""DICOM export of results, and import of a study's annotations."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid

from mammoview.errors import MammoviewError
from mammoview.export.dicom.results import write_dicom_results
from mammoview.export.dicom.structured_report import AnnotatedImage
from mammoview.images.annotation_import import read_study_annotations
from mammoview.images.dicom.annotations.presentation_state import read_presentation_state_annotations
from mammoview.images.readers import read_header
from mammoview.images.studies import find_studies
from mammoview.pacs.retrieval import retrieve_study
from mammoview.pacs.send import prepare_send_batch, send_batch
from mammoview.pacs.study_query import StudyQuery
from mammoview.values.annotations import Annotation, AnnotationKind, AnnotationOrigin
from mammoview.values.cases import Lesion
from mammoview.values.geometry import Circle
from tests.images.dicom_files import create_item, save_dataset
from tests.pacs.exams import create_exam

PAGE = np.random.default_rng(0).integers(0, 256, (31, 21, 3), np.uint8)
MASS = Lesion(None, "mass", category="4a", mass_shape="oval", mass_margin="obscured, hazy", finding_id="1")
ANNOTATIONS = (
    replace(Annotation.from_circle(Circle(20, 30, 5), finding=MASS), length_mm=1.0),
    Annotation(AnnotationKind.RULER, ((0, 0), (30, 40)), length_mm=5.0),
    Annotation(
        AnnotationKind.OUTLINE,
        ((1, 1), (9, 1), (5, 8)),
        finding=Lesion(high_risk=True, pathology=None),
        length_mm=0.81,
    ),
    Annotation(AnnotationKind.ARROW, ((5, 5), (9, 9.25)), "größer\nals früher"),
    Annotation(AnnotationKind.TEXT, ((3, 4),), "<b>再検</b> a\\b"),
)


def run_dciodvfy(dciodvfy, path):
    """Validate `path` and return the error lines."""
    output = subprocess.run([dciodvfy, path], capture_output=True, text=True, errors="replace").stderr
    assert "SCImage" in output or "ComprehensiveSR" in output
    return [line for line in output.splitlines() if "Error" in line]


def read_annotations(path):
    discovery = find_studies([path])
    assert not discovery.errors
    return read_study_annotations(discovery.annotation_files, discovery.studies[0].headers).by_image


def create_referencing_dataset(image, sop_class_uid, **attributes):
    """Return a dataset of `sop_class_uid` in the patient and study of `image`."""
    study_attributes = {key: image.get(key) for key in ("PatientID", "PatientName", "StudyInstanceUID")}
    dataset = create_item(
        SOPClassUID=sop_class_uid, SOPInstanceUID=uid.generate_uid(), **study_attributes | attributes
    )
    dataset.file_meta = image.file_meta.copy()
    return dataset


@pytest.mark.parametrize("annotations", [ANNOTATIONS, ANNOTATIONS[:4], ()])
def test_results_are_valid_new_series_of_the_same_study(annotations, dciodvfy, tmp_path):
    unusual_attributes = {"PatientName": "Müller", "SpecificCharacterSet": "ISO_IR 100", "PatientSex": "U"}
    image = create_exam(IssuerOfPatientID="Clinic", **unusual_attributes)[0]
    header = read_header(save_dataset(tmp_path / "image.dcm", image))
    files = write_dicom_results(tmp_path / "out", [AnnotatedImage(header, annotations)], [PAGE])
    report, capture = datasets = [pydicom.dcmread(path) for path in files]
    for path, dataset in zip(files, datasets, strict=True):
        assert not run_dciodvfy(dciodvfy, path) and "not for diagnosis" in dataset.SeriesDescription
        assert all(
            dataset.get(key) == image.get(key)
            for key in ("StudyInstanceUID", "PatientName", "IssuerOfPatientID")
        )
    assert len({dataset.SeriesInstanceUID for dataset in (image, report, capture)}) == 3
    assert np.array_equal(capture.pixel_array, PAGE) and b"Not for diagnosis" in files[0].read_bytes()


def test_dcmtk_parses_the_report_without_warnings(dsrdump, tmp_path):
    header = read_header(save_dataset(tmp_path / "image.dcm", create_exam()[0]))
    (report,) = write_dicom_results(tmp_path / "out", [AnnotatedImage(header, ANNOTATIONS[:3])])
    result = subprocess.run([dsrdump, "+Pt", report], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert "TID 1500" in result.stdout and result.stdout.count("Measurement Group") == 3


def test_pages_are_numbered_instances_of_one_series(tmp_path):
    header = read_header(save_dataset(tmp_path / "image.dcm", create_exam()[0]))
    pages = [PAGE, PAGE[::-1, :, ::-1]]
    _, *captures = map(
        pydicom.dcmread, write_dicom_results(tmp_path / "out", [AnnotatedImage(header)], pages)
    )
    assert [capture.InstanceNumber for capture in captures] == [1, 2]
    assert captures[0].SeriesInstanceUID == captures[1].SeriesInstanceUID
    assert np.array_equal([capture.pixel_array for capture in captures], pages)


def test_results_of_real_images_are_valid(data, dciodvfy, tmp_path):
    for path in sorted((data / "dicom").glob("*.dcm")):
        for file in write_dicom_results(tmp_path, [AnnotatedImage(read_header(path), ANNOTATIONS)], [PAGE]):
            assert not run_dciodvfy(dciodvfy, file), path.name


@pytest.mark.parametrize("method", ["get", "web"])
def test_annotations_round_trip_through_pacs_and_zip(start_orthanc, method, tmp_path):
    pacs, (stack, view) = start_orthanc(), create_exam(stack=True)[:2]
    pacs.add([stack, view])
    slice_annotation = replace(ANNOTATIONS[1], frame=2)
    annotated_images = [
        AnnotatedImage(
            read_header(save_dataset(tmp_path / "view.dcm", view)),
            tuple(replace(annotation, length_mm=None) for annotation in ANNOTATIONS),
        ),
        AnnotatedImage(read_header(save_dataset(tmp_path / "stack.dcm", stack)), (slice_annotation,)),
    ]
    assert not send_batch(
        prepare_send_batch(
            pacs.server(method), write_dicom_results(tmp_path / "out", annotated_images, [PAGE])
        )
    ).errors_by_path
    assert retrieve_study(
        pacs.server(method), StudyQuery(accession_number="A1"), tmp_path / "got"
    ).is_complete
    expected = {
        view.SOPInstanceUID: tuple(
            replace(expected_annotation, origin=AnnotationOrigin.REPORT)
            for expected_annotation in ANNOTATIONS
        ),
        stack.SOPInstanceUID: (replace(slice_annotation, origin=AnnotationOrigin.REPORT),),
    }
    assert read_annotations(tmp_path / "got") == expected
    assert read_annotations(shutil.make_archive(tmp_path / "study", "zip", tmp_path / "got")) == expected


def test_report_rejects_multiple_studies_and_uses_pixels_without_spacing(tmp_path):
    header, other_header = (
        read_header(save_dataset(tmp_path / name / "image.dcm", create_exam(ImagerPixelSpacing=None)[0]))
        for name in "ab"
    )
    with pytest.raises(MammoviewError, match="one patient's study"):
        write_dicom_results(tmp_path, [AnnotatedImage(header), AnnotatedImage(other_header)])
    (report,) = write_dicom_results(
        tmp_path / "a", [AnnotatedImage(header, (replace(ANNOTATIONS[1], length_mm=None),))]
    )
    assert b"{pixels}" in report.read_bytes() and b"millimeter" not in report.read_bytes()


def test_presentation_state_is_read_only_for_same_patient(tmp_path):
    save_dataset(tmp_path / "image.dcm", image := create_exam()[0])
    pixel_units = {"GraphicAnnotationUnits": "PIXEL"}
    layer = create_item(
        GraphicObjectSequence=[
            create_item(GraphicType="CIRCLE", GraphicData=[10.5, 20.5, 15.5, 20.5], **pixel_units),
            create_item(
                GraphicType="POLYLINE",
                GraphicData=[1.0, 1.0, 5.0, 5.0],
                CompoundGraphicInstanceID=1,
                **pixel_units,
            ),
            create_item(GraphicType="CIRCLE", GraphicData=[1.0], **pixel_units),
        ],
        CompoundGraphicSequence=[
            create_item(
                CompoundGraphicType="ARROW",
                GraphicData=[1.0, 1.0, 5.0, 5.0],
                CompoundGraphicUnits="PIXEL",
                CompoundGraphicInstanceID=1,
            )
        ],
        TextObjectSequence=[
            create_item(
                UnformattedTextValue="here", AnchorPoint=[2.5, 3.5], AnchorPointAnnotationUnits="PIXEL"
            )
        ],
    )
    series = create_item(ReferencedImageSequence=[create_item(ReferencedSOPInstanceUID=image.SOPInstanceUID)])
    content = {"GraphicAnnotationSequence": [layer], "ReferencedSeriesSequence": [series]}
    sop_class_uid = uid.GrayscaleSoftcopyPresentationStateStorage
    save_dataset(
        tmp_path / "state.dcm", create_referencing_dataset(image, sop_class_uid, PatientID="P2", **content)
    )
    assert not read_annotations(tmp_path)
    save_dataset(tmp_path / "state.dcm", create_referencing_dataset(image, sop_class_uid, **content))
    assert [
        (annotation.kind, annotation.points, annotation.text)
        for annotation in read_annotations(tmp_path)[image.SOPInstanceUID]
    ] == [
        (AnnotationKind.ARROW, ((4.5, 4.5), (0.5, 0.5)), ""),
        (AnnotationKind.REGION, ((10, 20), (15, 20)), ""),
        (AnnotationKind.TEXT, ((2, 3),), "here"),
    ]
    assert not find_studies(tmp_path.iterdir()).errors


@given(st.integers(10, 29), st.integers(5, 44), st.integers(0, 3), st.booleans())
def test_rotated_display_coordinates_map_to_stored_pixels(x, y, quarter_turns, flip):
    stored = np.zeros((50, 40))
    stored[y, x] = 1
    displayed = np.rot90(stored[5:45, 10:30], -quarter_turns)[:, :: -1 if flip else 1]
    fractions = ((np.argwhere(displayed)[0] + 0.5) / displayed.shape)[::-1].tolist()
    graphic = create_item(GraphicType="POINT", GraphicData=fractions, GraphicAnnotationUnits="DISPLAY")
    layer = create_item(
        GraphicObjectSequence=[graphic], ReferencedImageSequence=[create_item(ReferencedSOPInstanceUID="1")]
    )
    area = create_item(DisplayedAreaTopLeftHandCorner=[11, 6], DisplayedAreaBottomRightHandCorner=[30, 45])
    state = create_item(GraphicAnnotationSequence=[layer], DisplayedAreaSelectionSequence=[area])
    state.ImageRotation, state.ImageHorizontalFlip = 90 * quarter_turns, "NY"[flip]
    ((_, annotation),) = read_presentation_state_annotations(state)
    assert annotation.points[0] == pytest.approx((x, y))


def test_required_cad_findings_transfer_from_raw_to_processed_image(tmp_path):
    def create_code(value, meaning=""):
        return [create_item(CodeValue=value, CodingSchemeDesignator="DCM", CodeMeaning=meaning)]

    def create_node(name, *children, **attributes):
        return create_item(
            ConceptNameCodeSequence=create_code(name), ContentSequence=list(children), **attributes
        )

    def create_finding(intent, x, *children):
        center = create_node(
            "111010",
            create_item(ReferencedContentItemIdentifier=[1, 1, 2]),
            GraphicType="POINT",
            GraphicData=[x, 8.5],
        )
        rendering_intent = create_node("111056", ConceptCodeSequence=create_code(intent))
        return create_node(
            "111059",
            rendering_intent,
            center,
            *children,
            ConceptCodeSequence=create_code("1", "Calcification Cluster"),
        )

    source = create_item(ReferencedSOPInstanceUID="1.2", SpatialLocationsPreserved="YES")
    save_dataset(tmp_path / "image.dcm", image := create_exam(SourceImageSequence=[source])[0])
    library = create_node(
        "111028",
        *(
            create_item(ReferencedSOPSequence=[create_item(ReferencedSOPInstanceUID=instance_uid)])
            for instance_uid in ("1.1", "1.2")
        ),
    )
    tree = [
        library,
        create_node(
            "111017",
            create_finding("111150", 4.5),
            create_finding("111152", 6.5, create_finding("111150", 7.5)),
        ),
    ]
    save_dataset(
        tmp_path / "cad.dcm",
        create_referencing_dataset(image, uid.MammographyCADSRStorage, ContentSequence=tree),
    )
    (annotation,) = read_annotations(tmp_path)[image.SOPInstanceUID]
    assert annotation == Annotation(
        AnnotationKind.POINT, ((4, 8),), "Calcification Cluster", origin=AnnotationOrigin.CAD
    )
    assert not annotation.origin.is_visible_by_default
