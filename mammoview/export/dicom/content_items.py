"""Constructors for the content items of a structured report (PS3.3 C.17.3 and C.18)."""

from collections.abc import Sequence
from typing import Any

from pydicom.dataset import Dataset

from mammoview.images.dicom.annotations.concepts import CodedConcept

_SOURCE = CodedConcept("260753009", "SCT", "Source")


def build_dataset(**attributes: Any) -> Dataset:
    """Return a dataset with `attributes`, which are named by their DICOM keywords."""
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def build_container(
    name: CodedConcept, children: Sequence[Dataset], relationship: str | None = "CONTAINS"
) -> Dataset:
    """Return a CONTAINER item. The root has no `relationship`."""
    item = _build_item("CONTAINER", name, relationship, ContinuityOfContent="SEPARATE")
    if children:
        item.ContentSequence = list(children)
    return item


def build_code_item(name: CodedConcept, value: CodedConcept, relationship: str = "CONTAINS") -> Dataset:
    """Return a CODE item."""
    return _build_item("CODE", name, relationship, ConceptCodeSequence=_build_code_sequence(value))


def build_text_item(name: CodedConcept, text: str, relationship: str = "CONTAINS") -> Dataset:
    """Return a TEXT item. Control characters other than line ends become spaces (PS3.3 C.17.3.2)."""
    lines = ("".join(max(character, " ") for character in line) for line in text.splitlines())
    return _build_item("TEXT", name, relationship, TextValue="\r\n".join(lines))


def build_uid_item(name: CodedConcept, uid: str, relationship: str) -> Dataset:
    """Return a UIDREF item."""
    return _build_item("UIDREF", name, relationship, UID=uid)


def build_numeric_item(name: CodedConcept, value: float, unit: CodedConcept) -> Dataset:
    """Return a NUM item, with `value` rounded to two decimals."""
    rounded = round(float(value), 2)
    measured_value = build_dataset(
        MeasurementUnitsCodeSequence=_build_code_sequence(unit),
        FloatingPointValue=rounded,
        NumericValue=rounded,
    )
    return _build_item("NUM", name, "CONTAINS", MeasuredValueSequence=[measured_value])


def build_coordinates_item(
    name: CodedConcept,
    graphic_type: str,
    points: Sequence[Sequence[float]],
    image_reference: Dataset,
    relationship: str,
) -> Dataset:
    """Return an SCOORD item for `points`, (column, row) in DICOM's sub-pixel coordinates of one image."""
    return _build_item(
        "SCOORD",
        name,
        relationship,
        GraphicType=graphic_type,
        GraphicData=[float(coordinate) for point in points for coordinate in point],
        ContentSequence=[
            _build_item("IMAGE", _SOURCE, "SELECTED FROM", ReferencedSOPSequence=[image_reference])
        ],
    )


def build_sop_reference(image: Dataset, frame_number: int | None = None) -> Dataset:
    """Return an item of a Referenced SOP Sequence. `frame_number` starts at 1."""
    reference = build_dataset(
        ReferencedSOPClassUID=image.SOPClassUID, ReferencedSOPInstanceUID=image.SOPInstanceUID
    )
    if frame_number is not None:
        reference.ReferencedFrameNumber = frame_number
    return reference


def _build_item(value_type: str, name: CodedConcept, relationship: str | None, **attributes: Any) -> Dataset:
    item = build_dataset(
        ValueType=value_type, ConceptNameCodeSequence=_build_code_sequence(name), **attributes
    )
    if relationship:
        item.RelationshipType = relationship
    return item


def _build_code_sequence(concept: CodedConcept) -> list[Dataset]:
    return [
        build_dataset(
            CodeValue=concept.value, CodingSchemeDesignator=concept.scheme, CodeMeaning=concept.meaning
        )
    ]
