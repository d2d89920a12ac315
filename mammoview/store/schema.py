"""The stored keys of a case's labels.

The keys appear in case lines, in the list of fields edited by hand, and in the hash that lets a build
resume. They are part of the format and independent of the dataclasses' field names.
"""

from collections.abc import Mapping
from typing import Any

from mammoview.values.cases import Diagnosis, Lesion


def get_lesion_fields(lesion: Lesion) -> dict[str, Any]:
    """Return the fields of `lesion` by stored key. "circle" is a Circle or None."""
    return {
        "circle": lesion.circle,
        "finding": lesion.finding,
        "pathology": lesion.pathology,
        "details": lesion.details,
        **get_optional_lesion_fields(lesion),
    }


def get_optional_lesion_fields(lesion: Lesion) -> dict[str, Any]:
    """Return the fields that a case line holds by key, and only when they are set."""
    return {
        "category": lesion.category,
        "mass_shape": lesion.mass_shape,
        "mass_margin": lesion.mass_margin,
        "calcification_morphology": lesion.calcification_morphology,
        "calcification_distribution": lesion.calcification_distribution,
        "histology": lesion.histology,
        "high_risk": lesion.high_risk,
        "finding_id": lesion.finding_id,
    }


def build_lesion(fields: Mapping[str, Any]) -> Lesion:
    """Return the lesion with these fields, by stored key. A missing key gives the default."""
    return Lesion(
        circle=fields.get("circle"),
        finding=fields.get("finding"),
        pathology=fields.get("pathology"),
        details=fields.get("details", {}),
        category=fields.get("category"),
        mass_shape=fields.get("mass_shape"),
        mass_margin=fields.get("mass_margin"),
        calcification_morphology=fields.get("calcification_morphology"),
        calcification_distribution=fields.get("calcification_distribution"),
        histology=fields.get("histology"),
        high_risk=fields.get("high_risk", False),
        finding_id=fields.get("finding_id"),
    )


def get_diagnosis_fields(diagnosis: Diagnosis) -> dict[str, Any]:
    """Return the fields of `diagnosis` by stored key. "lesions" is a tuple of Lesion."""
    return {
        "lesions": diagnosis.lesions,
        "normal": diagnosis.normal,
        "density": diagnosis.density,
        "note": diagnosis.note,
        "details": diagnosis.details,
    }


def build_diagnosis(fields: Mapping[str, Any]) -> Diagnosis:
    """Return the diagnosis with these fields, by stored key. A missing key gives the default."""
    return Diagnosis(
        lesions=fields.get("lesions", ()),
        normal=fields.get("normal", False),
        density=fields.get("density"),
        note=fields.get("note", ""),
        details=fields.get("details", {}),
    )


def diagnosis_to_json(diagnosis: Diagnosis) -> dict[str, Any]:
    """Return `diagnosis` as a JSON object."""
    lesions = [_lesion_to_json(lesion) for lesion in diagnosis.lesions]
    return get_diagnosis_fields(diagnosis) | {"lesions": lesions, "details": dict(diagnosis.details)}


def _lesion_to_json(lesion: Lesion) -> dict[str, Any]:
    circle = lesion.circle
    stored_circle = circle and {"x": circle.x, "y": circle.y, "radius": circle.radius}
    return get_lesion_fields(lesion) | {"circle": stored_circle, "details": dict(lesion.details)}
