"""Stored keys are fixed by the format, whatever the dataclasses call their fields."""

import json

from mammoview.library.labels import merging
from mammoview.store import CaseProvenance, case_serialization, schema
from mammoview.store.provenance import CaseLabels
from mammoview.values.cases import Case, Diagnosis, Lesion
from mammoview.values.geometry import Circle

LESION = Lesion(
    Circle(1, 2, 3), "mass", None, {"age": "50"}, "4b", "oval", "obscured", "rim", "linear", "ADH", True, "L1"
)
DIAGNOSIS = Diagnosis((LESION, Lesion(None, None, "benign")), False, "C", "note", {"site": "A"})
OPTIONAL_FIELDS = {
    "category": "4b",
    "mass_shape": "oval",
    "mass_margin": "obscured",
    "calcification_morphology": "rim",
    "calcification_distribution": "linear",
    "histology": "ADH",
    "high_risk": True,
    "finding_id": "L1",
}


def test_case_line_has_documented_layout_and_round_trips():
    case = Case("d", "n", "p", "s", DIAGNOSIS, "L", "CC", True, ("a",), "e", "t", "stated", True)
    provenance = CaseProvenance(source_key="o", source_diagnosis=DIAGNOSIS, table_id="0123456789abcdef")
    line = case_serialization.pack_case_line(case, provenance)
    lesions = [[[1, 2, 3], "mass", None, {"age": "50"}, OPTIONAL_FIELDS], [None, None, "benign", {}]]
    assert json.loads(line.split(b"\t")[0]) == [
        *("d", "n", "p", "s", "L", "CC", True, ["a"]),
        *(lesions, False, "C", "note", {"site": "A"}),
        *("e", "t", "stated", True),
    ]
    assert (
        case_serialization.unpack_cases([line]) == [case]
        and case_serialization.unpack_provenance(line, case) == provenance
    )


def test_diagnosis_json_uses_stored_keys():
    circle = {"x": 1, "y": 2, "radius": 3}
    lesion = {"circle": circle, "finding": "mass", "pathology": None, "details": {"age": "50"}}
    assert schema.diagnosis_to_json(Diagnosis((LESION,), False, "C", "note")) == {
        "lesions": [lesion | OPTIONAL_FIELDS],
        "normal": False,
        "density": "C",
        "note": "note",
        "details": {},
    }


def test_edited_fields_are_recorded_by_stored_key():
    lesion_keys = {f"0.{key}" for key in ("circle", "finding", "details.age", *OPTIONAL_FIELDS)}
    expected = lesion_keys | {"1.pathology", "density", "note", "details.site", "title"}
    assert merging.apply_user_edit(CaseLabels(Diagnosis()), DIAGNOSIS, "title").edited_fields == expected
