"""Comprehensive SR export of annotations, following PS3.16 TID 1500."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydicom.dataset import Dataset
from pydicom.uid import ComprehensiveSRStorage, generate_uid

from mammoview.errors import MammoviewError
from mammoview.export.dicom.content_items import (
    build_code_item,
    build_container,
    build_coordinates_item,
    build_dataset,
    build_numeric_item,
    build_sop_reference,
    build_text_item,
    build_uid_item,
)
from mammoview.export.dicom.study_reference import build_reference_dataset, create_instance
from mammoview.images.dicom.annotations import concepts
from mammoview.images.dicom.annotations.concepts import MANUFACTURER_MODEL_NAME, CodedConcept
from mammoview.images.dicom.annotations.graphics import to_dicom_coordinates
from mammoview.session.formatting import RESEARCH_DISCLAIMER
from mammoview.values.annotations import Annotation, AnnotationKind
from mammoview.values.cases import Lesion
from mammoview.values.image import ImageHeader
from mammoview.values.patients import PatientIdentity, has_identity_conflict

SERIES_NUMBER = 9002
_LATERALITY_CONCEPTS = {
    "L": CodedConcept("80248007", "SCT", "Left breast"),
    "R": CodedConcept("73056007", "SCT", "Right breast"),
}
_PIXEL_UNIT = CodedConcept("{pixels}", "UCUM", "pixels")
_TRACKING_ID = CodedConcept("112039", "DCM", "Tracking Identifier")
_TRACKING_UID = CodedConcept("112040", "DCM", "Tracking Unique Identifier")


@dataclass(frozen=True)
class AnnotatedImage:
    """An image's header and its annotations."""

    header: ImageHeader
    """Includes any laterality or pixel spacing that the user has overridden."""
    annotations: tuple[Annotation, ...] = ()


def build_structured_report(images: Sequence[AnnotatedImage]) -> Dataset:
    """Return a report with one measurement group for each annotation of `images`.

    An annotation without `length_mm` is measured with its header's pixel spacing. Raises `MammoviewError`
    unless all images are of one study and patient.
    """
    first_header = images[0].header
    for header in (image.header for image in images):
        if header.study_uid != first_header.study_uid or has_identity_conflict(
            PatientIdentity.from_header(first_header), PatientIdentity.from_header(header)
        ):
            raise MammoviewError(
                "a report holds the annotations of one patient's study, and these images are of several"
            )
    evidence = [build_reference_dataset(image.header) for image in images]
    groups, finding_uids = [], dict[str, str]()
    for image, reference in zip(images, evidence.copy(), strict=True):
        for annotation in image.annotations:
            if image.header.slice_headers:
                evidence.append(reference := build_reference_dataset(image.header, annotation.frame))
            finding_key = (annotation.finding and annotation.finding.finding_id) or generate_uid(None)
            tracking_uid = finding_uids.setdefault(finding_key, generate_uid(None))
            name = f"Mark {list(finding_uids).index(finding_key) + 1}"
            tracking_items = [
                build_text_item(_TRACKING_ID, name, "HAS OBS CONTEXT"),
                build_uid_item(_TRACKING_UID, tracking_uid, "HAS OBS CONTEXT"),
            ]
            groups.append(
                build_container(
                    concepts.MEASUREMENT_GROUP,
                    [*tracking_items, *_build_annotation_items(annotation, image.header, reference)],
                )
            )
    report = create_instance(evidence[0], ComprehensiveSRStorage, SERIES_NUMBER, "Findings")
    report.update(_build_root_container(groups))
    report.Modality = "SR"
    report.CompletionFlag, report.VerificationFlag = "COMPLETE", "UNVERIFIED"
    report.PreliminaryFlag = "PRELIMINARY"
    report.ReferencedPerformedProcedureStepSequence, report.PerformedProcedureCodeSequence = [], []
    report.CurrentRequestedProcedureEvidenceSequence = [_build_study_reference(evidence)]
    report.CodingSchemeIdentificationSequence = [
        build_dataset(
            CodingSchemeDesignator=concepts.PRIVATE_CODING_SCHEME,
            CodingSchemeName=f"{MANUFACTURER_MODEL_NAME} report",
        )
    ]
    return report


def _build_study_reference(images: Sequence[Dataset]) -> Dataset:
    """Return the Hierarchical SOP Instance Reference (PS3.3 C.17.2.1) of one study's images, each once."""
    references_by_series: dict[str, list[Dataset]] = {}
    for image in {image.SOPInstanceUID: image for image in images}.values():
        references_by_series.setdefault(image.SeriesInstanceUID, []).append(build_sop_reference(image))
    series = [
        build_dataset(SeriesInstanceUID=series_uid, ReferencedSOPSequence=references)
        for series_uid, references in references_by_series.items()
    ]
    return build_dataset(StudyInstanceUID=images[0].StudyInstanceUID, ReferencedSeriesSequence=series)


def _build_root_container(groups: list[Dataset]) -> Dataset:
    language = CodedConcept("121049", "DCM", "Language of Content Item and Descendants")
    procedure = CodedConcept("121058", "DCM", "Procedure reported")
    notice = build_text_item(concepts.COMMENT, RESEARCH_DISCLAIMER)
    items = [
        build_code_item(language, CodedConcept("en", "RFC5646", "English"), "HAS CONCEPT MOD"),
        build_code_item(procedure, CodedConcept("71651007", "SCT", "Mammography"), "HAS CONCEPT MOD"),
        build_container(CodedConcept("126010", "DCM", "Imaging Measurements"), groups),
        build_container(CodedConcept("C0034375", "UMLS", "Qualitative Evaluations"), [notice]),
    ]
    root = build_container(
        CodedConcept("126000", "DCM", "Imaging Measurement Report"), items, relationship=None
    )
    root.ContentTemplateSequence = [build_dataset(MappingResource="DCMR", TemplateIdentifier="1500")]
    return root


def _build_annotation_items(
    annotation: Annotation, header: ImageHeader, reference: Dataset
) -> Iterator[Dataset]:
    if annotation.finding:
        yield from _build_finding_items(annotation.finding)
    if header.side:
        site = CodedConcept("363698007", "SCT", "Finding Site")
        yield build_code_item(site, _LATERALITY_CONCEPTS[header.side], "HAS CONCEPT MOD")
    if annotation.kind is AnnotationKind.RULER:
        length = annotation.length_mm or annotation.compute_length_mm(header)
        value, unit = (
            (length, concepts.MILLIMETER) if length else (math.dist(*annotation.points), _PIXEL_UNIT)
        )
        measurement = build_numeric_item(concepts.LENGTH, value, unit)
        measurement.ContentSequence = [
            _build_coordinates_item(annotation, header, reference, "INFERRED FROM")
        ]
        yield measurement
    else:
        yield _build_coordinates_item(annotation, header, reference, "CONTAINS")
        dimensions = annotation.measure_dimensions_mm(header)
        if annotation.length_mm and annotation.spec.geometry == "circle":
            dimensions = {"diameter": annotation.length_mm}
        for dimension, value in dimensions.items():
            yield build_numeric_item(concepts.DIMENSIONS[dimension], value, concepts.MILLIMETER)
    if annotation.text.strip():
        yield build_text_item(concepts.COMMENT, annotation.text)


def _build_finding_items(lesion: Lesion) -> Iterator[Dataset]:
    for field, concept in concepts.LESION_FIELD_CONCEPTS.items():
        for term in filter(str.strip, (getattr(lesion, field) or "").split(", ")):
            term_concept = concepts.TERM_CONCEPTS.get(field, {}).get(term)
            yield build_code_item(concept, term_concept) if term_concept else build_text_item(concept, term)
    if lesion.high_risk:
        yield build_text_item(concepts.HIGH_RISK, "yes")
    if lesion.finding_id:
        yield build_text_item(concepts.FINDING_ID, lesion.finding_id)


def _build_coordinates_item(
    annotation: Annotation, header: ImageHeader, reference: Dataset, relationship: str
) -> Dataset:
    points = to_dicom_coordinates(annotation.points)
    graphic = {"circle": "CIRCLE", "point": "POINT"}.get(annotation.spec.geometry, "POLYLINE")
    if annotation.spec.geometry == "polygon":
        points.append(points[0])
    frame_number = annotation.frame + 1 if header.frame_count > 1 and not header.slice_headers else None
    image_reference = build_sop_reference(reference, frame_number)
    return build_coordinates_item(
        concepts.COORDINATE_CONCEPTS[annotation.kind], graphic, points, image_reference, relationship
    )
