"""Summary statistics of a library."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from mammoview.library.patients.patient_index import PatientIndex
from mammoview.sources.source_readers import get_attribution
from mammoview.store import LibrarySnapshot


def summarize_library(store: LibrarySnapshot) -> dict[str, Any]:
    """Return the counts that `library info` prints, under its documented JSON keys."""
    cases = store.cases
    lesions = [lesion for case in cases for lesion in case.diagnosis.lesions]
    sources = _count_labels(case.source for case in cases)
    return {
        "library": str(store.path),
        "films": len(cases),
        "crops": sum(case.extent == "crop" for case in cases),
        "patients": PatientIndex(store).patient_count,
        "exams": len({case.exam or case.digest for case in cases}),
        "lesions": len(lesions),
        "marked_lesions": sum(lesion.circle is not None for lesion in lesions),
        "pathology": _count_labels(case.diagnosis.pathology for case in cases),
        "findings": _count_labels(lesion.finding for lesion in lesions),
        "density": _count_labels(case.diagnosis.density for case in cases if case.extent == "image"),
        "full_resolution": _count_labels(
            store.get_provenance(case.digest).tile_coverage or "none" for case in cases
        ),
        "format": store.format_version,
        "sources": sources,
        "credits": list(filter(None, map(get_attribution, sources))),
        "tables": [
            {"name": name, "recipe": feature_version} for name, feature_version in store.list_table_versions()
        ],
        "bytes": store.size_bytes,
        "problems": list(store.errors),
    }


def _count_labels(labels: Iterable[str | None]) -> dict[str, int]:
    return dict(Counter(label or "unknown" for label in labels).most_common())
