"""The coded concepts of mammoview's structured report (PS3.16), for writing it and for reading it back."""

from collections.abc import Mapping
from typing import NamedTuple

from mammoview.values.annotations import AnnotationKind, Dimension

MANUFACTURER_MODEL_NAME = "mammoview"
PRIVATE_CODING_SCHEME = "99MAMMOVIEW"


class CodedConcept(NamedTuple):
    """A DICOM code: Code Value, Coding Scheme Designator and Code Meaning."""

    value: str
    scheme: str
    meaning: str

    @property
    def key(self) -> tuple[str, str]:
        return self.value, self.scheme


MEASUREMENT_GROUP = CodedConcept("125007", "DCM", "Measurement Group")
COMMENT = CodedConcept("121106", "DCM", "Comment")
FINDING_ID = CodedConcept("FINDING-ID", PRIVATE_CODING_SCHEME, "Finding identifier")
HIGH_RISK = CodedConcept("HIGH-RISK", PRIVATE_CODING_SCHEME, "High-risk lesion")
LENGTH = CodedConcept("410668003", "SCT", "Length")
DIAMETER = CodedConcept("81827009", "SCT", "Diameter")
DIMENSIONS: Mapping[Dimension, CodedConcept] = {
    "length": LENGTH,
    "diameter": DIAMETER,
    "long axis": CodedConcept("103339001", "SCT", "Long axis"),
    "short axis": CodedConcept("103340004", "SCT", "Short axis"),
}
MILLIMETER = CodedConcept("mm", "UCUM", "millimeter")

COORDINATE_CONCEPTS: Mapping[AnnotationKind, CodedConcept] = {
    AnnotationKind.REGION: CodedConcept("111030", "DCM", "Image Region"),
    AnnotationKind.OUTLINE: CodedConcept("111030", "DCM", "Image Region"),
    AnnotationKind.RULER: CodedConcept("121112", "DCM", "Source of Measurement"),
    AnnotationKind.ARROW: CodedConcept("ARROW", PRIVATE_CODING_SCHEME, "Arrow, from tail to tip"),
    AnnotationKind.TEXT: CodedConcept("TEXT", PRIVATE_CODING_SCHEME, "Place of the comment"),
    AnnotationKind.POINT: CodedConcept("111010", "DCM", "Center"),
    AnnotationKind.LINE: CodedConcept("121055", "DCM", "Path"),
}
"""The concept name of the SCOORD item for each annotation kind."""

LESION_FIELD_CONCEPTS: Mapping[str, CodedConcept] = {
    "finding": CodedConcept("121071", "DCM", "Finding"),
    "category": CodedConcept("111005", "DCM", "Assessment Category"),
    "mass_shape": CodedConcept("107644003", "SCT", "Shape"),
    "mass_margin": CodedConcept("111037", "DCM", "Margins"),
    "calcification_morphology": CodedConcept("111009", "DCM", "Calcification Type"),
    "calcification_distribution": CodedConcept("111008", "DCM", "Calcification Distribution"),
    "pathology": CodedConcept("DIAGNOSIS", PRIVATE_CODING_SCHEME, "Benign or malignant"),
    "histology": CodedConcept("111042", "DCM", "Pathology"),
}
"""Keyed by `Lesion` field name."""

TERM_CONCEPTS: Mapping[str, Mapping[str, CodedConcept]] = {
    "finding": {
        "mass": CodedConcept("129788004", "SCT", "Mammographic breast mass"),
        "architectural distortion": CodedConcept("129792006", "SCT", "Architectural distortion of breast"),
    },
    "mass_shape": {
        "oval": CodedConcept("84360004", "SCT", "Ovoid shape (Oval)"),
        "round": CodedConcept("42700002", "SCT", "Round shape"),
        "irregular": CodedConcept("49608001", "SCT", "Irregular"),
    },
    "mass_margin": {
        "circumscribed": CodedConcept("129738007", "SCT", "Circumscribed lesion"),
        "microlobulated": CodedConcept("129739004", "SCT", "Microlobulated lesion"),
        "obscured": CodedConcept("129740002", "SCT", "Obscured lesion"),
        "indistinct": CodedConcept("129741003", "SCT", "Indistinct lesion"),
        "spiculated": CodedConcept("129742005", "SCT", "Spiculated lesion"),
    },
    "calcification_morphology": {
        "skin": CodedConcept("129757003", "SCT", "Calcified skin of breast"),
        "vascular": CodedConcept("129759000", "SCT", "Vascular calcification"),
        "coarse": CodedConcept("129749001", "SCT", "Coarse (popcorn-like) calcification"),
        "large rod-like": CodedConcept("129752009", "SCT", "Large rod-like calcification"),
        "round": CodedConcept("129756007", "SCT", "Round shaped calcification"),
        "dystrophic": CodedConcept("129750001", "SCT", "Dystrophic calcification"),
        "milk of calcium": CodedConcept("129753004", "SCT", "Milk of calcium calcification"),
        "suture": CodedConcept("129758008", "SCT", "Calcified suture material"),
        "amorphous": CodedConcept("129760005", "SCT", "Amorphous calcification"),
        "coarse heterogeneous": CodedConcept("129763007", "SCT", "Heterogeneous calcification"),
        "fine pleomorphic": CodedConcept("111344", "DCM", "Fine pleomorphic calcification"),
        "fine linear branching": CodedConcept(
            "129762002", "SCT", "Fine linear, branching (casting) calcification"
        ),
    },
    "calcification_distribution": {
        "diffuse": CodedConcept("129764001", "SCT", "Diffuse calcification distribution"),
        "regional": CodedConcept("129767008", "SCT", "Regional calcification distribution"),
        "grouped": CodedConcept("129766004", "SCT", "Grouped calcification distribution"),
        "linear": CodedConcept("129765000", "SCT", "Linear calcification distribution"),
        "segmental": CodedConcept("129768003", "SCT", "Segmental calcification distribution"),
    },
}
"""The BI-RADS terms that have an equivalent code (CID 6004 to 6016). Other terms are written as text."""
