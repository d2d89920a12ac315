"""The options and results of a similar-case search."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from mammoview.values import WORKING_SPACING_MM
from mammoview.values.cases import Case, Lesion, Pathology
from mammoview.values.geometry import Circle, Point

SelectionLabel = Literal["abnormal", "pathology", "finding", "density"]
Closeness = Literal["very close", "close", "fair", "far"]

DIAGNOSIS_GROUPS: tuple[Pathology | None, ...] = ("malignant", "benign", "normal", None)
"""The groups of a differential diagnosis. None is the group of cases with unknown diagnosis."""


@dataclass(frozen=True)
class SeedRoi:
    """A query ROI on the working grid, as the `seed` and `radius` of `SegmentationSettings`."""

    seed: Point
    radius: float | None
    """None where the region is grown from the seed, as around a mass."""


@dataclass(frozen=True)
class RoiCandidate(SeedRoi):
    """An automatically detected ROI."""

    circle: Circle
    """The equivalent circle of the region that `seed` and `radius` produce."""
    is_prominent: bool = field(default=True, compare=False)
    """False if the detector scored it like normal tissue. Libraries do not store it."""


@dataclass(frozen=True)
class Options:
    """Search options. None selects the default for the preset and the installed weights."""

    whole: bool | None = None
    features: str | None = None
    method: str | None = None
    label: SelectionLabel = "abnormal"
    """The target label of feature selection."""
    parameters: tuple[tuple[str, float], ...] = ()
    k: int = 15
    findings: frozenset[str] = frozenset()
    pathologies: frozenset[str] = frozenset()
    densities: frozenset[str] = frozenset()
    """An empty filter accepts every case."""
    exclude_own_patient: bool = True
    patient_ids: tuple[str, ...] = ()
    """IDs of the query's patient in addition to those in the query's header."""
    terms: frozenset[tuple[str, str]] = frozenset()
    """A filter of (field, term) pairs such as ("mass_margin", "spiculated"). Terms of one field are
    alternatives.
    """
    text: str = ""
    """A filter of words, all of which must occur in a case's title, note, details or terms."""


@dataclass(frozen=True)
class Match:
    """A library case that a search returned, with its labels and its distance from the query."""

    case: Case
    circle: Circle | None
    """The annotated lesion or hard negative, on the case's working grid. None for a whole image."""
    finding: str | None
    pathology: Pathology | None
    details: Mapping[str, str]
    distance: float
    closeness: Closeness
    distance_percentile: float
    """The fraction of library case pairs whose distance exceeds `distance`."""
    library: Path = Path()
    """The path of the library that contains the case."""
    lesion: Lesion | None = None
    """The lesion that provides `finding` and `pathology`."""

    @property
    def size_mm(self) -> float | None:
        """The diameter of `circle`, or None for a whole image. `case.scale` gives its reliability."""
        return 2 * self.circle.radius * WORKING_SPACING_MM if self.circle else None


@dataclass(frozen=True)
class SearchResult:
    """The ranked matches of one query."""

    options: Options
    """The effective options, with all defaults resolved."""
    region: Circle | None
    """The query ROI, on the query's working grid."""
    matches: tuple[Match, ...]
    """Nearest first, whatever their diagnosis."""
    by_diagnosis: Mapping[Pathology | None, tuple[Match, ...]]
    """The `k` nearest cases in each of `DIAGNOSIS_GROUPS`, at any distance. Empty if no other patient is
    in it.
    """
    notes: tuple[str, ...] = ()
    """Messages that must be displayed with the matches."""
    quality_warnings: tuple[str, ...] = ()
    """Warnings about the image or its segmentation, which may affect the matches."""

    @property
    def has_no_close_match(self) -> bool:
        return all(match.closeness == "far" for match in self.matches)


@dataclass(frozen=True)
class Score:
    """A metric under the strict evaluation protocol, with its 95% confidence interval."""

    value: float
    low: float
    high: float
    chance: float | None
    queries: int
