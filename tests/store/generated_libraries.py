"""Fast generation of large libraries: synthetic labels, tiny images and caller-supplied feature tables."""

import hashlib
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np

from mammoview.library.patients import fingerprints
from mammoview.store import CaseRecord, LibraryWriter, pack_anatomy
from mammoview.store.provenance import CaseProvenance
from mammoview.values import ArrayTable
from mammoview.values.cases import Case, Diagnosis, Lesion
from mammoview.values.geometry import Circle
from mammoview.values.segmentation import Anatomy

TableFactory = Callable[[Case, np.random.Generator], Mapping[tuple[str, str], ArrayTable]]
"""Returns a case's feature tables, by (table name, feature version)."""

IMAGE_SIZE = 64
FINDINGS = ("calcification", "circumscribed", "spiculated", "ill-defined", "distortion", "asymmetry")


def make_case(number: int, *, lesions: int = 4) -> Case:
    """Return case `number`. A patient has two images; every third is normal, the rest have `lesions`
    lesions.
    """
    case_lesions = tuple(
        Lesion(
            Circle(12.0 + 10 * (i % 5), 12.0 + number % 40, 6.0),
            FINDINGS[(number + i) % len(FINDINGS)],
            "malignant" if number % 3 == 1 else "benign",
        )
        for i in range(lesions if number % 3 else 0)
    )
    density = ("fatty", "glandular", "dense")[number // 2 % 3]
    digest = hashlib.sha256(str(number).encode()).hexdigest()
    diagnosis = Diagnosis(case_lesions, normal=not case_lesions, density=density)
    side = "L" if number % 2 else "R"
    return Case(digest, f"film-{number}", f"patient-{number // 2}", "Generated", diagnosis, side, "MLO", True)


def make_anatomy(number: int) -> Anatomy:
    pixels = np.random.default_rng(number).integers(1, 256, (IMAGE_SIZE, IMAGE_SIZE), np.uint8)
    return Anatomy(pixels, np.ones(pixels.shape, bool), np.zeros(pixels.shape, bool), "left")


def make_provenance(rng: np.random.Generator) -> CaseProvenance:
    return CaseProvenance(
        fingerprint=fingerprints.VERSION_PREFIX + rng.bytes(fingerprints.FINGERPRINT_BYTES - 2)
    )


def generate_library(
    path: Path, images: int, tables: TableFactory, *, lesions: int = 4, start: int = 0
) -> None:
    """Add `images` cases, numbered from `start`, to the library at `path`, creating it if necessary."""
    rng = np.random.default_rng(start)
    with LibraryWriter.open(path, create=True) as writer:
        for batch_start in range(start, start + images, 256):
            numbers = range(batch_start, min(batch_start + 256, start + images))
            cases = {number: make_case(number, lesions=lesions) for number in numbers}
            writer.write_records(
                [
                    CaseRecord(case, pack_anatomy(make_anatomy(n)), tables(case, rng), make_provenance(rng))
                    for n, case in cases.items()
                ]
            )
