"""JSON representations of values in command output. The keys are released and independent of field names."""

from typing import Any

from mammoview.store.schema import diagnosis_to_json
from mammoview.values.cases import Case
from mammoview.values.geometry import Circle, Orientation
from mammoview.values.search import Score


def serialize_circle(circle: Circle) -> dict[str, float]:
    """Return the center and radius of `circle`, in pixels."""
    return {"x": circle.x, "y": circle.y, "radius": circle.radius}


def serialize_score(score: Score) -> dict[str, Any]:
    """Return the keys of one metric in `evaluate --json`."""
    return {
        "value": score.value,
        "low": score.low,
        "high": score.high,
        "chance": score.chance,
        "queries": score.queries,
    }


def serialize_orientation(orientation: Orientation) -> list[str]:
    """Return the names of the operations in `orientation`, in the order in which they are applied."""
    operations = {
        "transpose": orientation.transpose,
        "flip_rows": orientation.flip_rows,
        "flip_columns": orientation.flip_columns,
    }
    return [name for name, is_applied in operations.items() if is_applied]


def serialize_case(case: Case) -> dict[str, Any]:
    """Return one element of `cases` in `library info --json --cases`."""
    return {
        "digest": case.digest,
        "name": case.name,
        "patient": case.patient,
        "source": case.source,
        "diagnosis": diagnosis_to_json(case.diagnosis),
        "side": case.side,
        "view": case.view,
        "synthetic": case.synthetic,
        "patient_aliases": case.patient_aliases,
        "exam": case.exam,
        "title": case.title,
        "scale": case.scale,
        "mirrored": case.mirrored,
        "extent": case.extent,
    }
