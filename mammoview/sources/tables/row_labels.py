"""Combination of each row's finding, pathology, histology and BI-RADS columns into labels."""

from collections.abc import Callable
from typing import NamedTuple

from mammoview.sources.lexicon import normalize_birads_terms
from mammoview.sources.tables import histology, vocabulary
from mammoview.sources.tables.cells import Cell, InvalidCellError, cell_to_text
from mammoview.sources.tables.histology import HIGH_RISK, ParsedDiagnosis
from mammoview.sources.tables.table_reader import TableReader
from mammoview.sources.tables.vocabulary import NO_FINDING
from mammoview.values.cases import Pathology

DESCRIPTOR_COLUMNS = ("mass_shape", "mass_margin", "calcification_morphology", "calcification_distribution")

# A finding that the user's mapping declares normal. An unmapped "normal" finding proves nothing.
_NORMAL_IMAGE = "normal image"
_ABNORMAL_CATEGORIES = ("0", "3", "4", "4a", "4b", "4c", "5", "6")


class RowLabels(NamedTuple):
    """The labels of one row."""

    finding: str | None = None
    pathology: Pathology | None = None
    high_risk: bool = False
    category: str | None = None
    histology: str | None = None
    mass_shape: str | None = None
    mass_margin: str | None = None
    calcification_morphology: str | None = None
    calcification_distribution: str | None = None
    describes_lesion: bool = False
    """False for a BI-RADS category alone, which may apply to the whole image."""


class _LabelConflict(NamedTuple):
    column: str
    reason: InvalidCellError | str


def read_row_labels(table: TableReader) -> list[RowLabels]:
    """Return each row's labels. A row with conflicting labels is rejected in `table` and gets none."""
    columns = (
        table.parse_column("finding", vocabulary.parse_finding, on_mapped_value=_resolve_mapped_finding),
        table.parse_column("pathology", histology.parse_pathology),
        table.parse_column("histology", histology.parse_histology, on_mapped_value=_resolve_mapped_histology),
        table.parse_column("birads", vocabulary.parse_category),
        table.parse_column("breast_birads", vocabulary.parse_category),
        *(table.parse_column(term, _make_descriptor_parser(term)) for term in DESCRIPTOR_COLUMNS),
    )
    labels_by_values: dict[tuple[object, ...], RowLabels | _LabelConflict] = {}
    labels = []
    for row, values in enumerate(zip(*columns, strict=True)):
        row_labels = labels_by_values.get(values) or labels_by_values.setdefault(
            values, _combine_labels(*values)
        )
        if isinstance(row_labels, _LabelConflict):
            table.reject_row(row, *row_labels)
            row_labels = RowLabels()
        labels.append(row_labels)
    return labels


def _make_descriptor_parser(term: str) -> Callable[[Cell], str | None]:
    return lambda cell: normalize_birads_terms(term, cell_to_text(cell))


def _resolve_mapped_finding(_: str, finding: str | None) -> str | None:
    return _NORMAL_IMAGE if finding == NO_FINDING else finding


def _resolve_mapped_histology(text: str, diagnosis: ParsedDiagnosis | None) -> ParsedDiagnosis:
    return ParsedDiagnosis(diagnosis.group if diagnosis else "unknown", text)


def _combine_labels(
    finding: str | None,
    from_pathology: ParsedDiagnosis | None,
    from_histology: ParsedDiagnosis | None,
    category: str | None,
    breast_category: str | None,
    *descriptors: str | None,
) -> RowLabels | _LabelConflict:
    if from_histology and not from_histology.group and not from_pathology:
        return _LabelConflict(
            "histology", histology.build_unknown_value_error(from_histology.histology or "")
        )
    diagnosis = from_pathology or from_histology or ParsedDiagnosis(None)
    if from_pathology and from_histology:
        groups = from_pathology.group, from_histology.group
        if groups == ("benign", HIGH_RISK):  # Two-class tables list high-risk lesions as benign.
            diagnosis = from_histology
        elif (from_histology.group == "malignant" != from_pathology.group) or groups in (
            ("malignant", "benign"),
            ("normal", HIGH_RISK),
        ):
            return _LabelConflict(
                "histology", f"it is {from_histology.group}, but the pathology is {from_pathology.group}."
            )
    pathology, high_risk = diagnosis.pathology, diagnosis.group == HIGH_RISK
    histology_text = (
        (from_histology and from_histology.histology) or (from_pathology and from_pathology.histology) or None
    )
    category = category or breast_category
    if finding in (NO_FINDING, _NORMAL_IMAGE):
        if high_risk or pathology not in (None, "normal"):
            return _LabelConflict(
                "finding", f"it says that nothing was found, but the pathology is {diagnosis.group}."
            )
        if finding == _NORMAL_IMAGE and not {category, breast_category}.intersection(_ABNORMAL_CATEGORIES):
            pathology = "normal"
        finding = None
    if pathology == "normal":
        if finding:
            return _LabelConflict(
                "pathology", f"a normal image has no finding, but this one has {finding!r}."
            )
        return RowLabels(pathology=pathology, category=category, histology=histology_text)
    describes_lesion = any((finding, pathology, high_risk, histology_text, *descriptors))
    shape, margin, morphology, distribution = descriptors
    return RowLabels(
        finding,
        pathology,
        high_risk,
        category,
        histology_text,
        shape,
        margin,
        morphology,
        distribution,
        describes_lesion,
    )
