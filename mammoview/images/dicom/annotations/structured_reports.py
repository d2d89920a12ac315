"""Read annotations from mammoview's structured reports and from mammography CAD reports (PS3.16 TID 4000)."""

from collections.abc import Iterator
from typing import Any

from pydicom.dataset import Dataset

from mammoview.images.dicom.annotations import concepts
from mammoview.images.dicom.annotations.graphics import (
    Graphic,
    from_dicom_coordinates,
    iter_referenced_frames,
    parse_graphics,
    read_points,
)
from mammoview.images.dicom.attributes import get_code_string, get_number, get_numbers, get_string, get_values
from mammoview.values.annotations import KIND_SPECS, Annotation, AnnotationOrigin
from mammoview.values.cases import Lesion

_RENDERING_INTENT, _PRESENTATION_REQUIRED = ("111056", "DCM"), ("111150", "DCM")
_CAD_FINDING_CODES = (("111059", "DCM"), ("111015", "DCM"))  # Single image finding, composite feature.
_CAD_COORDINATE_CODES = (("111041", "DCM"), ("111010", "DCM"))  # Outline, or else centre.


def read_mammoview_report_annotations(report: Dataset) -> Iterator[tuple[str, Annotation]]:
    """Yield (image UID, annotation) pairs, with points on the stored grid."""
    for group in _iter_descendants(report):
        if _get_concept_name(group) != concepts.MEASUREMENT_GROUP.key:
            continue
        for scoord_item in _iter_descendants(group):
            kinds = [
                kind
                for kind, concept in concepts.COORDINATE_CONCEPTS.items()
                if concept.key == _get_concept_name(scoord_item)
            ]
            for _, points in _read_graphics(scoord_item):
                kind = next(
                    (kind for kind in kinds if KIND_SPECS[kind].accepts_point_count(len(points))), None
                )
                if kind is None:
                    continue
                text = "".join(_get_item_text(item) for item in _find_children(group, concepts.COMMENT.key))
                for uid, frame in _iter_referenced_images(scoord_item, report):
                    yield (
                        uid,
                        Annotation(
                            kind,
                            points,
                            text,
                            _parse_lesion(group),
                            _parse_length_mm(group),
                            frame,
                            AnnotationOrigin.REPORT,
                        ),
                    )


def read_cad_report_annotations(
    report: Dataset, item: Dataset | None = None
) -> Iterator[tuple[str, Annotation]]:
    """Yield (image UID, annotation) pairs for the CAD findings under `item`, by default the root.

    A subtree is skipped if its rendering intent is optional or not for presentation (PS3.4 O.2.2.1).
    """
    for child in get_values(report if item is None else item, "ContentSequence"):
        if any(
            _get_concept_value(intent) != _PRESENTATION_REQUIRED
            for intent in _find_children(child, _RENDERING_INTENT)
        ):
            continue
        if _get_concept_name(child) in _CAD_FINDING_CODES:
            text = "".join(
                get_string(code, "CodeMeaning") for code in get_values(child, "ConceptCodeSequence")
            )
            scoord_groups = (
                [candidate for candidate in _find_children(child, name) if _read_graphics(candidate)]
                for name in _CAD_COORDINATE_CODES
            )
            for scoord_item in next(filter(None, scoord_groups), []):
                for uid, frame in _iter_referenced_images(scoord_item, report):
                    for kind, points in _read_graphics(scoord_item):
                        yield uid, Annotation(kind, points, text, frame=frame, origin=AnnotationOrigin.CAD)
        yield from read_cad_report_annotations(report, child)


def _parse_lesion(group: Dataset) -> Lesion | None:
    fields: dict[str, Any] = {}
    for field, concept in {**concepts.LESION_FIELD_CONCEPTS, "finding_id": concepts.FINDING_ID}.items():
        terms_by_code = {code.key: term for term, code in concepts.TERM_CONCEPTS.get(field, {}).items()}
        if terms := [
            terms_by_code.get(_get_concept_value(item)) or _get_item_text(item)
            for item in _find_children(group, concept.key)
        ]:
            fields[field] = ", ".join(terms)
    if fields.get("pathology") not in ("normal", "benign", "malignant"):
        fields.pop("pathology", None)
    if _find_children(group, concepts.HIGH_RISK.key):
        fields["high_risk"] = True
    return Lesion(**fields) if fields else None


def _parse_length_mm(group: Dataset) -> float | None:
    for item in get_values(group, "ContentSequence"):
        for measured in get_values(item, "MeasuredValueSequence"):
            if _get_code(measured, "MeasurementUnitsCodeSequence") == concepts.MILLIMETER.key:
                return get_number(measured, "NumericValue")
    return None


def _read_graphics(scoord_item: Dataset) -> list[Graphic]:
    return parse_graphics(
        get_code_string(scoord_item, "GraphicType"),
        from_dicom_coordinates(read_points(scoord_item, "GraphicData")),
    )


def _iter_referenced_images(scoord_item: Dataset, report: Dataset) -> Iterator[tuple[str, int]]:
    """Yield (image UID, frame). A CAD report references its image library by position in the content tree."""
    for item in get_values(scoord_item, "ContentSequence"):
        if path := get_numbers(item, "ReferencedContentItemIdentifier"):
            item = report
            for position in map(int, path[1:]):
                item = next(iter(get_values(item, "ContentSequence")[position - 1 : position]), Dataset())
        for reference in get_values(item, "ReferencedSOPSequence"):
            yield from iter_referenced_frames(reference)


def _iter_descendants(item: Dataset) -> Iterator[Dataset]:
    for child in get_values(item, "ContentSequence"):
        yield child
        yield from _iter_descendants(child)


def _find_children(item: Dataset, name: tuple[str, str]) -> list[Dataset]:
    return [child for child in get_values(item, "ContentSequence") if _get_concept_name(child) == name]


def _get_item_text(item: Dataset) -> str:
    meanings = (get_string(code, "CodeMeaning") for code in get_values(item, "ConceptCodeSequence"))
    return get_string(item, "TextValue").replace("\r\n", "\n") or next(meanings, "")


def _get_concept_name(item: Dataset) -> tuple[str, str]:
    return _get_code(item, "ConceptNameCodeSequence")


def _get_concept_value(item: Dataset) -> tuple[str, str]:
    return _get_code(item, "ConceptCodeSequence")


def _get_code(item: Dataset, keyword: str) -> tuple[str, str]:
    codes = (
        (get_string(code, "CodeValue"), get_string(code, "CodingSchemeDesignator"))
        for code in get_values(item, keyword)
    )
    return next(codes, ("", ""))
